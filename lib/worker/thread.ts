// What a thread of `threadExecutor` runs.
import type { ThreadMessage } from '../parts/thread-executor.js';
import type { PartOutcome, PartEvent } from '../parts/wire.js';
import { runPart, stopped } from './run-part.js';

export = async function runInThread({ assignment, storage, port }: ThreadMessage): Promise<PartOutcome> {
  const stop = new AbortController();
  const waiting: (() => void)[] = [];
  port.on('message', (message) => (message === 'stop' ? stop.abort(stopped()) : waiting.shift()?.()));
  const tell = (event: PartEvent): Promise<void> =>
    new Promise((resolve) => {
      waiting.push(resolve);
      port.postMessage(event);
    });
  try {
    return await runPart(assignment, { signal: stop.signal, storage, tell });
  } finally {
    port.close();
  }
};
