import { createReadStream, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as arrow from 'apache-arrow';
import * as olderArrow from 'apache-arrow-17';
import { from, openDataset, t, write } from 'lancewright';
import { filesIn, freshPath, ids, range, readRows, roundTrip, schemaAt, written } from '../support/datasets';
import { py, pylanceExact, pylanceRows, pylanceTypes } from '../support/pylance';
import { randomFrom } from '../support/samples';

/** The file of a table that pyarrow makes from this expression, and its rows. */
async function fromPyarrow(expression: string) {
  const file = freshPath('arrows');
  const exact = await py(`table = pa.table(${expression}); ipc(table, file); return exact_rows(table)`, {
    file,
  });
  return { file, exact, table: arrow.tableFromIPC(readFileSync(file)) };
}

const NESTED = `{
  'vector': pa.array([None if i == 5 else [i, i + 0.5] for i in range(20)], pa.list_(pa.float32(), 2)),
  'list': [None if i % 7 == 6 else [str(j) for j in range(i % 4)] for i in range(20)],
  'struct': [None if i % 5 == 0 else {'a': i, 'b': {'c': i % 3 == 0, 'd': [i]}} for i in range(20)],
  'map': pa.array([[(str(i), i)] for i in range(20)], pa.map_(pa.string(), pa.int8())),
  'bool': [None if i == 13 else i % 3 == 0 for i in range(20)],
  'text': pa.array([None if i == 6 else 'é' * i for i in range(20)]).dictionary_encode(),
}`;

describe.each([
  ['this', arrow],
  ['another', olderArrow],
])('from %s copy of apache-arrow', (_, library) => {
  test.each([
    [0, 20],
    [4, 8],
    [11, 20],
  ])('rows %i to %i are stored as an unsliced copy would be', async (start, end) => {
    const { file, exact } = await fromPyarrow(NESTED);
    const table = library.tableFromIPC(readFileSync(file));
    expect(await pylanceExact(await written(table.slice(start, end)))).toEqual(exact.slice(start, end));
  });

  test('a batch, readers and an array of batches are sources', async () => {
    const { file, exact } = await fromPyarrow(NESTED);
    const { batches } = library.tableFromIPC(readFileSync(file));
    const readers = [
      library.RecordBatchReader.from(readFileSync(file)),
      await library.RecordBatchReader.from(createReadStream(file)),
    ];
    for (const source of [batches[0], batches, ...readers])
      expect(await pylanceExact(await written(source))).toEqual(exact);
  });

  test('two concatenated tables keep their different dictionaries', async () => {
    const [first, second] = [
      ['a', 'b', 'a'],
      ['c', 'a'],
    ].map((text) => library.tableFromArrays({ text }));
    const path = await written(first.concat(second));
    expect(await pylanceRows(path)).toEqual([...'abaca'].map((text) => ({ text })));
    expect(await pylanceTypes(path)).toEqual({ text: 'string' });
  });

  test('a schema declares the columns for rows', async () => {
    const schema = new library.Schema([new library.Field('id', new library.Int16(), false)]);
    expect(await schemaAt(await written(ids(1), { schema }))).toEqual(t.schema({ id: t.int16() }));
  });
});

test('Arrow input keeps its types and metadata, in the dataset and back out', async () => {
  const { table, exact, file } = await fromPyarrow(`{
    'null': pa.nulls(2),
    'half': pa.array(np.array([1.5, -0.0], np.float16)),
    'u64': pa.array([2**64 - 1, None], pa.uint64()),
    'decimal': pa.array([Decimal('-1.25'), None], pa.decimal128(5, 2)),
    'wide': pa.array([Decimal('-1.25'), None], pa.decimal256(5, 2)),
    'day': pa.array([1, None], pa.date32()),
    'ms': pa.array([86400000, None], pa.date64()),
    'at': pa.array([1, None], pa.timestamp('ns', 'Europe/Paris')),
    'wall': pa.array([1, None], pa.timestamp('s')),
    'time': pa.array([1, None], pa.time32('ms')),
    'span': pa.array([-1, None], pa.duration('us')),
    'fixed': pa.array([b'ab', None], pa.binary(2)),
    'json': pa.array(['{"a":[1]}', None], pa.json_()),
    'matrix': pa.array([[[1, 2], [3, 4]], None], pa.list_(pa.list_(pa.int8(), 2), 2)),
    'flags': pa.array([[True, False], None], pa.list_(pa.bool_(), 2)),
    'holes': pa.array([[1, None], None], pa.list_(pa.float32(), 2)),
  }, metadata={'origin': 'test'}`);
  const path = await written(table);
  const copy = await written(await (await openDataset(path)).scan().toArrow());
  for (const dataset of [path, copy]) {
    expect(await pylanceExact(dataset)).toEqual(exact);
    const code =
      'a = lance.dataset(dataset).to_table().schema; return [a == pa.ipc.open_stream(file).schema, a.metadata[b"origin"].decode()]';
    expect(await py(code, { dataset, file })).toEqual([true, 'test']);
  }
  expect((await readRows(path))[0]).toMatchObject({
    holes: [1, null],
    flags: [true, false],
    matrix: [Int8Array.of(1, 2), Int8Array.of(3, 4)],
  });
});

test('large and view layouts are stored, and cast to the layout of the dataset', async () => {
  const { table, exact } = await fromPyarrow(`{
    'view': pa.array(['short', None, 'longer than twelve bytes', ''], pa.string_view()),
    'bytes': pa.array([b'a' * 20, b'', None, b'b'], pa.binary_view()),
    'large': pa.array(['a', 'é', None, ''], pa.large_string()),
    'list': pa.array([[b'a'], None, [], [None]], pa.large_list(pa.large_binary())),
  }`);
  const path = await written([table, table.slice(2)]);
  expect(await pylanceExact(path)).toEqual([...exact, ...exact.slice(2)]);
  expect(await pylanceTypes(path)).toEqual({
    view: 'string',
    bytes: 'binary',
    large: 'large_string',
    list: 'large_list<item: large_binary>',
  });
  const types = { large: t.string(), list: t.list(t.nullable(t.binary())) };
  expect(await pylanceExact(await written(table, { types }))).toEqual(exact);
});

describe('a cast to the type of the dataset', () => {
  test.each([
    ['pa.array([1, 300], pa.int64())', t.int8(), 1],
    ['pa.array([1, -1], pa.int8())', t.uint64(), 1n],
    ['pa.array([-0.0, 1.5])', t.int32(), 0],
    ["pa.array([1, float('nan')])", t.int32(), 1],
    ['pa.array([2**53, 2**53 + 1])', t.float64(), 2 ** 53],
    ['pa.array([1, 2**63 - 1])', t.float64(), 1],
    ['pa.array([0.1, 1e40])', t.float32(), Math.fround(0.1)],
    ['pa.array([1 + 2**-11 + 2**-40, 65520])', t.float16(), 1 + 2 ** -10],
    ["pa.array([Decimal('1.50'), Decimal('1.55')])", t.decimal(4, 1), '1.5'],
    ['pa.array([999, 1000])', t.decimal(4, 1), '999.0'],
    ["pa.array([-2000, 2001], pa.timestamp('us', '+01:00'))", t.timestamp(), new Date(-2)],
    ["pa.array([1, 2**62], pa.timestamp('s', 'UTC'))", t.timestamp('ns'), 1_000_000_000n],
    ["pa.array([1000, 1001], pa.time64('us'))", t.time('ms'), 1n],
    ['pa.array([86400000, 5], pa.int64()).view(pa.date64())', t.date(), new Date(86_400_000)],
    ['pa.array([[1, 2], [1]])', t.vector(2), Float32Array.of(1, 2)],
    ["pa.array([b'ab', b'a'])", t.fixedBinary(2), Uint8Array.of(97, 98)],
    ...['{a: 1}', '{"a": 1, "a": 2}', '[1e999]', '[1e-999]', '1'.repeat(30), '0.12345678901234567891'].map(
      (text) => [`pa.array(['{"1e999": 0.10000000000000001}', '${text}'])`, t.json(), { '1e999': 0.1 }],
    ),
    [String.raw`pa.array([b'a', b'\xff']).view(pa.string())`, t.string(), 'a'],
  ])('keeps the first value of %s and refuses the second', async (array, type, first) => {
    const file = freshPath('arrows');
    await py(`ipc(pa.table({'x': ${array}}), file)`, { file });
    const table = arrow.tableFromIPC(readFileSync(file));
    const schema = t.schema({ x: type });
    await expect(written(table, { schema })).toFailWith('INVALID_VALUE', /^Row 1, x: /, {
      row: 1,
      path: ['x'],
    });
    expect(await roundTrip(table, { schema, maxBadRows: 1 })).toHaveRows([{ x: first }]);
  });

  test('locates a null deep inside, and hands the row to onBadRow', async () => {
    const { table } = await fromPyarrow(
      "{'items': [[{'qty': 1}], None, [{'qty': 2}, {'qty': None}], [None]]}",
    );
    const schema = t.schema({ items: t.nullable(t.list(t.nullable(t.struct({ qty: t.int8() })))) });
    const onBadRow = jest.fn();
    const rows = await roundTrip([{ items: [] }, table], { schema, onBadRow });
    expect(rows).toEqual([[], [{ qty: 1 }], null, [null]].map((items) => ({ items })));
    expect(onBadRow.mock.calls).toEqual([
      [
        expect.objectContaining({ row: 3, path: ['items', 1, 'qty'] }),
        { items: [{ qty: 2n }, { qty: null }] },
      ],
    ]);
  });

  test.each([
    ["{'id': ['1']}", 'int32 in the dataset, but string'],
    ["{'id': [1], 'nam': ['a']}", 'Did you mean "name"?'],
    ["{'name': ['a']}", 'id is required'],
  ])('is refused for the columns %s', async (columns, reason) => {
    const path = await written([], { schema: t.schema({ id: t.int32(), name: t.nullable(t.string()) }) });
    await expect(write(path, (await fromPyarrow(columns)).table)).toFailWith('SCHEMA_MISMATCH', reason);
  });
});

test('columns are matched by name, and new ones follow newColumns', async () => {
  const path = await written([{ a: 1, b: 'x' }]);
  const table = arrow.tableFromArrays({ c: Int8Array.of(3), a: Int8Array.of(2) });
  await write(path, table, { newColumns: 'ignore' });
  await write(path, table, { newColumns: 'add' });
  expect(await pylanceRows(path)).toEqual([
    { a: 1, b: 'x', c: null },
    { a: 2, b: null, c: null },
    { a: 2, b: null, c: 3 },
  ]);
});

test('a field that claims to have no nulls, but has, becomes nullable', async () => {
  const type = new arrow.List(new arrow.Field('item', new arrow.Int8()));
  const table = new arrow.Table({ x: arrow.vectorFromArray([[1, null]], type) });
  expect(await pylanceRows(await written(table))).toEqual([{ x: [1, null] }]);
});

test('what lies under a null never reaches the file', async () => {
  const { table } = await fromPyarrow(`{'x': pa.Array.from_buffers(pa.string(), 2, [
    pa.py_buffer(bytes([2])), pa.py_buffer(np.array([0, 6, 10], np.int32).tobytes()), pa.py_buffer(b'erasedkept')])}`);
  const path = await written(table, { compression: 'none' });
  const file = readFileSync(join(path, 'data', filesIn(join(path, 'data'))[0]), 'latin1');
  expect([file.includes('kept'), file.includes('erased')]).toEqual([true, false]);
});

test('an empty table creates a dataset with its schema', async () => {
  const path = await written(arrow.tableFromArrays({ id: new Int8Array(0) }));
  expect(await pylanceTypes(path)).toEqual({ id: 'int8' });
});

test('a type that Lance lacks is refused by name', async () => {
  const table = new arrow.Table({ x: arrow.vectorFromArray([null], new arrow.IntervalYearMonth()) });
  await expect(written(table)).toFailWith('UNSUPPORTED', /x has the Arrow type Interval/);
});

test.each([
  ['offsets that descend', { valueOffsets: Int32Array.of(2, 1, 3) }],
  ['offsets past the data', { valueOffsets: Int32Array.of(0, 1, 99) }],
  ['too few offsets', { valueOffsets: Int32Array.of(0) }],
])('an array with %s is refused', async (_, damage) => {
  const table = new arrow.Table({ x: arrow.vectorFromArray(['a', 'bc'], new arrow.Utf8()) });
  Object.assign(table.batches[0].data.children[0], damage);
  await expect(written(table)).toFailWith('INVALID_VALUE', 'malformed');
});

test('IPC bytes passed bare are refused, and the dataset is untouched', async () => {
  const path = await written(ids(2));
  const before = filesIn(path);
  const bytes = arrow.tableToIPC(arrow.tableFromArrays({ id: Float64Array.of(7) }));
  await expect(write(path, bytes, { mode: 'overwrite' })).toFailWith('INVALID_ARGUMENT', 'from.arrow');
  expect(filesIn(path)).toEqual(before);
});

test('one 100 MB batch with maxBytesPerFile of 10 MB makes about ten files', async () => {
  const { next } = randomFrom(1);
  const values = new Float64Array(12_500_000).map(() => next() + next() / 2 ** 32);
  const path = freshPath();
  const options = { maxBytesPerFile: 10e6, maxRowsPerFile: Infinity, fsync: false };
  const { filesWritten } = await write(path, arrow.tableFromArrays({ values }), options);
  expect(filesWritten).toBeGreaterThanOrEqual(10);
  expect(filesWritten).toBeLessThanOrEqual(12);
  for (const file of filesIn(path)) expect(statSync(join(path, file)).size).toBeLessThan(10.1e6);
  expect(
    (await (await openDataset(path)).scan().toColumns()).values.every(
      (value, index) => value === values[index],
    ),
  ).toBe(true);
});

describe('from.columns', () => {
  const vec = { data: Float32Array.of(9, 1, 2, 3, 4).subarray(1), shape: [2, 2] };

  test('typed arrays keep their types, and arrays are inferred', async () => {
    const typed = { id: Int32Array.of(1, 2), level: Uint8Array.of(3, 4), vec };
    const types = { id: 'int32', level: 'uint8', vec: 'fixed_size_list<item: float>[2]' };
    const rows = [
      { id: 1, level: 3, vec: [1, 2] },
      { id: 2, level: 4, vec: [3, 4] },
    ];
    const [whole, mixed] = [
      await written(from.columns(typed)),
      await written(from.columns({ ...typed, name: ['a', null] })),
    ];
    expect([await pylanceTypes(whole), await pylanceRows(whole)]).toEqual([types, rows]);
    expect(await pylanceTypes(mixed)).toEqual({ ...types, name: 'string' });
    expect(await pylanceRows(mixed)).toEqual([
      { ...rows[0], name: 'a' },
      { ...rows[1], name: null },
    ]);
  });

  test('values follow the rules for rows', async () => {
    const schema = t.schema({ at: t.timestamp(), n: t.int8() });
    const source = from.columns({ at: Float64Array.of(5, 6), n: Int32Array.of(1, 300) });
    await expect(written(source, { schema })).toFailWith('INVALID_VALUE', '-128 to 127', {
      row: 1,
      path: ['n'],
    });
    expect(await roundTrip(source, { schema, maxBadRows: 1 })).toEqual([{ at: new Date(5), n: 1 }]);
  });

  test('it takes what toColumns gives', async () => {
    const rows = range(3, (id) => ({ id, name: id ? 'a' : null, vec: Float32Array.of(id), big: BigInt(id) }));
    const columns = await (await openDataset(await written(rows))).scan().toColumns();
    expect(await roundTrip(from.columns(columns))).toHaveRows(rows);
  });

  test.each([
    [{}, 'at least one column'],
    [{ a: [1], b: [1, 2] }, 'a has 1 rows, but b has 2'],
    [{ a: 'text' }, 'must be an array'],
    [{ vec: { ...vec, shape: [2, 3] } }, 'shape'],
  ])('it refuses %j', async (columns, reason) => {
    await expect(() => from.columns(columns)).toFailWith('INVALID_ARGUMENT', reason);
  });
});

test("a table's own rows are refused, because they round its values", async () => {
  const rows = arrow.tableFromArrays({ id: Int32Array.of(1) }).toArray();
  await expect(written(rows)).toFailWith('INVALID_VALUE', 'Pass the table itself');
});

test('a map with a key twice is kept, and cannot be read as a Map', async () => {
  const file = freshPath('arrows');
  await py("ipc(pa.table({'m': pa.array([[('a', 1), ('a', 2)]], pa.map_(pa.string(), pa.int8()))}), file)", {
    file,
  });
  const path = await written(arrow.tableFromIPC(readFileSync(file)));
  expect(await pylanceRows(path)).toEqual([
    {
      m: [
        ['a', 1],
        ['a', 2],
      ],
    },
  ]);
  await expect(readRows(path)).toFailWith('INVALID_VALUE', '"a" is a key twice');
});
