import { LanceError, corrupt, hasCode, show } from '../errors.js';
import { type ObjectStore, labelOf } from '../storage/object-store.js';
import { type Base, asBase, basePathOf } from './bases.js';
import { deletionKey } from './file-names.js';
import type { BasePath, DataFile, DeletionFile } from './generated/messages.js';
import { DATA } from './layout.js';
import type { Long } from './messages.js';

export interface ObjectRef {
  readonly store: ObjectStore;
  readonly key: string;
}

/** A folder that holds data files: the dataset's own, or a base's. */
export interface DataDir {
  readonly store: ObjectStore;
  /** What its keys begin with. */
  readonly folder: string;
  readonly base?: Base;
}

/** A version, or a draft of one. Base ids are reused, so they mean something only within it. */
export interface BasePaths {
  /** Names it in errors. */
  readonly label: string;
  readonly bases: readonly BasePath.$Properties[];
}

/** Finds a dataset's files. The store of each base is made on first use, and then kept. */
export class BasePathResolver {
  readonly #bases = new Map<string, { store: ObjectStore; name: string }>();

  constructor(
    readonly root: ObjectStore,
    /** Makes a store with the dataset's own storage options. */
    readonly open: (uri: string) => ObjectStore,
  ) {}

  /** The store of the root, or of a base that has been used. */
  openedStore(uri: string): ObjectStore | undefined {
    return uri === this.root.uri ? this.root : this.#bases.get(uri)?.store;
  }

  /** Without `base`, the dataset's own. The path of `base` is normalised. */
  dataDirOf(base?: Base): DataDir {
    if (!base) return { store: this.root, folder: DATA };
    const { path, name } = base;
    if (!this.#bases.has(path))
      this.#bases.set(path, { store: this.openedStore(path) ?? this.#openBase(base), name });
    return { store: this.#bases.get(path)!.store, folder: base.isDatasetRoot ? DATA : '', base };
  }

  /** The id 0 is a base like any other. */
  dataDirWithId(scope: BasePaths, id: number | null | undefined): DataDir {
    if (id === null || id === undefined) return this.dataDirOf();
    const base = scope.bases.find((candidate) => (candidate.id ?? 0) === id);
    if (!base?.path) throw corrupt(scope.label, `it has a file in base ${id}, but no such base`);
    return this.dataDirOf({ ...asBase(base), path: basePathOf(base) });
  }

  ofDataFile(scope: BasePaths, file: DataFile.$Properties): ObjectRef {
    const path = file.path ?? '';
    if (/^\.{0,2}$|[/\\\0]/.test(path)) throw corrupt(scope.label, `it names the data file ${show(path)}`);
    const { store, folder } = this.dataDirWithId(scope, file.baseId);
    return { store, key: folder + path };
  }

  ofDeletionFile(scope: BasePaths, fragmentId: Long, file: DeletionFile.$Properties): ObjectRef {
    return { store: this.dataDirWithId(scope, file.baseId).store, key: deletionKey(fragmentId, file) };
  }

  /** `error`, with the name of the base that it is about, if there is one. */
  withBaseName(error: unknown): unknown {
    if (!(error instanceof LanceError) || !error.file || error.message.startsWith('Base ')) return error;
    const file = `${error.file.replaceAll('\\', '/')}/`;
    const [nearest] = [{ store: this.root, name: '' }, ...this.#bases.values()]
      .filter(({ store }) => file.startsWith(labelOf(store, '').replaceAll('\\', '/')))
      .toSorted((a, b) => b.store.uri.length - a.store.uri.length);
    if (nearest?.name) error.message = `Base ${show(nearest.name)}: ${error.message}`;
    return error;
  }

  #openBase({ name, path }: Base): ObjectStore {
    try {
      return this.open(path);
    } catch (error) {
      // A path that was refused may hold a secret.
      const place = hasCode(error, 'UNSUPPORTED') ? ` at ${path.replace(/\/\/[^/]*@|\?.*/g, '')}` : '';
      if (error instanceof LanceError) error.message = `Base ${show(name)}${place}: ${error.message}`;
      throw error;
    }
  }
}
