// Statements to which SQL once gave a wrong answer without an error. The expected values are PostgreSQL's.
import { join } from 'node:path';
import { t, write } from 'lancewright';
import { freshPath, range } from '../support/datasets';
import { agreedRows } from '../support/pylance';
import { connected, lake, runAll } from '../support/sql';

const SET_UP = [
  'CREATE TABLE t (id INT)',
  'INSERT INTO t VALUES (1), (2), (3)',
  'CREATE TABLE u (id INT)',
  'INSERT INTO u VALUES (1), (NULL)',
  'CREATE TABLE upper_u ("ID" INT)',
  'INSERT INTO upper_u VALUES (2)',
  'CREATE TABLE orders (cid INT, item INT)',
  'INSERT INTO orders VALUES (1, 10), (2, 20)',
  'CREATE TABLE customers (cid INT, rank INT)',
  'INSERT INTO customers VALUES (1, 7), (3, 9)',
  'CREATE TABLE p (x INT, y INT)',
  'INSERT INTO p VALUES (1, NULL), (NULL, 5), (NULL, NULL)',
  'CREATE TABLE keyed (id INT PRIMARY KEY, s SMALLINT)',
  'INSERT INTO keyed VALUES (1, 32767), (2, NULL), (3, 1), (4, 3)',
  'CREATE TABLE big (n BIGINT, d DECIMAL(38, 0))',
  `INSERT INTO big VALUES (9223372036854775807, 9${'0'.repeat(37)}), (1, 9${'0'.repeat(37)})`,
  'CREATE TABLE m (price DECIMAL(6, 2), r REAL, f DOUBLE, l TIMESTAMP)',
  "INSERT INTO m VALUES (12.34, NULL, 5, '2024-06-01 12:00:00')",
  'CREATE TABLE sales (shop TEXT, amt INT)',
  "INSERT INTO sales VALUES ('a', 1), ('a', 2), ('b', NULL)",
  'CREATE TABLE floats (n INT, f DOUBLE)',
  "INSERT INTO floats VALUES (1, '0'), (2, '-0.0'), (3, '-NaN'), (4, 'NaN'), (5, 1e300), (6, 1), (7, 2)",
];

let catalog;
beforeAll(async () => {
  catalog = await lake();
  await runAll(catalog.db, ...SET_UP);
});

const answers = (cases: [string, unknown[]][]) =>
  test.each(cases)('%s', async (query, expected) => expect(await catalog.values(query)).toEqual(expected));

describe('subqueries', () => {
  answers([
    ['SELECT id FROM t WHERE 2 NOT IN (SELECT id FROM u)', []],
    ['SELECT id FROM t WHERE NOT EXISTS (SELECT count(*) FROM u WHERE u.id = t.id)', []],
    [
      'SELECT id FROM t WHERE EXISTS (SELECT max(id) FROM u WHERE u.id = t.id HAVING count(*) = 0) ORDER BY 1',
      [2, 3],
    ],
    ['SELECT id FROM t WHERE 0 IN (SELECT count(*) FROM u WHERE u.id = t.id) ORDER BY 1', [2, 3]],
    [
      'SELECT (SELECT count(*) FROM u WHERE u.id * 2 = t.id HAVING count(*) < 1) FROM t ORDER BY id',
      [0, null, 0],
    ],
    ['SELECT id FROM t WHERE EXISTS (SELECT 1 FROM upper_u WHERE id = t.id)', [2]],
    ['SELECT * FROM (SELECT count(*) FROM t GROUP BY ROLLUP (id)) WHERE (SELECT max(id) FROM t) > 9', []],
    ['SELECT count(*) FROM t HAVING (SELECT max(id) FROM u) > 9', []],
    [
      'WITH RECURSIVE r(a, b) AS (SELECT 1, 1 UNION SELECT a, b + 1 FROM r WHERE b < 3) SELECT a FROM r',
      [1, 1, 1],
    ],
  ]);
});

