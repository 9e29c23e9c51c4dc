// A struct that one call adds is null in the rows of other calls, and Lance cannot always store that.
import { LanceError, showPath } from '../errors.js';
import { type Field, childrenOf } from '../schema/types.js';
import { method, option, phrase } from '../wording.js';

/**
 * Throws `UNSUPPORTED` if a call has added a struct that cannot be stored, which would fail its whole group's
 * commit.
 */
export function checkNewStructs(
  before: readonly Field[],
  after: readonly Field[],
  fileVersion: string,
): void {
  if (before === after) return;
  const known = new Set(structsOf(before, []).map(({ path }) => JSON.stringify(path)));
  for (const { path, isEmpty } of structsOf(after, [])) {
    if (known.has(JSON.stringify(path)) || !(isEmpty || fileVersion === '2.0')) continue;
    const problem = isEmpty
      ? 'is an object without keys, so its type cannot be inferred'
      : 'would be a new struct, which file version 2.0 cannot store as null in other rows';
    const types = option('types', { text: 'the types option' });
    const remedy = [
      phrase`declare the column, as with ${method('addColumns')}`,
      phrase`give it a type such as ${method('t.json', 't.json()')} in ${types}`,
    ];
    throw new LanceError('UNSUPPORTED', `Column ${showPath(path)} ${problem}.`, { remedy, path });
  }
}

function structsOf(
  fields: readonly Field[],
  parent: readonly string[],
): { path: string[]; isEmpty: boolean }[] {
  return fields.flatMap(({ name, type }) => {
    const [path, children] = [[...parent, name], childrenOf(type)];
    const own = type.kind === 'struct' ? [{ path, isEmpty: children.length === 0 }] : [];
    return [...own, ...structsOf(children, path)];
  });
}
