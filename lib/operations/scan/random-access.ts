// Plans the reads whose rows do not come in the order they are stored: `take`, and shuffled scans.
import type { Batch } from '../../binding/addon.js';
import { isTypedArray } from '../../columns/values/kinds.js';
import { invalidArgument, show } from '../../errors.js';
import { type TakePlan, countLiveRows, pastTheEnd, takeRows } from '../../fragments/take.js';
import type { Shard } from '../../parts/shard.js';
import { widthOf } from '../../schema/logical-type.js';
import { type DataType, childrenOf } from '../../schema/types.js';
import type { Snapshot } from '../../table/snapshot.js';
import { caller, phrase } from '../../wording.js';
import { shuffledWindows } from './shuffle.js';

/** The offsets that `take` accepts: numbers or bigints, in an array or a typed array. */
export type Offsets = ArrayLike<number> | ArrayLike<bigint>;

const sizes = new WeakMap<Snapshot, { rows: number; rowBytes: number }>();

/** Copies the offsets for `take`. `INVALID_ARGUMENT` for one that is not that of a row. */
export function checkOffsets(given: unknown, snapshot: Snapshot): Float64Array {
  if (!Array.isArray(given) && !isTypedArray(given))
    throw invalidArgument(phrase`${caller('take')}expected an array of offsets, received ${show(given)}.`);
  const { rows } = sizeOf(snapshot);
  return Float64Array.from(given as ArrayLike<unknown>, (value) => {
    const offset = typeof value === 'bigint' ? Number(value) : value;
    if (typeof offset !== 'number' || !Number.isInteger(offset) || offset < 0)
      throw invalidArgument(
        phrase`${caller('take')}an offset is a whole number from 0, not ${show(value)}.`,
        { value },
      );
    if (offset >= rows) throw pastTheEnd(offset, rows);
    return offset;
  });
}

/** The rows of a version or a shard in shuffled order, from position `start` up to `end`, before the filter. */
export async function* shuffledRows(
  plan: TakePlan,
  seed: number,
  shard: Shard | undefined,
  [start, end]: readonly [number, number],
): AsyncGenerator<Batch> {
  const first = shard?.offset ?? 0;
  const count = Math.min(
    shard?.limit ?? Infinity,
    (await countLiveRows(plan.resolver, plan.snapshot)) - first,
  );
  const { rowBytes } = sizeOf(plan.snapshot);
  yield* takeRows(plan, shuffledWindows({ seed, first, count, rowBytes }, start, end));
}

/** A version's rows by its manifest, and the size of one: as stored or in its fixed-width part, whichever is more. */
function sizeOf(snapshot: Snapshot): { rows: number; rowBytes: number } {
  if (!sizes.has(snapshot)) {
    const { rows, deletedRows, bytes } = snapshot.stats;
    const fixed = fixedBytesOf({ kind: 'struct', fields: snapshot.schema.fields });
    sizes.set(snapshot, { rows, rowBytes: Math.max(bytes / Math.max(rows + deletedRows, 1), fixed, 1) });
  }
  return sizes.get(snapshot)!;
}

function fixedBytesOf(type: DataType): number {
  if (type.kind === 'vector') return type.size * fixedBytesOf(type.item);
  if (type.kind === 'struct')
    return childrenOf(type).reduce((sum, field) => sum + fixedBytesOf(field.type), 0);
  return widthOf(type);
}
