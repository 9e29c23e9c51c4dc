// Finds the newest manifest: by listing, or on a disk by counting upward from a known version.
import type { ListedObject, ObjectInfo, ObjectStore } from '../storage/object-store.js';
import { type Environment, stopwatch } from './environment.js';
import { TRANSACTIONS, TURN_CLAIM, VERSIONS } from './layout.js';
import { type NamingScheme, manifestKey, parseManifestKey } from './manifest-file.js';
import type { Snapshot } from './snapshot.js';

/** What `_versions/` shows of the newest version. */
export interface NewestManifest {
  readonly version: number;
  readonly naming: NamingScheme;
  readonly info: StampedInfo;
  /** The next lower version that exists. A listing looks for it only with `wantsPrevious`. */
  readonly previous: number | undefined;
  /** The file with which a writer that keeps losing races asks the others to wait, if there is one. */
  readonly turnClaim: StampedInfo | undefined;
}

export type StampedInfo = ObjectInfo & Pick<ListedObject, 'etag'>;

/** With fewer versions than this, a listing costs no more than the calls that counting takes. */
const MIN_VERSIONS = 40;
/** When more versions than this follow the anchor, listing is quicker than counting. */
const MAX_STEPS = 16;
/**
 * An older anchor is not trusted. Other clients clean up in the order of timestamps, which a jump of the
 * clock could change over a longer time.
 */
const MAX_ANCHOR_AGE_MS = 10_000;
/**
 * The newest manifest sorts first, but some services list in another order. So a listing stops early only after this
 * many keys in order, which are one request on S3.
 */
const KEYS_TO_TRUST_ORDER = 16;
const REF_FOLDERS = ['_refs/tags', '_refs/branches'];

/** A fingerprint that tells an object from another that was stored under the same key. */
export function stampOf({ size, modified, etag }: StampedInfo): string {
  return etag ?? `${size} ${Number(modified)}`;
}

/** Lists `_versions/` as far as needed. Gives `undefined` if there is no manifest. */
export async function listNewest(
  store: ObjectStore,
  wantsPrevious: boolean,
  signal: AbortSignal | undefined,
): Promise<NewestManifest | undefined> {
  let top: Pick<NewestManifest, 'version' | 'naming' | 'info'>[] = [];
  let turnClaim;
  let [lastKey, keysInOrder] = ['', store.capabilities?.listsInOrder ? KEYS_TO_TRUST_ORDER : 0];
  for await (const info of store.list(VERSIONS, { signal })) {
    [lastKey, keysInOrder] = [info.key, info.key > lastKey ? keysInOrder + 1 : -Infinity];
    // The claim's name sorts before those of manifests, so a listing that stops early still sees it.
    if (info.key === TURN_CLAIM) turnClaim = info;
    const name = parseManifestKey(info.key);
    if (name) top = [...top, { ...name, info }].toSorted((a, b) => b.version - a.version).slice(0, 2);
    const hasEnough = top[0]?.naming === 'descending' && (top.length === 2 || !wantsPrevious);
    if (hasEnough && keysInOrder >= KEYS_TO_TRUST_ORDER) break;
  }
  return top[0] && { ...top[0], previous: top[1]?.version, turnClaim };
}

/** Whether a {@link VersionCounter} works on this store. */
export function canCountVersions(store: ObjectStore): boolean {
  return store.capabilities?.stampOfFolder !== undefined;
}

/**
 * Spares a busy writer the listing of `_versions/`, which on a disk costs more with every version.
 *
 * It counts upward from an anchor, the version that was last found to be the latest. That is exact
 * unless a cleanup has removed a later version, and a cleanup that does so also removes the anchor:
 * ours removes the oldest manifest first, and other clients remove the transaction files before any
 * manifest. So the count holds if both of the anchor's files still exist, and no tag or branch kept them.
 */
export class VersionCounter {
  readonly #store: ObjectStore;
  readonly #environment: Environment;
  #anchor: { snapshot: Snapshot; age: () => number } | undefined;
  /** While the folders of tags and branches have this stamp, none names a version above `newest`. */
  #refs: { stamp: string; newest: number } | undefined;

  constructor(store: ObjectStore, environment: Environment) {
    this.#store = store;
    this.#environment = environment;
  }

  /** Notes a version that has just been found to be the latest. */
  anchorAt(snapshot: Snapshot): void {
    this.#anchor = { snapshot, age: stopwatch(this.#environment) };
  }

  /**
   * Finds the newest manifest by counting, or else by calling `list`. `existing` is a version that is known
   * to have been made.
   */
  async newest(
    list: () => Promise<NewestManifest | undefined>,
    existing = 0,
  ): Promise<NewestManifest | undefined> {
    if ((this.#anchor?.snapshot.version ?? 0) < MIN_VERSIONS) return list();
    const counted = await this.#count(existing);
    if (counted) return counted;
    const stamp = await this.#refsStamp();
    const listed = await list();
    const isStale = stamp !== this.#refs?.stamp;
    if (listed && isStale) this.#refs = { stamp, newest: listed.version };
    return listed;
  }

  async #count(existing: number): Promise<NewestManifest | undefined> {
    const [{ snapshot: anchor, age }, refs, store] = [this.#anchor!, this.#refs, this.#store];
    const { naming, manifest } = anchor;
    const isUsable =
      refs !== undefined &&
      anchor.version > refs.newest &&
      manifest.transactionFile !== '' &&
      anchor.at.getTime() <= this.#environment.now();
    if (!isUsable) return undefined;

    let version = Math.max(anchor.version, existing);
    for (const last = version + MAX_STEPS; await store.head(manifestKey(version + 1, naming)); version++)
      if (version === last) return undefined;
    // The anchor is checked after the count, so that it covers a cleanup during the count too.
    const newest = store.head(manifestKey(version, naming));
    const [info, anchorManifest, anchorTransaction, stamp, turnClaim] = await Promise.all([
      newest,
      version === anchor.version ? newest : store.head(manifestKey(anchor.version, naming)),
      store.head(TRANSACTIONS + manifest.transactionFile),
      this.#refsStamp(),
      existing > 0 ? undefined : store.head(TURN_CLAIM),
    ]);
    const holds = info && anchorManifest && anchorTransaction && stamp === refs.stamp;
    if (!holds || age() > MAX_ANCHOR_AGE_MS) return undefined;
    return { version, naming, info, previous: version > anchor.version ? version - 1 : undefined, turnClaim };
  }

  async #refsStamp(): Promise<string> {
    return (
      await Promise.all(REF_FOLDERS.map((folder) => this.#store.capabilities!.stampOfFolder!(folder)))
    ).join();
  }
}
