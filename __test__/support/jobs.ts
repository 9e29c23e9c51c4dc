import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { folderOf } from './files';
import { root } from './node';

/** The path of the first of these modules, in a project that has installed the package. */
export function project(modules: Record<string, string>) {
  const folder = folderOf({ ...modules, 'node_modules/.keep': '' });
  symlinkSync(root, join(folder, 'node_modules/lancewright'), 'junction');
  return join(folder, Object.keys(modules)[0]);
}

/** A job whose default export is this function, which may use `lw` and `fs`. */
export const job = (code: string) =>
  project({
    'job.mjs': `import * as lw from 'lancewright'; import fs from 'node:fs';\nexport default ${code}`,
  });

export const setupFor = (s3: object) =>
  project({ 'setup.mjs': `export default async () => (${JSON.stringify({ s3 })});` });
