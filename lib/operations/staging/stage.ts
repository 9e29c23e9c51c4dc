import { invalidArgument } from '../../errors.js';
import { type MergeOptions, mergeOptionsText } from '../../ingest/merge-options.js';
import type { IngestOptions } from '../../ingest/options.js';
import type { SourceKind } from '../../sources/source.js';
import type { Snapshot } from '../../table/snapshot.js';
import { resolveTargetBases, rotated } from '../../table/target-bases.js';
import type { WriterContext } from '../../transaction/context.js';
import type { CommitOptions } from '../../transaction/options.js';
import { type Staged, encodeStaged } from '../../transaction/staged.js';
import { method, option, phrase } from '../../wording.js';
import { PendingWrite, type WriteStart } from '../write/pending-write.js';

/** The options of `stage`. Give `mode`, `key` and the other merge options as the commit will have them. */
export type StageWriteOptions<Column extends string = string> = IngestOptions &
  MergeOptions<Column> &
  Pick<CommitOptions<Column>, 'mode' | 'key'>;

/**
 * What the coordinator of `writeParts` has settled for every part: the version, the target bases and the
 * write id.
 */
export type JobStart = Required<Omit<WriteStart, 'isStaged' | 'isSnapshotAssumed' | 'head'>>;

/**
 * Writes `source` to data files without committing, and describes them as JSON. `job` is given for a part of
 * `writeParts`.
 */
export async function stage(
  context: WriterContext,
  source: SourceKind,
  options: StageWriteOptions,
  job?: JobStart,
): Promise<Staged> {
  const { table } = context;
  const latest = job ? job.latest : await table.latest(options.signal);
  checkSchemaKnown(context, latest, options);
  // The rotation starts at random, or all writes that begin on the same version would begin with the same
  // base.
  const writeTargets =
    job?.writeTargets ??
    rotated(
      await resolveTargetBases(context, latest, options),
      Math.floor(table.environment.random() * 2 ** 16),
    );
  options.signal?.throwIfAborted();

  // Only the commit checks that `'create'` finds no dataset, so the files are written as for an append.
  const asked =
    options.mode === 'create'
      ? ({ ...options, mode: 'append', key: latest ? undefined : options.key } as const)
      : options;
  const write = new PendingWrite(context, asked, { ...job, latest, writeTargets, isStaged: true });
  const { files, schema, rules, rowsRejected, hasIncompleteRows, read } = await write.stage(
    source,
    job !== undefined,
  );
  const { fields, metadata, fileVersion, base } = schema;
  const staging = {
    since: latest?.version ?? 0,
    baseFields: base?.fields,
    read,
    hasIncompleteRows,
    newBases: writeTargets.newBases ?? options.newBases ?? [],
    mark: writeTargets.mark,
    meant: {
      mode: options.mode === 'create' || (options.mode === 'append' && job) ? undefined : options.mode,
      merge: mergeOptionsText(options),
      onMatch: rules?.onMatch,
      key: options.key === undefined ? undefined : [options.key].flat(),
    },
  };
  return encodeStaged(
    { ...staging, fields, metadata, fileVersion, files },
    table.store.uri,
    rowsRejected,
    table.environment.uuid(),
  );
}

/**
 * Throws unless the schema is declared or the dataset has one. Processes that each inferred a schema could
 * disagree.
 */
export function checkSchemaKnown(
  { settings }: WriterContext,
  latest: Snapshot | undefined,
  { mode }: StageWriteOptions,
): void {
  if (settings.schema || (latest && mode !== 'overwrite')) return;
  const why = latest ? 'An overwrite has no schema to go by' : 'The dataset does not exist yet';
  throw invalidArgument(`${why}, and parts cannot each infer one.`, {
    remedy: phrase`pass ${option('schema')} to ${method('openWriter')}`,
  });
}
