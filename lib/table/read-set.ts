// Notes which datasets a write's source reads, so that an overwrite can tell that it depends on its own target.
import { AsyncLocalStorage } from 'node:async_hooks';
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

/** The dataset versions that a write's source, or a SQL statement, has scanned. */
export class ReadSet {
  readonly #reads = new Map<Snapshot, DatasetRead>();

  get all(): DatasetRead[] {
    return [...this.#reads.values()];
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
   * The oldest version of `table` that was read. An overwrite conflicts with any change after that version. A
   * pinned read counts as a read of `start`, the latest version when the write began.
   */
  async oldestIn(table: Table, start: Snapshot | undefined): Promise<VersionRead | undefined> {
    let oldest: Snapshot | undefined;
    for (const { uri, snapshot, isPinned } of start ? this.#reads.values() : []) {
      const read = isPinned ? start! : snapshot;
      if (oldest && oldest.version <= read.version) continue;
      // One dataset can be reached by several paths.
      if (uri === table.store.uri || (await table.at(snapshot.version))?.isSameAs(snapshot)) oldest = read;
    }
    return oldest && { version: oldest.version, digest: oldest.contentDigest };
  }
}

/** Adds a read to the set that is tracking the caller, if there is one. */
export function noteRead(read: DatasetRead): void {
  current.getStore()?.add(read);
}
