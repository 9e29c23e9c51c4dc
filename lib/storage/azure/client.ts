import type * as Identity from '@azure/identity';
import type * as Sdk from '@azure/storage-blob';
import { invalidArgument } from '../../errors.js';
import { phrase } from '../../wording.js';
import { ClientCache } from '../cloud/client-cache.js';
import { requirePeer } from '../cloud/peer.js';
import { notApplied } from '../object-store.js';
import type { AzureAccess, AzureClient, AzureConfig } from './access.js';
import { AZURE_OPTION, accountOf, completeConfig, isAzureClient } from './config.js';

/** One storage account, as one client or configuration reaches it. */
export interface Account {
  /** The account's name; `undefined` if the client knows only an endpoint. */
  readonly name: string | undefined;
  /** Gives the client for the next request. It changes only when a shared access signature is renewed. */
  client(): Promise<Sdk.BlobServiceClient>;
}

const DEFAULTS: AzureConfig = {};

/** For each configuration, its accounts by the name that URLs give them. An `az://` URL gives none. */
const configured = new ClientCache<Map<string | undefined, Account>>(/^AZURE_/);

const accountsOfClients = new WeakMap<AzureClient, Account>();

/**
 * Gives the account that `access` reaches, the same one while that is unchanged. Throws `INVALID_ARGUMENT` if a URL names
 * `urlAccount`, and `access` is for another.
 */
export function accountFor(access: AzureAccess = DEFAULTS, urlAccount: string | undefined): Account {
  const account = isAzureClient(access) ? accountOfClient(access) : accountOfConfig(access, urlAccount);
  if (urlAccount && account.name && account.name !== urlAccount) {
    throw invalidArgument(
      phrase`The URL names the storage account ${urlAccount}, but ${AZURE_OPTION} is for ${account.name}.`,
      { remedy: 'use a client or configuration of that account' },
    );
  }
  return account;
}

function accountOfClient(client: AzureClient): Account {
  if (!accountsOfClients.has(client)) {
    const name = client.accountName || undefined;
    accountsOfClients.set(client, { name, client: async () => client as Sdk.BlobServiceClient });
  }
  return accountsOfClients.get(client)!;
}

function accountOfConfig(config: AzureConfig, urlAccount: string | undefined): Account {
  const known = configured.get(config, () => new Map());
  if (!known.has(urlAccount)) known.set(urlAccount, connect(completeConfig(config, urlAccount)));
  return known.get(urlAccount)!;
}

function connect(config: AzureConfig): Account {
  const sdk = requirePeer<typeof Sdk>('@azure/storage-blob', 'Azure Blob Storage');
  const { connectionString, accountName, accountKey, sasToken, credential } = config;
  const name = accountOf(config);
  const endpoint = config.endpoint ?? `https://${accountName}.blob.core.windows.net`;
  // `request` does the retrying, so the SDK's own retries are off unless the configuration asks for them.
  const options = { retryOptions: { maxTries: 1 }, ...config.clientOptions };

  if (sasToken) {
    let last: { token: string; client: Sdk.BlobServiceClient } | undefined;
    async function client(): Promise<Sdk.BlobServiceClient> {
      const token = checkedToken(typeof sasToken === 'function' ? await sasToken() : sasToken);
      if (last?.token !== token)
        last = { token, client: new sdk.BlobServiceClient(`${endpoint}?${token}`, undefined, options) };
      return last.client;
    }
    return { name, client };
  }
  const signer = (): Sdk.StorageSharedKeyCredential | Identity.TokenCredential =>
    accountKey
      ? new sdk.StorageSharedKeyCredential(accountName!, accountKey)
      : ((credential as Identity.TokenCredential | undefined) ?? defaultCredential());
  const fixed = connectionString
    ? fromConnectionString(sdk, connectionString, options)
    : new sdk.BlobServiceClient(endpoint, signer(), options);
  return { name, client: async () => fixed };
}

/** A signature without its leading `?`. Only the type of a wrong one is shown, since it may hold a secret. */
function checkedToken(token: unknown): string {
  if (typeof token === 'string' && token !== '') return token.replace(/^\?/, '');
  const received = token === '' ? 'an empty one' : token === null ? 'null' : typeof token;
  throw notApplied(invalidArgument(`The sasToken function must give a string; received ${received}.`));
}

function fromConnectionString(
  sdk: typeof Sdk,
  text: string,
  options: Sdk.StoragePipelineOptions,
): Sdk.BlobServiceClient {
  try {
    return sdk.BlobServiceClient.fromConnectionString(text, options);
  } catch {
    // The SDK's error is dropped, because it may hold the text.
    throw invalidArgument('The Azure connection string is malformed.', {
      remedy: "copy it whole from the storage account's access keys",
    });
  }
}

function defaultCredential(): Identity.TokenCredential {
  const { DefaultAzureCredential } = requirePeer<typeof Identity>(
    '@azure/identity',
    'Signing in to Azure without a key or a signature',
    ['set AZURE_STORAGE_ACCOUNT_KEY'],
  );
  return new DefaultAzureCredential();
}
