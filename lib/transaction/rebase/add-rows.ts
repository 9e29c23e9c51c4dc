// Fits finished data files into the latest version: binds their field ids, grows the schema by the columns
// that they add, and for an upsert or an update deletes the rows that they replace.
import type { RowSet } from '../../binding/addon.js';
import { show } from '../../errors.js';
import { fragmentOf } from '../../fragments/fragment-writer.js';
import { KeyMatcher } from '../../fragments/key-match.js';
import { ifFound } from '../../storage/object-store.js';
import { registerBases } from '../../table/bases.js';
import { fieldIdsAfter, isUntyped, matchFields, mergeFields } from '../../table/field-ids.js';
import { checkFeatures } from '../../table/features.js';
import { type StoredField, allFieldsOf, fieldIdsOf, primaryKeyOf } from '../../table/fields.js';
import type { BasePath, Fragment } from '../../table/generated/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { conflict } from '../conflicts.js';
import type { FragmentChanges, FragmentUpdate } from '../manifest-update.js';
import type { AddRows, PendingSchema } from '../operation.js';
import type { CommitStats } from '../outcome.js';
import { type RowFinder, rowFinder } from './delete.js';
import { FieldIdRemapper } from './field-id-remapper.js';
import type { RebaseTools, Rebased, Rebaser } from './rebaser.js';
import { UniqueKeyCheck } from './unique-key.js';

type Bases = readonly BasePath.$Properties[];

export class AddRowsRebaser implements Rebaser {
  readonly isEmpty: boolean;
  readonly #operation: AddRows;
  readonly #tools: RebaseTools;
  /** Each distinct schema of the writes, with the ids that it took from the dataset. */
  readonly #schemas: ReadonlyMap<PendingSchema, ReadonlySet<number>>;
  readonly #first: PendingSchema;
  readonly #remapper: FieldIdRemapper;
  readonly #keys: KeyMatcher | undefined;
  readonly #uniqueKey: UniqueKeyCheck | undefined;
  readonly #findReplaced: RowFinder | undefined;

