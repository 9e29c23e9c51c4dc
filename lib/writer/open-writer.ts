import { type OpenAppender, openAppender } from '../appender/open-appender.js';
import { type AppenderOptions, appenderRules } from '../appender/options.js';
import { LanceError, invalidArgument } from '../errors.js';
import { mergeRules } from '../ingest/merge-options.js';
import { ingestRules, writerRules } from '../ingest/options.js';
import { addBases } from '../operations/bases.js';
import {
  type CleanupOptions,
  type CleanupReport,
  cleanup,
  cleanupRules,
} from '../operations/cleanup/cleanup.js';
import { addColumns, alterColumn, dropColumns, renameColumn, setMetadata } from '../operations/columns.js';
import {
  type CompactOptions,
  type CompactResult,
  compact,
  compactRules,
} from '../operations/compact/compact.js';
import { deleteWhere } from '../operations/delete.js';
import { fillColumns } from '../operations/fill/fill.js';
import { type FillOptions, type FillResult, fillRules } from '../operations/fill/options.js';
import { createIndex, dropIndex } from '../operations/indices/create.js';
import {
  type CreateIndexOptions,
  type DropIndexOptions,
  type UpdateIndicesOptions,
  createIndexRules,
  dropIndexRules,
  updateIndicesRules,
} from '../operations/indices/options.js';
import { updateIndices } from '../operations/indices/update.js';
import { restoreVersion } from '../operations/restore.js';
import type { WriteResult } from '../operations/result.js';
import { commitStaged, discardStaged } from '../operations/staging/commit-staged.js';
import { type StageWriteOptions, stage } from '../operations/staging/stage.js';
import { type WritePartsOptions, writeParts } from '../operations/staging/write-parts.js';
import { type TagOptions, tag, untag } from '../operations/tags.js';
import { type WriteOptions, writeRules, writeSettings } from '../operations/write/options.js';
import { PendingWrite } from '../operations/write/pending-write.js';
import { writeInOneCommit } from '../operations/write/one-commit.js';
import { type Rules, aSignal, checkOptions } from '../options.js';
import { anExecutor } from '../parts/executor.js';
import type { Predicate } from '../schema/predicate.js';
import type { DataType } from '../schema/types.js';
import { type Source, classifySource } from '../sources/source.js';
import type { Base } from '../table/bases.js';
import type { WriterContext } from '../transaction/context.js';
import type { ColumnChange, FieldPath } from '../transaction/operation.js';
import { type ChangeOptions, type CommitOptions, changeRules, commitRules } from '../transaction/options.js';
import type { Staged } from '../transaction/staged.js';
import { caller, method, option, phrase } from '../wording.js';
import { type IncrementalWriter, OpenIncrementalWriter } from './incremental-writer.js';
import { abandon } from './unclosed.js';

/**
 * The `DatasetWriter` that `openWriter` gives. It checks each call's options, delegates to an operation, and
 * tracks what `close` must wait for.
 */
export class OpenWriter {
  readonly #context: WriterContext;
  readonly #running = new Set<Promise<unknown>>();
  readonly #pendingWrites = new Set<PendingWrite>();
  readonly #appenders = new Set<OpenAppender>();
  #closing: Promise<void> | undefined;

  constructor(context: WriterContext) {
    this.#context = context;
  }

  write(source: Source<unknown>, options?: WriteOptions): Promise<WriteResult> {
    return this.#run('write', options, writeRules, (given) =>
      writeInOneCommit(this.#context, classifySource(source), writeSettings(given)),
    );
  }

