// Gathers the files that a job needs on other machines: its module, and those that it names by relative paths.
import { readFileSync, realpathSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LanceError } from '../errors.js';
import { parseJson } from '../json.js';

export interface Bundle {
  /** Each file's content in base64, by its path below the folder that holds them all. */
  readonly files: Record<string, string>;
  /** The path in `files` of each module that was passed to {@link bundleOf}, in the same order. */
  readonly entries: (string | undefined)[];
}

const MAX_BYTES = 64 << 20;
const MODULE = /\.[cm]?[jt]s$/;
/**
 * A relative path after `from`, `import`, `require` or `new URL`. A match in a comment is harmless: it only
 * sends one more file.
 */
const RELATIVE_PATH = /\b(?:from|import|require|URL)\s*\(?\s*(['"`])(\.\.?\/[^'"`\n]*)\1/g;

export function bundleOf(urls: readonly (string | undefined)[]): Bundle {
  const entries = urls.map((url) => url && realpathSync(fileURLToPath(url)));
  const contents = new Map<string, Buffer>();
  const paths = new Set(entries.filter((path): path is string => Boolean(path)));
  let bytes = 0;
  for (const path of paths) {
    if ((bytes += statSync(path).size) > MAX_BYTES) {
      const message = `With ${path}, the job's files exceed ${MAX_BYTES >> 20} MiB.`;
      throw new LanceError('LIMIT_EXCEEDED', message, {
        file: path,
        remedy: 'keep large ones on storage that the machines share',
      });
    }
    contents.set(path, readFileSync(path));
    if (!MODULE.test(path)) continue;
    for (const [, , name] of contents.get(path)!.toString().matchAll(RELATIVE_PATH))
      for (const found of resolveImport(name!, path)) paths.add(found);
    // Node tells ESM from CommonJS by `type` in the nearest package.json, so that field alone is sent.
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

/** The file that a relative import resolves to, or nothing if there is none. */
function resolveImport(name: string, importer: string): string[] {
  const exact = resolve(dirname(importer), name);
  if (statSync(exact, { throwIfNoEntry: false })?.isFile()) return [exact];
  try {
    return [createRequire(importer).resolve(name)];
  } catch {
    return [];
  }
}

/** The field `type` of the package.json in `folder`, or of the nearest one above it. */
function moduleTypeIn(folder: string): unknown {
  try {
    return (parseJson(readFileSync(join(folder, 'package.json'), 'utf8')) as { type?: unknown }).type;
  } catch {
    return folder === dirname(folder) ? undefined : moduleTypeIn(dirname(folder));
  }
}
