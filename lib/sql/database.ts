import { retry } from '../async/retry.js';
import { LanceError, invalidArgument } from '../errors.js';
import { writerRules, writerSettings } from '../ingest/options.js';
import type { ReadPlan } from '../operations/scan/plan.js';
import { aFunction, aName, checkOptions, checkValue } from '../options.js';
import { Scan } from '../reader/scan.js';
import type { ArrowSchema } from '../schema/from-arrow.js';
import type { DataType, Schema } from '../schema/types.js';
import type { Source } from '../sources/source.js';
import { storageOptionsOf } from '../storage/options.js';
import { StaleRead } from '../transaction/conflicts.js';
import { Catalog } from './catalog/catalog.js';
import { carryOut } from './commands.js';
import type { Connection } from './connection.js';
import { engine } from './engine.js';
import { type SqlFunction, checkFunction } from './functions.js';
import { type ConnectOptions, type QueryOptions, connectRules, limitsOf, queryRules } from './options.js';
import type { ExecuteResult } from './result.js';
import { Statement } from './statement.js';
import { type Sink, checkSink, sinkTable } from './tables/sink.js';
import { sourceTable } from './tables/source.js';
import { type BoundText, type Sql, bind } from './text.js';

/** The ways to give a statement. Values become parameters, never text. */
export interface Takes<Result> {
  (template: TemplateStringsArray, ...values: unknown[]): Result;
  (text: string, parameters?: readonly unknown[], options?: QueryOptions): Result;
  (statement: string | Sql, options?: QueryOptions): Result;
}

/** SQL over the tables of one catalog. Make one with {@link connect}. */
export interface Database {
  /**
   * Runs a statement at once. One that writes makes one commit or none.
   *
   * @example
   * const { rowsWritten } = await db.execute`INSERT INTO late SELECT * FROM flights WHERE delay > ${60}`;
   */
  readonly execute: Takes<Promise<ExecuteResult>>;

  /**
   * The rows of a statement that writes nothing. Each read runs it anew. `Row` is taken on trust.
   *
   * @example
   * const rows = await db.query('SELECT * FROM late WHERE origin = $1', ['SFO']).toArray();
   */
  query<Row = Record<string, unknown>>(template: TemplateStringsArray, ...values: unknown[]): Scan<Row>;
  query<Row = Record<string, unknown>>(
    text: string,
    parameters?: readonly unknown[],
    options?: QueryOptions,
  ): Scan<Row>;
  query<Row = Record<string, unknown>>(statement: string | Sql, options?: QueryOptions): Scan<Row>;

  /** The columns that a query would give. It is planned, but not run. */
  readonly describe: Takes<Promise<Schema>>;

  /**
   * Lets SQL read anything that can be written. `source` is called for each statement that reads it.
   * Without a `schema`, its first megabytes tell the columns.
   */
  registerTable(
    name: string,
    source: () => Source | Promise<Source>,
    options?: { readonly schema?: Schema | ArrowSchema },
  ): void;

  /**
   * Lets SQL call a function of your own.
   *
   * @example
   * db.registerFunction('words', { args: [t.string()], returns: t.int32(), run: (text) => text.split(' ').length });
   */
  registerFunction<const Args extends readonly DataType[]>(name: string, definition: SqlFunction<Args>): void;

  /** Gives `INSERT INTO` a target of your own. */
  registerSink(name: string, sink: Sink): void;

  /** Stops the queries that are being read, and waits for the statements that are being executed. */
  close(): Promise<void>;
}

/** A statement is run this often, at most, while others change the rows that it has read and replaces. */
const MAX_TRIES = 30;
const BACKOFF_MS = 5;

/**
 * Opens a catalog: a folder, an `s3://` prefix, or the URL of a Lance REST namespace. Nothing is read
 * or made until a statement needs it.
 *
 * @example
 * const db = await connect('./lake');
 */
export async function connect(location: string | URL, options?: ConnectOptions): Promise<Database> {
  return new OpenDatabase(location, options);
}

export class OpenDatabase implements Database {
  readonly #connection: Connection;
  readonly #closing = new AbortController();
  readonly #executing = new Set<Promise<unknown>>();

