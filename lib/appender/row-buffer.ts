// Checks each call's rows and turns them into columns, at once and in the order of the calls.
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import { ValueRejection } from '../columns/value-rejection.js';
import type { RowBatcher } from '../columns/row-batcher.js';
import { LanceError } from '../errors.js';
import { batcherFor } from '../ingest/batch-writer.js';
import { WriteSchema, checkStorable } from '../ingest/write-schema.js';
import { type NewColumns, evolveSchema } from '../schema/evolve.js';
import type { Field } from '../schema/types.js';
import { copyOfArray } from '../sources/source.js';
import type { Snapshot } from '../table/snapshot.js';
import type { WriterContext } from '../transaction/context.js';
import type { Checkpoint } from '../transaction/options.js';
import { noColumns } from './admission.js';
import { Backlog } from './backlog.js';
import { type Deferred, type EntryBatch, type PendingEntry, closeEntry, deferred } from './entry.js';
import { checkNewStructs } from './structs.js';

export interface AcceptedCall {
  /** Settles once the call's rows are committed, or with a log once they are synced there. */
  readonly answer: Promise<void>;
}

const MAX_BATCH_BYTES = 16 << 20;
/** What a native array costs besides its values, which is most of a batch of a few rows. */
const COLUMN_BYTES = 200;
/** Up to this many rows, a call is converted without looking at the clock. */
const FEW_ROWS = 256;

/** Makes entries of an appender's calls, and holds them until they are taken. Calls of a single row share one entry. */
export class RowBuffer {
  readonly #newColumns: NewColumns;
  readonly #context: WriterContext;
  readonly #backlog: Backlog;
  /** The entries that take no more rows. The backlog counts them. */
  #finished: PendingEntry[] = [];
  #target: WriteSchema;
  #followed: Snapshot | undefined;
  #batcher: RowBatcher;
  /** The batches that are full, and the callers of the single rows in them and in the batcher. */
  #parts: EntryBatch[] = [];
  #partBytes = 0;
  #answer: Deferred | undefined;
  /** A large call that is still being converted, and those that wait behind it. */
  #converting: Promise<unknown> | undefined;
  readonly #one: unknown[] = [undefined];

