// Deletes objects in batches with DeleteObjects, and one by one wherever that does not work.
import { createHash, getFips } from 'node:crypto';
import type { DeleteObjectsCommand } from '@aws-sdk/client-s3';
import { inParallel } from '../../async/semaphore.js';
import { type BucketClient, sdk } from './client.js';
import { type RequestContext, request, statusOf } from './request.js';

/** The most keys that S3 takes in one request. */
const BATCH_KEYS = 1000;
/** S3 counts each key of a batch against a limit of 3,500 writes a second for a prefix. */
const PARALLEL_BATCHES = 2;
const PARALLEL_DELETES = 16;

/** The answers of a service that lacks DeleteObjects, wants another checksum, or allows only single deletes. */
const REFUSALS = new Set([400, 403, 404, 405, 411, 501]);

/** Matches a key that may not arrive unchanged in XML, where it could then name another object. */
const UNSAFE_IN_XML = /[\p{Cc}\p{Cs}\u2028\uFFFE\uFFFF]|^\s|\s$/u;

/** Makes the function that deletes objects under `prefix`. After a batch is refused, it sends no more batches. */
export function deleter(
  client: BucketClient,
  { Bucket, prefix }: { readonly Bucket: string; readonly prefix: string },
): (keys: readonly string[], contextOf: (key: string) => RequestContext) => Promise<void> {
  let takesBatches = true;

  /** Gives the keys that the service reports as deleted. A response with the status 200 can leave out any. */
  async function deleteBatch(keys: readonly string[], context: RequestContext): Promise<string[]> {
    const input = { Bucket, Delete: { Objects: keys.map((key) => ({ Key: prefix + key })) } };
    const response = await request(context, (options) =>
      client
        .send(withContentMd5(new (sdk().DeleteObjectsCommand)(input)), options)
        .catch((error: unknown) => {
          if (!REFUSALS.has(statusOf(error) ?? 0)) throw error;
          takesBatches = false;
        }),
    );
    return (response?.Deleted ?? []).flatMap(({ Key }) => Key?.slice(prefix.length) ?? []);
  }

  return async (keys, contextOf) => {
    const safe = keys.filter((key) => !UNSAFE_IN_XML.test(prefix + key));
    const batches = Array.from({ length: Math.ceil(safe.length / BATCH_KEYS) }, (_, index) =>
      safe.slice(index * BATCH_KEYS, (index + 1) * BATCH_KEYS),
    );
    const reported = await inParallel(batches, PARALLEL_BATCHES, async (batch) =>
      takesBatches && batch.length > 1 ? deleteBatch(batch, contextOf(batch[0]!)) : [],
    );
    // A key that failed in its batch gets a request of its own, with the usual retries and errors.
    const deleted = new Set(reported.flat());
    const left = keys.filter((key) => !deleted.has(key));
    await inParallel(left, PARALLEL_DELETES, (key) =>
      request(contextOf(key), (options) =>
        client.send(new (sdk().DeleteObjectCommand)({ Bucket, Key: prefix + key }), options),
      ),
    );
  };
}

/**
 * Replaces the SDK's CRC32, which many services refuse here, with the Content-MD5 that S3 has always taken. In FIPS
 * mode there is no MD5, and the CRC32 stays.
 */
function withContentMd5(command: DeleteObjectsCommand): DeleteObjectsCommand {
  if (getFips()) return command;
  command.middlewareStack.add(
    (next) => (args) => {
      const { headers, body } = args.request as { headers: Record<string, string>; body: string };
      for (const name of Object.keys(headers))
        if (/^x-amz-(sdk-)?checksum-/i.test(name)) delete headers[name];
      headers['content-md5'] = createHash('md5').update(body).digest('base64');
      return next(args);
    },
    { step: 'build', priority: 'low' },
  );
  return command;
}
