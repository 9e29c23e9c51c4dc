// Builds dist/ from a fresh clone: npm packages, protobuf code, TypeScript and the core addon.
import {
  chmodSync,
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  rmSync,
  statSync,
} from 'node:fs';
import { join } from 'node:path';
import { CORE, compile, install } from './addons.mjs';
import { installPackages, root, runTool } from './run.mjs';

const generated = join(root, 'lib/table/generated');
const dist = join(root, 'dist');

await installPackages();

const core = compile(CORE);

mkdirSync(generated, { recursive: true });
runTool('protobufjs-cli', 'pbjs', [
  ...'--target static-module --wrap commonjs --root lancewright --dts'.split(' '),
  ...['create', 'verify', 'convert', 'delimited', 'typeurl'].map((part) => `--no-${part}`),
  `--out=${join(generated, 'messages.js')}`,
  'protos/table.proto',
]);

// A SQL addon that was built earlier stays.
for (const name of existsSync(dist) ? readdirSync(dist, { recursive: true }) : [])
  if (!name.endsWith('.node') && statSync(join(dist, name)).isFile()) rmSync(join(dist, name));
runTool('typescript', 'tsc', []);
cpSync(generated, join(dist, 'table/generated'), { recursive: true });
for (const name of ['driver.py', 'machine.py'])
  copyFileSync(join(root, 'lib/ray', name), join(dist, 'ray', name));
chmodSync(join(dist, 'cli/main.js'), 0o755);

install(CORE, core);
