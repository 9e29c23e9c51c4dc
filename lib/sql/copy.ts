// COPY … TO, through the writers of `Scan.toFile` and of `write`.
import { LanceError, invalidArgument } from '../errors.js';
import type { ExportOptions } from '../export/options.js';
import { toFile } from '../export/to-file.js';
import { type WriterOptions, writerRules } from '../ingest/options.js';
import type { ReadPlan } from '../operations/scan/plan.js';
import { checkValue } from '../options.js';
import { Scan } from '../reader/scan.js';
import { readName } from '../sources/files/formats.js';
import type { StorageOptions } from '../storage/options.js';
import { openTable } from '../table/open.js';
import type { Command } from './engine.js';
import type { Done } from './result.js';
import { type Reader, aCharacter, aCount, aFlag, aSize, aText, formatOf, readSettings } from './settings.js';
import { writeTable } from './tables/dataset.js';

type CopyOptions = Omit<ExportOptions, 'format' | 'compression'> & {
  readonly format: string;
  readonly compression: string;
  readonly overwrite: boolean;
  readonly fileVersion: string;
};

const COMPRESSIONS = new Map([
  ['uncompressed', 'none'],
  ['lz4_raw', 'lz4'],
]);

const delimiter = aCharacter<CopyOptions>((character) => ({ delimiter: character }));
const header = aFlag<CopyOptions>((isOn) => ({ header: isOn }));
const nullValue = aText<CopyOptions>((text) => ({ nullValue: text }));
const rowGroupSize = aCount<CopyOptions>((rows) => ({ rowGroupSize: rows }));
const maxBytesPerFile = aSize<CopyOptions>((bytes) => ({ maxBytesPerFile: bytes }));

const READERS: Readonly<Record<string, Reader<CopyOptions>>> = {
  format: aText((format) => ({ format })),
  // DataFusion wants a level, as in `zstd(3)`. Levels are the writer's choice here.
  compression: aText((text) => {
    const name = text.toLowerCase().replace(/\(\d+\)$/, '');
    return { compression: COMPRESSIONS.get(name) ?? name };
  }),
  delimiter,
  delim: delimiter,
  sep: delimiter,
  header,
  has_header: header,
  null: nullValue,
  nullstr: nullValue,
  null_value: nullValue,
  timestamp_format: aText((timestampFormat) => ({ timestampFormat })),
  escape_formulas: aFlag((escapeFormulas) => ({ escapeFormulas })),
  row_group_size: rowGroupSize,
  max_row_group_size: rowGroupSize,
  max_rows_per_file: aCount((maxRowsPerFile) => ({ maxRowsPerFile })),
  max_bytes_per_file: maxBytesPerFile,
  file_size_bytes: maxBytesPerFile,
  append: aFlag((append) => ({ append })),
  overwrite: aFlag((overwrite) => ({ overwrite })),
  file_version: aText((fileVersion) => ({ fileVersion })),
};

export async function copy(
  command: Command<'copy'>,
  rows: ReadPlan,
  storage: StorageOptions,
  signal: AbortSignal,
): Promise<Done> {
  const { location, partitionBy, isDuckDb } = command;
  const { format: named, ...options } = readSettings('COPY', command.options, READERS);
  const isLance = /\.lance\/?$/i.test(location);
  const format = named === undefined ? (isLance ? 'lance' : readName(location).format) : formatOf(named);
  if (format === 'lance') return copyToDataset(command, options, rows, storage, signal);

  const { overwrite, fileVersion, ...rest } = options;
  if (fileVersion !== undefined) throw invalidArgument('COPY: file_version is an option of Lance.');
  // DataFusion takes a name without an extension for a folder, and DuckDB for a file.
  const isFolder =
    location.endsWith('/') || (!isDuckDb && format !== undefined && !/\.[^/\\]+$/.test(location));
  if (rest.append && readName(location).format && !isFolder)
    throw new LanceError('UNSUPPORTED', 'COPY never appends to a file. With APPEND, name a folder.');
  if (overwrite && (isFolder || partitionBy.length > 0))
    throw new LanceError(
      'UNSUPPORTED',
      'COPY cannot replace the files of a folder in one step. Copy to a new folder, or use APPEND.',
    );
  const exporting = {
    ...rest,
    format: format === 'json' ? 'ndjson' : format,
    partitionBy,
    signal,
  } as ExportOptions;
  return toFile(rows, isFolder ? location.replace(/\/?$/, '/') : location, exporting);
}

function copyToDataset(
  { location, partitionBy }: Command<'copy'>,
  {
    append,
    overwrite,
    compression,
    fileVersion,
    maxRowsPerFile,
    maxBytesPerFile: maxBytes,
    ...rest
  }: Partial<CopyOptions>,
  rows: ReadPlan,
  storage: StorageOptions,
  signal: AbortSignal,
): Promise<Done> {
  if (partitionBy.length > 0)
    throw new LanceError(
      'UNSUPPORTED',
      'COPY: a Lance dataset has no partition folders. Order the query by those columns instead.',
    );
  for (const option of Object.keys(rest)) throw invalidArgument(`COPY: ${option} is no option of Lance.`);
  if (append && overwrite) throw invalidArgument('COPY: APPEND and OVERWRITE contradict each other.');
  const settings = { compression, fileVersion, maxRowsPerFile, maxBytesPerFile: maxBytes };
  for (const [name, value] of Object.entries(settings))
    if (value !== undefined) checkValue(`COPY: ${name}`, value, writerRules[name as keyof typeof settings]);
  const mode = append ? 'append' : overwrite ? 'overwrite' : 'create';
  return writeTable(openTable(location, storage), new Scan(rows), {
    ...(settings as WriterOptions),
    mode,
    signal,
  });
}
