// Builds dist/ from a fresh clone: npm packages, protobuf code, TypeScript and the Rust addon.
import { chmodSync, copyFileSync, cpSync, existsSync, mkdirSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { cargo, target } from './cargo.mjs';
import { installPackages, root, runTool } from './run.mjs';

const generated = join(root, 'lib/table/generated');
const dist = join(root, 'dist');
const libraries = { darwin: 'liblancewright_node.dylib', win32: 'lancewright_node.dll' };
const library = join(target, 'release', libraries[process.platform] ?? 'liblancewright_node.so');

await installPackages();

if (!existsSync(library)) console.error('Compiling the Rust addon. The first time takes minutes.');
cargo(['build', '--locked', '--release', '-p', 'lancewright-node']);

mkdirSync(generated, { recursive: true });
runTool('protobufjs-cli', 'pbjs', [
  ...'--target static-module --wrap commonjs --root lancewright --dts'.split(' '),
  ...['create', 'verify', 'convert', 'delimited', 'typeurl'].map((part) => `--no-${part}`),
  `--out=${join(generated, 'messages.js')}`,
  'protos/table.proto',
]);

rmSync(dist, { recursive: true, force: true });
runTool('typescript', 'tsc', []);
cpSync(generated, join(dist, 'table/generated'), { recursive: true });
for (const name of ['driver.py', 'machine.py'])
  copyFileSync(join(root, 'lib/ray', name), join(dist, 'ray', name));
chmodSync(join(dist, 'cli/main.js'), 0o755);

const { binaryName } = createRequire(import.meta.url)('../dist/binding/platform.js');
copyFileSync(library, join(dist, 'binding', binaryName()));
