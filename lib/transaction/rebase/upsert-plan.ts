// Works out what an upsert does to the stored rows that have its keys, and writes the files that this takes.
import { together } from '../../async/together.js';
import type { Batch, MergeOutcome, RowSet } from '../../binding/addon.js';
import { LanceError, show, showPath } from '../../errors.js';
import { rowRange, withAllRows } from '../../fragments/deletions.js';
import { type RowSearch, type StoredBytes, storedBytes } from '../../fragments/find.js';
import type { Fault, FileLimits, FragmentWriter, WrittenFile } from '../../fragments/fragment-writer.js';
import { RowMerge } from '../../fragments/merge.js';
import {
  ONE_FILE,
  cannotStore,
  savedInPlace,
  withOnlyRows,
  writeAll,
} from '../../fragments/replace-columns.js';
import { scanFragments } from '../../fragments/scan.js';
import { CHOOSE_ON_MATCH } from '../../ingest/key.js';
import type { MergeRules } from '../../ingest/merge-options.js';
import type { StoredField } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { method, phrase } from '../../wording.js';
import { NEW_ROW } from '../manifest-update.js';
import { type UpsertSource, asNullable } from './upsert-source.js';

/** The live rows of one fragment that have one of the upsert's keys. */
export interface Match {
  readonly fragment: Fragment;
  readonly rows: RowSet;
}

export interface UpsertInputs {
  readonly rules: MergeRules;
  readonly source: UpsertSource;
  readonly matches: readonly Match[];
  /** The dataset's schema after the commit, and the key and `orderBy` among it. */
  readonly fields: readonly StoredField[];
  readonly key: readonly StoredField[];
  readonly orderBy: StoredField | undefined;
  /** Whether a patch may give this column a new file in a stored fragment. */
  readonly mayRewrite: (column: StoredField) => boolean;
  readonly fileVersion: string;
  readonly tracksOrigins: boolean;
  readonly memoryLimit: number;
  readonly access: Omit<RowSearch, 'fragments' | 'fields'>;
  readonly newWriter: (limits?: FileLimits) => FragmentWriter;
}

/** What an upsert does. It holds for any version in which the same rows match. */
export interface UpsertPlan {
  /** By the index of a match, the rows that leave its fragment. */
  readonly deleted: ReadonlyMap<number, RowSet>;
  /** By the index of a match, a new file for the columns in which some of its rows are patched. */
  readonly rewritten: ReadonlyMap<
    number,
    { file: WrittenFile; columns: readonly StoredField[]; rows: RowSet }
  >;
  /** The new fragments. `source` is the index of a source file that is committed as it is. */
  readonly added: readonly { file: WrittenFile; source?: number; deleted?: RowSet; origins?: Uint32Array }[];
  readonly counts: Pick<MergeOutcome, 'rowsInserted' | 'rowsUpdated' | 'rowsSkipped'>;
}

/** A source row cannot be merged with what is stored. `row` counts among the rows that the write accepted. */
export class RowNotMerged extends LanceError {}

/** The rules for rows whose `onMatch` is settled. `columns` are those that a patch sets, or that must not be erased. */
export interface Settled {
  readonly onMatch: 'replace' | 'patch' | 'keep';
  readonly columns: readonly StoredField[];
}

/** Settles an upsert without `onMatch`, which is a plain replace if its rows speak of every column. */
export async function settle(
  { onMatch }: MergeRules,
  source: UpsertSource,
  fields: readonly StoredField[],
): Promise<Settled> {
  if (onMatch === 'replace' || onMatch === 'keep') return { onMatch, columns: [] };
  const { given, lacked } = await source.coverage();
  if (onMatch === 'refuseMissing' || (onMatch === 'keepMissing' && lacked.size === 0))
    return { onMatch: 'replace', columns: fields.filter((field) => lacked.has(field)) };
  return { onMatch: 'patch', columns: fields.filter((field) => given.has(field)) };
}

