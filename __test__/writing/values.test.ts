import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { LanceError, t, write } from 'lancewright';
import { filesIn, freshPath, range, readRows, roundTrip, schemaAt, written } from '../support/datasets';
import { py, pylanceExact, pylanceRows } from '../support/pylance';
import { floatBits, search } from '../support/samples';

const column = (type) => ({ schema: t.schema({ x: type }) });
const bytes = (...values) => Uint8Array.from(values);

// Row 0 is judged by the builders alone, row 300 after the generated loop has met it.
describe.each([0, 300])('in row %i', (row) => {
  test.each([
    [t.int32(), 1, 1.5, 'not a whole number'],
    [t.int32(), 1, NaN, 'not a whole number'],
    [t.int32(), 1, '07', 'is a string'],
    [t.int32(), 1, 2 ** 31, '-2147483648 to 2147483647'],
    [t.int8(), 1, 300, '300 does not fit int8 (-128 to 127)'],
    [t.int8(), 1, 128n, '-128 to 127'],
    [t.uint8(), 1, -1, '0 to 255'],
    [t.uint32(), 1, -1, '0 to 4294967295'],
    [t.int64(), 1, 2n ** 63n, 'to 9223372036854775807'],
    [t.int64(), 1, 2 ** 53 + 2, 'Pass a bigint'],
    [t.uint64(), 1, -1, '0 to 18446744073709551615'],
    [t.float64(), 1, '', 'is a string'],
    [t.float64(), 1, 2n ** 53n + 1n, 'would be rounded'],
    [t.float32(), 1, 1e40, 'infinite'],
    [t.float16(), 1, 65520, 'infinite'],
    [t.bool(), true, 'true', 'is a string'],
    [t.bool(), true, 1, 'is a number'],
    [t.string(), 'a', new Map(), 'is a Map'],
    [t.string(), 'a', new Date(0), 'is a Date'],
    [t.string(), 'a', 'a\ud800', 'surrogate'],
    [t.binary(), bytes(1), 'text', 'is a string'],
    [t.binary(), bytes(1), Int8Array.of(1), 'is an Int8Array'],
    [t.fixedBinary(2), bytes(1, 2), bytes(1), 'it has 1 bytes'],
    [t.decimal(4, 2), 1, '100', 'at most 2 digits before'],
    [t.decimal(4, 2), 1, 0.1 + 0.2, 'at most 2 digits after'],
    [t.decimal(4, 2), 1, '1,5', 'not a decimal'],
    [t.decimal(4, 2), 1, '1e999999999', 'digits before'],
    [t.timestamp(), 0, '2026-01-31T12:00:00', 'no offset'],
    [t.timestamp(), 0, '2026-02-30T12:00:00Z', 'ISO 8601'],
    [t.timestamp(), 0, 'Jan 31 2026', 'ISO 8601'],
    [t.timestamp(), 0, new Date(NaN), 'no point in time'],
    [t.timestamp(), 0, 0.5, 'finer'],
    [t.timestamp(), 0, 2n ** 62n, 'too far'],
    [t.timestamp('s'), 0, new Date(1), 'finer'],
    [t.timestamp('ns'), 0, new Date('2300-01-01'), 'too far'],
    [t.date(), '2026-01-31', new Date(1), 'UTC midnight'],
    [t.date(), '2026-01-31', '2025-02-29', 'no day'],
    [t.time('s'), 0n, 86_400n, '0 to 86399'],
    [t.duration('ms'), 0n, 5, 'a bigint count'],
    [t.vector(3), [1, 2, 3], [1, 2], 'it has 2 items'],
    [t.vector(3), [1, 2, 3], Float32Array.of(1, 2, 3, 4), 'it has 4 items'],
    [t.list(t.string()), [], 'abc', 'is a string'],
    [t.list(t.string()), [], new Set(['a']), 'is a Set'],
    [t.struct({ a: t.nullable(t.int8()) }), {}, [], 'is an array'],
    [t.struct({ a: t.nullable(t.int8()) }), {}, new Map([['a', 1]]), 'is a Map'],
    [t.struct({ a: t.nullable(t.int8()) }), {}, new URL('file:///a'), 'is a URL'],
    [t.map(t.string(), t.int8()), {}, [['a', 1]], 'is an array'],
    [t.json(), 1, NaN, 'JSON cannot hold'],
    [t.json(), 1, 1n, 'JSON cannot hold'],
    [t.json(), 1, 2n ** 64n, 'JSON cannot hold'],
    [
      t.map(t.int64(), t.bool()),
      new Map(),
      new Map([
        [1, true],
        [1n, false],
      ]),
      'stored as the same',
    ],
    [
      t.map(t.float32(), t.bool()),
      new Map(),
      new Map([
        [0.1, true],
        [0.1 + 1e-12, false],
      ]),
      'stored as the same',
    ],
    [t.json(), 1, new Date(0), 'JSON cannot hold'],
    [t.int32(), 1, null, 'required here, but the value is null'],
  ])('%j takes %p but refuses %p', async (type, good, value, reason) => {
    const path = freshPath();
    const rows = [...range(row, () => ({ x: good })), { x: value }];
    await expect(write(path, rows, column(type))).toFailWith('INVALID_VALUE', reason, {
      row,
      path: ['x'],
      value,
    });
    expect(filesIn(path)).toEqual([]);
  });

  const Order = t.schema({ id: t.int32(), items: t.list(t.struct({ qty: t.int8() })) });
  const orders = (last) => [...range(row, (id) => ({ id, items: [{ qty: 1 }] })), last];

  test('an error gives the row, the path, the reason and the remedy', async () => {
    const rows = orders({ id: 1, items: [{ qty: 1 }, { qty: 2 }, { qty: 300 }] });
    const message = `Row ${row}, items[2].qty: 300 does not fit int8 (-128 to 127). Use a wider type, or change the stored column with alterColumn, or skip such rows with onBadRow.`;
    await expect(written(rows, { schema: Order })).toFailWith('INVALID_VALUE', message, {
      row,
      path: ['items', 2, 'qty'],
    });
  });

  test('a missing key in a required column is refused', async () => {
    await expect(written(orders({ items: [] }), { schema: Order })).toFailWith('INVALID_VALUE', 'missing', {
      row,
      path: ['id'],
    });
  });

  test("an extra key inside a list's struct is refused, unless newColumns says otherwise", async () => {
    const rows = orders({ id: 1, items: [{ qty: 1, qtty: 'x' }] });
    await expect(written(rows, { schema: Order })).toFailWith('INVALID_VALUE', 'Did you mean "qty"?', {
      row,
      path: ['items', 0, 'qtty'],
    });
    expect((await roundTrip(rows, { schema: Order, newColumns: 'ignore' })).at(-1)).toEqual({
      id: 1,
      items: [{ qty: 1 }],
    });
    const added = await pylanceRows(await written(rows, { schema: Order, newColumns: 'add' }));
    expect(added).toEqual([...range(row, (id) => ({ id, items: [{ qty: 1, qtty: null }] })), rows.at(-1)]);
  });

  test('an extra key is noticed where another is missing, and harmless where it is null', async () => {
    const schema = t.schema({ a: t.nullable(t.int8()), b: t.nullable(t.int8()) });
    const before = range(row, () => ({ a: 1, b: 2 }));
    await expect(written([...before, { a: 1, c: 2 }], { schema })).toFailWith(
      'INVALID_VALUE',
      'no such column',
      { row, path: ['c'] },
    );
    expect((await roundTrip([...before, { a: 1, c: null, d: undefined }], { schema })).at(-1)).toEqual({
      a: 1,
      b: null,
    });
  });

  test('only own enumerable keys count', async () => {
    class Reading {
      a = 1;
      get b() {
        return 2;
      }
    }
    const hidden = Object.defineProperty({ a: 1 }, 'b', { value: 2 });
    const heir = Object.assign(Object.create({ b: 2 }), { a: 1 });
    const bare = Object.assign(Object.create(null), { a: 1 });
    const rows = [...range(row, () => ({ a: 1, b: 2 })), new Reading(), hidden, heir, bare];
    const read = await roundTrip(rows, { schema: t.schema({ a: t.int8(), b: t.nullable(t.int8()) }) });
    expect(read.slice(row)).toEqual(range(4, () => ({ a: 1, b: null })));
  });

  test.each([
    [t.vector(2), [1, 2], [1, null], 1],
    [t.vector(2), [1, 2], [1, 1e40], 1],
    [t.vector(2, t.int8()), [1, 2], Float64Array.of(1.5, 2), 0],
    [t.list(t.int8()), [1], [1, undefined], 1],
    [t.map(t.string(), t.int8()), {}, { k: 1.5 }, 'k'],
    [t.json(), 1, { k: Infinity }, 'k'],
  ])('a bad value inside %j is located', async (type, good, value, step) => {
    const rows = [...range(row, () => ({ x: good })), { x: value }];
    await expect(written(rows, column(type))).toFailWith('INVALID_VALUE', /./, { row, path: ['x', step] });
  });
});

