// Removes old versions, then the files that only they used, and then orphans.
//
// Manifests go first, the oldest first, so that a crash leaves only orphans for the next run.
import { inParallel } from '../../async/semaphore.js';
import { deleteObjects, folderOf, ifFound, labelOf } from '../../storage/object-store.js';
import { RESTORING_TAG, writeIdOf } from '../../table/file-names.js';
import type { Ref } from '../../table/refs.js';
import { type ListedManifest, PARALLEL_READS, type Table, noDataset } from '../../table/table.js';
import { removeVersionHint } from '../../table/version-hint.js';
import type { WriterContext } from '../../transaction/context.js';
import { writesInProgress } from '../../transaction/owned-files.js';
import { commitChange } from '../../transaction/transaction.js';
import { checkLatest } from './check-latest.js';
import { type CandidateFile, inventoryOf } from './inventory.js';
import { type Cutoff, firstKeptOf, timeOf, trustedNow } from './retention.js';
import { FileReferences } from './file-references.js';

export interface SweepSettings {
  /** Versions that were replaced by then go, but for the newest `keepVersions`. */
  readonly olderThan: Cutoff;
  readonly keepVersions?: number;
  readonly orphansOlderThan: Cutoff;
  readonly dryRun?: boolean;
  readonly signal?: AbortSignal;
}

/** A version that was old enough to go, and what holds it. */
export interface KeptVersion {
  readonly version: number;
  /** The tags that name it. */
  readonly tags: string[];
  /** The branches that began at it. */
  readonly branches: string[];
}

export interface Swept {
  readonly versions: number[];
  readonly files: string[];
  readonly bytes: number;
  readonly uploads: number;
  readonly versionsKept: KeptVersion[];
  readonly filesKept: string[];
  /** `orphansOlderThan` in epoch milliseconds, by the clock that was trusted. */
  readonly orphanCutoff: number;
}

/** Manifests that are removed between two looks at the tags. */
const VERSIONS_PER_STEP = 32;
/** A fence stays in every later manifest until the next one, so it is kept short. */
const WRITES_PER_FENCE = 64;

export async function sweep(context: WriterContext, settings: SweepSettings): Promise<Swept> {
  const { table, resolver } = context;
  const { signal, dryRun = false, keepVersions = 1 } = settings;
  const survey = new FileReferences(table, signal);
  const manifests = await survey.readVersions();
  if (manifests.length === 0) throw noDataset(table);
  const items = await inventoryOf(resolver, survey, signal);
  await checkLatest(context, survey.latest, items);

  const newestFile = [...manifests, ...items].reduce(
    (most, { modified }) => Math.max(most, Number(modified)),
    0,
  );
  const isRelative = 'ageMs' in settings.olderThan || 'ageMs' in settings.orphansOlderThan;
  const now = await trustedNow(table, newestFile, isRelative && !dryRun);
  const [olderThan, orphanCutoff] = [timeOf(settings.olderThan, now), timeOf(settings.orphansOlderThan, now)];
  const firstKept = firstKeptOf(manifests, survey.times, {
    olderThan,
    keepVersions,
    now: table.environment.now(),
  });
  const old = manifests.filter(({ version }) => version < firstKept);
  const removed = await removeVersions(table, survey, old, settings);

  // From here on, a file that was listed is in a version that the survey has read, or in none.
  const writing = writesInProgress(table.environment);
  const versions = new Set(removed.map(({ version }) => version));
  const kept = old.map(({ version }) => version).filter((version) => !versions.has(version));
  let limits = await survey.refresh(kept);
  const expired = items.filter(
    (item) => !item.abort && survey.lastUseOf(item.name)! < Math.min(firstKept, limits.unread),
  );
  if (!dryRun) await removeItems(expired, signal);

  const isOrphan = ({ abort, name }: CandidateFile): boolean =>
    abort !== undefined || survey.lastUseOf(name) === undefined;
  const isDue = (item: CandidateFile): boolean =>
    isOrphan(item) &&
    item.modified < orphanCutoff &&
    !writing.has(writeIdOf(item.name) ?? '') &&
    (limits.unread === Infinity || item.name.startsWith(RESTORING_TAG));
  const orphans: CandidateFile[] = [];
  const present = new Set(items.flatMap(({ name }) => writeIdOf(name) ?? []));
  let finishedUpTo = manifests.at(-1)!.version;
  for (const { writeIds, group } of byWrite(items.filter(isDue))) {
    if (writeIds.length > 0 && !dryRun) {
      const fence = {
        kind: 'fence',
        writeIds,
        finished: { version: finishedUpTo, except: present },
      } as const;
      const { version } = await commitChange(context, fence, { signal, message: FENCE_MESSAGE });
      if (version === finishedUpTo + 1) finishedUpTo = version;
      // One of those writes may have committed just before the fence.
      limits = await survey.refresh(kept);
    }
    const due = group.filter(isDue);
    if (!dryRun) await removeItems(due, signal);
    for (const item of due) orphans.push(item);
    for (const id of due.length === group.length ? writeIds : []) present.delete(id);
  }

  const gone = new Set([...expired, ...orphans]);
  const files = [...gone].filter(({ abort }) => !abort);
  const isUnneeded = (item: CandidateFile): boolean =>
    isOrphan(item) || survey.lastUseOf(item.name)! < firstKept;
  return {
    versions: [...versions],
    files: [...removed.map(({ key }) => labelOf(table.store, key)), ...files.map(labelOfItem)],
    bytes: [...removed, ...files].reduce((sum, { size }) => sum + size, 0),
    uploads: gone.size - files.length,
    versionsKept: kept.map((version) => ({
      version,
      tags: namesAt(limits.tags, version),
      branches: namesAt(limits.branches, version),
    })),
    filesKept: items.filter((item) => !gone.has(item) && isUnneeded(item)).map(labelOfItem),
    orphanCutoff,
  };
}

