// Reads apache-arrow's schemas by their shape, so that any copy and version of it will do.
import { LanceError, type Path, showPath } from '../errors.js';
import { isRecord } from '../options.js';
import { checkSchema } from './check.js';
import { MAX_DEPTH, tooDeep } from './limits.js';
import { type DataType, type Field, type Schema, type TimeUnit, withNullable } from './types.js';

/** A schema from any copy of apache-arrow. */
export interface ArrowSchema {
  /** The columns, in order. */
  readonly fields: readonly ArrowField[];
  /** The schema's key-value metadata. */
  readonly metadata: ReadonlyMap<string, string>;
}

/** A `Field` from any copy of apache-arrow. */
export interface ArrowField {
  /** The name of the column or nested field. */
  readonly name: string;
  /** The field's Arrow `DataType`. */
  readonly type: { readonly typeId: number };
  /** Whether the field is declared to allow null. */
  readonly nullable: boolean;
  /** The field's key-value metadata, which also names an extension type. */
  readonly metadata: ReadonlyMap<string, string>;
}

/** The properties of all of apache-arrow's `DataType` classes together. `typeId` says which of them are present. */
export interface ArrowType {
  readonly typeId: number;
  readonly bitWidth: number;
  readonly isSigned: boolean;
  readonly precision: number;
  readonly scale: number;
  readonly unit: number;
  readonly timezone?: string | null;
  readonly byteWidth: number;
  readonly listSize: number;
  readonly children: readonly ArrowField[];
  readonly dictionary: ArrowType;
  readonly indices: ArrowType;
}

/** The ids that Arrow's format gives its types. */
export const TypeId = {
  dictionary: -1,
  null: 1,
  int: 2,
  float: 3,
  binary: 4,
  utf8: 5,
  bool: 6,
  decimal: 7,
  date: 8,
  time: 9,
  timestamp: 10,
  list: 12,
  struct: 13,
  fixedSizeBinary: 15,
  fixedSizeList: 16,
  map: 17,
  duration: 18,
  largeBinary: 19,
  largeUtf8: 20,
  largeList: 21,
  binaryView: 23,
  utf8View: 24,
} as const;

/** The time units, each at the index that Arrow's `TimeUnit` enum gives it. */
export const TIME_UNITS: readonly TimeUnit[] = ['s', 'ms', 'us', 'ns'];

export const EXTENSION_NAME = 'ARROW:extension:name';
export const EXTENSION_METADATA = 'ARROW:extension:metadata';

/** Metadata keys that ask Lance's own writer for a blob or packed layout. Our writer has neither, and drops them. */
export const LAYOUT_KEYS = ['lance-encoding:blob', 'lance-encoding:packed', 'packed'];

export function isArrowSchema(value: unknown): value is ArrowSchema {
  return (
    isRecord(value) &&
    Array.isArray(value.fields) &&
    isRecord(value.metadata) &&
    typeof value.metadata.get === 'function'
  );
}

/**
 * Converts an Arrow schema. Views and dictionaries become the plain type of their values, because they are only
 * layouts. Throws `UNSUPPORTED` for an Arrow type that cannot be stored.
 */
export function schemaFromArrow(arrow: ArrowSchema): Schema {
  const schema = {
    fields: arrow.fields.map((field) => fieldFromArrow(field, [])),
    ...metadataOf(arrow.metadata, []),
  };
  checkSchema(schema);
  return schema;
}

function fieldFromArrow(field: ArrowField, parent: Path): Field {
  const path = [...parent, field.name];
  if (path.length > MAX_DEPTH) throw tooDeep(path);
  let type = typeFromArrow(field.type as ArrowType, path);
  const extension = field.metadata?.get(EXTENSION_NAME);
  const isJson = extension === 'arrow.json' && type.kind === 'string';
  if (isJson) type = { kind: 'json' };
  if (extension === 'lance.bfloat16') type = { kind: 'bfloat16' };
  if (extension === 'lance.json' || extension === 'lance.blob.v2') throw unsupported(extension, path);
  const dropped = isJson ? [EXTENSION_NAME, EXTENSION_METADATA] : LAYOUT_KEYS;
  return {
    name: field.name,
    type: withNullable(type, field.nullable),
    ...metadataOf(field.metadata, dropped),
  };
}

export function typeFromArrow(type: ArrowType, path: Path): DataType {
  const unit = TIME_UNITS[type.unit]!;
  const child = (field: ArrowField): Field => fieldFromArrow(field, path);
  switch (type.typeId) {
    case TypeId.dictionary:
      return typeFromArrow(type.dictionary, path);
    case TypeId.null:
      return { kind: 'null' };
    case TypeId.bool:
      return { kind: 'bool' };
    case TypeId.int:
      return { kind: `${type.isSigned ? '' : 'u'}int${type.bitWidth}` } as DataType;
    case TypeId.float:
      return { kind: `float${16 << type.precision}` } as DataType;
    case TypeId.binary:
    case TypeId.binaryView:
      return { kind: 'binary' };
    case TypeId.largeBinary:
      return { kind: 'binary', large: true };
    case TypeId.utf8:
    case TypeId.utf8View:
      return { kind: 'string' };
    case TypeId.largeUtf8:
      return { kind: 'string', large: true };
    case TypeId.decimal: {
      const { precision, scale, bitWidth = 128 } = type;
      if (bitWidth < 128) throw unsupported(`a ${bitWidth}-bit decimal`, path);
      return { kind: 'decimal', precision, scale, ...(bitWidth === 256 && { large: true }) };
    }
    case TypeId.date:
      return type.unit === 0 ? { kind: 'date' } : { kind: 'date', large: true };
    case TypeId.time:
      return { kind: 'time', unit };
    case TypeId.timestamp:
      return { kind: 'timestamp', unit, zone: type.timezone || null };
    case TypeId.duration:
      return { kind: 'duration', unit };
    case TypeId.fixedSizeBinary:
      return { kind: 'fixedBinary', size: type.byteWidth };
    case TypeId.list:
      return { kind: 'list', item: child(type.children[0]!).type };
    case TypeId.largeList:
      return { kind: 'list', item: child(type.children[0]!).type, large: true };
    case TypeId.fixedSizeList:
      return {
        kind: 'vector',
        size: type.listSize,
        item: withNullable(child(type.children[0]!).type, false),
      };
    case TypeId.struct:
      return { kind: 'struct', fields: type.children.map(child) };
    case TypeId.map: {
      const [key, value] = (type.children[0]!.type as ArrowType).children.map(child);
      return { kind: 'map', key: withNullable(key!.type, false), value: value!.type };
    }
    default:
      throw unsupported(String(type), path);
  }
}

function metadataOf(
  metadata: ReadonlyMap<string, string> | undefined,
  dropped: readonly string[],
): Pick<Field, 'metadata'> {
  const entries = [...(metadata ?? [])].filter(([key]) => !dropped.includes(key));
  return entries.length > 0 ? { metadata: Object.fromEntries(entries) } : {};
}

function unsupported(type: string, path: Path): LanceError {
  return new LanceError(
    'UNSUPPORTED',
    `Column ${showPath(path)} has the Arrow type ${type}, which cannot be stored.`,
    { path, remedy: ['convert it', 'leave it out'] },
  );
}
