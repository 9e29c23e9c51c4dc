import type { Field, ListType, MapType, Schema, StructType, TimestampType, VectorType } from './types.js';

/** Any value that JSON can hold. */
export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json };

/** An array of numbers in one block of memory. */
export type TypedArray = TypedArrays[keyof TypedArrays] | Uint8ClampedArray;

/**
 * The rows that reading gives.
 *
 * @example
 * const events = await openDataset<RowOf<typeof Event>>('events.lance');
 */
export type RowOf<S extends Schema> = StructValue<S['fields'][number]>;

/** The rows that writing takes: every form of each value, and no key needed for a null. */
export type InputOf<S extends Schema> = StructInput<S['fields'][number]>;

interface TypedArrays {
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
}

type SmallInteger = `${'int' | 'uint'}${8 | 16 | 32}`;
type Bytes = Uint8Array | ArrayBuffer;

/** For each kind without children: what it reads as, and what it takes. */
type Leaves = Record<SmallInteger | 'float64', [number, number | bigint]> &
  Record<'int64' | 'uint64', [bigint, number | bigint]> &
  Record<'bfloat16' | 'float16' | 'float32', [number, number]> &
  Record<'binary' | 'fixedBinary', [Uint8Array, Bytes]> &
  Record<'time' | 'duration', [bigint, bigint]> & {
    null: [null, unknown];
    blob: [never, never];
    bool: [boolean, boolean];
    decimal: [string, string | number | bigint];
    string: [string, string];
    timestamp: [Date | bigint, Date | string | number | bigint];
    date: [Date, Date | string];
    json: [Json, Json | object];
  };

type Flat<T> = { [Key in keyof T]: T[Key] } & {};

type IsNullable = { readonly nullable: true };

type StructValue<Fields> = [Fields] extends [Field<infer Names, unknown>]
  ? string extends Names
    ? Record<string, unknown>
    : Flat<{ [F in Fields as F['name']]: Value<F['type']> }>
  : never;

/** What a value of this type reads as. */
export type Value<T> = T extends IsNullable ? Present<T> | null : Present<T>;

type Present<T> =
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
            : T extends { kind: infer Kind extends keyof Leaves }
              ? Leaves[Kind][0]
              : never;

type StructInput<Fields> = [Fields] extends [Field<infer Names, unknown>]
  ? string extends Names
    ? object
    : Flat<
        { readonly [F in Fields as F['type'] extends IsNullable ? never : F['name']]: Input<F['type']> } & {
          readonly [F in Fields as F['type'] extends IsNullable ? F['name'] : never]?: Input<F['type']>;
        }
      >
  : never;

type Input<T> = T extends IsNullable ? Given<T> | null | undefined : Given<T>;

type Given<T> =
  T extends StructType<infer Fields>
    ? StructInput<Fields>
    : T extends VectorType<infer Item> | ListType<infer Item>
      ? readonly Input<Item>[] | (Item extends { kind: keyof TypedArrays } ? TypedArray : never)
      : T extends MapType<infer Key, infer Item>
        ? ReadonlyMap<Input<Key>, Input<Item>> | Readonly<Record<string, Input<Item>>>
        : T extends { kind: infer Kind extends keyof Leaves }
          ? Leaves[Kind][1]
          : never;
