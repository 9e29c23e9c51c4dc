import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { from, mapParts, memoryStore, openDataset, openWriter, t, threadExecutor, write } from 'lancewright';
import { filesIn, freshPath, ids, range, readRows, written } from '../support/datasets';
import { fileOf } from '../support/files';
import { job, project, setupFor } from '../support/jobs';
import { runScript, until } from '../support/node';
import { agreedRows } from '../support/pylance';
import { config, freshUrl, s3 } from '../support/s3';

const schema = t.schema({ id: t.float64() });
const executor = threadExecutor({ threads: 3 });
afterAll(() => executor.close());

const writeParts = async (path, parts, module, options?, writerOptions?) =>
  (await openWriter(path, { schema, ...writerOptions })).writeParts(parts, module, { executor, ...options });
const COUNT = 'function* ([first, count]) { for (let id = first; id < first + count; id++) yield { id }; }';

test('parts land in one commit and in their order, over the bases, whichever ends first', async () => {
  const [path, progress] = [freshPath(), []];
  const newBases = ['a', 'b'].map((name) => ({ name, path: freshPath(name) }));
  const parts = [
    [0, 300_000],
    [300_000, 0],
    [300_000, 1],
    [300_001, 2],
  ];
  const options = {
    newBases,
    targetBases: ['a', 'b'],
    onProgress: (report) => progress.push(report),
    checkpoint: { name: 'job', value: '1' },
  };
  const result = await writeParts(path, parts, job(COUNT), options);
  expect(result).toMatchObject({ version: 1, rowsWritten: 300_003, filesWritten: 3 });
  expect(await agreedRows(path)).toHaveRows(ids(300_003));
  expect(progress.at(-1)).toEqual({ rows: 300_003, bytes: result.bytesWritten, fraction: 1 });
  expect(newBases.map((base) => filesIn(base.path).length)).toEqual([2, 1]);
  expect((await writeParts(path, parts, job('() => { throw 1; }'), options)).duplicate).toBe(true);

  const writer = await openWriter(path);
  await writer.write([], { mode: 'overwrite' });
  await writer.cleanup({ olderThan: new Date(Date.now() + 1000) });
  expect(newBases.flatMap((base) => filesIn(base.path))).toEqual([]);
});

test('a job reads shards or splits, and may upsert', async () => {
  const [source, path] = [await openDataset(await written(ids(10))), freshPath()];
  const copy = job('(part, { storage }) => lw.scanPart(part, storage)');
  await writeParts(path, await source.shards({ count: 3 }), copy, { key: 'id', executor: undefined });
  const splits = await from.csv(fileOf('id\n8\n9\n10\n11\n10\n')).split({ count: 3 });
  expect(await writeParts(path, splits, copy, { mode: 'upsert' })).toMatchObject({
    rowsWritten: 4,
    rowsDeleted: 2,
  });
  expect((await agreedRows(path)).map(({ id }) => id)).toEqual([...range(10, (id) => id), 11, 10]);
});

test('mapParts gives JSON in order, from ESM and CommonJS jobs on several threads', async () => {
  const jobs = [
    pathToFileURL(job('async (part) => ({ part })')),
    project({ 'job.cjs': 'module.exports = (part) => ({ part });' }),
    project({
      'job.js':
        "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = (part) => ({ part });",
    }),
  ];
  const parts = [1, 'two', null, { deep: [2n ** 60n] }];
  for (const module of jobs)
    expect(await mapParts(parts, module, { executor })).toEqual(parts.map((part) => ({ part })));

  const [meeting, onProgress] = [freshPath('meeting'), jest.fn()];
  const meet = job(`async (folder) => { const { threadId } = await import('node:worker_threads');
    fs.mkdirSync(folder + '/' + threadId, { recursive: true }); while (fs.readdirSync(folder).length < 3); }`);
  expect(await mapParts([meeting, meeting, meeting], meet, { executor, onProgress })).toEqual([
    null,
    null,
    null,
  ]);
  expect([onProgress.mock.lastCall, await mapParts([], meet)]).toEqual([[{ parts: 3, fraction: 1 }], []]);
});

