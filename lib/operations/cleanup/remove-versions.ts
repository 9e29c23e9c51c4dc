import { inParallel } from '../../async/semaphore.js';
import { together } from '../../async/together.js';
import type { ListedManifest, Table } from '../../table/table.js';
import { removeVersionHint } from '../../table/version-hint.js';
import type { FileReferences, Refs } from './file-references.js';

/** This many manifests are removed before the tags are read again, or as many as can be read at once if that is more. */
const MIN_VERSIONS_PER_STEP = 32;

/**
 * Removes the manifests among `old` that no tag or branch holds, and gives them. `lastRefs` was read after the last
 * removal.
 */
export async function removeVersions(
  { store, manifestsAtOnce }: Table,
  references: FileReferences,
  old: readonly ListedManifest[],
  { dryRun, signal }: { readonly dryRun?: boolean; readonly signal?: AbortSignal },
): Promise<{ removed: ListedManifest[]; lastRefs: Refs }> {
  const readRefs = async (): Promise<Refs> => {
    const read = await references.readRefs();
    // A branch that cannot be read stops the cleanup before it has removed anything.
    await references.pinBranches(read.branches);
    return read;
  };
  const removeHint = (): Promise<void> => removeVersionHint(store);
  let [refs] = await together(readRefs(), dryRun || old.length === 0 ? undefined : removeHint());
  const notHeld = (some: readonly ListedManifest[]): ListedManifest[] => {
    const ofMain = [...refs.tags, ...refs.branches].filter(({ branch }) => branch === undefined);
    const held = new Set(ofMain.map(({ version }) => version));
    return some.filter(({ version }) => !held.has(version));
  };
  if (dryRun) return { removed: notHeld(old), lastRefs: refs };

  const removed = [];
  const perStep = Math.max(MIN_VERSIONS_PER_STEP, manifestsAtOnce);
  for (let first = 0; first < old.length; first += perStep) {
    signal?.throwIfAborted();
    const step = notHeld(old.slice(first, first + perStep));
    if (step.length === 0) continue;
    const [copies] = await together(
      inParallel(step, manifestsAtOnce, (manifest) => references.bytesOf(manifest)),
      first === 0 ? undefined : removeHint(),
    );
    await store.delete(step.map(({ key }) => key));
    // A tagger writes its tag and then checks the manifest, so either it sees this removal or this read sees
    // its tag.
    refs = await readRefs();
    const gone = notHeld(step);
    for (const [index, manifest] of step.entries())
      if (!gone.includes(manifest) && copies[index]) await store.create(manifest.key, copies[index]);
    removed.push(...gone);
  }
  return { removed, lastRefs: refs };
}
