// Each feature that takes a location, on each cloud.
import { join } from 'node:path';
import { from, openDataset, openWriter, t, threadExecutor, write } from 'lancewright';
import { ALL_ENVIRONMENT, ALL_OPTIONS, AZURE, CLOUDS, vendingCatalog } from '../support/clouds';
import { collect, freshPath, ids, readRows, written } from '../support/datasets';
import { fileOf } from '../support/files';
import { job, project } from '../support/jobs';
import { root, runNode } from '../support/node';
import { py } from '../support/pylance';
import { connected, runAll } from '../support/sql';

const COMMAND = join(root, 'dist/cli/main.js');

describe.each(CLOUDS)('on $label', (cloud) => {
  const { freshUrl, options, config, pylanceRows, option } = cloud;
  const put = (url, key, text) => cloud.store(url, config).put(key, Buffer.from(text));

  test('files are exported, and imported by name, folder and glob', async () => {
    const [url, dataset] = [freshUrl(), await openDataset(await written(ids(4)))];
    await dataset.scan().toFile(`${url}/one.parquet`, options);
    await dataset.scan().toFile(`${url}/many`, { ...options, format: 'parquet', maxRowsPerFile: 2 });
    for (const input of [`${url}/one.parquet`, `${url}/many`, `${url}/m*/*.parquet`])
      expect(await readRows(await written(from.file(input, options)))).toEqual(ids(4));
  });

  test('an export heeds the file or folder that has its name', async () => {
    const [url, scan] = [freshUrl(), (await openDataset(await written(ids(2)))).scan()];
    await scan.toFile(`${url}/f.parquet`, options);
    await scan.toFile(`${url}/f.parquet`, options);
    for (const [name, more] of [
      ['f.parquet', { append: true }],
      ['f.parquet', { maxRowsPerFile: 1 }],
      ['f.parquet/', {}],
    ] as const)
      await expect(scan.toFile(`${url}/${name}`, { ...options, ...more })).toFailWith(
        'ALREADY_EXISTS',
        'is a file',
      );

    await scan.toFile(`${url}/ex/`, options);
    await expect(scan.toFile(`${url}/ex`, { ...options, format: 'parquet' })).toFailWith(
      'ALREADY_EXISTS',
      'holds files',
    );
    await scan.toFile(`${url}/e`, { ...options, format: 'csv' });
    const keys = (await collect<{ key }>(cloud.store(url, config).list(''))).map(({ key }) => key);
    expect(keys).toEqual(['e', expect.stringMatching(/^ex\/part-/), 'f.parquet']);
  });

  test('COPY puts no file over a dataset', async () => {
    const url = freshUrl();
    await write(url, ids(1), options);
    const { db } = await connected(freshPath(), options);
    await expect(db.execute(`COPY (SELECT 1 a) TO '${url}' (FORMAT csv)`)).toFailWith('ALREADY_EXISTS');
  });

  test('an export of one file needs only the right to write', async () => {
    const [url, scan] = [freshUrl(), (await openDataset(await written(ids(2)))).scan()];
    const proxy = await cloud.faulty(({ method }) => (['GET', 'HEAD'].includes(method) ? 403 : undefined));
    await scan.toFile(`${url}/f.parquet`, proxy.options);
    expect(await readRows(await written(from.file(`${url}/f.parquet`, options)))).toEqual(ids(2));
  });

  test('a name with a wildcard is a glob only if nothing has that name', async () => {
    const url = freshUrl();
    for (const key of ['a?b.csv', 'axb.csv', 's*.csv', 'st.csv', 'd?/x.csv', 'd*/x.csv', 'de/x.csv'])
      await put(url, key, `name\n${key}\n`);
    const namesIn = async (input) =>
      (await readRows(await written(from.csv(`${url}/${input}`, options))))
        .map(({ name }) => name)
        .toSorted();
    for (const key of ['a?b.csv', 's*.csv', 'd?/x.csv', 'd*/x.csv'])
      expect(await namesIn(key)).toEqual([key]);
    expect([await namesIn('d?'), await namesIn('d*/')]).toEqual([['d?/x.csv'], ['d*/x.csv']]);
    expect(await namesIn('a*.csv')).toEqual(['a?b.csv', 'axb.csv']);
  });

  test('a file that is replaced while it is imported is a conflict', async () => {
    const url = freshUrl();
    await put(url, 'a.csv', 'id\n1\n');
    const isDownload = ({ method, headers }) => method === 'GET' && (headers.range ?? headers['x-ms-range']);
    const proxy = await cloud.faulty((request) =>
      isDownload(request) ? put(url, 'a.csv', 'id\n2\n') : undefined,
    );
    await expect(written(from.csv(`${url}/`, proxy.options))).toFailWith('CONFLICT', 'a.csv changed');
  });

  test('objects become blobs', async () => {
    const [folder, url] = [freshUrl(), freshUrl()];
    await put(folder, 'bell.wav', 'RIFF');
    await write(url, from.blobs(folder, options), options);
    const [row] = await (await openDataset(url, options)).scan().toArray();
    expect(await row.content.text()).toBe('RIFF');
  });

  test("pylance's external blobs are followed into blobRoots", async () => {
    const [folder, path] = [`${freshUrl()}/a%20b`, freshPath()];
    await put(folder, 'c d', '0123456789');
    await py(
      `files = lance.blob_array([lance.Blob.from_uri(uri, 2, 3)])
lance.write_dataset(pa.table({'file': files}), path, allow_external_blob_outside_bases=True, storage_options=options)`,
      { path, uri: `${folder}/c%20d`, options: cloud.storageOptions },
    );
    const textWith = async (blobRoots) =>
      (await (await openDataset(path, { ...options, blobRoots })).scan().toArray())[0].file.text();
    expect([await textWith([folder]), await textWith([folder.replace('%20', ' ')])]).toEqual(['234', '234']);
    await expect(textWith([])).toFailWith('INVALID_ARGUMENT', 'blobRoots');
  });

  test('threads get a configuration, and a client only from setup', async () => {
    const [url, source, schema] = [freshUrl(), freshUrl(), t.schema({ id: t.float64() })];
    await write(source, ids(4), options);
    const shards = await (await openDataset(source, options)).shards({ count: 2 });
    const copy = job('(part, { storage }) => lw.scanPart(part, storage)');
    await using plain = await openWriter(url, { ...options, schema });
    await plain.writeParts(shards, copy);

    await using withClient = await openWriter(url, { [option]: cloud.clientOf(config) });
    await expect(withClient.writeParts(shards, copy)).toFailWith(
      'INVALID_ARGUMENT',
      'Pass an executor with setup',
    );
    const setup = project({ 'setup.mjs': `export default ${JSON.stringify(options)};` });
    await using executor = threadExecutor({ threads: 1, setup });
    await withClient.writeParts(shards, copy, { executor });
    expect(await pylanceRows(url)).toEqual([...ids(4), ...ids(4)]);
  });

  test('a staged write holds no credentials, and another writer commits it', async () => {
    const url = freshUrl();
    await write(url, ids(1), options);
    await using stager = await openWriter(url, options);
    const text = JSON.stringify(await stager.stage(ids(1, 1)));
    await using committer = await openWriter(url, { [option]: cloud.clientOf(config) });
    await committer.commit([JSON.parse(text)]);
    expect([await pylanceRows(url), text.includes('127.0.0.1')]).toEqual([ids(2), false]);
  });

  test('a prefix is a SQL catalog', async () => {
    const url = freshUrl();
    const { db, values } = await connected(url, options);
    await write(`${url}/a.lance`, ids(2), options);
    await runAll(db, 'CREATE TABLE b AS SELECT * FROM a', 'DROP TABLE a', `COPY b TO '${url}/out/b.parquet'`);
    expect(
      await values("SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE'"),
    ).toEqual(['b']);
    expect(await values(`SELECT id FROM '${url}/out/b.parquet'`)).toEqual([0, 1]);
    expect(await collect(cloud.store(`${url}/a.lance`, config).list(''))).toEqual([]);
  });

  test("a REST catalog's settings are enough to read and write its table", async () => {
    const location = freshUrl();
    await write(location, ids(1), options);
    const { db, values } = await connected(await vendingCatalog(location, () => cloud.storageOptions));
    await db.execute`INSERT INTO t VALUES (1)`;
    expect([await values('SELECT id FROM t'), await pylanceRows(location)]).toEqual([[0, 1], ids(2)]);
  });

  test('the command takes its settings from the environment', async () => {
    const url = freshUrl();
    const env = cloud.environmentOf(config);
    const run = (...args) => runNode([COMMAND, ...args], { env });
    expect(await run('import', fileOf('id\n7\n'), url, '--json')).toMatchObject({ status: 0, stderr: '' });
    expect(await run('export', url, `${url}.csv`, '--json')).toMatchObject({ status: 0, stderr: '' });
    expect(await run('import', `${url}.csv`, url, '--json')).toMatchObject({ status: 0, stderr: '' });
    expect(await run('head', url, '--json')).toEqual({
      status: 0,
      stdout: '[{"id":7},{"id":7}]',
      stderr: '',
    });
  });
});

