// Upserts with `onMatch`, `orderBy` and `deleteWhen`, and replaces, from every source and writer.
import { tableFromArrays } from 'apache-arrow';
import fc from 'fast-check';
import { eq, from, gte, openDataset, openWriter, t, write } from 'lancewright';
import {
  byId,
  filesIn,
  fragmented,
  freshPath,
  ids,
  range,
  readRows,
  schemaAt,
  written,
} from '../support/datasets';
import { fileOf, folderOf } from '../support/files';
import { job } from '../support/jobs';
import { merged } from '../support/merge-model';
import { runScript } from '../support/node';
import { agreedRows, withPylance } from '../support/pylance';
import { stalling } from '../support/races';
import { randomFrom, search } from '../support/samples';

const UPSERT = { mode: 'upsert', key: 'id' } as const;
const PATCH = { ...UPSERT, onMatch: 'patch' } as const;
const TYPES = { id: t.int32(), lsn: t.int32(), a: t.string(), b: t.list(t.int32()), body: t.string() };
const BLANK = { id: null, lsn: null, a: null, b: null, body: null };
const ndjson = (rows) => from.ndjson(fileOf(rows.map((row) => JSON.stringify(row)).join('\n'), 'ndjson'));
const halves = (rows) => [rows.slice(0, rows.length >> 1), rows.slice(rows.length >> 1)];
const parts = job('(rows) => rows');

const WAYS = {
  rows: (writer, rows, options) => writer.write(rows, options),
  NDJSON: (writer, rows, options) => writer.write(ndjson(rows), options),
  async incremental(writer, rows, options) {
    const load = await writer.openIncremental(options);
    for (const half of halves(rows)) await load.write(half);
    return load.close();
  },
  async staged(writer, rows, options) {
    const staged = [];
    for (const half of halves(rows))
      staged.push(JSON.parse(JSON.stringify(await writer.stage(half, options))));
    return writer.commit(staged, options);
  },
  async appender(writer, rows, options) {
    await using appender = await writer.openAppender({ ...options, compact: false });
    await appender.append(rows);
  },
  async 'appender with a log'(writer, rows, options) {
    await using appender = await writer.openAppender({ ...options, compact: false, log: freshPath('log') });
    await appender.append(rows);
  },
  parts: (writer, rows, options) => writer.writeParts(halves(rows), parts, options),
};

function eventsOf(random, count, keys) {
  return range(count, () => {
    const event = { id: random.below(keys), lsn: random.below(60) };
    if (random.below(6) === 0) return { ...event, op: 'delete' };
    const maybe = (value) => random.pick([undefined, null, value, value]);
    return { ...event, op: 'set', a: maybe(`a${random.below(999)}`), b: maybe([random.below(9)]) };
  });
}

const storedOf = (random, count) =>
  range(count, (id) => ({
    id,
    lsn: id % 7 ? random.below(40) : null,
    a: `old ${id}`,
    b: [id],
    body: Buffer.from(random.bytes(id % 2 ? 0 : 900)).toString('hex'),
  }));

test.each(Object.keys(WAYS))(
  'every kind of upsert from %s does what its rows would do one by one',
  async (way) => {
    const property = fc.asyncProperty(
      fc.nat(),
      fc.constantFrom('patch', 'replace', 'keep'),
      fc.boolean(),
      fc.boolean(),
      async (seed, onMatch, isOrdered, hasDeletes) => {
        const random = randomFrom(seed);
        let model = storedOf(random, 40);
        const path = await written(model, {
          types: TYPES,
          maxRowsPerFile: 25,
          fsync: false,
          fileVersion: random.pick(['2.0', '2.1', '2.2']),
        });
        const writer = await openWriter(path, { fsync: false, maxRowsPerFile: random.pick([7, 1000]) });
        const options = {
          ...UPSERT,
          onMatch,
          orderBy: isOrdered ? 'lsn' : undefined,
          deleteWhen: hasDeletes ? eq('op', 'delete') : undefined,
        };
        for (const count of [2, 70]) {
          const events = eventsOf(random, count, 50).map(({ op, ...event }) =>
            hasDeletes ? { ...event, op } : event,
          );
          model = merged(model, events, { onMatch, orderBy: options.orderBy, blank: BLANK });
          await WAYS[way](writer, events, options);
          expect(byId(await agreedRows(path))).toEqual(byId(model));
        }
      },
    );
    await fc.assert(property, search(way === 'parts' ? 3 : 12));
  },
);

