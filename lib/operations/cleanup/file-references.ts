import { inParallel } from '../../async/semaphore.js';
import { LanceError, hasCode } from '../../errors.js';
import { ifFound, labelOf, listAll } from '../../storage/object-store.js';
import { type Base, asBase, isRemoved, basePathOf } from '../../table/bases.js';
import { checkFeatures, refuseFeature } from '../../table/features.js';
import type { Fragment } from '../../table/generated/messages.js';
import { BRANCHES, TAGS, VERSIONS } from '../../table/layout.js';
import { parseManifestKey } from '../../table/manifest-file.js';
import { ownerMarksOf } from '../../table/ownership.js';
import { type Ref, refsIn } from '../../table/refs.js';
import { Snapshot } from '../../table/snapshot.js';
import { type ListedManifest, PARALLEL_READS, type Table } from '../../table/table.js';
import { namesIn } from './reference-names.js';

const ACTION = 'clean up';

/** What a dataset's versions use. */
export class FileReferences {
  /** When each version that was read was made. */
  readonly times = new Map<number, number>();
  /** The named bases of all versions, and the marks of the dataset's files there. */
  readonly bases = new Map<string, Base>();
  readonly marks = new Set<string>();
  /** The paths of the bases in which some version has a data file. */
  readonly basesWithFiles = new Set<string>();
  readonly #table: Table;
  readonly #signal: AbortSignal | undefined;
  /** For each name, the newest version that uses it; `Infinity` if a tag or a branch does. */
  readonly #lastUse = new Map<string, number>();
  readonly #pinned = new Set<number | string>();
  readonly #refs = new Map<string, Ref>();
  #latest: Snapshot | undefined;

  constructor(table: Table, signal: AbortSignal | undefined) {
    this.#table = table;
    this.#signal = signal;
  }

  /** The newest version that it has read. */
  get latest(): Snapshot {
    return this.#latest!;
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
        const snapshot = await ifFound(this.#table.read(version, naming, this.#signal)).catch(
          async (error: unknown) => {
            throw hasCode(error, 'CORRUPT')
              ? await this.#table.withLastGoodVersion(error as LanceError, version)
              : error;
          },
        );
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

  /**
   * Reads what has changed since: tags, branches and new versions. The files of the versions in `kept`, and
   * of those that are held, then count as in use. `unread` is the oldest held version that does not exist:
   * another cleanup may be about to put it back, so no file that it could use is known to be unneeded.
   */
  async refresh(kept: readonly number[]): Promise<{ tags: Ref[]; branches: Ref[]; unread: number }> {
    const { tags, branches } = await this.readRefs();
    const held = [...tags, ...branches]
      .filter(({ branch }) => branch === undefined)
      .map(({ version }) => version);
    const fresh = [...new Set([...held, ...kept])].filter((version) => !this.#pinned.has(version));
    await inParallel(fresh, PARALLEL_READS, async (version) => {
      const snapshot = await this.#table.at(version, this.#signal);
      if (!snapshot) return;
      this.#use(snapshot, Infinity);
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
    if (snapshot.version > (this.#latest?.version ?? 0)) this.#latest = snapshot;
    this.times.set(snapshot.version, snapshot.at.getTime());
    for (const mark of ownerMarksOf(snapshot, this.#table)) this.marks.add(mark);
    for (const listed of snapshot.bases.filter((base) => base.name && !isRemoved(base))) {
      const holds = ({ files }: Fragment): boolean => files.some(({ baseId }) => baseId === (listed.id ?? 0));
      if (!this.basesWithFiles.has(basePathOf(listed)) && snapshot.fragments.some(holds))
        this.basesWithFiles.add(basePathOf(listed));
      const id = `${listed.isDatasetRoot} ${listed.path}`;
      if (!this.bases.has(id)) this.bases.set(id, { ...asBase(listed), path: basePathOf(listed) });
    }
  }

  #use(snapshot: Snapshot, version: number): void {
    for (const name of namesIn(snapshot))
      this.#lastUse.set(name, Math.max(version, this.#lastUse.get(name) ?? 0));
  }
}
