import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';

export const root = join(__dirname, '../..');

/** Runs a script in a Node process of its own, where `lw` is the package and `args` are these. */
export function runScript(code: string, args = {}, { flags = [], env = {}, cwd = root } = {}) {
  return runNode([...flags, '--eval', scriptOf(code, args)], { env, cwd });
}

const scriptOf = (code, args) =>
  `const lw = require(${JSON.stringify(root)}), args = ${JSON.stringify(args)}; (async () => { ${code} })();`;

/** A process that does not end by itself is killed, and has no status. */
export function runNode(
  argv: string[],
  { env = {}, cwd = root } = {},
): Promise<{ status; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...process.env, ...env }, timeout: 170_000, maxBuffer: 1 << 26 };
    execFile(process.execPath, argv, options, (error, stdout, stderr) => {
      resolve({ status: error ? (error.signal ?? error.code) : 0, stdout: stdout.trim(), stderr });
    });
  });
}

/** Starts Node, and gives the process with the lines that it has printed so far. */
export function startNode(argv: string[], env = {}) {
  const child = spawn(process.execPath, argv, { cwd: root, env: { ...process.env, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (output[name] += chunk));
  const ended = once(child, 'close').then(([status, signal]) => ({ status: status ?? signal, ...output }));
  const lines = () => output.stdout.split('\n').slice(0, -1);
  return {
    child,
    ended,
    lines,
    /** Waits for a line of stdout, and fails if the process ends first. */
    async printed(count = 1) {
      await until(() => lines().length >= count || child.exitCode !== null);
      if (lines().length < count) throw new Error(`The process ended early: ${JSON.stringify(await ended)}`);
      return lines()[count - 1];
    },
  };
}

export const startScript = (code: string, args = {}, env = {}) =>
  startNode(['--eval', scriptOf(code, args)], env);

/** Polls until `condition` holds. The test's own time limit ends it otherwise. */
export async function until(condition: () => unknown) {
  while (!(await condition())) await setTimeout(2);
}
