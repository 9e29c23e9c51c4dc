import { randomBytes } from 'node:crypto';
import { inParallel } from '../../async/index.js';
import { LanceError, corrupt, hasCode, show } from '../../errors.js';
import {
  type ObjectStore,
  type StorageOptions,
  ifFound,
  labelOf as labelIn,
  listAll,
  normalised,
  storeAt,
} from '../../storage/index.js';
import { type OpenTable, PARALLEL_READS, VERSIONS, openTable } from '../../table/index.js';
import { DirectoryManifest, type ManifestEntry } from './directory-manifest.js';
import {
  type Id,
  type LocatedTable,
  type Namespaces,
  VIEWS,
  labelOf,
  noSchema,
  notEmpty,
  alreadyExists,
} from './namespaces.js';

const SUFFIX = '.lance';

/** The marker file with which Lance hides a table from its namespace. */
const DEREGISTERED = '.lance-deregistered';
/** The content of a {@link DEREGISTERED} marker that we wrote, which says that the table is being deleted. */
const DROPPED = 'dropped by lancewright';

/** How many tables stay open, each with what it has cached of its versions. */
const MAX_OPEN = 256;

/** Lance's directory namespace: `<name>.lance` folders in the root, and `__manifest` for the rest. */
export class DirectoryNamespaces implements Namespaces {
  readonly uri: string;
  readonly #storage: StorageOptions;
  readonly #root: ObjectStore;
  readonly #manifest: DirectoryManifest;
  readonly #open = new Map<string, OpenTable>();

  constructor(location: string | URL, storage: StorageOptions) {
    this.uri = normalised(location);
    this.#storage = storage;
    this.#root = storeAt(this.uri, storage);
    this.#manifest = new DirectoryManifest(this.#openFolder('__manifest'));
  }

  async locate(table: Id, signal: AbortSignal): Promise<LocatedTable | undefined> {
    const folder = this.#folderOf(table, await this.#manifest.read(signal));
    const open = folder === undefined ? undefined : this.#openFolder(folder);
    if (!open || (await open.table.store.head(DEREGISTERED, { signal }))) return undefined;
    return { open, checkWritable: () => {} };
  }

  async tablesIn(namespace: Id, signal: AbortSignal): Promise<string[] | undefined> {
    const all = await this.#manifest.read(signal);
    if (!hasNamespace(all, namespace)) return undefined;
    const folders = namespace.length === 0 ? await this.#folders(signal) : [];
    const inRoot = folders
      .filter((folder) => folder.endsWith(SUFFIX))
      .map((folder) => folder.slice(0, -SUFFIX.length));
    const names = [...new Set([...inRoot, ...namesIn(all, namespace, true)])];
    const exists = await inParallel(names, PARALLEL_READS, async (name) => {
      const folder = this.#folderOf([...namespace, name], all);
      return folder !== undefined && holdsTable(this.#openFolder(folder).table.store, signal);
    });
    return names.filter((_, index) => exists[index]);
  }

  async childrenOf(namespace: Id, signal: AbortSignal): Promise<string[]> {
    return namesIn(await this.#manifest.read(signal), namespace, false);
  }

  async createTable<T>(table: Id, write: (open: OpenTable) => Promise<T>, signal: AbortSignal): Promise<T> {
    const [all, namespace] = [await this.#manifest.read(signal), table.slice(0, -1)];
    if (!hasNamespace(all, namespace)) throw noSchema(namespace);
    const known = this.#folderOf(table, all);
    if (known !== undefined) {
      await this.#finishDrop(table, this.#openFolder(known).table.store, signal);
      return write(this.#openFolder(known));
    }

    // The table appears with its row in `__manifest`, so the row is added after the first version is written.
    const location = `${randomBytes(4).toString('hex')}_${table.join('$')}`.replaceAll(/[^\w.$-]/g, '_');
    const result = await write(this.#openFolder(location));
    try {
      await this.#manifest.change((listed) => {
        if (!hasNamespace(listed, namespace)) throw noSchema(namespace);
        if (listed.some(({ id }) => isSame(id, table))) throw alreadyExists('table or schema', table);
        return [...listed, { id: table, isTable: true, location }];
      }, signal);
    } catch (error) {
      if (!hasCode(error, 'COMMIT_UNKNOWN'))
        await deleteTableFiles(this.#openFolder(location).table.store).catch(() => {});
      throw error;
    }
    return result;
  }

  async dropTable(table: Id, signal: AbortSignal): Promise<void> {
    const folder = this.#folderOf(table, await this.#manifest.read(signal));
    if (folder === undefined) return;
    await this.#manifest.change(
      (all) => without(all, (entry) => entry.isTable && isSame(entry.id, table)),
      signal,
    );
    await deleteTableFiles(this.#openFolder(folder).table.store);
    this.#open.delete(folder);
  }

  createNamespace(namespace: Id, signal: AbortSignal): Promise<boolean> {
    return this.#manifest.change((all) => {
      if (!hasNamespace(all, namespace.slice(0, -1))) throw noSchema(namespace.slice(0, -1));
      if (all.some(({ id, isTable }) => isTable && isSame(id, namespace)))
        throw alreadyExists('table', namespace);
      return hasNamespace(all, namespace)
        ? undefined
        : [...all, { id: namespace, isTable: false, location: null }];
    }, signal);
  }

  dropNamespace(namespace: Id, signal: AbortSignal): Promise<boolean> {
    return this.#manifest.change((all) => {
      if (all.some(({ id }) => isSame(id.slice(0, -1), namespace))) throw notEmpty(namespace);
      return without(all, ({ id, isTable }) => !isTable && isSame(id, namespace));
    }, signal);
  }

