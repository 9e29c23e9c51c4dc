// A manifest's flat list of fields as a tree, and that tree as our types.
import { LanceError, show } from '../errors.js';
import { EXTENSION_METADATA, EXTENSION_NAME, LAYOUT_KEYS } from '../schema/from-arrow.js';
import { fromLogicalType, toLogicalType } from '../schema/logical-type.js';
import { type DataType, type Field, childrenOf, withNullable } from '../schema/types.js';
import { Field as FieldMessage, FieldList } from './generated/messages.js';
import { amend, bytesMap, encode, textMap } from './messages.js';

/** A field as Lance stores it. Data files refer to it by its id. */
export interface StoredField {
  readonly id: number;
  readonly name: string;
  readonly logicalType: string;
  readonly nullable: boolean;
  readonly children: readonly StoredField[];
  /** The field's protobuf message, which carries its metadata and all other properties. */
  readonly message: FieldMessage.$Properties;
}

/** The id of a field that is in no dataset yet. */
const NO_ID = -1;

const JSON_EXTENSION = 'lance.json';
const BLOB_EXTENSION = 'lance.blob.v2';
const EXTENSIONS: Partial<Record<DataType['kind'], string>> = { json: JSON_EXTENSION, blob: BLOB_EXTENSION };
const BLOB_FIELDS: readonly Field[] = [
  { name: 'data', type: { kind: 'binary', large: true, nullable: true } },
  { name: 'uri', type: { kind: 'string', nullable: true } },
];
const BLOB_KEY = 'lance-encoding:blob';
const PRIMARY_KEY = 'lance-schema:unenforced-primary-key';

const PRIMARY_KEY_POSITION = `${PRIMARY_KEY}:position`;
/** Far above what any writer makes, and far below what would overflow the stack. */
const MAX_STORED_DEPTH = 256;

/**
 * Builds the tree of a manifest's flat list of fields. Throws a plain `Error` if the list does not form a
 * tree.
 */
export function fieldTreeOf(messages: readonly FieldMessage.$Properties[]): StoredField[] {
  const top: StoredField[] = [];
  const parents = new Map([[-1, { children: top, depth: 0 }]]);
  for (const message of messages) {
    const { id, name, logicalType, nullable, parentId } = new FieldMessage(message);
    const parent = parents.get(parentId);
    if (!parent || parents.has(id) || id < 0 || parent.depth >= MAX_STORED_DEPTH)
      throw new Error(`field ${show(name)} is out of place`);
    const children: StoredField[] = [];
    parent.children.push({ id, name, logicalType, nullable, children, message });
    parents.set(id, { children, depth: parent.depth + 1 });
  }
  return top;
}

export function flattenFields(fields: readonly StoredField[], parentId = -1): FieldMessage.$Properties[] {
  return fields.flatMap(({ id, name, logicalType, nullable, children, message }) => [
    amend(message, { id, name, logicalType, nullable, parentId }),
    ...flattenFields(children, id),
  ]);
}

/** Encodes `fields` as the protobuf `FieldList` that the addon takes. */
export function encodeFields(fields: readonly StoredField[]): Uint8Array {
  return encode(FieldList, { fields: flattenFields(fields) });
}

/** `fields` and all their descendants, parents first. */
export function allFieldsOf(fields: readonly StoredField[]): StoredField[] {
  return fields.flatMap((field) => [field, ...allFieldsOf(field.children)]);
}

/** The ids of these fields and of all inside them. */
export function fieldIdsOf(fields: readonly StoredField[]): Set<number> {
  return new Set(allFieldsOf(fields).map(({ id }) => id));
}

/** Whether a data file stores the field as one column, whatever is inside it. */
export function isLeaf(field: StoredField): boolean {
  const { packed, 'lance-encoding:packed': alsoPacked } = textMap(field.message.metadata);
  const isPacked = [packed, alsoPacked].some((value) => /^(1|true|on|yes|y)$/i.test(value ?? ''));
  return field.children.length === 0 || isPacked || isBlob(field) || isLegacyBlob(field);
}

export function isBlob({ message }: StoredField): boolean {
  return extensionOf(message) === BLOB_EXTENSION;
}

/** Whether a field is a blob of file versions 2.0 and 2.1, whose bytes lie in the data file. It reads as binary. */
export function isLegacyBlob(field: StoredField): boolean {
  return Object.hasOwn(field.message.metadata ?? {}, BLOB_KEY) && !isBlob(field);
}

/** Whether one of `fields`, or a field inside one, is a blob. */
export function hasBlobs(fields: readonly StoredField[]): boolean {
  return fields.some((field) => isBlob(field) || hasBlobs(field.children));
}

