import { createHash, getFips, randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { LanceError, hasCode } from '../errors.js';
import { diskOf } from '../storage/local.js';
import { type ListedObject, type ObjectStore, ifFound, labelOf, listAll } from '../storage/object-store.js';
import { traitsOf } from '../storage/traits.js';
import { type Newest, Shortcut, stampOf } from './newest.js';
import { type Naming, VERSIONS, manifestKey, parseManifestKey } from './manifest-file.js';
import { Snapshot } from './snapshot.js';

/** All that the table layer takes from the world besides its store, so that a seed can replay it. */
export interface Environment {
  readonly now: () => number;
  readonly uuid: () => string;
  /** From 0 up to 1. */
  readonly random: () => number;
  readonly sleep: (ms: number) => Promise<void>;
  /** The last commit that waits its turn, for each table. Commits of one process do not race. */
  readonly queues: Map<string, Promise<unknown>>;
}

const PROCESS: Environment = {
  now: () => Date.now(),
  uuid: () => randomUUID(),
  random: () => Math.random(),
  sleep: (ms) => setTimeout(ms),
  queues: new Map(),
};

export const PARALLEL_READS = 8;
/** How far back to look for a version that still opens, to name it in an error. */
const MAX_FALLBACKS = 10;

/** Datasets of one service whose last version is remembered. */
const MAX_REMEMBERED = 32;

/** A manifest, and how a listing shows that it is still the same: a dataset can be made anew. */
interface Seen {
  readonly snapshot: Snapshot;
  readonly stamp: string;
}

export type ListedManifest = ListedObject & { readonly version: number; readonly naming: Naming };

const remembered = new WeakMap<object, Map<string, Seen>>();

/** The versions in a store. */
export class Table {
  readonly #seen: Map<string, Seen>;
  readonly #shortcut: Shortcut | undefined;
  /** Outlasts the shared memory, which holds only so many datasets. */
  #own: Snapshot | undefined;

  constructor(
    readonly store: ObjectStore,
    readonly environment = PROCESS,
  ) {
    const { service } = traitsOf(store);
    if (!remembered.has(service)) remembered.set(service, new Map());
    this.#seen = remembered.get(service)!;
    const disk = diskOf(store);
    this.#shortcut = disk && new Shortcut(store, disk);
  }

  /** The newest version that this process knows of. There may be a newer one. */
  get lastSeen(): Snapshot | undefined {
    return this.#seen.get(this.store.uri)?.snapshot ?? this.#own;
  }

  /** The newest version. */
  async latest(signal?: AbortSignal): Promise<Snapshot | undefined> {
    for (let missing = 0; ;) {
      const list = (): Promise<Newest | undefined> => this.#listNewest(signal);
      const before = this.#seen.get(this.store.uri);
      const newest = await (this.#shortcut?.newest(list) ?? list());
      const seen = this.#seen.get(this.store.uri);
      if (!newest) {
        this.#seen.delete(this.store.uri);
        return (this.#own = undefined);
      }
      const { version, naming, stamp } = newest;
      if (seen?.snapshot.version === version && seen.stamp === stamp) return (this.#own = seen.snapshot);
      try {
        const snapshot = await this.read(version, naming, signal);
        // A commit or a listing of this process may have overtaken this one.
        const now = this.#seen.get(this.store.uri);
        if (!now || now === before || now.snapshot.version <= version) this.#remember({ snapshot, stamp });
        return snapshot;
      } catch (error) {
        if (hasCode(error, 'CORRUPT')) throw await this.#withLastGood(error as LanceError, version, naming);
        // It may have been cleaned up since it was listed, and then there is a newer one.
        if (!hasCode(error, 'NOT_FOUND') || version === missing) throw error;
        missing = version;
      }
    }
  }

  /** The newest version, or `NOT_FOUND`. */
  async existing(signal?: AbortSignal): Promise<Snapshot> {
    const latest = await this.latest(signal);
    if (!latest) throw noDataset(this);
    return latest;
  }

  /** The manifests that exist, the oldest first. */
  async manifests(signal?: AbortSignal): Promise<ListedManifest[]> {
    const listed = (await listAll(this.store, VERSIONS, signal)).flatMap((object) => {
      const name = parseManifestKey(object.key);
      return name ? [{ ...object, ...name }] : [];
    });
    return listed.toSorted((a, b) => a.version - b.version);
  }

  /** Notes a manifest of our own, so that it need not be read back where a listing gives its MD5. */
  committed(version: number, naming: Naming, bytes: Uint8Array): void {
    const snapshot = new Snapshot(version, naming, labelOf(this.store, manifestKey(version, naming)), bytes);
    // MD5 is absent where only approved ciphers are allowed.
    const mayHelp = !traitsOf(this.store).isTrusted && getFips() === 0;
    this.#remember({ snapshot, stamp: mayHelp ? `"${createHash('md5').update(bytes).digest('hex')}"` : '' });
    this.#shortcut?.committed(version);
  }

  /** The given version, or `NOT_FOUND`. */
  async numbered(version: number, signal?: AbortSignal): Promise<Snapshot> {
    const snapshot = await this.at(version, signal);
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

  async read(version: number, naming: Naming, signal?: AbortSignal): Promise<Snapshot> {
    const key = manifestKey(version, naming);
    return new Snapshot(
      version,
      naming,
      labelOf(this.store, key),
      await this.store.get(key, undefined, { signal }),
    );
  }

  /** Cleanup leaves gaps, so counting upward from a known version could miss the newest. */
  async #listNewest(signal: AbortSignal | undefined): Promise<Newest | undefined> {
    let newest: Newest | undefined;
    for await (const object of this.store.list(VERSIONS, { signal })) {
      const name = parseManifestKey(object.key);
      if (name && name.version > (newest?.version ?? 0)) newest = { ...name, stamp: stampOf(object) };
      if (name?.naming === 'descending') break;
    }
    return newest;
  }

  #remember(seen: Seen): void {
    this.#own = seen.snapshot;
    this.#seen.delete(this.store.uri);
    this.#seen.set(this.store.uri, seen);
    if (this.#seen.size > MAX_REMEMBERED) this.#seen.delete(this.#seen.keys().next().value!);
  }

  async #withLastGood(error: LanceError, damaged: number, naming: Naming): Promise<LanceError> {
    for (let version = damaged - 1; version > 0 && version >= damaged - MAX_FALLBACKS; version--) {
      if (!(await this.read(version, naming).catch(() => undefined))) continue;
      const remedy = `The last good version is ${version}: open it with { version: ${version} }, or remove the damaged file to go on from it.`;
      return new LanceError('CORRUPT', `${error.message} ${remedy}`, {
        file: error.file,
        cause: error.cause,
      });
    }
    return error;
  }
}

export function noDataset({ store }: Table): LanceError {
  return new LanceError(
    'NOT_FOUND',
    `There is no dataset at ${store.uri}. Check the location, or write to it first.`,
  );
}
