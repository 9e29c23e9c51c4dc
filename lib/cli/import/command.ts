// lancewright import: writes files or stdin to a dataset.
import { type Command, Option } from 'commander';
import {
  type Base,
  type DataType,
  type Detection,
  type LanceError,
  type StorageOptions,
  type WriteOptions,
  type WriteResult,
  type WriterOptions,
  type Field,
  openDataset,
} from '../../index.js';
import { writerSettings } from '../../ingest/index.js';
import { writeContinuously, writeInOneCommit, writeRules, writeSettings } from '../../operations/index.js';
import { checkOptions, suggest } from '../../options.js';
import { FORMATS, parseFileName } from '../../sources/index.js';
import { storageOptionsFromEnvironment, storeAt } from '../../storage/index.js';
import { openTable } from '../../table/index.js';
import { contextOf } from '../../transaction/index.js';
import type { Vocabulary } from '../../wording.js';
import { type ConditionFlags, bindConditions, checkDeclared, checkFound } from './conditions.js';
import { type InputFlags, checkDestination, openInput } from './input.js';
import { MAX_LISTED, effectsOf, printDetection } from './report.js';
import { formatBytes, formatCount, print, printJson, printSchema, printStatus } from '../output.js';
import { withProgress } from '../progress.js';
import { RejectsFile } from './rejects.js';
import { withScratchCopies } from './scratch.js';
import { typeFlag } from '../type-flag.js';
import { commandMessageOf, vocabularyOf } from '../vocabulary.js';
import { conditionFlag } from '../where/flag.js';
import { type ChangeFlags, addChangeFlags } from '../writer.js';
import * as flags from '../flags.js';

type Flags = InputFlags &
  ConditionFlags &
  ChangeFlags &
  Pick<WriteOptions, 'mode' | 'onMatch' | 'orderBy' | 'newColumns' | 'maxBadRows'> &
  Pick<WriterOptions, 'compression' | 'updateIndices'> & {
    /** False for `--no-key`. */
    readonly key?: string[] | false;
    readonly type?: Record<string, DataType>;
    readonly base?: Base[];
    readonly targetBase?: string[];
    readonly commitEvery?: number;
    readonly rejects?: string;
    readonly dryRun?: boolean;
  };

