import type { Bucket, Part, PartedUpload } from '../cloud/bucket.js';
import { checkReply } from '../cloud/reply.js';
import type { GcsRequest, GcsResponse } from './client.js';
import { ResponseError, checked, membersOf } from './failure.js';

type Session = (call: Omit<GcsRequest, 'path'>, signal: AbortSignal) => Promise<GcsResponse>;

const [INCOMPLETE, CANCELLED] = [308, 499];

/**
 * A resumable upload, whose last part makes the object appear. A part that failed is sent again whole, since Cloud
 * Storage passes over the bytes that it has already.
 */
export class ResumableUpload implements PartedUpload {
  readonly maxParts = Infinity;
  readonly isSequential = true;
  readonly #bucket: Bucket;
  readonly #name: string;
  readonly #session: Session;
  #hasSentLast = false;

  constructor(bucket: Bucket, name: string, session: Session) {
    this.#bucket = bucket;
    this.#name = name;
    this.#session = session;
  }

  async sendPart({ offset, bytes, isLast }: Part, signal: AbortSignal): Promise<void> {
    const end = offset + bytes.length;
    const mayBeComplete = this.#hasSentLast;
    this.#hasSentLast = isLast;
    // The service may keep only the start of what it is sent, and then says how much it has.
    for (let start = offset; ;) {
      const headers = { 'content-range': `bytes ${start}-${end - 1}/${isLast ? end : '*'}` };
      const body = bytes.subarray(start - offset);
      const response = await this.#session({ method: 'PUT', headers, body }, signal);
      // The session may be gone because an earlier attempt completed it, and its response was lost.
      if (
        mayBeComplete &&
        response.status === 404 &&
        (await this.#bucket.head(this.#name, signal))?.size === end
      )
        return;
      if (response.status === 404 || response.status === 410) throw sessionGone(response.status);
      if (checked(response, INCOMPLETE).status !== INCOMPLETE)
        return this.#checkSize(response, isLast && end, signal);

      const kept = Number(/-(\d+)$/.exec(response.headers.range ?? '')?.[1] ?? -1) + 1;
      if (kept === end && !isLast) return;
      if (kept <= start || kept >= end) {
        const message = `the upload has ${kept} bytes after ${end} were sent`;
        throw new ResponseError({ name: 'IncompleteUpload', message, isTransient: true });
      }
      start = kept;
    }
  }

  async abort(signal: AbortSignal): Promise<void> {
    checked(await this.#session({ method: 'DELETE' }, signal), CANCELLED);
  }

  /** Removes the finished object and rejects, unless it has the size `expected`. That is false before the last part. */
  async #checkSize(response: GcsResponse, expected: number | false, signal: AbortSignal): Promise<void> {
    const size = Number(membersOf<{ size: string }>(response).size);
    checkReply(!Number.isNaN(size), 'a confirmation of the write');
    if (size === expected) return;
    await this.#bucket.delete(this.#name, signal);
    const message = `the service stored ${size} bytes, which is not what it was sent`;
    throw new ResponseError({ name: 'WrongSize', message });
  }
}

function sessionGone(status: number): ResponseError {
  const message = 'the service has ended the upload without storing the bytes that it was sent';
  return new ResponseError({ status, name: 'UploadEnded', message, remedy: ['write it again'] });
}
