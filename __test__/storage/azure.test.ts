import { inspect } from 'node:util';
import {
  ContainerSASPermissions,
  StorageSharedKeyCredential,
  generateBlobSASQueryParameters,
} from '@azure/storage-blob';
import { azureStore, from, openDataset, openWriter, t, write } from 'lancewright';
import { AZURE, vendingCatalog } from '../support/clouds';
import { collect, ids, readRows, written } from '../support/datasets';
import { job } from '../support/jobs';
import { runScript } from '../support/node';
import { py } from '../support/pylance';
import { connected } from '../support/sql';

const { freshUrl, config, options, bucket, storageOptions, pylanceRows } = AZURE;
const { endpoint, accountName, accountKey } = config;

const connectionString = `DefaultEndpointsProtocol=http;AccountName=${accountName};AccountKey=${accountKey};BlobEndpoint=${endpoint}`;
const asAbfss = (url, account = accountName) =>
  url.replace(`az://${bucket}`, `abfss://${bucket}@${account}.dfs.core.windows.net`);

function sasFor(permissions: string, hours = 1) {
  const values = {
    containerName: bucket,
    permissions: ContainerSASPermissions.parse(permissions),
    expiresOn: new Date(Date.now() + hours * 3_600_000),
  };
  return String(
    generateBlobSASQueryParameters(values, new StorageSharedKeyCredential(accountName, accountKey)),
  );
}

/** Prints the rows at `url`, or the error, in a process that has these variables. */
async function readWith(env, url, access = {}) {
  const script = `try { console.log(JSON.stringify(await (await lw.openDataset(args.url, args.access)).scan().toArray())); }
    catch (error) { console.log(error.code, error.message); }`;
  // This keeps DefaultAzureCredential from asking a metadata server.
  return (
    await runScript(
      script,
      { url, access },
      { env: { ...env, AZURE_TOKEN_CREDENTIALS: 'EnvironmentCredential' } },
    )
  ).stdout;
}

test('we and pylance take turns at one dataset, by either kind of URL', async () => {
  const url = freshUrl();
  await write(asAbfss(url), ids(2), options);
  await py("lance.dataset(url, storage_options=storageOptions).insert(pa.table({'id': [2.0]}))", {
    url,
    storageOptions,
  });
  await write(url, ids(1, 3), options);
  await (await openDataset(asAbfss(url), options)).scan().toFile(asAbfss(`${url}.parquet`));
  const exported = await readRows(await written(from.file(asAbfss(`${url}.parquet`), options)));
  expect([await pylanceRows(url), exported]).toEqual([ids(4), ids(4)]);
});

test.each([
  ['a connection string', () => ({ connectionString })],
  ['a signature', () => ({ endpoint, sasToken: `?${sasFor('racwdl')}` })],
  ['a function that gives signatures', () => ({ endpoint, sasToken: async () => sasFor('racwdl') })],
])('%s is enough to write, read and delete', async (_, configOf) => {
  const [url, azure] = [freshUrl(), configOf()];
  await write(url, ids(6), { azure, maxRowsPerFile: 1 });
  expect(await (await openDataset(url, { azure })).scan().toArray()).toEqual(ids(6));
  const store = azureStore(url, azure);
  await store.delete((await collect<{ key }>(store.list(''))).map(({ key }) => key));
  expect(await collect(store.list(''))).toEqual([]);
});

test("the environment's credentials apply, but only to their own account", async () => {
  const url = freshUrl();
  await write(url, ids(1), options);
  const signed = { AZURE_STORAGE_ACCOUNT: accountName, AZURE_STORAGE_SAS_TOKEN: sasFor('rl') };
  expect(await readWith({ AZURE_STORAGE_CONNECTION_STRING: connectionString }, asAbfss(url))).toBe(
    '[{"id":0}]',
  );
  expect(await readWith(signed, url, { azure: { endpoint } })).toBe('[{"id":0}]');
  expect(
    await readWith(signed, asAbfss(url, 'other'), { azure: { endpoint: 'https://127.0.0.1:1/other' } }),
  ).toMatch(/^STORAGE .*authentication failed.*Check the credentials/);
  const elsewhere = { azure: { endpoint: 'https://127.0.0.1:1/other' } };
  expect(await readWith({ AZURE_STORAGE_CONNECTION_STRING: connectionString }, url, elsewhere)).toMatch(
    /^STORAGE/,
  );
  expect(await readWith({}, url)).toMatch(/^INVALID_ARGUMENT .*AZURE_STORAGE_ACCOUNT_NAME/);
});