  /**
   * A table's folder below the root. Undefined for a table that `__manifest` lacks and that cannot lie in the
   * root.
   */
  #folderOf(table: Id, all: readonly ManifestEntry[]): string | undefined {
    const [name = '', ...deeper] = table;
    // The views' folder lacks the `.lance` suffix, so that other clients do not list it as a table.
    if (isSame(table, [VIEWS])) return VIEWS;
    const location = all.find(({ id, isTable }) => isTable && isSame(id, table))?.location;
    if (!location) return deeper.length === 0 && isFolderName(name) ? name + SUFFIX : undefined;
    if (location.replace(/\/$/, '').split('/').every(isFolderName)) return location;
    throw corrupt(
      this.#manifest.open.table.store.uri,
      `it puts ${show(labelOf(table))} at ${show(location)}, outside the catalog`,
    );
  }

  /** Opens the table in a folder, through a cache of the most recently used. */
  #openFolder(folder: string): OpenTable {
    const open = this.#open.get(folder) ?? openTable(labelIn(this, folder), this.#storage);
    this.#open.delete(folder);
    this.#open.set(folder, open);
    if (this.#open.size > MAX_OPEN) this.#open.delete(this.#open.keys().next().value!);
    return open;
  }

  async #folders(signal: AbortSignal): Promise<string[]> {
    const listFolders = this.#root.capabilities?.listFolders;
    if (listFolders) return listFolders({ signal });
    return [...new Set((await listAll(this.#root, '', signal)).map(({ key }) => key.split('/')[0]!))];
  }

  /**
   * Frees a table's folder by finishing a drop that was interrupted. Refuses a table that another client has
   * deregistered, whose data must stay.
   */
  async #finishDrop(table: Id, store: ObjectStore, signal: AbortSignal): Promise<void> {
    const marker = await ifFound(store.get(DEREGISTERED, undefined, { signal }));
    if (!marker) return;
    if (Buffer.from(marker).toString() === DROPPED) return deleteTableFiles(store);
    throw new LanceError(
      'ALREADY_EXISTS',
      `${store.uri} holds a deregistered table ${show(labelOf(table))}.`,
      { remedy: ['remove it', 'choose another name'] },
    );
  }
}

/** Deletes a table's folder. The table is hidden first, so that no reader finds it half deleted. */
async function deleteTableFiles(store: ObjectStore): Promise<void> {
  if (store.capabilities?.removeAll) return store.capabilities.removeAll();
  await store.put(DEREGISTERED, Buffer.from(DROPPED));
  const keys = (await listAll(store, '')).map(({ key }) => key).filter((key) => key !== DEREGISTERED);
  await store.delete(keys.filter((key) => key.startsWith(VERSIONS)));
  await store.delete(keys.filter((key) => !key.startsWith(VERSIONS)));
  await store.delete([DEREGISTERED]);
}

async function holdsTable(store: ObjectStore, signal: AbortSignal): Promise<boolean> {
  if (await store.head(DEREGISTERED, { signal })) return false;
  for await (const { key } of store.list(VERSIONS, { signal })) if (key.endsWith('.manifest')) return true;
  return false;
}

function isFolderName(name: string): boolean {
  return !/^\.{0,2}$|[/\\?\p{Cc}]/u.test(name) && Buffer.byteLength(name) < 250;
}

function isSame(a: Id, b: Id): boolean {
  return a.length === b.length && a.every((level, index) => level === b[index]);
}

function hasNamespace(all: readonly ManifestEntry[], namespace: Id): boolean {
  return namespace.length === 0 || all.some(({ id, isTable }) => !isTable && isSame(id, namespace));
}

function namesIn(all: readonly ManifestEntry[], namespace: Id, areTables: boolean): string[] {
  return all
    .filter(({ id, isTable }) => isTable === areTables && isSame(id.slice(0, -1), namespace))
    .map(({ id }) => id.at(-1)!);
}

/** The entries that stay, or undefined if none is dropped and so nothing needs to be written. */
function without(
  all: readonly ManifestEntry[],
  isDropped: (entry: ManifestEntry) => boolean,
): ManifestEntry[] | undefined {
  return all.some(isDropped) ? all.filter((entry) => !isDropped(entry)) : undefined;
}
