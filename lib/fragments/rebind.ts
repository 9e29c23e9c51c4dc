import { LanceError, showPath } from '../errors.js';
import { follow, matchAll } from '../table/bind.js';
import { type StoredField, allOf } from '../table/fields.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { amend } from '../table/messages.js';
import type { Scope } from '../table/places.js';
import { FileSet, type FileSettings } from './file-set.js';
import { scanFragments } from './scan.js';

/** What a manifest lists in place of the id of a column that nothing reads any more. */
const REPLACED = -2;

/** Moves fragments to a schema that has grown. Nearly always that changes no file. */
export class Rebinder {
  readonly #settings: FileSettings;
  readonly #rewrites: FileSet[] = [];

  /** The files that it writes go to the dataset's root. */
  constructor(settings: FileSettings) {
    const unlimited = { maxRows: Number.MAX_SAFE_INTEGER, maxBytes: Number.MAX_SAFE_INTEGER };
    this.#settings = { ...settings, ...unlimited, sites: [settings.places.siteOf()], mark: undefined };
  }

  /**
   * `fragment`, whose files have the ids of `before`, with those of `after`. It is the same object
   * if they agree. `known` tells which ids mean the same in both.
   */
  async rebind(
    fragment: Fragment.$Properties,
    schemas: {
      before: readonly StoredField[];
      after: readonly StoredField[];
      known: ReadonlySet<number>;
      scope: Scope;
    },
  ): Promise<Fragment.$Properties> {
    const { before, after, known, scope } = schemas;
    const held = new Set(fragment.files?.flatMap((file) => file.fieldIds ?? []));
    const { ids, lost } = follow(before, after, known, (id) => held.has(id));
    const rewritten = after.filter(({ id }) => lost.has(id));
    const superseded = new Set(allOf(rewritten).map(({ id }) => id));
    const current = new Set(allOf(before).map(({ id }) => id));
    const idAfter = (id: number): number => {
      // The id of a column that was dropped earlier stays, so that it is not given out again.
      if (!current.has(id)) return id;
      const later = ids.get(id);
      return later === undefined || superseded.has(later) ? REPLACED : later;
    };
    if (rewritten.length === 0 && [...held].every((id) => idAfter(id) === id)) return fragment;

    const live = new Set(allOf(after).map(({ id }) => id));
    const files = (fragment.files ?? [])
      .map((file) => amend(file, { fieldIds: file.fieldIds?.map(idAfter) }))
      .filter((file) => file.fieldIds?.some((id) => live.has(id)));
    if (rewritten.length > 0) {
      const matches = matchAll(before, after, undefined, known);
      const sources = before.flatMap((field, index) =>
        lost.has(matches[index]?.id ?? -1) ? [{ ...field, name: matches[index]!.name }] : [],
      );
      files.push(await this.rewrite(fragment, sources, rewritten, scope));
    }
    return amend(fragment, { files });
  }

  /** The draft that the files were written for has been committed, or may have been. */
  keep(): void {
    for (const files of this.#rewrites.splice(0)) files.keep();
  }

  /** Removes the files written so far, for a draft that was not committed. */
  async discard(): Promise<void> {
    await Promise.all(this.#rewrites.splice(0).map((files) => files.discard()));
  }

  /** One new file with these columns of all the fragment's rows, the deleted ones too. */
  async rewrite(
    fragment: Fragment.$Properties,
    sources: readonly StoredField[],
    targets: readonly StoredField[],
    scope: Scope,
  ): Promise<DataFile.$Properties> {
    const files = new FileSet(this.#settings);
    this.#rewrites.push(files);
    const fragments = [amend(fragment, { deletionFile: null })];
    for await (const batch of scanFragments({
      places: this.#settings.places,
      scope,
      asStored: true,
      fragments,
      fields: sources,
      outputs: sources.length,
    })) {
      const [fault] = await files.write(batch, targets, false);
      if (fault) {
        const problem = `Column ${showPath(fault.path)} cannot become a struct: file version 2.0 cannot store its earlier nulls.`;
        throw new LanceError('UNSUPPORTED', `${problem} Use a later fileVersion.`, { path: fault.path });
      }
    }
    return (await files.finish())[0]!.entry;
  }
}
