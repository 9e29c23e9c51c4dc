// Installs the package into an empty project, as its users do, and runs a job there in every way.
// It packs a tarball. With --git it installs the last commit from a git URL instead, and with --sql it then builds SQL.
// With --runtimes it also runs the job on Bun and on Deno.
// With --addon and --runtime it adds another platform's addon, and runs the jobs by that command, such as an emulator and Node.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { installPackages, root, run, runNpm, runTool } from './run.mjs';
import { installRuntimes } from './runtimes.mjs';

const { values } = parseArgs({
  options: {
    git: { type: 'boolean' },
    sql: { type: 'boolean' },
    runtimes: { type: 'boolean' },
    addon: { type: 'string' },
    runtime: { type: 'string', multiple: true, default: [process.execPath] },
  },
});
const project = mkdtempSync(join(tmpdir(), 'lancewright-package-'));
process.on('exit', () => rmSync(project, { recursive: true, force: true }));
const inProject = { cwd: project };
const [runtime, ...runtimeArgs] = values.runtime;
const node = (...args) =>
  execFileSync(runtime, [...runtimeArgs, ...args], { ...inProject, encoding: 'utf8' }).trim();

await installPackages();
cpSync(join(root, '__test__/package'), project, { recursive: true });
writeFileSync(join(project, 'package.json'), '{ "private": true }');

if (values.git) {
  runNpm(['install', '--no-audit', '--no-fund', '--allow-git=root', `git+${pathToFileURL(root)}`], inProject);
} else {
  runNpm(['pack', '--silent', '--pack-destination', project]);
  const tarball = join(
    project,
    readdirSync(project).find((name) => name.endsWith('.tgz')),
  );
  runTool('publint', 'publint', ['--strict', tarball]);
  runTool('@arethetypeswrong/cli', 'attw', ['--quiet', tarball]);
  runNpm(['install', '--engine-strict', '--ignore-scripts', '--no-audit', '--no-fund', tarball], inProject);
}

if (values.addon)
  cpSync(values.addon, join(project, 'node_modules/lancewright/dist/binding', basename(values.addon)));

const DONE = 'ok';
for (const way of ['require.cjs', 'import.mjs', 'worker.mjs']) assert.equal(node(way), DONE, way);
for (const [name, [program, ...flags]] of Object.entries(values.runtimes ? await installRuntimes() : {})) {
  const env = { ...process.env, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };
  const printed = execFileSync(program, [...flags, 'import.mjs'], { ...inProject, env, encoding: 'utf8' });
  assert.equal(printed.trim(), DONE, name);
}

runNpm(['exec', '--no', '--', 'lancewright', 'import', 'sales.csv', 'sales.lance'], inProject);
const command = (...args) => JSON.parse(node('node_modules/lancewright/dist/cli/main.js', ...args, '--json'));
command('import', 'sales.csv', 'sales.lance', '--mode=overwrite');
assert.deepEqual(command('head', 'sales.lance'), [{ zip: '00501', total: 1.5 }]);

const { buildSync } = await import('esbuild');
const bundled = (external) => {
  buildSync({
    absWorkingDir: project,
    entryPoints: ['require.cjs'],
    outfile: 'out/bundle.cjs',
    bundle: true,
    platform: 'node',
    external,
    logLevel: 'error',
  });
  return node('out/bundle.cjs');
};
assert.equal(bundled(['lancewright']), DONE);
assert.match(bundled([]), /--external:lancewright/);

assert.match(node('sql.mjs'), /npm run build:sql/);
if (values.sql) {
  runNpm(['explore', 'lancewright', '--', 'npm', 'run', 'build:sql'], inProject);
  assert.equal(node('sql.mjs'), DONE);
}

// The project has no types of Node of its own, so it borrows ours. It has neither Google's SDK nor Azure's.
cpSync(join(root, '__test__/types'), join(project, 'types'), { recursive: true });
const typeRoots = ['--typeRoots', join(root, 'node_modules/@types')];
run(
  process.execPath,
  [join(root, 'node_modules/typescript-5/bin/tsc'), '--project', 'types', ...typeRoots],
  inProject,
);

// Each cloud's SDK is named while it is missing. With --engine-strict, npm then fails unless it finds versions of
// the SDKs, and of all that they need, for this Node.
assert.match(node('clouds.mjs'), /npm install @google-cloud\/storage.*\n.*npm install @azure\/storage-blob/);
const install = (...names) =>
  runNpm(['install', '--engine-strict', '--ignore-scripts', '--no-audit', '--no-fund', ...names], inProject);
install('@google-cloud/storage', '@azure/storage-blob');
assert.match(node('clouds.mjs'), /^ok\n.*npm install @azure\/identity/);
install('@azure/identity');
assert.equal(node('clouds.mjs'), `${DONE}\n${DONE}`);
console.error('The package works.');
