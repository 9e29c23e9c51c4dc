import { anObject, checkValue } from '../options.js';
import { checkSchema, checkType } from './check.js';
import {
  type DataType,
  type DecimalType,
  type DurationType,
  type Field,
  type FixedBinaryType,
  type ListType,
  type MapType,
  type Schema,
  type SimpleType,
  type StructType,
  type TimeType,
  type TimeUnit,
  type TimestampType,
  type VectorType,
  withNullable,
} from './types.js';

/** The fields that an object of types describes. */
export type FieldsOf<Shape> = {
  [Name in keyof Shape]: Field<`${Name & (string | number)}`, Shape[Name]>;
}[keyof Shape];

/** `Type`, allowing null. */
export type Nullable<Type> = Type & { readonly nullable: true };

type Shape = Readonly<Record<string, DataType>>;

/**
 * Makes schemas and types, which are plain JSON data. A column is required unless it is wrapped in
 * `t.nullable`.
 *
 * @example
 * const Event = t.schema({ id: t.int64(), tags: t.list(t.string()), vec: t.nullable(t.vector(384)) });
 */
export const t = Object.freeze({
  /** A dataset's columns, in order. */
  schema<Columns extends Shape>(columns: Columns): Schema<FieldsOf<Columns>> {
    const schema = { fields: fieldsOf('t.schema', columns) };
    checkSchema(schema);
    return schema;
  },
  /** Allows null, which `undefined` and a missing key mean too. */
  nullable: <Type extends DataType>(type: Type): Nullable<Type> =>
    withNullable(checked(type), true) as Nullable<Type>,

  /** Holds only nulls, until a value arrives and gives the column a type. */
  null: (): Nullable<SimpleType<'null'>> => ({ kind: 'null', nullable: true }),
  /** Takes and reads as a boolean. */
  bool: simple('bool'),
  /** A whole number or bigint from -128 to 127. Reads as a number. */
  int8: simple('int8'),
  /** A whole number or bigint from -32768 to 32767. Reads as a number. */
  int16: simple('int16'),
  /** A whole number or bigint from -(2^31) to 2^31 - 1. Reads as a number. */
  int32: simple('int32'),
  /** A bigint in range, or a safe integer. Reads as a bigint. */
  int64: simple('int64'),
  /** A whole number or bigint from 0 to 255. Reads as a number. */
  uint8: simple('uint8'),
  /** A whole number or bigint from 0 to 65535. Reads as a number. */
  uint16: simple('uint16'),
  /** A whole number or bigint from 0 to 2^32 - 1. Reads as a number. */
  uint32: simple('uint32'),
  /** A bigint in range, or a safe integer from 0. Reads as a bigint. */
  uint64: simple('uint64'),
  /** A number, rounded to the nearest 16-bit float. Overflow is refused. */
  float16: simple('float16'),
  /** A number, rounded to the nearest 32-bit float. Overflow is refused. */
  float32: simple('float32'),
  /** A number, or a bigint that it holds exactly. */
  float64: simple('float64'),
  /** A string, a bigint or a number of `precision` digits, `scale` of them after the point. Reads as a string. */
  decimal: (precision: number, scale: number): DecimalType => checked({ kind: 'decimal', precision, scale }),
  /** A string without lone surrogates. */
  string: simple('string'),
  /** A Uint8Array, Buffer or ArrayBuffer. Reads as a Uint8Array. */
  binary: simple('binary'),
  /** Like `binary`, of exactly `size` bytes. */
  fixedBinary: (size: number): FixedBinaryType => checked({ kind: 'fixedBinary', size }),
  /**
   * A Date, epoch milliseconds, ISO 8601 text, or a bigint count of `unit`. Reads as a Date for
   * `'s'` and `'ms'`, and as a bigint for finer units. Text without an offset needs `zone` null.
   */
  timestamp: <Unit extends TimeUnit = 'ms'>(
    unit: Unit = 'ms' as Unit,
    zone: string | null = 'UTC',
  ): TimestampType<NoInfer<Unit>> => checked({ kind: 'timestamp', unit, zone }),
  /** `YYYY-MM-DD`, or a Date at UTC midnight. Reads as a Date. */
  date: simple('date'),
  /** A time of day: a bigint count of `unit` since midnight. */
  time: (unit: TimeUnit): TimeType => checked({ kind: 'time', unit }),
  /** A bigint count of `unit`. */
  duration: (unit: TimeUnit): DurationType => checked({ kind: 'duration', unit }),
  /** An array or typed array of exactly `size` items, none of them null. Reads as a typed array. */
  vector: <Item extends DataType = SimpleType<'float32'>>(
    size: number,
    item: Item = { kind: 'float32' } as Item,
  ): VectorType<NoInfer<Item>> => checked({ kind: 'vector', size, item: withNullable(checked(item), false) }),
  /** An array or typed array of any length. Reads as an array. */
  list: <Item extends DataType>(item: Item): ListType<Item> => checked({ kind: 'list', item }),
  /** An object with these keys. */
  struct: <Fields extends Shape>(fields: Fields): StructType<FieldsOf<Fields>> =>
    checked({ kind: 'struct', fields: fieldsOf('t.struct', fields) }),
  /** A Map or a plain object. Reads as a Map. Needs file version 2.2. */
  map: <Key extends DataType, Value extends DataType>(key: Key, value: Value): MapType<Key, Value> =>
    checked({ kind: 'map', key, value }),
  /** Any JSON value. Reads as the parsed value, with the keys of objects sorted. */
  json: simple('json'),
});

function simple<Name extends string>(kind: Name): () => SimpleType<Name> {
  return () => ({ kind }) as SimpleType<Name>;
}

function checked<const Type>(type: Type): Type {
  checkType(type);
  return type;
}

function fieldsOf<Fields extends Shape>(caller: string, shape: Fields): FieldsOf<Fields>[] {
  checkValue(`The argument of ${caller}`, shape, anObject);
  return Object.entries(shape).map(([name, type]) => ({ name, type }) as FieldsOf<Fields>);
}
