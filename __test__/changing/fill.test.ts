import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { tableFromArrays } from 'apache-arrow';
import { eq, from, gte, inList, lt, openDataset, openWriter, t, threadExecutor, write } from 'lancewright';
import {
  byId,
  everything,
  filesIn,
  fragmented,
  freshPath,
  range,
  readRows,
  written,
} from '../support/datasets';
import { job } from '../support/jobs';
import { startScript } from '../support/node';
import { agreedRows, withPylance } from '../support/pylance';
import { stalling } from '../support/races';
import { randomFrom } from '../support/samples';

const LOUD = { loud: t.string() };
const docs = (count, first = 0) => range(count, (at) => ({ id: first + at, text: `text ${first + at}` }));
const shout = (rows) => rows.map(({ text }) => ({ loud: text.toUpperCase() }));
const filled = (rows) => rows.map((row) => ({ ...row, loud: row.text.toUpperCase() }));
const PATCH = { mode: 'upsert', key: 'id', onMatch: 'patch' } as const;

/** `shout`, which also counts its rows, and has `rival` run during its first call. */
function watched(rival = () => {}) {
  const seen = [];
  const run = async (rows) => {
    if (seen.push(...rows) === rows.length) await rival();
    return shout(rows);
  };
  return { seen, run };
}

test.each(['2.0', '2.1', '2.2'])(
  'in file version %s it writes only the new column, and leaves files and indices alone',
  async (fileVersion) => {
    const { path, writer } = await fragmented([docs(300), docs(2, 300), docs(3, 302), docs(40, 305)], {
      fileVersion,
    });
    await writer.delete(inList('id', [0, 7, 301]));
    await withPylance(
      path,
      "ds.create_scalar_index('id', 'BTREE'); ds.create_scalar_index('text', 'INVERTED')",
    );
    const [before, rows, sizes] = [filesIn(join(path, 'data')), await readRows(path), []];
    const run = (batch) => (
      sizes.push(batch.length),
      shout(batch).map(({ loud }) => ({ loud, vector: [loud.length, 1] }))
    );
    const result = await writer.fillColumns(
      { ...LOUD, vector: t.vector(2) },
      { reads: ['text'], batchSize: 100, run },
    );
    expect([result.rowsFilled, result.filesWritten, sizes]).toEqual([342, 4, [100, 100, 98, 44]]);
    expect(await withPylance(path, 'ds.validate(); return ds.to_table().to_pylist()')).toEqual(
      filled(rows).map((row) => ({ ...row, vector: [row.text.length, 1] })),
    );
    const after = filesIn(join(path, 'data'));
    expect([after.length, before.every((name) => after.includes(name))]).toEqual([8, true]);
    expect(
      await withPylance(
        path,
        "return [ds.stats.index_stats(name)['num_unindexed_rows'] for name in ['id_idx', 'text_idx']]",
      ),
    ).toEqual([0, 0]);
    expect(await writer.fillColumns(LOUD, { run: shout })).toMatchObject({
      version: result.version,
      rowsFilled: 0,
    });
  },
);

test('takes the rows without a value, narrowed by where, or with recompute all', async () => {
  const { path, writer } = await fragmented([docs(4)]);
  const louds = async () => (await agreedRows(path)).map(({ loud }) => loud);
  const giving = (loud) => (rows) => rows.map(() => ({ loud }));
  await writer.fillColumns(LOUD, { where: lt('id', 2), reads: [], run: giving('a') });
  await withPylance(path, "ds.create_scalar_index('loud', 'BITMAP')");
  await writer.fillColumns(LOUD, { where: lt('id', 3), run: giving('b') });
  expect(await louds()).toEqual(['a', 'a', 'b', null]);
  await writer.fillColumns(LOUD, { where: gte('id', 1), recompute: true, run: giving('c') });
  expect(await louds()).toEqual(['a', 'c', 'c', 'c']);
  expect(await withPylance(path, `return [ds.count_rows(f"loud = '{x}'") for x in 'abc']`)).toEqual([
    1, 0, 3,
  ]);
});

