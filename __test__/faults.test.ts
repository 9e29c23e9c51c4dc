// Every store call of every operation is failed in turn.
import { eq, openDataset, openWriter, t, write } from 'lancewright';
import { everything, ids, range } from './support/datasets';
import { MapStore } from './support/hand-made-store';

const BASE = { name: 'cold', path: 'map://cold' };
const FAULTS = [
  ['before', false],
  ['after', false],
  ['before', true],
  ['after', true],
] as const;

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
  return { storage: (uri) => (uri === BASE.path ? base : undefined) };
}

const writerOf = (store, options?) => openWriter(store, { ...storageIn(store), ...options });
const by = (operation, options?) => async (store) => operation(await writerOf(store, options));

/** Version 3 has the ids 0 to 2, in two fragments with a deleted row. */
async function prepare() {
  const store = new MapStore();
  const writer = await writerOf(store);
  await writer.write([{ id: -1, tags: [] }, { id: 0 }]);
  await writer.write(ids(2, 1), { newBases: [BASE], targetBases: ['cold'] });
  await writer.delete(eq('id', -1));
  return store;
}

const copyOf = (store) => Object.assign(new MapStore(), { objects: new Map(store.objects) });
const upserted = [3, 2, 2].map((id) => ({ id, tags: [] }));

/** What each does, and the ids that the dataset then has. */
const OPERATIONS = {
  append: [by((writer) => writer.write(ids(4, 3)), { maxRowsPerFile: 2 }), ids(7)],
  overwrite: [(store) => write(store, ids(2, 7), { mode: 'overwrite' }), ids(2, 7)],
  'append with a checkpoint': [
    (store) => write(store, ids(1, 3), { checkpoint: { name: 'a', value: '1' } }),
    ids(4),
  ],
  'append in parts': [
    (store) => write(store, ids(300_000, 3), { compression: 'none', memoryLimit: 8 << 20 }),
    ids(300_003),
  ],
  'append that rewrites a column': [by((writer) => writer.write([{ id: 3, tags: [[1]] }])), ids(4)],
  'append to a base': [
    by((writer) => writer.write(ids(2, 3), { targetBases: ['cold'] }), { maxRowsPerFile: 1 }),
    ids(5),
  ],
  upsert: [
    by((writer) => writer.write(upserted, { mode: 'upsert', key: 'id' })),
    [...ids(2), { id: 3 }, { id: 2 }],
  ],
  delete: [by((writer) => writer.delete(eq('id', 2))), ids(2)],
  addColumns: [by((writer) => writer.addColumns({ more: t.int8() })), ids(3)],
  dropColumns: [by((writer) => writer.dropColumns(['tags'])), ids(3)],
  renameColumn: [by((writer) => writer.renameColumn('tags', 'labels')), ids(3)],
  addBases: [by((writer) => writer.addBases([{ name: 'more', path: 'map://more' }])), ids(3)],
  compact: [by((writer) => writer.compact()), ids(3)],
  'compact into a base': [by((writer) => writer.compact({ targetBases: ['cold'] })), ids(3)],
  restore: [by((writer) => writer.restore(1)), ids(2, -1)],
};

/** Fails call number `target` once, or that call and all later ones. Stores of one uri share a queue of commits. */
function failing(
  inner: MapStore,
  target: number,
  when: 'before' | 'after',
  lasts: boolean,
  keepsUri = false,
) {
  const store = { uri: keepsUri ? inner.uri : `map://${Math.random()}`, calls: 0 };
  const guard = async (call) => {
    const isHit = lasts ? store.calls++ >= target : store.calls++ === target;
    if (isHit && when === 'after' && store.calls - 1 === target) await call().catch(() => {});
    return isHit ? Promise.reject(new Error('injected')) : call();
  };
  for (const method of ['get', 'head', 'put', 'create', 'delete'])
    store[method] = (...args) => guard(() => inner[method](...args));
  store['list'] = async function* (prefix) {
    yield* await guard(async () => inner.list(prefix));
  };
  return store;
}

/** Runs `operate` once for each call that it makes, and gives `check` the outcome and the store. */
async function sweep(prepared: MapStore, operate, when, lasts, check, keepsUri = false) {
  const counting = failing(copyOf(prepared), Infinity, when, lasts, keepsUri);
  await operate(counting);
  expect(counting.calls).toBeGreaterThan(3);
  const runs = range(counting.calls, async (target) => {
    const inner = copyOf(prepared);
    const outcome = await operate(failing(inner, target, when, lasts, keepsUri)).then(
      () => 'landed',
      (error) => error.code,
    );
    await check(outcome, inner, target);
  });
  await Promise.all(runs);
}

function expectTruth(outcome, hasLanded, lasts, target) {
  const truths = [hasLanded ? 'landed' : 'STORAGE', ...(lasts ? ['COMMIT_UNKNOWN'] : [])];
  expect({ target, outcome, isTrue: truths.includes(outcome) }).toEqual({ target, outcome, isTrue: true });
}

describe.each(FAULTS)('a call fails %s it takes effect (the store stays down: %j)', (when, lasts) => {
  test.concurrent.each(Object.entries(OPERATIONS))(
    '%s tells its caller the truth',
    async (_, [operate, after]) => {
      const prepared = await prepare();
      await sweep(prepared, operate, when, lasts, async (outcome, inner, target) => {
        const dataset = await openDataset(inner, storageIn(inner));
        const hasLanded = dataset.version === 4;
        expect(await dataset.scan({ columns: ['id'] }).toArray()).toHaveRows(hasLanded ? after : ids(3));
        expect((await dataset.verify()).problems).toEqual([]);
        expectTruth(outcome, hasLanded, lasts, target);
        if (!hasLanded && !lasts) expect([...inner.objects.keys()]).toEqual([...prepared.objects.keys()]);
      });
    },
  );

  test('a tag is there if its caller was told so', async () => {
    await sweep(
      await prepare(),
      by((writer) => writer.tag('a')),
      when,
      lasts,
      async (outcome, inner, target) => {
        expectTruth(outcome, 'a' in (await (await openDataset(inner)).tags()), lasts, target);
      },
    );
  });

  test('a cleanup leaves every remaining version whole, and the next one finishes its work', async () => {
    const prepared = await prepare();
    const writer = await writerOf(prepared);
    await writer.tag('kept', 1);
    await writer.compact({ targetBases: ['cold'] });
    const cleanUp = by((cleaner) => cleaner.cleanup(everything()));
    const clean = copyOf(prepared);
    expect((await cleanUp(clean)).filesRemoved).toBe(6);
    await sweep(
      prepared,
      cleanUp,
      when,
      lasts,
      async (outcome, inner) => {
        expect(outcome).toBe('STORAGE');
        for (const { version } of await (await openDataset(inner)).versions())
          expect(
            (await (await openDataset(inner, { ...storageIn(inner), version })).verify()).problems,
          ).toEqual([]);
        await cleanUp(inner);
        expect([...inner.objects.keys()]).toEqual([...clean.objects.keys()]);
      },
      true,
    );
  });
});
