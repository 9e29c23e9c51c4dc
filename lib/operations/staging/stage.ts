import { invalidArgument } from '../../errors.js';
import type { IngestOptions } from '../../ingest/options.js';
import type { SourceKind } from '../../sources/source.js';
import { resolveTargetBases, rotated } from '../../table/target-bases.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import type { CommitOptions } from '../../transaction/options.js';
import { type Staged, encodeStaged } from '../../transaction/staged.js';
import { PendingWrite, type WriteStart } from '../write/pending-write.js';

/** The options of `stage`. Give `mode` and `key` as the commit will have them, if those change the schema or its rules. */
export type StageWriteOptions = IngestOptions & Pick<CommitOptions, 'mode' | 'key'>;

/** What one part of a job begins from. */
export type JobStart = Required<Omit<WriteStart, 'isStaged'>>;

export async function stage(
  context: WriterContext,
  source: SourceKind,
  options: StageWriteOptions,
  job?: JobStart,
): Promise<Staged> {
  const { table } = context;
  const latest = job ? job.latest : await table.latest(options.signal);
  checkSchemaKnown(context, latest, options);
  // Writes that begin on the same version would all begin with the same base.
  const writeTargets =
    job?.writeTargets ??
    rotated(
      await resolveTargetBases(context, latest, options),
      Math.floor(table.environment.random() * 2 ** 16),
    );
  options.signal?.throwIfAborted();

  // Whether the dataset may exist is for the commit to say.
  const asked =
    options.mode === 'create'
      ? ({ ...options, mode: 'append', key: latest ? undefined : options.key } as const)
      : options;
  const write = new PendingWrite(context, asked, { ...job, latest, writeTargets, isStaged: true });
  const { files, schema, rowsRejected, read } = await write.stage(source, job !== undefined);
  const { fields, metadata, fileVersion, base, unseen } = schema;
  const staging = {
    since: latest?.version ?? 0,
    baseFields: base?.fields,
    read,
    unseen: [...unseen],
    newBases: options.newBases ?? [],
    mark: writeTargets.mark,
    meant: {
      mode: options.mode === 'upsert' || options.mode === 'overwrite' ? options.mode : undefined,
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

/** Processes that each inferred a schema could disagree. */
export function checkSchemaKnown(
  { settings }: WriterContext,
  latest: Snapshot | undefined,
  { mode }: StageWriteOptions,
): void {
  if (settings.schema || (latest && mode !== 'overwrite')) return;
  const why = latest ? 'An overwrite has no schema to go by' : 'The dataset does not exist yet';
  throw invalidArgument(`${why}, and parts cannot each infer one. Pass schema to openWriter.`);
}