test.each([
  [t.int8(), -128n, -128],
  [t.uint32(), 2 ** 32 - 1, 2 ** 32 - 1],
  [t.int64(), -(2 ** 53 - 1), -(2n ** 53n - 1n)],
  [t.uint64(), 2n ** 64n - 1n, 2n ** 64n - 1n],
  [t.float64(), 2n ** 80n, 2 ** 80],
  [t.float32(), 0.1, Math.fround(0.1)],
  [t.float16(), 65519.99, 65504],
  [t.float16(), 1 + 2 ** -11, 1],
  [t.float16(), 1 + 2 ** -11 + 2 ** -40, 1 + 2 ** -10],
  [t.float16(), 2 ** -24, 2 ** -24],
  [t.decimal(10, 2), 19.99, '19.99'],
  [t.decimal(10, 2), 5n, '5.00'],
  [t.decimal(10, 2), '-.50000', '-0.50'],
  [t.decimal(10, 8), 1e-7, '0.00000010'],
  [t.decimal(3, -2), '12300', '12300'],
  [t.timestamp(), '2026-01-31T12:00:00.5+05:30', new Date('2026-01-31T06:30:00.500Z')],
  [t.timestamp('ms', null), '2026-01-31 12:00', new Date('2026-01-31T12:00:00Z')],
  [t.timestamp('ns'), '1969-12-31T23:59:59.999999999Z', -1n],
  [t.timestamp('us'), 1.5, 1500n],
  [t.timestamp('ns'), new Date(1_700_000_000_001), 1_700_000_000_001_000_000n],
  [t.date(), '0042-03-01', new Date('0042-03-01T00:00:00Z')],
  [t.string(), '\ufeffa', '\ufeffa'],
  [t.binary(), Buffer.from('abcdef').subarray(2, 4), bytes(99, 100)],
  [t.list(t.int16()), Uint8Array.of(1, 2), [1, 2]],
  [t.map(t.string(), t.int8()), { a: 1 }, new Map([['a', 1]])],
  [
    t.json(),
    { z: [undefined, -0, 1e21, 5e-324, 2 ** 60], a: undefined },
    { z: [null, -0, 1e21, 5e-324, 2 ** 60] },
  ],
  ...[[2n ** 64n - 1n, -(2n ** 53n), 2 ** 60, 0.1234567890123456, '\\"12345678901234567']].map((value) => [
    t.json(),
    value,
    value,
  ]),
  [t.json(), { toJSON: 'a key like any other' }, { toJSON: 'a key like any other' }],
  [t.json(), '\u0001\u007f"\\😀', '\u0001\u007f"\\😀'],
])('%j stores %p as %p', async (type, value, expected) => {
  expect(await roundTrip([{ x: value }], column(type))).toHaveRows([{ x: expected }]);
});

