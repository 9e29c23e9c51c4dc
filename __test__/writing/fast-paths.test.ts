// The generated loop and the parsers for text store and refuse exactly what the general code does.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import fc from 'fast-check';
import { from, memoryStore, openWriter, t, write } from 'lancewright';
import { parseJson } from '../../dist/json.js';
import { freshPath, ids, range, readRows, roundTrip, written } from '../support/datasets';
import { agreedRows, py, pylanceRows } from '../support/pylance';
import { randomFrom, search } from '../support/samples';

/** For each value, what is read back or the problem with which it is refused. `before` precede them. */
async function outcomes(type, values, before = []) {
  const [store, problems] = [memoryStore(), new Map()];
  const rows = [...before, ...values].map((x) => ({ x }));
  const onBadRow = ({ row, message }) => void problems.set(row, message.replace(/^Row \d+/, ''));
  await write(store, [...rows, { x: null }], { schema: t.schema({ x: t.nullable(type) }), onBadRow });
  const stored = await readRows(store);
  return rows.map((_, row) => problems.get(row) ?? stored.shift()).slice(before.length);
}

const isRefused = (outcome) => typeof outcome === 'string';
const digits = (count: number, max: number) =>
  fc.nat(max).map((number) => String(number).padStart(count, '0'));
const joined = (...parts) => fc.tuple(...parts).map((all) => all.join(''));
const oneOf = (...options) =>
  fc.oneof(...options.map((it) => (typeof it === 'string' ? fc.constant(it) : it)));

/** Mostly `text` itself, but at times with a character changed or left out. */
const damaged = (text) =>
  fc
    .tuple(text, fc.nat(150), fc.constantFrom('', ...'0-:+. Tzé/'))
    .map(([whole, at, other]) =>
      at < whole.length ? whole.slice(0, at) + other + whole.slice(at + 1) : whole,
    );

const dayText = joined(
  oneOf(digits(4, 9999), '2024', '1900', '2000', '1969', joined(oneOf('+', '-'), digits(6, 280_000))),
  oneOf(joined(fc.constant('-'), digits(2, 13), fc.constant('-'), digits(2, 32)), '-02-29', '-12-31'),
);
const timeText = joined(
  dayText,
  oneOf('T', 'T', ' ', 't'),
  joined(digits(2, 24), fc.constant(':'), digits(2, 60)),
  oneOf('', ':59', ':60', ':00.000', joined(oneOf(':07.', ':07,'), fc.stringMatching(/^\d{0,9}0{0,3}1?$/))),
  oneOf('Z', 'Z', 'z', '', '+01', '-0530', '+23:59', '-00:00', '+24:00'),
);

/** The nanoseconds of a time with an offset, by way of a regular expression and `Date`. */
function nanosecondsOf(text: string) {
  const day = String.raw`([+-]\d{6}|\d{4})-(\d\d)-(\d\d)`;
  const time = String.raw`[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:Z|([+-])(\d\d)(?::?(\d\d))?)`;
  const match = new RegExp(`^${day}${time}$`, 'i').exec(text);
  if (!match) return undefined;
  const [year, month, date, hours, minutes, seconds, , , zoneHours, zoneMinutes] = match
    .slice(1)
    .map((part) => Number(part ?? 0));
  const midnight = new Date(new Date(0).setUTCFullYear(year, month - 1, date));
  const fraction = (match[7] ?? '').padEnd(9, '0');
  if (midnight.getUTCMonth() !== month - 1 || /[1-9]/.test(fraction.slice(9))) return undefined;
  if (Math.max(hours, zoneHours) > 23 || Math.max(minutes, seconds, zoneMinutes) > 59) return undefined;
  const offset = (match[8] === '-' ? -1 : 1) * (zoneHours * 60 + zoneMinutes);
  const whole = midnight.getTime() / 1000 + (hours * 60 + minutes - offset) * 60 + seconds;
  return BigInt(whole) * 10n ** 9n + BigInt(fraction.slice(0, 9));
}

test.each([
  ['s', 10n ** 9n],
  ['ms', 10n ** 6n],
  ['us', 1000n],
  ['ns', 1n],
])('ISO 8601 text goes into timestamps of %s as its exact count, or is refused', async (unit, perUnit) => {
  const type = t.timestamp(unit);
  const texts = fc.sample(damaged(timeText), { ...search(1), numRuns: 4000 });
  const counts = texts
    .map(nanosecondsOf)
    .map((ns) => (ns !== undefined && ns % perUnit === 0n ? ns / perUnit : 'no'));
  const [actual, expected] = [await outcomes(type, texts), await outcomes(type, counts)];
  const described = (all) => all.map((outcome, row) => [texts[row], isRefused(outcome) || outcome]);
  expect(described(actual)).toEqual(described(expected));
  expect(actual.filter((outcome) => !isRefused(outcome)).length).toBeGreaterThan(200);
});

