import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { eq, openDataset, openWriter, t, write } from 'lancewright';
import {
  byId,
  filesIn,
  fragmented,
  freshPath,
  gate,
  ids,
  range,
  readRows,
  schemaAt,
  written,
} from '../support/datasets';
import { runScript, until } from '../support/node';
import { agreedRows, py, withPylance } from '../support/pylance';
import { flaky, stalling } from '../support/races';

const at = (value, after?) => ({ checkpoint: { name: 'queue', value, after } });
const outcomes = async (calls) =>
  (await Promise.allSettled(calls)).map((call) => call['reason']?.code ?? 'ok');

async function appenderOn(location, options?, writerOptions?) {
  return (await openWriter(location, { fsync: false, ...writerOptions })).openAppender(options);
}

describe.each([
  ['without a log', () => ({})],
  ['with a log', () => ({ log: freshPath('log'), maxDelayMs: 0 })],
])('%s', (_, mode) => {
  test('many callers share a commit, and their rows keep the order of the calls', async () => {
    const path = freshPath();
    const appender = await appenderOn(path, mode());
    const calls = [
      ...ids(500).map((row) => appender.append(row)),
      appender.append(ids(200_000, 500)),
      appender.append([]),
      appender.append({ id: 200_500 }),
    ];
    await Promise.all(calls);
    const result = await appender.close();
    expect(result).toMatchObject({
      rowsWritten: 200_501,
      rowsRejected: 0,
      version: (await openDataset(path)).version,
    });
    expect(result.version).toBeLessThan(4);
    expect(await agreedRows(path)).toHaveRows(ids(200_501));
    expect(await appender.close()).toBe(result);
    await expect(appender.append({ id: 1 })).toFailWith('CLOSED');
  });

  test('a bad row fails its own call alone, which leaves neither a row nor a column', async () => {
    const path = freshPath();
    const appender = await appenderOn(path, mode());
    const large = [...range(100_000, () => ({ id: -1, text: 'x'.repeat(20) })), { id: 'bad' }];
    const calls = [
      {},
      { id: 0 },
      { id: 'bad' },
      [{ id: -1, extra: 1 }, { id: true }],
      null,
      large,
      { id: 1 },
      [[{ id: 2 }]],
    ].map((rows) => appender.append(rows));
    expect(await outcomes(calls)).toEqual([
      'INVALID_ARGUMENT',
      'ok',
      ...range(4, () => 'INVALID_VALUE'),
      'ok',
      'INVALID_VALUE',
    ]);
    await expect(calls[3]).toFailWith('INVALID_VALUE', /^Row 1, id: true is (?!.*onBadRow)/, {
      row: 1,
      path: ['id'],
    });
    await expect(appender.append({ id: 2 }, { checkpiont: {} })).toFailWith(
      'INVALID_ARGUMENT',
      'Did you mean "checkpoint"',
    );
    expect(await appender.close()).toMatchObject({ rowsWritten: 2, rowsRejected: 100_007 });
    expect(await agreedRows(path)).toEqual(ids(2));
  });

  test('a caller may reuse its row and buffer, and a schema may grow from commit to commit', async () => {
    const path = freshPath();
    const appender = await appenderOn(path, mode(), { types: { unseen: t.int8() } });
    const row = { id: 0, bytes: Uint8Array.of(0), tags: [], late: null };
    await appender.append(row);
    Object.assign(row, { id: 1, tags: [{ a: 'x' }], late: 'now', more: true }).bytes[0] = 1;
    await appender.append(row);
    await appender.close();
    expect(await readRows(path)).toEqual([
      { id: 0, bytes: Uint8Array.of(0), tags: [], late: null, more: null, unseen: null },
      { ...row, unseen: null },
    ]);
    expect(await withPylance(path, "ds.validate(); return ds.to_table()['tags'].to_pylist()")).toEqual([
      [],
      [{ a: 'x' }],
    ]);
  });

  test('checkpoints load each part once, also among calls that share a commit', async () => {
    const path = await written(ids(1), at('1'));
    const appender = await appenderOn(path, mode());
    const calls = [
      appender.append({ id: -1 }, at('1')),
      appender.append({ id: 1 }, at('2', '1')),
      appender.append({ id: -1 }, at('2', '1')),
      appender.append({ id: 2 }),
      appender.append({ id: -1 }, at('4', '3')),
      appender.append([], at('3', '2')),
      appender.append(ids(2, 3), at('4', '3')),
    ];
    expect(await outcomes(calls)).toEqual(['ok', 'ok', 'ok', 'ok', 'CONFLICT', 'ok', 'ok']);
    expect(appender.checkpoints).toEqual({ queue: '4' });
    await appender.flush();

    await runScript('await lw.write(args.path, [{ id: 5 }], args.options)', { path, options: at('5', '4') });
    await appender.append({ id: 6 }, at('6', '5'));
    await appender.close();
    expect([await agreedRows(path), (await openDataset(path)).checkpoints]).toEqual([ids(7), { queue: '6' }]);
  });

  test("a rival's checkpoint keeps out the rows that follow the old value, and no others", async () => {
    const [path, onError] = [await written(ids(1)), jest.fn()];
    const options = mode();
    const appender = await appenderOn(
      stalling(path, () => write(path, ids(1, 1), at('theirs', null))),
      { ...options, onError },
    );
    const answers = await outcomes([
      appender.append({ id: -1 }, at('ours', null)),
      appender.append({ id: 2 }),
    ]);
    await appender.close();
    const told = 'log' in options ? onError.mock.calls.map(([error]) => error.code) : [answers[0]];
    expect([told, answers[1], await agreedRows(path)]).toEqual([['CONFLICT'], 'ok', ids(3)]);
  });

  test('an outage is ridden out and reported, and past maxPendingBytes calls are shed', async () => {
    const [path, onError] = [await written([{ id: 0, text: '' }]), jest.fn()];
    const { store, state } = flaky(path);
    const appender = await appenderOn(store, { ...mode(), maxPendingBytes: 50_000, onError });
    state.isDown = true;
    const calls = range(100, (index) => appender.append({ id: index + 1, text: 'x'.repeat(1000) }));
    const answers = outcomes(calls);
    await expect(calls[99]).toFailWith('LIMIT_EXCEEDED', 'maxPendingBytes');
    await until(() => appender.stats().retries >= 2);
    const stats = appender.stats();
    expect(stats).toMatchObject({
      rowsCommitted: 0,
      pendingRows: 49,
      rowsRejected: 51,
      lastError: { code: 'STORAGE' },
    });
    expect([stats.pendingBytes > 49_000, onError.mock.calls[0][0].code]).toEqual([true, 'STORAGE']);

    state.isDown = false;
    await appender.flush();
    expect((await answers).filter((answer) => answer === 'ok')).toHaveLength(49);
    await appender.append({ id: 50 });
    await expect(appender.append([{ id: -1, text: 'x'.repeat(60_000) }])).toFailWith('LIMIT_EXCEEDED');
    await appender.close();
    expect(appender.stats()).toMatchObject({
      rowsCommitted: 50,
      pendingRows: 0,
      pendingBytes: 0,
      logBytes: 0,
      commits: 2,
    });
    expect(await readRows(path, { columns: ['id'] })).toEqual(ids(51));
  });

  test.each(['lands', 'does not land', 'lands late'])(
    'a commit whose answer is lost, and that %s, is settled once the store is back',
    async (fate) => {
      const path = await written(ids(1));
      const { store, state } = flaky(path);
      const { create } = store;
      let land;
      store.create = async (key, bytes) => {
        if (!key.startsWith('_versions')) return create(key, bytes);
        if (land) return (await land(), create(key, bytes));
        if (fate === 'lands') await create(key, bytes);
        land = async () => fate === 'lands late' && create(key, bytes);
        state.isDown = true;
        throw new Error('no answer');
      };
      const onError = ({ code }) => void (code === 'COMMIT_UNKNOWN' && (state.isDown = false));
      const appender = await appenderOn(store, { ...mode(), onError });
      await appender.append({ id: 1 }, at('1', null));
      expect(await appender.close()).toMatchObject({ version: 2, rowsWritten: 1 });
      expect([await agreedRows(path), filesIn(join(path, 'data')).length]).toEqual([ids(2), 2]);
    },
  );

  test('follows changes of the columns, and an overwrite', async () => {
    const { path, writer } = await fragmented([[{ id: 0, old: 'a' }]]);
    const appender = await writer.openAppender({ ...mode(), maxDelayMs: 60_000 });
    const waiting = appender.append({ id: 1 });
    await writer.dropColumns(['old']);
    await writer.addColumns({ fresh: t.string() });
    await expect(appender.append({ id: -1, old: 'b' })).toFailWith('INVALID_VALUE', 'no such column');
    await Promise.all([waiting, appender.append({ id: 2, fresh: 'c' }), appender.flush()]);
    expect((await agreedRows(path)).map(({ fresh }) => fresh)).toEqual([null, null, 'c']);

    const later = appender.append({ id: 3, fresh: 'd' });
    await withPylance(
      path,
      "lance.write_dataset(pa.table({'fresh': ['z'], 'id': [9.0]}), path, mode='overwrite')",
    );
    await Promise.all([later, writer.close()]);
    expect(await agreedRows(path)).toEqual([
      { fresh: 'z', id: 9 },
      { fresh: 'd', id: 3 },
    ]);
  });

  test('a script that never closes it commits its rows, and ends', async () => {
    const [path, options] = [freshPath(), { ...mode(), maxDelayMs: 3_600_000 }];
    const script =
      'void (await (await lw.openWriter(args.path)).openAppender(args.options)).append({ id: 0 })';
    expect(await runScript(script, { path, options })).toMatchObject({ status: 0, stderr: '' });
    expect(await readRows(path)).toEqual(ids(1));
  });
});

