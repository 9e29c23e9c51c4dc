// What the command prints. Data goes to stdout and all else to stderr.
import type { DataType, Schema } from '../index.js';
import { typeText } from '../schema/index.js';
import { drawTable } from './table.js';

const MAX_CELL = 48;

/** Control characters can rewrite a terminal's screen, and bidirectional marks can reorder what it shows. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/gu;

/** The text with a JSON escape for each character that a terminal would act on. */
export function escapeForTerminal(text: string): string {
  return text.replaceAll(UNSAFE, (character) => {
    const short = JSON.stringify(character).slice(1, -1);
    return short.length > 1 ? short : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

/** Prints a line of data to stdout. */
export function print(line: string): void {
  process.stdout.write(`${escapeForTerminal(line)}\n`);
}

/** Prints a line for the person at the shell, such as a summary or an error, to stderr. */
export function printStatus(line: string): void {
  process.stderr.write(`${escapeForTerminal(line)}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

/** Prints a table to stdout, no wider than the terminal. Long cells are wrapped, or with `maxCell` cut short. */
export function printTable(
  head: readonly string[],
  rows: readonly (readonly string[])[],
  maxCell?: number,
): void {
  const cells = [head, ...rows].map((row) => row.map(escapeForTerminal));
  const lines = drawTable(cells, { width: process.stdout.columns || Infinity, maxCell });
  process.stdout.write(`${lines.join('\n')}\n`);
}

/** Prints a table of a dataset's rows, in which long values are cut short. */
export function printRows(head: readonly string[], rows: readonly (readonly string[])[]): void {
  printTable(head, rows, MAX_CELL);
}

/** Prints a table with one line for each column and for each field of a struct. */
export function printSchema({ fields }: Schema): void {
  const lines = (name: string, type: DataType): string[][] => {
    const inner = type.kind === 'list' ? type.item : type;
    const prefix = inner === type ? `${name}.` : `${name}[].`;
    const children =
      inner.kind === 'struct' ? inner.fields.flatMap((field) => lines(prefix + field.name, field.type)) : [];
    return [[name, typeText(type), type.nullable ? 'yes' : 'no'], ...children];
  };
  printTable(
    ['column', 'type', 'nullable'],
    fields.flatMap(({ name, type }) => lines(name, type)),
  );
}

/** A count with its noun, such as `1 row` or `2,000 rows`. */
export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** A size in decimal units, such as `1.5 MB`. */
export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return power === 0
    ? formatCount(bytes, 'byte')
    : `${(bytes / 1000 ** power).toFixed(1)} ${' kMGT'[power]}B`;
}
