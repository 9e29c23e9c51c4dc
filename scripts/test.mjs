// Builds, installs what the tests need, and runs them. Arguments go to jest: npm test -- arrow
await import('./build.mjs');
const { installPeer } = await import('./peers.mjs');
const { pythonWith } = await import('./python.mjs');
const { runTool } = await import('./run.mjs');

const env = {
  ...process.env,
  TEST_PYTHON: await pythonWith('__test__/requirements.txt'),
  TEST_LANCEDB: await installPeer('lancedb'),
};
runTool('jest', 'jest', process.argv.slice(2), { env, stdio: 'inherit' });
