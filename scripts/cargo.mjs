// Runs cargo with a protoc, which the Lance crates need. As a command: node scripts/cargo.mjs check
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { canRun, root, run } from './run.mjs';

export const target = resolve(root, process.env.CARGO_TARGET_DIR ?? 'target');

const remedy = 'Building lancewright needs Rust 1.95 or later and a C compiler.';

export function cargo(args) {
  if (!process.env.PROTOC && !canRun('protoc')) {
    run('cargo', ['build', '--locked', '--quiet', '-p', 'lancewright-protoc'], { remedy });
    const suffix = process.platform === 'win32' ? '.exe' : '';
    process.env.PROTOC = join(target, 'debug', `lancewright-protoc${suffix}`);
  }
  run('cargo', args, { remedy });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) cargo(process.argv.slice(2));
