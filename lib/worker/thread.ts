// The entry point of a worker thread of `threadExecutor`.
import type { PartEvent, PartOutcome, ThreadMessage } from '../parts/index.js';
import { runPart, stopReason } from './run-part.js';

export = async function runInThread({ assignment, storage, port }: ThreadMessage): Promise<PartOutcome> {
  const stop = new AbortController();
  const waiting: (() => void)[] = [];
  port.on('message', (message) => (message === 'stop' ? stop.abort(stopReason()) : waiting.shift()?.()));
  const sendEvent = (event: PartEvent): Promise<void> =>
    new Promise((resolve) => {
      waiting.push(resolve);
      port.postMessage(event);
    });
  try {
    return await runPart(assignment, { signal: stop.signal, storage, sendEvent });
  } finally {
    port.close();
  }
};
