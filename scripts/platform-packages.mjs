// Keeps npm/ in step with package.json: one package for each addon on each platform.
//   (no argument)  writes their manifests
//   --check        fails if one differs
//   --release DIR  puts the binaries of DIR into them, and makes the main package depend on the core's
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { CORE, SQL } from './addons.mjs';
import { root } from './run.mjs';

const PLATFORMS = [
  'linux-x64-gnu',
  'linux-x64-musl',
  'linux-arm64-gnu',
  'linux-arm64-musl',
  'darwin-x64',
  'darwin-arm64',
  'win32-x64-msvc',
];

const { values } = parseArgs({ options: { check: { type: 'boolean' }, release: { type: 'string' } } });
const main = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
const textOf = (manifest) => `${JSON.stringify(manifest, null, 2)}\n`;

for (const addon of [CORE, SQL]) {
  for (const platform of PLATFORMS) {
    const manifest = manifestOf(addon, platform);
    const folder = join(root, 'npm', manifest.name);
    const file = join(folder, 'package.json');
    if (values.release) {
      copyFileSync(join(values.release, manifest.main), join(folder, manifest.main));
      copyFileSync(join(root, 'LICENSE'), join(folder, 'LICENSE'));
    } else if (!values.check) {
      mkdirSync(folder, { recursive: true });
      writeFileSync(file, textOf(manifest));
    } else if (!existsSync(file) || readFileSync(file, 'utf8') !== textOf(manifest)) {
      console.error(`npm/${manifest.name} is out of date. Run: node scripts/platform-packages.mjs`);
      process.exitCode = 1;
    }
  }
}

// A clone does not name them, because it must install before they are published.
if (values.release) {
  const optionalDependencies = Object.fromEntries(
    PLATFORMS.map((platform) => [`${CORE.name}-${platform}`, main.version]),
  );
  const files = [...main.files, '!dist/binding/*.node'];
  writeFileSync(join(root, 'package.json'), textOf({ ...main, files, optionalDependencies }));
}

function manifestOf({ name }, platform) {
  const [os, cpu, abi] = platform.split('-');
  const binary = `${name}.${platform}.node`;
  return {
    name: `${name}-${platform}`,
    version: main.version,
    description: `The addon ${name} for ${platform}`,
    license: main.license,
    files: [binary],
    os: [os],
    cpu: [cpu],
    ...(os === 'linux' && { libc: [abi === 'gnu' ? 'glibc' : abi] }),
    main: binary,
    engines: main.engines,
  };
}
