// Gathers the files that a job needs on other machines: its module, and those that it names by relative paths.
import { readFileSync, realpathSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LanceError } from '../errors.js';
import { parseJson } from '../json.js';

export interface Bundle {
  /** Base64, by path below the files' common folder. */
  readonly files: Record<string, string>;
  /** The path there of each module that was asked for. */
  readonly entries: (string | undefined)[];
}

const MAX_BYTES = 64 << 20;
const MODULE = /\.[cm]?[jt]s$/;
/** After `from`, `import`, `require` or `new URL`. One in a comment only sends a file too many. */
const RELATIVE_PATH = /\b(?:from|import|require|URL)\s*\(?\s*(['"`])(\.\.?\/[^'"`\n]*)\1/g;

export function bundleOf(urls: readonly (string | undefined)[]): Bundle {
  const entries = urls.map((url) => url && realpathSync(fileURLToPath(url)));
  const contents = new Map<string, Buffer>();
  const paths = new Set(entries.filter((path): path is string => Boolean(path)));
  let bytes = 0;
  for (const path of paths) {
    if ((bytes += statSync(path).size) > MAX_BYTES) {
      const message = `With ${path}, the job's files exceed ${MAX_BYTES >> 20} MiB. Keep large ones on storage that the machines share.`;
      throw new LanceError('LIMIT_EXCEEDED', message, { file: path });
    }
    contents.set(path, readFileSync(path));
    if (!MODULE.test(path)) continue;
    for (const [, , name] of contents.get(path)!.toString().matchAll(RELATIVE_PATH))
      for (const found of fileNamed(name!, path)) paths.add(found);
    // Node goes by the nearest package.json to tell ESM from CommonJS. Nothing else in that is sent.
    const manifest = join(dirname(path), 'package.json');
    if (!contents.has(manifest))
      contents.set(manifest, Buffer.from(JSON.stringify({ type: moduleTypeIn(dirname(path)) })));
  }

  let root = dirname(entries[0]!);
  while ([...contents.keys()].some((path) => relative(root, path).startsWith(`..${sep}`)))
    root = dirname(root);
  const below = (path: string): string => relative(root, path).replaceAll(sep, '/');
  return {
    files: Object.fromEntries(
      [...contents].map(([path, content]) => [below(path), content.toString('base64')]),
    ),
    entries: entries.map((path) => path && below(path)),
  };
}

function fileNamed(name: string, importer: string): string[] {
  const exact = resolve(dirname(importer), name);
  if (statSync(exact, { throwIfNoEntry: false })?.isFile()) return [exact];
  try {
    return [createRequire(importer).resolve(name)];
  } catch {
    return [];
  }
}

function moduleTypeIn(folder: string): unknown {
  try {
    return (parseJson(readFileSync(join(folder, 'package.json'), 'utf8')) as { type?: unknown }).type;
  } catch {
    return folder === dirname(folder) ? undefined : moduleTypeIn(dirname(folder));
  }
}