const FENCE_MESSAGE = 'Cleanup: stops the writes whose uncommitted files it removes';

/** Removes those of `old` that no tag or branch holds, and gives them. */
async function removeVersions(
  { store }: Table,
  survey: FileReferences,
  old: readonly ListedManifest[],
  { dryRun, signal }: SweepSettings,
): Promise<ListedManifest[]> {
  const heldVersions = async (): Promise<Set<number>> => {
    const { tags, branches } = await survey.readRefs();
    // A branch that cannot be read stops the cleanup before it has removed anything.
    await survey.pinBranches(branches);
    return new Set([...tags, ...branches].filter(isOfMain).map(({ version }) => version));
  };
  let held = await heldVersions();
  const free = (some: readonly ListedManifest[]): ListedManifest[] =>
    some.filter(({ version }) => !held.has(version));
  if (dryRun) return free(old);

  const removed = [];
  for (let first = 0; first < old.length; first += VERSIONS_PER_STEP) {
    signal?.throwIfAborted();
    const step = free(old.slice(first, first + VERSIONS_PER_STEP));
    if (step.length === 0) continue;
    const copies = await inParallel(step, PARALLEL_READS, ({ key }) => ifFound(store.get(key)));
    await removeVersionHint(store);
    await store.delete(step.map(({ key }) => key));
    // A tag is written and its manifest then checked, so either the tagger or this look sees the other.
    held = await heldVersions();
    for (const [index, { key, version }] of step.entries())
      if (held.has(version) && copies[index]) await store.create(key, copies[index]);
    removed.push(...free(step));
  }
  return removed;
}

/** Groups orphans by the fence that they need. Those of the first group need none. */
function byWrite(orphans: readonly CandidateFile[]): { writeIds: string[]; group: CandidateFile[] }[] {
  const groups = [{ writeIds: [] as string[], group: [] as CandidateFile[] }];
  const groupOf = new Map<string | undefined, CandidateFile[]>([[undefined, groups[0]!.group]]);
  for (const item of orphans) {
    // An upload that is aborted fails its own write.
    const id = item.abort ? undefined : writeIdOf(item.name);
    if (!groupOf.has(id)) {
      if (groups.length === 1 || groups.at(-1)!.writeIds.length === WRITES_PER_FENCE)
        groups.push({ writeIds: [], group: [] });
      groups.at(-1)!.writeIds.push(id!);
      groupOf.set(id, groups.at(-1)!.group);
    }
    groupOf.get(id)!.push(item);
  }
  return groups;
}

async function removeItems(items: readonly CandidateFile[], signal: AbortSignal | undefined): Promise<void> {
  await inParallel(items, PARALLEL_READS, async ({ abort }) => abort?.());
  const files = items.filter(({ abort }) => !abort);
  await deleteObjects(files, { signal });
  // The folders of indices and of blobs.
  for (const { store, key } of files)
    if (/^(_indices|data)\/.*\//.test(key)) await store.capabilities?.removeEmptyFolders?.([folderOf(key)]);
}

function isOfMain({ branch }: Ref): boolean {
  return branch === undefined;
}

function namesAt(refs: readonly Ref[], version: number): string[] {
  return refs.filter((ref) => isOfMain(ref) && ref.version === version).map(({ name }) => name);
}

function labelOfItem({ store, key }: CandidateFile): string {
  return labelOf(store, key);
}
