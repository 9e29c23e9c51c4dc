// Checks the columns that the `key` option names against a schema.
import { type LanceError, invalidArgument, show, showPath } from '../errors.js';
import { suggest } from '../options.js';
import { option, phrase } from '../wording.js';
import { type Field, childrenOf, describeType } from './types.js';

/** Throws `INVALID_ARGUMENT` if `columns` lack a key column, or if its values cannot be compared. */
export function checkKey(key: readonly string[], columns: readonly Field[], optionName = 'key'): void {
  for (const name of key) {
    const type = columns.find((column) => column.name === name)?.type;
    if (!type)
      throw noKeyColumn(
        name,
        columns.map((column) => column.name),
        optionName,
      );
    if (childrenOf(type).length === 0 && !['struct', 'json', 'blob'].includes(type.kind)) continue;
    throw invalidArgument(
      phrase`${option(optionName)}: column ${showPath([name])} is ${describeType(type)}, but ${optionName === 'key' ? 'a key is made of' : 'rows are ordered by'} numbers, strings, bytes, booleans, dates and times.`,
      { path: [name] },
    );
  }
}

export function noKeyColumn(name: string, known: readonly string[], optionName = 'key'): LanceError {
  return invalidArgument(
    phrase`${option(optionName)}: there is no column ${show(name)}. ${suggest(name, known)}`,
    { path: [name] },
  );
}
