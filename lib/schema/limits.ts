import { LanceError, type Path, show, showPath } from '../errors.js';
import { method, option, phrase } from '../wording.js';
import { type DataType, childrenOf } from './types.js';

/** The most levels of nesting from a column down to its deepest value. A map counts twice. pyarrow stops at 64. */
export const MAX_DEPTH = 60;

/** The most levels of nesting inside one `json` value. */
export const MAX_JSON_DEPTH = 200;

/** The most bytes in one stored `json` value. JSONB has 28 bits for a length. */
export const MAX_JSON_BYTES = 2 ** 28 - 1;

/** The most columns in a schema, counting each struct field, list item, map key and map value inside them. */
export const MAX_FIELDS = 10_000;

/** The most bytes in one row, and so in any one value. V8's longest string is only a little longer. */
export const MAX_ROW_BYTES = 500_000_000;

/** The most values in an ordinary array that is given as a column. V8 has no longer array without holes. */
export const MAX_ARRAY_LENGTH = 2 ** 27;

/** The most shards that a dataset is cut into, and the most splits that files are cut into. */
export const MAX_PARTS = 1_000_000;

const RESERVED_NAMES = new Set([
  '_rowid',
  '_rowaddr',
  '_rowoffset',
  '_row_created_at_version',
  '_row_last_updated_at_version',
]);

export const TOO_DEEP = `is nested more than ${MAX_DEPTH} levels deep, or contains itself`;
export const TOO_LARGE = `makes its row larger than the limit of ${MAX_ROW_BYTES / 1e6} MB`;

export function tooManyFields(): LanceError {
  const types = phrase`${method('t.map', 't.map(...)')} or ${method('t.json', 't.json()')}`;
  return new LanceError('LIMIT_EXCEEDED', `There are more than ${MAX_FIELDS} columns and nested fields.`, {
    remedy: phrase`if an object's keys are data, such as ids, give its column the type ${types} in ${option('types', { text: 'the types option' })}`,
  });
}

export function tooDeep(path: Path): LanceError {
  return new LanceError('LIMIT_EXCEEDED', `The type of ${showPath(path)} ${TOO_DEEP}.`, { path });
}

/** A clause that says why Lance cannot have a field of this name; `undefined` if the name is allowed. */
export function problemWithName(name: string, isTopLevel: boolean): string | undefined {
  if (!name.isWellFormed()) return `the name ${show(name)} has a lone surrogate`;
  if (name.includes('\0')) return `the name ${show(name)} has a NUL character, which pylance cannot read`;
  if (!isTopLevel) return undefined;
  if (name === '') return 'Lance forbids a column with an empty name';
  if (/[.`]/.test(name)) return `Lance forbids a dot or a backtick in a column name, as in ${show(name)}`;
  return RESERVED_NAMES.has(name) ? `Lance reserves the column name ${show(name)}` : undefined;
}

/** Counts these fields and all that are nested in them. A vector's item is no field in Lance, and is not counted. */
export function countFields(types: readonly { readonly type: DataType }[]): number {
  const inside = (type: DataType): number => (type.kind === 'vector' ? 0 : countFields(childrenOf(type)));
  return types.reduce((count, { type }) => count + 1 + inside(type), 0);
}
