import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import fc from 'fast-check';
import { openDataset, openWriter, t, write } from 'lancewright';
import { connect, identifier, sql } from 'lancewright/sql';
import { collect, freshPath, gate, ids, range, readRows } from '../support/datasets';
import { root, runScript } from '../support/node';
import { agreedRows, py, pylanceExact } from '../support/pylance';
import { randomFrom, sampleRows, schemas, search } from '../support/samples';
import { connected, lake } from '../support/sql';

const people = [
  { id: 1, firstName: 'Ada', home: { zipCode: '1000' } },
  { id: 2, firstName: "O'Neil", home: { zipCode: '2000' } },
  { id: 3, firstName: null, home: null },
];

describe('a query', () => {
  test('is a scan in every form, and runs anew for each read', async () => {
    const { db, pathOf } = await lake({ numbers: ids(5) });
    const query = db.query`SELECT id FROM numbers WHERE id > ${2}`;
    expect(await query.toArray()).toEqual(ids(2, 3));
    await write(pathOf('numbers'), [{ id: 9 }]);
    expect(await collect(query.rows())).toEqual([...ids(2, 3), { id: 9 }]);
    expect((await query.toArrow()).numRows).toBe(3);
    expect((await collect(query.batches()))[0].schema.fields[0].name).toBe('id');
    expect([...(await query.toColumns()).id]).toEqual([3, 4, 9]);
    expect((await collect(query.tensors({ batchSize: 2 }))).map(({ id }) => id.shape)).toEqual([[2], [1]]);
    const copy = freshPath();
    await write(copy, query);
    expect(await agreedRows(copy)).toEqual([...ids(2, 3), { id: 9 }]);
  });

  test('is a source for an upsert and a staged write', async () => {
    const { db } = await lake({ numbers: ids(3) });
    const path = freshPath();
    const writer = await openWriter(path);
    await writer.write(db.query`SELECT id, 'a' AS tag FROM numbers`, { key: 'id' });
    await writer.write(db.query`SELECT id + 2 AS id, 'b' AS tag FROM numbers WHERE id = 0`, {
      mode: 'upsert',
    });
    await writer.commit([await writer.stage(db.query`SELECT 7.0 AS id, 'c' AS tag`)]);
    await writer.close();
    expect((await agreedRows(path)).map(({ id, tag }) => id + tag)).toEqual(['0a', '1a', '2b', '7c']);
  });

  test('tells its columns when described or read', async () => {
    const { db } = await lake({ people });
    const schema = { fields: [{ name: 'n', type: t.nullable(t.int64()) }] };
    const query = db.query`SELECT count(*) AS n FROM people`;
    await expect(() => query.schema).toFailWith('INVALID_ARGUMENT', 'db.describe');
    expect(await db.describe`SELECT count(*) AS n FROM people`).toEqual(schema);
    await query.toArray();
    expect(query.schema).toEqual(schema);
  });

  test('gives every type as a scan does, and stores it again unchanged', async () => {
    const property = fc.asyncProperty(schemas('2.2'), fc.nat(), async (schema, seed) => {
      const rows = sampleRows(schema, 65, randomFrom(seed));
      const [source, read, exact] = ['input', 'read', 'exact'].map((side) => rows.map((row) => row[side]));
      const { db, pathOf } = await lake({ every: { source, options: { schema } } }, { int64: 'bigint' });
      expect(await db.query`SELECT * FROM every`.toArray()).toHaveRows(read);
      await db.execute`CREATE TABLE again AS SELECT * FROM every`;
      await db.execute`INSERT INTO again SELECT * FROM every`;
      expect(await pylanceExact(pathOf('again'))).toHaveRows([...exact, ...exact]);
      const column = identifier(schema.fields[0].name);
      await db.execute`UPDATE every SET ${column} = ${column}`;
      expect(await readRows(pathOf('every'))).toHaveRows(read);
    });
    await fc.assert(property, search(60));
  });

  test('reads the layouts of other writers', async () => {
    const { pathOf, rows } = await lake();
    await py(
      `
table = pa.table({
    'text': pa.array(['a', None], pa.large_string()),
    'kind': pa.array(['x', 'y']).dictionary_encode(),
    'list': pa.array([[1], []], pa.large_list(pa.field('element', pa.int32(), False))),
})
lance.write_dataset(table, path).delete('text IS NULL')`,
      { path: pathOf('theirs') },
    );
    expect(await rows(`SELECT * FROM theirs WHERE kind = 'x' AND text < 'b'`)).toEqual([
      { text: 'a', kind: 'x', list: [1] },
    ]);
    expect(await rows('SELECT count(*) FROM theirs')).toEqual([{ 'count(*)': 1 }]);
  });

  test('keeps the stored order while it only passes rows on', async () => {
    const { values } = await lake({ numbers: { source: ids(100_000), options: { maxRowsPerFile: 30_000 } } });
    expect(await values('SELECT id + 0 FROM numbers WHERE id >= 10')).toEqual(
      range(99_990, (index) => index + 10),
    );
    expect(await values('SELECT id FROM numbers LIMIT 2 OFFSET 60000')).toEqual([60_000, 60_001]);
  });

  test('holds one version of a table, however often it reads it', async () => {
    const { db, pathOf, values } = await lake({ numbers: ids(3) });
    await db.execute`CREATE VIEW again AS SELECT * FROM numbers`;
    db.registerFunction('meddle', {
      args: [],
      returns: t.int32(),
      run: () => write(pathOf('numbers'), ids(1)).then(() => 0),
    });
    expect(
      await values('SELECT (SELECT meddle()) + (SELECT sum(id + 1) FROM NUMBERS), sum(id + 1) FROM again'),
    ).toEqual([6, 6]);
    expect(await values('SELECT count(*) FROM numbers')).toEqual([4]);
  });

  test('reads an older version by its number, its tag or a time', async () => {
    const { db, pathOf, values } = await lake({ numbers: ids(1) });
    const writer = await openWriter(pathOf('numbers'));
    await writer.tag('first', 1);
    const [{ at }] = await (await openDataset(pathOf('numbers'))).versions();
    await new Promise((resolve) => setTimeout(resolve, 5));
    await writer.write(ids(2));
    await writer.close();
    for (const [clause, parameters] of [
      ['VERSION AS OF 1'],
      ["VERSION AS OF 'first'"],
      ['VERSION AS OF $1', [1]],
      ['TIMESTAMP AS OF $1', [new Date(+at + 1)]],
      [`TIMESTAMP AS OF '${new Date(+at + 1).toISOString()}'`],
    ])
      expect(await values(`SELECT count(numbers.id) FROM numbers ${clause}`, parameters)).toEqual([1]);
    expect(await values('SELECT count(*) FROM numbers VERSION AS OF 1 old, numbers')).toEqual([3]);
    await expect(db.query`SELECT * FROM numbers VERSION AS OF 9`.toArray()).toFailWith(
      'NOT_FOUND',
      'no version 9',
    );
  });
});

