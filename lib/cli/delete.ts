// lancewright delete: deletes the rows that match a condition.
import type { Command } from 'commander';
import { formatCount, print, printJson } from './output.js';
import { openVersion } from './reader.js';
import { bindCondition } from './where/bind.js';
import { conditionFlag } from './where/flag.js';
import type { Condition } from './where/parse.js';
import { type ChangeFlags, addChangeFlags, printChange, withWriter } from './writer.js';

interface Flags extends ChangeFlags {
  readonly where: Condition;
  readonly dryRun?: boolean;
}

export function addDelete(program: Command, signal: AbortSignal): void {
  const command = program
    .command('delete')
    .description('delete the rows that match a condition')
    .argument('<dataset>')
    .addOption(conditionFlag('--where', 'in the spelling of SQL; TRUE for every row').makeOptionMandatory())
    .option('--dry-run', 'count the rows, and change nothing')
    .addHelpText(
      'after',
      `\nExample:\n  lancewright delete sales.lance --where "day < '2020-01-01' OR id IN (7, 9)" --dry-run`,
    )
    .action((location: string, given: Flags) => run(location, given, signal));
  addChangeFlags(command);
}

async function run(location: string, given: Flags, signal: AbortSignal): Promise<void> {
  const { where: condition, dryRun, json, ...options } = given;
  const dataset = await openVersion(location);
  const where = bindCondition(condition, dataset.schema.fields);
  if (dryRun) {
    const [{ version }, rowsDeleted] = [dataset, await dataset.countRows(where)];
    signal.throwIfAborted();
    if (json) return printJson({ dryRun, version, rowsDeleted });
    return print(`${formatCount(rowsDeleted, 'row')} of version ${version} would be deleted.`);
  }
  const result = await withWriter(location, {}, (writer) => writer.delete(where, { ...options, signal }));
  printChange(result, json, `Deleted ${formatCount(result.rowsDeleted, 'row')}`);
}
