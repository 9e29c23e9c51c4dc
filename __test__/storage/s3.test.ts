import { randomFillSync } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { inspect } from 'node:util';
import { S3Client } from '@aws-sdk/client-s3';
import { eq, from, openDataset, openWriter, s3Store, write } from 'lancewright';
import { collect, ids } from '../support/datasets';
import { fileOf } from '../support/files';
import { runScript } from '../support/node';
import { py } from '../support/pylance';
import {
  bucket,
  config,
  faultyS3,
  freshUrl,
  openUploads,
  s3,
  serverName,
  storageOptions,
} from '../support/s3';

const OPEN = 'ds = lance.dataset(url, storage_options=storageOptions)';
const pylanceRows = (url) =>
  py(`${OPEN}; ds.validate(); return ds.to_table().to_pylist()`, { url, storageOptions });
const rowsAt = async (url, options?) => (await openDataset(url, { s3 })).scan(options).toArray();
const keysAt = async (url) => (await collect<{ key }>(s3Store(url, s3).list(''))).map(({ key }) => key);

/** Incompressible vectors: four parts of an upload. */
const noise = randomFillSync(new Int32Array(7_000_000));
const vectors = () => from.columns({ vec: { data: noise, shape: [noise.length / 1000, 1000] } });
const sum = noise.reduce((total, value) => total + value, 0);
const pylanceSum = (url) =>
  py(`${OPEN}; return int(ds.to_table()['vec'].combine_chunks().values.to_numpy().sum())`, {
    url,
    storageOptions,
  });

const isManifestPut = ({ method, url }) => method === 'PUT' && url.includes('.manifest');
const isPart = ({ url }, number = '') => url.includes(`partNumber=${number}`);

test('pylance reads what we wrote, and we read and append to what it wrote', async () => {
  const url = `${freshUrl()}/with space/é`;
  await write(url, ids(2), { s3 });
  await py(`${OPEN}; ds.insert(pa.table({'id': [2.0, 9.0]})); ds.delete('id = 9')`, { url, storageOptions });
  await write(new URL(url), ids(1, 3), { s3: config });
  expect(await pylanceRows(url)).toEqual(ids(4));
  expect(await rowsAt(`${url}/`)).toEqual(ids(4));
});

test('a small append takes four requests, and a small file one to read', async () => {
  const [url, proxy] = [freshUrl(), await faultyS3()];
  await write(url, ids(1), { s3: proxy.s3 });
  proxy.requests.length = 0;
  await write(url, ids(1, 1), { s3: proxy.s3 });
  expect(proxy.requests.map(({ method }) => method).toSorted()).toEqual(['GET', 'GET', 'PUT', 'PUT']);

  const dataset = await openDataset(url, { s3: proxy.s3 });
  proxy.requests.length = 0;
  expect([await dataset.scan().toArray(), proxy.requests.length]).toEqual([ids(2), 2]);
});

test('a small append follows what others did since the last one', async () => {
  const [url, other] = [freshUrl(), { ...config }];
  await using writer = await openWriter(url, { s3 });
  await writer.write(ids(1));
  await write(url, [{ id: 1, name: 'a' }], { s3: other, newColumns: 'add' });
  await writer.write([{ id: 2, name: 'b' }]);
  expect(await rowsAt(url, { where: eq('id', 2) })).toEqual([{ id: 2, name: 'b' }]);

  await write(url, [{ id: 3n }], { s3: other, mode: 'overwrite' });
  await writer.write([{ id: 4 }]);
  await write(url, [{ id: 5n }], { s3: other, mode: 'overwrite' });
  await writer.write([{ id: 6 }]);
  expect(await pylanceRows(url)).toEqual(ids(2, 5));

  await s3Store(url, s3).delete(await keysAt(url));
  await writer.write([{ anew: true }]);
  expect([await pylanceRows(url), (await keysAt(url)).length]).toEqual([[{ anew: true }], 2]);
});

