import { retry } from '../../async/index.js';
import { LanceError, hasCode, show } from '../../errors.js';
import { isRecord } from '../../options.js';
import {
  type StorageOptions,
  type VendedSettings,
  backendFor,
  ifFound,
  schemeOf,
} from '../../storage/index.js';
import { type OpenTable, openTable } from '../../table/index.js';
import {
  type Id,
  type LocatedTable,
  type Namespaces,
  labelOf,
  noSchema,
  notEmpty,
  alreadyExists,
} from './namespaces.js';
import { type RestClient, isAddressable } from './rest-client.js';

/** The server's answer to `describe` or `declare`. */
type TableDescription = Readonly<Record<string, unknown>>;

const MAX_TRIES = 5;

/**
 * A Lance REST namespace. The server says where each table is, and we read and write that location directly.
 */
export class RestNamespaces implements Namespaces {
  readonly uri: string;
  readonly #client: RestClient;
  readonly #storage: StorageOptions;
  /**
   * The storage options made from each table's vended settings. They are reused while the settings stay the
   * same, so that the table keeps its client and that client's connections.
   */
  readonly #vended = new Map<string, { readonly settings: string; readonly options: StorageOptions }>();

  constructor(client: RestClient, storage: StorageOptions) {
    this.uri = client.uri;
    this.#client = client;
    this.#storage = storage;
  }

  async locate(table: Id, signal: AbortSignal): Promise<LocatedTable | undefined> {
    const described = isAddressable(table) ? await ifFound(this.#describe(table, signal)) : undefined;
    return described && this.#located(table, described);
  }

  tablesIn(namespace: Id, signal: AbortSignal): Promise<string[] | undefined> {
    const checking =
      namespace.length > 0
        ? this.#client.post('namespace', namespace, 'describe', signal)
        : Promise.resolve();
    return ifFound(checking.then(() => this.#client.list('tables', namespace, signal)));
  }

  async childrenOf(namespace: Id, signal: AbortSignal): Promise<string[]> {
    return (await ifFound(this.#client.list('namespaces', namespace, signal))) ?? [];
  }

  async createTable<T>(table: Id, write: (open: OpenTable) => Promise<T>, signal: AbortSignal): Promise<T> {
    let isOurs = true;
    const declared = await this.#declare(table, signal).catch((error: unknown) => {
      if (hasCode(error, 'NOT_FOUND') && table.length > 1) throw noSchema(table.slice(0, -1));
      if (!hasCode(error, 'ALREADY_EXISTS')) throw error;
      // Whoever declared the table may have died before its first version. If it has one, the write fails.
      isOurs = false;
      return this.#describe(table, signal);
    });
    const { open, checkWritable } = this.#located(table, declared);
    try {
      checkWritable();
      return await write(open);
    } catch (error) {
      const isUnused =
        isOurs && !hasCode(error, 'COMMIT_UNKNOWN') && !(await open.table.latest().catch(() => true));
      if (isUnused) await this.#client.post('table', table, 'drop', undefined).catch(() => {});
      throw hasCode(error, 'ALREADY_EXISTS') ? alreadyExists('table', table) : error;
    }
  }

  async dropTable(table: Id, signal: AbortSignal): Promise<void> {
    await ifFound(this.#client.post('table', table, 'drop', signal));
  }

  async createNamespace(namespace: Id, signal: AbortSignal): Promise<boolean> {
    try {
      await this.#client.post('namespace', namespace, 'create', signal);
      return true;
    } catch (error) {
      if (hasCode(error, 'ALREADY_EXISTS')) return false;
      throw hasCode(error, 'NOT_FOUND') ? noSchema(namespace.slice(0, -1)) : error;
    }
  }

  async dropNamespace(namespace: Id, signal: AbortSignal): Promise<boolean> {
    if ((await this.tablesIn(namespace, signal))?.length) throw notEmpty(namespace);
    return (await ifFound(this.#client.post('namespace', namespace, 'drop', signal))) !== undefined;
  }

  /**
   * Reserves a table's name and location. A server answers `CONFLICT` to a request that raced with another
   * and changed nothing, so that is retried.
   */
  async #declare(table: Id, signal: AbortSignal): Promise<TableDescription> {
    const policy = { attempts: MAX_TRIES, when: (error: unknown) => hasCode(error, 'CONFLICT') };
    return retry(policy, () => this.#client.post('table', table, 'declare', signal));
  }

  #describe(table: Id, signal: AbortSignal | undefined): Promise<TableDescription> {
    return this.#client.post('table', table, 'describe', signal, { vend_credentials: true });
  }

  #located(table: Id, described: TableDescription): LocatedTable {
    const { location, managed_versioning: isManaged } = described;
    if (typeof location !== 'string')
      throw new LanceError('STORAGE', `${this.uri} gave no location for ${show(labelOf(table))}.`);
    const checkWritable = (): void => {
      if (isManaged)
        throw new LanceError(
          'UNSUPPORTED',
          `${this.uri} manages the versions of ${show(labelOf(table))} itself, so lancewright cannot write to it.`,
        );
    };
    return { open: openTable(location, this.#accessTo(table, location, described)), checkWritable };
  }

  /** The connection's storage options, with the access that the namespace hands out for this table. */
  #accessTo(table: Id, location: string, described: TableDescription): StorageOptions {
    const vendedIn = ({ storage_options: vended }: TableDescription): VendedSettings =>
      isRecord(vended) ? vended : {};
    const settings = JSON.stringify([schemeOf(location), vendedIn(described)]);
    const known = this.#vended.get(labelOf(table));
    if (known?.settings === settings) return known.options;
    const renew = async (): Promise<VendedSettings> => vendedIn(await this.#describe(table, undefined));
    const options =
      backendFor(location)?.withVended?.(this.#storage, vendedIn(described), renew) ?? this.#storage;
    this.#vended.set(labelOf(table), { settings, options });
    return options;
  }
}
