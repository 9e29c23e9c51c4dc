import { type Draft, commit } from '../../table/commit.js';
import { checkFeatures } from '../../table/features.js';
import type { Snapshot } from '../../table/snapshot.js';
import { type Table, noDataset } from '../../table/table.js';
import type { ChangeOptions } from '../options.js';
import { checkVersion } from '../preconditions.js';

/** The latest version, if an operation may begin on it. `action` names that in messages. */
export async function begin(table: Table, action: string, options: ChangeOptions): Promise<Snapshot> {
  return checked(table, await table.latest(options.signal), action, options);
}

/** Commits a change to a dataset that exists. Gives the version that it has afterwards. */
export function change(
  table: Table,
  action: string,
  options: ChangeOptions,
  propose: (latest: Snapshot) => Draft | undefined | Promise<Draft | undefined>,
): Promise<number> {
  return commit(table, async (latest) => propose(checked(table, latest, action, options)), options);
}

function checked(
  table: Table,
  latest: Snapshot | undefined,
  action: string,
  options: ChangeOptions,
): Snapshot {
  if (!latest) throw noDataset(table);
  checkVersion(latest, table.store.uri, options.expectedVersion);
  checkFeatures(latest, table.store.uri, 'change', action);
  return latest;
}
