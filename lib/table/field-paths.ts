// Finds and replaces fields at any depth of a stored schema.
import { LanceError, invalidArgument, show, showPath } from '../errors.js';
import { suggest } from '../options.js';
import { caller, phrase } from '../wording.js';
import { type StoredField, isLeaf } from './fields.js';

/**
 * The fields from a top-level column down to the one that `path` names. In a single string, dots separate the names.
 * The item of a list, and the entries and value of a map, need not be named on the way.
 */
export function fieldsOnPath(
  fields: readonly StoredField[],
  path: string | readonly string[],
  callerName: string,
): StoredField[] {
  const names = typeof path === 'string' ? path.split('.') : path;
  const chain: StoredField[] = [];
  for (const [depth, name] of names.entries()) {
    let known = depth === 0 ? fields : namedChildrenOf(chain);
    while (
      depth > 0 &&
      !known.some((field) => field.name === name) &&
      isCollection(chain.at(-1)!, chain.at(-2))
    ) {
      chain.push(known.at(-1)!);
      known = namedChildrenOf(chain);
    }
    const found = known.find((field) => field.name === name);
    if (!found) {
      const missing =
        depth === 0
          ? `there is no column ${show(name)}`
          : `${showPath(names.slice(0, depth))} has no field ${show(name)}`;
      throw invalidArgument(
        phrase`${caller(callerName)}${missing}. ${suggest(
          name,
          known.map((field) => field.name),
        )}`,
        { path: names.slice(0, depth + 1) },
      );
    }
    chain.push(found);
  }
  return chain;
}

/** Extends a chain through lists and maps, down to the first field that is neither. */
export function throughCollections(chain: readonly StoredField[]): StoredField[] {
  const longer = [...chain];
  while (isCollection(longer.at(-1)!, longer.at(-2))) longer.push(longer.at(-1)!.children.at(-1)!);
  return longer;
}

/** Whether the last field of a chain is a column, or a field of a struct, and so has a name of its user's choice. */
export function isNamedByUser(chain: readonly StoredField[]): boolean {
  return chain.length === 1 || !isCollection(chain.at(-2)!, chain.at(-3));
}

/** `fields` with the one that has this id replaced by `replacement`, or without one removed. */
export function withFieldReplaced(
  fields: readonly StoredField[],
  id: number,
  replacement?: StoredField,
): StoredField[] {
  return fields.flatMap((field) =>
    field.id === id
      ? (replacement ?? [])
      : { ...field, children: withFieldReplaced(field.children, id, replacement) },
  );
}

/** The names on a chain, as errors give them. */
export function pathOf(chain: readonly StoredField[]): string[] {
  return chain.filter((_, depth) => isNamedByUser(chain.slice(0, depth + 1))).map(({ name }) => name);
}

/** Whether a field is a list, a map, or a map's struct of entries. */
function isCollection(field: StoredField, parent: StoredField | undefined): boolean {
  return field.children.length > 0 && (field.logicalType !== 'struct' || parent?.logicalType === 'map');
}

function namedChildrenOf(chain: readonly StoredField[]): readonly StoredField[] {
  const field = chain.at(-1)!;
  if (field.children.length === 0 || !(isLeaf(field) || field.logicalType.startsWith('fixed_size_list')))
    return field.children;
  const path = pathOf(chain);
  throw new LanceError(
    'UNSUPPORTED',
    `${showPath(path)} is stored as one piece, so its fields cannot be changed one by one.`,
    { path },
  );
}
