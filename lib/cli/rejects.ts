import { appendFileSync, closeSync, fstatSync, ftruncateSync, openSync, readSync, statSync } from 'node:fs';
import { withoutSkippingAdvice } from '../columns/value-rejection.js';
import { messageOf } from '../errors.js';
import type { LanceError } from '../index.js';
import { UsageError } from './flags.js';

/** How a list starts, and no file of a user's does. */
const START = '{"rejected":true,';

/** The file in which an import lists the rows that it skips, one JSON object to a line. */
export class Rejects {
  readonly #file: number;
  #isOutdated: boolean;

  /** Replaces the list of an earlier import once there is a new one, and replaces no other file. */
  constructor(path: string, inputs: readonly string[]) {
    try {
      this.#file = openSync(path, 'a+');
    } catch (error) {
      throw new UsageError(`--rejects cannot be written: ${messageOf(error)}.`);
    }
    const own = fstatSync(this.#file);
    const start = Buffer.alloc(START.length);
    this.#isOutdated = own.isFile() && readSync(this.#file, start, 0, start.length, 0) > 0;
    const isInput = (input: string): boolean => statSync(input, { throwIfNoEntry: false })?.ino === own.ino;
    if (this.#isOutdated && (String(start) !== START || inputs.some(isInput)))
      throw new UsageError(
        `${path} is an input, or is no list of rejected rows. Give --rejects another name.`,
      );
  }

  add({ file, line, row, path, code, message }: LanceError, record: unknown): void {
    const problem = withoutSkippingAdvice(message);
    const entry = { rejected: true, file, line, row, path, code, message: problem, record };
    this.#begin();
    appendFileSync(this.#file, `${JSON.stringify(entry, plain)}\n`);
  }

  /** After an import that succeeded. */
  finish(): void {
    this.#begin();
    closeSync(this.#file);
  }

  #begin(): void {
    if (this.#isOutdated) ftruncateSync(this.#file);
    this.#isOutdated = false;
  }
}

/** A row of a file with a schema may hold what JSON lacks. */
function plain(_: string, value: unknown): unknown {
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)))
    return String(value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  return value instanceof Map || ArrayBuffer.isView(value) ? [...(value as Iterable<unknown>)] : value;
}
