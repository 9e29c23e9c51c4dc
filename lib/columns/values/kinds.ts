// Tells JavaScript values apart without `instanceof`, which fails for values from another realm.
import { types } from 'node:util';
import type { TypedArray } from '../../schema/row-types.js';
import type { DataType } from '../../schema/types.js';

export interface TypedArrayClass {
  new (length: number): TypedArray;
  new (buffer: ArrayBuffer): TypedArray;
  readonly name: string;
  readonly BYTES_PER_ELEMENT: number;
}

/** The typed array that holds each kind of number as it is stored. */
export const NUMBER_ARRAYS: Readonly<Partial<Record<DataType['kind'], TypedArrayClass>>> = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};

const ARROW_ROW = '[object Row]';

const ITEM_TYPES = new Map<string, DataType>([
  ...Object.entries(NUMBER_ARRAYS).map(([kind, { name }]) => [name, { kind } as DataType] as const),
  ['Uint8ClampedArray', { kind: 'uint8' }],
  ['Float16Array', { kind: 'float16' }],
]);

/** The type of a typed array's items; `undefined` for any other value. */
export function itemTypeOf(value: unknown): DataType | undefined {
  return ArrayBuffer.isView(value) ? ITEM_TYPES.get((value as TypedArray)[Symbol.toStringTag]) : undefined;
}

export function isTypedArray(value: unknown): value is TypedArray {
  return itemTypeOf(value) !== undefined;
}

/**
 * The bytes of a Uint8Array, a Buffer or an ArrayBuffer, without a copy; `undefined` for any other value, and for
 * a detached one.
 */
export function bytesOf(value: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(value)) {
    const isBytes = (value as TypedArray)[Symbol.toStringTag] === 'Uint8Array' && !isDetached(value);
    return isBytes ? (value as Uint8Array) : undefined;
  }
  return types.isAnyArrayBuffer(value) && !isDetached(value) ? new Uint8Array(value) : undefined;
}

/** Whether `value` is a buffer that has been transferred, or a view of one. Such a value looks empty. */
export function isDetached(value: unknown): boolean {
  if (!ArrayBuffer.isView(value) && !types.isAnyArrayBuffer(value)) return false;
  try {
    // Node 20 has no `detached`, but no view can be made of a detached buffer.
    return value.byteLength === 0 && !new Uint8Array(ArrayBuffer.isView(value) ? value.buffer : value, 0, 0);
  } catch {
    return true;
  }
}

/** The epoch milliseconds of a Date; `undefined` for any other value. */
export function timeOf(value: unknown): number | undefined {
  const isDate =
    typeof value === 'object' && value !== null && 'getTime' in value && tagOf(value) === '[object Date]';
  return isDate ? Date.prototype.getTime.call(value) : undefined;
}

/**
 * Whether a value can be stored by its own enumerable keys, as a plain object or a class instance can. An instance
 * without such keys is refused, because its private fields would all be lost.
 */
export function isStruct(value: unknown): value is Readonly<Record<string, unknown>> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  const tag = tagOf(value);
  if (prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null)
    return tag !== '[object Arguments]';
  if (tag === ARROW_ROW) return false;
  const isBuiltIn =
    tag !== '[object Object]' && (Symbol.iterator in value || types.isPromise(value) || types.isDate(value));
  return !isBuiltIn && !types.isNativeError(value) && Object.keys(value).length > 0;
}

/** Whether `value` is a row of an apache-arrow table, whose getters round timestamps and lose the types of values. */
export function isArrowRow(value: unknown): boolean {
  return typeof value === 'object' && value !== null && tagOf(value) === ARROW_ROW;
}

/** Names the kind of a value with its article, such as `a string` or `an array`, for messages. */
export function kindOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (isDetached(value)) return 'a buffer that has been transferred';
  const name: unknown =
    typeof value === 'object' ? Object.getPrototypeOf(value)?.constructor?.name : typeof value;
  const noun =
    typeof name !== 'string' || name === 'Object' || name === ''
      ? 'object'
      : name === 'Array'
        ? 'array'
        : name;
  return `${/^[aeio]/i.test(noun) ? 'an' : 'a'} ${noun}`;
}

function tagOf(value: object): string {
  return Object.prototype.toString.call(value);
}
