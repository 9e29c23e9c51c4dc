import { readFileSync, readdirSync } from 'node:fs';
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

/** A project that has installed the package and has these files too, and settings that lead to our servers. */
export function readersProject(files) {
  return {
    cwd: dirname(project({ 'package.json': '{ "type": "module" }', ...files })),
    env: ALL_ENVIRONMENT,
  };
}
