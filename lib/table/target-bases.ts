// Decides where a write's files go, and refuses places in which a cleanup would delete them.
import { LanceError, invalidArgument, show } from '../errors.js';
import type { ListableFolder } from '../storage/capabilities.js';
import { portableLocation } from '../storage/identity.js';
import { resolveLinks, enclosingFolders } from '../storage/location.js';
import type { ObjectStore } from '../storage/object-store.js';
import { schemeOf } from '../storage/registry.js';
import { type DataDir, inBase } from './base-path-resolver.js';
import { type Base, baseNamed, basePathOf, registerBases, statsByBase } from './bases.js';
import { DATA, VERSIONS } from './layout.js';
import { parseManifestKey } from './manifest-file.js';
import type { OpenTable } from './open.js';
import { ownerMarkFor } from './ownership.js';
import type { Snapshot } from './snapshot.js';

/** Where a write puts its data files. */
export interface TargetBases {
  /** The folders over which new files rotate. */
  readonly dataDirs: readonly DataDir[];
  /** The dataset's owner mark, with which the names of files in bases begin. */
  readonly mark?: string;
  /** The bases that the write adds, with their paths as the manifest will hold them. */
  readonly newBases?: readonly Base[];
}

/** Why a cleanup would delete the files of a base, as clauses of an error. */
interface UnsafeReason {
  readonly why: string;
  readonly remedy?: string;
}

/** Matches the folders of a dataset in which some client's cleanup removes the files that it does not know. */
const MANAGED = /^(data|_versions|_transactions|_deletions|_indices|_refs|tree)\//;

const safeStores = new WeakSet<ObjectStore>();

/**
 * Resolves the options `targetBases` and `newBases`, whose paths must be normalised. `INVALID_ARGUMENT` for a
 * base that is unknown, or in which a cleanup would delete the files.
 */
export async function resolveTargetBases(
  open: OpenTable,
  latest: Snapshot | undefined,
  { newBases: given = [], targetBases = [] }: { newBases?: readonly Base[]; targetBases?: readonly string[] },
): Promise<TargetBases> {
  const { table, resolver } = open;
  const newBases = await portableBases(open, latest, given);
  const listed = registerBases(latest?.bases ?? [], newBases);
  const targets = targetBases.map((name) => baseNamed(listed, name));
  for (const base of newBases) await checkOutsideDataset(table.store.uri, base);
  if (targets.length === 0) return { dataDirs: [resolver.dataDirOf()], newBases };

  const dataDirs = targets.map((base) => resolver.dataDirOf(base));
  for (const dataDir of dataDirs) {
    const isInUse = holdsFiles(latest, dataDir);
    const reason = await whyUnsafe(open, dataDir, isInUse);
    if (reason) throw unsafeBase('write to', dataDir.base!, reason);
    if (latest) await checkMounted(dataDir, isInUse);
  }
  const mark = await ownerMarkFor(latest, table);
  // Starting the rotation from the next fragment id also spreads out writes of a single file.
  return rotated({ dataDirs, mark, newBases }, latest?.nextFragmentId ?? 0);
}

/** Spells the paths of new bases so that other Lance clients find them. A path that `latest` lists stays as it is. */
export function portableBases(
  { resolver }: OpenTable,
  latest: Snapshot | undefined,
  bases: readonly Base[],
): Promise<Base[]> {
  return Promise.all(
    bases.map(async (base) => {
      if (latest?.bases.some((listed) => basePathOf(listed) === base.path)) return base;
      const path = await portableLocation(base.path, () => resolver.dataDirOf(base).store).catch(
        (error: unknown) => {
          throw resolver.withBaseName(error);
        },
      );
      return { ...base, path };
    }),
  );
}

/** `writeTargets` with its rotation starting `steps` folders later. */
export function rotated(writeTargets: TargetBases, steps: number): TargetBases {
  const { dataDirs } = writeTargets;
  const first = steps % dataDirs.length;
  return { ...writeTargets, dataDirs: [...dataDirs.slice(first), ...dataDirs.slice(0, first)] };
}

