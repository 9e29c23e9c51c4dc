// Finds out whether a store's `create` refuses a key that exists. Racing commits would vanish where it does not.
import { exponential, retry } from '../async/retry.js';
import { LanceError, hasCode } from '../errors.js';
import { serviceOf } from '../storage/capabilities.js';
import type { ObjectStore } from '../storage/object-store.js';
import type { Table } from '../table/table.js';

const ATTEMPTS = 5;
const FIRST_PAUSE_MS = 50;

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
  // A cleanup may have removed the file just before, so only a second success is proof.
  if (await retry(policy, async () => (await store.create(key, bytes)) && store.create(key, bytes))) {
    throw new LanceError(
      'UNSUPPORTED',
      `The store of ${store.uri} replaced an object that it was told to create only if absent (If-None-Match on S3). ` +
        'Commits could be lost there, so nothing was committed. Use a store that supports conditional writes.',
    );
  }
  probed.add(serviceOf(store));
}
