// Installs Bun and Deno into the user's cache, from their makers' npm packages.
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cache, installOnce, runNpm } from './run.mjs';

const VERSIONS = { bun: '1.5.0', deno: '2.9.6' };

/** For each runtime, the program and the arguments that run a script. */
export async function installRuntimes() {
  const folder = join(cache, 'runtimes');
  await installOnce(fileURLToPath(import.meta.url), join(folder, '.installed'), () => {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, dependencies: VERSIONS }));
    runNpm(['install', '--ignore-scripts', '--no-package-lock', '--no-audit', '--loglevel=error'], {
      cwd: folder,
    });
  });
  // The program lies in the package for this platform, which npm has chosen among the optional dependencies.
  const programIn = (scope, path) =>
    readdirSync(join(folder, 'node_modules', scope))
      .map((name) =>
        join(folder, 'node_modules', scope, name, path + (process.platform === 'win32' ? '.exe' : '')),
      )
      .find(existsSync);
  return { Bun: [programIn('@oven', 'bin/bun')], Deno: [programIn('@deno', 'deno'), 'run', '--allow-all'] };
}