describe('joins', () => {
  answers([
    ['SELECT * FROM t NATURAL JOIN upper_u', [2]],
    [
      'SELECT k.id FROM keyed k FULL JOIN t ON k.id = t.id JOIN u ON k.id - 1 IS NOT DISTINCT FROM u.id WHERE k.s > 0',
      [],
    ],
    ['SELECT k.id FROM keyed k RIGHT JOIN upper_u ON k.s = 3 WHERE k.id IS NOT NULL', [4]],
    ['SELECT * FROM orders LEFT JOIN customers USING (cid) ORDER BY item', [1, 10, 7, 2, 20, null]],
    ['SELECT * FROM (SELECT item, cid FROM orders) JOIN customers USING (cid)', [1, 10, 7]],
    ['SELECT cid, o.cid FROM orders o RIGHT JOIN customers USING (cid) ORDER BY 1', [1, 1, 3, null]],
    [
      'SELECT cid FROM orders FULL JOIN customers USING (cid) JOIN t AS c(cid) USING (cid) ORDER BY 1',
      [1, 2, 3],
    ],
    [
      'SELECT cid, count(*) FROM orders FULL JOIN customers USING (cid) WHERE cid > 1 GROUP BY cid ORDER BY cid',
      [2, 1, 3, 1],
    ],
    ['SELECT p.y FROM p JOIN p AS q ON p.x IS NOT DISTINCT FROM q.x WHERE p.y = q.y', [5]],
  ]);
});

describe('numbers', () => {
  answers([
    ['SELECT price / 1e9 FROM m', [1.234e-8]],
    ['SELECT round(2::DECIMAL(5, 0) / 3::DECIMAL(5, 0), 4)', [0.6667]],
    ['SELECT (123456789012345678901234.5 / 5)::DECIMAL(30, 2)', ['24691357802469135780246.90']],
    ['SELECT avg(price) FROM (SELECT price FROM m UNION ALL VALUES (0), (0))', [12.34 / 3]],
    ['SELECT avg(n) FROM (SELECT n FROM big UNION ALL SELECT -9223372036854775806)', [2 / 3]],
    ['SELECT sum(n::DECIMAL(38, 0)) FROM big', ['9223372036854775808']],
    ['SELECT coalesce(r, 0.1, f) FROM m', [0.1]],
    ['SELECT 0.1 + 0.2, round(1.005, 2), id FROM t WHERE id * 0.1 = 0.3', [0.3, 1.01, 3]],
    ['SELECT 2.5::INT, 2.5::DOUBLE::INT, 3.7::DOUBLE::INT, (price + 0.2)::INT FROM m', [3, 2, 4, 13]],
    ['SELECT 9::BIGINT UNSIGNED / 2', ['4']],
    ['SELECT * FROM (VALUES (1.5::DECIMAL(3, 1)), (1e-20::DOUBLE))', [1.5, 1e-20]],
    ['SELECT lag(id, 1, 0.5) OVER (ORDER BY id) FROM t', [0.5, 1, 2]],
    ['SELECT round(-0.2) = 0, round(-0.2::DOUBLE) = 0', [true, true]],
    ['SELECT count(*) FROM (VALUES (-0.2), (0.2)) AS v(x) GROUP BY round(x)', [2]],
    ['SELECT n FROM floats ORDER BY f, n', [1, 2, 6, 7, 5, 3, 4]],
    ['SELECT count(DISTINCT f), count(*) FILTER (WHERE f < 0) FROM floats', [5, 0]],
    ['SELECT sum(f) OVER (ORDER BY n ROWS 1 PRECEDING) FROM floats ORDER BY n DESC LIMIT 1', [3]],
  ]);
});

describe('a written number as text', () => {
  answers([
    ["SELECT 1.50::TEXT, concat('$', -0.10), '$' || 2.0, .5::TEXT", ['1.50', '$-0.10', '$2.0', '0.5']],
  ]);
});

