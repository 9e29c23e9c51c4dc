// Rows that each have a few of many optional keys.
import { from, isNull, not, openDataset, t, write } from 'lancewright';
import { freshPath, range, readRows, written } from '../support/datasets';
import { py, withPylance } from '../support/pylance';
import { randomFrom } from '../support/samples';

const VALUES = [
  (n) => n,
  (n) => `text é ${n % 50}`,
  (n) => n % 2 === 0,
  (n) => `long ${n} `.repeat(40),
  (n) => [n, null],
  (n) => ({ a: n, b: `b${n}` }),
];

function optional(random, keys: number, count: number) {
  const chosen = range(count, () => random.below(keys));
  return Object.fromEntries(
    chosen.map((key) => [`k${key}`, VALUES[key % VALUES.length](random.below(1000))]),
  );
}

function withoutNulls(value) {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  const present = Object.entries(value).filter(([, item]) => item !== null);
  return Object.fromEntries(present.map(([key, item]) => [key, withoutNulls(item)]));
}

async function expectRows(path, rows) {
  expect((await readRows(path)).map(withoutNulls)).toHaveRows(rows);
  const code = `
ds.validate()
def bare(value):
    return {k: bare(v) for k, v in value.items() if v is not None} if isinstance(value, dict) else value
some = list(range(0, ds.count_rows(), 97))
return [[bare(row) for row in table.to_pylist()] for table in (ds.to_table().take(some), ds.take(some))]`;
  const some = rows.filter((_, row) => row % 97 === 0);
  expect(await withPylance(path, code)).toEqual([some, some]);
}

test.each([
  {},
  { compression: 'small', memoryLimit: 16 << 20 },
  { compression: 'none' },
  { fileVersion: '2.1' },
  { maxRowsPerFile: 7001, memoryLimit: 16 << 20 },
])('optional keys at the top and in a struct come back from both readers, with %j', async (options) => {
  const random = randomFrom(1);
  const rows = range(20_000, (id) => ({
    id,
    // The keys become common and then rare again, so that their builders change.
    ...optional(random, 60, id > 8000 && id < 12_000 ? 60 : 3),
    ...(id % 5 > 0 && { data: optional(random, 30 + (id >> 7), 2) }),
  }));
  await expectRows(await written(rows, options), rows);
});

test('a bad row leaves nothing in the sparse columns that it had already set', async () => {
  const random = randomFrom(2);
  const rows = range(6000, (id) => ({ ...optional(random, 90, 4), id }));
  const isBad = (id) => id % 7 === 6;
  const given = rows.map((row) => (isBad(row.id) ? { [`new${row.id}`]: 'x', ...row, id: 'bad' } : row));
  const path = await written(given, { onBadRow() {}, memoryLimit: 16 << 20 });
  await expectRows(
    path,
    rows.filter(({ id }) => !isBad(id)),
  );
  expect((await openDataset(path)).schema.fields).toHaveLength(91);
});

test('sparse columns of every declared type read back as they do without run lengths', async () => {
  const kinds = [
    [t.int8(), (n) => n % 100],
    [t.uint16(), (n) => n],
    [t.float32(), (n) => n / 4],
    [t.int64(), (n) => BigInt(n) << 40n],
    [t.decimal(20, 2), (n) => `${n}.25`],
    [t.timestamp(), (n) => new Date(n * 1e9)],
    [t.date(), (n) => new Date(n * 86_400_000)],
    [t.binary(), (n) => Uint8Array.of(n % 256)],
    [t.json(), (n) => ({ n })],
    [t.vector(2), (n) => Float32Array.of(n, 1)],
    [t.map(t.string(), t.int32()), (n) => new Map([['n', n]])],
  ];
  const schema = t.schema(
    Object.fromEntries(range(44, (key) => [`k${key}`, t.nullable(kinds[key % 11][0])])),
  );
  const random = randomFrom(3);
  const rows = range(30_000, () => random.below(43)).map((key) => ({
    [`k${key}`]: kinds[key % 11][1](random.below(999)),
  }));
  const [path, plain] = [
    await written(rows, { schema }),
    await written(rows, { schema, fileVersion: '2.2', compression: 'none' }),
  ];
  const blank = Object.fromEntries(range(44, (key) => [`k${key}`, null]));
  expect(await readRows(path)).toHaveRows(rows.map((row) => ({ ...blank, ...row })));
  const isSame = 'return lance.dataset(path).to_table().equals(lance.dataset(plain).to_table())';
  expect(await py(isSame, { path, plain })).toBe(true);
  const found = await readRows(path, { where: not(isNull('k3')), columns: ['k3'] });
  expect(found).toEqual(rows.filter((row) => 'k3' in row));
});

test('the bytes written follow the values, and not rows times columns', async () => {
  const random = randomFrom(4);
  const rows = range(50_000, (id) => ({ id, [`k${random.below(1000)}`]: 1 }));
  const text = Buffer.from(rows.map((row) => JSON.stringify(row)).join('\n'));
  for (const source of [rows, from.ndjson(text)])
    expect((await write(freshPath(), source)).bytesWritten).toBeLessThan(text.length * 3);
});
