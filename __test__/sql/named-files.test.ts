// Files that statements name: in FROM, in COPY … FROM, and as the one file of an external table.
import { mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freshPath, ids, range } from '../support/datasets';
import { folderOf } from '../support/files';
import { runScript } from '../support/node';
import { agreedRows } from '../support/pylance';
import { config, freshUrl } from '../support/s3';
import { connected, lake, runAll } from '../support/sql';

const FILES = {
  'people.csv': 'id,name\n1,Ada\n2,Bo\n',
  'people.ndjson': '{"id": 1, "name": "Ada"}\n{"id": 2, "name": "Bo"}\n',
  'bare.txt': '1|Ada\n2|Bo\n',
};
const PEOPLE = [
  { id: 1, name: 'Ada' },
  { id: 2, name: 'Bo' },
];

describe('a query', () => {
  test.each([
    "'@/people.csv' WHERE people.id > 0",
    "'@/people.ndjson' AS p",
    "'@/*.parquet'",
    "read_csv('@/people.csv')",
    "READ_CSV('@/bare.txt', header = false, delim => '|') AS p(id, name)",
    "read_json(['@/people.ndjson'])",
    "read_parquet('@/people.parquet') JOIN '@/people.csv' AS c USING (id, name)",
  ])('reads FROM %s', async (source) => {
    const [{ db, rows }, folder] = [await lake(), folderOf(FILES)];
    await db.execute(`COPY (SELECT * FROM read_csv($1)) TO $2`, [
      join(folder, 'people.csv'),
      join(folder, 'people.parquet'),
    ]);
    expect(await rows(`SELECT * FROM ${source.replaceAll('@', folder)} ORDER BY 1`)).toEqual(PEOPLE);
  });

  test('takes no parameter for a path in FROM, and a saved view no file', async () => {
    const [{ db }, file] = [await lake(), join(folderOf(FILES), 'people.csv')];
    await expect(db.execute`SELECT * FROM ${file}`).toFailWith('INVALID_ARGUMENT', 'A string is no name');
    await expect(db.execute(`CREATE VIEW v AS SELECT * FROM '${file}'`)).toFailWith(
      'INVALID_ARGUMENT',
      'TEMPORARY',
    );
    await expect(db.execute`SELECT * FROM read_csv(${file}, hedder = true)`).toFailWith(
      'INVALID_ARGUMENT',
      '"header"',
    );
    await expect(db.execute(`SELECT * FROM '${file}x'`)).toFailWith('NOT_FOUND');
  });
});

describe('COPY FROM', () => {
  test.each([
    "t FROM '@/people.csv'",
    "t FROM '@/people.ndjson'",
    "t (id, name) FROM '@/bare.txt' (FORMAT CSV, HEADER false, DELIMITER '|')",
  ])('%s adds the rows', async (rest) => {
    const { db, pathOf } = await lake();
    await db.execute`CREATE TABLE t (name TEXT, id INT NOT NULL)`;
    expect(await db.execute(`COPY ${rest.replace('@', folderOf(FILES))}`)).toMatchObject({ rowsWritten: 2 });
    expect(await agreedRows(pathOf('t'))).toEqual(PEOPLE);
  });

  test('reads cells as the types of the table, and drops no column', async () => {
    const [{ db, values }, folder] = [
      await lake(),
      folderOf({ 'a.csv': 'code\n1.10\n', 'b.csv': 'code,other\n1,2\n' }),
    ];
    await db.execute`CREATE TABLE t (code TEXT)`;
    await db.execute`COPY t FROM ${join(folder, 'a.csv')}`;
    await expect(db.execute`COPY t FROM ${join(folder, 'b.csv')}`).toFailWith('SCHEMA_MISMATCH', '"other"');
    expect(await values('SELECT * FROM t')).toEqual(['1.10']);
  });
});

describe('an external table', () => {
  test('whose location does not exist is an error to read, and an empty folder is not', async () => {
    const [{ db, values }, folder] = [await lake({ kept: ids(2) }), freshPath('typo')];
    await db.execute`CREATE EXTERNAL TABLE source (id INT) STORED AS PARQUET LOCATION ${folder}`;
    await expect(db.execute`INSERT OVERWRITE kept SELECT * FROM source`).toFailWith('NOT_FOUND', folder);
    mkdirSync(folder, { recursive: true });
    expect(
      await values('SELECT count(*) FROM source UNION ALL SELECT count(*) FROM kept ORDER BY 1'),
    ).toEqual([0, 2]);
  });

  test.each(['ndjson', 'parquet', 'csv'])(
    'finds a column of %s that is declared in another case',
    async (format) => {
      const [{ db, rows }, folder] = [await lake(), freshPath('files')];
      await db.execute`COPY (SELECT 7 AS userId, 'a' AS tag) TO ${join(folder, `a.${format}`)}`;
      await db.execute`CREATE EXTERNAL TABLE e (userid INT, tag TEXT) LOCATION ${folder}`;
      expect(await rows('SELECT * FROM e')).toEqual([{ userid: 7, tag: 'a' }]);
    },
  );

  test.each(['ndjson', 'parquet', 'csv'])(
    'refuses a later file of %s that spells a column otherwise',
    async (format) => {
      const [{ db, rows }, file] = [await lake(), join(freshPath('files'), `a.${format}`)];
      await db.execute`CREATE EXTERNAL TABLE e (userid INT, tag TEXT) LOCATION ${file}`;
      await db.execute`COPY (SELECT 7 AS userId, 'a' AS tag) TO ${file}`;
      await expect(rows('SELECT * FROM e')).toFailWith('SCHEMA_MISMATCH', '"userId"');
    },
  );
});

