// The TypeScript side of a running statement. The engine reads no table itself, and asks this host.
import { onAbort } from '../async/index.js';
import { type Batch, type FfiBatch, addon, native } from '../binding/index.js';
import { invalidArgument, show } from '../errors.js';
import { parseJson } from '../json.js';
import { withBlobsAsBinary } from '../schema/index.js';
import { ReadSet } from '../table/index.js';
import { type CatalogEntry, matchName } from './catalog/catalog.js';
import { labelOf } from './catalog/namespaces.js';
import type { Connection } from './connection.js';
import type { At, Name, NamedFiles, Purpose, Reply, Request, TableScan } from './engine.js';
import { callFunction } from './functions.js';
import { DatasetTable } from './tables/dataset.js';
import { openNamedFiles } from './tables/external.js';
import type { Relation } from './tables/relation.js';
import { inSqlTerms } from './vocabulary.js';

/** A scan of one table that the engine has begun and not yet closed. */
interface Cursor {
  readonly batches: AsyncGenerator<Batch>;
  readonly stop: AbortController;
}

/** Answers the engine's questions about one statement: finds its tables, reads them, and calls functions. */
export class Host {
  /**
   * The first error in answering a request. The engine learns only that a request failed, so the statement
   * throws this error in place of the engine's.
   */
  failure: { readonly error: unknown } | undefined;
  /** Resolves once the statement has ended, and its cursors and tables have been closed. */
  readonly closed: Promise<unknown>;
  /** The versions of Lance tables that the statement reads, also through registered sources. */
  readonly reads = new ReadSet();
  readonly #connection: Connection;
  readonly #signal: AbortSignal;
  readonly #tables: Relation[] = [];
  /**
   * The id of each table that has been opened, so that a statement sees one version of a table however often
   * and in whichever spelling it names it.
   */
  readonly #opened = new Map<string, Promise<number>>();
  readonly #cursors = new Map<number, Cursor>();
  readonly #closingCursors: Promise<unknown>[] = [];
  readonly #unanswered = new Set<Reply>();

