/** The unit of a timestamp, a time of day or a duration. */
export type TimeUnit = 's' | 'ms' | 'us' | 'ns';

/** The names of the integer types, from `'int8'` to `'uint64'`. */
export type IntegerKind = `${'int' | 'uint'}${8 | 16 | 32 | 64}`;
/** The names of the IEEE 754 floating-point types. */
export type FloatKind = 'float16' | 'float32' | 'float64';

/** The properties that every data type has. */
export interface Kind<Name extends string> {
  /** The name of the type, such as `'int32'` or `'list'`. */
  readonly kind: Name;
  /** Whether a value may be null. Default false. */
  readonly nullable?: boolean;
  /**
   * Whether the type is stored in Arrow's wider layout: 64-bit offsets, dates in milliseconds or 256-bit decimals.
   * It comes from Arrow input or other writers, and changes neither what a column takes nor how it reads.
   */
  readonly large?: boolean;
}

/** A data type without parameters, such as `int32` or `string`. */
export type SimpleType<Name extends string> = Name extends unknown ? Kind<Name> : never;

/** The type of exact decimal numbers. Make one with `t.decimal`. */
export interface DecimalType extends Kind<'decimal'> {
  /** The number of digits in all, from 1 to 76. */
  readonly precision: number;
  /** The number of digits after the point. */
  readonly scale: number;
}

/** The type of byte strings that all have one length. Make one with `t.fixedBinary`. */
export interface FixedBinaryType extends Kind<'fixedBinary'> {
  /** The number of bytes in each value. */
  readonly size: number;
}

/** The type of points in time. Make one with `t.timestamp`. */
export interface TimestampType<Unit extends TimeUnit = TimeUnit> extends Kind<'timestamp'> {
  /** The unit in which time since 1970 is counted. */
  readonly unit: Unit;
  /** The time zone, such as `'UTC'`, `'Europe/Paris'` or `'+05:30'`; null for wall-clock times without a zone. */
  readonly zone: string | null;
}

/** The type of times of day. Make one with `t.time`. */
export interface TimeType extends Kind<'time'> {
  /** The unit in which time since midnight is counted. */
  readonly unit: TimeUnit;
}

/** The type of lengths of time. Make one with `t.duration`. */
export interface DurationType extends Kind<'duration'> {
  /** The unit in which the duration is counted. */
  readonly unit: TimeUnit;
}

/** The type of lists that all have one length, which is Arrow's `FixedSizeList`. Make one with `t.vector`. */
export interface VectorType<Item = DataType> extends Kind<'vector'> {
  /** The number of items in each vector. */
  readonly size: number;
  /** The type of the vector's items. */
  readonly item: Item;
}

/** The type of lists of any length. Make one with `t.list`. */
export interface ListType<Item = DataType> extends Kind<'list'> {
  /** The type of the list's items. */
  readonly item: Item;
}

/** The type of objects with named fields. Make one with `t.struct`. */
export interface StructType<Fields = Field> extends Kind<'struct'> {
  /** The struct's fields, in order. */
  readonly fields: readonly Fields[];
}

/** The type of maps from keys to values. Make one with `t.map`. */
export interface MapType<Key = DataType, Value = DataType> extends Kind<'map'> {
  /** The type of the map's keys, which cannot be null. */
  readonly key: Key;
  /** The type of the map's values. */
  readonly value: Value;
}

/**
 * A column's type, as plain JSON data. Make one with {@link t}.
 *
 * One kind comes only from other writers: `bfloat16`, as a vector's item.
 */
export type DataType =
  | SimpleType<'null' | 'bool' | IntegerKind | FloatKind | 'bfloat16'>
  | SimpleType<'string' | 'binary' | 'date' | 'json' | 'blob'>
  | DecimalType
  | FixedBinaryType
  | TimestampType
  | TimeType
  | DurationType
  | VectorType<DataType>
  | ListType<DataType>
  | StructType<Field>
  | MapType<DataType, DataType>;

