// Runs one request to S3 with a deadline and retries, and converts its failure to a LanceError.
import { clearTimeout, setTimeout } from 'node:timers';
import { onAbort } from '../../async/abort.js';
import { exponential, retry } from '../../async/retry.js';
import { LanceError, messageOf } from '../../errors.js';
import { notApplied, notFound } from '../object-store.js';
import { regionOf } from './client.js';

export interface RequestContext {
  /** The verb for what the request does to `file`, such as `'read'`. Messages show it. */
  readonly action: string;
  readonly file: string;
  readonly signal?: AbortSignal;
  /** The size of the request's body or response, which lengthens its deadline. */
  readonly bytes?: number;
  readonly attempts?: number;
}

interface SdkError {
  readonly name?: string;
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
}

const ATTEMPTS = 6;
const FIRST_PAUSE_MS = 50;
const DEADLINE_MS = 30_000;

/** The slowest rate of transfer that a deadline allows for. */
const MIN_BYTES_PER_MS = 50;

const TRANSIENT_NAMES = new Set([
  'RequestTimeout',
  'SlowDown',
  'InternalError',
  'BadDigest',
  'IncompleteBody',
  'RequestTimeTooSkewed',
]);

/** Failures that show that the request never left this machine. */
const UNSENT = /\b(ECONNREFUSED|ENOTFOUND|EAI_AGAIN)\b/;

/**
 * Calls `send` until it succeeds, fails for good or runs out of attempts. `send` must read the whole response, so
 * that the deadline covers the body and the connection is freed.
 */
export async function request<T>(
  context: RequestContext,
  send: (options: { abortSignal: AbortSignal }) => Promise<T>,
): Promise<T> {
  const { signal, bytes = 0, attempts = ATTEMPTS } = context;
  const policy = {
    attempts,
    when: (error: unknown) => !signal?.aborted && isTransient(error),
    pauseMs: exponential(FIRST_PAUSE_MS),
    signal,
  };
  return retry(policy, async () => {
    signal?.throwIfAborted();
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const deadline = setTimeout(abort, DEADLINE_MS + bytes / MIN_BYTES_PER_MS).unref();
    const unwatch = onAbort(signal, abort);
    try {
      return await send({ abortSignal: stop.signal });
    } catch (error) {
      signal?.throwIfAborted();
      if (!stop.signal.aborted) throw error;
      throw Object.assign(new Error('the request timed out'), { name: 'TimeoutError' });
    } finally {
      clearTimeout(deadline);
      unwatch();
    }
  }).catch((error: unknown) => {
    signal?.throwIfAborted();
    throw toLanceError(context, error);
  });
}

export function statusOf(error: unknown): number | undefined {
  return (error as SdkError | undefined)?.$metadata?.httpStatusCode;
}

/**
 * Whether a retry may succeed. An error with the status 200 is from a response whose body broke off or held an
 * error.
 */
function isTransient(error: unknown): boolean {
  const status = statusOf(error);
  if (status === undefined || status === 200) return status === 200 || isNetworkError(error);
  return (
    (status >= 500 && status !== 501) ||
    [408, 409, 429].includes(status) ||
    TRANSIENT_NAMES.has((error as SdkError).name ?? '')
  );
}

function isNetworkError(error: unknown): boolean {
  const { name, code = '' } = (error ?? {}) as SdkError;
  // The SDK keeps only the text of an error from another realm, as Node's are under jest.
  const isWrapped = messageOf(error).startsWith('AWS SDK error wrapper');
  return (
    isWrapped ||
    name === 'TimeoutError' ||
    /^(E(?!RR_)[A-Z_]+|HPE_\w+|ERR_STREAM_PREMATURE_CLOSE)$/.test(code)
  );
}

function toLanceError({ action, file }: RequestContext, error: unknown): LanceError {
  if (error instanceof LanceError) return error;
  const status = statusOf(error);
  const { name = 'Error', code = '' } = (error ?? {}) as SdkError;
  // S3's errors can carry the key id and the signed request, so only this much of one is kept.
  const cause = Object.assign(new Error(messageOf(error)), { name, code: code || undefined, status });
  if (action === 'read' && status === 404 && name !== 'NoSuchBucket') return notFound(file, cause);

  const answer =
    status === undefined ? messageOf(error) || code : `${name} (HTTP ${status}): ${messageOf(error)}`;
  const region = regionOf(error);
  const remedy = [
    ...(status === 403 ? ['check the credentials, and what the bucket allows them'] : []),
    ...(region ? [`give the client the bucket's region, ${region}`] : []),
  ];
  const failure = new LanceError(
    status === 501 ? 'UNSUPPORTED' : 'STORAGE',
    `Cannot ${action} ${file}: ${answer.replace(/\.$/, '')}.`,
    { file, cause, remedy },
  );
  // Only a request that was certainly refused is marked as not applied. After a server error or a timeout it may have
  // taken effect, and 409 means that a write of the key is still under way.
  const isRefused =
    status === undefined
      ? UNSENT.test(`${code} ${cause.message}`)
      : status === 501 || (status >= 300 && status < 500 && status !== 408 && status !== 409);
  return isRefused ? notApplied(failure) : failure;
}
