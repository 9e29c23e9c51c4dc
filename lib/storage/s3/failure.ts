import { messageOf } from '../../errors.js';
import type { Failure } from '../cloud/bucket.js';
import { regionOf } from './client.js';

interface SdkError {
  readonly name?: string;
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
  /** Set by `bucketClientOf`. */
  readonly wasRepeated?: boolean;
}

const TRANSIENT_NAMES = new Set([
  'RequestTimeout',
  'SlowDown',
  'InternalError',
  'BadDigest',
  'IncompleteBody',
  'RequestTimeTooSkewed',
  'TimeoutError',
]);

export function statusOf(error: unknown): number | undefined {
  return (error as SdkError | undefined)?.$metadata?.httpStatusCode;
}

export function explain(error: unknown): Failure {
  const { name = 'Error', code, wasRepeated } = (error ?? {}) as SdkError;
  const [status, message, region] = [statusOf(error), messageOf(error), regionOf(error)];
  // The SDK keeps only the text of an error from another realm, as Node's are under jest.
  const isWrapped = status === undefined && message.startsWith('AWS SDK error wrapper');
  return {
    status,
    name,
    code,
    message,
    // An error with the status 200 is from a response whose body broke off or held an error.
    isTransient: isWrapped || status === 200 || status === 409 || TRANSIENT_NAMES.has(name),
    lacksCredentials: name === 'CredentialsProviderError',
    isBucketMissing: name === 'NoSuchBucket',
    wasRepeated,
    remedy: region ? [`give the client the bucket's region, ${region}`] : undefined,
  };
}
