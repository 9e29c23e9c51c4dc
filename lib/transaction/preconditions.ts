// What must hold of the latest version for an operation to go ahead. It is checked before any slow work,
// and again at each attempt to commit.
import { LanceError, show } from '../errors.js';
import { checkFeatures, checkRowsMayMove } from '../table/features.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import { type Table, noDataset } from '../table/table.js';
import { option, phrase } from '../wording.js';
import type { Operation } from './operation.js';
import type { Checkpoint, CommitOptions } from './options.js';

type Kind = Operation['kind'];

/** The verb phrase with which an error names each operation. */
const ACTIONS: Readonly<Record<Kind, string>> = {
  append: 'append to',
  create: 'create',
  overwrite: 'overwrite or change the schema of',
  upsert: 'upsert into',
  replace: 'replace rows of',
  update: 'update',
  delete: 'delete from',
  rewrite: 'compact',
  alterSchema: 'change the columns of',
  fill: 'fill columns of',
  reserveFragments: 'compact',
  addSegments: 'index',
  restateSegments: 'index',
  dropIndex: 'drop an index of',
  setMetadata: 'change the metadata of',
  addBases: 'change the bases of',
  removeUnusedBases: 'change the bases of',
  restore: 'restore',
  clone: 'clone',
  restateDeletions: 'clean up',
  fence: 'clean up',
};

const CREATING: readonly Kind[] = ['append', 'create', 'overwrite', 'upsert', 'replace', 'clone'];
const MOVING_ROWS: readonly Kind[] = ['upsert', 'replace', 'update', 'rewrite'];

/**
 * Whether `latest` has this checkpoint's value already, so that there is nothing to write. `CONFLICT`
 * if the stored value is not the one that the checkpoint is to follow.
 */
export function isDuplicate(table: Table, latest: Snapshot | undefined, checkpoint?: Checkpoint): boolean {
  if (!checkpoint) return false;
  const stored = latest?.manifest.tableMetadata[CHECKPOINT_PREFIX + checkpoint.name];
  return !checkpointAdvances(checkpoint, stored ?? null, table.store.uri);
}

/** Throws unless an operation of this kind may be applied to `latest`. */
export function checkPreconditions(
  table: Table,
  latest: Snapshot | undefined,
  kind: Kind,
  { expectedVersion }: Pick<CommitOptions, 'expectedVersion'> = {},
): void {
  const { uri } = table.store;
  if (!latest && !CREATING.includes(kind)) throw noDataset(table);
  if (latest && (kind === 'create' || kind === 'clone')) throw datasetExists(table, kind);
  const version = latest?.version ?? 0;
  if (expectedVersion !== undefined && expectedVersion !== version) {
    const message = `${uri} is at version ${version}, not at the expected ${expectedVersion}. Nothing was committed.`;
    throw new LanceError('CONFLICT', message);
  }
  if (!latest) return;
  if (MOVING_ROWS.includes(kind)) checkRowsMayMove(latest, uri, ACTIONS[kind]);
  else checkFeatures(latest, uri, kind === 'append' ? 'append' : 'change', ACTIONS[kind]);
}

/**
 * Whether a checkpoint has a new value: false if that equals `stored`. `CONFLICT` if its `after` is not
 * `stored`.
 */
export function checkpointAdvances(
  { name, value, after }: Checkpoint,
  stored: string | null,
  uri: string,
): boolean {
  if (stored === value) return false;
  if (after === undefined || after === stored) return true;
  throw new LanceError(
    'CONFLICT',
    `Checkpoint ${show(name)} of ${uri} is at ${show(stored)}, not ${show(after)}.`,
    { remedy: 'resume from the stored value' },
  );
}

export function datasetExists({ store }: Table, kind: 'create' | 'clone'): LanceError {
  const append = option('mode', { value: 'append', text: "mode 'append'" });
  const overwrite = option('mode', { value: 'overwrite', text: "'overwrite'" });
  const remedy =
    kind === 'create'
      ? phrase`use ${append} or ${overwrite} to change it`
      : 'clone to a location that is free';
  return new LanceError('ALREADY_EXISTS', `There is a dataset at ${store.uri} already.`, { remedy });
}
