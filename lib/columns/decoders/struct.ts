import type { ExportedArray } from '../../binding/addon.js';
import type { Field } from '../../schema/types.js';
import { compile, literal } from '../compile.js';
import { Decoder } from './decoder.js';

export type Row = Record<string, unknown>;
type RowMaker = (row: number) => Row;

/** V8 builds an object literal with more keys than this through its runtime, a key at a time. */
const MAX_LITERAL_FIELDS = 127;

/** The fewest rows for which it pays to generate the code that builds their objects. */
const MIN_GENERATED_ROWS = 16;

const literalMakers = new WeakMap<
  readonly Field[],
  ((children: readonly Decoder[]) => RowMaker) | undefined
>();
const blankMakers = new WeakMap<readonly Field[], () => Row>();

/** Decodes a struct as plain objects, which all have the same shape for V8. */
export class StructDecoder extends Decoder {
  readonly #make: RowMaker;

  constructor(array: ExportedArray, fields: readonly Field[], children: readonly Decoder[]) {
    super(array);
    const isWorthCode = array.length >= MIN_GENERATED_ROWS;
    if (isWorthCode && fields.length <= MAX_LITERAL_FIELDS && !literalMakers.has(fields))
      literalMakers.set(fields, generateLiteralMaker(fields));
    if (!literalMakers.get(fields) && !blankMakers.has(fields)) blankMakers.set(fields, blankMakerOf(fields));
    this.#make = literalMakers.get(fields)?.(children) ?? fillingMaker(fields, children, array.length);
  }

  at(row: number): Row {
    return this.#make(row);
  }
}

function generateLiteralMaker(
  fields: readonly Field[],
): ((children: readonly Decoder[]) => RowMaker) | undefined {
  // The kinds are in the code so that each call in it meets one class of decoder, even if the code is shared.
  const locals = fields.map(({ type }, index) => {
    return `const d${index} = children[${index}], v${index} = d${index}.validity, n${index} = d${index}.numbers; // ${type.kind}`;
  });
  const values = fields.map(({ name }, index) => {
    const value = `n${index} !== undefined ? n${index}[row] : d${index}.at(row)`;
    return `${keyOf(name)}: v${index} !== undefined && (v${index}[byte] & bit) === 0 ? null : ${value}`;
  });
  const body = `
    ${locals.join('\n')}
    return function makeRow(row) {
      const byte = row >> 3, bit = 1 << (row & 7);
      return { ${values.join(',\n')} };
    };`;
  return compile('children', body);
}

/** Gives a function that makes an object with a null for each field. */
function blankMakerOf(fields: readonly Field[]): () => Row {
  // Copying an object is twice as fast as evaluating a wide literal. Only an object that was made by a literal keeps
  // its fast shape at this width.
  const nulls = (): string => fields.map(({ name }) => `${keyOf(name)}: null`).join();
  const generated =
    fields.length > MAX_LITERAL_FIELDS &&
    compile<() => () => Row>('', `const blank = { ${nulls()} }; return () => ({ ...blank });`);
  if (generated) return generated();
  const blank = Object.fromEntries(fields.map(({ name }) => [name, null]));
  return () => ({ ...blank });
}

/** Makes rows from a blank object, and stores only the values that are present. */
function fillingMaker(fields: readonly Field[], children: readonly Decoder[], rows: number): RowMaker {
  const makeBlank = blankMakers.get(fields)!;
  const names = fields.map(({ name }) => name);
  const full = children.flatMap(({ validity }, index) => (validity ? [] : [index]));
  const { starts, present } = presentFields(children, rows);
  return (row) => {
    const object = makeBlank();
    for (const index of full) object[names[index]!] = children[index]!.at(row);
    for (let at = starts[row]!; at < starts[row + 1]!; at++) {
      const index = present[at]!;
      object[names[index]!] = children[index]!.at(row);
    }
    return object;
  };
}

/** Lists, row after row, which of the children that have nulls have a value. `starts` has each row's offset. */
function presentFields(
  children: readonly Decoder[],
  rows: number,
): { starts: Int32Array; present: Uint32Array } {
  const starts = new Int32Array(rows + 2);
  const validRows = children.map((child) => (child.validity ? child.validRows(rows) : new Uint32Array(0)));
  for (const valid of validRows) for (let at = 0; at < valid.length; at++) starts[valid[at]! + 2]!++;
  for (let row = 2; row < starts.length; row++) starts[row]! += starts[row - 1]!;
  const present = new Uint32Array(starts[rows + 1]!);
  validRows.forEach((valid, index) => {
    for (let at = 0; at < valid.length; at++) present[starts[valid[at]! + 1]!++] = index;
  });
  return { starts, present };
}

/** Only as a computed key is `__proto__` an ordinary property. */
function keyOf(name: string): string {
  return name === '__proto__' ? `[${literal(name)}]` : literal(name);
}
