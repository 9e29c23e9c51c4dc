// lancewright export: writes a dataset to a file, a folder or stdout.
import { type Command, Option } from 'commander';
import { EXPORT_FORMATS } from '../export/index.js';
import type { ExportOptions } from '../index.js';
import { formatCount, formatBytes, printJson, printStatus } from './output.js';
import { withProgress } from './progress.js';
import { type ScanFlags, addScanFlags, openVersion, scanOf } from './reader.js';
import { stdoutForRows } from './rows.js';
import * as flags from './flags.js';

interface Flags extends ExportOptions, ScanFlags {
  readonly limit?: number;
  readonly json?: boolean;
}

export function addExport(program: Command, signal: AbortSignal): void {
  addScanFlags(program.command('export'))
    .summary('write a dataset to Parquet, CSV, NDJSON, Arrow, Avro or a workbook')
    .description('Writes a dataset to a file, to a folder of files or to stdout.')
    .argument('<dataset>')
    .argument('<file>', 'a file, a folder or a bucket URL, or - for stdout')
    .addOption(
      new Option('--format <format>', 'default: by name, and csv for stdout').choices(EXPORT_FORMATS),
    )
    .option('--limit <rows>', 'only the first rows', flags.count)
    .option('--compression <codec>', 'zstd, gzip, snappy, lz4 or none, as the format allows')
    .optionsGroup('Folders:')
    .option('--partition-by <a,b>', 'make key=value folders of these columns', flags.names)
    .option('--max-rows-per-file <count>', 'roll files at this many rows', flags.count)
    .option('--max-bytes-per-file <size>', 'roll files at about this size, such as 100MB', flags.size)
    .option('--append', 'add files to a folder that has some')
    .optionsGroup('Formats:')
    .option('--row-group-size <rows>', 'of Parquet', flags.count)
    .option('--delimiter <character>', 'of CSV; or "tab"', flags.delimiter)
    .option('--no-header', 'leave the names out of CSV or a workbook')
    .option('--null-value <word>', 'how CSV spells null')
    .option('--escape-formulas', "put ' before text in CSV that a spreadsheet would run")
    .option('--no-escape-formulas', 'write such text as it is; by default it is an error')
    .option('--sheet <name>', 'of a workbook')
    .option('--timestamp-format <pattern>', "as for strftime, such as '%Y-%m-%d %H:%M'")
    .optionsGroup('Options:')
    .addHelpText(
      'after',
      `
Examples:
  lancewright export sales.lance sales.parquet
  lancewright export sales.lance s3://bucket/sales --partition-by country,year
  lancewright export sales.lance large.csv --where "total >= 1000 AND country IN ('DE', 'FR')"
  lancewright export sales.lance - --format ndjson --columns id,total | head`,
    )
    .action((dataset: string, file: string, given: Flags) => run(dataset, file, given, signal));
}

async function run(location: string, file: string, given: Flags, signal: AbortSignal): Promise<void> {
  const { columns, where, version, tag, limit, json, header, ...writing } = given;
  const isStdout = file === '-';
  const format = writing.format ?? (isStdout ? 'csv' : undefined);
  if (isStdout && json)
    throw new flags.UsageError('--json and the rows cannot both go to stdout.', {
      remedy: 'for JSON rows, use --format ndjson',
    });
  if (isStdout && process.stdout.isTTY && format !== 'csv' && format !== 'ndjson')
    throw new flags.UsageError(`${format} is not for a terminal.`, {
      remedy: ['name a file', 'redirect stdout'],
    });

  // Commander gives `header: true` unless `--no-header` is given, and most formats refuse the option.
  const options = { ...writing, format, header: header && undefined, signal };
  const [result, seconds] = await flags.withUsageErrors(async () => {
    const scan = scanOf(await openVersion(location, { version, tag }), { columns, where }, limit);
    if (isStdout) return [await scan.toFile(stdoutForRows(), options), 0] as const;
    return withProgress((onProgress) => scan.toFile(file, { ...options, onProgress }));
  });
  const { rowsWritten, bytesWritten, files } = result;
  const destination = files.length === 1 ? files[0] : `${formatCount(files.length, 'file')} in ${file}`;
  if (json) printJson(result);
  else if (!isStdout)
    printStatus(
      `Wrote ${formatCount(rowsWritten, 'row')} (${formatBytes(bytesWritten)}) to ${destination} in ${seconds.toFixed(2)} s.`,
    );
}