test("bad rows reach the coordinator with their part, and count against the whole write's limit", async () => {
  const [path, bad] = [freshPath(), []];
  const module = job("(part) => [{ id: part }, { id: 'bad', at: new Date(part) }].slice(part === 1 ? 1 : 0)");
  await expect(writeParts(path, [0], module)).toFailWith('INVALID_VALUE', /^Part 0: Row 1, id: /, {
    part: 0,
    row: 1,
    path: ['id'],
  });
  await expect(writeParts(path, [0, 1, 2], module, { maxBadRows: 2 })).toFailWith(
    'LIMIT_EXCEEDED',
    'maxBadRows',
  );
  await expect(writeParts(path, [1], module, { maxBadRows: 2 })).toFailWith(
    'INVALID_VALUE',
    'Every row was refused',
  );
  await expect(writeParts(path, [0], module, { onBadRow: () => Promise.reject('enough') })).rejects.toBe(
    'enough',
  );
  expect(filesIn(path)).toEqual([]);

  const onBadRow = ({ part, row, code }, value) => (bad[part] = [row, code, Number(value.at)]);
  expect(await writeParts(path, [0, 1, 2], module, { onBadRow })).toMatchObject({
    rowsWritten: 2,
    rowsRejected: 3,
  });
  expect(bad).toEqual([
    [1, 'INVALID_VALUE', 0],
    [0, 'INVALID_VALUE', 1],
    [1, 'INVALID_VALUE', 2],
  ]);
});

