import { cpSync, existsSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openDataset } from 'lancewright';
import { filesIn, freshPath, ids, range, readRows, written } from '../support/datasets';
import { root, runNode, runScript } from '../support/node';
import { pylanceRows } from '../support/pylance';

const CLEAN = { status: 0, stderr: '' };

/** Code that starts a worker in which `lw` and `args` mean the same. */
const worker = (code: string) => {
  const source = `const lw = require(${JSON.stringify(root)}), { parentPort, workerData: args } = require('node:worker_threads'); (async () => { ${code} })();`;
  return `new (require('node:worker_threads').Worker)(${JSON.stringify(source)}, { eval: true, workerData: args })`;
};

test('a worker is terminated during a write, 100 times: the process lives, and no version appears', async () => {
  const path = freshPath();
  const writing = `
    function* endless() { for (let id = 0; ; id++) yield { id, text: 'row ' + id, list: [id] }; }
    const location = args.round % 2 ? args.path : lw.memoryStore();
    await lw.write(location, endless(), { memoryLimit: 1 << 18, maxRowsPerFile: 3000, onProgress: () => parentPort.postMessage(0) });`;
  const result = await runScript(
    `for (args.round = 0; args.round < 100; args.round++) {
       const worker = ${worker(writing)};
       await require('node:events').once(worker, 'message');
       await require('node:timers/promises').setTimeout(args.round % 23);
       await worker.terminate();
     }
     console.log('alive');`,
    { path },
  );
  expect(result).toEqual({ ...CLEAN, stdout: 'alive' });
  await expect(openDataset(path)).toFailWith('NOT_FOUND');
});

test('a worker is terminated during scans, and the process lives', async () => {
  const reading = `
    const dataset = await lw.openDataset(args.round % 2 ? args.path : { ...lw.localStore(args.path) });
    for (;;) for await (const row of dataset.scan().rows()) if (row.id === 0) parentPort.postMessage(0);`;
  const result = await runScript(
    `await lw.write(args.path, Array.from({ length: 20000 }, (_, id) => ({ id })), { maxRowsPerFile: 500, fsync: false });
     for (args.round = 0; args.round < 30; args.round++) {
       const worker = ${worker(reading)};
       await require('node:events').once(worker, 'message');
       await worker.terminate();
     }`,
    { path: freshPath() },
  );
  expect(result).toMatchObject(CLEAN);
});

test('the package can be imported only in short-lived workers', async () => {
  const path = freshPath();
  const script = `(async () => {
    for (const args of Array.from({ length: 10 }, (_, id) => ({ id, path: ${JSON.stringify(path)} }))) {
      await require('node:events').once(${worker('await lw.write(args.path, [{ id: args.id }]);')}, 'exit');
    }
  })()`;
  expect(await runNode(['--eval', script])).toMatchObject(CLEAN);
  expect(await pylanceRows(path)).toEqual(ids(10));
});

test('a script that writes with onProgress, or abandons a scan, ends by itself', async () => {
  const result = await runScript(
    `const store = lw.memoryStore();
     await lw.write(store, [{ id: 1 }, { id: 2 }], { maxRowsPerFile: 1, onProgress() {} });
     const rows = (await lw.openDataset(store)).scan().rows()[Symbol.asyncIterator]();
     console.log((await rows.next()).value.id);`,
  );
  expect(result).toEqual({ ...CLEAN, stdout: '1' });
});

test.each([
  ['overwritten', 'data.fill(7)', 'written'],
  ['transferred', 'structuredClone(data.buffer, { transfer: [data.buffer] })', 'INVALID_VALUE'],
])('a buffer that is %s while its write is pending harms nothing', async (_, meddle, outcome) => {
  const path = freshPath();
  const result = await runScript(
    `const vectors = (data) => lw.from.columns({ vec: { data, shape: [data.length / 100, 100] } });
     await lw.write(args.path, vectors(new Float32Array(100)));
     const data = new Float32Array(10_000_000).fill(1);
     const writing = lw.write(args.path, vectors(data), { onProgress: () => void (data.length > 0 && ${meddle}) });
     console.log(await writing.then(() => 'written', (error) => error.code));`,
    { path },
  );
  expect(result).toEqual({ ...CLEAN, stdout: outcome });
  expect(await (await openDataset(path)).scan().toArray()).toHaveLength(outcome === 'written' ? 100_001 : 1);
});

