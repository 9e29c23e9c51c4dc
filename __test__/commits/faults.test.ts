// Every store call of every operation is failed in turn, on a remote store and on a disk.
import { cpSync } from 'node:fs';
import { eq, localStore, memoryStore, openDataset, t, write } from 'lancewright';
import { connect } from 'lancewright/sql';
import { expectRightBTrees } from '../support/btrees';
import { collect, everything, freshPath, ids, range } from '../support/datasets';
import { MapStore } from '../support/hand-made-store';
import { warningsOf } from '../support/indices';
import { writerElsewhere } from '../support/races';

const BASE = { name: 'cold', path: 'map://cold' };
const LAKE = 'map://lake';

/** Each makes a store that is empty, or a copy of another. */
const STORES = {
  'a remote store': (original?) => Object.assign(new MapStore(), { objects: new Map(original?.objects) }),
  'a disk'(original?) {
    const path = freshPath();
    if (original) cpSync(original.uri, path, { recursive: true });
    return localStore(path, { fsync: false });
  },
};
const FAULTS = Object.keys(STORES).flatMap((kind) =>
  [false, true].flatMap((lasts) => ['before', 'after'].map((when) => [kind, when, lasts] as const)),
);

/** Keeps the base's objects in the same store, so that its calls fail too. */
function storageIn(store) {
  const inBase =
    (method) =>
    (key, ...rest) =>
      store[method](`cold/${key}`, ...rest);
  const base = {
    uri: BASE.path,
    ...Object.fromEntries(['get', 'head', 'put', 'create'].map((method) => [method, inBase(method)])),
    delete: (keys) => store.delete(keys.map((key) => `cold/${key}`)),
    async *list(prefix) {
      for await (const object of store.list(`cold/${prefix}`)) yield { ...object, key: object.key.slice(5) };
    },
  };
  const stores = { [BASE.path]: base, [`${LAKE}/t.lance`]: store, [store.uri]: store };
  return { storage: (uri) => stores[uri] ?? memoryStore() };
}

const writerOf = (store, options?) => writerElsewhere(store, 0, { ...storageIn(store), ...options });
const by = (operation, options?) => (store) => operation(writerOf(store, options));
const bySql = (statement) => async (store) => {
  const db = await connect(LAKE, storageIn(store));
  await db.execute(statement).finally(() => db.close());
};
const keysIn = async (store) => (await collect<{ key }>(store.list(''))).map(({ key }) => key);

/** Version 3 has the ids 0 to 2, in two fragments with a deleted row. */
async function prepare(store) {
  const writer = writerOf(store);
  await writer.write([{ id: -1, tags: [] }, { id: 0 }]);
  await writer.write(ids(2, 1), { newBases: [BASE], targetBases: ['cold'] });
  await writer.delete(eq('id', -1));
  return store;
}

const upserted = [3, 2, 2].map((id) => ({ id, tags: [] }));

const withBlobs = (count) => ids(count, 3).map(({ id }) => ({ id, file: new Blob([`blob ${id}`]) }));

/** Staged files outlast a commit that fails, until they are discarded. */
const staging =
  (rows, options?, commitOptions = options) =>
  async (store) => {
    const writer = writerOf(store);
    const staged = [await writer.stage(rows, options)];
    await writer.commit(staged, commitOptions).catch(async (error) => {
      if (error.code !== 'COMMIT_UNKNOWN') await writer.discard(staged);
      throw error;
    });
  };

const appending = (options) => async (store) => {
  const appender = await writerOf(store).openAppender({ ...options(), closeTimeoutMs: 0, onError() {} });
  const call = appender.append({ id: 3 });
  // It tries again for as long as it is open.
  await Promise.race([call.then(() => appender.flush()).catch(() => {}), store.isHopeless]);
  await appender.close().catch((error) => call.then(() => Promise.reject(error)));
  await call;
};

