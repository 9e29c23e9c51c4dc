import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setting } from './pylance';

const SERVER = `(async () => {
  const lancedb = require('@lancedb/lancedb'), held = {};
  const open = async (path, options) => (await lancedb.connect(require('node:path').dirname(path), { storageOptions: options ?? undefined })).openTable(require('node:path').basename(path, '.lance'));
  for await (const line of require('node:readline').createInterface(process.stdin)) {
    const { code, variables } = JSON.parse(line);
    const run = new (async () => {}).constructor('open', 'held', ...Object.keys(variables), code);
    console.log(JSON.stringify(await run(open, held, ...Object.values(variables)).then((value) => ({ value }), (error) => ({ error: error.stack }))));
  }
  process.exit();
})()`;

let client;

/**
 * Runs the body of an async function in a process that has LanceDB, and gives its result. It has
 * these variables, `open(path, storageOptions)` for a table, and the object `held`, which lasts from call to call.
 */
export async function lancedb(code: string, variables = {}) {
  if (!client) {
    const child = spawn(process.execPath, ['--eval', SERVER], {
      cwd: setting('TEST_LANCEDB'),
      stdio: ['pipe', 'pipe', 'inherit'],
      env: { ...process.env, LANCEDB_LOG: 'error', AWS_EC2_METADATA_DISABLED: 'true' },
    });
    client = { child, answers: createInterface(child.stdout)[Symbol.asyncIterator]() };
  }
  client.child.stdin.write(`${JSON.stringify({ code, variables })}\n`);
  const { done, value: line } = await client.answers.next();
  if (done) throw new Error('The LanceDB process has died.');
  const { value, error } = JSON.parse(line);
  if (error) throw new Error(error);
  return value;
}

afterAll(async () => {
  if (!client || client.child.exitCode !== null || client.child.signalCode !== null) return;
  client.child.stdin.end();
  await once(client.child, 'exit');
});
