// Runs the servers of the tests and the benchmarks on loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';

const START_SECONDS = 60;

/**
 * Starts a server that runs until this process exits. `commandFor` gives its program and arguments for an empty
 * folder. `prepare` is its first request, which is repeated until the server answers.
 */
export async function startServer({ commandFor, env, prepare }) {
  const folder = mkdtempSync(join(tmpdir(), 'lancewright-server-'));
  const server = spawn(...commandFor(folder), {
    cwd: folder,
    env: { ...process.env, ...env },
    stdio: 'ignore',
  });
  server.unref();
  process.on('exit', () => {
    server.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

  for (const start = Date.now(); ; await setTimeout(100)) {
    try {
      return await prepare();
    } catch (error) {
      if (server.exitCode !== null || Date.now() - start > START_SECONDS * 1000) throw error;
    }
  }
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
