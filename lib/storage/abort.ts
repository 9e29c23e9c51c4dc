// One operation's signal reaches many requests at once, and Node warns of a leak from the eleventh listener on.

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `stop` when `signal` aborts, until the function that it gives is called. All share one listener. */
export function onAbort(signal: AbortSignal | undefined, stop: () => void): () => void {
  if (!signal) return () => {};
  const stops = watchers.get(signal) ?? watch(signal);
  stops.add(stop);
  return () => void stops.delete(stop);
}

function watch(signal: AbortSignal): Set<() => void> {
  const stops = new Set<() => void>();
  watchers.set(signal, stops);
  signal.addEventListener('abort', () => stops.forEach((stop) => stop()), { once: true });
  return stops;
}
