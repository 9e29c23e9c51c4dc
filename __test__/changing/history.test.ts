import { getEventListeners } from 'node:events';
import { existsSync, mkdirSync, readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { CreateMultipartUploadCommand } from '@aws-sdk/client-s3';
import { eq, localStore, openDataset, openWriter, t, write } from 'lancewright';
import { REAL_SLEEPER } from '../../dist/async/retry.js';
import { everything, filesIn, fragmented, freshPath, ids, range, readRows } from '../support/datasets';
import { extendManifest, varint } from '../support/manifests';
import { runScript } from '../support/node';
import { agreedRows, py, withPylance } from '../support/pylance';
import { stalling } from '../support/races';
import { bucket, config, freshUrl, openUploads, s3 } from '../support/s3';

const versionsOf = async (location, options?) =>
  (await (await openDataset(location, options)).versions()).map(({ version }) => version);
const rowsAt = async (path, options) => (await openDataset(path, options)).scan().toArray();
const old = () => ({ olderThan: everything().olderThan });

describe('a tag', () => {
  test('names a version for us and for pylance, whoever made it', async () => {
    const { path, writer } = await fragmented([ids(1), ids(1, 1)]);
    expect([await writer.tag('v1.0', 1), await writer.tag('__proto__'), await writer.tag('v1.0', 1)]).toEqual(
      [{ version: 1 }, { version: 2 }, { version: 1 }],
    );
    expect(
      await withPylance(
        path,
        "ds.tags.create('thé', 1); return lance.dataset(path, version='v1.0').count_rows()",
      ),
    ).toBe(1);
    expect(Object.entries(await (await openDataset(path)).tags()).toSorted()).toEqual([
      ['__proto__', 2],
      ['thé', 1],
      ['v1.0', 1],
    ]);
    expect(await rowsAt(path, { tag: 'thé' })).toEqual(ids(1));
    for (const name of ['thé', 'v1.0']) await writer.untag(name);
    expect(await withPylance(path, 'return list(ds.tags.list())')).toEqual(['__proto__']);
  });

  test('that is wrong is refused', async () => {
    const { path, writer } = await fragmented([ids(1), ids(1, 1)]);
    await writer.tag('good', 1);
    for (const name of ['', '../up', 'a/b', '.hidden', 'a..b', 'end.', 'x.lock', 'a b', 7])
      await expect(writer.tag(name)).toFailWith('INVALID_ARGUMENT', "a tag's name");
    await expect(writer.tag('good', 2)).toFailWith('ALREADY_EXISTS', 'on version 1');
    await expect(writer.tag('later', 3)).toFailWith('NOT_FOUND', 'no version 3');
    await expect(writer.untag('god')).toFailWith('NOT_FOUND', 'Did you mean "good"');
    await expect(writer.untag('../../_versions/x')).toFailWith('NOT_FOUND', 'no tag');
    await expect(openDataset(path, { tag: 'god' })).toFailWith('NOT_FOUND', 'Did you mean "good"');
    await expect(openDataset(path, { tag: 'good', version: 1 })).toFailWith('INVALID_ARGUMENT', 'only one');
    await expect(openDataset(freshPath(), { tag: 'good' })).toFailWith('NOT_FOUND', 'no dataset');
  });
});

test('asOf opens the version that was the latest then, and never a wrong one across a gap', async () => {
  const { path, writer } = await fragmented([]);
  for (let id = 0; id < 5; id++) await setTimeout(3, await writer.write([{ id }]));
  const times = (await (await openDataset(path)).versions()).map(({ at }) => Number(at));
  const asOf = async (time) => (await openDataset(path, { asOf: new Date(time) })).version;
  for (const [index, time] of times.entries())
    expect([await asOf(time), await asOf(time + 1)]).toEqual([index + 1, index + 1]);
  await expect(asOf(times[0] - 1)).toFailWith('NOT_FOUND', 'did not exist yet');
  await expect(asOf(NaN)).toFailWith('INVALID_ARGUMENT', 'a valid Date');

  await writer.tag('first', 1);
  await writer.cleanup({ olderThan: new Date(times[3]) });
  expect([await asOf(times[0]), await asOf(times[3])]).toEqual([1, 4]);
  await expect(asOf(times[2])).toFailWith('NOT_FOUND', 'cleaned up; the next is 4');
});

describe('a restore', () => {
  test('brings back rows, schema, indices and checkpoints, and reuses no fragment id', async () => {
    const { path, writer } = await fragmented([ids(3)]);
    await writer.write(ids(1, 3), { checkpoint: { name: 'queue', value: '1' } });
    await withPylance(path, "ds.create_scalar_index('id', 'BTREE')");
    await writer.write([{ other: 'a' }], { mode: 'overwrite', checkpoint: { name: 'queue', value: '2' } });
    expect(await writer.restore(3)).toMatchObject({ version: 5 });
    await writer.write(ids(1, 4));
    expect([await agreedRows(path), (await openDataset(path)).checkpoints]).toEqual([ids(5), { queue: '1' }]);
    const code =
      'return [[f.fragment_id for f in ds.get_fragments()], len(ds.describe_indices()), list(ds.tags.list())]';
    expect(await withPylance(path, code)).toEqual([[0, 1, 3], 1, []]);
    await expect(writer.restore(9)).toFailWith('NOT_FOUND', 'no version 9');
  });

  test('keeps its files from a cleanup that runs before its commit', async () => {
    const { path, writer } = await fragmented([ids(2)]);
    await writer.write(ids(1, 7), { mode: 'overwrite' });
    await (await openWriter(stalling(path, () => writer.cleanup(old())))).restore(1);
    expect(await agreedRows(path)).toEqual(ids(2));
  });
});

describe('a cleanup', () => {
  async function withHistory() {
    const { path, writer } = await fragmented(
      [
        [{ id: 0, name: 'forget-me' }],
        [
          { id: 1, name: 'a' },
          { id: 2, name: 'b' },
        ],
      ],
      { compression: 'none' },
    );
    await writer.delete(eq('name', 'forget-me'));
    await writer.delete(eq('id', 2));
    await writer.compact();
    return { path, writer };
  }

  test('keeps seven days by default; else it removes what its dry run reports, and a deleted value with it', async () => {
    const { path, writer } = await withHistory();
    const before = filesIn(path);
    const bytes = () => filesIn(path).reduce((sum, name) => sum + statSync(join(path, name)).size, 0);
    expect(await writer.cleanup()).toMatchObject({ versionsRemoved: 0, filesRemoved: 0, bytesRemoved: 0 });
    const [planned, size] = [await writer.cleanup({ ...old(), dryRun: true }), bytes()];
    expect(filesIn(path)).toEqual(before);

    expect(await writer.cleanup(old())).toEqual({ ...planned, dryRun: false });
    const after = filesIn(path);
    expect(planned).toMatchObject({
      versions: [1, 2, 3, 4],
      versionsRemoved: 4,
      bytesRemoved: size - bytes(),
    });
    expect(planned.files.toSorted()).toEqual(
      before.filter((name) => !after.includes(name)).map((name) => join(path, name)),
    );
    expect(after.map(dirname)).toEqual(['_transactions', '_versions', 'data']);
    expect(after.filter((name) => readFileSync(join(path, name)).includes('forget-me'))).toEqual([]);
    expect(await agreedRows(path)).toEqual([{ id: 1, name: 'a' }]);
  });

  test("spares tags, and pylance's branches", async () => {
    const { path, writer } = await withHistory();
    await writer.tag('first', 1);
    await withPylance(
      path,
      "ds.create_branch('team/trial', 4).insert(pa.table({'id': [9.0], 'name': ['z']})); ds.tags.create('on-branch', ('team/trial', 5))",
    );
    expect((await writer.cleanup(everything())).versions).toEqual([2, 3]);
    expect(await rowsAt(path, { tag: 'first' })).toHaveLength(1);
    expect(
      await withPylance(
        path,
        "return ds.checkout_version(('team/trial', None)).to_table()['id'].to_pylist()",
      ),
    ).toEqual([1, 9]);
    expect(await (await openDataset(path)).tags()).toEqual({ first: 1 });
    await expect(openDataset(path, { tag: 'on-branch' })).toFailWith('UNSUPPORTED', 'branch "team/trial"');
    await expect((await openWriter(join(path, 'tree/team/trial'))).cleanup()).toFailWith(
      'UNSUPPORTED',
      'branch',
    );
  });

  test('puts back a version that is tagged as it goes', async () => {
    const { path, writer } = await withHistory();
    const late = await openWriter(stalling(path, () => writer.tag('late', 1), 'delete'));
    expect((await late.cleanup(old())).versions).toEqual([2, 3, 4]);
    expect(await rowsAt(path, { tag: 'late' })).toHaveLength(1);
  });

  test('removes old indices and blobs with their folders, and keeps those in use', async () => {
    const path = freshPath();
    const code = `for mode in ['create', 'overwrite']:
    ds = lance.write_dataset(pa.table({'id': [1], 'file': lance.blob_array([b'x' * 5_000_000])}), path, mode=mode)
    ds.create_scalar_index('id', 'BTREE')`;
    await py(code, { path });
    const folders = () => [...new Set(filesIn(path).map(dirname))].filter((name) => name.includes('/'));
    const before = folders();
    await (await openWriter(path)).cleanup(everything());
    expect([before.length, before.filter((name) => existsSync(join(path, name)))]).toEqual([4, folders()]);
    expect(
      await withPylance(
        path,
        "return [ds.count_rows('id = 1'), len(ds.take_blobs('file', indices=[0])[0].read())]",
      ),
    ).toEqual([1, 5e6]);
    expect(folders()).toHaveLength(2);
  });

  test('removes what crashes leave once it is old, and nothing that is not Lance’s', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    const left = [
      'data/lost.lance',
      'data/.tmpA',
      '_deletions/0-1-5.bin',
      '_transactions/1-x.txn',
      '_versions/.tmpB',
      '_refs/tags/.tmpC',
      '_indices/7ada7803-d861-4624-94df-09d23d88b5f0/page.lance',
    ];
    const foreign = [
      'README.md',
      'data/notes.txt',
      'data/hot/kept.lance',
      '_mem_wal/x.lance',
      '_indices/mine/x.lance',
      'cold/x.lance',
    ];
    const lastWeek = new Date(Date.now() - 8 * 86_400_000);
    const before = filesIn(path);
    for (const name of [...left, ...foreign, 'data/young.lance']) {
      mkdirSync(dirname(join(path, name)), { recursive: true });
      writeFileSync(join(path, name), 'x');
    }
    for (const name of [...before, ...left, ...foreign]) utimesSync(join(path, name), lastWeek, lastWeek);
    expect((await writer.cleanup()).filesRemoved).toBe(left.length);
    const isOfFence = (name) => /^_versions.*613\.manifest|^_transactions\/1-.{36}\.txn/.test(name);
    expect(filesIn(path).filter((name) => !isOfFence(name))).toEqual(
      [...before, ...foreign, 'data/young.lance'].toSorted(),
    );
  });

  test('aborts unfinished uploads of this dataset alone', async () => {
    const [url, neighbour] = [freshUrl(), freshUrl()];
    const writer = await openWriter(url, { s3: config });
    for (const id of [0, 1]) await writer.write([{ id }], { mode: 'overwrite' });
    for (const target of [`${url}/data/lost.lance`, `${url}2/data/x.lance`, `${neighbour}/data/x.lance`])
      await s3.send(
        new CreateMultipartUploadCommand({ Bucket: bucket, Key: target.slice(`s3://${bucket}/`.length) }),
      );
    expect(await writer.cleanup()).toMatchObject({ uploadsAborted: 0 });
    expect(await writer.cleanup(everything())).toMatchObject({
      uploadsAborted: 1,
      versionsRemoved: 1,
      filesRemoved: 3,
    });
    expect([(await openUploads(url)).length, (await openUploads(neighbour)).length]).toEqual([1, 1]);
  });

  test("spares this process's writes whatever it is told, and another's fails rather than commit what is gone", async () => {
    const { path, writer } = await fragmented([ids(1)], { maxRowsPerFile: 100_000 });
    const start = async () => {
      const load = await writer.openIncremental();
      const before = filesIn(path).length;
      await load.write(ids(400_000, 1));
      while (filesIn(path).length === before) await setTimeout(1);
      return load;
    };
    const spared = await start();
    await writer.cleanup(everything());
    await spared.close();

    const harmed = await start();
    await runScript(
      'await (await lw.openWriter(args.path)).cleanup({ orphansOlderThan: new Date(Date.now() + 1000) })',
      { path },
    );
    await expect(harmed.close()).toFailWith('CONFLICT', 'removed before it was committed');
    expect(await readRows(path)).toHaveRows(ids(400_001));
  });

  test('with a long history, a writer is not misled by the gap after a tag', async () => {
    const { path, writer } = await fragmented(range(60, (id) => [{ id }]));
    const other = await openWriter(path, { fsync: false });
    await other.tag('held');
    for (const id of [60, 61]) await other.write([{ id }]);
    await other.cleanup(old());
    await other.untag('held');
    expect(await writer.write([{ id: 62 }])).toMatchObject({ version: 63 });
  });

  test('refuses a damaged tag or an unknown feature in any version, and removes nothing', async () => {
    const { path, writer } = await withHistory();
    mkdirSync(join(path, '_refs/tags'), { recursive: true });
    writeFileSync(join(path, '_refs/tags/bad.json'), '{');
    const before = filesIn(path);
    await expect(writer.cleanup(everything())).toFailWith('CORRUPT', 'bad.json');
    extendManifest(path, [10 * 8, ...varint(2 ** 17)]);
    const latest = await openWriter(path);
    const operations = [
      () => latest.cleanup(everything()),
      () => latest.compact(),
      () => latest.delete(eq('id', 1)),
      () => latest.addColumns({ a: t.int8() }),
      () => latest.restore(1),
      () => latest.addBases([{ name: 'a', path: freshPath() }]),
    ];
    for (const operation of operations) await expect(operation).toFailWith('UNSUPPORTED', 'clustering');
    expect(filesIn(path)).toEqual(before);
  });
});