test.each([
  ['the process ends', ''],
  ['its writer is closed', 'await writer.close(); process.nextTick(process.exit);'],
  [
    'it is collected',
    "load = undefined; const timer = setInterval(gc, 5); process.on('warning', () => clearInterval(timer));",
  ],
])('an incremental writer that is never closed warns and publishes nothing when %s', async (_, ending) => {
  const path = freshPath();
  const result = await runScript(
    `const writer = (globalThis.writer = await lw.openWriter(args.path, { maxRowsPerFile: 50000 }));
     let load = await writer.openIncremental();
     await load.write(Array.from({ length: 300000 }, (_, id) => ({ id })));
     ${ending}`,
    { path },
    { flags: ['--expose-gc'] },
  );
  expect(result).toMatchObject({ status: 0, stderr: expect.stringContaining('was never closed') });
  expect(existsSync(path)).toBe(false);
});

test('processes that append to a path that does not exist yet all land, whatever their key order', async () => {
  const path = freshPath();
  const code = `
    const load = await (await lw.openWriter(args.path)).openIncremental({ mode: args.mode });
    await load.write([args.id % 2 ? { id: args.id, name: 'n' + args.id } : { name: 'n' + args.id, id: args.id }]);
    const fs = require('node:fs');
    fs.mkdirSync(args.path + '.ready/' + args.id, { recursive: true });
    while (fs.readdirSync(args.path + '.ready').length < 4) await require('node:timers/promises').setTimeout(1);
    console.log(await load.close().then(() => 'landed', (error) => error.code));`;
  const outcomes = async (args) =>
    (await Promise.all(range(4, (id) => runScript(code, { id, ...args }))))
      .map(({ stdout }) => stdout)
      .toSorted();

  expect(await outcomes({ path })).toEqual(range(4, () => 'landed'));
  expect((await pylanceRows(path)).toSorted((a, b) => a.id - b.id)).toEqual(
    range(4, (id) => ({ id, name: `n${id}` })),
  );

  const created = freshPath();
  expect(await outcomes({ path: created, mode: 'create' })).toEqual([
    ...range(3, () => 'ALREADY_EXISTS'),
    'landed',
  ]);
  expect(filesIn(join(created, 'data'))).toHaveLength(1);
});

test('the event loop turns during a write of rows that are all in memory', async () => {
  const result = await runScript(
    `let [turns, seen] = [0, new Set()];
     const count = () => (turns++, setImmediate(count).unref());
     count();
     const row = { get id() { seen.add(turns); return 1; } };
     await lw.write(lw.memoryStore(), new Array(1e6).fill(row));
     console.log(seen.size > 1);`,
  );
  expect(result).toEqual({ ...CLEAN, stdout: 'true' });
});

test('rows are written and read where code generation is forbidden', async () => {
  const path = freshPath();
  const rows = range(500, (id) => ({ id, tags: [{ name: `t${id}` }] }));
  const code =
    'await lw.write(args.path, args.rows); console.log(JSON.stringify(await (await lw.openDataset(args.path)).scan().toArray()))';
  const result = await runScript(
    code,
    { path, rows },
    { flags: ['--disallow-code-generation-from-strings'] },
  );
  expect(result).toEqual({ ...CLEAN, stdout: JSON.stringify(rows) });
});

