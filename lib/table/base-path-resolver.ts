import { LanceError, amended, corrupt, hasCode, show } from '../errors.js';
import { type ObjectStore, labelOf } from '../storage/object-store.js';
import { phrase } from '../wording.js';
import { type Base, asBase, basePathOf } from './bases.js';
import type { FileCache } from './file-cache.js';
import { deletionKey } from './file-names.js';
import type { BasePath, DataFile, DeletionFile } from './generated/messages.js';
import { DATA } from './layout.js';
import type { Long } from './messages.js';

/** An object's store and its key there. */
export interface ObjectRef {
  readonly store: ObjectStore;
  readonly key: string;
}

/** A folder that holds data files: the dataset's own, or a base's. */
export interface DataDir {
  readonly store: ObjectStore;
  /** The prefix of its files' keys: `data/`, or empty for a base that is not laid out as a dataset. */
  readonly folder: string;
  readonly base?: Base;
}

/**
 * The bases of one version, committed or not. Base ids are reused, so an id has a meaning only within one
 * version.
 */
export interface BasePaths {
  /** Names the version in errors. */
  readonly label: string;
  readonly bases: readonly BasePath.$Properties[];
}

/** How a handle reads files from remote stores. */
export interface ReadSettings {
  /** The most stored bytes that one scan or search fetches ahead of the fragment that it is reading. */
  readonly aheadBytes: number;
  /** Only a writer has a cache. A reader fetches and checks all that it uses anew. */
  readonly cache?: FileCache;
}

export const DEFAULT_READS: ReadSettings = { aheadBytes: 32 << 20 };

/** Finds a dataset's files. The store of each base is made on first use, and then kept. */
export class BasePathResolver {
  #bases = new Map<string, { store: ObjectStore; name: string }>();

  constructor(
    readonly root: ObjectStore,
    /** Makes a store with the dataset's own storage options. */
    readonly open: (uri: string) => ObjectStore,
    /** The folders, besides the root and the bases, into which external blobs may be followed. */
    readonly blobRoots: readonly string[] = [],
    readonly reads = DEFAULT_READS,
  ) {}

  /** A resolver that shares this one's stores, and reads with other settings. */
  withReads(reads: ReadSettings): BasePathResolver {
    const other = new BasePathResolver(this.root, this.open, this.blobRoots, reads);
    other.#bases = this.#bases;
    return other;
  }

  /** The store at `uri`, if that is the dataset's root or a base whose store has been made already. */
  openedStore(uri: string): ObjectStore | undefined {
    return uri === this.root.uri ? this.root : this.#bases.get(uri)?.store;
  }

  /** Makes `store` the store of the base without a name at `uri`, which may be another spelling than its own. */
  useStore(uri: string, store: ObjectStore): void {
    this.#bases.set(uri, { store, name: '' });
  }

  /** The store of a folder that holds external blobs: the root, a base or one of `blobRoots`. */
  storeOf(uri: string): ObjectStore {
    if (!this.openedStore(uri)) this.#bases.set(uri, { store: this.open(uri), name: '' });
    return this.openedStore(uri)!;
  }

  /**
   * The data folder of `base`, whose path must be normalised. Without `base`, the dataset's own data folder.
   */
  dataDirOf(base?: Base): DataDir {
    if (!base) return { store: this.root, folder: DATA };
    const { path, name } = base;
    if (this.#bases.get(path)?.name !== name)
      this.#bases.set(path, { store: this.openedStore(path) ?? this.#openBase(base), name });
    return { store: this.#bases.get(path)!.store, folder: base.isDatasetRoot ? DATA : '', base };
  }

  /**
   * The data folder for a file's `baseId`. Only a missing id means the dataset's own folder; 0 is a base's
   * id.
   */
  dataDirWithId(basePaths: BasePaths, id: number | null | undefined): DataDir {
    if (id === null || id === undefined) return this.dataDirOf();
    const base = basePaths.bases.find((candidate) => (candidate.id ?? 0) === id);
    if (!base?.path) throw corrupt(basePaths.label, `it has a file in base ${id}, but no such base`);
    return this.dataDirOf({ ...asBase(base), path: basePathOf(base) });
  }

  ofDataFile(basePaths: BasePaths, file: DataFile.$Properties): ObjectRef {
    const path = file.path ?? '';
    if (/^\.{0,2}$|[/\\\0]/.test(path))
      throw corrupt(basePaths.label, `it names the data file ${show(path)}`);
    const { store, folder } = this.dataDirWithId(basePaths, file.baseId);
    return { store, key: folder + path };
  }

  ofDeletionFile(basePaths: BasePaths, fragmentId: Long, file: DeletionFile.$Properties): ObjectRef {
    return { store: this.dataDirWithId(basePaths, file.baseId).store, key: deletionKey(fragmentId, file) };
  }

  /**
   * Adds a base's name to `error` if its file lies in that base. Any other error, or one that names a base,
   * is unchanged.
   */
  withBaseName(error: unknown): unknown {
    if (!(error instanceof LanceError) || !error.file || 'base' in error) return error;
    const file = `${error.file.replaceAll('\\', '/')}/`;
    const [nearest] = [{ store: this.root, name: '' }, ...this.#bases.values()]
      .filter(({ store }) => file.startsWith(labelOf(store, '').replaceAll('\\', '/')))
      .toSorted((a, b) => b.store.uri.length - a.store.uri.length);
    return nearest?.name ? inBase(error, nearest.name) : error;
  }

  #openBase({ name, path }: Base): ObjectStore {
    try {
      return this.open(path);
    } catch (error) {
      if (!(error instanceof LanceError)) throw error;
      // The path is shown only if its scheme is the problem, and without the parts that may hold a secret.
      throw inBase(
        error,
        name,
        hasCode(error, 'UNSUPPORTED') ? path.replace(/\/\/[^/]*@|\?.*/g, '') : undefined,
      );
    }
  }
}

/** A copy of `error` that names a base at the start of its message, and in the field `base`. */
export function inBase(error: LanceError, name: string, path?: string): LanceError {
  const where = path === undefined ? '' : ` at ${path}`;
  const problem = phrase`Base ${show(name)}${where}: ${error.wording.problem}`;
  return amended(error, { problem, base: name });
}
