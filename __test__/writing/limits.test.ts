import { openDataset, t, write } from 'lancewright';
import { filesIn, freshPath, range, readRows, roundTrip, written } from '../support/datasets';
import { py, pylanceRows } from '../support/pylance';

const nest = (depth: number, wrap, inner) =>
  range(depth - 1, () => wrap).reduce((value, around) => around(value), inner);

test.each([
  ['objects', (a) => ({ a })],
  ['arrays', (a) => [a, null]],
])('%s nest 60 levels deep, and no deeper', async (_, wrap) => {
  const rows = [{ x: nest(60, wrap, 1) }, { x: null }];
  const path = await written(rows);
  expect(await readRows(path)).toEqual(rows);
  expect(await pylanceRows(path)).toEqual(rows);
  await expect(written([{ x: nest(61, wrap, 1) }])).toFailWith('LIMIT_EXCEEDED', 'more than 60 levels', {
    row: 0,
  });
});

test('a type that is too deep, or contains itself, is refused', async () => {
  await expect(() => t.schema({ x: nest(61, t.list, t.int8()) })).toFailWith('LIMIT_EXCEEDED', '60 levels');
  const type = { kind: 'list', item: undefined };
  type.item = type;
  await expect(written([], { types: { x: type } })).toFailWith('LIMIT_EXCEEDED', 'contains itself');
});

test('a value that contains itself is refused, and the error can still be logged', async () => {
  const object = { left: undefined, right: undefined };
  object.left = object.right = object;
  const array = [];
  array.push(array, array);
  const map = new Map();
  map.set('self', map);
  for (const [x, types] of [[object], [array], [map], [object, { x: t.json() }]]) {
    const failing = written([{ x }], { types });
    await expect(failing).toFailWith('LIMIT_EXCEEDED', 'contains itself', { row: 0 });
    expect(JSON.stringify(await failing.catch((error) => error))).toContain('LIMIT_EXCEEDED');
  }
});

test('10,000 columns are stored, and one more is refused', async () => {
  const wide = (count) => Object.fromEntries(range(count, (index) => [`c${index}`, index]));
  const path = await written([wide(10_000), { c1: 7 }]);
  expect((await readRows(path))[0]).toEqual(wide(10_000));
  expect(await py("return lance.dataset(path).to_table(['c1', 'c9999']).to_pydict()", { path })).toEqual({
    c1: [1, 7],
    c9999: [9999, null],
  });
  await expect(written([wide(10_001)])).toFailWith('LIMIT_EXCEEDED', '10000 columns');
});

test('keys that are really data end the write, with the remedy', async () => {
  function* endless() {
    for (let id = 0; ; id++) yield { byUser: { [`user-${id}`]: true } };
  }
  await expect(written(endless(), { onBadRow() {} })).toFailWith('LIMIT_EXCEEDED', 't.map');
});

test.each([
  ['bytes', () => new Uint8Array(500_000_001)],
  ['a sparse array', () => Object.assign([1], { length: 2 ** 32 - 1 })],
  ['a vector', () => new Float64Array(70_000_000)],
  ['many references to one array', () => range(1000, () => 0).fill(new Uint8Array(1_000_000) as never)],
])('a row of more than 500 MB is refused: %s', async (_, make) => {
  const path = freshPath();
  await expect(write(path, [{ a: 1 }, { x: make() }])).toFailWith('LIMIT_EXCEEDED', '500 MB', { row: 1 });
  expect(filesIn(path)).toEqual([]);
});

test.each(['2.0', '2.1', '2.2'])('one huge string among small ones is stored in %s', async (fileVersion) => {
  const rows = ['a', 'é'.repeat(20_000_000), null, ''].map((text) => ({ text }));
  const path = await written(rows, { fileVersion, memoryLimit: 1 << 20 });
  expect(await readRows(path)).toHaveRows(rows);
  const lengths = await py(
    "return [t and len(t) for t in lance.dataset(path).to_table()['text'].to_pylist()]",
    { path },
  );
  expect(lengths).toEqual([1, 20_000_000, null, '']);
});

test('a list of a million items is stored', async () => {
  const rows = [{ x: range(1_000_000, (index) => (index % 9 ? index : null)) }, { x: [] }];
  expect(await roundTrip(rows)).toHaveRows(rows);
});

test('a wide vector that first appears in a late row does not swell the rows before it', async () => {
  const rows = [...range(50_000, (id) => ({ id })), { id: -1, vector: new Float32Array(100_000) }];
  const { bytesWritten } = await write(freshPath(), rows);
  expect(bytesWritten).toBeLessThan(2_000_000);
});

test('2,200 strings of 1 MiB, more than 32-bit offsets can span, are written and scanned', async () => {
  const textOf = (id) => String(id).padEnd(1 << 20, 'lance ');
  function* rows() {
    for (let id = 0; id < 2200; id++) yield { text: textOf(id) };
  }
  const path = await written(rows(), { memoryLimit: 64 << 20, fsync: false });
  const scan = (await openDataset(path)).scan();
  let [count, matching] = [0, 0];
  for await (const { text } of scan.rows()) matching += Number(text === textOf(count++));
  expect([count, matching]).toEqual([2200, 2200]);
  for await (const batch of scan.batches()) expect(batch.data.byteLength).toBeLessThan(16 << 20);
  expect(await py("return lance.dataset(path).take([2199])['text'][0].as_py()[:10]", { path })).toBe(
    '2199lance ',
  );
});
