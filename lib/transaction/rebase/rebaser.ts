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
  /** The operation changes nothing whatever has landed, so it cannot conflict. */
  readonly isEmpty?: boolean;
  /** Does slow work on the last known version, before other commits of this process must wait for it. */
  prepare?(): Promise<void>;
  /** `latest` has met the operation's preconditions, so it is absent only for one that may create the table. */
  rebase(latest: Snapshot | undefined): Rebased | Promise<Rebased>;
  close?(): void;
}

/** Without an update, no version is needed. */
export interface Rebased {
  readonly update?: ManifestUpdate;
  readonly stats?: Partial<CommitStats>;
}

/** What a transaction lends to its rebaser. */
export interface RebaseTools {
  readonly context: WriterContext;
  readonly files: OwnedFiles;
  readonly deletions: DeletionFiles;
  readonly signal: AbortSignal | undefined;
  /** The commit also saves a checkpoint or the like, and so needs a version even without rows. */
  readonly savesMetadata: boolean;
}
