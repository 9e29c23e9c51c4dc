import type { RowsNode } from '../../binding/addon.js';
import type { NewColumns } from '../../schema/evolve.js';
import { TOO_LARGE } from '../../schema/limits.js';
import type { TypedArray } from '../../schema/row-types.js';
import type { DataType } from '../../schema/types.js';
import type { BlobSource } from '../blobs/inputs.js';
import { pastLimit } from '../value-rejection.js';

const DENSITY_SAMPLES = 64;

/** A change that a row made to the schema. `keep` is called if the row is accepted, and `undo` if it is not. */
export interface SchemaChange {
  readonly undo?: () => void;
  readonly keep?: () => void;
}

/** What all builders of one batch share. */
export interface BuilderContext {
  /** The number of complete rows in the batch, which is also the slot of the row being added. */
  rows: number;
  /** The variable-width bytes in the batch: all but the fixed width that each row takes even when it is null. */
  bytes: number;
  /** The most that `bytes` may reach before the current row is refused as too large. */
  limit: number;
  /** The number of fields in the schema, nested ones included. */
  fields: number;
  /** The schema changes that the current row made; `undefined` while none are allowed. */
  changes: SchemaChange[] | undefined;
  /** The blobs whose bytes are not in the batch; `undefined` if all bytes must be. */
  pendingBlobs: BlobSource[] | undefined;
  /** Whether the batch must be written before the source is asked for another row. */
  endsBatch: boolean;
  readonly batchBytes: number;
  readonly newColumns: NewColumns;
  readonly allowsNullStructs: boolean;
  /** The form in which a batch holds `json` values. */
  readonly json: 'jsonb' | 'text';
  /** Types for top-level columns that have none yet, in place of inferring them. */
  readonly hints: ReadonlyMap<string, DataType>;
  /** Whether a name in `hints` is accepted as a column even if `newColumns` would refuse or ignore it. */
  readonly hintsAreColumns: boolean;
  /** Makes the builder of a field that lies `depth` levels inside a row. */
  readonly create: (type: DataType, depth: number, layout?: Layout) => Builder;
}

/**
 * Which fields of a struct get a sparse builder, and the same for the structs inside it. A struct
 * without a layout has no sparse fields, which is always so inside a list.
 */
export class Layout {
  /** Whether the field of this layout is itself sparse within its parent. */
  isSparse = false;
  readonly #fields = new Map<string, Layout>();

  /** `onChange` is called when the builders that were made from the layout no longer follow it. */
  constructor(readonly onChange: () => void) {}

  of(name: string): Layout {
    let layout = this.#fields.get(name);
    if (!layout) this.#fields.set(name, (layout = new Layout(this.onChange)));
    return layout;
  }

  forget(name: string): void {
    this.#fields.delete(name);
  }
}

/**
 * Gathers the values of one field in buffers that have a slot for each row or list item.
 *
 * Buffers start as zeros, and zeros mean null. So null, undefined and a missing key all cost
 * nothing, and a field that first appears in a late row needs no back-fill.
 */
export abstract class Builder {
  /** The validity of each slot: 1 if it has a value. The caller of `set` marks the slot first. */
  present = new Uint8Array(0);
  /** The bytes that a slot takes even when it is null. */
  width = 1;
  allowsNull: boolean;
  /** Whether only the slots that have a value take room. `present` is then unused. */
  isSparse = false;
  /** Whether the field has been null so far, and gets a type with its first value. */
  readonly isUntyped: boolean;
  /** The struct or vector whose slots include this builder's. */
  parent: Builder | undefined = undefined;

  constructor(
    /** The type that this builder was made with. Unlike `type`, it lacks the fields that were inferred since. */
    readonly declared: DataType,
    protected readonly context: BuilderContext,
  ) {
    this.allowsNull = declared.nullable === true;
    this.isUntyped = declared.kind === 'null';
  }

  get type(): DataType {
    return this.declared;
  }

  /** Stores a value that is not null, or throws a `ValueRejection`. Slots must be set in ascending order. */
  abstract set(slot: number, value: unknown): void;

  /** Describes this builder's buffers for the addon, which copies them. */
  abstract node(): RowsNode;

  /** Makes room for `slots` slots. */
  reserve(slots: number): void {
    if (slots > this.present.length) this.resize(Math.max(slots, this.present.length * 2));
  }

  /** Resets the slots from `start` to `end` to null. No slot after `end` may have been set. */
  clear(start: number, end: number): void {
    this.present.fill(0, start, end);
  }

  resize(slots: number): void {
    this.present = resized(this.present, slots);
  }

  /** Encodes the strings gathered so far into buffers. It must be called between rows, never within one. */
  flushText(): void {}

  /** The share of the first `slots` slots that have a value, estimated from a sample. */
  density(slots: number): number {
    const samples = Math.min(slots, DENSITY_SAMPLES);
    let count = 0;
    // Steps of the golden ratio do not fall in with rows that repeat in a cycle.
    for (let sample = 0; sample < samples; sample++)
      count += this.present[Math.floor(((sample * 0.618_033_988_75) % 1) * slots)]!;
    return count / samples;
  }

  /** Updates the {@link Layout} of the structs in this field, from the values in the first `slots` slots. */
  planLayout(_slots: number): void {}

  protected widen(bytes: number): void {
    this.width += bytes;
    this.parent?.childWidened(bytes);
  }

  protected childWidened(bytes: number): void {
    this.widen(bytes);
  }

  /** Counts bytes toward the batch before they are allocated, and refuses `value` if they make its row too large. */
  protected countBytes(bytes: number, value: unknown): void {
    if ((this.context.bytes += bytes) > this.context.limit) throw pastLimit(value, TOO_LARGE);
  }
}

/** The builder of a field that has been null so far. Its parent replaces it at the first value. */
export class NullBuilder extends Builder {
  set(): never {
    throw new TypeError('A null column is given a type before it is given a value.');
  }

  node(): RowsNode {
    return { layout: 'null' };
  }
}

/** Copies `array` into a new typed array of `length`, which is at least as long. */
export function resized<Values extends TypedArray>(array: Values, length: number): Values {
  const larger = new (array.constructor as new (length: number) => Values)(length);
  larger.set(array as never);
  return larger;
}
