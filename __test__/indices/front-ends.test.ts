// Indices at the shell, in SQL, and in the example.
import { readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fragmented, freshPath, range, written } from '../support/datasets';
import { fileOf } from '../support/files';
import { checked, indicesAt } from '../support/indices';
import { project } from '../support/jobs';
import { root, runNode } from '../support/node';
import { setting } from '../support/pylance';
import { lake } from '../support/sql';

const rows = (count) =>
  range(count, (id) => ({
    id,
    Text: `word${id % 9}`,
    at: { zip: id % 5 },
    list: [1, 2],
    vec: Float32Array.of(id, 1),
  }));

const lancewright = (...args) => runNode([join(root, 'dist/cli/main.js'), ...args]);

test('the command creates, lists, updates and drops indices, and an import keeps them current', async () => {
  const path = await written(range(50, (id) => ({ id: BigInt(id), text: 'Häuser' })));
  const created = await lancewright(
    'index',
    'create',
    path,
    'text',
    '--kind',
    'fullText',
    '--language',
    'german',
    '--no-stem',
  );
  expect(created).toMatchObject({
    status: 0,
    stdout: '',
    stderr: expect.stringMatching(/^text is indexed.*version 2/),
  });
  await lancewright('index', 'create', path, 'id', '--kind', 'btree', '--name', 'by id');
  const csv = fileOf(`id,text\n${range(2100, (id) => `${id},x\n`).join('')}`);
  await lancewright('import', csv, path);
  expect(await lancewright('import', csv, path, '--no-update-indices')).toMatchObject({ status: 0 });

  expect(JSON.parse((await lancewright('index', 'list', path, '--json')).stdout)).toMatchObject([
    {
      name: 'text_idx',
      options: { language: 'german', stem: false, removeStopWords: true },
      rowsIndexed: 2150,
    },
    { name: 'by id', rowsUnindexed: 2100 },
  ]);
  expect((await lancewright('info', path)).stdout).toMatch(
    /by id +│ id +│ btree +│ 2,150 +│ 2,100 +│ 1 +│ yes/,
  );
  expect((await lancewright('index', 'update', path)).stderr).toBe('Every row is indexed: version 7.\n');
  expect(await checked(path, "return check_filters(ds, ['id = 7'])")).toEqual([3]);
  expect(await lancewright('index', 'drop', path, 'by id')).toMatchObject({ status: 0 });
  expect(await indicesAt(path)).toMatchObject([{ name: 'text_idx' }]);
});

test.each([
  [['create', 'id', '--kind', 'bitmap'], 1, 'Pass --replace, or give this one another --name.'],
  [['create', 'id', '--kind', 'fullText', '--name', 'x'], 1, 'Use --kind btree.'],
  [['create', 'id', '--kind', 'btree', '--metric', 'dot'], 2, 'unknown option --metric'],
  [['create', 'id'], 2, '--kind'],
  [['drop', 'id_ix'], 1, 'Did you mean "id_idx"?'],
])('lancewright index %j is refused', async ([verb, ...args], status, text) => {
  const { path, writer } = await fragmented([rows(5)]);
  await writer.createIndex('id', { kind: 'btree' });
  expect(await lancewright('index', verb, path, ...args)).toMatchObject({
    status,
    stderr: expect.stringContaining(text),
  });
});