test.each([
  ['Arrow', (rows) => tableFromArrays({ twice: Int32Array.from(rows, ({ id }) => id * 2) })],
  ['columns', (rows) => from.columns({ twice: Int32Array.from(rows, ({ id }) => id * 2) })],
  [
    'a generator',
    (rows) =>
      (function* () {
        for (const { id } of rows) yield { twice: id * 2 };
      })(),
  ],
  ['its own array', (rows) => rows.splice(0).map(({ id }) => ({ twice: id * 2 }))],
])('run may return %s', async (_, run) => {
  const { path, writer } = await fragmented([docs(10)]);
  await writer.fillColumns({ twice: t.int32() }, { batchSize: 4, run });
  expect((await agreedRows(path)).map(({ twice }) => twice)).toEqual(range(10, (id) => id * 2));
});

test('as many calls as concurrency are under way at once, and their results keep their order', async () => {
  const { path, writer } = await fragmented([docs(50), docs(50, 50)]);
  const random = randomFrom(1);
  let [running, most] = [0, 0];
  const run = async (rows) => {
    most = Math.max(most, ++running);
    await setTimeout(5 + random.below(20));
    running--;
    return shout(rows);
  };
  await writer.fillColumns(LOUD, { batchSize: 5, concurrency: 4, commitEveryMs: 0, run });
  expect([most, await agreedRows(path)]).toEqual([4, filled(docs(100))]);
});

describe('beside other writers', () => {
  const ours = (operation) => async (path) => operation(await openWriter(path));
  const renamed = (rows, count) =>
    rows.map((row) => (row.id < count ? { ...row, text: `new ${row.id}` } : row));
  const ROWS = docs(200).map((row) => ({
    ...row,
    body: Buffer.from(randomFrom(row.id).bytes(400)).toString('hex'),
  }));
  const patch = (count) => (path) => write(path, renamed(docs(count), count), PATCH);
  const shifted = async (writer) => (await writer.delete(inList('id', [3, 150])), writer.compact());
  const remaining = ROWS.filter(({ id }) => id !== 3 && id !== 150);

  test.each([
    ['a delete', ours((writer) => writer.delete(inList('id', [3, 150]))), remaining, 0],
    ['a compaction', ours(shifted), remaining, 0],
    ['two compactions', ours(async (writer) => (await writer.compact(), shifted(writer))), remaining, 0],
    [
      "pylance's compaction",
      (path) => withPylance(path, "ds.delete('id in (3, 150)'); ds.optimize.compact_files()"),
      remaining,
      0,
    ],
    ['a patch that moves a row', patch(1), renamed(ROWS, 1), 1],
    ['a patch in place', patch(60), renamed(ROWS, 60), 60],
    [
      'a patch and a compaction',
      async (path) => (await patch(60)(path), ours(shifted)(path)),
      renamed(remaining, 60),
      59,
    ],
    [
      'a compaction and a cleanup',
      ours(async (writer) => (await shifted(writer), writer.cleanup({ olderThan: everything().olderThan }))),
      remaining,
      undefined,
    ],
  ])(
    'after %s every row has the value of its own inputs, and few are computed twice',
    async (_, rival, rows, repeated) => {
      for (const commitEveryMs of [0, Infinity]) {
        const path = await written(ROWS, { maxRowsPerFile: 100 });
        const { seen, run } = watched(() => rival(path));
        await (
          await openWriter(path)
        ).fillColumns(LOUD, { reads: ['text'], batchSize: 40, commitEveryMs, run });
        expect(byId(await agreedRows(path))).toEqual(filled(rows));
        if (repeated !== undefined) expect(seen).toHaveLength(200 + repeated);
      }
    },
  );

  test('a change that lands just before its commit is noticed too', async () => {
    const path = await written(ROWS);
    await (await openWriter(path)).addColumns(LOUD);
    await (
      await openWriter(stalling(path, () => patch(60)(path)))
    ).fillColumns(LOUD, { reads: ['text'], run: shout });
    expect(await agreedRows(path)).toEqual(filled(renamed(ROWS, 60)));
  });

  test('a value that another writer has stored meanwhile stays', async () => {
    const path = await written(ROWS);
    const { run } = watched(() =>
      write(
        path,
        range(100, (id) => ({ id, loud: 'theirs' })),
        PATCH,
      ),
    );
    expect((await (await openWriter(path)).fillColumns(LOUD, { run })).rowsFilled).toBe(100);
    expect((await agreedRows(path)).map(({ loud }) => loud)).toEqual(
      filled(ROWS).map(({ id, loud }) => (id < 100 ? 'theirs' : loud)),
    );
  });

  test('a busy appender and its compactions keep no earlier row from its value', async () => {
    const { path, writer } = await fragmented(range(6, (at) => docs(20, at * 20)));
    await writer.addColumns(LOUD);
    const appender = await writer.openAppender();
    let next = 120;
    const run = async (rows) => {
      for (let count = 0; count < 5; count++) await appender.append(docs(1, next++));
      return shout(rows);
    };
    await writer.fillColumns(LOUD, { batchSize: 10, commitEveryMs: 50, run });
    await writer.close();
    const rows = byId(await agreedRows(path));
    expect([rows.slice(0, 120), rows.length]).toEqual([filled(docs(120)), next]);
  });

  test.each([
    ['an overwrite', (writer) => writer.write(filled(docs(1)), { mode: 'overwrite' }), 'an overwrite'],
    ['a drop of its input', (writer) => writer.dropColumns(['text']), 'column text'],
    ['a cast of its input', (writer) => writer.alterColumn('id', { type: t.int64() }), 'column id'],
  ])('%s is a CONFLICT', async (_, rival, message) => {
    const { writer } = await fragmented([docs(3)]);
    await expect(writer.fillColumns(LOUD, { run: watched(() => rival(writer)).run })).toFailWith(
      'CONFLICT',
      message,
    );
  });
});

