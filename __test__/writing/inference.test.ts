import fc from 'fast-check';
import { openWriter, t, write } from 'lancewright';
import { freshPath, ids, range, readRows, roundTrip, schemaAt, written } from '../support/datasets';
import { py, pylanceRows, pylanceTypes } from '../support/pylance';
import { randomCuts, randomFrom, search } from '../support/samples';

const n = t.nullable;

test('each kind of value gives its type, and every inferred type is nullable', async () => {
  const row = {
    bool: true,
    number: 1,
    bigint: 1n,
    string: 'a',
    bytes: Buffer.from('a'),
    date: new Date(0),
    vector: Float32Array.of(1, 2),
    codes: Int16Array.of(1),
    objects: [{ a: 'x' }],
    map: new Map([[1n, 'a']]),
    never: null,
  };
  const expected = t.schema({
    bool: n(t.bool()),
    number: n(t.float64()),
    bigint: n(t.int64()),
    string: n(t.string()),
    bytes: n(t.binary()),
    date: n(t.timestamp()),
    vector: n(t.vector(2)),
    codes: n(t.vector(1, t.int16())),
    objects: n(t.list(n(t.struct({ a: n(t.string()) })))),
    map: n(t.map(t.int64(), n(t.string()))),
    never: t.null(),
  });
  const path = await written([row]);
  expect(await schemaAt(path)).toEqual(expected);
  expect(await readRows(path)).toHaveRows([{ ...row, bytes: Uint8Array.of(97) }]);
  expect(await pylanceTypes(path)).toMatchObject({
    date: 'timestamp[ms, tz=UTC]',
    map: 'map<int64, string>',
    never: 'null',
  });
});

test("no meaning is read into a column's name", async () => {
  const path = await written([{ vector_ids: [16777217, 3] }]);
  expect(await pylanceTypes(path)).toEqual({ vector_ids: 'list<item: double>' });
  expect(await pylanceRows(path)).toEqual([{ vector_ids: [16777217, 3] }]);
});

test('a value of a second type is refused, naming both types and the row', async () => {
  await expect(written([{ x: 1 }, { x: 'a' }])).toFailWith(
    'INVALID_VALUE',
    /Row 1, x: "a" is a string, but float64/,
  );
});

test.each([() => 1, Symbol('a'), new Set([1]), /a/, Promise.resolve(), new Error('a'), new Float32Array(0)])(
  '%p has no type',
  async (x) => {
    await expect(written([{ x }])).toFailWith('INVALID_VALUE', /./, { row: 0, path: ['x'] });
  },
);

test('types fixes some columns, as nullable, in the order that the rows have', async () => {
  const path = await written([{ name: 'a', id: 1 }, {}], { types: { unseen: t.date(), id: t.int8() } });
  expect(await schemaAt(path)).toEqual(
    t.schema({ name: n(t.string()), id: n(t.int8()), unseen: n(t.date()) }),
  );
  expect(await pylanceRows(path)).toEqual([
    { name: 'a', id: 1, unseen: null },
    { name: null, id: null, unseen: null },
  ]);
  await expect(write(path, [{ id: 1 }], { types: { id: t.int16() } })).toFailWith(
    'SCHEMA_MISMATCH',
    'int8 in the dataset',
  );
});

test("with newColumns 'error' or 'ignore', the first row decides the columns", async () => {
  const rows = [{ a: { b: 1 } }, { a: { b: 2, c: 3 } }];
  await expect(written(rows, { newColumns: 'error' })).toFailWith('INVALID_VALUE', 'no such field', {
    row: 1,
    path: ['a', 'c'],
  });
  expect(await roundTrip(rows, { newColumns: 'ignore' })).toEqual([{ a: { b: 1 } }, { a: { b: 2 } }]);
});

test('a refused row leaves no columns and no types behind', async () => {
  const rows = [
    { a: 1, b: null, c: [] },
    { b: 'text', c: [{ d: 1 }], e: 1, a: 'bad' },
    { a: 2, b: true, c: ['x'] },
  ];
  const path = await written(rows, { onBadRow() {} });
  expect(await pylanceRows(path)).toEqual([rows[0], rows[2]]);
});

test('late top-level keys and types join the open file', async () => {
  const rows = [
    ...range(100_000, (id) => ({ id, late: null })),
    { id: -1, late: { a: 'x' }, later: [1], last: Float32Array.of(1) },
  ];
  const path = freshPath();
  expect(await write(path, rows, { memoryLimit: 16 << 20 })).toMatchObject({ version: 1, filesWritten: 1 });
  expect(await py('return lance.dataset(path).take([0, 100_000]).to_pylist()', { path })).toEqual([
    { id: 0, late: null, later: null, last: null },
    { id: -1, late: { a: 'x' }, later: [1], last: [1] },
  ]);
});

