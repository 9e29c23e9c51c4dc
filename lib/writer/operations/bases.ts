import { type Base, register, unusedBases } from '../../table/bases.js';
import * as edits from '../../table/edits.js';
import { claimsOf, markFor } from '../../table/ownership.js';
import { checkOutside } from '../../table/placement.js';
import type { WriterContext } from '../context.js';
import { type ChangeOptions, checkBases } from '../options.js';
import { type WriteResult, resultOf } from '../result.js';
import { change } from './change.js';

const ACTION = 'change the bases of';

export async function addBases(
  { table }: WriterContext,
  given: readonly Base[],
  options: ChangeOptions,
): Promise<WriteResult> {
  const added = checkBases('writer.addBases', given);
  for (const base of added) await checkOutside(table.store.uri, base);
  const version = await change(table, ACTION, options, (latest) => {
    const bases = register(latest.bases, added);
    if (bases.length === latest.bases.length) return undefined;
    const draft = edits.addBases(latest, bases);
    // With the mark known from now on, even what the first write leaves in a crash can be freed.
    const tableMetadata = {
      ...latest.manifest.tableMetadata,
      ...claimsOf([markFor(latest, table)], latest, table),
    };
    return { ...draft, changes: { ...draft.changes, tableMetadata } };
  });
  return resultOf(version);
}

/** Gives the name of each, or its path if it has none. */
export async function removeUnusedBases(
  { table }: WriterContext,
  options: ChangeOptions,
  dryRun: boolean,
): Promise<string[]> {
  let names: string[] = [];
  await change(table, ACTION, options, (latest) => {
    const unused = unusedBases(latest);
    names = unused.map(({ name, path }) => name || path || '');
    return unused.length > 0 && !dryRun ? edits.removeBases(latest, unused) : undefined;
  });
  return names;
}
