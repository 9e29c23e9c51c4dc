// The subcommands that only read a dataset: head, info, versions and verify.
import type { Command } from 'commander';
import type { Dataset } from '../index.js';
import { printIndices } from './indices.js';
import { formatCount, formatBytes, print, printJson, printSchema, printTable } from './output.js';
import { type ScanFlags, addScanFlags, addVersionFlags, openVersion, scanOf } from './reader.js';
import { jsonLines, printJsonLines } from './rows.js';
import * as flags from './flags.js';

interface Flags extends ScanFlags {
  readonly json?: boolean;
  readonly rows: number;
}

export function addInspection(program: Command): void {
  const add = (
    name: string,
    summary: string,
    example: string,
    run: (dataset: Dataset, given: Flags) => Promise<void>,
  ): Command =>
    program
      .command(name)
      .description(summary)
      .argument('<dataset>')
      .addHelpText('after', `\nExample:\n  lancewright ${name} sales.lance${example}`)
      .action(async (location: string, given: Flags) => {
        await flags.withUsageErrors(async () => run(await openVersion(location, given), given));
      });

  const example = ' -n 3 --columns id,total --where "total > 100"';
  addScanFlags(add('head', 'show the first rows', example, head)).option(
    '-n, --rows <count>',
    'how many',
    flags.count,
    10,
  );
  addVersionFlags(add('info', 'show the schema, the size and the indices', ' --json', info));
  add('versions', 'list the versions', '', versions);
  addVersionFlags(add('verify', 'read every file, and name those that are damaged', '', verify));
}

async function head(dataset: Dataset, given: Flags): Promise<void> {
  const scan = scanOf(dataset, given, given.rows);
  const lines = await jsonLines(scan);
  if (given.json) print(`[${lines.join(',')}]`);
  else printJsonLines(scan.schema, lines);
}

async function info(dataset: Dataset, { json }: Flags): Promise<void> {
  const { version, schema, checkpoints, metadata } = dataset;
  const [bases, tags, indices] = [dataset.baseStats(), await dataset.tags(), await dataset.indices()];
  const stats = { ...dataset.stats(), rows: await dataset.countRows() };
  if (json) return printJson({ version, ...stats, schema, indices, bases, tags, checkpoints, metadata });
  const deleted = stats.deletedRows > 0 ? ` and ${formatCount(stats.deletedRows, 'deleted one')}` : '';
  print(
    `Version ${version}: ${formatCount(stats.rows, 'row')}${deleted} in ${formatCount(stats.fragments, 'fragment')}`,
  );
  print(
    `${formatBytes(stats.bytes)} in ${formatCount(stats.files, 'data file')} of file version ${stats.fileVersion}`,
  );
  if (bases.length > 0) {
    const outsideBases = (part: 'files' | 'bytes'): number =>
      bases.reduce((left, base) => left - base[part], stats[part]);
    const own = {
      name: '(its own folder)',
      path: '',
      files: outsideBases('files'),
      bytes: outsideBases('bytes'),
    };
    const rows = [own, ...bases].map(({ name, path, files, bytes }) => [
      name,
      path,
      files.toLocaleString('en'),
      formatBytes(bytes),
    ]);
    printTable(['base', 'path', 'files', 'size'], rows);
  }
  for (const [name, tagged] of Object.entries(tags)) print(`Tag ${name}: version ${tagged}`);
  for (const [name, value] of Object.entries(checkpoints)) print(`Checkpoint ${name}: ${value}`);
  for (const [key, value] of Object.entries(metadata)) print(`Metadata ${key}: ${value}`);
  printSchema(schema);
  if (indices.length > 0) printIndices(indices);
}

async function versions(dataset: Dataset, { json }: Flags): Promise<void> {
  const all = await dataset.versions();
  if (json) return printJson(all);
  printTable(
    ['version', 'at', 'operation', 'rows', 'message'],
    all.map(({ version, at, operation, rows, message = '' }) => [
      String(version),
      at.toJSON(),
      operation,
      rows.toLocaleString('en'),
      message,
    ]),
  );
}

async function verify(dataset: Dataset, { json }: Flags): Promise<void> {
  const result = await dataset.verify();
  const { ok, problems, filesWithoutChecksums } = result;
  if (!ok) process.exitCode = 1;
  if (json) return printJson(result);
  for (const { message } of problems) print(message);
  print(
    ok
      ? `Version ${dataset.version} is intact.`
      : `Version ${dataset.version} has ${formatCount(problems.length, 'damaged or missing file')}.`,
  );
  if (filesWithoutChecksums > 0)
    print(
      `${formatCount(filesWithoutChecksums, 'file')} of other writers had no checksums, and could only be decoded.`,
    );
}
