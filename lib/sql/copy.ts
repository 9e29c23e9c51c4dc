// COPY … TO. Files are written as by `Scan.toFile`, and a Lance dataset as by `write`.
import { LanceError, invalidArgument } from '../errors.js';
import { type ExportOptions, toFile } from '../export/index.js';
import { type WriterOptions, writerRules } from '../ingest/index.js';
import type { ReadPlan } from '../operations/index.js';
import { checkValue } from '../options.js';
import { Scan } from '../reader/index.js';
import { parseFileName } from '../sources/index.js';
import type { StorageOptions } from '../storage/index.js';
import { openTable } from '../table/index.js';
import type { Command } from './engine.js';
import type { CommandResult } from './result.js';
import { COPY_SETTINGS, type CopyOptions, formatOf, readSettings, settingFor } from './settings.js';
import { writeTable } from './tables/dataset.js';

export async function copy(
  command: Command<'copy'>,
  rows: ReadPlan,
  storage: StorageOptions,
  signal: AbortSignal,
): Promise<CommandResult> {
  const { location, partitionBy, isDuckDb } = command;
  const { format: named, ...options } = readSettings('COPY', command.options, COPY_SETTINGS);
  const isLance = /\.lance\/?$/i.test(location);
  const format = named === undefined ? (isLance ? 'lance' : parseFileName(location).format) : formatOf(named);
  if (format === 'lance') return copyToDataset(command, options, rows, storage, signal);

  const { overwrite, fileVersion, ...rest } = options;
  if (fileVersion !== undefined) throw invalidArgument('COPY: file_version is an option of Lance.');
  // DataFusion takes a name without an extension for a folder, and DuckDB for a file.
  const isFolder =
    location.endsWith('/') || (!isDuckDb && format !== undefined && !/\.[^/\\]+$/.test(location));
  if (rest.append && parseFileName(location).format && !isFolder)
    throw new LanceError('UNSUPPORTED', 'COPY never appends to a file.', {
      remedy: 'with APPEND, name a folder',
    });
  if (overwrite && (isFolder || partitionBy.length > 0))
    throw new LanceError('UNSUPPORTED', 'COPY cannot replace the files of a folder in one step.', {
      remedy: ['copy to a new folder', 'use APPEND'],
    });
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
    maxBytesPerFile,
    ...rest
  }: Partial<CopyOptions>,
  rows: ReadPlan,
  storage: StorageOptions,
  signal: AbortSignal,
): Promise<CommandResult> {
  if (partitionBy.length > 0)
    throw new LanceError('UNSUPPORTED', 'COPY: a Lance dataset has no partition folders.', {
      remedy: 'order the query by those columns instead',
    });
  for (const name of Object.keys(rest))
    throw invalidArgument(`COPY: ${settingFor(name, COPY_SETTINGS)} is no option of Lance.`);
  if (append && overwrite) throw invalidArgument('COPY: APPEND and OVERWRITE contradict each other.');
  const settings = { compression, fileVersion, maxRowsPerFile, maxBytesPerFile };
  for (const [name, value] of Object.entries(settings))
    if (value !== undefined)
      checkValue(
        `COPY: ${settingFor(name, COPY_SETTINGS)}`,
        value,
        writerRules[name as keyof typeof settings],
      );
  const mode = append ? 'append' : overwrite ? 'overwrite' : 'create';
  return writeTable(openTable(location, storage), new Scan(rows), {
    ...(settings as WriterOptions),
    mode,
    signal,
  });
}
