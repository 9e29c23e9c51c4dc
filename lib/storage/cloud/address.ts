import type { CloudAddress } from '../capabilities.js';
import type { BucketFolder } from './store.js';
import { type BucketUrl, urlOfFolder } from './url.js';

/** The address of a store's folder. Of `endpoint`, a URL, the credentials, the query and a final `/` do not count. */
export async function addressOf(
  url: BucketUrl,
  folder: BucketFolder,
  endpoint: string,
): Promise<CloudAddress> {
  const { host, pathname } = new URL(endpoint);
  return { url: urlOfFolder(url, await folder.prefixOf()), endpoint: host + pathname.replace(/\/+$/, '') };
}
