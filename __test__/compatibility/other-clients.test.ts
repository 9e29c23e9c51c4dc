// What pylance and LanceDB conclude from our files while they hold a dataset open.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { eq, openDataset, openWriter, t, write } from 'lancewright';
import { byId, everything, fragmented, freshPath, ids, written } from '../support/datasets';
import { lancedb } from '../support/lancedb';
import { agreedRows, py, withPylance } from '../support/pylance';
import { config, freshUrl, storageOptions } from '../support/s3';

describe("LanceDB's row lands on the latest version, though its handle and its version hint are old", () => {
  const holdAndAdd = (path) =>
    lancedb('held.table = await open(path); await held.table.add([{ id: 1 }])', { path });
  const addLast = () => lancedb('await held.table.add([{ id: 5 }])');

  test('after an appender has committed and cleaned up', async () => {
    const path = await written(ids(1));
    await holdAndAdd(path);
    const appender = await (await openWriter(path)).openAppender({ retainMs: 0 });
    for (const row of ids(3, 2)) await appender.append(row);
    await appender.close();
    await addLast();
    expect(await agreedRows(path)).toEqual(ids(6));
  });

  test('after pylance has cleaned up our commits', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    await holdAndAdd(path);
    for (const row of ids(3, 2)) await writer.write([row]);
    await withPylance(path, 'ds.cleanup_old_versions(datetime.timedelta(0))');
    await addLast();
    expect(await agreedRows(path)).toEqual(ids(6));
  });

  test('after we have cleaned up commits that left the hint as it was', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    await holdAndAdd(path);
    for (const row of ids(3, 2)) await writer.write([row]);
    writeFileSync(join(path, '_versions/latest_version_hint.json'), '{"version":2}');
    await writer.cleanup(everything());
    await addLast();
    expect(await agreedRows(path)).toEqual(ids(6));
  });
});

test("pylance's earlier append conflicts with a field that we add inside a map's value", async () => {
  const typeWith = (more) =>
    t.schema({ m: t.map(t.string(), t.struct({ a: t.nullable(t.int32()), ...more })) });
  const path = await written([], { schema: typeWith({}) });
  await withPylance(path, 'lance.stale = ds');
  await write(path, [{ m: new Map([['k', { a: 1, b: 'new' }]]) }], { newColumns: 'add' });
  const append = "lance.stale.insert(pa.Table.from_pylist([{'m': [('k', {'a': 2})]}], lance.stale.schema))";
  await expect(py(append)).rejects.toThrow(/conflict/i);
  expect(await withPylance(path, 'return ds.to_table().to_pylist()')).toEqual([
    { m: [['k', { a: 1, b: 'new' }]] },
  ]);
});

/** Each begins a write of one row through an old handle, and gives the function that finishes it. */
const CLIENTS = {
  async "pylance's handle"(path, options) {
    await py('lance.stale = lance.dataset(path, storage_options=options)', { path, options });
    return (row) => py('lance.stale.insert(pa.Table.from_pylist([row]))', { row });
  },
  async "pylance's long write"(path, options, row) {
    const begin = `
      ds = lance.dataset(path, storage_options=options)
      fragments = lance.fragment.write_fragments(pa.Table.from_pylist([row]), ds, storage_options=options)
      lance.finish = lambda: lance.LanceDataset.commit(ds, lance.LanceOperation.Append(fragments), ds.version, storage_options=options)`;
    await py(begin, { path, options, row });
    return () => py('lance.finish()');
  },
  async "pylance's streaming upsert"(path, options, row) {
    const begin = `
      import concurrent.futures, threading
      begun, go, batch = threading.Event(), threading.Event(), pa.RecordBatch.from_pylist([row])
      def batches():
          yield batch
          begun.set()
          go.wait()
      upsert = lance.dataset(path, storage_options=options).merge_insert('id').when_matched_update_all().when_not_matched_insert_all()
      done = concurrent.futures.ThreadPoolExecutor().submit(upsert.execute, pa.RecordBatchReader.from_batches(batch.schema, batches()))
      done.add_done_callback(lambda _: begun.set())
      begun.wait()
      lance.finish_upsert = lambda: (go.set(), done.result())`;
    await py(begin, { path, options, row });
    return () => py('lance.finish_upsert()');
  },
  async "LanceDB's handle"(path, options, row) {
    // Its own commit leaves a version hint.
    await lancedb('held.table = await open(path, options); await held.table.delete("id < -1")', {
      path,
      options,
    });
    return () => lancedb('await held.table.add([row])', { row });
  },
};

