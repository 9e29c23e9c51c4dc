import { LanceError, show } from '../errors.js';
import { checkFeatures, checkRowsMayMove } from '../table/features.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import type { Checkpoint, CommitOptions } from './options.js';

/**
 * Whether a write with these options should go ahead on `latest`: false if its checkpoint is stored
 * already. It is asked before any row is read, and again before each try to commit.
 */
export function mayWrite(
  latest: Snapshot | undefined,
  uri: string,
  { mode, expectedVersion, checkpoint }: CommitOptions,
): boolean {
  if (checkpoint) {
    const stored = latest?.manifest.tableMetadata[CHECKPOINT_PREFIX + checkpoint.name];
    if (!advances(checkpoint, stored ?? null, uri)) return false;
  }
  if (latest && mode === 'create') {
    throw new LanceError(
      'ALREADY_EXISTS',
      `There is a dataset at ${uri} already. Use mode 'append' or 'overwrite' to change it.`,
    );
  }
  checkVersion(latest, uri, expectedVersion);
  if (latest && mode === 'upsert') checkRowsMayMove(latest, uri, 'upsert into');
  else if (latest) checkFeatures(latest, uri, mode === 'overwrite' ? 'change' : 'append');
  return true;
}

/** Whether a checkpoint moves on from the `stored` value: false if it is that, `CONFLICT` if it follows another. */
export function advances({ name, value, after }: Checkpoint, stored: string | null, uri: string): boolean {
  if (stored === value) return false;
  if (after === undefined || after === stored) return true;
  throw new LanceError(
    'CONFLICT',
    `Checkpoint ${show(name)} of ${uri} is at ${show(stored)}, not ${show(after)}. Resume from the stored value.`,
  );
}

export function checkVersion(latest: Snapshot | undefined, uri: string, expected: number | undefined): void {
  const version = latest?.version ?? 0;
  if (expected === undefined || expected === version) return;
  throw new LanceError(
    'CONFLICT',
    `${uri} is at version ${version}, not at the expected ${expected}. Nothing was committed.`,
  );
}