describe('times', () => {
  answers([
    ["SELECT DATE '2024-01-01' + INTERVAL '36 hours'", [new Date('2024-01-02T12:00Z')]],
    ["SELECT (l::TIMESTAMP(0) + INTERVAL '0.5 seconds')::TEXT FROM m", ['2024-06-01 12:00:00.5']],
    ["SELECT l AT TIME ZONE 'Europe/Berlin' < l FROM m", [true]],
    [
      "SELECT extract(hour FROM l AT TIME ZONE 'Europe/Berlin'), (l::TIMESTAMPTZ AT TIME ZONE 'Europe/Berlin')::TEXT FROM m",
      [10, '2024-06-01 14:00:00'],
    ],
    [
      "SELECT INTERVAL '36 hours' > INTERVAL '1 day', extract(hour FROM l - TIMESTAMP '2024-05-30 00:00:00') FROM m",
      [true, 12],
    ],
    ["SELECT TIMESTAMP '2024-01-01 00:00:00.9996'::TIMESTAMP(3)", [new Date('2024-01-01T00:00:01Z')]],
    [
      "SELECT '2024-01-01 10:00:00.6'::TIMESTAMP(0), '1969-12-31 23:59:58.4'::TIMESTAMP(0), '2024-01-01T10:00:00.9996+02:00'::TIMESTAMPTZ(3)",
      [new Date('2024-01-01T10:00:01Z'), new Date(-2000), new Date('2024-01-01T08:00:01Z')],
    ],
    ["SELECT TRY_CAST('soon.9' AS TIMESTAMP(0)), NULL::TEXT::TIMESTAMPTZ(0)", [null, null]],
    [
      "WITH RECURSIVE days(d) AS (SELECT DATE '2024-01-01' UNION ALL SELECT d + INTERVAL '1 day' FROM days WHERE d < DATE '2024-01-02') SELECT d::TEXT FROM days ORDER BY d",
      ['2024-01-01', '2024-01-02'],
    ],
  ]);
});

test('a time or a timestamp is compared with all digits of a literal or of another unit', async () => {
  const folder = freshPath('lake');
  const schema = t.schema({
    id: t.int32(),
    s: t.time('s'),
    ms: t.time('ms'),
    at: t.timestamp(),
    text: t.string(),
  });
  const rows = [
    { id: 1, s: 49_500n, ms: 49_500_500n, at: new Date(0), text: '13:45:00.5' },
    { id: 2, s: 49_501n, ms: 49_501_000n, at: new Date(1), text: '13:45:01' },
  ];
  await write(join(folder, 'times.lance'), rows, { schema });
  const { values } = await connected(folder);
  for (const [condition, expected] of [
    ["s = '13:45:00'", [1]],
    ["s = '13:45:00.5'", []],
    ["s < '13:45:00.5'", [1]],
    ["s IN ('13:45:00.5', '13:45:01')", [2]],
    ["s BETWEEN '13:45:00.5' AND '13:45:02'", [2]],
    ["ms >= '13:45:00.5004'", [2]],
    ["s > TIME '13:45:00.5'", [2]],
    ["ms = TIME '13:45:00.5'", [1]],
    ['s < ms', [1]],
    ['s = text', [2]],
    ["greatest(s, '13:45:00.5') = ms", [1, 2]],
    ["at < '9999-12-31'", [1, 2]],
    ["at < '1970-01-01 00:00:00.0005'", [1]],
    ["at = '1970-01-01T02:00:00.001+02:00'", [2]],
  ])
    expect([condition, await values(`SELECT id FROM times WHERE ${condition} ORDER BY id`)]).toEqual([
      condition,
      expected,
    ]);
});

test('a map of JSON, which would be stored as a map of text, is refused', async () => {
  await expect(catalog.db.execute('CREATE TABLE j (m MAP(TEXT, JSON))')).toFailWith(
    'UNSUPPORTED',
    'MAP of JSON',
  );
});

test('an inner LATERAL join with a HAVING, which would keep every row, is refused', async () => {
  const lateral = 'LATERAL (SELECT count(*) AS n FROM u WHERE u.id = t.id HAVING count(*) > 9) AS l';
  await expect(catalog.values(`SELECT n FROM t, ${lateral}`)).toFailWith('UNSUPPORTED', 'outer WHERE');
  expect(await catalog.values(`SELECT n FROM t LEFT JOIN ${lateral} ON true`)).toEqual([null, null, null]);
});

test('a LATERAL subquery with DISTINCT is answered only if it is correlated by =', async () => {
  const query = (op) =>
    `SELECT n FROM t, LATERAL (SELECT DISTINCT 1 AS n FROM t AS v WHERE v.id ${op} t.id) AS l`;
  await expect(catalog.values(query('>='))).toFailWith('UNSUPPORTED', 'Use a join');
  expect(await catalog.values(query('='))).toEqual([1, 1, 1]);
});

