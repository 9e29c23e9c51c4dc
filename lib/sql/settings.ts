// The settings of COPY and of tables over files, as DataFusion, DuckDB and this package spell them, and the
// option of the library that each one sets.
import { invalidArgument, show } from '../errors.js';
import type { ExportOptions } from '../export/index.js';
import type { IndexKind } from '../indices/index.js';
import { parseSize, suggest } from '../options.js';
import type { AnyFileOptions, FileFormat } from '../sources/index.js';
import type { Setting } from './engine.js';

export type CopyOptions = Omit<ExportOptions, 'format' | 'compression'> & {
  readonly format: string;
  readonly compression: string;
  readonly overwrite: boolean;
  readonly fileVersion: string;
};

type ExternalTableOptions = Omit<AnyFileOptions, 'format'> & {
  readonly format?: string;
  readonly compression?: string;
  readonly escapeFormulas?: boolean;
};

interface ValueParser {
  /** What a right value is, for the message about a wrong one. */
  readonly expected: string;
  /** Gives undefined for a wrong value. `text` is null where the setting stands without a value. */
  readonly parse: (text: string | null) => unknown;
}

/**
 * A statement's settings by name. A setting without an option is accepted and ignored. Where several set the same
 * option, messages name the first.
 */
type Settings<Options> = Readonly<
  Record<string, readonly [option: (keyof Options & string) | undefined, parser: ValueParser]>
>;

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
  ['xlsx', 'xlsx'],
  ['lance', 'lance'],
]);

const COMPRESSIONS = new Map([
  ['uncompressed', 'none'],
  ['lz4_raw', 'lz4'],
]);

/** DataFusion and DuckDB name the character that escapes a quote. */
const ESCAPES = new Map([
  ['"', 'double'],
  ['\\', 'backslash'],
]);

const aFlag: ValueParser = {
  expected: 'true or false',
  parse: (text) => BOOLEANS.get(text?.toLowerCase() ?? 'true'),
};
const aCount: ValueParser = {
  expected: 'a whole number',
  parse: (text) => (/^\d+$/.test(text ?? '') ? Number(text) : undefined),
};
const aSize: ValueParser = { expected: "a size, such as '100MB'", parse: (text) => parseSize(text ?? '') };
const aText = textAs((text) => text);
const aNullText = textAs((text) => [text]);
const aCharacter = textAs((text) => (text === '\\t' ? '\t' : text));

/** DataFusion requires a level, as in `zstd(3)`. The level is dropped, because our writers choose their own. */
const aCodec = textAs((text) => {
  const name = text.toLowerCase().replace(/\(\d+\)$/, '');
  return COMPRESSIONS.get(name) ?? name;
});

export const COPY_SETTINGS: Settings<CopyOptions> = {
  format: ['format', aText],
  compression: ['compression', aCodec],
  delimiter: ['delimiter', aCharacter],
  delim: ['delimiter', aCharacter],
  sep: ['delimiter', aCharacter],
  header: ['header', aFlag],
  has_header: ['header', aFlag],
  null_value: ['nullValue', aText],
  null: ['nullValue', aText],
  nullstr: ['nullValue', aText],
  timestamp_format: ['timestampFormat', aText],
  escape_formulas: ['escapeFormulas', aFlag],
  sheet: ['sheet', aText],
  row_group_size: ['rowGroupSize', aCount],
  max_row_group_size: ['rowGroupSize', aCount],
  max_rows_per_file: ['maxRowsPerFile', aCount],
  max_bytes_per_file: ['maxBytesPerFile', aSize],
  file_size_bytes: ['maxBytesPerFile', aSize],
  append: ['append', aFlag],
  overwrite: ['overwrite', aFlag],
  file_version: ['fileVersion', aText],
};

export const EXTERNAL_TABLE_SETTINGS: Settings<ExternalTableOptions> = {
  header: ['header', aFlag],
  has_header: ['header', aFlag],
  delimiter: ['delimiter', aCharacter],
  delim: ['delimiter', aCharacter],
  sep: ['delimiter', aCharacter],
  quote: ['quote', aText],
  escape: ['escape', textAs((text) => ESCAPES.get(text) ?? text)],
  null_value: ['nullValues', aNullText],
  null: ['nullValues', aNullText],
  nullstr: ['nullValues', aNullText],
  skip_rows: ['skipRows', aCount],
  skip: ['skipRows', aCount],
  truncated_rows: ['padRows', aFlag],
  null_padding: ['padRows', aFlag],
  hive_partitioning: ['partitions', aFlag],
  format: ['format', aText],
  trim: ['trim', aFlag],
  decimal_mark: ['decimalMark', aText],
  date_format: ['dateFormat', aText],
  time_zone: ['timeZone', aText],
  encoding: ['encoding', aText],
  at: ['at', aText],
  sheet: ['sheet', aText],
  // This applies to the files that INSERT adds. The compression of existing files is detected.
  compression: ['compression', textAs((text) => text.toLowerCase().replace('uncompressed', 'none'))],
  escape_formulas: ['escapeFormulas', aFlag],
  // Our CSV parser always allows line ends inside quoted values.
  newlines_in_values: [undefined, aFlag],
};

const aWord = textAs((text) => text.toLowerCase());

/** The settings of `CREATE INDEX … WITH`, for each kind. */
export const INDEX_SETTINGS: Readonly<Record<IndexKind, Settings<Record<string, unknown>>>> = {
  btree: {},
  bitmap: {},
  fullText: {
    positions: ['positions', aFlag],
    language: ['language', aWord],
    stem: ['stem', aFlag],
    remove_stop_words: ['removeStopWords', aFlag],
    tokenizer: ['tokenizer', aWord],
    ngram_length: ['ngramLength', aCount],
  },
  vector: { metric: ['metric', aWord], bits: ['bits', aCount], partitions: ['partitions', aCount] },
};

/**
 * Turns a statement's settings into options. A setting's name may be in any case, with or without underscores, and
 * with or without DataFusion's prefix `format.`.
 */
export function readSettings<Options>(
  verb: string,
  given: readonly Setting[],
  settings: Settings<Options>,
): Partial<Options> {
  const normalise = (name: string): string =>
    name
      .toLowerCase()
      .replace(/^format\./, '')
      .replaceAll('_', '');
  const known = new Map(Object.entries(settings).map(([name, setting]) => [normalise(name), setting]));
  const options: Record<string, unknown> = {};
  for (const [name, text] of given) {
    const [option, parser] = known.get(normalise(name)) ?? [];
    if (!parser)
      throw invalidArgument(
        `${verb} has no option ${show(name)}. ${suggest(name.replace(/^format\./i, ''), Object.keys(settings))}`,
      );
    const value = parser.parse(text);
    if (value === undefined)
      throw invalidArgument(`${verb}: ${name} must be ${parser.expected}, received ${show(text)}.`);
    if (option) options[option] = value;
  }
  return options as Partial<Options>;
}

/** The name of the setting that sets `option`, or undefined if the statement has no such setting. */
export function settingFor<Options>(
  option: string | undefined,
  settings: Settings<Options>,
): string | undefined {
  return option && Object.keys(settings).find((name) => settings[name]![0] === option);
}

/** The format that `STORED AS` or `FORMAT` names. */
export function formatOf(name: string): FileFormat | 'lance' {
  const format = FORMATS.get(name.toLowerCase());
  if (format) return format;
  throw invalidArgument(`There is no format ${show(name)}. ${suggest(name, [...FORMATS.keys()])}`);
}

function textAs(convert: (text: string) => unknown): ValueParser {
  return { expected: 'a string', parse: (text) => (text === null ? undefined : convert(text)) };
}
