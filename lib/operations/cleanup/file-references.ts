import { inParallel } from '../../async/semaphore.js';
import { together } from '../../async/together.js';
import { ifFound, labelOf, listAll } from '../../storage/object-store.js';
import { type Base, asBase, basePathOf, isRemoved } from '../../table/bases.js';
import { checkFeatures, refuseFeature } from '../../table/features.js';
import { fileNameOf } from '../../table/file-names.js';
import { BRANCHES, DATA, TAGS, VERSIONS } from '../../table/layout.js';
import { parseManifestKey } from '../../table/manifest-file.js';
import { ownersOf } from '../../table/ownership.js';
import { type Ref, refsIn } from '../../table/refs.js';
import { Snapshot } from '../../table/snapshot.js';
import { type ListedManifest, type Table, isCorrupt } from '../../table/table.js';
import { referenceNamesIn } from './reference-names.js';

const ACTION = 'clean up';

/** The most bytes of manifests that are kept after they have been read. */
const MAX_KEPT_BYTES = 16 << 20;

export interface Refs {
  readonly tags: Ref[];
  readonly branches: Ref[];
}

/** Reads a dataset's versions, tags and branches, and records which files they refer to. */
export class FileReferences {
  /** The commit time of each version that has been read, in epoch milliseconds. */
  readonly times = new Map<number, number>();
  /** The named bases of all versions that have been read. */
  readonly bases = new Map<string, Base>();
  /** The owner of each mark that those versions list, by mark. */
  readonly owners = new Map<string, string>();
  /** The paths of the bases in which some version has a data file. */
  readonly basesWithFiles = new Set<string>();
  readonly #table: Table;
  readonly #signal: AbortSignal | undefined;
  /** For each name, the newest version that uses it; `Infinity` if a tag or a branch does. */
  readonly #lastUse = new Map<string, number>();
  /** The path or URL of each data file in a named base, by its name. */
  readonly #inBases = new Map<string, string>();
  readonly #pinned = new Set<number | string>();
  readonly #refs = new Map<string, Ref>();
  readonly #manifestBytes = new Map<number, Uint8Array>();
  #keptBytes = 0;
  #latest: Snapshot | undefined;

  constructor(table: Table, signal: AbortSignal | undefined) {
    this.#table = table;
    this.#signal = signal;
  }

  /** The newest version that has been read. */
  get latest(): Snapshot {
    return this.#latest!;
  }

  /** The content of a manifest that has been read, or `undefined` if it must be fetched again and is gone. */
  async bytesOf({ version, key }: ListedManifest): Promise<Uint8Array | undefined> {
    return this.#manifestBytes.get(version) ?? ifFound(this.#table.store.get(key));
  }

  /** The newest version that uses the file of this name; `undefined` if the file is an orphan. */
  lastUseOf(name: string): number | undefined {
    return this.#lastUse.get(name);
  }

