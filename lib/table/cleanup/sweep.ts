// Removes old versions, and then the files that no remaining version uses.
//
// Manifests go first, the oldest first, so that a crash leaves only orphans for the next run.
import { rmdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { diskOf } from '../../storage/local.js';
import { ifFound, labelOf } from '../../storage/object-store.js';
import { inParallel } from '../../storage/slots.js';
import { MAX_RACING_MS, inTurn } from '../commit.js';
import { inProgress } from '../file-names.js';
import type { OpenTable } from '../open.js';
import type { Ref } from '../refs.js';
import { type ListedManifest, PARALLEL_READS, type Table, noDataset } from '../table.js';
import { TRANSACTIONS } from '../transactions.js';
import { removeVersionHint } from '../version-hint.js';
import { type Item, inventoryOf } from './inventory.js';
import { Survey } from './survey.js';

export interface SweepSettings {
  /** In epoch milliseconds, as is the next. */
  readonly olderThan: number;
  readonly orphansOlderThan: number;
  /** Also keeps the version that was the latest at `olderThan`, which a reader may have opened then. */
  readonly keepsCurrent?: boolean;
  readonly dryRun?: boolean;
  readonly signal?: AbortSignal;
}

export interface Swept {
  readonly versions: number[];
  readonly files: string[];
  readonly bytes: number;
  readonly uploads: number;
}

/** A tag that holds a version while it is restored. It has the time of its making after this. */
export const RESTORING_TAG = 'lancewright-restoring-';
/** Manifests that are removed between two looks at the tags. */
const CHUNK = 32;

export async function sweep({ table, places }: OpenTable, settings: SweepSettings): Promise<Swept> {
  const { signal, dryRun, orphansOlderThan } = settings;
  const survey = new Survey(table, signal);
  const manifests = await survey.readVersions();
  if (manifests.length === 0) throw noDataset(table);
  const items = await inventoryOf(places, survey, signal);
  const firstKept = firstKeptOf(table, manifests, survey, items, settings);

  const isLeftOver = ({ name }: Ref): boolean =>
    name.startsWith(RESTORING_TAG) &&
    Number.parseInt(name.slice(RESTORING_TAG.length), 10) < orphansOlderThan;
  let refs = await survey.readRefs();
  const leftOver = refs.tags.filter(isLeftOver).map(({ key }) => key);
  const held = (): Set<number> => {
    const holders = [...refs.tags.filter((tag) => !isLeftOver(tag)), ...refs.branches];
    return new Set(holders.filter(({ branch }) => branch === undefined).map(({ version }) => version));
  };
  await survey.pinBranches(refs.branches);

  const initially = held();
  const old = manifests.filter(({ version }) => version < firstKept && !initially.has(version));
  const removed = dryRun ? old : [];
  for (let first = 0; !dryRun && first < old.length; first += CHUNK) {
    signal?.throwIfAborted();
    const lookAgain = async (): Promise<Set<number>> => ((refs = await survey.readRefs()), held());
    const heldNow = await lookAgain();
    const chunk = old.slice(first, first + CHUNK).filter(({ version }) => !heldNow.has(version));
    removed.push(...(await removeVersions(table, chunk, lookAgain)));
  }

  // A file that was listed is now in a version that is read here, of a write in progress, or an orphan.
  const writing = [...inProgress];
  await inTurn(table, async () => {});
  refs = await survey.readRefs();
  const gone = new Set(removed.map(({ version }) => version));
  await survey.pin([
    ...held(),
    ...[...survey.times.keys()].filter((version) => version < firstKept && !gone.has(version)),
  ]);
  await survey.pinBranches(refs.branches);
  await survey.readVersions();

  const unused = items.filter(({ name, modified, abort }) => {
    const lastUse = abort ? undefined : survey.lastUseOf(name);
    return lastUse === undefined
      ? modified < orphansOlderThan && !writing.some((prefix) => name.startsWith(prefix))
      : lastUse < firstKept;
  });
  const files = unused.filter(({ abort }) => !abort);
  if (!dryRun) {
    if (leftOver.length > 0) await table.store.delete(leftOver, { signal });
    await removeItems(unused, signal);
  }
  return {
    versions: removed.map(({ version }) => version),
    files: [
      ...removed.map(({ key }) => labelOf(table.store, key)),
      ...files.map(({ store, key }) => labelOf(store, key)),
    ],
    bytes: [...removed, ...files].reduce((sum, { size }) => sum + size, 0),
    uploads: unused.length - files.length,
  };
}

/** From this version on all are kept, so that only a tag or a branch can leave a gap. */
function firstKeptOf(
  table: Table,
  manifests: readonly ListedManifest[],
  survey: Survey,
  items: readonly Item[],
  { olderThan, orphansOlderThan, keepsCurrent }: SweepSettings,
): number {
  const young = manifests.findIndex(({ version }) => survey.times.get(version)! >= olderThan);
  let first = manifests.at(young > 0 && keepsCurrent ? young - 1 : young)!.version;
  // A commit under way has a transaction that no version names. It may try any name after that one's.
  const since = Math.max(orphansOlderThan, table.environment.now() - 2 * MAX_RACING_MS);
  for (const { key, name, modified } of items) {
    const read = key.startsWith(TRANSACTIONS) && modified >= since ? /^\d+(?=-)/.exec(name)?.[0] : undefined;
    if (read && survey.lastUseOf(name) === undefined) first = Math.min(first, Number(read) + 1);
  }
  return first;
}

/** Gives those that are gone. One that has been tagged meanwhile is put back. */
async function removeVersions(
  { store }: Table,
  manifests: readonly ListedManifest[],
  heldVersions: () => Promise<ReadonlySet<number>>,
): Promise<ListedManifest[]> {
  const copies = await inParallel(manifests, PARALLEL_READS, ({ key }) => ifFound(store.get(key)));
  await removeVersionHint(store);
  await store.delete(manifests.map(({ key }) => key));
  const held = await heldVersions();
  for (const [index, { key, version }] of manifests.entries())
    if (held.has(version) && copies[index]) await store.create(key, copies[index]);
  return manifests.filter(({ version }) => !held.has(version));
}

async function removeItems(items: readonly Item[], signal: AbortSignal | undefined): Promise<void> {
  await inParallel(items, PARALLEL_READS, async ({ abort }) => abort?.());
  for (const store of new Set(items.map((item) => item.store))) {
    const keys = items.filter((item) => item.store === store && !item.abort).map(({ key }) => key);
    await store.delete(keys, { signal });
    const disk = diskOf(store);
    // The folders of indices and of blobs.
    const nested = keys.filter((key) => /^(_indices|data)\/.*\//.test(key));
    for (const key of disk ? nested : []) await rmdir(dirname(disk!.pathOf(key))).catch(() => {});
  }
}
