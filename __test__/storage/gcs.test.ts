import { randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import { from, gcsStore, openDataset, write } from 'lancewright';
import { CLOUDS, GCS, vendingCatalog } from '../support/clouds';
import { collect, ids, readRows, written } from '../support/datasets';
import { fileOf } from '../support/files';
import { runScript } from '../support/node';
import { connected } from '../support/sql';

const onGcs = CLOUDS.includes(GCS) ? describe : describe.skip;

onGcs('Google Cloud Storage', () => {
  const { freshUrl, config, options, bucket, faulty, isPart } = GCS ?? {};
  const body = randomBytes(20 << 20);

  test('an upload goes on from where the service says that it is', async () => {
    const url = freshUrl();
    let isCut = false;
    const proxy = await faulty((request) => {
      if (!isPart(request) || isCut) return;
      isCut = true;
      request.body = request.body.subarray(0, 1 << 20);
      Object.assign(request.headers, {
        'content-range': `bytes 0-${(1 << 20) - 1}/*`,
        'content-length': 1 << 20,
      });
    });
    await gcsStore(url, proxy.config).put('a', body);
    expect([isCut, body.equals(await gcsStore(url, config).get('a'))]).toEqual([true, true]);
  });

  test('an upload that ends with other bytes than were sent is removed', async () => {
    // This server, unlike Google's, appends a part that it has already.
    const [url, faults] = [freshUrl(), ['drop']];
    const proxy = await faulty((request, forward) =>
      isPart(request) ? forward().then(() => faults.shift()) : undefined,
    );
    await expect(gcsStore(url, proxy.config).put('a', body)).toFailWith('STORAGE', 'not what it was sent');
    expect(await collect(gcsStore(url, config).list(''))).toEqual([]);
  });

  test('an older object of the same size does not pass for an upload whose session is gone', async () => {
    const url = freshUrl();
    await gcsStore(url, config).put('a', Buffer.alloc(body.length));
    const proxy = await faulty(({ headers }) =>
      headers['content-range']?.endsWith(`/${body.length}`) ? 404 : undefined,
    );
    await expect(gcsStore(url, proxy.config).put('a', body)).toFailWith(
      'STORAGE',
      /HTTP 404.*ended the upload/,
    );
  });

  test('an upload that fails is cancelled', async () => {
    const proxy = await faulty((request) => (isPart(request) ? 403 : undefined));
    await expect(gcsStore(freshUrl(), proxy.config).put('a', body)).toFailWith(
      'STORAGE',
      /^(?!.*upload_id).*HTTP 403/,
    );
    expect(proxy.requests.at(-1)).toMatchObject({
      method: 'DELETE',
      url: expect.stringContaining('upload_id'),
    });
  });

  test('a file that is stored with the encoding gzip is read as it is stored', async () => {
    const url = `${freshUrl()}.csv.gz`;
    const file = GCS.clientOf(config)
      .bucket(bucket)
      .file(url.slice(`gs://${bucket}/`.length));
    await file.save(gzipSync('id\n7\n'), { resumable: false, metadata: { contentEncoding: 'gzip' } });
    expect(await readRows(await written(from.file(url, options)), { int64: 'number' })).toEqual([{ id: 7 }]);
  });

  test("a catalog's token signs each request, and is renewed before it expires", async () => {
    const [location, proxy] = [freshUrl(), await faulty()];
    await write(location, ids(1), options);
    let count = 0;
    const catalog = await vendingCatalog(location, () => ({
      google_base_url: proxy.config.apiEndpoint,
      google_storage_token: `token-${count++}`,
      expires_at_millis: String(Date.now() + 10_000),
    }));
    expect(await (await connected(catalog)).values('SELECT id FROM t')).toEqual([0]);
    const used = [...new Set(proxy.requests.map(({ headers }) => headers.authorization))];
    expect([used.length > 1, used.every((header) => header?.startsWith('Bearer token-'))]).toEqual([
      true,
      true,
    ]);
  });

  test("the SDK's credentials are renewed after a 401, and a lost reply is not repeated by them", async () => {
    const [url, faults] = [freshUrl(), [401, 'drop']];
    const proxy = await faulty(() => faults.shift());
    const script = `const { OAuth2Client } = require('google-auth-library');
      const authClient = new OAuth2Client();
      authClient.setCredentials({ access_token: 'stale' });
      authClient.refreshHandler = async () => ({ access_token: 'fresh', expiry_date: Date.now() + 3_600_000 });
      const store = lw.gcsStore(args.url, { ...args.config, authClient, useAuthWithCustomEndpoint: true });
      await store.create('a', Buffer.of(1)).catch((error) => console.log(error.code, error.notApplied));`;
    expect((await runScript(script, { url, config: proxy.config })).stdout).toBe('STORAGE undefined');
    expect(proxy.requests.map(({ headers }) => headers.authorization)).toEqual([
      'Bearer stale',
      'Bearer fresh',
    ]);
  });

  test('a Bucket is not taken for a configuration', async () => {
    const gcs = GCS.clientOf(config).bucket(bucket);
    await expect(openDataset(freshUrl(), { gcs })).toFailWith('INVALID_ARGUMENT', 'received a Bucket');
  });

  test.each([
    ['a damaged key file', () => ({ keyFilename: fileOf('{"private_key": SECRET}', 'json') })],
    ["a key in place of its file's name", () => ({ keyFilename: '{"private_key": "SECRET"}' })],
  ])('%s is reported without the secret', async (_, credentialsOf) => {
    const gcs = { ...config, ...credentialsOf(), useAuthWithCustomEndpoint: true };
    const failing = openDataset(freshUrl(), { gcs });
    await expect(failing).toFailWith('STORAGE', /could not get credentials.*Check the credentials/);
    expect(inspect(await failing.catch((error) => error), { depth: 9 })).not.toContain('SECRET');
  });
});
