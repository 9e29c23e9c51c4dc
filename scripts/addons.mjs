// Builds the two Rust addons into dist/binding with @napi-rs/cli.
import { existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { prepareCargo, target } from './cargo.mjs';
import { root, runNpm, runTool } from './run.mjs';

const CLI = '@napi-rs/cli';

export const CORE = { name: 'lancewright', folder: 'native/node' };
export const SQL = { name: 'lancewright-sql', folder: 'native/sql' };

/**
 * Builds an addon and, in a clone, rewrites its declarations in lib/binding/generated. Without
 * optimising, the SQL addon takes minutes instead of half an hour.
 */
export function buildAddon({ name, folder }, { optimised = true } = {}) {
  prepareCargo();
  if (!existsSync(join(target, 'napi-rs')))
    console.error(`Compiling the addon ${name}. The first time takes a while.`);
  napi([
    ...`build --platform --no-js --output-dir dist/binding --dts ${name}.d.ts`.split(' '),
    `--manifest-path=${folder}/Cargo.toml`,
    `--config-path=${folder}/napi.json`,
    ...(optimised ? ['--release'] : []),
    '--',
    '--locked',
  ]);
  const declarations = join(root, 'dist/binding', `${name}.d.ts`);
  if (existsSync(join(root, 'lib')))
    renameSync(declarations, join(root, 'lib/binding/generated', `${name}.d.ts`));
  else rmSync(declarations);
}

/** An installed package has no development dependencies, so there npm fetches the same version of the command. */
function napi(args) {
  if (existsSync(join(root, 'node_modules', CLI))) return runTool(CLI, 'napi', args);
  const version = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).devDependencies[CLI];
  runNpm(['exec', '--yes', `--package=${CLI}@${version}`, '--', 'napi', ...args]);
}
