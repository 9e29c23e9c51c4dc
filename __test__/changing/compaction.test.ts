import { join } from 'node:path';
import fc from 'fast-check';
import { and, eq, gte, inList, lt, openWriter, t, write } from 'lancewright';
import {
  byId,
  everything,
  filesIn,
  fragmented,
  freshPath,
  ids,
  range,
  readRows,
  written,
} from '../support/datasets';
import { agreedRows, py, pylanceExact, withPylance } from '../support/pylance';
import { stalling } from '../support/races';
import { randomFrom, sampleRows, schemas, search } from '../support/samples';

const sizes = (path) =>
  withPylance(path, 'return [fragment.physical_rows for fragment in ds.get_fragments()]');
const between = (start, end) => and(gte('id', start), lt('id', end));

test('small fragments merge, deleted rows go, rows keep their order, and a second run does nothing', async () => {
  const counts = [2, 3, 9, 1, 8, 4, 4, 4, 10];
  let next = 0;
  const { path, writer } = await fragmented(
    counts.map((count) => ids(count, (next += count) - count)),
    { maxRowsPerFile: 10 },
  );
  await writer.delete(eq('id', 44));
  const [before, large] = [await readRows(path), filesIn(join(path, 'data'))];
  const progress = [];
  expect(
    await writer.compact({ onProgress: (report) => progress.push(report), message: 'nightly' }),
  ).toMatchObject({
    version: 11,
    fragmentsRemoved: 6,
    fragmentsAdded: 4,
    rowsWritten: 26,
    rowsPurged: 1,
  });
  expect([await agreedRows(path), await sizes(path)]).toEqual([before, [5, 9, 1, 8, 10, 10, 1]]);
  expect(progress.at(-1)).toMatchObject({ rows: 26, fraction: 1 });
  expect(filesIn(join(path, 'data'))).toHaveLength(large.length + 4);

  const files = filesIn(path);
  expect(await writer.compact()).toMatchObject({ version: 11, fragmentsRemoved: 0 });
  expect(filesIn(path)).toEqual(files);
});

test('files are sized in bytes too, even where one row is most of a file', async () => {
  const random = randomFrom(1);
  const rows = range(60, (id) => ({
    id,
    blob: id % 20 === 0 ? new Uint8Array(190_000) : random.bytes(20_000),
  }));
  const { path } = await fragmented(rows.map((row) => [row]));
  const writer = await openWriter(path, { maxBytesPerFile: 200_000 });
  const { version, fragmentsAdded, bytesWritten } = await writer.compact();
  expect(fragmentsAdded).toBeLessThan(15);
  expect(bytesWritten / fragmentsAdded).toBeLessThan(200_000);
  expect([(await writer.compact()).version, await readRows(path)]).toEqual([version, rows]);
});

test('minDeletedFraction spares a large fragment, whose deletions follow it', async () => {
  const { path, writer } = await fragmented([ids(1), ids(1, 1), ids(10, 2)], { maxRowsPerFile: 10 });
  await withPylance(path, "ds.delete('id = 11')");
  expect(await writer.compact({ minDeletedFraction: 0.2 })).toMatchObject({
    fragmentsRemoved: 2,
    rowsPurged: 0,
  });
  expect([await agreedRows(path), await sizes(path)]).toEqual([ids(11), [2, 10]]);
});

test.each(['2.0', '2.1', '2.2'])(
  'random rows of random schemas stay exactly as they are in %s',
  async (fileVersion) => {
    const property = fc.asyncProperty(schemas(fileVersion), fc.nat(), async (schema, seed) => {
      const rows = sampleRows(schema, 300, randomFrom(seed));
      const path = await written(
        rows.map(({ input }) => input),
        { schema, fileVersion, fsync: false, maxRowsPerFile: 70 },
      );
      expect((await (await openWriter(path)).compact()).fragmentsAdded).toBe(1);
      expect(await readRows(path)).toHaveRows(rows.map(({ read }) => read));
      expect(await pylanceExact(path)).toHaveRows(rows.map(({ exact }) => exact));
    });
    await fc.assert(property, search(12));
  },
);

test("pylance's dictionaries, large types and added columns survive", async () => {
  const path = freshPath();
  const code = `table = pa.table({'id': [1, 2], 'kind': pa.array(['a', None]).dictionary_encode(), 'text': pa.array(['x', 'y'], pa.large_string()), 'vec': pa.array([[1, None], None], pa.list_(pa.float32(), 2))})
for _ in range(3): ds = lance.write_dataset(table, path, mode='append')
ds.add_columns({'twice': 'id * 2'})
return exact_rows(ds.to_table())`;
  const before = await py(code, { path });
  await (await openWriter(path)).compact();
  expect([await pylanceExact(path), await sizes(path)]).toEqual([before, [6]]);
});

test('the fragments of an index that is not updated are left alone unless asked for, and it answers rightly either way', async () => {
  const { path } = await fragmented([ids(5), ids(5, 5)]);
  const writer = await openWriter(path, { fsync: false, updateIndices: false });
  await withPylance(path, "ds.create_scalar_index('id', 'BTREE')");
  for (const first of [10, 15]) await writer.write(ids(5, first));
  await writer.delete(inList('id', [3, 13]));
  const query = `scan = ds.scanner(filter='id in (2, 3, 7, 12, 13, 17)')
return ['id_idx' in scan.explain_plan(), sorted(scan.to_table()['id'].to_pylist())]`;

  await writer.compact();
  expect([await sizes(path), await withPylance(path, query)]).toEqual([
    [5, 5, 9],
    [true, [2, 7, 12, 17]],
  ]);
  await writer.compact({ includeIndexed: true });
  expect([await sizes(path), (await withPylance(path, query))[1]]).toEqual([[18], [2, 7, 12, 17]]);
  await withPylance(path, 'ds.optimize.optimize_indices()');
  expect(await withPylance(path, query)).toEqual([true, [2, 7, 12, 17]]);
});

