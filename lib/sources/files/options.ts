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
import { isZone } from '../../schema/check.js';
import type { Schema } from '../../schema/types.js';
import { type StorageOptions, storageRules } from '../../storage/options.js';
import { option, phrase } from '../../wording.js';
import { FORMATS, type FileFormat } from './formats.js';

/** Options for reading files of any format. */
export interface FileOptions extends StorageOptions {
  /** Whether folders named `key=value` become columns. Default true. */
  readonly partitions?: boolean | undefined;
  /**
   * Called with what was detected, after the last file has been read and before the commit. It may throw to fail
   * the write.
   */
  readonly onDetect?: ((detection: Detection) => unknown) | undefined;
}

/** Options for reading CSV, JSON and NDJSON. */
export interface TextOptions extends FileOptions {
  /**
   * The text's encoding, by a name that browsers know, such as `'windows-1252'` or `'shift_jis'`. A byte-order
   * mark outranks it. Default: UTF-8.
   */
  readonly encoding?: string | undefined;
  /**
   * The pattern of dates, such as `'DD/MM/YYYY'`, `'M/D/YY'`, `'YYYYMMDD'` or `'%d/%m/%Y'`. A time of day may
   * follow any date. Default: detected.
   */
  readonly dateFormat?: string | undefined;
  /**
   * The zone of times that have no offset, such as `'Europe/Paris'` or `'+05:30'`. They are then stored as
   * instants, and one that a change of the clocks repeats or skips is a bad row. Default: they stay local times.
   */
  readonly timeZone?: string | undefined;
}

/** Options of `from.json`. */
export interface JsonOptions extends TextOptions {
  /**
   * The key of the array that holds the rows, such as `'features'` or `'data.items'`, or `''` for the top level.
   * Default: detected.
   */
  readonly at?: string | undefined;
}

/** Options of `from.csv`. */
export interface CsvOptions extends TextOptions {
  /** The ASCII character between cells. Default: detected among comma, semicolon, tab and `|`. */
  readonly delimiter?: string | undefined;
  /**
   * The character around a cell that holds delimiters or line ends, or `''` if cells are never quoted. Default:
   * detected.
   */
  readonly quote?: '"' | "'" | '' | undefined;
  /**
   * How a cell holds special characters: `'double'` for `""` inside quotes, `'backslash'` for `\"` inside quotes,
   * or `'text'` for the text dumps of PostgreSQL and MySQL. Default: `'double'`, but a file that may have one of
   * the others is refused.
   */
  readonly escape?: 'double' | 'backslash' | 'text' | undefined;
  /** Whether a record may lack cells at its end, which are then null. Default false. */
  readonly padRows?: boolean | undefined;
  /** Whether the first row names the columns; or the names, for a file that has no such row. Default: detected. */
  readonly header?: boolean | readonly string[] | undefined;
  /** The number of lines above the table to skip, such as titles and comments. Default: detected. */
  readonly skipRows?: number | undefined;
  /**
   * Whether spaces around an unquoted cell are dropped. Default: true if a space follows every delimiter of the
   * first row.
   */
  readonly trim?: boolean | undefined;
  /** The cells that mean null in every column. They replace the default words for null, such as `NULL`. */
  readonly nullValues?: readonly string[] | undefined;
  /** The character before a number's fraction. The other of the two may then group thousands. Default: detected. */
  readonly decimalMark?: '.' | ',' | undefined;
}

/** Options of `from.xlsx`. Those for values apply to cells that hold text. */
export interface WorkbookOptions
  extends
    Omit<TextOptions, 'encoding'>,
    Pick<CsvOptions, 'header' | 'skipRows' | 'nullValues' | 'decimalMark'> {
  /** The name of the sheet to read, in any case. Default: the only visible sheet that holds a table. */
  readonly sheet?: string | undefined;
}

/** Options of `from.file`. Each file takes those that apply to its format. */
export interface AnyFileOptions extends CsvOptions, JsonOptions, WorkbookOptions {
  /** The format of all the files. Default: detected from each file's content or name. */
  readonly format?: FileFormat | undefined;
}

/**
 * The format that was detected for one file. Each key but `file` and `compression` is also an option of
 * `from.file`.
 */
