// MERGE, ON CONFLICT, ALTER TABLE and UPDATE in place.
import { join } from 'node:path';
import { openDataset, t, write } from 'lancewright';
import { byId, filesIn, range, readRows } from '../support/datasets';
import { agreedRows, py, pylanceTypes, withPylance } from '../support/pylance';
import { randomFrom } from '../support/samples';
import { connected, lake, runAll } from '../support/sql';

const SET_UP = [
  'CREATE TABLE stock (id INT PRIMARY KEY, n INT, note VARCHAR)',
  "INSERT INTO stock VALUES (1, 10, 'a'), (2, 20, NULL), (3, NULL, 'c'), (4, 0, 'd')",
  'CREATE TABLE moves (id INT, n INT, note VARCHAR)',
  "INSERT INTO moves VALUES (1, 5, 'x'), (2, -20, 'y'), (3, 1, NULL), (7, 2, 'z'), (8, -1, 'w')",
];
const MERGE = 'MERGE INTO stock s USING moves m ON s.id = m.id';
const DUCKDB = `import duckdb
db = duckdb.connect()
for statement in statements: db.execute(statement)
return [dict(zip(['id', 'n', 'note'], row)) for row in db.execute('SELECT * FROM stock ORDER BY id').fetchall()]`;

test.each([
  `${MERGE} WHEN MATCHED AND s.n + m.n = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET n = s.n + m.n WHEN NOT MATCHED AND m.n > 0 THEN INSERT (id, n) VALUES (m.id, m.n)`,
  `${MERGE} WHEN MATCHED AND m.n < 0 THEN DO NOTHING WHEN MATCHED AND m.n > 2 THEN UPDATE SET n = 1 WHEN MATCHED THEN UPDATE SET note = m.note`,
  `${MERGE} WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE`,
  `${MERGE} WHEN NOT MATCHED BY SOURCE AND s.n = 0 THEN UPDATE SET note = 'unseen'`,
  `${MERGE} WHEN MATCHED THEN DELETE`,
  `${MERGE} WHEN MATCHED THEN UPDATE SET id = s.id + 10 WHEN NOT MATCHED BY SOURCE THEN DELETE`,
  'MERGE INTO stock USING moves ON stock.id = moves.id WHEN NOT MATCHED THEN INSERT VALUES (id, n * 2, upper(note))',
  "MERGE INTO stock USING (VALUES (1, 'v'), (9, 'w')) AS v (id, note) ON stock.id = v.id WHEN MATCHED THEN UPDATE SET note = v.note WHEN NOT MATCHED THEN INSERT (id, note) VALUES (v.id, v.note)",
  'INSERT INTO stock SELECT * FROM moves ON CONFLICT DO NOTHING',
  "INSERT INTO stock VALUES (9, 1, 'first'), (9, 2, 'second'), (1, 0, '') ON CONFLICT (id) DO NOTHING",
  'INSERT INTO stock SELECT * FROM moves ON CONFLICT (id) DO UPDATE SET n = stock.n + excluded.n WHERE excluded.n > 0',
  'INSERT INTO stock (n, id) VALUES (1, 1), (1, 9) ON CONFLICT (id) DO UPDATE SET n = n + 1, note = excluded.note',
])('%s does what DuckDB does, in one commit', async (statement) => {
  const { db, pathOf } = await lake();
  await runAll(db, ...SET_UP);
  expect((await db.execute(statement)).version).toBe(3);
  expect(byId(await agreedRows(pathOf('stock')))).toEqual(
    await py(DUCKDB, { statements: [...SET_UP, statement] }),
  );
});

test('a MERGE may give a row the key of one that it deletes', async () => {
  const { db, pathOf } = await lake();
  await runAll(db, ...SET_UP);
  await db.execute(
    `${MERGE} WHEN MATCHED THEN UPDATE SET id = s.id + 1 WHEN NOT MATCHED BY SOURCE THEN DELETE`,
  );
  expect(byId(await agreedRows(pathOf('stock')))).toMatchObject([
    { id: 2, n: 10 },
    { id: 3, n: 20 },
    { id: 4, note: 'c' },
  ]);
});

