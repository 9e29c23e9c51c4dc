// One dataset's files inside the folder of another.
import { openDataset, openWriter, write } from 'lancewright';
import { CLOUDS, S3 } from '../support/clouds';
import { everything, freshPath, ids } from '../support/datasets';
import { py } from '../support/pylance';
import { connected, runAll } from '../support/sql';

const inBase = (path) => ({ newBases: [{ name: 'b', path }], targetBases: ['b'] });
const rowsAt = async (location) =>
  (await openDataset(location, S3.options)).scan({ int64: 'number' }).toArray();
const drop = async (lake) => runAll((await connected(lake, S3.options)).db, 'DROP TABLE t');

test.each(CLOUDS)("on $label, a target base inside another dataset's folder is refused", async (cloud) => {
  const [other, url] = [`${cloud.freshUrl()}/a%20b`, cloud.freshUrl()];
  await write(other, ids(1), cloud.options);
  for (const [path, reason] of [
    [other, 'deleted when that is dropped'],
    [`${other}/extra/deep`, 'deleted when that is dropped'],
    [`${other}/data`, 'whose cleanup would delete them'],
  ])
    await expect(write(url, ids(1), { ...cloud.options, ...inBase(path) })).toFailWith(
      'INVALID_ARGUMENT',
      reason,
    );
  await write(url, ids(1), { ...cloud.options, ...inBase(`${other}-beside`) });
  expect(await cloud.pylanceRows(url)).toEqual(ids(1));
});

test('a base is written to although its credentials do not reach the folders above it', async () => {
  const [path, base] = [freshPath(), `${S3.freshUrl()}/mine`];
  const isAbove = ({ url }) => url.includes('_versions') && !url.includes('mine');
  const { options, requests } = await S3.faulty((request) =>
    isAbove(request) ? { status: 403, code: 'AccessDenied' } : undefined,
  );
  await write(path, ids(1), { ...options, ...inBase(base) });
  expect(requests.splice(0).some(isAbove)).toBe(true);
  await write(path, ids(1, 1), { ...options, targetBases: ['b'] });
  expect([requests.some(isAbove), await rowsAt(path)]).toEqual([false, ids(2)]);
});

describe.each([
  ['a disk', () => freshPath('lake')],
  ['a bucket', () => S3.freshUrl()],
])('on %s', (_, freshLake) => {
  test.each(['', '/data', '/extra', '/_indices/x'])(
    'a table that is made around a base at "%s" neither frees nor drops its files',
    async (folder) => {
      const [lake, path] = [freshLake(), freshPath()];
      await write(path, ids(2), { ...S3.options, ...inBase(`${lake}/t.lance${folder}`) });
      await using writer = await openWriter(`${lake}/t.lance`, S3.options);
      await writer.write(ids(1));
      await writer.cleanup(everything());
      await expect(drop(lake)).toFailWith('CONFLICT', "another dataset's");
      expect([await rowsAt(path), await rowsAt(`${lake}/t.lance`)]).toEqual([ids(2), ids(1)]);
    },
  );

  test.each(['inner', 'tree/x/inner', '_indices/x'])(
    'a table with a dataset at %s neither frees nor drops it',
    async (folder) => {
      const lake = freshLake();
      await write(`${lake}/t.lance/${folder}`, ids(1), S3.options);
      await using writer = await openWriter(`${lake}/t.lance`, S3.options);
      await writer.write(ids(1));
      await writer.cleanup(everything());
      await expect(drop(lake)).toFailWith('CONFLICT', `t.lance/${folder}/`);
      expect(await rowsAt(`${lake}/t.lance/${folder}`)).toEqual(ids(1));
    },
  );

  test('a table with a clone in its folder, which has no data file there, is not dropped', async () => {
    const lake = freshLake();
    for (const name of ['t', 'source']) await write(`${lake}/${name}.lance`, ids(1), S3.options);
    await (await openDataset(`${lake}/source.lance`, S3.options)).cloneTo(`${lake}/t.lance/clone`);
    await expect(drop(lake)).toFailWith('CONFLICT', 't.lance/clone/_versions/');
  });

  test('a table with old files, an index, a branch and a base of its own in its folder is dropped', async () => {
    const lake = freshLake();
    const table = `${lake}/t.lance`;
    await using writer = await openWriter(table, S3.options);
    await writer.write(ids(1), inBase(`${table}/extra`));
    await py(
      "lance.write_dataset(pa.table({'id': [1.0]}), table, mode='append', target_bases=['b'], storage_options=storage)",
      {
        table,
        storage: S3.storageOptions,
      },
    );
    await writer.write(ids(2), { mode: 'overwrite' });
    await writer.createIndex('id', { kind: 'btree' });
    await py(
      "lance.write_dataset(pa.table({'id': [1.0]}), lance.dataset(table, storage_options=storage).create_branch('a/b'), mode='append')",
      {
        table,
        storage: S3.storageOptions,
      },
    );
    await drop(lake);
    await expect(rowsAt(table)).toFailWith('NOT_FOUND');
  });
});
