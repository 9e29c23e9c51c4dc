// Builds `json` values directly in the binary form that Lance stores, without the detour through text.
//
// JSONB is big-endian. A container is a 32-bit header with its kind and count, then a 32-bit entry with the type and
// the length of each member, then the members' bytes. An object lists its keys in byte order, and then its values.
import type { RowsNode } from '../../binding/addon.js';
import { MAX_JSON_BYTES, MAX_JSON_DEPTH } from '../../schema/limits.js';
import { KeyOrder } from '../key-order.js';
import { pastLimit } from '../value-rejection.js';
import { checkJson, isLargeInteger } from '../values/json.js';
import { isStruct } from '../values/kinds.js';
import { BufferBuilder } from './variable.js';

const { hasOwnProperty } = Object.prototype;

const [SCALAR_HEADER, OBJECT_HEADER, ARRAY_HEADER] = [0x20 << 24, 0x40 << 24, 0x80 << 24];
/** The types of entries. An entry is its type shifted by {@link TYPE_SHIFT}, and its length. */
const [NULL, STRING, NUMBER, FALSE, TRUE, CONTAINER] = [0, 1, 2, 3, 4, 5];
const TYPE_SHIFT = 28;
/** The first byte of a number. */
const [ZERO, SIGNED, UNSIGNED, DOUBLE] = [0x00, 0x40, 0x50, 0x60];
const MAX_NUMBER_BYTES = 9;

/** Up to this length, copying ASCII in a loop is faster than calling Node's encoder. */
const SHORT_STRING = 48;

/** Thrown for a value that cannot be stored. `checkJson` then finds out why. */
const REFUSED = Symbol('refused');

/** How an object with certain keys, in a certain order, is stored. */
interface ObjectLayout {
  /** The object's header, its entries and its keys. */
  readonly prefix: Buffer;
  /** For each key in byte order, its place in the object. */
  readonly places: readonly number[];
}

export class JsonbBuilder extends BufferBuilder {
  #view = new DataView(this.values.buffer, 0, 0);
  #noKeys = new KeyOrder<ObjectLayout>();
  /** The members of the objects that are being written. */
  readonly #members: unknown[] = [];
  /** Where the current value must end at the latest. */
  #limit = 0;

  set(slot: number, value: unknown): void {
    const start = this.used;
    const room = this.context.limit - this.context.bytes;
    this.#limit = start + Math.min(room, MAX_JSON_BYTES);
    this.#noKeys = this.#noKeys.pruned();
    try {
      if (typeof value === 'object') {
        this.#write(value, 0, 0);
      } else {
        this.#reserve(8);
        this.#view.setInt32(start, SCALAR_HEADER);
        this.used += 8;
        this.#writeMember(start + 4, value, 0, 0);
      }
    } catch (thrown) {
      this.used = start;
      if (thrown !== REFUSED) throw thrown;
      checkJson(value, room);
      throw pastLimit(
        value,
        `is larger than the ${Math.floor(MAX_JSON_BYTES / 1e6)} MB that a json value holds`,
      );
    }
    this.context.bytes += this.lengths[slot] = this.used - start;
  }

  node(): RowsNode {
    this.#members.length = 0;
    return this.nodeOf('jsonb');
  }

