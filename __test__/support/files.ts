import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { memoryStore, openDataset, t, write } from 'lancewright';
import { freshPath } from './datasets';
import { root } from './node';

export const vegaFile = (name) => join(root, 'node_modules/vega-datasets/data', name);

/** The path of a new file with this content. */
export function fileOf(content, extension = 'csv') {
  const path = freshPath(extension);
  writeFileSync(path, content);
  return path;
}

/** The path of a new folder with these files. */
export function folderOf(files: Record<string, string | Uint8Array>) {
  const folder = freshPath('folder');
  mkdirSync(folder);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** The rows of a source, by way of a dataset in memory. */
export async function imported(source, options?) {
  const store = memoryStore();
  await write(store, source, options);
  return (await openDataset(store)).scan().toArray();
}

/** The same, with the bad rows as `[line, text]`. */
export async function sifted(source, options?) {
  const bad = [];
  const rows = await imported(source, { ...options, onBadRow: ({ line }, text) => bad.push([line, text]) });
  return { rows, bad };
}

export async function* inPieces(content, size: number) {
  const bytes = Buffer.from(content);
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

/** One piece for ever, after `start`. */
export async function* endless(start: string, piece: string) {
  yield start;
  for (const bytes = Buffer.from(piece.repeat(1 << 16)); ;) yield bytes;
}

/**
 * The ways out of an import's error that give options a value, each as the options to add. Those of the source and
 * the `types` of the write are mixed.
 */
export function adviceOf(error): Record<string, unknown>[] {
  const settingOf = ({ option, value }) =>
    option === 'types'
      ? [option, { [value.column]: t[/^t\.(\w+)\(\)$/.exec(value.type)[1]]() }]
      : [option, value];
  return error.wording.remedy
    .map((way) => (way.parts ?? []).filter((part) => part.value !== undefined).map(settingOf))
    .filter((settings) => settings.length > 0)
    .map(Object.fromEntries);
}
