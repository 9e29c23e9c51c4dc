import { invalidArgument, show } from '../../errors.js';
import { removeDataset } from '../../operations/index.js';
import { isRecord } from '../../options.js';
import { schemeOf, storageOptionsOf } from '../../storage/index.js';
import type { OpenTable, Snapshot } from '../../table/index.js';
import { caller, option, phrase } from '../../wording.js';
import type { Name } from '../engine.js';
import type { ConnectOptions } from '../options.js';
import { DirectoryNamespaces } from './directory.js';
import {
  type Id,
  type LocatedTable,
  type Namespaces,
  VIEWS,
  labelOf,
  noSchema,
  notEmpty,
} from './namespaces.js';
import { RestClient } from './rest-client.js';
import { RestNamespaces } from './rest.js';
import { type View, Views } from './views.js';

/** A table of the catalog, with its latest version. */
export type TableEntry = LocatedTable & { readonly id: Id; readonly latest: Snapshot };
export type CatalogEntry = TableEntry | { readonly id: Id; readonly view: View };

interface ListedName {
  readonly name: string;
  readonly isView: boolean;
}

/** The names that every Lance client and every file system accepts. Existing tables may have others. */
const NEW_NAME = /^\w[\w.-]*$/;
const MAX_ID_LENGTH = 200;
const RESERVED_NAMES = new Set([VIEWS, '__manifest']);
const RESERVED_SCHEMAS = new Set(['information_schema', 'public']);

/** The tables and views that all connections share, by the names that SQL gives them. */
export class Catalog {
  readonly #namespaces: Namespaces;
  readonly #views: Views;

  /** The catalog at a folder, a prefix in a bucket or the URL of a REST namespace. Nothing is read yet. */
  static at(location: unknown, options: ConnectOptions): Catalog {
    const [{ headers }, storage] = [options, storageOptionsOf(options)];
    if (typeof location !== 'string' && !(isRecord(location) && 'href' in location))
      throw invalidArgument(
        phrase`${caller('connect')}expected a folder, a prefix in a bucket or an http(s) URL, received ${isRecord(location) ? 'an object' : show(location)}.`,
      );
    const given = location as string | URL;
    if (/^https?$/.test(schemeOf(String(given))))
      return new Catalog(new RestNamespaces(new RestClient(given, headers), storage));
    if (headers)
      throw invalidArgument(
        phrase`${caller('connect')}${option('headers')} applies only to a REST namespace, whose location is an http(s) URL.`,
      );
    return new Catalog(new DirectoryNamespaces(given, storage));
  }

  private constructor(namespaces: Namespaces) {
    this.#namespaces = namespaces;
    this.#views = new Views(namespaces);
  }

  /** A sentence for the error about a missing table, where the catalog has no table to suggest instead. */
  get emptyHint(): string {
    const { uri } = this.#namespaces;
    return uri.endsWith('.lance')
      ? `A catalog is the folder that holds datasets, but this one is ${uri}.`
      : `${uri} has no such tables.`;
  }

  /** Finds a table or a view. The catalog is listed only if nothing has the name exactly as it is written. */
  async find(name: Name, signal: AbortSignal): Promise<CatalogEntry | undefined> {
    const written = [...name.namespace, name.name];
    const entry = await this.#open(written, signal);
    if (entry) return entry;
    const namespace = await this.#resolveNamespace(name.namespace, signal);
    const tables = namespace && !name.isExact ? await this.#listIn(namespace, signal) : [];
    const id = [
      ...(namespace ?? name.namespace),
      matchName(
        name,
        tables.map((table) => table.name),
      ) ?? name.name,
    ];
    return labelOf(id) === labelOf(written) ? undefined : this.#open(id, signal);
  }

  /** The names to suggest for a missing one: those in the same schema, or all if that schema has none. */
  async namesNear(name: Name, signal: AbortSignal): Promise<string[]> {
    const namespace = await this.#resolveNamespace(name.namespace, signal);
    const beside = namespace ? await this.#listIn(namespace, signal) : [];
    const lists = beside.length > 0 ? [[namespace!, beside] as const] : await this.list(signal);
    return lists.flatMap(([levels, tables]) => tables.map((table) => labelOf([...levels, table.name])));
  }

