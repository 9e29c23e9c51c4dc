// Finds out whether a store's `create` refuses a key that exists. Racing commits would vanish where it does not.
import { exponential, retry } from '../async/retry.js';
import { LanceError, hasCode } from '../errors.js';
import { serviceOf } from '../storage/capabilities.js';
import type { ObjectStore } from '../storage/object-store.js';
import { TEMPORARY } from '../table/layout.js';
import type { Table } from '../table/table.js';

/** The pauses add up to well over a second, after which a service that limits the writes to one key takes another. */
const ATTEMPTS = 6;
const FIRST_PAUSE_MS = 100;

const probed = new WeakSet<object>();

/** Whether the store's service has yet to pass {@link probeCreate}. */
export function needsProbe(store: ObjectStore): boolean {
  return !store.capabilities?.isLocal && !probed.has(serviceOf(store));
}

/** Tries to create `key`, which holds `bytes` already. `UNSUPPORTED` if that succeeds. */
export async function probeCreate(
  { store, environment }: Table,
  key: string,
  bytes: Uint8Array,
): Promise<void> {
  const policy = {
    attempts: ATTEMPTS,
    when: (error: unknown) => !hasCode(error, 'UNSUPPORTED'),
    pauseMs: exponential(FIRST_PAUSE_MS),
    sleeper: environment,
  };
  const replaces = async (failures: number): Promise<boolean> => {
    try {
      // A cleanup may have removed the file just before, so only a second success is proof.
      return (await store.create(key, bytes)) && (await store.create(key, bytes));
    } catch (error) {
      // R2 takes one write a second to a key. Being throttled proves nothing, so an unused key is asked instead.
      const mayBeThrottled = failures === 0 && !hasCode(error, 'UNSUPPORTED');
      if (mayBeThrottled && (await checksConditions(store, `${TEMPORARY}-probe-${environment.uuid()}`)))
        return false;
      throw error;
    }
  };
  if (await retry(policy, replaces)) {
    throw new LanceError(
      'UNSUPPORTED',
      `The store of ${store.uri} replaced an object that it was told to create only if absent (If-None-Match on S3). ` +
        'Commits could be lost there, so nothing was committed.',
      { remedy: 'use a store that supports conditional writes' },
    );
  }
  probed.add(serviceOf(store));
}

/** Whether the store can show, with a write to the unused `key`, that its service checks a write's conditions. */
async function checksConditions(store: ObjectStore, key: string): Promise<boolean> {
  const check = store.capabilities?.checksConditions;
  if (!check) return false;
  if (await check(key).catch(() => false)) return true;
  await store.delete([key]).catch(() => {});
  return false;
}
