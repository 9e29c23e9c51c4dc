// Tags versions, and brings one back.
import { aString, aWholeNumber, checkValue } from '../../options.js';
import { RESTORING_TAG } from '../../table/cleanup/sweep.js';
import { restore } from '../../table/edits.js';
import { checkFeatures } from '../../table/features.js';
import { aTagName, addTag, asNotCommitted, findTag, removeTag } from '../../table/refs.js';
import type { WriterContext } from '../context.js';
import type { ChangeOptions } from '../options.js';
import { type WriteResult, resultOf } from '../result.js';
import { begin, change } from './change.js';

export type TagOptions = Pick<ChangeOptions, 'signal'>;

export async function tag(
  { table }: WriterContext,
  name: string,
  version: number | undefined,
  { signal }: TagOptions,
): Promise<{ version: number }> {
  checkValue("writer.tag: a tag's name", name, aTagName);
  if (version !== undefined) checkValue('writer.tag: version', version, aWholeNumber(1));
  const snapshot = await (version === undefined ? table.existing(signal) : table.numbered(version, signal));
  await addTag(table, name, snapshot);
  return { version: snapshot.version };
}

export async function untag({ table }: WriterContext, name: string, { signal }: TagOptions): Promise<void> {
  checkValue("writer.untag: a tag's name", name, aString);
  await table.store.delete([(await findTag(table, name)).key], { signal });
}

export async function restoreVersion(
  { table }: WriterContext,
  version: number,
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue('writer.restore: version', version, aWholeNumber(1));
  await begin(table, 'restore', options);
  const old = await table.numbered(version, options.signal);
  checkFeatures(old, table.store.uri, 'change', `restore version ${version} of`);

  // Until the commit, nothing else keeps a cleanup from removing the old version's files.
  const hold = `${RESTORING_TAG}${table.environment.now()}-${table.environment.uuid()}`;
  try {
    await addTag(table, hold, old).catch(asNotCommitted);
    return resultOf(await change(table, 'restore', options, (latest) => restore(latest, old)));
  } finally {
    await removeTag(table, hold).catch(() => {});
  }
}