export function addImport(program: Command, signal: AbortSignal): void {
  addChangeFlags(program.command('import'))
    .summary('write files or another dataset to a dataset, in one commit')
    .description('Writes files to a dataset in one commit, and creates the dataset if it is missing.')
    .usage('<file...|-> <dataset> [options]')
    .argument(
      '<paths...>',
      'files, folders, globs or bucket URLs, - for stdin, or one dataset; then the dataset',
    )
    .addOption(new Option('--format <format>', 'default: by content and name').choices(FORMATS))
    .option('--type <column=type>', 'fix the type of a column; may be repeated', typeFlag)
    .addOption(
      new Option('--new-columns <what>', 'for columns that the dataset lacks').choices([
        'error',
        'add',
        'ignore',
      ]),
    )
    .option('--rejects <file>', 'skip bad rows, and list them in this file')
    .option('--max-bad-rows <count>', 'skip up to this many bad rows', flags.count)
    .addOption(flags.compression())
    .option('--no-update-indices', 'leave the new rows outside the indices, until "index update"')
    .option('--base <name=path>', 'add another place for files; may be repeated', flags.base)
    .option('--target-base <name>', 'write there; may be repeated', flags.repeated)
    .addOption(
      new Option('--commit-every <time>', 'for a pipe that never ends: commit what has come, as in 1s')
        .argParser(flags.duration)
        .conflicts(['dryRun', 'expectedVersion']),
    )
    .option('--dry-run', 'read all, show the schema and what was detected, and change nothing')
    .addOption(
      new Option('--blobs', 'store each file whole, as a row of path, size, modified and content').conflicts(
        'commitEvery',
      ),
    )
    .option('--no-partitions', 'make no columns of key=value folders')
    .option('--from-version <number>', 'of an input that is a dataset; default: the latest', flags.count)
    .optionsGroup('Merging:')
    .addOption(
      new Option('--mode <mode>', 'default: append, and create if the input is a dataset').choices([
        'append',
        'create',
        'overwrite',
        'upsert',
        'replace',
      ]),
    )
    .option(
      '--key <a,b>',
      'the columns that rows are matched by; default for an upsert: the primary key',
      (text, earlier?: string[] | false) => flags.names(text, earlier || []),
    )
    .option('--no-key', 'overwrite: remove the primary key')
    .addOption(
      new Option('--on-match <what>', 'upsert: what a row does to the stored row of its key').choices([
        'replace',
        'patch',
        'keep',
      ]),
    )
    .option(
      '--order-by <column>',
      "upsert: apply a row only if its value here is greater than the stored row's",
    )
    .addOption(conditionFlag('--delete-when', 'upsert: rows that match delete their key'))
    .addOption(conditionFlag('--where', 'replace: the stored rows that give way to the input'))
    .optionsGroup('Text:')
    .option('--encoding <name>', 'such as windows-1252 or shift_jis; default: UTF-8')
    .option('--delimiter <character>', 'or "tab"', flags.delimiter)
    .option('--quote <character>', 'what encloses cells; "" for nothing')
    .addOption(
      new Option('--escape <how>', 'a quote as "" or \\", or a text dump of PostgreSQL or MySQL').choices([
        'double',
        'backslash',
        'text',
      ]),
    )
    .option('--pad-rows', 'fill records that lack their last cells with nulls')
    .option('--header', 'the first row names the columns')
    .option('--no-header', 'it does not')
    .option('--names <a,b>', 'names for the columns of a file that has no header', flags.names)
    .option('--skip-rows <count>', 'lines above the table', flags.count)
    .option('--trim', 'drop spaces around cells')
    .option('--no-trim', 'keep them')
    .option('--null <word>', 'a cell that means null; may be repeated', flags.repeated)
    .addOption(new Option('--decimal-mark <mark>').choices(['.', ',']))
    .option('--date-format <pattern>', 'such as DD/MM/YYYY')
    .option('--time-zone <zone>', 'of times that have no offset, such as Europe/Paris')
    .option('--at <key>', 'where the rows are in JSON, such as data.items')
    .option('--sheet <name>', 'where the rows are in a workbook')
    .optionsGroup('Options:')
    .addHelpText(
      'after',
      `
Examples:
  lancewright import sales.csv sales.lance --dry-run
  lancewright import 'logs/**/*.ndjson.gz' s3://bucket/logs.lance --rejects bad.ndjson
  lancewright import orders.csv orders.lance --type zip=string --type 'total=decimal(9,2)'
  lancewright import changes.csv users.lance --mode upsert --key id
  lancewright import changes.ndjson users.lance --mode upsert --on-match patch --order-by lsn --delete-when "op = 'd'"
  lancewright import march-1.csv sales.lance --mode replace --where "day = '2026-03-01'"
  lancewright import sales.lance s3://bucket/sales.lance
  lancewright import --blobs photos/ photos.lance --mode upsert --key path
  tail -F app.ndjson | lancewright import - app.lance --commit-every 5s
  zcat events.json.gz | lancewright import - events.lance`,
    )
    .action((paths: string[], given: Flags, command: Command) =>
      run(paths, given, vocabularyOf(command), signal),
    );
}

