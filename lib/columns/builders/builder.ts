import type { RowsNode } from '../../binding/addon.js';
import type { NewColumns } from '../../schema/evolve.js';
import { TOO_LARGE } from '../../schema/limits.js';
import type { TypedArray } from '../../schema/row-types.js';
import type { DataType } from '../../schema/types.js';
import { pastLimit } from '../value-rejection.js';

/** A change of the schema, which stands only if its row does. */
export interface Change {
  readonly undo?: () => void;
  readonly keep?: () => void;
}

/** What all builders of one batch share. */
export interface Context {
  /** Whole rows in the batch. The row being added goes into this slot. */
  rows: number;
  /** Bytes in the batch, apart from what each row takes even when it is null. */
  bytes: number;
  /** `bytes` may not pass this within the current row. */
  limit: number;
  fields: number;
  /** The schema changes that the current row made; `undefined` while none are allowed. */
  changes: Change[] | undefined;
  readonly batchBytes: number;
  readonly newColumns: NewColumns;
  readonly allowsNullStructs: boolean;
  /** Types for top-level columns that have none yet, in place of inferring them. */
  readonly hints: ReadonlyMap<string, DataType>;
  /** A hinted name is no new column, whatever the policy on those. */
  readonly hintsAreColumns: boolean;
  readonly create: (type: DataType, depth: number) => Builder;
}

/**
 * Gathers the values of one field in buffers that have a slot for each row or list item.
 *
 * Buffers start as zeros, and zeros mean null. So null, undefined and a missing key all cost
 * nothing, and a field that first appears in a late row needs no back-fill.
 */
export abstract class Builder {
  /** 1 for each slot that has a value. Whoever calls `set` sets it first. */
  present = new Uint8Array(0);
  /** The bytes that a slot takes even when it is null. */
  width = 1;
  allowsNull: boolean;
  /** The struct or vector whose slots include this builder's. */
  parent: Builder | undefined = undefined;

  constructor(
    /** The type when this builder was made. Fields that were inferred since are not in it. */
    readonly declared: DataType,
    protected readonly context: Context,
  ) {
    this.allowsNull = declared.nullable === true;
  }

  get type(): DataType {
    return this.declared;
  }

  /** Stores a value that is not null, or throws a refusal. Slots are set in ascending order. */
  abstract set(slot: number, value: unknown): void;

  /** What the addon copies. */
  abstract node(): RowsNode;

  /** Makes room for `slots` slots. */
  reserve(slots: number): void {
    if (slots > this.present.length) this.resize(Math.max(slots, this.present.length * 2));
  }

  /** Takes back the slots from `start` to `end`, after which none is set. */
  clear(start: number, end: number): void {
    this.present.fill(0, start, end);
  }

  resize(slots: number): void {
    this.present = resized(this.present, slots);
  }

  /** Moves text that was gathered as JavaScript strings into buffers. Called between rows. */
  settle(): void {}

  protected widen(bytes: number): void {
    this.width += bytes;
    this.parent?.childWidened(bytes);
  }

  protected childWidened(bytes: number): void {
    this.widen(bytes);
  }

  /** Counts bytes toward the batch, before they are allocated. */
  protected spend(bytes: number, value: unknown): void {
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

/** A longer copy of `array`. */
export function resized<Values extends TypedArray>(array: Values, length: number): Values {
  const larger = new (array.constructor as new (length: number) => Values)(length);
  larger.set(array as never);
  return larger;
}
