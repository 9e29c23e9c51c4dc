// One request to S3: its deadline, its retries, and its failure in our terms.
import { clearTimeout, setTimeout } from 'node:timers';
import { onAbort } from '../../async/abort.js';
import { exponential, retry } from '../../async/retry.js';
import { LanceError, messageOf } from '../../errors.js';
import { notApplied, notFound } from '../object-store.js';

export interface Request {
  /** What it does to `file`, for messages. */
  readonly action: string;
  readonly file: string;
  readonly signal?: AbortSignal;
  /** The size of its body or answer, which lengthens its deadline. */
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

/** The slowest transfer that is waited for. */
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

/** `send` makes the request and reads its whole answer, so that no connection stays taken. */
export async function request<T>(
  about: Request,
  send: (options: { abortSignal: AbortSignal }) => Promise<T>,
): Promise<T> {
  const { signal, bytes = 0, attempts = ATTEMPTS } = about;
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
    throw failureOf(about, error);
  });
}

export function statusOf(error: unknown): number | undefined {
  return (error as SdkError | undefined)?.$metadata?.httpStatusCode;
}

/** A status of 200 is that of an answer whose body then broke off, or held an error. */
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

function failureOf({ action, file }: Request, error: unknown): LanceError {
  if (error instanceof LanceError) return error;
  const status = statusOf(error);
  const { name = 'Error', code = '' } = (error ?? {}) as SdkError;
  // S3's errors can carry the key id and the signed request, so only this much of one is kept.
  const cause = Object.assign(new Error(messageOf(error)), { name, code: code || undefined, status });
  if (action === 'read' && status === 404 && name !== 'NoSuchBucket') return notFound(file, cause);

  const answer =
    status === undefined ? messageOf(error) || code : `${name} (HTTP ${status}): ${messageOf(error)}`;
  const remedy = status === 403 ? ' Check the credentials, and what the bucket allows them.' : '';
  const failure = new LanceError(
    status === 501 ? 'UNSUPPORTED' : 'STORAGE',
    `Cannot ${action} ${file}: ${answer.replace(/\.$/, '')}.${remedy}`,
    { file, cause },
  );
  // A server's error leaves open what became of the request, and 409 tells of a write that is under way.
  const isRefused =
    status === undefined
      ? UNSENT.test(`${code} ${cause.message}`)
      : status === 501 || (status >= 300 && status < 500 && status !== 408 && status !== 409);
  return isRefused ? notApplied(failure) : failure;
}
