// A copy of a dataset that has the same path or URL as its original, as it does on another machine.
import { execFileSync } from 'node:child_process';
import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { localStore, openDataset, openWriter, write } from 'lancewright';
import { AZURE, CLOUDS, S3 } from '../support/clouds';
import { collect, everything, filesIn, freshPath, ids, written } from '../support/datasets';
import { warningsOf } from '../support/indices';
import { agreedRows, py } from '../support/pylance';
import { connected, runAll } from '../support/sql';

const inBase = (path) => ({ newBases: [{ name: 'b', path }], targetBases: ['b'] });
const keysIn = async (store) => (await collect<{ key }>(store.list(''))).map(({ key }) => key);
const tagsAt = async (location, options?) => Object.keys(await (await openDataset(location, options)).tags());

async function overwriteAndClean(location, options = {}, cleanAllBases = false) {
  await using writer = await openWriter(location, options);
  await writer.write(ids(1, 9), { mode: 'overwrite' });
  return await writer.cleanup({ ...everything(), cleanAllBases });
}

/** Runs `action` while a copy, with the same modification times, stands at `path`. Then the original is back. */
async function asCopy(
  path,
  action,
  copy = (from) => cpSync(from, path, { recursive: true, preserveTimestamps: true }),
) {
  const aside = freshPath();
  renameSync(path, aside);
  copy(aside);
  await action();
  rmSync(path, { recursive: true, force: true });
  renameSync(aside, path);
}

describe('a copy at the same path', () => {
  test.each([
    ['its path', (path) => path],
    ['a wrapper', (path) => ({ ...localStore(path) })],
  ])("frees only its own files in a shared base, through %s, and reports the original's", async (_, via) => {
    const base = freshPath('base');
    const path = await written(ids(2), inBase(base));
    const original = filesIn(base);
    await asCopy(path, async () => {
      await write(via(path), ids(1, 2), { targetBases: ['b'] });
      expect((await overwriteAndClean(via(path))).filesKept).toEqual([join(base, original[0])]);
    });
    expect([filesIn(base), await agreedRows(path)]).toEqual([original, ids(2)]);
    await overwriteAndClean(via(path));
    expect(filesIn(base)).toEqual([]);
  });

  test("that is made of hard links leaves the original's files", async () => {
    const base = freshPath('base');
    const path = await written(ids(2), inBase(base));
    await asCopy(
      path,
      () => overwriteAndClean(path),
      (from) => execFileSync('cp', ['-al', from, path]),
    );
    expect(await agreedRows(path)).toEqual(ids(2));
  });

  test('that was made before any base was used chooses another mark than the original', async () => {
    const [path, base] = [await written(ids(1)), freshPath('base')];
    await asCopy(path, () => write(path, ids(1, 1), inBase(base)));
    const ofCopy = filesIn(base);
    await write(path, ids(1, 1), inBase(base));
    await overwriteAndClean(path);
    expect(filesIn(base)).toEqual(ofCopy);
  });

  test('frees nothing by a mark that is listed with the path alone', async () => {
    const base = freshPath('base');
    const path = await written(ids(1), inBase(base));
    const original = filesIn(base);
    await py(`lance.dataset(path).update_metadata({'lancewright.owner.' + mark: path})`, {
      path,
      mark: original[0].slice(0, 12),
    });
    await overwriteAndClean(path);
    expect(filesIn(base)).toEqual(original);
  });

  test("of a clone is dropped without the clone's tag", async () => {
    const [source, lake] = [await written(ids(1)), freshPath('lake')];
    await (await openDataset(source)).cloneTo(join(lake, 'c.lance'));
    const drop = async () => runAll((await connected(lake)).db, 'DROP TABLE c');
    await asCopy(lake, drop);
    expect(await tagsAt(source)).toHaveLength(1);
    await drop();
    expect(await tagsAt(source)).toEqual([]);
  });
});

