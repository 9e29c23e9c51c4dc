import { execFile } from 'node:child_process';
import { join } from 'node:path';

export const root = join(__dirname, '../..');

/** Runs a script in a Node process of its own, where `lw` is the package and `args` are these. */
export function runScript(code: string, args = {}, { flags = [], env = {}, cwd = root } = {}) {
  const script = `const lw = require(${JSON.stringify(root)}), args = ${JSON.stringify(args)}; (async () => { ${code} })();`;
  return runNode([...flags, '--eval', script], { env, cwd });
}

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