test.each([
  [
    'MERGE INTO stock s USING moves m ON s.id = 1 WHEN MATCHED THEN DELETE',
    'INVALID_ARGUMENT',
    'several rows',
  ],
  [`${MERGE} WHEN NOT MATCHED THEN INSERT (id) VALUES (4)`, 'INVALID_VALUE', 'PRIMARY KEY'],
  [`${MERGE} WHEN NOT MATCHED THEN INSERT (n) VALUES (4)`, 'INVALID_VALUE', 'required'],
  [`${MERGE} WHEN MATCHED THEN UPDATE SET n = m.n / 2.0`, 'INVALID_VALUE', /./],
  [`${MERGE} WHEN MATCHED AND random() < 0.5 THEN DELETE`, 'UNSUPPORTED', 'column of the source'],
  [
    "INSERT INTO stock VALUES (1, 1, ''), (1, 2, '') ON CONFLICT (id) DO UPDATE SET n = excluded.n",
    'INVALID_ARGUMENT',
    'several rows',
  ],
  ["INSERT INTO stock VALUES (1, 1, '') ON CONFLICT (n) DO NOTHING", 'INVALID_ARGUMENT', 'MERGE INTO'],
  ["INSERT INTO moves VALUES (1, 1, '') ON CONFLICT (id) DO NOTHING", 'INVALID_ARGUMENT', 'has none'],
  ['ALTER TABLE stock ALTER COLUMN n SET NOT NULL', 'INVALID_VALUE', 'with UPDATE'],
  ['ALTER TABLE stock ALTER COLUMN note SET DATA TYPE INT', 'INVALID_VALUE', 'does not survive'],
  ['ALTER TABLE stock RENAME COLUMN note TO N', 'ALREADY_EXISTS', '"n"'],
  ['ALTER TABLE stock ADD COLUMN N INT', 'ALREADY_EXISTS', '"n"'],
  ['ALTER TABLE stock ADD COLUMN a INT NOT NULL', 'UNSUPPORTED', 'SET NOT NULL'],
  ['ALTER TABLE stock ADD COLUMN "a.b" INT', 'INVALID_ARGUMENT', 'dot'],
  ['ALTER TABLE stock ADD COLUMN a INT, DROP COLUMN n', 'UNSUPPORTED', 'a statement of each'],
  ['ALTER TABLE stock DROP COLUMN id', 'INVALID_ARGUMENT', 'primary key'],
])('%s is refused, and changes nothing', async (statement, code, message) => {
  const { db, folder } = await lake();
  await runAll(db, ...SET_UP);
  const before = filesIn(folder);
  await expect(db.execute(statement)).toFailWith(code, message);
  expect(filesIn(folder)).toEqual(before);
});

test('statements that race to insert one key all count', async () => {
  const { db, folder, pathOf } = await lake();
  await db.execute(SET_UP[0]);
  const statement = 'INSERT INTO stock (id, n) VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = stock.n + 1';
  await Promise.all(range(6, async () => (await connected(folder)).db.execute(statement)));
  expect(await agreedRows(pathOf('stock'))).toEqual([{ id: 1, n: 6, note: null }]);
});

test('a MERGE carries nested values, vectors and JSON along', async () => {
  const schema = t.schema({
    id: t.int32(),
    vec: t.nullable(t.vector(2)),
    user: t.nullable(t.struct({ tags: t.list(t.string()) })),
    body: t.nullable(t.json()),
  });
  const row = (id, tag) => ({ id, vec: Float32Array.of(id, 0.5), user: { tags: [tag] }, body: { tag } });
  const { db, pathOf } = await lake({
    a: { source: [row(1, 'a'), row(2, 'a')], options: { schema } },
    b: { source: [row(2, 'b'), row(3, 'b')], options: { schema } },
  });
  await db.execute`MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN UPDATE SET "user" = b."user" WHEN NOT MATCHED THEN INSERT (id, vec, body) VALUES (b.id, b.vec, b.body)`;
  expect(byId(await readRows(pathOf('a')))).toEqual([
    row(1, 'a'),
    { ...row(2, 'a'), user: { tags: ['b'] } },
    { ...row(3, 'b'), user: null },
  ]);
});

test('ALTER TABLE adds, drops, renames and casts columns', async () => {
  const { db, pathOf } = await lake();
  await runAll(
    db,
    ...SET_UP,
    'ALTER TABLE stock ADD COLUMN price DECIMAL(5, 2), ADD COLUMN IF NOT EXISTS n INT, ADD tags VARCHAR[]',
    'ALTER TABLE stock DROP COLUMN tags, DROP COLUMN IF EXISTS absent',
    'ALTER TABLE stock RENAME COLUMN Note TO label',
    'UPDATE stock SET n = 1 WHERE n IS NULL',
    'ALTER TABLE stock ALTER COLUMN n TYPE BIGINT, ALTER COLUMN n SET NOT NULL',
    'ALTER TABLE stock ALTER COLUMN id SET DATA TYPE BIGINT',
  );
  expect(await pylanceTypes(pathOf('stock'))).toEqual({
    id: 'int64',
    n: 'int64',
    label: 'string',
    price: 'decimal128(5, 2)',
  });
  await expect(db.execute`INSERT INTO stock (id) VALUES (9)`).toFailWith(
    'SCHEMA_MISMATCH',
    'ALTER TABLE ... ALTER COLUMN',
  );
  await runAll(
    db,
    'ALTER TABLE stock ALTER COLUMN n DROP NOT NULL',
    'INSERT INTO stock (id) VALUES (5000000000)',
  );
  expect(byId(await agreedRows(pathOf('stock'))).map(({ n }) => n)).toEqual([10, 20, 1, 0, null]);
});

