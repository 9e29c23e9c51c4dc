import { onAbort } from '../async/abort.js';
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import type { Batch, FragmentScan, Query } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import { corrupt } from '../errors.js';
import type { Field } from '../schema/types.js';
import type { BasePathResolver, BasePaths } from '../table/base-path-resolver.js';
import { extendFields } from '../table/field-ids.js';
import { type StoredField, encodeFields, toStoredFields } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import { bytesOfFiles, liveRowsOf } from '../table/snapshot.js';
import { withExternalSizes } from './blobs/external.js';
import { FileReads, readFieldsOf } from './file-reads.js';
import type { Filter } from './filter.js';
import { Prefetcher } from './prefetch.js';

export interface ScanPlan {
  readonly resolver: BasePathResolver;
  /** The version whose bases the fragments refer to. */
  readonly basePaths: BasePaths;
  readonly fragments: readonly Fragment.$Properties[];
  /** The columns to output, followed by those that only the filter reads. */
  readonly fields: readonly StoredField[];
  /** How many of `fields`, from the first on, are output. */
  readonly outputs: number;
  readonly filter?: Filter;
  /** Keeps JSON columns in their stored binary form, for rows that are only written again. */
  readonly asStored?: boolean;
  /**
   * Adds a last column of row addresses: the fragment's id in the upper 32 bits, and the row's offset in the
   * lower.
   */
  readonly withAddresses?: boolean;
  /**
   * For fragments that are read in part, the start and end of that part, counted in live rows before the
   * filter.
   */
  readonly spans?: ReadonlyMap<Fragment.$Properties, readonly [number, number]>;
  readonly limit?: number;
  readonly signal?: AbortSignal;
}

/** The most fragments that are opened ahead of the one being read. Each decodes its first batch. */
const MAX_OPEN_AHEAD = 8;
const MAX_BYTES_AHEAD = 16 << 20;
/**
 * Fragments up to this size go to the addon in groups, because a call for each would cost more than decoding
 * them.
 */
const SMALL_BYTES = 128 << 10;
const MAX_GROUP = 64;

/** Reads the plan's rows in order. Each batch is closed when the next is asked for. */
export async function* scanFragments(plan: ScanPlan): AsyncGenerator<Batch> {
  const { resolver, basePaths, fragments, signal } = plan;
  signal?.throwIfAborted();
  const query = queryOf(plan);
  const read = readFieldsOf(plan.fields);
  const reads = new FileReads();
  const readsAllOf = (fragment: Fragment.$Properties): boolean =>
    !plan.filter && plan.limit === undefined && !plan.spans?.has(fragment);
  const prefetcher = new Prefetcher({ resolver, basePaths, fragments, readsAllOf }, reads, read);
  const ahead: { scan: Promise<FragmentScan>; bytes: number; rows: number }[] = [];
  const stop = (): void => {
    reads.stop();
    for (const { scan } of ahead) scan.then((opened) => opened.close()).catch(() => {});
  };
  const unwatch = onAbort(signal, stop);

  let lastGroup: Promise<unknown> | undefined;
  async function open(group: Fragment.$Properties[], start: number, end: number): Promise<FragmentScan> {
    const describers = group.map(() => prefetcher.take());
    // Opening a group awaits no I/O, so groups open in turn. All at once, they would block the event loop.
    if (group.length > 1) {
      await lastGroup;
      if (isYieldDue()) await yieldToEventLoop();
    }
    const files = await Promise.all(describers.map((describe) => describe()));
    return native(() => new (addon().FragmentScan)(query, files, start, end));
  }

  let remaining = Math.min(plan.limit ?? Infinity, Number.MAX_SAFE_INTEGER);
  let next = 0;
  const wantsMore = (): boolean => {
    const sum = (part: 'bytes' | 'rows'): number =>
      ahead.slice(1).reduce((total, one) => total + one[part], 0);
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
        const group = groupAt(plan, next);
        const [start, last] = plan.spans?.get(group[0]!) ?? [0, Number.MAX_SAFE_INTEGER];
        const end = plan.filter ? last : Math.min(last, start + remaining);
        next += group.length;
        const scan = open(group, start, end);
        // A failure is reported when its fragment's turn comes.
        const settled = scan.catch(() => {});
        if (group.length > 1) lastGroup = settled;
        const total = (measure: typeof liveRowsOf): number =>
          group.reduce((sum, one) => sum + measure(one), 0);
        ahead.push({ scan, bytes: total(bytesOfFiles), rows: Math.min(total(liveRowsOf), last) - start });
      }
      // A scan with a limit may end at any fragment, so it looks only as far ahead as it has come.
      prefetcher.fill(plan.limit === undefined ? Infinity : next - ahead.length);
      const scan = await ahead[0]!.scan;
      for (let batch; remaining > 0 && (batch = await scan.next());) {
        try {
          signal?.throwIfAborted();
          if (batch.rows > remaining) batch.truncate(remaining);
          remaining -= batch.rows;
          if (read.givesBlobs && !plan.asStored) batch = await withExternalSizes(query, batch, signal);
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
    throw await reads.errorOf(error, resolver, basePaths, signal);
  } finally {
    unwatch();
    stop();
  }
}

/**
 * The fragments to open together: the one at `start`, and if it is small also the small ones that follow it.
 */
function groupAt({ fragments, limit, spans }: ScanPlan, start: number): Fragment.$Properties[] {
  const group = fragments.slice(start, start + (limit === undefined ? MAX_GROUP : 1));
  // A deletion file or an unknown size takes a request, and a group would send all of those at once.
  const end = group.findIndex(
    (fragment) =>
      fragment.deletionFile ||
      spans?.has(fragment) ||
      !(bytesOfFiles(fragment) > 0 && bytesOfFiles(fragment) <= SMALL_BYTES),
  );
  return end < 0 ? group : group.slice(0, Math.max(end, 1));
}

/** The fragments and spans that hold `limit` live rows, starting at live row number `offset`. */
export function fragmentsInRange(
  all: readonly Fragment[],
  offset: number,
  limit: number,
): Pick<ScanPlan, 'fragments' | 'spans'> {
  const [fragments, spans] = [[] as Fragment[], new Map<Fragment, [number, number]>()];
  let first = 0;
  for (const fragment of all) {
    const rows = liveRowsOf(fragment);
    const [start, end] = [Math.max(0, offset - first), Math.min(rows, offset + limit - first)];
    if (start < end) fragments.push(fragment);
    if (start < end && end - start < rows) spans.set(fragment, [start, end]);
    first += rows;
  }
  return { fragments, spans };
}

export function queryOf({
  fields,
  outputs,
  filter,
  basePaths,
  asStored = false,
  withAddresses = false,
}: Omit<ScanPlan, 'fragments' | 'resolver'>): Query {
  const { Query } = addon();
  try {
    return new Query(
      encodeFields(fields),
      outputs,
      filter?.program,
      [...(filter?.lists ?? [])],
      asStored,
      withAddresses,
    );
  } catch (error) {
    // The addon decodes parts of a field, such as its logical type, that the table layer has not validated.
    throw corrupt(basePaths.label, 'its schema cannot be decoded', fromNative(error));
  }
}

/** A projection and filter for batches that come from files or other sources, and so have no stored fields. */
export function queryOfColumns(columns: readonly Field[], outputs = columns.length, filter?: Filter): Query {
  let id = 0;
  const fields = extendFields([], toStoredFields(columns), () => id++);
  return queryOf({ fields, outputs, filter, basePaths: { label: 'The source', bases: [] } });
}
