// A cleanup removes only what it can prove is unneeded, and says what it had to keep.
import {
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { eq, openDataset, openWriter, write } from 'lancewright';
import {
  everything,
  filesIn,
  fragmented,
  freshPath,
  gate,
  ids,
  readRows,
  written,
} from '../support/datasets';
import { MapStore } from '../support/hand-made-store';
import { newestManifest } from '../support/manifests';
import { agreedRows, withPylance } from '../support/pylance';
import { DAY, stalling, writerElsewhere } from '../support/races';
import { lake } from '../support/sql';

const versionsOf = async (path) => (await (await openDataset(path)).versions()).map(({ version }) => version);

describe('ages', () => {
  test("a version's age counts from when it was replaced", async () => {
    const path = freshPath();
    for (const row of ids(2)) await writerElsewhere(path, -8 * DAY).write([row]);
    const writer = await openWriter(path);
    await writer.delete(eq('id', 0));
    expect((await writer.cleanup()).versions).toEqual([1]);
    await writer.restore(2);
    expect(await agreedRows(path)).toEqual(ids(2));
  });

  test('a commit that is dated a year ahead does not keep the versions after it', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    await writerElsewhere(path, 365 * DAY).write([{ id: 1 }]);
    for (const row of ids(2, 2)) await writer.write([row]);
    await writer.cleanup({ olderThan: new Date() });
    expect(await versionsOf(path)).toEqual([4]);
  });

  test('a commit that is dated a year back does not age the version before it', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    await writerElsewhere(path, -365 * DAY).write([{ id: 1 }]);
    expect((await writer.cleanup()).versions).toEqual([]);
  });

  test('keepVersions keeps the newest, alone or beside an age', async () => {
    const { path, writer } = await fragmented(ids(5).map((row) => [row]));
    expect((await writer.cleanup({ keepVersions: 1, olderThan: new Date(0) })).versions).toEqual([]);
    expect((await writer.cleanup({ keepVersions: 4, ...everything() })).versions).toEqual([1]);
    expect((await writer.cleanup({ keepVersions: 2 })).versions).toEqual([2, 3]);
    expect([await versionsOf(path), await agreedRows(path)]).toEqual([[4, 5], ids(5)]);
    await expect(writer.cleanup({ keepVersions: 0 })).toFailWith('INVALID_ARGUMENT', 'keepVersions');
  });
});

describe("erasing a person's data, just after another writer died in its commit", () => {
  const SECRET = 'a name to forget';
  const holders = (path) =>
    filesIn(path)
      .map((name) => join(path, name))
      .filter((file) => readFileSync(file).includes(SECRET));

  async function deletedAndCompacted() {
    const { path, writer } = await fragmented([[{ name: SECRET }, { name: 'other' }]], {
      compression: 'none',
    });
    const died = gate();
    const store = stalling(path, () => (died.open(), new Promise(() => {})));
    void writerElsewhere(store, 0, { compression: 'none' }).write([{ name: SECRET }]);
    await died.opened;
    await writer.delete(eq('name', SECRET));
    await writer.compact();
    return { path, writer };
  }

  test('leaves none of it', async () => {
    const { path, writer } = await deletedAndCompacted();
    const report = await writer.cleanup({ olderThan: new Date(), orphansOlderThan: new Date() });
    expect([holders(path), report.filesKept, await agreedRows(path)]).toEqual([[], [], [{ name: 'other' }]]);
  });

  test('reports the files and the tagged versions that it had to keep', async () => {
    const { path, writer } = await deletedAndCompacted();
    await writer.tag('audit', 2);
    const { versionsKept } = await writer.cleanup({ olderThan: new Date() });
    expect(versionsKept).toEqual([{ version: 2, tags: ['audit'], branches: [] }]);
    await writer.untag('audit');
    const { filesKept } = await writer.cleanup({ olderThan: new Date() });
    expect(holders(path)).toHaveLength(1);
    expect(filesKept).toContain(holders(path)[0]);
  });
});