test('undefined is null in nullable bool, float and string columns', async () => {
  const schema = t.schema({ a: t.nullable(t.bool()), b: t.nullable(t.float64()), c: t.nullable(t.string()) });
  const path = await written([{ a: undefined, b: undefined, c: undefined }], { schema });
  expect(await pylanceRows(path)).toEqual([{ a: null, b: null, c: null }]);
});

test.each(['2.0', '2.1', '2.2'])('a column of any type can be all null in %s', async (fileVersion) => {
  const simple =
    'bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 string binary date json';
  const types = [
    ...simple.split(' ').map((kind) => t[kind]()),
    t.decimal(9, 2),
    t.fixedBinary(4),
    t.timestamp(),
    t.time('s'),
    t.duration('ns'),
    t.vector(3),
    t.vector(99),
    t.list(t.int8()),
    ...(fileVersion === '2.0' ? [] : [t.struct({ a: t.int8(), b: t.list(t.string()), c: t.vector(99) })]),
    ...(fileVersion === '2.2' ? [t.map(t.string(), t.int8())] : []),
  ];
  const schema = t.schema(Object.fromEntries(types.map((type, index) => [`c${index}`, t.nullable(type)])));
  const path = await written([{}, {}, {}], { schema, fileVersion });
  const nulls = range(3, () => Object.fromEntries(types.map((_, index) => [`c${index}`, null])));
  expect(await readRows(path)).toEqual(nulls);
  expect(await pylanceExact(path)).toEqual(nulls);
});

test.each([3, 100])('a null vector of %i can come first, in the middle and last', async (size) => {
  const vector = range(size, (index) => index);
  const rows = [null, vector, null, vector, null].map((x) => ({ x }));
  expect(await pylanceRows(await written(rows, column(t.nullable(t.vector(size)))))).toEqual(rows);
});

test('a null struct, a struct of nulls and a struct of zeros stay distinct', async () => {
  const rows = [{ x: null }, { x: { a: null } }, { x: { a: 0 } }];
  const options = column(t.nullable(t.struct({ a: t.nullable(t.int8()) })));
  expect(await pylanceRows(await written(rows, options))).toEqual(rows);
  await expect(written(rows, { ...options, fileVersion: '2.0' })).toFailWith('UNSUPPORTED', 'null struct', {
    row: 0,
    path: ['x'],
  });
});

