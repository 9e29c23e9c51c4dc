import { openWriter, t } from 'lancewright';
import { fragmented, freshPath, range } from '../support/datasets';
import { checked, indicesAt, theirDataset } from '../support/indices';
import { lancedb } from '../support/lancedb';

/** For each type, a Python expression for the value of row `i`, and a literal in SQL that some rows have. */
const TYPES = {
  'pa.int8()': ['i * 7 % 200 - 100', '-30'],
  'pa.uint64()': ['2**64 - 1 - i % 50 if i % 2 else i % 50', '20'],
  'pa.int64()': ['(i * 7919 % 3001 - 1500) * 10**12', '0'],
  'pa.float32()': ["[float('nan'), -0.0, 0.0, float('inf'), -float('inf'), 1.5, i - 4000.0][i % 7]", '1.5'],
  'pa.float64()': ["[-float('nan'), -2.5, 1.5, i / 3][i % 4]", '1.5'],
  'pa.bool_()': ['i % 3 == 0', 'true'],
  'pa.string()': ["['', 'é', 'z', 'a long common prefix '][i % 4] + str(i % 90) * (i % 3)", "'z'"],
  'pa.large_string()': ['str(i % 1000)', "'500'"],
  'pa.binary()': ['bytes([i % 256] * (i % 3))', "X'07'"],
  'pa.binary(2)': ['bytes([i % 256, 1])', "X'0701'"],
  'pa.decimal128(20, 2)': ['Decimal(i % 500 - 250) / 4', 'CAST(1.25 AS DECIMAL(20, 2))'],
  'pa.date32()': ['i % 400 - 200', "DATE '1970-01-03'"],
  "pa.timestamp('ms')": ['(i % 400 - 200) * 1000', "CAST('1970-01-01 00:00:05' AS TIMESTAMP(3))"],
};
const tableOf = (type) =>
  `pa.table({'id': range(9000), 'v': pa.array([None if i % 11 == 0 else ${TYPES[type][0]} for i in range(9000)], ${type})})`;
const filtersOn = (column, literal) => [
  ...['=', '<', '>=', '!='].map((operator) => `${column} ${operator} ${literal}`),
  `${column} IS NULL`,
  `NOT (${column} <= ${literal})`,
];

describe.each(['btree', 'bitmap'])('a %s index', (kind) => {
  test.each(Object.keys(TYPES))('on %s answers filters as a scan does', async (type) => {
    const { path, writer } = await theirDataset(tableOf(type), { rowsPerFile: 2500 });
    await checked(path, "ds.delete('id % 13 = 1')");
    await writer.createIndex('v', { kind });
    const counts = await checked(path, 'return check_filters(ds, filters)', {
      filters: filtersOn('v', TYPES[type][1]),
    });
    expect(counts[0]).toBeGreaterThan(0);
  });

  test.each([
    ['2.0', Infinity],
    ['2.1', Infinity],
    ['2.2', 64 << 10],
  ])('has what pylance writes, in file version %s and %d bytes of memory', async (version, memoryLimit) => {
    const table = `pa.table({'id': range(250_000), 'v': [None if i % 50 == 0 else f'key {i * 7919 % 1009}' for i in range(250_000)]})`;
    const { path, writer } = await theirDataset(table, { version, memoryLimit, rowsPerFile: 70_000 });
    await writer.createIndex('v', { kind, name: 'ours' });
    const [ours, theirs] = await checked(
      path,
      `check_filters(ds, filters)
ds.create_scalar_index('v', kind.upper(), name='theirs')
def content(name):
    [segment] = segments(ds, name)
    tables = [read_file(ds, segment, file) for file in file_names(ds, segment)]
    if kind == 'bitmap': return [str(tables[0].schema.remove_metadata()), tables[0]['keys'].to_pylist()]
    pairs = tables[0].sort_by([('values', 'ascending'), ('ids', 'ascending')]).to_pydict()
    return [str(tables[0].schema.remove_metadata()), hash(tuple(tables[0]['values'].to_pylist())), hash(str(pairs)), tables[1].to_pylist()]
return content('ours'), content('theirs')`,
      { kind, filters: filtersOn('v', "'key 500'") },
    );
    expect(ours).toEqual(theirs);
  });

  test("on a struct's field has a null where the struct is null", async () => {
    const rows = range(300, (id) => ({
      id,
      at: id % 5 ? { zip: id % 7 ? id % 20 : null, city: 'x' } : null,
    }));
    const { path, writer } = await fragmented([rows]);
    await writer.createIndex(['at', 'zip'], { kind });
    expect(await indicesAt(path)).toMatchObject([{ name: 'at.zip_idx', column: 'at.zip', kind }]);
    const counts = await checked(path, 'return check_filters(ds, filters)', {
      filters: filtersOn('at.zip', 3),
    });
    expect(counts[4]).toBe(rows.filter(({ at }) => (at?.zip ?? null) === null).length);
  });

  test('is declared before the dataset exists, and LanceDB then uses it', async () => {
    const path = freshPath();
    const writer = await openWriter(path, { schema: t.schema({ id: t.int32(), v: t.string() }) });
    await writer.createIndex('v', { kind });
    expect(await checked(path, `return ids(ds, filter="v = 'a'")`)).toEqual([]);
    await writer.write(range(3000, (id) => ({ id, v: `k${id % 1000}` })));
    const [plan, found] = await lancedb(
      `const query = (await open(path)).query().where("v = 'k7'");
return [await query.explainPlan(), (await query.toArray()).map((row) => row.id)]`,
      { path },
    );
    expect(plan).toContain('ScalarIndexQuery');
    expect(found.toSorted((a, b) => a - b)).toEqual([7, 1007, 2007]);
    expect(await indicesAt(path)).toMatchObject([{ rowsIndexed: 3000, rowsUnindexed: 0, segments: 1 }]);
  });
});

test("a segment for pylance's BTREE has that index's page size, and pylance merges the two", async () => {
  const { path, writer } = await theirDataset("pa.table({'id': range(10_000)})");
  await checked(
    path,
    "from lance.indices import IndexConfig\nds.create_scalar_index('id', IndexConfig('btree', {'zone_size': 500}))",
  );
  await writer.write(range(2500, (at) => ({ id: BigInt(10_000 + at) })));
  const code = `pages = [len(read_file(ds, segment, 'page_lookup.lance')) for segment in segments(ds, 'id_idx')]
ds.optimize.optimize_indices(num_indices_to_merge=2)
return pages, len(segments(ds, 'id_idx')), check_filters(ds, ['id BETWEEN 9990 AND 10009'])`;
  expect(await checked(path, code)).toEqual([[20, 5], 1, [20]]);
});
