import type { Batch, FragmentFiles, FragmentScan, Query } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import { corrupt } from '../errors.js';
import { labelOf } from '../storage/object-store.js';
import { type StoredField, allOf, encodeFields } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import type { Places } from '../table/places.js';
import type { Snapshot } from '../table/snapshot.js';
import type { Filter } from './filter.js';
import { Reads } from './reads.js';

export interface ScanPlan {
  readonly places: Places;
  /** The version whose bases the fragments refer to. */
  readonly snapshot: Snapshot | undefined;
  readonly fragments: readonly Fragment.$Properties[];
  /** The columns to give, then those that only the filter reads. */
  readonly fields: readonly StoredField[];
  readonly outputs: number;
  readonly filter?: Filter;
  readonly limit?: number;
  readonly signal?: AbortSignal;
}

/** Fragments opened ahead of the one being read, so that many small ones do not wait in turn. */
const MAX_OPEN_AHEAD = 8;
const MAX_BYTES_AHEAD = 16 << 20;

/** The plan's rows in order. Each batch is closed when the next is asked for. */
export async function* scanFragments(plan: ScanPlan): AsyncGenerator<Batch> {
  const { fragments, signal } = plan;
  signal?.throwIfAborted();
  const query = queryOf(plan);
  const ids = new Set(allOf(plan.fields).map(({ id }) => id));
  const reads = new Reads();
  const ahead: { scan: Promise<FragmentScan>; bytes: number; rows: number }[] = [];
  const stop = (): void => {
    reads.stop();
    for (const { scan } of ahead) scan.then((open) => open.close()).catch(() => {});
  };
  signal?.addEventListener('abort', stop);

  let remaining = Math.min(plan.limit ?? Infinity, Number.MAX_SAFE_INTEGER);
  let next = 0;
  const wantsMore = (): boolean => {
    const sum = (part: 'bytes' | 'rows'): number =>
      ahead.slice(1).reduce((total, open) => total + open[part], 0);
    const rows = plan.filter ? 0 : sum('rows') + (ahead[0]?.rows ?? 0);
    return (
      next < fragments.length &&
      ahead.length <= MAX_OPEN_AHEAD &&
      sum('bytes') < MAX_BYTES_AHEAD &&
      rows < remaining
    );
  };

  try {
    while (remaining > 0 && (ahead.length > 0 || next < fragments.length)) {
      while (wantsMore()) {
        const fragment = fragments[next++]!;
        const scan = openFragment(plan, query, fragment, ids, remaining, reads);
        // A failure is reported when its fragment's turn comes.
        scan.catch(() => {});
        const bytes = (fragment.files ?? []).reduce((total, { size }) => total + toNumber(size), 0);
        ahead.push({ scan, bytes, rows: liveRowsOf(fragment) });
      }
      const scan = await ahead[0]!.scan;
      for (let batch; remaining > 0 && (batch = await scan.next());) {
        try {
          signal?.throwIfAborted();
          if (batch.rows > remaining) batch.truncate(remaining);
          remaining -= batch.rows;
          yield batch;
        } finally {
          batch.close();
        }
      }
      signal?.throwIfAborted();
      scan.close();
      ahead.shift();
    }
  } catch (error) {
    throw signal?.aborted ? signal.reason : (reads.failure ?? fromNative(error));
  } finally {
    signal?.removeEventListener('abort', stop);
    stop();
  }
}

export function liveRowsOf({ physicalRows, deletionFile }: Fragment.$Properties): number {
  return toNumber(physicalRows) - toNumber(deletionFile?.rows);
}

function queryOf({ fields, outputs, filter, snapshot }: ScanPlan): Query {
  const { Query } = addon();
  try {
    return new Query(encodeFields(fields), outputs, filter?.program);
  } catch (error) {
    // The addon reads parts of a field that the table layer only carries along.
    throw snapshot
      ? corrupt(snapshot.label, 'its schema cannot be decoded', fromNative(error))
      : fromNative(error);
  }
}

async function openFragment(
  { places, snapshot }: ScanPlan,
  query: Query,
  fragment: Fragment.$Properties,
  ids: ReadonlySet<number>,
  limit: number,
  reads: Reads,
): Promise<FragmentScan> {
  const wanted = (fragment.files ?? []).filter((file) => file.fieldIds?.some((id) => ids.has(id)));
  const files = wanted.map((file) => reads.describe(places.ofDataFile(snapshot, file), file));

  async function readDeletions(): Promise<FragmentFiles['deletions']> {
    const file = fragment.deletionFile;
    if (!file) return undefined;
    const rows = toNumber(file.rows);
    if (file.inline) return { label: snapshot?.label ?? '', bytes: file.inline, isArrow: false, rows };
    const { store, key } = places.ofDeletionFile(snapshot, fragment.id ?? 0, file);
    return {
      label: labelOf(store, key),
      bytes: await store.get(key, undefined, reads.options),
      isArrow: !file.isBitmap,
      rows,
    };
  }

  const [deletions, ...opened] = await Promise.all([readDeletions(), ...files]);
  const physicalRows = toNumber(fragment.physicalRows);
  return native(() => new (addon().FragmentScan)(query, { files: opened, deletions, physicalRows }, limit));
}