/**
 * The primary key's columns, in key order. Empty if there is no key, or if a part of it lies inside a struct.
 */
export function primaryKeyOf(fields: readonly StoredField[]): StoredField[] {
  const key = allFieldsOf(fields).filter(({ message }) => message.unenforcedPrimaryKey);
  const position = ({ message }: StoredField): number => message.unenforcedPrimaryKeyPosition || 2 ** 32;
  return key.every((field) => fields.includes(field))
    ? key.toSorted((a, b) => position(a) - position(b))
    : [];
}

/** Marks `column` in its metadata as number `index` of the primary key. A negative `index` removes the mark. */
export function withPrimaryKey(column: Field, index: number): Field {
  const { [PRIMARY_KEY]: isKey, [PRIMARY_KEY_POSITION]: position, ...metadata } = column.metadata ?? {};
  if (index < 0) return isKey === undefined ? column : { ...column, metadata };
  if (isKey === 'true' && position === String(index + 1)) return column;
  return {
    ...column,
    metadata: { ...metadata, [PRIMARY_KEY]: 'true', [PRIMARY_KEY_POSITION]: String(index + 1) },
  };
}

/** Converts stored fields to our schema's fields. `UNSUPPORTED` for a logical type that is not known. */
export function columnsOf(fields: readonly StoredField[]): Field[] {
  return fields.map((field) => {
    const type = typeOf(field);
    const metadata = textMap(field.message.metadata);
    if (EXTENSIONS[type.kind]) for (const key of [EXTENSION_NAME, EXTENSION_METADATA]) delete metadata[key];
    return { name: field.name, type, ...(Object.keys(metadata).length > 0 && { metadata }) };
  });
}

/** Converts our schema's fields to those that Lance stores. They have no ids yet. */
export function toStoredFields(columns: readonly Field[]): StoredField[] {
  return columns.map(({ name, type, metadata: given }) => {
    // A schema that was read from another client's table may name a layout that our files would not have.
    const metadata =
      given && Object.fromEntries(Object.entries(given).filter(([key]) => !LAYOUT_KEYS.includes(key)));
    const extension = EXTENSIONS[type.kind];
    const message: FieldMessage.$Properties = {
      metadata: bytesMap(extension ? { ...metadata, [EXTENSION_NAME]: extension } : metadata),
      extensionName: extension ?? metadata?.[EXTENSION_NAME],
      unenforcedPrimaryKey: metadata?.[PRIMARY_KEY] === 'true',
      unenforcedPrimaryKeyPosition: Number(metadata?.[PRIMARY_KEY_POSITION]) || undefined,
    };
    const children = toStoredFields(storedChildrenOf(type));
    return {
      id: NO_ID,
      name,
      logicalType: toLogicalType(type),
      nullable: type.nullable === true,
      children,
      message,
    };
  });
}

function storedChildrenOf(type: DataType): readonly Field[] {
  if (type.kind === 'vector' && type.item.kind !== 'struct') return [];
  if (type.kind === 'blob') return BLOB_FIELDS;
  if (type.kind !== 'map') return childrenOf(type);
  const entry = childrenOf({ ...type, key: { ...type.key, nullable: false } });
  return [{ name: 'entries', type: { kind: 'struct', fields: entry } }];
}

function typeOf(field: StoredField): DataType {
  const type = requiredTypeOf(field);
  if (type) return withNullable(type, field.nullable);
  const message = `Column ${show(field.name)} has the type ${show(field.logicalType)}, which this version of lancewright does not know.`;
  throw new LanceError('UNSUPPORTED', message, { path: [field.name] });
}

function requiredTypeOf({ logicalType, children, message }: StoredField): DataType | undefined {
  if (extensionOf(message) === BLOB_EXTENSION) return { kind: 'blob' };
  if (extensionOf(message) === JSON_EXTENSION) return { kind: 'json' };
  if (logicalType === 'struct') return { kind: 'struct', fields: columnsOf(children) };
  const type = fromLogicalType(logicalType);
  const item = children[0] && typeOf(children[0]);
  if (!item) return type && childrenOf(type)[0]?.type.kind === 'struct' ? undefined : type;
  if (type?.kind === 'vector') return { ...type, item: withNullable(item, false) };
  if (/^list(\.struct)?$/.test(logicalType)) return { kind: 'list', item };
  if (/^large_list(\.struct)?$/.test(logicalType)) return { kind: 'list', item, large: true };
  const [key, value] = childrenOf(item);
  return logicalType === 'map' && key && value
    ? { kind: 'map', key: key.type, value: value.type }
    : undefined;
}

function extensionOf(message: FieldMessage.$Properties): string | undefined {
  return message.extensionName || textMap(message.metadata)[EXTENSION_NAME];
}
