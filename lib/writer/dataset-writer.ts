import type { Appender } from '../appender/appender.js';
import type { AppenderOptions } from '../appender/options.js';
import { type WriterOptions, writerRules, writerSettings } from '../ingest/options.js';
import type { CleanupOptions, CleanupReport } from '../operations/cleanup/cleanup.js';
import type { CompactOptions, CompactResult } from '../operations/compact/compact.js';
import type { FillOptions, FillResult } from '../operations/fill/options.js';
import type {
  CreateIndexOptions,
  DropIndexOptions,
  UpdateIndicesOptions,
} from '../operations/indices/options.js';
import type { WriteResult } from '../operations/result.js';
import type { StageWriteOptions } from '../operations/staging/stage.js';
import type { WritePartsOptions } from '../operations/staging/write-parts.js';
import { type WriteOptions, writeRules, writeSettings } from '../operations/write/options.js';
import { writeInOneCommit } from '../operations/write/one-commit.js';
import { checkOptions } from '../options.js';
import type { ColumnOf, KnownColumn, KnownPath } from '../schema/column-names.js';
import type { Where } from '../schema/predicate.js';
import type { InputOf } from '../schema/row-types.js';
import type { DataType, Schema } from '../schema/types.js';
import { type Source, classifySource } from '../sources/source.js';
import type { Location } from '../storage/location.js';
import { storageOptionsOf } from '../storage/options.js';
import type { Base } from '../table/bases.js';
import { openTable } from '../table/open.js';
import { contextOf } from '../transaction/context.js';
import type { ColumnChange, FieldPath } from '../transaction/operation.js';
import type { ChangeOptions, CommitOptions } from '../transaction/options.js';
import type { Staged } from '../transaction/staged.js';
import type { IncrementalWriter } from './incremental-writer.js';
import { OpenWriter } from './open-writer.js';

/**
 * Writes to and maintains one dataset. Each commit builds on the version that is the latest by then.
 *
 * Besides the errors that it lists, any method can fail with `INVALID_ARGUMENT` for a wrong argument,
 * `STORAGE` if the store fails, `UNSUPPORTED` if the dataset has a feature that would be lost, and `CLOSED`
 * after `close`. A commit can also fail with `CONFLICT`, which has changed nothing, or `COMMIT_UNKNOWN`,
 * which may have.
 */
