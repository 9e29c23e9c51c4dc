// Reads rows by their offsets among the live rows of a version, in any order.
import { onAbort } from '../async/abort.js';
import { inParallel } from '../async/semaphore.js';
import type { Batch, FragmentScan, Query, RowSet } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { type LanceError, invalidArgument } from '../errors.js';
import { concurrencyOf } from '../storage/capabilities.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import { type Snapshot, liveRowsOf } from '../table/snapshot.js';
import { caller, phrase } from '../wording.js';
import { withExternalSizes } from './blobs/external.js';
import { readDeletedRows, withAllRows } from './deletions.js';
import { FileReads, type ReadFields, readFieldsOf } from './file-reads.js';
import { type ScanPlan, queryOf } from './scan.js';

export type TakePlan = Pick<ScanPlan, 'resolver' | 'fields' | 'outputs' | 'filter' | 'signal'> & {
  readonly snapshot: Snapshot;
};

/** About the most decoded bytes in one read. */
const READ_BYTES = 48 << 20;
const MAX_READ_ROWS = 131_072;

/** The rows of a first read, while their decoded size is not known. Compression hides it from the manifest. */
const FIRST_READ_ROWS = 128;

/** A read of some offsets that is under way. */
interface OpenRead {
  readonly scan: FragmentScan;
  readonly first: Promise<Batch | null | undefined>;
  readonly rows: number;
}

interface Prepared {
  /** The ids of the columns, unless the query has a filter. */
  readonly key: string | undefined;
  readonly query: Query;
  readonly read: ReadFields;
  /** The decoded size of a row, as the last read has shown it. */
  rowBytes?: number;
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
    await inParallel(unread, concurrencyOf(resolver.root), async (fragment) =>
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
 * Gives the rows at the offsets of each list in turn, if they pass the filter. It cuts the lists into reads whose rows
 * are in memory at once, and starts the next read meanwhile. Each batch is closed when the next is asked for.
 */
export async function* takeRows(plan: TakePlan, lists: Iterable<Float64Array>): AsyncGenerator<Batch> {
  const { resolver, snapshot, signal } = plan;
  signal?.throwIfAborted();
  const [prepared, reads] = [preparedOf(plan), new FileReads()];
  const { query, read } = prepared;

  async function open(offsets: Float64Array): Promise<OpenRead> {
    const live = await LiveRows.of(resolver, snapshot);
    const { fragments, picks } = live.locate(offsets);
    // The deleted rows go to the addon apart from the files, because they are cached.
    const deleted = await live.deletedIn(resolver, fragments);
    const files = await inParallel(fragments, concurrencyOf(resolver.root), (fragment) =>
      reads.describeFragment(
        resolver,
        snapshot,
        fragment.deletionFile ? withAllRows(fragment) : fragment,
        read,
      ),
    );
    const scan = native(() => addon().takeRows(query, files, deleted, picks));
    const first = scan.next();
    first.catch(() => {});
    return { scan, first, rows: offsets.length };
  }

  const cuts = cutIntoReads(lists, prepared);
  let [current, next] = [undefined as OpenRead | undefined, undefined as Promise<OpenRead> | undefined];
  const openNext = (): void => {
    const cut = cuts.next();
    next = cut.done ? undefined : open(cut.value);
    // A failure is reported when its turn comes.
    next?.catch(() => {});
  };
  const stop = (): void => {
    if (current || next) reads.stop();
    current?.scan.close();
    next?.then(discard).catch(() => {});
  };
  const unwatch = onAbort(signal, stop);
  try {
    openNext();
    while (next) {
      [current, next] = [await next, undefined];
      let [batch, left] = [await current.first, current.rows];
      if (batch) prepared.rowBytes = batch.bytes / batch.rows;
      openNext();
      while (batch) {
        try {
          signal?.throwIfAborted();
          left -= batch.rows;
          if (read.givesBlobs) batch = await withExternalSizes(query, batch, signal);
          yield batch;
        } finally {
          batch.close();
        }
        // Once every row has come, the call that would give null is saved.
        batch = left > 0 ? await current.scan.next() : null;
      }
      signal?.throwIfAborted();
      current.scan.close();
      current = undefined;
    }
  } catch (error) {
    throw await reads.errorOf(error, resolver, snapshot, signal);
  } finally {
    unwatch();
    stop();
  }
}

/** Cuts lists of offsets by the size that rows have had so far. While a filter passes none, each read is twice the last. */
function* cutIntoReads(lists: Iterable<Float64Array>, prepared: Prepared): Generator<Float64Array> {
  let rows = FIRST_READ_ROWS / 2;
  for (const offsets of lists) {
    for (let start = 0; start < offsets.length; start += rows) {
      const { rowBytes } = prepared;
      rows = Math.min(rowBytes === undefined ? rows * 2 : Math.ceil(READ_BYTES / rowBytes), MAX_READ_ROWS);
      yield offsets.subarray(start, start + rows);
    }
  }
}

async function discard({ scan, first }: OpenRead): Promise<void> {
  scan.close();
  (await first)?.close();
}

/** The last query of each version. Making one costs as much as reading a row. */
const lastPrepared = new WeakMap<Snapshot, Prepared>();

function preparedOf(plan: TakePlan): Prepared {
  const key = plan.filter ? undefined : plan.fields.map(({ id }) => id).join();
  const last = lastPrepared.get(plan.snapshot);
  if (key !== undefined && last?.key === key) return last;
  const prepared = {
    key,
    query: queryOf({ ...plan, basePaths: plan.snapshot }),
    read: readFieldsOf(plan.fields),
  };
  if (key !== undefined) lastPrepared.set(plan.snapshot, prepared);
  return prepared;
}