test.each([t.float64(), t.float32(), t.float16()])(
  'NaN, both infinities and -0 keep their bits in a list of %j',
  async (item) => {
    const x = [NaN, Infinity, -Infinity, -0, 0];
    const path = await written([{ x }], column(t.list(item)));
    expect(await readRows(path)).toHaveRows([{ x }]);
    expect(await pylanceExact(path)).toEqual([{ x: x.map(floatBits) }]);
  },
);

test('float16 rounds as numpy does', async () => {
  const values = range(3000, (index) => Math.sin(index) * 2 ** ((index % 42) - 26));
  const expected = await py('return np.array(values).astype(np.float16).tolist()', { values });
  expect(
    await roundTrip(
      values.map((x) => ({ x })),
      column(t.float16()),
    ),
  ).toHaveRows(expected.map((x) => ({ x })));
});

test('any name is a column name, and is never run as code', async () => {
  const names = ['__proto__', 'constructor', 'a b', '"', '名前', "']; throw 1; //", '\\', '\n', '${x}', '7'];
  const rows = range(100, (row) =>
    Object.fromEntries(names.slice(row % 2).map((name, index) => [name, row + index])),
  );
  const expected = rows.map((row) =>
    Object.fromEntries(names.map((name) => [name, Object.hasOwn(row, name) ? row[name] : null])),
  );
  const path = await written(rows);
  expect(await readRows(path)).toHaveRows(expected);
  expect(await pylanceRows(path)).toHaveRows(expected);
});

test.each(['a.b', '', 'a`b', '_rowid'])(
  'the name %j is refused at the top level, as Lance forbids it, but not below',
  async (name) => {
    await expect(written([{ [name]: 1 }])).toFailWith('INVALID_VALUE', 'Lance', { row: 0, path: [name] });
    await expect(() => t.schema({ [name]: t.int8() })).toFailWith('INVALID_ARGUMENT', 'Lance');
    expect(await pylanceRows(await written([{ x: { [name]: 1 } }]))).toEqual([{ x: { [name]: 1 } }]);
  },
);

test('values from another realm are recognised', async () => {
  const rows = runInNewContext(
    '[{ at: new Date(5), map: new Map([["a", 1]]), bytes: Uint8Array.of(1), list: [{ v: Float32Array.of(2) }] }]',
  );
  const expected = {
    at: new Date(5),
    map: new Map([['a', 1]]),
    bytes: bytes(1),
    list: [{ v: Float32Array.of(2) }],
  };
  expect(await roundTrip(rows)).toHaveRows([expected]);
});

// Newer versions of Node take an escaped key for a backslash, once they have parsed that in its place.
describe('keys with escapes', () => {
  const KEYS = ['\\', '"', '\n', '\u0001', 'a\\', 'a"', '\\"', '":', '__proto__', ''];

  test('stay apart in json columns', async () => {
    const key = fc.constantFrom(...KEYS);
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(1, 2n ** 60n, ...KEYS),
        fc.array(tie('value'), { maxLength: 2 }),
        fc.array(fc.tuple(key, tie('value')), { maxLength: 3 }).map(Object.fromEntries),
      ),
    }));
    const rows = fc.sample(value, search(2000)).map((x) => ({ x }));
    expect(await roundTrip(rows, column(t.json()))).toEqual(rows);
  });

  test('stay apart in metadata', async () => {
    for (const key of KEYS.slice(0, 6)) {
      const metadata = { ' first': 'v', [key]: 'v' };
      const schema = { ...t.schema({ x: t.int8() }), metadata };
      expect((await schemaAt(await written([], { schema }))).metadata).toEqual(metadata);
    }
  });
});

test('an error survives JSON.stringify, whatever its value', async () => {
  const error = await written([{ x: 2n ** 63n }]).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(LanceError);
  expect(JSON.parse(JSON.stringify(error))).toEqual({
    name: 'LanceError',
    code: 'INVALID_VALUE',
    message: error.message,
    problem: error.problem,
    remedy:
      'Use a wider type, or change the stored column with alterColumn, or skip such rows with onBadRow.',
    option: 'onBadRow',
    row: 0,
    path: ['x'],
    value: '9223372036854775808n',
  });
});

test('a message escapes control characters and shortens long values', async () => {
  const error = await written([{ x: `\u001b[2J\u009b${'a'.repeat(9999)}` }], column(t.int8())).catch(
    (thrown) => thrown,
  );
  expect(error.message).toContain(String.raw`"\u001b[2J\u009baaa`);
  expect(error.message.length).toBeLessThan(300);
});
