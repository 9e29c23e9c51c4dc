// Reads `--type column=TYPE`, where a type is written as a call of `t`, with or without the `t.`.
import { InvalidArgumentError } from 'commander';
import { messageOf, show } from '../errors.js';
import { type DataType, t } from '../index.js';
import { suggest } from '../options.js';

const TYPE_CONSTRUCTORS = new Map(
  Object.entries(t).filter(([name]) => !['schema', 'struct', 'nullable'].includes(name)),
);
/** The types whose parameters are types themselves. */
const NESTED_TYPES = new Set(['list', 'vector', 'map']);

/** Parses `column=TYPE`, and adds it to the types of earlier uses of the flag. */
export function typeFlag(
  text: string,
  earlier: Readonly<Record<string, DataType>> = {},
): Record<string, DataType> {
  const cut = text.lastIndexOf('=');
  if (cut <= 0)
    throw new InvalidArgumentError('Expected column=TYPE, such as zip=string or "price=decimal(9,2)".');
  const tokens =
    text
      .slice(cut + 1)
      .replaceAll(/\bt\.|['"\s]/g, '')
      .match(/[(),]|[^(),]+/g) ?? [];
  try {
    const type = readType(tokens);
    if (tokens.length > 0) throw new Error(`${show(tokens.join(''))} follows the type.`);
    return { ...earlier, [text.slice(0, cut)]: type };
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
  const name = tokens.shift() ?? '';
  const make = TYPE_CONSTRUCTORS.get(name) as ((...parameters: unknown[]) => DataType) | undefined;
  if (!make)
    throw new Error(`There is no type ${show(name)}. ${suggest(name, [...TYPE_CONSTRUCTORS.keys()])}`);
  const parameters: unknown[] = [];
  const skip = (token: string): boolean => tokens[0] === token && tokens.shift() === token;
  if (skip('(') && !skip(')')) {
    do {
      const isNumber = /^-?\d+$/.test(tokens[0] ?? '');
      const isKey = name === 'map' && parameters.length === 0;
      if (isNumber) parameters.push(Number(tokens.shift()));
      else if (NESTED_TYPES.has(name))
        parameters.push(isKey ? readType(tokens) : t.nullable(readType(tokens)));
      else parameters.push(skip('null') ? null : tokens.shift());
    } while (skip(','));
    if (!skip(')')) throw new Error('A bracket is not closed.');
  }
  return make(...parameters);
}
