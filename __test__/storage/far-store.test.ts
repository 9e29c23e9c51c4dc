// How many requests an operation sends to a remote store, and which of them wait for which.
import { randomBytes, randomUUID } from 'node:crypto';
import { eq, openDataset, openWriter, write } from 'lancewright';
import { PROCESS } from '../../dist/table/environment.js';
import { ids, range } from '../support/datasets';
import { MapStore } from '../support/hand-made-store';

/** A store that records its calls, and can hold some back until enough of them are in flight. */
function farStore(concurrentRequests?: number) {
  const inner = new MapStore();
  const calls: string[] = [];
  let gate: { pattern: RegExp; count: number; open: () => void; opened: Promise<void> } | undefined;
  const flying = { now: 0, most: 0 };
  async function pass(call: string) {
    calls.push(call);
    if (!gate?.pattern.test(call)) return;
    flying.most = Math.max(flying.most, ++flying.now);
    if (flying.now === gate.count) gate.open();
    await gate.opened;
    // Any call that a bound does not stop gets the time to start.
    await new Promise(setImmediate);
    flying.now--;
  }
  const methods = ['get', 'head', 'put', 'create', 'delete'].map((name) => [
    name,
    async (key, ...rest) => (await pass(`${name} ${key}`), inner[name](key, ...rest)),
  ]);
  const store = {
    uri: `far://${randomUUID()}`,
    capabilities: { concurrentRequests },
    ...Object.fromEntries(methods),
    async *list(prefix) {
      await pass(`list ${prefix}`);
      for await (const object of inner.list(prefix)) yield { ...object, etag: object.key };
    },
  };
  return {
    store,
    objects: inner.objects,
    callsOf: async (work: () => Promise<unknown>) => ((calls.length = 0), await work(), [...calls]),
    /** The most matching calls in flight during `work`. It never ends unless `count` of them are in flight at once. */
    async mostAtOnce(pattern: RegExp, count: number, work: () => Promise<unknown>) {
      let open;
      const opened = new Promise<void>((resolve) => (open = resolve));
      [gate, flying.most] = [{ pattern, count, open, opened }, 0];
      await work();
      gate = undefined;
      return flying.most;
    },
  };
}

const FRAGMENTS = 60;
const rows = range(FRAGMENTS * 2, (id) => ({ id, odd: id % 2 }));
const matching = (calls: string[], pattern: RegExp) => calls.filter((call) => pattern.test(call));
const rowsIn = async (store, options?) => (await openDataset(store)).scan(options).toArray();

async function fragmented(concurrentRequests?: number) {
  const far = farStore(concurrentRequests);
  await write(far.store, rows, { maxRowsPerFile: 2 });
  return far;
}

// Some requests are spared only while what is known is recent, which must not depend on this machine's speed.
beforeEach(() => {
  jest.spyOn(PROCESS, 'now').mockReturnValue(Date.now());
  jest.spyOn(PROCESS, 'monotonic').mockReturnValue(0);
});
afterEach(() => jest.restoreAllMocks());

describe.each([
  [40, 40],
  [3, 3],
  [undefined, 16],
])('a store that declares %s requests at once gets %i', (declared, expected) => {
  const upserted = rows.filter(({ odd }) => odd);
  test.each([
    ['a scan', /^get data/, (store) => rowsIn(store)],
    ['a filtered scan', /^get data/, (store) => rowsIn(store, { where: eq('id', 7) })],
    ['an upsert', /^get data/, (store) => write(store, upserted, { mode: 'upsert', key: 'id' })],
    ['a compaction', /^get data/, async (store) => (await openWriter(store)).compact()],
    ['a delete', /^put _deletions/, async (store) => (await openWriter(store)).delete(eq('odd', 1))],
  ])('from %s', async (_, pattern, work) => {
    const far = await fragmented(declared);
    expect(await far.mostAtOnce(pattern, expected, () => work(far.store))).toBe(expected);
  });
});

test('the memory limit bounds the bytes that are fetched ahead', async () => {
  const far = farStore(1000);
  const noise = range(120, () => ({ bytes: randomBytes(200_000) }));
  await write(far.store, noise, { maxRowsPerFile: 1 });
  const writer = await openWriter(far.store, { memoryLimit: 32 << 20 });
  // Nine fragments are open, and 4 MiB hold 20 more.
  expect(await far.mostAtOnce(/^get data/, 29, () => writer.compact())).toBe(29);
});

test('a file of a megabyte is one request if it is needed whole, and is not fetched whole otherwise', async () => {
  const far = farStore();
  await write(
    far.store,
    range(1000, (id) => ({ bytes: randomBytes(1000), id })),
  );
  const get = jest.spyOn(far.store, 'get');
  const rangesOf = async (options) => {
    get.mockClear();
    expect(await rowsIn(far.store, options)).toHaveLength(1000);
    return get.mock.calls.flatMap(([, asked]) => (asked ? asked['end'] - asked['start'] : []));
  };
  expect(await rangesOf({})).toEqual([expect.any(Number)]);
  expect((await rangesOf({ columns: ['id'] })).reduce((a, b) => a + b)).toBeLessThan(300_000);
});