test('a later write adds a column in the same version as its rows, and only when asked', async () => {
  const path = await written(ids(1));
  await expect(write(path, [{ id: 1, name: 'a' }])).toFailWith('INVALID_VALUE', "newColumns to 'add'", {
    row: 0,
    path: ['name'],
  });
  expect(await write(path, [{ id: 1, name: 'a' }], { newColumns: 'add' })).toMatchObject({ version: 2 });
  expect(await pylanceRows(path)).toEqual([
    { id: 0, name: null },
    { id: 1, name: 'a' },
  ]);
});

describe.each(['2.0', '2.1', '2.2'])('in %s, a column seen only as null gets its type', (fileVersion) => {
  const cases = [
    [null, 'a'],
    [null, true],
    [null, [1]],
    [[], [1]],
    [[null], ['a']],
    [[], [{ a: 1 }]],
    [[null], [[1]]],
    [{ a: null }, { a: [1] }],
    ...(fileVersion === '2.0'
      ? []
      : [
          [null, { a: 1 }],
          [[null], [{ a: 1 }]],
          [{ a: null }, { a: { b: 'c' } }],
        ]),
  ];

  test.each(cases)('%j, then %j', async (first, second) => {
    const rows = [{ x: first }, { x: second }];
    const later = await written([rows[0]], { fileVersion });
    await write(later, [rows[1]]);
    for (const path of [
      later,
      await written(rows, { fileVersion }),
      await written(rows, { fileVersion, maxRowsPerFile: 1 }),
    ]) {
      expect(await readRows(path)).toEqual(rows);
      expect(await pylanceRows(path)).toEqual(rows);
      await py('lance.dataset(path).optimize.compact_files()', { path });
      expect(await pylanceRows(path)).toEqual(rows);
    }
  });

  test.each([
    t.json(),
    t.date(),
    t.decimal(5, 1),
    t.timestamp(),
    t.binary(),
    t.fixedBinary(3),
    t.vector(2),
    t.float16(),
  ])('declared as %j', async (type) => {
    const path = await written([{ id: 1, x: null, inList: [null] }], { fileVersion });
    await write(path, [{ id: 2 }], { types: { x: type, inList: t.list(n(type)) } });
    const expected = [
      { id: 1, x: null, inList: [null] },
      { id: 2, x: null, inList: null },
    ];
    expect(await readRows(path)).toEqual(expected);
    expect(await pylanceRows(path)).toEqual(expected);
    expect((await schemaAt(path)).fields[1].type).toEqual(n(type));
  });
});

test('a column that is rewritten for its new type keeps its deletions', async () => {
  const path = await written(range(4, (id) => ({ id, tags: id % 2 ? [] : null })));
  await py("lance.dataset(path).delete('id = 0')", { path });
  await write(path, [{ id: 4, tags: [{ name: 'a' }] }]);
  expect(await pylanceRows(path)).toEqual(
    [[], null, [], [{ name: 'a' }]].map((tags, index) => ({ id: index + 1, tags })),
  );
});

test('an object without keys is stored, and can gain some', async () => {
  const path = await written([{ id: 1, meta: {} }]);
  expect(await pylanceRows(path)).toEqual([{ id: 1, meta: {} }]);
  await write(path, [{ id: 2, meta: { a: 1 } }], { newColumns: 'add' });
  expect(await pylanceRows(path)).toEqual([
    { id: 1, meta: { a: null } },
    { id: 2, meta: { a: 1 } },
  ]);
});

test('objects that never have a key cannot stand beside nulls, and the error says what can', async () => {
  const rows = [{ meta: {} }, { meta: null }];
  await expect(written(rows)).toFailWith('UNSUPPORTED', 't.json()');
  expect(await roundTrip(rows, { types: { meta: t.json() } })).toEqual(rows);
});

test('an empty Map takes its key type from a later row, or has string keys', async () => {
  const rows = [{ x: new Map() }, { x: new Map([[1, { a: true }]]) }];
  expect(await roundTrip(rows, { maxRowsPerFile: 1, memoryLimit: 1 << 16 })).toHaveRows(rows);
  expect(await pylanceTypes(await written([rows[0]]))).toEqual({ x: 'map<string, null>' });
  await expect(written(rows, { fileVersion: '2.1' })).toFailWith('UNSUPPORTED', "fileVersion '2.2'");
});

