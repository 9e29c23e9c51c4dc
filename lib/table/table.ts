import { LanceError, hasCode } from '../errors.js';
import { serviceOf } from '../storage/capabilities.js';
import { type ListedObject, type ObjectStore, ifFound, labelOf, listAll } from '../storage/object-store.js';
import { PROCESS } from './environment.js';
import {
  type NewestManifest,
  VersionCounter,
  canCountVersions,
  listNewest,
  stampOf,
} from './latest-version.js';
import { VERSIONS } from './layout.js';
import { type NamingScheme, manifestKey, parseManifestKey } from './manifest-file.js';
import { Snapshot } from './snapshot.js';

export const PARALLEL_READS = 8;

/** Datasets of one service whose last version is remembered. */
const MAX_REMEMBERED = 32;

/** A manifest, and how a listing shows that it is still the same: a dataset can be made anew. */
interface Seen {
  readonly snapshot: Snapshot;
  readonly stamp: string;
}

/** The latest version, and what the listing that found it showed. Both are absent if there is no dataset. */
export interface Head {
  readonly latest?: Snapshot;
  readonly listed?: NewestManifest;
}

export type ListedManifest = ListedObject & { readonly version: number; readonly naming: NamingScheme };

const remembered = new WeakMap<object, Map<string, Seen>>();

/** The versions in a store. */
export class Table {
  readonly #seen: Map<string, Seen>;
  readonly #counter: VersionCounter | undefined;
  /** Outlasts the shared memory, which holds only so many datasets. */
  #own: Snapshot | undefined;

  constructor(
    readonly store: ObjectStore,
    readonly environment = PROCESS,
  ) {
    const service = serviceOf(store);
    if (!remembered.has(service)) remembered.set(service, new Map());
    this.#seen = remembered.get(service)!;
    this.#counter = canCountVersions(store) ? new VersionCounter(store, environment) : undefined;
  }

  /** The newest version that this process knows of. There may be a newer one. */
  get lastSeen(): Snapshot | undefined {
    return this.#seen.get(this.store.uri)?.snapshot ?? this.#own;
  }

  /** The newest version, or `undefined` if there is no dataset. */
  async latest(signal?: AbortSignal): Promise<Snapshot | undefined> {
    return (await this.head({ signal })).latest;
  }