test('a scan that finds its limit early does not fetch the rest', async () => {
  const far = await fragmented(100);
  const calls = await far.callsOf(() => rowsIn(far.store, { where: eq('odd', 1), limit: 1 }));
  expect(matching(calls, /^get data/).length).toBeLessThan(10);
});

test.each([
  ['append', (writer) => writer.write(ids(1, 1))],
  ['upsert', (writer) => writer.write(ids(1, 1), { mode: 'upsert', key: 'id' })],
])('a small %s lists the versions while its file goes up, and never reads that back', async (_, work) => {
  const far = farStore();
  const writer = await openWriter(far.store);
  await writer.write(ids(1));
  const calls = await far.callsOf(() => far.mostAtOnce(/^list|^put data/, 2, () => work(writer)));
  expect(calls.map((call) => call.split(' ')[0])).toEqual(['list', 'put', 'create', 'list']);
  expect(await rowsIn(far.store)).toEqual(ids(2));
});

test('an append whose early listing is overtaken lands on the newer version', async () => {
  const far = farStore();
  const rival = { ...far.store, uri: 'far://rival' };
  await write(far.store, ids(1));
  const { put } = far.store;
  jest.spyOn(far.store, 'put').mockImplementationOnce(async (...args) => {
    await write(rival, ids(1, 1));
    return put(...args);
  });
  expect(await write(far.store, ids(1, 2))).toMatchObject({ version: 3 });
  expect(await rowsIn(far.store)).toEqual(ids(3));
});

test('a delete writes its first deletion files while it still searches, and each only once', async () => {
  const far = await fragmented(20);
  const writer = await openWriter(far.store);
  const calls = await far.callsOf(() => writer.delete(eq('odd', 1)));
  const lastRead = calls.findLastIndex((call) => call.startsWith('get data'));
  expect(calls.findIndex((call) => call.startsWith('put _deletions'))).toBeLessThan(lastRead);
  expect([/^put _deletions/, /^list/].map((kind) => matching(calls, kind).length)).toEqual([FRAGMENTS, 2]);
});

test('a compaction and a cleanup fetch nothing twice', async () => {
  const far = await fragmented();
  await (await openWriter(far.store)).delete(eq('odd', 1));
  const writer = await openWriter(far.store);
  for (const work of [() => writer.compact(), () => writer.cleanup({ keepVersions: 1 })]) {
    const reads = matching(await far.callsOf(work), /^get/);
    expect([reads.length > 0, new Set(reads).size]).toEqual([true, reads.length]);
  }
  expect(await rowsIn(far.store)).toEqual(rows.filter(({ odd }) => !odd));
});

test('a cleanup reads the versions while it lists the folders', async () => {
  const far = farStore();
  for (const id of range(4, (index) => index)) await write(far.store, ids(1, id));
  const writer = await openWriter(far.store);
  const pattern = /^get _versions|^list (data|_deletions|_transactions|_indices)/;
  expect(await far.mostAtOnce(pattern, 8, () => writer.cleanup({ keepVersions: 1 }))).toBe(8);
});

test("a writer's cached deletion file hides no damage from its cleanup, and no repair from its next change", async () => {
  const far = await fragmented();
  const writer = await openWriter(far.store);
  await writer.delete(eq('id', 0));
  const [key, bytes] = [...far.objects].find(([name]) => name.startsWith('_deletions'));
  far.objects.set(key, Buffer.from('damaged'));
  await expect(writer.cleanup({ keepVersions: 1 })).toFailWith('CORRUPT', key);

  const other = await openWriter(far.store);
  await expect(other.compact()).toFailWith('CORRUPT', key);
  far.objects.set(key, bytes);
  expect(await other.compact()).toMatchObject({ rowsPurged: 1 });
});

test('a writer fetches a small data file once for all its changes, and a reader for each scan', async () => {
  const far = await fragmented();
  const [writer, dataset] = [await openWriter(far.store), await openDataset(far.store)];
  const fetched = async (work) => (await far.callsOf(work)).filter((call) => call.startsWith('get data'));
  const files = await fetched(() => dataset.scan().toArray());
  expect(files.length).toBeGreaterThan(1);
  expect(await fetched(() => dataset.scan().toArray())).toEqual(files);
  expect(await fetched(() => writer.delete(eq('id', 0)))).toHaveLength(files.length);
  expect(await fetched(async () => (await writer.delete(eq('id', 1)), writer.compact()))).toEqual([]);
  expect(await rowsIn(far.store)).toEqual((await dataset.scan().toArray()).filter(({ id }) => id > 1));
});

test('an upsert fetches the files that it will search, once each, while it writes its own', async () => {
  const far = await fragmented();
  const writer = await openWriter(far.store);
  const count = (await openDataset(far.store)).stats().fragments;
  const [row] = await rowsIn(far.store);
  const calls = await far.callsOf(() => writer.write([row], { mode: 'upsert', key: 'id' }));
  const onData = calls.filter((call) => call.includes(' data/')).map((call) => call.split(' ')[0]);
  expect([onData[0], onData.filter((verb) => verb === 'get').length]).toEqual(['get', count]);
});
