// Decides on each entry of a group in turn, as if each were a commit of its own.
import { LanceError, hasCode, invalidArgument, show } from '../errors.js';
import { WriteSchema } from '../ingest/write-schema.js';
import type { NewColumns } from '../schema/evolve.js';
import { hasOnlyAdvanced } from '../table/history.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import { Table } from '../table/table.js';
import type { MetadataUpdate } from '../transaction/committer.js';
import type { WriterContext } from '../transaction/context.js';
import { checkpointAdvances } from '../transaction/preconditions.js';
import type { Entry, EntryBatch } from './entry.js';
import type { LogPosition } from './log/identity.js';

export interface Admission {
  readonly accepted: Entry[];
  /** An entry whose checkpoint is stored already is in neither. */
  readonly refused: Map<Entry, unknown>;
  /** The checkpoints and the log's position, which no other writer may move meanwhile. */
  readonly metadata: MetadataUpdate[];
  /** The dataset's columns, with those that the accepted entries add. They are matched by name. */
  readonly schema: WriteSchema;
}

/** An acknowledged entry follows a value of its checkpoint that the dataset has lost. It must stay in the log. */
export class CheckpointRolledBack extends LanceError {}

export function admitEntries(
  { table, settings }: WriterContext,
  latest: Snapshot | undefined,
  entries: readonly Entry[],
  given: {
    position: LogPosition | undefined;
    newColumns: NewColumns | undefined;
    unfit: ReadonlyMap<Entry, unknown>;
  },
): Admission {
  const { position, unfit } = given;
  const held = latest?.manifest.tableMetadata ?? {};
  const updates = new Map<string, string | undefined>();
  if (position && entries.length > 0) {
    updates.set(position.key, String(entries.at(-1)!.logged!.sequence));
    for (const key of position.obsoleteKeys) updates.set(key, undefined);
  }

  const policies = new Set([given.newColumns, ...entries.map((entry) => entry.newColumns)]);
  const newColumns = (['add', 'ignore'] as const).find((policy) => policies.has(policy)) ?? 'error';
  const schema = new WriteSchema(latest, latest ? { ...settings, schema: undefined, types: [] } : settings, {
    newColumns,
  });
  const names = latest && new Set(latest.fields.map(({ name }) => name));
  const [accepted, refused] = [[] as Entry[], new Map<Entry, unknown>()];
  for (const entry of entries) {
    const { checkpoint, batches: parts } = entry;
    const key = CHECKPOINT_PREFIX + checkpoint?.name;
    try {
      if (
        checkpoint &&
        !checkpointAdvances(checkpoint, updates.get(key) ?? held[key] ?? null, table.store.uri)
      )
        continue;
      if (unfit.has(entry)) throw unfit.get(entry);
      for (const part of parts)
        schema.evolve({ fields: columnsWanted(part, names), metadata: schema.metadata });
      if (schema.columns.length === 0) throw noColumns();
      if (checkpoint) updates.set(key, checkpoint.value);
      accepted.push(entry);
    } catch (error) {
      // Rows in a log have been acknowledged. They stay there, unless a rival has taken over their checkpoint.
      if (position && !hasCode(error, 'CONFLICT')) throw error;
      refused.set(entry, error);
    }
  }
  schema.close();
  const metadata = [...updates].map(([key, value]) => ({ key, expected: held[key], value }));
  return { accepted, refused, metadata, schema };
}

/**
 * Makes sure that logged entries which were `refused` for their checkpoint may be dropped. They may if a
 * rival has taken over their source: the checkpoint is at their value or a later entry's, or the history
 * since they were logged is whole and has no restore, which would have moved it back.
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
    const remedy = `Load the source up to ${show(after)} again to have them stored, or set the checkpoint to ${show(value)} if the dataset has them`;
    throw new CheckpointRolledBack('CONFLICT', `${problem}. ${remedy}.`);
  }
}

export function noColumns(): Error {
  return invalidArgument(
    'There is no dataset yet, and no key or schema to create one with. Declare a schema.',
  );
}

/** A column that the dataset lacks, as when it was dropped just now, counts only if it has a value. */
function columnsWanted(
  { batch, columns }: EntryBatch,
  names: ReadonlySet<string> | undefined,
): EntryBatch['columns'] {
  if (!names || columns.every(({ name }) => names.has(name))) return columns;
  const { children } = batch.export(0, batch.rows);
  return columns.filter(({ name }, index) => names.has(name) || children[index]!.nullCount < batch.rows);
}