  /**
   * Finds the newest version. `created` is a version whose manifest the caller has just stored: it is
   * then not read back, and the listing also tells which version comes before the newest.
   */
  async head({ signal, created }: { signal?: AbortSignal; created?: Snapshot } = {}): Promise<Head> {
    const { store } = this;
    const list = (): Promise<NewestManifest | undefined> => listNewest(store, created !== undefined, signal);
    for (let vanished = 0; ;) {
      const before = this.#seen.get(store.uri);
      const listed = await (this.#counter?.newest(list, created?.version) ?? list());
      if (!listed) {
        this.#seen.delete(store.uri);
        this.#own = undefined;
        return {};
      }
      const { version, naming } = listed;
      const [seen, stamp] = [this.#seen.get(store.uri), stampOf(listed.info)];
      try {
        const isSeen = seen?.snapshot.version === version && seen.stamp === stamp;
        const known = created?.version === version ? created : isSeen ? seen.snapshot : undefined;
        const latest = known ?? (await this.read(version, naming, signal));
        // A commit or a listing of this process may have overtaken this one.
        const now = this.#seen.get(store.uri);
        if (!now || now === before || now.snapshot.version <= version) this.#remember(latest, stamp);
        return { latest, listed };
      } catch (error) {
        if (hasCode(error, 'CORRUPT')) throw await this.withLastGoodVersion(error as LanceError, version);
        // It may have been cleaned up since it was listed, and then there is a newer one.
        if (!hasCode(error, 'NOT_FOUND') || version === vanished) throw error;
        vanished = version;
      }
    }
  }

  /** The newest version, or `NOT_FOUND`. */
  async existing(signal?: AbortSignal): Promise<Snapshot> {
    const latest = await this.latest(signal);
    if (!latest) throw noDataset(this);
    return latest;
  }

  /** Whether `error` may only mean that a cleanup removed a file of `snapshot`, which is no longer the latest. */
  async isOutdatedBy(error: unknown, snapshot: Snapshot | undefined): Promise<boolean> {
    return hasCode(error, 'NOT_FOUND') && (await this.latest())?.version !== snapshot?.version;
  }

  /** The manifests that exist, the oldest first. */
  async manifests(signal?: AbortSignal): Promise<ListedManifest[]> {
    const listed = (await listAll(this.store, VERSIONS, signal)).flatMap((object) => {
      const name = parseManifestKey(object.key);
      return name ? [{ ...object, ...name }] : [];
    });
    return listed.toSorted((a, b) => a.version - b.version);
  }

  /** The given version, or `NOT_FOUND`. */
  async numbered(version: number, signal?: AbortSignal): Promise<Snapshot> {
    const snapshot = await this.at(version, signal).catch(async (error: unknown) => {
      throw hasCode(error, 'CORRUPT') ? await this.withLastGoodVersion(error as LanceError, version) : error;
    });
    if (snapshot) return snapshot;
    const latest = await this.existing(signal);
    throw new LanceError(
      'NOT_FOUND',
      `${this.store.uri} has no version ${version}: the latest is ${latest.version}, and old ones may have been cleaned up.`,
    );
  }

  /** The given version, under either naming scheme. */
  async at(version: number, signal?: AbortSignal): Promise<Snapshot | undefined> {
    return (
      (await ifFound(this.read(version, 'descending', signal))) ??
      ifFound(this.read(version, 'ascending', signal))
    );
  }

  async read(version: number, naming: NamingScheme, signal?: AbortSignal): Promise<Snapshot> {
    const key = manifestKey(version, naming);
    return new Snapshot(
      version,
      naming,
      labelOf(this.store, key),
      await this.store.get(key, undefined, { signal }),
    );
  }

  /**
   * `error` as `CORRUPT`, naming the last good version before `damaged`. Without `usesFile` the damage is
   * in that version's manifest. With it, the damage is in a file that versions have used from some point on.
   */
  async withLastGoodVersion(
    error: LanceError,
    damaged: number,
    usesFile?: (snapshot: Snapshot) => boolean,
  ): Promise<LanceError> {
    const earlier = (await this.manifests().catch(() => [])).filter(({ version }) => version < damaged);
    const read = (index: number): Promise<Snapshot | undefined> =>
      this.read(earlier[index]!.version, earlier[index]!.naming).catch(() => undefined);
    let end = earlier.length;
    for (let start = 0; usesFile && start < end;) {
      const middle = (start + end) >>> 1;
      const snapshot = await read(middle);
      if (snapshot && !usesFile(snapshot)) start = middle + 1;
      else end = middle;
    }
    while (end > 0 && !(await read(end - 1))) end--;

    const version = earlier[end - 1]?.version;
    const goOn = usesFile ? 'restore it' : 'remove the damaged file';
    const remedy =
      version === undefined
        ? 'No earlier version is whole.'
        : `The last good version is ${version}: open it with { version: ${version} }, or ${goOn} to go on from it.`;
    return new LanceError('CORRUPT', `${error.message} ${remedy}`, { file: error.file, cause: error.cause });
  }

  #remember(snapshot: Snapshot, stamp: string): void {
    this.#own = snapshot;
    this.#counter?.anchorAt(snapshot);
    this.#seen.delete(this.store.uri);
    this.#seen.set(this.store.uri, { snapshot, stamp });
    if (this.#seen.size > MAX_REMEMBERED) this.#seen.delete(this.#seen.keys().next().value!);
  }
}

export function noDataset({ store }: Table): LanceError {
  return new LanceError(
    'NOT_FOUND',
    `There is no dataset at ${store.uri}. Check the location, or write to it first.`,
  );
}
