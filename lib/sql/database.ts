import { retry } from '../async/index.js';
import { LanceError, invalidArgument } from '../errors.js';
import { writerRules, writerSettings } from '../ingest/index.js';
import type { ReadPlan } from '../operations/index.js';
import { aFunction, aName, checkOptions, checkValue } from '../options.js';
import { Scan } from '../reader/index.js';
import type { ArrowSchema, DataType, Schema } from '../schema/index.js';
import type { Source } from '../sources/index.js';
import { storageOptionsOf } from '../storage/index.js';
import { StaleRead } from '../transaction/index.js';
import { caller, method, phrase } from '../wording.js';
import { Catalog } from './catalog/catalog.js';
import { executeCommand, inStatementTerms } from './commands.js';
import type { Connection } from './connection.js';
import { engine } from './engine.js';
import { FileRoots } from './file-roots.js';
import { type SqlFunction, checkFunction } from './functions.js';
import { type ConnectOptions, type QueryOptions, connectRules, limitsOf, queryRules } from './options.js';
import type { ExecuteResult } from './result.js';
import { Statement } from './statement.js';
import { type Sink, checkSink, sinkTable } from './tables/sink.js';
import { sourceTable } from './tables/source.js';
import { type BoundText, type Sql, bind } from './text.js';

/** A method that takes a statement in any of three forms. Values become parameters, never text. */
export interface StatementMethod<Result> {
  /** Takes the statement as a tagged template, whose values are its parameters. */
  (template: TemplateStringsArray, ...values: unknown[]): Result;
  /** Takes the statement as text, with `parameters` for its placeholders `$1` or `?`. */
  (text: string, parameters?: readonly unknown[], options?: QueryOptions): Result;
  /** Takes the statement as text without parameters, or as made by {@link sql}. */
  (statement: string | Sql, options?: QueryOptions): Result;
}

/** SQL over the tables of one catalog. Make one with {@link connect}. */
export interface Database {
  /**
   * Runs any statement at once. A statement that writes makes one commit or none.
   *
   * Rejects with `INVALID_ARGUMENT` for a wrong statement, `NOT_FOUND` or `ALREADY_EXISTS` for a name,
   * `INVALID_VALUE` or `SCHEMA_MISMATCH` for rows that do not fit, `UNSUPPORTED`, `LIMIT_EXCEEDED`, `CLOSED`
   * after `close`, and the codes of a write. What your own source, sink or function throws comes back as it
   * was thrown.
   *
   * @example
   * const { rowsWritten } = await db.execute`INSERT INTO late SELECT * FROM flights WHERE delay > ${60}`;
   */
  readonly execute: StatementMethod<Promise<ExecuteResult>>;

  /**
   * A scan of the rows of a statement that writes nothing. Each read of the scan runs the statement anew, and
   * fails with the codes of `execute`, or with `INVALID_ARGUMENT` if the statement would write. `Row` is not
   * checked.
   *
   * @example
   * const rows = await db.query('SELECT * FROM late WHERE origin = $1', ['SFO']).toArray();
   */
  query<Row = Record<string, unknown>>(template: TemplateStringsArray, ...values: unknown[]): Scan<Row>;
  /** A scan of the rows of a query, with `parameters` for its placeholders `$1` or `?`. Each read runs it anew. */
  query<Row = Record<string, unknown>>(
    text: string,
    parameters?: readonly unknown[],
    options?: QueryOptions,
  ): Scan<Row>;
  /**
   * A scan of the rows of a query that has no parameters or was made by {@link sql}. Each read runs it anew.
   */
  query<Row = Record<string, unknown>>(statement: string | Sql, options?: QueryOptions): Scan<Row>;

  /**
   * The columns that a query would give. The query is planned but not run. Rejects with `INVALID_ARGUMENT`
   * for a statement that is wrong or would write, `NOT_FOUND` for an unknown name, and `CLOSED` after
   * `close`.
   */
  readonly describe: StatementMethod<Promise<Schema>>;

  /**
   * Lets this connection read any source of a write as the table `name`. `source` is called for each
   * statement that reads the table. Without `schema`, the columns are inferred from the first 8 MiB. Throws
   * `INVALID_ARGUMENT` for a wrong argument, and `CLOSED` after `close`.
   */
  registerTable(
    name: string,
    source: () => Source | Promise<Source>,
    options?: { readonly schema?: Schema | ArrowSchema | undefined },
  ): void;

  /**
   * Lets this connection call a scalar function of your own. Throws `INVALID_ARGUMENT` for a wrong definition
   * or the name of a built-in function, and `CLOSED` after `close`.
   *
   * @example
   * db.registerFunction('words', { args: [t.string()], returns: t.int32(), run: (text) => text.split(' ').length });
   */
  registerFunction<const Args extends readonly DataType[]>(name: string, definition: SqlFunction<Args>): void;

  /**
   * Lets this connection send the rows of `INSERT INTO name` to a target of your own. Throws
   * `INVALID_ARGUMENT` for a wrong argument, and `CLOSED` after `close`.
   */
  registerSink(name: string, sink: Sink): void;