test('writers that add different columns at once all land', async () => {
  const path = await written(ids(1));
  await using writer = await openWriter(path);
  const loads = await Promise.all(range(3, () => writer.openIncremental({ newColumns: 'add' })));
  await loads[0].write([{ id: 1, a: 'x', b: 1 }]);
  await loads[1].write([{ id: 2, b: 2, c: [true] }]);
  await loads[2].write([{ id: 3, a: 3 }]);
  await loads[0].close();
  await loads[1].close();
  await expect(loads[2].close()).toFailWith('CONFLICT', 'column a now has the type string');
  expect(await pylanceRows(path)).toEqual([
    { id: 0, a: null, b: null, c: null },
    { id: 1, a: 'x', b: 1, c: null },
    { id: 2, a: null, b: 2, c: [true] },
  ]);
});

test('keys and types that arrive at random moments give the same rows, in one write or many', async () => {
  const shapes = fc.letrec((tie) => ({
    any: fc.oneof({ maxDepth: 3 }, fc.constantFrom(1.5, 'text', true), fc.tuple(tie('any')), tie('object')),
    object: fc.dictionary(fc.constantFrom('a', 'b', 'c'), tie('any'), { minKeys: 1, noNullPrototype: true }),
  })).object;

  /** A row of the shape, in which each part stays null, empty or missing until its own moment. */
  function maker(shape, random, count) {
    const [keyFrom, valueFrom] = [random.below(count), random.below(count)];
    const inner =
      typeof shape === 'object'
        ? Object.entries(shape).map(([key, item]) => [key, maker(item, random, count)] as const)
        : [];
    return (row) => {
      if (row < count && (row < valueFrom || random.below(4) === 0)) return row < keyFrom ? undefined : null;
      if (Array.isArray(shape))
        return range(row < count ? random.below(3) : 1, () => inner[0][1](row) ?? null);
      if (typeof shape !== 'object') return shape;
      const entries = inner.map(([key, make], index) => [key, index === 0 ? (make(row) ?? null) : make(row)]);
      return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
    };
  }
  function filled(value, shape) {
    if (value === null || value === undefined || typeof shape !== 'object') return value ?? null;
    if (Array.isArray(shape)) return value.map((item) => filled(item, shape[0]));
    return Object.fromEntries(Object.keys(shape).map((key) => [key, filled(value[key], shape[key])]));
  }

  const property = fc.asyncProperty(
    shapes,
    fc.nat(),
    fc.constantFrom(40, 3000),
    async (shape, seed, count) => {
      const random = randomFrom(seed);
      const make = maker(shape, random, count);
      const rows = range(count + 1, (row) => ({ x: make(row) ?? null }));
      const path = freshPath();
      const options = {
        newColumns: 'add',
        fsync: false,
        fileVersion: random.pick(['2.1', '2.2']),
        memoryLimit: random.pick([1 << 16, 1 << 28]),
      };
      const cuts = random.pick([
        [[0, rows.length]],
        randomCuts(rows.length, random).filter(([start, end]) => end > start),
      ]);
      for (const [start, end] of cuts) await write(path, rows.slice(start, end), options);

      const expected = rows.map((row) => filled(row, { x: shape }));
      expect(await readRows(path)).toHaveRows(expected);
      expect(await pylanceRows(path)).toHaveRows(expected);
    },
  );
  await fc.assert(property, search(60));
});

describe.each([
  ['gets a struct', null, { a: 1 }, null],
  ['gets a list', null, [1], null],
  ['gets a number', null, 1, null],
  ['gains a key', { a: 1 }, { a: 2, b: 'x' }, { a: 1, b: null }],
])("a map's value that %s", (_, early, late, earlyRead) => {
  const rows = [early, late].map((value) => ({ id: 1, m: new Map([['k', value]]) }));

  test.each(['file', 'write'])('in a later %s leaves every row readable', async (unit) => {
    const path = await written(unit === 'file' ? [...range(3000, () => rows[0]), rows[1]] : [rows[0]], {
      memoryLimit: 1 << 16,
      maxRowsPerFile: 1000,
    });
    if (unit === 'write') await write(path, [rows[1]], { newColumns: 'add' });
    expect((await readRows(path)).slice(-2).map(({ m }) => m.get('k'))).toEqual([earlyRead, late]);
    const read = await pylanceRows(path);
    expect([read[0].m, read.at(-1).m]).toEqual([[['k', earlyRead]], [['k', late]]]);
  });
});

test('a name with a NUL is refused at any depth', async () => {
  for (const row of [{ 'a\0': 1 }, { s: { 'a\0': 1 } }])
    await expect(written([row])).toFailWith('INVALID_VALUE', 'NUL');
});

test('a null among objects without keys is refused in a later write too', async () => {
  const path = await written([{ id: 0, meta: {} }]);
  await expect(write(path, [{ id: 1, meta: null }])).toFailWith('UNSUPPORTED', 'never have a key');
});
