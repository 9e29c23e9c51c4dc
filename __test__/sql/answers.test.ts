// Statements that DataFusion alone answers wrongly, rounds or refuses. DuckDB is the judge.
import { py } from '../support/pylance';
import { lake, runAll } from '../support/sql';

const SET_UP = [
  'CREATE TABLE a (x INT, tag TEXT)',
  "INSERT INTO a VALUES (1, 'p'), (2, 'q'), (NULL, 'r')",
  'CREATE TABLE b (x INT, tag TEXT)',
  "INSERT INTO b VALUES (2, 'p'), (3, 'q'), (NULL, 'q')",
  'CREATE TABLE v (userId INT, p DECIMAL(10, 2), r REAL, ts TIMESTAMP(3), ns TIMESTAMP(9), d DATE)',
  `INSERT INTO v VALUES (1, 98765.43, 0.1, '2024-01-01 10:00:00.123', '2024-01-01 10:00:00.5', '9999-12-31'),
    (2, 39.38, 2, '1969-12-31 23:59:59.999', NULL, '1970-01-01'), (3, NULL, NULL, NULL, NULL, NULL)`,
];

let catalog;
beforeAll(async () => {
  catalog = await lake();
  await runAll(catalog.db, ...SET_UP);
});

test.each([
  'SELECT tag FROM a WHERE x NOT IN (SELECT x FROM b WHERE x > 0) OR x = 100',
  'SELECT tag FROM a WHERE x NOT IN (SELECT x FROM b) OR x = 2',
  'SELECT tag FROM a WHERE x NOT IN (SELECT x FROM b WHERE false) OR x = 100',
  'SELECT tag FROM a WHERE NOT (x IN (SELECT x FROM b WHERE x > 0))',
  'SELECT tag FROM a WHERE (x IN (SELECT x FROM b)) IS NULL',
  'SELECT tag FROM a WHERE x NOT IN (SELECT x FROM b WHERE b.tag = a.tag)',
  'SELECT tag FROM a WHERE x NOT IN (SELECT x FROM b WHERE b.tag < a.tag)',
  'SELECT userId FROM v WHERE p IN (1234.56, 98765.43)',
  'SELECT userId FROM v WHERE p NOT IN (1, 2, 3, 98765.43)',
  'SELECT userId FROM v WHERE abs(p) BETWEEN 98765.43 AND 98765.43',
  'SELECT coalesce(p, 98765.43)::TEXT || CASE p WHEN 98765.43 THEN 1 ELSE 0 END FROM v',
  'SELECT userId FROM v WHERE nullif(p, 98765.43) IS NULL',
  'SELECT userId FROM v WHERE CAST(p AS INT) = 39',
  'SELECT userId FROM v WHERE CAST(p AS DECIMAL(10, 1)) = 39.4',
  'SELECT userId FROM v WHERE r = 0.1',
  ...['<', '<=', '=', '<>', '>', '>='].flatMap((op) => [
    `SELECT userId FROM v WHERE ts ${op} TIMESTAMP '2024-01-01 10:00:00.1234'`,
    `SELECT userId FROM v WHERE TIMESTAMP '1969-12-31 23:59:59.9995' ${op} ts`,
    `SELECT userId FROM v WHERE d ${op} TIMESTAMP '1970-01-01 12:00:00'`,
  ]),
  'SELECT userId FROM v WHERE d > now()',
  ...[
    '2024-03-31 01:30',
    '2024-03-31 02:30',
    '2024-10-27 02:30',
    '2024-11-03 01:30',
    '1969-07-01 00:00',
  ].flatMap((time) =>
    ['Europe/Berlin', 'America/New_York'].map(
      (zone) => `SELECT extract(epoch FROM TIMESTAMP '${time}:00' AT TIME ZONE '${zone}')`,
    ),
  ),
  "SELECT round(1000 * extract(epoch FROM ts AT TIME ZONE 'Asia/Kolkata')) FROM v",
  "SELECT tag FROM a WHERE tag > '' AND x IS DISTINCT FROM 1 OR x = 1",
  "SELECT tag FROM a WHERE x IS NOT DISTINCT FROM NULL AND tag = 'r' OR x = 1",
  "SELECT tag FROM a WHERE tag !~~* 'P'",
  'WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 5) SELECT n FROM t',
  'SELECT max(userid) AS userid FROM v',
  'SELECT userId FROM (SELECT * REPLACE (userid + 1 AS userid) FROM v)',
  'SELECT * EXCLUDE (TAG) FROM a WHERE x > 0',
  'SELECT coalesce(a.x, b.x, 0) FROM a FULL JOIN b USING (x)',
  'SELECT l[1].n FROM (SELECT [{n: 7}] AS l)',
])('%s', async (query) => {
  const code =
    'import duckdb\ndb = duckdb.connect()\nfor statement in set_up: db.execute(statement)\nreturn [row[0] for row in db.execute(query).fetchall()]';
  expect((await catalog.values(query)).toSorted()).toEqual(
    (await py(code, { set_up: SET_UP, query })).toSorted(),
  );
});

test.each([
  ['SELECT userId FROM v WHERE ns < $1', [new Date('9999-12-31')], [1]],
  ['SELECT userId FROM v WHERE ns > $1 AND d = $2', [new Date('0001-01-01'), new Date('9999-12-31')], [1]],
  ["SELECT userId FROM v WHERE p IN ($1) OR p = '39.384'", [[98_765.43, 1]], [1]],
  ['SELECT userId FROM v WHERE d IN ($1)', [['1970-01-01']], [2]],
  ['SELECT userId % ? FROM v GROUP BY userId % ? ORDER BY 1', [2, 2], [0, 1]],
  ['SELECT sum(userId) OVER (ORDER BY userId ROWS ? PRECEDING) FROM v', [1], [1, 3, 5]],
  ["SELECT DATE '2030-01-01' + INTERVAL $1 DAY", [2], [new Date('2030-01-03')]],
])('%s takes %j', async (query, parameters, expected) => {
  expect(await catalog.values(query, parameters)).toEqual(expected);
});

test.each([
  'SELECT x FROM a EXCEPT ALL SELECT x FROM b',
  "SELECT 'abc' SIMILAR TO 'a%'",
  'INSERT INTO a VALUES ((SELECT max(x) FROM a), NULL)',
])('%s is refused, where its answer would be wrong', async (query) => {
  await expect(catalog.db.execute(query)).toFailWith('UNSUPPORTED');
});

test.each([
  ["INSERT OR REPLACE INTO a VALUES (1, 'p')", 'ON CONFLICT'],
  ['SELECT * FROM (SELECT [x] AS items FROM a), unnest(items)', 'unnest in the select list'],
])('%s is refused, with what to use instead', async (query, remedy) => {
  await expect(catalog.db.execute(query)).toFailWith('UNSUPPORTED', remedy);
});
