// Cuts the text of a condition into SQL's tokens.
import { show } from '../../errors.js';
import type { Phrase } from '../../wording.js';
import { UsageError } from '../flags.js';

export interface Token {
  /** A `word` is a keyword or a name without quotes, and a `name` is in quotes. */
  readonly kind: 'word' | 'name' | 'string' | 'number' | 'symbol' | 'end';
  /** The token's text, without its quotes. */
  readonly text: string;
  readonly place: Place;
}

/** Where a token begins. */
export interface Place {
  /** The flag whose value holds the token, such as `--where`. */
  readonly flag: string;
  /** The number of its first character in that value, from 1. */
  readonly character: number;
}

const PATTERNS = [
  ['space', /\s+/y],
  ['word', /[\p{L}_][\p{L}\p{M}\p{N}_$]*/uy],
  // A number takes the letters and points that follow it, so that `0x10` or `1.2.3` is refused whole.
  ['number', /\.?\d(?:[eE][+-]\d|[\p{L}\p{N}_.])*/uy],
  ['string', /'[^']*(?:''[^']*)*'(?!')/y],
  ['name', /"[^"]*(?:""[^"]*)*"(?!")|`[^`]*(?:``[^`]*)*`(?!`)/y],
  ['symbol', /[<>=!]+|--|[^]/uy],
] as const;

const NUMBER = /^(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** The tokens of `text`, of which the last is of the kind `end`. */
export function tokenize(text: string, flag: string): Token[] {
  const tokens: Token[] = [];
  let character = 1;
  for (let offset = 0; offset < text.length;) {
    const [kind, source] = matchAt(text, offset);
    const place = { flag, character };
    if (kind === 'number' && !NUMBER.test(source))
      throw refusalAt(place, `${show(source)} is not a number`, 'put text in single quotes');
    if (kind === 'symbol' && `'"\``.includes(source)) throw refusalAt(place, 'this quote is not closed');
    const isQuoted = kind === 'string' || kind === 'name';
    if (kind !== 'space') tokens.push({ kind, text: isQuoted ? unquoted(source) : source, place });
    offset += source.length;
    character += Array.from(source).length;
  }
  return [...tokens, { kind: 'end', text: '', place: { flag, character } }];
}

/** Whether `text` is a number as SQL writes one, with or without a sign. */
export function isNumber(text: string): boolean {
  return NUMBER.test(text.replace(/^[+-]/, ''));
}

/** The error for what stands at `place`. `problem` is a clause without a full stop. */
export function refusalAt({ flag, character }: Place, problem: string, remedy?: Phrase): UsageError {
  return new UsageError(`${flag}, character ${character}: ${problem}.`, { remedy, column: character });
}

function matchAt(text: string, offset: number): [(typeof PATTERNS)[number][0], string] {
  const [kind, pattern] = PATTERNS.find(([, candidate]) => {
    candidate.lastIndex = offset;
    return candidate.test(text);
  })!;
  return [kind, text.slice(offset, pattern.lastIndex)];
}

function unquoted(source: string): string {
  const quote = source[0]!;
  return source.slice(1, -1).replaceAll(quote + quote, quote);
}