async function run(
  paths: string[],
  given: Flags,
  vocabulary: Vocabulary,
  signal: AbortSignal,
): Promise<void> {
  const [files, dataset] = [paths.slice(0, -1), paths.at(-1)!];
  const { mode, key, onMatch, orderBy, newColumns, maxBadRows, message, expectedVersion, ...unwritten } =
    given;
  const {
    base: newBases,
    targetBase: targetBases,
    compression,
    updateIndices,
    type: types,
    ...rest
  } = unwritten;
  const { where, deleteWhen, rejects: rejectsPath, commitEvery, dryRun, json, ...reading } = rest;
  // A shell expands `import *.csv` to a list of files, and the last of them must not be taken for the
  // dataset.
  if (files.length === 0 || parseFileName(dataset).format || dataset === '-')
    throw new flags.UsageError(
      'Name the files and then the dataset, as in: lancewright import sales.csv sales.lance',
    );

  const storage = storageOptionsFromEnvironment();
  let detection: Detection | undefined;
  const { source, tables, fields } = await openInput(files, reading, (found) => {
    detection = found;
    // With `--commit-every`, rows have been committed by the time all columns are known, so it is too late to
    // refuse.
    if (commitEvery !== undefined) return;
    checkTyped(types, found.schema.fields);
    const isJson = found.files.every(({ format }) => format.endsWith('json'));
    checkFound(conditions, found.schema.fields, isJson);
  });
  if (fields) checkTyped(types, fields);
  const conditions = await bindConditions({ where, deleteWhen }, dataset, types ?? {}, fields);
  if (commitEvery !== undefined && !tables)
    throw new flags.UsageError('--commit-every is for files and pipes, not for a dataset.');
  if (commitEvery !== undefined || !tables) checkDeclared(conditions);
  const store = await flags.withUsageErrors(() => storeAt(dataset, storage));
  await checkDestination(dataset, store);

  const rejects =
    rejectsPath === undefined || dryRun ? undefined : new RejectsFile(rejectsPath, files, vocabulary);
  const onBadRow =
    rejectsPath === undefined ? undefined : (error: LanceError, row: unknown) => rejects?.add(error, row);
  const importTo = async (location: typeof store, access: StorageOptions): Promise<[WriteResult, number]> => {
    const settings = await flags.withUsageErrors(() => writerSettings({ types, compression, updateIndices }));
    const context = contextOf(openTable(location, access), settings);
    const writeOptions = {
      // A shell may have expanded `import *.lance` to two datasets, so the second is changed only if a mode says so.
      mode: mode ?? (fields ? 'create' : undefined),
      key: key === false ? [] : key,
      onMatch,
      orderBy,
      where: conditions.where,
      deleteWhen: conditions.deleteWhen,
      newBases,
      targetBases,
      newColumns,
      maxBadRows,
      message,
      expectedVersion,
      onBadRow,
    };
    const checked = await flags.withUsageErrors(() =>
      writeSettings(checkOptions('write', writeOptions, writeRules)),
    );
    return withProgress((onProgress) => {
      if (commitEvery === undefined || !tables)
        return writeInOneCommit(context, source, { ...checked, onProgress, signal });
      return writeContinuously(context, tables, checked, {
        everyMs: commitEvery,
        stop: signal,
        onCommit: ({ rowsWritten: rows, bytesWritten: bytes }) => onProgress({ rows, bytes }),
        onMaintenanceError: (error) => printStatus(`Note: ${commandMessageOf(error, vocabulary)}`),
      });
    });
  };

  if (dryRun) {
    const [result, { schema }] = await withScratchCopies(async (copyOf) => {
      const copy = copyOf(store);
      const [result] = await importTo(copy, { storage: (uri) => copyOf(storeAt(uri, storage)) });
      return [result, await openDataset(copy)] as const;
    });
    const { rowsWritten: rows, rowsRejected, rowsDeleted } = result;
    if (json) return printJson({ dryRun, rows, rowsRejected, rowsDeleted, ...detection, schema });
    printSchema(schema);
    if (detection) printDetection(detection);
    const skipped = rowsRejected > 0 ? `, and ${formatCount(rowsRejected, 'bad row')} skipped` : '';
    return print(
      `${formatCount(rows, 'row')} would be written to ${dataset}${effectsOf(result, mode)}${skipped}.`,
    );
  }

  const [result, seconds] = await importTo(store, storage);
  rejects?.finish();
  for (const note of detection?.notes.slice(0, MAX_LISTED * 2) ?? []) printStatus(`Note: ${note}`);
  if (json) return printJson({ ...result, ...detection });
  const { rowsWritten, bytesWritten, rowsRejected, version } = result;
  printStatus(
    `Wrote ${formatCount(rowsWritten, 'row')} (${formatBytes(bytesWritten)}) to ${dataset} in ${seconds.toFixed(2)} s${effectsOf(result, mode)}: version ${version}.`,
  );
  if (rowsRejected > 0)
    printStatus(
      `Skipped ${formatCount(rowsRejected, 'bad row')}${rejects ? `, listed in ${rejectsPath}` : ''}.`,
    );
}

/** Refuses a `--type` for a column that the input lacks. */
function checkTyped(types: Flags['type'], fields: readonly Field[]): void {
  const columns = fields.map(({ name }) => name);
  const unknown = Object.keys(types ?? {}).find((name) => !columns.includes(name));
  if (unknown !== undefined)
    throw new flags.UsageError(
      `--type names ${JSON.stringify(unknown)}, which the input lacks. ${suggest(unknown, columns)}`,
    );
}
