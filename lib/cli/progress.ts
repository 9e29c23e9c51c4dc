import { SingleBar } from 'cli-progress';
import type { Progress } from '../index.js';
import { formatCount } from './output.js';

const BAR_WIDTH = 24;

/** Runs `work` with a progress bar, if stderr is a terminal. Gives its result and the seconds that it took. */
export async function withProgress<T>(
  work: (onProgress: (progress: Progress) => void) => Promise<T>,
): Promise<[T, number]> {
  const startedAt = performance.now();
  // An import starts over if it has to widen a type. The rate is then measured from that restart.
  let [attemptStartedAt, last]: [number, Progress] = [startedAt, { rows: 0, bytes: 0 }];
  const bar = new SingleBar({
    stream: process.stderr,
    clearOnComplete: true,
    linewrap: true,
    gracefulExit: false,
    format: () =>
      describe(last, (performance.now() - attemptStartedAt) / 1000).slice(
        0,
        (process.stderr.columns || 80) - 1,
      ),
  });
  bar.start(1, 0);
  try {
    const result = await work((progress) => {
      if (progress.rows < last.rows) attemptStartedAt = performance.now();
      last = progress;
      bar.update(0);
    });
    return [result, (performance.now() - startedAt) / 1000];
  } finally {
    bar.stop();
  }
}

function describe({ rows, fraction }: Progress, seconds: number): string {
  if (rows === 0) return `Reading for ${duration(seconds)}`;
  const pace = `${formatCount(rows, 'row')}, ${Math.round(rows / seconds).toLocaleString('en')}/s`;
  if (!fraction) return pace;
  const bar = '█'.repeat(Math.round(fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
  return `${bar} ${Math.floor(fraction * 100)}% ${pace}, ${duration((seconds * (1 - fraction)) / fraction)} left`;
}

function duration(seconds: number): string {
  return seconds < 100 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;
}
