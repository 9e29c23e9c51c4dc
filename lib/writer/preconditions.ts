import { LanceError, show } from '../errors.js';
import { checkFeatures } from '../table/features.js';
import type { Snapshot } from '../table/snapshot.js';
import type { CommitOptions } from './options.js';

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
    const checkpoints = latest?.checkpoints ?? {};
    const stored = Object.hasOwn(checkpoints, checkpoint.name) ? checkpoints[checkpoint.name]! : null;
    if (stored === checkpoint.value) return false;
    if (checkpoint.after !== undefined && checkpoint.after !== stored) {
      const values = `is at ${show(stored)}, not ${show(checkpoint.after)}`;
      throw new LanceError(
        'CONFLICT',
        `Checkpoint ${show(checkpoint.name)} of ${uri} ${values}. Resume from the stored value.`,
      );
    }
  }
  if (latest && mode === 'create') {
    throw new LanceError(
      'ALREADY_EXISTS',
      `There is a dataset at ${uri} already. Use mode 'append' or 'overwrite' to change it.`,
    );
  }
  const version = latest?.version ?? 0;
  if (expectedVersion !== undefined && expectedVersion !== version) {
    throw new LanceError(
      'CONFLICT',
      `${uri} is at version ${version}, not at the expected ${expectedVersion}. Nothing was committed.`,
    );
  }
  if (latest) checkFeatures(latest, uri, mode === 'overwrite' ? 'change' : 'append');
  return true;
}
