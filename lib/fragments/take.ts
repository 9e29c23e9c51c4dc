// Reads rows by their offsets among the live rows of a version, in any order.
import { onAbort } from '../async/abort.js';
import { inParallel } from '../async/semaphore.js';
import type { Batch, FragmentScan, Query, RowSet } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import { type LanceError, invalidArgument } from '../errors.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import { explainReadError } from '../table/read-errors.js';
import { type Snapshot, liveRowsOf } from '../table/snapshot.js';
import { caller, phrase } from '../wording.js';
import { withExternalSizes } from './blobs/external.js';
import { PARALLEL_FILES, readDeletedRows } from './deletions.js';
import { FileReads, type ReadFields, readFieldsOf } from './file-reads.js';
import { type ScanPlan, queryOf } from './scan.js';

export type TakePlan = Pick<ScanPlan, 'resolver' | 'fields' | 'outputs' | 'filter' | 'signal'> & {
  readonly basePaths: Snapshot;
};

interface OpenWindow {
  readonly scan: FragmentScan;
  readonly first: Promise<Batch | null | undefined>;
  readonly rows: number;
}

interface Prepared {
  /** The ids of the columns, unless the query has a filter. */
  readonly key: string | undefined;
  readonly query: Query;
  readonly read: ReadFields;
}

/** Where the live rows of a version are. It is kept with the version, with the deletions that have been read. */
class LiveRows {
  static readonly #known = new WeakMap<Snapshot, LiveRows>();
  /** The offset of each fragment's first row, and last the number of all rows. */
  readonly starts: Float64Array;
  readonly #snapshot: Snapshot;
  readonly #deleted = new Map<Fragment, RowSet>();

  static async of(resolver: BasePathResolver, snapshot: Snapshot): Promise<LiveRows> {
    const known = LiveRows.#known.get(snapshot);
    if (known) return known;
    const rows = new LiveRows(snapshot);
    // Old writers did not record how many rows are deleted.
    if (!snapshot.countsDeletions) await rows.deletedIn(resolver, snapshot.fragments);
    for (const [index, fragment] of snapshot.fragments.entries()) {
      const deleted = rows.#deleted.get(fragment);
      const live = deleted ? toNumber(fragment.physicalRows) - deleted.size : liveRowsOf(fragment);
      rows.starts[index + 1] = rows.starts[index]! + live;
    }
    LiveRows.#known.set(snapshot, rows);
    return rows;
  }

  private constructor(snapshot: Snapshot) {
    this.#snapshot = snapshot;
    this.starts = new Float64Array(snapshot.fragments.length + 1);
  }

  /** The fragments that hold these rows, and for each row the index of its fragment there and its offset in it. */
  locate(offsets: Float64Array): { fragments: Fragment[]; picks: Uint32Array } {
    const { starts } = this;
    const [numbers, picks] = [new Map<number, number>(), new Uint32Array(offsets.length * 2)];
    for (let row = 0; row < offsets.length; row++) {
      const offset = offsets[row]!;
      if (offset >= starts.at(-1)!) throw pastTheEnd(offset, starts.at(-1)!);
      let [low, high] = [0, starts.length - 1];
      while (high - low > 1) {
        const middle = (low + high) >>> 1;
        if (starts[middle]! <= offset) low = middle;
        else high = middle;
      }
      if (!numbers.has(low)) numbers.set(low, numbers.size);
      picks[row * 2] = numbers.get(low)!;
      picks[row * 2 + 1] = offset - starts[low]!;
    }
    return { fragments: [...numbers.keys()].map((index) => this.#snapshot.fragments[index]!), picks };
  }

  async deletedIn(resolver: BasePathResolver, fragments: readonly Fragment[]): Promise<(RowSet | null)[]> {
    const unread = fragments.filter((fragment) => fragment.deletionFile && !this.#deleted.has(fragment));
    await inParallel(unread, PARALLEL_FILES, async (fragment) =>
      this.#deleted.set(fragment, await readDeletedRows(resolver, this.#snapshot, fragment)),
    );
    return fragments.map((fragment) => this.#deleted.get(fragment) ?? null);
  }
}

/** The number of a version's live rows, also if its manifest does not record that. */
export async function countLiveRows(resolver: BasePathResolver, snapshot: Snapshot): Promise<number> {
  return (await LiveRows.of(resolver, snapshot)).starts.at(-1)!;
}

export function pastTheEnd(offset: number, rows: number): LanceError {
  return invalidArgument(
    phrase`${caller('take')}offset ${offset} is past the end: this version has ${rows} rows, counted from 0.`,
    { value: offset },
  );
}

/**
 * Reads the rows at the offsets of each window in turn, and gives those that pass the filter. A window's rows are in
 * memory at once, and the next window is read meanwhile. Each batch is closed when the next is asked for.
 */
export async function* takeRows(plan: TakePlan, windows: Iterator<Float64Array>): AsyncGenerator<Batch> {
  const { resolver, basePaths, signal } = plan;
  signal?.throwIfAborted();
  const [{ query, read }, reads] = [preparedOf(plan), new FileReads()];

  /** Begins to read a window. A failure is reported when its turn comes. */
  async function open(offsets: Float64Array): Promise<OpenWindow> {
    const live = await LiveRows.of(resolver, basePaths);
    const { fragments, picks } = live.locate(offsets);
    const deleted = await live.deletedIn(resolver, fragments);
    const files = await inParallel(fragments, PARALLEL_FILES, (fragment) =>
      reads.describeFragment(resolver, basePaths, amend(fragment, { deletionFile: null }), read),
    );
    const scan = native(() => addon().FragmentScan.take(query, files, deleted, picks));
    const first = scan.next();
    first.catch(() => {});
    return { scan, first, rows: offsets.length };
  }

  const ahead: Promise<OpenWindow>[] = [];
  const openNext = (): void => {
    const next = windows.next();
    if (!next.done) ahead[ahead.push(open(next.value)) - 1]!.catch(() => {});
  };
  const stop = (): void => {
    if (ahead.length > 0) reads.stop();
    for (const window of ahead) window.then(discard).catch(() => {});
  };
  const unwatch = onAbort(signal, stop);
  try {
    for (openNext(); ahead.length > 0; ahead.shift()) {
      const { scan, first, rows } = await ahead[0]!;
      let [batch, left] = [await first, rows];
      for (openNext(); batch; batch = left > 0 ? await scan.next() : null) {
        try {
          signal?.throwIfAborted();
          left -= batch.rows;
          if (read.givesBlobs) batch = await withExternalSizes(query, batch);
          yield batch;
        } finally {
          batch.close();
        }
      }
      signal?.throwIfAborted();
      scan.close();
    }
  } catch (error) {
    throw signal?.aborted
      ? signal.reason
      : await explainReadError(resolver, basePaths, reads.failure ?? fromNative(error));
  } finally {
    unwatch();
    stop();
  }
}

async function discard({ scan, first }: OpenWindow): Promise<void> {
  scan.close();
  (await first)?.close();
}

/** The last query of each version. Making one costs as much as reading a row. */
const lastPrepared = new WeakMap<Snapshot, Prepared>();

function preparedOf(plan: TakePlan): Prepared {
  const key = plan.filter ? undefined : plan.fields.map(({ id }) => id).join();
  const last = lastPrepared.get(plan.basePaths);
  if (key !== undefined && last?.key === key) return last;
  const prepared = { key, query: queryOf(plan), read: readFieldsOf(plan.fields) };
  if (key !== undefined) lastPrepared.set(plan.basePaths, prepared);
  return prepared;
}