describe('an INSERT into one file', () => {
  test.each([
    ['bar.csv', 'c1\n11\n12\n11\n12\n'],
    ['bar.ndjson', '{"c1":11}\n{"c1":12}\n{"c1":11}\n{"c1":12}\n'],
  ])('makes and extends %s', async (name, content) => {
    const [{ db, values }, folder] = [
      await lake({ source_table: range(13, (c1) => ({ c1 })) }),
      freshPath('out'),
    ];
    const insert = 'INSERT INTO sink_table SELECT * FROM source_table WHERE c1 > 10;';
    await runAll(db, `CREATE EXTERNAL TABLE sink_table(c1 int) LOCATION '${join(folder, name)}';`, insert);
    expect(await db.execute(insert)).toMatchObject({ rowsWritten: 2, files: [join(folder, name)] });
    expect([readdirSync(folder), readFileSync(join(folder, name), 'utf8')]).toEqual([[name], content]);
    expect(await values('SELECT sum(c1) FROM sink_table')).toEqual([46]);
  });

  test.each([
    ['b;extra;a\nx;1;2', 'b;extra;a\nx;1;2\n"y\nz";;3\n'],
    ['A,B\r\n2,x\r\n', 'A,B\r\n2,x\r\n3,"y\nz"\r\n'],
    ['a,b\n', 'a,b\n3,"y\nz"\n'],
    ['', 'a,b\n3,"y\nz"\n'],
  ])('follows the layout of %j', async (before, after) => {
    const [{ db }, file] = [await lake(), join(folderOf({ 'a.csv': before }), 'a.csv')];
    await db.execute`CREATE EXTERNAL TABLE e (a INT, b TEXT) LOCATION ${file}`;
    await db.execute`INSERT INTO e VALUES (3, ${'y\nz'})`;
    expect(readFileSync(file, 'utf8')).toBe(after);
  });

  test('that fails late leaves the file as it was', async () => {
    const [{ db }, folder] = [await lake(), folderOf({ 'a.csv': 'n\n1\n' })];
    await db.execute`CREATE EXTERNAL TABLE e (n BIGINT) LOCATION ${join(folder, 'a.csv')}`;
    await expect(
      db.execute`INSERT INTO e SELECT 1 / (400000 - value) FROM generate_series(1, 400000)`,
    ).toFailWith('INVALID_VALUE', 'zero');
    expect([readdirSync(folder), readFileSync(join(folder, 'a.csv'), 'utf8')]).toEqual([['a.csv'], 'n\n1\n']);
  });

  test('loses no row beside others, also of other processes', async () => {
    const file = join(freshPath('out'), 'a.csv');
    const script = `const db = await require('lancewright/sql').connect(args.file + '.catalog');
      await db.execute('CREATE EXTERNAL TABLE e (n INT) LOCATION $1', [args.file]);
      await Promise.all(Array.from({ length: 10 }, (_, n) => db.execute('INSERT INTO e VALUES ($1)', [args.first + n])));`;
    const runs = await Promise.all([0, 10, 20].map((first) => runScript(script, { file, first })));
    expect(runs.map(({ stderr }) => stderr)).toEqual(['', '', '']);
    expect(await (await lake()).values(`SELECT n FROM '${file}' ORDER BY n`)).toEqual(range(30, (n) => n));
  });

  test('is refused where the file cannot be extended', async () => {
    const [{ db }, folder] = [await lake({}, { s3: config }), folderOf({ 'array.json': '[{"n": 1}]' })];
    for (const location of [
      join(folder, 'array.json'),
      join(folder, 'a.parquet'),
      join(folder, 'a.csv.gz'),
      `${freshUrl()}/a.csv`,
    ]) {
      await db.execute`CREATE OR REPLACE EXTERNAL TABLE e (n INT) LOCATION ${location}`;
      await expect(db.execute`INSERT INTO e VALUES (2)`).toFailWith('UNSUPPORTED', 'a folder');
    }
    expect(readdirSync(folder)).toEqual(['array.json']);
  });
});

