import { isDeepStrictEqual } from 'node:util';
import { KEY_LISTS } from '../columns/key-lists.js';
import { LanceError, showPath } from '../errors.js';
import { checkSchema, checkType } from '../schema/check.js';
import { type NewColumns, evolveSchema, reconcileFields } from '../schema/evolve.js';
import { checkKey } from '../schema/key.js';
import {
  type DataType,
  type Field,
  NULL_TYPE,
  type Schema,
  childrenOf,
  contains,
  withChildren,
  withNullable,
} from '../schema/types.js';
import type { FileVersion } from '../table/features.js';
import { extendFields, fieldIdsAfter } from '../table/field-ids.js';
import { type StoredField, toStoredFields } from '../table/fields.js';
import type { PendingSchema } from '../table/pending-schema.js';
import type { Snapshot } from '../table/snapshot.js';
import { option, phrase } from '../wording.js';
import { keyOf, withKeyRequired } from './key.js';
import { MergeColumns } from './merge-columns.js';
import { type MergeRules, mergeRulesOf } from './merge-options.js';
import type { SchemaOptions, WriterSettings } from './options.js';
import { RowCheck } from './row-check.js';

/** The columns that a write stores its rows in: the dataset's, else the caller's, else inferred. */
export class WriteSchema {
  metadata: Schema['metadata'];
  readonly newColumns: NewColumns;
  readonly fileVersion: FileVersion;
  /** The version of the write's own files. Those of an upsert that only reads them may need null structs, which 2.0 lacks. */
  readonly sourceFileVersion: FileVersion;
  /** The version whose schema the rows are added to; `undefined` if they create or overwrite the dataset. */
  readonly base: Snapshot | undefined;
  /** The option `types`, for columns that the source has yet to show. Empty unless the schema is inferred. */
  readonly hints: ReadonlyMap<string, DataType>;
  readonly key: readonly string[];
  /** For an upsert, how it merges its rows. */
  readonly rules: MergeRules | undefined;
  /** For an upsert, how the columns of its source's files differ from the dataset's. */
  readonly merge: MergeColumns | undefined;
  /** Whether the files have a column of key lists. Once a batch has brought one, they do. */
  hasKeyLists = false;
  #columns: readonly Field[] = [];
  readonly #latest: Snapshot | undefined;
  readonly #isInferring: boolean;
  readonly #makesPrimaryKey: boolean;
  /** The key and `orderBy`, which no row may lack. */
  readonly #alwaysRequired: readonly string[];
  /** Refuses the rows of a replace that do not match its `where`. */
  readonly #where: RowCheck | undefined;
  #lastEvolved: { given: readonly Field[]; columns: readonly Field[] } | undefined;
  #stored: { columns: readonly Field[]; hasKeyLists: boolean; fields: readonly StoredField[] } | undefined;

