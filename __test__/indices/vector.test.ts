import { openDataset, openWriter, t } from 'lancewright';
import { fragmented, freshPath, range } from '../support/datasets';
import { checked, indicesAt, theirDataset } from '../support/indices';
import { lancedb } from '../support/lancedb';
import { randomFrom } from '../support/samples';

const tableOf = (rows, size, { first = 0, kind = 'float32' } = {}) =>
  `pa.table({'id': range(${first}, ${first + rows}), 'vec': clustered(${rows}, ${size}, ${first}, '${kind}')})`;
const RECALL = "recall(DS, 'vec', metric, clustered(100, size, 7, kind), k=50, nprobes=probes)";
const recallOf = (dataset) => RECALL.replace('DS', dataset);
const PARTITIONS = `from lance.file import LanceFileReader
import json
metadata = lambda segment: LanceFileReader(f'{path}/_indices/{segment.uuid}/index.idx').metadata().schema.metadata
return [len(json.loads(metadata(segment)[b'lance:flat'])) for segment in segments(ds, 'vec_idx')]`;

function vectors(count, first = 0, size = 8) {
  const random = randomFrom(first);
  return range(count, (at) => ({ id: first + at, vec: Float32Array.from(range(size, () => random.next())) }));
}

test.each([
  ['l2', 5, 128, 'float32'],
  ['cosine', 5, 72, 'float32'],
  ['dot', 5, 200, 'float32'],
  ['l2', 1, 200, 'float32'],
  ['cosine', 1, 128, 'float32'],
  ['dot', 1, 128, 'float32'],
  ['cosine', 5, 64, 'float16'],
  ['l2', 5, 64, 'float64'],
  ['cosine', undefined, 50, 'float32'],
])("recall with %s, %s bits and %d of %s is within 0.02 of pylance's", async (metric, bits, size, kind) => {
  const { path, writer } = await theirDataset(tableOf(6000, size, { kind }), { rowsPerFile: 2500 });
  await writer.createIndex('vec', { kind: 'vector', metric, bits, partitions: 12 });
  // Both builds are random, so each is searched in all partitions for its codes, and refined in a few for its centroids.
  // Recall at 10 varies between builds by a third of the tolerance, and so is taken at 50.
  const code = `theirs = twin(ds, path + '-twin')
theirs.create_index('vec', 'IVF_RQ' if bits else 'IVF_FLAT', metric=metric, num_partitions=12, **({'num_bits': bits} if bits else {}))
queries = clustered(300, size, 7, kind)
return [[recall(one, 'vec', metric, queries, k=50, **search) for one in (ds, theirs)] for search in ({'nprobes': 12}, {'nprobes': 4, 'refine_factor': 10})]`;
  for (const [ours, theirs] of await checked(path, code, { metric, bits: bits ?? null, size, kind }))
    expect(ours).toBeGreaterThan(Math.max(0.3, theirs - (bits === 1 ? 0.04 : 0.02)));
});

test.each([
  ['IVF_FLAT', 'cosine', {}],
  ['IVF_SQ', 'l2', {}],
  ['IVF_SQ', 'cosine', {}],
  ['IVF_PQ', 'l2', { num_sub_vectors: 8, max_iters: 4 }],
  ['IVF_PQ', 'cosine', { num_sub_vectors: 8, max_iters: 4 }],
  ['IVF_PQ', 'dot', { num_sub_vectors: 8, max_iters: 4 }],
  ['IVF_RQ', 'l2', { num_bits: 1 }],
  ['IVF_RQ', 'dot', {}],
])(
  "pylance's %s with %s is extended with its own model, and pylance merges the segments",
  async (type, metric, params) => {
    const { path, writer } = await theirDataset(tableOf(4200, 32));
    const variables = { type, metric, params, size: 32, kind: 'float32', probes: 4 };
    await checked(path, "ds.create_index('vec', type, metric=metric, num_partitions=4, **params)", variables);
    // The same vectors again, so that the two segments should agree in every code.
    await writer.write((await openDataset(path)).scan());
    expect(await indicesAt(path)).toMatchObject([{ segments: 2, rowsUnindexed: 0, isMaintained: true }]);
    const code = `def pairs(slack):
    agree = 0
    for query in clustered(30, 32, 7).to_numpy(zero_copy_only=False):
        found = ds.to_table(columns=['id', '_distance'], nearest={'column': 'vec', 'q': query, 'k': 40, 'nprobes': 4, 'metric': metric}).to_pylist()
        distances = lambda id: [row['_distance'] for row in found if row['id'] == id]
        agree += sum(len(both) == 2 and abs(both[0] - both[1]) < slack * (1 + abs(both[0])) for both in (distances(row['id']) for row in found[:10]))
    return agree / 300
before = pairs(slack_before)
ds.optimize.optimize_indices(num_indices_to_merge=2)
return before, pairs(slack_after), len(segments(ds, 'vec_idx'))`;
    // With RQ, Lance scores rows in blocks of 32 from a rounded table, and a partition's remaining rows exactly. The
    // merge moves a row of the first segment from the remainder into a block, so equal codes then score a little apart.
    const slack_after = type === 'IVF_RQ' ? 0.1 : 0.001;
    // Each builder chooses its own extra codes, which one bit does not have.
    const slack_before = params.num_bits === 1 ? 0.001 : slack_after;
    const [before, after, segments] = await checked(path, code, { ...variables, slack_before, slack_after });
    expect(Math.min(before, after)).toBeGreaterThan(0.97);
    expect(segments).toBe(1);
  },
);