/** What each does, and the ids that the dataset then has. */
const OPERATIONS = {
  append: [by((writer) => writer.write(ids(4, 3)), { maxRowsPerFile: 2 }), ids(7)],
  overwrite: [(store) => write(store, ids(2, 7), { mode: 'overwrite' }), ids(2, 7)],
  'overwrite from a scan': [
    async (store) =>
      writerOf(store).write((await openDataset(store, storageIn(store))).scan({ where: eq('id', 1) }), {
        mode: 'overwrite',
      }),
    ids(1, 1),
  ],
  'append with a checkpoint': [
    by((writer) => writer.write(ids(1, 3), { checkpoint: { name: 'a', value: '1' } })),
    ids(4),
  ],
  'append in parts': [
    by((writer) => writer.write(ids(300_000, 3)), { compression: 'none', memoryLimit: 8 << 20 }),
    ids(300_003),
  ],
  'append that rewrites a column': [by((writer) => writer.write([{ id: 3, tags: [[1]] }])), ids(4)],
  'append to a base': [
    by((writer) => writer.write(ids(2, 3), { targetBases: ['cold'] }), { maxRowsPerFile: 1 }),
    ids(5),
  ],
  'append of blobs': [
    by((writer) => writer.write(withBlobs(3), { newColumns: 'add' }), { maxRowsPerFile: 2 }),
    ids(6),
  ],
  'staged blobs in a base': [staging(withBlobs(1), { newColumns: 'add', targetBases: ['cold'] }, {}), ids(4)],
  'staged append': [staging(ids(1, 3)), ids(4)],
  'staged upsert': [staging(upserted, { mode: 'upsert', key: 'id' }), [...ids(2), { id: 3 }, { id: 2 }]],
  appender: [appending(() => ({})), ids(4)],
  'appender with a log': [appending(() => ({ log: freshPath('log') })), ids(4)],
  upsert: [
    by((writer) => writer.write(upserted, { mode: 'upsert', key: 'id' })),
    [...ids(2), { id: 3 }, { id: 2 }],
  ],
  'patch with deletes': [
    by((writer) =>
      writer.write([{ id: 0, op: 'd' }, { id: 2, tags: [] }, { id: 3 }], {
        mode: 'upsert',
        key: 'id',
        onMatch: 'patch',
        deleteWhen: eq('op', 'd'),
      }),
    ),
    [{ id: 1 }, { id: 3 }, { id: 2 }],
  ],
  'replace by key': [
    by((writer) => writer.write([{ id: 2 }, { id: 2 }], { mode: 'replace', key: 'id' })),
    [...ids(3), { id: 2 }],
  ],
  'replace by predicate': [by((writer) => writer.write([], { mode: 'replace', where: eq('id', 2) })), ids(2)],
  'upserting appender': [appending(() => ({ mode: 'upsert', key: 'id' })), ids(4)],
  fillColumns: [
    by((writer) =>
      writer.fillColumns(
        { id: t.float64() },
        { reads: [], recompute: true, run: (rows) => ids(rows.length, 5) },
      ),
    ),
    ids(3, 5),
  ],
  alterColumn: [by((writer) => writer.alterColumn('id', { type: t.int8(), nullable: false })), ids(3)],
  setMetadata: [by((writer) => writer.setMetadata({ owner: 'search' })), ids(3)],
  delete: [by((writer) => writer.delete(eq('id', 2))), ids(2)],
  addColumns: [by((writer) => writer.addColumns({ more: t.int8() })), ids(3)],
  dropColumns: [by((writer) => writer.dropColumns(['tags'])), ids(3)],
  renameColumn: [by((writer) => writer.renameColumn('tags', 'labels')), ids(3)],
  addBases: [by((writer) => writer.addBases([{ name: 'more', path: 'map://more' }])), ids(3)],
  compact: [by((writer) => writer.compact()), ids(3)],
  'compact into a base': [by((writer) => writer.compact({ targetBases: ['cold'] })), ids(3)],
  restore: [by((writer) => writer.restore(1)), ids(2, -1)],
  'SQL update': [bySql('UPDATE t SET id = 5 WHERE id = 2'), [...ids(2), { id: 5 }]],
  'SQL merge': [
    bySql(
      'MERGE INTO t USING (VALUES (0), (3)) v (id) ON t.id = v.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (v.id)',
    ),
    ids(3, 1),
  ],
  'SQL delete': [bySql('DELETE FROM t WHERE id * 2 = 4'), ids(2)],
};

