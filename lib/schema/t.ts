import { anObject, checkOptions, checkValue } from '../options.js';
import { method, phrase } from '../wording.js';
import { checkSchema, checkType } from './check.js';
import { convertJsonSchema } from './json-schema/convert.js';
import { documentOf } from './json-schema/document.js';
import type { ConvertedSchema } from './json-schema/row-types.js';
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

/** The union of the `Field` types that an object of names and types describes. */
export type FieldsOf<Shape> = {
  [Name in keyof Shape]: Field<`${Name & (string | number)}`, Shape[Name]>;
}[keyof Shape];

/** The type `Type`, marked as allowing null. */
export type Nullable<Type> = Type & { readonly nullable: true };

/** An object that maps the names of columns or fields to their types. */
type Shape = Readonly<Record<string, DataType>>;

/** The options of `t.fromJsonSchema`. */
export interface JsonSchemaOptions<Types extends Shape = Shape> {
  /**
   * The types of some top-level columns, in place of those that the JSON Schema would give them. Such a column
   * is nullable if its type or the JSON Schema says so.
   */
  readonly types?: Types | undefined;
}

/**
 * Makes schemas and types, which are plain JSON data. A column is required unless it is wrapped in `t.nullable`.
 * Each function throws `INVALID_ARGUMENT` for a type that Lance cannot store, and `LIMIT_EXCEEDED` for a type that
 * is too deep or has too many fields.
 *
 * @example
 * const Event = t.schema({ id: t.int64(), tags: t.list(t.string()), vec: t.nullable(t.vector(384)) });
 */
