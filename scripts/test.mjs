// Builds, installs what the tests need, and runs them. Arguments go to jest: npm test -- arrow
// Without arguments, the Rust tests run first.
// With TEST_NODE=newest, they run on conda-forge's newest Node.
import { spawnSync } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SQL, buildAddon } from './addons.mjs';
import { condaProgram } from './conda.mjs';
import { installPackages, run, runTool } from './run.mjs';

const isIsolated = process.env.LANCEWRIGHT_TEST_ISOLATED === '1';
if (!isIsolated) {
  await installPackages();
  buildAddon(SQL, { optimised: false });
  await import('./build.mjs');
  if (process.argv.length === 2) await import('./test-rust.mjs');
}
const { installPeer } = await import('./peers.mjs');
const { pythonWith } = await import('./python.mjs');
const { installS3, startS3 } = await import('./s3-server.mjs');

const tools = {
  TEST_PYTHON: await pythonWith('__test__/requirements.txt'),
  TEST_LANCEDB: await installPeer('lancedb'),
  TEST_DUCKDB: await installPeer('duckdb'),
};
await installS3();
if (process.env.TEST_NODE === 'newest') {
  process.execPath = condaProgram('nodejs', 'node');
  process.env.PATH = dirname(process.execPath) + delimiter + process.env.PATH;
}

// Some of Ray's servers cannot be told where to listen, so where it is allowed the tests get a
// network of their own that has only loopback.
const LOOPBACK_UP = 'ip link set lo up';
if (!isIsolated && spawnSync('unshare', ['--net', 'sh', '-c', LOOPBACK_UP]).status === 0) {
  const again = [process.execPath, fileURLToPath(import.meta.url), ...process.argv.slice(2)];
  const env = { ...process.env, LANCEWRIGHT_TEST_ISOLATED: '1' };
  run('unshare', ['--net', 'sh', '-c', `${LOOPBACK_UP} && exec "$@"`, 'sh', ...again], {
    env,
    stdio: 'inherit',
  });
} else {
  const servers = {
    TEST_S3: JSON.stringify(await startS3()),
    TEST_OTHER_S3: JSON.stringify(await startS3('elsewhere')),
  };
  runTool('jest', 'jest', process.argv.slice(2), {
    env: { ...process.env, ...tools, ...servers },
    stdio: 'inherit',
  });
}
