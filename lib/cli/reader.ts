// What the subcommands that read a dataset share: the flags that choose its version and its rows.
import { type Command, Option } from 'commander';
import { type Dataset, type OpenOptions, type Scan, openDataset } from '../index.js';
import { storageOptionsFromEnvironment } from '../storage/index.js';
import { count, names, withUsageErrors } from './flags.js';
import { bindCondition } from './where/bind.js';
import { conditionFlag } from './where/flag.js';
import type { Condition } from './where/parse.js';

export type VersionFlags = Pick<OpenOptions, 'version' | 'tag'>;

export interface ScanFlags extends VersionFlags {
  readonly columns?: string[];
  readonly where?: Condition;
}

export function addVersionFlags(command: Command): Command {
  return command
    .option('--version <number>', 'default: the latest', count)
    .addOption(new Option('--tag <name>', 'the version that has this tag').conflicts('version'));
}

export function addScanFlags(command: Command): Command {
  return addVersionFlags(command)
    .option('--columns <a,b>', 'only these, in this order', names)
    .addOption(conditionFlag('--where', `only the rows that match, as in "total > 100 AND country = 'DE'"`));
}

/** Opens the version of a dataset that the command line names. */
export function openVersion(location: string, { version, tag }: VersionFlags = {}): Promise<Dataset> {
  return withUsageErrors(() => openDataset(location, { ...storageOptionsFromEnvironment(), version, tag }));
}

export function scanOf(dataset: Dataset, { columns, where }: ScanFlags, limit: number | undefined): Scan {
  return dataset.scan({ columns, limit, where: where && bindCondition(where, dataset.schema.fields) });
}