export interface DetectedFile {
  /** The file's path or URL, or a label such as `<stream>`. */
  readonly file: string;
  /** The file's format, such as `'csv'`. */
  readonly format: FileFormat;
  /** The compression around the whole file. Absent if there is none. */
  readonly compression?: 'gzip' | 'zstd';
  /** The encoding of a text file, such as `'utf-8'`. */
  readonly encoding?: string;
  /** The character between the cells of a CSV file. Absent if the table has one column. */
  readonly delimiter?: string;
  /** The character around the quoted cells of a CSV file, or `''` if cells are never quoted. */
  readonly quote?: string;
  /** Whether the first row of a CSV file or a sheet names the columns. */
  readonly header?: boolean;
  /** The number of lines that were skipped above the table of a CSV file or a sheet. */
  readonly skipRows?: number;
  /** Whether spaces around the unquoted cells of a CSV file are dropped. */
  readonly trim?: boolean;
  /** The key of the array that holds the rows of a JSON file. */
  readonly at?: string;
  /** The sheet that was read of a workbook. */
  readonly sheet?: string;
}

/** What was detected about the files of a source, as `inspect` and `onDetect` give it. */
export interface Detection {
  /** The columns of all the files together. */
  readonly schema: Schema;
  /** The format of each file, in the order of reading. */
  readonly files: readonly DetectedFile[];
  /** The decimal mark that numbers were read with. Present only if it made a difference to some value. */
  readonly decimalMark?: '.' | ',';
  /**
   * The pattern that dates were read with. Present only if the order of day and month made a difference to some
   * value.
   */
  readonly dateFormat?: string;
  /**
   * Sentences for a person to check: skipped files and lines, guesses, renamed columns, and values that made a
   * column text.
   */
  readonly notes: readonly string[];
}

export const aDelimiter: Rule = {
  expected: 'one ASCII character other than a quote or a line end',
  accepts: (value) => typeof value === 'string' && /^\p{ASCII}$/u.test(value) && !'"\r\n'.includes(value),
};

const aTimeZone: Rule = {
  expected: "a zone such as 'UTC', 'Europe/Paris' or '+05:30'",
  accepts: (value) => typeof value === 'string' && isZone(value),
};

export const fileRules: Rules<FileOptions> = { ...storageRules, partitions: aBoolean, onDetect: aFunction };
export const textRules: Rules<TextOptions> = {
  ...fileRules,
  encoding: aString,
  dateFormat: aString,
  timeZone: aTimeZone,
};
export const jsonRules: Rules<JsonOptions> = { ...textRules, at: aString };

export const csvRules: Rules<CsvOptions> = {
  ...textRules,
  delimiter: aDelimiter,
  quote: oneOf('"', "'", ''),
  escape: oneOf('double', 'backslash', 'text'),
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

const { encoding: _, ...cellTextRules } = textRules;
const { header, skipRows, nullValues, decimalMark } = csvRules;
export const workbookRules: Rules<WorkbookOptions> = {
  ...cellTextRules,
  header,
  skipRows,
  nullValues,
  decimalMark,
  sheet: aString,
};

export const anyFileRules: Rules<AnyFileOptions> = {
  ...csvRules,
  ...jsonRules,
  ...workbookRules,
  format: oneOf(...FORMATS),
};

/** The options that the addon's parsers take: those of the format, without the ones that TypeScript handles. */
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

/**
 * Reduces a pattern to the order of day, month and year, the length of the year, and whether separators are
 * absent. The parser recognises the rest, such as names of months, by itself.
 */
function parseDateFormat(pattern: string): object {
  const spelt = pattern.replaceAll(/%-?(.)/g, (_, letter: string) => STRFTIME[letter] ?? 'H').toUpperCase();
  const [, first = '', gap, second = '', last = ''] =
    /^(Y+|M+|D+)(\W*)(Y+|M+|D+)\W*(Y+|M+|D+)(?:$|[\s,T'])/.exec(spelt) ?? [];
  const order = [first, second, last].map((part) => part.charAt(0).toLowerCase()).join('');
  if (!['dmy', 'mdy', 'ymd'].includes(order)) {
    throw invalidArgument(
      phrase`${option('dateFormat')} must be a pattern such as 'DD/MM/YYYY', 'M/D/YY' or '%Y%m%d', received ${show(pattern)}.`,
    );
  }
  const year = order === 'ymd' ? first : last;
  return { order, hasShortYear: year.length <= 2, isCompact: gap === '' && year.length > 1 };
}