describe('names', () => {
  test('keep their case, and match in any case without quotes', async () => {
    const { rows } = await lake({ People: people });
    expect(
      await rows(
        'SELECT FIRSTNAME, p.Home.ZipCode, ID AS personId FROM people P WHERE Id = 1 ORDER BY PERSONID',
      ),
    ).toEqual([{ firstName: 'Ada', zipCode: '1000', personId: 1 }]);
    expect(
      await rows('WITH Few AS (SELECT id FROM People) SELECT COUNT(*) FROM few JOIN PEOPLE USING (ID)'),
    ).toEqual([{ 'count(*)': 3 }]);
    await expect(rows('SELECT "firstname" FROM People')).toFailWith(
      'INVALID_ARGUMENT',
      'Did you mean "firstName"?',
    );
    await expect(rows('SELECT * FROM "people"')).toFailWith('NOT_FOUND', 'Did you mean "People"?');
  });

  test('of columns are as written, and all differ', async () => {
    const { rows } = await lake({ people });
    expect(
      await rows('SELECT a.id, b.id, a.id * 2, 1, 1 FROM people a JOIN people b ON b.id = a.id + 2'),
    ).toEqual([{ id: 1, id_2: 3, 'a.id * 2': 2, 1: 1, '1_2': 1 }]);
    expect(Object.keys((await rows('SELECT * FROM people a, people b LIMIT 1'))[0])).toHaveLength(6);
    const [odd] = await rows('SELECT 1 AS "__proto__"');
    expect(Object.entries(odd)).toEqual([['__proto__', 1]]);
  });
});