describe('damage', () => {
  /** Version 3 has the ids 1 to 4, and a deletion file. */
  async function withDeletion() {
    const { path, writer } = await fragmented([ids(3), ids(2, 3)]);
    await writer.delete(eq('id', 0));
    return { path, writer, deletionFile: join(path, '_deletions', filesIn(join(path, '_deletions'))[0]) };
  }

  test.each([
    ['manifest', ({ path }) => newestManifest(path)],
    ['deletion file', ({ deletionFile }) => deletionFile],
  ])('any flipped bit of a %s is CORRUPT, and a cleanup then deletes nothing', async (_, fileOf) => {
    const dataset = await withDeletion();
    const { path } = dataset;
    const [file, before] = [fileOf(dataset), filesIn(path)];
    const whole = readFileSync(file);
    for (let bit = 0; bit < 8 * whole.length; bit++) {
      writeFileSync(
        file,
        whole.map((byte, index) => (index === bit >> 3 ? byte ^ (1 << (bit & 7)) : byte)),
      );
      await expect(readRows(path)).toFailWith('CORRUPT', 'The last good version is 2', { file });
      await expect(writerElsewhere(path).cleanup(everything())).toFailWith(
        'CORRUPT',
        'The last good version is 2',
        { file },
      );
    }
    expect(filesIn(path)).toEqual(before);
    expect(await (await openDataset(path, { version: 2 })).scan().toArray()).toEqual(ids(5));
  });

  test('a write does not build on a damaged manifest', async () => {
    const { path } = await withDeletion();
    const [file, before] = [newestManifest(path), filesIn(path)];
    writeFileSync(file, readFileSync(file, 'latin1').replaceAll('double', 'doublf'), 'latin1');
    await expect(write(path, [{ id: 9 }])).toFailWith('CORRUPT', 'checksum', { file });
    expect(filesIn(path)).toEqual(before);
  });

  test("one deletion file cannot pass for another's", async () => {
    const { path, writer, deletionFile } = await withDeletion();
    await writer.delete(eq('id', 4));
    const other = filesIn(join(path, '_deletions')).find((name) => !deletionFile.endsWith(name));
    cpSync(deletionFile, join(path, '_deletions', other));
    await expect(readRows(path)).toFailWith('CORRUPT', other);
  });

  test("pylance's commits on ours do not look damaged", async () => {
    const { path, writer } = await withDeletion();
    await withPylance(
      path,
      "ds.delete('id = 1'); ds.insert(pa.table({'id': [5.0]})); ds.update_metadata({'a': 'b'}); ds.checkout_version(5).restore()",
    );
    await writer.cleanup(everything());
    expect([await agreedRows(path), (await (await openDataset(path)).verify()).ok]).toEqual([
      ids(4, 2),
      true,
    ]);
  });

  test.each([
    ['missing', rmSync],
    ['cut short', (file) => truncateSync(file, 10)],
  ])('a cleanup stops if a data file of the latest version is %s', async (_, harm) => {
    const { path, writer } = await fragmented([ids(1), ids(1, 1)]);
    const old = filesIn(join(path, 'data'));
    await writer.compact();
    const file = join(
      path,
      'data',
      filesIn(join(path, 'data')).find((name) => !old.includes(name)),
    );
    harm(file);
    const before = filesIn(path);
    await expect(writer.cleanup(everything())).toFailWith('CORRUPT', 'The last good version is 2', { file });
    expect(filesIn(path)).toEqual(before);
    await writer.restore(2);
    await writer.cleanup(everything());
    expect(await agreedRows(path)).toEqual(ids(2));
  });
});

describe('bases and clones', () => {
  test('DROP TABLE refuses the source of a clone, until the clone is dropped', async () => {
    const { db, pathOf } = await lake({ source: ids(2) });
    await (await openDataset(pathOf('source'))).cloneTo(pathOf('copy'));
    const [tag] = Object.keys(await (await openDataset(pathOf('source'))).tags());
    await expect(db.execute`DROP TABLE source`).toFailWith('CONFLICT', tag);
    expect(await agreedRows(pathOf('copy'))).toEqual(ids(2));
    await db.execute`DROP TABLE copy`;
    expect(await (await openDataset(pathOf('source'))).tags()).toEqual({});
    await db.execute`DROP TABLE source`;
    expect(existsSync(pathOf('source'))).toBe(false);
  });

  test('pylance can finish an overwrite into a base that has been removed meanwhile', async () => {
    const { path, writer } = await fragmented([ids(1)]);
    await writer.addBases([{ name: 'cold', path: freshPath('base') }]);
    await withPylance(path, 'lance.stale = ds');
    expect((await writer.cleanup({ removeUnusedBases: true })).bases).toEqual(['cold']);
    await withPylance(
      path,
      "lance.write_dataset(pa.table({'id': [7.0]}), lance.stale, mode='overwrite', target_bases=['cold'])",
    );
    expect(await agreedRows(path)).toEqual([{ id: 7 }]);
    await writer.cleanup({ ...everything(), removeUnusedBases: true });
    expect(await agreedRows(path)).toEqual([{ id: 7 }]);
  });

  test.each([
    ['missing', () => {}],
    ['an empty mount point', mkdirSync],
  ])('a base whose folder is %s is an error, and gets no file', async (_, leave) => {
    const base = freshPath('base');
    const path = await written(ids(1), { newBases: [{ name: 'cold', path: base }], targetBases: ['cold'] });
    renameSync(base, `${base}-away`);
    leave(base);
    const writer = await openWriter(path);
    await expect(writer.cleanup(everything())).toFailWith('STORAGE', /cold.*mounted/);
    await expect(writer.write(ids(1), { targetBases: ['cold'] })).toFailWith('STORAGE', /cold.*mounted/);
    expect(filesIn(base)).toEqual([]);
  });
});

test('an appender whose expired versions have filled the store cleans up and goes on', async () => {
  const store = new MapStore();
  const writer = await openWriter(store);
  for (const row of ids(8)) await writer.write([row], { mode: 'overwrite' });
  const [capacity, put] = [store.objects.size, store.put.bind(store)];
  store.put = (key, body) =>
    store.objects.size < capacity ? put(key, body) : Promise.reject(new Error('no space left'));
  const appender = await writer.openAppender({ retainMs: 0, onError() {} });
  await appender.append({ id: 8 });
  await appender.close();
  expect(await readRows(store)).toEqual(ids(2, 7));
});
