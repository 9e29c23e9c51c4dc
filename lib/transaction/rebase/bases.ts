import { type Base, type BaseRemoval, registerBases, withoutUnusedBases } from '../../table/bases.js';
import { ownerMarkFor } from '../../table/ownership.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { Table } from '../../table/table.js';
import type { Rebased } from './rebaser.js';

export async function rebaseAddBases(
  added: readonly Base[],
  latest: Snapshot,
  table: Table,
): Promise<Rebased> {
  const bases = registerBases(latest.bases, added);
  if (bases.every((base) => latest.bases.includes(base))) return {};
  // With the mark known from now on, even what the first write leaves in a crash can be freed.
  return {
    update: {
      recordedAs: 'updateBases',
      bases,
      ownerMarks: [await ownerMarkFor(latest, table)],
    },
  };
}

export function rebaseRemoveUnusedBases(
  removal: BaseRemoval,
  latest: Snapshot,
  { environment }: Table,
): Rebased {
  const bases = withoutUnusedBases(latest, environment.now(), removal);
  if (latest.bases.every((base) => bases.includes(base))) return {};
  // Lance has no operation for this. Only a project stops other clients' appends that aim at those bases.
  return { update: { recordedAs: 'project', bases, stopsStaleAppends: true } };
}