/** Fails call number `target` once, or that call and all later ones. `isHopeless` resolves after six failures. */
function failing(
  inner,
  target: number,
  when: string,
  lasts: boolean,
  uri = `${inner.uri}${inner.capabilities ? '' : Math.random()}`,
) {
  let [failures, giveUp] = [0, () => {}];
  const store = { uri, calls: 0, isHopeless: new Promise<void>((resolve) => (giveUp = resolve)) };
  const guard = async (call) => {
    const number = store.calls++;
    if (lasts ? number < target : number !== target) return call();
    if (when === 'after' && number === target) await call().catch(() => {});
    if (++failures === 6) giveUp();
    throw new Error('injected');
  };
  for (const method of ['get', 'head', 'put', 'create', 'delete'])
    store[method] = (...args) => guard(() => inner[method](...args));
  store['list'] = async function* (prefix) {
    yield* await guard(async () => inner.list(prefix));
  };
  return Object.assign(store, { inner, capabilities: { ...inner.capabilities, service: store } });
}

describe.each(FAULTS)(
  'on %s a call fails %s it takes effect (the store stays down: %j)',
  (kind, when, lasts) => {
    const storeOf = STORES[kind];

    /** Runs `operate` once for each call that it makes, and gives `check` the outcome and the store. */
    async function sweep(prepared, operate, check, uri?) {
      const store = failing(storeOf(prepared), Infinity, when, lasts, uri);
      await operate(store);
      expect(store.calls).toBeGreaterThan(3);
      const runs = range(store.calls, async (target) => {
        const inner = storeOf(prepared);
        const outcome = await operate(failing(inner, target, when, lasts, uri)).then(
          () => 'landed',
          (error) => error.code ?? error,
        );
        await check(outcome, inner, target);
      });
      await Promise.all(runs);
    }

    function expectTruth(outcome, hasLanded, target) {
      const truths = [hasLanded ? 'landed' : 'STORAGE', ...(lasts ? ['COMMIT_UNKNOWN'] : [])];
      expect({ target, outcome, isTrue: truths.includes(outcome) }).toEqual({
        target,
        outcome,
        isTrue: true,
      });
    }

    test.concurrent.each(Object.entries(OPERATIONS))(
      '%s tells its caller the truth',
      async (_, [operate, after]) => {
        const prepared = await prepare(storeOf());
        await sweep(prepared, operate, async (outcome, inner, target) => {
          const dataset = await openDataset(inner, storageIn(inner));
          const hasLanded = dataset.version === 4;
          expect(await dataset.scan({ columns: ['id'] }).toArray()).toHaveRows(hasLanded ? after : ids(3));
          expect((await dataset.verify()).problems).toEqual([]);
          expectTruth(outcome, hasLanded, target);
          if (!hasLanded && !lasts) expect(await keysIn(inner)).toEqual(await keysIn(prepared));
        });
      },
    );

    test.concurrent.each([
      ['compaction', (writer) => writer.compact()],
      [
        'patch',
        (writer) =>
          writer.write([{ id: 3, file: new Blob(['blob 3']) }], {
            mode: 'upsert',
            key: 'id',
            onMatch: 'patch',
          }),
      ],
    ])('a %s that copies blobs keeps them all', async (_, operate) => {
      const prepared = await prepare(storeOf());
      await writerOf(prepared).write(withBlobs(2), { newColumns: 'add' });
      await sweep(prepared, by(operate), async (outcome, inner, target) => {
        const dataset = await openDataset(inner, storageIn(inner));
        const texts = await Promise.all((await dataset.scan().toArray()).map(({ file }) => file?.text()));
        expect(texts.filter(Boolean).toSorted()).toEqual(['blob 3', 'blob 4']);
        expectTruth(outcome, dataset.version === 5, target);
        if (dataset.version === 4 && !lasts) expect(await keysIn(inner)).toEqual(await keysIn(prepared));
      });
    });

    // For each, what `indices()` says once it has landed.
    test.each([
      ['createIndex', (writer) => writer.createIndex('id', { kind: 'btree', replace: true }), [[4, 1]]],
      ['updateIndices', (writer) => writer.updateIndices(), [[4, 1]]],
      ['dropIndex', (writer) => writer.dropIndex('id_idx'), []],
      ['a compaction of indexed rows', (writer) => writer.compact(), [[4, 1]]],
      ['a write that is indexed', (writer) => writer.write(ids(2100, 4)), [[2104, 1]]],
    ])('%s leaves the old index or the new, and no other segment', async (name, operate, after) => {
      const prepared = await prepare(storeOf());
      await writerOf(prepared).createIndex('id', { kind: 'btree' });
      await writerOf(prepared).write(ids(1, 3));
      const segmentsIn = async (store) => (await keysIn(store)).filter((key) => key.startsWith('_indices/'));
      const check = async (outcome, inner, target) => {
        const dataset = await openDataset(inner, storageIn(inner));
        const indices = (await dataset.indices()).map(({ rowsIndexed, segments }) => [rowsIndexed, segments]);
        const isNew = JSON.stringify(indices) === JSON.stringify(after);
        if (!isNew) expect(indices).toEqual([[3, 1]]);
        await expectRightBTrees(inner, dataset.version, storageIn(inner));
        expect((await dataset.verify()).problems).toEqual([]);
        // A write's rows stay, and it resolves, even if its index step fails.
        expectTruth(outcome, name.startsWith('a write') ? dataset.version > 5 : isNew, target);
        if (!isNew && !lasts) expect(await segmentsIn(inner)).toEqual(await segmentsIn(prepared));
      };
      const warnings = await warningsOf(() => sweep(prepared, by(operate), check));
      if (name.startsWith('a write')) expect(warnings[0]).toMatchObject({ code: 'LANCEWRIGHT_INDEX' });
    });

    test.concurrent('a first write makes a whole dataset or none', async () => {
      await sweep(
        undefined,
        by((writer) => writer.write(ids(2))),
        async (outcome, inner, target) => {
          const dataset = await openDataset(inner).catch(() => undefined);
          if (dataset) expect(await dataset.scan().toArray()).toEqual(ids(2));
          else if (!lasts) expect(await keysIn(inner)).toEqual([]);
          expectTruth(outcome, dataset !== undefined, target);
        },
      );
    });

    test.concurrent('a clone that exists is whole, and has its tag', async () => {
      const source = await prepare(new MapStore());
      const sources = new Map();
      const cloning = async (store) => {
        const copy = Object.assign(STORES['a remote store'](source), { uri: 'map://source' });
        sources.set(store.inner, copy);
        await (await openDataset(copy, storageIn(copy))).cloneTo(store);
      };
      await sweep(undefined, cloning, async (outcome, inner, target) => {
        const copy = sources.get(inner);
        const clone = await openDataset(inner, storageIn(copy)).catch(() => undefined);
        const tags = Object.keys(await (await openDataset(copy)).tags());
        if (clone)
          expect([await clone.scan({ columns: ['id'] }).toArray(), tags.length]).toEqual([ids(3), 1]);
        else if (outcome !== 'COMMIT_UNKNOWN') expect(tags).toEqual([]);
        expectTruth(outcome, clone !== undefined, target);
      });
    });

    test.concurrent('a tag is there if its caller was told so', async () => {
      await sweep(
        await prepare(storeOf()),
        by((writer) => writer.tag('a')),
        async (outcome, inner, target) => {
          expectTruth(outcome, 'a' in (await (await openDataset(inner)).tags()), target);
        },
      );
    });

    test.concurrent('a cleanup leaves every remaining version whole, and the next one finishes its work', async () => {
      const prepared = await prepare(storeOf());
      const writer = writerOf(prepared);
      await writer.tag('kept', 1);
      await writer.compact({ targetBases: ['cold'] });
      await writer.stage(withBlobs(1), { newColumns: 'add' });
      const cleanUp = by((cleaner) =>
        cleaner.cleanup({ ...everything(), cleanAllBases: true, removeUnusedBases: true }),
      );
      const filesLeft = async (store) =>
        (await keysIn(store)).filter((key) => /\.(lance|bin|blob)$/.test(key));
      const clean = storeOf(prepared);
      await cleanUp(clean);
      expect((await filesLeft(prepared)).length - (await filesLeft(clean)).length).toBeGreaterThan(1);
      const check = async (outcome, inner) => {
        expect(['STORAGE', 'COMMIT_UNKNOWN', 'landed']).toContain(outcome);
        for (const { version } of await (await openDataset(inner)).versions())
          expect(
            (await (await openDataset(inner, { ...storageIn(inner), version })).verify()).problems,
          ).toEqual([]);
        await cleanUp(inner);
        expect(await filesLeft(inner)).toEqual(await filesLeft(clean));
      };
      // Files in a base are known by the dataset's location, so a copy must keep that.
      await sweep(prepared, cleanUp, check, kind === 'a disk' ? undefined : prepared.uri);
    });
  },
);
