// Fits finished data files into the latest version: binds their field ids, grows the schema by the columns
// that they add, and changes the stored rows that an upsert, a replace or an update is about.
import type { RowSet } from '../../binding/addon.js';
import { hasCode } from '../../errors.js';
import {
  type FileLimits,
  type FragmentWriter,
  countsOf,
  fragmentOf,
} from '../../fragments/fragment-writer.js';
import { KeyMatcher } from '../../fragments/key-match.js';
import { registerBases } from '../../table/bases.js';
import { fieldIdsAfter, matchFields, mergeFields } from '../../table/field-ids.js';
import { checkFeatures } from '../../table/features.js';
import { type StoredField, fieldIdsOf, primaryKeyOf } from '../../table/fields.js';
import type { BasePath, Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { PendingSchema } from '../../table/pending-schema.js';
import type { Snapshot } from '../../table/snapshot.js';
import { conflict } from '../conflicts.js';
import type { RowOrigins } from '../manifest-update.js';
import type { AddRows, RowSelection } from '../operation.js';
import { type RowFinder, rowFinder } from './delete.js';
import { FieldIdRemapper, growthOf } from './field-id-remapper.js';
import { hasNullKey, keyedAsPrimary, withPrimaryKeyKept } from './primary-key.js';
import type { RebaseTools, Rebased, Rebaser } from './rebaser.js';
import { UniqueKeyCheck } from './unique-key.js';
import { RowNotMerged } from './upsert-plan.js';
import type { SourceFile } from './upsert-source.js';
import { type RowChanges, Upsert } from './upsert.js';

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
  readonly #upsert: Upsert | undefined;
  readonly #uniqueKey: UniqueKeyCheck | undefined;
  readonly #findReplaced: RowFinder | undefined;

  constructor(operation: AddRows, tools: RebaseTools) {
    const { kind, writes, rules, replaces } = operation;
    const { resolver, settings } = tools.context;
    const schemas = [...new Set(writes.map(({ schema }) => schema))];
    const files = writes.flatMap((write) => write.files);
    this.isEmpty = files.length === 0 && kind !== 'overwrite' && !replaces && !tools.savesMetadata;
    this.#operation = operation;
    this.#tools = tools;
    this.#schemas = new Map(schemas.map((schema) => [schema, fieldIdsOf(schema.base?.fields ?? [])]));
    this.#first = schemas[0]!;
    this.#remapper = new FieldIdRemapper(tools);
    this.#findReplaced = replaces && rowFinder(replaces, tools);
    const primaryKey = operation.enforcesKey ? primaryKeyOf(this.#first.fields) : [];
    if (primaryKey.length > 0 && files.length > 0)
      this.#uniqueKey = new UniqueKeyCheck(files, primaryKey, tools);
    if (files.length === 0 || replaces || (kind !== 'upsert' && kind !== 'replace')) return;
    const limit = Math.floor(settings.memoryLimit / 2);
    this.#keys = new KeyMatcher(
      resolver,
      files,
      fieldsNamed(this.#first, this.#first.key),
      limit,
      tools.signal,
    );
    this.#upsert = rules && new Upsert(rules, this.#keys, tools);
  }

  async prepare(): Promise<void> {
    const { lastSeen } = this.#tools.context.table;
    const { base } = this.#first;
    await this.#uniqueKey?.checkNewRows();
    if (!this.#keys || (base ? !lastSeen?.hasFieldsOf(base) : lastSeen)) return;
    // What fails on this version need not fail on the latest.
    await this.rebase(lastSeen).catch((error: unknown) => {
      if (!(error instanceof RowNotMerged) && !hasCode(error, 'NOT_FOUND') && !hasCode(error, 'CONFLICT'))
        throw error;
    });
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
    const addsBases = bases.some((base) => !latest?.bases.includes(base));
    const isNoChange = update.recordedAs === 'update' && !update.changed?.size && !update.added?.length;
    if (isNoChange && !addsBases) return { stats };
    return { update: { ...update, bases, ownerMarks }, stats };
  }

  close(): void {
    this.#keys?.close();
    this.#uniqueKey?.close();
  }

  async #replaceTable(latest: Snapshot | undefined, bases: Bases): Promise<Required<Rebased>> {
    if ([...this.#schemas.keys()].some(({ base }) => base))
      throw conflict(this.#tools.context.table, 'was removed');
    const fields = await this.#withPrimaryKey(this.#mergedInto([], fieldIdsAfter(latest, true)), latest);
    const { added, stats } = await this.#rowChanges(undefined, fields, bases);
    const { metadata, fileVersion } = this.#first;
    return { update: { recordedAs: 'overwrite', added, fields, table: { metadata, fileVersion } }, stats };
  }

  async #addToTable(latest: Snapshot, bases: Bases): Promise<Required<Rebased>> {
    const { table } = this.#tools.context;
    if (latest.fileVersion !== this.#first.fileVersion)
      throw conflict(table, `got the file version ${latest.fileVersion}`);
    const fields = this.#mergedInto(latest.fields, fieldIdsAfter(latest, false));
    const { changed, added, stats } = await this.#rowChanges(latest, fields, bases);

    const growth = growthOf(latest.fields, fields);
    const recordedAs = this.#keys || this.#findReplaced ? 'update' : 'append';
    if (growth === 'none') return { update: { recordedAs, changed, added }, stats };
    checkFeatures(latest, table.store.uri, 'change');
    const stopsStaleAppends = growth === 'changesColumns';
    const remapped = stopsStaleAppends ? await this.#remapper.remapAll(latest, fields, changed) : changed;
    return { update: { recordedAs: 'merge', changed: remapped, added, fields, stopsStaleAppends }, stats };
  }

  /** Merges the columns of every write into `existing`. */
  #mergedInto(existing: readonly StoredField[], nextId: () => number): readonly StoredField[] {
    let fields = existing;
    for (const [schema, known] of this.#schemas)
      fields = mergeFields(fields, schema.fields, { known, nextId });
    return fields;
  }

  async #withPrimaryKey(
    fields: readonly StoredField[],
    latest: Snapshot | undefined,
  ): Promise<readonly StoredField[]> {
    const { primaryKey, writes } = this.#operation;
    if (primaryKey === 'remove') return keyedAsPrimary(fields, []);
    if (primaryKey !== 'keep' || !latest) return fields;
    const { context, signal } = this.#tools;
    const files = writes.flatMap((write) => write.files);
    return withPrimaryKeyKept(latest, fields, (key) => hasNullKey(context.resolver, files, key, signal));
  }

  /** What becomes of the rows of `latest` and of the written files. `fields` is the schema after the commit. */
  async #rowChanges(
    latest: Snapshot | undefined,
    fields: readonly StoredField[],
    bases: Bases,
  ): Promise<RowChanges> {
    const files = this.#sourceFiles(bases);
    const key = this.#keys ? this.#counterparts(fields, (schema) => schema.key, 'the key') : [];
    if (this.#upsert) {
      const orderBy = this.#operation.rules!.orderBy;
      const [order] = orderBy === undefined ? [] : this.#counterparts(fields, () => [orderBy], 'orderBy');
      const newWriter = (limits?: FileLimits): FragmentWriter => this.#newWriter(limits);
      return this.#upsert.changesFor({
        latest,
        bases,
        fields,
        fileVersion: this.#first.fileVersion,
        key,
        orderBy: order,
        files,
        newWriter,
      });
    }
    const replaced: ReadonlyMap<Fragment, RowSet> | undefined =
      latest && (await (this.#keys?.matchesIn(latest, key) ?? this.#findReplaced?.(latest)));
    const { replaces } = this.#operation;
    if (latest)
      await this.#uniqueKey?.checkAgainst(
        latest,
        replaced,
        replaces?.by === 'address' ? replaces.snapshot : undefined,
      );
    const { changed, rowsDeleted } = await this.#tools.deletions.changesFor(latest!, replaced ?? new Map());
    const added = [];
    const originsOf = originsIn(replaces);
    for (const { file, fragmentFor } of files)
      added.push({ fragment: await fragmentFor(fields), origins: originsOf(file.rows) });
    const counts = countsOf(files.map(({ file }) => file));
    const kind = this.#operation.kind === 'update' ? 'rowsUpdated' : 'rowsInserted';
    return { changed, added, stats: { ...counts, rowsDeleted, [kind]: counts.rowsWritten } };
  }

  #sourceFiles(bases: Bases): SourceFile[] {
    const { table } = this.#tools.context;
    const version = { label: table.store.uri, bases, fileVersion: this.#first.fileVersion };
    return this.#operation.writes.flatMap(({ files, schema }) =>
      files.map((file) => {
        const known = this.#schemas.get(schema)!;
        const fragmentFor = async (after: readonly StoredField[]): Promise<Fragment.$Properties> => {
          const fragment = await this.#remapper.remap(fragmentOf(file, bases), {
            before: file.fields,
            after,
            known,
            version,
          });
          if (!fragment.files?.length) throw conflict(table, 'lost all the columns that these rows have');
          return fragment;
        };
        return { file, known, fragmentFor };
      }),
    );
  }

  /** The fields among `fields` that the writes know by these names. `what` says in errors what they are. */
  #counterparts(
    fields: readonly StoredField[],
    namesIn: (schema: PendingSchema) => readonly string[],
    what: string,
  ): StoredField[] {
    const { table } = this.#tools.context;
    const [first, ...others] = [...this.#schemas].map(([schema, known]) => {
      const own = matchFields(fieldsNamed(schema, namesIn(schema)), fields, undefined, known).filter(
        (field) => field !== undefined,
      );
      if (own.length < namesIn(schema).length) throw conflict(table, `lost a column of ${what}`);
      return own;
    });
    if (others.some((other) => other.some((field, index) => field !== first![index])))
      throw conflict(table, `had a column of ${what} renamed`);
    return first!;
  }

  /** Makes a writer whose files go where those of the source went. */
  #newWriter(limits: FileLimits | undefined): FragmentWriter {
    const { writes, ownerMarks } = this.#operation;
    const all = writes.flatMap(({ files }) =>
      files.map(({ dataDir }) => [dataDir.base?.path, dataDir] as const),
    );
    const target = { dataDirs: [...new Map(all).values()], mark: ownerMarks[0] };
    return this.#tools.files.newWriter(this.#first.fileVersion, target, limits);
  }
}

/** Gives a function that gives the origins of an update's next `rows` new rows, if they are known. */
function originsIn(replaces: RowSelection | undefined): (rows: number) => RowOrigins | undefined {
  if (replaces?.by !== 'address' || !replaces.origins) return () => undefined;
  const { snapshot, origins } = replaces;
  const fragments = new Map(snapshot.fragments.map((fragment) => [toNumber(fragment.id), fragment]));
  let end = 0;
  return (rows) => {
    const own = origins.subarray(end, (end += rows * 2));
    return { fragments, addresses: () => own, isUpdate: true };
  };
}

function fieldsNamed({ fields }: PendingSchema, names: readonly string[]): StoredField[] {
  return names.flatMap((name) => fields.filter((field) => field.name === name));
}
