// Random types, and values for them together with what each must read back as.
import fc from 'fast-check';
import { t } from 'lancewright';

/** A value to write, what lancewright must read, and what pylance must read (see judge.py). */
export interface Sample {
  input: unknown;
  read: unknown;
  exact: unknown;
}

export type Random = ReturnType<typeof randomFrom>;

/** Mulberry32. */
export function randomFrom(seed: number) {
  const next = () => {
    seed = (seed + 0x6d2b79f5) | 0;
    let mixed = Math.imul(seed ^ (seed >>> 15), 1 | seed);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (bound: number) => Math.floor(next() * bound);
  const bits = (count: number): bigint =>
    count <= 32 ? BigInt(below(2 ** count)) : (bits(count - 32) << 32n) | bits(32);
  const bytes = (length: number) => Uint8Array.from({ length }, () => below(256));
  return { next, below, bits, bytes, pick: <T>(items: readonly T[]) => items[below(items.length)] };
}

const NUMBERS = 'int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64'.split(' ');
const UNITS = ['s', 'ms', 'us', 'ns'] as const;
const NAMES = ['a', 'b', 'id', 'a b', '"', '名前', '__proto__', 'constructor', 'item', 'key', '\\', '\u2028'];

const number = fc.constantFrom(...NUMBERS).map((kind) => t[kind]());
const unit = fc.constantFrom(...UNITS);
const leaf = fc.oneof(
  { arbitrary: number, weight: 5 },
  { arbitrary: fc.constant(t.string()), weight: 3 },
  { arbitrary: fc.constantFrom(t.bool(), t.binary(), t.date(), t.json(), t.null()), weight: 4 },
  fc.constantFrom(t.decimal(5, 2), t.decimal(38, 10), t.decimal(60, 0)),
  fc.constantFrom(1, 3, 8, 16, 300).map((size) => t.fixedBinary(size)),
  fc.tuple(unit, fc.constantFrom('UTC', '+05:30', null)).map(([of, zone]) => t.timestamp(of, zone)),
  fc.tuple(fc.constantFrom(t.time, t.duration), unit).map(([make, of]) => make(of)),
  {
    arbitrary: fc.tuple(fc.constantFrom(1, 3, 70), number).map(([size, item]) => t.vector(size, item)),
    weight: 2,
  },
);

/** Schemas that this file version can store. */
export function schemas(fileVersion: string) {
  const shape = (depth) =>
    fc
      .uniqueArray(fc.tuple(fc.constantFrom(...NAMES), type(depth)), {
        selector: ([name]) => name,
        minLength: 1,
        maxLength: 4,
      })
      .map(Object.fromEntries);
  const nested = (depth) => {
    const key = fc.constantFrom(t.string(), t.int32());
    const maps =
      fileVersion === '2.2' ? [fc.tuple(key, type(depth)).map(([k, value]) => t.map(k, value))] : [];
    return [type(depth).map(t.list), shape(depth).map(t.struct), ...maps];
  };
  const type = (depth: number) =>
    fc
      .tuple(
        depth === 0 ? leaf : fc.oneof({ arbitrary: leaf, weight: 4 }, ...nested(depth - 1)),
        fc.boolean(),
      )
      .map(([made, isNullable]) =>
        isNullable && !(fileVersion === '2.0' && made.kind === 'struct') ? t.nullable(made) : made,
      );
  return shape(3).map(t.schema);
}

export function floatBits(value: number): string {
  const bytes = Buffer.alloc(8);
  bytes.writeDoubleBE(value);
  return Number.isNaN(value) ? 'NaN' : bytes.toString('hex');
}

/** Makes values whose nulls and repeats follow one pattern, since those decide the encoding. */
function sampler(type, random: Random): () => Sample {
  const fresh = valuesOf(type, random);
  const nullShare = type.nullable ? random.pick([0, 0.02, 0.5, 0.98, 1]) : 0;
  const poolSize = random.pick([1, 3, 300, Infinity, Infinity]);
  const repeatShare = random.pick([0, 0, 0.99]);
  const pool = [];
  let last;
  return () => {
    if (type.kind === 'null' || random.next() < nullShare)
      return { input: random.pick([null, undefined]), read: null, exact: null };
    if (last && random.next() < repeatShare) return last;
    return (last = poolSize === Infinity ? fresh() : (pool[random.below(poolSize)] ??= fresh()));
  };
}

const ARRAYS = {
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Float32Array,
  float32: Float32Array,
  float64: Float64Array,
};

const WORDS = ['lance', 'https://example.com/', ' ', '', 'é', '名前', '😀', '\0', '"', 'user-', '\n', 'ÿ'];

function valuesOf(type, random: Random): () => Sample {
  const { pick, below } = random;
  const same = (value) => ({ input: value, read: value, exact: value });
  const part = (samples: Sample[], side: keyof Sample) => samples.map((sample) => sample[side]);
  const integers = (bits: number, isSigned: boolean) => {
    const used = pick([1, 7, Math.min(bits, 20), bits]);
    const offset = isSigned && (used === bits || below(2) === 0) ? -(1n << BigInt(used - 1)) : 0n;
    return () => (below(50) === 0 ? pick([0n, (1n << BigInt(used)) - 1n]) : random.bits(used)) + offset;
  };

  switch (type.kind) {
    case 'bool':
      return () => same(below(2) === 0);
    case 'float16':
    case 'float32':
    case 'float64': {
      const special = [NaN, Infinity, -Infinity, -0, 0];
      const any = {
        float16: () => (below(4096) - 2048) / 64,
        float32: () => Math.fround(random.next() * 1e30),
        float64: random.next,
      };
      const make = pick([any[type.kind], () => below(100)]);
      return () => {
        const value = below(40) === 0 ? pick(special) : make();
        return { ...same(value), exact: floatBits(value) };
      };
    }
    case 'decimal': {
      const make = integers(Math.floor(type.precision * 3.3), true);
      return () => {
        const stored = make();
        const digits = String(stored < 0n ? -stored : stored).padStart(type.scale + 1, '0');
        const point = digits.length - type.scale;
        return same(
          `${stored < 0n ? '-' : ''}${digits.slice(0, point)}${type.scale ? '.' : ''}${digits.slice(point)}`,
        );
      };
    }
    case 'string': {
      const [most, words] = [pick([1, 3, 12, 150]), WORDS.slice(0, pick([4, WORDS.length]))];
      const word = () => (below(3) === 0 ? below(1e4).toString(36) : pick(words));
      return () => same(Array.from({ length: below(below(300) === 0 ? 3000 : most + 1) }, word).join(''));
    }
    case 'binary':
    case 'fixedBinary': {
      const most = pick([4, 40, 700]);
      return () => {
        const bytes = random.bytes(type.size ?? below(most));
        return {
          input: pick([bytes, Buffer.from(bytes), bytes.buffer]),
          read: bytes,
          exact: Buffer.from(bytes).toString('hex'),
        };
      };
    }
    case 'date':
      return () => {
        const days = below(80_000) - 40_000;
        const date = new Date(days * 86_400_000);
        return { input: pick([date, date.toISOString().slice(0, 10)]), read: date, exact: String(days) };
      };
    case 'timestamp':
      return () => {
        const date = new Date((below(4e9) - 2e9) * 1000 + (type.unit === 's' ? 0 : below(1000)));
        const count = (BigInt(date.getTime()) * 1000n ** BigInt(UNITS.indexOf(type.unit))) / 1000n;
        const input = pick([date, date.getTime(), date.toISOString(), count]);
        return { input, read: type.unit === 's' || type.unit === 'ms' ? date : count, exact: String(count) };
      };
    case 'time':
    case 'duration': {
      const make = type.kind === 'time' ? () => BigInt(below(86_400)) : integers(64, true);
      return () => {
        const count = make();
        return { ...same(count), exact: String(count) };
      };
    }
    case 'json':
      return () =>
        same(
          pick([
            below(1e6),
            random.next(),
            pick(WORDS),
            false,
            [],
            [1, [null, 'x']],
            { b: { c: below(9) }, a: pick(WORDS) },
          ]),
        );
    case 'vector': {
      const item = valuesOf(type.item, random);
      return () => {
        const items = Array.from({ length: type.size }, item);
        const read = ARRAYS[type.item.kind].from(part(items, 'read'));
        return { input: pick([read, part(items, 'input')]), read, exact: part(items, 'exact') };
      };
    }
    case 'list': {
      const [item, most] = [sampler(type.item, random), pick([0, 2, 6])];
      return () => {
        const items = Array.from({ length: below(most + 1) }, item);
        return { input: part(items, 'input'), read: part(items, 'read'), exact: part(items, 'exact') };
      };
    }
    case 'map': {
      const [key, value] = [valuesOf(type.key, random), sampler(type.value, random)];
      return () => {
        const keys = new Map(Array.from({ length: below(4) }, key).map((sample) => [sample.read, sample]));
        const entries = [...keys.values()].map((sample) => [sample, value()]);
        const side = (name) => entries.map((entry) => part(entry, name) as [unknown, unknown]);
        return { input: new Map(side('input')), read: new Map(side('read')), exact: side('exact') };
      };
    }
    case 'struct': {
      const fields = type.fields.map(({ name, type: field }) => [name, sampler(field, random)]);
      return () => {
        const values = fields.map(([name, make]) => [name, make()]);
        const side = (name) => values.map(([key, sample]) => [key, sample[name]]);
        const given = side('input').filter(([, value]) => value !== undefined || below(2) === 0);
        const input = Object.fromEntries(below(10) === 0 ? given.toReversed() : given);
        return { input, read: Object.fromEntries(side('read')), exact: Object.fromEntries(side('exact')) };
      };
    }
    default: {
      const bits = Number(/\d+/.exec(type.kind)?.[0] ?? 8);
      const make = integers(bits, type.kind.startsWith('int'));
      return () => {
        const value = make();
        const input = Number.isSafeInteger(Number(value)) && below(8) > 0 ? Number(value) : value;
        return { input, read: bits === 64 ? value : Number(value), exact: String(value) };
      };
    }
  }
}

/** `count` rows of a schema. */
export function sampleRows(schema, count: number, random: Random): Sample[] {
  return Array.from({ length: count }, valuesOf({ kind: 'struct', fields: schema.fields }, random));
}

/** Cuts `length` items into pieces of very different sizes. */
export function randomCuts(length: number, random: Random): [number, number][] {
  const cuts = [];
  for (let start = 0, end; start < length; start = end) {
    end = Math.min(length, start + random.below(random.pick([3, 70, length + 1])));
    cuts.push([start, end]);
  }
  return cuts;
}

/** PROPERTY_SEED and PROPERTY_SCALE widen the search; a failure prints its seed. */
export function search(numRuns: number, salt = 0) {
  const seed = Number(process.env.PROPERTY_SEED ?? 1) * 100 + salt;
  return { seed, numRuns: numRuns * Number(process.env.PROPERTY_SCALE ?? 1), endOnFailure: true };
}
