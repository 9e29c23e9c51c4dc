import { readFileSync, readdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ALL_ENVIRONMENT } from './clouds';
import { project } from './jobs';
import { root } from './node';

export const PAGES = [
  'README.md',
  ...readdirSync(join(root, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const blocksOf = (page, language) =>
  [
    ...readFileSync(join(root, page), 'utf8').matchAll(
      new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms'),
    ),
  ].map(([, code]) => code);

/** A project that has installed the package and zod and has these files too, and settings that lead to our servers. */
export function readersProject(files) {
  const cwd = dirname(project({ 'package.json': '{ "type": "module" }', ...files }));
  symlinkSync(join(root, 'node_modules/zod'), join(cwd, 'node_modules/zod'), 'junction');
  return { cwd, env: ALL_ENVIRONMENT };
}
