import { memoryStore } from 'lancewright';
import { guarded } from '../../dist/storage/guarded.js';
import { Table } from '../../dist/table/table.js';
import { collect } from './datasets';
import type { Random } from './samples';

/** One store under a seeded scheduler, which orders the calls of several processes and fails some. */
export class World {
  store = memoryStore();
  now = 0;
  #steps: (() => void)[] = [];
  #ids = 0;
  #effect: Promise<unknown> | undefined;

  constructor(
    readonly random: Random,
    readonly faultShare: number,
  ) {}

  /** A process: its own queue of commits, and its own view of the shared store. */
  process() {
    const turn = () => new Promise<void>((resolve) => this.#steps.push(resolve));
    let downFor = 0;
    const mayFail = () => {
      if (downFor === 0 && this.random.next() < this.faultShare) downFor = this.random.pick([1, 1, 2, 30]);
      if (downFor > 0 && downFor--) throw new Error('injected');
    };
    const call = async (effect) => {
      await turn();
      mayFail();
      const result = await (this.#effect = effect());
      await turn();
      mayFail();
      return result;
    };
    const { store } = this;
    const methods = ['get', 'head', 'put', 'create', 'delete'].map((name) => [
      name,
      (...args) => call(() => store[name](...args)),
    ]);
    const list = async function* (prefix) {
      // Times of change come from the real clock, which must not steer the run.
      yield* (await call(() => collect(store.list(prefix)))).map((entry) => ({
        ...entry,
        modified: new Date(0),
      }));
    };
    const sleep = async (ms) => ((this.now += ms), turn());
    const environment = {
      now: () => this.now,
      uuid: () => String(this.#ids++).padStart(32, '0'),
      random: this.random.next,
      sleep,
      queues: new Map(),
    };
    return new Table(guarded({ uri: 'sim://', ...Object.fromEntries(methods), list }), environment);
  }

  /** Takes one step at a time, each once all that is left of `actors` waits for one, or has had its chance to. */
  async run(actors: Promise<unknown>[], patience = 0) {
    let running = actors.length;
    const done = Promise.all(actors.map((actor) => actor.finally(() => running--)));
    done.catch(() => {});
    while (running > 0) {
      await new Promise(setImmediate);
      for (const end = performance.now() + patience; this.#steps.length < running && performance.now() < end;)
        await new Promise(setImmediate);
      await this.#effect?.catch(() => {});
      if (this.#steps.length > 0) this.#steps.splice(this.random.below(this.#steps.length), 1)[0]();
    }
    await done;
  }
}
