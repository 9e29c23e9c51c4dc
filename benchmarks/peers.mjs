// Installs the other clients into the user's cache, apart from the package's own dependencies.
import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cache, installOnce, runNpm } from '../scripts/run.mjs';

const LANCEDB = '0.40.0';
const DUCKDB = '2.0.0-r.1';
const folder = join(cache, 'peers');

export const requirePeer = createRequire(join(folder, 'package.json'));

export async function installPeers() {
  const { platformName } = createRequire(import.meta.url)('../dist/binding/platform.js');
  // Their optional dependencies include a model runtime, so the binaries are named instead.
  const dependencies = {
    '@lancedb/lancedb': LANCEDB,
    [`@lancedb/lancedb-${platformName()}`]: LANCEDB,
    'apache-arrow': '18.1.0',
    '@duckdb/node-api': DUCKDB,
    [`@duckdb/node-bindings-${process.platform}-${process.arch}`]: DUCKDB,
  };
  await installOnce(fileURLToPath(import.meta.url), join(folder, '.installed'), () => {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies }));
    runNpm(['install', '--omit=optional', '--ignore-scripts', '--no-package-lock', '--loglevel=error'], {
      cwd: folder,
    });
  });
}
