// Creates a manifest, and finds out what became of it when the store does not say.
import { LanceError, hasCode, messageOf } from '../errors.js';
import { diskOf } from '../storage/local.js';
import { ifFound, labelOf } from '../storage/object-store.js';
import { isUnanswered, traitsOf } from '../storage/traits.js';
import type { Table } from './table.js';

/** Before each try. */
const PAUSES_MS = [0, 20, 100, 400, 1000];

const probed = new WeakSet<object>();

/**
 * Refuses a store whose `create` replaces what exists, because racing commits would vanish there.
 * `key` holds `bytes` already. Each service is asked once.
 */
export async function probe({ store, environment }: Table, key: string, bytes: Uint8Array): Promise<void> {
  const { service, isTrusted } = traitsOf(store);
  for (let attempt = 1; !isTrusted && !probed.has(service); attempt++) {
    try {
      if (await store.create(key, bytes)) {
        throw new LanceError(
          'UNSUPPORTED',
          `The store of ${store.uri} replaced an object that it was told to create only if absent (If-None-Match on S3). ` +
            'Commits could be lost there, so nothing was committed. Use a store that supports conditional writes.',
        );
      }
      probed.add(service);
    } catch (error) {
      if (hasCode(error, 'UNSUPPORTED') || attempt === PAUSES_MS.length) throw error;
      await environment.sleep(PAUSES_MS[attempt]!);
    }
  }
}

/**
 * Whether the manifest under `key` is ours. A store may fail after it has saved it, and a retry may
 * then collide with the first try, so anything but a plain success is settled by reading back.
 * Every try sends the same bytes, so it does not matter which of them takes effect.
 */
export async function publish(
  { store, environment }: Table,
  key: string,
  bytes: Uint8Array,
): Promise<boolean> {
  let failure: unknown;
  let mayStillLand = false;
  let isAbsent = false;
  let isOurs = false;
  for (const pause of PAUSES_MS) {
    if (pause > 0) await environment.sleep(pause);
    let isAnswered = false;
    try {
      if (await store.create(key, bytes)) return true;
      isAnswered = true;
    } catch (error) {
      failure = error;
      mayStillLand ||= isUnanswered(error);
    }
    try {
      const stored = await ifFound(store.get(key));
      if (stored && Buffer.compare(stored, bytes) !== 0) return false;
      isOurs = stored !== undefined;
      // On a disk, only a call that succeeds has also synced the manifest's name.
      if (isOurs && (isAnswered || !diskOf(store))) return true;
      // "Taken" with nothing to read speaks of a write that is under way, and that may be ours.
      mayStillLand ||= isAnswered;
      isAbsent = !isOurs;
    } catch (error) {
      failure ??= error;
      isAbsent = false;
    }
  }
  if (isAbsent && !mayStillLand) throw failure;

  const file = labelOf(store, key);
  const doubt = isOurs ? 'exists but may not survive a crash' : 'may or may not exist';
  throw new LanceError(
    'COMMIT_UNKNOWN',
    `The store failed during a commit, so ${file} ${doubt}. ${failure === undefined ? '' : `${messageOf(failure)} `}` +
      'Nothing was deleted. Look at the dataset before writing these rows again, or write with a checkpoint, which makes that safe.',
    { file, cause: failure },
  );
}
