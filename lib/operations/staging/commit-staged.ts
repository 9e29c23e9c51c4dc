// Commits staged writes, or removes them.
import { objectsOf, removeFiles } from '../../fragments/fragment-writer.js';
import { keyOf } from '../../ingest/key.js';
import { checkOutsideDataset } from '../../table/target-bases.js';
import type { Snapshot } from '../../table/snapshot.js';
import { inCommitQueue } from '../../transaction/commit-queue.js';
import type { WriterContext } from '../../transaction/context.js';
import type { AddRows } from '../../transaction/operation.js';
import type { CommitOptions } from '../../transaction/options.js';
import type { Success } from '../../transaction/outcome.js';
import type { OwnedFiles } from '../../transaction/owned-files.js';
import { checkPreconditions, isDuplicate } from '../../transaction/preconditions.js';
import { StagedCommits } from '../../transaction/staged-commits.js';
import { type Staged, type StagedWrites, decodeStaged } from '../../transaction/staged.js';
import { runTransaction } from '../../transaction/transaction.js';
import { FileReferences } from '../cleanup/file-references.js';
import { withIndicesCurrent } from '../indices/update.js';
import { type WriteResult, resultOf, writeResultOf } from '../result.js';
import { writeInOneCommit } from '../write/one-commit.js';
import { operationFor } from '../write/options.js';
import { checkStagedOptions, checkNoNullKey, pendingFilesOf, stagedRulesOf } from './compatibility.js';

export async function commitStaged(
  context: WriterContext,
  staged: readonly Staged[],
  options: CommitOptions,
): Promise<WriteResult> {
  const { table, resolver } = context;
  const given: unknown = Array.isArray(staged) ? [...(staged as Staged[])] : staged;
  const latest = await table.latest(options.signal);
  const all = decodeStaged(given, resolver, latest);
  if (all.size === 0) return writeInOneCommit(context, { kind: 'array', items: [] }, options);
  const earlier = new StagedCommits(table, all, options.mode === 'overwrite');
  if ((await earlier.areCommittedIn(latest)) || isDuplicate(table, latest, options.checkpoint))
    return resultOf(latest!.version, { duplicate: true });
  checkPreconditions(table, latest, options.mode ?? 'append', options);
  const success = await runTransaction(context, latest, { ...options, staged: earlier }, (files) =>
    adoptStaged(context, files, all, latest, options),
  );
  return withIndicesCurrent(context, stagedResultOf(success, all), options);
}

/** Gives the files of staged writes to a transaction, and makes the one operation that adds them all. */
export async function adoptStaged(
  { table, resolver, settings }: WriterContext,
  files: OwnedFiles,
  all: StagedWrites,
  latest: Snapshot | undefined,
  options: CommitOptions,
): Promise<AddRows> {
  const { mode = 'append', expectedVersion, signal } = options;
  const staged = [...all.values()];
  const joined = mode === 'overwrite' ? undefined : latest;
  const key = keyOf(options, joined);
  checkStagedOptions(all, options, key);
  const writes = pendingFilesOf(table, all, joined, key, mode !== 'replace');
  const rules = stagedRulesOf(all, options, settings.schema);
  const newBases = [
    ...new Map(
      staged.flatMap((write) => write.newBases).map((base) => [JSON.stringify(base), base]),
    ).values(),
  ];
  for (const base of newBases) await checkOutsideDataset(table.store.uri, base);

  files.adopt(staged.flatMap((write) => write.files));
  await files.checkAll();
  if (key.length > 0) await checkNoNullKey(all, key, resolver, signal);
  const reads = expectedVersion === undefined ? staged.flatMap(({ read }) => read ?? []) : [];
  const [read] = reads.toSorted((a, b) => a.version - b.version);
  return {
    ...operationFor(options),
    rules,
    writes,
    newBases,
    ownerMarks: [...new Set(staged.flatMap(({ mark }) => mark ?? []))],
    read,
  };
}

export function stagedResultOf(success: Success, all: StagedWrites): WriteResult {
  const rowsRejected = [...all.keys()].reduce((sum, staged) => sum + staged.rowsRejected, 0);
  return { ...writeResultOf(success), rowsRejected };
}

/** Removes the files of staged writes, apart from those that some version uses. */
export async function discardStaged(
  { table, resolver }: WriterContext,
  staged: readonly Staged[],
): Promise<void> {
  const files = [...decodeStaged(staged, resolver).values()].flatMap((write) => write.files);
  if (files.length === 0) return;
  await inCommitQueue(table, async () => {
    const references = new FileReferences(table, undefined);
    await references.readVersions();
    await references.pinBranches((await references.readRefs()).branches);
    const unused = files.filter(({ entry }) => references.lastUseOf(entry.path) === undefined);
    await removeFiles(unused.flatMap(objectsOf)).catch((error: unknown) => {
      throw resolver.withBaseName(error);
    });
  });
}