describe('parameters', () => {
  test('are values, whatever they hold', async () => {
    const { db, values } = await lake({ people });
    for (const text of ["O'Neil", "''", "\\'; DROP TABLE people; --", '$1 ?', '\0', ''])
      expect(await db.query`SELECT ${text} AS text`.toArray()).toEqual([{ text }]);
    expect(await values('SELECT id FROM people WHERE firstName = ? AND id < ?', ["O'Neil", 5])).toEqual([2]);
    expect(await values('SELECT id FROM people ORDER BY id DESC LIMIT $1', [1])).toEqual([3]);
  });

  test('keep their types', async () => {
    const { db } = await lake({}, { int64: 'bigint' });
    const given = [
      1.5,
      2n ** 63n,
      true,
      null,
      new Date(123),
      Uint8Array.of(1),
      Float32Array.of(0.5),
      ['a'],
      { a: 'b' },
    ];
    const [row] = await db.query(`SELECT ${given.map((_, index) => `$${index + 1}`)}`, given).toArray();
    expect(
      JSON.stringify(
        Object.values(row).map((value) =>
          String(ArrayBuffer.isView(value) ? [...(value as Uint8Array)] : value),
        ),
      ),
    ).toBe(JSON.stringify(given.map(String)));
    expect(await db.query`SELECT ${7} AS n`.toArray()).toEqual([{ n: 7n }]);
  });

  test('that are arrays stand for a list in IN', async () => {
    const { values } = await lake({ people });
    expect(await values('SELECT id FROM people WHERE id IN ($1) ORDER BY id', [[1, 3, 9]])).toEqual([1, 3]);
    expect(await values('SELECT id FROM people WHERE firstName NOT IN ($1)', [['Ada']])).toEqual([2]);
    expect(await values('SELECT id FROM people WHERE id IN ($1)', [[]])).toEqual([]);
  });

  test('may be names, and pieces of SQL', async () => {
    const name = 'a "b"; --';
    const { db } = await lake({ odd: [{ [name]: 1 }, { [name]: 2 }] });
    const where = sql`${identifier(name)} > ${1}`;
    expect(
      await db.query(sql`SELECT * FROM ${identifier('public', 'odd')} WHERE ${where}`).toArray(),
    ).toEqual([{ [name]: 2 }]);
    await expect(db.query`SELECT * FROM ${'odd'}`.toArray()).toFailWith(
      'INVALID_ARGUMENT',
      'identifier(name)',
    );
  });

  test.each([
    ['SELECT $2', [1], 'Parameter 2 has no value'],
    ["SELECT '$1'", [1], 'Parameter 1 is not used'],
    ['SELECT $1, ?', [1], 'or all as ?'],
    ['SELECT $1', [undefined], 'Parameter 1 is undefined'],
    ['SELECT $1', [() => {}], 'Parameter 1: '],
    ['SELECT $1', ['\ud800'], 'well-formed'],
    ['SELECT $1', 'text', 'one array'],
  ])('%s with %p is refused', async (text, parameters, message) => {
    const { db } = await lake();
    await expect(db.execute(text, parameters)).toFailWith('INVALID_ARGUMENT', message);
  });
});

test('decimals stay exact beside literals and parameters', async () => {
  const schema = t.schema({ price: t.decimal(30, 2), ratio: t.float64() });
  const { values } = await lake({
    prices: { source: [{ price: '12345678901234567890.10', ratio: 1e20 }], options: { schema } },
  });
  expect(await values('SELECT price * 1.1, price + $1 FROM prices', [0.2])).toEqual([
    '13580246791358024679.110',
    '12345678901234567890.30',
  ]);
  expect(
    await values(
      'SELECT price = 12345678901234567890.10, price = 12345678901234567890.11, price < ratio FROM prices',
    ),
  ).toEqual([true, false, true]);
  expect(
    await values('SELECT price BETWEEN 0.5 AND 1e30, price IN (0.5, 1.5, 2.5, 3.5) FROM prices'),
  ).toEqual([true, false]);
  expect(await values('SELECT 1.5, CAST(0.1234567890123456789 AS DECIMAL(20, 19))')).toEqual([
    1.5,
    '0.1234567890123456789',
  ]);
});

