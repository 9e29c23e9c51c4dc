import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { from, mapParts, openDataset, openWriter, s3Store, t, threadExecutor, write } from 'lancewright';
import { rayExecutor } from 'lancewright/ray';
import { collect, filesIn, freshPath, ids, range, readRows, written } from '../support/datasets';
import { blocksOf, readersProject } from '../support/docs';
import { folderOf } from '../support/files';
import { job, project, setupFor } from '../support/jobs';
import { root, runNode, until } from '../support/node';
import { agreedRows, py, setting } from '../support/pylance';
import { config, freshUrl, openUploads, storageOptions } from '../support/s3';

const python = setting('TEST_PYTHON');
// Short, because Ray keeps sockets there.
const scratch = mkdtempSync(join(tmpdir(), 'ray'));
Object.assign(process.env, {
  RAY_USAGE_STATS_ENABLED: '0',
  RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: '0',
  RAY_TMPDIR: scratch,
  LANCEWRIGHT_PYTHON: python,
});

let cluster, lines, address;
beforeAll(async () => {
  // A dead node is noticed in seconds rather than half a minute.
  const quick = {
    RAY_health_check_period_ms: '1000',
    RAY_health_check_failure_threshold: '4',
    RAY_health_check_initial_delay_ms: '1000',
  };
  cluster = spawn(python, [join(__dirname, '../support/cluster.py')], {
    stdio: ['pipe', 'pipe', 'ignore'],
    env: { ...process.env, ...quick },
  });
  lines = createInterface(cluster.stdout)[Symbol.asyncIterator]();
  address = (await lineWith('address ')).split(' ')[1];
});
afterAll(async () => {
  cluster.stdin.end();
  if (cluster.exitCode === null) await once(cluster, 'exit');
  rmSync(scratch, { recursive: true, force: true });
});

async function lineWith(start) {
  for (let next; !(next = await lines.next()).done;) if (next.value.startsWith(start)) return next.value;
  throw new Error('The Ray cluster has ended.');
}

const schema = t.schema({ id: t.float64() });
const onRay = (options?) => ({ executor: rayExecutor({ address, ...options }) });

test("a job's own files are sent along, and its packages are found on the machine", async () => {
  const module = project({
    'src/job.js': `import { twice } from '../shared/twice.cjs'; import offset from 'offset'; import { readFileSync } from 'node:fs';
      const table = JSON.parse(readFileSync(new URL('./table.json', import.meta.url)));
      export default (part) => (console.log('noise'), [twice(part) + offset + table.base, import.meta.url]);`,
    'src/table.json': '{ "base": 100 }',
    'src/package.json': '{ "type": "module" }',
    'shared/twice.cjs': "exports.twice = (n) => n * require('./factor');",
    'shared/factor.js': 'module.exports = 2;',
    'node_modules/offset/index.js': 'module.exports = 10;',
  });
  const results = await mapParts(
    range(40, (part) => part),
    module,
    onRay(),
  );
  expect(results.map(([value]) => value)).toEqual(range(40, (part) => 110 + 2 * part));
  expect(results.filter(([, url]) => url.includes(dirname(module)))).toEqual([]);
});

test("a job's error, its bad rows and an abort behave as on threads", async () => {
  const path = await written(ids(1), { schema });
  const [writer, before, stop] = [
    await openWriter(path, { maxRowsPerFile: 50_000 }),
    filesIn(path),
    new AbortController(),
  ];
  const module = job(`function* explode(part) {
    for (let id = 0; id < 200000 || part === 'endless'; id++) yield { id: part === 'bad' && id === 5 ? 'five' : id };
    if (part === 'throw') throw new TypeError('no model');
  }`);
  const error = await writer
    .writeParts(['ok', 'endless', 'throw'], module, onRay())
    .catch((thrown) => thrown);
  expect([error instanceof TypeError, error.stack, filesIn(path)]).toEqual([
    true,
    expect.stringMatching(/no model\n.*at explode /),
    before,
  ]);
  const aborted = writer.writeParts(['endless', 'endless'], module, {
    ...onRay(),
    signal: stop.signal,
    onProgress: () => stop.abort('enough'),
  });
  await expect(aborted).rejects.toBe('enough');
  expect(filesIn(path)).toEqual(before);

  const onBadRow = jest.fn();
  expect(await writer.writeParts(['ok', 'bad'], module, { ...onRay(), onBadRow })).toMatchObject({
    rowsWritten: 399_999,
    rowsRejected: 1,
  });
  expect(onBadRow.mock.calls).toMatchObject([[{ code: 'INVALID_VALUE', part: 1, row: 5 }, { id: 'five' }]]);
});

