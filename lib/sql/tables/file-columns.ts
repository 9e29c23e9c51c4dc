// Matches the columns that a statement declares to those of files.
import { LanceError, show } from '../../errors.js';
import { suggest } from '../../options.js';
import { type Field, childrenOf } from '../../schema/index.js';
import type { AnyFileOptions, Detection } from '../../sources/index.js';
import { option, phrase } from '../../wording.js';
import { matchName } from '../catalog/catalog.js';

/**
 * The options that match a CSV file's cells to the table's columns: by name, or by position if the file has
 * no header or one with other names. `hasHeader` is undefined if the first row was only taken for a header.
 */
export function csvHeaderOptions(
  names: readonly string[],
  hasHeader: boolean | undefined,
  detected: Detection | undefined,
  partitionBy: readonly string[],
): AnyFileOptions {
  if (hasHeader === false) return { header: names };
  const found =
    detected?.schema.fields.map(({ name }) => name).filter((name) => !partitionBy.includes(name)) ?? names;
  if (names.every((name) => found.includes(name))) return {};
  const respelled = found.map((name) => matchName({ name, isExact: false }, names) ?? name);
  const skipRows = (detected!.files[0]!.skipRows ?? 0) + 1;
  const lacking = names.find((name) => !respelled.includes(name));
  if (lacking === undefined) return { header: respelled, skipRows };
  const isAllText = detected!.schema.fields.every(
    ({ name, type }) => !found.includes(name) || type.kind === 'string',
  );
  if (hasHeader === undefined && isAllText && !respelled.some((name) => names.includes(name))) {
    const problem = `The first row of ${detected!.files[0]!.file}, ${found.map(show).join(', ')}, names no column of the table, and may be a header or data.`;
    const remedy = [
      phrase`pass ${option('header', { value: true })} to skip it`,
      phrase`${option('header', { value: false })} to keep it as a row`,
    ];
    throw new LanceError('INVALID_VALUE', problem, { remedy });
  }
  const isRenamed =
    found.length === names.length &&
    names.every((name, index) => [-1, index].includes(respelled.indexOf(name)));
  if (isRenamed) return { header: names, skipRows };
  throw noColumn(lacking, found);
}

/** The declared columns under the names that the files have for them, which may differ in case. */
export function spelledAsIn(found: readonly Field[], declared: readonly Field[]): Field[] {
  const others = found
    .map(({ name }) => name)
    .filter((name) => !declared.some((field) => field.name === name));
  return declared.map((field) =>
    found.some(({ name }) => name === field.name)
      ? field
      : { ...field, name: matchName({ name: field.name, isExact: false }, others) ?? field.name },
  );
}

/**
 * Refuses files whose values would read as nulls: those that have one of the `wanted` columns or fields in another
 * case, and those that have none of them.
 */
export function checkSpellings(found: readonly Field[], wanted: readonly Field[]): void {
  checkCases(found, wanted, []);
  const names = found.map(({ name }) => name);
  if (names.length > 0 && !wanted.some(({ name }) => names.includes(name)))
    throw noColumn(wanted[0]!.name, names);
}

function checkCases(found: readonly Field[], wanted: readonly Field[], path: readonly string[]): void {
  const exact = new Map(wanted.map((field) => [field.name, field]));
  const alike = new Map(wanted.map(({ name }) => [name.toLowerCase(), name]));
  for (const { name, type } of found) {
    const [same, other] = [exact.get(name), alike.get(name.toLowerCase())];
    if (same) checkCases(childrenOf(type), childrenOf(same.type), [...path, name]);
    else if (other !== undefined)
      throw new LanceError(
        'SCHEMA_MISMATCH',
        `A file has ${show(name)} where the table has ${show(other)}.`,
        {
          path: [...path, other],
          remedy: 'declare it as the files spell it',
        },
      );
  }
}

function noColumn(name: string, found: readonly string[]): LanceError {
  return new LanceError(
    'SCHEMA_MISMATCH',
    `The files have no column ${show(name)}. ${suggest(name, found)}`,
    { path: [name] },
  );
}
