// Reads the options of COPY and of CREATE EXTERNAL TABLE, as DataFusion, DuckDB and this package spell them.
import { invalidArgument, show } from '../errors.js';
import { parseSize, suggest } from '../options.js';
import type { FileFormat } from '../sources/files/formats.js';
import type { Setting } from './engine.js';

/** Gives the options that one setting stands for, or nothing if its value is wrong. */
export type Reader<Options> = readonly [
  expected: string,
  read: (value: string | null) => Partial<Options> | undefined,
];

const BOOLEANS = new Map([
  ['true', true],
  ['1', true],
  ['on', true],
  ['false', false],
  ['0', false],
  ['off', false],
]);

const FORMATS = new Map<string, FileFormat | 'lance'>([
  ['parquet', 'parquet'],
  ['csv', 'csv'],
  ['json', 'ndjson'],
  ['ndjson', 'ndjson'],
  ['jsonl', 'ndjson'],
  ['arrow', 'arrow'],
  ['avro', 'avro'],
  ['lance', 'lance'],
]);

/** Keys may be in any case, with or without underscores and DataFusion's `format.` before them. */
export function readSettings<Options>(
  verb: string,
  settings: readonly Setting[],
  readers: Readonly<Record<string, Reader<Options>>>,
): Partial<Options> {
  const plain = (key: string): string =>
    key
      .toLowerCase()
      .replace(/^format\./, '')
      .replaceAll('_', '');
  const known = new Map(Object.entries(readers).map(([key, reader]) => [plain(key), reader]));
  let options: Partial<Options> = {};
  for (const [key, value] of settings) {
    const [expected, read] = known.get(plain(key)) ?? [];
    if (!read)
      throw invalidArgument(
        `${verb} has no option ${show(key)}. ${suggest(key.replace(/^format\./i, ''), Object.keys(readers))}`,
      );
    const added = read(value);
    if (!added) throw invalidArgument(`${verb}: ${key} must be ${expected}, received ${show(value)}.`);
    options = { ...options, ...added };
  }
  return options;
}

export function aFlag<Options>(make: (isOn: boolean) => Partial<Options>): Reader<Options> {
  return reader('true or false', (value) => BOOLEANS.get(value?.toLowerCase() ?? 'true'), make);
}

export function aText<Options>(make: (text: string) => Partial<Options>): Reader<Options> {
  return reader('a string', (value) => value ?? undefined, make);
}

export function aCharacter<Options>(make: (character: string) => Partial<Options>): Reader<Options> {
  return aText((text) => make(text === '\\t' ? '\t' : text));
}

export function aCount<Options>(make: (count: number) => Partial<Options>): Reader<Options> {
  return reader('a whole number', (value) => (/^\d+$/.test(value ?? '') ? Number(value) : undefined), make);
}

export function aSize<Options>(make: (bytes: number) => Partial<Options>): Reader<Options> {
  return reader("a size, such as '100MB'", (value) => parseSize(value ?? ''), make);
}

export function formatOf(name: string): FileFormat | 'lance' {
  const format = FORMATS.get(name.toLowerCase());
  if (format) return format;
  throw invalidArgument(`There is no format ${show(name)}. ${suggest(name, [...FORMATS.keys()])}`);
}

function reader<Options, Value>(
  expected: string,
  parse: (value: string | null) => Value | undefined,
  make: (value: Value) => Partial<Options>,
): Reader<Options> {
  return [
    expected,
    (text) => {
      const value = parse(text);
      return value === undefined ? undefined : make(value);
    },
  ];
}
