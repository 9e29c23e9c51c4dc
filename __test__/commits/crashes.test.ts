import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { openDataset, write } from 'lancewright';
import { filesIn, freshPath, ids, range, written } from '../support/datasets';
import { root, runScript } from '../support/node';
import { py, pylanceRows, setting } from '../support/pylance';
import { config, freshUrl, storageOptions } from '../support/s3';
import { randomFrom } from '../support/samples';
import { runWatched } from '../support/syscalls';

const idsByPylance = (url, options) =>
  py(
    "ds = lance.dataset(url, storage_options=options); ds.validate(); return ds.to_table()['id'].to_pylist()",
    { url, options },
  );

describe.each([
  ['disk', freshPath, {}, null],
  ['S3', freshUrl, { s3: config }, storageOptions],
])('on %s', (_, fresh, options, pylanceOptions) => {
  test('eight processes, three of them pylance, append at once with nothing lost or doubled', async () => {
    const [url, ready, each] = [fresh(), freshPath('ready'), 8];
    await write(url, [{ id: -1 }], options);
    const ours = `
      const fs = require('node:fs');
      await lw.openDataset(args.url, args.options);
      fs.mkdirSync(args.ready + '/' + args.first, { recursive: true });
      while (fs.readdirSync(args.ready).length < 8) await require('node:timers/promises').setTimeout(5);
      for (let id = args.first; id < args.first + args.each; id++) await lw.write(args.url, [{ id }], args.options);`;
    const theirs = `
import json, os, sys, time, lance, pyarrow as pa
url, ready, first, each, options = json.loads(sys.argv[1])
os.makedirs(f'{ready}/{first}')
while len(os.listdir(ready)) < 8: time.sleep(0.005)
for id in range(first, first + each):
    lance.write_dataset(pa.table({'id': [float(id)]}), url, mode='append', storage_options=options)`;
    const writers = range(8, async (index) => {
      const first = index * each;
      if (index >= 3)
        return expect(await runScript(ours, { url, ready, first, each, options })).toMatchObject({
          status: 0,
          stderr: '',
        });
      return promisify(execFile)(setting('TEST_PYTHON'), [
        '-c',
        theirs,
        JSON.stringify([url, ready, first, each, pylanceOptions]),
      ]);
    });
    await Promise.all(writers);
    expect((await idsByPylance(url, pylanceOptions)).toSorted((a, b) => a - b)).toEqual(
      range(65, (index) => index - 1),
    );
  });

  test('kill -9 at random moments loses no acknowledged write, and shows no part of one', async () => {
    const [url, random, rows] = [fresh(), randomFrom(1), 300];
    const acknowledged = [];
    for (let round = 0; round < 12; round++) {
      const script = `(async () => {
        for (let id = ${round * 1e6}; ; id++) {
          const options = { ...${JSON.stringify(options)}, maxRowsPerFile: ${rows / 2} };
          await require(${JSON.stringify(root)}).write(${JSON.stringify(url)}, Array.from({ length: ${rows} }, () => ({ id })), options);
          require('node:fs').writeSync(1, id + '\\n');
        }
      })()`;
      const child = spawn(process.execPath, ['--eval', script], { stdio: ['ignore', 'pipe', 'inherit'] });
      let output = '';
      child.stdout.on('data', (chunk) => (output += chunk));
      await once(child.stdout, 'data');
      await setTimeout(random.below(80));
      child.kill('SIGKILL');
      await once(child, 'close');
      acknowledged.push(...output.trim().split('\n').map(Number));
    }
    const counts = new Map();
    for (const id of await idsByPylance(url, pylanceOptions)) counts.set(id, (counts.get(id) ?? 0) + 1);
    expect(acknowledged.filter((id) => !counts.has(id))).toEqual([]);
    expect(new Set(counts.values())).toEqual(new Set([rows]));
    expect((await (await openDataset(url, options)).verify()).ok).toBe(true);
  });
});

describe('under a library that watches system calls (Linux)', () => {
  const writeWith = (path, env, options = {}) =>
    runWatched(
      'console.log(await lw.write(args.path, [{ id: 1 }, { id: 2 }], args.options).then(() => "landed", (error) => error.code + " " + error.message))',
      { path, options: { maxRowsPerFile: 1, ...options } },
      env,
    );

  test('data and folders are synced before the manifest appears, and its name before the write resolves', async () => {
    const [log, fresh] = [freshPath('log'), freshPath('parent')];
    const parent = join(realpathSync(dirname(fresh)), basename(fresh));
    const path = join(parent, 'new.lance');
    expect((await writeWith(path, { SYSCALL_LOG: log })).stdout).toBe('landed');

    const calls = readFileSync(log, 'utf8').trim().split('\n');
    const commit = calls.findIndex((call) => /^linking .*\.manifest$/.test(call));
    const synced = (from, to?) =>
      calls.slice(from, to).map((call) => call.replace('synced ', '').replace(/\.tmp.*/, '.tmp'));
    const data = filesIn(join(path, 'data')).map((name) => `data/${name}`);
    const before = [
      ...data,
      'data',
      '_transactions/.tmp',
      '_transactions',
      '_versions/.tmp',
      '',
      '..',
      '../..',
    ];
    expect(data).toHaveLength(2);
    expect(synced(0, commit)).toEqual(expect.arrayContaining(before.map((name) => join(path, name))));
    expect(synced(commit)).toEqual(expect.arrayContaining([join(path, '_versions'), path]));
  });

  test('fsync: false syncs nothing', async () => {
    const log = freshPath('log');
    await writeWith(freshPath(), { SYSCALL_LOG: log }, { fsync: false });
    expect(readFileSync(log, 'utf8')).toMatch(/^linking \S+\n$/);
  });

  test.each(['/data/', '/_transactions/', '/_versions/'])(
    'a disk that is full for %s gives STORAGE and an intact dataset',
    async (folder) => {
      const path = await written(ids(1));
      const before = filesIn(path);
      expect((await writeWith(path, { FULL_PATH: basename(path) + folder })).stdout).toMatch(
        /^STORAGE .*no space left/i,
      );
      expect([filesIn(path), await pylanceRows(path)]).toEqual([before, ids(1)]);
    },
  );
});
