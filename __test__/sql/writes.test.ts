import { existsSync } from 'node:fs';
import { eq, openDataset, openWriter, t, write } from 'lancewright';
import { byId, filesIn, ids, range, readRows, schemaAt } from '../support/datasets';
import { startScript, until } from '../support/node';
import { agreedRows, pylanceTypes, withPylance } from '../support/pylance';
import { connected, lake, runAll } from '../support/sql';

const versionAt = async (path) => (await openDataset(path)).version;

describe('CREATE TABLE', () => {
  test.each(['sum(o.id)', '1 AS "a`b"', '1 AS _rowid', '1 AS ""'])(
    'refuses the column %s, whose name Lance cannot read, as does every write of a query',
    async (item) => {
      const { db, pathOf, values } = await lake({ orders: ids(2) });
      const query = `SELECT ${item} FROM orders o`;
      for (const text of [`CREATE TABLE k AS ${query}`, `COPY (${query}) TO '${pathOf('k')}'`])
        await expect(db.execute(text)).toFailWith('INVALID_ARGUMENT', 'name it with AS');
      for (const name of ['k', 'orders'])
        await expect(write(pathOf(name), db.query(query), { newColumns: 'add' })).toFailWith(
          'INVALID_ARGUMENT',
          'must be renamed',
        );
      expect([existsSync(pathOf('k')), await values('SELECT * FROM orders')]).toEqual([false, [0, 1]]);
    },
  );

  test('declares types, required columns and a primary key', async () => {
    const { db, pathOf } = await lake();
    await db.execute`CREATE TABLE t (id BIGINT PRIMARY KEY, userName VARCHAR NOT NULL, price DECIMAL(9, 2), at TIMESTAMPTZ(3),
      doc JSON, bytes BLOB, vec FLOAT[2], tags TEXT[], s STRUCT<innerName INT>)`;
    expect(await pylanceTypes(pathOf('t'))).toEqual({
      id: 'int64',
      userName: 'string',
      price: 'decimal128(9, 2)',
      at: 'timestamp[ms, tz=UTC]',
      doc: 'extension<arrow.json>',
      bytes: 'binary',
      vec: 'fixed_size_list<item: float>[2]',
      tags: 'list<item: string>',
      s: 'struct<innerName: int32>',
    });
    expect(
      (await schemaAt(pathOf('t'))).fields.filter(({ type }) => !type.nullable).map(({ name }) => name),
    ).toEqual(['id', 'userName']);
    await db.execute`INSERT INTO t VALUES (1, 'a', 1.5, now(), '{"a":[1]}', X'01', [1, 0.1], ['x'], {innerName: 2})`;
    const [row] = await readRows(pathOf('t'));
    expect(row).toMatchObject({ price: '1.50', doc: { a: [1] }, tags: ['x'], s: { innerName: 2 } });
    expect([...row.vec]).toEqual([1, Math.fround(0.1)]);
    await write(pathOf('t'), [{ ...row, userName: 'b' }], { mode: 'upsert' });
    expect(await readRows(pathOf('t'))).toMatchObject([{ userName: 'b' }]);
  });

  test('AS is one commit, also of no rows', async () => {
    const { db, pathOf } = await lake({ numbers: ids(3) });
    expect(await db.execute`CREATE TABLE doubled AS SELECT id * 2 AS id FROM numbers`).toMatchObject({
      rowsWritten: 3,
      version: 1,
    });
    expect(await agreedRows(pathOf('doubled'))).toEqual([{ id: 0 }, { id: 2 }, { id: 4 }]);
    await db.execute`CREATE TABLE nothing AS SELECT * FROM numbers WHERE false`;
    expect(await pylanceTypes(pathOf('nothing'))).toEqual({ id: 'double' });
    await db.execute`CREATE TABLE typed (n SMALLINT NOT NULL) AS SELECT id FROM numbers`;
    expect(await pylanceTypes(pathOf('typed'))).toEqual({ n: 'int16' });
  });

  test('refuses, keeps or replaces a table that exists', async () => {
    const { db, pathOf, values } = await lake({ numbers: ids(3) });
    await expect(db.execute`CREATE TABLE NUMBERS (a INT)`).toFailWith('ALREADY_EXISTS', '"numbers"');
    await db.execute`CREATE TABLE IF NOT EXISTS numbers AS SELECT 1 AS a`;
    await db.execute`CREATE OR REPLACE TABLE numbers AS SELECT sum(id) AS total FROM numbers`;
    expect(await agreedRows(pathOf('numbers'))).toEqual([{ total: 3 }]);
    expect(await values('SELECT count(*) FROM numbers VERSION AS OF 1')).toEqual([3]);
  });

  test('that fails leaves nothing', async () => {
    const { db, folder } = await lake();
    await expect(
      db.execute`CREATE TABLE t AS SELECT 1 / (20000 - value) AS n FROM generate_series(1, 20000)`,
    ).toFailWith('INVALID_VALUE');
    expect(existsSync(folder)).toBe(false);
  });

  test.each([
    'CREATE TABLE t (a INT DEFAULT 1)',
    'CREATE TABLE t (a INT UNIQUE)',
    'CREATE TABLE t (a INT, CHECK (a > 0))',
    'CREATE TABLE t (a INT) PARTITION BY a',
    'CREATE TEMPORARY TABLE t (a INT)',
    'INSERT INTO numbers VALUES (1) ON DUPLICATE KEY UPDATE id = 2',
    'INSERT INTO numbers VALUES (1) RETURNING id',
    'DELETE FROM numbers LIMIT 1',
    'DROP TABLE numbers CASCADE',
    'ALTER TABLE numbers ADD COLUMN a INT DEFAULT 1',
  ])('does not pass over a clause in %s', async (statement) => {
    const { db } = await lake({ numbers: ids(1) });
    await expect(db.execute(statement)).toFailWith('UNSUPPORTED');
  });
});

