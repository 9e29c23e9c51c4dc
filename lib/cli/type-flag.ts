// Reads a type as `info` and DESCRIBE print it. A call of `t`, such as `t.timestamp('us', null)`, is read too.
import { InvalidArgumentError } from 'commander';
import { messageOf, show } from '../errors.js';
import { type DataType, type Field, t } from '../index.js';
import { parseJson } from '../json.js';
import { suggest } from '../options.js';

const TYPE_CONSTRUCTORS = new Map<string, unknown>([
  ...Object.entries(t).filter(([name]) => !['schema', 'struct', 'nullable'].includes(name)),
  ['bfloat16', () => ({ kind: 'bfloat16' })],
]);
/** The types whose parameters are types themselves. */
const NESTED_TYPES = new Set(['list', 'vector', 'map']);

/** Text in quotes, a zone such as `+05:30`, a word or a number, or any other character. */
const TOKEN = /"(?:[^"\\]|\\.)*"|'[^']*'|[+-]\d\d:\d\d|[^\s(),:'"]+|\S/g;

/** Parses `column=TYPE`, and adds it to the types of earlier uses of the flag. */
export function typeFlag(
  text: string,
  earlier: Readonly<Record<string, DataType>> = {},
): Record<string, DataType> {
  // A column's name may hold `=`, and so may the name of a struct's field.
  const [, column, type] = /^(.+?)=(\s*[\w.]+\s*\(.*\)\s*|[^=]*)$/s.exec(text) ?? [];
  if (!column)
    throw new InvalidArgumentError('Expected column=TYPE, such as zip=string or "price=decimal(9,2)".');
  return { ...earlier, [column]: parseType(type!) };
}

/** Parses a type. The items, values and fields inside it are nullable. */
export function parseType(text: string): DataType {
  const tokens = Array.from(text.match(TOKEN) ?? []);
  try {
    const type = readType(tokens);
    if (tokens.length > 0) throw new Error(`${show(tokens.join(''))} follows the type.`);
    return type;
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

/** A type as `--type` takes it, such as `json` for `t.json()`. Undefined if the flag cannot express the type. */
export function spellType(call: string): string | undefined {
  const names = Array.from(call.matchAll(/\bt\.(\w+)/g), ([, name]) => name!);
  if (!names.every((name) => TYPE_CONSTRUCTORS.has(name))) return undefined;
  return call.replaceAll(/\bt\.|\(\)/g, '');
}

/** Reads one type from the start of `tokens`, and removes the tokens that it has read. */
function readType(tokens: string[]): DataType {
  const name = readWord(tokens).replace(/^t\./, '');
  if (name === 'struct') return readStruct(tokens);
  const make = TYPE_CONSTRUCTORS.get(name) as ((...parameters: unknown[]) => DataType) | undefined;
  if (!make)
    throw new Error(
      `There is no type ${show(name)}. ${suggest(name, [...TYPE_CONSTRUCTORS.keys(), 'struct'])}`,
    );
  const parameters = readBracket(tokens, (index): unknown => {
    if (/^-?\d+$/.test(tokens[0] ?? '')) return Number(tokens.shift());
    if (!NESTED_TYPES.has(name)) return skip(tokens, 'null') ? null : readWord(tokens);
    const type = readType(tokens);
    return name === 'map' && index === 0 ? type : t.nullable(type);
  });
  return make(...parameters);
}

function readStruct(tokens: string[]): DataType {
  const expected = 'A struct lists its fields, as in struct(zip: string, "house number": int32).';
  if (tokens[0] !== '(') throw new Error(expected);
  const fields = readBracket(tokens, (): Field => {
    const name = readWord(tokens);
    if (!skip(tokens, ':')) throw new Error(expected);
    return { name, type: t.nullable(readType(tokens)) };
  });
  // Not by `t.struct`, whose object would reorder the fields that have numbers for names.
  return { kind: 'struct', fields };
}

/** Reads the items of a bracket, if one follows. */
function readBracket<Item>(tokens: string[], readItem: (index: number) => Item): Item[] {
  const items: Item[] = [];
  if (!skip(tokens, '(') || skip(tokens, ')')) return items;
  do items.push(readItem(items.length));
  while (skip(tokens, ','));
  if (!skip(tokens, ')')) throw new Error('A bracket is not closed.');
  return items;
}

function readWord(tokens: string[]): string {
  const token = tokens.shift() ?? '';
  return /^".*"$/s.test(token) ? (parseJson(token) as string) : token.replace(/^'(.*)'$/s, '$1');
}

function skip(tokens: string[], token: string): boolean {
  return tokens[0] === token && tokens.shift() === token;
}
