// Builders of lists, maps and vectors.
import { types } from 'node:util';
import type { RowsNode } from '../../binding/addon.js';
import type { TypedArray } from '../../schema/row-types.js';
import {
  type DataType,
  type ListType,
  type MapType,
  type VectorType,
  childrenOf,
  withChildren,
  withNullable,
} from '../../schema/types.js';
import { ValueRejection, doesNotFit, missingValue, withPathStep, wrongKind } from '../value-rejection.js';
import { NUMBER_ARRAYS, isDetached, isStruct, isTypedArray, itemTypeOf } from '../values/kinds.js';
import { Builder, type BuilderContext } from './builder.js';
import { FixedBuilder } from './fixed.js';
import { addBuilder, inferType } from './infer.js';
import type { StructBuilder } from './struct.js';
import { LengthsBuilder } from './variable.js';

/** The smallest number that rounds to infinity as a float32. */
export const FLOAT32_OVERFLOW = 2 ** 128 - 2 ** 103;

abstract class ItemsBuilder<Item extends Builder> extends LengthsBuilder {
  #count = 0;

  constructor(
    type: DataType,
    context: BuilderContext,
    public item: Item,
  ) {
    super(type, context);
  }

  /** Sets the length of the list in `slot`, makes room for its items, and gives the slot of its first item. */
  startList(slot: number, length: number, value: unknown): number {
    const first = this.#count;
    this.countBytes(length * this.item.width, value);
    this.item.reserve(first + length);
    this.lengths[slot] = length;
    this.#count = first + length;
    return first;
  }

  node(): RowsNode {
    return { layout: 'list', present: this.present, lengths: this.lengths, item: this.item.node() };
  }

  override flushText(): void {
    this.item.flushText();
  }

  protected drop(count: number): void {
    const kept = Math.max(0, this.#count - count);
    if (kept < this.#count) this.item.clear(kept, this.#count);
    this.#count = kept;
  }
}

export class ListBuilder extends ItemsBuilder<Builder> {
  readonly #depth: number;

  constructor(type: ListType, context: BuilderContext, depth: number) {
    super(type, context, context.create(type.item, depth + 1));
    this.#depth = depth;
  }

  override get type(): DataType {
    return { ...(this.declared as ListType), item: this.item.type };
  }

  set(slot: number, value: unknown): void {
    const items = itemsOf(value, this.declared);
    const { length } = items;
    const first = this.startList(slot, length, value);
    for (let index = 0; index < length; index++) {
      const item = items[index];
      try {
        if (item !== null && item !== undefined) {
          if (this.item.isUntyped) this.#giveType(item);
          this.item.present[first + index] = 1;
          this.item.set(first + index, item);
        } else if (!this.item.allowsNull) {
          throw missingValue(item, this.item.declared);
        }
      } catch (thrown) {
        throw withPathStep(thrown, index);
      }
    }
  }

  #giveType(value: unknown): void {
    const untyped = this.item;
    const type = withNullable(inferType(value), true);
    const field = { type, depth: this.#depth + 1, slots: untyped.present.length, value, replaces: true };
    addBuilder(this.context, field, (typed) => {
      this.item = typed;
      return () => (this.item = untyped);
    });
  }
}

/** Builds a map as Arrow lays it out: a list of entries, each a struct of a key and a value. */
export class MapBuilder extends ItemsBuilder<StructBuilder> {
  constructor(type: MapType, context: BuilderContext, depth: number) {
    super(
      type,
      context,
      context.create({ kind: 'struct', fields: childrenOf(type) }, depth + 1) as StructBuilder,
    );
  }

  override get type(): DataType {
    return withChildren(this.declared, this.item.type.fields);
  }

  set(slot: number, value: unknown): void {
    const entries = types.isMap(value) ? [...value] : isStruct(value) ? Object.entries(value) : undefined;
    if (!entries) throw wrongKind(value, this.declared, 'a Map or a plain object');
    const first = this.startList(slot, entries.length, value);
    entries.forEach(([key, item], index) => {
      try {
        this.#setEntry(first + index, key, item);
      } catch (thrown) {
        throw withPathStep(thrown, typeof key === 'string' ? key : index);
      }
    });
    // Keys such as 1 and 1n differ only until they are stored.
    const [keys] = this.item.children;
    if (
      keys instanceof FixedBuilder &&
      new Set(entries.map((_, at) => keys.textAt(first + at))).size < entries.length
    ) {
      throw doesNotFit(value, this.type, 'two of its keys would be stored as the same', 'remove one');
    }
  }

  #setEntry(slot: number, key: unknown, value: unknown): void {
    if (key === null || key === undefined)
      throw new ValueRejection(key, "a map's key cannot be null", 'leave the entry out');
    const entries = this.item;
    entries.present[slot] = 1;
    entries.put(0, slot, key, false);
    if (value !== null && value !== undefined) entries.put(1, slot, value);
    else if (!entries.children[1]!.allowsNull) throw missingValue(value, entries.children[1]!.declared);
  }
}

export class VectorBuilder extends Builder {
  readonly #type: VectorType;
  /** The builder of the items. Its `present` goes unused, because a vector's items cannot be null. */
  readonly #item: Builder;

