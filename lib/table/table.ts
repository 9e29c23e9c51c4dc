import { LanceError, amended, hasCode } from '../errors.js';
import { concurrencyOf, serviceOf } from '../storage/capabilities.js';
import { type ListedObject, type ObjectStore, ifFound, labelOf, listAll } from '../storage/object-store.js';
import { method, option, phrase } from '../wording.js';
import { PROCESS, stopwatch } from './environment.js';
import {
  type NewestManifest,
  VersionCounter,
  canCountVersions,
  listNewest,
  stampOf,
} from './latest-version.js';
import { VERSIONS } from './layout.js';
import { type NamingScheme, manifestKey, parseManifestKey } from './manifest-file.js';
import { reservedVersion } from './reservation.js';
import { Snapshot } from './snapshot.js';

const PUT_BACK = 'put the file back from a backup';

/** This many small objects are read at once, where nothing is known of their store or their size. */
export const PARALLEL_READS = 8;
/** More manifests are read at once while they fit in this many bytes. Decoded, they take several times that. */
const PARALLEL_MANIFEST_BYTES = 4 << 20;
/** A commit builds on a head of at most this age. An older one is likely to lose the race. */
const MAX_HEAD_AGE_MS = 1000;

/** For each storage service, the most datasets whose latest version is cached. */
const MAX_CACHED_DATASETS = 32;

/**
 * A dataset's latest known version. The `stamp` of its manifest's file shows whether the dataset has been
 * made anew.
 */
interface CachedVersion {
  readonly snapshot: Snapshot;
  readonly stamp: string;
}

/** The latest version, and what the listing that found it showed. Both are absent if there is no dataset. */
export interface Head {
  readonly latest?: Snapshot;
  readonly listed?: NewestManifest;
  /** Where there is no dataset yet: the version number of the clone that has reserved the location. */
  readonly reservedFor?: number;
}

export type ListedManifest = ListedObject & { readonly version: number; readonly naming: NamingScheme };

const cachesByService = new WeakMap<object, Map<string, CachedVersion>>();

/**
 * Finds and reads the versions of the dataset in a store. Tables of the same dataset share a cache of its
 * latest version.
 */
export class Table {
  readonly #cache: Map<string, CachedVersion>;
  readonly #counter: VersionCounter | undefined;
  /** The last version that this object saw, for when the shared cache has evicted the dataset. */
  #lastSnapshot: Snapshot | undefined;
  #lastHead: { readonly head: Head; readonly age: () => number } | undefined;
  /** The size of the largest manifest that a listing has shown. */
  #manifestBytes = 1;

  constructor(
    readonly store: ObjectStore,
    readonly environment = PROCESS,
  ) {
    const service = serviceOf(store);
    if (!cachesByService.has(service)) cachesByService.set(service, new Map());
    this.#cache = cachesByService.get(service)!;
    this.#counter = canCountVersions(store) ? new VersionCounter(store, environment) : undefined;
  }

  /** The newest version that this process knows of. There may be a newer one. */
  get lastSeen(): Snapshot | undefined {
    return this.#cache.get(this.store.uri)?.snapshot ?? this.#lastSnapshot;
  }