  constructor(connection: Connection, signal: AbortSignal) {
    // The maps are copied, so that later registrations do not affect a running statement.
    this.#connection = {
      ...connection,
      temporaryTables: new Map(connection.temporaryTables),
      functions: new Map(connection.functions),
    };
    this.#signal = signal;
    this.closed = new Promise((resolve) => {
      onAbort(signal, () => {
        for (const reply of this.#unanswered) reply.reject();
        for (const cursor of this.#cursors.keys()) this.#close(cursor);
        resolve(
          Promise.allSettled([...this.#closingCursors, ...this.#tables.map((table) => table.close?.())]),
        );
      });
    });
  }

  /** The table that was described to the engine under this id. */
  table(id: number): Relation {
    return this.#tables[id]!;
  }

  /** The table that the statement has opened, if there is just one. */
  get onlyTable(): Relation | undefined {
    return this.#tables.length === 1 ? this.#tables[0] : undefined;
  }

  /** Answers one request of the engine through `reply`. `rows` holds the arguments of a function call. */
  answer(reply: Reply, json: string, rows?: FfiBatch | null): void {
    const request = parseJson(json) as Request;
    this.#unanswered.add(reply);
    this.#reply(reply, request, rows)
      .catch((error: unknown) => {
        // A scan that the engine has closed, or a table that information_schema only lists, fails no statement.
        const isFatal =
          request.op === 'read'
            ? this.#cursors.has(request.cursor)
            : request.op !== 'find' || request.purpose !== 'list';
        if (isFatal && !this.#signal.aborted) this.failure ??= { error };
        reply.reject();
      })
      .finally(() => this.#unanswered.delete(reply));
  }

  async #reply(reply: Reply, request: Request, rows?: FfiBatch | null): Promise<void> {
    this.#signal.throwIfAborted();
    switch (request.op) {
      case 'find':
        return reply.resolve(JSON.stringify(await this.#find(request.name, request.at, request.purpose)));
      case 'open':
        return reply.resolve(JSON.stringify(await this.#open(request.files, request.purpose)));
      case 'list':
        return reply.resolve(JSON.stringify(await this.#list()));
      case 'read':
        return reply.resolve(undefined, await this.#read(request.cursor, request.scan));
      case 'close':
        return this.#close(request.cursor);
      case 'call': {
        const { functions, decoding } = this.#connection;
        const batch = native(() => addon().Batch.fromFfi(rows!));
        const calling = callFunction(request.function, functions.get(request.function)!, batch, {
          ...decoding,
          signal: this.#signal,
        });
        return reply.resolve(undefined, await calling.finally(() => batch.close()));
      }
    }
  }

  async #find(name: Name, at: At | null, purpose: Purpose): Promise<object> {
    const { temporaryTables, catalog } = this.#connection;
    const temporaryNames =
      name.namespace.length === 0 && purpose !== 'saved' ? [...temporaryTables.keys()] : [];
    const temporaryName = matchName(name, temporaryNames);
    // A catalog table with exactly this name wins over a temporary table whose name differs in case.
    const entry =
      temporaryName === name.name
        ? undefined
        : await catalog.find({ ...name, isExact: name.isExact || temporaryName !== undefined }, this.#signal);
    if (entry) return this.#describeEntry(entry, at, purpose);
    if (temporaryName === undefined)
      return {
        kind: 'missing',
        known: [...temporaryNames, ...(await catalog.namesNear(name, this.#signal))],
      };

    if (purpose === 'saving')
      throw invalidArgument(
        `Only this connection has ${show(temporaryName)}, so only a TEMPORARY view can read it.`,
      );
    if (at) throw noVersions(temporaryName);
    const table = temporaryTables.get(temporaryName)!;
    if ('view' in table) return { kind: 'view', ...table.view, isSaved: false };
    return this.#describe(JSON.stringify(temporaryName), () =>
      this.reads.track(async () => table.open(this.#signal)),
    );
  }

  #open(files: NamedFiles, purpose: Purpose): Promise<object> {
    if (purpose !== 'read')
      throw invalidArgument('A saved view sees only the catalog, so only a TEMPORARY view can read files.');
    return this.#describe(JSON.stringify(files), () => openNamedFiles(files, this.#connection, this.#signal));
  }

  async #describeEntry(entry: CatalogEntry, at: At | null, purpose: Purpose): Promise<object> {
    if (!('view' in entry)) {
      if (purpose === 'write') entry.checkWritable();
      const described = await this.#describe(JSON.stringify([entry.id, at]), () =>
        DatasetTable.open(entry, at, this.#signal),
      );
      const { snapshot } = this.table(described.id) as DatasetTable;
      if (purpose !== 'write')
        this.reads.add({ uri: entry.open.table.store.uri, snapshot, isPinned: at !== null });
      return described;
    }
    if (at) throw noVersions(labelOf(entry.id));
    return { kind: 'view', ...entry.view, isSaved: true };
  }

  /** Opens a table unless `key` has been opened already, and describes it for the engine. */
  async #describe(
    key: string,
    open: () => Promise<Relation>,
  ): Promise<{ id: number } & Record<string, unknown>> {
    if (!this.#opened.has(key)) {
      const adding = open().then(async (table) => {
        if (this.#signal.aborted) await table.close?.();
        return this.#tables.push(table) - 1;
      });
      this.#opened.set(key, adding);
    }
    const id = await this.#opened.get(key)!;
    const { label, fields, size, key: primaryKey } = this.table(id);
    return {
      kind: 'table',
      id,
      label,
      size,
      key: primaryKey,
      fields: fields.map(({ name, type }) => withBlobsAsBinary({ name, type })),
    };
  }

  async #list(): Promise<object> {
    const { temporaryTables, catalog } = this.#connection;
    const temporary = [...temporaryTables].map(([name, table]) => ({ name, isView: 'view' in table }));
    return (await catalog.list(this.#signal)).map(([namespace, tables]) =>
      namespace.length > 0
        ? [namespace, tables]
        : [namespace, [...temporary, ...tables.filter(({ name }) => !temporaryTables.has(name))]],
    );
  }

  /**
   * The next batch of a cursor, or undefined at its end. The first request for a cursor brings its `scan`.
   */
  async #read(id: number, scan: TableScan | null): Promise<FfiBatch | undefined> {
    if (scan) {
      const stop = new AbortController();
      this.#cursors.set(id, { batches: scanTable(this.table(scan.table), scan, stop.signal), stop });
    }
    const next = await this.#cursors.get(id)!.batches.next();
    return next.done ? undefined : next.value.toFfi();
  }

  #close(id: number): void {
    const cursor = this.#cursors.get(id);
    if (!cursor) return;
    this.#cursors.delete(id);
    cursor.stop.abort();
    this.#closingCursors.push(cursor.batches.return(undefined).catch(() => {}));
  }
}

/**
 * Reads a table, and words its errors for SQL. As a generator, this defers an error that `read` throws at once until
 * the cursor is registered; {@link Host.answer} ignores the errors of unknown cursors.
 */
async function* scanTable(table: Relation, scan: TableScan, signal: AbortSignal): AsyncGenerator<Batch> {
  try {
    yield* table.read(scan, signal);
  } catch (error) {
    throw table.vocabulary ? inSqlTerms(error, table.vocabulary) : error;
  }
}

function noVersions(name: string): Error {
  return invalidArgument(`${show(name)} is no Lance table, so it has no older versions.`);
}
