// Installs other clients into the user's cache, apart from the package's own dependencies.
import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cache, installOnce, runNpm } from './run.mjs';

const { platformName } = createRequire(import.meta.url)('../dist/binding/platform.js');

// Their optional dependencies include a model runtime, so those are left out and the binaries named.
const PEERS = {
  lancedb: {
    '@lancedb/lancedb': '0.40.0',
    [`@lancedb/lancedb-${platformName()}`]: '0.40.0',
    'apache-arrow': '18.1.0',
  },
  duckdb: {
    '@duckdb/node-api': '2.0.0-r.1',
    [`@duckdb/node-bindings-${process.platform}-${process.arch}`]: '2.0.0-r.1',
  },
};

/** The folder in which the peer can be required. */
export async function installPeer(name) {
  const folder = join(cache, `peer-${name}`);
  await installOnce(fileURLToPath(import.meta.url), join(folder, '.installed'), () => {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies: PEERS[name] }));
    const flags = [
      '--omit=optional',
      '--ignore-scripts',
      '--no-package-lock',
      '--no-audit',
      '--loglevel=error',
    ];
    runNpm(['install', ...flags], { cwd: folder });
  });
  return folder;
}
