import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { from, t } from 'lancewright';
import { byId, filesIn, freshPath, ids, range, roundTrip } from '../support/datasets';
import { fileOf, folderOf } from '../support/files';
import { runScript } from '../support/node';
import { agreedRows, py } from '../support/pylance';
import { config, faultyS3, freshUrl, openUploads } from '../support/s3';
import { connected, lake } from '../support/sql';

const sales = range(6, (id) => ({
  id,
  region: ['north', 'south'][id % 2],
  note: id === 0 ? null : `a,"${id}"`,
}));

const duckDb = (query, path) =>
  py('import duckdb\nreturn duckdb.connect().sql(query, params=[path]).to_arrow_table().to_pylist()', {
    query,
    path,
  });

test('COPY and INSERT refuse to put a formula into CSV, until their option says what to do', async () => {
  const { db } = await lake({ notes: [{ s: '=1+1' }] });
  const [file, folder] = [freshPath('csv'), `${freshPath('out')}/`];
  await expect(db.execute('COPY notes TO $1', [file])).toFailWith('INVALID_VALUE', "ESCAPE_FORMULAS 'true'");
  await db.execute("COPY notes TO $1 (ESCAPE_FORMULAS 'true')", [file]);
  expect(readFileSync(file, 'utf8')).toBe('s\n"\'=1+1"\n');

  const create = (name, options) =>
    db.execute(`CREATE EXTERNAL TABLE ${name} (s TEXT) STORED AS CSV LOCATION '${folder}' ${options}`);
  const advice = "OPTIONS (escape_formulas 'false')";
  await create('strict', '');
  await expect(db.execute('INSERT INTO strict SELECT * FROM notes')).toFailWith('INVALID_VALUE', advice);
  await create('plain', advice);
  await db.execute('INSERT INTO plain SELECT * FROM notes');
  expect(await db.query('SELECT * FROM plain').toArray()).toEqual([{ s: '=1+1' }]);
});

test('COPY writes a workbook, which an external table reads', async () => {
  const [{ db, rows }, file] = [await lake({ sales }), freshPath('xlsx')];
  await db.execute("COPY sales TO $1 (FORMAT XLSX, SHEET 'Sales')", [file]);
  await db.execute(`CREATE EXTERNAL TABLE book STORED AS XLSX LOCATION '${file}' OPTIONS (sheet 'Sales')`);
  expect(await rows('SELECT * FROM book')).toEqual(sales);
});