export interface DatasetWriter<Row = object> extends AsyncDisposable {
  /**
   * Writes all of `source` in one commit, or nothing. It appends by default, and creates a missing dataset.
   * Once it resolves, the version is durable.
   *
   * Fails with `INVALID_VALUE` for a bad row, `SCHEMA_MISMATCH` for columns that do not fit, `ALREADY_EXISTS`
   * in mode `'create'`, and `CONFLICT` if another commit or `expectedVersion` rules the write out.
   */
  write<Name extends string = string>(
    source: Source<Row>,
    options?: WriteOptions<KnownColumn<Row, Name>>,
  ): Promise<WriteResult>;
  /**
   * Starts a write that takes its rows in many calls, and commits them when it is closed.
   *
   * Fails with `ALREADY_EXISTS` in mode `'create'`, and `CONFLICT` if `expectedVersion` or the checkpoint
   * does not match.
   */
  openIncremental<Name extends string = string>(
    options?: WriteOptions<KnownColumn<Row, Name>>,
  ): Promise<IncrementalWriter<Row>>;
  /**
   * Opens an appender, for a service that gets its rows one at a time. With a `log`, it resolves once the
   * rows that an earlier appender left there are committed.
   *
   * Fails with `CONFLICT` if another appender is using the log, and `CORRUPT` if the log is damaged.
   */
  openAppender<Name extends string = string>(
    options?: AppenderOptions<KnownColumn<Row, Name>>,
  ): Promise<Appender<Row>>;
  /**
   * Writes `source` to data files without committing, and gives JSON to pass to `commit` or `discard` in any
   * process.
   *
   * Fails with `INVALID_ARGUMENT` unless the schema is declared or the dataset has one, and for bad rows as
   * `write` does.
   */
  stage<Name extends string = string>(
    source: Source<Row>,
    options?: StageWriteOptions<KnownColumn<Row, Name>>,
  ): Promise<Staged>;
  /**
   * Commits staged writes as one version, in the order given. Committing them again gives `duplicate`.
   *
   * Fails with `SCHEMA_MISMATCH` if they do not fit each other, `ALREADY_EXISTS` if only some have been
   * committed, and `CONFLICT` if a file is gone or the dataset no longer fits them.
   */
  commit<Name extends string = string>(
    staged: readonly Staged[],
    options?: CommitOptions<KnownColumn<Row, Name>>,
  ): Promise<WriteResult>;
  /**
   * Removes the files of staged writes, but never one that some version uses. Fails with `INVALID_ARGUMENT`
   * for a staged write of another dataset.
   */
  discard(staged: readonly Staged[]): Promise<void>;
  /**
   * Calls the default export of the module `job` for each part, in parallel, and writes the sources that it
   * returns in one commit, in the parts' order. If a part fails, no version and no files remain.
   *
   * Fails with `NOT_FOUND` if `job` is no file, with what a part throws, and otherwise as `stage` and
   * `commit` do.
   *
   * @example
   * await writer.writeParts(await from.csv('logs/*.csv').split({ count: 16 }), new URL('./parse.mjs', import.meta.url));
   */
  writeParts<Name extends string = string>(
    parts: readonly unknown[],
    job: URL | string,
    options?: WritePartsOptions<KnownColumn<Row, Name>>,
  ): Promise<WriteResult>;
  /**
   * Deletes the rows that meet a predicate. They stay in the files until `compact` and `cleanup`.
   *
   * Fails with `NOT_FOUND` if there is no dataset, and `INVALID_ARGUMENT` if the predicate does not fit the
   * schema.
   *
   * @example
   * const { rowsDeleted } = await writer.delete(eq('user', 'ada'));
   */
  delete(where: Where<ColumnOf<Row>>, options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Adds nullable columns, which are null in the existing rows. A name such as `'address.zip'` adds a field to a struct.
   *
   * Fails with `ALREADY_EXISTS` if a name is taken, and `NOT_FOUND` if there is no dataset.
   *
   * @example
   * await writer.addColumns({ score: t.float64() });
   */
  addColumns(types: Readonly<Record<string, DataType>>, options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Adds the columns that the dataset lacks, and computes the rows in which they are all null. It writes only these
   * columns, and commits as it goes, so calling it again after a failure or a crash resumes it.
   *
   * Fails with what `run` throws, with `INVALID_VALUE` if that returns a bad row or the wrong number of rows, with
   * `SCHEMA_MISMATCH` if a column has another type, and with `CONFLICT` if one is altered or the dataset is replaced.
   *
   * @example
   * await writer.fillColumns({ length: t.int32() }, { reads: ['text'], run: (rows) => rows.map(({ text }) => ({ length: text.length })) });
   */
  fillColumns<Input = Record<string, unknown>>(
    types: Readonly<Record<string, DataType>>,
    options: FillOptions<Input>,
  ): Promise<FillResult>;
  /**
   * Changes the type, nullability or name of a column or a nested field. A cast writes only that column again, and
   * drops the indices on what it casts.
   *
   * Fails with `INVALID_VALUE` for a row whose value would change or is a forbidden null, `SCHEMA_MISMATCH` if there is
   * no such cast, `INVALID_ARGUMENT` if the column is unknown, and `ALREADY_EXISTS` if the name is taken.
   *
   * @example
   * await writer.alterColumn('id', { type: t.int64() });
   */
  alterColumn(column: FieldPath, change: ColumnChange, options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Drops columns or nested fields, and the indices on them. Their values stay in the data files until `compact`.
   *
   * Fails with `INVALID_ARGUMENT` for one that is unknown, part of the primary key, or the last of its kind.
   */
  dropColumns(names: readonly FieldPath[], options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Renames a column or a nested field. Fails with `INVALID_ARGUMENT` if `from` is unknown, and `ALREADY_EXISTS` if
   * `to` is taken.
   */
  renameColumn(from: FieldPath, to: string, options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Builds an index on a column or a struct's field, which LanceDB and pylance then search. From then on, writes keep it current.
   * It does nothing if the index is there with these options. The dataset may be empty, or missing if the writer has a `schema`.
   *
   * Fails with `SCHEMA_MISMATCH` if the column's type does not suit the kind, `ALREADY_EXISTS` if another index has the name,
   * `INVALID_ARGUMENT` if the column is unknown, and `NOT_FOUND` if there is no dataset.
   *
   * @example
   * await writer.createIndex('vec', { kind: 'vector', metric: 'cosine' });
   */
  createIndex<const Path extends FieldPath = FieldPath>(
    column: KnownPath<Row, Path>,
    options: CreateIndexOptions,
  ): Promise<WriteResult>;
  /**
   * Adds every row that is outside an index that lancewright maintains, and merges the segments that are due. Writes do the
   * same by themselves, but leave a few thousand rows waiting. Fails with `NOT_FOUND` if there is no dataset.
   */
  updateIndices(options?: UpdateIndicesOptions): Promise<WriteResult>;
  /** Drops an index of any kind. Its files stay until `cleanup`. Fails with `NOT_FOUND` if there is none of that name. */
  dropIndex(name: string, options?: DropIndexOptions): Promise<WriteResult>;
  /**
   * Sets entries of the table's metadata, and removes those that are given as null. `dataset.metadata` reads them.
   *
   * Fails with `INVALID_ARGUMENT` for a key that begins with `lancewright.`, and `NOT_FOUND` if there is no dataset.
   */
  setMetadata(
    entries: Readonly<Record<string, string | null>>,
    options?: ChangeOptions,
  ): Promise<WriteResult>;
  /**
   * Adds bases: other folders or buckets for the dataset's files, which writes then name in `targetBases`.
   *
   * Fails with `INVALID_ARGUMENT` if a name or a path belongs to another base, and `NOT_FOUND` if there is no
   * dataset.
   */
  addBases(bases: readonly Base[], options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Makes a new version with the rows, schema, indices and checkpoints of an old one. Fails with `NOT_FOUND`
   * if that version does not exist.
   */
  restore(version: number, options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Tags a version, by default the latest, which keeps it from being cleaned up. Gives that version's number.
   *
   * Fails with `ALREADY_EXISTS` if another version has the tag, and `NOT_FOUND` if the version does not
   * exist.
   */
  tag(name: string, version?: number, options?: Pick<ChangeOptions, 'signal'>): Promise<{ version: number }>;
  /** Removes a tag. Fails with `NOT_FOUND` if there is none of that name. */
  untag(name: string, options?: Pick<ChangeOptions, 'signal'>): Promise<void>;
  /**
   * Merges small fragments and purges deleted rows and dropped columns, from the indices too. The rows stay indexed. It may run
   * beside other writers.
   *
   * Fails with `CONFLICT` if other writers keep replacing the same fragments, and `NOT_FOUND` if there is no
   * dataset.
   */
  compact(options?: CompactOptions): Promise<CompactResult>;
  /**
   * Removes old versions, and the files that no remaining version needs. By default it keeps seven days of
   * history.
   *
   * Fails with `CORRUPT`, before removing anything, if the latest version is damaged, and `NOT_FOUND` if
   * there is no dataset.
   *
   * @example
   * const { bytesRemoved } = await writer.cleanup({ olderThan: new Date(Date.now() - 86_400_000) });
   */
  cleanup(options?: CleanupOptions): Promise<CleanupReport>;
  /**
   * Waits for running operations, closes appenders, and aborts open incremental writers with a process
   * warning. Rejects only if an appender cannot commit its last rows.
   */
  close(): Promise<void>;
}

/** The rows that a writer with this `schema` option takes. */
export type RowsFor<Declared> = [Declared] extends [Schema] ? InputOf<Declared> : object;

/**
 * Writes all of `source` to a dataset in one commit, or nothing. It appends by default, and creates a missing
 * dataset.
 *
 * Fails with `INVALID_VALUE` for a bad row, `SCHEMA_MISMATCH` for columns that do not fit, `ALREADY_EXISTS`
 * in mode `'create'`, `CONFLICT` if another commit rules the write out, and `STORAGE` if the store fails.
 * After `COMMIT_UNKNOWN`, the rows may or may not be stored.
 *
 * @example
 * await write('events.lance', [{ id: 1n, at: new Date(), tags: ['a'] }]);
 */
export async function write<
  Declared extends WriterOptions['schema'] = undefined,
  Name extends string = string,
>(
  location: Location,
  source: Source<RowsFor<NoInfer<Declared>>>,
  options?: Omit<WriterOptions, 'schema'> &
    WriteOptions<KnownColumn<RowsFor<NoInfer<Declared>>, Name>> & { readonly schema?: Declared | undefined },
): Promise<WriteResult> {
  const checked = checkOptions<WriterOptions & WriteOptions>('write', options, {
    ...writerRules,
    ...writeRules,
  });
  const settings = writerSettings(checked);
  return writeInOneCommit(
    contextOf(openTable(location, checked), settings),
    classifySource(source),
    writeSettings(checked),
  );
}

/**
 * Opens a dataset for writing. It need not exist yet, and no request is made. Fails with `INVALID_ARGUMENT`
 * for a wrong location, option or schema.
 *
 * @example
 * await using writer = await openWriter('events.lance', { schema: Event });
 * await writer.write(generate());
 */
export async function openWriter<Declared extends WriterOptions['schema'] = undefined>(
  location: Location,
  options?: Omit<WriterOptions, 'schema'> & { readonly schema?: Declared | undefined },
): Promise<DatasetWriter<RowsFor<Declared>>> {
  const checked = checkOptions<WriterOptions>('openWriter', options, writerRules);
  const settings = writerSettings(checked);
  const isOwnStore = typeof location === 'object' && 'put' in Object(location);
  return new OpenWriter({
    ...contextOf(openTable(location, checked), settings),
    access: { options: storageOptionsOf(checked), isOwnStore },
  });
}
