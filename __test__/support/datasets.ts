import { existsSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openDataset, openWriter, write } from 'lancewright';

const scratch = mkdtempSync(join(tmpdir(), 'lancewright-test-'));
let count = 0;

afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** A path at which nothing exists. */
export const freshPath = (extension = 'lance') => join(scratch, `${count++}.${extension}`);

export async function readRows(location, options?) {
  return (await openDataset(location)).scan(options).toArray();
}

/** The path of a new dataset of these rows. */
export async function written(source, options?) {
  const path = freshPath();
  await write(path, source, options);
  return path;
}

export const roundTrip = async (source, options?) => readRows(await written(source, options));

export const schemaAt = async (path) => (await openDataset(path)).schema;

/** Every file under a folder, by its relative path. */
export function filesIn(folder: string): string[] {
  if (!existsSync(folder)) return [];
  const names = readdirSync(folder, { recursive: true }) as string[];
  return names.filter((name) => statSync(join(folder, name)).isFile()).toSorted();
}

export const range = <T>(length: number, make: (index: number) => T): T[] =>
  Array.from({ length }, (_, index) => make(index));

export const ids = (length: number, first = 0) => range(length, (index) => ({ id: first + index }));

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A promise, and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { opened, open };
}

export const byId = (rows) => rows.toSorted((a, b) => (a.id < b.id ? -1 : a.id > b.id ? 1 : 0));

/** A writer and the path of a new dataset with a fragment for each array of rows. */
export async function fragmented(fragments: object[][], options = {}) {
  const path = freshPath();
  const writer = await openWriter(path, { fsync: false, ...options });
  for (const rows of fragments) await writer.write(rows);
  return { path, writer };
}

/** Cleanup options that keep nothing for its age. */
export function everything() {
  const soon = new Date(Date.now() + 60_000);
  return { olderThan: soon, orphansOlderThan: soon };
}
