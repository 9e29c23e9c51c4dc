// Removes old versions, then the files that only they used, and then orphans.
//
// Manifests go first, the oldest first, so that a crash leaves only orphans for the next run.
import { inParallel } from '../../async/semaphore.js';
import { together } from '../../async/together.js';
import { hasCode } from '../../errors.js';
import { removeFiles } from '../../fragments/fragment-writer.js';
import { concurrencyOf } from '../../storage/capabilities.js';
import { labelOf } from '../../storage/object-store.js';
import type { BaseRemoval } from '../../table/bases.js';
import { RESTORING_TAG, markOf, writeIdOf } from '../../table/file-names.js';
import type { Ref } from '../../table/refs.js';
import { noDataset } from '../../table/table.js';
import type { WriterContext } from '../../transaction/context.js';
import { writesInProgress } from '../../transaction/owned-files.js';
import { commitChange } from '../../transaction/transaction.js';
import { checkLatest } from './check-latest.js';
import { FileReferences } from './file-references.js';
import { type CandidateFile, candidatesInBases, candidatesInRoot } from './inventory.js';
import { removeVersions } from './remove-versions.js';
import { restateDeletions } from './restate-deletions.js';
import { type Cutoff, firstKeptOf, timeOf, trustedNow } from './retention.js';

export interface SweepSettings {
  /** Removes the versions that were replaced by this time, apart from the newest `keepVersions`. */
  readonly olderThan: Cutoff;
  readonly keepVersions?: number;
  readonly orphansOlderThan: Cutoff;
  readonly cleanAllBases?: boolean;
  readonly dryRun?: boolean;
  /** Runs beside the first listing. If it rejects, nothing is removed. */
  readonly check?: () => Promise<unknown>;
  readonly signal?: AbortSignal;
}

/** A version that was old enough for a cleanup to remove, and the tags and branches that kept it. */
export interface KeptVersion {
  /** The version's number. */
  readonly version: number;
  /** The names of the tags on the version. */
  readonly tags: string[];
  /** The names of the branches that began at the version. */
  readonly branches: string[];
}

export interface SweepResult {
  readonly versions: number[];
  readonly files: string[];
  readonly bytes: number;
  readonly uploads: number;
  readonly versionsKept: KeptVersion[];
  readonly filesKept: string[];
  readonly basesSkipped: string[];
  /** What `removeUnusedBases` may do after this sweep. */
  readonly baseRemoval: BaseRemoval;
}

/**
 * The most writes in one fence. A fence stays in every later manifest until the next one, so it is kept
 * short.
 */
const WRITES_PER_FENCE = 64;

