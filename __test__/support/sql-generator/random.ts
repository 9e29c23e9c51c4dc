import { createHash } from 'node:crypto';

/** Random choices that a seed fixes. */
export class Random {
  #bytes: Buffer;
  #used = 0;

  constructor(seed: string) {
    this.#bytes = createHash('sha512').update(seed).digest();
  }

  /** A whole number from 0 up to but not including `limit`. */
  below(limit: number): number {
    if (this.#used === this.#bytes.length)
      [this.#bytes, this.#used] = [createHash('sha512').update(this.#bytes).digest(), 0];
    return this.#bytes.readUInt32LE((this.#used += 4) - 4) % limit;
  }

  chance(percent: number): boolean {
    return this.below(100) < percent;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }

  /** Calls one of `makers`. */
  oneOf<T>(...makers: (() => T)[]): T {
    return this.pick(makers)();
  }

  /** From `least` to `most` results of `make`. */
  several<T>(least: number, most: number, make: (index: number) => T): T[] {
    return Array.from({ length: least + this.below(most - least + 1) }, (_, index) => make(index));
  }

  /** `make()` with a chance of `percent`, and otherwise no text. */
  maybe(percent: number, make: () => string): string {
    return this.chance(percent) ? make() : '';
  }
}
