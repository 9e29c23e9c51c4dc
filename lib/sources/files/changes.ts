// Tells whether a source file has changed since it was listed. Its rows could then be partly old and partly new.
import { inParallel } from '../../async/semaphore.js';
import { LanceError } from '../../errors.js';
import type { ListedFile } from './listed-file.js';
import { findAgain } from './listing.js';

type FileVersion = Pick<ListedFile, 'size' | 'modified' | 'etag'>;

const PARALLEL_CHECKS = 16;

/** Rejects with `CONFLICT` if one of `files` has been changed, replaced or removed since it was listed. */
export async function checkUnchanged(files: readonly ListedFile[], signal?: AbortSignal): Promise<void> {
  await inParallel(files, PARALLEL_CHECKS, async (file) => checkSame(file, await findAgain(file, signal)));
}

/** Throws `CONFLICT` unless `now` is the version of the file that `before` describes. */
export function checkSame(before: ListedFile, now: ListedFile | undefined): void {
  if (now && isSameVersion(before, now)) return;
  throw new LanceError('CONFLICT', `${before.label} ${now ? 'changed' : 'was removed'} while it was read.`, {
    file: before.label,
    remedy: 'read it again once nothing writes to it',
  });
}

export function isSameVersion(a: FileVersion, b: FileVersion): boolean {
  if (a.size !== b.size) return false;
  // A store may quote an etag for a single object, but not in a listing.
  if (a.etag !== undefined && b.etag !== undefined)
    return a.etag.replaceAll('"', '') === b.etag.replaceAll('"', '');
  // A store may give milliseconds in a listing, but whole seconds for a single object.
  const unit = a.modified % 1000 === 0 || b.modified % 1000 === 0 ? 1000 : 1;
  return Math.floor(a.modified / unit) === Math.floor(b.modified / unit);
}
