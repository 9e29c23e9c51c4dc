import { createHash, getFips } from 'node:crypto';
import type { DeleteObjectsCommand } from '@aws-sdk/client-s3';
import { type BucketClient, sdk } from './client.js';

/** Matches a key that may not arrive unchanged in XML, where it could then name another object. */
const UNSAFE_IN_XML = /[\p{Cc}\p{Cs}\u2028\uFFFE\uFFFF]|^\s|\s$/u;

/** Sends one DeleteObjects, and gives the keys that it does not report as deleted. Even a 200 can leave out any. */
export async function deleteObjects(
  client: BucketClient,
  Bucket: string,
  keys: readonly string[],
  abortSignal: AbortSignal,
): Promise<string[]> {
  const Objects = keys.flatMap((Key) => (UNSAFE_IN_XML.test(Key) ? [] : { Key }));
  if (Objects.length === 0) return [...keys];
  const command = withContentMd5(new (sdk().DeleteObjectsCommand)({ Bucket, Delete: { Objects } }));
  const { Deleted = [] } = await client.send(command, { abortSignal });
  const deleted = new Set(Deleted.map(({ Key }) => Key));
  return keys.filter((key) => !deleted.has(key));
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