  constructor(
    latest: Snapshot | undefined,
    { schema, types, fileVersion }: WriterSettings,
    options: SchemaOptions,
  ) {
    this.#latest = latest;
    this.base = options.mode === 'overwrite' ? undefined : latest;
    this.#isInferring = !this.base && !schema;
    this.newColumns = options.newColumns ?? (this.#isInferring ? 'add' : 'error');
    this.fileVersion = (latest?.fileVersion as FileVersion | undefined) ?? fileVersion;
    this.metadata = schema?.metadata;
    this.key = keyOf(options, this.base);
    const rules = (this.rules = options.rules ?? mergeRulesOf(options, schema));
    const known = this.base?.schema.fields ?? schema?.fields ?? [];
    this.merge = rules && new MergeColumns(rules, known, this.key);
    const mayLackStructs =
      rules?.deleteWhen !== undefined || known.some(({ name }) => this.merge?.keepsStored(name));
    this.sourceFileVersion = this.fileVersion === '2.0' && mayLackStructs ? '2.1' : this.fileVersion;
    const transient = [...(this.merge?.transient ?? [])].map(
      (name) =>
        [...types, ...(schema?.fields ?? [])].find((field) => field.name === name) ?? {
          name,
          type: NULL_TYPE,
        },
    );
    const hints = [...(this.#isInferring ? types : []), ...transient];
    this.hints = new Map(hints.map(({ name, type }) => [name, withNullable(type, true)]));
    this.#makesPrimaryKey = !this.base && options.mode !== 'replace';
    this.#alwaysRequired = rules?.orderBy === undefined ? this.key : [...this.key, rules.orderBy];
    this.#where = options.where && new RowCheck(options.where, 'where');

    this.columns = known;
    if (this.base && (schema || types.length > 0)) {
      const untouched = this.columns.filter(({ name }) => !types.some((typed) => typed.name === name));
      const declared = (schema?.fields ?? [...untouched, ...types]).filter(
        ({ name }) => !this.merge?.transient.has(name),
      );
      this.columns = reconcileFields(this.columns, declared, this.newColumns);
    }
    if (this.#isInferring) return;
    checkKey(this.key, this.columns);
    if (this.newColumns === 'add') return;
    this.#checkOrderBy();
    this.rowCheck?.queryFor(this.columns);
  }

  /** A condition that each source row must meet, beyond fitting its columns. */
  get rowCheck(): RowCheck | undefined {
    return this.#where ?? this.merge?.check;
  }

  /** The write's columns so far. The array is replaced, never changed, when they grow. */
  get columns(): readonly Field[] {
    return this.#columns;
  }

  set columns(columns: readonly Field[]) {
    if (columns !== this.#columns) this.#columns = this.#adjusted(columns);
  }

  /** The fields of the write's files: the same array for as long as they stay the same. */
  get fields(): readonly StoredField[] {
    const { columns, base, hasKeyLists } = this;
    if (this.#stored?.columns === columns && this.#stored.hasKeyLists === hasKeyLists)
      return this.#stored.fields;
    checkStorable(columns, this.fileVersion);
    checkKey(this.key, columns);
    this.#checkOrderBy();
    const isUnchanged = columns === base?.schema.fields && !hasKeyLists;
    const wanted = (): StoredField[] => toStoredFields(hasKeyLists ? [...columns, KEY_LISTS] : columns);
    // A key column of the null type cannot be non-nullable as a `DataType`, so the stored field is marked here.
    const marked = (field: StoredField): StoredField => {
      if (this.#alwaysRequired.includes(field.name)) return { ...field, nullable: false };
      return this.merge?.relaxed.has(field.name) ? { ...field, nullable: true } : field;
    };
    const fields = isUnchanged
      ? base.fields
      : extendFields(base?.fields ?? [], wanted(), fieldIdsAfter(this.#latest, !base)).map(marked);
    this.#stored = { columns, hasKeyLists, fields };
    return fields;
  }

  /** The schema that the commit gives the rows, which lacks what an upsert's files have only for merging. */
  get pending(): PendingSchema {
    const { metadata, fileVersion, base, key, merge } = this;
    const isStored = ({ name }: StoredField): boolean =>
      name !== KEY_LISTS.name && !merge?.transient.has(name);
    const required = (field: StoredField): StoredField =>
      merge?.relaxed.has(field.name) ? { ...field, nullable: false } : field;
    const fields = merge ? this.fields.filter(isStored).map(required) : this.fields;
    return { fields, metadata, fileVersion, base, key };
  }

  /** The types of the columns so far, and of those that the caller has announced. */
  get fixedTypes(): ReadonlyMap<string, DataType> {
    return new Map([...this.hints, ...this.columns.map(({ name, type }) => [name, type] as const)]);
  }

  /** Extends the columns by those of columnar input. `SCHEMA_MISMATCH` if the input does not fit. */
  evolve({ fields: given, metadata }: Schema): void {
    if (this.#lastEvolved?.given === given && this.#lastEvolved.columns === this.columns) return;
    const isFirst = this.#isInferring && this.columns.length === 0;
    const names = new Set(this.columns.map(({ name }) => name));
    const arriving = given.filter(({ name }) => !names.has(name) && (isFirst || this.hints.has(name)));
    const held = [...this.columns, ...arriving.map((field) => ({ ...field, type: this.#typeOfNew(field) }))];

    if (isFirst && given.length > 0) checkKey(this.key, held);
    const columns = this.#adjusted(
      evolveSchema(this.#adjusted(held), given, this.newColumns, this.#isInferring),
    );
    if (!isDeepStrictEqual(columns, this.columns)) {
      // Check what has changed, because a SQL query's columns can have any name and depth.
      const before = new Map(this.columns.map((field) => [field.name, field]));
      const changed = columns.filter((field) => !isDeepStrictEqual(field, before.get(field.name)));
      if (changed.length > 0) checkSchema({ fields: changed });
      this.columns = columns;
    }
    if (isFirst) this.metadata = metadata;
    this.#lastEvolved = { given, columns: this.columns };
  }

  /**
   * Completes the columns once the source has ended: adds those of `types` that never appeared, and types the
   * keys of empty maps.
   */
  finalize(): void {
    const names = new Set(this.columns.map(({ name }) => name));
    const absent = [...this.hints]
      .filter(([name]) => !names.has(name) && !this.merge?.transient.has(name))
      .map(([name, type]) => ({ name, type }));
    if (absent.length > 0 || this.columns.some(({ type }) => contains(type, 'map'))) {
      this.columns = [...this.columns, ...absent].map(withKeyTypes);
    }
  }

  #typeOfNew({ name, type }: Field): DataType {
    const hint = this.hints.get(name);
    return hint && hint.kind !== 'null'
      ? hint
      : withNullable(type, hint !== undefined || type.nullable === true);
  }

  #adjusted(columns: readonly Field[]): readonly Field[] {
    const keyed = withKeyRequired(columns, this.key, this.#makesPrimaryKey);
    const ordered = withKeyRequired(keyed, this.#alwaysRequired.slice(this.key.length), false);
    return this.merge?.relax(ordered, this.#alwaysRequired) ?? ordered;
  }

  #checkOrderBy(): void {
    checkKey(this.#alwaysRequired.slice(this.key.length), this.columns, 'orderBy');
  }
}

/** The kinds that only file version 2.2 stores, each with what earlier versions have in its place. */
const NEEDS_2_2 = [
  ['map', 'a list of structs'],
  ['blob', 'binary'],
] as const;

export function checkStorable(columns: readonly Field[], fileVersion: string): void {
  // Inference alone can put a blob where Lance has no place for one.
  for (const { name, type } of columns) if (contains(type, 'blob')) checkType(type, [name]);
  for (const [kind, instead] of fileVersion === '2.2' ? [] : NEEDS_2_2) {
    const column = columns.find(({ type }) => contains(type, kind));
    if (!column) continue;
    const problem = `Column ${showPath([column.name])} holds a ${kind}, which file version ${fileVersion} cannot store.`;
    const fileVersion22 = option('fileVersion', { value: '2.2', text: "fileVersion '2.2'" });
    throw new LanceError('UNSUPPORTED', problem, {
      remedy: [phrase`use ${fileVersion22}`, `store it as ${instead}`],
      path: [column.name],
    });
  }
}

/** Arrow has no map whose keys are of the null type, so maps that stayed empty get string keys. */
function withKeyTypes(field: Field): Field {
  const type = withChildren(field.type, childrenOf(field.type).map(withKeyTypes));
  return {
    ...field,
    type: type.kind === 'map' && type.key.kind === 'null' ? { ...type, key: { kind: 'string' } } : type,
  };
}
