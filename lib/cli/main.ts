#!/usr/bin/env node
// The lancewright command.
import { Command, CommanderError } from 'commander';
import { LanceError, hasCode, messageOf } from '../errors.js';
import { VERSION } from '../version.js';
import { addExport } from './export.js';
import { addImport } from './import.js';
import { addInspection } from './inspect.js';
import { UsageError, inFlagTerms } from './flags.js';
import { printJson, tell } from './output.js';
import { addSql } from './sql.js';
import { addUpkeep } from './upkeep.js';

const STATUS = { failed: 1, usage: 2, SIGINT: 130, SIGTERM: 143 };

async function main(): Promise<void> {
  const stop = new AbortController();
  // The reader of a pipe may have seen enough.
  process.stderr.on('error', () => {});
  process.stdout.on('error', (error) => {
    if (hasCode(error, 'EPIPE') || stop.signal.aborted || process.exitCode) return;
    process.exitCode = STATUS.failed;
    tell(`lancewright: Cannot write to stdout: ${error.message}.`);
  });

  const program = new Command('lancewright')
    .description('Gets files into and out of Lance datasets, on disk or S3.')
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .showHelpAfterError('Add --help to see the options.')
    .addHelpText(
      'after',
      `
Examples:
  lancewright import sales.csv sales.lance
  lancewright head sales.lance
  lancewright export sales.lance sales.parquet
  lancewright sql . "SELECT count(*) FROM sales"

S3 is reached through the AWS SDK's own settings, such as AWS_PROFILE and AWS_ENDPOINT_URL.
Exit status: 0 done, 1 failed, 2 wrong usage.`,
    );
  addImport(program, stop.signal);
  addExport(program, stop.signal);
  addInspection(program);
  addUpkeep(program, stop.signal);
  addSql(program, stop.signal);
  for (const command of program.commands) command.option('--json', 'print the result as one JSON value');

  // Only these have something to clean up. A second signal ends the process at once.
  program.hook('preAction', (_, command) => {
    if (!['import', 'export', 'compact', 'sql'].includes(command.name())) return;
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.once(signal, () => stop.abort(signal));
  });

  try {
    await program.parseAsync();
  } catch (error) {
    process.exitCode ||= report(error);
    // Output that a stalled pipe has not taken would keep the process alive.
    if (stop.signal.aborted) process.exit();
  }
}

function report(error: unknown): number {
  if (hasCode(error, 'EPIPE') || (error instanceof CommanderError && error.exitCode === 0)) return 0;
  const isSignal = error === 'SIGINT' || error === 'SIGTERM';
  const isUsage = error instanceof CommanderError || error instanceof UsageError;
  const message = isSignal
    ? 'Stopped. What was unfinished left no version and no file.'
    : inFlagTerms(messageOf(error));
  if (!(error instanceof CommanderError)) tell(`lancewright: ${message}`);
  if (process.argv.includes('--json')) {
    const code = isUsage ? 'INVALID_ARGUMENT' : isSignal ? 'CLOSED' : 'STORAGE';
    printJson({ error: { ...(error instanceof LanceError ? error.toJSON() : { code }), message } });
  }
  return isSignal ? STATUS[error] : isUsage ? STATUS.usage : STATUS.failed;
}

void main();
