// Follows rows through compactions. A rewrite's transaction lists its old and its new fragments, and those have the
// same live rows in the same order.
import { inParallel } from '../async/semaphore.js';
import { hasCode } from '../errors.js';
import { rowRange } from '../fragments/deletions.js';
import { ifFound } from '../storage/object-store.js';
import { Fragment } from '../table/generated/messages.js';
import { decode, toNumber } from '../table/messages.js';
import { type Snapshot, dataFilesKeyOf, liveRowsOf } from '../table/snapshot.js';
import type { Table } from '../table/table.js';
import { transactionOf } from '../table/transaction-file.js';
import type { DeletionFiles } from './deletion-files.js';

/** Where some of the rows that were asked for are. */
export interface FoundRows {
  readonly fragment: Fragment;
  /** Their ascending offsets in `fragment`. */
  readonly offsets: Uint32Array;
  /** For each of them, its index among the rows that were asked for. */
  readonly indexes: Uint32Array;
}

/** What became of one fragment in a rewrite. */
interface Move {
  readonly before: Fragment;
  /** The live rows of the fragments that precede it in its group. */
  readonly rowsBefore: number;
  readonly after: readonly Fragment[];
}

/** The moves since one version. History is read once, and only if a fragment has gone. */
export class RowMoves {
  /** Whether some rows could not be followed, although they may still exist. */
  hasLostTrack = false;
  readonly #table: Table;
  readonly #moves = new Map<number, Move>();
  #readVersion: number;
  #hasGap = false;

  constructor(table: Table, since: Snapshot) {
    this.#table = table;
    this.#readVersion = since.version;
  }

  /**
   * Gives a function that finds rows of an earlier fragment in `latest`. The rows that it gives may be deleted. Another
   * client's compaction may have reordered them, so the caller must compare their values.
   */
  finderFor(
    latest: Snapshot,
    deletions: DeletionFiles,
  ): (fragment: Fragment, offsets: Uint32Array) => Promise<FoundRows[]> {
    const byId = new Map(latest.fragments.map((fragment) => [toNumber(fragment.id), fragment]));
    let byFiles: Map<string, Fragment> | undefined;
    const liveIn = async (fragment: Fragment): Promise<Uint32Array> =>
      rowRange(0, toNumber(fragment.physicalRows))
        .minus(await deletions.read(latest, fragment))
        .toArray();

    const follow = async (rows: FoundRows): Promise<FoundRows[]> => {
      const id = toNumber(rows.fragment.id);
      const renumbered = (): Fragment | undefined =>
        (byFiles ??= new Map(latest.fragments.map((one) => [dataFilesKeyOf(one), one]))).get(
          dataFilesKeyOf(rows.fragment),
        );
      const same = byId.get(id) ?? renumbered();
      if (same) return [{ ...rows, fragment: same }];
      await this.#readUpTo(latest);
      const move = this.#moves.get(id);
      this.hasLostTrack ||= !move && this.#hasGap;
      const found = [];
      for (const next of move ? await moved(rows, move, liveIn) : []) found.push(...(await follow(next)));
      return found;
    };
    return (fragment, offsets) =>
      this.unlessCleanedUp(follow({ fragment, offsets, indexes: offsets.map((_, index) => index) }));
  }

  /** Gives no rows if `work` needs a file of an old version that a cleanup has removed. */
  unlessCleanedUp(work: Promise<FoundRows[]>): Promise<FoundRows[]> {
    return work.catch((error: unknown) => {
      if (!hasCode(error, 'NOT_FOUND')) throw error;
      this.hasLostTrack = true;
      return [];
    });
  }

  async #readUpTo(latest: Snapshot): Promise<void> {
    const table = this.#table;
    const versions = Array.from(
      { length: latest.version - this.#readVersion },
      (_, index) => latest.version - index,
    );
    await inParallel(versions, table.manifestsAtOnce, async (version) => {
      const snapshot =
        version === latest.version ? latest : await ifFound(table.read(version, latest.naming));
      const transaction = snapshot && (await transactionOf(table, snapshot));
      if (!transaction) return void (this.#hasGap = true);
      for (const { oldFragments, newFragments } of transaction.rewrite?.groups ?? []) {
        const [group, after] = [oldFragments, newFragments].map((list) =>
          snapshot.decoding(() => (list ?? []).map((bytes) => decode(Fragment, bytes))),
        );
        // A new fragment has a higher id than any old one, unless its writer left that to the commit.
        const areNumbered = after!.every(({ id }) => toNumber(id) > toNumber(group![0]?.id));
        this.#hasGap ||= !areNumbered;
        let rowsBefore = 0;
        for (const before of areNumbered ? group! : []) {
          this.#moves.set(toNumber(before.id), { before, rowsBefore, after: after! });
          rowsBefore += liveRowsOf(before);
        }
      }
    });
    this.#readVersion = Math.max(this.#readVersion, latest.version);
  }
}

/** Where one rewrite has put these rows. Those that had been deleted before it are left out. */
async function moved(
  { offsets, indexes }: FoundRows,
  { before, rowsBefore, after }: Move,
  liveIn: (fragment: Fragment) => Promise<Uint32Array>,
): Promise<FoundRows[]> {
  const live = await liveIn(before);
  const [ranks, kept] = [new Float64Array(offsets.length), new Uint32Array(offsets.length)];
  let count = 0;
  for (let at = 0, rank = 0; at < offsets.length; at++) {
    while (live[rank]! < offsets[at]!) rank++;
    if (live[rank] !== offsets[at]) continue;
    ranks[count] = rowsBefore + rank;
    kept[count++] = indexes[at]!;
  }

  const found = [];
  let [firstRank, end] = [0, 0];
  for (const fragment of after) {
    const [start, base] = [end, firstRank];
    firstRank += liveRowsOf(fragment);
    while (end < count && ranks[end]! < firstRank) end++;
    if (end === start) continue;
    const targets = await liveIn(fragment);
    const now = Uint32Array.from(ranks.subarray(start, end), (rank) => targets[rank - base]!);
    found.push({ fragment, offsets: now, indexes: kept.subarray(start, end) });
  }
  return found;
}
