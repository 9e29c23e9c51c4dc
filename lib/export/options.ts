import { randomUUID } from 'node:crypto';
import { invalidArgument, show } from '../errors.js';
import {
  type Rules,
  aBoolean,
  aFunction,
  aLimit,
  aSignal,
  aString,
  aWholeNumber,
  areStrings,
  checkValue,
  oneOf,
  suggest,
} from '../options.js';
import { type Field, childrenOf } from '../schema/types.js';
import { parseFileName } from '../sources/files/formats.js';
import { aDelimiter } from '../sources/files/options.js';
import type { Progress } from '../sources/source.js';
import { type StorageOptions, storageRules } from '../storage/options.js';
import { caller, option, phrase } from '../wording.js';

/** A file format that a scan can be exported to. */
export type ExportFormat = keyof typeof COMPRESSIONS;

/** Options of `Scan.toFile`. Without storage options, those of the dataset apply. */
export interface ExportOptions extends StorageOptions {
  /** The format of the files. Default: the format that the file's extension names, and Parquet for a folder. */
  readonly format?: ExportFormat | undefined;
  /** The columns whose values name `key=value` folders, and are left out of the files. Default: none. */
  readonly partitionBy?: readonly string[] | undefined;
  /** The most rows in one file. Setting it makes the target a folder of numbered files. Default: no limit. */
  readonly maxRowsPerFile?: number | undefined;
  /**
   * The size at about which a file is closed. Setting it makes the target a folder of numbered files. Default: no
   * limit.
   */
  readonly maxBytesPerFile?: number | undefined;
  /** Whether to add files to a folder that holds some already. The existing files are kept. Default false. */
  readonly append?: boolean | undefined;
  /**
   * The codec. Default `'zstd'` for Parquet, gzip or zstd for text whose name ends in `.gz` or `.zst`, and else
   * `'none'`.
   */
  readonly compression?: (typeof COMPRESSIONS)[ExportFormat][number] | undefined;
  /** The most rows in a row group of Parquet. Default 1,048,576. */
  readonly rowGroupSize?: number | undefined;
  /** The character between the cells of CSV. Default a comma, and a tab for a name that ends in `.tsv`. */
  readonly delimiter?: string | undefined;
  /** Whether CSV or a workbook starts with the columns' names. Default true. */
  readonly header?: boolean | undefined;
  /** How CSV spells null. Default an empty cell. */
  readonly nullValue?: string | undefined;
  /**
   * What CSV does with text that a spreadsheet would run as a formula: `true` puts `'` before it, and `false` writes
   * it as it is. By default the export fails with `INVALID_VALUE`.
   */
  readonly escapeFormulas?: boolean | undefined;
  /** The name of a workbook's sheet. Default `'Sheet1'`. */
  readonly sheet?: string | undefined;
  /** A `strftime` pattern, such as `'%Y-%m-%d %H:%M:%S'`, for CSV and NDJSON. Times are in UTC. Default ISO 8601. */
  readonly timestampFormat?: string | undefined;
  /** Called after each batch with the rows and bytes so far. A promise that it returns is awaited. */
  readonly onProgress?: ((progress: Progress) => unknown) | undefined;
  /** Stops the export, which then rejects with the signal's reason and leaves no files. */
  readonly signal?: AbortSignal | undefined;
}

/** The codecs of each format that can be exported. The first of each list is that format's default. */
const COMPRESSIONS = {
  parquet: ['zstd', 'snappy', 'gzip', 'lz4', 'none'],
  csv: ['none', 'gzip', 'zstd'],
  ndjson: ['none', 'gzip', 'zstd'],
  arrow: ['none', 'lz4', 'zstd'],
  avro: ['none'],
  xlsx: ['none'],
} as const;

const TO_FILE = caller('toFile');

export const EXPORT_FORMATS: readonly string[] = Object.keys(COMPRESSIONS);

/** The options that apply to only some formats, with those formats. */
const FORMATS_OF_OPTIONS: Readonly<Record<string, readonly ExportFormat[]>> = {
  rowGroupSize: ['parquet'],
  delimiter: ['csv'],
  header: ['csv', 'xlsx'],
  sheet: ['xlsx'],
  nullValue: ['csv'],
  escapeFormulas: ['csv'],
  timestampFormat: ['csv', 'ndjson'],
};

export const exportRules: Rules<ExportOptions> = {
  ...storageRules,
  format: oneOf(...EXPORT_FORMATS),
  partitionBy: { expected: 'an array of names', accepts: areStrings },
  maxRowsPerFile: aLimit(1),
  maxBytesPerFile: aLimit(1),
  append: aBoolean,
  compression: aString,
  rowGroupSize: aWholeNumber(1, 2 ** 31),
  delimiter: aDelimiter,
  header: aBoolean,
  nullValue: aString,
  escapeFormulas: aBoolean,
  sheet: aString,
  timestampFormat: aString,
  onProgress: aFunction,
  signal: aSignal,
};