test.each(['patch', 'replace'])(
  'with onMatch %s, keys beyond the memory limit give the same rows',
  async (onMatch) => {
    const random = randomFrom(5);
    const stored = range(20_000, (id) => ({ ...BLANK, id, lsn: id % 50, a: `old ${id}` }));
    const events = eventsOf(random, 60_000, 30_000);
    const path = await written(stored, { types: TYPES, maxRowsPerFile: 8000 });
    await write(path, events, {
      ...UPSERT,
      onMatch,
      orderBy: 'lsn',
      deleteWhen: eq('op', 'delete'),
      memoryLimit: 1 << 18,
      fsync: false,
    });
    const expected = byId(merged(stored, events, { onMatch, orderBy: 'lsn', blank: BLANK }));
    expect(JSON.stringify(byId(await readRows(path)))).toBe(JSON.stringify(expected));
  },
);

test('a column that `deleteWhen` misspells shows in the error about the real one', async () => {
  const options = { mode: 'upsert', key: 'id', deleteWhen: eq('opp', 'delete') };
  await expect(write(await written(ids(1)), [{ id: 0, op: 'delete' }], options)).toFailWith(
    'INVALID_VALUE',
    'Did you mean "opp"',
  );
});

test('counts what became of each source row', async () => {
  const path = await written(range(4, (id) => ({ id, lsn: 5 })));
  const events = [
    { id: 0, lsn: 6 },
    { id: 1, lsn: 5 },
    { id: 2, lsn: 9, op: 'delete' },
    { id: 8, lsn: 1 },
    { id: 9, lsn: 1, op: 'delete' },
  ];
  const options = {
    ...PATCH,
    orderBy: 'lsn',
    deleteWhen: eq('op', 'delete'),
    checkpoint: { name: 'lsn', value: '9' },
  };
  expect(await write(path, events, options)).toMatchObject({
    version: 2,
    rowsInserted: 1,
    rowsUpdated: 1,
    rowsSkipped: 2,
    rowsDeleted: 2,
  });
  expect(await write(path, events, options)).toMatchObject({ version: 2, duplicate: true });
  expect(await write(path, [{ id: 0, lsn: 1 }], { ...PATCH, orderBy: 'lsn' })).toMatchObject({
    version: 2,
    rowsSkipped: 1,
  });
});

describe('a patch', () => {
  const wide = () =>
    range(300, (id) => ({ id, score: id, body: Buffer.from(randomFrom(id).bytes(500)).toString('hex') }));

  test('rewrites only its column where that is less than moving its rows, and indices stay right', async () => {
    const stored = wide();
    const path = await written(stored);
    await withPylance(
      path,
      "ds.create_scalar_index('score', 'BTREE'); ds.create_scalar_index('id', 'BTREE')",
    );
    const result = await write(
      path,
      range(100, (at) => ({ id: at * 3, score: -1 })),
      PATCH,
    );
    expect(result.bytesWritten).toBeLessThan(10_000);
    expect(await agreedRows(path)).toEqual(stored.map((row) => (row.id % 3 ? row : { ...row, score: -1 })));
    const code =
      "return [ds.count_rows('score = -1'), ds.count_rows('score = 3'), ds.stats.index_stats('id_idx')['num_unindexed_rows']]";
    expect(await withPylance(path, code)).toEqual([100, 0, 0]);

    await write(path, [{ id: 1, body: 'short' }], PATCH);
    expect((await openDataset(path)).stats()).toMatchObject({ fragments: 2, deletedRows: 1 });
  });

  test('keeps the columns that Arrow or a file lacks', async () => {
    const path = await written(range(3, (id) => ({ id, a: 'old', b: 'old' })));
    await write(path, tableFromArrays({ id: [0], a: ['arrow'] }), PATCH);
    await write(path, from.csv(fileOf('id,b\n1,csv\n2,\n')), PATCH);
    expect(byId(await agreedRows(path))).toEqual([
      { id: 0, a: 'arrow', b: 'old' },
      { id: 1, a: 'old', b: 'csv' },
      { id: 2, a: 'old', b: null },
    ]);
  });

  test('need not repeat a required value, but cannot insert a row without one', async () => {
    const path = await written([{ id: 1, name: 'Ada', age: 1 }], {
      schema: t.schema({ id: t.int32(), name: t.string(), age: t.int32() }),
    });
    await write(path, [{ id: 1, age: 2 }], PATCH);
    await expect(
      write(
        path,
        [
          { id: 1, age: 3 },
          { id: 2, age: 3 },
        ],
        PATCH,
      ),
    ).toFailWith('INVALID_VALUE', 'alterColumn', { row: 1, path: ['name'] });
    await expect(write(path, [{ id: 1, name: null }], PATCH)).toFailWith('INVALID_VALUE', 'required');
    expect(await agreedRows(path)).toEqual([{ id: 1, name: 'Ada', age: 2 }]);
  });

  test.each([
    [
      'a patch of another column',
      (path) =>
        write(
          path,
          range(100, (id) => ({ id, body: 'rival' })),
          PATCH,
        ),
      'rival',
    ],
    [
      'a patch of the same column',
      (path) =>
        write(
          path,
          range(300, (id) => ({ id, score: 7 })),
          PATCH,
        ),
      undefined,
    ],
    ['a compaction', async (path) => (await openWriter(path)).compact(), undefined],
  ])('that loses a race to %s acts as if it ran afterwards', async (_, rival, body) => {
    const stored = wide();
    const path = await written(stored, { maxRowsPerFile: 200 });
    await write(
      stalling(path, () => rival(path)),
      range(100, (id) => ({ id, score: -1 })),
      PATCH,
    );
    expect(byId(await agreedRows(path)).slice(0, 100)).toEqual(
      stored.slice(0, 100).map((row) => ({ ...row, score: -1, body: body ?? row.body })),
    );
  });
});

