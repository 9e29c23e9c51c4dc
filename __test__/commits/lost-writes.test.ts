// Ways in which an acknowledged write could go missing, or take another writer's rows with it.
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { eq, from, localStore, openDataset, openWriter, t, write } from 'lancewright';
import {
  byId,
  everything,
  filesIn,
  fragmented,
  freshPath,
  ids,
  readRows,
  written,
} from '../support/datasets';
import { root } from '../support/node';
import { agreedRows, py, withPylance } from '../support/pylance';
import { DAY, stalling, writerElsewhere } from '../support/races';
import { faultyS3, freshUrl, storageOptions } from '../support/s3';
import { lake } from '../support/sql';

const CLEANUPS = {
  ours: (path) => writerElsewhere(path, 11 * 60_000).cleanup({ olderThan: everything().olderThan }),
  "pylance's": (path) => withPylance(path, 'ds.cleanup_old_versions(datetime.timedelta(0))'),
};
const RIVALS = {
  us: (path, row) => write(path, [row]),
  pylance: (path, row) => withPylance(path, 'ds.insert(pa.Table.from_pylist([row], ds.schema))', { row }),
};
const PAIRS = Object.keys(RIVALS).flatMap((rival) =>
  Object.keys(CLEANUPS).map((cleanup) => [rival, cleanup]),
);

describe.each(PAIRS)('a writer pauses during commits by %s and a cleanup (%s)', (rival, cleanup) => {
  const moveOn = (path) => async () => {
    for (const row of ids(3, 1)) await RIVALS[rival](path, row);
    await CLEANUPS[cleanup](path);
  };

  test('before it creates its manifest, its write is a CONFLICT and leaves nothing', async () => {
    const path = await written(ids(1));
    await expect(write(stalling(path, moveOn(path)), [{ id: 9 }])).toFailWith('CONFLICT', 'cleaned up past');
    expect(await agreedRows(path)).toEqual(ids(4));
    expect([(await (await openDataset(path)).versions()).length, filesIn(join(path, 'data')).length]).toEqual(
      [1, 4],
    );
  });

  test('a delete, which has no data files, lands on the latest version', async () => {
    const path = await written([{ id: 0 }, { id: 9 }]);
    const writer = await openWriter(stalling(path, moveOn(path)));
    expect(await writer.delete(eq('id', 9))).toMatchObject({ version: 5, rowsDeleted: 1 });
    expect(await agreedRows(path)).toEqual(ids(4));
  });

  test('after it has created its manifest, it learns that its write is there', async () => {
    const path = await written(ids(1));
    const inner = localStore(path);
    const create = async (key, bytes) => {
      const isCreated = await inner.create(key, bytes);
      if (key.endsWith('.manifest')) await moveOn(path)();
      return isCreated;
    };
    expect(await write({ ...inner, uri: 'paused://', create }, [{ id: 9 }])).toMatchObject({ version: 2 });
    expect(byId(await agreedRows(path))).toEqual([...ids(4), { id: 9 }]);
  });
});

describe("a cleanup during another process's write", () => {
  test('spares its files by default, though its own clock is eight days ahead', async () => {
    const path = await written(ids(1));
    await writerElsewhere(stalling(path, () => writerElsewhere(path, 8 * DAY).cleanup())).write([{ id: 1 }]);
    expect(await agreedRows(path)).toEqual(ids(2));
  });

  test('makes the write a CONFLICT if it takes the files', async () => {
    const path = await written(ids(1));
    const paused = writerElsewhere(stalling(path, () => writerElsewhere(path).cleanup(everything())));
    await expect(paused.write([{ id: 1 }])).toFailWith('CONFLICT', 'for an orphan');
    expect(await agreedRows(path)).toEqual(ids(1));
  });

  test("is undone if it is pylance's and took the files unannounced", async () => {
    const path = await written(ids(1));
    await write(path, [{ id: 1 }]);
    const cleanUp = async () => {
      await setTimeout(1100);
      await withPylance(
        path,
        'ds.insert(ds.head(0)); lance.dataset(path).cleanup_old_versions(datetime.timedelta(0), delete_unverified=True)',
      );
    };
    await expect(write(stalling(path, cleanUp), [{ id: 2 }])).toFailWith('CONFLICT');
    expect(await agreedRows(path)).toEqual(ids(2));
  });
});