  /** How many manifests to read at once. */
  get manifestsAtOnce(): number {
    const fitting = Math.floor(PARALLEL_MANIFEST_BYTES / this.#manifestBytes);
    return Math.min(concurrencyOf(this.store), Math.max(PARALLEL_READS, fitting));
  }

  /**
   * Starts the listing that a commit begins with, so that it runs while the commit's files are written. The function
   * waits for it, and gives the newest head that has been found since, unless that is too old or the listing failed.
   */
  listAhead(signal?: AbortSignal): () => Promise<Head | undefined> {
    const listing = this.latest(signal).catch(() => undefined);
    return async () => ((await listing) ? this.headWithin() : undefined);
  }

  /** The head that was found last, if that was at most `ms` ago and this process knows of no newer version. */
  headWithin(ms = MAX_HEAD_AGE_MS): Head | undefined {
    const last = this.#lastHead;
    return last && last.age() <= ms && last.head.latest === this.lastSeen ? last.head : undefined;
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
      const before = this.#cache.get(store.uri);
      const listed = await (this.#counter?.newest(list, created?.version) ?? list());
      if (!listed) {
        this.#cache.delete(store.uri);
        this.#lastSnapshot = undefined;
        return {};
      }
      const { version, naming } = listed;
      this.#manifestBytes = Math.max(this.#manifestBytes, listed.info.size);
      const [cached, stamp] = [this.#cache.get(store.uri), stampOf(listed.info)];
      try {
        const isCached = cached?.snapshot.version === version && cached.stamp === stamp;
        const known = created?.version === version ? created : isCached ? cached.snapshot : undefined;
        const latest = known ?? (await this.read(version, naming, signal));
        const reservedFor = reservedVersion(latest);
        if (reservedFor !== undefined) return { reservedFor };
        // Another commit or listing of this process may have cached a newer version meanwhile.
        const now = this.#cache.get(store.uri);
        if (!now || now === before || now.snapshot.version <= version) this.#cacheVersion(latest, stamp);
        this.#lastHead = { head: { latest, listed }, age: stopwatch(this.environment) };
        return this.#lastHead.head;
      } catch (error) {
        if (isCorrupt(error)) throw await this.withLastGoodVersion(error, version);
        // The manifest may have been cleaned up since it was listed, and then there is a newer one.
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
    this.#manifestBytes = listed.reduce((most, { size }) => Math.max(most, size), this.#manifestBytes);
    return listed.toSorted((a, b) => a.version - b.version);
  }

  /** The given version, or `NOT_FOUND`. */
  async numbered(version: number, signal?: AbortSignal): Promise<Snapshot> {
    const snapshot = await this.at(version, signal).catch(async (error: unknown) => {
      throw isCorrupt(error) ? await this.withLastGoodVersion(error, version) : error;
    });
    if (snapshot) return snapshot;
    const latest = await this.existing(signal);
    throw new LanceError(
      'NOT_FOUND',
      `${this.store.uri} has no version ${version}: the latest is ${latest.version}, and old ones may have been cleaned up.`,
    );
  }

  /** The given version, under either naming scheme; `undefined` if it does not exist. */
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
   * Adds to a `CORRUPT` error the last good version before version `damaged`. Without `usesFile`, the damage
   * is in that version's manifest. With it, the damage is in a data or deletion file, which `usesFile` looks
   * for.
   */
  async withLastGoodVersion(
    error: LanceError,
    damaged: number,
    usesFile?: (snapshot: Snapshot) => boolean,
  ): Promise<LanceError> {
    const manifests = await this.manifests().catch(() => []);
    const { problem } = error.wording;
    const newest = manifests.at(-1);
    const latest =
      newest &&
      newest.version > damaged &&
      (await this.read(newest.version, newest.naming).catch(() => undefined));
    if (latest && !usesFile?.(latest)) {
      return amended(error, {
        problem: phrase`${problem} The latest version, ${latest.version}, does not depend on it.`,
        remedy: [
          PUT_BACK,
          ...(usesFile ? [] : [`give up version ${damaged} by removing the file and any tag on it`]),
        ],
      });
    }

    const earlier = manifests.filter(({ version }) => version < damaged);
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
    if (version === undefined) {
      const overwrite = phrase`replace all rows with ${option('mode', { value: 'overwrite' })}`;
      return amended(error, {
        problem: phrase`${problem} No earlier version is whole.`,
        remedy: [PUT_BACK, ...(usesFile ? [overwrite] : [])],
      });
    }
    return amended(error, {
      problem: phrase`${problem} The last good version is ${version}.`,
      remedy: [
        PUT_BACK,
        phrase`read that version with ${option('version', { value: version, text: `{ version: ${version} }` })}`,
        usesFile
          ? phrase`undo every commit since with ${method('restore', `restore(${version})`)}`
          : `undo every commit since by removing the damaged ${earlier.length === end ? 'file' : 'manifests'}`,
      ],
    });
  }

  #cacheVersion(snapshot: Snapshot, stamp: string): void {
    this.#lastSnapshot = snapshot;
    this.#counter?.anchorAt(snapshot);
    this.#cache.delete(this.store.uri);
    this.#cache.set(this.store.uri, { snapshot, stamp });
    if (this.#cache.size > MAX_CACHED_DATASETS) this.#cache.delete(this.#cache.keys().next().value!);
  }
}

export function isCorrupt(error: unknown): error is LanceError {
  return error instanceof LanceError && error.code === 'CORRUPT';
}

export function noDataset({ store }: Table): LanceError {
  return new LanceError('NOT_FOUND', `There is no dataset at ${store.uri}.`, {
    remedy: ['check the location', 'write to it first'],
  });
}
