// Builds, installs what the tests need, and runs them. Arguments go to jest: npm test -- arrow
// Without arguments, the Rust tests run first.
// With TEST_NODE=newest, they run on conda-forge's newest Node.
// Without Go, those of Google Cloud Storage are left out. With TEST_GCS_REQUIRED=1, that is a failure.
import { spawnSync } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SQL, buildAddon } from './addons.mjs';
import { condaProgram } from './conda.mjs';
import { installPackages, run, runTool } from './run.mjs';

const isIsolated = process.env.LANCEWRIGHT_TEST_ISOLATED === '1';
if (!isIsolated) {
  await installPackages();
  await buildAddon(SQL, { optimised: false });
  await import('./build.mjs');
  if (process.argv.length === 2) await import('./test-rust.mjs');
}
const { installPeer } = await import('./peers.mjs');
const { pythonWith } = await import('./python.mjs');
const { installS3, startS3 } = await import('./s3-server.mjs');
const { installAzure, startAzure } = await import('./azure-server.mjs');
const { installGcs, startGcs } = await import('./gcs-server.mjs');

const tools = {
  TEST_PYTHON: await pythonWith('__test__/requirements.txt'),
  TEST_LANCEDB: await installPeer('lancedb'),
  TEST_DUCKDB: await installPeer('duckdb'),
};
await installS3();
installAzure();
const gcsProgram = installGcs();
if (!gcsProgram && process.env.TEST_GCS_REQUIRED === '1') {
  console.error('The tests of Google Cloud Storage are required here, and their server needs Go.');
  process.exit(1);
}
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
  const [s3, otherS3, azure, gcs = null] = [
    await startS3(),
    await startS3('elsewhere'),
    await startAzure(),
    gcsProgram && (await startGcs(gcsProgram)),
  ];
  const servers = {
    TEST_S3: JSON.stringify(s3),
    TEST_OTHER_S3: JSON.stringify(otherS3),
    TEST_AZURE: JSON.stringify(azure),
    TEST_GCS: JSON.stringify(gcs),
  };
  if (!gcs)
    process.on('exit', () =>
      console.error('The tests of Google Cloud Storage were left out: their server needs Go.'),
    );
  runTool('jest', 'jest', process.argv.slice(2), {
    env: { ...process.env, ...tools, ...servers },
    stdio: 'inherit',
  });
}
