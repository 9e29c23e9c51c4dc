// A Lance table of a few rows, which is read whole and replaced whole.
import { retry } from '../../async/index.js';
import { hasCode } from '../../errors.js';
import { writerSettings } from '../../ingest/index.js';
import { planScan, writeInOneCommit } from '../../operations/index.js';
import { Scan } from '../../reader/index.js';
import type { Schema } from '../../schema/index.js';
import { classifySource } from '../../sources/index.js';
import { type OpenTable, type Snapshot, checkFeatures } from '../../table/index.js';
import { contextOf } from '../../transaction/index.js';

/** An attempt fails only when another writer has committed, so this many concurrent changes all succeed. */
const MAX_TRIES = 200;

const rowCache = new WeakMap<Snapshot, readonly object[]>();

/** All rows of a version, which are read only once. A table without a version has no rows. */
export async function readRows<Row extends object>(
  open: OpenTable,
  snapshot: Snapshot | undefined,
  signal: AbortSignal,
): Promise<readonly Row[]> {
  if (!snapshot) return [];
  checkFeatures(snapshot, open.table.store.uri, 'read');
  if (!rowCache.has(snapshot))
    rowCache.set(snapshot, await new Scan(planScan(snapshot, open.resolver, { signal })).toArray());
  return rowCache.get(snapshot) as Row[];
}

/**
 * Replaces the table's rows with those that `change` returns, and calls `change` again if another commit
 * comes first. Gives false, and commits nothing, if `change` returns undefined. `schema` applies only to a
 * new table: an existing one keeps its columns, including those that we do not know.
 */
export async function replaceRows<Row extends object>(
  open: OpenTable,
  schema: Schema,
  change: (rows: readonly Row[], latest: Snapshot | undefined) => readonly Row[] | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  let isWriting = false;
  // Only a conflict from the write is retried. One that `change` throws, as for a schema that is not empty,
  // is final.
  return retry(
    { attempts: MAX_TRIES, when: (error) => isWriting && hasCode(error, 'CONFLICT') },
    async () => {
      isWriting = false;
      const latest = await open.table.latest(signal);
      const rows = change(await readRows<Row>(open, latest, signal), latest);
      if (!rows) return false;
      isWriting = true;
      const context = contextOf(open, writerSettings({ schema: latest?.schema ?? schema }));
      await writeInOneCommit(context, classifySource(rows), {
        mode: 'overwrite',
        expectedVersion: latest?.version ?? 0,
        signal,
      });
      return true;
    },
  );
}
