// The contenders that take events one at a time. Each run gives figures of its own besides its time.
import { openDataset, openWriter } from 'lancewright';
import { quantile } from './quantile.mjs';
import { ROWS, events } from './rows.mjs';

/** The time of one commit is the mean of so many around it, so that it bears its share of upkeep. */
const WINDOW = 100;
const WARM_UP_COMMITS = 1000;

/** Has `callers` loops append the rows, each awaiting its call. Gives the seconds that each call took. */
export async function appendAll(rows, callers, append) {
  const latencies = new Float64Array(rows.length);
  let next = 0;
  async function call() {
    for (let index; (index = next++) < rows.length;) {
      const start = performance.now();
      await append(rows[index], index);
      latencies[index] = (performance.now() - start) / 1000;
    }
  }
  await Promise.all(Array.from({ length: callers }, call));
  return latencies;
}

export function figuresOf(latencies) {
  const around = (end) => latencies.slice(end - WINDOW, end).reduce((sum, time) => sum + time, 0) / WINDOW;
  return {
    median: quantile(latencies, 0.5),
    p99: quantile(latencies, 0.99),
    first: around(WINDOW),
    last: around(latencies.length),
  };
}

async function withAppender(path, { options, s3, log }, work) {
  const writer = await openWriter(path, { ...options, schema: ROWS.events.schema, s3: s3?.config });
  const result = await work(await writer.openAppender({ log }));
  await writer.close();
  return result;
}

export const APPENDING = {
  append({ count, callers, isLogged, input, ...spec }) {
    const rows = [...events(count)];
    const settings = { ...spec, log: isLogged ? input : undefined };
    return async (path) =>
      figuresOf(
        await withAppender(path, settings, (appender) =>
          appendAll(rows, callers, (row) => appender.append(row)),
        ),
      );
  },

  /** One commit for each event. */
  async history({ count, input, ...spec }) {
    const rows = [...events(count)];
    const commitEach = (some, afterEach) => (appender) =>
      appendAll(some, 1, (row, index) => appender.append(row).then(() => afterEach?.(index)));
    await withAppender(input, spec, commitEach(rows.slice(0, WARM_UP_COMMITS)));
    return async (path) => {
      const memory = [];
      const note = (index) => (index + 1) % WARM_UP_COMMITS === 0 && memory.push(process.memoryUsage.rss());
      const figures = figuresOf(await withAppender(path, spec, commitEach(rows, note)));
      return {
        ...figures,
        earlyRss: memory[0],
        lateRss: memory.at(-1),
        fragments: (await openDataset(path)).stats().fragments,
      };
    };
  },
};
