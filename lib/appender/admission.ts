// Decides which entries of a group are committed. Each is checked in turn, as if it were a commit of its own.
import { LanceError, hasCode, invalidArgument, show } from '../errors.js';
import { WriteSchema } from '../ingest/write-schema.js';
import { hasOnlyAdvanced } from '../table/history.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import { Table } from '../table/table.js';
import type { MetadataUpdate } from '../transaction/committer.js';
import type { WriterContext } from '../transaction/context.js';
import { checkpointAdvances } from '../transaction/preconditions.js';
import { option, phrase } from '../wording.js';
import type { Entry, EntryBatch } from './entry.js';
import type { LogPosition } from './log/identity.js';
import type { AppenderSettings } from './options.js';

export interface Admission {
  readonly accepted: Entry[];
  /**
   * The entries that are left out, each with its error. One whose checkpoint is stored already is neither
   * accepted nor refused.
   */
  readonly refused: Map<Entry, unknown>;
  /**
   * The updates of the checkpoints and of the log's position. The commit conflicts if another writer changes
   * one first.
   */
  readonly metadata: MetadataUpdate[];
  /** The dataset's columns, with those that the accepted entries add. They are matched by name. */
  readonly schema: WriteSchema;
}

/**
 * An acknowledged entry follows a checkpoint value that the dataset has lost, as by a restore. The entry must
 * stay in the log.
 */
export class CheckpointRolledBack extends LanceError {}

export function admitEntries(
  { table, settings }: WriterContext,
  latest: Snapshot | undefined,
  entries: readonly Entry[],
  given: {
    position: LogPosition | undefined;
    settings: AppenderSettings;
    unfit: ReadonlyMap<Entry, unknown>;
  },
): Admission {
  const { position, unfit } = given;
  const stored = latest?.manifest.tableMetadata ?? {};
  const updates = new Map<string, string | undefined>();
  if (position && entries.length > 0) {
    updates.set(position.key, String(entries.at(-1)!.logged!.sequence));
    for (const key of position.obsoleteKeys) updates.set(key, undefined);
  }

  const policies = new Set([given.settings.newColumns, ...entries.map((entry) => entry.newColumns)]);
  const newColumns = (['add', 'ignore'] as const).find((policy) => policies.has(policy)) ?? 'error';
  const schema = new WriteSchema(latest, latest ? { ...settings, schema: undefined, types: [] } : settings, {
    ...given.settings,
    newColumns,
  });
  schema.hasKeyLists = schema.merge?.keyLists !== undefined;
  const names = latest && new Set(latest.fields.map(({ name }) => name));
  const [accepted, refused] = [[] as Entry[], new Map<Entry, unknown>()];
  for (const entry of entries) {
    const { checkpoint, batches } = entry;
    const key = CHECKPOINT_PREFIX + checkpoint?.name;
    try {
      if (
        checkpoint &&
        !checkpointAdvances(checkpoint, updates.get(key) ?? stored[key] ?? null, table.store.uri)
      )
        continue;
      if (unfit.has(entry)) throw unfit.get(entry);
      for (const batch of batches)
        schema.evolve({ fields: columnsWanted(batch, names), metadata: schema.metadata });
      if (schema.columns.length === 0) throw noColumns();
      if (checkpoint) updates.set(key, checkpoint.value);
      accepted.push(entry);
    } catch (error) {
      // Logged rows have been acknowledged, so they may be dropped only if another writer has moved their
      // checkpoint. Any other error fails the whole commit and leaves them in the log.
      if (position && !hasCode(error, 'CONFLICT')) throw error;
      refused.set(entry, error);
    }
  }
  schema.finalize();
  const metadata = [...updates].map(([key, value]) => ({ key, expected: stored[key], value }));
  return { accepted, refused, metadata, schema };
}

/**
 * Throws `CheckpointRolledBack` unless the logged entries that were `refused` for their checkpoint may be
 * dropped. They may if another writer has taken over their source. That is so if the checkpoint is at their
 * value or a later entry's, or if the history since they were logged is complete and has no restore, which
 * could have moved the checkpoint back.
 */
export async function checkTakenOver(
  table: Table,
  latest: Snapshot | undefined,
  entries: readonly Entry[],
  refused: ReadonlyMap<Entry, unknown>,
): Promise<void> {
  const checked = new Set<string>();
  for (const entry of refused.keys()) {
    const { name, value, after } = entry.checkpoint!;
    const stored = latest?.checkpoints[name];
    if (checked.has(name)) continue;
    const later = entries.slice(entries.indexOf(entry));
    if (later.some(({ checkpoint }) => checkpoint?.name === name && checkpoint.value === stored)) continue;
    checked.add(name);
    if (stored !== undefined && (await hasOnlyAdvanced(table, entry.logged!.version, latest!))) continue;
    const problem = `Checkpoint ${show(name)} of ${table.store.uri} is at ${show(stored ?? null)}, where a restore may have moved it back, but acknowledged rows follow ${show(after)}`;
    const remedy = [
      `load the source up to ${show(after)} again to have them stored`,
      `set the checkpoint to ${show(value)} if the dataset has them`,
    ];
    throw new CheckpointRolledBack('CONFLICT', `${problem}.`, { remedy });
  }
}

export function noColumns(): Error {
  return invalidArgument('There is no dataset yet, and no key or schema to create one with.', {
    remedy: phrase`declare ${option('schema', { text: 'a schema' })}`,
  });
}

/**
 * The columns of a batch that the commit needs. One that the dataset lacks, as after a drop, is needed only
 * if it has a value.
 */
function columnsWanted(
  { batch, columns }: EntryBatch,
  names: ReadonlySet<string> | undefined,
): EntryBatch['columns'] {
  if (!names || columns.every(({ name }) => names.has(name))) return columns;
  const { children } = batch.export(0, batch.rows);
  return columns.filter(({ name }, index) => names.has(name) || children[index]!.nullCount < batch.rows);
}
