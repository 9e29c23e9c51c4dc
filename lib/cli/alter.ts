// lancewright alter: changes columns, or the table's metadata. Each call makes one kind of change, in one commit.
import { type Command, InvalidArgumentError } from 'commander';
import type { ColumnChange, DataType, DatasetWriter, WriteResult } from '../index.js';
import * as flags from './flags.js';
import { parseType, typeFlag } from './type-flag.js';
import { type ChangeFlags, addChangeFlags, printChange, withWriter } from './writer.js';

interface Flags extends ChangeFlags, ColumnChange {
  readonly add?: Record<string, DataType>;
  readonly drop?: string[];
  readonly set?: Record<string, string>;
  readonly unset?: string[];
}

export function addAlter(program: Command, signal: AbortSignal): void {
  const command = program
    .command('alter')
    .description('add, drop, rename or cast columns, or set metadata')
    .argument('<dataset>')
    .argument('[column]', "a column to change, or a struct's field as in address.zip")
    .optionsGroup('For that column:')
    .option('--type <type>', 'cast it; a value that would change is an error', parseType)
    .option('--name <name>', 'rename it')
    .option('--nullable', 'allow nulls in it')
    .option('--no-nullable', 'require a value')
    .optionsGroup('Without a column:')
    .option('--add <column=type>', 'add a column of nulls; may be repeated', typeFlag)
    .option('--drop <a,b>', 'drop columns, and their indices', flags.names)
    .option('--set <key=value>', "set an entry of the table's metadata; may be repeated", entry)
    .option('--unset <key>', 'remove one; may be repeated', flags.repeated)
    .optionsGroup('Options:')
    .addHelpText(
      'after',
      `
Examples:
  lancewright alter users.lance id --type int64 --no-nullable
  lancewright alter users.lance address.zip --name postcode
  lancewright alter users.lance --add score=float64 --add 'tags=list(string)'
  lancewright alter users.lance --drop score,tags`,
    )
    .action((location: string, column: string | undefined, given: Flags) =>
      run(location, column, given, signal),
    );
  addChangeFlags(command);
}

async function run(
  location: string,
  column: string | undefined,
  { type, name, nullable, add, drop, set, unset, json, ...commit }: Flags,
  signal: AbortSignal,
): Promise<void> {
  if ((column === undefined) !== ((type ?? name ?? nullable) === undefined))
    throw new flags.UsageError('--type, --name, --nullable and --no-nullable go with a column.', {
      remedy: 'give both, as in: lancewright alter users.lance id --type int64',
    });
  if ([column, add, drop, set ?? unset].filter((change) => change !== undefined).length !== 1)
    throw new flags.UsageError(
      'Give one kind of change: a column to alter, --add, --drop, or --set and --unset.',
    );

  const options = { ...commit, signal };
  const change = (writer: DatasetWriter): Promise<WriteResult> => {
    if (column !== undefined) return writer.alterColumn(column, { type, name, nullable }, options);
    if (add) return writer.addColumns(add, options);
    if (drop) return writer.dropColumns(drop, options);
    const removed = Object.fromEntries((unset ?? []).map((key) => [key, null]));
    return writer.setMetadata({ ...removed, ...set }, options);
  };
  printChange(await withWriter(location, {}, change), json, `Altered ${location}`);
}

/** Parses `key=value`, and adds it to the entries of earlier uses of the flag. */
function entry(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError('Expected key=value.');
  return { ...earlier, [key]: value! };
}
