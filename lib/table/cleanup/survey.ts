import { ifFound, labelOf, listAll } from '../../storage/object-store.js';
import { inParallel } from '../../storage/slots.js';
import { type Base, asBase, pathOf } from '../bases.js';
import { checkFeatures, refuseFeature } from '../features.js';
import { VERSIONS, parseManifestKey } from '../manifest-file.js';
import { marksOf } from '../ownership.js';
import { BRANCHES, type Ref, TAGS, refsIn } from '../refs.js';
import { Snapshot } from '../snapshot.js';
import { type ListedManifest, PARALLEL_READS, type Table } from '../table.js';
import { namesIn } from './references.js';

const ACTION = 'clean up';

/** What a dataset's versions use. */
export class Survey {
  /** When each version that was read was made. */
  readonly times = new Map<number, number>();
  /** The named bases of all versions, and the marks of the dataset's files there. */
  readonly bases = new Map<string, Base>();
  readonly marks = new Set<string>();
  readonly #table: Table;
  readonly #signal: AbortSignal | undefined;
  /** For each name, the newest version that uses it; `Infinity` if a tag or a branch does. */
  readonly #lastUse = new Map<string, number>();
  readonly #pinned = new Set<number | string>();
  readonly #refs = new Map<string, Ref>();

  constructor(table: Table, signal: AbortSignal | undefined) {
    this.#table = table;
    this.#signal = signal;
  }

  /** The newest version that uses a file; none if it is an orphan. */
  lastUseOf(name: string): number | undefined {
    return this.#lastUse.get(name);
  }

  /** Reads the versions that are new to it, and gives all that exist. */
  async readVersions(): Promise<ListedManifest[]> {
    for (;;) {
      const manifests = await this.#table.manifests(this.#signal);
      const unread = manifests.filter(({ version }) => !this.times.has(version));
      await inParallel(unread, PARALLEL_READS, async ({ version, naming }) => {
        const snapshot = await ifFound(this.#table.read(version, naming, this.#signal));
        if (snapshot) this.#note(snapshot);
      });
      // If another cleanup took the newest meanwhile, its files live on in a version not yet listed.
      const newest = manifests.at(-1)?.version;
      if (newest === undefined || this.times.has(newest))
        return manifests.filter(({ version }) => this.times.has(version));
      await this.#table.existing(this.#signal);
    }
  }

  /** The tags and branches as they are now. */
  async readRefs(): Promise<{ tags: Ref[]; branches: Ref[] }> {
    const table = this.#table;
    return {
      tags: await refsIn(table, TAGS, this.#refs),
      branches: await refsIn(table, BRANCHES, this.#refs),
    };
  }

  /** Counts all that these versions use as in use. */
  async pin(versions: Iterable<number>): Promise<void> {
    const fresh = [...versions].filter((version) => !this.#pinned.has(version));
    await inParallel(fresh, PARALLEL_READS, async (version) => {
      const snapshot = await this.#table.at(version, this.#signal);
      if (!snapshot) return;
      this.#use(snapshot, Infinity);
      this.#pinned.add(version);
    });
  }

  /** The same for every version of these branches. */
  async pinBranches(branches: readonly Ref[]): Promise<void> {
    const { store } = this.#table;
    for (const { name } of branches) {
      const root = `tree/${name}/`;
      await inParallel(
        await listAll(store, root + VERSIONS, this.#signal),
        PARALLEL_READS,
        async ({ key }) => {
          const manifest = parseManifestKey(key.slice(root.length));
          const bytes = manifest && !this.#pinned.has(key) && (await ifFound(store.get(key)));
          if (!bytes) return;
          const snapshot = new Snapshot(manifest.version, manifest.naming, labelOf(store, key), bytes);
          checkFeatures(snapshot, store.uri, 'change', ACTION);
          this.#use(snapshot, Infinity);
          this.#pinned.add(key);
        },
      );
    }
  }

  #note(snapshot: Snapshot): void {
    const { uri } = this.#table.store;
    checkFeatures(snapshot, uri, 'change', ACTION);
    // The tags and branches that hold its versions are in another folder.
    if (snapshot.manifest.branch) refuseFeature(uri, ACTION, "a branch's folder as its root");
    this.#use(snapshot, snapshot.version);
    this.times.set(snapshot.version, snapshot.at.getTime());
    for (const mark of marksOf(snapshot, this.#table)) this.marks.add(mark);
    for (const listed of snapshot.bases.filter(({ name }) => name)) {
      const id = `${listed.isDatasetRoot} ${listed.path}`;
      if (!this.bases.has(id)) this.bases.set(id, { ...asBase(listed), path: pathOf(listed) });
    }
  }

  #use(snapshot: Snapshot, version: number): void {
    for (const name of namesIn(snapshot))
      this.#lastUse.set(name, Math.max(version, this.#lastUse.get(name) ?? 0));
  }
}
