// Decides where a write's files go, and refuses places in which a cleanup would delete them.
import { LanceError, invalidArgument, show } from '../errors.js';
import { resolveLinks, storesAround } from '../storage/location.js';
import type { ObjectStore } from '../storage/object-store.js';
import { type Base, baseNamed, basePathOf, registerBases, statsByBase } from './bases.js';
import { VERSIONS } from './layout.js';
import { parseManifestKey } from './manifest-file.js';
import type { OpenTable } from './open.js';
import { ownerMarkFor } from './ownership.js';
import type { DataDir } from './base-path-resolver.js';
import type { Snapshot } from './snapshot.js';

export interface TargetBases {
  /** Files go to each in turn. */
  readonly dataDirs: readonly DataDir[];
  /** What the names of files in bases begin with. */
  readonly mark?: string;
}

/** The folders of a dataset in which some cleanup removes what it does not know. */
const MANAGED = /^(data|_versions|_transactions|_deletions|_indices|_refs|tree)\//;

const checked = new WeakSet<ObjectStore>();

/** The paths of `newBases` are normalised. */
export async function resolveTargetBases(
  open: OpenTable,
  latest: Snapshot | undefined,
  { newBases = [], targetBases = [] }: { newBases?: readonly Base[]; targetBases?: readonly string[] },
): Promise<TargetBases> {
  const { table, resolver } = open;
  const listed = registerBases(latest?.bases ?? [], newBases);
  const targets = targetBases.map((name) => baseNamed(listed, name));
  for (const base of newBases) await checkOutsideDataset(table.store.uri, base);
  if (targets.length === 0) return { dataDirs: [resolver.dataDirOf()] };

  const dataDirs = targets.map((base) => resolver.dataDirOf(base));
  for (const dataDir of dataDirs) {
    const danger = await whyUnsafe(open, dataDir);
    if (danger) throw invalidArgument(`Cannot write to base ${show(dataDir.base!.name)}: ${danger}.`);
    if (latest) await checkMounted(dataDir, holdsFiles(latest, dataDir));
  }
  // Going on where the last write left off spreads writes of one file too.
  return rotated({ dataDirs, mark: ownerMarkFor(latest, table) }, latest?.nextFragmentId ?? 0);
}

/** The same sites, beginning so many further on. */
export function rotated(writeTargets: TargetBases, steps: number): TargetBases {
  const { dataDirs } = writeTargets;
  const first = steps % dataDirs.length;
  return { ...writeTargets, dataDirs: [...dataDirs.slice(first), ...dataDirs.slice(0, first)] };
}

/** Refuses a local base that should hold files and is missing or empty, as is a disk that is not mounted. */
export async function checkMounted({ store, base }: DataDir, shouldHoldFiles: () => boolean): Promise<void> {
  if (!base || !(await store.capabilities?.files?.isEmpty()) || !shouldHoldFiles()) return;
  throw new LanceError(
    'STORAGE',
    `Base ${show(base.name)}: ${base.path} is missing or empty, but the dataset has files there. Check that its disk is mounted. Nothing was changed.`,
    { file: base.path },
  );
}

function holdsFiles(snapshot: Snapshot, { base }: DataDir): () => boolean {
  return () => statsByBase(snapshot).some((other) => other.files > 0 && basePathOf(other) === base?.path);
}

/** Refuses a base whose files would lie in the dataset's own folders. */
export async function checkOutsideDataset(root: string, base: Base): Promise<void> {
  const danger = await dangerInside(root, base);
  if (danger) throw invalidArgument(`Cannot add base ${show(base.name)}: ${danger}.`);
}

/** Why files in a base would not be safe, if they would not. */
export async function whyUnsafe(
  { table, resolver }: OpenTable,
  { store, base }: DataDir,
): Promise<string | undefined> {
  if (!base || checked.has(store)) return undefined;
  const inside = await dangerInside(table.store.uri, base);
  if (inside) return inside;

  const hosts = [...(base.isDatasetRoot ? [store] : []), ...(await storesAround(base.path, 'data'))];
  for (const host of hosts) {
    const isDataset = await holdsDataset(host).catch((error: unknown) => {
      if (host === store) throw resolver.withBaseName(error);
    });
    if (isDataset)
      return `its files would lie in data/ of the dataset at ${host.uri}, whose cleanup would delete them`;
  }
  checked.add(store);
  return undefined;
}

/** The part of `path` below `root`, with a closing slash, if it lies there. */
async function below(root: string, path: string): Promise<string | undefined> {
  const folder = async (uri: string): Promise<string> => (await resolveLinks(uri)).replace(/\/?$/, '/');
  const [outer, inner] = [await folder(root), await folder(path)];
  return inner.startsWith(outer) ? inner.slice(outer.length) : undefined;
}

/** The folder of the dataset at `root` that `path` lies in, if its cleanup looks there. */
export async function managedFolder(root: string, path: string): Promise<string | undefined> {
  return MANAGED.exec((await below(root, path)) ?? '')?.[0];
}

async function dangerInside(root: string, { path, isDatasetRoot }: Base): Promise<string | undefined> {
  const folder = await managedFolder(root, isDatasetRoot ? `${path}/data` : path);
  return (
    folder &&
    `its files would lie in the dataset's own ${folder}, where Lance's cleanup would delete them. Choose a place outside it`
  );
}

async function holdsDataset(store: ObjectStore): Promise<boolean> {
  for await (const { key } of store.list(VERSIONS)) if (parseManifestKey(key)) return true;
  return false;
}