describe('a failure leaves the last committed version, and no file', () => {
  test.each([
    ['too few rows', (rows) => shout(rows).slice(1), 'INVALID_VALUE', 'returned 3 rows for 4', { row: 7 }],
    [
      'too many rows',
      (rows) => shout([...rows, ...rows]),
      'INVALID_VALUE',
      'returned 8 rows for 4',
      { row: 8 },
    ],
    ['nothing', () => {}, 'INVALID_VALUE', 'returned nothing', { row: 4 }],
    [
      'a bad value',
      (rows) => rows.map(({ id }) => ({ loud: id === 6 ? 6 : '' })),
      'INVALID_VALUE',
      "inputs were { id: 6, text: 'text 6' }",
      { row: 6 },
    ],
    ['another column', (rows) => rows.map(() => ({ lud: '' })), 'INVALID_VALUE', 'Return only loud', {}],
  ])('%s', async (_, second, code, message, details) => {
    const { path, writer } = await fragmented([docs(10)]);
    const run = (rows) => (rows[0].id === 0 ? shout(rows) : second(rows));
    await expect(writer.fillColumns(LOUD, { batchSize: 4, commitEveryMs: 0, run })).toFailWith(
      code,
      message,
      details,
    );
    expect(await agreedRows(path)).toEqual([
      ...filled(docs(4)),
      ...docs(6, 4).map((row) => ({ ...row, loud: null })),
    ]);
    expect(filesIn(join(path, 'data'))).toHaveLength(2);
  });

  test('an abort, even while run hangs, and an error of run', async () => {
    const { path, writer } = await fragmented([docs(4), docs(4, 4)]);
    const stop = new AbortController();
    const hanging = (rows) => (rows[0].id === 0 ? shout(rows) : new Promise(() => stop.abort('enough')));
    await expect(writer.fillColumns(LOUD, { batchSize: 4, run: hanging, signal: stop.signal })).rejects.toBe(
      'enough',
    );
    await expect(
      writer.fillColumns(LOUD, { batchSize: 2, concurrency: 3, run: () => Promise.reject('mine') }),
    ).rejects.toBe('mine');
    expect([(await openDataset(path)).version, filesIn(join(path, 'data')).length]).toEqual([3, 2]);
  });

  test('a wrong argument adds no column', async () => {
    const { path, writer } = await fragmented([docs(1)]);
    for (const [columns, options, code, message] of [
      [LOUD, {}, 'INVALID_ARGUMENT', 'run must be'],
      [{}, { run: shout }, 'INVALID_ARGUMENT', 'columns must be'],
      [LOUD, { run: shout, reads: ['txt'] }, 'INVALID_ARGUMENT', 'Did you mean "text"'],
      [LOUD, { run: shout, where: eq('idd', 1) }, 'INVALID_ARGUMENT', 'Did you mean "id"'],
      [LOUD, { run: shout, executor: threadExecutor() }, 'INVALID_ARGUMENT', 'default export'],
      [LOUD, { run: freshPath('mjs') }, 'NOT_FOUND', 'is no file'],
      [LOUD, { run: shout, expectedVersion: 5 }, 'CONFLICT', 'expected 5'],
      [{ text: t.string() }, { run: shout, reads: ['text'] }, 'INVALID_ARGUMENT', 'being filled'],
      [{ text: t.int32() }, { run: shout }, 'SCHEMA_MISMATCH', 'alterColumn'],
    ])
      await expect(writer.fillColumns(columns, options)).toFailWith(code, message);
    expect((await openDataset(path)).version).toBe(1);
  });
});