export async function planUpsert(
  inputs: UpsertInputs,
  { onMatch, columns: spoken }: Settled,
): Promise<UpsertPlan> {
  const { rules, source, matches, fields, key, orderBy, tracksOrigins, memoryLimit } = inputs;
  const isPatch = onMatch === 'patch';
  const columns = isPatch ? fields.filter((field) => spoken.includes(field) || !field.nullable) : spoken;
  const identifying = [...key, ...(orderBy ? [orderBy] : [])];
  const read = [...new Set([...identifying, ...columns])];
  const stored = {
    ...inputs.access,
    fragments: matches.map(({ fragment, rows }) => withOnlyRows(fragment, rows)),
    fields: (isPatch ? identifying : read).map(asNullable),
  };
  const merge = new RowMerge(await source.search(read, columns.length > 0), {
    onMatch,
    key: key.map(({ name }) => name),
    orderBy: orderBy?.name,
    columns: columns.map(({ name }) => name),
    required: columns.map(({ nullable }) => !nullable),
    tracksOrigins,
    memoryLimit,
  });
  try {
    const writer = inputs.newWriter();
    let [inserted, fault] = [0, undefined as Fault | undefined];
    // A row that lacks a required value is reported below, where its place in the source is known.
    const insert = async (batch: Batch): Promise<void> => {
      inserted += batch.rows;
      const faults = await writer.write(batch, fields, true);
      fault ??= faults[0];
    };
    const patched = isPatch ? spoken.filter((field) => !key.includes(field)) : [];
    const [outcome, columnBytes] = await together(
      merge.resolve(stored, await source.factsFor(columns, rules.deleteWhen), insert),
      patched.length > 0 && patched.every(inputs.mayRewrite)
        ? storedBytes({ ...stored, fields: patched }, fields)
        : [],
    );
    if (outcome.refusal) throw await refusalOf(inputs, outcome.refusal, columns, isPatch);
    if (fault) throw cannotStore(fault);
    const { rowsInserted, rowsUpdated, rowsSkipped } = outcome;
    const counts = { rowsInserted, rowsUpdated, rowsSkipped };
    if (!isPatch)
      return {
        deleted: new Map(outcome.deleted),
        rewritten: new Map(),
        added: await survivors(inputs, outcome, writer),
        counts,
      };
    const resolved = { merge, stored, outcome, writer, inserted, columnBytes };
    return { ...(await applyPatches(inputs, resolved, patched)), counts };
  } finally {
    merge.close();
  }
}

/** The source rows that are stored whole. They are copied only if their files hold what the dataset may not. */
async function survivors(
  inputs: UpsertInputs,
  outcome: MergeOutcome,
  writer: FragmentWriter,
): Promise<UpsertPlan['added']> {
  const { source, fields, tracksOrigins } = inputs;
  const dropped = new Map(outcome.dropped);
  const origins = source.files.map(({ file }) => newRows(tracksOrigins ? file.rows : 0));
  for (let at = 0, all = outcome.origins; at < all.length; at += 4)
    origins[all[at + 1]!]!.set(all.subarray(at + 2, at + 4), all[at]! * 2);
  if (!mustCopy(inputs)) {
    const all = source.files.map(({ file }, index) => ({
      file,
      source: index,
      deleted: dropped.get(index),
      origins: tracksOrigins ? origins[index] : undefined,
    }));
    return all.filter(({ file, deleted }) => deleted?.size !== file.rows);
  }

  const search = await source.search(fields, false);
  const kept = source.files.map(({ file }, index) =>
    rowRange(0, file.rows).minus(dropped.get(index) ?? rowRange(0, 0)),
  );
  const fragments = search.fragments.flatMap((fragment, index) =>
    kept[index]!.size > 0 ? [withOnlyRows(fragment, kept[index]!)] : [],
  );
  await writeAll(
    writer,
    scanFragments({ ...search, fragments, outputs: fields.length, asStored: true }),
    fields,
  );
  const pairs = newRows(tracksOrigins ? kept.reduce((rows, { size }) => rows + size, 0) : 0);
  let end = 0;
  for (const [index, rows] of tracksOrigins ? kept.entries() : [])
    for (const row of rows.toArray()) pairs.set(origins[index]!.subarray(row * 2, row * 2 + 2), end++ * 2);
  return withOrigins(await writer.finish(), tracksOrigins ? pairs : undefined);
}