/** A column, or a field of a struct. */
export interface Field<Name extends string = string, Type = DataType> {
  /** The name of the column or field. */
  readonly name: Name;
  /** The data type of its values, which also says whether they may be null. */
  readonly type: Type;
  /** Key-value metadata that is stored with the field. */
  readonly metadata?: Readonly<Record<string, string>>;
}

/** A dataset's columns in order, as plain JSON data. Make one with `t.schema`. */
export interface Schema<Fields = Field> {
  /** The columns, in order. */
  readonly fields: readonly Fields[];
  /** Key-value metadata that is stored with the schema. */
  readonly metadata?: Readonly<Record<string, string>>;
}

export const NULL_TYPE: DataType = { kind: 'null', nullable: true };

/** Copies `type` with this nullability. A required type has no `nullable` key, and the null type stays nullable. */
export function withNullable<Type extends DataType>(type: Type, nullable: boolean): Type {
  const { nullable: _, ...required } = type;
  return (nullable || type.kind === 'null' ? { ...required, nullable: true } : required) as Type;
}

/** The types directly inside `type`, with the names that Lance gives them. */
export function childrenOf(type: DataType): readonly Field[] {
  switch (type.kind) {
    case 'struct':
      return type.fields;
    case 'list':
    case 'vector':
      return [{ name: 'item', type: type.item }];
    case 'map':
      return [
        { name: 'key', type: type.key },
        { name: 'value', type: type.value },
      ];
    default:
      return [];
  }
}

/** Copies `type` with its children replaced. `children` are in the order of {@link childrenOf}. */
export function withChildren(type: DataType, children: readonly Field[]): DataType {
  switch (type.kind) {
    case 'struct':
      return { ...type, fields: children };
    case 'list':
    case 'vector':
      return { ...type, item: children[0]!.type };
    case 'map':
      return { ...type, key: children[0]!.type, value: children[1]!.type };
    default:
      return type;
  }
}

/** Whether `type`, or any type inside it, is of this kind. */
export function contains(type: DataType, kind: DataType['kind']): boolean {
  return type.kind === kind || childrenOf(type).some((child) => contains(child.type, kind));
}

/** Copies `field` with `binary` in place of each blob in it, for readers that know no blobs. */
export function withBlobsAsBinary(field: Field): Field {
  const { type } = field;
  if (type.kind === 'blob') return { ...field, type: { ...type, kind: 'binary' } };
  return contains(type, 'blob')
    ? { ...field, type: withChildren(type, childrenOf(type).map(withBlobsAsBinary)) }
    : field;
}

export function isInteger(type: DataType): type is SimpleType<IntegerKind> {
  return /^u?int\d/.test(type.kind);
}

export function isFloat(type: DataType): boolean {
  return /^b?float/.test(type.kind);
}

/** A type as messages name it, such as `list(int8)`. It is {@link typeText} without the fields of structs. */
export function describeType(type: DataType): string {
  return spell(type, () => 'struct');
}

/** A type in full, as `info` and DESCRIBE print it and `--type` takes it: `struct(id: int64, "first name": string)`. */
export function typeText(type: DataType): string {
  const nameText = (name: string): string =>
    /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) ? name : JSON.stringify(name);
  const fieldText = (field: Field): string => `${nameText(field.name)}: ${typeText(field.type)}`;
  return spell(type, ({ fields }) => `struct(${fields.map(fieldText).join(', ')})`);
}

function spell(type: DataType, spellStruct: (struct: StructType) => string): string {
  const inner = (child: DataType): string => spell(child, spellStruct);
  switch (type.kind) {
    case 'decimal':
      return `decimal(${type.precision}, ${type.scale})`;
    case 'fixedBinary':
      return `fixedBinary(${type.size})`;
    case 'timestamp':
      return `timestamp(${type.unit}, ${type.zone})`;
    case 'time':
    case 'duration':
      return `${type.kind}(${type.unit})`;
    case 'vector':
      return `vector(${type.size}, ${inner(type.item)})`;
    case 'list':
      return `list(${inner(type.item)})`;
    case 'map':
      return `map(${inner(type.key)}, ${inner(type.value)})`;
    case 'struct':
      return spellStruct(type);
    default:
      return type.kind;
  }
}
