import { localStore, memoryStore } from 'lancewright';
import { writerSettings } from '../../dist/ingest/options.js';
import { GuardedStore } from '../../dist/storage/guarded.js';
import { BasePathResolver } from '../../dist/table/base-path-resolver.js';
import { Table } from '../../dist/table/table.js';
import { contextOf } from '../../dist/transaction/context.js';
import { OpenWriter } from '../../dist/writer/open-writer.js';
import { collect, freshPath } from './datasets';
import type { Random } from './samples';

const [MINUTE, DAY] = [60_000, 86_400_000];
/** How long the scheduler waits for a process that is busy with native work, before it goes on without it. */
const PATIENCE_MS = 30;

/** The chance of each mishap at any one call of a store. */
export interface Mishaps {
  faults: number;
  pauses: number;
  clockJumps: number;
}

/** One dataset under a seeded scheduler, which orders the store calls of several processes and brings mishaps on them. */
export class World {
  /** The dataset's store and that of one base, as an observer sees them. */
  readonly store;
  readonly base = { ...memoryStore(), uri: 'sim://base' };
  /** Hears of each manifest as soon as it exists, and of the task that sent it. Nothing moves until it resolves. */
  onManifest = async (_key: string, _task) => {};
  #time = Date.UTC(2030, 0);
  #stepCount = 0;
  #steps: { process; resume: () => void }[] = [];
  #effect: Promise<unknown> | undefined;
  #isRunning = false;
  /** When each object was stored, by the world's clock. The real one must not steer a run. */
  #stored = new Map<string, Date>();

  constructor(
    readonly random: Random,
    readonly mishaps: Mishaps,
    readonly isDisk: boolean,
  ) {
    this.store = isDisk ? localStore(freshPath(), { fsync: false }) : memoryStore();
  }

  /** A process: its own clocks, queue of commits and view of the stores. Set its `task` before each call. */
  process(ids: Random, options = {}) {
    const process = { task: undefined, skew: 0, suspended: 0, pausedUntil: 0, downFor: 0 };
    const environment = {
      now: () => this.#time + process.skew,
      monotonic: () => this.#time - process.suspended,
      uuid: () =>
        Buffer.from(ids.bytes(16))
          .toString('hex')
          .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
      random: ids.next,
      sleep: (ms) => ((this.#time += Math.ceil(ms)), this.#turn(process)),
    };
    const [store, base] = [this.#viewOf(this.store, process), this.#viewOf(this.base, process)];
    const open = { table: new Table(store, environment), resolver: new BasePathResolver(store, () => base) };
    const contextWith = (more) => contextOf(open, writerSettings({ ...options, ...more }));
    const writerWith = (more) => new OpenWriter(contextWith(more));
    return Object.assign(process, { ...open, store, base, writer: writerWith({}), writerWith, contextWith });
  }

  /** Takes one step at a time, each once every process waits for one. `work` is what each process does. */
  async run<Process>(processes: Process[], work: (process: Process) => Promise<void>) {
    this.#isRunning = true;
    const running = new Set(processes);
    const done = Promise.all(processes.map((one) => work(one).finally(() => running.delete(one))));
    done.catch(() => {});
    const isBusy = (one) => !this.#steps.some(({ process }) => process === one);
    while (running.size > 0 || this.#steps.length > 0) {
      await this.#effect?.catch(() => {});
      const end = performance.now() + PATIENCE_MS;
      do await new Promise(setImmediate);
      while ([...running].some(isBusy) && performance.now() < end);
      const awake = this.#steps.filter(({ process }) => process.pausedUntil <= this.#stepCount);
      const step = this.random.pick(awake.length > 0 ? awake : this.#steps);
      this.#steps = this.#steps.filter((other) => other !== step);
      this.#stepCount++;
      this.#time++;
      step?.resume();
      await new Promise(setImmediate);
    }
    this.#isRunning = false;
    await done;
  }

  async #turn(process) {
    if (!this.#isRunning) return void this.#time++;
    const { random, mishaps } = this;
    if (random.next() < mishaps.clockJumps) process.skew = random.pick([0, 8 * DAY, -8 * DAY, 365 * DAY]);
    if (random.next() < mishaps.pauses) this.#pause(process);
    await new Promise<void>((resume) => this.#steps.push({ process, resume }));
  }

  /** The others go on. The process may be stopped, or its machine suspended, which its monotonic clock does not show. */
  #pause(process) {
    const length = this.random.pick([0, 11 * MINUTE, 8 * DAY]);
    process.pausedUntil = this.#stepCount + this.random.pick([40, 200, 600]);
    process.suspended += this.random.pick([0, length]);
    this.#time += length;
  }

  #fails(process) {
    if (process.downFor === 0 && this.#isRunning && this.random.next() < this.mishaps.faults)
      process.downFor = this.random.pick([1, 1, 2, 30]);
    return process.downFor > 0 && process.downFor-- > 0 && this.#isRunning;
  }

  #viewOf(inner, process) {
    const dated = (key, info) => {
      const name = `${inner.uri}/${key}`;
      if (info && !this.#stored.has(name)) this.#stored.set(name, new Date(this.#time));
      return info && { ...info, modified: this.#stored.get(name) };
    };
    const note = (key) => void this.#stored.set(`${inner.uri}/${key}`, new Date(this.#time));
    const call = async (effect, mayComeLate = false) => {
      await this.#turn(process);
      if (this.#fails(process)) {
        // The request has timed out, and is still on its way.
        const network = { pausedUntil: this.#stepCount + this.random.pick([5, 100]) };
        if (mayComeLate && this.random.below(2) === 0)
          this.#steps.push({ process: network, resume: () => (this.#effect = effect()) });
        throw new Error('injected');
      }
      const result = await (this.#effect = effect());
      await this.#turn(process);
      if (this.#fails(process)) throw new Error('injected');
      return result;
    };
    const methods = {
      uri: inner.uri,
      get: (...args) => call(() => inner.get(...args)),
      head: (key) => call(async () => dated(key, await inner.head(key))),
      put: (key, body) => call(async () => (await inner.put(key, body), note(key))),
      delete: (keys) => call(() => inner.delete(keys)),
      create: (key, bytes) => {
        const { task } = process;
        return call(async () => {
          if (!(await inner.create(key, bytes))) return false;
          note(key);
          if (key.endsWith('.manifest')) await this.onManifest(key, task);
          return true;
        }, !this.isDisk);
      },
      async *list(prefix) {
        yield* await call(async () =>
          (await collect<{ key }>(inner.list(prefix))).map((one) => dated(one.key, one)),
        );
      },
    };
    // The store in memory stands for a remote one, so it declares nothing.
    const capabilities = inner.capabilities?.files && { ...inner.capabilities, service: methods };
    return { ...new GuardedStore(methods), capabilities };
  }
}
