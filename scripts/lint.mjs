// Runs every linter and format check. With --fix, formats the code instead.
import { cargo } from './cargo.mjs';
import { pythonWith } from './python.mjs';
import { installPackages, run, runTool } from './run.mjs';

await installPackages();
const python = await pythonWith('__test__/requirements.txt');
const check = process.argv.includes('--fix') ? [] : ['--check'];

runTool('oxfmt', 'oxfmt', check);
run('cargo', ['fmt', ...check]);
run(python, ['-m', 'ruff', 'format', '--quiet', ...check]);

if (check.length > 0) {
  // The type checker needs the generated protobuf code, and clippy reuses the build's profile.
  await import('./build.mjs');
  runTool('oxlint', 'oxlint', ['--deny-warnings']);
  run(python, ['-m', 'ruff', 'check', '--quiet']);
  cargo(['clippy', '--locked', '--release', '--workspace', '--all-targets', '--', '-D', 'warnings']);
}
