import type { KeySet, RowSet } from '../binding/addon.js';
import type { StoredField } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { Snapshot } from '../table/snapshot.js';
import { rowRange } from './deletions.js';
import { MatchCache, type RowSearch, findRows, gatherKeys } from './find.js';
import { type WrittenFile, fragmentOf } from './fragment-writer.js';

const MAX_ROWS = 2 ** 32 - 1;

/**
 * Matches the keys of an upsert's files against a dataset, and against each other.
 *
 * The keys are read back from the files. If they do not fit in `limit` bytes they are taken in
 * parts, and each part is matched against the dataset and the parts before it.
 */
export class KeyMatcher {
  readonly #source: RowSearch;
  readonly #limit: number;
  readonly #matches = new MatchCache((search) => this.#find(search));
  /** All keys, if they are one part. */
  #whole: KeySet | undefined;
  #superseded: RowSet[] | undefined;

  /** `key` are fields of the write. */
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

  /** The rows of a version that have one of the keys. `key` are their fields there. */
  replacedIn(snapshot: Snapshot, key: readonly StoredField[]): Promise<Map<Fragment, RowSet>> {
    const fields = key.map((field) => ({ ...field, nullable: true, message: {} }));
    return this.#matches.in({ ...this.#source, scope: snapshot, fragments: snapshot.fragments, fields });
  }

  /** For each file, the rows whose key comes again later. */
  async superseded(): Promise<RowSet[]> {
    if (!this.#superseded) await this.#find({ ...this.#source, fragments: [] });
    return this.#superseded!;
  }

  close(): void {
    this.#whole?.close();
  }

  async #find(search: RowSearch): Promise<RowSet[]> {
    if (this.#whole) return findRows(search, this.#whole);
    const source = this.#source;
    const found = search.fragments.map(() => rowRange(0, 0));
    const superseded = this.#superseded ? undefined : source.fragments.map(() => rowRange(0, 0));
    const addTo = (sets: RowSet[], more: RowSet[]): void =>
      more.forEach((rows, index) => (sets[index] = sets[index]!.union(rows)));

    for (let start: [number, number] | null = [0, 0]; start;) {
      const [file, row] = start;
      const keys = await gatherKeys(source, start, this.#limit);
      const isWhole = file === 0 && row === 0 && !keys.next;
      try {
        addTo(found, await findRows(search, keys));
        if (superseded) {
          const earlier = await findRows(
            { ...source, fragments: source.fragments.slice(0, row > 0 ? file + 1 : file) },
            keys,
          );
          if (row > 0) earlier[file] = earlier[file]!.minus(rowRange(row, MAX_ROWS));
          addTo(superseded, earlier);
          addTo(
            superseded,
            superseded.map((_, index) => keys.supersededIn(index)),
          );
        }
        if (isWhole) this.#whole = keys;
        start = keys.next;
      } finally {
        if (keys !== this.#whole) keys.close();
      }
    }
    this.#superseded ??= superseded;
    return found;
  }
}

/** What reads these top-level fields from files that are in no version yet. */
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
  // A field's provisional id may differ from file to file, so the key's are numbered anew.
  const fragments = files.map((file) => {
    const ids = key.map(({ name }) => file.fields.find((field) => field.name === name)?.id);
    const fieldIds = file.entry.fields!.map((id) => ids.indexOf(id));
    return fragmentOf({ ...file, entry: { ...file.entry, fields: fieldIds } }, bases);
  });
  const fields = key.map((field, id) => ({ ...field, id }));
  return { resolver, scope: { label: resolver.root.uri, bases }, fragments, fields, signal };
}
