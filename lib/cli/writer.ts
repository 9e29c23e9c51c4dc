// What the subcommands that change a dataset share.
import type { Command } from 'commander';
import { type ChangeOptions, type DatasetWriter, type WriterOptions, openWriter } from '../index.js';
import { storageOptionsFromEnvironment } from '../storage/index.js';
import { count, withUsageErrors } from './flags.js';
import { printJson, printStatus } from './output.js';

export interface ChangeFlags extends Pick<ChangeOptions, 'message' | 'expectedVersion'> {
  readonly json?: boolean;
}

export function addChangeFlags(command: Command): Command {
  return command
    .option('--message <text>', 'saved with the version')
    .option('--expected-version <number>', 'fail unless this is the latest version', count);
}

/** Prints what a change did, and the version that it left. */
export function printChange(result: { version: number }, json: boolean | undefined, summary: string): void {
  if (json) printJson(result);
  else printStatus(`${summary}: version ${result.version}.`);
}

/** Runs `work` with a writer for the dataset that the command line names. */
export function withWriter<T>(
  dataset: string,
  settings: WriterOptions,
  work: (writer: DatasetWriter) => Promise<T>,
): Promise<T> {
  return withUsageErrors(async () => {
    await using writer = await openWriter(dataset, { ...storageOptionsFromEnvironment(), ...settings });
    return await work(writer);
  });
}
