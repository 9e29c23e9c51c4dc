// Notices incremental writers that will never be closed, without keeping them or the process alive.
import { LanceError } from '../errors.js';
import type { PendingWrite } from '../operations/write/pending-write.js';
import { method, phrase } from '../wording.js';

const open = new Map<PendingWrite, string>();
const collected = new FinalizationRegistry<PendingWrite>((pending) => void abandon(pending));

/**
 * Abandons `pending` if its `handle` is garbage-collected, or the process is about to exit, before `unwatch`
 * is called.
 */
export function watch(handle: object, pending: PendingWrite, uri: string): void {
  if (open.size === 0) process.on('beforeExit', abandonAll);
  open.set(pending, uri);
  collected.register(handle, pending, pending);
}

export function unwatch(pending: PendingWrite): void {
  collected.unregister(pending);
  if (open.delete(pending) && open.size === 0) process.off('beforeExit', abandonAll);
}

/** Aborts the write of an incremental writer that is still open, with a process warning. */
export async function abandon(pending: PendingWrite): Promise<void> {
  const uri = open.get(pending);
  if (uri === undefined) return;
  unwatch(pending);
  const problem = `An incremental writer for ${uri} was never closed, so its rows were not committed.`;
  const remedy = [
    phrase`call ${method('close', 'close()')} to commit them`,
    phrase`${method('abort', 'abort()')}`,
  ];
  const error = new LanceError('CLOSED', problem, { remedy });
  process.emitWarning(error.message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_UNCLOSED_WRITER' });
  await pending.abort(error);
}

function abandonAll(): void {
  for (const pending of open.keys()) void abandon(pending);
}