describe('a scan', () => {
  const planOf = async (values, query) => (await values(`EXPLAIN ${query}`)).at(-1);

  test('takes its columns, filters and limit, in partitions', async () => {
    const { values } = await lake({ wide: range(40_000, (id) => ({ id, a: 'a', b: { c: id } })) });
    expect(await planOf(values, `SELECT a FROM wide WHERE id > 5 AND b.c IN (1, 2) LIMIT 3`)).toMatch(
      /ScanExec: table=wide, partitions=1, columns=\[a\], filter=.*id\) > .*limit=3/m,
    );
    expect(await planOf(values, 'SELECT count(*) FROM wide')).not.toContain('ScanExec');
    const { stdout } = await runScript(
      `const db = await require('lancewright/sql').connect(args.folder);
       console.log((await db.query('EXPLAIN SELECT sum(id) FROM wide').toArray()).at(-1).plan);`,
      { folder: (await lake({ wide: ids(40_000) })).folder },
      { env: { LANCEWRIGHT_THREADS: '2' } },
    );
    expect(stdout).toContain('partitions=2');
  });

  test('filters as the engine itself would', async () => {
    const schema = t.schema({
      id: t.int32(),
      n: t.nullable(t.int8()),
      x: t.nullable(t.float64()),
      text: t.nullable(t.string()),
      day: t.nullable(t.date()),
      price: t.nullable(t.decimal(5, 1)),
      flag: t.nullable(t.bool()),
      s: t.nullable(t.struct({ n: t.int32() })),
    });
    const source = range(200, (id) => ({
      id,
      ...(id % 7 > 0 && {
        n: (id % 5) - 2,
        x: [0.5, -1, NaN, Infinity][id % 4],
        text: 'aéZ'[id % 3],
        flag: id % 2 === 0,
      }),
      ...(id % 3 > 0 && { day: new Date((id % 4) * 864e5), price: (id % 6) / 2, s: { n: id % 3 } }),
    }));
    const { db, pathOf, values } = await lake({ stored: { source, options: { schema } } });
    const dataset = await openDataset(pathOf('stored'));
    db.registerTable('passed', () => dataset.scan());
    const operands = {
      n: ['0', '-1', '0.5', '999'],
      x: ['0.5', '1', "'NaN'::DOUBLE"],
      text: ["'a'", "'é'", "''"],
      day: ["'1970-01-02'"],
      price: ['1', '1.5', '1.25'],
      's.n': ['1'],
      flag: ['true'],
    };
    const comparison = fc.constantFrom(...Object.entries(operands)).chain(([column, literals]) => {
      const literal = fc.constantFrom(...literals, 'NULL');
      return fc.oneof(
        fc
          .tuple(fc.constantFrom('=', '<>', '<', '<=', '>', '>='), literal, fc.boolean())
          .map(([op, value, flips]) => (flips ? `${value} ${op} ${column}` : `${column} ${op} ${value}`)),
        fc.array(literal, { minLength: 1, maxLength: 5 }).map((list) => `${column} IN (${list})`),
        fc.constantFrom(`${column} IS NULL`, 'flag'),
      );
    });
    const { predicate } = fc.letrec((tie) => ({
      predicate: fc.oneof(
        { maxDepth: 2 },
        comparison,
        tie('predicate').map((inner) => `NOT (${inner})`),
        fc
          .tuple(tie('predicate'), fc.constantFrom('AND', 'OR'), tie('predicate'))
          .map(([a, op, b]) => `(${a}) ${op} (${b})`),
      ),
    }));
    await fc.assert(
      fc.asyncProperty(predicate, async (where) => {
        const from = (table) => values(`SELECT id FROM ${table} WHERE ${where} ORDER BY id`);
        expect(await from('stored')).toEqual(await from('passed'));
      }),
      { seed: 10, numRuns: 150 },
    );
  });

  test('shares out rows around deleted ones', async () => {
    const { db, values } = await lake({
      numbers: { source: ids(70_000), options: { maxRowsPerFile: 30_000 } },
    });
    await db.execute`DELETE FROM numbers WHERE id % 3 = 0`;
    const left = ids(70_000).filter(({ id }) => id % 3);
    expect(await values('SELECT count(DISTINCT id), sum(id) FROM numbers')).toEqual([
      left.length,
      left.reduce((sum, { id }) => sum + id, 0),
    ]);
  });
});

