// How locations are named: one URL in two services, two spellings of one folder, and URLs that are damaged.
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { from, localStore, openDataset, openWriter, t, write } from 'lancewright';
import { connect } from 'lancewright/sql';
import { CHECKSUM_BYTES, checksumOf } from '../../dist/table/checksum.js';
import { ALL_OPTIONS, AZURE, CLOUDS, S3 } from '../support/clouds';
import { collect, everything, freshPath, ids, written } from '../support/datasets';
import { fileOf } from '../support/files';
import { job } from '../support/jobs';
import { newestManifest } from '../support/manifests';
import { root, runNode } from '../support/node';
import { py } from '../support/pylance';
import { connected, runAll } from '../support/sql';

const inBase = (path) => ({ newBases: [{ name: 'b', path }], targetBases: ['b'] });
const rowsAt = async (url, options) => (await openDataset(url, options)).scan().toArray();

async function overwriteAndClean(location, options) {
  await using writer = await openWriter(location, options);
  await writer.write(ids(1, 9), { mode: 'overwrite' });
  await writer.cleanup({ ...everything(), cleanAllBases: true });
}

describe.each(CLOUDS)('on $label', (cloud) => {
  const { freshUrl, options, config, faulty, pylanceRows, option } = cloud;
  const keysIn = async (store) => (await collect<{ key }>(store.list(''))).map(({ key }) => key);
  const filesAt = (path) => keysIn(localStore(path));
  const tagsAt = async (url) => Object.keys(await (await openDataset(url, options)).tags());

  // A proxy stands for a second service that holds a copy at the same URL.
  describe('one URL at two endpoints', () => {
    test("a cleanup leaves the other's files in a shared base, and frees its own", async () => {
      const [url, base, other] = [freshUrl(), freshPath('base'), await faulty()];
      await write(url, ids(1), { ...options, ...inBase(base) });
      const original = await filesAt(base);
      await write(url, ids(1, 1), { ...other.options, targetBases: ['b'] });
      await overwriteAndClean(url, other.options);
      expect(await filesAt(base)).toEqual(original);

      await overwriteAndClean(url, { [option]: cloud.clientOf(config) });
      expect(await filesAt(base)).toEqual([]);
    });

    test('writers that begin on the same version mark their files differently', async () => {
      const [url, base] = [freshUrl(), freshPath('base')];
      await write(url, ids(1), options);
      for (const access of [options, (await faulty()).options]) {
        await using writer = await openWriter(url, access);
        await writer.stage(ids(1), inBase(base));
      }
      expect(new Set((await filesAt(base)).map((key) => key.slice(0, 12))).size).toBe(2);
    });

    test("committing the other's staged write does not take over its mark", async () => {
      const [url, base, other] = [freshUrl(), freshPath('base'), await faulty()];
      await write(url, ids(1), { ...options, ...inBase(base) });
      await using stager = await openWriter(url, options);
      await using committer = await openWriter(url, other.options);
      await committer.commit([await stager.stage(ids(1, 1), { targetBases: ['b'] })]);
      await overwriteAndClean(url, other.options);
      expect(await filesAt(base)).toHaveLength(2);
    });

    // pylance cannot write to the emulator of Google Cloud Storage.
    if (option !== 'gcs')
      test('a mark that is listed with the URL alone frees nothing, also through a wrapper', async () => {
        const [url, base] = [freshUrl(), freshPath('base')];
        await write(url, ids(1), { ...options, ...inBase(base) });
        const original = await filesAt(base);
        await py(
          `lance.dataset(url, storage_options=options).update_metadata({'lancewright.owner.' + mark: url})`,
          { url, options: cloud.storageOptions, mark: original[0].slice(0, 12) },
        );
        await using writer = await openWriter(url, options);
        await writer.cleanup({ ...everything(), cleanAllBases: true });
        await writer.write(ids(1, 1), { targetBases: ['b'] });
        expect(await rowsAt(url, options)).toEqual(ids(2));
        await overwriteAndClean({ ...cloud.store(url, config) }, {});
        await overwriteAndClean(url, options);
        expect(await filesAt(base)).toEqual(original);
      });

    test("a clone into the other is refused, unless storage gives its source's store", async () => {
      const [url, clone, other] = [freshUrl(), freshUrl(), await faulty()];
      await write(url, ids(1), options);
      const dataset = await openDataset(url, options);
      await expect(dataset.cloneTo(clone, other.options)).toFailWith('INVALID_ARGUMENT', 'could not read');
      expect([await tagsAt(url), await keysIn(cloud.store(clone, config))]).toEqual([[], []]);

      const access = {
        ...other.options,
        storage: (uri) => (uri === url ? cloud.store(url, config) : undefined),
      };
      await dataset.cloneTo(clone, access);
      expect(await rowsAt(clone, access)).toEqual(ids(1));
    });

    test("dropping a clone's copy leaves the clone's tag", async () => {
      const [source, lake] = [await written(ids(1)), freshUrl()];
      await (await openDataset(source)).cloneTo(`${lake}/c.lance`, options);
      await runAll((await connected(lake, (await faulty()).options)).db, 'DROP TABLE c');
      expect(await tagsAt(source)).toHaveLength(1);
    });
  });

  test.each([
    ['a#b', 'a%23b'],
    ['a ', 'a%20'],
    ['100%#', '100%25%23'],
    ['q%20r', 'q%2520r'],
  ])('bases and clones in the folder %j are stored as %j, which pylance reads', async (name, stored) => {
    const [folder, url, added, clone] = [freshUrl(), freshUrl(), freshUrl(), freshUrl()];
    const [given, portable] = [`${folder}/${name}`, `${folder}/${stored}`];
    const pathsAt = async (location) => (await openDataset(location, options)).bases.map(({ path }) => path);
    // The folder must exist, to tell which of two spellings is meant.
    await cloud.store(portable, config).put('first.lance', Buffer.alloc(1));
    for (const first of [0, 1]) await write(url, ids(1, first), { ...options, ...inBase(given) });

    await write(portable, ids(2), options);
    await (await openDataset(cloud.store(given, config))).cloneTo(cloud.store(clone, config));
    await write(added, ids(1), options);
    await using writer = await openWriter(added, options);
    await writer.addBases([{ name: 'b', path: given }]);
    for (const location of [clone, url, added]) expect(await pathsAt(location)).toEqual([portable]);
    expect([await pylanceRows(clone), await pylanceRows(url)]).toEqual([ids(2), ids(2)]);
  });

  test('a clone is dropped with its tag through another spelling of its folder', async () => {
    const folder = freshUrl();
    await write(`${folder}/la ke/t.lance`, ids(1), options);
    await (await openDataset(`${folder}/la ke/t.lance`, options)).cloneTo(`${folder}/la ke/c.lance`);
    await runAll((await connected(`${folder}/la%20ke`, options)).db, 'DROP TABLE c');
    expect(await tagsAt(`${folder}/la ke/t.lance`)).toEqual([]);
  });

  test("an export under a catalog's escaped URL does not move or hide its tables", async () => {
    const lake = `${freshUrl()}/my%20lake`;
    const copy = `COPY (SELECT 1 id) TO '${lake}/out.csv'`;
    await runAll((await connected(lake, options)).db, copy, 'CREATE TABLE t AS SELECT 1 id');
    const { db, values } = await connected(lake, options);
    await runAll(db, `CREATE TABLE u AS SELECT * FROM '${lake}/out.csv'`);
    expect(
      await values(
        "SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' ORDER BY 1",
      ),
    ).toEqual(['t', 'u']);
    expect(await pylanceRows(`${lake}/t.lance`)).toEqual([{ id: 1 }]);
  });
});