describe('INSERT', () => {
  test('of literals into a required column lands, and of a null commits nothing', async () => {
    const { db, pathOf } = await lake();
    await db.execute`CREATE TABLE t (id INT NOT NULL, note TEXT)`;
    expect(await db.execute`INSERT INTO t VALUES (1, 'a'), (2, NULL)`).toMatchObject({
      rowsWritten: 2,
      version: 2,
    });
    const files = filesIn(pathOf('t'));
    await expect(db.execute`INSERT INTO t VALUES (3, 'c'), (NULL, 'd')`).toFailWith(
      'INVALID_VALUE',
      /is null\. Supply a value, or change the stored column with ALTER TABLE/,
      { row: 1, path: ['id'] },
    );
    await expect(db.execute`INSERT INTO t (note) VALUES ('e')`).toFailWith(
      'SCHEMA_MISMATCH',
      'id is required',
    );
    await expect(db.execute`INSERT INTO t VALUES (1)`).toFailWith(
      'SCHEMA_MISMATCH',
      '1 values for 2 columns',
    );
    expect(filesIn(pathOf('t'))).toEqual(files);
    await db.execute`INSERT INTO t (ID) SELECT id + 2 FROM t`;
    await db.execute`INSERT INTO t (note, id) VALUES (${'f'}, ${5}), (DEFAULT, 6)`;
    expect((await agreedRows(pathOf('t'))).map(({ id, note }) => `${id}${note}`)).toEqual([
      '1a',
      '2null',
      '3null',
      '4null',
      '5f',
      '6null',
    ]);
  });

  test.each([
    ['BIGINT', '9007199254740993), (2.0', [9007199254740993n, 2n]],
    ['BIGINT UNSIGNED', '18446744073709551615', [2n ** 64n - 1n]],
    [
      'DECIMAL(38, 2)',
      "123456789012345678901234567890.12), (-0.1), ('7'), (1e2",
      ['123456789012345678901234567890.12', '-0.10', '7.00', '100.00'],
    ],
    [
      'DECIMAL(38, 18)',
      "98765.43::DOUBLE), (+12345678.0123456789), ('1e3'",
      ['98765.430000000000000000', '12345678.012345678900000000', '1000.000000000000000000'],
    ],
    ['BIGINT', '9007199254740993.0', [9007199254740993n]],
    ['REAL', '0.1', [Math.fround(0.1)]],
    ['DOUBLE', "CAST('0.123456789012345678' AS DECIMAL(20, 18))", [Number('0.123456789012345678')]],
    [
      'DATE',
      "'2030-01-02'), (TIMESTAMP '2030-01-03 00:00:00'), ('9999-12-31'",
      ['2030-01-02', '2030-01-03', '9999-12-31'].map((day) => new Date(day)),
    ],
    [
      'TIMESTAMPTZ(3)',
      "'2030-01-02T03:00:00.5+02:00'), (DATE '2030-01-02'",
      [new Date('2030-01-02T01:00:00.5Z'), new Date('2030-01-02')],
    ],
    ['BOOLEAN', "true), ('false'", [true, false]],
  ])('converts to %s what fits exactly', async (type, values, expected) => {
    const { db, pathOf } = await lake();
    await runAll(db, `CREATE TABLE t (v ${type})`, `INSERT INTO t VALUES (${values})`);
    expect((await readRows(pathOf('t'))).map(({ v }) => v)).toEqual(expected);
  });

  test.each([
    ['INT', '1.5'],
    ['INT', '3000000000'],
    ['INT', "'one'"],
    ['INT UNSIGNED', '-1'],
    ['DOUBLE', '9007199254740993'],
    ['REAL', '1e300'],
    ['REAL', "'1e300'"],
    ['BIGINT', '-9223372036854775809'],
    ['DECIMAL(5, 2)', "''"],
    ['DECIMAL(5, 2)', "'-'"],
    ['TIME', "'12345'"],
    ['TIME', "'23:59:60'"],
    ['DECIMAL(5, 2)', '1.234'],
    ['DECIMAL(5, 2)', '1000'],
    ['DECIMAL(5, 2)', '0.1::DOUBLE + 0.2'],
    ['DATE', "'2030-01-02 03:00:00'"],
    ['TIMESTAMP(3)', "'2030-01-02 03:00:00.0001'"],
    ['JSON', "'{oops'"],
    ['FLOAT[2]', '[1, 2, 3]'],
    ['INT[]', '[1.5]'],
  ])('into %s refuses to change %s', async (type, value) => {
    const { db, pathOf } = await lake();
    await db.execute(`CREATE TABLE t (v ${type})`);
    for (const source of [`VALUES (${value})`, `SELECT ${value}`])
      await expect(db.execute(`INSERT INTO t ${source}`)).toFailWith('INVALID_VALUE', /\bv\b/);
    expect(await versionAt(pathOf('t'))).toBe(1);
  });

  test('takes WITH before it', async () => {
    const { db, values } = await lake({ numbers: ids(1) });
    await db.execute`WITH more AS (SELECT 5 AS id) INSERT INTO numbers SELECT * FROM more`;
    expect(await values('SELECT * FROM numbers')).toEqual([0, 5]);
  });

  test('refuses a value of another kind before it runs', async () => {
    const { db } = await lake({ words: [{ word: 'a' }] });
    await expect(db.execute`INSERT INTO words VALUES (1)`).toFailWith('SCHEMA_MISMATCH', 'CAST');
  });

  test('OVERWRITE replaces the rows, and keeps the columns', async () => {
    const { db, pathOf } = await lake();
    await runAll(
      db,
      'CREATE TABLE t (id INT PRIMARY KEY, note TEXT)',
      "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
    );
    const schema = await schemaAt(pathOf('t'));
    await db.execute`INSERT OVERWRITE t (id) SELECT sum(id) FROM t`;
    expect(await agreedRows(pathOf('t'))).toEqual([{ id: 3, note: null }]);
    await db.execute`INSERT OVERWRITE TABLE t SELECT * FROM t WHERE false`;
    expect([await agreedRows(pathOf('t')), await schemaAt(pathOf('t'))]).toEqual([[], schema]);
  });

  test('is not seen in part, and one that fails late or is stopped leaves the table as it was', async () => {
    const { db, pathOf, values } = await lake({ numbers: ids(1) });
    const files = filesIn(pathOf('numbers'));
    const failure = new Error('late');
    for (const ending of ['fails', 'stops', 'lands']) {
      const stop = new AbortController();
      db.registerTable(
        'stream',
        async function* () {
          for (let round = 0; round < 30; round++) {
            yield ids(50_000);
            expect(await values('SELECT count(*) FROM numbers')).toEqual([1]);
          }
          if (ending === 'fails') throw failure;
          if (ending === 'stops') stop.abort(failure);
        },
        { schema: t.schema({ id: t.float64() }) },
      );
      const inserting = db.execute('INSERT INTO numbers SELECT * FROM stream', { signal: stop.signal });
      if (ending === 'lands') expect(await inserting).toMatchObject({ version: 2, rowsWritten: 1_500_000 });
      else {
        await expect(inserting).rejects.toBe(failure);
        expect(filesIn(pathOf('numbers'))).toEqual(files);
      }
    }
  });

  test.each(['INSERT INTO numbers', 'INSERT OVERWRITE numbers', 'CREATE TABLE other AS'])(
    '%s that is killed changes nothing',
    async (start) => {
      const { folder, pathOf, values } = await lake({ numbers: ids(2) });
      const before = filesIn(folder).length;
      const { child, ended } = startScript(
        `await (await require('lancewright/sql').connect(args.folder)).execute(args.statement);`,
        {
          folder,
          statement: `${start} SELECT random() AS id FROM generate_series(1, 100000000000)`,
        },
      );
      await until(() => filesIn(folder).length > before || child.exitCode !== null);
      child.kill('SIGKILL');
      expect((await ended).status).toBe('SIGKILL');
      expect(await agreedRows(pathOf('numbers'))).toEqual(ids(2));
      expect(
        await values('SELECT table_name FROM information_schema.tables WHERE table_schema = $1', ['public']),
      ).toEqual(['numbers']);
    },
  );

  test('does not bring back a table that was dropped meanwhile', async () => {
    const { db, values } = await lake({ numbers: ids(1) });
    db.registerFunction('meddle', {
      args: [],
      returns: t.int32(),
      run: () => db.execute`DROP TABLE numbers`.then(() => 0),
    });
    await expect(db.execute`INSERT INTO numbers SELECT meddle()`).toFailWith('CONFLICT', 'was removed');
    expect(await values('SHOW TABLES')).toEqual([]);
  });
});