test.each(['l2', 'cosine', 'dot'])(
  'with %s, the vectors that pylance leaves out are left out',
  async (metric) => {
    const odd = [
      null,
      range(8, () => 0),
      range(8, (at) => (at ? 1 : NaN)),
      range(8, (at) => (at ? 1 : Infinity)),
    ];
    const rows = vectors(400).map((row) => (row.id % 10 < 4 ? { ...row, vec: odd[row.id % 10] } : row));
    const { path, writer } = await fragmented([rows], { types: { vec: t.vector(8) } });
    await writer.createIndex('vec', { kind: 'vector', metric, name: 'ours' });
    const code = `ds.create_index('vec', 'IVF_RQ', name='theirs', metric=metric, num_partitions=1)
return [sorted(read_file(ds, segments(ds, name)[0], 'auxiliary.idx')['_rowid'].to_pylist()) for name in ('ours', 'theirs')]`;
    const [ours, theirs] = await checked(path, code, { metric });
    expect(ours).toEqual(theirs);
    expect(ours).toHaveLength(metric === 'cosine' ? 240 : 280);
  },
);

test.each([
  ['dot', 4, 1e6],
  ['l2', 1, 1e6],
  ['l2', 1, 1e15],
  ['l2', 8, 1e7],
])(
  'with %s and %d partitions, a few vectors that are %d times as long spoil no other',
  async (metric, partitions, scale) => {
    const rows = vectors(3000, 0, 32).map(({ id, vec }) => ({
      id,
      vec: vec.map((value) => (value - 0.5) * (id % 100 ? 1 : scale)),
    }));
    const { path, writer } = await fragmented([rows]);
    await writer.createIndex('vec', { kind: 'vector', metric, partitions });
    const code = `def found(q, **search):
    return set(ds.to_table(columns=['id', '_distance'], filter='id % 100 != 0', prefilter=True, nearest={'column': 'vec', 'q': q, 'k': 10, 'metric': metric, **search})['id'].to_pylist())
return sum(len(found(q, nprobes=8) & found(q, use_index=False)) for q in queries) / 10 / len(queries)`;
    const queries = rows.slice(1, 31).map(({ vec }) => [...vec]);
    expect(await checked(path, code, { metric, queries })).toBeGreaterThan(0.85);
  },
);

test.each([
  ['l2', t.float32(), 1e30],
  ['cosine', t.float32(), 1e30],
  ['dot', t.float64(), 1e300],
])('with %s, a vector that is too long to measure is refused', async (metric, item, value) => {
  const rows = range(100, (id) => ({ id, vec: range(8, (at) => (id === 50 ? value : id + at)) }));
  const { path, writer } = await fragmented([rows], { types: { vec: t.vector(8, item) } });
  await expect(writer.createIndex('vec', { kind: 'vector', metric })).toFailWith(
    'INVALID_VALUE',
    'longer than',
  );
  expect(await indicesAt(path)).toEqual([]);
});

test('a build that spills its sample and its codes finds as much', async () => {
  const { path, writer } = await theirDataset(tableOf(20_000, 64), { memoryLimit: 256 << 10 });
  await writer.createIndex('vec', { kind: 'vector' });
  const variables = { metric: 'l2', size: 64, kind: 'float32', probes: 4 };
  expect(await checked(path, `return ${recallOf('ds')}`, variables)).toBeGreaterThan(0.91);
});

test('an index that is declared early is trained when rows come, and again when they outgrow it', async () => {
  const path = freshPath();
  const writer = await openWriter(path, {
    fsync: false,
    schema: t.schema({ id: t.int32(), vec: t.vector(8) }),
  });
  await writer.createIndex('vec', { kind: 'vector' });
  const nearest = ({ vec }) =>
    lancedb(
      `const query = (await open(path)).search(vec).refineFactor(10).limit(1);
return [(await query.explainPlan()).includes('ANNSubIndex'), (await query.toArray())[0].id]`,
      { path, vec: [...vec] },
    );
  const few = vectors(100);
  expect(await writer.write(few)).toMatchObject({ version: 3, rowsUnindexed: 100 });
  expect((await nearest(few[5]))[1]).toBe(5);

  await writer.write(vectors(3000, 100));
  expect(await checked(path, PARTITIONS)).toEqual([1]);
  expect(await nearest(few[5])).toEqual([true, 5]);
  await writer.write(vectors(6000, 3100));
  expect(await checked(path, PARTITIONS)).toEqual([1, 1]);
  const last = vectors(8000, 9100);
  await writer.write(last);
  expect(await checked(path, PARTITIONS)).toEqual([4]);
  expect(await nearest(last[9])).toEqual([true, 9109]);
});

test('a column that is null until a fill is trained on the filled vectors, not on its rows', async () => {
  const { path, writer } = await fragmented([range(20_000, (id) => ({ id }))]);
  await writer.addColumns({ vec: t.vector(8) });
  await writer.createIndex('vec', { kind: 'vector', metric: 'cosine' });
  const search =
    "return ds.to_table(columns=['id'], nearest={'column': 'vec', 'q': q, 'k': 1, 'refine_factor': 20, 'nprobes': 9})['id'].to_pylist()";
  expect(await checked(path, search, { q: range(8, () => 1) })).toEqual([]);
  await writer.write(range(3000, (at) => ({ id: 20_000 + at })));
  expect(await indicesAt(path)).toMatchObject([{ segments: 2, rowsUnindexed: 0 }]);

  const all = vectors(23_000);
  const run = (rows) => rows.map(({ id }) => ({ vec: all[Number(id)].vec }));
  expect(await writer.fillColumns({ vec: t.vector(8) }, { reads: ['id'], run })).toMatchObject({
    rowsUnindexed: 0,
  });
  expect(await checked(path, PARTITIONS)).toEqual([5]);
  expect(await checked(path, search, { q: [...all[77].vec] })).toEqual([77]);
});
