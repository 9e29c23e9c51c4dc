// Finds rows in fragments without making them JavaScript values.
import { isDeepStrictEqual } from 'node:util';
import { onAbort } from '../async/abort.js';
import { inParallel } from '../async/semaphore.js';
import type { FragmentFiles, KeySet, Query, RowSet } from '../binding/addon.js';
import { addon, fromNative } from '../binding/load.js';
import { explainReadError } from '../table/read-errors.js';
import { allFieldsOf, encodeFields } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import { amend } from '../table/messages.js';
import { dataFilesKeyOf } from '../table/snapshot.js';
import { FileReads } from './file-reads.js';
import { type ScanPlan, queryOf } from './scan.js';

export type RowSearch = Omit<ScanPlan, 'outputs' | 'limit'>;

const PARALLEL_FRAGMENTS = 8;

/**
 * For each fragment, the rows that have one of `keys`, or without keys that pass the filter. It includes
 * deleted rows.
 */
export function findRows(search: RowSearch, keys?: KeySet): Promise<RowSet[]> {
  return withQuery(search, (query, describe) =>
    inParallel(search.fragments, PARALLEL_FRAGMENTS, async (fragment) =>
      addon().findRows(query, await describe(fragment), keys),
    ),
  );
}

/**
 * Collects the keys of the rows from a fragment's index and a row's offset on, until they fill `limit` bytes.
 */
export function gatherKeys(
  search: RowSearch,
  [fragment, row]: readonly [number, number],
  limit: number,
): Promise<KeySet> {
  return withQuery(search, async (query, describe) => {
    const fragments = await inParallel(search.fragments.slice(fragment), PARALLEL_FRAGMENTS, describe);
    return addon().collectKeys(query, fragments, fragment, row, limit);
  });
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

async function withQuery<T>(
  search: RowSearch,
  work: (query: Query, describe: (fragment: Fragment.$Properties) => Promise<FragmentFiles>) => Promise<T>,
): Promise<T> {
  const { resolver, basePaths, fields, signal } = search;
  const query = queryOf({ ...search, outputs: 0 });
  const ids = new Set(allFieldsOf(fields).map(({ id }) => id));
  const reads = new FileReads();
  const stop = (): void => reads.stop();
  const unwatch = onAbort(signal, stop);
  try {
    return await work(query, (fragment) => {
      signal?.throwIfAborted();
      return reads.describeFragment(resolver, basePaths, amend(fragment, { deletionFile: null }), ids);
    });
  } catch (error) {
    throw signal?.aborted
      ? signal.reason
      : await explainReadError(resolver, basePaths, reads.failure ?? fromNative(error));
  } finally {
    unwatch();
    stop();
  }
}