  /** Stops the queries that are being read, and waits for the statements that are being executed. */
  close(): Promise<void>;
}

/**
 * How often a statement is run at most, when other commits keep changing the rows that it has read and
 * replaces.
 */
const MAX_TRIES = 30;
const BACKOFF_MS = 5;

/**
 * Opens a catalog: a folder, a prefix in a bucket, or the URL of a Lance REST namespace. Nothing is read or
 * created until a statement needs it. Rejects with `INVALID_ARGUMENT` for a wrong location or option, and
 * `UNSUPPORTED` if the SQL addon cannot be loaded.
 *
 * @example
 * const db = await connect('./lake');
 */
export async function connect(location: string | URL, options?: ConnectOptions): Promise<Database> {
  return new OpenDatabase(location, options);
}

/** The implementation of {@link Database}. The command line uses it directly, for {@link OpenDatabase.run}. */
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
      temporaryTables: new Map(),
      functions: new Map(),
      storage: storageOptionsOf(options),
      decoding: { int64, timestamps },
      limits: limitsOf(options),
      readOnly,
      fileRoots: new FileRoots(options),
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
        throw invalidArgument("A query's columns are not known until it is read.", {
          remedy: phrase`to have them sooner, await ${method('describe', 'db.describe')} with the same statement`,
        });
      },
      begin: async (stopped) => {
        const statement = await this.#prepareQuery(text, options, stopped);
        ({ schema } = statement.rows);
        return { ...statement.rows, close: () => statement.close() };
      },
    });
  }

  async describe(...given: unknown[]): Promise<Schema> {
    const statement = await this.#prepareQuery(...this.#bind('describe', given));
    await statement.close();
    return statement.rows.schema;
  }

  registerTable(
    name: string,
    source: () => Source | Promise<Source>,
    options?: { readonly schema?: Schema | ArrowSchema | undefined },
  ): void {
    this.#checkName('registerTable', name);
    checkValue(phrase`${caller('registerTable')}source`, source, {
      ...aFunction,
      expected: 'a function that gives the rows, such as () => rows',
    });
    const { schema } = writerSettings(checkOptions('registerTable', options, { schema: writerRules.schema }));
    this.#connection.temporaryTables.set(name, {
      open: (signal) => sourceTable(name, source, schema, signal),
    });
  }

  registerFunction(name: string, definition: SqlFunction): void {
    this.#checkName('registerFunction', name);
    this.#connection.functions.set(name.toLowerCase(), checkFunction(name, definition));
  }

  registerSink(name: string, sink: Sink): void {
    this.#checkName('registerSink', name);
    const checked = checkSink(sink);
    this.#connection.temporaryTables.set(name, { open: () => sinkTable(name, checked) });
  }

  async close(): Promise<void> {
    this.#closing.abort(new LanceError('CLOSED', 'The database has been closed.'));
    await Promise.allSettled(this.#executing);
  }

  /** Executes any statement. The rows of a query are passed to `consumeRows`, or dropped without it. */
  run(
    text: BoundText,
    options: QueryOptions,
    consumeRows?: (rows: ReadPlan) => Promise<void>,
  ): Promise<ExecuteResult> {
    const running = this.#run(text, options, consumeRows).finally(() => this.#executing.delete(running));
    this.#executing.add(running);
    return running;
  }

  async #run(
    text: BoundText,
    options: QueryOptions,
    consumeRows?: (rows: ReadPlan) => Promise<void>,
  ): Promise<ExecuteResult> {
    const policy = {
      attempts: MAX_TRIES,
      when: (error: unknown) => error instanceof StaleRead,
      pauseMs: (failures: number) => BACKOFF_MS * failures,
    };
    let statement: Statement | undefined;
    try {
      return await retry(policy, async () => {
        statement = undefined;
        statement = await Statement.prepare(this.#connection, text, { ...options, onlyReads: false });
        return executeCommand(statement, this.#connection, consumeRows).finally(() => statement!.close());
      });
    } catch (error) {
      if (!statement || error === options.signal?.reason) throw error;
      // Rewording makes a plain LanceError, so it must come after the retries, which look for a StaleRead.
      throw inStatementTerms(error, statement);
    }
  }

  #prepareQuery(text: BoundText, options: QueryOptions, stopped?: AbortSignal): Promise<Statement> {
    return Statement.prepare(this.#connection, text, {
      ...options,
      onlyReads: true,
      alsoStoppedBy: [stopped, this.#closing.signal],
    });
  }

  #bind(methodName: string, given: readonly unknown[]): [BoundText, QueryOptions] {
    this.#closing.signal.throwIfAborted();
    const [text, options] = bind(methodName, given);
    return [text, checkOptions(methodName, options as QueryOptions | undefined, queryRules)];
  }

  #checkName(methodName: string, name: unknown): void {
    this.#closing.signal.throwIfAborted();
    checkValue(phrase`${caller(methodName)}name`, name, aName);
  }
}
