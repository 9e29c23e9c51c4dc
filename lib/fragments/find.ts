// Finds rows in fragments without making them JavaScript values.
import { isDeepStrictEqual } from 'node:util';
import { onAbort } from '../async/abort.js';
import { inParallel } from '../async/semaphore.js';
import type { FragmentFiles, KeySet, Query, RowSet } from '../binding/addon.js';
import { addon } from '../binding/load.js';
import type { Predicate } from '../schema/predicate.js';
import { concurrencyOf } from '../storage/capabilities.js';
import { type StoredField, encodeFields } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import { withAllRows } from './deletions.js';
import { type Snapshot, bytesOfFiles, dataFilesKeyOf } from '../table/snapshot.js';
import { blobBytesOf } from './blobs/sizes.js';
import { FileReads, readFieldsOf, remoteStoreOf } from './file-reads.js';
import { compileFilter } from './filter.js';
import { type ScanPlan, queryOf } from './scan.js';

export interface RowSearch extends Omit<ScanPlan, 'outputs' | 'limit'> {
  /**
   * Work that may begin with one fragment's rows while others are still searched. It is called only for remote
   * fragments that are small enough to be searched many at once, where it holds up no other.
   */
  readonly onFound?: (fragment: Fragment.$Properties, rows: RowSet) => Promise<void>;
}

const MIN_PARALLEL_FRAGMENTS = 8;

/** The filter of a predicate on a version, and the columns that it reads. */
export function searchFor(snapshot: Snapshot, where: Predicate): Pick<RowSearch, 'fields' | 'filter'> {
  const filter = compileFilter(where, snapshot.schema.fields);
  return { fields: snapshot.fields.filter(({ name }) => filter.columns.has(name)), filter };
}

/**
 * For each fragment, the rows that have one of `keys`, or without keys that pass the filter. It includes
 * deleted rows.
 */
export function findRows(search: RowSearch, keys?: KeySet): Promise<RowSet[]> {
  const atOnce = fragmentsAtOnce(search);
  const onFound = atOnce > MIN_PARALLEL_FRAGMENTS ? search.onFound : undefined;
  return withQuery(search, (query, describe) =>
    inParallel(search.fragments, atOnce, async (fragment) => {
      const rows = await addon().findRows(query, await describe(fragment), keys);
      if (onFound && rows.size > 0) await onFound(fragment, rows);
      return rows;
    }),
  );
}

/** Collects the keys of all rows. Gives null if they take more than `limit` bytes. */
export function gatherKeys(search: RowSearch, limit: number): Promise<KeySet | null> {
  return withQuery(
    search,
    async (query, describe) =>
      (await addon().collectKeys(
        query,
        await inParallel(search.fragments, fragmentsAtOnce(search), describe),
        limit,
      )) ?? null,
  );
}

/** The stored size of some columns of a fragment, and of the whole fragment. Both include blob files. */
export interface StoredBytes {
  readonly columns: number;
  readonly fragment: number;
}

/** For each fragment, the stored size of the search's columns, which are among those of `schema`. */
export async function storedBytes(search: RowSearch, schema: readonly StoredField[]): Promise<StoredBytes[]> {
  const sizes = await withQuery(search, (query, describe) =>
    inParallel(search.fragments, fragmentsAtOnce(search), async (fragment) =>
      addon().storedBytes(query, await describe(fragment)),
    ),
  );
  const [own, all] = [await blobBytesOf(search), await blobBytesOf({ ...search, fields: schema })];
  return search.fragments.map((fragment, index) => ({
    columns: sizes[index]! + own[index]!,
    fragment: bytesOfFiles(fragment) + all[index]!,
  }));
}

/** Remembers what a search found in each fragment, so that a later version costs only its new ones. */
export class MatchCache {
  readonly #find: (search: RowSearch) => Promise<RowSet[]>;
  readonly #found = new Map<string, RowSet>();
  #query: unknown;

  constructor(find: (search: RowSearch) => Promise<RowSet[]>) {
    this.#find = find;
  }

  /** The matching rows of each fragment that has any. Only fragments that are not cached are searched. */
  async matchesIn(search: RowSearch & { fragments: readonly Fragment[] }): Promise<Map<Fragment, RowSet>> {
    const queryKey = `${Buffer.from(encodeFields(search.fields)).toString('latin1')} ${search.filter?.program}`;
    const query = [queryKey, search.filter?.lists];
    if (!isDeepStrictEqual(query, this.#query)) this.#found.clear();
    this.#query = query;

    const all: readonly Fragment[] = search.fragments;
    const fragments = all.filter((fragment) => !this.#found.has(dataFilesKeyOf(fragment)));
    const results = fragments.length > 0 ? await this.#find({ ...search, fragments }) : [];
    for (const [index, rows] of results.entries()) this.#found.set(dataFilesKeyOf(fragments[index]!), rows);
    const found = all.map((fragment) => [fragment, this.#found.get(dataFilesKeyOf(fragment))!] as const);
    return new Map(found.filter(([, rows]) => rows.size > 0));
  }
}

/**
 * How many fragments to search at once. A search keeps none of the rows that it decodes, so for remote fragments only
 * the store and the stored bytes set the bound.
 */
function fragmentsAtOnce({ resolver, basePaths, fragments }: RowSearch): number {
  const store = fragments[0] && remoteStoreOf(resolver, basePaths, fragments[0]);
  if (!store) return MIN_PARALLEL_FRAGMENTS;
  const largest = fragments.reduce((most, one) => Math.max(most, bytesOfFiles(one) || Infinity), 1);
  const fitting = Math.floor(resolver.reads.aheadBytes / largest);
  return Math.max(MIN_PARALLEL_FRAGMENTS, Math.min(concurrencyOf(store), fitting));
}

async function withQuery<T>(
  search: RowSearch,
  work: (query: Query, describe: (fragment: Fragment.$Properties) => Promise<FragmentFiles>) => Promise<T>,
): Promise<T> {
  const { resolver, basePaths, fields, signal } = search;
  const query = queryOf({ ...search, outputs: 0 });
  const read = readFieldsOf(fields);
  const reads = new FileReads();
  const stop = (): void => reads.stop();
  const unwatch = onAbort(signal, stop);
  try {
    return await work(query, (fragment) => {
      signal?.throwIfAborted();
      return reads.describeFragment(resolver, basePaths, withAllRows(fragment), read);
    });
  } catch (error) {
    throw await reads.errorOf(error, resolver, basePaths, signal);
  } finally {
    unwatch();
    stop();
  }
}