test('the next group fills while one commits', async () => {
  const [path, stalled, go] = [await written(ids(1)), gate(), gate()];
  const appender = await appenderOn(stalling(path, () => (stalled.open(), go.opened)));
  const calls = [appender.append({ id: 1 })];
  await stalled.opened;
  for (let id = 2; id < 6; id++) calls.push(appender.append({ id }), setTimeout(1));
  await calls.at(-1);
  expect(appender.stats()).toMatchObject({ pendingRows: 5, commits: 0 });
  go.open();
  await Promise.all(calls);
  expect((await (await openDataset(path)).versions()).map(({ rows }) => rows)).toEqual([1, 2, 6]);
});

test('rows wait for maxDelayMs, unless they are flushed or fill half the limit', async () => {
  const path = await written(ids(1));
  const appender = await appenderOn(path, { maxDelayMs: 3_600_000, maxPendingBytes: 100_000 });
  const first = appender.append({ id: 1 });
  await setTimeout(30);
  expect(appender.stats()).toMatchObject({ pendingRows: 1, version: 1 });
  await Promise.all([appender.flush(), first]);
  await Promise.all(ids(6000, 2).map((row) => appender.append(row)));
  await (await appenderOn(path, { maxDelayMs: 20 })).append({ id: 6002 });
  expect(await readRows(path)).toHaveRows(ids(6003));
});

