// How long one-row changes take on a far bucket, while another process's appender keeps committing.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { eq, openWriter, t } from 'lancewright';
import { root } from '../scripts/run.mjs';
import { milliseconds } from './comparing.mjs';
import { farFrom } from './delaying-proxy.mjs';
import { quantile } from './quantile.mjs';

const ROWS = 10_000;
const SAMPLES = 15;
const EVENTS_PER_SECOND = 20;

/** Each change's worst time, as a multiple of a small append's on the same bucket without a rival. */
export async function* contention(bench) {
  const far = await farFrom(await bench.s3());
  const url = `s3://${far.bucket}/${randomUUID()}/contended.lance`;
  const schema = t.schema({ id: t.int64(), by: t.string() });
  const writer = await openWriter(url, { s3: far.config, schema });
  const byPylance = async (count) => {
    const args = [
      join(root, 'benchmarks/contention.py'),
      url,
      JSON.stringify(far.storageOptions),
      String(count),
    ];
    return JSON.parse((await promisify(execFile)(bench.python, args)).stdout);
  };
  await writer.write(Array.from({ length: ROWS }, (_, id) => ({ id, by: 'load' })));
  const alone = quantile(await timesOf((index) => writer.write([{ id: ROWS + index, by: 'append' }])), 0.5);

  const rival = await startRival({ url, s3: far.config, perSecond: EVENTS_PER_SECOND, firstId: 2 * ROWS });
  const upserts = await timesOf((id) => writer.write([{ id, by: 'upsert' }], { mode: 'upsert', key: 'id' }));
  const deletes = await timesOf((index) => writer.delete(eq('id', SAMPLES + index)));
  const { times: appends, failures } = await byPylance(SAMPLES);
  const events = await rival.stop();
  const expected = { append: SAMPLES, upsert: SAMPLES, pylance: SAMPLES - failures, rival: events.rows };
  assert.deepEqual((await byPylance(0)).rows, { ...expected, load: ROWS - 2 * SAMPLES });
  await far.close();

  const summary = (times) => ({ median: quantile(times, 0.5), worst: Math.max(...times) });
  for (const [work, { median, worst }, must] of [
    ['a one-row upsert', summary(upserts), 40],
    ['a one-row delete', summary(deletes)],
    [`pylance's append${failures > 0 ? `, given up ${failures} times` : ''}`, summary(appends)],
    ["the rival's events", events],
  ]) {
    const figures = {
      ours: `${milliseconds(median)}, worst ${milliseconds(worst)}`,
      theirs: milliseconds(alone),
    };
    yield { work, peer: 'a small append, alone', ...figures, ratio: worst / alone, must, isCost: true };
  }
}

async function timesOf(work) {
  const times = [];
  for (let index = 0; index < SAMPLES; index++) {
    // The rival gets back into its stride.
    await setTimeout(300);
    const start = performance.now();
    await work(index);
    times.push((performance.now() - start) / 1000);
  }
  return times;
}

async function startRival(settings) {
  const child = spawn(process.execPath, [join(root, 'benchmarks/rival.mjs'), JSON.stringify(settings)], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  await answers.next();
  return {
    async stop() {
      child.stdin.end();
      return JSON.parse((await answers.next()).value);
    },
  };
}