test('a URL of another account than the client or the configuration has is refused', async () => {
  for (const azure of [config, { connectionString }, AZURE.clientOf(config)])
    await expect(openDataset(asAbfss(freshUrl(), 'other'), { azure })).toFailWith(
      'INVALID_ARGUMENT',
      `account other, but the azure option is for ${accountName}`,
    );
  const signed = { endpoint: 'https://one.blob.core.windows.net', sasToken: 'sig=a' };
  expect(() => azureStore(asAbfss(freshUrl(), 'other'), signed)).toThrow('is for one');
  await expect(openDataset(`abfss://${bucket}@127.0.0.1/a`, options)).toFailWith('INVALID_ARGUMENT');
});

test("an abfss:// URL does not hide a base in the dataset's own data folder", async () => {
  const url = freshUrl();
  const newBases = [{ name: 'b', path: `${asAbfss(url)}/data` }];
  await expect(write(url, ids(1), { ...options, newBases })).toFailWith('INVALID_ARGUMENT', 'own data/');
});

test.each([
  ['a wrong key', { ...config, accountKey: 'SECRETSECRET' }, 'STORAGE', /HTTP 403.*Check the credentials/],
  ['a wrong signature', { endpoint, sasToken: 'sv=2020-02-10&sig=SECRET' }, 'STORAGE', 'HTTP 403'],
  ['a closed port', { endpoint: 'http://127.0.0.1:1/a', sasToken: 'sig=SECRET' }, 'STORAGE', 'ECONNREFUSED'],
  ['a cut connection string', { connectionString: 'AccountKey=SECRET' }, 'INVALID_ARGUMENT', 'malformed'],
  ['a signed endpoint', { endpoint: `${endpoint}?sig=SECRET` }, 'INVALID_ARGUMENT', 'without a query'],
  ['a misspelt member', { ...config, acountKey: 'SECRET' }, 'INVALID_ARGUMENT', 'Did you mean "accountKey"'],
  ['two credentials', { ...config, sasToken: 'SECRET' }, 'INVALID_ARGUMENT', 'accountKey and sasToken'],
  ['a bare connection string', 'AccountKey=SECRET', 'INVALID_ARGUMENT', 'received a string'],
])('%s is reported without the secret', async (_, azure: never, code, reason) => {
  const failing = write(freshUrl(), ids(1), { azure });
  await expect(failing).toFailWith(code, reason);
  expect(inspect(await failing.catch((error) => error), { depth: 9 })).not.toContain('SECRET');
});

test('the folders of a hierarchical namespace are no objects', async () => {
  const url = freshUrl();
  const container = AZURE.clientOf(config).getContainerClient(bucket);
  const folder = container.getBlockBlobClient(`${url.slice(`az://${bucket}/`.length)}/data`);
  await folder.upload('', 0, { metadata: { hdi_isfolder: 'true' } });
  const store = azureStore(url, config);
  expect([await collect(store.list('')), await store.head('data')]).toEqual([[], undefined]);
});

test('a key cannot lead out of the store', async () => {
  await expect(azureStore(freshUrl(), config).put('../a', Buffer.of(1))).toFailWith(
    'INVALID_ARGUMENT',
    '../a',
  );
});

test("a catalog's signature is renewed before it expires", async () => {
  const [location, proxy, vended] = [freshUrl(), await AZURE.faulty(), []];
  await write(location, ids(1), options);
  const catalog = await vendingCatalog(location, () => ({
    azure_storage_account_name: accountName,
    azure_storage_endpoint: proxy.config.endpoint,
    azure_storage_sas_token: vended[vended.push(sasFor('rl', 1 + vended.length)) - 1],
    expires_at_millis: String(Date.now() + 10_000),
  }));
  expect(await (await connected(catalog)).values('SELECT id FROM t')).toEqual([0]);
  const used = proxy.requests.map(({ url }) => new URL(url, endpoint).searchParams.get('sig'));
  expect(new Set(used).size).toBeGreaterThan(1);
});

test("a catalog's endpoint never gets the caller's credentials", async () => {
  const [location, proxy] = [freshUrl(), await AZURE.faulty()];
  await write(location, ids(1), options);
  const catalog = await vendingCatalog(location, () => ({ endpoint: proxy.config.endpoint }));
  expect([await (await connected(catalog, options)).values('SELECT id FROM t'), proxy.requests]).toEqual([
    [0],
    [],
  ]);
});

test('a credential is not sent to threads as an object without its methods', async () => {
  class Credential {
    async getToken() {}
  }
  const azure = { ...config, clientOptions: { credential: new Credential() } };
  await using writer = await openWriter(freshUrl(), { azure, schema: t.schema({ id: t.float64() }) });
  await expect(writer.writeParts([0], job('() => []'))).toFailWith('INVALID_ARGUMENT', 'setup');
});