describe.each(['write', 'stage', 'writeParts'])('rows that go in by %s', (way) => {
  const ROW = { id: 1, a: 'new a', b: 'new b' };
  async function racing(rival) {
    const { path, writer } = await fragmented([[{ id: 0, a: 'a', b: 'b' }]]);
    const meanwhile = () => rival(writer);
    const own = await openWriter(path);
    if (way === 'stage') {
      const staged = JSON.parse(JSON.stringify(await own.stage([ROW])));
      await meanwhile();
      return { path, done: own.commit([staged]) };
    }
    let once;
    const options = { onProgress: () => (once ??= meanwhile()) };
    if (way === 'write') return { path, done: own.write([ROW], options) };
    const job = freshPath('cjs');
    writeFileSync(job, 'module.exports = (row) => [row];');
    return { path, done: own.writeParts([ROW], job, options) };
  }

  test.each([
    ['an overwrite', (writer) => writer.write([{ id: 5, a: 'c', b: 'd' }], { mode: 'overwrite' })],
    ['a restore', async (writer) => (await writer.write([{ id: 5 }]), writer.restore(1))],
    [
      'a column that is dropped and added again',
      async (writer) => (await writer.dropColumns(['b']), writer.addColumns({ b: t.string() })),
    ],
  ])('conflict with %s', async (_, rival) => {
    const { path, done } = await racing(rival);
    await expect(done).toFailWith('CONFLICT');
    expect(await agreedRows(path)).toHaveLength(1);
  });

  test('lose the values of a column that is dropped', async () => {
    const { path, done } = await racing((writer) => writer.dropColumns(['a']));
    await done;
    expect((await agreedRows(path))[1]).toEqual({ id: 1, b: 'new b' });
  });

  test('follow columns that are renamed', async () => {
    const { path, done } = await racing(async (writer) => {
      await writer.renameColumn('a', 'old');
      await writer.renameColumn('b', 'a');
    });
    await done;
    expect((await agreedRows(path))[1]).toEqual({ id: 1, old: 'new a', a: 'new b' });
  });
});

describe('an overwrite that read its own dataset', () => {
  const checkpoint = { name: 'queue', value: '1' };
  const addRow = (path) => write(path, [{ id: 2 }], { checkpoint });

  test.each([
    ['a scan', (dataset) => dataset.scan()],
    [
      'a generator around a scan',
      async function* (dataset) {
        yield* dataset.scan().rows();
      },
    ],
  ])('through %s does not drop a row that landed since', async (_, sourceOf) => {
    const path = await written(ids(2));
    const dataset = await openDataset(path);
    await addRow(path);
    await expect(write(path, sourceOf(dataset), { mode: 'overwrite' })).toFailWith(
      'CONFLICT',
      'read version 1',
    );
    expect(await agreedRows(path)).toEqual(ids(3));
    await write(path, sourceOf(dataset), { mode: 'overwrite', expectedVersion: 2 });
    expect(await agreedRows(path)).toEqual(ids(2));
  });

  test('nor through the shards of a job', async () => {
    const [path, job] = [await written(ids(2)), freshPath('cjs')];
    writeFileSync(job, `module.exports = (part) => require(${JSON.stringify(root)}).scanPart(part);`);
    const dataset = await openDataset(path);
    const shards = await dataset.shards({ count: 2 });
    await addRow(path);
    const writer = await openWriter(path, { schema: dataset.schema });
    await expect(writer.writeParts(shards, job, { mode: 'overwrite' })).toFailWith(
      'CONFLICT',
      'read version 1',
    );
    expect(await agreedRows(path)).toEqual(ids(3));
  });

  test('follows a compaction, and replaces later versions on purpose if it read an old one', async () => {
    const { path, writer } = await fragmented([ids(1), ids(1, 1)]);
    const dataset = await openDataset(path);
    await writer.compact();
    await writer.write(dataset.scan(), { mode: 'overwrite' });
    await writer.write((await openDataset(path, { version: 1 })).scan(), { mode: 'overwrite' });
    expect(await agreedRows(path)).toEqual(ids(1));
  });

  test.each(['INSERT OVERWRITE t', 'CREATE OR REPLACE TABLE t AS'])(
    'in SQL, %s starts over',
    async (head) => {
      const { db, pathOf } = await lake({ t: ids(2) });
      let once;
      const run = async (id) => (await (once ??= addRow(pathOf('t'))), id + 10);
      db.registerFunction('moved', { args: [t.float64()], returns: t.float64(), run });
      await db.execute(`${head} SELECT moved(id) AS id FROM t`);
      expect(byId(await agreedRows(pathOf('t')))).toEqual(ids(3, 10));
    },
  );
});

