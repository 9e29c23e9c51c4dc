import { appendFileSync, closeSync, existsSync, openSync, readSync, statSync } from 'node:fs';
import type { LanceError } from '../index.js';
import { UsageError } from './flags.js';

const FIRST_KEY = '{"file":';

/** The file in which an import lists the rows that it skips, one JSON object to a line. */
export class Rejects {
  readonly #file: number;

  /** Replaces the list of an earlier import, and no other file. */
  constructor(path: string) {
    const start = existsSync(path) && statSync(path).isFile() ? startOf(path) : '';
    if (start !== '' && start !== FIRST_KEY)
      throw new UsageError(`${path} exists, and is no list of rejected rows. Give --rejects another name.`);
    this.#file = openSync(path, 'w');
  }

  add({ file, line, row, path, code, message }: LanceError, record: unknown): void {
    const entry = {
      file: file ?? null,
      line,
      row,
      path,
      code,
      message: message.replace(/, or skip such rows with onBadRow\.$/, '.'),
      record,
    };
    appendFileSync(this.#file, `${JSON.stringify(entry, plain)}\n`);
  }

  close(): void {
    closeSync(this.#file);
  }
}

function startOf(path: string): string {
  const [file, bytes] = [openSync(path, 'r'), Buffer.alloc(FIRST_KEY.length)];
  const length = readSync(file, bytes);
  closeSync(file);
  return bytes.toString('latin1', 0, length);
}

/** A row of a file with a schema may hold what JSON lacks. */
function plain(_: string, value: unknown): unknown {
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)))
    return String(value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  return value instanceof Map || ArrayBuffer.isView(value) ? [...(value as Iterable<unknown>)] : value;
}
