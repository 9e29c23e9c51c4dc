// The files into which an upsert has written its source, as the merge reads them.
import type { RowSet } from '../../binding/addon.js';
import { decodeRows } from '../../columns/decode.js';
import { KEY_LISTS } from '../../columns/key-lists.js';
import { rowRange } from '../../fragments/deletions.js';
import { columnsNamedBy, compileFilter } from '../../fragments/filter.js';
import { type RowSearch, findRows } from '../../fragments/find.js';
import { type WrittenFile, fragmentOf } from '../../fragments/fragment-writer.js';
import type { SourceFacts } from '../../fragments/merge.js';
import { withOnlyRows } from '../../fragments/replace-columns.js';
import { scanFragments } from '../../fragments/scan.js';
import { parseJson } from '../../json.js';
import type { Predicate } from '../../schema/predicate.js';
import { NULL_TYPE } from '../../schema/types.js';
import { matchFields } from '../../table/field-ids.js';
import { type StoredField, columnsOf, toStoredFields } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';

/** One file of a write. */
export interface SourceFile {
  readonly file: WrittenFile;
  /** The ids among the file's fields that mean the same field in the dataset. */
  readonly known: ReadonlySet<number>;
  /** Gives the file as a fragment whose field ids are those of `fields`. */
  readonly fragmentFor: (fields: readonly StoredField[]) => Promise<Fragment.$Properties>;
}

/** The dataset's columns that some source rows speak of, and those that some do not. */
export interface Coverage {
  readonly given: ReadonlySet<StoredField>;
  readonly lacked: ReadonlySet<StoredField>;
}

type Access = Omit<RowSearch, 'fragments' | 'fields'>;

/** An id for the column of key lists that no field of a dataset has. */
const KEY_LISTS_ID = 2 ** 31 - 1;

export class UpsertSource {
  readonly files: readonly SourceFile[];
  readonly #access: Access;
  readonly #fields: readonly StoredField[];

  /** `fields` is the dataset's schema after the commit. */
  constructor(files: readonly SourceFile[], fields: readonly StoredField[], access: Access) {
    this.files = files;
    this.#fields = fields;
    this.#access = access;
  }

  /** Reads `columns` of every file, and the key lists. The files may have nulls in required columns. */
  async search(columns: readonly StoredField[], withKeyLists: boolean): Promise<RowSearch> {
    const keyLists = toStoredFields(withKeyLists ? [KEY_LISTS] : []).map((field) => ({
      ...field,
      id: KEY_LISTS_ID,
    }));
    const fragments = [];
    for (const { fragmentFor } of this.files)
      fragments.push(await fragmentFor([...this.#fields, ...keyLists]));
    return { ...this.#access, fragments, fields: [...columns.map(asNullable), ...keyLists] };
  }

  async coverage(): Promise<Coverage> {
    const [given, lacked] = [new Set<StoredField>(), new Set<StoredField>()];
    for (const source of this.files) {
      const names = this.#namesIn(source);
      const note = (keyList?: string | null): void => {
        const keys = typeof keyList === 'string' ? new Set(parseJson(keyList) as string[]) : undefined;
        for (const field of this.#fields)
          (names.has(field) && (keys?.has(names.get(field)!) ?? true) ? given : lacked).add(field);
      };
      const fields = source.file.fields.filter(({ name }) => name === KEY_LISTS.name);
      if (fields.length === 0) note(null);
      for await (const batch of fields.length === 0
        ? []
        : scanFragments({ ...this.#ownSearch(source), fields, outputs: 1 }))
        batch.distinctTexts(KEY_LISTS.name).forEach(note);
    }
    return { given, lacked };
  }

  async factsFor(columns: readonly StoredField[], deleteWhen: Predicate | undefined): Promise<SourceFacts[]> {
    const facts = [];
    for (const source of this.files) {
      const names = this.#namesIn(source);
      const deletes = deleteWhen ? await this.#find(source, deleteWhen) : rowRange(0, 0);
      facts.push({ deletes, names: columns.map((field) => names.get(field) ?? null) });
    }
    return facts;
  }

  /** The values of `columns` in one row. */
  async rowAt(
    index: number,
    offset: number,
    columns: readonly StoredField[],
  ): Promise<Record<string, unknown>> {
    const search = await this.search(columns, false);
    const fragments = [withOnlyRows(search.fragments[index]!, rowRange(offset, offset + 1))];
    const rows = [];
    for await (const batch of scanFragments({ ...search, fragments, outputs: columns.length }))
      rows.push(...decodeRows(batch.exportAndClose(), columnsOf(columns), {}));
    return rows[0]!;
  }

  /** Evaluates a predicate on a file's own columns, under the names that they had when it was written. */
  async #find(source: SourceFile, predicate: Predicate): Promise<RowSet> {
    const { fields: own } = source.file;
    const fields = [...columnsNamedBy(predicate)].map(
      (name, index) =>
        own.find((field) => field.name === name) ?? {
          ...toStoredFields([{ name, type: NULL_TYPE }])[0]!,
          id: KEY_LISTS_ID - index,
        },
    );
    const filter = compileFilter(predicate, columnsOf(fields), 'deleteWhen');
    return (await findRows({ ...this.#ownSearch(source), fields, filter }))[0]!;
  }

  #ownSearch({ file }: SourceFile): Omit<RowSearch, 'fields'> {
    return { ...this.#access, fragments: [fragmentOf(file, this.#access.basePaths.bases)] };
  }

  /** For each of the dataset's columns that a file has, its name there. */
  #namesIn({ file, known }: SourceFile): Map<StoredField, string> {
    const counterparts = matchFields(file.fields, this.#fields, undefined, known);
    return new Map(
      counterparts.flatMap((field, index) => (field ? [[field, file.fields[index]!.name]] : [])),
    );
  }
}

export function asNullable(field: StoredField): StoredField {
  return { ...field, nullable: true, message: { ...field.message, unenforcedPrimaryKey: false } };
}