describe('fileRoots', () => {
  const folder = folderOf({ 'open/a.csv': 'n\n1\n', 'open-not/b.csv': 'n\n2\n', 'links/c.csv': 'n\n3\n' });
  const fileRoots = [join(folder, 'open'), join(folder, 'links')];
  symlinkSync(join(folder, 'open-not/b.csv'), join(folder, 'links/file.csv'));
  symlinkSync(join(folder, 'open-not'), join(folder, 'links/folder'));
  const statements = (location) => [
    `SELECT * FROM '${location}'`,
    `SELECT * FROM read_csv(['${folder}/open/a.csv', '${location}'])`,
    `CREATE EXTERNAL TABLE e (n INT) STORED AS CSV LOCATION '${location}'`,
    `CREATE TEMPORARY VIEW v AS SELECT * FROM '${location}'`,
  ];

  test('are none for a read-only connection, which still reads its catalog', async () => {
    const { db, values } = await connected((await lake({ t: ids(1) })).folder, { readOnly: true });
    for (const statement of statements(join(folder, 'open/a.csv')))
      await expect(db.execute(statement)).toFailWith('INVALID_ARGUMENT', 'fileRoots');
    expect(await values('SELECT * FROM t')).toEqual([0]);
  });

  test.each([
    '@/open-not/b.csv',
    '@/open-not/missing.csv',
    '@/open/../open-not/b.csv',
    '@/ope*/*.csv',
    'file://@/open/%2e%2e/open-not/b.csv',
    '@/links/file.csv',
    '@/links/folder/b.csv',
    '@/links/',
    '@/links/**/*.csv',
  ])('keep statements from %s', async (location) => {
    const { db, values } = await lake({}, { readOnly: true, fileRoots });
    for (const statement of statements(location.replace('@', folder)))
      await expect(db.execute(statement)).toFailWith('INVALID_ARGUMENT', 'fileRoots');
    expect(await values(`SELECT * FROM '${folder}/open/*.csv'`)).toEqual([1]);
  });

  test('hold for the prefixes of a bucket', async () => {
    const url = freshUrl();
    await (
      await lake({}, { s3: config })
    ).db.execute`COPY (SELECT 1 AS n) TO ${`${url}/open/a.csv`}`;
    const { values } = await lake({}, { s3: config, readOnly: true, fileRoots: [`${url}/open`] });
    expect(await values(`SELECT * FROM '${url}/open/'`)).toEqual([1]);
    for (const location of ['open-not/a.csv', 'open/../a.csv'])
      await expect(values(`SELECT * FROM '${url}/${location}'`)).toFailWith('INVALID_ARGUMENT', 'fileRoots');
  });

  test('hold for writes, and for a link that appears later', async () => {
    const own = folderOf({ 'in/a.csv': 'n\n1\n' });
    const { db, values } = await lake({}, { fileRoots: [join(own, 'in')] });
    await expect(db.execute`COPY (SELECT 1 AS n) TO ${join(own, 'out.csv')}`).toFailWith(
      'INVALID_ARGUMENT',
      'fileRoots',
    );
    await db.execute`CREATE EXTERNAL TABLE e LOCATION ${join(own, 'in')}`;
    writeFileSync(join(own, 'other.csv'), 'n\n2\n');
    symlinkSync(join(own, 'other.csv'), join(own, 'in/b.csv'));
    await expect(values('SELECT * FROM e')).toFailWith('INVALID_ARGUMENT', 'fileRoots');
  });
});

test.each([
  ['a.csv', 'a\nx\n\n\n', '', "('y')", [{ a: 'x' }, { a: 'y' }]],
  [
    'a.csv',
    'a,b\n1,\n',
    '',
    "(2, 'y')",
    [
      { a: 1, b: null },
      { a: 2, b: 'y' },
    ],
  ],
  [
    'a.ndjson',
    '{"a":1,"b":"x"}\n',
    '',
    "(2, 'y')",
    [
      { a: 1, b: 'x' },
      { a: 2, b: 'y' },
    ],
  ],
  [
    'a.json',
    '{"a":1,"b":"x"}\n',
    '',
    "(2, 'y')",
    [
      { a: 1, b: 'x' },
      { a: 2, b: 'y' },
    ],
  ],
  [
    'a.csv',
    'a;b\n1.5;x\n',
    "OPTIONS (decimal_mark '.')",
    "(1.234, 'y')",
    [
      { a: 1.5, b: 'x' },
      { a: 1.234, b: 'y' },
    ],
  ],
])('%s with %j takes a row, and gains no other', async (name, text, options, values, expected) => {
  const path = join(folderOf({ [name]: text }), name);
  const { db, rows } = await lake();
  await runAll(db, `CREATE EXTERNAL TABLE f LOCATION '${path}' ${options}`, `INSERT INTO f VALUES ${values}`);
  await db.execute(`CREATE EXTERNAL TABLE again LOCATION '${path}' ${options}`);
  expect(await rows('SELECT * FROM again')).toEqual(expected);
});

test('a first row of text that names no column is not skipped on a guess', async () => {
  const path = join(folderOf({ 'u.csv': 'alice,Paris\nbob,Rome\n' }), 'u.csv');
  const { db } = await lake();
  await db.execute`CREATE TABLE u (name TEXT, city TEXT)`;
  await expect(db.execute(`COPY u FROM '${path}'`)).toFailWith('INVALID_VALUE', "HEADER 'false' to keep it");
  expect((await db.execute(`COPY u FROM '${path}' (HEADER 'false')`)).rowsWritten).toBe(2);
  expect((await db.execute(`COPY u FROM '${path}' (HEADER 'true')`)).rowsWritten).toBe(1);
});
