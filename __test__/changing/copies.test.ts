// A copy of a dataset that has the same path or URL as its original, as it does on another machine.
import { execFileSync } from 'node:child_process';
import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { localStore, openDataset, openWriter, write } from 'lancewright';
import { CLOUDS, S3 } from '../support/clouds';
import { collect, everything, filesIn, freshPath, ids, written } from '../support/datasets';
import { runScript } from '../support/node';
import { agreedRows, py } from '../support/pylance';
import { connected, runAll } from '../support/sql';

const inBase = (path) => ({ newBases: [{ name: 'b', path }], targetBases: ['b'] });
const keysIn = async (store) => (await collect<{ key }>(store.list(''))).map(({ key }) => key);
const tagsAt = async (location, options?) => Object.keys(await (await openDataset(location, options)).tags());

async function overwriteAndClean(location, options = {}) {
  await using writer = await openWriter(location, options);
  await writer.write(ids(1, 9), { mode: 'overwrite' });
  return await writer.cleanup(everything());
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

/** Runs a script as a machine that was started from an image of this one's disk: only the host's name differs. */
async function onOtherHost(code, args) {
  const ended = await runScript(`require('node:os').hostname = () => 'image'; ${code}`, args);
  expect(ended).toMatchObject({ status: 0 });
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

describe("an image of the dataset's disk on another host", () => {
  test('frees its folders, and in a bucket only its own files', async () => {
    const [path, folder, url] = [freshPath(), freshPath('base'), S3.freshUrl()];
    const newBases = [
      { name: 'folder', path: folder },
      { name: 'bucket', path: url },
    ];
    await write(path, ids(2), {
      ...S3.options,
      maxRowsPerFile: 1,
      newBases,
      targetBases: ['folder', 'bucket'],
    });
    const original = await keysIn(S3.store(url, S3.config));
    await onOtherHost(
      `const writer = await lw.openWriter(args.path, args.options);
      await writer.write([{ id: 2 }], { targetBases: ['bucket'] });
      await writer.write([{ id: 3 }], { mode: 'overwrite' });
      await writer.cleanup({ olderThan: new Date(Date.now() + 1000) });
      await writer.close();`,
      { path, options: S3.options },
    );
    expect([original.length, filesIn(folder), await keysIn(S3.store(url, S3.config))]).toEqual([
      1,
      [],
      original,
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
    await overwriteAndClean(url, cloud.options);
    expect(filesIn(base)).toEqual(original);
  },
);
