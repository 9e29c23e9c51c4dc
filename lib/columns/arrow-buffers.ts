// Finds the buffers inside apache-arrow's arrays, by their shape, and cuts them into batches.
import type { Batch } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { type ArrowType, TypeId, typeFromArrow } from '../schema/from-arrow.js';
import { bufferTypeOf, widthOf } from '../schema/logical-type.js';
import type { TypedArray } from '../schema/row-types.js';
import { type DataType, type Field, childrenOf, withChildren, withNullable } from '../schema/types.js';

/** apache-arrow's `Data`. A slice has its other buffers cut to size, so `offset` applies only to its bitmaps. */
export interface ArrowData {
  readonly type: ArrowType;
  readonly length: number;
  readonly offset: number;
  readonly nullCount: number;
  readonly nullBitmap?: Uint8Array;
  readonly valueOffsets?: Int32Array | BigInt64Array;
  readonly values?: TypedArray;
  readonly variadicBuffers?: readonly Uint8Array[];
  readonly children: readonly ArrowData[];
  readonly dictionary?: { readonly data: readonly ArrowData[] };
}

/** The buffers of an Arrow array as the addon takes them, with a function that gives the size of a range of rows. */
export interface Buffers {
  readonly layout: string;
  readonly name?: string;
  /** The bytes that the rows from `start` to `end` take once they are copied. */
  readonly byteSize: (start: number, end: number) => number;
  readonly [part: string]: unknown;
}

/**
 * If no value of a dictionary has more bytes than this, all count as large as the largest, which saves a pass over
 * the rows.
 */
const SMALL_VALUE = 64;
const OFFSET_BYTES = 4;
const VIEW_BYTES = 16;

/** Dictionaries in native memory, copied once for all the batches that share them. */
export class Dictionaries {
  readonly #copies = new Map<object, { batch: Batch; weights: Float64Array; largest: number }>();
  #used = new Set<object>();

  of(chunks: readonly ArrowData[], type: DataType): { batch: Batch; weights: Float64Array; largest: number } {
    this.#used.add(chunks);
    let copy = this.#copies.get(chunks);
    if (copy) return copy;
    const weights = new Float64Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
    let batch: Batch | undefined;
    let [next, largest] = [0, 0];
    for (const chunk of chunks) {
      const values = buffersOf(chunk, type, this, 'values');
      for (let row = 0; row < chunk.length; row++)
        largest = Math.max(largest, (weights[next++] = values.byteSize(row, row + 1)));
      batch = concat(batch, copyRows(structOf([values]), 0, chunk.length));
    }
    copy = { batch: batch ?? copyRows(structOf([{ ...NULLS, name: 'values' }]), 0, 0), weights, largest };
    this.#copies.set(chunks, copy);
    return copy;
  }

