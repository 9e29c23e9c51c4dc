// Runs the Rust tests. Arguments go to the test programs: node scripts/test-rust.mjs fsst
import { cargo } from './cargo.mjs';

// Each run selects an addon and uses that addon's profile, so Cargo resolves the same features and
// reuses the dependencies that the addon's build has compiled.
const CORE_CRATES = ['base', 'bridge', 'encoding', 'file', 'formats', 'index', 'node'];

test([
  '--release',
  '--package=lance-bitpacking',
  ...CORE_CRATES.map((name) => `--package=lancewright-${name}`),
]);
test(['--package=lancewright-sql']);

function test(selection) {
  cargo(['test', '--locked', '--lib', ...selection, '--', '--quiet', ...process.argv.slice(2)]);
}
