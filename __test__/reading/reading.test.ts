import { rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { RecordBatch } from 'apache-arrow';
import fc from 'fast-check';
import { and, eq, gt, gte, inList, isNull, lt, lte, ne, not, openDataset, or, t, write } from 'lancewright';
import { collect, filesIn, freshPath, ids, range, readRows, written } from '../support/datasets';
import { py } from '../support/pylance';
import { randomFrom, search } from '../support/samples';

const opened = async (rows, options?) => openDataset(await written(rows, options));

test('a dataset is one version for ever', async () => {
  const path = await written(ids(1));
  const first = await openDataset(path);
  await write(path, ids(1, 1));
  const second = await first.latest();
  expect([first.version, await first.countRows(), second.version, await second.countRows()]).toEqual([
    1, 1, 2, 2,
  ]);
  expect(await (await openDataset(path, { version: 1 })).scan().toArray()).toEqual(ids(1));
  await expect(openDataset(path, { version: 3 })).toFailWith('NOT_FOUND', 'the latest is 2');
  await expect(openDataset(freshPath())).toFailWith('NOT_FOUND', 'no dataset');
});

describe('a scan', () => {
  const rows = range(250, (id) => ({ id, name: id % 5 ? `n${id}` : null, vec: Float32Array.of(id, -id) }));
  let dataset;
  beforeAll(async () => (dataset = await opened(rows, { maxRowsPerFile: 20, types: { id: t.int32() } })));

  test('is lazy, repeatable and not a thenable', async () => {
    const scan = dataset.scan();
    expect(await scan).toBe(scan);
    expect(await collect(scan.rows())).toHaveRows(rows);
    expect(await scan.toArray()).toHaveRows(rows);
  });

  test('gives the columns asked for, in that order, and filters on others', async () => {
    const [row] = await dataset.scan({ columns: ['vec', 'name'], where: eq('id', 7) }).toArray();
    expect(Object.entries(row)).toEqual([
      ['vec', Float32Array.of(7, -7)],
      ['name', 'n7'],
    ]);
  });

  test.each([0, 1, 20, 21, 999])('stops at a limit of %i', async (limit) => {
    expect(await dataset.scan({ limit }).toArray()).toHaveRows(rows.slice(0, limit));
    expect(await dataset.scan({ limit, where: gte('id', 105) }).toArray()).toHaveRows(
      rows.slice(105, 105 + limit),
    );
  });

  test('gives Arrow batches and tables, with a schema even when empty', async () => {
    const batches = await collect(dataset.scan().batches());
    expect(batches.every((batch) => batch instanceof RecordBatch)).toBe(true);
    const table = await dataset.scan().toArrow();
    expect([table.numRows, table.getChild('name').get(21), [...table.getChild('vec').get(249)]]).toEqual([
      250,
      'n21',
      [249, -249],
    ]);
    const empty = await dataset.scan({ limit: 0 }).toArrow();
    expect([empty.numRows, empty.schema.names]).toEqual([0, ['id', 'name', 'vec']]);
  });

  test('gives columns, as typed arrays where it can', async () => {
    const columns = await dataset.scan().toColumns();
    expect(columns).toEqual({
      id: Int32Array.from(rows, ({ id }) => id),
      name: rows.map(({ name }) => name),
      vec: rows.map(({ vec }) => vec),
    });
    expect(await dataset.scan({ limit: 0 }).toColumns()).toEqual({
      id: new Int32Array(0),
      name: [],
      vec: [],
    });
  });

  test('gives tensors of exactly batchSize rows, across fragments', async () => {
    const batches = await collect(dataset.scan({ columns: ['id', 'vec'] }).tensors({ batchSize: 64 }));
    expect(batches.map(({ id, vec }) => [id.shape, vec.shape])).toEqual(
      [64, 64, 64, 58].map((count) => [[count], [count, 2]]),
    );
    expect(batches[1].vec.data).toEqual(
      Float32Array.from(rows.slice(64, 128).flatMap(({ vec }) => [...vec])),
    );
    await expect(() => dataset.scan().tensors()).toFailWith('INVALID_ARGUMENT', 'name is string');
    await expect(collect((await opened([{ x: 1 }, {}])).scan().tensors())).toFailWith(
      'INVALID_VALUE',
      'has a null',
    );
  });

  test('stops with the reason of its signal', async () => {
    const controller = new AbortController();
    const seen = [];
    const reading = async () => {
      for await (const row of dataset.scan({ signal: controller.signal }).rows())
        if (seen.push(row) === 3) controller.abort('enough');
    };
    await expect(reading()).rejects.toBe('enough');
    expect(seen).toHaveLength(3);
  });

  test.each([
    [{ columns: ['nam'] }, 'Did you mean "name"?'],
    [{ columns: ['id', 'id'] }, 'twice'],
    [{ filter: eq('id', 1) }, 'unknown option "filter"'],
    [{ limit: -1 }, 'at least 0'],
    [{ where: 'id > 1' }, 'SQL text is not a predicate'],
    [{ where: eq('idd', 1) }, 'Did you mean "id"?'],
    [{ where: eq('id', 'one') }, 'cannot compare column id'],
    [{ where: eq('vec', 1) }, 'isNull'],
    [{ where: eq(['id', 'x'], 1) }, 'not a struct'],
  ])('refuses %j before any work', async (options, reason) => {
    await expect(() => dataset.scan(options)).toFailWith('INVALID_ARGUMENT', reason);
  });
});

test("int64: 'number' gives numbers at every depth, and throws on an unsafe one", async () => {
  const dataset = await opened([{ a: 1n, b: [{ c: 2n }] }, { a: 2n ** 53n }]);
  expect(await dataset.scan({ int64: 'number', limit: 1 }).toArray()).toEqual([{ a: 1, b: [{ c: 2 }] }]);
  await expect(dataset.scan({ int64: 'number' }).toArray()).toFailWith(
    'INVALID_VALUE',
    'not a safe integer',
    { path: ['a'] },
  );
});

test("timestamps: 'date' drops what is finer than a millisecond, toward the past", async () => {
  const dataset = await opened([{ at: 1_999n }, { at: -1n }], { types: { at: t.timestamp('us') } });
  expect(await dataset.scan({ timestamps: 'date' }).toArray()).toEqual([
    { at: new Date(1) },
    { at: new Date(-1) },
  ]);
});

describe('predicates', () => {
  test.each([
    [
      t.int8(),
      [-1, 1, 2],
      [lt('x', 1.5), lt('x', 1000), gte('x', -Infinity), eq('x', 1.5), gt('x', 1n)],
      [2, 3, 3, 0, 1],
    ],
    [
      t.uint64(),
      [0n, 2n ** 64n - 2n, 2n ** 64n - 1n],
      [eq('x', 2n ** 64n - 1n), gt('x', -1), lt('x', 10n ** 90n)],
      [1, 3, 3],
    ],
    [t.int64(), [2n ** 60n, 2n ** 60n + 1n], [eq('x', 2 ** 60), gt('x', 2 ** 60)], [1, 1]],
    [
      t.float64(),
      [-0, 0, NaN, Infinity],
      [eq('x', 0), lt('x', 0), eq('x', NaN), gt('x', Infinity)],
      [2, 0, 1, 1],
    ],
    [t.float32(), [0.1, 0.2], [eq('x', 0.1), lte('x', 0.1)], [1, 1]],
    [t.decimal(5, 2), ['1.10', '1.11'], [eq('x', 1.1), gt('x', '1.105'), lt('x', 1e30)], [1, 1, 2]],
    [t.decimal(60, 0), [10n ** 50n, -1], [eq('x', 10n ** 50n), lt('x', 0)], [1, 1]],
    [t.timestamp('s'), [0, 1000], [gte('x', new Date(1)), eq('x', '1970-01-01T01:00:01+01:00')], [1, 1]],
    [
      t.date(),
      ['2026-01-01', '2026-01-02'],
      [gt('x', new Date('2026-01-01T12:00Z')), eq('x', '2026-01-01')],
      [1, 1],
    ],
    [t.time('s'), [1n, 2n], [gt('x', 1n)], [1]],
    [t.bool(), [true, false, false], [eq('x', false), gt('x', false)], [2, 1]],
    [
      t.string(),
      ["it's", 'é', '😀', '\uffff'],
      [eq('x', "it's"), gt('x', '\uffff'), inList('x', ['é', 'b', "it's"])],
      [1, 1, 2],
    ],
    [
      t.binary(),
      [Uint8Array.of(1), Uint8Array.of(1, 0)],
      [eq('x', Buffer.of(1)), gt('x', Buffer.of(1))],
      [1, 1],
    ],
  ])('compare %j by value', async (type, values, predicates, counts) => {
    const dataset = await opened(
      [...values, null].map((x) => ({ x })),
      { types: { x: type } },
    );
    expect(await Promise.all(predicates.map((predicate) => dataset.countRows(predicate)))).toEqual(counts);
  });

  test('nest to any depth', async () => {
    const where = range(20_000, (id) => eq('id', id * 2)).reduce((all, one) => or(all, one));
    expect(await (await opened(ids(10))).countRows(where)).toBe(5);
  });

  test("select the rows that SQL's logic of nulls selects", async () => {
    const { below, pick } = randomFrom(1);
    const value = () => pick([null, below(5), below(5)]);
    const rows = range(300, (id) => ({ id, a: value(), s: below(5) ? { b: value() } : null }));
    const path = await written(rows, { maxRowsPerFile: 70, types: { a: t.int32() } });
    await py("lance.dataset(path).delete('id < 9')", { path });

    const column = fc.constantFrom(['a', (row) => row.a], [['s', 'b'], (row) => row.s?.b ?? null]);
    const literal = fc.constantFrom(null, 0, 1, 2.5, 4);
    const comparison = fc.constantFrom(
      [eq, (a, b) => a === b],
      [ne, (a, b) => a !== b],
      [lt, (a, b) => a < b],
      [lte, (a, b) => a <= b],
      [gt, (a, b) => a > b],
      [gte, (a, b) => a >= b],
    );
    const any = (truths) => (truths.includes(true) ? true : truths.includes(null) ? null : false);
    const negate = (truth) => (truth === null ? null : !truth);
    const compare = (holds, a, b) => (a === null || b === null ? null : holds(a, b));
    const { term } = fc.letrec((tie) => ({
      term: fc.oneof(
        { maxDepth: 3 },
        fc
          .tuple(column, comparison, literal)
          .map(([[name, of], [make, holds], x]) => [make(name, x), (row) => compare(holds, of(row), x)]),
        fc
          .tuple(column, fc.array(literal, { maxLength: 3 }))
          .map(([[name, of], xs]) => [
            inList(name, xs),
            (row) => any(xs.map((x) => compare(Object.is, of(row), x))),
          ]),
        column.map(([name, of]) => [isNull(name), (row) => of(row) === null]),
        tie('term').map(([inner, truth]) => [not(inner), (row) => negate(truth(row))]),
        tie('terms').map((all) => [
          or(...all.map(([inner]) => inner)),
          (row) => any(all.map(([, truth]) => truth(row))),
        ]),
        tie('terms').map((all) => [
          and(...all.map(([inner]) => inner)),
          (row) => negate(any(all.map(([, truth]) => negate(truth(row))))),
        ]),
      ),
      terms: fc.array(tie('term'), { maxLength: 3 }),
    }));
    const property = fc.asyncProperty(term, async ([where, truth]) => {
      expect(await readRows(path, { where })).toHaveRows(rows.slice(9).filter((row) => truth(row) === true));
    });
    await fc.assert(property, search(200));
  });
});

test('a missing or truncated data file is an error that names it', async () => {
  const path = await written(ids(1000));
  const file = join(path, 'data', filesIn(join(path, 'data'))[0]);
  truncateSync(file, 100);
  await expect(readRows(path)).toFailWith('CORRUPT', file, { file });
  rmSync(file);
  await expect(readRows(path)).toFailWith('NOT_FOUND', file, { file });
});