test('a module runs on threads, with progress and a checkpoint', async () => {
  const { path, writer } = await fragmented([docs(500), docs(3, 500)]);
  await writer.delete(eq('id', 9));
  const [progress, checkpoint] = [[], { name: 'model', value: '1' }];
  const options = {
    run: job(String(shout)),
    batchSize: 20,
    checkpoint,
    onProgress: (now) => progress.push(now),
  };
  expect((await writer.fillColumns(LOUD, options)).rowsFilled).toBe(502);
  expect(await agreedRows(path)).toEqual(filled(docs(503).filter(({ id }) => id !== 9)));
  expect([progress.at(-1), filesIn(join(path, 'data')).length]).toEqual([
    expect.objectContaining({ rows: 502, fraction: 1 }),
    4,
  ]);
  expect(await writer.fillColumns(LOUD, { ...options, recompute: true })).toMatchObject({ duplicate: true });
  const failing = job(
    "(rows) => { if (rows[0].id > 300) throw new RangeError('mine'); return rows.map(() => ({})); }",
  );
  await expect(writer.fillColumns(LOUD, { run: failing, recompute: true, batchSize: 20 })).rejects.toThrow(
    'mine',
  );
  expect(filesIn(join(path, 'data'))).toHaveLength(4);
});

test('killed at random moments within one fragment, it ends with every row computed and little repeated', async () => {
  const [path, log, random] = [await written(docs(600)), freshPath('txt'), randomFrom(2)];
  const script = `await (await lw.openWriter(args.path)).fillColumns({ loud: lw.t.string() }, { batchSize: 10, commitEveryMs: 0, run(rows) {
    require('node:fs').appendFileSync(args.log, '.'.repeat(rows.length)); console.log(); return (${shout})(rows); } });`;
  for (let kills = 0; kills < 4; kills++) {
    const fill = startScript(script, { path, log });
    await fill.printed(2 + random.below(5));
    await setTimeout(random.below(10));
    fill.child.kill('SIGKILL');
    await fill.ended;
  }
  expect(await startScript(script, { path, log }).ended).toMatchObject({ status: 0, stderr: '' });
  expect(await agreedRows(path)).toEqual(filled(docs(600)));
  expect(readFileSync(log).length).toBeLessThan(900);
});