test('an upload declares the checksum that its parts have, and keeps its connections', async () => {
  const [url, proxy] = [freshUrl(), await faultyS3()];
  await write(url, vectors(), { s3: proxy.s3, memoryLimit: 32 << 20 });
  const parts = proxy.requests.filter((request) => isPart(request));
  const [start, end] = proxy.requests.filter(({ method }) => method === 'POST');
  expect(start.headers['x-amz-checksum-algorithm']).toBe('CRC32');
  for (const { headers } of parts) expect(String(end.body)).toContain(headers['x-amz-checksum-crc32']);
  expect(new Set(parts.map(({ port }) => port)).size).toBeLessThan(parts.length);
  expect(await pylanceSum(url)).toBe(sum);
});

test.each([
  ['a part', (request) => isPart(request, '2')],
  ['the manifest', isManifestPut],
])('a token that expires at %s is renewed', async (_, isDue) => {
  const [url, faults, tokens] = [freshUrl(), [{ status: 400, code: 'ExpiredToken' }], []];
  const proxy = await faultyS3((request) => (isDue(request) ? faults.shift() : undefined));
  const credentials = async () => (
    tokens.push(1),
    { ...config.credentials, expiration: new Date(Date.now() + 3_600_000) }
  );
  await write(url, vectors(), { s3: { ...proxy.s3, credentials } });
  expect([faults, tokens.length, await pylanceSum(url)]).toEqual([[], 2, sum]);
});

test("a clock that is far off is set by the server's", async () => {
  const [url, proxy] = [
    freshUrl(),
    await faultyS3((request) => (isSkewed(request) ? { status: 403, code: 'Forbidden' } : undefined)),
  ];
  const isSkewed = ({ headers }) =>
    Number(headers['x-amz-date'].slice(0, 4)) > new Date().getUTCFullYear() + 1;
  const store = s3Store(url, { ...proxy.s3, systemClockOffset: 1000 * 86_400_000 });
  expect([await store.create('a', Buffer.of(1)), proxy.requests.map(isSkewed)]).toEqual([
    true,
    [true, false],
  ]);
});

test("a bucket in another region is followed there, or for the caller's own client named", async () => {
  const isAstray = ({ headers }) => headers.authorization.includes('/eu-west-3/');
  const moved = { status: 301, code: 'PermanentRedirect', headers: { 'x-amz-bucket-region': config.region } };
  const [url, proxy] = [freshUrl(), await faultyS3((request) => (isAstray(request) ? moved : undefined))];
  const astray = { ...proxy.s3, region: 'eu-west-3' };
  for (const id of [0, 1]) await write(url, ids(1, id), { s3: astray });
  expect([await pylanceRows(url), proxy.requests.filter(isAstray).length]).toEqual([ids(2), 1]);
  await expect(openDataset(url, { s3: new S3Client(astray) })).toFailWith(
    'STORAGE',
    `region, ${config.region}`,
  );
});

test('an upload that fails for good, or is aborted, leaves no object and no parts', async () => {
  const [url, controller] = [freshUrl(), new AbortController()];
  const denying = await faultyS3((request) => (isPart(request, '2') ? 403 : undefined));
  await expect(write(url, vectors(), { s3: denying.s3 })).toFailWith('STORAGE', 'AccessDenied');
  const aborting = await faultyS3((request) =>
    isPart(request, '2') ? (controller.abort('enough'), 'drop') : undefined,
  );
  await expect(write(url, vectors(), { s3: aborting.s3, signal: controller.signal })).rejects.toBe('enough');
  expect([await keysAt(url), await openUploads(url)]).toEqual([[], []]);
});

test('a source may pause for longer than the request timeout', async () => {
  const url = freshUrl();
  const requestHandler = { requestTimeout: 2000, socketTimeout: 2000, throwOnRequestTimeout: true };
  await using writer = await openWriter(url, { s3: { ...config, requestHandler } });
  const load = await writer.openIncremental();
  await load.write(vectors());
  await setTimeout(2500);
  await load.write(vectors());
  expect(await load.close()).toMatchObject({ filesWritten: 1 });
  expect(await pylanceSum(url)).toBe(sum * 2);
});

