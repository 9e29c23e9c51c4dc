// Decides on each entry of a group in turn, as if each were a commit of its own.
import { hasCode, invalidArgument, show } from '../../errors.js';
import type { NewColumns } from '../../schema/evolve.js';
import { conflict } from '../../table/conflicts.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../../table/snapshot.js';
import type { Guard } from '../commit-rows.js';
import type { WriterContext } from '../context.js';
import { advances } from '../preconditions.js';
import { Target } from '../target.js';
import type { Entry, Part } from './entry.js';

export interface Sorted {
  readonly accepted: Entry[];
  /** An entry whose checkpoint is stored already is in neither. */
  readonly refused: Map<Entry, unknown>;
  /** Gives the checkpoints and the log's position, unless another writer has moved them since. */
  readonly guard: Guard;
  /** The dataset's columns, with those that the accepted entries add. They are matched by name. */
  readonly target: Target;
}

export function sortEntries(
  { table, settings }: WriterContext,
  latest: Snapshot | undefined,
  entries: readonly Entry[],
  given: {
    logKey: string | undefined;
    newColumns: NewColumns | undefined;
    unfit: ReadonlyMap<Entry, unknown>;
  },
): Sorted {
  const { logKey, unfit } = given;
  const held = latest?.manifest.tableMetadata ?? {};
  const marks = new Map<string, { from: string | undefined; to: string }>();
  if (logKey && entries.length > 0)
    marks.set(logKey, { from: held[logKey], to: String(entries.at(-1)!.sequence) });

  const policies = new Set([given.newColumns, ...entries.map((entry) => entry.newColumns)]);
  const newColumns = (['add', 'ignore'] as const).find((policy) => policies.has(policy)) ?? 'error';
  const target = new Target(latest, latest ? { ...settings, schema: undefined, types: [] } : settings, {
    newColumns,
  });
  const names = latest && new Set(latest.fields.map(({ name }) => name));
  const guard: Guard = async (snapshot) => {
    for (const [key, { from }] of marks)
      if (snapshot?.manifest.tableMetadata[key] !== from)
        throw conflict(table, `got another value for ${show(key)}`);
    return Object.fromEntries([...marks].map(([key, { to }]) => [key, to]));
  };
  const sorted: Sorted = { accepted: [], refused: new Map(), guard, target };
  for (const entry of entries) {
    const { checkpoint, parts } = entry;
    const key = CHECKPOINT_PREFIX + checkpoint?.name;
    try {
      if (checkpoint && !advances(checkpoint, marks.get(key)?.to ?? held[key] ?? null, table.store.uri))
        continue;
      if (unfit.has(entry)) throw unfit.get(entry);
      for (const part of parts)
        target.admit({ fields: columnsWanted(part, names), metadata: target.metadata });
      if (target.columns.length === 0) throw noColumns();
      if (checkpoint) marks.set(key, { from: held[key], to: checkpoint.value });
      sorted.accepted.push(entry);
    } catch (error) {
      // Rows in a log have been acknowledged. They stay there, unless a rival has taken over their checkpoint.
      if (logKey && !hasCode(error, 'CONFLICT')) throw error;
      sorted.refused.set(entry, error);
    }
  }
  target.close();
  return sorted;
}

export function noColumns(): Error {
  return invalidArgument(
    'There is no dataset yet, and no key or schema to create one with. Declare a schema.',
  );
}

/** A column that the dataset lacks, as when it was dropped just now, counts only if it has a value. */
function columnsWanted({ batch, columns }: Part, names: ReadonlySet<string> | undefined): Part['columns'] {
  if (!names || columns.every(({ name }) => names.has(name))) return columns;
  const { children } = batch.export(0, batch.rows);
  return columns.filter(({ name }, index) => names.has(name) || children[index]!.nullCount < batch.rows);
}
