import { invalidArgument, show } from '../../errors.js';
import {
  type Rule,
  type Rules,
  aBoolean,
  aFunction,
  aString,
  aWholeNumber,
  areStrings,
  oneOf,
} from '../../options.js';
import type { Schema } from '../../schema/types.js';
import { type StorageOptions, storageRules } from '../../storage/options.js';
import { FORMATS, type FileFormat } from './formats.js';

/** For files of any format. */
export interface FileOptions extends StorageOptions {
  /** Whether folders named `key=value` become columns. Default true. */
  readonly partitions?: boolean;
  /** Hears what was detected, once the last file has been read and before the commit. */
  readonly onDetect?: (detection: Detection) => unknown;
}

/** For text of any format. What is not given is detected. */
export interface TextOptions extends FileOptions {
  /** A name that browsers know, such as `'utf-16le'`, `'windows-1251'` or `'shift_jis'`. */
  readonly encoding?: string;
  /** Such as `'DD/MM/YYYY'`, `'M/D/YY'`, `'YYYYMMDD'` or `'%d/%m/%Y'`. A time of day may follow any date. */
  readonly dateFormat?: string;
}

/** For JSON. */
export interface JsonOptions extends TextOptions {
  /** The key of the array that holds the rows, such as `'features'` or `'data.items'`; `''` for the top level. */
  readonly at?: string;
}

/** For CSV. What is not given is detected. */
export interface CsvOptions extends TextOptions {
  /** One ASCII character. */
  readonly delimiter?: string;
  /** What encloses a cell that holds delimiters or line ends, or `''` if nothing does. */
  readonly quote?: '"' | "'" | '';
  /** Whether a record may lack cells at its end, which are then null. Default false. */
  readonly padRows?: boolean;
  /** Whether the first row names the columns; or their names, for a file that has no such row. */
  readonly header?: boolean | readonly string[];
  /** Lines above the table. */
  readonly skipRows?: number;
  /** Whether spaces around an unquoted cell are dropped. */
  readonly trim?: boolean;
  /** Cells that mean null in every column. They replace the usual null words. */
  readonly nullValues?: readonly string[];
  /** The other of the two may then group thousands. */
  readonly decimalMark?: '.' | ',';
}

/** For `from.file`. Each file takes the options that apply to its format. */
export interface AnyFileOptions extends CsvOptions, JsonOptions {
  /** By default, each file's content or name tells. */
  readonly format?: FileFormat;
}

/** How one file is written. Each key but `file` and `compression` is also an option. */
export interface DetectedFile {
  readonly file: string;
  readonly format: FileFormat;
  readonly compression?: 'gzip' | 'zstd';
  readonly encoding?: string;
  /** Absent from a table of one column. */
  readonly delimiter?: string;
  readonly quote?: string;
  readonly header?: boolean;
  readonly skipRows?: number;
  readonly trim?: boolean;
  readonly at?: string;
}

/** What was found out about the files of a source. */
export interface Detection {
  readonly schema: Schema;
  readonly files: readonly DetectedFile[];
  /** Present if it made a difference to some value. */
  readonly decimalMark?: '.' | ',';
  /** Present if the order of day and month made a difference to some value. */
  readonly dateFormat?: string;
  /** What a person should know: files and lines passed over, guesses, columns renamed, values that made a column text. */
  readonly notes: readonly string[];
}

export const aDelimiter: Rule = {
  expected: 'one ASCII character other than a quote or a line end',
  accepts: (value) => typeof value === 'string' && /^\p{ASCII}$/u.test(value) && !'"\r\n'.includes(value),
};

export const fileRules: Rules<FileOptions> = { ...storageRules, partitions: aBoolean, onDetect: aFunction };
export const textRules: Rules<TextOptions> = { ...fileRules, encoding: aString, dateFormat: aString };
export const jsonRules: Rules<JsonOptions> = { ...textRules, at: aString };

export const csvRules: Rules<CsvOptions> = {
  ...textRules,
  delimiter: aDelimiter,
  quote: oneOf('"', "'", ''),
  padRows: aBoolean,
  header: {
    expected: 'true, false or an array of names',
    accepts: (value) => typeof value === 'boolean' || (areStrings(value) && value.length > 0),
  },
  skipRows: aWholeNumber(0, 2 ** 31),
  trim: aBoolean,
  nullValues: { expected: 'an array of strings', accepts: areStrings },
  decimalMark: oneOf('.', ','),
};

export const anyFileRules: Rules<AnyFileOptions> = { ...csvRules, ...jsonRules, format: oneOf(...FORMATS) };

/** The options that the addon takes. */
export function readerOptions(options: AnyFileOptions): object {
  const { dateFormat } = options;
  const own = Object.entries({
    ...options,
    dateFormat: dateFormat === undefined ? undefined : parseDateFormat(dateFormat),
  });
  return structuredClone(
    Object.fromEntries(own.filter(([name, value]) => value !== undefined && !(name in fileRules))),
  );
}

const STRFTIME: Readonly<Record<string, string>> = {
  Y: 'YYYY',
  y: 'YY',
  m: 'MM',
  b: 'MMM',
  B: 'MMM',
  d: 'DD',
  e: 'DD',
  F: 'YYYY-MM-DD',
  D: 'MM/DD/YY',
};

/** All that a pattern needs to say is the order of its parts: their spellings are recognised. */
function parseDateFormat(pattern: string): object {
  const spelt = pattern.replaceAll(/%-?(.)/g, (_, letter: string) => STRFTIME[letter] ?? 'H').toUpperCase();
  const [, first = '', gap, second = '', last = ''] =
    /^(Y+|M+|D+)(\W*)(Y+|M+|D+)\W*(Y+|M+|D+)(?:$|[\s,T'])/.exec(spelt) ?? [];
  const order = [first, second, last].map((part) => part.charAt(0).toLowerCase()).join('');
  if (!['dmy', 'mdy', 'ymd'].includes(order)) {
    throw invalidArgument(
      `dateFormat must be a pattern such as 'DD/MM/YYYY', 'M/D/YY' or '%Y%m%d', received ${show(pattern)}.`,
    );
  }
  const year = order === 'ymd' ? first : last;
  return { order, hasShortYear: year.length <= 2, isCompact: gap === '' && year.length > 1 };
}
