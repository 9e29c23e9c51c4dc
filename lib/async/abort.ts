// One signal can reach many operations and requests at once, and Node warns of a leak from the eleventh listener on.

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `stop` when `signal` aborts, until the function that it gives is called. All share one listener. */
export function onAbort(signal: AbortSignal | undefined, stop: () => void): () => void {
  if (!signal) return () => {};
  const stops = watchers.get(signal) ?? new Set();
  watchers.set(signal, stops.add(stop));
  if (stops.size === 1) signal.addEventListener('abort', stopAll);
  return () => {
    if (stops.delete(stop) && stops.size === 0) signal.removeEventListener('abort', stopAll);
  };
}

function stopAll(this: AbortSignal): void {
  for (const stop of watchers.get(this)!) stop();
}
