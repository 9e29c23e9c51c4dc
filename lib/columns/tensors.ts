import type { ExportedArray } from '../binding/addon.js';
import { LanceError, invalidArgument, showPath } from '../errors.js';
import type { TypedArray } from '../schema/row-types.js';
import { type DataType, type Field, describeType, isFloat, isInteger } from '../schema/types.js';
import { option, phrase } from '../wording.js';
import { type DecodeOptions, bitAt } from './decoders/decoder.js';
import { decodeNumbers } from './decoders/fixed.js';

/** The values of one column as a dense array of numbers in row-major order. */
export interface Tensor {
  /** The numbers, row after row. Booleans are 0 and 1. */
  readonly data: TypedArray;
  /** The size of each dimension: `[rows]`, or `[rows, size]` for a column of vectors. */
  readonly shape: number[];
}

export function checkTensorColumns(fields: readonly Field[]): void {
  const isNumeric = (type: DataType): boolean =>
    type.kind === 'vector' ? isNumeric(type.item) : isInteger(type) || isFloat(type) || type.kind === 'bool';
  const other = fields.find(({ type }) => !isNumeric(type));
  if (!other) return;
  const path = [other.name];
  throw invalidArgument(
    `Column ${showPath(path)} is ${describeType(other.type)}, but tensors hold numbers, booleans and vectors of them.`,
    {
      path,
      remedy: phrase`name the columns to read in ${option('columns', { text: 'the columns option' })}`,
    },
  );
}

export function toTensor(array: ExportedArray, { name, type }: Field, options: DecodeOptions): Tensor {
  if (array.nullCount > 0) {
    const remedy = phrase`leave such rows out with ${option('where', { text: 'where: not(isNull(...))' })}`;
    throw new LanceError(
      'INVALID_VALUE',
      `Column ${showPath([name])} has a null, which a tensor cannot hold.`,
      { path: [name], remedy },
    );
  }
  if (type.kind === 'vector') {
    const { data, shape } = toTensor(array.children[0]!, { name, type: type.item }, options);
    return { data, shape: [array.length, type.size, ...shape.slice(1)] };
  }
  const bits = new Uint8Array(array.values!);
  const data =
    decodeNumbers(array, type, options, [name]) ??
    Uint8Array.from({ length: array.length }, (_, row) => Number(bitAt(bits, row)));
  return { data, shape: [array.length] };
}

export function concatTensors(parts: readonly Tensor[]): Tensor {
  const rows = parts.reduce((sum, { shape }) => sum + shape[0]!, 0);
  return { data: concatNumbers(parts.map(({ data }) => data)), shape: [rows, ...parts[0]!.shape.slice(1)] };
}

/** Joins one or more typed arrays of one kind. */
export function concatNumbers(parts: readonly TypedArray[]): TypedArray {
  if (parts.length === 1) return parts[0]!;
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const all = new (parts[0]!.constructor as new (length: number) => TypedArray)(length);
  let at = 0;
  for (const part of parts) {
    all.set(part as never, at);
    at += part.length;
  }
  return all;
}
