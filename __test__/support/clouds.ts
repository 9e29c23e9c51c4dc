// The three clouds behind one description, so that a test can run on each.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { S3Client } from '@aws-sdk/client-s3';
import { BlobServiceClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import { Storage } from '@google-cloud/storage';
import { azureStore, gcsStore, s3Store } from 'lancewright';
import { type Meddler, faultyProxy } from './proxy';
import { py, setting } from './pylance';
import { xmlError } from './s3';

function cloud(server, traits) {
  const { config, storageOptions, bucket } = server;
  const { option, scheme, endpointName = 'endpoint', errorBody = xmlError } = traits;
  return {
    ...traits,
    ...server,
    /** The storage options that reach the server. */
    options: { [option]: config },
    freshUrl: () => `${scheme}://${bucket}/${randomUUID()}/data.lance`,
    /** What pylance reads from a dataset that it finds valid. */
    pylanceRows: (url: string) =>
      py(
        'ds = lance.dataset(url, storage_options=storageOptions); ds.validate(); return ds.to_table().to_pylist()',
        {
          url,
          storageOptions,
        },
      ),
    /** A proxy before the server, with a configuration and storage options that use it. */
    async faulty(meddle?: Meddler) {
      const { endpoint, requests } = await faultyProxy(config[endpointName], errorBody, meddle);
      const through = { ...config, [endpointName]: endpoint };
      return { config: through, options: { [option]: through }, requests };
    },
  };
}

export const S3 = cloud(JSON.parse(setting('TEST_S3')), {
  label: 'S3',
  option: 's3',
  scheme: 's3',
  store: s3Store,
  clientOf: (config) => new S3Client(config),
  isPart: ({ url }) => url.includes('partNumber='),
  environmentOf: ({ endpoint, region, credentials }) => ({
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: region,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
  }),
});

export const AZURE = cloud(JSON.parse(setting('TEST_AZURE')), {
  label: 'Azure',
  option: 'azure',
  scheme: 'az',
  store: azureStore,
  clientOf: ({ endpoint, accountName, accountKey }) =>
    new BlobServiceClient(endpoint, new StorageSharedKeyCredential(accountName, accountKey), {
      retryOptions: { retryDelayInMs: 1 },
    }),
  isPart: ({ url }) => url.includes('blockid='),
  environmentOf: ({ endpoint, accountName, accountKey }) => ({
    AZURE_STORAGE_ENDPOINT: endpoint,
    AZURE_STORAGE_ACCOUNT_NAME: accountName,
    AZURE_STORAGE_ACCOUNT_KEY: accountKey,
  }),
});

const gcsServer = JSON.parse(setting('TEST_GCS'));

/** Null where Go is missing. `npm test` then says that its tests were left out. */
export const GCS =
  gcsServer &&
  cloud(gcsServer, {
    label: 'GCS',
    option: 'gcs',
    scheme: 'gs',
    endpointName: 'apiEndpoint',
    store: gcsStore,
    clientOf: (config) => new Storage(config),
    errorBody: (code, message = 'injected') => JSON.stringify({ error: { code, message } }),
    isPart: ({ method, url }) => method === 'PUT' && url.includes('upload_id='),
    environmentOf: ({ apiEndpoint }) => ({ STORAGE_EMULATOR_HOST: apiEndpoint }),
  });

export const CLOUDS = [S3, GCS, AZURE].filter(Boolean);

/** The storage options and the environment that reach all the servers. */
export const ALL_OPTIONS = Object.assign({}, ...CLOUDS.map(({ options }) => options));
export const ALL_ENVIRONMENT = Object.assign(
  {},
  ...CLOUDS.map(({ environmentOf, config }) => environmentOf(config)),
);

/** Whether a request stores an object whose key holds `text`, in one piece. */
export const isPutOf = ({ method, url }, text: string) =>
  (method === 'PUT' || url.includes('uploadType=media')) && decodeURIComponent(url).includes(text);

export const isDataRead = ({ method, url }) =>
  method === 'GET' && /\/data\/[^&]+\.lance/.test(decodeURIComponent(url));

const catalogs = [];

/** The URL of a REST namespace with one table `t` at `location`. Each description has the settings that `vend` gives. */
export async function vendingCatalog(location: string, vend: () => object) {
  const server = createServer(({ url }, response) => {
    if (!url.startsWith('/v1/table/t/describe')) return void response.writeHead(404).end('{"code":4}');
    response.end(JSON.stringify({ location, storage_options: vend() }));
  });
  catalogs.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as { port }).port}`;
}

afterAll(() => catalogs.forEach((server) => server.close().closeAllConnections()));