test('CREATE OR REPLACE gives the table the primary key that it declares, or none', async () => {
  const { db, values } = await lake();
  await runAll(
    db,
    SET_UP[0],
    'CREATE OR REPLACE TABLE stock AS SELECT 1 AS id',
    'INSERT INTO stock VALUES (1)',
  );
  expect(await values('SELECT id FROM stock')).toEqual([1, 1]);
  await db.execute(SET_UP[0].replace('CREATE', 'CREATE OR REPLACE'));
  await expect(db.execute`INSERT INTO stock (id) VALUES (1), (1)`).toFailWith('INVALID_VALUE', 'PRIMARY KEY');
});

describe('on wide rows', () => {
  const rows = range(300, (id) => ({
    id,
    n: id,
    body: Buffer.from(randomFrom(id).bytes(400)).toString('hex'),
  }));

  test('an UPDATE of a small column leaves the others and their indices where they are', async () => {
    const { db, pathOf } = await lake({ docs: { source: rows, options: { maxRowsPerFile: 120 } } });
    const path = pathOf('docs');
    await withPylance(
      path,
      "ds.delete('id = 4'); ds.create_scalar_index('id', 'BTREE'); ds.create_scalar_index('n', 'BTREE')",
    );
    const before = filesIn(join(path, 'data'));
    const result = await db.execute`UPDATE docs SET n = -n WHERE id % 2 = 0`;
    expect([result.rowsWritten, result.bytesWritten < 10_000, filesIn(join(path, 'data')).length]).toEqual([
      149,
      true,
      before.length + 3,
    ]);
    expect(await agreedRows(path)).toEqual(
      rows.filter(({ id }) => id !== 4).map((row) => (row.id % 2 ? row : { ...row, n: -row.n })),
    );
    expect(
      await withPylance(
        path,
        "return [ds.count_rows('n = -2'), ds.stats.index_stats('id_idx')['num_unindexed_rows']]",
      ),
    ).toEqual([1, 0]);
  });

  test('an UPDATE in place starts over if its rows change meanwhile', async () => {
    const { db, pathOf } = await lake({ docs: rows });
    let rival;
    const patches = range(300, (id) => ({ id, n: 1000 }));
    const meddle = async () => (
      await (rival ??= write(pathOf('docs'), patches, { mode: 'upsert', key: 'id', onMatch: 'patch' })),
      1
    );
    db.registerFunction('meddle', { args: [], returns: t.float64(), run: meddle });
    await db.execute`UPDATE docs SET n = n + meddle()`;
    expect([(await openDataset(pathOf('docs'))).stats().fragments, await agreedRows(pathOf('docs'))]).toEqual(
      [1, rows.map((row) => ({ ...row, n: 1001 }))],
    );
  });

  test.each([
    ['UPDATE docs SET n = 0 WHERE id < 200', [], range(200, (id) => id)],
    ["UPDATE docs SET body = '' WHERE id IN (250, 3)", [], [3, 250]],
    [
      'MERGE INTO docs USING (VALUES (900), (7), (8), (250)) v (id) ON docs.id = v.id WHEN MATCHED AND v.id = 8 THEN DELETE WHEN MATCHED THEN UPDATE SET n = 0 WHEN NOT MATCHED THEN INSERT (id) VALUES (v.id)',
      [900],
      [7, 250],
    ],
  ])('%s keeps stable row ids, and feeds its changes', async (statement, inserted, updated) => {
    const { db, pathOf } = await lake();
    await py(
      'lance.write_dataset(pa.Table.from_pylist(rows), path, enable_stable_row_ids=True, max_rows_per_file=120)',
      { path: pathOf('docs'), rows },
    );
    await db.execute(statement);
    const code = `ds.validate(); delta = ds.delta(begin_version=1, end_version=2)
assert all(row['_rowid'] == min(row['id'], 300) for row in ds.to_table(with_row_id=True).to_pylist())
return [sorted(reader.read_all()['id'].to_pylist()) for reader in [delta.get_inserted_rows(), delta.get_updated_rows()]]`;
    expect(await withPylance(pathOf('docs'), code)).toEqual([inserted, updated]);
  });
});
