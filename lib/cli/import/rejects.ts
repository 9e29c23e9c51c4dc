import { appendFileSync, closeSync, fstatSync, ftruncateSync, openSync, readSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { inVocabulary, messageOf } from '../../errors.js';
import type { LanceError } from '../../index.js';
import { schemeOf } from '../../storage/index.js';
import type { Vocabulary } from '../../wording.js';
import { UsageError } from '../flags.js';

/** The bytes with which every file of rejected rows starts. They tell such a file from a user's own. */
const START = '{"rejected":true,';

/** The file in which an import lists the rows that it skips, one JSON object to a line. */
export class RejectsFile {
  readonly #file: number;
  readonly #vocabulary: Vocabulary;
  /** Whether the file still holds the rejected rows of an earlier import. */
  #isOutdated: boolean;

  /**
   * Opens the file, and refuses a bucket's URL, an input or a file with other content. The rows that an earlier
   * import listed there stay until this import rejects a row or succeeds.
   */
  constructor(path: string, inputs: readonly string[], vocabulary: Vocabulary) {
    // These rows have been skipped, so the advice to skip them is left out.
    this.#vocabulary = (term) => (term.option === 'onBadRow' ? undefined : vocabulary(term));
    if (schemeOf(path) !== 'file')
      throw new UsageError(
        `--rejects takes a file on this machine, not a URL that starts with ${schemeOf(path)}://.`,
        {
          remedy: 'give it a path, and upload the file afterwards',
        },
      );
    try {
      this.#file = openSync(/^file:\/\//i.test(path) ? fileURLToPath(path) : path, 'a+');
    } catch (error) {
      throw new UsageError(`--rejects cannot be written: ${messageOf(error)}.`);
    }
    const stats = fstatSync(this.#file);
    const start = Buffer.alloc(START.length);
    this.#isOutdated = stats.isFile() && readSync(this.#file, start, 0, start.length, 0) > 0;
    const isInput = (input: string): boolean => statSync(input, { throwIfNoEntry: false })?.ino === stats.ino;
    if (this.#isOutdated && (String(start) !== START || inputs.some(isInput)))
      throw new UsageError(`${path} is an input, or is no list of rejected rows.`, {
        remedy: 'give --rejects another name',
      });
  }

  add(error: LanceError, record: unknown): void {
    const { file, line, row, path, code, message } = inVocabulary(error, this.#vocabulary);
    const entry = { rejected: true, file, line, row, path, code, message, record };
    this.#dropOutdated();
    appendFileSync(this.#file, `${JSON.stringify(entry, jsonReplacer)}\n`);
  }

  /** Closes the file after an import that succeeded. It is left empty if no row was rejected. */
  finish(): void {
    this.#dropOutdated();
    closeSync(this.#file);
  }

  #dropOutdated(): void {
    if (this.#isOutdated) ftruncateSync(this.#file);
    this.#isOutdated = false;
  }
}

/** Spells the values that JSON lacks, which a row of a Parquet, Avro or Arrow file may hold. */
function jsonReplacer(_: string, value: unknown): unknown {
  if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)))
    return String(value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  return value instanceof Map || ArrayBuffer.isView(value) ? [...(value as Iterable<unknown>)] : value;
}