test('the text of a day is the day that Date spells the same', async () => {
  const texts = fc.sample(damaged(dayText), { ...search(1), numRuns: 4000 });
  const expected = texts.map((text) => {
    const ns = text.length <= 13 ? nanosecondsOf(`${text}T00:00Z`) : undefined;
    return ns === undefined || { x: new Date(Number(ns / 10n ** 6n)) };
  });
  expect((await outcomes(t.date(), texts)).map((outcome) => isRefused(outcome) || outcome)).toEqual(expected);
});

test.each([t.decimal(5, 2), t.decimal(15, 0), t.decimal(20, 6), t.decimal(60, 3)])(
  'short text goes into %j as it does with an exponent',
  async (type) => {
    const texts = fc.sample(fc.stringMatching(/^-?\d{0,16}(\.\d{0,7})?$/), { ...search(1), numRuns: 2000 });
    const withExponent = await outcomes(
      type,
      texts.map((text) => `${text}e0`),
    );
    expect(await outcomes(type, texts)).toEqual(
      withExponent.map((outcome) => (isRefused(outcome) ? outcome.replace('e0', '') : outcome)),
    );
  },
);

test('digit strings go into integer columns exactly, unless their spelling would be lost', async () => {
  const texts = ['0', '-7', '999999999999999', '9007199254740993', '-9223372036854775808'];
  const path = await written(
    texts.map((x) => ({ x })),
    { schema: t.schema({ x: t.int64() }) },
  );
  expect(await readRows(path)).toEqual(texts.map((text) => ({ x: BigInt(text) })));
  expect(await outcomes(t.uint64(), ['18446744073709551615'])).toEqual([{ x: 2n ** 64n - 1n }]);
  expect(await outcomes(t.int8(), ['-128', '128'])).toEqual([
    { x: -128 },
    expect.stringContaining('-128 to 127'),
  ]);
  const refused = ['', '-', '007', '-0', '+1', ' 1', '1.0', '1e3', '0x1', '9223372036854775808', '١'];
  expect((await outcomes(t.int64(), refused)).filter(isRefused)).toHaveLength(refused.length);
  expect((await outcomes(t.uint64(), ['-1'])).filter(isRefused)).toHaveLength(1);
});

const leaf = fc.oneof(
  fc.constantFrom(
    null,
    undefined,
    -0,
    2 ** 31,
    2 ** 32,
    2 ** 53,
    -1,
    0.5,
    NaN,
    '\ud800',
    '\\ud',
    '12',
    1n << 60n,
  ),
  fc.constantFrom(new Date(0), new Uint8Array(1), Symbol.iterator),
  fc.nat(),
  fc.nat(),
  fc.string({ unit: 'binary', maxLength: 3 }),
  fc.boolean(),
);
const key = fc.constantFrom('a', 'b', '1', 'toJSON', '__proto__', 'size', 'é');
const { any } = fc.letrec((tie) => ({
  any: fc.oneof(
    { maxDepth: 2 },
    leaf,
    fc.array(tie('any'), { maxLength: 2 }),
    fc.dictionary(key, tie('any'), { maxKeys: 3 }),
    fc.dictionary(key, leaf, { maxKeys: 3 }).map((fields) => Object.assign(Object.create({ a: 1 }), fields)),
    fc
      .array(fc.tuple(fc.oneof(key, key, leaf), tie('any')), { maxLength: 3 })
      .map((entries) => new Map(entries)),
  ),
}));

test.each([
  [t.int64(), 1],
  [t.uint64(), 1],
  [t.json(), 1],
  [t.map(t.string(), t.string()), { k: 'v' }],
  [t.map(t.string(), t.nullable(t.int64())), { k: 1 }],
  [t.map(t.string(), t.list(t.nullable(t.float64()))), { k: [1] }],
  [t.list(t.map(t.string(), t.json())), [{ k: 1 }]],
])('the generated loop treats any value for %j as the builders do', async (type, good) => {
  const values = fc.sample(any, { ...search(1), numRuns: 600 });
  const byBuilders = [];
  // No loop is generated for so few rows.
  for (let start = 0; start < values.length; start += 30)
    byBuilders.push(...(await outcomes(type, values.slice(start, start + 30))));
  expect(
    await outcomes(
      type,
      values,
      range(100, () => good),
    ),
  ).toEqual(byBuilders);
});

test('a json value is stored as the same bytes as its text is', async () => {
  const edges = [7, 8, 15, 16, 31, 32, 53].flatMap((bits) => [
    2 ** bits - 1,
    -(2 ** bits) + 1,
    2 ** (bits - 1),
    -(2 ** (bits - 1)),
  ]);
  const special = [
    edges,
    [-129, 256, 65_536, 2 ** 32, -(2 ** 31) - 1],
    { '\uffff': 1, '😀': 2, a: {}, '': [], 10: 'é'.repeat(60), 9: 0 },
  ];
  const random = fc.sample(fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' }), {
    ...search(1),
    numRuns: 3000,
  });
  const spelt = (value) =>
    JSON.stringify(value, (_, item) =>
      typeof item === 'number' && Math.abs(item) > 2 ** 53 - 1 ? 0.5 : item,
    );
  const texts = [...special, ...random].map((x) => spelt({ x }));
  const schema = t.schema({ x: t.nullable(t.json()) });
  const paths = [
    await written(
      texts.map((text) => parseJson(text)),
      { schema },
    ),
    await written(from.ndjson(Buffer.from(texts.join('\n'))), { schema }),
  ];
  const code = `
from lance.file import LanceFileReader
import glob
return [[value and value.hex() for value in LanceFileReader(glob.glob(path + "/data/*")[0]).read_all().to_table()["x"].to_pylist()] for path in paths]`;
  const [ours, parsed] = await py(code, { paths });
  expect(ours).toHaveRows(parsed);
  expect(ours[0]).toMatch(/^8000001c/);
});

