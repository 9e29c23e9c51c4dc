import { corrupt, show } from '../errors.js';
import type { ObjectStore } from '../storage/object-store.js';
import type { DataFile, DeletionFile } from './generated/messages.js';
import type { Long } from './messages.js';
import type { Snapshot } from './snapshot.js';

export const DATA = 'data/';

/** Another place that holds some of a dataset's files. */
export interface Base {
  readonly name: string;
  readonly path: string;
  /** The place is itself a dataset, with its files under `data/`. Default false. */
  readonly isDatasetRoot?: boolean;
}

export interface Place {
  readonly store: ObjectStore;
  readonly key: string;
}

/** Finds a dataset's files. The store of each base is made on first use, and then kept. */
export class Places {
  readonly #bases = new Map<string, ObjectStore>();

  constructor(
    readonly root: ObjectStore,
    /** Makes a store with the dataset's own storage options. */
    readonly open: (uri: string) => ObjectStore,
  ) {}

  ofDataFile(snapshot: Snapshot | undefined, file: DataFile.$Properties): Place {
    const path = file.path ?? '';
    if (/^\.{0,2}$|[/\\\0]/.test(path))
      throw corrupt(snapshot?.label ?? path, `it names the data file ${show(path)}`);
    const { store, isDatasetRoot } = this.#base(snapshot, file.baseId);
    return { store, key: (isDatasetRoot ? DATA : '') + path };
  }

  ofDeletionFile(snapshot: Snapshot | undefined, fragmentId: Long, file: DeletionFile.$Properties): Place {
    const name = [fragmentId, file.readVersion ?? 0, file.id ?? 0].join('-');
    return {
      store: this.#base(snapshot, file.baseId).store,
      key: `_deletions/${name}.${file.isBitmap ? 'bin' : 'arrow'}`,
    };
  }

  /** Ids are reused, so they mean something only within one version. The id 0 is a base like any other. */
  #base(
    snapshot: Snapshot | undefined,
    id: number | null | undefined,
  ): { store: ObjectStore; isDatasetRoot: boolean } {
    if (!snapshot || id === null || id === undefined) return { store: this.root, isDatasetRoot: true };
    const base = snapshot.manifest.bases.find((candidate) => candidate.id === id);
    if (!base?.path) throw corrupt(snapshot.label, `it has a file in base ${id}, but no such base`);
    if (!this.#bases.has(base.path)) this.#bases.set(base.path, this.open(base.path));
    return { store: this.#bases.get(base.path)!, isDatasetRoot: base.isDatasetRoot === true };
  }
}

export function basesOf(snapshot: Snapshot): Base[] {
  const bases = snapshot.manifest.bases.toSorted((a, b) => (a.id ?? 0) - (b.id ?? 0));
  return bases.map(({ name, path, isDatasetRoot }) => ({
    name: name ?? '',
    path: path ?? '',
    isDatasetRoot: isDatasetRoot === true,
  }));
}
