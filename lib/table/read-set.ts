// Notes which datasets a write's source reads, so that an overwrite can tell that it depends on its own target.
import { AsyncLocalStorage } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

/** A version that a write has read, as plain data. */
export interface VersionRead {
  readonly version: number;
  /** The version's `Snapshot.contentDigest`. */
  readonly digest: string;
}

export interface DatasetRead {
  readonly uri: string;
  readonly snapshot: Snapshot;
  /** The caller chose this version by number, tag or time, and so means to ignore the later ones. */
  readonly isPinned: boolean;
}

const current = new AsyncLocalStorage<ReadSet>();
let tracking = 0;

/** The sets that watch for streamed scans. One whose write is never ended can be collected. */
const watchers = new Set<WeakRef<ReadSet>>();
/** The scans that gave a batch last, each with the time on the monotonic clock, the latest at the end. */
const recentlyStreamed = new Map<DatasetRead, number>();
const MAX_RECENT = 8;

/** The dataset versions that a write's source, or a SQL statement, has scanned. */
export class ReadSet {
  readonly #reads = new Map<Snapshot, DatasetRead>();
  #watched: { readonly uri: string; readonly watcher: WeakRef<ReadSet>; oldest?: DatasetRead } | undefined;

  get all(): DatasetRead[] {
    return [...this.#reads.values(), ...(this.#watched?.oldest ? [this.#watched.oldest] : [])];
  }

  add(read: DatasetRead): void {
    if (this.#reads.get(read.snapshot)?.isPinned !== false) this.#reads.set(read.snapshot, read);
  }

  /** Runs `work`, and adds every version that it scans, also from within generators and streams. */
  async track<T>(work: () => Promise<T>): Promise<T> {
    tracking++;
    try {
      return await current.run(this, work);
    } finally {
      // While an AsyncLocalStorage is enabled, Node 20 and 22 call a hook for every promise of the process.
      if (--tracking === 0) current.disable();
    }
  }

  /**
   * Until {@link unwatch}, counts every scan of `uri` that this thread streams, and those of the last
   * `lookBackMs`. A pipe pulls from its scan outside the write's own calls, where {@link track} cannot see it.
   */
  watch(uri: string, lookBackMs: number): void {
    if (this.#watched) return;
    this.#watched = { uri, watcher: new WeakRef(this) };
    watchers.add(this.#watched.watcher);
    for (const [read, time] of recentlyStreamed)
      if (performance.now() - time < lookBackMs) this.#addStreamed(read);
  }

  unwatch(): void {
    if (this.#watched) watchers.delete(this.#watched.watcher);
  }

  /** Tells the sets that watch that a scan has just given a batch, or has ended. */
  static recordStreamed(read: DatasetRead): void {
    recentlyStreamed.delete(read);
    recentlyStreamed.set(read, performance.now());
    if (recentlyStreamed.size > MAX_RECENT) recentlyStreamed.delete(recentlyStreamed.keys().next().value!);
    for (const watcher of watchers) {
      const set = watcher.deref();
      if (set) set.#addStreamed(read);
      else watchers.delete(watcher);
    }
  }

  #addStreamed(read: DatasetRead): void {
    const { uri, oldest } = this.#watched!;
    const isOlder =
      !oldest || oldest.isPinned || (!read.isPinned && read.snapshot.version < oldest.snapshot.version);
    if (read.uri === uri && isOlder) this.#watched!.oldest = read;
  }

  /**
   * The oldest version of `table` that was read. An overwrite conflicts with any change after that version. A
   * pinned read counts as a read of `start`, the latest version when the write began.
   */
  async oldestIn(table: Table, start: Snapshot | undefined): Promise<VersionRead | undefined> {
    let oldest: Snapshot | undefined;
    for (const { uri, snapshot, isPinned } of start ? this.all : []) {
      const read = isPinned ? start! : snapshot;
      if (oldest && oldest.version <= read.version) continue;
      // One dataset can be reached by several paths.
      if (uri === table.store.uri || (await table.at(snapshot.version))?.isSameAs(snapshot)) oldest = read;
    }
    return oldest && { version: oldest.version, digest: oldest.contentDigest };
  }
}

/** Adds a read to the set that is tracking the caller, if there is one. */
export function recordRead(read: DatasetRead): void {
  current.getStore()?.add(read);
}
