// Builds the SQL addon, in a clone or in an installed package.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { SQL, compile, install } from './addons.mjs';
import { root } from './run.mjs';

if (existsSync(join(root, 'lib'))) await import('./build.mjs');
install(SQL, compile(SQL));
