// Installs programs from conda-forge under the user's cache folder.
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cache, run } from './run.mjs';

/** The path of a program of the newest such package, as of its first use. */
export function condaProgram(name, program) {
  const prefix = join(cache, name);
  if (!existsSync(join(prefix, '.installed'))) {
    rmSync(prefix, { recursive: true, force: true });
    const remedy = `${name} comes from conda-forge, through micromamba.`;
    run('micromamba', ['create', '--yes', '--quiet', '--prefix', prefix, '--channel', 'conda-forge', name], {
      remedy,
    });
    writeFileSync(join(prefix, '.installed'), '');
  }
  return join(prefix, process.platform === 'win32' ? 'Library/bin' : 'bin', program);
}
