// When and how a vector index gets its centroids.
import { inParallel } from '../async/semaphore.js';
import { addon, native } from '../binding/load.js';
import { findRows, searchFor } from '../fragments/find.js';
import { isNull } from '../schema/predicate.js';
import type { VectorType } from '../schema/types.js';
import { pathOf } from '../table/field-paths.js';
import type { Fragment } from '../table/generated/messages.js';
import { PARALLEL_READS } from '../table/table.js';
import { typeAt } from './column.js';
import { rowsOf } from './coverage.js';
import { type Definition, type MaintainedIndex, type SegmentAccess, readInfo } from './definition.js';
import { type VectorSettings, vectorSettingsOf, withPartitionRows } from './details.js';
import { type IndexInput, runJob } from './job.js';

const PARTITION_ROWS = 4096;
const MAX_PARTITIONS = 4096;

/** An index is trained again once it has this many times the vectors that it was trained on, if that would gain. */
const GROWTH = 4;

/** Centroids of fewer vectors each than this would gain from more, even without more partitions. */
const WELL_TRAINED_ROWS = 256;

/** `definition` with a model that is trained on the input's rows. It never has fewer partitions than the old model. */
export async function trained(definition: Definition, input: IndexInput, seed: number): Promise<Definition> {
  const settings = vectorSettingsOf(definition)!;
  const { size, item } = typeAt(input.chain) as VectorType;
  const training = {
    metric: settings.metric,
    bits: settings.bits,
    element: item.kind,
    dimensions: size,
    partitionRows: PARTITION_ROWS,
    ...partitionBounds(settings, definition),
    seed,
  };
  const job = native(() => addon().IndexJob.train(JSON.stringify(training), input.memoryLimit));
  const { model, vectors } = await runJob(job, input);
  const partitionRows = Math.max(1, Math.floor(vectors! / model!.partitions));
  return { ...definition, ...withPartitionRows(definition, partitionRows), model };
}

/** Whether an index must be trained before its unindexed rows are added: it has no model, or has outgrown it. */
export async function needsTraining(index: MaintainedIndex, access: SegmentAccess): Promise<boolean> {
  const { definition, segments, unindexed } = index;
  const settings = definition.kind === 'vector' ? vectorSettingsOf(definition) : undefined;
  if (!settings || !definition.model) return settings !== undefined;
  const { partitions } = definition.model;
  const rowsEach = settings.partitionRows || PARTITION_ROWS;
  const { minPartitions, maxPartitions } = partitionBounds(settings, definition);
  const isOutgrown = (vectors: number): boolean => {
    const wanted = Math.max(minPartitions, Math.min(Math.floor(vectors / PARTITION_ROWS), maxPartitions));
    return vectors >= GROWTH * partitions * rowsEach && (wanted > partitions || rowsEach < WELL_TRAINED_ROWS);
  };
  if (!isOutgrown(rowsOf(access.snapshot.fragments))) return false;

  // The column may be mostly null, as it is until a fill has reached the rows.
  const indexed = await inParallel(segments, PARALLEL_READS, async (segment) =>
    Math.min((await readInfo(segment, 'auxiliary.idx', access)).rows, rowsOf(segment.fragments)),
  );
  const vectors = indexed.reduce((sum, rows) => sum + rows, 0);
  return (
    isOutgrown(vectors + rowsOf(unindexed)) &&
    isOutgrown(vectors + (await countVectors(index, unindexed, access)))
  );
}

function partitionBounds(
  { partitions }: VectorSettings,
  { model }: Definition,
): { minPartitions: number; maxPartitions: number } {
  const minPartitions = partitions ?? model?.partitions ?? 1;
  return { minPartitions, maxPartitions: partitions ?? Math.max(minPartitions, MAX_PARTITIONS) };
}

/** The live rows of these fragments that have a vector. */
async function countVectors(
  { chain }: MaintainedIndex,
  fragments: readonly Fragment[],
  { resolver, snapshot, signal }: SegmentAccess,
): Promise<number> {
  const search = searchFor(snapshot, isNull(pathOf(chain)));
  const nulls = await findRows({ resolver, basePaths: snapshot, fragments, signal, ...search });
  return Math.max(
    0,
    nulls.reduce((rows, { size }) => rows - size, rowsOf(fragments)),
  );
}
