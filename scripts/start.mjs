// npm start runs the example. npm start -- <file> <dataset> [options] imports a file.
import { join } from 'node:path';
import { root } from './run.mjs';

await import('./build.mjs');
if (process.argv.length === 2) {
  await import('../examples/real-data.mjs');
} else {
  // npm runs scripts in the package's folder, but paths are meant from where it was called.
  process.chdir(process.env.INIT_CWD ?? '.');
  process.argv.splice(1, 1, join(root, 'dist/cli/main.js'), 'import');
  await import('../dist/cli/main.js');
}
