// Measures the contenders that workloads ask for.
import { s3Store } from 'lancewright';
import { SQL, buildAddon } from '../scripts/addons.mjs';
import { startS3 } from '../scripts/s3-server.mjs';
import { makeTpch } from './data.mjs';
import { sampleInTurns } from './sampling.mjs';
import { startSession } from './session.mjs';

export class Bench {
  #s3;
  #results = new Map();

  constructor(python) {
    this.python = python;
  }

  /** The time, the stalls and the bytes on disk of each contender, sampled in turns. */
  async compare(...specs) {
    const results = await this.#withSessions(specs, sampleInTurns);
    for (const [index, spec] of specs.entries())
      if (!this.#results.has(keyOf(spec))) this.#results.set(keyOf(spec), results[index]);
    return results;
  }

  /** The same for one contender, as it was first measured in this run. */
  async time(spec) {
    return this.#results.get(keyOf(spec)) ?? (await this.compare(spec))[0];
  }

  /** One write in a fresh process. */
  async once(spec, request) {
    return (await this.#withSessions([spec], async ([session]) => [await session.write(request)]))[0];
  }

  /** Starts a process for each contender, and gives their sessions once all are ready. */
  async start(specs) {
    const sessions = specs.map((spec) => startSession(spec, this.python));
    await Promise.all(sessions.map(({ ready }) => ready));
    return sessions;
  }

  /** Starts processes that stay for several comparisons. `compare` gives each a task, and samples them in turns. */
  async keepRunning(spec, count) {
    const sessions = await this.start(Array.from({ length: count }, () => spec));
    return {
      async compare(...tasks) {
        console.error(`  ${tasks.map(keyOf).join(' against ')}`);
        for (const [index, session] of sessions.entries()) {
          session.clear();
          await session.write({ task: tasks[index] });
        }
        const results = await sampleInTurns(sessions);
        sessions.forEach((session, index) => session.check(tasks[index]));
        return results;
      },
      close: () => Promise.all(sessions.map((session) => session.close())),
    };
  }

  /** Builds the SQL addon optimised, and makes TPC-H's tables. */
  async prepareSql() {
    await buildAddon(SQL);
    return makeTpch(this.python);
  }

  /** The S3 server, started on first use. */
  s3() {
    return (this.#s3 ??= startS3());
  }

  async #withSessions(specs, measure) {
    console.error(`  ${specs.map(keyOf).join(' against ')}`);
    const s3 = specs.some(({ toS3 }) => toS3) ? await this.s3() : undefined;
    const sessions = specs.map((spec) => startSession(spec, this.python, s3));
    try {
      await Promise.all(sessions.map(({ ready }) => ready));
      for (const session of sessions) session.clear();
      const results = await measure(sessions);
      return results.map((result, index) => ({ ...result, bytes: sessions[index].check() }));
    } finally {
      await Promise.all(sessions.map((session) => session.close()));
      if (s3) await emptyBucket(s3);
    }
  }
}

const keyOf = (spec) => JSON.stringify(spec);

async function emptyBucket({ bucket, config }) {
  const store = s3Store(`s3://${bucket}`, config);
  for await (const { key } of store.list('')) await store.delete([key]);
}
