// Finds the newest version on a disk, where a listing costs more with every version.
import { stat } from 'node:fs/promises';
import { performance } from 'node:perf_hooks';
import type { Disk } from '../storage/disk.js';
import type { ListedObject, ObjectInfo, ObjectStore } from '../storage/object-store.js';
import { type Naming, manifestKey } from './manifest-file.js';

export interface Newest {
  readonly version: number;
  readonly naming: Naming;
  /** Tells the manifest from another of the same name. */
  readonly stamp: string;
}

/** Below this many versions, a listing costs no more than the calls that would spare it. */
const MIN_VERSIONS = 40;
/** Further behind than this, listing is quicker than counting. */
const MAX_STEPS = 16;
/** Another client's cleanup removes versions in any order, so what is known goes out of date. */
const MAX_AGE_MS = 10_000;
const REF_FOLDERS = ['_refs/tags', '_refs/branches'];

export function stampOf({ size, modified, etag }: ObjectInfo & Pick<ListedObject, 'etag'>): string {
  return etag ?? `${size} ${Number(modified)}`;
}

/**
 * Counts upward from the last known version. One without a successor is the newest, unless a cleanup
 * removed the successor and kept it. That takes a tag or a branch, and a version that was made since
 * the last listing can only have one if their folders have changed.
 */
export class Shortcut {
  readonly #store: ObjectStore;
  readonly #disk: Disk;
  #known: { listed: Newest; refs: string | undefined; version: number; at: number } | undefined;

  constructor(store: ObjectStore, disk: Disk) {
    this.#store = store;
    this.#disk = disk;
  }

  committed(version: number): void {
    if (this.#known) Object.assign(this.#known, { version, at: performance.now() });
  }

  async newest(list: () => Promise<Newest | undefined>): Promise<Newest | undefined> {
    const isWorthIt = (this.#known?.version ?? 0) >= MIN_VERSIONS;
    const counted = isWorthIt && (await this.#count());
    if (counted) return counted;
    const refs = isWorthIt ? await this.#refs() : undefined;
    const listed = await list();
    this.#known = listed && { listed, refs, version: listed.version, at: performance.now() };
    return listed;
  }

  async #count(): Promise<Newest | undefined> {
    const known = this.#known!;
    if (known.refs === undefined || performance.now() - known.at > MAX_AGE_MS) return undefined;
    const { naming } = known.listed;
    let { version } = known;
    for (
      const last = version + MAX_STEPS;
      await this.#store.head(manifestKey(version + 1, naming));
      version++
    )
      if (version === last) return undefined;
    // Only now, because a cleanup removes the older of two versions first.
    const [info, refs] = await Promise.all([this.#store.head(manifestKey(version, naming)), this.#refs()]);
    if (!info || refs !== known.refs || version <= known.listed.version) return undefined;
    Object.assign(known, { version, at: performance.now() });
    return { version, naming, stamp: stampOf(info) };
  }

  async #refs(): Promise<string> {
    const changed = (folder: string): Promise<bigint> =>
      stat(this.#disk.pathOf(folder), { bigint: true }).then(
        ({ ctimeNs }) => ctimeNs,
        () => 0n,
      );
    return (await Promise.all(REF_FOLDERS.map(changed))).join();
  }
}