describe('DELETE and UPDATE', () => {
  const stock = {
    source: range(100, (id) => ({ id, count: id % 10, note: `n${id}` })),
    options: { maxRowsPerFile: 30 },
  };

  test('take any condition, in one commit each', async () => {
    const { db, pathOf } = await lake({ stock, gone: ids(40) });
    expect(
      await db.execute`DELETE FROM stock WHERE id IN (SELECT id FROM gone) OR upper(note) LIKE 'N9_'`,
    ).toMatchObject({ rowsDeleted: 50, version: 2 });
    expect(
      await db.execute`UPDATE stock s SET count = count + 100, note = NULL WHERE s.count = (SELECT max(count) FROM stock)`,
    ).toMatchObject({
      rowsWritten: 5,
      rowsDeleted: 5,
      version: 3,
    });
    const expected = stock.source
      .slice(40, 90)
      .map((row) => (row.count === 9 ? { ...row, count: 109, note: null } : row));
    expect(byId(await agreedRows(pathOf('stock')))).toEqual(expected);
    expect(
      await withPylance(
        pathOf('stock'),
        'return [type(ds.read_transaction(v).operation).__name__ for v in (2, 3)]',
      ),
    ).toEqual(['Delete', 'Update']);
    expect(await db.execute`UPDATE stock SET count = 0 WHERE id < 0`).toMatchObject({
      rowsWritten: 0,
      version: 3,
    });
    expect(await db.execute`DELETE FROM stock WHERE false`).toMatchObject({ rowsDeleted: 0, version: 3 });
    expect(await db.execute`DELETE FROM stock`).toMatchObject({ rowsDeleted: 50 });
    expect(await agreedRows(pathOf('stock'))).toEqual([]);
  });

  test('join other tables, and refuse a row with two new values', async () => {
    const { db, values } = await lake({
      stock,
      counted: [
        { id: 1, n: 50 },
        { id: 2, n: 60 },
        { id: 2, n: 70 },
      ],
    });
    await expect(db.execute`UPDATE stock SET count = n FROM counted WHERE counted.id = stock.id`).toFailWith(
      'INVALID_ARGUMENT',
      'several rows',
    );
    await db.execute`UPDATE stock SET (count, note) = (n, 'seen') FROM counted c WHERE c.id = stock.id AND n < 70`;
    expect(await values("SELECT count FROM stock WHERE note = 'seen' ORDER BY id")).toEqual([50, 60]);
    expect(await db.execute`DELETE FROM stock USING counted WHERE counted.id = stock.id`).toMatchObject({
      rowsDeleted: 2,
    });
  });

  test('an UPDATE with a value that does not fit changes nothing', async () => {
    const { db, pathOf } = await lake();
    await runAll(db, 'CREATE TABLE t (n TINYINT NOT NULL)', 'INSERT INTO t VALUES (1), (127)');
    await expect(db.execute`UPDATE t SET n = n + 1`).toFailWith('INVALID_VALUE', '128');
    await expect(db.execute`UPDATE t SET n = NULL`).toFailWith('INVALID_VALUE', 'required');
    expect(await versionAt(pathOf('t'))).toBe(2);
  });

  test('UPDATEs of one row at the same time all count', async () => {
    const { folder, pathOf } = await lake({
      counters: [
        { id: 1, n: 0 },
        { id: 2, n: 0 },
      ],
    });
    await Promise.all(
      range(10, async () => (await connected(folder)).db.execute`UPDATE counters SET n = n + 1 WHERE id = 1`),
    );
    expect(byId(await agreedRows(pathOf('counters')))).toEqual([
      { id: 1, n: 10 },
      { id: 2, n: 0 },
    ]);
  });

  test.each([
    ['an append', (writer) => writer.write([{ id: 100, count: 0, note: '' }]), 101],
    ['a compaction', (writer) => writer.compact(), 100],
    ['a delete of the same row', (writer) => writer.delete(eq('id', 5)), 99],
    ['a delete of its neighbour', (writer) => writer.delete(eq('id', 6)), 99],
  ])('an UPDATE that meets %s loses and doubles no row', async (what, rival, count) => {
    const { db, pathOf } = await lake({ stock });
    const writer = await openWriter(pathOf('stock'));
    let racing;
    db.registerFunction('meddle', {
      args: [],
      returns: t.string(),
      run: () => (racing ??= rival(writer)).then(() => 'new'),
    });
    await db.execute`UPDATE stock SET note = meddle() WHERE id = 5`;
    await writer.close();
    const rows = await agreedRows(pathOf('stock'));
    expect(rows).toHaveLength(count);
    expect(rows.filter(({ id }) => id === 5).map(({ note }) => note)).toEqual(
      what.includes('same') ? [] : ['new'],
    );
  });
});

