// Compiles the two Rust addons, and puts them where the package loads them from.
import { copyFileSync, existsSync, renameSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { cargo, target } from './cargo.mjs';
import { root } from './run.mjs';

export const CORE = { name: 'lancewright', crate: 'lancewright-node' };
export const SQL = { name: 'lancewright-sql', crate: 'lancewright-sql' };

/** Gives the library's path. Without optimising, the SQL addon takes minutes instead of half an hour. */
export function compile({ name, crate }, { optimised = true } = {}) {
  const stem = crate.replace('-', '_');
  const file = { darwin: `lib${stem}.dylib`, win32: `${stem}.dll` }[process.platform] ?? `lib${stem}.so`;
  const library = join(target, optimised ? 'release' : 'debug', file);
  if (!existsSync(library)) console.error(`Compiling the addon ${name}. The first time takes a while.`);
  // Node loads a library, which cannot have its own copy of musl.
  if (isMusl()) process.env.RUSTFLAGS ??= '-C target-feature=-crt-static';
  cargo(['build', '--locked', ...(optimised ? ['--release'] : []), '-p', crate]);
  return library;
}

/** Needs the compiled TypeScript. A process that has the old file loaded keeps it. */
export function install({ name }, library) {
  const { binaryName } = createRequire(import.meta.url)('../dist/binding/platform.js');
  const path = join(root, 'dist/binding', binaryName(name));
  copyFileSync(library, `${path}.new`);
  renameSync(`${path}.new`, path);
}

function isMusl() {
  return process.platform === 'linux' && !process.report.getReport().header.glibcVersionRuntime;
}