  /**
   * The files in bases that no version from `firstKept` on uses, and that are not among the `owned` names.
   * A cleanup leaves them, because another dataset may use them.
   */
  unusedInBases(firstKept: number, owned: ReadonlySet<string>): string[] {
    const isLeft = (name: string): boolean => !owned.has(name) && this.#lastUse.get(name)! < firstKept;
    return [...this.#inBases].flatMap(([name, label]) => (isLeft(name) ? label : []));
  }

  /** Reads the versions that have not been read yet, and gives the manifests of all that exist. `listed` saves the first listing. */
  async readVersions(listed?: ListedManifest[]): Promise<ListedManifest[]> {
    for (let known = listed; ; known = undefined) {
      const manifests = known ?? (await this.#table.manifests(this.#signal));
      const unread = manifests.filter(({ version }) => !this.times.has(version));
      await inParallel(unread, this.#table.manifestsAtOnce, async ({ version, naming }) => {
        const snapshot = await ifFound(this.#table.read(version, naming, this.#signal)).catch(
          async (error: unknown) => {
            throw isCorrupt(error) ? await this.#table.withLastGoodVersion(error, version) : error;
          },
        );
        if (snapshot) this.#addVersion(snapshot);
      });
      // If another cleanup took the newest meanwhile, its files live on in a version not yet listed.
      const newest = manifests.at(-1)?.version;
      if (newest === undefined || this.times.has(newest))
        return manifests.filter(({ version }) => this.times.has(version));
      await this.#table.existing(this.#signal);
    }
  }

  /** The tags and branches as they are now. */
  async readRefs(): Promise<Refs> {
    const table = this.#table;
    const [tags, branches] = await together(
      refsIn(table, TAGS, this.#refs),
      refsIn(table, BRANCHES, this.#refs),
    );
    return { tags, branches };
  }

  /**
   * Reads the tags, branches and versions that are new. The files of the versions in `kept`, and of those
   * that a tag or a branch holds, then count as in use.
   *
   * `unread` is the oldest held version that does not exist. Another cleanup may be about to put it back, so
   * no file that it could use is known to be unneeded.
   */
  async refresh(kept: readonly number[], justRead?: Refs): Promise<Refs & { unread: number }> {
    const { tags, branches } = justRead ?? (await this.readRefs());
    const held = [...tags, ...branches]
      .filter(({ branch }) => branch === undefined)
      .map(({ version }) => version);
    const fresh = [...new Set([...held, ...kept])].filter((version) => !this.#pinned.has(version));
    await inParallel(fresh, this.#table.manifestsAtOnce, async (version) => {
      const snapshot = await this.#table.at(version, this.#signal);
      if (!snapshot) return;
      this.#markUsed(snapshot, Infinity);
      this.#pinned.add(version);
    });
    await this.pinBranches(branches);
    await this.readVersions();
    return { tags, branches, unread: Math.min(...held.filter((version) => !this.#pinned.has(version))) };
  }

  /** Counts all that any version of these branches uses as in use. */
  async pinBranches(branches: readonly Ref[]): Promise<void> {
    const { store } = this.#table;
    for (const { name } of branches) {
      const root = `tree/${name}/`;
      await inParallel(
        await listAll(store, root + VERSIONS, this.#signal),
        this.#table.manifestsAtOnce,
        async ({ key }) => {
          const manifest = parseManifestKey(key.slice(root.length));
          const bytes = manifest && !this.#pinned.has(key) && (await ifFound(store.get(key)));
          if (!bytes) return;
          const snapshot = new Snapshot(manifest.version, manifest.naming, labelOf(store, key), bytes);
          checkFeatures(snapshot, store.uri, 'change', ACTION);
          this.#markUsed(snapshot, Infinity);
          this.#pinned.add(key);
        },
      );
    }
  }

  #addVersion(snapshot: Snapshot): void {
    const { uri } = this.#table.store;
    checkFeatures(snapshot, uri, 'change', ACTION);
    // A branch's folder cannot be cleaned up alone: the tags and branches that hold its versions are in the
    // main root.
    if (snapshot.manifest.branch) refuseFeature(uri, ACTION, "a branch's folder as its root");
    this.#markUsed(snapshot, snapshot.version);
    if (snapshot.version > (this.#latest?.version ?? 0)) this.#latest = snapshot;
    this.#keptBytes += snapshot.bytes.length;
    if (this.#keptBytes <= MAX_KEPT_BYTES) this.#manifestBytes.set(snapshot.version, snapshot.bytes);
    this.times.set(snapshot.version, snapshot.at.getTime());
    for (const [mark, owner] of ownersOf(snapshot)) this.owners.set(mark, owner);
    for (const listed of snapshot.bases.filter((base) => base.name && !isRemoved(base))) {
      const folder = basePathOf(listed) + (listed.isDatasetRoot ? `/${DATA}` : '/');
      for (const { baseId, path } of snapshot.fragments.flatMap(({ files }) => files)) {
        if (baseId !== (listed.id ?? 0)) continue;
        this.basesWithFiles.add(basePathOf(listed));
        this.#inBases.set(fileNameOf(path!), folder + path!);
      }
      const id = `${listed.isDatasetRoot} ${listed.path}`;
      if (!this.bases.has(id)) this.bases.set(id, { ...asBase(listed), path: basePathOf(listed) });
    }
  }

  #markUsed(snapshot: Snapshot, version: number): void {
    for (const name of referenceNamesIn(snapshot))
      this.#lastUse.set(name, Math.max(version, this.#lastUse.get(name) ?? 0));
  }
}
