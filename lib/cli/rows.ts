// How the command shows rows. Values are spelt as an export spells them.
import { PassThrough, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { jsonText, jsonValue } from '../columns/index.js';
import type { Scan, Schema } from '../index.js';
import { printRows, escapeForTerminal } from './output.js';

/** Each row of the scan as one line of JSON. */
export async function jsonLines(scan: Scan): Promise<string[]> {
  const stream = new PassThrough();
  const [exported] = await Promise.all([text(stream), scan.toFile(stream, { format: 'ndjson' })]);
  return exported.split('\n').slice(0, -1);
}

/** Prints the result of {@link jsonLines} as a table. */
export function printJsonLines({ fields }: Schema, lines: readonly string[]): void {
  const names = fields.map(({ name }) => name);
  const cell = (value: unknown): string => (typeof value === 'string' ? value : jsonText(value, Infinity));
  const rows = lines.map((line) => jsonValue(line) as Record<string, unknown>);
  printRows(
    names,
    rows.map((row) => names.map((name) => cell(row[name]))),
  );
}

/**
 * A stream to stdout that, on a terminal, escapes control characters so that data cannot control the
 * terminal. Ending the stream leaves stdout open.
 */
export function stdoutForRows(): Writable {
  const decoder = new TextDecoder();
  const escaped = (bytes: Uint8Array): string =>
    decoder.decode(bytes, { stream: true }).replaceAll(/[^\n\t]+/g, escapeForTerminal);
  return new Writable({
    write: (bytes: Uint8Array, _, done) =>
      void process.stdout.write(process.stdout.isTTY ? escaped(bytes) : bytes, done),
  });
}