test('a part whose process dies is tried again, doubles no row and no bad row, and leaves no file', async () => {
  const [path, mark, onBadRow] = [freshPath(), freshPath('mark'), jest.fn()];
  const module = job(`function* (mark) {
    yield { id: 'bad' };
    for (let id = 0; id < 400000; id++) yield { id };
    if (mark && fs.existsSync(mark)) return;
    if (mark) fs.writeFileSync(mark, '');
    process.kill(process.pid, 'SIGKILL');
  }`);
  const writer = await openWriter(path, { schema, maxRowsPerFile: 100_000 });
  await writer.writeParts([mark], module, { ...onRay(), onBadRow });
  expect([onBadRow.mock.calls.length, filesIn(join(path, 'data')).length]).toEqual([1, 4]);
  expect(await agreedRows(path)).toHaveRows(ids(400_000));
  await expect(writer.writeParts([null], module, { ...onRay({ maxRetries: 1 }), onBadRow })).toFailWith(
    'STORAGE',
    /Part 0 failed on every try.*status -9/,
  );
  expect(filesIn(join(path, 'data'))).toHaveLength(4);
});

test('what is missing is named', async () => {
  const identity = job('(part) => part');
  const bare = freshPath('venv');
  await promisify(execFile)(python, ['-m', 'venv', '--without-pip', bare]);
  const outdated = folderOf({ 'node_modules/lancewright/package.json': '{ "version": "0.0.1" }' });
  for (const [options, code, message] of [
    [{ python: 'no-such-python' }, 'UNSUPPORTED', 'Cannot start no-such-python'],
    [{ python: join(bare, 'bin/python') }, 'UNSUPPORTED', 'has no Ray'],
    [{ project: bare }, 'UNSUPPORTED', /The Ray machine \S+ has no lancewright/],
    [{ project: outdated }, 'UNSUPPORTED', 'has lancewright 0.0.1'],
    [{ resources: { GPU: 1 } }, 'UNSUPPORTED', 'GPU'],
  ] as const)
    await expect(mapParts([1], identity, onRay(options))).toFailWith(code, message);
  await expect(mapParts([1], job("async () => import('left-pad')"), onRay())).rejects.toThrow(
    "Cannot find package 'left-pad'",
  );
  const writer = await openWriter(freshUrl(), { schema, s3: config });
  await expect(writer.writeParts([1], identity, onRay())).toFailWith('INVALID_ARGUMENT', 'setup');

  const code = `import importlib.util, os
spec = importlib.util.spec_from_file_location('machine', path); machine = importlib.util.module_from_spec(spec); spec.loader.exec_module(machine)
saved, os.environ['PATH'] = os.environ['PATH'], ''
try: return machine.run_part({'task': {'id': 'a'}}, None, 0, '1')['failure']
finally: os.environ['PATH'] = saved`;
  expect(await py(code, { path: join(root, 'dist/ray/machine.py') })).toMatch('has no node on its PATH');
});

test('the embeddings example fills the same vectors on threads and on Ray', async () => {
  const rows = range(2500, (id) => ({ id, text: id === 7 ? null : `Document ${id} é` }));
  const targets = [await written(rows), await written(rows)];
  for (const [index, target] of targets.entries()) {
    const run = await runNode(['examples/embeddings/fill.mjs', target, ...(index > 0 ? [address] : [])]);
    expect(run).toMatchObject({ status: 0, stdout: expect.stringMatching('Embedded 2499 rows') });
  }
  const [onThreads, onCluster] = await Promise.all(targets.map((target) => readRows(target)));
  expect([onCluster, onThreads[7].vector, Math.hypot(...onThreads[0].vector)]).toEqual([
    onThreads,
    null,
    expect.closeTo(1),
  ]);
  expect(await py("return lance.dataset(path).count_rows('vector is not null')", { path: targets[1] })).toBe(
    2499,
  );
});

