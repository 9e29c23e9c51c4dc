import type { Snapshot } from '../../table/snapshot.js';
import type { WriterContext } from '../context.js';
import type { DeletionFiles } from '../deletion-files.js';
import type { ManifestUpdate } from '../manifest-update.js';
import type { CommitStats } from '../outcome.js';
import type { OwnedFiles } from '../owned-files.js';

/**
 * Works out what one operation changes in the latest version, for each attempt to commit it. It
 * remembers its slow work, so an attempt after a lost race costs only what that race changed.
 */
export interface Rebaser {
  /** Whether the operation changes no row whatever has been committed meanwhile, so that it cannot conflict. */
  readonly isEmpty?: boolean;
  /**
   * Does slow work on the last known version, before the commit enters the queue in which others would wait
   * for it.
   */
  prepare?(): Promise<void>;
  /**
   * Gives the changes to `latest`, which has met the preconditions. It is absent only if the operation may
   * create the table.
   */
  rebase(latest: Snapshot | undefined): Rebased | Promise<Rebased>;
  close?(): void;
}

/** The result of a rebase. Without an `update`, no new version is needed. */
export interface Rebased {
  readonly update?: ManifestUpdate;
  readonly stats?: Partial<CommitStats>;
}

/** The parts of a transaction that its rebaser uses. */
export interface RebaseTools {
  readonly context: WriterContext;
  readonly files: OwnedFiles;
  readonly deletions: DeletionFiles;
  readonly signal: AbortSignal | undefined;
  /** The commit also saves a checkpoint or the like, and so needs a version even without rows. */
  readonly savesMetadata: boolean;
}
