import { readFileSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { project } from './jobs';
import { root } from './node';
import { config } from './s3';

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

/** A project that has installed the package and has these files too, and settings that lead to our S3 server. */
export function readersProject(files) {
  const env = {
    AWS_ENDPOINT_URL: config.endpoint,
    AWS_REGION: config.region,
    AWS_ACCESS_KEY_ID: config.credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: config.credentials.secretAccessKey,
  };
  return { cwd: dirname(project({ 'package.json': '{ "type": "module" }', ...files })), env };
}
