// Derives the TypeScript types of rows from the type of a schema. Nothing here exists at run time.
import type { BlobHandle } from './blob-handle.js';
import type { Field, ListType, MapType, Schema, StructType, TimestampType, VectorType } from './types.js';

/** Any value that JSON can hold. */
export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json };

/** Any of JavaScript's typed arrays of numbers or bigints, such as `Float32Array`. */
export type TypedArray = TypedArrays[keyof TypedArrays] | Uint8ClampedArray;

/**
 * The type of the rows that are read from a dataset with the schema `S`.
 *
 * @example
 * const events = await openDataset<RowOf<typeof Event>>('events.lance');
 */
export type RowOf<S extends Schema> = '~rows' extends keyof S
  ? CarriedRows<S>['read']
  : StructValue<S['fields'][number]>;

/**
 * The type of the rows that can be written with the schema `S`: any accepted form of each value, and optional keys
 * for nullable columns.
 */
export type InputOf<S extends Schema> = '~rows' extends keyof S
  ? CarriedRows<S>['written']
  : StructInput<S['fields'][number]>;

/** A schema that carries the types of its rows, as they are written and read. `t.fromJsonSchema` makes one. */
export interface TypedSchema<Written, Read> extends Schema {
  /** The types of the rows, for the compiler alone. The property is never set. */
  readonly '~rows'?: { readonly written: Written; readonly read: Read } | undefined;
}

/** The types of rows that a {@link TypedSchema} carries. */
type CarriedRows<S> =
  S extends TypedSchema<infer Written, infer Read> ? { written: Written; read: Read } : never;

/** The typed array that a vector of each kind of number reads as. */
type TypedArrays = {
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bfloat16: Float32Array;
  float16: Float32Array;
  float32: Float32Array;
  float64: Float64Array;
};

/** The kinds of integer that read as a number and not as a bigint. */
type SmallInteger = `${'int' | 'uint'}${8 | 16 | 32}`;
/** The forms in which a binary column takes its bytes. */
type Bytes = Uint8Array | ArrayBuffer;

/** For each kind of type without children, a pair: the type that it reads as, and the types that it takes. */
type LeafForms = Record<SmallInteger | 'float64', [number, number | bigint]> &
  Record<'int64' | 'uint64', [bigint, number | bigint | string]> &
  Record<'bfloat16' | 'float16' | 'float32', [number, number]> &
  Record<'binary' | 'fixedBinary', [Uint8Array, Bytes]> &
  Record<'time' | 'duration', [bigint, bigint]> & {
    null: [null, unknown];
    blob: [BlobHandle, Bytes | Blob | BlobHandle | AsyncIterable<Uint8Array>];
    bool: [boolean, boolean];
    decimal: [string, string | number | bigint];
    string: [string, string];
    timestamp: [Date | bigint, Date | string | number | bigint];
    date: [Date, Date | string];
    json: [Json, Json | object];
  };

/** Merges an intersection into one object type, so that tooltips show its keys. */
export type Flat<T> = { [Key in keyof T]: T[Key] } & {};

/** Matches a data type that allows null. */
type IsNullable = { readonly nullable: true };

/** The object that a struct with these fields reads as. */
type StructValue<Fields> = [Fields] extends [Field<infer Names, unknown>]
  ? string extends Names
    ? Record<string, unknown>
    : Flat<{ [F in Fields as F['name']]: Value<F['type']> }>
  : never;

/** The JavaScript type that a value of the data type `T` reads as. */
export type Value<T> = T extends IsNullable ? NonNullValue<T> | null : NonNullValue<T>;

/** The JavaScript type that a value of the data type `T` reads as, when it is not null. */
type NonNullValue<T> =
  T extends StructType<infer Fields>
    ? StructValue<Fields>
    : T extends VectorType<infer Item>
      ? Item extends { kind: infer Kind extends keyof TypedArrays }
        ? TypedArrays[Kind]
        : Value<Item>[]
      : T extends ListType<infer Item>
        ? Value<Item>[]
        : T extends MapType<infer Key, infer Item>
          ? Map<Value<Key>, Value<Item>>
          : T extends TimestampType<infer Unit>
            ? Unit extends 's' | 'ms'
              ? Date
              : bigint
            : T extends { kind: infer Kind extends keyof LeafForms }
              ? LeafForms[Kind][0]
              : never;

/** The objects that a struct with these fields takes. The keys of nullable fields are optional. */
type StructInput<Fields> = [Fields] extends [Field<infer Names, unknown>]
  ? string extends Names
    ? object
    : Flat<
        { readonly [F in Fields as F['type'] extends IsNullable ? never : F['name']]: Input<F['type']> } & {
          readonly [F in Fields as F['type'] extends IsNullable ? F['name'] : never]?: Input<F['type']>;
        }
      >
  : never;

/** The JavaScript types that a column of the data type `T` takes. */
export type Input<T> = T extends IsNullable ? NonNullInput<T> | null | undefined : NonNullInput<T>;

/** The JavaScript types, other than null and undefined, that a column of the data type `T` takes. */
type NonNullInput<T> =
  T extends StructType<infer Fields>
    ? StructInput<Fields>
    : T extends VectorType<infer Item> | ListType<infer Item>
      ? readonly Input<Item>[] | (Item extends { kind: keyof TypedArrays } ? TypedArray : never)
      : T extends MapType<infer Key, infer Item>
        ? ReadonlyMap<Input<Key>, Input<Item>> | Readonly<Record<string, Input<Item>>>
        : T extends { kind: infer Kind extends keyof LeafForms }
          ? LeafForms[Kind][1]
          : never;
