// When a busy appender pauses for another Lance client. The clock is virtual, and the rivals follow a script.
import { setImmediate } from 'node:timers/promises';
import { CommitPacer } from '../../dist/appender/pacing.js';

const COMMIT_MS = 100;
const idOf = (rival) => `0000000${rival}-0000-4000-8000-000000000000`;

/**
 * Commits without a rest for 30 seconds, and gives the pauses as `[start, end]`. A rival's transaction file exists
 * during its `spans`, and its commit is the latest version from `landsAt` until the next one.
 */
async function pausesFor(...rivals) {
  let [now, lastOwn] = [0, 0];
  const latest = () => {
    const rival = rivals.findLastIndex(({ landsAt }) => lastOwn <= landsAt && landsAt <= now);
    return { isOurs: rival < 0, commitId: idOf(rival) };
  };
  const table = {
    environment: { monotonic: () => now, sleep: async (ms) => void (now += ms) },
    latest: async () => latest(),
    store: {
      async *list() {
        // The name begins with the version that the attempt has read.
        for (const [rival, { spans }] of rivals.entries())
          for (const [from, to] of spans)
            if (from <= now && now < to) yield { key: `_transactions/${from}-${idOf(rival)}.txn` };
      },
    },
  };
  const [pacer, pauses] = [new CommitPacer(table), []];
  while (now < 30_000) {
    const before = now;
    await pacer.pause(new AbortController().signal);
    if (now > before) pauses.push([before, now]);
    const start = now;
    now += COMMIT_MS;
    const parent = latest();
    lastOwn = now;
    pacer.committed(start, parent);
    await setImmediate();
  }
  return pauses;
}

test.each([
  ['one listing', 1050],
  ['several listings', 1450],
])('a lost attempt that shows in %s starts a pause, which the rival ends', async (_, lostAt) => {
  const spans = [[950, lostAt]];
  expect(await pausesFor({ spans, landsAt: 2000 })).toEqual([[lostAt + 50, 2000]]);
});

test('the pause outlasts the wait of a rival whose first attempts went unseen', async () => {
  expect(await pausesFor({ spans: [[950, 1050]], landsAt: 7000 })).toEqual([[1100, 7000]]);
});

test("one rival's commit does not end the pause for another", async () => {
  const [quick, slow] = [1500, 5000].map((landsAt) => ({ spans: [[950, 1050]], landsAt }));
  expect(await pausesFor(quick, slow)).toEqual([[1100, 5000]]);
  expect(await pausesFor({ spans: [], landsAt: 1500 }, slow)).toEqual([[1100, 5000]]);
});

test('a rival that never comes back costs one pause', async () => {
  expect(await pausesFor({ spans: [[950, 1050]] })).toEqual([[1100, 1100 + 64 * COMMIT_MS]]);
});

test("the pause ends soon if one of our commits hides the rival's", async () => {
  const spans = [
    [950, 1050],
    [1500, Infinity],
  ];
  expect(await pausesFor({ spans })).toEqual([[1100, 3150]]);
});

test.each([
  ['at once', { spans: [[950, 1300]], landsAt: 1050 }],
  ['later, though we never saw it as the latest', { spans: [[950, 5000]] }],
])("a rival's commit that is cleaned up %s starts no pause", async (_, script) => {
  expect(await pausesFor(script)).toEqual([]);
});
