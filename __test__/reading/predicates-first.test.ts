// A scan decodes its predicate's columns first, and long lists of literals go to the addon packed.
import { createHash } from 'node:crypto';
import { and, eq, gte, inList, not, openDataset, openWriter, or, t, write } from 'lancewright';
import { range, readRows, written } from '../support/datasets';
import { MapStore } from '../support/hand-made-store';
import { randomFrom } from '../support/samples';

test('other columns are fetched only around the rows that match', async () => {
  const store = new MapStore();
  const noise = (id) => createHash('shake128', { outputLength: 35_000 }).update(String(id)).digest();
  const rows = range(1500, (id) => ({ id, body: new Uint8Array(noise(id)) }));
  const { bytesWritten } = await write(store, rows);
  const dataset = await openDataset(store);
  const get = store.get.bind(store);
  let fetched = 0;
  store.get = async (key, part) => get(key, part).then((bytes) => ((fetched += bytes.length), bytes));
  expect(await dataset.scan({ where: inList('id', [700, 1499]) }).toArray()).toEqual([rows[700], rows[1499]]);
  expect(fetched).toBeLessThan(bytesWritten / 15);
});

test('any spread of matches gives the same rows as filtering them all, beside deleted rows', async () => {
  const random = randomFrom(2);
  const rows = range(6000, (id) => ({
    body: id % 11 ? `${id} ${random.bytes(1500).toString('hex')}` : null,
    id,
    user: { group: id % 500, tags: range(id % 3, (at) => `t${at}`) },
  }));
  const path = await written(rows, { maxRowsPerFile: 4000 });
  await (await openWriter(path)).delete(inList('id', [0, 7, 1007, 5999]));
  const live = rows.filter(({ id }) => ![0, 7, 1007, 5999].includes(id));
  for (const [where, matches] of [
    [eq(['user', 'group'], 7), ({ user }) => user.group === 7],
    [or(eq('id', 1), gte('id', 3990)), ({ id }) => id === 1 || id >= 3990],
    [and(), () => true],
    [or(), () => false],
  ]) {
    expect(await readRows(path, { where })).toHaveRows(live.filter(matches));
    const bodies = live.filter(matches).map(({ body }) => ({ body }));
    expect(await readRows(path, { where, columns: ['body'] })).toHaveRows(bodies);
  }
});

test.each([
  [t.int32(), (n) => n - 150, [0.5, 2 ** 40, '7']],
  [t.int64(), (n) => BigInt(n - 150) << 50n, [2n ** 70n]],
  [t.uint64(), (n) => BigInt(n) << 55n, [-1]],
  [t.float32(), (n) => n / 10, [NaN, -0]],
  [t.decimal(30, 2), (n) => `${n}.50`, ['1.505']],
  [t.timestamp(), (n) => new Date(n * 1000), ['1970-01-01T00:00:01.0005Z']],
  [t.string(), (n) => `é😀${n}`, ['']],
  [t.binary(), (n) => Buffer.from(String(n)), [Buffer.alloc(0)]],
])('a long inList on %j matches what its values do one by one', async (type, valueOf, others) => {
  const rows = range(300, (id) => ({ id, x: id % 10 === 9 ? null : valueOf(id) }));
  const path = await written(rows, {
    schema: t.schema({ id: t.int32(), x: t.nullable(type) }),
    maxRowsPerFile: 70,
  });
  const listed = range(100, (at) => valueOf((at * 37) % 300));
  for (const values of [listed, [...listed, ...others], [null, ...listed]]) {
    const [packed, spelt] = [inList('x', values), or(...values.map((value) => eq('x', value)))];
    expect((await readRows(path, { where: packed })).length).toBeGreaterThan(80);
    expect(await readRows(path, { where: packed })).toEqual(await readRows(path, { where: spelt }));
    expect(await readRows(path, { where: not(packed) })).toEqual(await readRows(path, { where: not(spelt) }));
  }
});

test('a list or a conjunction of billions of holes is refused at once', async () => {
  const dataset = await openDataset(await written([{ id: 1 }]));
  const holes = Object.assign([], { length: 2 ** 32 - 1 });
  await expect(() => dataset.scan({ where: inList('id', holes) })).toFailWith(
    'LIMIT_EXCEEDED',
    '10000000 values',
  );
  await expect(() => dataset.scan({ where: { op: 'and', operands: holes } })).toFailWith(
    'LIMIT_EXCEEDED',
    'terms',
  );
});