test("without onMatch, a declared schema replaces its own columns and keeps the dataset's others", async () => {
  const path = await written([{ id: 1, name: 'Ada', note: 'old', vector: [1, 2] }]);
  const schema = t.schema({ id: t.float64(), name: t.string(), note: t.nullable(t.string()) });
  await write(path, [{ id: 1, name: 'Bo' }], { ...UPSERT, schema });
  expect(await agreedRows(path)).toEqual([{ id: 1, name: 'Bo', note: null, vector: [1, 2] }]);
});

describe('a replace', () => {
  const chunks = (doc, count, text) => range(count, (part) => ({ doc, part, text }));

  test('by key swaps all rows of each key in one commit, and makes no primary key', async () => {
    const path = await written([...chunks('a', 3, 'old'), ...chunks('b', 2, 'old')], {
      mode: 'replace',
      key: 'doc',
    });
    const result = await write(path, [...chunks('a', 2, 'new'), ...chunks('c', 1, 'new')], {
      mode: 'replace',
      key: 'doc',
    });
    expect(result).toMatchObject({ version: 2, rowsDeleted: 3, rowsInserted: 3 });
    expect(await agreedRows(path)).toEqual([
      ...chunks('b', 2, 'old'),
      ...chunks('a', 2, 'new'),
      ...chunks('c', 1, 'new'),
    ]);
    await expect(write(path, chunks('a', 1, ''), { mode: 'upsert' })).toFailWith(
      'INVALID_ARGUMENT',
      'needs the option key',
    );
  });

  test('by predicate refuses a row outside it, and without rows only deletes', async () => {
    const { path, writer } = await fragmented([ids(6)]);
    const options = { mode: 'replace', where: gte('id', 4) } as const;
    for (const source of [[{ id: 9 }, { id: 1 }], from.csv(fileOf('id\n9\n1\n')), [{ id: 9 }, { id: null }]])
      await expect(writer.write(source, options)).toFailWith('INVALID_VALUE', 'outside the rows', { row: 1 });
    expect(await writer.write([{ id: 9 }, { id: 1 }], { ...options, maxBadRows: 1 })).toMatchObject({
      version: 2,
      rowsDeleted: 2,
      rowsRejected: 1,
    });
    expect(await agreedRows(path)).toEqual([...ids(4), { id: 9 }]);
    await writer.write([], options);
    expect(await agreedRows(path)).toEqual(ids(4));
  });
});