test("a failed part fails the write with the job's own error and stack, stops the rest, and leaves no files", async () => {
  const [path, told] = [await written(ids(1), { schema }), freshPath('told')];
  const before = filesIn(path);
  const module = job(`async function* explode(part, { signal }) {
    if (part === 'quick') return yield { id: 1 };
    for (let id = 0; id < 300000; id++) yield { id };
    if (part === 'slow') return new Promise((resolve) => signal.addEventListener('abort', () => resolve(fs.writeFileSync(${JSON.stringify(told)}, 'stop')), fs.writeFileSync(${JSON.stringify(told)}, '')));
    while (!fs.existsSync(${JSON.stringify(told)}));
    throw Object.assign(new RangeError('no model', { cause: new Error('deeper') }), { status: 7, retry() {} });
  }`);
  const error = await writeParts(
    path,
    ['quick', 'slow', 'bad', 'quick'],
    module,
    {},
    { maxRowsPerFile: 50_000 },
  ).catch((thrown) => thrown);
  expect(error).toMatchObject({
    name: 'RangeError',
    message: 'no model',
    status: 7,
    cause: { message: 'deeper' },
  });
  expect([error instanceof RangeError, error.stack]).toEqual([
    true,
    expect.stringMatching(/at explode \(.*job\.mjs:7/),
  ]);
  expect([filesIn(path), readFileSync(told, 'utf8')]).toEqual([before, 'stop']);
  await expect(mapParts([1], job("() => { throw 'text'; }"), { executor })).rejects.toBe('text');
});

test.each([
  ['heeds it', 'for (;;) yield { id: 1 };'],
  ['never gives its thread back', 'for (;;);'],
])('an abort leaves no version and no files when the job %s', async (_, rest) => {
  const [path, stop] = [await written(ids(1), { schema }), new AbortController()];
  const before = filesIn(path);
  const module = job(`function* () { for (let id = 0; id < 400000; id++) yield { id }; ${rest} }`);
  const writing = writeParts(path, [1, 2], module, { signal: stop.signal }, { maxRowsPerFile: 50_000 });
  await until(() => filesIn(path).length > before.length + 2);
  stop.abort('enough');
  await expect(writing).rejects.toBe('enough');
  expect([filesIn(path), await mapParts([1], job('(part) => part'), { executor })]).toEqual([before, [1]]);
});

test('a thread that dies fails its call, and no more', async () => {
  const path = await written(ids(1), { schema });
  const before = filesIn(path);
  const module = job('function* () { for (let id = 0; id < 400000; id++) yield { id }; process.exit(3); }');
  await expect(writeParts(path, [1], module, {}, { maxRowsPerFile: 50_000 })).rejects.toThrow(
    /exited with code: 3/,
  );
  await expect(
    mapParts([1], job("() => new Promise(() => setTimeout(() => { throw new Error('stray'); }))"), {
      executor,
    }),
  ).rejects.toThrow('stray');
  expect([filesIn(path), await mapParts([1], job('(part) => part'), { executor })]).toEqual([before, [1]]);
});

test("workers get their storage from setup, and never fall back from the writer's own", async () => {
  const [url, source] = [freshUrl(), freshUrl()];
  await write(source, ids(4), { s3 });
  const [shards, copy] = [
    await (await openDataset(source, { s3 })).shards({ count: 2 }),
    job('(part, { storage }) => lw.scanPart(part, storage)'),
  ];
  for (const [location, access] of [
    [url, { s3 }],
    [url, { s3: { ...config, credentials: async () => config.credentials } }],
    [freshPath(), { storage() {} }],
    [memoryStore(), {}],
  ])
    await expect(writeParts(location, shards, copy, {}, access)).toFailWith(
      'INVALID_ARGUMENT',
      'Pass an executor with setup',
    );

  await using prepared = threadExecutor({ threads: 2, setup: setupFor(config) });
  await writeParts(url, shards, copy, { executor: prepared }, { s3 });
  await writeParts(url, shards, copy, {}, { s3: config });
  expect(await (await openDataset(url, { s3 })).scan().toArray()).toEqual([...ids(4), ...ids(4)]);
});

test('wrong jobs, parts and executors are refused by name', async () => {
  const identity = job('(part) => part');
  await expect(mapParts([1], (() => 1) as never)).toFailWith('INVALID_ARGUMENT', 'cannot cross threads');
  await expect(mapParts([1], 'missing.mjs')).toFailWith('NOT_FOUND', 'import.meta.url');
  await expect(mapParts([1], job('7'), { executor })).toFailWith(
    'INVALID_ARGUMENT',
    'default export must be a function',
  );
  await expect(mapParts([1], job('('), { executor })).rejects.toThrow(SyntaxError);
  await expect(mapParts([{ at: new Date() }], identity)).toFailWith(
    'INVALID_ARGUMENT',
    'Part 0 is not JSON, at at',
  );
  await expect(mapParts([1], job('() => NaN'), { executor })).toFailWith(
    'INVALID_ARGUMENT',
    'The result of part 0 is not JSON',
  );
  await expect(mapParts([1], identity, { executor: {} as never })).toFailWith(
    'INVALID_ARGUMENT',
    'threadExecutor',
  );
  await expect(writeParts(freshPath(), [1], identity)).toFailWith('INVALID_ARGUMENT', 'A source is');
  await expect(writeParts(freshPath(), [1], identity, {}, { schema: undefined })).toFailWith(
    'INVALID_ARGUMENT',
    'Pass schema',
  );

  const broken = threadExecutor({ setup: project({ 'setup.mjs': 'export default { S3: {} };' }) });
  await expect(mapParts([1], identity, { executor: broken })).toFailWith(
    'INVALID_ARGUMENT',
    'Did you mean "s3"',
  );
  await broken.close();
  await expect(mapParts([1], identity, { executor: broken })).toFailWith('CLOSED');
  const path = freshPath();
  expect([(await writeParts(path, [], identity)).version, await readRows(path)]).toEqual([1, []]);
});

test('an executor that is never closed keeps no process alive', async () => {
  const script = 'console.log(await lw.mapParts([1, 2], args.job, { executor: lw.threadExecutor() }))';
  expect(await runScript(script, { job: job('(part) => part * 2') })).toEqual({
    status: 0,
    stdout: '[ 2, 4 ]',
    stderr: '',
  });
});

test('a job that does not parse, or returns nothing, is named', async () => {
  await expect(mapParts([1], job('() => {'))).rejects.toThrow(/while loading .*\.mjs/);
  await expect(writeParts(freshPath(), [1], job('() => {}'))).toFailWith(
    'INVALID_ARGUMENT',
    'returned nothing for part 0',
  );
});