  /** Frees the dictionaries that have not been asked for since the last call. */
  sweep(): void {
    for (const [chunks, { batch }] of this.#copies) {
      if (this.#used.has(chunks)) continue;
      batch.close();
      this.#copies.delete(chunks);
    }
    this.#used = new Set();
  }

  close(): void {
    this.#used.clear();
    this.sweep();
  }
}

const NULLS: Buffers = { layout: 'null', byteSize: () => 0 };
const NO_VALUES = new Uint8Array(0);
const NO_OFFSETS = new Int32Array(1);

/** The buffers of `data`, whose Arrow type corresponds to `type`. A struct's field has a `name`. */
export function buffersOf(
  data: ArrowData,
  type: DataType,
  dictionaries: Dictionaries,
  name?: string,
): Buffers {
  if (type.kind === 'null') return { ...NULLS, name };
  const hasNulls = data.nullBitmap !== undefined && data.nullBitmap.length > 0 && data.nullCount !== 0;
  const { values = NO_VALUES, valueOffsets: offsets = NO_OFFSETS } = data;
  const shared = {
    name,
    bitOffset: data.offset,
    validity: hasNulls ? data.nullBitmap : undefined,
    values,
    offsets,
  };
  // This runs for each column of each batch, however small, and V8 is slow to spread two objects into a third.
  return Object.assign(shared, layoutOf(data, type, dictionaries));
}

/** The parts of {@link buffersOf} that depend on the type. */
function layoutOf(data: ArrowData, type: DataType, dictionaries: Dictionaries): Buffers {
  const { typeId } = data.type;
  const { values = NO_VALUES, valueOffsets: offsets = NO_OFFSETS } = data;
  const child = (index: number, childType: DataType, name?: string): Buffers =>
    buffersOf(data.children[index]!, childType, dictionaries, name);
  const at = (row: number): number => Number(offsets[row] ?? 0);

  if (typeId === TypeId.dictionary) return dictionaryBuffers(data, type, dictionaries);
  switch (type.kind) {
    case 'struct':
      return structOf(type.fields.map((field, index) => child(index, field.type, field.name)));
    case 'vector':
      return vectorOf(child(0, type.item), type.size);
    case 'list':
    case 'map': {
      const item = child(0, type.kind === 'list' ? type.item : { kind: 'struct', fields: childrenOf(type) });
      const weigh = (start: number, end: number): number =>
        (end - start) * OFFSET_BYTES + Math.max(item.byteSize(at(start), at(end)), at(end) - at(start));
      return { layout: 'list', item, byteSize: weigh };
    }
    case 'string':
    case 'json':
    case 'binary': {
      const plain = type.kind === 'binary' ? 'binary' : 'string';
      if (typeId === TypeId.utf8View || typeId === TypeId.binaryView)
        return { layout: 'view', type: plain, buffers: data.variadicBuffers, byteSize: weighViews(values) };
      return {
        layout: 'bytes',
        type: plain,
        byteSize: (start, end) => (end - start) * OFFSET_BYTES + at(end) - at(start),
      };
    }
    default:
      return fixedOf(values, type);
  }
}

export function fixedOf(values: TypedArray, type: DataType): Buffers {
  const width = widthOf(type);
  const layout = type.kind === 'bool' ? 'bool' : 'fixed';
  return { layout, type: bufferTypeOf(type), values, byteSize: (start, end) => (end - start) * width };
}

export function vectorOf(item: Buffers, size: number): Buffers {
  return { layout: 'vector', item, size, byteSize: (start, end) => item.byteSize(start * size, end * size) };
}

export function structOf(children: readonly Buffers[]): Buffers {
  return {
    layout: 'struct',
    children,
    byteSize: (start, end) => children.reduce((sum, child) => sum + child.byteSize(start, end), 0),
  };
}

export function copyRows(root: Buffers, start: number, rows: number): Batch {
  return native(() => addon().Batch.fromArrow(root, start, rows));
}

/** The number of rows from `start` on that take about `bytes`: at least one, and none past `end`. */
export function rowsWithin(root: Buffers, start: number, end: number, bytes: number): number {
  let rows = Math.min(end - start, bytes / OFFSET_BYTES);
  for (let weight; rows > 1 && (weight = root.byteSize(start, start + rows)) > bytes;) {
    rows = Math.floor(rows * Math.min(0.9, Math.max(bytes / weight, 1 / 64)));
  }
  return Math.max(1, Math.floor(rows));
}

/**
 * Copies `columns`, made nullable wherever `data` has nulls. apache-arrow makes fields non-nullable by default and
 * never checks them, so its schemas cannot be trusted on this.
 */
export function withActualNulls(columns: readonly Field[], data: ArrowData): readonly Field[] {
  const relaxed = columns.map((field, index) => {
    const child = data.children[index];
    if (!child || (data.nullCount > 0 && data.type.typeId === TypeId.struct)) return field;
    let { type } = field;
    if (child.type.typeId === TypeId.struct || type.kind === 'list') {
      const children = withActualNulls(childrenOf(type), child);
      if (children.some(({ type: inner }, at) => inner !== childrenOf(type)[at]!.type))
        type = withChildren(type, children);
    }
    if (!type.nullable && child.nullCount > 0) type = withNullable(type, true);
    return type === field.type ? field : { ...field, type };
  });
  return relaxed.some((field, index) => field !== columns[index]) ? relaxed : columns;
}

function dictionaryBuffers(data: ArrowData, type: DataType, dictionaries: Dictionaries): Buffers {
  const { batch, weights, largest } = dictionaries.of(data.dictionary?.data ?? [], type);
  const indices = data.values ?? [];
  const weigh = (start: number, end: number): number => {
    if (largest <= SMALL_VALUE) return (end - start) * largest;
    let sum = 0;
    for (let row = start; row < end; row++) sum += weights[Number(indices[row])] ?? 0;
    return sum;
  };
  return {
    layout: 'dictionary',
    type: bufferTypeOf(typeFromArrow(data.type.indices, [])),
    dictionary: batch,
    byteSize: weigh,
  };
}

function weighViews(views: TypedArray): Buffers['byteSize'] {
  const lengths = new DataView(views.buffer, views.byteOffset, views.byteLength);
  return (start, end) => {
    let sum = 0;
    const last = Math.min(end * VIEW_BYTES, views.byteLength - OFFSET_BYTES);
    for (let at = start * VIEW_BYTES; at < last; at += VIEW_BYTES)
      sum += OFFSET_BYTES + lengths.getUint32(at, true);
    return sum;
  };
}

function concat(first: Batch | undefined, next: Batch): Batch {
  if (!first) return next;
  try {
    return native(() => first.concat(next));
  } finally {
    first.close();
    next.close();
  }
}
