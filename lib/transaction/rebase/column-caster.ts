// Writes one column of a fragment again, in another type or with fewer nulls allowed.
import type { Batch, Query, RowSet } from '../../binding/addon.js';
import { yieldAndClose } from '../../binding/batches.js';
import { fromNative, native } from '../../binding/load.js';
import { LanceError, show, showPath } from '../../errors.js';
import { rowRange, withAllRows } from '../../fragments/deletions.js';
import { type Fault, type WrittenFile, columnFields } from '../../fragments/fragment-writer.js';
import { ONE_FILE, columnFilesKeyOf, writeAll } from '../../fragments/replace-columns.js';
import { queryOf, scanFragments } from '../../fragments/scan.js';
import { spliced } from '../../fragments/splice.js';
import { decodeRow, valueAt } from '../../ingest/bad-rows.js';
import { parseJson } from '../../json.js';
import { describeType } from '../../schema/types.js';
import type { FileVersion } from '../../table/features.js';
import { type StoredField, columnsOf, encodeFields } from '../../table/fields.js';
import type { DataFile, Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { method, phrase } from '../../wording.js';
import type { RebaseTools } from './rebaser.js';

export interface Cast {
  /** A top-level column as it is, and as it is to be, under the same names. */
  readonly source: StoredField;
  readonly target: StoredField;
  /** Whether the types differ. If not, the stored values will do unless some are null. */
  readonly isCast: boolean;
  /** The offset of the fragment's first live row in the dataset, for errors. */
  readonly firstRow: number;
}

export class ColumnCaster {
  readonly #tools: RebaseTools;
  /** What earlier attempts found. A file has blanks in the rows that were `deleted` when it was written. */
  readonly #known = new Map<string, { file: WrittenFile | undefined; deleted: RowSet }>();

  constructor(tools: RebaseTools) {
    this.#tools = tools;
  }

  /** The fragment's new file for the column, if it needs one. `INVALID_VALUE` for a live row that does not fit. */
  async fileFor(latest: Snapshot, fragment: Fragment, cast: Cast): Promise<DataFile.$Properties | undefined> {
    const { source, target, isCast } = cast;
    const files = columnFilesKeyOf(fragment, [source]);
    const mayBeAbsent = target.nullable && files === '';
    if (mayBeAbsent) return undefined;
    const key = `${files} ${toNumber(fragment.physicalRows)} ${Buffer.from(encodeFields([source])).toString('base64')}`;
    const deleted = await this.#tools.deletions.read(latest, fragment);
    let known = this.#known.get(key);
    if (!known || known.deleted.minus(deleted).size > 0) {
      const query = queryOf({ fields: [target], outputs: 1, basePaths: latest, asStored: true });
      const isNeeded = isCast || !(await this.#fitsAsStored(latest, fragment, source, query));
      known = {
        file: isNeeded ? await this.#write(latest, fragment, deleted, cast, query) : undefined,
        deleted,
      };
      this.#known.set(key, known);
    }
    // New field ids depend on the version, and a manifest may give a file's columns any.
    const ids = columnFields([target], latest.fileVersion as FileVersion).map(({ id }) => id);
    return known.file && { ...known.file.entry, fields: ids };
  }

  /** Whether every physical row fits. Readers refuse a null in a required column even in a deleted row. */
  async #fitsAsStored(
    latest: Snapshot,
    fragment: Fragment,
    source: StoredField,
    query: Query,
  ): Promise<boolean> {
    const held = new Set(fragment.files.flatMap((file) => file.fields ?? []));
    if (columnFields([source], '2.2').some(({ id }) => !held.has(id))) return false;
    for await (const batch of this.#scan(latest, withAllRows(fragment), source)) {
      const result = await castBatch(query, batch);
      if (Array.isArray(result)) return false;
      result.close();
    }
    return true;
  }

  async #write(
    latest: Snapshot,
    fragment: Fragment,
    deleted: RowSet,
    cast: Cast,
    query: Query,
  ): Promise<WrittenFile> {
    const [rows, stored] = [toNumber(fragment.physicalRows), this.#scan(latest, fragment, cast.source)];
    async function* live(): AsyncGenerator<Batch> {
      let row = cast.firstRow;
      for await (const batch of stored) {
        const result = await castBatch(query, batch);
        if (Array.isArray(result)) throw unfit(result[0]!, batch, row, cast);
        row += batch.rows;
        yield* yieldAndClose(result);
      }
    }
    function* blanks(): Generator<Batch> {
      for (let left = rows; left > 0;) {
        const batch = native(() => query.blanks(left));
        left -= batch.rows;
        yield* yieldAndClose(batch);
      }
    }
    const writer = this.#tools.files.newWriter(latest.fileVersion, undefined, ONE_FILE);
    await writeAll(
      writer,
      deleted.size === 0 ? live() : spliced(blanks(), live(), rowRange(0, rows).minus(deleted).toArray()),
      [cast.target],
    );
    return (await writer.finish())[0]!;
  }

  #scan(basePaths: Snapshot, fragment: Fragment.$Properties, column: StoredField): AsyncGenerator<Batch> {
    const { context, signal } = this.#tools;
    return scanFragments({
      resolver: context.resolver,
      basePaths,
      fragments: [fragment],
      fields: [column],
      outputs: 1,
      asStored: true,
      signal,
    });
  }
}

async function castBatch(query: Query, batch: Batch): Promise<Batch | Fault[]> {
  const result = await query.cast(batch).catch((error: unknown) => Promise.reject(fromNative(error)));
  return typeof result === 'string' ? (parseJson(result) as Fault[]) : result;
}

function unfit(fault: Fault, batch: Batch, firstRow: number, { source, target }: Cast): LanceError {
  const [row, { path }] = [firstRow + fault.row, fault];
  const place = `Row ${row}, ${showPath(path)}`;
  if (fault.problem === 'null') {
    const remedy = [phrase`give such rows a value with ${method('fillColumns')}`, 'delete them'];
    return new LanceError(
      'INVALID_VALUE',
      `${place}: it is null, so it cannot become required. Nothing was committed.`,
      { remedy, row, path, value: null },
    );
  }
  const { value, type } = valueAt(
    decodeRow(batch.export(fault.row, 1), columnsOf([source])),
    columnsOf([target]),
    path,
  );
  const problem = `${place}: ${show(value)} does not survive a cast to ${describeType(type)}. Nothing was committed.`;
  const remedy = ['change or delete such rows', phrase`compute a new column with ${method('fillColumns')}`];
  return new LanceError('INVALID_VALUE', problem, { remedy, row, path, value });
}
