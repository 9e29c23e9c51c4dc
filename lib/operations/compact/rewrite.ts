// Copies the live rows of compaction tasks into new files, and commits those.
import { LanceError, showPath } from '../../errors.js';
import type { FragmentWriter, WrittenFile } from '../../fragments/fragment-writer.js';
import { scanFragments } from '../../fragments/scan.js';
import type { MaintainedIndex } from '../../indices/definition.js';
import type { IngestOptions } from '../../ingest/options.js';
import { WriteProgress } from '../../ingest/write-progress.js';
import { type Snapshot, liveRowsOf } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import type { NewSegment, RewriteGroup } from '../../transaction/operation.js';
import type { ChangeOptions } from '../../transaction/options.js';
import type { Success } from '../../transaction/outcome.js';
import { isDuplicate } from '../../transaction/preconditions.js';
import { commitChange, runTransaction } from '../../transaction/transaction.js';
import { buildSegments } from '../indices/build.js';
import { IdReserver, planSegments } from './indices.js';
import type { PlanOptions, CompactionTask } from './plan.js';

export interface RewriteOptions
  extends ChangeOptions, Pick<IngestOptions, 'onProgress'>, Pick<PlanOptions, 'includeIndexed'> {
  /** The indices in which the copied rows are to stay. */
  readonly indices: readonly MaintainedIndex[];
  readonly isBackground?: boolean;
}

/**
 * Runs the tasks and commits them as one version, with the index segments that cover the copies. Tasks whose fragments other writers have replaced are left
 * out. Gives `undefined` if all were, so that a new plan is needed.
 */
export async function runCompactionTasks(
  context: WriterContext,
  snapshot: Snapshot,
  tasks: readonly CompactionTask[],
  options: RewriteOptions,
): Promise<Success | undefined> {
  const groups: RewriteGroup[] = [];
  const progress = new WriteProgress(options);
  progress.total = tasks
    .flatMap(({ fragments }) => fragments)
    .reduce((rows, fragment) => rows + liveRowsOf(fragment), 0);

  const { indices, includeIndexed = false, isBackground = false, signal } = options;
  const needsIds = indices.length > 0 && !isDuplicate(context.table, snapshot, options.checkpoint);
  // Each reservation is a version, which the commit then expects in place of the caller's.
  const request = { ...options };
  const ids = needsIds ? new IdReserver(context, request) : undefined;
  let segments: NewSegment[] = [];

  const committing = runTransaction(context, snapshot, request, async (owned) => {
    await ids?.reserveFor(tasks);
    let bytes = 0;
    for (const { fragments, writeTargets, isDue } of tasks) {
      const writer = owned.newWriter(snapshot.fileVersion, writeTargets);
      const files = await copyLiveRows(context, snapshot, fragments, writer, signal, (rows) => {
        progress.rowsRead += rows;
        return progress.report(bytes + writer.bytesWritten);
      });
      bytes += writer.bytesWritten;
      if (isDue || files.length < fragments.length)
        groups.push({ fragments, files, firstId: await ids?.take(files.length) });
    }
    const plans = ids ? planSegments(snapshot, indices, groups, isBackground) : [];
    segments = await buildSegments(context, snapshot, plans, owned, { signal });
    await progress.report(bytes, true);
    const ownerMarks = tasks.flatMap(({ writeTargets }) => writeTargets.mark ?? []);
    const keptIndices = indices.map(({ name }) => name);
    return {
      kind: 'rewrite',
      snapshot,
      groups,
      ownerMarks,
      includeIndexed,
      keptIndices,
      segments,
      isBackground,
    };
  });
  const success = await committing.catch(async (error: unknown) => {
    // Another compaction may have replaced the fragments, and a cleanup removed their files.
    if (!(await context.table.isOutdatedBy(error, snapshot))) throw error;
  });
  if (isBackground && success?.stats.segmentsAdded)
    await commitChange(context, { kind: 'restateSegments', ids: segments.map(({ id }) => id) }, {});
  return success && (success.status === 'committed' || groups.length === 0) ? success : undefined;
}

async function copyLiveRows(
  { resolver }: WriterContext,
  snapshot: Snapshot,
  fragments: CompactionTask['fragments'],
  files: FragmentWriter,
  signal: AbortSignal | undefined,
  onRows: (rows: number) => Promise<void>,
): Promise<WrittenFile[]> {
  const { fields } = snapshot;
  for await (const batch of scanFragments({
    resolver,
    basePaths: snapshot,
    fragments,
    fields,
    outputs: fields.length,
    asStored: true,
    signal,
  })) {
    const [unfit] = await files.write(batch, fields, false);
    if (unfit) {
      const problem = `${showPath(unfit.path)} has a null that its type or file version ${snapshot.fileVersion} cannot store`;
      throw new LanceError('UNSUPPORTED', `Cannot compact ${resolver.root.uri}: ${problem}.`, {
        path: unfit.path,
      });
    }
    await onRows(batch.rows);
  }
  return files.finish();
}