const appendSome = async (writer, rows) => {
  for (const row of rows) await writer.write([row]);
};

/** Each gets some fresh rows, and gives the ids that the dataset should then have. */
const OURS = {
  appends: async (writer, held, fresh) => (await appendSome(writer, fresh), [...held, ...fresh]),
  'staged write': async (writer, held, fresh) => (
    await writer.commit([await writer.stage(fresh)]),
    [...held, ...fresh]
  ),
  async appender(writer, held, fresh) {
    await using appender = await writer.openAppender({ retainMs: 0, log: freshPath('log') });
    for (const row of fresh) await appender.append(row).then(() => appender.flush());
    return [...held, ...fresh];
  },
  upsert: async (writer, held, fresh) => (
    await writer.write([held[0], ...fresh], { mode: 'upsert', key: 'id' }),
    [...held, ...fresh]
  ),
  delete: async (writer, held) => (await writer.delete(eq('id', held[0].id)), held.slice(1)),
  async columns(writer, held) {
    await writer.addColumns({ a: t.string() });
    await writer.renameColumn('a', 'b');
    await writer.dropColumns(['b']);
    return held;
  },
  compaction: async (writer, held) => (await writer.compact(), held),
  restore: async (writer, held, fresh) => (
    await writer.restore((await writer.write(fresh)).version - 1),
    held
  ),
  overwrite: async (writer, _, fresh) => (await writer.write(fresh, { mode: 'overwrite' }), fresh),
  async bases(writer, held) {
    await writer.addBases([{ name: `base-${held.length}`, path: freshPath('base') }]);
    await writer.cleanup({ removeUnusedBases: true });
    return held;
  },
  async 'cleanup that stops a staged write'(writer, held, fresh, staleOrphans) {
    await writer.cleanup({ orphansOlderThan: staleOrphans });
    return held;
  },
};

describe.each([
  ['disk', freshPath, {}, undefined],
  ['S3', freshUrl, { s3: config }, storageOptions],
])('on %s, with other clients in the middle of their writes', (_, fresh, access, options = null) => {
  test.each([
    ['our operations', false],
    ['our operations and a cleanup of every old version', true],
  ])('each write that any client acknowledged outlasts %s', async (_name, cleansUp) => {
    const path = fresh();
    const writer = await openWriter(path, access);
    let [held, next] = [ids(3), 3];
    await appendSome(writer, held);
    const landed = new Set();
    for (const [name, operate] of Object.entries(OURS)) {
      await writer.stage([{ id: -1 }]);
      // S3 keeps whole seconds.
      if (name.startsWith('cleanup')) await setTimeout(1100);
      const before = new Date(Math.floor(Date.now() / 1000) * 1000);
      const writes = [];
      for (const [client, begin] of Object.entries(CLIENTS)) {
        const row = { id: next++ + 0.5 };
        writes.push({ client, row, finish: await begin(path, options, row) });
      }
      held = await operate(writer, held, ids(3, (next += 3) - 3), before);
      if (cleansUp) await writer.cleanup({ keepVersions: 1 });
      for (const { client, row, finish } of writes) {
        const isAcknowledged = await finish(row).then(
          () => true,
          () => false,
        );
        if (isAcknowledged) held.push(row);
        if (isAcknowledged) landed.add(`${client} after ${name}`);
      }
      const theirs = await py(
        'ds = lance.dataset(path, storage_options=options); ds.validate(); return ds.to_table().to_pylist()',
        { path, options },
      );
      const ours = await (await openDataset(path, access)).scan().toArray();
      expect([name, byId(theirs), byId(ours)]).toEqual([name, byId(held), byId(held)]);
    }
    // Refusing every write would keep the promise too, so these must have landed.
    for (const name of [
      'appends',
      'appender',
      'upsert',
      'delete',
      'compaction',
      'cleanup that stops a staged write',
    ])
      for (const client of ["pylance's handle", "pylance's long write", "LanceDB's handle"])
        expect([...landed]).toContain(`${client} after ${name}`);
  });
});
