import type { CompletedPart } from '@aws-sdk/client-s3';
import type { PartedUpload } from '../cloud/bucket.js';
import { checkReply, checkStored } from '../cloud/reply.js';
import { type BucketClient, sdk, withoutPayloadHash } from './client.js';
import { statusOf } from './failure.js';

const MAX_PARTS = 10_000;

/** Creates a multipart upload of `object`. */
export async function startMultipartUpload(
  client: BucketClient,
  object: { readonly Bucket: string; readonly Key: string },
  signal: AbortSignal,
): Promise<PartedUpload> {
  // By default the SDK gives each part a CRC32, which some services refuse unless the upload has declared it.
  const hasChecksums = (await client.config.requestChecksumCalculation()) === 'WHEN_SUPPORTED';
  const input = { ...object, ...(hasChecksums && { ChecksumAlgorithm: 'CRC32' as const }) };
  const { UploadId } = await client.send(new (sdk().CreateMultipartUploadCommand)(input), {
    abortSignal: signal,
  });
  checkReply(UploadId, 'the start of an upload');
  const upload = { ...object, UploadId };
  const Parts: CompletedPart[] = [];
  return {
    maxParts: MAX_PARTS,
    async sendPart({ index, bytes }, abortSignal) {
      const PartNumber = index + 1;
      const command = new (sdk().UploadPartCommand)({ ...upload, PartNumber, Body: bytes });
      const { ETag, ChecksumCRC32 } = await client.send(withoutPayloadHash(command), { abortSignal });
      checkStored(ETag);
      Parts[index] = { PartNumber, ETag, ChecksumCRC32 };
    },
    async complete(size, abortSignal) {
      const command = new (sdk().CompleteMultipartUploadCommand)({ ...upload, MultipartUpload: { Parts } });
      try {
        const { ETag, Key } = await client.send(command, { abortSignal });
        checkStored(ETag || Key);
      } catch (error) {
        // A 404 may mean that an earlier attempt completed the upload and its response was lost, so look for the
        // object.
        const head =
          statusOf(error) === 404 &&
          (await client.send(new (sdk().HeadObjectCommand)(object), { abortSignal }));
        if (!head || head.ContentLength !== size) throw error;
      }
    },
    async abort(abortSignal) {
      await client.send(new (sdk().AbortMultipartUploadCommand)(upload), { abortSignal });
    },
  };
}
