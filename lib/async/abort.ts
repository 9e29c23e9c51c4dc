// Shares one listener among all users of an AbortSignal. A signal can reach many operations and requests at once, and
// Node warns of a leak from the eleventh listener on.

const callbacksBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `callback` when `signal` aborts, but not if it has aborted already. Gives a function that unsubscribes. */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (!signal) return () => {};
  const callbacks = callbacksBySignal.get(signal) ?? new Set();
  callbacksBySignal.set(signal, callbacks.add(callback));
  if (callbacks.size === 1) signal.addEventListener('abort', runCallbacks);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener('abort', runCallbacks);
  };
}

function runCallbacks(this: AbortSignal): void {
  for (const callback of callbacksBySignal.get(this)!) callback();
}
