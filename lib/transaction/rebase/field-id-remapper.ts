import { LanceError, showPath } from '../../errors.js';
import { withAllRows } from '../../fragments/deletions.js';
import { ONE_FILE, TOMBSTONE } from '../../fragments/replace-columns.js';
import { scanFragments } from '../../fragments/scan.js';
import type { BasePaths } from '../../table/base-path-resolver.js';
import { isUntyped, mapFields, matchFields } from '../../table/field-ids.js';
import { type StoredField, allFieldsOf, encodeFields, fieldIdsOf } from '../../table/fields.js';
import type { DataFile, Fragment } from '../../table/generated/messages.js';
import { amend } from '../../table/messages.js';
import { type Snapshot, dataFilesKeyOf } from '../../table/snapshot.js';
import { option, phrase } from '../../wording.js';
import type { FragmentChanges } from '../manifest-update.js';
import type { RebaseTools } from './rebaser.js';

/** A version's bases, which a fragment's files refer to, and the file version that a new file must have. */
type VersionLayout = BasePaths & Pick<Snapshot, 'fileVersion'>;

/** Gives fragments the field ids of a schema that has grown. Only rarely must it write a column again. */
export class FieldIdRemapper {
  readonly #tools: RebaseTools;
  /**
   * The files that have been written, keyed by their content so that the next attempt reuses them. They lie
   * in the dataset's root.
   */
  readonly #rewritten = new Map<string, DataFile.$Properties>();

  constructor(tools: RebaseTools) {
    this.#tools = tools;
  }

  /**
   * Maps the field ids in `fragment`'s files from the schema `before` to the schema `after`. Gives the same
   * object if nothing changes. `known` holds the ids that mean the same field in both.
   */
  async remap(
    fragment: Fragment.$Properties,
    schemas: {
      before: readonly StoredField[];
      after: readonly StoredField[];
      known: ReadonlySet<number>;
      version: VersionLayout;
    },
  ): Promise<Fragment.$Properties> {
    const { before, after, known, version } = schemas;
    const storedIds = new Set(fragment.files?.flatMap((file) => file.fields ?? []));
    const { ids, lost } = mapFields(before, after, known, (id) => storedIds.has(id));
    const rewritten = after.filter(({ id }) => lost.has(id));
    const superseded = new Set(allFieldsOf(rewritten).map(({ id }) => id));
    const current = new Set(allFieldsOf(before).map(({ id }) => id));
    const idAfter = (id: number): number => {
      // The id of a column that was dropped earlier stays, so that it is not given out again.
      if (!current.has(id)) return id;
      const later = ids.get(id);
      return later === undefined || superseded.has(later) ? TOMBSTONE : later;
    };
    if (rewritten.length === 0 && [...storedIds].every((id) => idAfter(id) === id)) return fragment;

    const live = new Set(allFieldsOf(after).map(({ id }) => id));
    const files = (fragment.files ?? [])
      .map((file) => amend(file, { fields: file.fields?.map(idAfter) }))
      .filter((file) => file.fields?.some((id) => live.has(id)));
    if (rewritten.length > 0) {
      const matches = matchFields(before, after, undefined, known);
      const sources = before.flatMap((field, index) =>
        lost.has(matches[index]?.id ?? -1) ? [{ ...field, name: matches[index]!.name }] : [],
      );
      files.push(await this.rewrite(fragment, sources, rewritten, version));
    }
    return amend(fragment, { files });
  }

  /** Adds to `changed` the fragments of `latest` that need new field ids, or a rewritten column, under the schema `fields`. */
  async remapAll(
    latest: Snapshot,
    fields: readonly StoredField[],
    changed: FragmentChanges,
  ): Promise<FragmentChanges> {
    const all = new Map(changed);
    const schemas = {
      before: latest.fields,
      after: fields,
      known: fieldIdsOf(latest.fields),
      version: latest,
    };
    for (const fragment of latest.fragments) {
      if (changed.has(fragment) && !changed.get(fragment)) continue;
      const current = changed.get(fragment)?.fragment ?? fragment;
      const remapped = await this.remap(current, schemas);
      if (remapped !== current) all.set(fragment, { ...changed.get(fragment), fragment: remapped });
    }
    return all;
  }

  /**
   * Copies the columns `sources` of all the fragment's rows, deleted ones too, to one new file with the
   * fields `targets`.
   */
  async rewrite(
    fragment: Fragment.$Properties,
    sources: readonly StoredField[],
    targets: readonly StoredField[],
    version: VersionLayout,
  ): Promise<DataFile.$Properties> {
    const schemas = Buffer.concat([encodeFields(sources), encodeFields(targets)]).toString('base64');
    const content = `${dataFilesKeyOf(fragment)} ${schemas}`;
    const known = this.#rewritten.get(content);
    if (known) return known;

    const files = this.#tools.files.newWriter(version.fileVersion, undefined, ONE_FILE);
    const fragments = [withAllRows(fragment)];
    for await (const batch of scanFragments({
      resolver: this.#tools.context.resolver,
      basePaths: version,
      asStored: true,
      fragments,
      fields: sources,
      outputs: sources.length,
    })) {
      const [unfit] = await files.write(batch, targets, false);
      if (unfit) {
        const problem = `Column ${showPath(unfit.path)} cannot become a struct: file version 2.0 cannot store its earlier nulls.`;
        const remedy = phrase`use a later ${option('fileVersion')}`;
        throw new LanceError('UNSUPPORTED', problem, { remedy, path: unfit.path });
      }
    }
    const { entry } = (await files.finish())[0]!;
    this.#rewritten.set(content, entry);
    return entry;
  }
}

/**
 * How a schema has grown. It `changesColumns` where files of the old schema no longer read as they are:
 * a null column got a type, an empty struct got a field, or a map got one, which must lie in one file.
 */
export function growthOf(
  before: readonly StoredField[],
  after: readonly StoredField[],
): 'none' | 'addsFields' | 'changesColumns' {
  const [old, all] = [allFieldsOf(before), allFieldsOf(after)];
  const byId = new Map(all.map((field) => [field.id, field]));
  const isChanged = (field: StoredField): boolean => {
    const now = byId.get(field.id);
    if (isUntyped(field)) return now?.logicalType !== field.logicalType;
    const mustStayWhole =
      field.logicalType === 'map' || (field.logicalType === 'struct' && field.children.length === 0);
    return mustStayWhole && allFieldsOf([now!]).length > allFieldsOf([field]).length;
  };
  if (old.some(isChanged)) return 'changesColumns';
  return old.length === all.length ? 'none' : 'addsFields';
}
