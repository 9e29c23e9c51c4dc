import { onAbort } from '../async/index.js';
import { type Batch, addon, fromNative, native } from '../binding/index.js';
import { LanceError, invalidArgument } from '../errors.js';
import { parseJson } from '../json.js';
import type { ReadPlan } from '../operations/index.js';
import { suggest } from '../options.js';
import type { Field } from '../schema/index.js';
import { storeAt } from '../storage/index.js';
import { recordRead } from '../table/index.js';
import { method, phrase } from '../wording.js';
import { type Connection, checkWritable } from './connection.js';
import { descriptionOf } from './describe.js';
import { type Command, type Failure, type NativeStatement, engine } from './engine.js';
import { Host } from './host.js';
import type { QueryOptions } from './options.js';
import { encodeParameters } from './parameters.js';
import type { BoundText } from './text.js';

export interface StatementOptions extends QueryOptions {
  /** Whether to refuse a statement that would change anything. */
  readonly onlyReads: boolean;
  /** Further signals that stop the statement, besides the caller's. */
  readonly alsoStoppedBy?: readonly (AbortSignal | undefined)[];
}

/** A statement that has been planned. It holds one version of each table that it names, until it is closed. */
export class Statement {
  /** What the statement does with its rows. */
  command!: Command;
  /** The result of a query, or the rows that the command stores or deletes. They can be read only once. */
  rows!: ReadPlan;
  readonly host: Host;
  readonly #stop = new AbortController();
  readonly #unwatch: (() => void)[] = [];
  readonly #native: NativeStatement;
  readonly #connection: Connection;

  /** Parses and plans a statement, which the caller must close. */
  static async prepare(
    connection: Connection,
    text: BoundText,
    options: StatementOptions,
  ): Promise<Statement> {
    const statement = new Statement(connection, text);
    try {
      for (const signal of [options.signal, ...(options.alsoStoppedBy ?? [])]) statement.#stopWith(signal);
      await statement.#plan(options);
      return statement;
    } catch (error) {
      await statement.close();
      throw error;
    }
  }

  private constructor(connection: Connection, { text, values }: BoundText) {
    const { parameters, row } = encodeParameters(values);
    const functions = [...connection.functions].map(([name, { args, returns }]) => ({ name, args, returns }));
    const job = JSON.stringify({ sql: text, parameters, functions, limits: connection.limits });
    const host = (this.host = new Host(connection, this.signal));
    this.#connection = connection;
    this.#native = native(() => new (engine().Statement)(job, row, (...call) => host.answer(...call)));
    onAbort(this.signal, () => this.#native.close());
  }

  /** Aborted once the statement has been stopped or closed. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  async close(): Promise<void> {
    this.#end(new LanceError('CLOSED', 'The statement has ended.'));
    await this.host.closed;
  }

  async #plan({ onlyReads, int64, timestamps }: StatementOptions): Promise<void> {
    const connection = this.#connection;
    const { verb, changes } = await this.#planningStep<{ verb: string; changes: string }>(() =>
      this.#native.parse(),
    );
    if (onlyReads && changes !== 'nothing')
      throw invalidArgument(`A query only reads, so it refuses ${verb}.`, {
        remedy: phrase`pass the statement to ${method('execute')}`,
      });
    if (changes === 'storage') checkWritable(connection, verb);

    const { command, fields } = await this.#planningStep<{ command: Command; fields: Field[] }>(() =>
      this.#native.plan(),
    );
    this.command = command;
    this.rows = {
      int64: int64 ?? connection.decoding.int64,
      timestamps: timestamps ?? connection.decoding.timestamps,
      schema: { fields },
      knownRows: undefined,
      reads: this.host.reads.all,
      signal: this.signal,
      batches: (stopped) => this.#batches(stopped),
      openStore: (uri) => storeAt(uri, connection.storage),
    };
    if (command.kind === 'describe') this.rows = descriptionOf(this.rows, command, this.host);
  }

  /** Runs the engine's `parse` or `plan`, and throws the failure that its JSON reports, if any. */
  async #planningStep<Outcome extends object>(call: () => Promise<string>): Promise<Outcome> {
    const outcome = parseJson(await this.#callEngine(call)) as Outcome | { failure: Failure };
    if (!('failure' in outcome)) return outcome;
    throw outcome.failure.code === 'CLOSED' && this.host.failure
      ? this.host.failure.error
      : this.#errorOf(outcome.failure);
  }

  async *#batches(stopped: AbortSignal | undefined): AsyncGenerator<Batch> {
    for (const read of this.host.reads.all) recordRead(read);
    const unwatch = this.#stopWith(stopped);
    const next = (): ReturnType<NativeStatement['next']> => this.#callEngine(() => this.#native.next());
    for (let prefetched = next(), ffiBatch; (ffiBatch = await prefetched);) {
      // The engine works on the next batch while this one is used.
      (prefetched = next()).catch(() => {});
      const batch = native(() => addon().Batch.fromFfi(ffiBatch!));
      try {
        this.signal.throwIfAborted();
        yield batch;
      } finally {
        batch.close();
      }
    }
    this.signal.throwIfAborted();
    unwatch();
  }

  /** Calls the engine. If the statement is stopped, this rejects at once and does not wait for the call. */
  #callEngine<T>(call: () => Promise<T>): Promise<T> {
    const { signal, host } = this;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const unwatch = onAbort(signal, () => reject(signal.reason));
      call()
        .then(resolve, (error: unknown) => reject(host.failure ? host.failure.error : fromNative(error)))
        .finally(unwatch);
    });
  }

  /** Stops the statement when `signal` aborts. Gives a function that removes the listener. */
  #stopWith(signal: AbortSignal | undefined): () => void {
    if (signal?.aborted) this.#end(signal.reason);
    const unwatch = onAbort(this.signal.aborted ? undefined : signal, () => this.#end(signal!.reason));
    this.#unwatch.push(unwatch);
    return unwatch;
  }

  #end(reason: unknown): void {
    this.#stop.abort(reason);
    for (const unwatch of this.#unwatch.splice(0)) unwatch();
  }

  #errorOf({ code, message, remedy, at, unknown }: Failure): LanceError {
    const [line, column] = at ?? [];
    const isEmpty = code === 'NOT_FOUND' && unknown?.[1].length === 0;
    const hint = isEmpty ? this.#connection.catalog.emptyHint : unknown && suggest(...unknown);
    const text = [at && `Line ${line}, column ${column}:`, message, hint].filter(Boolean).join(' ');
    return new LanceError(code, text, { remedy, ...(at && { line, column }) });
  }
}
