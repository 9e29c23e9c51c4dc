import { onAbort } from '../async/abort.js';
import type { Batch, FfiBatch } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { invalidArgument, show } from '../errors.js';
import { parseJson } from '../json.js';
import { type DataType, childrenOf, withChildren } from '../schema/types.js';
import { ReadSet } from '../table/read-set.js';
import { type Entry, matchOf } from './catalog/catalog.js';
import { labelOf } from './catalog/namespaces.js';
import type { Connection } from './connection.js';
import type { At, Name, Purpose, Reply, Request, TableScan } from './engine.js';
import { callFunction } from './functions.js';
import { DatasetTable } from './tables/dataset.js';
import type { Relation } from './tables/relation.js';

interface Cursor {
  readonly batches: AsyncGenerator<Batch>;
  readonly stop: AbortController;
}

/** Answers the engine's questions about one statement: finds its tables, reads them, and calls functions. */
export class Host {
  /** The first thing that went wrong here. The engine learns only that something did. */
  failure: { readonly error: unknown } | undefined;
  /** Resolves once the statement has ended, and its sources have been let go. */
  readonly closed: Promise<unknown>;
  /** The versions of Lance tables that the statement reads, also through registered sources. */
  readonly reads = new ReadSet();
  readonly #connection: Connection;
  readonly #signal: AbortSignal;
  readonly #tables: Relation[] = [];
  /** So that a table has one version, however often and by whichever spelling it is named. */
  readonly #opened = new Map<string, Promise<number>>();
  readonly #cursors = new Map<number, Cursor>();
  readonly #endings: Promise<unknown>[] = [];
  readonly #unanswered = new Set<Reply>();

  constructor(connection: Connection, signal: AbortSignal) {
    // What is registered later is for later statements.
    this.#connection = {
      ...connection,
      own: new Map(connection.own),
      functions: new Map(connection.functions),
    };
    this.#signal = signal;
    this.closed = new Promise((resolve) => {
      onAbort(signal, () => {
        for (const reply of this.#unanswered) reply.reject();
        for (const cursor of this.#cursors.keys()) this.#close(cursor);
        resolve(Promise.allSettled([...this.#endings, ...this.#tables.map((table) => table.close?.())]));
      });
    });
  }

  table(id: number): Relation {
    return this.#tables[id]!;
  }

  answer(reply: Reply, json: string, rows?: FfiBatch | null): void {
    const request = parseJson(json) as Request;
    this.#unanswered.add(reply);
    this.#reply(reply, request, rows)
      .catch((error: unknown) => {
        const isWanted =
          request.op === 'read'
            ? this.#cursors.has(request.cursor)
            : request.op !== 'find' || request.purpose !== 'list';
        if (isWanted) this.failure ??= { error };
        reply.reject();
      })
      .finally(() => this.#unanswered.delete(reply));
  }

  async #reply(reply: Reply, request: Request, rows?: FfiBatch | null): Promise<void> {
    this.#signal.throwIfAborted();
    switch (request.op) {
      case 'find':
        return reply.resolve(JSON.stringify(await this.#find(request.name, request.at, request.purpose)));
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
    const { own, catalog } = this.#connection;
    const ownNames = name.namespace.length === 0 && purpose !== 'saved' ? [...own.keys()] : [];
    const ownName = matchOf(name, ownNames);
    // A table of the catalog whose name is the very same comes before one of ours in another case.
    const entry =
      ownName === name.name
        ? undefined
        : await catalog.find({ ...name, isExact: name.isExact || ownName !== undefined }, this.#signal);
    if (entry) return this.#describeEntry(entry, at, purpose);
    if (ownName === undefined)
      return { kind: 'missing', known: [...ownNames, ...(await catalog.namesNear(name, this.#signal))] };

    if (purpose === 'saving')
      throw invalidArgument(
        `Only this connection has ${show(ownName)}, so only a TEMPORARY view can read it.`,
      );
    if (at) throw noVersions(ownName);
    const table = own.get(ownName)!;
    if ('view' in table) return { kind: 'view', ...table.view, isSaved: false };
    return this.#describe(JSON.stringify(ownName), () =>
      this.reads.track(async () => table.open(this.#signal)),
    );
  }

  async #describeEntry(entry: Entry, at: At | null, purpose: Purpose): Promise<object> {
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
    const { label, fields, size } = this.table(id);
    return {
      kind: 'table',
      id,
      label,
      size,
      fields: fields.map(({ name, type }) => ({ name, type: withoutBlobs(type) })),
    };
  }

  async #list(): Promise<object> {
    const { own, catalog } = this.#connection;
    const ours = [...own].map(([name, table]) => ({ name, isView: 'view' in table }));
    return (await catalog.list(this.#signal)).map(([namespace, tables]) =>
      namespace.length > 0
        ? [namespace, tables]
        : [namespace, [...ours, ...tables.filter(({ name }) => !own.has(name))]],
    );
  }

  async #read(id: number, scan: TableScan | null): Promise<FfiBatch | undefined> {
    if (scan) {
      const stop = new AbortController();
      this.#cursors.set(id, { batches: reading(this.table(scan.table), scan, stop.signal), stop });
    }
    const next = await this.#cursors.get(id)!.batches.next();
    return next.done ? undefined : next.value.toFfi();
  }

  #close(id: number): void {
    const cursor = this.#cursors.get(id);
    if (!cursor) return;
    this.#cursors.delete(id);
    cursor.stop.abort();
    this.#endings.push(cursor.batches.return(undefined).catch(() => {}));
  }
}

/** A table that refuses to be read does so when its cursor is there to take the blame. */
async function* reading(table: Relation, scan: TableScan, signal: AbortSignal): AsyncGenerator<Batch> {
  yield* table.read(scan, signal);
}

/** The engine has no such type. Reading the column is what fails. */
function withoutBlobs(type: DataType): DataType {
  if (type.kind === 'blob') return { kind: 'binary', nullable: true };
  return withChildren(
    type,
    childrenOf(type).map((child) => ({ name: child.name, type: withoutBlobs(child.type) })),
  );
}

function noVersions(name: string): Error {
  return invalidArgument(`${show(name)} is no Lance table, so it has no older versions.`);
}