describe('a compaction that loses a race to', () => {
  const all = ids(12);
  test.each([
    ['an append', (writer) => writer.write(ids(1, 12)), ids(13)],
    [
      'a delete',
      (writer) => writer.delete(inList('id', [1, 4, 5, 11])),
      all.filter(({ id }) => ![1, 4, 5, 11].includes(id)),
    ],
    ['a delete of a whole fragment', (writer) => writer.delete(between(3, 6)), [...ids(3), ...ids(6, 6)]],
    ['a delete of most fragments', (writer) => writer.delete(lt('id', 10)), ids(2, 10)],
    ["pylance's delete", (_, path) => withPylance(path, "ds.delete('id > 7')"), ids(8)],
    ['an upsert', (writer) => writer.write(ids(2, 11), { mode: 'upsert', key: 'id' }), ids(13)],
    ['another compaction', (writer) => writer.compact(), all],
    [
      'a compaction and a cleanup',
      async (writer) => (await writer.compact(), writer.cleanup({ olderThan: new Date() })),
      all,
    ],
    ['an overwrite', (writer) => writer.write(ids(2), { mode: 'overwrite' }), ids(2)],
    ['a restore of a deleted row', (writer) => writer.restore(4), [{ id: -1 }, ...all]],
    ['an index', (_, path) => withPylance(path, "ds.create_scalar_index('id', 'BTREE')"), all],
    [
      'a new column with values',
      (_, path) => withPylance(path, "ds.add_columns({'copy': 'id'})"),
      all.map(({ id }) => ({ id, copy: id })),
    ],
    [
      'a new column without',
      (writer) => writer.addColumns({ a: t.int8() }),
      all.map(({ id }) => ({ id, a: null })),
    ],
  ])('%s neither loses a row nor brings one back', async (_, rival, expected) => {
    const { path, writer } = await fragmented([[{ id: -1 }, ...ids(3)], ids(3, 3), ids(3, 6), ids(3, 9)]);
    await writer.delete(eq('id', -1));
    await (
      await openWriter(
        stalling(path, () => rival(writer, path)),
        { maxRowsPerFile: 7 },
      )
    ).compact();
    expect(await agreedRows(path)).toEqual(expected);
    expect((await writer.cleanup({ ...everything(), olderThan: new Date(0) })).files).toEqual([]);
  });
});

test("pylance's stale delete and upsert bring no row back after our compaction", async () => {
  const { path, writer } = await fragmented([ids(3), ids(3, 3)]);
  await writer.compact();
  const code = `lance.dataset(path, version=2).delete('id = 1')
lance.dataset(path, version=2).merge_insert('id').when_matched_update_all().execute(pa.table({'id': [4.0]}))`;
  await py(code, { path });
  expect(byId(await agreedRows(path))).toEqual([{ id: 0 }, ...ids(4, 2)]);
});

test('data that a dataset lists twice stays there twice', async () => {
  const { path, writer } = await fragmented([ids(2)]);
  const code = `twin = lance.FragmentMetadata(0, ds.get_fragments()[0].metadata.files, 2)
lance.LanceDataset.commit(path, lance.LanceOperation.Append([twin]), read_version=1)`;
  await withPylance(path, code);
  await writer.compact();
  expect([await agreedRows(path), await sizes(path)]).toEqual([[...ids(2), ...ids(2)], [4]]);
});

test('an abort, or a failure of onProgress, leaves no version and no files', async () => {
  const { path, writer } = await fragmented([ids(2), ids(2, 2)]);
  const [before, stop] = [filesIn(path), new AbortController()];
  await expect(writer.compact({ signal: stop.signal, onProgress: () => stop.abort('enough') })).rejects.toBe(
    'enough',
  );
  await expect(writer.compact({ onProgress: () => Promise.reject('broken') })).rejects.toBe('broken');
  expect(filesIn(path)).toEqual(before);
});

test.each([
  [
    'a blob column of file version 2.1',
    `schema = pa.schema([pa.field('file', pa.large_binary(), metadata={'lance-encoding:blob': 'true'})])
lance.write_dataset(pa.table({'file': [b'a', b'b']}, schema), path, max_rows_per_file=1, data_storage_version='2.1')`,
  ],
  [
    'a fragment reuse index',
    `ds = lance.write_dataset(pa.table({'id': range(4)}), path, max_rows_per_file=2)
ds.create_scalar_index('id', 'BTREE'); ds.optimize.compact_files(defer_index_remap=True)`,
  ],
])('a dataset with %s is refused by name', async (feature, code) => {
  const path = freshPath();
  await py(code, { path });
  const before = filesIn(path);
  await expect((await openWriter(path)).compact()).toFailWith('UNSUPPORTED', feature);
  expect(filesIn(path)).toEqual(before);
});

test('a write that is under way lands after a compaction', async () => {
  const { path, writer } = await fragmented([ids(1), ids(1, 1)]);
  await write(
    stalling(path, () => writer.compact()),
    ids(1, 2),
  );
  expect(await agreedRows(path)).toEqual(ids(3));
});
