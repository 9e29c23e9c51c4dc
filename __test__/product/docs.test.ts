import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { CreateBucketCommand } from '@aws-sdk/client-s3';
import { transformSync } from '@swc/core';
import { write } from 'lancewright';
import { GCS } from '../support/clouds';
import { PAGES, blocksOf, readersProject } from '../support/docs';
import { root, runNode } from '../support/node';
import { s3 } from '../support/s3';

const COMMAND = join(root, 'dist/cli/main.js');

/** What the examples take their reader to have. */
const FILES = {
  'zipcodes.csv': 'zip\n00501\n',
  'sales.csv': 'id,total\n1,2.5\n',
  'exports/a.csv.gz': gzipSync('day,n\n31/01/2030,1\n'),
  'logs/a/b.ndjson.gz': gzipSync('{"level":"info"}\n'),
  'app.ndjson': '{"level":"info"}\n',
  'clips/bell.wav': 'RIFF',
  'nightly.sql': 'SELECT 1;',
  'embed.mjs': 'export default (rows) => rows.map(({ tags }) => ({ embedding: [tags.length, 0, 1] }));',
};

/** The README's blocks continue each other. The one that needs a cluster is among the tests of Ray. */
function programsOf(page) {
  const parser = { syntax: 'typescript' } as const;
  const typed = blocksOf(page, 'ts').map(
    (code) => transformSync(code, { jsc: { parser, target: 'es2022' } }).code,
  );
  const blocks = [...blocksOf(page, 'js'), ...typed].filter((code) => !code.includes('lancewright/ray'));
  return page === 'README.md' ? [blocks.join('\n')] : blocks;
}

const examples = (blocks) =>
  PAGES.flatMap((page) => blocks(page).map((code, index) => ({ page, index, code }))).filter(
    ({ code }) => GCS || !code.includes('gs://'),
  );

beforeAll(() =>
  Promise.all(['bucket', 'hot', 'archive'].map((Bucket) => s3.send(new CreateBucketCommand({ Bucket })))),
);

test.each(examples(programsOf))('program $index of $page runs', async ({ code }) => {
  expect(await runNode(['main.js'], readersProject({ ...FILES, 'main.js': code }))).toMatchObject({
    status: 0,
    stderr: '',
  });
});

test.each(examples((page) => blocksOf(page, 'sql')))('SQL $index of $page runs', async ({ code }) => {
  expect(await runNode([COMMAND, 'sql', '.', code], readersProject(FILES))).toMatchObject({ status: 0 });
});

test.each(examples((page) => blocksOf(page, 'sh').filter((code) => !/^npm /m.test(code))))(
  'commands $index of $page run',
  async ({ code }) => {
    const { cwd, env } = readersProject(FILES);
    await write(join(cwd, 'sales.lance'), [{ id: 1n, total: 1.5 }]);
    await write(join(cwd, 'lake/flights.lance'), [{ origin: 'SFO' }]);
    // A prompt gets an empty script, and an endless pipe an end.
    const prelude =
      'lancewright() { "$NODE" "$COMMAND" "$@"; }; npx() { "$@"; }; tail() { cat "$2"; }; exec </dev/null';
    const options = { cwd, env: { ...process.env, ...env, NODE: process.execPath, COMMAND } };
    await expect(
      promisify(execFile)('bash', ['-eo', 'pipefail', '-c', `${prelude}\n${code}`], options),
    ).resolves.toBeDefined();
  },
);

test.each([...PAGES, 'CONTRIBUTING.md'])('the links of %s lead somewhere', (page) => {
  const anchorsOf = (file) =>
    [...readFileSync(file, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const links = [...readFileSync(join(root, page), 'utf8').matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)];
  const broken = links.filter(([, path, anchor]) => {
    const file = join(root, path ? dirname(page) : '', path || page);
    return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
