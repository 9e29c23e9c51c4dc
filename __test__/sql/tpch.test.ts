import { execFileSync } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { from } from 'lancewright';
import { freshPath } from '../support/datasets';
import { root } from '../support/node';
import { py, setting } from '../support/pylance';
import { connected, lake } from '../support/sql';

/** The smallest scale at which every query finds rows. */
const SCALE = '0.02';

const queries = readFileSync(join(root, 'benchmarks/tpch.sql'), 'utf8').split(';\n').slice(0, -1);
const parquet = freshPath('tpch');
let catalog;

beforeAll(async () => {
  execFileSync(
    join(dirname(setting('TEST_PYTHON')), 'tpchgen-cli'),
    ['parquet', '-s', SCALE, '-o', parquet],
    { stdio: 'ignore' },
  );
  const tables = readdirSync(parquet).map((file) => [
    file.replace('.parquet', ''),
    { source: from.parquet(join(parquet, file)), options: { maxRowsPerFile: 50_000 } },
  ]);
  catalog = await lake(Object.fromEntries(tables));
});

const duckDb = (query) =>
  py(
    `
import datetime, decimal, duckdb, pathlib
db = duckdb.connect(config={'autoinstall_known_extensions': False})
for file in pathlib.Path(parquet).iterdir():
    db.read_parquet(str(file)).create_view(file.stem)
spelled = lambda value: str(value) if isinstance(value, (decimal.Decimal, datetime.date)) else value
return [[spelled(value) for value in row] for row in db.execute(query).fetchall()]`,
    { parquet, query },
  );

/** Where DuckDB has a decimal ours has the same digits. Its quotients are floats, and ours decimals of 6 places or more. */
function expectSameAnswer(ours, theirs) {
  const spelled = (value) => (value instanceof Date ? value.toISOString().slice(0, 10) : value);
  const near = (value, wanted) =>
    typeof wanted === 'number' && Math.abs(Number(value) - wanted) < 1e-6 ? wanted : spelled(value);
  expect(theirs.flat().filter((value) => value !== null)).not.toHaveLength(0);
  expect(
    ours.map((row, index) => Object.values(row).map((value, at) => near(value, theirs[index]?.[at]))),
  ).toEqual(theirs);
}

test('there are 22 queries', () => expect(queries).toHaveLength(22));

test.each(queries.map((query, index) => [index + 1, query]))(
  "query %i gives DuckDB's answer",
  async (_, query) => {
    expectSameAnswer(await catalog.rows(query), await duckDb(query));
  },
);

test.each([3, 9, 13, 18, 21])('query %i gives the same under the least memory limit', async (number) => {
  const { rows } = await connected(catalog.folder, { memoryLimit: 16 << 20 });
  expectSameAnswer(await rows(queries[number - 1]), await duckDb(queries[number - 1]));
});
