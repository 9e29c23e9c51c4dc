import { write } from 'lancewright';
import { range } from '../support/datasets';
import { fileOf } from '../support/files';
import { agreedRows } from '../support/pylance';
import { connected, lake, runAll } from '../support/sql';

const ROWS = [
  { id: 1, note: 'a' },
  { id: 2, note: 'b' },
];

async function keyed() {
  const catalog = await lake();
  await runAll(
    catalog.db,
    'CREATE TABLE t (id INT PRIMARY KEY, note TEXT)',
    "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
  );
  return catalog;
}

describe('a PRIMARY KEY', () => {
  test.each([
    "INSERT INTO t VALUES (3, 'c'), (1, 'd')",
    "INSERT INTO t VALUES (3, 'c'), (3, 'd')",
    "INSERT OVERWRITE t VALUES (3, 'c'), (3, 'd')",
    'UPDATE t SET id = 2 WHERE id = 1',
    'UPDATE t SET id = 5',
    "CREATE OR REPLACE TABLE t (id INT PRIMARY KEY, note TEXT) AS VALUES (1, 'c'), (1, 'd')",
    "COPY t FROM '<file>' (FORMAT CSV)",
    "COPY t TO '<table>' (APPEND)",
  ])('refuses %s', async (statement) => {
    const { db, pathOf } = await keyed();
    const text = statement.replace('<file>', fileOf('id,note\n2,c\n')).replace('<table>', pathOf('t'));
    await expect(db.execute(text)).toFailWith('INVALID_VALUE', 'PRIMARY KEY ("id")');
    expect(await agreedRows(pathOf('t'))).toEqual(ROWS);
  });

  test('is checked at the end of a statement, and frees the keys of rows that are gone', async () => {
    const { db, pathOf } = await keyed();
    await runAll(
      db,
      'UPDATE t SET id = 3 - id',
      'DELETE FROM t WHERE id = 1',
      "INSERT INTO t VALUES (1, 'c')",
    );
    expect(await agreedRows(pathOf('t'))).toEqual([
      { id: 2, note: 'a' },
      { id: 1, note: 'c' },
    ]);
  });

  test('of several columns holds for their combination', async () => {
    const { db } = await lake();
    await runAll(
      db,
      'CREATE TABLE t (a INT, b TEXT, PRIMARY KEY (a, b))',
      "INSERT INTO t VALUES (1, 'x'), (1, 'y'), (2, 'x')",
    );
    await expect(db.execute`INSERT INTO t VALUES (1, 'y')`).toFailWith('INVALID_VALUE', '("a", "b")');
  });

  test('lets one of several connections insert a key', async () => {
    const { folder, pathOf } = await keyed();
    const connections = await Promise.all(range(6, () => connected(folder)));
    const outcomes = await Promise.allSettled(
      connections.map(({ db }) => db.execute`INSERT INTO t VALUES (3, 'c')`),
    );
    expect(outcomes.map((outcome) => outcome['reason']?.code ?? 'stored').toSorted()).toEqual([
      ...range(5, () => 'INVALID_VALUE'),
      'stored',
    ]);
    expect(await agreedRows(pathOf('t'))).toHaveLength(3);
  });

  test('that an append has broken does not stop an UPDATE of other columns', async () => {
    const { db, pathOf } = await keyed();
    await write(pathOf('t'), ROWS);
    expect(await db.execute`UPDATE t SET note = 'z'`).toMatchObject({ rowsWritten: 4 });
  });
});

test('TRUNCATE removes every row, and keeps the columns and the key', async () => {
  const { db, pathOf } = await keyed();
  expect(await db.execute`TRUNCATE TABLE t`).toMatchObject({ rowsDeleted: 2 });
  expect(await agreedRows(pathOf('t'))).toEqual([]);
  await expect(db.execute`INSERT INTO t VALUES (1, 'a'), (1, 'b')`).toFailWith(
    'INVALID_VALUE',
    'PRIMARY KEY',
  );
});
