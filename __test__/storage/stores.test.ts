import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { localStore, memoryStore, openDataset, openWriter, write } from 'lancewright';
import { digest } from '../support/blobs';
import { CLOUDS } from '../support/clouds';
import { collect, freshPath, ids, range, readRows } from '../support/datasets';
import { MapStore } from '../support/hand-made-store';
import { runScript } from '../support/node';

const bytes = (text: string) => Buffer.from(text);
const text = async (reading) => Buffer.from(await reading).toString();
const keysOf = async (store, prefix = '') =>
  (await collect<{ key }>(store.list(prefix))).map(({ key }) => key);

describe.each([
  ['memory', () => memoryStore()],
  ['disk', () => localStore(freshPath(), { fsync: false })],
  ...CLOUDS.map(({ label, store, freshUrl, config }) => [label, () => store(freshUrl(), config)]),
])('the store in %s', (_, make) => {
  test('gives back what was put, whole or by range', async () => {
    const store = make();
    await store.put('a/b', bytes('old'));
    await store.put('a/b', bytes('0123456789'));
    expect(await text(store.get('a/b'))).toBe('0123456789');
    const ranges = [
      [2, 5],
      [8, 99],
      [3, 3],
      [10, 12],
    ].map(([start, end]) => text(store.get('a/b', { start, end })));
    expect(await Promise.all(ranges)).toEqual(['234', '89', '', '']);
    const { size, modified } = await store.head('a/b');
    expect([size, Math.abs(Date.now() - modified.getTime()) < 3_600_000]).toEqual([10, true]);
  });

  test('knows an empty object from a missing one, and a folder is none', async () => {
    const store = make();
    await store.put('a/empty', new Uint8Array(0));
    expect([
      await text(store.get('a/empty')),
      await text(store.get('a/empty', { start: 0, end: 9 })),
    ]).toEqual(['', '']);
    expect([
      await store.create('a/created', new Uint8Array(0)),
      (await store.head('a/created')).size,
    ]).toEqual([true, 0]);
    await expect(store.get('a/missing')).toFailWith('NOT_FOUND', 'a/missing');
    expect([await store.head('a/missing'), await store.head('a')]).toEqual([undefined, undefined]);
  });

  test('lists by prefix in key order, over many pages', async () => {
    const store = make();
    const keys = ['a-b', 'a/b/c', 'a/c d+%20é', 'a0', ...range(40, (index) => `b/${100 + index}`)];
    await Promise.all(keys.toReversed().map((key) => store.put(key, bytes(key))));
    expect(await keysOf(store)).toEqual(keys);
    expect(await keysOf(store, 'a/')).toEqual(keys.slice(1, 3));
    expect(await keysOf(store, 'b/11')).toHaveLength(10);
    expect(await keysOf(store, 'nothing/')).toEqual([]);
  });

  test('keeps apart keys that differ only in what a URL would escape', async () => {
    const store = make();
    const keys = ['a b', 'a#b', 'a%20b', 'a%2Fb', 'a&b=c', "a'<b", 'a+b', 'a/b', 'a?b'];
    await Promise.all(keys.map((key) => store.put(key, bytes(key))));
    expect([await keysOf(store), await Promise.all(keys.map((key) => text(store.get(key))))]).toEqual([
      keys,
      keys,
    ]);
    await store.delete(keys.slice(1));
    expect(await keysOf(store)).toEqual(['a b']);
  });

  test('stores a stream whole, though its producer reuses one buffer', async () => {
    const store = make();
    const chunk = new Uint8Array(3_000_001);
    async function* body() {
      for (let fill = 0; fill < 7; fill++) yield chunk.fill(fill);
    }
    await store.put('big', body());
    const expected = Buffer.concat(range(7, (fill) => Buffer.alloc(chunk.length, fill)));
    expect(Buffer.compare(await store.get('big'), expected)).toBe(0);
  });

  test('stores nothing of a stream that fails or is aborted', async () => {
    const [store, controller] = [make(), new AbortController()];
    async function* body(end) {
      yield new Uint8Array(9 << 20);
      end();
      yield new Uint8Array(9 << 20);
    }
    const fail = () => {
      throw new Error('broken');
    };
    await expect(store.put('a', body(fail))).rejects.toThrow('broken');
    await expect(
      store.put(
        'a',
        body(() => controller.abort('enough')),
        { signal: controller.signal },
      ),
    ).rejects.toBe('enough');
    expect(await keysOf(store)).toEqual([]);
  });

  test('lets exactly one of many create a key', async () => {
    const store = make();
    // A rival's write that is still under way may be an error, after which a caller asks again.
    const create = (id) =>
      store.create('key', bytes(`${id}`)).catch(() => store.create('key', bytes(`${id}`)));
    const won = await Promise.all(range(12, create));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect([await text(store.get('key')), await keysOf(store)]).toEqual([`${won.indexOf(true)}`, ['key']]);
  });

  test('deletes keys, and passes over missing ones', async () => {
    const store = make();
    for (const key of ['a', 'b']) await store.put(key, bytes(key));
    await store.delete(['a', 'missing']);
    await store.delete([]);
    expect(await keysOf(store)).toEqual(['b']);
  });

  test('holds a dataset', async () => {
    const store = make();
    await Promise.all(range(5, (index) => write(store, ids(2, index * 2))));
    expect((await readRows(store)).toSorted((a, b) => a.id - b.id)).toEqual(ids(10));
  });
});

