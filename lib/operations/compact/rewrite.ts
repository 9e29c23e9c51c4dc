// Copies the live rows of runs into new files, and commits those.
import { LanceError, showPath } from '../../errors.js';
import type { FragmentWriter, WrittenFile } from '../../fragments/fragment-writer.js';
import { scanFragments } from '../../fragments/scan.js';
import type { IngestOptions } from '../../ingest/options.js';
import { WriteProgress } from '../../ingest/write-progress.js';
import { type Snapshot, liveRowsOf } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import type { RewriteGroup } from '../../transaction/operation.js';
import type { ChangeOptions } from '../../transaction/options.js';
import type { Success } from '../../transaction/outcome.js';
import { runTransaction } from '../../transaction/transaction.js';
import type { PlanOptions, CompactionTask } from './plan.js';

export type RewriteOptions = ChangeOptions &
  Pick<IngestOptions, 'onProgress'> &
  Pick<PlanOptions, 'includeIndexed'>;

/** Runs that other writers have overtaken are left out. Gives `undefined` if all were, so that a new plan is needed. */
export async function runCompactionTasks(
  context: WriterContext,
  snapshot: Snapshot,
  runs: readonly CompactionTask[],
  options: RewriteOptions,
): Promise<Success | undefined> {
  const groups: RewriteGroup[] = [];
  const progress = new WriteProgress(options);
  progress.total = runs
    .flatMap(({ fragments }) => fragments)
    .reduce((rows, fragment) => rows + liveRowsOf(fragment), 0);

  const committing = runTransaction(context, snapshot, options, async (owned) => {
    let bytes = 0;
    for (const { fragments, writeTargets, isDue } of runs) {
      const writer = owned.newWriter(snapshot.fileVersion, writeTargets);
      const files = await copy(context, snapshot, fragments, writer, options.signal, (rows) => {
        progress.seen += rows;
        return progress.report(bytes + writer.bytesWritten);
      });
      bytes += writer.bytesWritten;
      if (isDue || files.length < fragments.length) groups.push({ fragments, files });
    }
    await progress.report(bytes, true);
    const ownerMarks = runs.flatMap(({ writeTargets }) => writeTargets.mark ?? []);
    return { kind: 'rewrite', snapshot, groups, ownerMarks, includeIndexed: options.includeIndexed ?? false };
  });
  const success = await committing.catch(async (error: unknown) => {
    // Another compaction may have replaced the fragments, and a cleanup removed their files.
    if (!(await context.table.isOutdatedBy(error, snapshot))) throw error;
  });
  return success && (success.status === 'committed' || groups.length === 0) ? success : undefined;
}

async function copy(
  { resolver }: WriterContext,
  scope: Snapshot,
  fragments: CompactionTask['fragments'],
  files: FragmentWriter,
  signal: AbortSignal | undefined,
  onRows: (rows: number) => Promise<void>,
): Promise<WrittenFile[]> {
  const { fields } = scope;
  for await (const batch of scanFragments({
    resolver,
    scope,
    fragments,
    fields,
    outputs: fields.length,
    asStored: true,
    signal,
  })) {
    const [fault] = await files.write(batch, fields, false);
    if (fault) {
      const problem = `${showPath(fault.path)} has a null that its type or file version ${scope.fileVersion} cannot store`;
      throw new LanceError('UNSUPPORTED', `Cannot compact ${resolver.root.uri}: ${problem}.`, {
        path: fault.path,
      });
    }
    await onRows(batch.rows);
  }
  return files.finish();
}
