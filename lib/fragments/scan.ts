import { onAbort } from '../async/abort.js';
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import type { Batch, FragmentScan, Query } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import { LanceError, corrupt, showPath } from '../errors.js';
import { type Field, contains } from '../schema/types.js';
import { extendFields } from '../table/field-ids.js';
import { explainReadError } from '../table/damage.js';
import { type StoredField, allFieldsOf, encodeFields, toStoredFields } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import type { BasePathResolver, BasePaths } from '../table/base-path-resolver.js';
import { bytesOfFiles, liveRowsOf } from '../table/snapshot.js';
import type { Filter } from './filter.js';
import { FileReads } from './file-reads.js';

export interface ScanPlan {
  readonly resolver: BasePathResolver;
  /** The version whose bases the fragments refer to. */
  readonly scope: BasePaths;
  readonly fragments: readonly Fragment.$Properties[];
  /** The columns to give, then those that only the filter reads. */
  readonly fields: readonly StoredField[];
  readonly outputs: number;
  readonly filter?: Filter;
  /** JSON stays in its stored form, for rows that are only written again. */
  readonly asStored?: boolean;
  /** A last column holds each row's fragment id in its upper 32 bits, and its offset in the lower. */
  readonly withAddresses?: boolean;
  /** For some fragments, the only live rows to read, counted before the filter. */
  readonly spans?: ReadonlyMap<Fragment.$Properties, readonly [number, number]>;
  readonly limit?: number;
  readonly signal?: AbortSignal;
}

/** Fragments opened ahead of the one being read, so that many small ones do not wait in turn. */
const MAX_OPEN_AHEAD = 8;
const MAX_BYTES_AHEAD = 16 << 20;
/** Fragments up to this size cost more to hand to the addon one by one than to decode. */
const SMALL_BYTES = 128 << 10;
const MAX_GROUP = 64;

/** The plan's rows in order. Each batch is closed when the next is asked for. */
export async function* scanFragments(plan: ScanPlan): AsyncGenerator<Batch> {
  const { resolver, scope, fragments, signal } = plan;
  signal?.throwIfAborted();
  const query = queryOf(plan);
  const ids = new Set(allFieldsOf(plan.fields).map(({ id }) => id));
  const reads = new FileReads();
  const ahead: { scan: Promise<FragmentScan>; bytes: number; rows: number }[] = [];
  const stop = (): void => {
    reads.stop();
    for (const { scan } of ahead) scan.then((opened) => opened.close()).catch(() => {});
  };
  const unwatch = onAbort(signal, stop);

  let lastGroup: Promise<unknown> | undefined;
  async function open(group: Fragment.$Properties[], start: number, end: number): Promise<FragmentScan> {
    // Groups take no request to open, so all of them at once would hold up the event loop.
    if (group.length > 1) {
      await lastGroup;
      if (isYieldDue()) await yieldToEventLoop();
    }
    const files = await Promise.all(group.map((one) => reads.describeFragment(resolver, scope, one, ids)));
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
    throw signal?.aborted
      ? signal.reason
      : await explainReadError(resolver, scope, reads.failure ?? fromNative(error));
  } finally {
    unwatch();
    stop();
  }
}

/** The fragment at `start`, and if it is small the small ones after it. */
function groupAt({ fragments, limit, spans }: ScanPlan, start: number): Fragment.$Properties[] {
  const group = fragments.slice(start, start + (limit === undefined ? MAX_GROUP : 1));
  // A deletion file or an unknown size would take a request for each at once.
  const end = group.findIndex(
    (fragment) =>
      fragment.deletionFile ||
      spans?.has(fragment) ||
      !(bytesOfFiles(fragment) > 0 && bytesOfFiles(fragment) <= SMALL_BYTES),
  );
  return end < 0 ? group : group.slice(0, Math.max(end, 1));
}

/** What reads just `limit` live rows from number `offset` on. */
export function windowOf(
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

export function checkReadable(columns: readonly Field[]): void {
  const blob = columns.find(({ type }) => contains(type, 'blob'));
  if (!blob) return;
  const message = `Column ${showPath([blob.name])} holds blobs, which lancewright cannot read. Leave it out with the columns option.`;
  throw new LanceError('UNSUPPORTED', message, { path: [blob.name] });
}

export function queryOf({
  fields,
  outputs,
  filter,
  scope,
  asStored = false,
  withAddresses = false,
}: Omit<ScanPlan, 'fragments' | 'resolver'>): Query {
  const { Query } = addon();
  try {
    return new Query(encodeFields(fields), outputs, filter?.program, asStored, withAddresses);
  } catch (error) {
    // The addon reads parts of a field that the table layer only carries along.
    throw corrupt(scope.label, 'its schema cannot be decoded', fromNative(error));
  }
}

/** A query of rows that come from no dataset. */
export function queryOfColumns(columns: readonly Field[], outputs = columns.length, filter?: Filter): Query {
  let id = 0;
  const fields = extendFields([], toStoredFields(columns), () => id++);
  return queryOf({ fields, outputs, filter, scope: { label: 'The source', bases: [] } });
}
