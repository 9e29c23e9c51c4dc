// What the scripts share: where things are, and how to run a program.
import { spawn, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/** For what is slow to make and the same for every checkout. */
export const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'lancewright');

/** Runs a program with its output on stderr, and ends this process if it fails. */
export function run(program, args, { remedy, ...options } = {}) {
  const result = spawnSync(program, args, { cwd: root, stdio: ['ignore', 2, 2], ...options });
  if (result.error) console.error(`Cannot run ${program}: ${result.error.message}. ${remedy ?? ''}`);
  if (result.status !== 0) process.exit(result.status ?? 1);
}

export function canRun(program) {
  return spawnSync(program, ['--version'], { stdio: 'ignore' }).status === 0;
}

/** Runs the command of one of the project's own npm dependencies. */
export function runTool(dependency, command, args, options) {
  const folder = join(root, 'node_modules', dependency);
  const { bin } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  run(process.execPath, [join(folder, bin[command] ?? bin), ...args], options);
}

export function runNpm(args, options) {
  run('npm', args, { shell: process.platform === 'win32', ...options });
}

export function digestOf(file) {
  return createHash('sha256').update(readFileSync(file)).digest('hex').slice(0, 16);
}

/** Calls `install` unless `stamp` shows that it has succeeded for this content of `list`. */
export async function installOnce(list, stamp, install) {
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digestOf(list)) return;
  await install();
  writeFileSync(stamp, digestOf(list));
}

/** Installs the project's npm dependencies. The caller may do other work meanwhile, even work that blocks. */
export async function installPackages() {
  await installOnce(join(root, 'package-lock.json'), join(root, 'node_modules/.installed'), async () => {
    const args = ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
    const npm = spawn('npm', args, {
      cwd: root,
      stdio: ['ignore', 2, 2],
      shell: process.platform === 'win32',
    });
    const [status] = await once(npm, 'exit');
    if (status !== 0) process.exit(status ?? 1);
  });
}