test('a column that another process has added is accepted soon after its first refusal', async () => {
  const path = await written(ids(1));
  const appender = await appenderOn(path);
  await withPylance(path, "ds.add_columns(pa.field('name', pa.string()))");
  await until(() =>
    appender.append({ id: 1, name: 'a' }).then(
      () => true,
      () => false,
    ),
  );
  expect((await schemaAt(path)).fields).toHaveLength(2);
});

test('rows that no longer fit the dataset are refused, and the appender goes on', async () => {
  const path = await written([{ id: 0 }]);
  const appender = await appenderOn(
    stalling(path, () => write(path, ids(1), { mode: 'overwrite', types: { id: t.int8() } })),
  );
  expect(await outcomes([appender.append([{ id: 0.5 }]), appender.append([{ id: 1 }])])).toEqual([
    'SCHEMA_MISMATCH',
    'ok',
  ]);
  await expect(appender.append({ id: 300 })).toFailWith('INVALID_VALUE', 'int8');
  await appender.close();
  expect([await agreedRows(path), filesIn(join(path, 'data')).length]).toEqual([ids(2), 3]);
});

test('close gives up on a store that stays down, and says so to every caller', async () => {
  const path = await written(ids(1));
  const { store, state } = flaky(path);
  const writer = await openWriter(store);
  const appender = await writer.openAppender({ closeTimeoutMs: 20, onError() {} });
  state.isDown = true;
  const first = appender.append({ id: 1 });
  await until(() => appender.stats().retries > 0);
  expect(await outcomes([first, appender.append({ id: 2 }), writer.close()])).toEqual([
    'STORAGE',
    'STORAGE',
    'STORAGE',
  ]);
  expect(await readRows(path)).toEqual(ids(1));
});

test('wrong options, schemas and bases are refused when it opens', async () => {
  const path = await written(ids(1));
  await expect(appenderOn(path, { maxDelay: 1 })).toFailWith('INVALID_ARGUMENT', 'Did you mean "maxDelayMs"');
  await expect(appenderOn(path, { log: 's3://bucket/log' })).toFailWith('INVALID_ARGUMENT', 'a local folder');
  await expect(appenderOn(path, { targetBases: ['cold'] })).toFailWith('INVALID_ARGUMENT', 'no base');
  await expect(appenderOn(path, {}, { schema: t.schema({ id: t.string() }) })).toFailWith('SCHEMA_MISMATCH');
});

