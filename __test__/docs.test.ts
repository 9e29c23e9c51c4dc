import { mkdirSync, readFileSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { freshPath } from './support/datasets';
import { root, runNode } from './support/node';

const pages = ['README.md', ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)];
const examples = pages.flatMap((page) =>
  [...readFileSync(join(root, page), 'utf8').matchAll(/^```js\n(.*?)^```/gms)].map(([, code], index) => ({
    page,
    index,
    code,
  })),
);

test.each(examples)(
  'example $index of $page runs in a project that has installed the package',
  async ({ code }) => {
    const cwd = freshPath('project');
    mkdirSync(join(cwd, 'node_modules'), { recursive: true });
    symlinkSync(root, join(cwd, 'node_modules/lancewright'), 'junction');
    expect(await runNode(['--input-type=module', '--eval', code], { cwd })).toMatchObject({
      status: 0,
      stderr: '',
    });
  },
);
