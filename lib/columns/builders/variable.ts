// Builders of strings, JSON and bytes.
import type { RowsNode } from '../../binding/addon.js';
import { show } from '../../errors.js';
import type { DataType } from '../../schema/types.js';
import { method, phrase } from '../../wording.js';
import { isBlobLike } from '../blobs/inputs.js';
import { ValueRejection, wrongKind } from '../value-rejection.js';
import { jsonText, loneSurrogate } from '../values/json.js';
import { bytesOf, kindOf } from '../values/kinds.js';
import { Builder, type BuilderContext, resized } from './builder.js';

/**
 * Up to this length, a string's size is taken to be its UTF-16 length, which costs nothing, instead of its UTF-8
 * bytes.
 */
export const SHORT_TEXT = 1 << 16;

/** The base of builders whose values each have a length: of bytes, of UTF-16 units, or of a list's items. */
export abstract class LengthsBuilder extends Builder {
  lengths = new Int32Array(0);

  constructor(type: DataType, context: BuilderContext) {
    super(type, context);
    this.width = 1 + Int32Array.BYTES_PER_ELEMENT;
  }

  override clear(start: number, end: number): void {
    let dropped = 0;
    if (start > 0) for (let slot = start; slot < end; slot++) dropped += this.lengths[slot]!;
    this.drop(start > 0 ? dropped : Infinity);
    super.clear(start, end);
    this.lengths.fill(0, start, end);
  }

  override resize(slots: number): void {
    super.resize(slots);
    this.lengths = resized(this.lengths, slots);
  }

  /** Discards the last `count` bytes, UTF-16 units or items. `Infinity` discards them all. */
  protected abstract drop(count: number): void;
}

export abstract class BufferBuilder extends LengthsBuilder {
  protected values = Buffer.alloc(0);
  protected used = 0;

  protected makeRoom(bytes: number): void {
    if (this.used + bytes <= this.values.length) return;
    const larger = Buffer.allocUnsafeSlow(Math.max(this.used + bytes, this.values.length * 2));
    this.values.copy(larger, 0, 0, this.used);
    this.values = larger;
  }

  protected nodeOf(layout: string): RowsNode {
    return { layout, present: this.present, lengths: this.lengths, values: this.values, used: this.used };
  }

  protected drop(count: number): void {
    this.used = Math.max(0, this.used - count);
  }
}

export class BinaryBuilder extends BufferBuilder {
  set(slot: number, value: unknown): void {
    const bytes = bytesOf(value);
    if (!bytes && isBlobLike(value)) {
      const remedy = [
        phrase`declare the column as ${method('t.blob', 't.blob()')}`,
        'read the value into a Buffer',
      ];
      throw new ValueRejection(
        value,
        `${show(value)} is ${kindOf(value)}, which only a blob column takes`,
        remedy,
      );
    }
    if (!bytes) throw wrongKind(value, this.declared, 'a Uint8Array, a Buffer or an ArrayBuffer');
    this.countBytes(bytes.length, value);
    this.makeRoom(bytes.length);
    this.values.set(bytes, this.used);
    this.used += bytes.length;
    this.lengths[slot] = bytes.length;
  }

  node(): RowsNode {
    return this.nodeOf('bytes');
  }
}

/**
 * Builds strings. It joins a few hundred and lets V8 encode them in one call, while they are still in the CPU's
 * cache. That is twice as fast as copying characters, or as one join for a whole batch.
 */
export class TextBuilder extends BufferBuilder {
  text = '';

  set(slot: number, value: unknown): void {
    if (typeof value !== 'string') throw wrongKind(value, this.declared, 'a string');
    this.countBytes(value.length > SHORT_TEXT ? Buffer.byteLength(value) : value.length, value);
    if (!value.isWellFormed()) throw loneSurrogate(value);
    this.text += value;
    this.lengths[slot] = value.length;
  }

  override flushText(): void {
    const { text } = this;
    if (text === '') return;
    this.makeRoom(text.length > SHORT_TEXT ? Buffer.byteLength(text) : text.length * 3);
    this.used += this.values.write(text, this.used);
    this.text = '';
  }

  node(): RowsNode {
    return this.nodeOf('text');
  }

  /** A partial drop is always of the current row, whose text has not been flushed yet and so is still in `text`. */
  protected override drop(count: number): void {
    if (count === Infinity) this.used = 0;
    if (count > 0) this.text = this.text.slice(0, -count);
  }
}

/** Builds JSON values as their text, which is how SQL takes them. */
export class JsonBuilder extends TextBuilder {
  override set(slot: number, value: unknown): void {
    super.set(slot, jsonText(value, this.context.limit - this.context.bytes));
  }
}
