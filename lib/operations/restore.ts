import { aWholeNumber, checkValue } from '../options.js';
import { checkFeatures } from '../table/features.js';
import type { WriterContext } from '../transaction/context.js';
import type { ChangeOptions } from '../transaction/options.js';
import { runTransaction, snapshotFor } from '../transaction/transaction.js';
import { caller, phrase } from '../wording.js';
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
    return { kind: 'restore', source };
  });
  return writeResultOf(success);
}