// Nothing tells an image of a disk from its original, so in these tests the dataset itself stands for one.
describe('what an image of the disk could share with its original', () => {
  const report = (basesSkipped, kept) => ({ basesSkipped, filesKept: Array(kept).fill(expect.any(String)) });

  async function expectFreedOnRequest(location, options, base, store) {
    await write(location, ids(1), { ...options, ...inBase(base) });
    const original = await keysIn(store);
    expect(await overwriteAndClean(location, options)).toMatchObject(report(['b'], 1));
    // No version refers to the file by now.
    expect(await overwriteAndClean(location, options)).toMatchObject(report(['b'], 1));
    expect(await keysIn(store)).toEqual(original);
    expect(await overwriteAndClean(location, options, true)).toMatchObject(report([], 0));
    expect(await keysIn(store)).toEqual([]);
  }

  test("a local dataset's base in a bucket is freed only on request", async () => {
    const url = S3.freshUrl();
    await expectFreedOnRequest(freshPath(), S3.options, url, S3.store(url, S3.config));
  });

  test('so is a base in another cloud', async () => {
    const url = AZURE.freshUrl();
    await expectFreedOnRequest(
      S3.freshUrl(),
      { ...S3.options, ...AZURE.options },
      url,
      AZURE.store(url, AZURE.config),
    );
  });

  test.each(CLOUDS)("on $label, a base in the dataset's own service is freed by default", async (cloud) => {
    const [url, base] = [cloud.freshUrl(), cloud.freshUrl()];
    await write(url, ids(1), { ...cloud.options, ...inBase(base) });
    expect(await overwriteAndClean(url, cloud.options)).toMatchObject(report([], 0));
    expect(await keysIn(cloud.store(base, cloud.config))).toEqual([]);
  });

  test.each([
    [false, 1, ['LANCEWRIGHT_BASE_SKIPPED']],
    [true, 0, []],
  ])(
    'an appender with cleanAllBases: %s leaves %d files, and warns %j',
    async (cleanAllBases, files, codes) => {
      const [path, url] = [freshPath(), S3.freshUrl()];
      await write(path, ids(1), { ...S3.options, ...inBase(url) });
      await using writer = await openWriter(path, S3.options);
      await writer.write(ids(1), { mode: 'overwrite' });
      const warnings = await warningsOf(async () => {
        await using appender = await writer.openAppender({ retainMs: 0, cleanAllBases });
        await appender.append(ids(1, 1));
      });
      expect(warnings).toMatchObject(codes.map((code) => ({ code })));
      expect(await keysIn(S3.store(url, S3.config))).toHaveLength(files);
    },
  );

  test("a dropped clone's tag in a bucket stays, with a warning that names it", async () => {
    const [source, lake] = [S3.freshUrl(), freshPath('lake')];
    await write(source, ids(1), S3.options);
    await (await openDataset(source, S3.options)).cloneTo(join(lake, 'c.lance'));
    const warnings = await warningsOf(async () =>
      runAll((await connected(lake, S3.options)).db, 'DROP TABLE c'),
    );
    const [tag] = await tagsAt(source, S3.options);
    expect(warnings).toMatchObject([
      { code: 'LANCEWRIGHT_CLONE_TAG', message: expect.stringContaining(tag) },
    ]);
  });
});

test.each(CLOUDS)(
  "on $label, a copy at the same URL and endpoint leaves the original's files",
  async (cloud) => {
    const [url, base] = [cloud.freshUrl(), freshPath('base')];
    await write(url, ids(1), { ...cloud.options, ...inBase(base) });
    const [original, store] = [filesIn(base), cloud.store(url, cloud.config)];
    // A service gives an object's time to the second.
    await setTimeout(1100);
    for (const key of await keysIn(store)) await store.put(key, await store.get(key));
    await write(url, ids(1, 1), { ...cloud.options, targetBases: ['b'] });
    await overwriteAndClean(url, cloud.options, true);
    expect(filesIn(base)).toEqual(original);
  },
);