describe('upkeep', () => {
  test('after 5,000 commits there are few fragments, in order, and each row was copied a few times', async () => {
    const path = freshPath();
    const appender = await appenderOn(path);
    let most = 0;
    for (let id = 0; id < 5000; id++) {
      await appender.append({ id });
      if (id % 250 === 0) most = Math.max(most, (await openDataset(path)).stats().fragments);
    }
    await appender.close();
    expect(appender.stats()).toMatchObject({ commits: 5000, lastError: undefined });
    expect(Math.max(most, (await openDataset(path)).stats().fragments)).toBeLessThan(100);
    expect(await agreedRows(path)).toHaveRows(ids(5000));
    const code = `import os
return sum(lance.file.LanceFileReader(f'{path}/data/{name}').metadata().num_rows for name in os.listdir(f'{path}/data'))`;
    expect(await py(code, { path })).toBeLessThanOrEqual(5000 * 5);
  });

  test('merges within its bases, spares indexed fragments, and can be turned off', async () => {
    const { path, writer } = await fragmented(range(20, (id) => [{ id }]));
    await withPylance(path, "ds.create_scalar_index('id', 'BTREE')");
    const bases = ['a', 'b'].map((name) => ({ name, path: freshPath(name) }));
    const appendAll = async (first, options) => {
      await using appender = await writer.openAppender({
        newBases: bases,
        targetBases: ['a', 'b'],
        ...options,
      });
      for (const row of ids(40, first)) await appender.append(row);
    };
    await appendAll(20, { compact: false });
    expect((await openDataset(path)).baseStats().map(({ files }) => files)).toEqual([20, 20]);
    await appendAll(60, {});
    const dataset = await openDataset(path);
    const inBases = dataset.baseStats().reduce((sum, { files }) => sum + files, 0);
    expect([inBases < 20, dataset.stats().files - inBases, await agreedRows(path)]).toEqual([
      true,
      20,
      ids(100),
    ]);
  });

  test('retainMs removes old versions with their files', async () => {
    const path = freshPath();
    const appender = await appenderOn(path, { retainMs: 0 });
    for (const row of ids(100)) await appender.append(row);
    await appender.close();
    expect((await (await openDataset(path)).versions()).length).toBeLessThan(3);
    expect([filesIn(path).length < 45, await agreedRows(path)]).toEqual([true, ids(100)]);
  });

  test('that fails is reported, and fails no append', async () => {
    const [path, onError] = [freshPath(), jest.fn()];
    // Its fragment reuse index rules out our compaction.
    const code = `ds = lance.write_dataset(pa.table({'id': [0.0, 1.0]}), path, max_rows_per_file=1)
ds.create_scalar_index('id', 'BTREE'); ds.optimize.compact_files(defer_index_remap=True)`;
    await py(code, { path });
    const appender = await appenderOn(path, { onError });
    for (const row of ids(39, 2)) await appender.append(row);
    await appender.close();
    expect([onError.mock.calls.map(([error]) => error.code), await agreedRows(path)]).toEqual([
      ['UNSUPPORTED'],
      ids(41),
    ]);
  });

  test('brings no row back that is deleted or upserted beside it', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    const appender = await writer.openAppender();
    for (let id = 1; id < 200; id++) {
      await appender.append({ id });
      if (id % 3 === 0) await writer.delete(eq('id', id - 1));
      if (id % 30 === 0)
        await Promise.all([writer.write([{ id }], { mode: 'upsert', key: 'id' }), writer.compact()]);
    }
    await writer.close();
    expect(byId(await agreedRows(path))).toEqual(ids(200).filter(({ id }) => id % 3 !== 2));
  });
});

test('appenders in four processes share a dataset, each merging and cleaning up, with nothing lost', async () => {
  const path = freshPath();
  const script = `const appender = await (await lw.openWriter(args.path, { fsync: false })).openAppender({ retainMs: 0, log: args.log, maxDelayMs: 0 });
    for (let id = args.first; id < args.first + 250; id++) await appender.append({ id }).then(() => appender.flush());
    await appender.close();`;
  const runs = range(4, (index) =>
    runScript(script, { path, first: index * 250, log: index % 2 ? freshPath('log') : undefined }),
  );
  for (const run of await Promise.all(runs)) expect(run).toMatchObject({ status: 0, stderr: '' });
  expect(byId(await agreedRows(path))).toHaveRows(ids(1000));
  expect((await openDataset(path)).stats().fragments).toBeLessThan(100);
});
