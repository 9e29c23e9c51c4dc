// Reads `--type column=TYPE`, where a type is written as a call of `t`, with or without the `t.`.
import { InvalidArgumentError } from 'commander';
import { messageOf, show } from '../errors.js';
import { type DataType, t } from '../index.js';
import { suggest } from '../options.js';

const MAKERS = new Map(
  Object.entries(t).filter(([name]) => !['schema', 'struct', 'nullable'].includes(name)),
);
const TAKE_TYPES = new Set(['list', 'vector', 'map']);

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

function readType(tokens: string[]): DataType {
  const name = tokens.shift() ?? '';
  const make = MAKERS.get(name) as ((...parameters: unknown[]) => DataType) | undefined;
  if (!make) throw new Error(`There is no type ${show(name)}. ${suggest(name, [...MAKERS.keys()])}`);
  const parameters: unknown[] = [];
  const isNext = (token: string): boolean => tokens[0] === token && tokens.shift() === token;
  if (isNext('(') && !isNext(')')) {
    do {
      const isNumber = /^-?\d+$/.test(tokens[0] ?? '');
      const isKey = name === 'map' && parameters.length === 0;
      if (isNumber) parameters.push(Number(tokens.shift()));
      else if (TAKE_TYPES.has(name)) parameters.push(isKey ? readType(tokens) : t.nullable(readType(tokens)));
      else parameters.push(isNext('null') ? null : tokens.shift());
    } while (isNext(','));
    if (!isNext(')')) throw new Error('A bracket is not closed.');
  }
  return make(...parameters);
}
