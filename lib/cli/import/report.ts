// What `import` says about its input, and about what it did to the stored rows.
import type { Detection, WriteOptions, WriteResult } from '../../index.js';
import { kebabCase } from '../flags.js';
import { formatCount, print } from '../output.js';

/** How many files a dry run describes. An import prints twice as many notes at most. */
export const MAX_LISTED = 10;

/** What a write did besides adding rows, as in `, replacing 2 rows, deleting 1 row`. */
export function effectsOf(
  { rowsDeleted, rowsUpdated, rowsSkipped }: WriteResult,
  mode: WriteOptions['mode'],
): string {
  const replaced = mode === 'upsert' ? rowsUpdated : rowsDeleted;
  return Object.entries({ replacing: replaced, deleting: rowsDeleted - replaced, skipping: rowsSkipped })
    .filter(([, rows]) => rows > 0)
    .map(([verb, rows]) => `, ${verb} ${formatCount(rows, 'row')}`)
    .join('');
}

export function printDetection({ files, notes, decimalMark, dateFormat }: Detection): void {
  const describe = (found: object): string =>
    Object.entries(found)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => `${kebabCase(name)} ${JSON.stringify(value)}`)
      .join(', ');
  for (const { file, ...found } of files.slice(0, MAX_LISTED)) print(`${file}: ${describe(found)}`);
  if (files.length > MAX_LISTED) print(`and ${formatCount(files.length - MAX_LISTED, 'more file')}`);
  if (decimalMark ?? dateFormat) print(`Values: ${describe({ decimalMark, dateFormat })}`);
  for (const note of notes) print(`Note: ${note}`);
}
