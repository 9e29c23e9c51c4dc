import type * as Identity from '@azure/identity';
import type * as Sdk from '@azure/storage-blob';
import { invalidArgument } from '../../errors.js';
import { phrase } from '../../wording.js';
import { requirePeer } from '../cloud/peer.js';
import type { AzureAccess, AzureConfig } from './access.js';
import { AZURE_OPTION, accountOf, completeConfig, isAzureClient } from './config.js';

/** One storage account, as one client or configuration reaches it. */
export interface Account {
  /** The account's name; `undefined` if the client knows only an endpoint. */
  readonly name: string | undefined;
  /** Gives the client for the next request. It changes only when a shared access signature is renewed. */
  client(): Promise<Sdk.BlobServiceClient>;
}

const DEFAULTS: AzureConfig = {};

/** For each client or configuration, its accounts by the name that URLs give them. An `az://` URL gives none. */
const accounts = new WeakMap<object, Map<string | undefined, Account>>();

/**
 * Gives the account that `access` reaches, cached by that object. Throws `INVALID_ARGUMENT` if a URL names
 * `urlAccount`, and `access` is for another.
 */
export function accountFor(access: AzureAccess = DEFAULTS, urlAccount: string | undefined): Account {
  const known = accounts.get(access) ?? new Map<string | undefined, Account>();
  const account =
    known.get(urlAccount) ??
    (isAzureClient(access)
      ? { name: access.accountName || undefined, client: async () => access as Sdk.BlobServiceClient }
      : connect(completeConfig(access, urlAccount)));
  if (urlAccount && account.name && account.name !== urlAccount) {
    throw invalidArgument(
      phrase`The URL names the storage account ${urlAccount}, but ${AZURE_OPTION} is for ${account.name}.`,
      { remedy: 'use a client or configuration of that account' },
    );
  }
  accounts.set(access, known.set(urlAccount, account));
  return account;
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
      const token = (typeof sasToken === 'function' ? await sasToken() : sasToken!).replace(/^\?/, '');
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