  /** Appends a member's bytes, and stores its entry at `entryAt`. `#members` is in use below `top`. */
  #writeMember(entryAt: number, value: unknown, depth: number, top: number): void {
    const start = this.used;
    const type = this.#write(value, depth, top);
    this.#view.setInt32(entryAt, (type << TYPE_SHIFT) | (this.used - start));
  }

  /** Appends a value's bytes, and gives the type of its entry. */
  #write(value: unknown, depth: number, top: number): number {
    if (typeof value === 'string') return this.#writeString(value);
    if (typeof value === 'number') return this.#writeNumber(value);
    if (typeof value === 'boolean') return value ? TRUE : FALSE;
    if (value === null || value === undefined) return NULL;
    if (typeof value === 'bigint' && isLargeInteger(value)) return this.#writeBigint(value);
    if (depth >= MAX_JSON_DEPTH) throw REFUSED;
    if (Array.isArray(value)) return this.#writeArray(value, depth + 1, top);
    if (isStruct(value)) return this.#writeObject(value, depth + 1, top);
    throw REFUSED;
  }

  #writeArray(items: readonly unknown[], depth: number, top: number): number {
    const { length } = items;
    const start = this.used;
    this.#reserve(4 + length * 4);
    this.#view.setInt32(start, ARRAY_HEADER | length);
    this.used += 4 + length * 4;
    for (let index = 0; index < length; index++)
      this.#writeMember(start + 4 + index * 4, items[index], depth, top);
    return CONTAINER;
  }

  #writeObject(object: Readonly<Record<string, unknown>>, depth: number, top: number): number {
    const members = this.#members;
    let order = this.#noKeys;
    let count = 0;
    for (const key in object) {
      if (!hasOwnProperty.call(object, key)) continue;
      const member = object[key];
      if (member === undefined) continue;
      members[top + count++] = member;
      order = order.followedBy(key);
    }
    const { prefix, places } = (order.cached ??= layoutOf(order.keys));
    this.#reserve(prefix.length);
    this.values.set(prefix, this.used);
    const entries = this.used + 4 + count * 4;
    this.used += prefix.length;
    for (let index = 0; index < count; index++)
      this.#writeMember(entries + index * 4, members[top + places[index]!], depth, top + count);
    return CONTAINER;
  }

  #writeString(text: string): number {
    const { length } = text;
    if (length <= SHORT_STRING) {
      this.#reserve(length);
      const { values, used } = this;
      let all = 0;
      for (let at = 0; at < length; at++) all |= values[used + at] = text.charCodeAt(at);
      if (all < 0x80) {
        this.used += length;
        return STRING;
      }
    }
    if (!text.isWellFormed()) throw REFUSED;
    this.#reserve(Buffer.byteLength(text));
    this.used += this.values.write(text, this.used);
    return STRING;
  }

  /** A whole number takes the fewest bytes that hold it. */
  #writeNumber(value: number): number {
    this.#reserve(MAX_NUMBER_BYTES);
    const [view, at] = [this.#view, this.used];
    if (!Number.isSafeInteger(value) || Object.is(value, -0)) {
      if (!Number.isFinite(value)) throw REFUSED;
      view.setUint8(at, DOUBLE);
      view.setFloat64(at + 1, value);
      this.used += MAX_NUMBER_BYTES;
      return NUMBER;
    }
    const reach = value < 0 ? -2 * value - 1 : value;
    const bytes = value === 0 ? 0 : reach < 2 ** 8 ? 1 : reach < 2 ** 16 ? 2 : reach < 2 ** 32 ? 4 : 8;
    view.setUint8(at, value === 0 ? ZERO : value < 0 ? SIGNED : UNSIGNED);
    if (bytes === 8) {
      view.setInt32(at + 1, Math.floor(value / 2 ** 32));
      view.setInt32(at + 5, value);
    } else {
      view.setInt32(at + 1, value << (32 - bytes * 8));
    }
    this.used += 1 + bytes;
    return NUMBER;
  }

  #writeBigint(value: bigint): number {
    this.#reserve(MAX_NUMBER_BYTES);
    this.#view.setUint8(this.used, value < 0 ? SIGNED : UNSIGNED);
    this.#view.setBigInt64(this.used + 1, value);
    this.used += MAX_NUMBER_BYTES;
    return NUMBER;
  }

  #reserve(bytes: number): void {
    if (this.used + bytes > this.#limit) throw REFUSED;
    if (this.used + bytes <= this.values.length) return;
    this.makeRoom(bytes);
    this.#view = new DataView(this.values.buffer);
  }
}

function layoutOf(names: readonly string[]): ObjectLayout {
  if (!names.every((name) => name.isWellFormed())) throw REFUSED;
  const keys = names.map((name) => Buffer.from(name));
  const places = [...keys.keys()].toSorted((a, b) => Buffer.compare(keys[a]!, keys[b]!));
  const sorted = places.map((place) => keys[place]!);
  const prefix = Buffer.concat([Buffer.alloc(4 + keys.length * 8), ...sorted]);
  prefix.writeInt32BE(OBJECT_HEADER | keys.length);
  sorted.forEach(({ length }, index) => prefix.writeInt32BE((STRING << TYPE_SHIFT) | length, 4 + index * 4));
  return { prefix, places };
}