test('staged writes, parallel jobs and appenders store a base escaped too', async () => {
  const ways = [
    async (writer, bases) => writer.commit([await writer.stage(ids(1), bases)]),
    (writer, bases) => writer.writeParts([0], job('(id) => [{ id }]'), bases),
    async (writer, bases) => {
      await using appender = await writer.openAppender(bases);
      await appender.append({ id: 0 });
    },
  ];
  for (const way of ways) {
    const url = S3.freshUrl();
    await using writer = await openWriter(url, { ...S3.options, schema: t.schema({ id: t.float64() }) });
    await way(writer, inBase(`${S3.freshUrl()}/a#b`));
    expect(await S3.pylanceRows(url)).toEqual(ids(1));
  }
});

test('a local clone is dropped with its tag through a link to its folder', async () => {
  const [source, lake, link] = [await written(ids(1)), freshPath('lake'), freshPath('link')];
  mkdirSync(lake);
  symlinkSync(lake, link);
  await (await openDataset(source)).cloneTo(join(lake, 'c.lance'));
  await runAll((await connected(link)).db, 'DROP TABLE c');
  expect(await (await openDataset(source)).tags()).toEqual({});
});

describe('a damaged URL', () => {
  const damaged = ['s3', 'gs', 'az', 'abfss', 'S3'].flatMap((scheme) =>
    [':/b/x', ':\\b\\x', ':b/x'].map((rest) => scheme + rest).concat(` ${scheme}://b/x`, `\t${scheme}://b/x`),
  );
  const PROBLEM = 'neither a URL nor a plain path';

  test.each([...damaged, 'https:/b/x'])('%j is refused wherever a location is taken', async (url) => {
    const path = await written(ids(1));
    const dataset = await openDataset(path, ALL_OPTIONS);
    const { db } = await connected(freshPath('lake'), ALL_OPTIONS);
    for (const call of [
      () => write(url, ids(1), ALL_OPTIONS),
      () => openDataset(url, ALL_OPTIONS),
      () => openDataset(path, { blobRoots: [url] }),
      () => write(path, ids(1), { ...ALL_OPTIONS, ...inBase(url) }),
      () => dataset.cloneTo(url),
      () => dataset.scan().toFile(`${url}/a.csv`),
      () => written(from.csv(`${url}/*.csv`, ALL_OPTIONS)),
      () => connect(url, ALL_OPTIONS),
      () => db.execute(`COPY (SELECT 1 id) TO '${url}/a.csv'`),
    ])
      await expect((async () => call())()).toFailWith('INVALID_ARGUMENT', PROBLEM);
  });

  test('is refused by the command, which writes to a folder of that name after ./', async () => {
    const cwd = freshPath('folder');
    mkdirSync(cwd);
    const run = (url) => runNode([join(root, 'dist/cli/main.js'), 'import', fileOf('id\n7\n'), url], { cwd });
    expect((await run('s3:/b/x')).stderr).toContain(PROBLEM);
    expect(existsSync(join(cwd, 's3:'))).toBe(false);
    expect((await run('./s3:/b/x')).status).toBe(0);
  });
});

