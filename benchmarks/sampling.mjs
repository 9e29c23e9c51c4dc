// Times contenders. They take turns, so that a machine whose speed drifts slows them all alike.
import Benchmark from 'benchmark';
import { quantile } from './quantile.mjs';

/** A turn has as many samples as start within half a second. */
const TURN = { minSamples: 1, maxTime: 0.5, minTime: 1e-9, delay: 0.02 };

/** Slow contenders get fewer turns. A comparison may take longer than one contender alone. */
const [LEAST_TURNS, MOST_TURNS] = [3, 8];
const [SECONDS_ALONE, SECONDS_COMPARED] = [8, 40];

const WATCHED_KINDS = new Set(['rows', 'arrow', 'scan', 'import', 'upsert', 'compact']);
const STALL_RUNS = 5;

/** For each session: its time, its own figures and its stalls. Each is left with one write. */
export async function sampleInTurns(sessions) {
  for (const session of sessions) {
    await session.write();
    session.clear();
  }
  const taken = sessions.map(() => ({ times: [], reports: [] }));
  const deadline = performance.now() + (sessions.length > 1 ? SECONDS_COMPARED : SECONDS_ALONE) * 1000;
  for (let turn = 0; turn < LEAST_TURNS || (turn < MOST_TURNS && performance.now() < deadline); turn++)
    for (const [index, session] of sessions.entries()) await takeTurn(session, taken[index]);

  const results = [];
  for (const [index, session] of sessions.entries())
    results.push({ ...summaryOf(taken[index]), ...(await stallsOf(session)) });
  return results;
}

async function takeTurn({ write, clear }, { times, reports }) {
  const benchmark = new Benchmark({
    ...TURN,
    defer: true,
    fn: (deferred) =>
      void write().then(({ figures }) => (figures && reports.push(figures), deferred.resolve())),
    onCycle: clear,
  });
  await new Promise((resolve) => benchmark.on('complete', resolve).run());
  times.push(...benchmark.stats.sample);
}

function summaryOf({ times, reports }) {
  const medianOf = (name) =>
    quantile(
      reports.map((report) => report[name]),
      0.5,
    );
  return {
    figures: Object.fromEntries(Object.keys(reports[0] ?? {}).map((name) => [name, medianOf(name)])),
    ...summaryOfTimes(times),
  };
}

/** The median, and half the interquartile range as a share of it. */
export function summaryOfTimes(times) {
  const seconds = quantile(times, 0.5);
  return { seconds, spread: (quantile(times, 0.75) - quantile(times, 0.25)) / 2 / seconds };
}

async function stallsOf({ spec, write, clear }) {
  const stalls = [];
  while (stalls.length < (WATCHED_KINDS.has(spec.kind) ? STALL_RUNS : 1)) {
    clear();
    stalls.push((await write({ watchesLoop: true })).stall ?? NaN);
  }
  return { stall: quantile(stalls, 0.5), worstStall: Math.max(...stalls) };
}
