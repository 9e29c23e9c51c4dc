import { randomUUID } from 'node:crypto';
import { ListMultipartUploadsCommand, S3Client } from '@aws-sdk/client-s3';
import { type Meddler, faultyProxy } from './proxy';
import { setting } from './pylance';

export const { config, storageOptions, bucket, name: serverName } = JSON.parse(setting('TEST_S3'));
/** A second server, with other credentials. */
export const other = JSON.parse(setting('TEST_OTHER_S3'));
export const s3 = new S3Client(config);

export const freshUrl = () => `s3://${bucket}/${randomUUID()}/data.lance`;

/** The keys of unfinished uploads under a URL. MinIO cannot list them by a folder's prefix. */
export async function openUploads(url: string) {
  const { Uploads = [] } = await s3.send(new ListMultipartUploadsCommand({ Bucket: bucket }));
  return Uploads.map(({ Key }) => Key).filter((key) => `s3://${bucket}/${key}`.startsWith(url));
}

/** An error's body as S3 and Azure word it. */
export function xmlError(status: number, code?: string) {
  const name = code ?? { 403: 'AccessDenied', 412: 'PreconditionFailed' }[status] ?? 'InternalError';
  return `<Error><Code>${name}</Code><Message>injected</Message></Error>`;
}

/** A {@link faultyProxy} before the S3 server, and a configuration that uses it. */
export async function faultyS3(meddle?: Meddler) {
  const { endpoint, requests } = await faultyProxy(config.endpoint, xmlError, meddle);
  return { s3: { ...config, endpoint }, requests };
}

afterAll(() => s3.destroy());