  constructor(type: VectorType, context: BuilderContext, depth: number) {
    super(type, context);
    this.#type = type;
    this.#item = context.create(type.item, depth + 1);
    this.#item.parent = this;
    this.width += this.#item.width * type.size;
  }

  override get type(): DataType {
    return { ...this.#type, item: this.#item.type };
  }

  set(slot: number, value: unknown): void {
    const { size, item: itemType } = this.#type;
    const items = itemsOf(value, this.#type);
    if (items.length !== size)
      throw doesNotFit(value, this.#type, `it has ${items.length} items`, 'correct the value or use a list');
    const first = slot * size;
    if (this.#item instanceof FixedBuilder && copyItems(items, itemType, this.#item.values, first)) return;

    for (let index = 0; index < size; index++) {
      const item = items[index];
      try {
        if (item === null || item === undefined)
          throw new ValueRejection(item, "a vector's item cannot be null", 'supply a value');
        this.#item.set(first + index, item);
      } catch (thrown) {
        throw withPathStep(thrown, index);
      }
    }
  }

  node(): RowsNode {
    const item = { ...this.#item.node(), present: undefined };
    return { layout: 'vector', present: this.present, size: this.#type.size, item };
  }

  override clear(start: number, end: number): void {
    super.clear(start, end);
    this.#item.clear(start * this.#type.size, end * this.#type.size);
  }

  override resize(slots: number): void {
    super.resize(slots);
    this.#item.resize(slots * this.#type.size);
  }

  override flushText(): void {
    this.#item.flushText();
  }

  protected override childWidened(bytes: number): void {
    this.widen(bytes * this.#type.size);
  }
}

function itemsOf(value: unknown, type: DataType): readonly unknown[] | TypedArray {
  if (Array.isArray(value) || (isTypedArray(value) && !isDetached(value))) return value;
  throw wrongKind(value, type, 'an array or a typed array');
}

/**
 * Copies a vector's items into `target` in bulk. Gives false if they must be checked and stored one by one
 * instead.
 */
function copyItems(
  items: readonly unknown[] | TypedArray,
  type: DataType,
  target: Float64Array,
  first: number,
): boolean {
  if (Array.isArray(items)) return type.kind === 'float32' && copyFloats(items, target, first);
  if (itemTypeOf(items)?.kind !== type.kind || NUMBER_ARRAYS[type.kind] !== target.constructor) return false;
  target.set(items as Float64Array, first);
  return true;
}

function copyFloats(items: readonly unknown[], target: Float64Array, first: number): boolean {
  // Locals, because V8 would load the length and the constant again for every item.
  const [length, overflow] = [items.length, FLOAT32_OVERFLOW];
  for (let index = 0; index < length; index++) {
    const item = items[index];
    if (typeof item !== 'number' || Math.abs(item) >= overflow) return false;
    target[first + index] = item;
  }
  return true;
}
