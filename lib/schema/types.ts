/** The unit of a timestamp, a time of day or a duration. */
export type TimeUnit = 's' | 'ms' | 'us' | 'ns';

export type IntegerKind = `${'int' | 'uint'}${8 | 16 | 32 | 64}`;
export type FloatKind = 'float16' | 'float32' | 'float64';

/** What every type may say of itself. */
export interface Kind<Name extends string> {
  readonly kind: Name;
  readonly nullable?: boolean;
  /**
   * Stored in Arrow's wider layout: 64-bit offsets, dates in milliseconds or 256-bit decimals.
   * Other writers choose it. It changes neither what a column takes nor how it reads.
   */
  readonly large?: boolean;
}

/** A type that its name describes completely. */
export type SimpleType<Name extends string> = Name extends unknown ? Kind<Name> : never;

export interface DecimalType extends Kind<'decimal'> {
  readonly precision: number;
  readonly scale: number;
}

export interface FixedBinaryType extends Kind<'fixedBinary'> {
  readonly size: number;
}

export interface TimestampType<Unit extends TimeUnit = TimeUnit> extends Kind<'timestamp'> {
  readonly unit: Unit;
  /** Null for wall-clock times that belong to no zone. */
  readonly zone: string | null;
}

export interface TimeType extends Kind<'time'> {
  readonly unit: TimeUnit;
}

export interface DurationType extends Kind<'duration'> {
  readonly unit: TimeUnit;
}

export interface VectorType<Item = DataType> extends Kind<'vector'> {
  readonly size: number;
  readonly item: Item;
}

export interface ListType<Item = DataType> extends Kind<'list'> {
  readonly item: Item;
}

export interface StructType<Fields = Field> extends Kind<'struct'> {
  readonly fields: readonly Fields[];
}

export interface MapType<Key = DataType, Value = DataType> extends Kind<'map'> {
  readonly key: Key;
  readonly value: Value;
}

/**
 * A column's type, as plain JSON data. Make one with {@link t}.
 *
 * Two kinds come only from other writers: `bfloat16`, as a vector's item, and `blob`, which
 * lancewright neither reads nor writes.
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
  readonly name: Name;
  readonly type: Type;
  readonly metadata?: Readonly<Record<string, string>>;
}

/** A dataset's columns in order, as plain JSON data. Make one with `t.schema`. */
export interface Schema<Fields = Field> {
  readonly fields: readonly Fields[];
  readonly metadata?: Readonly<Record<string, string>>;
}

export const NULL_TYPE: DataType = { kind: 'null', nullable: true };

/** `type`, nullable or not. A required type has no `nullable` key at all. */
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

/** `type` around other children, in the order of {@link childrenOf}. */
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

export function isInteger(type: DataType): type is SimpleType<IntegerKind> {
  return /^u?int\d/.test(type.kind);
}

export function isFloat(type: DataType): boolean {
  return /^b?float/.test(type.kind);
}

/** A type as messages name it: `list(int8)`. */
export function describeType(type: DataType): string {
  switch (type.kind) {
    case 'decimal':
      return `decimal(${type.precision}, ${type.scale})`;
    case 'fixedBinary':
      return `fixedBinary(${type.size})`;
    case 'timestamp':
      return `timestamp(${type.unit}, ${type.zone ?? 'no zone'})`;
    case 'time':
    case 'duration':
      return `${type.kind}(${type.unit})`;
    case 'vector':
      return `vector(${type.size}, ${describeType(type.item)})`;
    case 'list':
      return `list(${describeType(type.item)})`;
    case 'map':
      return `map(${describeType(type.key)}, ${describeType(type.value)})`;
    default:
      return type.kind;
  }
}