describe('groups and conditions', () => {
  answers([
    [
      'SELECT 3 / n FROM (SELECT 2 AS n UNION ALL SELECT RANK() OVER (ORDER BY id) FROM t) ORDER BY 1',
      [1, 1, 1, 3],
    ],
    ['SELECT max(s) OVER (ORDER BY s DESC) AS m FROM keyed ORDER BY m', [32767, 32767, 32767, null]],
    ['SELECT count(s) OVER (ORDER BY s ROWS 1 PRECEDING) AS n FROM keyed ORDER BY n', [1, 1, 2, 2]],
    [
      'SELECT last_value(-abs(s) IGNORE NULLS) OVER (ORDER BY id) FROM keyed ORDER BY id',
      [-32767, -32767, -1, -3],
    ],
    ['SELECT -t.id AS id FROM t GROUP BY t.id ORDER BY 1 LIMIT 1', [-3]],
    [
      'SELECT count(*) OVER (ORDER BY s RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM keyed ORDER BY id',
      [1, 1, 1, 1],
    ],
    [
      'SELECT count(*) OVER (ORDER BY s::DECIMAL(5, 0) RANGE 1.5 PRECEDING) FROM keyed ORDER BY id',
      [1, 1, 1, 1],
    ],
    ['SELECT count(*) OVER (ORDER BY id::DECIMAL(38, 0) RANGE 1.5 PRECEDING) FROM t ORDER BY id', [1, 2, 2]],
    ['SELECT count(*) OVER (ORDER BY id RANGE 0.99999999999 PRECEDING) FROM t ORDER BY id', [1, 1, 1]],
    ['SELECT NOT (x IN (1, 2, 5, 6) AND x IN (3, 4, 7, 8)) FROM p', [true, null, null]],
    ['SELECT (x, y) = (x, y), (x, y) NOT IN ((2, 2), (3, 5)) FROM p', [null, true, null, null, null, null]],
    [
      "SELECT string_agg(amt::TEXT, '' ORDER BY amt), string_agg(amt::TEXT, '' ORDER BY amt DESC) FROM sales WHERE amt > 0 GROUP BY shop",
      ['12', '21'],
    ],
    ['SELECT shop, min(amt) m FROM sales GROUP BY shop ORDER BY m LIMIT 10', ['a', 1, 'b', null]],
    ["SELECT count(*) FROM t WHERE id > 9 GROUP BY 'all'", []],
    ['SELECT shop, count(*) FROM sales GROUP BY shop WITH ROLLUP ORDER BY 1', ['a', 2, 'b', 1, null, 3]],
    ['SELECT -id AS id FROM t ORDER BY id + 0', [-1, -2, -3]],
  ]);
});

describe('statements that used to fail', () => {
  answers([
    [
      "SELECT to_timestamp(id || '/02/2024 10:30', '%d/%m/%Y %H:%M')::TEXT FROM t WHERE id = 3",
      ['2024-02-03 10:30:00+00'],
    ],
    ['SELECT sum(id) a, sum(id::decimal(38, 0)) b FROM t', [6, '6']],
    ['SELECT CAST(id AS DOUBLE) FROM t ORDER BY id', [1, 2, 3]],
    ["SELECT 2 * INTERVAL '1 month 2 days 3 seconds'", [{ months: 2, days: 4, nanoseconds: 6e9 }]],
  ]);

  test('a name may be given twice', async () => {
    expect(await catalog.rows('SELECT 52 a, 13 a')).toEqual([{ a: 52, a_2: 13 }]);
  });
});

