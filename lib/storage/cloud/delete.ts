// Deletes objects in batches, and one by one wherever that does not work.
import { inParallel } from '../../async/semaphore.js';
import type { Bucket } from './bucket.js';
import { type RequestContext, request } from './request.js';

/** The clouds count each key of a batch against their limits on the writes in a second. */
const PARALLEL_BATCHES = 2;
const PARALLEL_DELETES = 16;

/** The answers of a service that lacks bulk deletes, wants another checksum, or allows only single deletes. */
const REFUSALS = new Set([400, 401, 403, 404, 405, 409, 411, 501]);

/** Makes the function that deletes objects of `bucket`. After a batch is refused, it sends no more batches. */
export function deleter(
  bucket: Bucket,
): (names: readonly string[], contextOf: (name: string) => RequestContext) => Promise<void> {
  const { maxDeletes } = bucket;
  let takesBatches = true;

  async function deleteBatch(names: string[], signal: AbortSignal): Promise<string[]> {
    try {
      return await bucket.deleteMany(names, signal);
    } catch (error) {
      if (!REFUSALS.has(bucket.explain(error).status ?? 0)) throw error;
      takesBatches = false;
      return names;
    }
  }

  async function deleteOne(name: string, signal: AbortSignal): Promise<void> {
    try {
      await bucket.delete(name, signal);
    } catch (error) {
      const { status, isBucketMissing } = bucket.explain(error);
      if (status !== 404 || isBucketMissing) throw error;
    }
  }

  return async (names, contextOf) => {
    const batches = Array.from({ length: Math.ceil(names.length / maxDeletes) }, (_, index) =>
      names.slice(index * maxDeletes, (index + 1) * maxDeletes),
    );
    const left = await inParallel(batches, PARALLEL_BATCHES, async (batch) =>
      takesBatches && batch.length > 1
        ? request(contextOf(batch[0]!), (stop) => deleteBatch(batch, stop))
        : batch,
    );
    // A key that failed in its batch gets a request of its own, with the usual retries and errors.
    await inParallel(left.flat(), PARALLEL_DELETES, (name) =>
      request(contextOf(name), (stop) => deleteOne(name, stop)),
    );
  };
}
