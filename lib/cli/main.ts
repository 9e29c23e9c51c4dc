#!/usr/bin/env node
// The lancewright command: registers the subcommands, and turns a failure into a message and an exit status.
import { Command, CommanderError } from 'commander';
import { LanceError, hasCode, inVocabulary, messageOf } from '../errors.js';
import { VERSION } from '../version.js';
import { addAlter } from './alter.js';
import { addDelete } from './delete.js';
import { addExport } from './export.js';
import { UsageError } from './flags.js';
import { addHistory } from './history.js';
import { addImport } from './import/command.js';
import { addIndex } from './indices.js';
import { addInspection } from './inspect.js';
import { printJson, printStatus } from './output.js';
import { addSql } from './sql.js';
import { addUpkeep } from './upkeep.js';
import { vocabularyOf } from './vocabulary.js';

const STATUS = { failed: 1, usage: 2, SIGINT: 130, SIGTERM: 143 };

/** The subcommands that have unfinished files to remove when a signal stops them. */
const WRITING = new Set('import export delete alter restore compact create update sql'.split(' '));

async function main(): Promise<void> {
  const stop = new AbortController();
  // The AWS SDK's notice about its later versions is nothing that a user of the command can act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  // A pipe that its reader has closed, as `head` does, is no failure.
  process.stderr.on('error', () => {});
  process.stdout.on('error', (error) => {
    if (hasCode(error, 'EPIPE') || stop.signal.aborted || process.exitCode) return;
    process.exitCode = STATUS.failed;
    printStatus(`lancewright: Cannot write to stdout: ${error.message}.`);
  });

  const program = new Command('lancewright')
    .description(
      'Gets files into and out of Lance datasets, on disk or in S3, Google Cloud Storage or Azure.',
    )
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .showHelpAfterError('Add --help to see the options.')
    .addHelpText(
      'after',
      `
Examples:
  lancewright import sales.csv sales.lance
  lancewright head sales.lance --where "total > 100"
  lancewright export sales.lance sales.parquet
  lancewright sql . "SELECT count(*) FROM sales"

Credentials come from the environment:
  s3://            the AWS SDK's own settings, such as AWS_PROFILE and AWS_ENDPOINT_URL
  gs://            Application Default Credentials, such as GOOGLE_APPLICATION_CREDENTIALS
  az://, abfss://  AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT_NAME, or az login

Exit status: 0 done, 1 failed, 2 wrong usage.`,
    );
  addImport(program, stop.signal);
  addExport(program, stop.signal);
  addInspection(program);
  addDelete(program, stop.signal);
  addAlter(program, stop.signal);
  addHistory(program, stop.signal);
  addUpkeep(program, stop.signal);
  addIndex(program, stop.signal);
  addSql(program, stop.signal);
  const subcommands = program.commands.flatMap((command) =>
    command.commands.length > 0 ? command.commands : command,
  );
  for (const command of subcommands) command.option('--json', 'print the result as one JSON value');

  // A second signal ends the process at once.
  program.hook('preAction', (_, command) => {
    if (!WRITING.has(command.name())) return;
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.once(signal, () => stop.abort(signal));
  });

  let running = program;
  for (const event of ['preSubcommand', 'preAction'] as const)
    program.hook(event, (_, command) => void (running = command));

  try {
    await program.parseAsync();
  } catch (error) {
    process.exitCode ||= report(error, running);
    // Output that a stalled pipe has not taken would keep the process alive.
    if (stop.signal.aborted) process.exit();
  }
}

/** Prints what `command` has failed with, and gives the exit status. */
function report(error: unknown, command: Command): number {
  if (hasCode(error, 'EPIPE') || (error instanceof CommanderError && error.exitCode === 0)) return 0;
  const isSignal = error === 'SIGINT' || error === 'SIGTERM';
  const isUsage = error instanceof CommanderError || error instanceof UsageError;
  const reworded = error instanceof LanceError ? inVocabulary(error, vocabularyOf(command)) : undefined;
  const message = isSignal
    ? 'Stopped. What was unfinished left no version and no file.'
    : messageOf(reworded ?? error);
  if (!(error instanceof CommanderError)) printStatus(`lancewright: ${message}`);
  if (process.argv.includes('--json')) {
    const code = isUsage ? 'INVALID_ARGUMENT' : isSignal ? 'CLOSED' : 'STORAGE';
    printJson({ error: reworded ?? { code, message } });
  }
  return isSignal ? STATUS[error] : isUsage ? STATUS.usage : STATUS.failed;
}

void main();
