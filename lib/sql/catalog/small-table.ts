// A Lance table of a few rows, which is read whole and replaced whole.
import { retry } from '../../async/retry.js';
import { hasCode } from '../../errors.js';
import { writerSettings } from '../../ingest/options.js';
import { writeOnce } from '../../operations/write/write-once.js';
import { planScan } from '../../operations/scan/plan.js';
import { Scan } from '../../reader/scan.js';
import type { Schema } from '../../schema/types.js';
import { classifySource } from '../../sources/source.js';
import { checkFeatures } from '../../table/features.js';
import type { OpenTable } from '../../table/open.js';
import type { Snapshot } from '../../table/snapshot.js';
import { contextOf } from '../../transaction/context.js';

/** Each lost race is another's commit, so this many changes can be made at once. */
const MAX_TRIES = 200;

const known = new WeakMap<Snapshot, readonly object[]>();

export async function rowsOf<Row extends object>(
  open: OpenTable,
  snapshot: Snapshot | undefined,
  signal: AbortSignal,
): Promise<readonly Row[]> {
  if (!snapshot) return [];
  checkFeatures(snapshot, open.table.store.uri, 'read');
  if (!known.has(snapshot))
    known.set(snapshot, await new Scan(planScan(snapshot, open.resolver, { signal })).toArray());
  return known.get(snapshot) as Row[];
}

/**
 * Stores what `change` makes of the rows, as the very next version, and asks again if another came first.
 * False if it gave none. A table that exists keeps its own columns, known or not.
 */
export async function rewrite<Row extends object>(
  open: OpenTable,
  schema: Schema,
  change: (rows: readonly Row[], latest: Snapshot | undefined) => readonly Row[] | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  let isWriting = false;
  // A conflict that `change` throws is its own verdict, and final.
  return retry(
    { attempts: MAX_TRIES, when: (error) => isWriting && hasCode(error, 'CONFLICT') },
    async () => {
      isWriting = false;
      const latest = await open.table.latest(signal);
      const rows = change(await rowsOf<Row>(open, latest, signal), latest);
      if (!rows) return false;
      isWriting = true;
      const context = contextOf(open, writerSettings({ schema: latest?.schema ?? schema }));
      await writeOnce(context, classifySource(rows), {
        mode: 'overwrite',
        expectedVersion: latest?.version ?? 0,
        signal,
      });
      return true;
    },
  );
}
