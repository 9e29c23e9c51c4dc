import { invalidArgument, show } from '../../errors.js';
import { addressOf } from '../cloud/address.js';
import { bucketStore, checkAccess } from '../cloud/store.js';
import { type BucketUrl, type UrlSyntax, parseBucketUrl } from '../cloud/url.js';
import type { ObjectStore } from '../object-store.js';
import type { AzureAccess } from './access.js';
import { accountFor } from './client.js';
import { AzureContainer } from './container.js';

const AZ: UrlSyntax = { scheme: 'az', option: 'azure', authority: /^[\w$][\w-]*$/, placeholder: 'container' };

/** The host is never contacted as it is written, so a URL in a manifest cannot lead credentials elsewhere. */
const ABFSS: UrlSyntax = {
  scheme: 'abfss',
  option: 'azure',
  authority: /^[\w$][\w-]*@[a-z\d]+\.(dfs|blob)\.core\.windows\.net$/,
  placeholder: 'container@account.dfs.core.windows.net',
};

/**
 * Makes a store under a prefix of an Azure Blob Storage container, without sending a request. Passing an `az://` or
 * `abfss://` URL to `write` or `openDataset` does the same. Without a client or a configuration, the `AZURE_STORAGE_*`
 * variables apply, and then `DefaultAzureCredential`. Throws `INVALID_ARGUMENT` for a malformed URL or configuration,
 * or if the account is unknown or not the URL's, and `UNSUPPORTED` if `@azure/storage-blob` is not installed.
 *
 * @example
 * const store = azureStore('az://container/events.lance', { accountName: 'acme', accountKey });
 */
export function azureStore(url: string | URL, clientOrConfig?: AzureAccess): ObjectStore {
  const parsed = parseAzureUrl(url);
  checkAccess('azureStore', clientOrConfig);
  const [container, accountName] = parsed.authority.split(/[@.]/);
  const account = accountFor(clientOrConfig, accountName);
  return bucketStore(new AzureContainer(account, container!), parsed, (folder) => ({
    address: async () => addressOf(parsed, folder, (await account.client()).url),
  }));
}

/** @internal */
export function parseAzureUrl(url: string | URL): BucketUrl {
  const parsed = parseBucketUrl(url, /^abfss:/i.test(String(url)) ? ABFSS : AZ);
  if (parsed.prefix.includes('\\'))
    throw invalidArgument(
      `${show(parsed.uri)} has a backslash in its path, which Azure would store as "/".`,
      {
        remedy: 'write "/" in its place',
      },
    );
  return parsed;
}