export const t = Object.freeze({
  /**
   * Makes a schema of these columns, in the order of their keys. Throws `INVALID_ARGUMENT` if there is no column
   * or Lance forbids a name, and `LIMIT_EXCEEDED` if there are too many fields.
   */
  schema<Columns extends Shape>(columns: Columns): Schema<FieldsOf<Columns>> {
    const schema = { fields: fieldsOf('t.schema', columns) };
    checkSchema(schema);
    return schema;
  },
  /**
   * Makes a schema from the JSON Schema of a row, or from a schema of zod 4 or TypeBox. A property that is optional or
   * may be null becomes a nullable column, and one that no other type holds becomes `json`. Writes check rows against
   * the column types only, and not against keywords such as `pattern`.
   *
   * Throws `INVALID_ARGUMENT`, with the `path`, for what it cannot convert, and `LIMIT_EXCEEDED` for a schema that is
   * recursive or too large.
   *
   * @example
   * const schema = t.fromJsonSchema(Chunk, { types: { embedding: t.vector(384) } });
   */
  fromJsonSchema<const Source extends object, Types extends Shape = {}>(
    source: Source,
    options?: JsonSchemaOptions<Types>,
  ): ConvertedSchema<Source, Types> {
    const { types = {} } = checkOptions<JsonSchemaOptions>('t.fromJsonSchema', options, { types: anObject });
    const schema = convertJsonSchema(documentOf(source), new Map(Object.entries(types)));
    return schema as ConvertedSchema<Source, Types>;
  },
  /** Makes `type` allow null. `undefined` and a missing key are then stored as null too. */
  nullable: <Type extends DataType>(type: Type): Nullable<Type> =>
    withNullable(checked(type), true) as Nullable<Type>,

  /** A column that holds only nulls, until a write brings a value and gives the column a type. */
  null: (): Nullable<SimpleType<'null'>> => ({ kind: 'null', nullable: true }),
  /** A boolean. Takes and reads as `true` or `false`. */
  bool: simple('bool'),
  /** A signed 8-bit integer. Takes a whole number or a bigint from -128 to 127, and reads as a number. */
  int8: simple('int8'),
  /** A signed 16-bit integer. Takes a whole number or a bigint from -32768 to 32767, and reads as a number. */
  int16: simple('int16'),
  /** A signed 32-bit integer. Takes a whole number or a bigint from -(2^31) to 2^31 - 1, and reads as a number. */
  int32: simple('int32'),
  /** A signed 64-bit integer. Takes a bigint in that range or a safe integer, and reads as a bigint. */
  int64: simple('int64'),
  /** An unsigned 8-bit integer. Takes a whole number or a bigint from 0 to 255, and reads as a number. */
  uint8: simple('uint8'),
  /** An unsigned 16-bit integer. Takes a whole number or a bigint from 0 to 65535, and reads as a number. */
  uint16: simple('uint16'),
  /** An unsigned 32-bit integer. Takes a whole number or a bigint from 0 to 2^32 - 1, and reads as a number. */
  uint32: simple('uint32'),
  /** An unsigned 64-bit integer. Takes a bigint in that range or a safe integer from 0, and reads as a bigint. */
  uint64: simple('uint64'),
  /** A 16-bit float. Takes a number, which is rounded to the nearest one. A number that would overflow is refused. */
  float16: simple('float16'),
  /** A 32-bit float. Takes a number, which is rounded to the nearest one. A number that would overflow is refused. */
  float32: simple('float32'),
  /** A 64-bit float. Takes a number, or a bigint that it can hold exactly, and reads as a number. */
  float64: simple('float64'),
  /**
   * A decimal of `precision` digits (1 to 76), `scale` of them after the point. Takes a string, a bigint or a
   * number that needs no rounding, and reads as a string.
   */
  decimal: (precision: number, scale: number): DecimalType => checked({ kind: 'decimal', precision, scale }),
  /** UTF-8 text. Takes a string without lone surrogates, and reads as a string. */
  string: simple('string'),
  /** Bytes of any length. Takes a Uint8Array, a Buffer or an ArrayBuffer, and reads as a Uint8Array. */
  binary: simple('binary'),
  /**
   * Bytes of any size, which are stored beside the data files and fetched only on demand. Takes bytes, a `Blob` or a
   * stream of bytes, and reads as a `BlobHandle`. It needs file version 2.2.
   */
  blob: simple('blob'),
  /** Exactly `size` bytes. Takes a Uint8Array, a Buffer or an ArrayBuffer, and reads as a Uint8Array. */
  fixedBinary: (size: number): FixedBinaryType => checked({ kind: 'fixedBinary', size }),
  /**
   * A point in time, by default in `'ms'` and the zone `'UTC'`. Takes a Date, epoch milliseconds, ISO 8601 text,
   * or a bigint count of `unit`. Reads as a Date for `'s'` and `'ms'`, and as a bigint for finer units. Text
   * without an offset is accepted only if `zone` is null.
   */
  timestamp: <Unit extends TimeUnit = 'ms'>(
    unit: Unit = 'ms' as Unit,
    zone: string | null = 'UTC',
  ): TimestampType<NoInfer<Unit>> => checked({ kind: 'timestamp', unit, zone }),
  /** A calendar day. Takes `YYYY-MM-DD` or a Date at UTC midnight, and reads as a Date. */
  date: simple('date'),
  /** A time of day. Takes and reads as a bigint count of `unit` since midnight. */
  time: (unit: TimeUnit): TimeType => checked({ kind: 'time', unit }),
  /** A length of time. Takes and reads as a bigint count of `unit`. */
  duration: (unit: TimeUnit): DurationType => checked({ kind: 'duration', unit }),
  /**
   * A fixed-size list of `size` items, by default of float32. Takes an array or a typed array without nulls. A
   * vector of numbers reads as a typed array.
   */
  vector: <Item extends DataType = SimpleType<'float32'>>(
    size: number,
    item: Item = { kind: 'float32' } as Item,
  ): VectorType<NoInfer<Item>> => checked({ kind: 'vector', size, item: withNullable(checked(item), false) }),
  /** A list of any length. Takes an array or a typed array, and reads as an array. */
  list: <Item extends DataType>(item: Item): ListType<Item> => checked({ kind: 'list', item }),
  /** A struct with these fields. Takes and reads as an object. */
  struct: <Fields extends Shape>(fields: Fields): StructType<FieldsOf<Fields>> =>
    checked({ kind: 'struct', fields: fieldsOf('t.struct', fields) }),
  /** A map. Takes a Map or a plain object, and reads as a Map. It needs file version 2.2. */
  map: <Key extends DataType, Value extends DataType>(key: Key, value: Value): MapType<Key, Value> =>
    checked({ kind: 'map', key, value }),
  /** A JSON document. Takes any JSON value, and reads as the parsed value, with the keys of objects sorted. */
  json: simple('json'),
});

function simple<Name extends string>(kind: Name): () => SimpleType<Name> {
  return () => ({ kind }) as SimpleType<Name>;
}

function checked<const Type>(type: Type): Type {
  checkType(type);
  return type;
}

function fieldsOf<Fields extends Shape>(methodName: string, shape: Fields): FieldsOf<Fields>[] {
  checkValue(phrase`The argument of ${method(methodName)}`, shape, anObject);
  return Object.entries(shape).map(([name, type]) => ({ name, type }) as FieldsOf<Fields>);
}
