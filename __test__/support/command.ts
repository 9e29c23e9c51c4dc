import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { root } from './node';
import { setting } from './pylance';

export const COMMAND = join(root, 'dist/cli/main.js');

export function run(
  program,
  args,
  { input = '', ...options } = {},
): Promise<{ status; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const child = execFile(program, args, options, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

export const lancewright = (...args) => run(COMMAND, args);
export const asJson = async (...args) => JSON.parse((await lancewright(...args, '--json')).stdout);

/** What the command shows on a terminal, whose width is unknown unless the first argument is one. */
export async function onTerminal(...args) {
  const resize =
    typeof args[0] === 'number' ? ['sh', '-c', `stty cols ${args.shift()}; exec "$@"`, 'sh'] : [];
  const spawn = ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', ...resize, COMMAND, ...args];
  return (await run(setting('TEST_PYTHON'), spawn)).stdout;
}