  openIncremental(options?: WriteOptions): Promise<IncrementalWriter<unknown>> {
    return this.#run('openIncremental', options, writeRules, async (given) => {
      const pending = await PendingWrite.begin(this.#context, writeSettings(given));
      this.#pendingWrites.add(pending);
      return new OpenIncrementalWriter(pending, this.#context.table.store.uri, (ending) => {
        this.#pendingWrites.delete(pending);
        void this.#track(ending);
      }) as IncrementalWriter<unknown>;
    });
  }

  openAppender(options?: AppenderOptions): Promise<OpenAppender> {
    return this.#run('openAppender', options, appenderRules, async (given) => {
      const appender: OpenAppender = await openAppender(this.#context, given, () =>
        this.#appenders.delete(appender),
      );
      this.#appenders.add(appender);
      return appender;
    });
  }

  stage(source: Source<unknown>, options?: StageWriteOptions): Promise<Staged> {
    const rules = { ...ingestRules, ...mergeRules, mode: commitRules.mode, key: commitRules.key };
    return this.#run('stage', options, rules, (given) =>
      stage(this.#context, classifySource(source), writeSettings(given)),
    );
  }

  commit(staged: readonly Staged[], options?: CommitOptions): Promise<WriteResult> {
    return this.#run('commit', options, commitRules, (given) =>
      commitStaged(this.#context, staged, writeSettings(given)),
    );
  }

  discard(staged: readonly Staged[]): Promise<void> {
    return this.#run('discard', {}, {}, () => discardStaged(this.#context, staged));
  }

  writeParts(
    parts: readonly unknown[],
    job: URL | string,
    options?: WritePartsOptions,
  ): Promise<WriteResult> {
    const rules = { ...writeRules, executor: anExecutor };
    return this.#run('writeParts', options, rules, (given) =>
      writeParts(this.#context, parts, job, writeSettings(given)),
    );
  }

  delete(where: Predicate, options?: ChangeOptions): Promise<WriteResult> {
    return this.#run('delete', options, changeRules, (given) => deleteWhere(this.#context, where, given));
  }

  addColumns(types: Readonly<Record<string, DataType>>, options?: ChangeOptions): Promise<WriteResult> {
    return this.#run('addColumns', options, changeRules, (given) => addColumns(this.#context, types, given));
  }

  dropColumns(names: readonly FieldPath[], options?: ChangeOptions): Promise<WriteResult> {
    return this.#run('dropColumns', options, changeRules, (given) =>
      dropColumns(this.#context, names, given),
    );
  }

  renameColumn(from: FieldPath, to: string, options?: ChangeOptions): Promise<WriteResult> {
    return this.#run('renameColumn', options, changeRules, (given) =>
      renameColumn(this.#context, from, to, given),
    );
  }

  alterColumn(column: FieldPath, change: ColumnChange, options?: ChangeOptions): Promise<WriteResult> {
    return this.#run('alterColumn', options, changeRules, (given) =>
      alterColumn(this.#context, column, change, given),
    );
  }

  fillColumns<Input>(
    types: Readonly<Record<string, DataType>>,
    options: FillOptions<Input>,
  ): Promise<FillResult> {
    return this.#run('fillColumns', options as FillOptions, fillRules, (given) =>
      fillColumns(this.#context, types, given),
    );
  }

  createIndex(column: FieldPath, options: CreateIndexOptions): Promise<WriteResult> {
    return this.#run('createIndex', options, createIndexRules(options), (given) =>
      createIndex(this.#context, column, given as CreateIndexOptions),
    );
  }

  updateIndices(options?: UpdateIndicesOptions): Promise<WriteResult> {
    return this.#run('updateIndices', options, updateIndicesRules, (given) =>
      updateIndices(this.#context, given),
    );
  }

  dropIndex(name: string, options?: DropIndexOptions): Promise<WriteResult> {
    return this.#run('dropIndex', options, dropIndexRules, (given) => dropIndex(this.#context, name, given));
  }

  setMetadata(
    entries: Readonly<Record<string, string | null>>,
    options?: ChangeOptions,
  ): Promise<WriteResult> {
    return this.#run('setMetadata', options, changeRules, (given) =>
      setMetadata(this.#context, entries, given),
    );
  }

  addBases(bases: readonly Base[], options?: ChangeOptions): Promise<WriteResult> {
    return this.#run('addBases', options, changeRules, (given) => addBases(this.#context, bases, given));
  }

  restore(version: number, options?: ChangeOptions): Promise<WriteResult> {
    return this.#run('restore', options, changeRules, (given) =>
      restoreVersion(this.#context, version, given),
    );
  }

  tag(name: string, version?: number, options?: TagOptions): Promise<{ version: number }> {
    return this.#run('tag', options, { signal: aSignal }, (given) =>
      tag(this.#context, name, version, given),
    );
  }

  untag(name: string, options?: TagOptions): Promise<void> {
    return this.#run('untag', options, { signal: aSignal }, (given) => untag(this.#context, name, given));
  }

  compact(options?: CompactOptions): Promise<CompactResult> {
    return this.#run('compact', options, compactRules, (given) => compact(this.#context, given));
  }

  cleanup(options?: CleanupOptions): Promise<CleanupReport> {
    return this.#run('cleanup', options, cleanupRules, (given) => cleanup(this.#context, given));
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    while (this.#running.size > 0 || this.#pendingWrites.size > 0) {
      const pendingWrites = [...this.#pendingWrites];
      this.#pendingWrites.clear();
      await Promise.allSettled([...this.#running, ...pendingWrites.map(abandon)]);
    }
    const drained = await Promise.allSettled([...this.#appenders].map((appender) => appender.close()));
    for (const outcome of drained) if (outcome.status === 'rejected') throw outcome.reason;
  }

  async #run<Options, Result>(
    methodName: string,
    options: Options | undefined,
    rules: Rules<Options>,
    operation: (checked: Partial<Options>) => Promise<Result>,
  ): Promise<Result> {
    if (this.#closing)
      throw new LanceError('CLOSED', `The writer for ${this.#context.table.store.uri} is closed.`, {
        remedy: 'open another',
      });
    const misplaced = Object.keys(options ?? {}).find((name) => Object.hasOwn(writerRules, name));
    if (misplaced)
      throw invalidArgument(
        phrase`${caller(`writer.${methodName}`)}${option(misplaced, { text: `"${misplaced}"` })} is an option of the whole writer.`,
        { remedy: phrase`pass it to ${method('openWriter')}` },
      );
    return this.#track(operation(checkOptions(`writer.${methodName}`, options, rules)));
  }

  #track<T>(work: Promise<T>): Promise<T> {
    const forget = (): void => void this.#running.delete(work);
    this.#running.add(work);
    work.then(forget, forget);
    return work;
  }
}