test('a fill whose worker dies still stores each value once', async () => {
  const [path, marker] = [await written(ids(30)), freshPath('died')];
  const run = job(`(rows) => {
    if (rows[0].id === 20 && !fs.existsSync(${JSON.stringify(marker)})) {
      fs.writeFileSync(${JSON.stringify(marker)}, '');
      process.kill(process.pid, 'SIGKILL');
    }
    return rows.map(({ id }) => ({ twice: id * 2 }));
  }`);
  const result = await (
    await openWriter(path)
  ).fillColumns({ twice: t.int32() }, { run, batchSize: 20, commitEveryMs: 0, ...onRay() });
  expect([result.rowsFilled, await agreedRows(path)]).toEqual([
    30,
    range(30, (id) => ({ id, twice: id * 2 })),
  ]);
});

test('the Python example trains on shards of each kind through pylance', async () => {
  const rows = range(3000, (id) => ({
    id: BigInt(id),
    at: id % 9 ? new Date((id * 7919) % 1000) : null,
    vector: Float32Array.of(id % 7, id % 5),
    label: 2 * (id % 7) - (id % 5),
  }));
  const path = await written(rows, { maxRowsPerFile: 700 });
  await py("lance.dataset(path).delete('id % 10 = 0')", { path });
  const dataset = await openDataset(path);
  const kinds = await Promise.all(
    [{ count: 4 }, { key: 'id', count: 3 }, { key: 'at', count: 3 }].map((options) =>
      dataset.shards(options),
    ),
  );
  const file = freshPath('json');
  writeFileSync(file, JSON.stringify(kinds.flat()));
  const options = { cwd: root, env: { ...process.env, RAY_ADDRESS: address } };
  const { stdout } = await promisify(execFile)(
    python,
    ['examples/train_on_shards.py', file, 'vector', 'label'],
    options,
  );
  expect(JSON.parse(stdout)).toEqual({ rows: 3 * 2700, weights: [2, -1] });
});

// Last, because it leaves the cluster with one node.
test('one job gives the same dataset on threads and on two nodes against S3, also when a node is killed midway', async () => {
  const [source, setup, marks] = [freshUrl(), setupFor(config), freshPath('marks')];
  await write(source, from.columns({ id: Float64Array.from({ length: 600_000 }, (_, id) => id) }), {
    s3: config,
  });
  const shards = await (await openDataset(source, { s3: config })).shards({ count: 6 });
  const module = job(`async function* ({ shard, marks, stalls }, { storage }) {
    const node = process.env.NODE_NAME ?? 'first';
    fs.mkdirSync(marks + '/' + node, { recursive: true });
    // The first node must not get through all parts before the second has begun one.
    while (stalls !== undefined && !fs.existsSync(marks + '/second')) await new Promise((resolve) => setTimeout(resolve, 10));
    for await (const { id } of (await lw.scanPart(shard, storage)).rows()) yield { id: id * 2 };
    if (stalls && node === 'second') await new Promise(() => fs.writeFileSync(marks + '/stalled', ''));
  }`);
  async function run(executor, stalls?) {
    const [url, folder] = [freshUrl(), `${marks}-${stalls}`];
    const writer = await openWriter(url, { schema, s3: config, maxRowsPerFile: 20_000 });
    const writing = writer.writeParts(
      shards.map((shard) => ({ shard, marks: folder, stalls })),
      module,
      { executor },
    );
    if (stalls) {
      await Promise.race([until(() => existsSync(join(folder, 'stalled'))), writing]);
      cluster.stdin.write('\n');
      await lineWith('killed');
    }
    await writing;
    await executor.close();
    const code =
      "ds = lance.dataset(url, storage_options=options); ds.validate(); return [ds.version, np.array_equal(ds.to_table()['id'], np.arange(600_000) * 2)]";
    const files = await collect(s3Store(url, config).list('data/'));
    expect([await py(code, { url, options: storageOptions }), files.length, await openUploads(url)]).toEqual([
      [1, true],
      30,
      [],
    ]);
    return readdirSync(folder);
  }
  await run(threadExecutor({ setup }));
  expect(await run(rayExecutor({ address, setup }), false)).toEqual(['first', 'second']);
  expect(await run(rayExecutor({ address, setup }), true)).toEqual(['first', 'second', 'stalled']);
});

test('the example of the docs runs', async () => {
  const [first, ...rest] = blocksOf('docs/parallel.md', 'js');
  const { cwd } = readersProject({
    'main.js': first + rest.find((code) => code.includes('lancewright/ray')),
  });
  expect(await runNode(['main.js'], { cwd, env: { RAY_ADDRESS: address } })).toMatchObject({ status: 0 });
  expect(await agreedRows(join(cwd, 'counted.lance'))).toHaveLength(4);
});
