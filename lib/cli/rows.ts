// How the command shows rows. Values are spelt as an export spells them.
import { PassThrough, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { jsonText, jsonValue } from '../columns/values/json.js';
import type { Scan, Schema } from '../index.js';
import { printRows, printable } from './output.js';

export async function jsonLines(scan: Scan): Promise<string[]> {
  const stream = new PassThrough();
  const [exported] = await Promise.all([text(stream), scan.toFile(stream, { format: 'ndjson' })]);
  return exported.split('\n').slice(0, -1);
}

/** Prints what {@link jsonLines} gave as a table. */
export function printLines({ fields }: Schema, lines: readonly string[]): void {
  const names = fields.map(({ name }) => name);
  const cell = (value: unknown): string => (typeof value === 'string' ? value : jsonText(value, Infinity));
  const rows = lines.map((line) => jsonValue(line) as Record<string, unknown>);
  printRows(
    names,
    rows.map((row) => names.map((name) => cell(row[name]))),
  );
}

/** On a terminal rows are read by a person, and must not be able to control it. Ending it leaves stdout open. */
export function stdoutForRows(): Writable {
  const decoder = new TextDecoder();
  const escaped = (bytes: Uint8Array): string =>
    decoder.decode(bytes, { stream: true }).replaceAll(/[^\n\t]+/g, printable);
  return new Writable({
    write: (bytes: Uint8Array, _, done) =>
      void process.stdout.write(process.stdout.isTTY ? escaped(bytes) : bytes, done),
  });
}
