import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { freshPath } from './datasets';
import { runScript } from './node';

let library;

/** Runs a script under syscalls.c, which `env` steers. Linux only. */
export function runWatched(code: string, args, env) {
  if (!library)
    execFileSync('cc', [
      '-shared',
      '-fPIC',
      '-o',
      (library = freshPath('so')),
      join(__dirname, 'syscalls.c'),
      '-ldl',
    ]);
  return runScript(code, args, { env: { LD_PRELOAD: library, UV_USE_IO_URING: '0', ...env } });
}
