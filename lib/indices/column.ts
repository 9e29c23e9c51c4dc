// The column of an index, and which columns each kind of index takes.
import { LanceError, showPath } from '../errors.js';
import { type DataType, describeType, isFloat } from '../schema/types.js';
import { pathOf } from '../table/field-paths.js';
import { type StoredField, columnsOf, isLeaf } from '../table/fields.js';
import { type Phrase, type Term, method, option, phrase } from '../wording.js';
import type { IndexKind } from './options.js';

/** The fields from a top-level column down to the one that is indexed. */
export type FieldChain = readonly StoredField[];

const UNORDERED: readonly DataType['kind'][] = ['null', 'json', 'blob', 'vector', 'list', 'struct', 'map'];

const NEEDS: Readonly<Record<IndexKind, string>> = {
  btree: 'numbers, strings, bytes, booleans or times',
  bitmap: 'numbers, strings, bytes, booleans or times',
  fullText: 'strings, or lists of strings',
  vector: 'vectors of floats',
};

/** The chain to the field with this id; `undefined` if there is none. */
export function chainTo(fields: readonly StoredField[], id: number | undefined): FieldChain | undefined {
  for (const field of fields) {
    const below = field.id === id ? [] : chainTo(field.children, id);
    if (below) return [field, ...below];
  }
  return undefined;
}

export function typeAt(chain: FieldChain): DataType {
  return columnsOf([chain.at(-1)!])[0]!.type;
}

/** The top-level column, with nothing in it but the indexed field. */
export function prunedColumn(chain: FieldChain): StoredField {
  return chain.reduceRight((child, parent) => ({ ...parent, children: [child] }));
}

/** The error for an index of this kind on this field; `undefined` if we can build one. */
export function whyNotIndexable(kind: IndexKind, chain: FieldChain): LanceError | undefined {
  const [path, type, field] = [pathOf(chain), typeAt(chain), chain.at(-1)!];
  const refusal = (problem: string, remedy?: Phrase): LanceError =>
    new LanceError('SCHEMA_MISMATCH', `Cannot index ${showPath(path)}: ${problem}.`, { path, remedy });
  const cast = (type: string): Term => ({
    ...method(
      'alterColumn',
      `alterColumn(${JSON.stringify(path.length > 1 ? path : path[0])}, { type: ${type} })`,
    ),
    value: { column: path.join('.'), type },
  });

  if (chain.slice(0, -1).some((parent) => parent.logicalType !== 'struct' || isLeaf(parent)))
    return refusal('it lies inside a list, a map or a packed struct');
  if ([field, ...field.children].some(({ logicalType }) => logicalType.startsWith('dict:')))
    return refusal(
      'it has a dictionary type',
      phrase`give it the type of its values with ${method('alterColumn')}`,
    );
  if (fits(kind, type)) return undefined;
  const problem = `it is ${describeType(type)}, and a ${kind} index needs ${NEEDS[kind]}`;
  const hasNumbers = 'item' in type && /^u?int|float/.test(type.item.kind);
  if (kind === 'vector' && hasNumbers) {
    const size = type.kind === 'vector' ? type.size : '<the length of each list>';
    return refusal(problem, phrase`make it a vector of floats first, with ${cast(`t.vector(${size})`)}`);
  }
  const better = (['btree', 'fullText', 'vector'] as const).find((other) => fits(other, type));
  return refusal(problem, better && phrase`use ${option('kind', { value: better })}`);
}

function fits(kind: IndexKind, type: DataType): boolean {
  if (kind === 'vector') return type.kind === 'vector' && type.size > 0 && isFloat(type.item);
  if (kind === 'fullText') return (type.kind === 'list' ? type.item : type).kind === 'string';
  return !UNORDERED.includes(type.kind);
}