describe('what must not write', () => {
  const writes = (out) => [
    'INSERT INTO numbers VALUES (1)',
    'INSERT OVERWRITE numbers VALUES (1)',
    'UPDATE numbers SET id = 1',
    'DELETE FROM numbers',
    'CREATE TABLE other (a INT)',
    'CREATE OR REPLACE TABLE numbers AS SELECT 1',
    'CREATE VIEW other AS SELECT 1',
    'CREATE SCHEMA other',
    'DROP TABLE numbers',
    'DROP VIEW few',
    'DROP SCHEMA empty',
    `COPY numbers TO '${out}/a.csv'`,
    `COPY numbers TO '${out}/a' (FORMAT LANCE)`,
    'WITH w AS (SELECT 1) INSERT INTO numbers SELECT * FROM w',
  ];

  test.each(['readOnly', 'query'])('%s refuses every write', async (way) => {
    const { db: owner, folder } = await lake({ numbers: ids(2) });
    await runAll(owner, 'CREATE VIEW few AS SELECT * FROM numbers', 'CREATE SCHEMA empty');
    const files = filesIn(folder);
    const { db, values } = await connected(folder, { readOnly: way === 'readOnly' });
    for (const statement of writes(folder))
      await expect(way === 'query' ? db.query(statement).toArray() : db.execute(statement)).toFailWith(
        'INVALID_ARGUMENT',
        /read-only|only reads/,
      );
    expect(filesIn(folder)).toEqual(files);
    await runAll(db, 'CREATE TEMP VIEW mine AS SELECT * FROM few');
    expect(await values('SELECT count(*) FROM mine')).toEqual([2]);
    await db.execute`DROP VIEW mine`;
  });
});