test('60 scans are abandoned midway, then a write on the same client finishes', async () => {
  const url = freshUrl();
  const client = new S3Client({
    ...config,
    requestHandler: { httpAgent: { maxSockets: 4, keepAlive: true } },
  });
  await write(url, ids(300_000), { s3: client, compression: 'none', maxRowsPerFile: 100_000 });
  const dataset = await openDataset(url, { s3: client });
  for (let scan = 0; scan < 60; scan++) {
    const rows = dataset.scan().rows()[Symbol.asyncIterator]();
    await rows.next();
    if (scan % 2) await rows.return();
  }
  expect(await write(url, ids(1), { s3: client })).toMatchObject({ version: 2 });
  client.destroy();
});

test('a server that ignores If-None-Match is refused', async () => {
  const url = freshUrl();
  const proxy = await faultyS3();
  const client = new S3Client(proxy.s3);
  // The header is signed, so it has to go before the request leaves.
  client.middlewareStack.add(
    (next) => (args) => next({ ...args, input: { ...args.input, IfNoneMatch: undefined } }),
    { step: 'initialize' },
  );
  await expect(write(url, ids(1), { s3: client })).toFailWith('UNSUPPORTED', 'If-None-Match');
  expect(await keysAt(url)).toEqual([]);
});

test.each(['/data/', '/_transactions/', '/_versions/'])(
  'a bucket that denies writes to %s gives STORAGE and an intact dataset',
  async (folder) => {
    const url = freshUrl();
    await write(url, ids(1), { s3 });
    const before = await keysAt(url);
    const proxy = await faultyS3((request) =>
      request.method === 'PUT' && request.url.includes(folder) ? 403 : undefined,
    );
    await expect(write(url, ids(1), { s3: proxy.s3 })).toFailWith('STORAGE', /AccessDenied.*credentials/);
    expect([await keysAt(url), await pylanceRows(url)]).toEqual([before, ids(1)]);
  },
);

test(`wrong credentials and a missing bucket give STORAGE, with no secret (${serverName})`, async () => {
  const credentials = {
    accessKeyId: config.credentials.accessKeyId,
    secretAccessKey: 'my-wrong-secret',
    sessionToken: 'my-token',
  };
  // Only MinIO checks signatures.
  const url = serverName.startsWith('MinIO') ? freshUrl() : 's3://no-such-bucket/a';
  const failing = write(url, ids(1), { s3: { ...config, credentials } });
  await expect(failing).toFailWith('STORAGE', url);
  expect(inspect(await failing.catch((error) => error), { depth: 9 })).not.toMatch(
    /my-wrong-secret|my-token/,
  );
  await expect(openDataset('s3://no-such-bucket/a', { s3 })).toFailWith('STORAGE', 'NoSuchBucket');
});

test('a directory bucket is refused', async () => {
  await expect(write('s3://alias--use1-az4--xa-s3/a', ids(1), { s3 })).toFailWith(
    'INVALID_ARGUMENT',
    'directory bucket',
  );
});

test.each([
  ['s3 =\n  addressing_style = path', 'localhost'],
  ['', `${bucket}.localhost`],
])('a profile with an endpoint and %j aims at %s', async (style, host) => {
  const proxy = await faultyS3(() => 403);
  const { port } = new URL(proxy.s3.endpoint);
  const profile = `[profile own]\nregion = ${config.region}\nendpoint_url = http://localhost:${port}\n${style}\n`;
  const script = `require('node:dns').lookup = (_, { all }, done) =>
      all ? done(null, [{ address: '127.0.0.1', family: 4 }]) : done(null, '127.0.0.1', 4);
    await lw.openDataset(args.url, { s3: { credentials: args.credentials } }).catch(() => {});`;
  const env = { AWS_CONFIG_FILE: fileOf(profile, 'ini'), AWS_PROFILE: 'own' };
  await runScript(script, { url: freshUrl(), credentials: config.credentials }, { env });
  expect(proxy.requests.map(({ headers }) => headers.host)).toEqual([`${host}:${port}`]);
});
