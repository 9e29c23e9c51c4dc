// Builds the SQL addon, in a clone or in an installed package.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { SQL, buildAddon } from './addons.mjs';
import { installPackages, root } from './run.mjs';

const isClone = existsSync(join(root, 'lib'));
if (isClone) await installPackages();
await buildAddon(SQL);
// The TypeScript comes second, so that it is checked against the addon's new declarations.
if (isClone) await import('./build.mjs');
