import { isDeepStrictEqual } from 'node:util';
import { LanceError, showPath } from '../errors.js';
import { checkSchema } from '../schema/check.js';
import { type NewColumns, evolveSchema, reconcileFields } from '../schema/evolve.js';
import { checkKey } from '../schema/key.js';
import {
  type DataType,
  type Field,
  type Schema,
  childrenOf,
  contains,
  withChildren,
} from '../schema/types.js';
import { extendFields, fieldIdsAfter } from '../table/field-ids.js';
import type { FileVersion } from '../table/features.js';
import { type StoredField, toStoredFields } from '../table/fields.js';
import type { Snapshot } from '../table/snapshot.js';
import { keyOf, withKeyRequired, lacksColumn } from './key.js';
import type { SchemaOptions, WriterSettings } from './options.js';

/** The columns that a write stores its rows in: the dataset's, else the caller's, else inferred. */
export class WriteSchema {
  metadata: Schema['metadata'];
  readonly newColumns: NewColumns;
  readonly fileVersion: FileVersion;
  /** The version whose schema the rows join; none if they create or replace the dataset. */
  readonly base: Snapshot | undefined;
  /** The types that the caller fixed for columns that have yet to appear. */
  readonly hints: ReadonlyMap<string, DataType>;
  readonly key: readonly string[];
  /** The dataset's columns that the source has yet to show, if it is an upsert's or may become one. */
  readonly unseen: Set<string>;
  #columns: readonly Field[] = [];
  readonly #latest: Snapshot | undefined;
  readonly #isInferring: boolean;
  readonly #isUpsert: boolean;
  #admitted: { given: readonly Field[]; columns: readonly Field[] } | undefined;
  #stored: { columns: readonly Field[]; fields: readonly StoredField[] } | undefined;

  constructor(
    latest: Snapshot | undefined,
    { schema, types, fileVersion }: WriterSettings,
    options: SchemaOptions,
    isStaged = false,
  ) {
    this.#latest = latest;
    this.base = options.mode === 'overwrite' ? undefined : latest;
    this.#isInferring = !this.base && !schema;
    this.newColumns = options.newColumns ?? (this.#isInferring ? 'add' : 'error');
    this.fileVersion = (latest?.fileVersion as FileVersion | undefined) ?? fileVersion;
    this.hints = new Map(this.#isInferring ? types.map(({ name, type }) => [name, type]) : []);
    this.metadata = schema?.metadata;
    this.key = keyOf(options, this.base);
    this.#isUpsert = options.mode === 'upsert' && !isStaged;
    this.unseen = new Set(this.#isUpsert || isStaged ? this.base?.fields.map(({ name }) => name) : []);

    this.columns = this.base?.schema.fields ?? schema?.fields ?? [];
    if (this.base && (schema || types.length > 0)) {
      const untouched = this.columns.filter(({ name }) => !types.some((typed) => typed.name === name));
      this.columns = reconcileFields(
        this.columns,
        schema?.fields ?? [...untouched, ...types],
        this.newColumns,
      );
    }
    if (!this.#isInferring) checkKey(this.key, this.columns);
  }

  /** Replaced whenever it grows. */
  get columns(): readonly Field[] {
    return this.#columns;
  }

  set columns(columns: readonly Field[]) {
    if (columns !== this.#columns) this.#columns = withKeyRequired(columns, this.key, !this.base);
  }

  /** `columns` as Lance stores them: the same array for as long as they stay the same. */
  get fields(): readonly StoredField[] {
    const { columns, base } = this;
    if (this.#stored?.columns === columns) return this.#stored.fields;
    checkStorable(columns, this.fileVersion);
    checkKey(this.key, columns);
    const isUnchanged = columns === base?.schema.fields;
    // A key that has been null so far has the null type, which alone cannot say that it is required.
    const fields = isUnchanged
      ? base.fields
      : extendFields(base?.fields ?? [], toStoredFields(columns), fieldIdsAfter(this.#latest, !base)).map(
          (field) => (this.key.includes(field.name) ? { ...field, nullable: false } : field),
        );
    this.#stored = { columns, fields };
    return fields;
  }

  /** The types of the columns so far, and of those that the caller has announced. */
  get fixedTypes(): ReadonlyMap<string, DataType> {
    return new Map([...this.hints, ...this.columns.map(({ name, type }) => [name, type] as const)]);
  }

  /** Makes room for columnar input, or refuses it. */
  evolve({ fields: given, metadata }: Schema): void {
    if (this.#admitted?.given === given && this.#admitted.columns === this.columns) return;
    const isFirst = this.#isInferring && this.columns.length === 0;
    const names = new Set(this.columns.map(({ name }) => name));
    const arriving = given.filter(({ name }) => !names.has(name) && (isFirst || this.hints.has(name)));
    const held = [
      ...this.columns,
      ...arriving.map((field) => ({ ...field, type: this.hints.get(field.name) ?? field.type })),
    ];

    for (const { name } of given) this.unseen.delete(name);
    if (isFirst && given.length > 0) checkKey(this.key, held);
    const columns = withKeyRequired(
      evolveSchema(held, given, this.newColumns, this.#isInferring),
      this.key,
      !this.base,
    );
    if (!isDeepStrictEqual(columns, this.columns)) {
      // A query's columns can have any name and depth.
      const before = new Map(this.columns.map((field) => [field.name, field]));
      const changed = columns.filter((field) => !isDeepStrictEqual(field, before.get(field.name)));
      if (changed.length > 0) checkSchema({ fields: changed });
      this.columns = columns;
    }
    if (isFirst) this.metadata = metadata;
    this.#admitted = { given, columns: this.columns };
  }

  /** Refuses an upsert whose source has not shown every column. */
  checkComplete(): void {
    for (const name of this.#isUpsert ? this.unseen : []) throw lacksColumn(name);
  }

  /** Decides what the source has left open. */
  close(): void {
    const names = new Set(this.columns.map(({ name }) => name));
    const absent = [...this.hints]
      .filter(([name]) => !names.has(name))
      .map(([name, type]) => ({ name, type }));
    if (absent.length > 0 || this.columns.some(({ type }) => contains(type, 'map'))) {
      this.columns = [...this.columns, ...absent].map(withKeyTypes);
    }
  }
}

export function checkStorable(columns: readonly Field[], fileVersion: string): void {
  const map = fileVersion === '2.2' ? undefined : columns.find(({ type }) => contains(type, 'map'));
  if (!map) return;
  const problem = `Column ${showPath([map.name])} holds a map, which file version ${fileVersion} cannot store`;
  throw new LanceError('UNSUPPORTED', `${problem}. Use fileVersion '2.2', or a list of structs.`, {
    path: [map.name],
  });
}

/** Arrow has no map whose keys are of the null type, so maps that stayed empty get string keys. */
function withKeyTypes(field: Field): Field {
  const type = withChildren(field.type, childrenOf(field.type).map(withKeyTypes));
  return {
    ...field,
    type: type.kind === 'map' && type.key.kind === 'null' ? { ...type, key: { kind: 'string' } } : type,
  };
}
