// Checks each call's rows and turns them into columns, at once and in the order of the calls.
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import type { RowBatcher } from '../columns/row-batcher.js';
import { ValueRejection } from '../columns/value-rejection.js';
import { LanceError } from '../errors.js';
import { batcherFor } from '../ingest/batch-writer.js';
import { WriteSchema, checkStorable } from '../ingest/write-schema.js';
import { type NewColumns, evolveSchema } from '../schema/evolve.js';
import { checkKey } from '../schema/key.js';
import type { Field } from '../schema/types.js';
import { copyOfArray } from '../sources/source.js';
import type { Snapshot } from '../table/snapshot.js';
import type { WriterContext } from '../transaction/context.js';
import type { Checkpoint } from '../transaction/options.js';
import { option, phrase } from '../wording.js';
import { noColumns } from './admission.js';
import { Backlog } from './backlog.js';
import { type Deferred, type EntryBatch, type PendingEntry, closeEntry, deferred } from './entry.js';
import type { AppenderSettings } from './options.js';
import { checkNewStructs } from './structs.js';
import { UpsertGate } from './upsert-gate.js';

export interface AcceptedCall {
  /** Settles once the call's rows are committed, or with a log once they are synced there. */
  readonly ack: Promise<void>;
}

const MAX_BATCH_BYTES = 16 << 20;
/**
 * The bytes that a native array takes besides its values. In a batch of a few rows, that is most of its
 * memory.
 */
const COLUMN_BYTES = 200;
/** Up to this many rows, a call is converted without looking at the clock. */
const FEW_ROWS = 256;

/** Makes entries of an appender's calls, and holds them until they are taken. Calls of a single row share one entry. */
export class RowBuffer {
  readonly #newColumns: NewColumns;
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #backlog: Backlog;
  /** The entries that are complete and wait to be taken. The backlog counts them. */
  #finished: PendingEntry[] = [];
  #writeSchema: WriteSchema;
  #gate: UpsertGate | undefined;
  #adoptedVersion: Snapshot | undefined;
  #batcher: RowBatcher;
  /** The full batches of the entry that is being filled. */
  #batches: EntryBatch[] = [];
  #batchBytes = 0;
  /** What the callers of the single rows in the current entry are waiting for. */
  #ack: Deferred | undefined;
  /** Settles once a large call that is still being converted, and the calls that wait behind it, are done. */
  #converting: Promise<unknown> | undefined;

