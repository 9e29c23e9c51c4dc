import { clearImmediate, clearTimeout, setImmediate, setTimeout } from 'node:timers';

const waiting = new Set<FlushTimer>();

/** Rings once after a delay, or sooner if the process has nothing else to do and would end. */
export class FlushTimer {
  readonly #ring: () => void;
  #cancel: (() => void) | undefined;
  #isImmediate = false;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  /** Only 0 brings forward one that is set already. With that, it rings once the current turn's callers have had theirs. */
  set(ms: number): void {
    if (this.#cancel && (ms > 0 || this.#isImmediate)) return;
    this.clear();
    this.#isImmediate = ms <= 0;
    if (ms <= 0) {
      const immediate = setImmediate(() => this.ring());
      this.#cancel = () => clearImmediate(immediate);
      return;
    }
    const timer = setTimeout(() => this.ring(), ms).unref();
    if (waiting.size === 0) process.on('beforeExit', ringAll);
    waiting.add(this);
    this.#cancel = () => {
      clearTimeout(timer);
      if (waiting.delete(this) && waiting.size === 0) process.off('beforeExit', ringAll);
    };
  }

  clear(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  ring(): void {
    this.clear();
    this.#ring();
  }
}

function ringAll(): void {
  for (const timer of waiting) timer.ring();
}
