// The life of a dataset on a bucket that is far away, step by step, beside pylance.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tableFromIPC } from 'apache-arrow';
import { eq, openDataset, openWriter, write } from 'lancewright';
import { root, run } from '../scripts/run.mjs';
import { MEMORY_BAR, megabytes, seconds } from './comparing.mjs';
import { arrowFile } from './data.mjs';
import { farFrom } from './delaying-proxy.mjs';
import { summaryOfTimes } from './sampling.mjs';

export const FAR_BUCKET = join(root, 'benchmarks/far_bucket.py');

const SIZES = { rows: 200_000, rowsPerFile: 2000, appends: 10, wantedId: 123_456, deletedStatus: 500 };
const [WARM_UPS, ROUNDS] = [2, 9];

/** The steps in their order. Those without a title are not reported. */
const STEPS = [
  ['write', 'bulk write'],
  ['open'],
  ['scan', 'scan'],
  ['find', 'find a row'],
  ['append', `${SIZES.appends} small appends`],
  ['upsert', 'upsert'],
  ['delete', 'delete'],
  ['compact', 'compact'],
  ['cleanup', 'cleanup'],
];

export async function* farBucket(bench) {
  const server = await bench.s3();
  const far = await farFrom(server);
  const sides = await bench.start(['far', 'pylance-far'].map((kind) => ({ kind, ...SIZES, far })));
  const samples = new Map(STEPS.map(([step]) => [step, sides.map(() => [])]));
  const urls = [];
  for (let round = -WARM_UPS; round < ROUNDS; round++) {
    const paths = sides.map(() => `s3://${far.bucket}/${randomUUID()}/far.lance`);
    urls.push(...paths);
    for (const [step] of STEPS) {
      for (const [index, side] of sides.entries()) {
        const [sent, start] = [far.requests(), performance.now()];
        const { peakRss } = await side.write({ path: paths[index], step });
        const sample = { time: (performance.now() - start) / 1000, requests: far.requests() - sent, peakRss };
        if (round >= 0) samples.get(step)[index].push(sample);
      }
    }
  }
  await Promise.all([...sides, far].map((one) => one.close()));
  const given = JSON.stringify({ ...SIZES, far: server, events: arrowFile('events') });
  run(bench.python, [FAR_BUCKET, 'check', given, ...urls]);

  for (const [step, work] of STEPS.filter(([, title]) => title)) {
    const [ours, theirs] = samples.get(step).map((taken) => ({
      ...summaryOfTimes(taken.map(({ time }) => time)),
      requests: taken.at(-1).requests,
    }));
    const figures = { ours: withRequests(ours), theirs: withRequests(theirs) };
    yield { work, peer: 'pylance', ...figures, ratio: theirs.seconds / ours.seconds, must: 1.2, goal: 2.5 };
  }
  const [ours, theirs] = samples.get('cleanup').map((taken) => taken.at(-1).peakRss);
  for (const [peer, bytes, must] of [
    ['memoryLimit + 150 MB', MEMORY_BAR, 1],
    ['pylance', theirs],
  ]) {
    const figures = { ours: megabytes(ours), theirs: megabytes(bytes) };
    yield { work: 'peak RSS', peer, ...figures, ratio: ours / bytes, must, isCost: true };
  }
}

const withRequests = (summary) => `${seconds(summary)}, ${summary.requests} requests`;

/** The contender. */
export function far({ far: { config: s3 }, input, python, ...sizes }) {
  run(python, [FAR_BUCKET, 'make', JSON.stringify({ ...sizes, input, events: arrowFile('events') })]);
  const [stored, appended, changes] = ['stored', 'appended', 'changes'].map((name) =>
    tableFromIPC(readFileSync(`${input}-${name}.arrow`)),
  );
  const batchRows = appended.numRows / sizes.appends;
  let dataset, writer;
  const steps = {
    write: (url) => write(url, stored, { s3, maxRowsPerFile: sizes.rowsPerFile }),
    open: async (url) =>
      ([dataset, writer] = [await openDataset(url, { s3 }), await openWriter(url, { s3 })]),
    scan: async () => assert.equal((await dataset.scan().toArrow()).numRows, sizes.rows),
    async find() {
      const found = await dataset.scan({ where: eq('id', sizes.wantedId) }).toArrow();
      assert.deepEqual([...found.getChild('id')], [sizes.wantedId]);
    },
    async append() {
      for (let at = 0; at < appended.numRows; at += batchRows)
        await writer.write(appended.slice(at, at + batchRows));
    },
    upsert: () => writer.write(changes, { mode: 'upsert', key: 'id' }),
    delete: () => writer.delete(eq('status', sizes.deletedStatus)),
    compact: () => writer.compact(),
    cleanup: () => writer.cleanup({ keepVersions: 1 }),
  };
  return (url, { step }) => steps[step](url);
}