  constructor(
    context: WriterContext,
    latest: Snapshot | undefined,
    settings: AppenderSettings,
    backlog: Backlog,
  ) {
    this.#context = context;
    this.#backlog = backlog;
    this.#adoptedVersion = latest;
    this.#settings = settings;
    this.#writeSchema = new WriteSchema(latest, context.settings, settings);
    this.#gate = this.#newGate();
    checkStorable(this.#writeSchema.columns, this.#writeSchema.fileVersion);
    // These structs are in every row, so 2.0's ban on null structs is no obstacle. A check for 2.2 refuses only empty ones.
    checkNewStructs([], this.#writeSchema.columns, '2.2');
    this.#newColumns = this.#writeSchema.newColumns;
    this.#batcher = this.#batcherOf(this.#writeSchema.columns);
  }

  /** The rows of the entry that is still being filled. */
  get rows(): number {
    return this.#batches.reduce((rows, { batch }) => rows + batch.rows, this.#batcher.rows);
  }

  get bytes(): number {
    return this.#batchBytes + this.#batcher.bytes;
  }

  /** Accepts a call's rows, or throws. Gives a promise for a large call, and for any that must wait behind one. */
  add(given: unknown, checkpoint: Checkpoint | undefined): AcceptedCall | Promise<AcceptedCall> {
    const rows = Array.isArray(given) ? copyOfArray(given) : given;
    const accepted =
      this.#converting?.then(() => this.#start(rows, checkpoint)) ?? this.#start(rows, checkpoint);
    if ('ack' in accepted) return accepted;
    const leave = (): void => void (this.#converting === done && (this.#converting = undefined));
    const done = accepted.then(leave, leave);
    this.#converting = done;
    return accepted;
  }

  /** Resolves once every call so far has been accepted or refused. */
  async converted(): Promise<void> {
    await this.#converting;
  }

  /** Gives the entries of all the calls that have been accepted since the last time, in order. */
  take(): PendingEntry[] {
    this.#finishSingleRows();
    return this.#finished.splice(0);
  }

  #finishSingleRows(): void {
    const ack = this.#ack;
    if (!ack) return;
    this.#ack = undefined;
    this.#finishEntry(ack, undefined);
  }

  /** Converts a call's rows. Gives a promise only if there are too many to convert without yielding. */
  #start(rows: unknown, checkpoint: Checkpoint | undefined): AcceptedCall | Promise<AcceptedCall> {
    this.#adoptLatestSchema();
    if (!Array.isArray(rows) && !checkpoint && !this.#mayFailAtCommit(rows, 0))
      return { ack: this.#addOne(rows) };
    this.#finishSingleRows();
    const steps = this.#addWhole(Array.isArray(rows) ? rows : [rows], checkpoint);
    const first = steps.next();
    return first.done ? first.value : finishYielding(steps);
  }

  /** Throws for a row that an upsert refuses. One that may yet be refused at its commit must share no entry. */
  #mayFailAtCommit(row: unknown, index: number): boolean {
    const verdict = this.#gate?.check(row, this.#batcher.columns) ?? false;
    if (verdict instanceof ValueRejection) throw verdict.inCall(index);
    return verdict;
  }

  #newGate(): UpsertGate | undefined {
    return this.#writeSchema.rules && new UpsertGate(this.#writeSchema, this.#settings.log !== undefined);
  }

  #addOne(row: unknown): Promise<void> {
    const room = this.#backlog.room;
    if (this.bytes >= room) throw backlogFull();
    if (!this.#batcher.addOne(row)) this.#addRow(row, 0, true);
    if (this.bytes > room) {
      this.#takeBatch(1);
      throw backlogFull();
    }
    if (this.#batcher.isFull) this.#takeBatch();
    return (this.#ack ??= deferred()).promise;
  }

  /**
   * Converts a call's rows into an entry of their own, and yields where the event loop should get a turn. A
   * call that is refused leaves no row and no new column behind.
   */
  *#addWhole(rows: readonly unknown[], checkpoint: Checkpoint | undefined): Generator<void, AcceptedCall> {
    const { columns } = this.#batcher;
    if (rows.length === 0 && checkpoint && columns.length === 0) throw noColumns();
    try {
      for (let index = 0; index < rows.length;) {
        const added = this.#batcher.addWithGeneratedLoop(rows, index);
        for (let at = index; this.#gate && at < index + (added || 1); at++)
          this.#mayFailAtCommit(rows[at], at);
        if (added === 0) this.#addRow(rows[index], index, false);
        index += added || 1;
        if (this.bytes > this.#backlog.room) throw backlogFull();
        const { isFull } = this.#batcher;
        if (isFull) this.#takeBatch();
        if ((isFull || index > FEW_ROWS) && isYieldDue()) yield;
      }
      checkNewStructs(columns, this.#batcher.columns, this.#writeSchema.fileVersion);
    } catch (error) {
      closeEntry({ batches: this.#batches.splice(0) });
      this.#batchBytes = 0;
      this.#batcher = this.#batcherOf(columns);
      throw error;
    }
    const ack = deferred();
    this.#finishEntry(ack, checkpoint);
    return { ack: ack.promise };
  }

  #addRow(row: unknown, index: number, isWholeCall: boolean): void {
    const before = this.#batcher.columns;
    let outcome = this.#batcher.add(row);
    if (outcome === false) {
      this.#takeBatch();
      outcome = this.#batcher.add(row);
    }
    if (outcome instanceof ValueRejection) throw outcome.inCall(index);
    const { columns } = this.#batcher;
    if (columns === before && columns.length > 0) return;
    try {
      if (columns.length === 0) throw noColumns();
      checkStorable(columns, this.#writeSchema.fileVersion);
      this.#gate?.checkColumns(columns);
      checkKey(this.#writeSchema.key, columns);
      if (isWholeCall) checkNewStructs(before, columns, this.#writeSchema.fileVersion);
    } catch (error) {
      this.#takeBatch(1, before);
      this.#batcher = this.#batcherOf(before);
      throw error;
    }
  }

  /** Moves the batcher's rows to a finished batch, without the last `dropped` rows. */
  #takeBatch(dropped = 0, columns = this.#batcher.columns): void {
    const { rows, bytes } = this.#batcher;
    const batch = this.#batcher.take();
    if (rows === dropped) return batch.close();
    if (dropped > 0) batch.truncate(rows - dropped);
    this.#batches.push({ batch, columns });
    this.#batchBytes += dropped > 0 ? Math.min(bytes, batch.bytes) : bytes;
  }

  #finishEntry(ack: Deferred, checkpoint: Checkpoint | undefined): void {
    const { rows, bytes } = this;
    if (this.#batcher.rows > 0) this.#takeBatch();
    this.#batchBytes = 0;
    const batches = this.#batches.splice(0);
    const overhead = batches.reduce((sum, { columns }) => sum + columns.length * COLUMN_BYTES, 0);
    const entry = {
      batches,
      newColumns: this.#newColumns,
      upsert: this.#settings.upsert,
      checkpoint,
      ack,
      rows,
      bytes: bytes + overhead,
    };
    this.#backlog.add(entry);
    this.#finished.push(entry);
  }

  /** Takes on the dataset's columns when they have changed, and keeps those that calls have added. */
  #adoptLatestSchema(): void {
    const { table, settings } = this.#context;
    const [latest, last] = [table.lastSeen, this.#adoptedVersion];
    if (latest === last || !latest) return;
    if (last?.hasFieldsOf(latest)) return void (this.#adoptedVersion = latest);

    this.#finishSingleRows();
    const newColumns = this.#newColumns;
    const held = new Set([...(last?.fields ?? []), ...latest.fields].map(({ name }) => name));
    const own = this.#batcher.columns.filter(
      ({ name }) => !held.has(name) || latest.fields.some((field) => field.name === name),
    );
    this.#writeSchema = orElse(
      () => new WriteSchema(latest, settings, { ...this.#settings, newColumns }),
      () =>
        new WriteSchema(
          latest,
          { ...settings, schema: undefined, types: [] },
          { ...this.#settings, newColumns },
        ),
    );
    this.#gate = this.#newGate();
    this.#adoptedVersion = latest;
    const { columns } = this.#writeSchema;
    this.#batcher = this.#batcherOf(
      newColumns === 'add'
        ? orElse(
            () => evolveSchema(columns, own, 'add', false),
            () => columns,
          )
        : columns,
    );
  }

  #batcherOf(columns: readonly Field[]): RowBatcher {
    const { fileVersion, hints, merge } = this.#writeSchema;
    // A logged call is acknowledged before its commit, so it must not have a null struct that only a stored row could excuse.
    const sourceFileVersion =
      this.#settings.log === undefined ? this.#writeSchema.sourceFileVersion : fileVersion;
    // Every row gets a key list, because the dataset may have more columns by the time of its commit.
    const keyLists = merge?.keyLists && { ...merge.keyLists, isForAll: true };
    return batcherFor({ columns, newColumns: this.#newColumns, sourceFileVersion, hints }, MAX_BATCH_BYTES, {
      json: 'jsonb',
      keyLists,
    });
  }
}

async function finishYielding(steps: Generator<void, AcceptedCall>): Promise<AcceptedCall> {
  for (;;) {
    await yieldToEventLoop();
    const step = steps.next();
    if (step.done) return step.value;
  }
}

function orElse<T>(wanted: () => T, otherwise: () => T): T {
  try {
    return wanted();
  } catch {
    return otherwise();
  }
}

function backlogFull(): LanceError {
  return new LanceError(
    'LIMIT_EXCEEDED',
    phrase`With these rows, more than ${option('maxPendingBytes')} would be waiting to be committed. They were not accepted.`,
    { remedy: ['try again later, in smaller calls', 'raise the limit'] },
  );
}