describe('under a memory limit', () => {
  let folder;
  const count = 400_000;
  beforeAll(async () => {
    ({ folder } = await lake({
      big: range(count, (id) => ({ id, key: (id * 7919) % count, text: `${id}`.padStart(60, 'x') })),
    }));
  });

  test('a sort spills, and leaves nothing behind', async () => {
    const spillDirectory = freshPath('spill');
    mkdirSync(spillDirectory);
    const { db, values } = await connected(folder, { memoryLimit: 24 << 20, spillDirectory });
    const { key } = await db.query`SELECT key, text FROM big ORDER BY key`.toColumns();
    expect(Array.from(key).every((value, index) => value === index) && key.length).toBe(count);
    expect((await values('EXPLAIN ANALYZE SELECT key, text FROM big ORDER BY key')).at(-1)).toMatch(
      /spill_count=[1-9]/,
    );
    while (readdirSync(spillDirectory).length > 0) await new Promise((resolve) => setTimeout(resolve, 5));
  });

  test.each(['big', 'unsized'])('a join with %s spills', async (table) => {
    const { db, values } = await connected(folder, { memoryLimit: 32 << 20 });
    const dataset = await openDataset(`${folder}/big.lance`);
    db.registerTable('unsized', () => dataset.scan());
    const joined = `SELECT count(*), sum(length(a.text) + length(b.text)) FROM ${table} a JOIN ${table} b ON a.key = b.id`;
    expect(await values(joined)).toEqual([count, count * 120]);
  });

  test('what cannot spill names the limit', async () => {
    const { values } = await connected(folder, { memoryLimit: 16 << 20 });
    await expect(values(`SELECT length(string_agg(text || text, '')) FROM big`)).toFailWith(
      'LIMIT_EXCEEDED',
      'memoryLimit',
    );
  });
});

describe('stopping', () => {
  const ENDLESS = 'SELECT sum(value) FROM generate_series(1, 1000000000000)';

  test('a signal ends a query with its reason, and lets the process end', async () => {
    const { stdout, status } = await runScript(
      `const db = await require('lancewright/sql').connect(args.folder);
       const signal = AbortSignal.timeout(100);
       await db.query(args.query, { signal }).toArray().catch((error) => console.log(error === signal.reason));`,
      { folder: freshPath(), query: ENDLESS },
    );
    expect([stdout, status]).toEqual(['true', 0]);
  });

  test('results stream, so an endless query can be left', async () => {
    const { db } = await lake();
    for await (const row of db.query`SELECT value FROM generate_series(1, 1000000000000)`.rows()) {
      expect(row).toEqual({ value: 1 });
      break;
    }
  });

  test('close stops queries, waits for writes, and refuses more', async () => {
    const { db, pathOf } = await lake({ numbers: ids(1) });
    const [began, proceed] = [gate(), gate()];
    db.registerTable('slow', async () => (began.open(), await proceed.opened, ids(2)));
    const [reading, writing] = [
      db.query(ENDLESS).toArray(),
      db.execute`INSERT INTO numbers SELECT * FROM slow`,
    ];
    await began.opened;
    const closing = db.close();
    await expect(reading).toFailWith('CLOSED');
    proceed.open();
    await closing;
    expect(await readRows(pathOf('numbers'))).toHaveLength(3);
    await writing;
    await expect(db.execute`SELECT 1`).toFailWith('CLOSED');
  });

  test('a worker may end in the middle of one', async () => {
    const { stdout, status } = await runScript(
      `const { Worker } = require('node:worker_threads');
       for (let round = 0; round < 3; round++) {
         const worker = new Worker(args.code, { eval: true });
         await require('node:events').once(worker, 'message');
         await worker.terminate();
       }
       console.log('survived');`,
      {
        code: `require('lancewright/sql').connect('none').then((db) => {
          const { t } = require('lancewright');
          db.registerFunction('f', { args: [t.int64()], returns: t.int64(), run: (n) => (n === 9000n && require('node:worker_threads').parentPort.postMessage(0), n) });
          return db.execute('SELECT sum(f(value)) FROM generate_series(1, 1000000000)');
        })`,
      },
    );
    expect([stdout, status]).toEqual(['survived', 0]);
  });
});

