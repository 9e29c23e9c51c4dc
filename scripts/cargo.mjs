// Runs cargo as the build does. As a command: node scripts/cargo.mjs check
import { execFileSync } from 'node:child_process';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { canRun, root, run } from './run.mjs';

export const target = resolve(root, process.env.CARGO_TARGET_DIR ?? 'target');

const remedy = 'Building lancewright needs Rust 1.95 or later and a C compiler.';

/** Sets the environment that cargo needs here, whether it is run directly or by @napi-rs/cli. */
export function prepareCargo() {
  if (!canRun('cargo')) run('cargo', ['--version'], { remedy });
  // @napi-rs/cli always names the target. Other commands reuse its dependencies only if they do too.
  const triple = (process.env.CARGO_BUILD_TARGET ??= execFileSync('rustc', ['--print', 'host-tuple'], {
    encoding: 'utf8',
  }).trim());
  // The Lance crates need a protoc.
  if (!process.env.PROTOC && !canRun('protoc')) {
    run('cargo', ['build', '--locked', '--quiet', '-p', 'lancewright-protoc']);
    const suffix = process.platform === 'win32' ? '.exe' : '';
    process.env.PROTOC = join(target, triple, 'debug', `lancewright-protoc${suffix}`);
  }
}

export function cargo(args) {
  prepareCargo();
  run('cargo', args);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) cargo(process.argv.slice(2));
