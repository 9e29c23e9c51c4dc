import { aString, aWholeNumber, checkValue } from '../options.js';
import { aTagName, addTag, findTag } from '../table/refs.js';
import type { WriterContext } from '../transaction/context.js';
import type { ChangeOptions } from '../transaction/options.js';
import { caller, phrase } from '../wording.js';

export type TagOptions = Pick<ChangeOptions, 'signal'>;

export async function tag(
  { table }: WriterContext,
  name: string,
  version: number | undefined,
  { signal }: TagOptions,
): Promise<{ version: number }> {
  checkValue(phrase`${caller('writer.tag')}a tag's name`, name, aTagName);
  if (version !== undefined) checkValue(phrase`${caller('writer.tag')}version`, version, aWholeNumber(1));
  const snapshot = await (version === undefined ? table.existing(signal) : table.numbered(version, signal));
  await addTag(table, name, snapshot);
  return { version: snapshot.version };
}

export async function untag({ table }: WriterContext, name: string, { signal }: TagOptions): Promise<void> {
  checkValue(phrase`${caller('writer.untag')}a tag's name`, name, aString);
  await table.store.delete([(await findTag(table, name)).key], { signal });
}