test('one dataset has a base in each cloud, which pylance and the command read, and its files hold no secret', async () => {
  const url = AZURE.freshUrl();
  const newBases = CLOUDS.map(({ label, freshUrl }) => ({ name: label, path: freshUrl() }));
  const rows = ids(CLOUDS.length);
  await write(url, rows, {
    ...ALL_OPTIONS,
    newBases,
    targetBases: newBases.map(({ name }) => name),
    maxRowsPerFile: 1,
  });
  for (const [index, { store, config }] of CLOUDS.entries())
    expect(await collect(store(newBases[index].path, config).list(''))).toContainEqual(
      expect.objectContaining({ key: expect.stringMatching(/\.lance$/) }),
    );

  const params = Object.fromEntries(newBases.map(({ path }, index) => [path, CLOUDS[index].storageOptions]));
  const code =
    'return lance.dataset(url, storage_options=options, base_store_params=params).to_table().to_pylist()';
  expect(await py(code, { url, options: AZURE.storageOptions, params })).toEqual(rows);
  const { stdout } = await runNode([COMMAND, 'head', url, '--json'], { env: ALL_ENVIRONMENT });
  expect(JSON.parse(stdout)).toEqual(rows);

  const store = AZURE.store(url, AZURE.config);
  for await (const { key } of store.list(''))
    expect(Buffer.from(await store.get(key)).toString()).not.toMatch(
      new RegExp(`${AZURE.config.accountKey}|secret|127\\.0`),
    );
});