test('SQL creates and drops indices, and its statements keep them current', async () => {
  const { db, pathOf } = await lake({ t: rows(2100) });
  expect(await db.execute('CREATE INDEX ON t (id)')).toMatchObject({ version: 2 });
  await db.execute(
    "CREATE INDEX words ON t USING FULLTEXT (text) WITH (positions = true, language = 'French')",
  );
  await db.execute('CREATE INDEX "Zip code" ON t (at.zip) USING bitmap');
  await db.execute("CREATE INDEX ON t USING vector (vec) WITH (metric = 'dot', partitions = 2)");
  expect(await db.execute('CREATE INDEX IF NOT EXISTS WORDS ON t (id)')).not.toHaveProperty('version');
  await db.execute('INSERT INTO t SELECT * FROM t');
  await db.execute('UPDATE t SET id = id + 1');
  await db.execute('DROP INDEX IF EXISTS none ON t');
  expect(await indicesAt(pathOf('t'))).toEqual(
    expect.arrayContaining(
      [
        { name: 'id_idx', kind: 'btree' },
        {
          name: 'words',
          column: 'Text',
          options: expect.objectContaining({ positions: true, language: 'french' }),
        },
        { name: 'Zip code', column: 'at.zip', kind: 'bitmap' },
        { name: 'vec_idx', options: { metric: 'dot', partitions: 2 } },
      ].map((index) => expect.objectContaining({ ...index, rowsIndexed: 4200 })),
    ),
  );
  expect(
    await checked(pathOf('t'), "return check_filters(ds, ['id = 0', 'id = 2100', 'at.zip = 1'])"),
  ).toEqual([0, 2, 840]);
  await db.execute('DROP INDEX Words ON t');
  expect(await indicesAt(pathOf('t'))).toHaveLength(3);
});

test.each([
  ['CREATE INDEX ON t (id)', 'ALREADY_EXISTS', 'add IF NOT EXISTS'],
  ['CREATE UNIQUE INDEX u ON t (id)', 'UNSUPPORTED', 'UNIQUE'],
  ['CREATE INDEX u ON t (id, text)', 'UNSUPPORTED', 'several columns'],
  ['CREATE INDEX u ON t (id) WHERE id > 1', 'UNSUPPORTED', 'partial'],
  ['CREATE INDEX u ON t ((id + 1))', 'UNSUPPORTED', 'expression'],
  ['CREATE INDEX u ON t USING hnsw (vec)', 'INVALID_ARGUMENT', 'no index method "hnsw"'],
  ["CREATE INDEX u ON t USING vector (vec) WITH (metric = 'l1')", 'INVALID_ARGUMENT', "metric must be 'l2'"],
  ['CREATE INDEX u ON t (id) WITH (bits = 1)', 'INVALID_ARGUMENT', 'no option "bits"'],
  ['CREATE INDEX u ON t USING vector (list)', 'SCHEMA_MISMATCH', 'ALTER TABLE ... ALTER COLUMN'],
  ['CREATE INDEX u ON t (vec)', 'SCHEMA_MISMATCH', 'USING VECTOR'],
  ['DROP INDEX id_idx', 'INVALID_ARGUMENT', 'DROP INDEX name ON table'],
  ['DROP INDEX none ON t', 'NOT_FOUND', 'no index "none"'],
])('%s is refused', async (statement, code, text) => {
  const { db } = await lake({ t: rows(5) });
  await db.execute('CREATE INDEX ON t (id)');
  await expect(db.execute(statement)).rejects.toMatchObject({ code, message: expect.stringContaining(text) });
});

test('a read-only connection changes no index', async () => {
  const { db } = await lake({ t: rows(5) }, { readOnly: true });
  for (const statement of ['CREATE INDEX ON t (id)', 'DROP INDEX id_idx ON t'])
    await expect(db.execute(statement)).rejects.toThrow(/read-only/i);
});

test('the retrieval example finds the new chunks of a document in every way, also when it is run again', async () => {
  const folder = freshPath('lake');
  const names = ['retrieval.mjs', 'embeddings/model.mjs'];
  const files = Object.fromEntries(names.map((name) => [name, readFileSync(join(root, 'examples', name))]));
  const cwd = dirname(project(files));
  symlinkSync(join(setting('TEST_LANCEDB'), 'node_modules/@lancedb'), join(cwd, 'node_modules/@lancedb'));
  const argv = ['retrieval.mjs', folder, 'how do bees find flowers'];
  const found = ['words', 'vector', 'newer', 'filter'].map(
    (way) => `By ${way}: Bees find flowers by colour and scent.`,
  );
  for (const _ of range(2, String))
    expect(await runNode(argv, { cwd })).toEqual({
      status: 0,
      stdout: found.join('\n'),
      stderr: '',
    });
  expect((await indicesAt(join(folder, 'chunks.lance'))).map(({ rowsIndexed }) => rowsIndexed)).toEqual(
    range(4, () => 6002),
  );
});