test("a caller's own store does all that the built-in ones do", async () => {
  const store = new MapStore();
  await expect(openDataset(store)).toFailWith('NOT_FOUND');
  await write(store, ids(300_000), { mode: 'create', compression: 'none' });
  await write(store, [{ id: -1, late: 'a' }], { newColumns: 'add' });
  const dataset = await openDataset(store);
  expect([await dataset.countRows(), await dataset.verify()]).toEqual([
    300_001,
    { ok: true, problems: [], filesWithoutChecksums: 0 },
  ]);
  expect(await (await openDataset(store, { version: 1 })).scan().toArray()).toHaveRows(ids(300_000));
});

test('storage is asked once for the root, and may leave it to lancewright', async () => {
  const [path, storage] = [freshPath(), jest.fn()];
  await write(path, ids(1), { storage });
  expect([storage.mock.calls, await readRows(path)]).toEqual([[[path]], ids(1)]);
});

test('a local store keeps keys inside its folder', async () => {
  await expect(localStore(freshPath()).put('../outside', bytes('a'))).toFailWith(
    'INVALID_ARGUMENT',
    'inside',
  );
});

test('a disk without hard links is refused by name, and nothing stays', async () => {
  const path = freshPath();
  const script = `require('node:fs/promises').link = async () => { throw Object.assign(new Error('no'), { code: 'EPERM' }); };
    await lw.write(args.path, [{ id: 1 }]).catch(({ code, message }) => console.log(code, message));`;
  expect((await runScript(script, { path })).stdout).toMatch(/^UNSUPPORTED .* refuses hard links.* ext4/);
  expect(existsSync(path)).toBe(false);
});

test('a store whose create replaces objects is refused before its first commit', async () => {
  const store = new MapStore();
  store.create = (key, body) => store.put(key, body).then(() => true);
  await expect(write(store, ids(1))).toFailWith('UNSUPPORTED', 'conditional writes');
  expect(store.objects.size).toBe(0);
});

describe('capabilities', () => {
  const dataFilesOf = (store) => keysOf(store, 'data/');

  /** A `put` that passes its calls on to `store`, and the keys of the data files among them. */
  function watchedPut(store) {
    const keys = [];
    const put = (key, body, options) => {
      if (key.startsWith('data/')) keys.push(key);
      return store.put(key, body, options);
    };
    return { keys, put };
  }

  test("a cleanup aborts the old uploads that a caller's own store lists", async () => {
    const uploads = [new Date(0), new Date()].map((started, index) => ({
      key: `data/${index}.lance`,
      started,
      abort: jest.fn(async () => {}),
    }));
    const store = Object.assign(new MapStore(), { capabilities: { listUploads: async () => uploads } });
    await write(store, ids(1));
    const writer = await openWriter(store);
    expect(await writer.cleanup()).toMatchObject({ uploadsAborted: 1 });
    await writer.close();
    expect(uploads.map(({ abort }) => abort.mock.calls.length)).toEqual([1, 0]);
  });

  test("data files are written directly where a caller's own store declares files", async () => {
    const root = freshPath();
    const inner = localStore(root, { fsync: false });
    const { keys, put } = watchedPut(inner);
    const files = {
      fsync: false,
      pathOf: (key) => join(root, key),
      createFolder: async (folder) => void (await mkdir(join(root, folder), { recursive: true })),
      syncFolder: jest.fn(async () => {}),
      isEmpty: async () => false,
    };
    await write({ ...inner, put, capabilities: { files } }, ids(10));
    expect([keys, (await dataFilesOf(inner)).length, await readRows(root)]).toEqual([[], 1, ids(10)]);
    expect(files.syncFolder).toHaveBeenCalledWith('data/');
  });

  test.each([
    ['a spread', (store, put) => ({ ...store, put })],
    ['a Proxy', (store, put) => new Proxy(store, { get: (_, name) => (name === 'put' ? put : store[name]) })],
    ['Object.create', (store, put) => Object.assign(Object.create(store), { put })],
  ])('a wrapper of a local store by %s sees every put of a data file', async (_, wrap) => {
    const inner = localStore(freshPath(), { fsync: false });
    const { keys, put } = watchedPut(inner);
    await write(wrap(inner, put), ids(30), { maxRowsPerFile: 10 });
    expect(keys).toHaveLength(3);
    expect([keys.toSorted(), await readRows(inner)]).toEqual([await dataFilesOf(inner), ids(30)]);
  });

  test.each([
    ['a spread', (store, own) => ({ ...store, ...own })],
    ['Object.create', (store, own) => Object.create(store, Object.getOwnPropertyDescriptors(own))],
  ])('a wrapper by %s can pass them on', async (_, wrap) => {
    const inner = localStore(freshPath(), { fsync: false });
    const { keys, put } = watchedPut(inner);
    await write(wrap(inner, { put, capabilities: inner.capabilities }), ids(10));
    expect([keys, await readRows(inner)]).toEqual([[], ids(10)]);
  });
});

test.each([
  ['the oldest first', (keys) => keys],
  ['by a hash', (keys) => keys.toSorted((a, b) => (digest(a) < digest(b) ? -1 : 1))],
])('a store that lists %s still opens at its latest version', async (_, order) => {
  const store = new MapStore();
  store.list = async function* (prefix) {
    for (const key of order([...store.objects.keys()].filter((one) => one.startsWith(prefix))))
      yield { key, ...(await store.head(key)) };
  };
  for (let version = 1; version <= 40; version++) {
    expect((await write(store, ids(1))).version).toBe(version);
    expect((await openDataset(store)).version).toBe(version);
  }
});
