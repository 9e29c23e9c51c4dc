import type { ListMultipartUploadsCommand, ListMultipartUploadsCommandInput } from '@aws-sdk/client-s3';
import { labelOf } from '../object-store.js';
import type { UnfinishedUpload } from '../capabilities.js';
import { type BucketClient, sdk } from './client.js';
import { request, statusOf } from './request.js';

/** Lists the unfinished multipart uploads under a prefix. Gives none if the service forbids or lacks that listing. */
export async function unfinishedUploads(
  client: BucketClient,
  { Bucket, prefix, uri }: { Bucket: string; prefix: string; uri: string },
  signal: AbortSignal | undefined,
): Promise<UnfinishedUpload[]> {
  const abort = (Key: string, UploadId: string): Promise<unknown> =>
    request(
      { action: 'abort the upload of', file: labelOf({ uri }, Key.slice(prefix.length)), signal },
      (options) =>
        client
          .send(new (sdk().AbortMultipartUploadCommand)({ Bucket, Key, UploadId }), options)
          .catch(ignoreStatus(404)),
    );

  async function list(Prefix: string | undefined): Promise<UnfinishedUpload[]> {
    const found = [];
    for (let input: ListMultipartUploadsCommandInput | undefined = { Bucket, Prefix }; input;) {
      const command: ListMultipartUploadsCommand = new (sdk().ListMultipartUploadsCommand)(input);
      const page = await request({ action: 'list the uploads of', file: uri, signal }, (options) =>
        client.send(command, options).catch(ignoreStatus(403, 501)),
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

function ignoreStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!statuses.includes(statusOf(error) ?? 0)) throw error;
    return undefined;
  };
}