export async function sweep(context: WriterContext, settings: SweepSettings): Promise<SweepResult> {
  const { table } = context;
  const { signal, dryRun = false, keepVersions = 1, cleanAllBases = false } = settings;
  const references = new FileReferences(table, signal);
  const [, listed] = await together(settings.check?.(), table.manifests(signal));
  const [manifests, inRoot] = await together(
    references.readVersions(listed),
    candidatesInRoot(table.store, signal),
  );
  if (manifests.length === 0) throw noDataset(table);
  // Files must be listed after the versions are, so a second listing of the versions needs one of the files too.
  const isRelisted = manifests.at(-1)!.version !== listed.at(-1)?.version;
  const candidates = [
    ...(isRelisted ? await candidatesInRoot(table.store, signal) : inRoot),
    ...(await candidatesInBases(context, references, signal)),
  ];
  await checkLatest(context, references.latest, candidates);

  const newestFile = [...manifests, ...candidates].reduce(
    (most, { modified }) => Math.max(most, Number(modified)),
    0,
  );
  const isRelative = 'ageMs' in settings.olderThan || 'ageMs' in settings.orphansOlderThan;
  const now = await trustedNow(table, newestFile, isRelative && !dryRun);
  const [olderThan, orphanCutoff] = [timeOf(settings.olderThan, now), timeOf(settings.orphansOlderThan, now)];
  const firstKept = firstKeptOf(manifests, references.times, {
    olderThan,
    keepVersions,
    now: table.environment.now(),
  });
  const old = manifests.filter(({ version }) => version < firstKept);
  const restate = (): Promise<void> => restateDeletions(context, references.latest, firstKept, signal);
  // A full disk takes no commit until the old versions are gone, so that failure only puts it off.
  const isPutOff =
    !dryRun &&
    (await restate().then(
      () => false,
      (error: unknown) => hasCode(error, 'STORAGE') || Promise.reject(error),
    ));
  const { removed, lastRefs } = await removeVersions(table, references, old, settings);

  // After the refresh below, each listed file is either in a version that has been read, or in no version.
  const writing = writesInProgress(table.environment);
  const versions = new Set(removed.map(({ version }) => version));
  const kept = old.map(({ version }) => version).filter((version) => !versions.has(version));
  let refs = await references.refresh(kept, lastRefs);
  const isShared = ({ sharedBase }: CandidateFile): boolean => sharedBase !== undefined && !cleanAllBases;
  const expired = candidates.filter(
    (file) =>
      !file.abort && !isShared(file) && references.lastUseOf(file.name)! < Math.min(firstKept, refs.unread),
  );
  if (!dryRun) await removeCandidates(expired, signal);
  if (isPutOff) await restate();

  const isOrphan = ({ abort, name }: CandidateFile): boolean =>
    abort !== undefined || references.lastUseOf(name) === undefined;
  // Another dataset may have had its base in data/ before this one was made.
  const isForeign = ({ name }: CandidateFile): boolean => {
    const mark = markOf(name);
    return mark !== undefined && !references.owners.has(mark);
  };
  const isDue = (candidate: CandidateFile): boolean =>
    isOrphan(candidate) &&
    !isForeign(candidate) &&
    candidate.modified < orphanCutoff &&
    !writing.has(writeIdOf(candidate.name) ?? '') &&
    (refs.unread === Infinity || candidate.name.startsWith(RESTORING_TAG));
  const orphans: CandidateFile[] = [];
  const present = new Set(candidates.flatMap(({ name }) => writeIdOf(name) ?? []));
  let finishedUpTo = manifests.at(-1)!.version;
  for (const { writeIds, group } of byWrite(candidates.filter((file) => isDue(file) && !isShared(file)))) {
    if (writeIds.length > 0 && !dryRun) {
      const fence = {
        kind: 'fence',
        writeIds,
        finished: { version: finishedUpTo, except: present },
      } as const;
      const { version } = await commitChange(context, fence, { signal, message: FENCE_MESSAGE });
      if (version === finishedUpTo + 1) finishedUpTo = version;
      // One of those writes may have committed just before the fence.
      refs = await references.refresh(kept);
    }
    const due = group.filter(isDue);
    if (!dryRun) await removeCandidates(due, signal);
    for (const candidate of due) orphans.push(candidate);
    for (const id of due.length === group.length ? writeIds : []) present.delete(id);
  }

  const gone = new Set([...expired, ...orphans]);
  const files = [...gone].filter(({ abort }) => !abort);
  const isUnneeded = (candidate: CandidateFile): boolean =>
    isOrphan(candidate) || references.lastUseOf(candidate.name)! < firstKept;
  const shared = candidates.filter(isShared);
  return {
    versions: [...versions],
    files: [...removed.map(({ key }) => labelOf(table.store, key)), ...files.map(labelOfCandidate)],
    bytes: [...removed, ...files].reduce((sum, { size }) => sum + size, 0),
    uploads: gone.size - files.length,
    versionsKept: kept.map((version) => ({
      version,
      tags: namesAt(refs.tags, version),
      branches: namesAt(refs.branches, version),
    })),
    filesKept: [
      ...candidates
        .filter((candidate) => !gone.has(candidate) && isUnneeded(candidate))
        .map(labelOfCandidate),
      ...references.unusedInBases(firstKept, new Set(candidates.map(({ name }) => name))),
    ],
    basesSkipped: basesOf(shared.filter(isUnneeded)),
    baseRemoval: { expiry: orphanCutoff, except: basesOf(shared) },
  };
}

const FENCE_MESSAGE = 'Cleanup: stops the writes whose uncommitted files it removes';

/**
 * Groups orphans by the fence that must be committed before they are deleted. The first group needs no fence.
 */
function byWrite(orphans: readonly CandidateFile[]): { writeIds: string[]; group: CandidateFile[] }[] {
  const groups = [{ writeIds: [] as string[], group: [] as CandidateFile[] }];
  const groupOf = new Map<string | undefined, CandidateFile[]>([[undefined, groups[0]!.group]]);
  for (const candidate of orphans) {
    // Aborting an upload fails its write, so that needs no fence.
    const id = candidate.abort ? undefined : writeIdOf(candidate.name);
    if (!groupOf.has(id)) {
      if (groups.length === 1 || groups.at(-1)!.writeIds.length === WRITES_PER_FENCE)
        groups.push({ writeIds: [], group: [] });
      groups.at(-1)!.writeIds.push(id!);
      groupOf.set(id, groups.at(-1)!.group);
    }
    groupOf.get(id)!.push(candidate);
  }
  return groups;
}

async function removeCandidates(
  candidates: readonly CandidateFile[],
  signal: AbortSignal | undefined,
): Promise<void> {
  const uploads = candidates.flatMap(({ abort }) => abort ?? []);
  await inParallel(uploads, concurrencyOf(candidates[0]?.store ?? {}), (abort) => abort());
  await removeFiles(
    candidates.filter(({ abort }) => !abort),
    { signal },
  );
}

function basesOf(files: readonly CandidateFile[]): string[] {
  return [...new Set(files.flatMap(({ sharedBase }) => sharedBase ?? []))];
}

function namesAt(refs: readonly Ref[], version: number): string[] {
  return refs.filter((ref) => ref.branch === undefined && ref.version === version).map(({ name }) => name);
}

function labelOfCandidate({ store, key }: CandidateFile): string {
  return labelOf(store, key);
}
