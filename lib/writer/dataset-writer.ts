import type { Appender } from '../appender/appender.js';
import type { AppenderOptions } from '../appender/options.js';
import { type WriterOptions, writerRules, writerSettings } from '../ingest/options.js';
import type { CleanupOptions, CleanupReport } from '../operations/cleanup/cleanup.js';
import type { CompactOptions, CompactResult } from '../operations/compact/compact.js';
import type { WriteResult } from '../operations/result.js';
import type { StageWriteOptions } from '../operations/staging/stage.js';
import type { WritePartsOptions } from '../operations/staging/write-parts.js';
import { type WriteOptions, writeRules, writeSettings } from '../operations/write/options.js';
import { writeOnce } from '../operations/write/write-once.js';
import { checkOptions } from '../options.js';
import type { Predicate } from '../schema/predicate.js';
import type { InputOf } from '../schema/row-types.js';
import type { DataType, Schema } from '../schema/types.js';
import { type Source, classifySource } from '../sources/source.js';
import type { Location } from '../storage/location.js';
import { storageOptionsOf } from '../storage/options.js';
import type { Base } from '../table/bases.js';
import { openTable } from '../table/open.js';
import { contextOf } from '../transaction/context.js';
import type { ChangeOptions, CommitOptions } from '../transaction/options.js';
import type { Staged } from '../transaction/staged.js';
import type { IncrementalWriter } from './incremental-writer.js';
import { OpenWriter } from './open-writer.js';

/** Makes versions of one dataset. Each commit builds on the version that is the latest by then. */
export interface DatasetWriter<Row = object> extends AsyncDisposable {
  /** Writes all of `source` in one commit, or nothing. Resolved means durable. */
  write(source: Source<Row>, options?: WriteOptions): Promise<WriteResult>;
  /** Starts a commit that takes its rows in many calls. */
  openIncremental(options?: WriteOptions): Promise<IncrementalWriter<Row>>;
  /** For a service that gets its rows one at a time. Resolves once what its log holds has been replayed. */
  openAppender(options?: AppenderOptions): Promise<Appender<Row>>;
  /** Writes files and commits nothing. Any process may do so, if the schema is declared or exists. */
  stage(source: Source<Row>, options?: StageWriteOptions): Promise<Staged>;
  /** Makes one version of staged writes, in the order given. Doing so again gives `duplicate`. */
  commit(staged: readonly Staged[], options?: CommitOptions): Promise<WriteResult>;
  /** Removes the files of staged writes, but never one that some version uses. */
  discard(staged: readonly Staged[]): Promise<void>;
  /**
   * Calls the default export of the module `job` for each part, in parallel, and writes the sources that
   * it returns in one commit, in the parts' order. If one fails, no version and no files remain.
   *
   * @example
   * await writer.writeParts(await from.csv('logs/*.csv').split({ count: 16 }), new URL('./parse.mjs', import.meta.url));
   */
  writeParts(parts: readonly unknown[], job: URL | string, options?: WritePartsOptions): Promise<WriteResult>;
  /**
   * Deletes the rows that meet a predicate. They stay in the files until `compact` and `cleanup`.
   *
   * @example
   * const { rowsDeleted } = await writer.delete(eq('user', 'ada'));
   */
  delete(where: Predicate, options?: ChangeOptions): Promise<WriteResult>;
  /**
   * Adds nullable columns, which are null in the rows so far.
   *
   * @example
   * await writer.addColumns({ score: t.float64() });
   */
  addColumns(types: Readonly<Record<string, DataType>>, options?: ChangeOptions): Promise<WriteResult>;
  /** Drops top-level columns, and the indices on them. */
  dropColumns(names: readonly string[], options?: ChangeOptions): Promise<WriteResult>;
  /** Renames a top-level column. */
  renameColumn(from: string, to: string, options?: ChangeOptions): Promise<WriteResult>;
  /** Adds other places for the dataset's files, which writes then name in `targetBases`. */
  addBases(bases: readonly Base[], options?: ChangeOptions): Promise<WriteResult>;
  /** Makes a new version with the rows, schema, indices and checkpoints of an old one. */
  restore(version: number, options?: ChangeOptions): Promise<WriteResult>;
  /** Names a version, by default the latest, which keeps it from being cleaned up. Gives that version. */
  tag(name: string, version?: number, options?: Pick<ChangeOptions, 'signal'>): Promise<{ version: number }>;
  /** Removes a tag. */
  untag(name: string, options?: Pick<ChangeOptions, 'signal'>): Promise<void>;
  /** Merges small fragments and drops deleted rows, in one version. It may run beside other writers. */
  compact(options?: CompactOptions): Promise<CompactResult>;
  /**
   * Removes old versions, and the files that no remaining version needs.
   *
   * @example
   * const { bytesRemoved } = await writer.cleanup({ olderThan: new Date(Date.now() - 86_400_000) });
   */
  cleanup(options?: CleanupOptions): Promise<CleanupReport>;
  /** Waits for writes, drains appenders, and aborts open incremental writers with a process warning. */
  close(): Promise<void>;
}

/** The rows that a writer with this `schema` option takes. */
export type RowsFor<Declared> = [Declared] extends [Schema] ? InputOf<Declared> : object;

/**
 * Writes all of `source` to a dataset in one commit, or nothing. Creates the dataset if it is missing.
 *
 * @example
 * await write('events.lance', [{ id: 1n, at: new Date(), tags: ['a'] }]);
 */
export async function write<Declared extends WriterOptions['schema'] = undefined>(
  location: Location,
  source: Source<RowsFor<NoInfer<Declared>>>,
  options?: Omit<WriterOptions, 'schema'> & WriteOptions & { readonly schema?: Declared },
): Promise<WriteResult> {
  const checked = checkOptions<WriterOptions & WriteOptions>('write', options, {
    ...writerRules,
    ...writeRules,
  });
  const settings = writerSettings(checked);
  return writeOnce(
    contextOf(openTable(location, checked), settings),
    classifySource(source),
    writeSettings(checked),
  );
}

/**
 * Opens a dataset for writing. It need not exist yet.
 *
 * @example
 * await using writer = await openWriter('events.lance', { schema: Event });
 * await writer.write(generate());
 */
export async function openWriter<Declared extends WriterOptions['schema'] = undefined>(
  location: Location,
  options?: Omit<WriterOptions, 'schema'> & { readonly schema?: Declared },
): Promise<DatasetWriter<RowsFor<Declared>>> {
  const checked = checkOptions<WriterOptions>('openWriter', options, writerRules);
  const settings = writerSettings(checked);
  const isOwnStore = typeof location === 'object' && 'put' in Object(location);
  return new OpenWriter({
    ...contextOf(openTable(location, checked), settings),
    access: { options: storageOptionsOf(checked), isOwnStore },
  });
}