test.each([
  ['an overwrite', (writer) => writer.write([{ secret: 's', name: 'n' }], { mode: 'overwrite' })],
  [
    'a drop',
    async (writer) => (
      await writer.dropColumns(['secret']),
      await writer.compact(),
      writer.addColumns({ nick: t.string() })
    ),
  ],
])("an open write's values go to no other column after %s that was cleaned up", async (_, change) => {
  const row = { name: 'bo', secret: 'hush' };
  const { path, writer } = await fragmented([[row], [row]]);
  const open = await (await openWriter(path)).openIncremental();
  await open.write([row]);
  await change(writer);
  await writer.write([{ name: 'di' }]);
  await writer.cleanup(old());
  await expect(open.close()).toFailWith('CONFLICT', /in its place|an overwrite/);
});

test('a clone that races the creation of its target gives way', async () => {
  const [{ path }, target] = [await fragmented([ids(1), ids(1, 1)]), freshPath()];
  const cloning = (await openDataset(path)).cloneTo(stalling(target, () => write(target, ids(1, 9))));
  await expect(cloning).toFailWith('ALREADY_EXISTS', 'already');
  expect(await agreedRows(target)).toEqual(ids(1, 9));
});

describe('while a clone is being made', () => {
  /** A store on `target` that runs `meanwhile` just before the clone's own manifest is created. */
  const beforeManifest = (target, meanwhile) => {
    const store = localStore(target);
    let creates = 0;
    const create = async (key, bytes) => {
      if (key.endsWith('.manifest') && ++creates === 2) await meanwhile();
      return store.create(key, bytes);
    };
    return { ...store, uri: `paused://${target}`, create };
  };

  test('no client can create its target, so no write is hidden beneath it', async () => {
    const [{ path }, target] = [await fragmented([ids(1), ids(1, 1)]), freshPath()];
    const store = beforeManifest(target, async () => {
      await expect(openDataset(target)).toFailWith('NOT_FOUND', 'no dataset');
      await expect(write(target, ids(1, 9))).toFailWith('CONFLICT', 'A clone of version 2');
      for (const mode of ['create', 'append', 'overwrite'])
        await expect(
          py(`lance.write_dataset(pa.table({'id': [9]}), target, mode=mode)`, { target, mode }),
        ).rejects.toThrow(/flag|exists/i);
    });
    await (await openDataset(path)).cloneTo(store);
    expect([await versionsOf(target), await agreedRows(target)]).toEqual([[2], ids(2)]);
  });

  test('the same clone can take over, as after a crash, and another cannot', async () => {
    const [{ path }, target] = [await fragmented([ids(1), ids(1, 1), ids(1, 2)]), freshPath()];
    const clone = async (version, to) => (await openDataset(path, { version })).cloneTo(to);
    const store = beforeManifest(target, async () => {
      await expect(clone(3, target)).toFailWith('CONFLICT', 'A clone of version 2');
      await clone(2, target);
    });
    await expect(clone(2, store)).toFailWith('ALREADY_EXISTS', 'already');
    expect([await versionsOf(target), await agreedRows(target)]).toEqual([[2], ids(2)]);
  });
});