describe('a store whose create rejects', () => {
  function rejecting(path, error) {
    const [inner, late] = [localStore(path), []];
    const create = async (key, bytes) => {
      if (!key.endsWith('.manifest')) return inner.create(key, bytes);
      late.push(() => inner.create(key, bytes));
      throw error;
    };
    return { store: { ...inner, uri: `late://${randomUUID()}`, create }, late };
  }

  test('leaves the commit in doubt, and the version is whole if it comes late', async () => {
    const path = await written(ids(1));
    const { store, late } = rejecting(path, new Error('timed out'));
    await expect(write(store, [{ id: 1 }])).toFailWith('COMMIT_UNKNOWN', 'timed out');
    await late[0]();
    expect(await agreedRows(path)).toEqual(ids(2));
  });

  test('has refused it only if the error says notApplied', async () => {
    const path = await written(ids(1));
    const before = filesIn(path);
    const { store } = rejecting(path, Object.assign(new Error('denied'), { notApplied: true }));
    await expect(write(store, [{ id: 1 }])).toFailWith('STORAGE', 'denied');
    expect(filesIn(path)).toEqual(before);
  });
});

describe('an array that its owner empties right after the call', () => {
  test.each([
    [
      'append',
      async (writer) => {
        const appender = await writer.openAppender();
        return (rows) => appender.append(rows);
      },
    ],
    ['writer.write', (writer) => (rows) => writer.write(rows)],
    ['write', (_, path) => (rows) => write(path, rows)],
    ['stage', (writer) => (rows) => writer.stage(rows).then((staged) => writer.commit([staged]))],
    [
      'an incremental write',
      async (writer) => {
        const load = await writer.openIncremental();
        return (rows) => load.write(rows).then(() => load.close());
      },
    ],
  ])('is stored whole by %s', async (_, prepare) => {
    const [path, rows] = [await written([], { schema: t.schema({ id: t.float64() }) }), ids(100_000)];
    await using writer = await openWriter(path);
    const call = (await prepare(writer, path))(rows);
    rows.length = 0;
    await call;
    expect(await readRows(path)).toHaveRows(ids(100_000));
  });

  test('is stored whole or refused as a column', async () => {
    const [path, id] = [freshPath(), ids(1000).map((row) => row.id)];
    const call = write(path, from.columns({ id }));
    id.length = 0;
    await expect(call).toFailWith('INVALID_ARGUMENT');
    expect(filesIn(path)).toEqual([]);
  });
});

describe('beside an appender that never rests, on a slow bucket', () => {
  async function contended(work) {
    const url = freshUrl();
    const [own, rivals] = [await faultyS3(() => setTimeout(15)), await faultyS3(() => setTimeout(15))];
    await write(url, ids(2), { s3: own.s3 });
    const appender = await writerElsewhere(url, 0, { s3: rivals.s3 }).openAppender();
    let [isDone, next] = [false, 2];
    await appender.append({ id: next++ });
    const appending = (async () => {
      while (!isDone) await appender.append({ id: next++ });
    })();
    own.requests.length = 0;
    await work(url, own.s3).finally(() => (isDone = true));
    await appending;
    await appender.close();
    const attempts = own.requests.filter(
      ({ method, url: key }) => method === 'PUT' && key.includes('.manifest'),
    );
    return {
      attempts: attempts.length,
      rows: byId(await (await openDataset(url, { s3: own.s3 })).scan().toArray()),
      next,
    };
  }

  test('an upsert and a delete land within a few attempts', async () => {
    const { attempts, rows, next } = await contended(async (url, s3) => {
      const writer = await openWriter(url, { s3 });
      await writer.write([{ id: 1 }], { mode: 'upsert', key: 'id' });
      await writer.delete(eq('id', 0));
    });
    expect(rows).toEqual(ids(next - 1, 1));
    expect(attempts).toBeLessThanOrEqual(12);
  });

  test("pylance's append lands", async () => {
    const { rows, next } = await contended((url, { endpoint }) =>
      py("lance.dataset(url, storage_options=options).insert(pa.table({'id': [-1.0]}))", {
        url,
        options: { ...storageOptions, endpoint },
      }),
    );
    expect(rows).toEqual(ids(next + 1, -1));
  });
});
