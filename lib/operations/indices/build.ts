// Builds the segments of one transaction.
import { inParallel } from '../../async/semaphore.js';
import { rowsOf } from '../../indices/coverage.js';
import { type Definition, remember } from '../../indices/definition.js';
import type { IndexInput } from '../../indices/job.js';
import { trained } from '../../indices/training.js';
import type { IngestOptions } from '../../ingest/options.js';
import { WriteProgress } from '../../ingest/write-progress.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import type { NewSegment } from '../../transaction/operation.js';
import type { OwnedFiles } from '../../transaction/owned-files.js';

/** A segment to build. */
export interface SegmentPlan extends Pick<
  NewSegment,
  'name' | 'chain' | 'definition' | 'follows' | 'fragments'
> {
  /** Whether to train a model on these fragments first. */
  readonly trains?: boolean;
}

/** Small segments spend their time waiting for the store, so several are built at once. They share the memory limit. */
const PARALLEL_BUILDS = 4;
const SMALL_ROWS = 1 << 17;

export async function buildSegments(
  { table, resolver, settings }: WriterContext,
  snapshot: Snapshot,
  plans: readonly SegmentPlan[],
  files: OwnedFiles,
  { signal, onProgress }: Pick<IngestOptions, 'signal' | 'onProgress'>,
): Promise<NewSegment[]> {
  const progress = new WriteProgress({ onProgress });
  progress.total = rowsOf(plans.flatMap(({ fragments }) => fragments));
  let bytes = 0;
  const onRows = (rows: number): Promise<void> => ((progress.rowsRead += rows), progress.report(bytes));
  const areSmall = plans.every(({ fragments }) => rowsOf(fragments) <= SMALL_ROWS);
  const atOnce = areSmall ? Math.min(plans.length, PARALLEL_BUILDS) : 1;
  const memoryLimit = Math.floor(settings.memoryLimit / atOnce);

  const segments = await inParallel(plans, atOnce, async ({ trains, ...plan }) => {
    const input: IndexInput = { resolver, snapshot, memoryLimit, signal, ...plan };
    const seed = Math.floor(table.environment.random() * 2 ** 32);
    const definition: Definition = trains ? await trained(plan.definition, input, seed) : plan.definition;
    const writer = files.newSegmentWriter(rowsOf(plan.fragments), plan.fragments.length);
    // A vector index that has no rows to train on is declared by a segment without files.
    const isDeclaration = definition.kind === 'vector' && !definition.model;
    const written = isDeclaration ? [] : await writer.write(definition, { ...input, onRows });
    bytes = written.reduce((sum, { size }) => sum + size, bytes);
    remember(resolver, writer.id, definition);
    return { ...plan, id: writer.id, snapshot, definition, files: written };
  });
  await progress.report(bytes, true);
  return segments;
}