  /** `namespace` and every namespace below it, each with its tables and views. */
  async list(signal: AbortSignal, namespace: Id = []): Promise<(readonly [Id, ListedName[]])[]> {
    const all: (readonly [Id, ListedName[]])[] = [[namespace, await this.#listIn(namespace, signal)]];
    for (const child of await this.#namespaces.childrenOf(namespace, signal))
      all.push(...(await this.list(signal, [...namespace, child])));
    return all;
  }

  /** Creates a table, whose first version `write` must commit. */
  async createTable<T>(name: Name, write: (open: OpenTable) => Promise<T>, signal: AbortSignal): Promise<T> {
    return this.#namespaces.createTable(await this.#newId(name, signal), write, signal);
  }

  /** Saves a view. Gives false, and saves nothing, if a view has that name and `replaces` is false. */
  async saveView(name: Name | Id, view: View, replaces: boolean, signal: AbortSignal): Promise<boolean> {
    return this.#views.save('name' in name ? await this.#newId(name, signal) : name, view, replaces, signal);
  }

  drop(entry: CatalogEntry, signal: AbortSignal): Promise<void> {
    return 'view' in entry
      ? this.#views.drop(entry.id, signal)
      : removeDataset(entry.open, entry.latest, () => this.#namespaces.dropTable(entry.id, signal), signal);
  }

  /** Creates a schema. Gives false if it exists already. */
  async createSchema(levels: Id, signal: AbortSignal): Promise<boolean> {
    if (await this.#resolveNamespace(levels, signal)) return false;
    if (RESERVED_SCHEMAS.has(labelOf(levels).toLowerCase()))
      throw invalidArgument(`The name ${show(levels[0])} is reserved.`);
    const id = await this.#newId({ namespace: levels.slice(0, -1), name: levels.at(-1)! }, signal);
    return this.#namespaces.createNamespace(id, signal);
  }

  /** Drops a schema, which must be empty. Gives false if it does not exist. */
  async dropSchema(levels: Id, signal: AbortSignal): Promise<boolean> {
    const namespace = await this.#resolveNamespace(levels, signal);
    if (namespace && (await this.#listIn(namespace, signal)).length > 0) throw notEmpty(namespace);
    return namespace !== undefined && this.#namespaces.dropNamespace(namespace, signal);
  }

  async #open(id: Id, signal: AbortSignal): Promise<CatalogEntry | undefined> {
    if (RESERVED_NAMES.has(labelOf(id))) return undefined;
    const located = await this.#namespaces.locate(id, signal);
    const latest = await located?.open.table.latest(signal);
    if (located && latest) return { ...located, id, latest };
    const view = await this.#views.find(id, signal);
    return view && { id, view };
  }

  async #listIn(namespace: Id, signal: AbortSignal): Promise<ListedName[]> {
    const [tables = [], views] = await Promise.all([
      this.#namespaces.tablesIn(namespace, signal),
      this.#views.all(signal),
    ]);
    const here = views.filter(({ id }) => JSON.stringify(id.slice(0, -1)) === JSON.stringify(namespace));
    const isView = new Map([
      ...here.map(({ id }) => [id.at(-1)!, true] as const),
      ...tables.map((name) => [name, false] as const),
    ]);
    const names = [...isView.keys()].filter((name) => !RESERVED_NAMES.has(labelOf([...namespace, name])));
    return names.toSorted().map((name) => ({ name, isView: isView.get(name)! }));
  }

  /** The namespace that `levels` name in any case, as the catalog spells it. Undefined if there is none. */
  async #resolveNamespace(levels: Id, signal: AbortSignal): Promise<Id | undefined> {
    const namespace: string[] = [];
    for (const name of levels) {
      const level = matchName({ name, isExact: false }, await this.#namespaces.childrenOf(namespace, signal));
      if (level === undefined) return undefined;
      namespace.push(level);
    }
    return namespace;
  }

  /**
   * The id for a new table, view or schema. Refuses a name that is not allowed, and a missing parent schema.
   */
  async #newId(
    { namespace: levels, name }: Pick<Name, 'namespace' | 'name'>,
    signal: AbortSignal,
  ): Promise<Id> {
    if (!NEW_NAME.test(name) || labelOf([...levels, name]).length > MAX_ID_LENGTH) {
      const rule = `ASCII letters, digits and _, after the first also - and ., and up to ${MAX_ID_LENGTH} with its schema`;
      throw invalidArgument(`${show(name)} cannot be a name in the catalog. One has ${rule}.`);
    }
    if (RESERVED_NAMES.has(name)) throw invalidArgument(`The name ${show(name)} is reserved.`);
    const namespace = await this.#resolveNamespace(levels, signal);
    if (!namespace) throw noSchema(levels);
    return [...namespace, name];
  }
}

/**
 * The known name that `name` refers to: the identical one or, for a name without quotes, the only one that
 * differs from it in case alone.
 */
export function matchName(
  { name, isExact }: Pick<Name, 'name' | 'isExact'>,
  known: readonly string[],
): string | undefined {
  if (known.includes(name)) return name;
  const alike = isExact ? [] : known.filter((other) => other.toLowerCase() === name.toLowerCase());
  return alike.length === 1 ? alike[0] : undefined;
}
