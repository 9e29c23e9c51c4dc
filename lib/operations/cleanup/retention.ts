// Decides which versions are old enough to go, though any clock involved may be wrong.
import { TEMPORARY } from '../../table/layout.js';
import type { ListedManifest, Table } from '../../table/table.js';

/** A point in time, in epoch milliseconds, or an age that counts back from now. */
export type Cutoff = { readonly time: number } | { readonly ageMs: number };

/** Clocks that differ by less are taken to agree. S3 refuses requests from one that is further off. */
const MAX_SKEW_MS = 15 * 60_000;

export function timeOf(cutoff: Cutoff, now: number): number {
  return 'time' in cutoff ? cutoff.time : now - cutoff.ageMs;
}

/**
 * The current time by this machine's clock, or by the store's if this machine's is too far ahead.
 * `newestFile` is when a file was last stored. If that is long ago, and `mayProbe` is set, a temporary file
 * is stored to read the store's clock.
 */
export async function trustedNow(
  { store, environment }: Table,
  newestFile: number,
  mayProbe: boolean,
): Promise<number> {
  const now = environment.now();
  if (!mayProbe || now - newestFile <= MAX_SKEW_MS) return now;
  const key = `${TEMPORARY}-clock-${environment.uuid()}`;
  // A disk that is full takes no file, and must still be cleaned up.
  const probe = await store.put(key, new Uint8Array()).then(
    () => store.head(key),
    () => undefined,
  );
  await store.delete([key]);
  const storeNow = Number(probe?.modified ?? newestFile);
  return now - storeNow <= MAX_SKEW_MS ? now : storeNow;
}

/**
 * The oldest version to keep: all before it were replaced by `olderThan`, and are not among the newest
 * `keepVersions`. `committedAt` has each version's time by its writer's clock.
 */
export function firstKeptOf(
  manifests: readonly ListedManifest[],
  committedAt: ReadonlyMap<number, number>,
  { olderThan, keepVersions, now }: { olderThan: number; keepVersions: number; now: number },
): number {
  const stored = manifests.map(({ modified }) => Math.min(Number(modified), now));
  const times = manifests.map(({ version }) => committedAt.get(version)!);
  // A commit time in the future is wrong. That commit was made no later than its manifest was stored, and
  // before the next.
  for (let index = times.length - 1; index >= 0; index--)
    if (times[index]! > now) times[index] = Math.min(stored[index]!, times[index + 1] ?? now);

  let first = 0;
  for (; first < manifests.length - keepVersions; first++) {
    // A commit time before the previous version's is wrong too, and would make that version seem long
    // replaced.
    if (times[first + 1]! < times[first]!) times[first + 1] = Math.max(times[first]!, stored[first + 1]!);
    if (times[first + 1]! > olderThan) break;
  }
  return manifests[first]!.version;
}