/** Whether these options ask for a folder of files. */
export function wantsFolder({
  partitionBy = [],
  maxRowsPerFile,
  maxBytesPerFile,
  append,
}: ExportOptions): boolean {
  return (
    partitionBy.length > 0 || maxRowsPerFile !== undefined || maxBytesPerFile !== undefined || append === true
  );
}

/**
 * Checks the options against each other, fills in their defaults, and gives the settings that the addon takes.
 * `options` have passed {@link exportRules}, and `name` is that of the file or folder.
 */
export function exportSettings(
  options: ExportOptions,
  fields: readonly Field[],
  name: string,
  isFolder: boolean,
): object {
  const named = parseFileName(name);
  const format = options.format ?? named.format ?? (isFolder ? 'parquet' : undefined);
  if (
    format === undefined ||
    format === 'json' ||
    (!isFolder && named.extension === 'xlsm' && !options.format)
  ) {
    throw invalidArgument(phrase`${TO_FILE}${show(name)} is not named as a format that can be written.`, {
      remedy: [
        phrase`set ${option('format', { text: 'the option format' })} to ${exportRules.format.expected}`,
        'end the name of a folder with /',
      ],
    });
  }
  for (const [key, formats] of Object.entries(FORMATS_OF_OPTIONS)) {
    if (options[key as keyof ExportOptions] !== undefined && !formats.includes(format))
      throw invalidArgument(
        phrase`${TO_FILE}${option(key)} is an option of ${formats.join(' and ')}, not of ${format}.`,
      );
  }
  if (format === 'xlsx' && (options.maxBytesPerFile ?? Infinity) !== Infinity)
    throw invalidArgument(
      phrase`${TO_FILE}a workbook has no size until it is whole, so ${option('maxBytesPerFile')} cannot apply.`,
      {
        remedy: phrase`use ${option('maxRowsPerFile')}`,
      },
    );
  const isText = format === 'csv' || format === 'ndjson';
  const compression = options.compression ?? named.compression ?? COMPRESSIONS[format][0];
  checkValue(
    phrase`${TO_FILE}${option('compression')} for ${format}`,
    compression,
    oneOf(...COMPRESSIONS[format]),
  );

  if (isText && named.compression && named.compression !== compression)
    throw invalidArgument(
      phrase`${TO_FILE}${show(name)} is named as ${named.compression}, but ${option('compression')} is '${compression}'.`,
    );

  const { partitionBy = [], header = true, nullValue = '', escapeFormulas, sheet, timestampFormat } = options;
  const { delimiter = named.extension === 'tsv' ? '\t' : ',', rowGroupSize = 1 << 20 } = options;
  if ([delimiter, '"', '\r', '\n'].some((character) => nullValue.includes(character)))
    throw invalidArgument(
      phrase`${TO_FILE}${option('nullValue')} cannot hold the delimiter, a quote or a line end, as ${show(nullValue)} does.`,
    );
  checkPartitions(partitionBy, fields);

  const suffix = isText ? { gzip: '.gz', zstd: '.zst' }[compression as string] : undefined;
  const ending = `-${randomUUID().slice(0, 8)}.${format}${suffix ?? ''}`;
  const limit = (value = Infinity): number | undefined => (value === Infinity ? undefined : value);
  return {
    format,
    fields,
    name: isFolder ? ['part-', ending] : [name, null],
    partitionBy,
    maxRowsPerFile: limit(options.maxRowsPerFile),
    maxBytesPerFile: limit(options.maxBytesPerFile),
    compression,
    rowGroupSize,
    delimiter,
    header,
    nullValue,
    escapeFormulas,
    sheet,
    timestampFormat,
  };
}

function checkPartitions(names: readonly string[], fields: readonly Field[]): void {
  for (const [index, name] of names.entries()) {
    const type = fields.find((field) => field.name === name)?.type;
    const refuse = (problem: string): Error =>
      invalidArgument(phrase`${TO_FILE}${option('partitionBy')} names ${show(name)}${problem}`, {
        path: [name],
      });
    if (!type)
      throw refuse(
        `, which the scan lacks. ${suggest(
          name,
          fields.map((field) => field.name),
        )}`,
      );
    if (childrenOf(type).length > 0 || type.kind === 'json')
      throw refuse(`, but a ${type.kind} cannot name a folder.`);
    if (names.indexOf(name) < index) throw refuse(' twice.');
  }
  if (names.length === fields.length)
    throw invalidArgument(phrase`${TO_FILE}no column is left for the files to hold.`, {
      option: 'partitionBy',
    });
}
