import type {
  ListMultipartUploadsCommand,
  ListMultipartUploadsCommandInput,
  ListMultipartUploadsOutput,
} from '@aws-sdk/client-s3';
import type { UnfinishedUpload } from '../capabilities.js';
import { checkReply } from '../cloud/reply.js';
import { request } from '../cloud/request.js';
import type { BucketFolder } from '../cloud/store.js';
import type { S3Bucket } from './bucket.js';
import { sdk } from './client.js';
import { statusOf } from './failure.js';

/** Lists the unfinished multipart uploads under a prefix. Gives none if the service forbids or lacks that listing. */
export async function unfinishedUploads(
  { client, name: Bucket }: S3Bucket,
  { prefixOf, contextOf }: BucketFolder,
  signal: AbortSignal | undefined,
): Promise<UnfinishedUpload[]> {
  const prefix = await prefixOf(signal);
  const abort = (Key: string, UploadId: string): Promise<unknown> =>
    request(contextOf('abort the upload of', Key.slice(prefix.length), signal), (abortSignal) =>
      client
        .send(new (sdk().AbortMultipartUploadCommand)({ Bucket, Key, UploadId }), { abortSignal })
        .catch(ignoreStatus(404)),
    );

  async function list(Prefix: string | undefined): Promise<UnfinishedUpload[]> {
    const found = [];
    for (let input: ListMultipartUploadsCommandInput | undefined = { Bucket, Prefix }; input;) {
      const command: ListMultipartUploadsCommand = new (sdk().ListMultipartUploadsCommand)(input);
      const page = await request(contextOf('list the uploads of', '', signal), (abortSignal) =>
        client
          .send(command, { abortSignal })
          .then((reply) => checkedPage(reply, command.input), ignoreStatus(403, 501)),
      );
      for (const { Key = '', UploadId, Initiated } of page?.Uploads ?? []) {
        if (Key.startsWith(prefix))
          found.push({
            key: Key.slice(prefix.length),
            started: Initiated!,
            abort: () => abort(Key, UploadId!),
          });
      }
      const markers = { KeyMarker: page?.NextKeyMarker, UploadIdMarker: page?.NextUploadIdMarker };
      input = page?.IsTruncated ? { Bucket, Prefix, ...markers } : undefined;
    }
    return found;
  }

  const found = await list(prefix || undefined);
  // MinIO finds no uploads by a folder's prefix, so an empty result is checked against those of the whole bucket.
  return found.length > 0 || prefix === '' ? found : list(undefined);
}

function checkedPage(
  page: ListMultipartUploadsOutput,
  asked: ListMultipartUploadsCommandInput,
): ListMultipartUploadsOutput {
  const { Bucket, IsTruncated, NextKeyMarker, NextUploadIdMarker } = page;
  checkReply((Bucket ?? IsTruncated) !== undefined, 'a listing');
  const isFurther = NextKeyMarker !== asked.KeyMarker || NextUploadIdMarker !== asked.UploadIdMarker;
  const leadsOn = (NextKeyMarker || NextUploadIdMarker) && isFurther;
  checkReply(!IsTruncated || leadsOn, 'a whole listing, and has no marker for the rest');
  return page;
}

function ignoreStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!statuses.includes(statusOf(error) ?? 0)) throw error;
    return undefined;
  };
}