describe('an upserting appender', () => {
  test("makes no second row of a client's retry, and refuses a row alone", async () => {
    const { path, writer } = await fragmented([[{ id: 0, value: 'old' }]]);
    const appender = await writer.openAppender(UPSERT);
    const rows = [{ id: 1, value: 'a' }, { id: 0 }, { id: null }, { id: 1, value: 'a' }];
    const outcomes = await Promise.allSettled(rows.map(async (row) => appender.append(row)));
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([
      undefined,
      'SCHEMA_MISMATCH',
      'INVALID_VALUE',
      undefined,
    ]);
    await appender.append({ id: 1, value: 'a' });
    await writer.close();
    expect(await agreedRows(path)).toEqual([
      { id: 0, value: 'old' },
      { id: 1, value: 'a' },
    ]);
  });

  test('replays its log as patches after a kill, and refuses to replay it as anything else', async () => {
    const [path, log] = [await written([{ id: 0, a: 'old', b: 'old' }]), freshPath('log')];
    const script = `const appender = await (await lw.openWriter(args.path)).openAppender({ ...args.options, maxDelayMs: 1e6 });
      await appender.append({ id: 0, a: 'new' }); process.kill(process.pid, 'SIGKILL');`;
    expect((await runScript(script, { path, options: { ...PATCH, log } })).status).toBe('SIGKILL');
    const writer = await openWriter(path);
    await expect(writer.openAppender({ log })).toFailWith('INVALID_ARGUMENT', 'log');
    await writer.openAppender({ ...PATCH, log });
    await writer.close();
    expect(await agreedRows(path)).toEqual([{ id: 0, a: 'new', b: 'old' }]);
  });
});

test('an overwrite keeps the primary key while it has its columns, unless told otherwise', async () => {
  const path = await written(ids(1), { key: 'id' });
  const keyOf = () =>
    withPylance(path, 'return [f.name() for f in ds.lance_schema.unenforced_primary_key()]');
  await write(path, [{ more: 1, id: 5 }], { mode: 'overwrite' });
  expect(await keyOf()).toEqual(['id']);
  await expect(write(path, [{ id: 1 }, { id: null }], { mode: 'overwrite' })).toFailWith(
    'INVALID_VALUE',
    'key: []',
  );
  await write(path, ids(1), { mode: 'overwrite', key: [] });
  expect([await keyOf(), (await schemaAt(path)).fields[0].type.nullable]).toEqual([[], true]);
});

test('options that do not go together are refused before any work', async () => {
  const path = await written([{ id: 1, tags: ['a'] }]);
  const before = filesIn(path);
  for (const [options, message] of [
    [{ onMatch: 'patch' }, "without mode: 'upsert'"],
    [{ ...UPSERT, where: eq('id', 1) }, "without mode: 'replace'"],
    [{ mode: 'replace' }, 'either key or where'],
    [{ ...UPSERT, orderBy: 'lsn' }, 'no column "lsn"'],
    [{ ...UPSERT, orderBy: 'tags' }, 'ordered by'],
    [{ mode: 'replace', where: eq('day', 1) }, 'no column day'],
  ] as const)
    await expect(write(path, ids(1), options)).toFailWith('INVALID_ARGUMENT', message);
  expect(filesIn(path)).toEqual(before);
});

test('each of several CSV files keeps the columns that it lacks, and sets those of its folder', async () => {
  const path = await written(range(3, (id) => ({ id, a: 'a', b: 'b', day: 'old' })));
  const folder = folderOf({ 'day=mon/1.csv': 'id,a\n0,A\n', 'day=tue/2.csv': 'id,b\n1,B\n' });
  await expect(write(path, from.csv(folder), UPSERT)).toFailWith('SCHEMA_MISMATCH', 'lacks');
  await write(path, from.csv(folder), PATCH);
  expect(byId(await agreedRows(path)).map((row) => Object.values(row).join())).toEqual([
    '0,A,b,mon',
    '1,a,B,tue',
    '2,a,b,old',
  ]);
});

test('in file version 2.0, patches and deletes need no struct, but an inserted row does', async () => {
  const path = await written(
    range(2, (id) => ({ id, n: 1, s: { a: 1 } })),
    { fileVersion: '2.0' },
  );
  await write(path, [{ id: 0, n: 2 }], PATCH);
  await write(
    path,
    [
      { id: 1, op: 'd' },
      { id: 2, n: 3, s: { a: 3 } },
    ],
    { ...UPSERT, deleteWhen: eq('op', 'd') },
  );
  await expect(write(path, [{ id: 5, n: 2 }], PATCH)).toFailWith('SCHEMA_MISMATCH', 's would be null');
  expect(byId(await agreedRows(path))).toEqual([
    { id: 0, n: 2, s: { a: 1 } },
    { id: 2, n: 3, s: { a: 3 } },
  ]);
  expect(
    await withPylance(
      path,
      'return list({file.file_minor_version for part in ds.get_fragments() for file in part.data_files()})',
    ),
  ).toEqual([0]);
});