test('LANCEWRIGHT_THREADS sizes the pool, down to one thread', async () => {
  const path = freshPath();
  const code = `
    const rows = Array.from({ length: 50000 }, (_, id) => ({ id, list: [id] }));
    await lw.write(args.path, rows, { memoryLimit: 1 << 18, fsync: false }).catch((error) => console.log(error.message));
    const fs = require('node:fs');
    const names = fs.existsSync('/proc/self/task') && fs.readdirSync('/proc/self/task').map((id) => fs.readFileSync('/proc/self/task/' + id + '/comm', 'utf8'));
    console.log(names ? names.filter((name) => name === 'lancewright\\n').length : process.env.LANCEWRIGHT_THREADS);`;
  const withThreads = async (threads) =>
    (await runScript(code, { path }, { env: { LANCEWRIGHT_THREADS: threads } })).stdout;
  expect([await withThreads('1'), await withThreads('5')]).toEqual(['1', '5']);
  expect(await readRows(path)).toHaveLength(100_000);
  expect(await withThreads('many')).toContain('LANCEWRIGHT_THREADS must be a whole number');
});

test('import and require give the same exports, and neither loads apache-arrow, the AWS SDK or piscina', async () => {
  const { stdout } = await runScript(
    `const esm = await import('lancewright');
     const differing = [...Object.keys(lw), ...Object.keys(esm)].filter((name) => lw[name] !== esm[name]);
     console.log(JSON.stringify([differing, Object.keys(require.cache).filter((file) => /apache-arrow|@aws-sdk|piscina/.test(file))]));`,
  );
  expect(stdout).toBe('[[],[]]');
});

test('npm start writes real data and reads it back', async () => {
  const result = await runNode(['examples/real-data.mjs']);
  expect(result).toMatchObject(CLEAN);
  expect(result.stdout).toMatch(/wrote 200,000 rows.*read back 200,000.*wrote 1,707 rows.*Hualian/s);
});

test('a table may be changed, collected or outlive its worker, and batches can be transferred', async () => {
  const path = await written(range(200_000, (id) => ({ id, s: `row ${id}` })));
  const script = `const { Worker } = require('node:worker_threads');
    const scan = (await lw.openDataset(args.path)).scan();
    for (let run = 0; run < 5; run++) {
      for (const { data } of (await scan.toArrow()).batches) data.children.forEach(({ values }) => values.fill(255));
      gc();
      const job = 'require(process.cwd()).openDataset(' + JSON.stringify(args.path) + ').then((d) => d.scan().toArrow()).then((table) => { globalThis.kept = table; })';
      await require('node:events').once(new Worker(job, { eval: true }), 'exit');
    }
    let left = 0;
    for await (const { data } of scan.batches()) {
      const { buffer } = data.children[1].values;
      structuredClone(buffer, { transfer: [buffer] });
      left += buffer.byteLength;
    }
    console.log(left, (await scan.toArrow()).get(199_999).s);`;
  expect(await runScript(script, { path }, { flags: ['--expose-gc'] })).toEqual({
    status: 0,
    stdout: '0 row 199999',
    stderr: '',
  });
});

describe('an addon that cannot be used gives its remedies', () => {
  test.each([
    ['is missing', (file) => rmSync(file), 'it is not there'],
    ['is for another platform', (file) => (rmSync(file), writeFileSync(file, 'MZ'.repeat(100))), 'ELF'],
    [
      'is of another version',
      (file) => writeFileSync(join(file, '../../../package.json'), '{ "version": "9.0.0", "main": "dist" }'),
      'and lancewright of 9.0.0',
    ],
  ])('when it %s', async (_, spoil, problem) => {
    const copy = freshPath('package');
    cpSync(join(root, 'dist'), join(copy, 'dist'), {
      recursive: true,
      filter: (file) => !file.includes('lancewright-sql'),
    });
    cpSync(join(root, 'package.json'), join(copy, 'package.json'));
    symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'), 'junction');
    const binding = join(copy, 'dist/binding');
    spoil(
      join(
        binding,
        readdirSync(binding).find((name) => name.endsWith('.node')),
      ),
    );
    const { stdout } = await runScript(
      'await require(args.copy).write(args.path, [{ id: 1 }]).catch((error) => console.log(error.code, error.message));',
      { copy, path: freshPath() },
    );
    expect(stdout).toMatch(
      new RegExp(`^UNSUPPORTED .*${problem}.*"npm run build".* or install the package @lancewright/core-`),
    );
  });
});
