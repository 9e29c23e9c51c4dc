import { createHash } from 'node:crypto';
import { inParallel } from '../async/semaphore.js';
import { LanceError, show } from '../errors.js';
import { ifFound } from '../storage/object-store.js';
import type { Snapshot } from '../table/snapshot.js';
import type { Table } from '../table/table.js';
import type { Staged, StagedWrites } from './staged.js';

/**
 * The key in the table's metadata for digests of the last commits of staged writes. They reveal a repeated
 * commit even after its version has been cleaned up.
 */
const RECENT_KEY = 'lancewright.staged';
const MAX_RECENT = 32;

/** Finds out whether staged writes have been committed, by the versions that have been made since they began. */
export class StagedCommits {
  /** Whether committing the staged writes changes the table, and so must record their digest. */
  readonly isRecorded: boolean;
  readonly #table: Table;
  readonly #digest: string;
  /** The staged write that each file belongs to. */
  readonly #owners: ReadonlyMap<string, Staged>;
  readonly #found = new Set<Staged>();
  #checkedVersion: number;

  constructor(table: Table, all: StagedWrites, isOverwrite: boolean) {
    const ids = [...all.keys()].map(({ id }) => id).toSorted();
    this.#table = table;
    this.#digest = createHash('sha256').update(ids.join()).digest('hex').slice(0, 16);
    this.#owners = new Map(
      [...all].flatMap(([staged, { files }]) => files.map(({ entry }) => [entry.path, staged] as const)),
    );
    this.#checkedVersion = [...all.values()].reduce((least, { since }) => Math.min(least, since), Infinity);
    this.isRecorded = isOverwrite || this.#owners.size > 0;
  }

  /** Whether all the staged writes have been committed by `latest`. `ALREADY_EXISTS` if only some have. */
  async areCommittedIn(latest: Snapshot | undefined): Promise<boolean> {
    if (recentIn(latest).includes(this.#digest)) return true;
    if (!latest || this.#owners.size === 0) return false;
    const isOlder = latest.version - this.#checkedVersion > 1;
    const older = isOlder
      ? (await this.#table.manifests()).filter(
          ({ version }) => version > this.#checkedVersion && version < latest.version,
        )
      : [];
    await inParallel(older, this.#table.manifestsAtOnce, async ({ version, naming }) =>
      this.#findFilesIn(await ifFound(this.#table.read(version, naming))),
    );
    this.#findFilesIn(latest);
    this.#checkedVersion = Math.max(this.#checkedVersion, latest.version);

    const [one] = this.#found;
    if (!one || this.#found.size === new Set(this.#owners.values()).size) return one !== undefined;
    const message = `Staged write ${show(one.id)} has been committed already, but others in this call have not.`;
    throw new LanceError('ALREADY_EXISTS', message, { remedy: 'commit those alone' });
  }

  /** The entry of the table's metadata that records the commit of these staged writes on top of `latest`. */
  metadataAfter(latest: Snapshot | undefined): Record<string, string> {
    const recent = [this.#digest, ...recentIn(latest)].slice(0, MAX_RECENT);
    return this.isRecorded ? { [RECENT_KEY]: recent.join() } : {};
  }

  #findFilesIn(snapshot: Snapshot | undefined): void {
    for (const { path } of snapshot?.fragments.flatMap(({ files }) => files) ?? []) {
      const owner = this.#owners.get(path ?? '');
      if (owner) this.#found.add(owner);
    }
  }
}

function recentIn(snapshot: Snapshot | undefined): string[] {
  return snapshot?.manifest.tableMetadata[RECENT_KEY]?.split(',') ?? [];
}
