import { clearImmediate, clearTimeout, setImmediate, setTimeout } from 'node:timers';

const waiting = new Set<FlushTimer>();

/** A timer that fires once after a delay, or sooner if the process has nothing else to do and would exit. */
export class FlushTimer {
  readonly #callback: () => void;
  #cancel: (() => void) | undefined;
  #isImmediate = false;

  constructor(callback: () => void) {
    this.#callback = callback;
  }

  /**
   * Starts the timer. One that is running already is brought forward only by a delay of 0, which fires after
   * the current turn of the event loop, so that the callers in that turn share a group.
   */
  set(ms: number): void {
    if (this.#cancel && (ms > 0 || this.#isImmediate)) return;
    this.clear();
    this.#isImmediate = ms <= 0;
    if (ms <= 0) {
      const immediate = setImmediate(() => this.fire());
      this.#cancel = () => clearImmediate(immediate);
      return;
    }
    const timer = setTimeout(() => this.fire(), ms).unref();
    if (waiting.size === 0) process.on('beforeExit', fireAll);
    waiting.add(this);
    this.#cancel = () => {
      clearTimeout(timer);
      if (waiting.delete(this) && waiting.size === 0) process.off('beforeExit', fireAll);
    };
  }

  clear(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  fire(): void {
    this.clear();
    this.#callback();
  }
}

function fireAll(): void {
  for (const timer of waiting) timer.fire();
}