test.each([97, 300, 1100])('rows of %i columns, some nested, are stored whole', async (columns) => {
  const random = randomFrom(columns);
  const fields = (count) =>
    Object.fromEntries(range(count, (at) => [`c${at}`, at % 3 ? random.below(9) : `v${random.below(9)}`]));
  const rows = range(150, () => ({ first: [fields(100)], ...fields(columns), last: fields(120) }));
  const bad = [
    { ...rows[0], [`c${columns - 1}`]: true },
    { ...rows[0], last: { ...rows[0].last, c119: [] } },
  ];
  const paths = [];
  const path = await written(rows.toSpliced(100, 0, ...bad), {
    onBadRow: (error) => void paths.push(error.path),
  });
  expect(paths).toEqual([[`c${columns - 1}`], ['last', 'c119']]);
  expect(await agreedRows(path)).toEqual(rows);
});

describe('streams', () => {
  const rows = range(5000, (id) => ({ id, text: `t${id}`, ...(id % 1700 === 1699 && { [`late${id}`]: 1 }) }));
  const items = [...rows.slice(0, 3000), { id: 'bad' }, rows.slice(3000, 3500), ...rows.slice(3500)];
  const piped = (pipe) => async (path, options) => {
    const writer = await openWriter(path);
    await pipe(await writer.openIncremental(options));
    await writer.close();
  };

  test.each([
    ['an iterator', (path, options) => write(path, items.values(), options)],
    ['a Node stream', (path, options) => write(path, Readable.from(items, { highWaterMark: 50 }), options)],
    ['a Web stream', (path, options) => write(path, ReadableStream.from(items), options)],
    ['toWritable', piped((sink) => pipeline(Readable.from(items), sink.toWritable()))],
    ['toWritableStream', piped((sink) => ReadableStream.from(items).pipeTo(sink.toWritableStream()))],
  ])(
    '%s keeps the order and the numbers of rows, among arrays, new columns and a bad row',
    async (_, run) => {
      const [path, refused] = [freshPath(), []];
      await run(path, { onBadRow: ({ row }) => void refused.push(row) });
      expect(refused).toEqual([3000]);
      expect(await pylanceRows(path)).toEqual(await roundTrip(rows));
    },
  );

  test('a Node stream that fails while it has rows in its buffer commits nothing', async () => {
    let id = 0;
    const read = function () {
      if (id < 3000) this.push({ id: id++ });
      else this.destroy(new Error('gone'));
    };
    const path = freshPath();
    await expect(write(path, new Readable({ objectMode: true, read }))).rejects.toThrow('gone');
    await expect(readRows(path)).toFailWith('NOT_FOUND');
  });

  test('a row that goes to toWritable waits behind an earlier write', async () => {
    const path = freshPath();
    const incremental = await (await openWriter(path)).openIncremental();
    await incremental.write(ids(100));
    const earlier = incremental.write(Readable.from(ids(100, 100)));
    await Promise.all([earlier, pipeline(Readable.from(ids(100, 200)), incremental.toWritable())]);
    expect(await readRows(path)).toEqual(ids(300));
  });
});

test('a buffer that has been transferred is refused, and is never taken for an empty one', async () => {
  const [bytes, floats] = [new Uint8Array(4), new Float32Array(4)];
  structuredClone(0, { transfer: [bytes.buffer, floats.buffer] });
  const refusal = expect.stringContaining('has been transferred');
  expect(await outcomes(t.binary(), [bytes, bytes.buffer, new Uint8Array(0)])).toEqual([
    refusal,
    refusal,
    { x: new Uint8Array(0) },
  ]);
  expect(await outcomes(t.list(t.float32()), [floats, new Float32Array(0)])).toEqual([refusal, { x: [] }]);
  for (const x of [bytes, bytes.buffer, floats])
    await expect(written([{ x }])).toFailWith('INVALID_VALUE', 'has been transferred');
  await expect(() => from.columns({ x: floats })).toFailWith('INVALID_VALUE', 'has been transferred');
});

test('a column of billions of holes is refused at once', async () => {
  const holes = Object.assign([], { length: 2 ** 32 - 1 });
  await expect(() => from.columns({ x: holes })).toFailWith('LIMIT_EXCEEDED', '4294967295 values');
});