test("a damaged URL is refused as an appender's log", async () => {
  await using writer = await openWriter(await written(ids(1)));
  await expect(writer.openAppender({ log: 's3:/b/log' })).toFailWith('INVALID_ARGUMENT', 'neither a URL');
});

test.each(['a\\b', 'a%5Cb'])('an Azure URL with %j is refused before anything is stored', async (name) => {
  const folder = AZURE.freshUrl();
  const url = `${folder}/${name}`;
  await expect(write(url, ids(1), AZURE.options)).toFailWith('INVALID_ARGUMENT', 'backslash');
  await expect(write(folder, ids(1), { ...AZURE.options, ...inBase(url) })).toFailWith(
    'INVALID_ARGUMENT',
    'backslash',
  );
  expect(await collect(AZURE.store(folder, AZURE.config).list(''))).toEqual([]);
});

test("a backslash in the name of an export's file is refused on Azure", async () => {
  const [folder, dataset] = [AZURE.freshUrl(), await openDataset(await written(ids(1)), AZURE.options)];
  await expect(dataset.scan().toFile(`${folder}/a\\b.csv`)).toFailWith('INVALID_ARGUMENT', 'Azure');
  expect(await collect(AZURE.store(folder, AZURE.config).list(''))).toEqual([]);
});

test('an Azure base that a manifest spells with a backslash is read where Azure stored it', async () => {
  const [path, folder] = [freshPath(), AZURE.freshUrl()];
  await write(path, ids(1), { ...AZURE.options, ...inBase(`${folder}/a/b`) });
  const bytes = readFileSync(newestManifest(path));
  for (let at; (at = bytes.indexOf(`${folder}/a/b`)) >= 0;) bytes.write(`${folder}/a\\b`, at);
  bytes.set(checksumOf(bytes.subarray(CHECKSUM_BYTES)));
  writeFileSync(newestManifest(path), bytes);
  const dataset = await openDataset(path, AZURE.options);
  expect([dataset.bases[0].path, await dataset.scan().toArray()]).toEqual([`${folder}/a\\b`, ids(1)]);
});