  constructor(operation: AddRows, tools: RebaseTools) {
    const { kind, writes, replaces } = operation;
    const { resolver, settings } = tools.context;
    const schemas = [...new Set(writes.map(({ schema }) => schema))];
    const files = writes.flatMap((write) => write.files);
    this.isEmpty = files.length === 0 && kind !== 'overwrite' && !tools.savesMetadata;
    this.#operation = operation;
    this.#tools = tools;
    this.#schemas = new Map(schemas.map((schema) => [schema, fieldIdsOf(schema.base?.fields ?? [])]));
    this.#first = schemas[0]!;
    this.#remapper = new FieldIdRemapper(tools);
    this.#findReplaced = replaces && rowFinder(replaces, tools);
    const primaryKey = operation.enforcesKey ? primaryKeyOf(this.#first.fields) : [];
    if (primaryKey.length > 0 && files.length > 0)
      this.#uniqueKey = new UniqueKeyCheck(files, primaryKey, tools);
    if (kind === 'upsert' && files.length > 0)
      this.#keys = new KeyMatcher(
        resolver,
        files,
        keyFieldsOf(this.#first),
        settings.memoryLimit / 2,
        tools.signal,
      );
  }

  async prepare(): Promise<void> {
    const { lastSeen } = this.#tools.context.table;
    const { base } = this.#first;
    if (this.#keys && base && lastSeen?.hasFieldsOf(base))
      await ifFound(this.#keys.replacedIn(lastSeen, keyFieldsOf(this.#first)));
    await this.#keys?.superseded();
    await this.#uniqueKey?.checkNewRows();
  }

  async rebase(latest: Snapshot | undefined): Promise<Rebased> {
    const { kind, newBases, ownerMarks } = this.#operation;
    const bases = registerBases(latest?.bases ?? [], newBases);
    if (latest && this.isEmpty) {
      const addsBases = bases.some((base) => !latest.bases.includes(base));
      return addsBases ? { update: { recordedAs: 'updateBases', bases, ownerMarks } } : {};
    }
    const { update, stats } = await (latest && kind !== 'overwrite'
      ? this.#addToTable(latest, bases)
      : this.#replaceTable(latest, bases));
    return { update: { ...update, bases, ownerMarks }, stats };
  }

  close(): void {
    this.#keys?.close();
    this.#uniqueKey?.close();
  }

  async #replaceTable(latest: Snapshot | undefined, bases: Bases): Promise<Required<Rebased>> {
    if ([...this.#schemas.keys()].some(({ base }) => base))
      throw conflict(this.#tools.context.table, 'was removed');
    const fields = this.#mergedInto([], fieldIdsAfter(latest, true));
    const { added, stats } = await this.#newFragments(fields, bases);
    const { metadata, fileVersion } = this.#first;
    return { update: { recordedAs: 'overwrite', added, fields, table: { metadata, fileVersion } }, stats };
  }

  async #addToTable(latest: Snapshot, bases: Bases): Promise<Required<Rebased>> {
    const { table } = this.#tools.context;
    if (latest.fileVersion !== this.#first.fileVersion)
      throw conflict(table, `got the file version ${latest.fileVersion}`);
    const fields = this.#mergedInto(latest.fields, fieldIdsAfter(latest, false));
    const replaced = await (this.#keys
      ? this.#matchKeys(this.#keys, latest, fields)
      : this.#findReplaced?.(latest));
    await this.#uniqueKey?.checkAgainst(latest, replaced);
    const { changed, rowsDeleted } = await this.#tools.deletions.changesFor(latest, replaced ?? new Map());
    const { added, stats: written } = await this.#newFragments(fields, bases);
    const stats = { ...written, rowsDeleted };

    const growth = growthOf(latest.fields, fields);
    if (growth === 'none')
      return { update: { recordedAs: replaced ? 'update' : 'append', changed, added }, stats };
    checkFeatures(latest, table.store.uri, 'change');
    const stopsStaleAppends = growth === 'changesColumns';
    const remapped = stopsStaleAppends ? await this.#remapExisting(latest, fields, changed) : changed;
    return { update: { recordedAs: 'merge', changed: remapped, added, fields, stopsStaleAppends }, stats };
  }

  /** Merges the columns of every write into `existing`. */
  #mergedInto(existing: readonly StoredField[], nextId: () => number): readonly StoredField[] {
    let fields = existing;
    for (const [schema, known] of this.#schemas)
      fields = mergeFields(fields, schema.fields, { known, nextId });
    return fields;
  }

  /**
   * Adds to `changed` the fragments of `latest` that need new field ids, or a rewritten column, under the
   * schema `fields`.
   */
  async #remapExisting(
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
      const remapped = await this.#remapper.remap(fragment, schemas);
      if (remapped !== fragment) all.set(fragment, { ...changed.get(fragment), fragment: remapped });
    }
    return all;
  }

  /**
   * The rows of `latest` that have one of the upsert's keys. `fields` is the dataset's schema after the
   * commit.
   */
  #matchKeys(
    keys: KeyMatcher,
    latest: Snapshot,
    fields: readonly StoredField[],
  ): Promise<Map<Fragment, RowSet>> {
    const { table } = this.#tools.context;
    const existing = new Set(latest.fields.map(({ name }) => name));
    const [key, ...others] = [...this.#schemas].map(([schema, known]) => {
      const counterparts = matchFields(schema.fields, fields, undefined, known);
      const lacking = fields.find((field) => existing.has(field.name) && !counterparts.includes(field));
      if (lacking) throw conflict(table, `got the column ${show(lacking.name)}, which these rows lack,`);
      const own = keyFieldsOf(schema).flatMap((field) => counterparts[schema.fields.indexOf(field)] ?? []);
      if (own.length < schema.key.length) throw conflict(table, 'lost a column of the key');
      return own;
    });
    if (others.some((other) => other.some((field, index) => field !== key![index])))
      throw conflict(table, 'had a column of the key renamed');
    return keys.replacedIn(latest, key!);
  }

  /** A fragment for each written file. An upsert's file is left out if later rows supersede all of its rows. */
  async #newFragments(
    after: readonly StoredField[],
    bases: Bases,
  ): Promise<{ added: FragmentUpdate[]; stats: Partial<CommitStats> }> {
    const { table } = this.#tools.context;
    const superseded = await this.#keys?.superseded();
    const version = { label: table.store.uri, bases, fileVersion: this.#first.fileVersion };
    const added: FragmentUpdate[] = [];
    const stats = { rowsWritten: 0, bytesWritten: 0, filesWritten: 0 };
    let index = 0;
    for (const { files, schema } of this.#operation.writes) {
      for (const file of files) {
        const deleted = superseded?.[index++];
        if (deleted?.size === file.rows) continue;
        const schemas = { before: file.fields, after, known: this.#schemas.get(schema)!, version };
        const fragment = await this.#remapper.remap(fragmentOf(file, bases), schemas);
        if (!fragment.files?.length) throw conflict(table, 'lost all the columns that these rows have');
        added.push(deleted?.size ? { fragment, deleted } : { fragment });
        stats.rowsWritten += file.rows - (deleted?.size ?? 0);
        stats.bytesWritten += file.entry.fileSizeBytes;
        stats.filesWritten++;
      }
    }
    return { added, stats };
  }
}

function keyFieldsOf({ key, fields }: PendingSchema): StoredField[] {
  return key.flatMap((name) => fields.filter((field) => field.name === name));
}

/**
 * How a schema has grown. It `changesColumns` where files of the old schema no longer read as they are:
 * a null column got a type, an empty struct got a field, or a map got one, which must lie in one file.
 */
function growthOf(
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