/** Throws `STORAGE` if a local base that should hold files is missing or empty, as when its disk is not mounted. */
export async function checkMounted({ store, base }: DataDir, shouldHoldFiles: () => boolean): Promise<void> {
  if (!base || !(await store.capabilities?.files?.isEmpty()) || !shouldHoldFiles()) return;
  const problem = `${base.path} is missing or empty, but the dataset has files there. Nothing was changed.`;
  const remedy = 'check that its disk is mounted';
  throw inBase(new LanceError('STORAGE', problem, { remedy, file: base.path }), base.name);
}

function holdsFiles(snapshot: Snapshot | undefined, { base }: DataDir): () => boolean {
  return () =>
    snapshot !== undefined &&
    statsByBase(snapshot).some((other) => other.files > 0 && basePathOf(other) === base?.path);
}

/** Refuses a base whose files would lie in the dataset's own folders. */
export async function checkOutsideDataset(root: string, base: Base): Promise<void> {
  const reason = await whyInsideDataset(root, base);
  if (reason) throw unsafeBase('add', base, reason);
}

/**
 * Why a cleanup would delete files that are written to a base; `undefined` if the base is safe. A search of the folders
 * above a base in a cloud costs requests, and so is left out once the base `isInUse`.
 */
export async function whyUnsafe(
  { table, resolver }: OpenTable,
  { store, base }: DataDir,
  isInUse: () => boolean,
): Promise<UnsafeReason | undefined> {
  if (!base || safeStores.has(store)) return undefined;
  const inside = await whyInsideDataset(table.store.uri, base);
  if (inside) return inside;

  const files = base.isDatasetRoot ? `${base.path}/data` : base.path;
  const enclosing =
    schemeOf(base.path) === 'file' || !isInUse() ? await enclosingFolders(base.path, store) : [];
  const reasonFrom = async (host: ListableFolder): Promise<UnsafeReason | undefined> => {
    const isCleaned = host === store || (await relativePath(host.uri, files))?.startsWith(DATA);
    // A folder that also holds this dataset could only be dropped together with it.
    if (!isCleaned && (await relativePath(host.uri, table.store.uri)) !== undefined) return undefined;
    // The credentials need not reach the folders above the base.
    const isDataset = await holdsDataset(host).catch((error: unknown) => {
      if (host === store) throw resolver.withBaseName(error);
    });
    if (!isDataset) return undefined;
    return {
      why: isCleaned
        ? `its files would lie in data/ of the dataset at ${host.uri}, whose cleanup would delete them`
        : `its files would lie in the folder of the dataset at ${host.uri}, and be deleted when that is dropped`,
    };
  };
  const hosts = [...(base.isDatasetRoot ? [store] : []), ...enclosing];
  const reason = (await Promise.all(hosts.map(reasonFrom))).find(Boolean);
  if (!reason) safeStores.add(store);
  return reason;
}

/** The part of `path` below `root`, with a closing slash, if it lies there. */
async function relativePath(root: string, path: string): Promise<string | undefined> {
  const folder = async (uri: string): Promise<string> => (await resolveLinks(uri)).replace(/\/?$/, '/');
  const [outer, inner] = [await folder(root), await folder(path)];
  return inner.startsWith(outer) ? inner.slice(outer.length) : undefined;
}

/**
 * The folder of the dataset at `root` that contains `path`, if that is one which a cleanup deletes files
 * from.
 */
export async function managedFolder(root: string, path: string): Promise<string | undefined> {
  return MANAGED.exec((await relativePath(root, path)) ?? '')?.[0];
}

async function whyInsideDataset(
  root: string,
  { path, isDatasetRoot }: Base,
): Promise<UnsafeReason | undefined> {
  const folder = await managedFolder(root, isDatasetRoot ? `${path}/data` : path);
  if (!folder) return undefined;
  return {
    why: `its files would lie in the dataset's own ${folder}, where Lance's cleanup would delete them`,
    remedy: 'choose a place outside it',
  };
}

function unsafeBase(action: string, { name }: Base, { why, remedy }: UnsafeReason): LanceError {
  return invalidArgument(`Cannot ${action} base ${show(name)}: ${why}.`, { remedy });
}

async function holdsDataset(folder: ListableFolder): Promise<boolean> {
  for await (const { key } of folder.list(VERSIONS)) if (parseManifestKey(key)) return true;
  return false;
}
