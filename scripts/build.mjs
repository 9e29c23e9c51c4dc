// Builds dist/ from a fresh clone: npm packages, protobuf code, TypeScript and the core addon.
import { chmodSync, copyFileSync, cpSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { CORE, SQL, buildAddon } from './addons.mjs';
import { installPackages, root, runTool } from './run.mjs';

const generated = join(root, 'lib/table/generated');
const dist = join(root, 'dist');

await buildAddon(CORE, { installing: installPackages() });

mkdirSync(generated, { recursive: true });
runTool('protobufjs-cli', 'pbjs', [
  ...'--target static-module --wrap commonjs --root lancewright --dts'.split(' '),
  ...['create', 'verify', 'convert', 'delimited', 'typeurl'].map((part) => `--no-${part}`),
  `--out=${join(generated, 'messages.js')}`,
  'protos/table.proto',
]);

// The addons stay, even a SQL addon that was built earlier.
for (const name of readdirSync(dist, { recursive: true }))
  if (!name.endsWith('.node') && statSync(join(dist, name)).isFile()) rmSync(join(dist, name));
runTool('typescript', 'tsc', []);
// That run skips declaration files, where a Rust type that TypeScript lacks would silently be `any`.
runTool('typescript', 'tsc', [
  ...'--ignoreConfig --noEmit --strict --module node16 --types node'.split(' '),
  ...[CORE, SQL].map(({ name }) => `lib/binding/generated/${name}.d.ts`),
]);
cpSync(generated, join(dist, 'table/generated'), { recursive: true });
cpSync(join(root, 'lib/binding/generated'), join(dist, 'binding/generated'), { recursive: true });
for (const name of ['driver.py', 'machine.py'])
  copyFileSync(join(root, 'lib/ray', name), join(dist, 'ray', name));
chmodSync(join(dist, 'cli/main.js'), 0o755);
