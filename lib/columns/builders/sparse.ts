// Builders of fields that most rows lack. A row without the field costs neither time nor memory.
import type { RowsNode } from '../../binding/addon.js';
import type { DataType } from '../../schema/types.js';
import { Builder, type BuilderContext, resized } from './builder.js';
import { SHORT_TEXT, TextBuilder } from './variable.js';

/** The bytes that a value's position takes. */
const POSITION_BYTES = 4;

/** Keeps a field's values side by side in a builder of their own, and with each the slot that it belongs to. */
class SparseBuilder extends Builder {
  count = 0;
  #positions = new Int32Array(0);

  constructor(
    readonly inner: Builder,
    context: BuilderContext,
  ) {
    super(inner.declared, context);
    this.width = 0;
    this.isSparse = true;
  }

  override get type(): DataType {
    return this.inner.type;
  }

  set(slot: number, value: unknown): void {
    const { inner, count } = this;
    this.countBytes(inner.width + POSITION_BYTES, value);
    if (count === this.#positions.length) {
      this.#positions = resized(this.#positions, count * 4 + 16);
      inner.resize(this.#positions.length);
    }
    this.#positions[count] = slot;
    this.count = count + 1;
    inner.present[count] = 1;
    inner.set(count, value);
  }

  node(): RowsNode {
    return { layout: 'sparse', positions: this.#positions, used: this.count, item: this.inner.node() };
  }

  override clear(start: number): void {
    let kept = start === 0 ? 0 : this.count;
    while (kept > 0 && this.#positions[kept - 1]! >= start) kept--;
    if (kept < this.count) this.inner.clear(kept, this.count);
    this.count = kept;
  }

  override resize(): void {}

  override flushText(): void {
    this.inner.flushText();
  }

  override density(slots: number): number {
    return this.count / slots;
  }

  override planLayout(): void {
    if (this.count > 0) this.inner.planLayout(this.count);
  }
}

/** The bytes of a slot and a number. */
const PAIR_BYTES = 16;

/**
 * Builds a sparse field of float64, bool or string, which are the types that JSON values are inferred as. A value
 * is a pair of numbers: its slot, and either itself or its length. With hundreds of fields in turn, time goes into
 * cache misses, so storing a value touches as few objects as it can.
 */
export class SparseScalarBuilder extends TextBuilder {
  #pairs = new Float64Array(0);
  #end = 0;
  readonly #takes: string;

  /** `inner` is the ordinary builder of the type, which decides about unusual values. */
  constructor(
    readonly inner: Builder,
    context: BuilderContext,
  ) {
    super(inner.declared, context);
    this.width = 0;
    this.isSparse = true;
    this.#takes = SCALAR_KINDS.get(inner.declared.kind)!;
  }

  /** Stores a usual value for which there is room. Otherwise gives false. */
  trySet(slot: number, value: unknown): boolean {
    const { context } = this;
    const end = this.#end;
    if (end === this.#pairs.length || context.bytes + SHORT_TEXT + PAIR_BYTES > context.limit) return false;
    if (typeof value === 'number' && this.#takes === 'number') {
      this.#pairs[end + 1] = value;
    } else if (typeof value === 'string' && this.#takes === 'string') {
      if (value.length > SHORT_TEXT || !value.isWellFormed()) return false;
      this.text += value;
      context.bytes += this.#pairs[end + 1] = value.length;
    } else if (typeof value === 'boolean' && this.#takes === 'boolean') {
      this.#pairs[end + 1] = value ? 1 : 0;
    } else {
      return false;
    }
    context.bytes += PAIR_BYTES;
    this.#pairs[end] = slot;
    this.#end = end + 2;
    return true;
  }

  override set(slot: number, value: unknown): void {
    if (this.trySet(slot, value)) return;
    this.countBytes(PAIR_BYTES, value);
    this.inner.reserve(1);
    this.inner.set(0, value);
    this.inner.clear(0, 1);
    if (this.#end === this.#pairs.length) this.#pairs = resized(this.#pairs, this.#end * 4 + 8);
    if (typeof value === 'string') this.text += value;
    this.#pairs[this.#end++] = slot;
    this.#pairs[this.#end++] = typeof value === 'string' ? value.length : Number(value);
  }

  override node(): RowsNode {
    const { values, used } = this;
    return { layout: 'pairs', type: this.#takes, pairs: this.#pairs, count: this.#end / 2, values, used };
  }

  override clear(start: number): void {
    let length = 0;
    for (; start > 0 && this.#end > 0 && this.#pairs[this.#end - 2]! >= start; this.#end -= 2)
      length += this.#pairs[this.#end - 1]!;
    if (start === 0) this.#end = 0;
    if (this.#takes === 'string') this.drop(start === 0 ? Infinity : length);
  }

  override resize(): void {}

  override density(slots: number): number {
    return this.#end / 2 / slots;
  }
}

/** For each kind that a `SparseScalarBuilder` holds, the `typeof` of its usual values. */
const SCALAR_KINDS = new Map([
  ['float64', 'number'],
  ['bool', 'boolean'],
  ['string', 'string'],
]);

/** Makes a sparse builder out of the ordinary builder of a field. */
export function sparseBuilderOf(inner: Builder, context: BuilderContext): Builder {
  return new (SCALAR_KINDS.has(inner.declared.kind) ? SparseScalarBuilder : SparseBuilder)(inner, context);
}
