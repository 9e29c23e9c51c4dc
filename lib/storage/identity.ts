// Tells places apart where their URLs do not: one URL may name a folder in each of several accounts or services,
// and one folder may have several URLs.
import { isCutByUrlParsers } from './cloud/url.js';
import { literalName, resolveLinks } from './location.js';
import type { ObjectStore } from './object-store.js';
import { backendFor } from './registry.js';

/**
 * A store's folder and service, as a text that is the same for each spelling of the folder. `undefined` for a
 * store that has a cloud's URL but does not say which service it reaches, such as a wrapper.
 */
export async function identityOf(store: ObjectStore): Promise<string | undefined> {
  const address = await store.capabilities?.address?.();
  if (!address) return isInCloud(store.uri) ? undefined : resolveLinks(store.uri);
  return `${address.endpoint} ${await resolveLinks(address.url)}`;
}

/** The service or account that a store in a cloud reaches; `undefined` if the store does not say. */
export async function endpointOf(store: ObjectStore): Promise<string | undefined> {
  return (await store.capabilities?.address?.())?.endpoint;
}

/**
 * Spells a normalised location so that other Lance clients find the same folder, for a manifest. A spelling that
 * does so already stays. `open` gives the location's store, and is called only if the spelling is in doubt.
 */
export async function portableLocation(location: string, open: () => ObjectStore): Promise<string> {
  const isCut = isCutByUrlParsers(location);
  if (!isInCloud(location) || (!isCut && literalName(location) === location)) return location;
  const url = (await open().capabilities?.address?.())?.url ?? location;
  return isCut || literalName(url) !== literalName(location) ? url : location;
}

function isInCloud(location: string): boolean {
  return backendFor(location)?.option !== undefined;
}
