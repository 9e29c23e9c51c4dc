import { createHash, getFips, randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { LanceError, hasCode } from '../errors.js';
import { type ObjectStore, ifFound, labelOf } from '../storage/object-store.js';
import { traitsOf } from '../storage/traits.js';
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

/** How far back to look for a version that still opens, to name it in an error. */
const MAX_FALLBACKS = 10;

/** Datasets of one service whose last version is remembered. */
const MAX_REMEMBERED = 32;

/** A manifest, and how a listing shows that it is still the same: a dataset can be made anew. */
interface Seen {
  readonly snapshot: Snapshot;
  readonly stamp: string;
}

const remembered = new WeakMap<object, Map<string, Seen>>();

/** The versions in a store. */
export class Table {
  readonly #seen: Map<string, Seen>;

  constructor(
    readonly store: ObjectStore,
    readonly environment = PROCESS,
  ) {
    const { service } = traitsOf(store);
    if (!remembered.has(service)) remembered.set(service, new Map());
    this.#seen = remembered.get(service)!;
  }

  /** The newest version that this process knows of. There may be a newer one. */
  get lastSeen(): Snapshot | undefined {
    return this.#seen.get(this.store.uri)?.snapshot;
  }

  /** The newest version, found by listing: cleanup leaves gaps, so probing upward could miss it. */
  async latest(signal?: AbortSignal): Promise<Snapshot | undefined> {
    let newest;
    for await (const { key, size, modified, etag } of this.store.list(VERSIONS, { signal })) {
      const name = parseManifestKey(key);
      if (name && name.version > (newest?.version ?? 0))
        newest = { ...name, stamp: etag ?? `${size} ${Number(modified)}` };
      if (name?.naming === 'descending') break;
    }
    const seen = this.#seen.get(this.store.uri);
    if (newest && seen?.snapshot.version === newest.version && seen.stamp === newest.stamp)
      return seen.snapshot;
    this.#seen.delete(this.store.uri);
    if (!newest) return undefined;

    const { version, naming, stamp } = newest;
    try {
      const snapshot = await this.read(version, naming, signal);
      this.#remember({ snapshot, stamp });
      return snapshot;
    } catch (error) {
      throw hasCode(error, 'CORRUPT')
        ? await this.#withLastGood(error as LanceError, version, naming)
        : error;
    }
  }

  /** Notes a manifest of our own, so that it need not be read back where a listing gives its MD5. */
  committed(version: number, naming: Naming, bytes: Uint8Array): void {
    if (traitsOf(this.store).isTrusted) return;
    const snapshot = new Snapshot(version, naming, labelOf(this.store, manifestKey(version, naming)), bytes);
    // MD5 is absent where only approved ciphers are allowed.
    const md5 = getFips() === 0 ? createHash('md5').update(bytes).digest('hex') : '';
    this.#remember({ snapshot, stamp: `"${md5}"` });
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

  #remember(seen: Seen): void {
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
