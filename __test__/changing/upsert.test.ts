import { closeSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { tableFromArrays } from 'apache-arrow';
import { and, eq, from, gte, isNull, lt, openDataset, openWriter, t, write } from 'lancewright';
import {
  byId,
  filesIn,
  fragmented,
  freshPath,
  ids,
  range,
  readRows,
  schemaAt,
  written,
} from '../support/datasets';
import { fileOf } from '../support/files';
import { runScript } from '../support/node';
import { agreedRows, py, withPylance } from '../support/pylance';
import { stalling } from '../support/races';
import { randomFrom } from '../support/samples';

const UPSERT = { mode: 'upsert', key: 'id' } as const;
const rows = (value, ...keys) => keys.map((id) => ({ id, value }));

describe('an upsert', () => {
  test('replaces whole rows and adds the rest, and among equal keys the last wins', async () => {
    const { path, writer } = await fragmented([rows('old', 1, 2), rows('old', 3, 3), rows('old', 4)]);
    const source = [...rows('first', 2, 5), ...rows('last', 5, 3), ...rows(null, 2)];
    expect(await writer.write(source, UPSERT)).toMatchObject({
      version: 4,
      rowsWritten: 3,
      rowsDeleted: 3,
      rowsInserted: 1,
      rowsUpdated: 2,
      rowsSkipped: 2,
    });
    expect(await agreedRows(path)).toEqual([...rows('old', 1, 4), ...rows('last', 5, 3), ...rows(null, 2)]);
    expect((await (await openDataset(path)).versions()).at(-1).operation).toBe('update');
  });

  test('creates a dataset whose primary key is its key, which later upserts and pylance then use', async () => {
    const row = (value) => ({ value, region: 'eu', id: 1 });
    const path = await written([row('a'), row('b')], { mode: 'upsert', key: ['id', 'region'] });
    await write(path, [row('c'), { ...row('d'), region: 'us' }], { mode: 'upsert' });
    const code = `ds.merge_insert().when_matched_update_all().execute(pa.Table.from_pylist([row], ds.schema))
return [f.name() for f in ds.lance_schema.unenforced_primary_key()]`;
    expect(await withPylance(path, code, { row: row('e') })).toEqual(['id', 'region']);
    expect((await agreedRows(path)).map(({ value }) => value)).toEqual(['d', 'e']);
    expect((await schemaAt(path)).fields.map(({ type }) => type.nullable)).toEqual([
      true,
      undefined,
      undefined,
    ]);
  });

  test.each([
    ['float64', t.float64(), [0, NaN, 1.5], [-0, NaN, 2.5]],
    ['float16', t.float16(), [0, NaN, 1.5], [-0, NaN, 2.5]],
    ['uint64', t.uint64(), [0n, 2n ** 64n - 1n, 1n], [0n, 2n ** 64n - 1n, 2n]],
    ['int8', t.int8(), [-128, 127, 1], [-128, 127, 2]],
    [
      'long strings',
      t.string(),
      ['', `${'x'.repeat(40)}a`, `${'x'.repeat(40)}b`],
      ['', `${'x'.repeat(40)}a`, `${'x'.repeat(40)}c`],
    ],
    ['bytes', t.binary(), [[], [0], [0, 0]].map(Buffer.from), [[], [0], [1]].map(Buffer.from)],
    ['fixed bytes', t.fixedBinary(1), [[1], [255], [3]].map(Buffer.from), [[1], [255], [4]].map(Buffer.from)],
    ['decimal', t.decimal(9, 2), ['-1.5', '2', '3'], ['-1.50', '2.00', '4']],
    ['wide decimal', t.decimal(60, 0), ['-1', '2', '3'], ['-1', '2', '4']],
    ['timestamp', t.timestamp('ns'), [-1n, 5n, 6n], [-1n, 5n, 7n]],
    ['time', t.time('s'), [0n, 5n, 6n], [0n, 5n, 7n]],
    ['duration', t.duration('ms'), [-1n, 5n, 6n], [-1n, 5n, 7n]],
    [
      'date',
      t.date(),
      ['1969-12-31', '2020-01-01', '2020-01-02'],
      ['1969-12-31', '2020-01-01', '2020-01-03'],
    ],
  ])('matches keys of %s as predicates compare them', async (_, type, before, after) => {
    const options = { types: { id: type }, maxRowsPerFile: 1 };
    const path = await written(rows('old', ...before, null), options);
    expect((await write(path, rows('new', ...after), { ...options, ...UPSERT })).rowsDeleted).toBe(2);
    expect((await readRows(path)).map(({ value }) => value)).toEqual(['old', 'old', 'new', 'new', 'new']);
  });

  test('keeps the columns of a composite key apart', async () => {
    const path = await written([{ a: 'ab', b: 'c', on: true }]);
    const upsert = (row) => write(path, [row], { mode: 'upsert', key: ['a', 'b', 'on'] });
    expect((await upsert({ a: 'a', b: 'bc', on: true })).rowsDeleted).toBe(0);
    expect((await upsert({ a: 'ab', b: 'c', on: false })).rowsDeleted).toBe(0);
    expect((await upsert({ a: 'ab', b: 'c', on: true })).rowsDeleted).toBe(1);
  });

  test.each([1 << 16, 1 << 28])(
    'gives the same rows whether or not its keys fit a memoryLimit of %i',
    async (memoryLimit) => {
      const random = randomFrom(3);
      const draw = (count, value) =>
        range(count, (index) => ({ id: random.below(90_000), value: value + index }));
      const [before, source] = [draw(40_000, 0), draw(200_000, 1e6)];
      const path = await written(before, { maxRowsPerFile: 15_000 });
      const last = new Map(source.map((row) => [row.id, row]));
      const result = await write(path, source, {
        ...UPSERT,
        memoryLimit,
        maxRowsPerFile: 70_000,
        fsync: false,
      });
      const kept = before.filter(({ id }) => !last.has(id));
      expect(result).toMatchObject({ rowsWritten: last.size, rowsDeleted: before.length - kept.length });
      expect(await agreedRows(path)).toHaveRows([
        ...kept,
        ...source.filter((row) => last.get(row.id) === row),
      ]);
    },
  );

  test('reads no page whose range of keys cannot match', async () => {
    const path = await written(
      range(200_000, (id) => ({ id })),
      { maxRowsPerFile: 100_000, compression: 'none' },
    );
    const file = openSync(join(path, 'data', filesIn(join(path, 'data'))[0]), 'r+');
    writeSync(file, 'damage', 1000);
    closeSync(file);
    expect((await write(path, [{ id: -1 }, { id: 150_000 }], UPSERT)).rowsDeleted).toBe(1);
    await expect(write(path, [{ id: 5 }], UPSERT)).toFailWith('CORRUPT');
  });

  test('leaves no file all of whose rows came again', async () => {
    const path = await written(rows('a', 1, 1, 1), { ...UPSERT, maxRowsPerFile: 1 });
    expect([await agreedRows(path), filesIn(join(path, 'data')).length]).toEqual([rows('a', 1), 1]);
  });

  test('takes files, Arrow, a scan and incremental writes, and may add columns', async () => {
    const { path, writer } = await fragmented([rows('old', 1, 2, 3, 4, 5)]);
    await writer.write(from.csv(fileOf('value,id\ncsv,1\n')), UPSERT);
    await writer.write(tableFromArrays({ id: Int32Array.of(2), value: ['arrow'] }), UPSERT);
    await writer.write((await openDataset(await written(rows('scan', 3)))).scan(), UPSERT);
    const load = await writer.openIncremental({ ...UPSERT, newColumns: 'add' });
    await load.write(rows('early', 4));
    await load.write([{ id: 4, value: 'late', more: { a: 1 } }]);
    await load.close();
    const values = (await agreedRows(path)).map(({ id, value, more }) => `${id} ${value} ${more?.a}`);
    expect(values).toEqual([
      '5 old undefined',
      '1 csv undefined',
      '2 arrow undefined',
      '3 scan undefined',
      '4 late 1',
    ]);
  });

  test.each([
    ['rows', () => [...ids(50), { id: null }, { id: 50 }], 50],
    ['a missing key', () => [{ id: 0 }, {}, ...ids(50, 1)], 1],
    ['columns', () => from.columns({ id: [0, null, ...range(50, (index) => index + 1)] }), 1],
    [
      'a file',
      () =>
        from.ndjson(
          fileOf([{ id: null }, ...ids(51)].map((row) => JSON.stringify(row)).join('\n'), 'ndjson'),
        ),
      0,
    ],
  ])('refuses a null key in %s, in a new dataset and in one that allows nulls', async (_, source, row) => {
    for (const path of [freshPath(), await written(ids(1))]) {
      await expect(write(path, source(), UPSERT)).toFailWith('INVALID_VALUE', 'part of the key', {
        row,
        path: ['id'],
      });
      expect(await write(path, source(), { ...UPSERT, maxBadRows: 1 })).toMatchObject({
        rowsWritten: 51,
        rowsRejected: 1,
      });
      expect(await agreedRows(path)).toEqual(ids(51));
    }
  });

  test('refuses a row that would erase a value without a word, whatever else is in its batch', async () => {
    const path = await written([...rows('old', 1), ...rows(null, 2)]);
    const before = filesIn(path);
    for (const source of [
      ids(99),
      [{ id: 7, value: 'new' }, { id: 1 }],
      tableFromArrays({ id: [1] }),
      from.csv(fileOf('id\n1\n')),
      from.ndjson(fileOf('{"id":1}', 'ndjson')),
      from.ndjson(fileOf('{"id":7,"value":"new"}\n{"id":1}', 'ndjson')),
    ])
      await expect(write(path, source, UPSERT)).toFailWith('SCHEMA_MISMATCH', /id 1 lacks value.*'patch'/, {
        path: ['value'],
      });
    expect(filesIn(path)).toEqual(before);
    await write(path, ids(2, 2), UPSERT);
    await write(path, from.ndjson(fileOf('{"id":1,"value":null}', 'ndjson')), UPSERT);
    expect(byId(await agreedRows(path))).toEqual(rows(null, 1, 2, 3));
  });

  test('refuses a wrong key before it reads its source', async () => {
    const path = await written([{ id: 1, tags: ['a'] }]);
    const source = { [Symbol.iterator]: jest.fn() };
    for (const [options, message] of [
      [{ mode: 'upsert', key: 'idd' }, 'Did you mean "id"'],
      [{ mode: 'upsert', key: ['id', 'tags'] }, 'tags is list(string)'],
      [{ mode: 'upsert', key: [] }, 'key is empty'],
      [{ mode: 'upsert', key: ['id', 'id'] }, 'distinct'],
      [{ mode: 'upsert' }, 'needs the option key'],
      [{ key: 'id' }, "Add mode: 'upsert'"],
    ] as const)
      await expect(write(path, source, options)).toFailWith('INVALID_ARGUMENT', message);
    expect(source[Symbol.iterator]).not.toHaveBeenCalled();
    for (const inferred of [ids(1), tableFromArrays({ id: [1] })])
      await expect(write(freshPath(), inferred, { ...UPSERT, key: 'ID' })).toFailWith(
        'INVALID_ARGUMENT',
        'Did you mean "id"',
      );
    await expect(write(freshPath(), [{ id: [1] }], UPSERT)).toFailWith('INVALID_ARGUMENT', 'list(float64)');
  });

  test.each([
    ['an upsert', (path) => write(path, rows('rival', 1, 2), UPSERT)],
    ['an append', (path) => write(path, rows('rival', 2))],
    ['a compaction', async (path) => (await openWriter(path)).compact()],
    [
      "pylance's upsert",
      (path) =>
        withPylance(
          path,
          "ds.merge_insert('id').when_matched_update_all().when_not_matched_insert_all().execute(pa.table({'id': [1.0, 2.0], 'value': ['a', 'b']}))",
        ),
    ],
  ])('that loses a race to %s still leaves each key once', async (_, rival) => {
    const { path } = await fragmented([rows('old', 0), rows('old', 1, 3)]);
    await write(
      stalling(path, () => rival(path)),
      rows('ours', 1, 2),
      UPSERT,
    );
    expect(byId(await agreedRows(path))).toEqual([
      ...rows('old', 0),
      ...rows('ours', 1, 2),
      ...rows('old', 3),
    ]);
  });

  test('erases no value of a column that was added meanwhile', async () => {
    const path = await written(ids(2));
    const store = stalling(path, () => withPylance(path, "ds.add_columns({'double': 'id * 2'})"));
    await expect(write(store, ids(1), UPSERT)).toFailWith('SCHEMA_MISMATCH', 'lacks double');
  });

  test('in four processes, of the same keys and into no dataset yet, leaves each key once', async () => {
    const path = freshPath();
    const script = `for (let id = 0; id < 15; id++) await lw.write(args.path, [{ id }, { id: id + 1 }], { mode: 'upsert', key: 'id', fsync: false });`;
    for (const result of await Promise.all(range(4, () => runScript(script, { path }))))
      expect(result).toMatchObject({ status: 0, stderr: '' });
    expect(byId(await agreedRows(path))).toEqual(ids(16));
  });
});

describe('a delete', () => {
  test('marks rows in deletion files, and drops a fragment that has none left', async () => {
    const { path, writer } = await fragmented([ids(4), ids(4, 4), [{ id: null }]]);
    await withPylance(path, "ds.delete('id = 5')");
    expect(await writer.delete(and(gte('id', 2), lt('id', 7)), { message: 'why' })).toMatchObject({
      version: 5,
      rowsDeleted: 4,
    });
    expect(await agreedRows(path)).toEqual([...ids(2), { id: 7 }, { id: null }]);
    expect(await writer.delete(eq('id', 3))).toMatchObject({ version: 5, rowsDeleted: 0 });
    await writer.delete(lt('id', 100));
    expect((await openDataset(path)).stats()).toMatchObject({ rows: 1, fragments: 1, deletedRows: 0 });
    await writer.delete(isNull('id'));
    expect([await agreedRows(path), filesIn(join(path, 'data')).length]).toEqual([[], 3]);
  });

  test('refuses a wrong predicate before any work', async () => {
    const { path, writer } = await fragmented([ids(2)]);
    rmSync(join(path, 'data'), { recursive: true });
    await expect(writer.delete(eq('idd', 1))).toFailWith('INVALID_ARGUMENT', 'Did you mean "id"');
    await expect(writer.delete(eq('id', 'one'))).toFailWith('INVALID_ARGUMENT', 'cannot compare');
    await expect(writer.delete('id = 1')).toFailWith('INVALID_ARGUMENT', 'SQL text');
    await expect(writer.delete(undefined)).toFailWith('INVALID_ARGUMENT', 'pass and()');
    await expect(writer.delete(eq('id', 1), { expectedVersion: 7 })).toFailWith('CONFLICT', 'expected 7');
    await expect(writer.delete(eq('id', 1), { signal: AbortSignal.abort('enough') })).rejects.toBe('enough');
    await expect((await openWriter(freshPath())).delete(and())).toFailWith('NOT_FOUND', 'no dataset');
  });

  test('that loses a race acts as if it ran afterwards, and leaves no file of its first try', async () => {
    const { path, writer } = await fragmented([ids(3), ids(3, 3)]);
    const rival = async () => (
      await writer.delete(eq('id', 0)),
      await writer.compact(),
      writer.write(ids(1, 1))
    );
    expect((await (await openWriter(stalling(path, rival))).delete(lt('id', 2))).rowsDeleted).toBe(2);
    expect([await agreedRows(path), filesIn(join(path, '_deletions')).length]).toEqual([ids(4, 2), 2]);
  });

  test('is a CONFLICT if the dataset was overwritten meanwhile', async () => {
    const path = await written(ids(2));
    const writer = await openWriter(stalling(path, () => write(path, ids(3), { mode: 'overwrite' })));
    await expect(writer.delete(eq('id', 1))).toFailWith('CONFLICT', 'an overwrite');
    expect([await readRows(path), filesIn(join(path, '_deletions'))]).toEqual([ids(3), []]);
  });

  test("is seen by pylance's stale handles", async () => {
    const { path, writer } = await fragmented([ids(6)]);
    await writer.delete(eq('id', 0));
    await writer.write([{ id: 1 }], UPSERT);
    await py("lance.dataset(path, version=1).delete('id = 2')", { path });
    expect(await agreedRows(path)).toEqual([...ids(3, 3), { id: 1 }]);
  });
});