/** Whether the source's files have nulls or a version that the dataset may not have. */
export function mustCopy({ source, fields, key, fileVersion }: UpsertInputs): boolean {
  const required = new Set(
    fields.filter((field) => !field.nullable && !key.includes(field)).map(({ name }) => name),
  );
  const mayLackRequired = source.files.some(({ file }) =>
    file.fields.some(({ name, nullable }) => nullable && required.has(name)),
  );
  const hasOtherVersion = source.files.some(
    ({ file: { entry } }) => `${entry.fileMajorVersion}.${entry.fileMinorVersion}` !== fileVersion,
  );
  return mayLackRequired || hasOtherVersion;
}

/** A patch whose rows have been matched. */
interface ResolvedPatch {
  readonly merge: RowMerge;
  readonly stored: RowSearch;
  readonly outcome: MergeOutcome;
  /** Has the `inserted` rows, and takes those that move. */
  readonly writer: FragmentWriter;
  readonly inserted: number;
  /** By the index of a match, the stored size of the patched columns. Empty if they may not be rewritten. */
  readonly columnBytes: readonly StoredBytes[];
}

/**
 * In each fragment, either moves the patched rows whole or rewrites the patched columns of all its rows, whichever
 * writes less.
 */
async function applyPatches(
  { matches, fields, tracksOrigins, newWriter }: UpsertInputs,
  { merge, stored, outcome, writer, inserted, columnBytes }: ResolvedPatch,
  columns: readonly StoredField[],
): Promise<Omit<UpsertPlan, 'counts'>> {
  const deleted = new Map(outcome.deleted);
  const rewritten = new Map<number, { file: WrittenFile; columns: readonly StoredField[]; rows: RowSet }>();
  const patched = columns.length > 0 ? outcome.patched : [];
  const moved: [number, RowSet][] = [];
  for (const [index, rows] of patched) {
    const { fragment } = matches[index]!;
    if (savedInPlace(fragment, rows.size, columnBytes[index]) > 0) {
      const own = newWriter(ONE_FILE);
      await writeAll(
        own,
        merge.patched({ ...stored, fields: columns }, index, withAllRows(fragment)),
        columns,
      );
      rewritten.set(index, { file: (await own.finish())[0]!, columns, rows });
    } else {
      await writeAll(
        writer,
        merge.patched({ ...stored, fields }, index, withOnlyRows(fragment, rows)),
        fields,
      );
      deleted.set(index, rows.union(deleted.get(index) ?? rows));
      moved.push([index, rows]);
    }
  }
  const pairs = newRows(tracksOrigins ? moved.reduce((count, [, { size }]) => count + size, inserted) : 0);
  let end = inserted;
  for (const [index, rows] of tracksOrigins ? moved : [])
    for (const row of rows.toArray()) pairs.set([row, index], end++ * 2);
  return { deleted, rewritten, added: withOrigins(await writer.finish(), tracksOrigins ? pairs : undefined) };
}

function newRows(count: number): Uint32Array {
  return new Uint32Array(count * 2).fill(NEW_ROW);
}

function withOrigins(files: readonly WrittenFile[], pairs: Uint32Array | undefined): UpsertPlan['added'] {
  let end = 0;
  return files.map((file) => ({ file, origins: pairs?.subarray(end, (end += file.rows * 2)) }));
}

async function refusalOf(
  { source, key }: UpsertInputs,
  [index, offset, column]: readonly [number, number, number],
  columns: readonly StoredField[],
  isPatch: boolean,
): Promise<LanceError> {
  const row = source.files.slice(0, index).reduce((rows, { file }) => rows + file.rows, offset);
  const values = Object.entries(await source.rowAt(index, offset, key));
  const subject = `The row with ${values.map(([name, value]) => `${showPath([name])} ${show(value)}`).join(' and ')}`;
  const path = [columns[column]!.name];
  if (!isPatch) {
    const problem = `${subject} lacks ${showPath(path)}, in which the row that it replaces has a value. Nothing was committed.`;
    return new RowNotMerged('SCHEMA_MISMATCH', problem, { remedy: CHOOSE_ON_MATCH, row, path });
  }
  const problem = `${subject} would have no value for ${showPath(path)}, which is required. Nothing was committed.`;
  const remedy = ['supply a value', phrase`make the column nullable with ${method('alterColumn')}`];
  return new RowNotMerged('INVALID_VALUE', problem, { remedy, row, path });
}
