// Indices stay current and right through our own operations, and beside other clients.
import { createHash } from 'node:crypto';
import { readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { and, eq, gte, lt, openDataset, openWriter, t, write } from 'lancewright';
import { everything, filesIn, fragmented, freshPath, range } from '../support/datasets';
import { checked, indicesAt, warningsOf } from '../support/indices';
import { lancedb } from '../support/lancedb';
import { startScript, until } from '../support/node';
import { py } from '../support/pylance';
import { stalling, writerElsewhere } from '../support/races';

const rowOf = (id) => ({
  id,
  n: id % 100,
  text: `word${id % 50} common`,
  vec: Float32Array.from(createHash('md5').update(String(id)).digest().subarray(0, 8)),
});
const rows = (count, first = 0) => range(count, (at) => rowOf(first + at));

async function indexed(fragments, options?) {
  const { path, writer } = await fragmented(fragments, options);
  await writer.createIndex('n', { kind: 'btree' });
  await writer.createIndex('text', { kind: 'fullText' });
  await writer.createIndex('vec', { kind: 'vector' });
  return { path, writer };
}

/** What pylance finds through each of the three indices is what the dataset holds. */
async function expectSearchable(path) {
  const all = await (await openDataset(path)).scan().toArray();
  const probe = all.findLast(({ vec }) => vec);
  const [counts, found, nearest] = await checked(
    path,
    `near = ds.to_table(columns=['id'], nearest={'column': 'vec', 'q': q, 'k': 1, 'nprobes': 99, 'refine_factor': 50})
return check_filters(ds, ['n = 7', 'n > 99']), sorted(scores(ds, 'word7')), near['id'].to_pylist()`,
    { q: [...probe.vec] },
  );
  expect(counts[0]).toBe(all.filter(({ n }) => n === 7).length);
  const matching = all.filter(({ text }) => text?.startsWith('word7 ')).map(({ id }) => id);
  expect(found).toEqual(matching.toSorted((a, b) => a - b));
  expect(nearest).toEqual([probe.id]);
}

const stateOf = async (path, options?) =>
  (await indicesAt(path, options)).map(({ rowsUnindexed, segments }) => [rowsUnindexed, segments]);
const thrice = (value) => [value, value, value];
const segmentFiles = (path) => filesIn(join(path, '_indices'));

describe('createIndex', () => {
  test('does nothing for an index that exists, and replaces another only when told to', async () => {
    const { path, writer } = await indexed([rows(300)]);
    expect(await writer.createIndex('text', { kind: 'fullText', language: 'english' })).toMatchObject({
      version: 4,
    });
    expect(await writer.createIndex('vec', { kind: 'vector', metric: 'l2' })).toMatchObject({ version: 4 });
    for (const [column, options, difference] of [
      ['text', { kind: 'fullText', positions: true }, 'has positions false, not true'],
      ['vec', { kind: 'vector', metric: 'dot' }, 'has metric "l2", not "dot"'],
      ['n', { kind: 'bitmap' }, 'is a btree index'],
      ['id', { kind: 'btree', name: 'n_idx' }, 'is on another column'],
    ])
      await expect(writer.createIndex(column, options)).rejects.toMatchObject({
        code: 'ALREADY_EXISTS',
        message: expect.stringContaining(`${difference}. Pass replace: true`),
      });
    const progress = [];
    await writer.createIndex('n', {
      kind: 'bitmap',
      replace: true,
      message: 'why',
      onProgress: (one) => progress.push(one),
    });
    expect(progress.at(-1)).toMatchObject({ rows: 300, fraction: 1 });
    expect((await (await openDataset(path)).versions()).at(-1)).toMatchObject({
      operation: 'createIndex',
      message: 'why',
    });
    expect((await indicesAt(path)).map(({ kind }) => kind)).toEqual(['fullText', 'vector', 'bitmap']);
    await expectSearchable(path);
  });

  test.each([
    [
      'list',
      { kind: 'vector' },
      'SCHEMA_MISMATCH',
      'alterColumn("list", { type: t.vector(<the length of each list>) })',
    ],
    ['bytes', { kind: 'vector' }, 'SCHEMA_MISMATCH', 'alterColumn("bytes", { type: t.vector(2) })'],
    ['id', { kind: 'fullText' }, 'SCHEMA_MISMATCH', "needs strings, or lists of strings. Use kind: 'btree'"],
    ['json', { kind: 'btree' }, 'SCHEMA_MISMATCH', 'needs numbers'],
    ['items.a', { kind: 'btree' }, 'SCHEMA_MISMATCH', 'inside a list'],
    ['ids', { kind: 'btree' }, 'INVALID_ARGUMENT', 'Did you mean "id"?'],
    ['id', undefined, 'INVALID_ARGUMENT', "kind must be 'btree'"],
    ['id', { kind: 'btree', metric: 'l2' }, 'INVALID_ARGUMENT', 'unknown option "metric"'],
    ['id', { kind: 'btree', name: '__lance_frag_reuse' }, 'INVALID_ARGUMENT', 'for itself'],
    ['id', { kind: 'btree', expectedVersion: 7 }, 'CONFLICT', 'not at the expected 7'],
  ])('on %s with %j is refused', async (column, options, code, text) => {
    const row = { id: 1, list: [0.5, 1], bytes: [1, 2], json: {}, items: [{ a: 1 }] };
    const { path, writer } = await fragmented([[row]], {
      types: { json: t.json(), bytes: t.vector(2, t.uint8()) },
    });
    await expect(writer.createIndex(column, options)).rejects.toMatchObject({
      code,
      message: expect.stringContaining(text),
    });
    expect(segmentFiles(path)).toEqual([]);
  });

  test('that is aborted or killed leaves the old index, and a cleanup takes what the killed one wrote', async () => {
    const { path, writer } = await indexed([rows(3000)]);
    const [before, stop] = [segmentFiles(path), new AbortController()];
    const options = { kind: 'fullText', positions: true, replace: true };
    const aborted = writer.createIndex('text', {
      ...options,
      signal: stop.signal,
      onProgress: () => stop.abort('stop'),
    });
    await expect(aborted).rejects.toBe('stop');
    expect(segmentFiles(path)).toEqual(before);

    const code = `const writer = await lw.openWriter(args.path);
      await writer.createIndex('text', { ...args.options, onProgress: ({ bytes }) => bytes > 0 && process.kill(process.pid, 'SIGKILL') });`;
    expect(await startScript(code, { path, options }).ended).toMatchObject({ status: 'SIGKILL' });
    expect(segmentFiles(path).length).toBeGreaterThan(before.length);
    await writer.cleanup(everything());
    expect(segmentFiles(path)).toEqual(before);
    await expectSearchable(path);
  });

  test('that races with the same call leaves one index, and still saves its checkpoint', async () => {
    const { path, writer } = await fragmented([rows(100)]);
    const store = stalling(path, () => writer.createIndex('n', { kind: 'btree' }));
    await writerElsewhere(store).createIndex('n', {
      kind: 'btree',
      checkpoint: { name: 'setup', value: '1' },
    });
    expect([await stateOf(path), segmentFiles(path).length]).toEqual([[[0, 1]], 2]);
    expect((await openDataset(path)).checkpoints).toEqual({ setup: '1' });
  });

  test('covers only what other writers have left as it was', async () => {
    const { path, writer } = await fragmented([rows(100), rows(100, 100), rows(100, 200)]);
    const rival = async () => {
      await writer.delete(lt('id', 100));
      await writer.fillColumns(
        { n: t.float64() },
        { reads: [], where: gte('id', 200), recompute: true, run: (all) => all.map(() => ({ n: 7 })) },
      );
      await writer.write(rows(10, 300));
    };
    await writerElsewhere(stalling(path, rival)).createIndex('n', { kind: 'btree' });
    expect(await indicesAt(path)).toMatchObject([{ rowsIndexed: 100, rowsUnindexed: 110 }]);
    await writer.updateIndices();
    expect(await checked(path, "return check_filters(ds, ['n = 7', 'n = 8'])")).toEqual([102, 2]);
  });
});

test('dropIndex drops one of any kind, and a cleanup then removes its files', async () => {
  const { path, writer } = await fragmented([rows(100)]);
  await writer.createIndex('n', { kind: 'btree' });
  await checked(path, "ds.create_scalar_index('id', 'ZONEMAP')");
  await expect(writer.dropIndex('n')).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(await writer.dropIndex('n', { ifExists: true })).toMatchObject({ version: 3 });
  for (const name of ['n_idx', 'id_idx']) await writer.dropIndex(name);
  await writer.cleanup(everything());
  expect([await checked(path, 'return ds.describe_indices()'), segmentFiles(path)]).toEqual([[], []]);
});

describe('writes', () => {
  test('leave a few rows waiting, index more, and merge segments in tiers', async () => {
    const { path, writer } = await indexed([rows(2100)]);
    expect(await writer.write(rows(100, 2100))).toMatchObject({ version: 5, rowsUnindexed: 100 });
    expect(await writer.write(rows(2000, 2200))).toMatchObject({ version: 7, rowsUnindexed: 0 });
    // Segments this small merge at once. Larger ones wait until they are four times as many rows together.
    expect(await stateOf(path)).toEqual(thrice([0, 1]));
    for (const first of [4200, 8400]) await writer.write(rows(4200, first));
    // The vector index has been trained again in between, for its larger number of rows.
    expect(await stateOf(path)).toEqual([
      [0, 3],
      [0, 3],
      [0, 2],
    ]);
    await expectSearchable(path);
    await write(path, rows(4200, 12_600));
    // The indices whose segments have all merged are now listed after it.
    expect(await stateOf(path)).toEqual([
      [0, 3],
      [0, 1],
      [0, 1],
    ]);
    await writer.write(rows(5, 16_800));
    expect(await writer.updateIndices()).toMatchObject({ version: 15, rowsUnindexed: 0 });
    expect(await writer.updateIndices()).toMatchObject({ version: 15 });
    await expectSearchable(path);
  });

  const changed = (all) => all.map(({ id }) => ({ ...rowOf(id + 0.5), id, n: 7, text: 'word7 new' }));
  test.each([
    ['an upsert', (writer) => writer.write(changed(rows(2500, 1000)), { mode: 'upsert', key: 'id' })],
    ['a replace', (writer) => writer.write(changed(rows(2500, 1000)), { mode: 'replace', key: 'id' })],
    [
      'a fill',
      (writer) =>
        writer.fillColumns(
          { n: t.float64(), text: t.string(), vec: t.vector(8) },
          {
            reads: ['id'],
            where: gte('id', 2990),
            recompute: true,
            run: (all) => changed(all).map(({ n, text, vec }) => ({ n, text, vec })),
          },
        ),
    ],
    ['a staged write', async (writer) => writer.commit([await writer.stage(rows(2500, 9000))])],
    [
      'an incremental write',
      async (writer) => {
        const incremental = await writer.openIncremental();
        await incremental.write(rows(2500, 9000));
        return incremental.close();
      },
    ],
  ])('%s keeps them current', async (_, operate) => {
    const { path, writer } = await indexed([rows(3000), rows(5000, 3000)]);
    expect(await operate(writer)).toMatchObject({
      rowsUnindexed: 0,
      version: (await openDataset(path)).version,
    });
    await expectSearchable(path);
  });

  const THEIR_INDICES = `ds.create_scalar_index('n', 'BITMAP'); ds.create_scalar_index('text', 'INVERTED')
ds.create_index('vec', 'IVF_RQ', num_partitions=2)`;
  describe.each(['we', 'pylance'])(
    'that give a fragment new values, of indices that %s built,',
    (builder) => {
      test.each([
        ['and are indexed at once', () => {}, 2100],
        ['and wait for a later write', (writer) => writer.write(rows(2100, 20_000)), 100],
        [
          'and are then compacted',
          async (writer) => (await writer.delete(eq('id', 9001)), writer.compact()),
          100,
        ],
        ['and are then deleted', (writer) => writer.delete(gte('id', 9000)), 100],
      ])('%s, hide the old ones from both clients', async (_, later, count) => {
        const { path, writer } = await (builder === 'we' ? indexed : fragmented)(
          [rows(9000), rows(count, 9000)],
          { maxRowsPerFile: 9000 },
        );
        if (builder === 'pylance') await checked(path, THEIR_INDICES);
        // With every column written again, no trace of the old file is left in the fragment.
        const run = (all) =>
          range(all.length, (at) => ({ ...rowOf(9000.5 + at), id: 9000 + at, n: 500, text: 'fresh' }));
        const types = { id: t.float64(), n: t.float64(), text: t.string(), vec: t.vector(8) };
        await writer.fillColumns(types, {
          reads: [],
          where: gte('id', 9000),
          recompute: true,
          batchSize: count,
          run,
        });
        await later(writer);
        expect((await stateOf(path)).map(([unindexed]) => unindexed)).toEqual(thrice(0));
        await expectSearchable(path);
        const q = [...rowOf(9050).vec];
        const code =
          "return ds.to_table(columns=['id'], nearest={'column': 'vec', 'q': q, 'k': 1, 'nprobes': 9})['id'].to_pylist()";
        const [filtered, counted, found, nearest] = await lancedb(
          `const table = await open(path), ids = async (query) => (await query.toArray()).map((row) => row.id);
return [await ids(table.query().where('n = 7')), await table.countRows('n = 7'), await ids(table.search('word7', 'fts').limit(999)), await ids(table.search(q).limit(1))]`,
          { path, q },
        );
        expect([...filtered, ...found].filter((id) => id >= 9000 && id < 20_000)).toEqual([]);
        expect(counted).toBe(filtered.length);
        expect([...(await checked(path, code, { q })), ...nearest]).not.toContain(9050);
      });
    },
  );

  test('with updateIndices: false leave them alone, and so does compaction', async () => {
    const { path } = await indexed([rows(100), rows(100, 100)]);
    const writer = await openWriter(path, { updateIndices: false });
    expect(await writer.write(rows(3000, 200))).toMatchObject({ version: 6, rowsUnindexed: 3000 });
    expect(await writer.compact()).toMatchObject({ version: 6, fragmentsRemoved: 0 });
    expect(await writer.updateIndices()).toMatchObject({ rowsUnindexed: 0 });
  });

  test("with expectedVersion never give a version that follows another writer's", async () => {
    const { path, writer } = await indexed([rows(100)]);
    const rival = () => writer.delete(eq('id', 1));
    const store = { ...stalling(path, rival, 'put', /^_indices/), capabilities: undefined };
    const result = await writerElsewhere(store).write(rows(3000, 100), { expectedVersion: 4 });
    expect([result.version, result.rowsUnindexed, (await openDataset(path)).version]).toEqual([5, 3000, 6]);
  });

  test('land with a warning if an index is damaged, and verify names its file', async () => {
    const { path } = await indexed([rows(100)]);
    const file = join(
      path,
      '_indices',
      segmentFiles(path).find((name) => name.endsWith('index.idx')),
    );
    truncateSync(file, 100);
    const warnings = await warningsOf(() => write(path, rows(3000, 100)));
    expect(warnings).toMatchObject([{ code: 'LANCEWRIGHT_INDEX', message: expect.stringContaining(file) }]);
    await warningsOf(async () =>
      expect(await stateOf(path)).toEqual([
        [3000, 1],
        [0, 1],
        [0, 1],
      ]),
    );
    const dataset = await openDataset(path);
    expect([await dataset.countRows(), (await dataset.verify()).problems]).toMatchObject([3100, [{ file }]]);
    const writer = await openWriter(path);
    expect(await writer.createIndex('vec', { kind: 'vector', replace: true })).toMatchObject({
      rowsUnindexed: 0,
    });
    await expectSearchable(path);
  });

  test("to a clone extend the source's indices without touching it", async () => {
    const { path } = await indexed([rows(7000)]);
    const [before, clone] = [segmentFiles(path), freshPath()];
    await (await openDataset(path)).cloneTo(clone);
    await write(clone, rows(2100, 7000));
    expect([await stateOf(clone), segmentFiles(path)]).toEqual([thrice([0, 2]), before]);
    await expectSearchable(clone);
  });

  test("to a clone leave its source's index files in baseStats for as long as it needs them", async () => {
    const [{ path }, clone] = [await indexed([rows(100)]), freshPath()];
    await (await openDataset(path)).cloneTo(clone);
    const writer = await openWriter(clone, { updateIndices: false });
    const inSource = async () => (await openDataset(clone)).baseStats()[0].files;
    await writer.write(rows(100), { mode: 'upsert', key: 'id' });
    expect(await inSource()).toBe(segmentFiles(path).length);
    await writer.updateIndices();
    expect(await inSource()).toBe(0);
  });
});

describe('compaction', () => {
  test('keeps the rows indexed in every version, and leaves no deleted value in any file', async () => {
    const secret = (id) => ({ ...rowOf(id), text: `word7 qxzsecret` });
    const fragments = [[secret(-1), ...rows(40)], rows(40, 40), rows(500, 80), [secret(-2)]];
    const { path, writer } = await indexed(fragments, { maxRowsPerFile: 600, compression: 'none' });
    await writer.createIndex('text', { kind: 'bitmap', name: 'exact' });
    const holders = () =>
      filesIn(path).filter((name) => readFileSync(join(path, name)).includes('qxzsecret'));
    expect(holders().some((name) => name.startsWith('_indices'))).toBe(true);
    const { version: first } = await writer.delete(lt('id', 0));
    const { version, fragmentsRemoved } = await writer.compact({ expectedVersion: first });
    expect([version, fragmentsRemoved]).toEqual([first + 2, 2]);
    for (const at of [first + 1, version])
      expect(await stateOf(path, { version: at })).toEqual(range(4, () => [0, 1]));
    await writer.cleanup(everything());
    expect(holders()).toEqual([]);
    await expectSearchable(path);
  });

  test('with no fragment to rewrite still purges the rows of those that were deleted whole', async () => {
    const { path, writer } = await indexed([rows(600), rows(1, 600)], { maxRowsPerFile: 600 });
    const documents = () =>
      checked(path, "return len(read_file(ds, segments(ds, 'text_idx')[0], 'part_0_docs.lance'))");
    await writer.delete(eq('id', 600));
    expect([await documents(), (await writer.compact()).fragmentsRemoved, await documents()]).toEqual([
      601, 0, 600,
    ]);
    await writer.delete(and());
    await writer.compact();
    expect(await checked(path, "return len(ids(ds, filter='n = 7')), scores(ds, 'common')")).toEqual([0, {}]);
    await writer.write(rows(2100));
    expect(await stateOf(path)).toEqual(thrice([0, 1]));
    await expectSearchable(path);
  });

  test('takes in what other writers do meanwhile', async () => {
    const { path, writer } = await indexed([rows(100), rows(100, 100)]);
    const rival = async () => (await writer.write(rows(50, 200)), writer.delete(eq('id', 7)));
    await writerElsewhere({
      ...stalling(path, rival, 'put', /^_indices/),
      capabilities: undefined,
    }).compact();
    const stored = await (await openDataset(path)).scan({ columns: ['id'] }).toArray();
    expect(stored.map(({ id }) => id)).toEqual(range(250, (id) => id).filter((id) => id !== 7));
    await expectSearchable(path);
  });
});

describe('an index that we cannot match', () => {
  test.each([
    ["ds.create_scalar_index('n', 'ZONEMAP')", 'ZoneMap'],
    ["ds.create_scalar_index('text', 'NGRAM')", 'NGram'],
    ["ds.create_scalar_index('text', 'INVERTED', base_tokenizer='icu')", 'fullText'],
    ["ds.create_scalar_index('text', 'INVERTED', block_size=256)", 'fullText'],
    ["ds.create_index('vec', 'IVF_HNSW_SQ', num_partitions=1)", 'vector'],
    ["ds.create_index('vec', 'IVF_RQ', num_partitions=1, num_bits=3)", 'vector'],
    ["ds.create_index('vec', 'IVF_PQ', num_partitions=1, num_sub_vectors=2, num_bits=4)", 'vector'],
  ])('is never extended, and keeps its fragments: %s', async (create, kind) => {
    const { path, writer } = await fragmented([rows(300), rows(300, 300)]);
    await checked(path, create);
    await writer.createIndex('id', { kind: 'btree' });
    expect(await writer.write(rows(2100, 600))).toMatchObject({ rowsUnindexed: 2100 });
    await writer.write(rows(1, 2700));
    expect(await writer.compact()).toMatchObject({ fragmentsRemoved: 2, rowsUnindexed: 2101 });
    expect(await indicesAt(path)).toMatchObject([
      { kind, isMaintained: false, rowsIndexed: 600, segments: 1 },
      { isMaintained: true, rowsUnindexed: 0 },
    ]);
    expect(await checked(path, "return check_filters(ds, ['id >= 590']), ds.count_rows('n = 7')")).toEqual([
      [2111],
      27,
    ]);
  });

  test("beside pylance's fragment reuse index gives up the fragments that get new values, and only those", async () => {
    const { path, writer } = await fragmented(range(4, (at) => rows(100, at * 100)));
    await checked(
      path,
      "ds.create_scalar_index('n', 'BTREE'); ds.optimize.compact_files(target_rows_per_fragment=200, defer_index_remap=True)",
    );
    expect(await indicesAt(path)).toMatchObject([{ isMaintained: false, rowsIndexed: 400 }]);
    const run = (all) => all.map(() => ({ n: 500 }));
    await writer.fillColumns({ n: t.float64() }, { reads: [], where: lt('id', 150), recompute: true, run });
    expect(await indicesAt(path)).toMatchObject([{ rowsIndexed: 200, rowsUnindexed: 200 }]);
    expect(await checked(path, "return check_filters(ds, ['n = 500', 'n = 7'])")).toEqual([150, 2]);
  });

  test('is any on a table with stable row ids, where none can be created either', async () => {
    const path = freshPath();
    await py(
      "lance.write_dataset(pa.table({'id': [0.5]}), path, enable_stable_row_ids=True).create_scalar_index('id', 'BTREE')",
      { path },
    );
    expect(await indicesAt(path)).toMatchObject([{ kind: 'btree', isMaintained: false }]);
    await expect(
      (await openWriter(path)).createIndex('id', { kind: 'bitmap', name: 'b' }),
    ).rejects.toMatchObject({
      code: 'UNSUPPORTED',
      message: expect.stringContaining('stable row ids'),
    });
  });
});

describe('an appender', () => {
  const appendEach = async (appender, commits, size, first) => {
    for (let at = 0; at < commits; at++) await appender.append(rows(size, first + at * size));
  };

  test('keeps fragments and segments few through 5,000 commits, with few rows outside the indices', async () => {
    const { path, writer } = await indexed([rows(4)]);
    const errors = [];
    const appender = await writer.openAppender({ onError: (error) => errors.push(error) });
    await appendEach(appender, 5000, 4, 4);
    await until(async () => (await stateOf(path)).every(([unindexed]) => unindexed < 2048 + 256));
    await expectSearchable(path);
    await appender.close();
    const dataset = await openDataset(path);
    expect([errors, appender.stats().commits, dataset.stats().rows]).toEqual([[], 5000, 20_004]);
    expect(dataset.stats().fragments).toBeLessThan(48);
    for (const { segments, rowsUnindexed } of await dataset.indices())
      expect([segments < 8, rowsUnindexed]).toEqual([true, 0]);
    await expectSearchable(path);
  }, 600_000);

  test('indexes the rows that it replays from a log', async () => {
    const [{ path, writer }, log] = [await indexed([rows(4)]), freshPath()];
    const code = `const appender = await (await lw.openWriter(args.path)).openAppender({ log: args.log, maxDelayMs: 600_000 });
      await appender.append(Array.from({ length: 3000 }, (_, id) => ({ id, n: 1, text: 'a', vec: new Float32Array(8).fill(id) })));
      process.kill(process.pid, 'SIGKILL');`;
    expect(await startScript(code, { path, log }).ended).toMatchObject({ status: 'SIGKILL' });
    await (await writer.openAppender({ log })).close();
    expect(await indicesAt(path)).toMatchObject(thrice({ rowsIndexed: 3004 }));
  });

  test.each([false, true])(
    "does not defeat pylance's index build by merging (other indices: %j)",
    async (hasOthers) => {
      const { path, writer } = await (hasOthers ? indexed : fragmented)(range(10, (at) => rows(10, at * 10)));
      await py('import sys; sys.held = lance.dataset(path)', { path });
      const appender = await writer.openAppender();
      await appendEach(appender, 30, 10, 100);
      await appender.close();
      expect(appender.stats().compactions).toBeGreaterThan(0);
      expect((await (await openDataset(path)).versions()).map(({ operation }) => operation)).toContain(
        'rewrite',
      );
      await py("import sys; sys.held.create_scalar_index('id', 'BTREE')");
      expect(await checked(path, "return len(ids(ds, filter='id < 150'))")).toBe(150);
      expect(await writer.updateIndices()).toMatchObject({ rowsUnindexed: 0 });
      expect(await checked(path, "return check_filters(ds, ['id < 150'])")).toEqual([150]);
    },
  );

  test("makes pylance's stale rebuild of the same index start again, and not mix with its segments", async () => {
    const { path, writer } = await indexed(range(12, (at) => rows(10, at * 10)));
    await py('import sys; sys.held = lance.dataset(path)', { path });
    const appender = await writer.openAppender();
    await appendEach(appender, 5, 10, 120);
    await appender.close();
    await expect(
      py("import sys; sys.held.create_scalar_index('text', 'INVERTED', stem=False, replace=True)"),
    ).rejects.toThrow(/conflict/i);
    await expectSearchable(path);
  });
});
