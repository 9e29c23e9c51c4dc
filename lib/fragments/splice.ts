// Joins new values with stored rows, from two scans whose batches end at different rows.
import type { Batch } from '../binding/addon.js';
import { native } from '../binding/load.js';

/**
 * Gives a row for each physical row of a fragment: that of `values` at each of the ascending `offsets`, and else that
 * of `base`. Both must have the same types. Each batch is closed when the next is asked for.
 */
export async function* spliced(
  base: AsyncIterable<Batch> | Iterable<Batch>,
  values: AsyncGenerator<Batch>,
  offsets: Uint32Array,
): AsyncGenerator<Batch> {
  let current: Batch | undefined;
  // The rows of `current`, of `offsets` and of the fragment that have been given.
  let [used, placed, row] = [0, 0, 0];
  try {
    for await (const batch of base) {
      for (const first = row, last = row + batch.rows; row < last;) {
        while (placed < offsets.length && used === (current?.rows ?? 0))
          [current, used] = [(await values.next()).value as Batch, 0];
        const end = Math.min(last, offsets[placed + (current?.rows ?? 0) - used] ?? last);
        let count = 0;
        while ((offsets[placed + count] ?? end) < end) count++;
        const start = row;
        const parts = [batch.slice(start - first, end - start)];
        try {
          if (count > 0) {
            const positions = offsets.slice(placed, placed + count).map((offset) => offset - start);
            parts.push(current!.slice(used, count));
            parts.push(native(() => parts[0]!.splice(parts[1]!, positions)));
          }
          yield parts.at(-1)!;
        } finally {
          for (const part of parts) part.close();
        }
        [used, placed, row] = [used + count, placed + count, end];
      }
    }
  } finally {
    await values.return(undefined);
  }
}

/** Gives the columns of two scans of as many rows side by side. Each batch is closed when the next is asked for. */
export async function* zipped(
  left: AsyncIterable<Batch>,
  right: AsyncGenerator<Batch>,
): AsyncGenerator<Batch> {
  let [current, used] = [undefined as Batch | undefined, 0];
  try {
    for await (const batch of left) {
      for (let start = 0, count; start < batch.rows; [start, used] = [start + count, used + count]) {
        while (used === (current?.rows ?? 0)) [current, used] = [(await right.next()).value as Batch, 0];
        count = Math.min(batch.rows - start, current!.rows - used);
        const parts = [batch.slice(start, count), current!.slice(used, count)];
        try {
          parts.push(native(() => parts[0]!.beside(parts[1]!)));
          yield parts[2]!;
        } finally {
          for (const part of parts) part.close();
        }
      }
    }
  } finally {
    await right.return(undefined);
  }
}