  constructor(location: string | URL, given: ConnectOptions | undefined) {
    const options = checkOptions('connect', given, connectRules);
    const { int64, timestamps, readOnly = false } = options;
    engine();
    this.#connection = {
      catalog: Catalog.at(location, options),
      own: new Map(),
      functions: new Map(),
      storage: storageOptionsOf(options),
      decoding: { int64, timestamps },
      limits: limitsOf(options),
      readOnly,
    };
  }

  async execute(...given: unknown[]): Promise<ExecuteResult> {
    return this.run(...this.#bind('execute', given));
  }

  query<Row>(...given: unknown[]): Scan<Row> {
    const [text, options] = this.#bind('query', given);
    let schema: Schema | undefined;
    return new Scan({
      signal: options.signal,
      get schema(): Schema {
        if (schema) return schema;
        throw invalidArgument(
          "A query's columns are not known until it is read. To have them sooner, await db.describe with the same statement.",
        );
      },
      begin: async (stopped) => {
        const statement = await this.#reading(text, options, stopped);
        ({ schema } = statement.rows);
        return { ...statement.rows, close: () => statement.close() };
      },
    });
  }

  async describe(...given: unknown[]): Promise<Schema> {
    const statement = await this.#reading(...this.#bind('describe', given));
    await statement.close();
    return statement.rows.schema;
  }

  registerTable(
    name: string,
    source: () => Source | Promise<Source>,
    options?: { readonly schema?: Schema | ArrowSchema },
  ): void {
    this.#checkName('registerTable', name);
    checkValue('registerTable: source', source, {
      ...aFunction,
      expected: 'a function that gives the rows, such as () => rows',
    });
    const { schema } = writerSettings(checkOptions('registerTable', options, { schema: writerRules.schema }));
    this.#connection.own.set(name, { open: (signal) => sourceTable(name, source, schema, signal) });
  }

  registerFunction(name: string, definition: SqlFunction): void {
    this.#checkName('registerFunction', name);
    this.#connection.functions.set(name.toLowerCase(), checkFunction(name, definition));
  }

  registerSink(name: string, sink: Sink): void {
    this.#checkName('registerSink', name);
    const checked = checkSink(sink);
    this.#connection.own.set(name, { open: () => sinkTable(name, checked) });
  }

  async close(): Promise<void> {
    this.#closing.abort(new LanceError('CLOSED', 'The database has been closed.'));
    await Promise.allSettled(this.#executing);
  }

  /** Executes any statement. The rows of a query go to `take`, or else nowhere. */
  run(
    text: BoundText,
    options: QueryOptions,
    take?: (rows: ReadPlan) => Promise<void>,
  ): Promise<ExecuteResult> {
    const running = this.#run(text, options, take).finally(() => this.#executing.delete(running));
    this.#executing.add(running);
    return running;
  }

  async #run(
    text: BoundText,
    options: QueryOptions,
    take?: (rows: ReadPlan) => Promise<void>,
  ): Promise<ExecuteResult> {
    const policy = {
      attempts: MAX_TRIES,
      when: (error: unknown) => error instanceof StaleRead,
      pauseMs: (failures: number) => BACKOFF_MS * failures,
    };
    return retry(policy, async () => {
      const statement = await Statement.prepare(this.#connection, text, { ...options, onlyReads: false });
      return carryOut(statement, this.#connection, take).finally(() => statement.close());
    });
  }

  #reading(text: BoundText, options: QueryOptions, stopped?: AbortSignal): Promise<Statement> {
    return Statement.prepare(this.#connection, text, {
      ...options,
      onlyReads: true,
      alsoStoppedBy: [stopped, this.#closing.signal],
    });
  }

  #bind(caller: string, given: readonly unknown[]): [BoundText, QueryOptions] {
    this.#closing.signal.throwIfAborted();
    const [text, options] = bind(caller, given);
    return [text, checkOptions(caller, options as QueryOptions | undefined, queryRules)];
  }

  #checkName(caller: string, name: unknown): void {
    this.#closing.signal.throwIfAborted();
    checkValue(`${caller}: name`, name, aName);
  }
}
