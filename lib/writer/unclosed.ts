// Notices incremental writers that will never be closed, without keeping them or the process alive.
import { LanceError } from '../errors.js';
import type { PendingWrite } from '../operations/write/pending-write.js';
import { method, phrase } from '../wording.js';

const open = new Map<PendingWrite, string>();
const collected = new FinalizationRegistry<PendingWrite>((load) => void abandon(load));

/**
 * Abandons `pending` if its `handle` is garbage-collected, or the process is about to exit, before `unwatch`
 * is called.
 */
export function watch(handle: object, load: PendingWrite, uri: string): void {
  if (open.size === 0) process.on('beforeExit', abandonAll);
  open.set(load, uri);
  collected.register(handle, load, load);
}

export function unwatch(load: PendingWrite): void {
  collected.unregister(load);
  if (open.delete(load) && open.size === 0) process.off('beforeExit', abandonAll);
}

/** Aborts the write of an incremental writer that is still open, with a process warning. */
export async function abandon(load: PendingWrite): Promise<void> {
  const uri = open.get(load);
  if (uri === undefined) return;
  unwatch(load);
  const problem = `An incremental writer for ${uri} was never closed, so its rows were not committed.`;
  const remedy = [
    phrase`call ${method('close', 'close()')} to commit them`,
    phrase`${method('abort', 'abort()')}`,
  ];
  const error = new LanceError('CLOSED', problem, { remedy });
  process.emitWarning(error.message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_UNCLOSED_WRITER' });
  await load.abort(error);
}

function abandonAll(): void {
  for (const load of open.keys()) void abandon(load);
}
