// Checks that staged writes fit each other and the dataset. Their columns are matched by name.
import { LanceError, hasCode, show, showPath } from '../../errors.js';
import { compileFilter } from '../../fragments/filter.js';
import { findRows } from '../../fragments/find.js';
import { keySearch } from '../../fragments/key-match.js';
import { checkKey } from '../../schema/key.js';
import { isNull, or } from '../../schema/predicate.js';
import { merge } from '../../table/bind.js';
import { type StoredField, columnsOf, toStored } from '../../table/fields.js';
import type { Places } from '../../table/places.js';
import type { Snapshot } from '../../table/snapshot.js';
import { keyed, lacksColumn } from '../key.js';
import type { Staged, Staging } from './staged.js';

type All = ReadonlyMap<Staged, Staging>;

/** The fields of all of them together. With `isPrimary`, `key` becomes the primary key. */
export function fieldsOf(all: All, key: readonly string[], isPrimary: boolean): StoredField[] {
  let id = 0;
  let fields: StoredField[] = [];
  for (const [staged, { fields: own }] of distinct(all))
    fields = naming(staged, 'the other staged writes', () =>
      merge(fields, own, { known: new Set(), nextId: () => id++ }),
    );
  const columns = columnsOf(fields);
  checkKey(key, columns);
  if (key.length === 0 || !isPrimary) return fields;
  const marked = toStored(keyed(columns, key, true));
  return fields.map((field, index) => ({
    ...field,
    nullable: marked[index]!.nullable,
    message: marked[index]!.message,
  }));
}

/** Refuses a staged write whose columns the dataset no longer has as they were. */
export function checkFit(all: All, latest: Snapshot): void {
  for (const [staged, { fields, known, fileVersion }] of distinct(all)) {
    const gone = fields.find(
      ({ id, name }) => known.includes(id) && !latest.fields.some((field) => field.name === name),
    );
    if (gone)
      throw misfit(staged, 'the dataset', `column ${showPath([gone.name])} has been dropped or renamed`, [
        gone.name,
      ]);
    if (fileVersion !== latest.fileVersion)
      throw misfit(
        staged,
        'the dataset',
        `that has the file version ${latest.fileVersion}, not ${fileVersion}`,
      );
    naming(staged, 'the dataset', () => merge(latest.fields, fields, { known: new Set(), nextId: () => 0 }));
  }
}

/** Refuses what an upsert would have refused as it read the rows, had they been staged for one. */
export function checkComplete(all: All): void {
  const [first, ...others] = [...all.values()].filter(({ files }) => files.length > 0);
  const absent = first?.unseen.find((name) => others.every(({ unseen }) => unseen.includes(name)));
  if (absent !== undefined) throw lacksColumn(absent);
}

export async function checkNoNullKey(
  all: All,
  key: readonly string[],
  places: Places,
  signal: AbortSignal | undefined,
): Promise<void> {
  for (const [staged, { fields, files }] of all) {
    const own = key.flatMap((name) => fields.filter((field) => field.name === name));
    if (files.length === 0 || (own.length === key.length && own.every(({ nullable }) => !nullable))) continue;
    const search = keySearch(places, files, own, signal);
    const filter = compileFilter(or(...own.map(({ name }) => isNull(name))), columnsOf(own));
    if (own.length < key.length || (await findRows({ ...search, filter })).some(({ size }) => size > 0)) {
      const remedy = "Stage it with the commit's mode and key, which refuses such rows one by one";
      throw new LanceError(
        'INVALID_VALUE',
        `Staged write ${show(staged.id)} has a row whose key is null. ${remedy}.`,
      );
    }
  }
}

/** One for each schema. */
function distinct(all: All): [Staged, Staging][] {
  const bySchema = new Map<unknown, Map<string, [Staged, Staging]>>();
  for (const [staged, staging] of all) {
    const { fields, known, fileVersion } = staging;
    if (!bySchema.has(fields)) bySchema.set(fields, new Map());
    bySchema.get(fields)!.set(`${fileVersion} ${known.length}`, [staged, staging]);
  }
  return [...bySchema.values()].flatMap((variants) => [...variants.values()]);
}

function naming<T>(staged: Staged, other: string, bind: () => T): T {
  try {
    return bind();
  } catch (error) {
    if (!hasCode(error, 'CONFLICT')) throw error;
    const { path = [], cause } = error as LanceError;
    throw misfit(staged, other, `column ${showPath(path)} ${String(cause)}`, path);
  }
}

function misfit({ id }: Staged, other: string, why: string, path?: LanceError['path']): LanceError {
  return new LanceError(
    'SCHEMA_MISMATCH',
    `Staged write ${show(id)} does not fit ${other}: ${why}. Nothing was committed; stage it again.`,
    { path },
  );
}

/** Rows that were staged to replace others would otherwise be added beside them. */
export function checkMeant(all: All, mode: string | undefined, key: readonly string[]): void {
  const isKey = (names: readonly string[]): boolean =>
    names.length === key.length && names.every((name) => key.includes(name));
  for (const [{ id }, { meant }] of all) {
    if ((meant.mode ?? mode) === mode && isKey(meant.key ?? key)) continue;
    throw new LanceError(
      'INVALID_ARGUMENT',
      `Staged write ${show(id)} was made with ${JSON.stringify(meant)}. Give commit the same options.`,
    );
  }
}
