import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { LanceError, hasCode } from '../errors.js';
import { type ObjectStore, ifFound, labelOf } from '../storage/object-store.js';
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

/** The versions in a store. */
export class Table {
  /** The last one seen. It is checked against the listing, as a dataset can be removed and made anew. */
  #cached: { snapshot: Snapshot; size: number; modified: number } | undefined;

  constructor(
    readonly store: ObjectStore,
    readonly environment = PROCESS,
  ) {}

  /** The newest version, found by listing: cleanup leaves gaps, so probing upward could miss it. */
  async latest(signal?: AbortSignal): Promise<Snapshot | undefined> {
    let newest;
    for await (const { key, size, modified } of this.store.list(VERSIONS, { signal })) {
      const name = parseManifestKey(key);
      if (name && name.version > (newest?.version ?? 0))
        newest = { ...name, size, modified: Number(modified) };
      if (name?.naming === 'descending') break;
    }
    if (!newest) return undefined;

    const { version, naming, size, modified } = newest;
    const cached = this.#cached;
    if (cached?.snapshot.version === version && cached.size === size && cached.modified === modified)
      return cached.snapshot;
    try {
      const snapshot = await this.read(version, naming, signal);
      this.#cached = { snapshot, size, modified };
      return snapshot;
    } catch (error) {
      throw hasCode(error, 'CORRUPT')
        ? await this.#withLastGood(error as LanceError, version, naming)
        : error;
    }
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