describe('an error', () => {
  test.each([
    [
      'SELECT\n  frstName FROM people',
      'INVALID_ARGUMENT',
      'There is no column "frstName". Did you mean "firstName"?',
      2,
      3,
    ],
    ['SELECT p.idd FROM people p', 'INVALID_ARGUMENT', 'Did you mean "id"?', 1, 8],
    ['SELECT * FROM peple', 'NOT_FOUND', 'There is no table "peple". Did you mean "people"?', 1, 15],
    ['SELECT * FROM nowhere.people', 'NOT_FOUND', 'Did you mean "people"?', 1, 15],
    ['SELECT uper(firstName) FROM people', 'INVALID_ARGUMENT', 'Did you mean "upper"?', 1, 8],
    ['SELEC 1', 'INVALID_ARGUMENT', 'Did you mean "SELECT"?', 1, 1],
    ['SELECT 1 +', 'INVALID_ARGUMENT', 'found the end', 1, 11],
    ["SELECT 'open", 'INVALID_ARGUMENT', 'Unterminated', 1, 8],
    ['SELECT 1; SELECT 2', 'INVALID_ARGUMENT', 'one at a time', 1, 11],
    ['SELECT id FROM people a, people b', 'INVALID_ARGUMENT', 'More than one table', 1, 8],
    ['SELECT id, count(*) FROM people', 'INVALID_ARGUMENT', 'GROUP BY', 1, 8],
    ['SELECT 1, sqrt(home) FROM people', 'INVALID_ARGUMENT', 'sqrt', 1, 11],
    ['INSERT INTO people (idd) VALUES (1)', 'INVALID_ARGUMENT', 'Did you mean "id"?', 1, 21],
    ['UPDATE people SET nme = 1', 'INVALID_ARGUMENT', 'no column "nme"', 1, 19],
  ])('in %j gives its place and the nearest name', async (text, code, message, line, column) => {
    const { db } = await lake({ people });
    await expect(db.execute(text)).toFailWith(code, message, { line, column });
  });

  test.each(
    [
      ['SELECT 1 / (id - id)::INT FROM people', 'INVALID_VALUE', 'divided by zero'],
      ['SELECT firstName::INT FROM people', 'INVALID_VALUE', 'Ada'],
      ['BEGIN', 'UNSUPPORTED', 'transaction of its own'],
      ['SET datafusion.execution.batch_size = 1', 'UNSUPPORTED', 'SET'],
      ['SELECT * INTO other FROM people', 'UNSUPPORTED', 'inside a query'],
      ['EXPLAIN ANALYZE DELETE FROM people', 'UNSUPPORTED', 'EXPLAIN'],
      ['-- nothing', 'INVALID_ARGUMENT', 'no statement'],
      [`SELECT ${'('.repeat(500)}1${')'.repeat(500)}`, 'LIMIT_EXCEEDED', 'nested'],
      [`SELECT 1${' + 1'.repeat(100_000)}`, 'LIMIT_EXCEEDED', 'chain'],
      [`SELECT 1${' UNION ALL SELECT 1, 2'.repeat(10_000)}`, 'LIMIT_EXCEEDED', 'chain'],
    ].map(([text, ...rest]) => [(text as string).slice(0, 50), text, ...rest]),
  )('in %j is clear', async (_, text, code, message) => {
    const { db } = await lake({ people });
    await expect(db.execute(text)).toFailWith(code, message);
  });

  test('is not a crash for the longest chain that is allowed', async () => {
    const { values } = await lake({ people });
    expect(
      await values(`SELECT id FROM people WHERE ${range(900, (index) => `id = ${index + 3}`).join(' OR ')}`),
    ).toEqual([3]);
  });

  test('of a missing addon names the step that builds it', async () => {
    const { stdout } = await runScript(`
      const { dlopen } = process;
      process.dlopen = (module, file) => { if (file.includes('lancewright-sql')) throw new Error('gone'); return dlopen(module, file); };
      await require('lancewright/sql').connect('none').catch((error) => console.log(error.code, error.message));`);
    expect(stdout).toMatch(/^UNSUPPORTED .*npm run build:sql/);
  });
});

test('the core loads nothing of SQL, and connecting makes nothing', async () => {
  const { stdout } = await runScript(
    `await lw.write(args.path, [{ id: 1 }]);
     console.log(Object.keys(require.cache).filter((file) => /sql/.test(file.slice(args.root.length))).length);`,
    { path: freshPath(), root },
  );
  expect(stdout).toBe('0');
  const folder = freshPath('lake');
  await (
    await connect(folder)
  ).execute`SHOW TABLES`;
  expect(existsSync(folder)).toBe(false);
});
