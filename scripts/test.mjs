// Builds, installs what the tests need, and runs them. Arguments go to jest: npm test -- arrow
await import('./build.mjs');
const { installPeer } = await import('./peers.mjs');
const { pythonWith } = await import('./python.mjs');
const { startS3 } = await import('./s3-server.mjs');
const { runTool } = await import('./run.mjs');

const s3 = await startS3();
const env = {
  ...process.env,
  TEST_S3: JSON.stringify(s3),
  TEST_OTHER_S3: JSON.stringify(await startS3('elsewhere')),
  TEST_PYTHON: await pythonWith('__test__/requirements.txt'),
  TEST_LANCEDB: await installPeer('lancedb'),
};
runTool('jest', 'jest', process.argv.slice(2), { env, stdio: 'inherit' });
