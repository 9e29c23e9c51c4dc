// Copies the live rows of runs into new files, and commits those.
import { LanceError, showPath } from '../../errors.js';
import { Deletions } from '../../fragments/deletions.js';
import { FileSet, type WrittenFile, removeFiles } from '../../fragments/file-set.js';
import { scanFragments } from '../../fragments/scan.js';
import { settled } from '../../table/commit.js';
import { rewrite } from '../../table/edits.js';
import { checkRowsMayMove } from '../../table/features.js';
import { claimsOf } from '../../table/ownership.js';
import { type Snapshot, liveRowsOf } from '../../table/snapshot.js';
import { type WriterContext, fileSettingsOf } from '../context.js';
import { change } from '../operations/change.js';
import type { ChangeOptions, StageOptions } from '../options.js';
import { Tally } from '../tally.js';
import type { PlanOptions, Run } from './plan.js';
import { type Copied, type Swap, swapIn } from './swap.js';

export type RewriteOptions = ChangeOptions &
  Pick<StageOptions, 'onProgress'> &
  Pick<PlanOptions, 'includeIndexed'>;

export interface Rewritten extends Omit<Swap, 'replacements'> {
  readonly version: number;
}

/** Runs that other writers have overtaken are left out, and their files removed. */
export async function rewriteRuns(
  context: WriterContext,
  snapshot: Snapshot,
  runs: readonly Run[],
  options: RewriteOptions,
): Promise<Rewritten> {
  const { table } = context;
  const deletions = new Deletions(context);
  const sets: FileSet[] = [];
  const copies: Copied[] = [];
  let swap: Swap | undefined;

  async function copyAndCommit(): Promise<number> {
    const tally = new Tally(options);
    tally.total = runs
      .flatMap(({ fragments }) => fragments)
      .reduce((rows, fragment) => rows + liveRowsOf(fragment), 0);
    let bytes = 0;
    for (const { fragments, placement, isDue } of runs) {
      const set = new FileSet(fileSettingsOf(context, snapshot.fileVersion, placement));
      sets.push(set);
      const files = await copy(context, snapshot, fragments, set, options.signal, (rows) => {
        tally.seen += rows;
        return tally.report(bytes + set.bytesWritten);
      });
      bytes += set.bytesWritten;
      if (isDue || files.length < fragments.length) copies.push({ fragments, files });
      else await set.discard();
    }
    await tally.report(bytes, true);
    for (const set of sets) await set.checkUnharmed();

    const marks = runs.flatMap(({ placement }) => placement.mark ?? []);
    return change(table, 'compact', options, async (latest) => {
      checkRowsMayMove(latest, table.store.uri, 'compact');
      deletions.beginDraft();
      swap = await swapIn(latest, { snapshot, copies, deletions, includeIndexed: options.includeIndexed });
      if (swap.replacements.length === 0) return undefined;
      const draft = rewrite(latest, swap.replacements);
      const tableMetadata = { ...latest.manifest.tableMetadata, ...claimsOf(marks, latest, table) };
      return { ...draft, changes: { ...draft.changes, tableMetadata } };
    });
  }

  const version = await settled(copyAndCommit(), async (hasLanded) => {
    await deletions.settle(hasLanded);
    if (!hasLanded) return Promise.all(sets.map((set) => set.discard()));
    const used = new Set(swap?.files);
    await removeFiles(copies.flatMap(({ files }) => files).filter((file) => !used.has(file)));
    return sets.forEach((set) => set.keep());
  });
  return { ...swap!, version };
}

async function copy(
  { places }: WriterContext,
  scope: Snapshot,
  fragments: Run['fragments'],
  files: FileSet,
  signal: AbortSignal | undefined,
  onRows: (rows: number) => Promise<void>,
): Promise<WrittenFile[]> {
  const { fields } = scope;
  for await (const batch of scanFragments({
    places,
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
      throw new LanceError('UNSUPPORTED', `Cannot compact ${places.root.uri}: ${problem}.`, {
        path: fault.path,
      });
    }
    await onRows(batch.rows);
  }
  return files.finish();
}
