import { aWholeNumber, checkValue } from '../options.js';
import { checkFeatures } from '../table/features.js';
import { fileNamesOf } from '../table/snapshot.js';
import type { WriterContext } from '../transaction/context.js';
import type { ChangeOptions } from '../transaction/options.js';
import { runTransaction, snapshotFor } from '../transaction/transaction.js';
import { caller, phrase } from '../wording.js';
import { checkFiles } from './check-files.js';
import { type WriteResult, writeResultOf } from './result.js';

export async function restoreVersion(
  context: WriterContext,
  version: number,
  options: ChangeOptions,
): Promise<WriteResult> {
  const { table } = context;
  checkValue(phrase`${caller('writer.restore')}version`, version, aWholeNumber(1));
  const latest = await snapshotFor(context, 'restore', options);
  const source = await table.numbered(version, options.signal);
  checkFeatures(source, table.store.uri, 'change', `restore version ${version} of`);
  const success = await runTransaction(context, latest, options, async (files) => {
    await files.holdVersion(source);
    const inUse = new Set(latest.fragments.flatMap(fileNamesOf));
    const returning = source.fragments.filter(
      (fragment) => !fileNamesOf(fragment).every((name) => inUse.has(name)),
    );
    await checkFiles(context, source, returning);
    return { kind: 'restore', source };
  });
  return writeResultOf(success);
}
