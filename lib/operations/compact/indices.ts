// Keeps the rows that a compaction moves in their indices.
//
// A segment holds row addresses, so the copies' fragment ids are reserved before it is built. It then lands in the
// same version as the copies.
import { fragmentOf } from '../../fragments/fragment-writer.js';
import { type Segment, rowsOf } from '../../indices/coverage.js';
import type { MaintainedIndex } from '../../indices/definition.js';
import { inIdOrder } from '../../indices/tiers.js';
import type { Fragment } from '../../table/generated/messages.js';
import { type Snapshot, bytesOfFiles } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import type { RewriteGroup } from '../../transaction/operation.js';
import { commitChange } from '../../transaction/transaction.js';
import type { SegmentPlan } from '../indices/build.js';
import type { CompactionTask } from './plan.js';

/** The part of a commit's request that reservations follow, and move on. */
interface Request {
  expectedVersion?: number;
  readonly signal?: AbortSignal;
}

/** Gives out fragment ids that it has reserved in the table. */
export class IdReserver {
  readonly #context: WriterContext;
  readonly #request: Request;
  #next = 0;
  #end = 0;

  constructor(context: WriterContext, request: Request) {
    this.#context = context;
    this.#request = request;
  }

  /** Reserves ids before the copying begins, so that the rows which are appended meanwhile stay behind the copies. */
  async reserveFor(tasks: readonly CompactionTask[]): Promise<void> {
    const { maxRows, maxBytes } = this.#context.settings;
    const likelyFiles = ({ fragments }: CompactionTask): number =>
      Math.ceil(
        rowsOf(fragments) / maxRows + fragments.reduce((sum, one) => sum + bytesOfFiles(one), 0) / maxBytes,
      );
    if (tasks.length > 0) await this.#reserve(tasks.reduce((sum, task) => sum + likelyFiles(task) + 1, 0));
  }

  /** Gives the first of `count` consecutive ids. */
  async take(count: number): Promise<number> {
    if (this.#next + count > this.#end) await this.#reserve(count);
    return (this.#next += count) - count;
  }

  async #reserve(count: number): Promise<void> {
    const { expectedVersion, signal } = this.#request;
    const operation = { kind: 'reserveFragments', count } as const;
    const { parent, version } = await commitChange(this.#context, operation, { expectedVersion, signal });
    if (expectedVersion !== undefined) this.#request.expectedVersion = version;
    [this.#next, this.#end] = [parent!.nextFragmentId, parent!.nextFragmentId + count];
  }
}

/**
 * A segment for each index that covers any of the rewritten fragments. Beside the copies it takes what is left of the
 * segments that covered those, so that no index keeps the old rows. In the background it does so only if that is little work.
 */
export function planSegments(
  snapshot: Snapshot,
  indices: readonly MaintainedIndex[],
  groups: readonly RewriteGroup[],
  isBackground: boolean,
): SegmentPlan[] {
  const rewritten = new Set(groups.flatMap(({ fragments }) => fragments));
  const copies = groups.flatMap(({ files, firstId }) =>
    files.map((file, index) => ({ ...fragmentOf(file, snapshot.bases), id: firstId! + index })),
  );
  return indices.flatMap(({ name, chain, definition, segments, stale }) => {
    const leftOf = ({ fragments }: Segment): Fragment[] => fragments.filter((one) => !rewritten.has(one));
    const touched = segments.filter(
      (segment) => stale.includes(segment) || leftOf(segment).length < segment.fragments.length,
    );
    const taken = touched.filter(
      (segment) => !isBackground || stale.includes(segment) || rowsOf(leftOf(segment)) <= rowsOf(copies),
    );
    const fragments = inIdOrder([...taken.flatMap(leftOf), ...copies]);
    return touched.length > 0 && groups.length > 0
      ? [{ name, chain, definition, follows: definition, fragments }]
      : [];
  });
}
