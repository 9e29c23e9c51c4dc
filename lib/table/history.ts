import { inParallel } from '../async/semaphore.js';
import { LanceError } from '../errors.js';
import { ifFound } from '../storage/object-store.js';
import type { Snapshot } from './snapshot.js';
import { type Table, noDataset } from './table.js';
import { MESSAGE_PROPERTY, operationOf, transactionOf } from './transaction-file.js';

/** One entry of a dataset's history. */
export interface VersionInfo {
  /** The version's number. Numbers rise with each commit. */
  readonly version: number;
  /** When the version was committed, by its writer's clock. */
  readonly at: Date;
  /** Lance's name for the operation that made the version, such as `'append'` or `'delete'`, or `'unknown'`. */
  readonly operation: string;
  /** The rows that the dataset has at this version. */
  readonly rows: number;
  /** The `message` that was given with the commit, if there was one. */
  readonly message?: string;
}

/** The versions that have not been cleaned up, the oldest first. */
export async function historyOf(table: Table): Promise<VersionInfo[]> {
  const history = await inParallel(
    await table.manifests(),
    table.manifestsAtOnce,
    async ({ version, naming }) => {
      const snapshot = await ifFound(table.read(version, naming));
      return snapshot ? [await describe(table, snapshot)] : [];
    },
  );
  return history.flat();
}

/** The version that was the latest at `time`. `NOT_FOUND` if there was none, or it has been cleaned up. */
export async function versionAsOf(table: Table, time: Date): Promise<Snapshot> {
  const manifests = await table.manifests();
  if (manifests.length === 0) throw noDataset(table);
  let before: Snapshot | undefined;
  let after: Snapshot | undefined;
  for (let low = 0, high = manifests.length; low < high;) {
    const middle = (low + high) >>> 1;
    const snapshot = await table.read(manifests[middle]!.version, manifests[middle]!.naming);
    if (snapshot.at.getTime() <= time.getTime()) [before, low] = [snapshot, middle + 1];
    else [after, high] = [snapshot, middle];
  }
  // If a cleanup has left a gap after `before`, a removed version may have been the latest at that time.
  if (before && (!after || after.version === before.version + 1 || Number(before.at) === Number(time)))
    return before;
  const reason =
    after!.version === 1 ? 'It did not exist yet' : 'The version of that time has been cleaned up';
  throw new LanceError(
    'NOT_FOUND',
    `${table.store.uri} has no version as of ${time.toJSON()}. ${reason}; the next is ${after!.version}, of ${after!.at.toJSON()}.`,
  );
}

/** Whether every version after `since` still exists up to `latest`, and none of them is a restore. */
export async function hasOnlyAdvanced(table: Table, since: number, latest: Snapshot): Promise<boolean> {
  const later = (await table.manifests()).filter(
    ({ version }) => version > since && version <= latest.version,
  );
  if (later.length !== latest.version - since) return false;
  const operations = await inParallel(later, table.manifestsAtOnce, async ({ version, naming }) => {
    const snapshot = await ifFound(table.read(version, naming));
    return snapshot && operationOf(table, snapshot);
  });
  return operations.every((operation) => operation !== undefined && operation !== 'restore');
}

async function describe(table: Table, snapshot: Snapshot): Promise<VersionInfo> {
  const { operation = 'unknown', transactionProperties } = (await transactionOf(table, snapshot)) ?? {};
  const message = transactionProperties?.[MESSAGE_PROPERTY];
  return {
    version: snapshot.version,
    at: snapshot.at,
    operation,
    rows: snapshot.stats.rows,
    ...(message !== undefined && { message }),
  };
}
