// lancewright compact and lancewright cleanup.
import type { Command } from 'commander';
import type { CleanupOptions, CompactOptions, WriterOptions } from '../index.js';
import { formatCount, formatBytes, print, printJson, printStatus } from './output.js';
import { withProgress } from './progress.js';
import * as flags from './flags.js';
import { withWriter } from './writer.js';

type CompactFlags = Pick<CompactOptions, 'includeIndexed' | 'minDeletedFraction' | 'message'> &
  Pick<WriterOptions, 'compression' | 'maxRowsPerFile' | 'maxBytesPerFile'> & {
    readonly targetBase?: string[];
    readonly json?: boolean;
  };

export function addUpkeep(program: Command, signal: AbortSignal): void {
  program
    .command('compact')
    .description('merge small fragments, and drop deleted rows')
    .argument('<dataset>')
    .option('--max-rows-per-file <count>', 'default: 8388608', flags.count)
    .option('--max-bytes-per-file <size>', 'default: 1GiB', flags.size)
    .addOption(flags.compression())
    .option(
      '--min-deleted-fraction <0..1>',
      'leave a large fragment with less of it deleted; default: 0',
      flags.fraction,
    )
    .option(
      '--include-indexed',
      'also take the fragments of an index that is not maintained, which then loses them',
    )
    .option('--target-base <name>', 'move all data there; may be repeated', flags.repeated)
    .option('--message <text>', 'saved with the version')
    .addHelpText(
      'after',
      '\nExample:\n  lancewright compact events.lance && lancewright cleanup events.lance --older-than 1d',
    )
    .action((dataset: string, given: CompactFlags) => compact(dataset, given, signal));

  program
    .command('cleanup')
    .description('remove old versions, and the files that no version needs')
    .argument('<dataset>')
    .option(
      '--older-than <when>',
      'for versions, since they were replaced: an age such as 12h, or a date; default: 7d',
      flags.pointInTime,
    )
    .option(
      '--keep-versions <count>',
      'keep this many of the newest; alone, it removes all others',
      flags.count,
    )
    .option(
      '--orphans-older-than <when>',
      'for files in no version, such as those of writes in progress; default: 7d',
      flags.pointInTime,
    )
    .option(
      '--clean-all-bases',
      "also free files in bases on other file systems and services; not if an image of the dataset's disk uses them",
    )
    .option('--remove-unused-bases', 'also forget the bases that the latest version has no file in')
    .option('--dry-run', 'list what would go, and change nothing')
    .addHelpText('after', '\nExample:\n  lancewright cleanup events.lance --older-than 1d --dry-run')
    .action((dataset: string, given: CleanupOptions & { json?: boolean }) => cleanup(dataset, given, signal));
}

async function compact(dataset: string, given: CompactFlags, signal: AbortSignal): Promise<void> {
  const { json, targetBase: targetBases, includeIndexed, minDeletedFraction, message, ...settings } = given;
  const [result, seconds] = await withWriter(dataset, settings, (writer) =>
    withProgress((onProgress) =>
      writer.compact({ targetBases, includeIndexed, minDeletedFraction, message, onProgress, signal }),
    ),
  );
  if (json) return printJson(result);
  const { fragmentsRemoved, fragmentsAdded, rowsPurged, version } = result;
  if (fragmentsRemoved === 0) return printStatus(`Version ${version} of ${dataset} has nothing to compact.`);
  const purged = rowsPurged > 0 ? `, without ${formatCount(rowsPurged, 'deleted row')},` : '';
  printStatus(
    `Rewrote ${formatCount(fragmentsRemoved, 'fragment')} as ${fragmentsAdded}${purged} in ${seconds.toFixed(2)} s: version ${version}.`,
  );
}

async function cleanup(
  dataset: string,
  { json, ...options }: CleanupOptions & { json?: boolean },
  signal: AbortSignal,
): Promise<void> {
  const report = await withWriter(dataset, {}, (writer) => writer.cleanup({ ...options, signal }));
  if (json) return printJson(report);
  const { dryRun, versionsRemoved, filesRemoved, bytesRemoved, uploadsAborted, files, bases } = report;
  for (const file of dryRun ? files : []) print(file);
  const parts = [
    formatCount(versionsRemoved, 'version'),
    `${formatCount(filesRemoved, 'file')} (${formatBytes(bytesRemoved)})`,
    ...(uploadsAborted > 0 ? [formatCount(uploadsAborted, 'unfinished upload')] : []),
    ...bases.map((name) => `base ${name}`),
  ];
  printStatus(`${dryRun ? 'Would remove' : 'Removed'} ${new Intl.ListFormat('en-GB').format(parts)}.`);
  for (const { version, tags, branches } of report.versionsKept) {
    const holders = [...tags.map((name) => `tag ${name}`), ...branches.map((name) => `branch ${name}`)];
    printStatus(`Version ${version} is kept for ${holders.join(', ') || 'a tag'}.`);
  }
  if (report.filesKept.length > 0)
    printStatus(
      `Kept ${formatCount(report.filesKept.length, 'file')} that no version needs, but that a write in progress may commit (see --orphans-older-than) or another dataset may use.`,
    );
  for (const name of report.basesSkipped)
    printStatus(
      `Base ${name} lies on another file system or in another service, and was skipped. --clean-all-bases frees its files once they are older than --orphans-older-than.`,
    );
  if (versionsRemoved === 0 && options.olderThan === undefined && options.keepVersions === undefined)
    printStatus('Versions of the last 7 days are kept, unless --older-than says otherwise.');
}
