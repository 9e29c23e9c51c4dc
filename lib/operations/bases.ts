import { checkBases } from '../ingest/options.js';
import { type Base, type BaseRemoval, unusedBases } from '../table/bases.js';
import { checkOutsideDataset, portableBases } from '../table/target-bases.js';
import type { WriterContext } from '../transaction/context.js';
import type { ChangeOptions } from '../transaction/options.js';
import { commitChange } from '../transaction/transaction.js';
import { type WriteResult, writeResultOf } from './result.js';

export async function addBases(
  context: WriterContext,
  given: readonly Base[],
  options: ChangeOptions,
): Promise<WriteResult> {
  const checked = checkBases('writer.addBases', given);
  const bases = await portableBases(context, await context.table.latest(options.signal), checked);
  for (const base of bases) await checkOutsideDataset(context.table.store.uri, base);
  return writeResultOf(await commitChange(context, { kind: 'addBases', bases }, options));
}

/**
 * Removes the bases that the latest version has no file in, and gives their names, or the path of one without
 * a name.
 */
export async function removeUnusedBases(
  context: WriterContext,
  removal: BaseRemoval,
  { dryRun, message, signal }: Omit<ChangeOptions, 'expectedVersion'> & { readonly dryRun: boolean },
): Promise<string[]> {
  const before = dryRun
    ? await context.table.existing(signal)
    : (await commitChange(context, { kind: 'removeUnusedBases', removal }, { message, signal })).parent!;
  return unusedBases(before, removal.except).map(({ name, path }) => name || path || '');
}
