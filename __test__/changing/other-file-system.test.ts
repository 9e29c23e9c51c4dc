// Needs Linux, where /dev/shm is a second file system.
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { openWriter } from 'lancewright';
import { everything, filesIn, freshPath, ids, written } from '../support/datasets';

let mount;
beforeEach(() => void (mount = mkdtempSync('/dev/shm/lancewright-')));
afterEach(() => rmSync(mount, { recursive: true }));

function linkedData() {
  const path = freshPath('base');
  mkdirSync(path, { recursive: true });
  symlinkSync(mount, join(path, 'data'));
  return { path, isDatasetRoot: true };
}

test.each([
  ['a base', () => ({ path: mount })],
  ["a base's data/", linkedData],
])('%s on another file system, which an image could share, is freed only on request', async (_, base) => {
  const path = await written(ids(1), { newBases: [{ name: 'b', ...base() }], targetBases: ['b'] });
  await using writer = await openWriter(path);
  await writer.write(ids(1), { mode: 'overwrite' });
  // The base stays listed, and is reported each time, for as long as it has files to free.
  for (const ages of [everything(), {}, everything()])
    expect(await writer.cleanup({ ...ages, removeUnusedBases: true })).toMatchObject({
      basesSkipped: ['b'],
      bases: [],
    });
  expect(filesIn(mount)).toHaveLength(1);
  expect(
    await writer.cleanup({ ...everything(), cleanAllBases: true, removeUnusedBases: true }),
  ).toMatchObject({ basesSkipped: [], bases: ['b'] });
  expect(filesIn(mount)).toEqual([]);
});