  constructor(
    context: WriterContext,
    latest: Snapshot | undefined,
    newColumns: NewColumns | undefined,
    backlog: Backlog,
  ) {
    this.#context = context;
    this.#backlog = backlog;
    this.#followed = latest;
    this.#target = new WriteSchema(latest, context.settings, { newColumns });
    checkStorable(this.#target.columns, this.#target.fileVersion);
    checkNewStructs([], this.#target.columns, '2.2');
    this.#newColumns = this.#target.newColumns;
    this.#batcher = this.#batcherOf(this.#target.columns);
  }

  /** The rows of the entry that is still being filled. */
  get rows(): number {
    return this.#parts.reduce((rows, { batch }) => rows + batch.rows, this.#batcher.rows);
  }

  get bytes(): number {
    return this.#partBytes + this.#batcher.bytes;
  }

  /** Accepts a call's rows, or throws. Gives a promise for a large call, and for any that must wait behind one. */
  add(given: unknown, checkpoint: Checkpoint | undefined): AcceptedCall | Promise<AcceptedCall> {
    const rows = Array.isArray(given) ? copyOfArray(given) : given;
    const accepted =
      this.#converting?.then(() => this.#start(rows, checkpoint)) ?? this.#start(rows, checkpoint);
    if ('answer' in accepted) return accepted;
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
    const answer = this.#answer;
    if (!answer) return;
    this.#answer = undefined;
    this.#finishEntry(answer, undefined);
  }

  /** Gives a promise only for a call that is too large to convert in one go. */
  #start(rows: unknown, checkpoint: Checkpoint | undefined): AcceptedCall | Promise<AcceptedCall> {
    this.#follow();
    if (!Array.isArray(rows) && !checkpoint) return { answer: this.#addOne(rows) };
    this.#finishSingleRows();
    const steps = this.#addWhole(Array.isArray(rows) ? rows : [rows], checkpoint);
    const first = steps.next();
    return first.done ? first.value : inTurns(steps);
  }

  #addOne(row: unknown): Promise<void> {
    const room = this.#backlog.room;
    if (this.bytes >= room) throw tooMuch();
    this.#one[0] = row;
    if (this.#batcher.addOrdinary(this.#one, 0) === 0) this.#addRow(row, 0, true);
    this.#one[0] = undefined;
    if (this.bytes > room) {
      this.#takeBatch(1);
      throw tooMuch();
    }
    if (this.#batcher.isFull) this.#takeBatch();
    return (this.#answer ??= deferred()).promise;
  }

  /** Yields where the event loop should get a turn. A refusal leaves no row and no column behind. */
  *#addWhole(rows: readonly unknown[], checkpoint: Checkpoint | undefined): Generator<void, AcceptedCall> {
    const { columns } = this.#batcher;
    if (rows.length === 0 && checkpoint && columns.length === 0) throw noColumns();
    try {
      for (let index = 0; index < rows.length;) {
        const added = this.#batcher.addOrdinary(rows, index);
        if (added === 0) this.#addRow(rows[index], index, false);
        index += added || 1;
        if (this.bytes > this.#backlog.room) throw tooMuch();
        const { isFull } = this.#batcher;
        if (isFull) this.#takeBatch();
        if ((isFull || index > FEW_ROWS) && isYieldDue()) yield;
      }
      checkNewStructs(columns, this.#batcher.columns, this.#target.fileVersion);
    } catch (error) {
      closeEntry({ batches: this.#parts.splice(0) });
      this.#partBytes = 0;
      this.#batcher = this.#batcherOf(columns);
      throw error;
    }
    const answer = deferred();
    this.#finishEntry(answer, checkpoint);
    return { answer: answer.promise };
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
      checkStorable(columns, this.#target.fileVersion);
      if (isWholeCall) checkNewStructs(before, columns, this.#target.fileVersion);
    } catch (error) {
      this.#takeBatch(1, before);
      this.#batcher = this.#batcherOf(before);
      throw error;
    }
  }

  /** Moves the batcher's rows to a batch, but for the last `dropped`. */
  #takeBatch(dropped = 0, columns = this.#batcher.columns): void {
    const { rows, bytes } = this.#batcher;
    const batch = this.#batcher.take();
    if (rows === dropped) return batch.close();
    if (dropped > 0) batch.truncate(rows - dropped);
    this.#parts.push({ batch, columns });
    this.#partBytes += dropped > 0 ? Math.min(bytes, batch.bytes) : bytes;
  }

  #finishEntry(answer: Deferred, checkpoint: Checkpoint | undefined): void {
    const { rows, bytes } = this;
    if (this.#batcher.rows > 0) this.#takeBatch();
    this.#partBytes = 0;
    const parts = this.#parts.splice(0);
    const overhead = parts.reduce((sum, { columns }) => sum + columns.length * COLUMN_BYTES, 0);
    const entry = {
      batches: parts,
      newColumns: this.#newColumns,
      checkpoint,
      answer,
      rows,
      bytes: bytes + overhead,
    };
    this.#backlog.add(entry);
    this.#finished.push(entry);
  }

  /** Takes on the dataset's columns when they have changed, and keeps those that calls have added. */
  #follow(): void {
    const { table, settings } = this.#context;
    const [latest, last] = [table.lastSeen, this.#followed];
    if (latest === last || !latest) return;
    this.#followed = latest;
    if (last?.hasFieldsOf(latest)) return;

    this.#finishSingleRows();
    const newColumns = this.#newColumns;
    const held = new Set([...(last?.fields ?? []), ...latest.fields].map(({ name }) => name));
    const own = this.#batcher.columns.filter(
      ({ name }) => !held.has(name) || latest.fields.some((field) => field.name === name),
    );
    this.#target = firstOf(
      () => new WriteSchema(latest, settings, { newColumns }),
      () => new WriteSchema(latest, { ...settings, schema: undefined, types: [] }, { newColumns }),
    );
    const { columns } = this.#target;
    this.#batcher = this.#batcherOf(
      newColumns === 'add'
        ? firstOf(
            () => evolveSchema(columns, own, 'add', false),
            () => columns,
          )
        : columns,
    );
  }

  #batcherOf(columns: readonly Field[]): RowBatcher {
    const { fileVersion, hints } = this.#target;
    return batcherFor({ columns, newColumns: this.#newColumns, fileVersion, hints }, MAX_BATCH_BYTES);
  }
}

async function inTurns(steps: Generator<void, AcceptedCall>): Promise<AcceptedCall> {
  for (;;) {
    await yieldToEventLoop();
    const step = steps.next();
    if (step.done) return step.value;
  }
}

function firstOf<T>(wanted: () => T, otherwise: () => T): T {
  try {
    return wanted();
  } catch {
    return otherwise();
  }
}

function tooMuch(): LanceError {
  return new LanceError(
    'LIMIT_EXCEEDED',
    'With these rows, more than maxPendingBytes would be waiting to be committed. They were not accepted: try again later, in smaller calls, or raise the limit.',
  );
}