test.each([
  ['SELECT sum(n) FROM big', 'INVALID_VALUE', 'DECIMAL(38, 0)'],
  ['SELECT sum(n) FROM big GROUP BY d', 'INVALID_VALUE', 'too large'],
  ['SELECT sum(n) OVER (ORDER BY n ROWS 1 PRECEDING) FROM big', 'INVALID_VALUE', 'too large'],
  ['SELECT sum(d) FROM big', 'INVALID_VALUE', 'too large'],
  ['SELECT 1 << 63', 'INVALID_VALUE', 'too large'],
  ['SELECT d + 20000000000000000000000000000000000001 FROM big', 'INVALID_VALUE', 'too large'],
  ['SELECT -(-n - 1) FROM big', 'INVALID_VALUE', 'too large'],
  ['SELECT 1e300::REAL', 'INVALID_VALUE', 'DOUBLE'],
  ["SELECT '2024-01-01 23:00:00-05'::DATE", 'INVALID_VALUE', 'TIMESTAMPTZ'],
  ['SELECT 2 ^ 3', 'UNSUPPORTED', 'power(a, b)'],
  ["SELECT to_char(l, 'YYYY-MM-DD') FROM m", 'UNSUPPORTED', '%Y-%m-%d'],
  ['SELECT to_char(l, shop) FROM m, sales', 'UNSUPPORTED', '%Y-%m-%d'],
  ['SELECT id FROM t PREWHERE id > 1', 'UNSUPPORTED', 'PREWHERE'],
  ['SELECT * FROM (SELECT id FROM t) TABLESAMPLE (1 ROWS)', 'UNSUPPORTED', 'random()'],
  ['SELECT * FROM generate_series(1, 2) WITH ORDINALITY', 'UNSUPPORTED', 'row_number()'],
  ['SELECT abs(id) FILTER (WHERE id > 1) FROM t', 'INVALID_ARGUMENT', 'no aggregate'],
  [
    'SELECT id FROM t WHERE EXISTS (SELECT 1 FROM u, u AS v WHERE id = 1)',
    'INVALID_ARGUMENT',
    'More than one table',
  ],
])('%s is refused', async (query, code, message) => {
  await expect(catalog.values(query)).toFailWith(code, message);
});

describe('a statement that writes', () => {
  test.each([16 << 20, 1 << 30])(
    'keeps every row for NOT IN over a null, with a memory limit of %i',
    async (memoryLimit) => {
      const { db } = await lake(
        { t: range(600_000, (id) => ({ id })), u: [{ id: 1 }, { id: null }] },
        { memoryLimit },
      );
      expect(await db.execute`DELETE FROM t WHERE id NOT IN (SELECT id FROM u)`).toMatchObject({
        rowsDeleted: 0,
      });
      expect(await db.execute`DELETE FROM t WHERE 2 NOT IN (SELECT id FROM u)`).toMatchObject({
        rowsDeleted: 0,
      });
    },
  );

  test('deletes only the rows that match', async () => {
    const old = { id: 1, ts: new Date('2020-01-01') };
    const { db, rows } = await lake({
      s: [old, { id: 2, ts: new Date() }, { ...old, id: 3 }],
      u: [{ ID: 3 }],
    });
    await db.execute`DELETE FROM s WHERE now() - ts < INTERVAL '1 day'`;
    await db.execute`DELETE FROM s WHERE EXISTS (SELECT 1 FROM u WHERE id = s.id)`;
    expect(await rows('SELECT * FROM s')).toEqual([old]);
  });

  test('stores no product that has overflowed, and a quotient only if it is exact', async () => {
    const { db, values } = await lake();
    await runAll(
      db,
      'CREATE TABLE o (cents INT, qty INT, total BIGINT, share DECIMAL(30, 2))',
      'INSERT INTO o VALUES (50000, 50000, 0, 12345678901234567890.12)',
    );
    await expect(db.execute`UPDATE o SET total = cents * qty`).toFailWith('INVALID_VALUE', 'CAST');
    await expect(db.execute`UPDATE o SET share = share / 9`).toFailWith('INVALID_VALUE', 'exactly');
    await db.execute`UPDATE o SET total = cents::BIGINT * qty, share = share / 2`;
    expect(await values('SELECT total, share FROM o')).toEqual([2_500_000_000, '6172839450617283945.06']);
  });

  test("inserts the columns of a join's * in their order, and an interval as a struct", async () => {
    const { db, pathOf } = catalog;
    await runAll(
      db,
      'CREATE TABLE joined (cid INT, item INT, rank INT)',
      'INSERT INTO joined SELECT * FROM orders JOIN customers USING (cid)',
      "CREATE TABLE spans AS SELECT INTERVAL '1 year 2 days' AS span",
    );
    expect(await agreedRows(pathOf('joined'))).toEqual([{ cid: 1, item: 10, rank: 7 }]);
    expect(await agreedRows(pathOf('spans'))).toEqual([{ span: { months: 12, days: 2, nanoseconds: 0 } }]);
  });
});