test.each(['data', '_deletions'])('a restore refuses a version with a damaged file in %s', async (folder) => {
  const { path, writer } = await fragmented([ids(3)]);
  await writer.delete(eq('id', 1));
  const file = join(path, folder, filesIn(join(path, folder))[0]);
  await writer.write(ids(1, 9), { mode: 'overwrite' });
  writeFileSync(file, readFileSync(file).subarray(1));
  const before = filesIn(path);
  await expect(writer.restore(2)).toFailWith('CORRUPT', 'does not depend on it', { file });
  expect(filesIn(path)).toEqual(before);
});

test('a cleanup does not touch a version that was tagged after it began', async () => {
  const { path, writer } = await fragmented(range(40, (id) => ids(1, id)));
  const store = stalling(path, () => writer.tag('keep', 36), 'delete');
  const refusing = { ...store, create: () => Promise.reject(new Error('the store is down')) };
  await (await openWriter(refusing)).cleanup(old());
  expect([await versionsOf(path), await rowsAt(path, { tag: 'keep' })]).toEqual([[36, 40], ids(36)]);
});

test('retries that pause on one signal share one listener, and end when it aborts', async () => {
  const controller = new AbortController();
  const pauses = ids(20).map(() => REAL_SLEEPER.sleep(3_600_000, controller.signal));
  expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);
  controller.abort();
  await Promise.all([...pauses, REAL_SLEEPER.sleep(3_600_000, controller.signal)]);
  expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
});

test('a signal that reaches many requests at once has one listener at a time', async () => {
  const [writer, { signal }] = [await openWriter(freshUrl(), { s3: config }), new AbortController()];
  for (const row of ids(14)) await writer.write([row]);
  const listeners = () => getEventListeners(signal, 'abort').length;
  let most = 0;
  signal.addEventListener = (...args) => {
    EventTarget.prototype.addEventListener.apply(signal, args);
    most = Math.max(most, listeners());
  };
  expect(await writer.cleanup({ ...old(), signal })).toMatchObject({ versionsRemoved: 13 });
  expect([most, listeners()]).toEqual([1, 0]);
});
