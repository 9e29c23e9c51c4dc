// A proxy or a sign-in page can answer any request with a 200. Such a reply must not pass for the service's own.
import type { Failure } from './bucket.js';

/** A reply with a status of success that lacks what the service always sends. The request is tried again. */
export class UnexpectedReply extends Error implements Failure {
  override readonly name = 'UnexpectedReply';
  readonly isTransient = true;
  readonly remedy = ['check the endpoint, and any proxy before it'];
}

/** Throws {@link UnexpectedReply} unless `holds`. `expected` completes "the reply is not". */
export function checkReply(holds: unknown, expected: string): asserts holds {
  if (!holds) throw new UnexpectedReply(`the reply is not ${expected}`);
}

/** Throws {@link UnexpectedReply} unless the reply to a write has the `etag` of what was stored. */
export function checkStored(etag: string | undefined): void {
  checkReply(etag, 'a confirmation of the write');
}
