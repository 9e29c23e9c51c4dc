import { STATUS_CODES } from 'node:http';
import { messageOf } from '../../errors.js';
import { parseJson } from '../../json.js';
import type { Failure } from '../cloud/bucket.js';
import { CredentialsError, type GcsResponse } from './client.js';

/** A response that is not the one that its request needs. */
export class ResponseError extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

/** Gives `response` if it is a success or has one of the `expected` statuses, and otherwise throws. */
export function checked(response: GcsResponse, ...expected: number[]): GcsResponse {
  const { status, body } = response;
  if ((status >= 200 && status < 300) || expected.includes(status)) return response;
  const message = messageIn(body);
  const isBucketMissing = status === 404 && /bucket does not exist/i.test(message);
  throw new ResponseError({ status, name: STATUS_CODES[status] ?? 'Error', message, isBucketMissing });
}

/** The members of a response's JSON. A body that is no JSON object has none. */
export function membersOf<Value>({ body }: GcsResponse): Partial<Value> {
  try {
    return Object(parseJson(body.toString())) as Partial<Value>;
  } catch {
    return {};
  }
}

/** The error for a 404 to a request that names no object. Only some servers say that the bucket is missing. */
export function noSuchBucket(bucket: string): ResponseError {
  const message = `The bucket ${bucket} does not exist`;
  return new ResponseError({ status: 404, name: 'Not Found', message, isBucketMissing: true });
}

export function explain(error: unknown): Failure {
  if (error instanceof ResponseError) return error.failure;
  const lacksCredentials = error instanceof CredentialsError;
  const cause = lacksCredentials ? error.cause : error;
  const {
    name = 'Error',
    code,
    status = 0,
  } = (cause ?? {}) as { name?: string; code?: unknown; status?: number };
  // The error of a parser quotes the text around the fault, which here is a key.
  const message = /\bJSON\b/.test(messageOf(cause)) ? 'their file is not valid JSON' : messageOf(cause);
  return {
    name,
    code: typeof code === 'string' ? code : undefined,
    message: lacksCredentials ? `Google's SDK could not get credentials: ${message}` : messageOf(cause),
    lacksCredentials,
    isTransient: status >= 500,
  };
}

/** An error's body is JSON, except that of a download, which is plain text. */
function messageIn(body: Buffer): string {
  const text = body.toString('utf8', 0, 4096);
  try {
    return String((parseJson(text) as { error: { message?: string } }).error.message ?? '');
  } catch {
    return text.startsWith('<') ? '' : text;
  }
}
