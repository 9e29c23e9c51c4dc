/** Runs jobs one at a time, in the order in which they are added. A job's failure does not stop the next. */
export class SerialQueue {
  #last: Promise<unknown> = Promise.resolve();
  #length = 0;

  /** Whether no job is running or waiting. */
  get isIdle(): boolean {
    return this.#length === 0;
  }

  add<T>(job: () => Promise<T>): Promise<T> {
    this.#length++;
    const result = this.#last.then(job);
    const leave = (): void => void this.#length--;
    this.#last = result.then(leave, leave);
    return result;
  }
}
