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
  // It builds, and so checks the types. Clippy reuses the build's profile.
  await import('./api-report.mjs');
  run(process.execPath, ['scripts/check-rust-cycles.mjs']);
  runTool('oxlint', 'oxlint', ['--deny-warnings']);
  run(python, ['-m', 'ruff', 'check', '--quiet']);
  cargo(['clippy', '--locked', '--release', '--workspace', '--all-targets', '--', '-D', 'warnings']);
}
