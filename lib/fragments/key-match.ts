import type { KeySet, RowSet } from '../binding/addon.js';
import type { StoredField } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import { amend } from '../table/messages.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { Snapshot } from '../table/snapshot.js';
import { rowRange } from './deletions.js';
import { MatchCache, type RowSearch, findRows, gatherKeys } from './find.js';
import { type WrittenFile, fragmentOf } from './fragment-writer.js';
import { RowMerge } from './merge.js';

/**
 * Finds the stored rows that have one of the keys in a write's files.
 *
 * The keys are read back from the files. If they fit in `limit` bytes, only the pages that may hold one are read.
 * Otherwise both sides are partitioned on disk.
 */
export class KeyMatcher {
  readonly #source: RowSearch;
  readonly #limit: number;
  readonly #matches = new MatchCache((search) => this.#find(search));
  #keys: KeySet | null | undefined;

  /** `key` holds the key's fields in the write's schema. */
  constructor(
    resolver: BasePathResolver,
    files: readonly WrittenFile[],
    key: readonly StoredField[],
    limit: number,
    signal?: AbortSignal,
  ) {
    this.#source = keySearch(resolver, files, key, signal);
    this.#limit = limit;
  }

  /** The write's keys, or null if they do not fit in memory. */
  async keys(): Promise<KeySet | null> {
    if (this.#keys === undefined) this.#keys = await gatherKeys(this.#source, this.#limit);
    return this.#keys;
  }

  /**
   * The rows of `snapshot` that have one of the keys, deleted ones included. `key` holds the key's fields in that
   * version.
   */
  matchesIn(
    snapshot: Snapshot,
    key: readonly StoredField[],
    onFound?: RowSearch['onFound'],
  ): Promise<Map<Fragment, RowSet>> {
    const names = this.#source.fields.map(({ name }) => name);
    const fields = key.map((field, index) => ({
      ...field,
      name: names[index]!,
      nullable: true,
      message: {},
    }));
    return this.#matches.matchesIn({
      ...this.#source,
      basePaths: snapshot,
      fragments: snapshot.fragments,
      fields,
      onFound,
    });
  }

  /** The number of the write's rows whose key is also that of a later one. */
  async countRepeats(): Promise<number> {
    const [keys, source] = [await this.keys(), this.#source];
    if (keys)
      return source.fragments.reduce((count: number, _, index) => count + keys.supersededIn(index).size, 0);
    const merge = new RowMerge(source, {
      onMatch: 'replace',
      key: source.fields.map(({ name }) => name),
      memoryLimit: this.#limit,
    });
    return (await merge.resolve({ ...source, fragments: [] }).finally(() => merge.close())).rowsSkipped;
  }

  close(): void {
    this.#keys?.close();
  }

  async #find(search: RowSearch): Promise<RowSet[]> {
    const keys = await this.keys();
    if (keys) return findRows(search, keys);
    const key = search.fields.map(({ name }) => name);
    const merge = new RowMerge(this.#source, { onMatch: 'replace', key, memoryLimit: this.#limit });
    const fragments = search.fragments.map((fragment) => amend(fragment, { deletionFile: null }));
    const { deleted } = await merge.resolve({ ...search, fragments }).finally(() => merge.close());
    const found = new Map(deleted);
    return fragments.map((_, index) => found.get(index) ?? rowRange(0, 0));
  }
}

/** A search that reads the top-level fields in `key` from files that are not committed yet. */
export function keySearch(
  resolver: BasePathResolver,
  files: readonly WrittenFile[],
  key: readonly StoredField[],
  signal: AbortSignal | undefined,
): RowSearch {
  const distinct = new Map(
    files.flatMap(({ dataDir: { base } }) =>
      base ? [[`${base.isDatasetRoot} ${base.path}`, base] as const] : [],
    ),
  );
  const bases = [...distinct.values()].map((base, id) => ({ ...base, id }));
  // A field's provisional id may differ from file to file, so the key's fields are renumbered from 0.
  const fragments = files.map((file) => {
    const ids = key.map(({ name }) => file.fields.find((field) => field.name === name)?.id);
    const fieldIds = file.entry.fields!.map((id) => ids.indexOf(id));
    return fragmentOf({ ...file, entry: { ...file.entry, fields: fieldIds } }, bases);
  });
  const fields = key.map((field, id) => ({ ...field, id }));
  return { resolver, basePaths: { label: resolver.root.uri, bases }, fragments, fields, signal };
}