describe('COPY', () => {
  test.each([
    ['out.parquet', '', 'read_parquet(?)'],
    ['out.csv', '', 'read_csv(?)'],
    ['out.json', '', 'read_ndjson(?)'],
    ['out.csv.gz', '', 'read_csv(?)'],
    [
      'out.bin',
      "STORED AS PARQUET OPTIONS ('format.compression' 'zstd(3)', 'max_row_group_size' 2)",
      'read_parquet(?)',
    ],
    ['out', '(FORMAT PARQUET, COMPRESSION snappy, ROW_GROUP_SIZE 2)', 'read_parquet(?)'],
    ['out', "WITH (FORMAT CSV, HEADER, DELIMITER '|', NULL 'NA')", "read_csv(?, delim='|', nullstr='NA')"],
  ])('to %s %s is read by DuckDB', async (name, clauses, reader) => {
    const { db } = await lake({ sales });
    const path = join(freshPath('out'), name);
    expect(await db.execute(`COPY sales TO $1 ${clauses}`, [path])).toMatchObject({
      rowsWritten: 6,
      filesWritten: 1,
      files: [path],
    });
    expect(await duckDb(`SELECT * FROM ${reader}`, path)).toEqual(sales);
  });

  test.each([
    'STORED AS PARQUET PARTITIONED BY (REGION)',
    '(FORMAT PARQUET, PARTITION_BY (region))',
    '(PARTITION_BY region)',
  ])('%s makes a folder for each value', async (clauses) => {
    const { db } = await lake({ sales });
    const path = freshPath('out');
    await db.execute(`COPY (SELECT * FROM sales) TO $1 ${clauses}`, [path]);
    expect(readdirSync(path)).toEqual(['region=north', 'region=south']);
    expect(
      await duckDb('SELECT * FROM read_parquet(?, hive_partitioning=true) ORDER BY id', `${path}/*/*`),
    ).toEqual(sales);
    await expect(db.execute(`COPY sales TO $1 ${clauses}`, [path])).toFailWith('ALREADY_EXISTS');
    await db.execute`COPY sales TO ${path} (PARTITION_BY (region), APPEND)`;
    expect(filesIn(path)).toHaveLength(4);
  });

  test("takes a name without an extension for a folder in DataFusion's spelling", async () => {
    const { db } = await lake({ sales });
    const path = join(freshPath('out'), 'all');
    await db.execute`COPY sales (id) TO ${path} STORED AS CSV OPTIONS (format.has_header false)`;
    expect(
      readFileSync(join(path, readdirSync(path)[0]), 'utf8')
        .trim()
        .split('\n')
        .map(Number),
    ).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test('to Lance makes a dataset, and changes one only if told to', async () => {
    const { db } = await lake({ sales });
    const path = freshPath();
    expect(await db.execute`COPY sales TO ${path}`).toMatchObject({ rowsWritten: 6, version: 1 });
    await expect(db.execute`COPY sales TO ${path} STORED AS LANCE`).toFailWith('ALREADY_EXISTS');
    await db.execute`COPY sales TO ${path} (APPEND, COMPRESSION small)`;
    expect(await agreedRows(path)).toEqual([...sales, ...sales]);
    await db.execute`COPY (SELECT 1 AS one) TO ${path} (FORMAT LANCE, OVERWRITE)`;
    expect(await agreedRows(path)).toEqual([{ one: 1 }]);
  });

  test('keeps the keys null and 0 apart', async () => {
    const { db } = await lake();
    const path = freshPath('out');
    await db.execute`COPY (SELECT * FROM (VALUES (1, NULL), (2, 0)) t(id, k)) TO ${path} (FORMAT PARQUET, PARTITION_BY (k))`;
    expect(readdirSync(path)).toEqual(['k=0', 'k=__HIVE_DEFAULT_PARTITION__']);
    expect(byId(await roundTrip(from.parquet(path)))).toEqual([
      { id: 1n, k: null },
      { id: 2n, k: 0n },
    ]);
  });

  test('makes one path segment of any value, which reads back the same', async () => {
    const odd = ['a/b', 'a b', '100%', '%2F', 'a=b', '..', '../..', '', null, '.', 'a\\b'].map((k, id) => ({
      id,
      k,
    }));
    const { db, rows } = await lake({ odd });
    const parent = freshPath('out');
    await db.execute`COPY odd TO ${join(parent, 'in')} (FORMAT PARQUET, PARTITION_BY (k))`;
    expect(filesIn(parent).map((file) => /^in\/k=[^/]*\/[^/]+$/.test(file))).toEqual(odd.map(() => true));
    await db.execute`CREATE EXTERNAL TABLE back STORED AS PARQUET LOCATION ${join(parent, 'in')}`;
    expect(await rows('SELECT * FROM back ORDER BY id')).toEqual(odd);
  });

  test('of 20,000 keys keeps few files open', async () => {
    const path = freshPath('out');
    const { stdout, stderr } = await runScript(
      `require('node:child_process').execFileSync('prlimit', ['--pid', String(process.pid), '--nofile=128:128']);
       const db = await require('lancewright/sql').connect(args.path, { storage: (uri) => lw.localStore(uri, { fsync: false }) });
       const copy = 'COPY (SELECT value AS id, value % 20000 AS k FROM generate_series(1, 40000)) TO $1 (FORMAT CSV, PARTITION_BY (k))';
       console.log((await db.execute(copy, [args.path])).filesWritten);`,
      { path },
    );
    expect([stdout, stderr, readdirSync(path).length]).toEqual(['20000', '', 20_000]);
  });

  test.each([
    ['out.parquet', '', 'read_parquet(?)'],
    ['out.csv', '', 'read_csv(?)'],
    ['out', '(FORMAT PARQUET, PARTITION_BY (region))', "read_parquet(? || '/**')"],
  ])('of no rows to %s %s has the columns', async (name, clauses, reader) => {
    const { db } = await lake({ sales });
    const path = join(freshPath('out'), name);
    await db.execute(`COPY (SELECT * FROM sales WHERE id < 0) TO $1 ${clauses}`, [path]);
    expect(
      (await duckDb(`DESCRIBE SELECT * FROM ${reader}`, path)).map((column) => column.column_name),
    ).toEqual(['id', 'region', 'note']);
  });

  const LATE =
    "(SELECT value AS id, value % 3 AS k, repeat('x', 50) AS text, 1 / (400000 - value) AS n FROM generate_series(1, 400000))";

  test.each([
    '/out.csv',
    '/out.lance',
    '/out (FORMAT CSV, MAX_ROWS_PER_FILE 50000)',
    '/out (FORMAT PARQUET, PARTITION_BY (k))',
  ])('that fails late leaves nothing at %s', async (target) => {
    const { db } = await lake({}, { s3: config });
    const [name, ...clauses] = target.split(' ');
    const [folder, url] = [freshPath('out'), freshUrl()];
    for (const place of [folder, url])
      await expect(db.execute(`COPY ${LATE} TO $1 ${clauses.join(' ')}`, [place + name])).toFailWith(
        'INVALID_VALUE',
        /zero/,
      );
    expect([existsSync(folder), await openUploads(url)]).toEqual([false, []]);
    await expect(from.file(url, { s3: config }).schema()).toFailWith('NOT_FOUND');
  });

  test('that S3 refuses says so', async () => {
    const { s3 } = await faultyS3(({ method }) => (method === 'PUT' ? 403 : undefined));
    const { db } = await lake({ sales }, { s3 });
    await expect(db.execute`COPY sales TO ${`${freshUrl()}/a.csv`}`).toFailWith('STORAGE');
  });

  test.each([
    ["'a.csv' (DELIMETER '|')", 'INVALID_ARGUMENT', 'Did you mean "delimiter"?'],
    ["'a.csv' (HEADER maybe)", 'INVALID_ARGUMENT', 'true or false'],
    ["'a.parquet' (DELIMITER '|')", 'INVALID_ARGUMENT', 'not of parquet'],
    ["'a' (FORMAT parket)", 'INVALID_ARGUMENT', 'Did you mean "parquet"?'],
    ["'a' (PARTITION_BY (regoin))", 'INVALID_ARGUMENT', 'Did you mean "region"?'],
    ["'a.lance' (PARTITION_BY (region))", 'UNSUPPORTED', 'no partition folders'],
    ["'a.bin'", 'INVALID_ARGUMENT', /^"a.bin" is not named .* Set FORMAT to 'parquet'/],
    ["'a.lance' (ROW_GROUP_SIZE 5)", 'INVALID_ARGUMENT', 'row_group_size is no option of Lance'],
    ["'a.csv' (APPEND)", 'UNSUPPORTED', 'name a folder'],
    ["'a/' (OVERWRITE)", 'UNSUPPORTED', 'new folder'],
  ])('TO %s is refused', async (rest, code, message) => {
    const { db, folder } = await lake({ sales });
    await expect(db.execute(`COPY sales TO '${folder}/${rest.slice(1)}`)).toFailWith(code, message);
  });
});

describe('an external table', () => {
  describe.each(['CSV', 'JSON', 'PARQUET', 'AVRO'])('of %s', (format) => {
    test.each(['disk', 'S3'])('on %s gets whole new files from INSERT', async (where) => {
      const { db, rows, folder } = await lake({ sales }, { s3: config });
      const location = `${where === 'S3' ? freshUrl() : freshPath('out')}/`;
      await db.execute(
        `CREATE EXTERNAL TABLE files (id INT NOT NULL, note TEXT) STORED AS ${format} PARTITIONED BY (region TEXT) LOCATION $1`,
        [location],
      );
      await expect(rows('SELECT * FROM files')).toFailWith('NOT_FOUND');
      const first = await db.execute`INSERT INTO files SELECT id, note, region FROM sales`;
      const stored = where === 'disk' ? first.files.map((file) => readFileSync(file)) : [];
      expect(await db.execute`INSERT INTO files (region, id) VALUES ('north', 6)`).toMatchObject({
        filesWritten: 1,
      });
      expect(await db.execute`INSERT INTO files SELECT * FROM files WHERE false`).toMatchObject({
        filesWritten: 0,
      });
      await expect(db.execute`INSERT INTO files (id) VALUES (7), (NULL)`).toFailWith(
        'INVALID_VALUE',
        'required',
      );
      expect(first.files.slice(0, stored.length).map((file) => readFileSync(file))).toEqual(stored);

      const all = [...sales, { id: 6, region: 'north', note: null }];
      expect(await rows('SELECT * FROM files ORDER BY id')).toEqual(all);
      expect(await rows("SELECT count(*) AS n FROM files WHERE region = 'south'")).toEqual([{ n: 3 }]);
      const other = await connected(folder, { s3: config });
      await other.db.execute(`CREATE EXTERNAL TABLE inferred STORED AS ${format} LOCATION $1`, [location]);
      expect(
        (await other.db.execute`INSERT INTO inferred (id, region) VALUES (7, 'east')`).files[0],
      ).toContain('/region=east/');
      expect(await other.rows('SELECT * FROM inferred WHERE id < 7 ORDER BY id')).toEqual(all);
    });
  });

  test('of Avro is written as fastavro reads it', async () => {
    const { db } = await lake();
    const location = `${freshPath('out')}/`;
    await db.execute`CREATE EXTERNAL TABLE a (n TINYINT, price DECIMAL(9, 2), day DATE, at TIMESTAMPTZ(0), vec FLOAT[2], s STRUCT<b BLOB>) STORED AS AVRO LOCATION ${location}`;
    const { files } =
      await db.execute`INSERT INTO a VALUES (1, 2.5, '2030-01-02', '2030-01-02 03:04:05', [1, 2], {b: X'41'})`;
    const read = await py(
      "import fastavro\nreturn [{k: str(v) for k, v in row.items()} for row in fastavro.reader(open(path, 'rb'))]",
      { path: files[0] },
    );
    expect(read).toEqual([
      {
        n: '1',
        price: '2.50',
        day: '2030-01-02',
        at: '2030-01-02 03:04:05+00:00',
        vec: '[1.0, 2.0]',
        s: "{'b': b'A'}",
      },
    ]);
    await expect(db.execute`COPY (SELECT 1 AS "a b") TO ${`${location}b.avro`}`).toFailWith(
      'UNSUPPORTED',
      'Avro lacks',
    );
  });

  test.each([
    ['', 'b;a\nx;007\n', ''],
    ['(a TEXT, b TEXT)', 'b,extra,a\nx,1,007\n', ''],
    ['(a TEXT, b TEXT)', 'B,A\nx,007\n', ''],
    ['(a TEXT, b TEXT)', 'First,Second\n007,x\n', "OPTIONS (header 'true')"],
    ['(a TEXT, b TEXT)', '007|x\n', "OPTIONS ('format.has_header' 'false', 'format.delimiter' '|')"],
  ])('%s reads the CSV %j', async (columns, content, options) => {
    const { db, rows } = await lake();
    await db.execute(`CREATE EXTERNAL TABLE c ${columns} STORED AS CSV LOCATION $1 ${options}`, [
      fileOf(content),
    ]);
    expect(await rows('SELECT a, b FROM c')).toEqual([{ a: '007', b: 'x' }]);
  });

  test('of JSON reads lines and arrays', async () => {
    const { db, values } = await lake();
    await db.execute`CREATE EXTERNAL TABLE j STORED AS JSON LOCATION ${folderOf({ 'a.json': '[{"id": 1}]', 'b.jsonl': '{"id": 2}\n{"id": 3}\n' })}`;
    expect(await values('SELECT sum(id) FROM j')).toEqual([6]);
  });

  test('names a bad record, a missing file and what it cannot do', async () => {
    const { db, values, folder } = await lake({
      numbers: { source: ids(1), options: { schema: t.schema({ id: t.int32() }) } },
    });
    const file = fileOf('id\n1\nmany\n');
    await db.execute`CREATE EXTERNAL TABLE c (id INT) STORED AS CSV LOCATION ${file}`;
    await expect(db.execute`INSERT INTO numbers SELECT * FROM c`).toFailWith('INVALID_VALUE', 'many', {
      file,
      line: 3,
    });
    await expect(db.execute`INSERT OVERWRITE c VALUES (1)`).toFailWith('UNSUPPORTED', 'overwrite');
    await expect(
      db.execute`CREATE EXTERNAL TABLE d (id INT, other INT) STORED AS CSV LOCATION ${file}`,
    ).toFailWith('SCHEMA_MISMATCH', '"other"');
    await expect(
      db.execute`CREATE EXTERNAL TABLE d STORED AS CSV LOCATION ${`${folder}/none.csv`}`,
    ).toFailWith('NOT_FOUND', 'none.csv');
    await expect(db.execute`CREATE EXTERNAL TABLE numbers STORED AS CSV LOCATION ${file}`).toFailWith(
      'ALREADY_EXISTS',
    );
    await db.execute`DROP TABLE c`;
    expect([existsSync(file), await values('SELECT count(*) FROM numbers')]).toEqual([true, [1]]);
  });
});
