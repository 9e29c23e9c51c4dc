// Runs one request to a cloud with a deadline and retries, and converts its failure to a LanceError.
import { clearTimeout, setTimeout } from 'node:timers';
import { onAbort } from '../../async/abort.js';
import { exponential, retry } from '../../async/retry.js';
import { LanceError } from '../../errors.js';
import { notApplied, notFound } from '../object-store.js';
import type { Bucket, Failure } from './bucket.js';
import { UnexpectedReply } from './reply.js';

export interface RequestContext {
  readonly bucket: Pick<Bucket, 'explain'>;
  /** The verb for what the request does to `file`, such as `'read'`. Messages show it. */
  readonly action: string;
  readonly file: string;
  readonly signal?: AbortSignal;
  /** The size of the request's body or response, which lengthens its deadline. */
  readonly bytes?: number;
  readonly attempts?: number;
}

const ATTEMPTS = 6;
const FIRST_PAUSE_MS = 50;
const DEADLINE_MS = 30_000;

/** The slowest rate of transfer that a deadline allows for. */
const MIN_BYTES_PER_MS = 50;

const TIMED_OUT: Failure = { name: 'TimeoutError', message: 'the request timed out', isTransient: true };

/** Node's codes for a connection that failed, as opposed to a file of credentials that could not be read. */
const NETWORK_CODE = /^(E(?!RR_|NOENT|ISDIR|NAMETOOLONG)[A-Z_]+|HPE_\w+|ERR_STREAM_PREMATURE_CLOSE)$/;

/** Failures that show that the request never left this machine. */
const UNSENT = /\b(ECONNREFUSED|ENOTFOUND|EAI_AGAIN)\b/;

/**
 * Calls `send` until it succeeds, fails for good or runs out of attempts. `send` must read the whole response, so
 * that the deadline covers the body and the connection is freed.
 */
export async function request<T>(
  context: RequestContext,
  send: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const { bucket, signal, bytes = 0, attempts = ATTEMPTS } = context;
  const explain = (error: unknown): Failure =>
    error === TIMED_OUT || error instanceof UnexpectedReply ? (error as Failure) : bucket.explain(error);
  const policy = {
    attempts,
    when: (error: unknown) =>
      !signal?.aborted && !(error instanceof LanceError) && isTransient(explain(error)),
    pauseMs: exponential(FIRST_PAUSE_MS),
    signal,
  };
  try {
    return await retry(policy, () => withDeadline(DEADLINE_MS + bytes / MIN_BYTES_PER_MS, signal, send));
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof LanceError ? error : toLanceError(context, explain(error));
  }
}

/** The HTTP status of the response that made {@link request} reject with `error`. */
export function statusOfRejection(error: unknown): number | undefined {
  return error instanceof LanceError ? (error.cause as { status?: number } | undefined)?.status : undefined;
}

/**
 * Stops `send` after `ms` or when `signal` aborts. It rejects without waiting for `send`, because no SDK heeds a
 * signal while it fetches credentials.
 */
async function withDeadline<T>(
  ms: number,
  signal: AbortSignal | undefined,
  send: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const stop = new AbortController();
  let abandon!: () => void;
  const abandoned = new Promise<never>((_, reject) => {
    abandon = () => {
      reject(TIMED_OUT);
      stop.abort();
    };
  });
  const deadline = setTimeout(abandon, ms).unref();
  const unwatch = onAbort(signal, abandon);
  try {
    return await Promise.race([abandoned, send(stop.signal)]);
  } finally {
    clearTimeout(deadline);
    unwatch();
  }
}

function isTransient({ status, code = '', isTransient: isKnown }: Failure): boolean {
  if (isKnown) return true;
  if (status === undefined) return NETWORK_CODE.test(code);
  return (status >= 500 && status !== 501) || status === 408 || status === 429;
}

/**
 * Whether the request is certain to have had no effect. After a server error or a timeout it may have had one, and
 * 409 can mean that a write of the key is still under way.
 */
function isRefused({ status, code, message, lacksCredentials, wasRepeated }: Failure): boolean {
  if (wasRepeated) return false;
  if (status === undefined) return lacksCredentials === true || UNSENT.test(`${code} ${message}`);
  return status === 501 || (status >= 300 && status < 500 && status !== 408 && status !== 409);
}

function toLanceError({ action, file }: RequestContext, failure: Failure): LanceError {
  const { status, name, code, isBucketMissing, lacksCredentials } = failure;
  const message = withoutSecrets(failure.message);
  // An SDK's error can carry the key id and the signed request, so only this much of one is kept.
  const cause = Object.assign(new Error(message), { name, code, status });
  if (action === 'read' && status === 404 && !isBucketMissing) return notFound(file, cause);

  const heading = status === undefined ? undefined : `${name} (HTTP ${status})`;
  const answer = [heading, message].filter(Boolean).join(': ') || (code ?? name);
  const remedy = failure.remedy ?? [
    ...(status === 401 || status === 403 ? ['check the credentials, and what the bucket allows them'] : []),
    ...(lacksCredentials ? ['check the credentials'] : []),
    ...(isBucketMissing ? ["check the bucket's name"] : []),
  ];
  const error = new LanceError(
    status === 501 ? 'UNSUPPORTED' : 'STORAGE',
    `Cannot ${action} ${file}: ${answer.replace(/\.$/, '')}.`,
    { file, cause, remedy },
  );
  return isRefused(failure) ? notApplied(error) : error;
}

/**
 * The first line of a message, without the query of a URL, which may be a signature, and without JSON, which may be
 * a key that was given in place of its file's name.
 */
function withoutSecrets(message: string): string {
  return message
    .split('\n')[0]!
    .replaceAll(/\?[\w-]+=\S*/g, '')
    .replace(/\{.*/, '…')
    .trim();
}
