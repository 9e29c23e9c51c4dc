// Builds the two Rust addons into dist/binding with @napi-rs/cli.
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { prepareCargo, target } from './cargo.mjs';
import { root, runNpm, runTool } from './run.mjs';

const CLI = '@napi-rs/cli';

/** `minutes` is how long a first build takes on two cores. */
export const CORE = { name: 'lancewright', folder: 'native/node', minutes: { release: '8 to 12' } };
export const SQL = {
  name: 'lancewright-sql',
  folder: 'native/sql',
  minutes: { release: '25 to 45', debug: '4 to 8' },
};

/**
 * Builds an addon and, in a clone, rewrites its declarations in lib/binding/generated. `installing` is a promise
 * for the npm packages, which only the last step needs.
 */
export async function buildAddon(addon, { optimised = true, installing } = {}) {
  const { name, minutes } = addon;
  const profile = optimised ? 'release' : 'debug';
  const stamp = join(target, `${name}-${profile}.built`);
  if (!existsSync(stamp))
    console.error(
      `Compiling the addon ${name} and the Rust crates that it needs. This first build takes ${minutes[profile]} minutes ` +
        'on two cores, and less on more. Later builds reuse it.',
    );
  prepareCargo();
  await installing;
  compileAddon(addon, ['--output-dir=dist/binding', ...(optimised ? ['--release'] : [])]);
  writeFileSync(stamp, '');
  const declarations = join(root, 'dist/binding', `${name}.d.ts`);
  if (existsSync(join(root, 'lib')))
    renameSync(declarations, join(root, 'lib/binding/generated', `${name}.d.ts`));
  else rmSync(declarations);
}

/** Runs `napi build` with these further flags. It leaves the addon and its declarations in the output folder. */
export function compileAddon({ name, folder }, flags) {
  napi([
    ...`build --platform --no-js --dts ${name}.d.ts`.split(' '),
    `--manifest-path=${folder}/Cargo.toml`,
    `--config-path=${folder}/napi.json`,
    ...flags,
    '--',
    '--locked',
  ]);
}

/** An installed package has no development dependencies, so there npm fetches the same version of the command. */
function napi(args) {
  if (existsSync(join(root, 'node_modules', CLI))) return runTool(CLI, 'napi', args);
  const version = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')).devDependencies[CLI];
  runNpm(['exec', '--yes', `--package=${CLI}@${version}`, '--', 'napi', ...args]);
}
