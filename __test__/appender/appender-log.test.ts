import { appendFileSync, cpSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { openDataset, openWriter, t, write } from 'lancewright';
import { encodeWatermark } from '../../dist/appender/log/watermark.js';
import { filesIn, freshPath, ids, readRows, written } from '../support/datasets';
import { startScript, until } from '../support/node';
import { agreedRows, py } from '../support/pylance';
import { flaky, stalling } from '../support/races';
import { config, freshUrl, storageOptions } from '../support/s3';
import { randomFrom, sampleRows, schemas, search } from '../support/samples';
import { runWatched } from '../support/syscalls';

const NEVER = { maxDelayMs: 3_600_000 };
const open = async (path, log, options?, writerOptions?) =>
  (await openWriter(path, writerOptions)).openAppender({ log, ...options });
const replay = async (path, log, options?) => (await open(path, log, options)).close();
const segmentsIn = (log) => filesIn(log).filter((name) => /^\d+\.log$/.test(name));
const idOf = (log) => JSON.parse(readFileSync(join(log, 'log.json'), 'utf8')).id;
const contentsOf = (log) => filesIn(log).map((name) => [name, readFileSync(join(log, name), 'hex')]);

/** A log that holds these calls, each in a frame, none of which has reached the dataset. */
async function stranded(path, calls, writerOptions?) {
  const [log, { store, state }] = [freshPath('log'), flaky(path)];
  const appender = await open(
    store,
    log,
    { ...NEVER, closeTimeoutMs: 0, onError() {} },
    { fsync: false, ...writerOptions },
  );
  for (const call of calls) await appender.append(call);
  state.isDown = true;
  await expect(appender.close()).toFailWith('STORAGE', 'safe in the log');
  return log;
}

test('calls resolve before their commit, and the log shrinks as rows are committed', async () => {
  const [path, log] = [await written(ids(1)), freshPath('log')];
  const appender = await open(path, log, NEVER);
  await Promise.all(ids(50, 1).map((row) => appender.append(row)));
  expect([await readRows(path), segmentsIn(log).length, appender.stats().logBytes > 0]).toEqual([
    ids(1),
    1,
    true,
  ]);
  await appender.flush();
  expect([await agreedRows(path), segmentsIn(log), appender.stats().logBytes]).toEqual([ids(51), [], 0]);
  await appender.close();
  expect(await replay(path, log)).toMatchObject({ version: 2, rowsWritten: 0 });
});

test('random rows of random schemas come out of a log exactly', async () => {
  const property = fc.asyncProperty(schemas('2.2'), fc.nat(), async (schema, seed) => {
    const [path, rows] = [freshPath(), sampleRows(schema, 70, randomFrom(seed))];
    const input = rows.map((row) => row.input);
    await replay(path, await stranded(path, [input[0], input.slice(1)], { schema }));
    expect(await readRows(path)).toHaveRows(rows.map(({ read }) => read));
    expect((await openDataset(path)).schema).toEqual(schema);
  });
  await fc.assert(property, search(25));
});

test('a replay happens once, even if its segments come back, and after a restore', async () => {
  const path = await written(ids(1));
  const [log, copy] = [await stranded(path, ids(3, 1)), freshPath('log')];
  cpSync(log, copy, { recursive: true });
  expect(await replay(path, log)).toMatchObject({ rowsWritten: 3 });
  expect([(await replay(path, copy)).rowsWritten, await agreedRows(path)]).toEqual([0, ids(4)]);

  await (await openWriter(path)).restore(1);
  await using appender = await open(path, log);
  await appender.append({ id: 1 });
  await appender.flush();
  expect(await readRows(path)).toEqual(ids(2));
});

test('a tail that a crash tore anywhere is reported and kept aside, and the log goes on', async () => {
  const path = await written(ids(1));
  const log = await stranded(path, ids(2, 1));
  const whole = readFileSync(join(log, segmentsIn(log)[0]));
  const tears = [
    ...[1, 23, 24, 30, whole.length / 2 - 1].map(
      (kept) => (file) => truncateSync(file, whole.length / 2 + kept),
    ),
    (file) => writeFileSync(file, Buffer.from(whole).fill(0, whole.length - 40, whole.length - 20)),
    (file) => (truncateSync(file, whole.length / 2), appendFileSync(file, Buffer.alloc(4096))),
  ];
  const saved = freshPath('saved');
  cpSync(path, saved, { recursive: true });
  for (const tear of tears) {
    const copy = freshPath('log');
    rmSync(path, { recursive: true });
    cpSync(saved, path, { recursive: true });
    cpSync(log, copy, { recursive: true });
    tear(join(copy, segmentsIn(copy)[0]));
    // The crash came before the second call was acknowledged.
    writeFileSync(join(copy, 'watermark'), encodeWatermark({ acknowledged: 1, committed: 0 }, idOf(copy)));
    const errors = [];
    const appender = await open(path, copy, { onError: (error) => errors.push(error.message) });
    expect([errors, filesIn(copy)]).toEqual([
      [expect.stringContaining('no whole frame')],
      expect.arrayContaining([expect.stringMatching(/^torn-/)]),
    ]);
    await appender.append({ id: 2 });
    await appender.close();
    expect(await readRows(path)).toEqual(ids(3));
  }
});

test('any changed byte before the tail is CORRUPT, and nothing is replayed or removed', async () => {
  const path = await written(ids(1));
  const log = await stranded(path, ids(2, 1));
  const file = join(log, segmentsIn(log)[0]);
  const whole = readFileSync(file);
  for (let at = 0; at < whole.length / 2; at += at < 30 ? 1 : 17) {
    writeFileSync(
      file,
      whole.map((byte, index) => (index === at ? byte ^ 4 : byte)),
    );
    await expect(open(path, log)).toFailWith('CORRUPT', 'the frame at byte 0', { file });
  }
  writeFileSync(file, whole);
  writeFileSync(join(log, '0000000000000009.log'), '');
  await expect(open(path, log)).toFailWith('CORRUPT', 'entry 3 should follow');
  rmSync(join(log, '0000000000000009.log'));
  await replay(path, log);
  expect(await readRows(path)).toEqual(ids(3));
});

test('a log of another dataset, of a later format, or without its identity is refused', async () => {
  const [path, other] = [await written(ids(1)), await written(ids(1))];
  const log = await stranded(path, ids(1, 1));
  const identity = join(log, 'log.json');
  const text = readFileSync(identity, 'utf8');
  await expect(open(other, log)).toFailWith('INVALID_ARGUMENT', `holds rows for ${path}`);
  writeFileSync(identity, JSON.stringify({ format: 3, checksum: crc32('{"format":3}') }));
  await expect(open(path, log)).toFailWith('UNSUPPORTED', 'format 3');
  rmSync(identity);
  await expect(open(path, log)).toFailWith('CORRUPT', 'log.json');
  writeFileSync(identity, text);
  await replay(path, log);
  await replay(other, log);
  expect([await readRows(path), await readRows(other)]).toEqual([ids(2), ids(1)]);
});

test('acknowledged rows that no longer fit stay in the log until they do', async () => {
  const [path, log] = [await written([{ id: 0, name: 'a' }]), freshPath('log')];
  const writer = await openWriter(path);
  const appender = await writer.openAppender({ log, ...NEVER, onError() {} });
  await appender.append({ id: 1, name: 'b' });
  await writer.renameColumn('name', 'label');
  await expect(appender.flush()).toFailWith('SCHEMA_MISMATCH', /name.*safe in the log/);
  await expect(appender.append({ id: 2 })).toFailWith('SCHEMA_MISMATCH', 'safe in the log');
  await expect(appender.close()).toFailWith('SCHEMA_MISMATCH');
  await expect(open(path, log)).toFailWith('SCHEMA_MISMATCH', 'safe in the log');
  await writer.renameColumn('label', 'name');
  await replay(path, log);
  expect((await agreedRows(path)).map(({ name }) => name)).toEqual(['a', 'b']);
});

test('any flipped bit of log.json is CORRUPT, and the log stays', async () => {
  const path = await written(ids(1));
  const log = await stranded(path, ids(3, 1));
  const [file, before] = [join(log, 'log.json'), contentsOf(log)];
  const whole = readFileSync(file);
  const writer = await openWriter(path, { fsync: false });
  for (let bit = 0; bit < 8 * whole.length; bit++) {
    writeFileSync(
      file,
      whole.map((byte, index) => (index === bit >> 3 ? byte ^ (1 << (bit & 7)) : byte)),
    );
    await expect(writer.openAppender({ log })).toFailWith('CORRUPT', 'Nothing was replayed or removed', {
      file,
    });
  }
  writeFileSync(file, whole);
  await writer.cleanup({ keepVersions: 1 });
  expect(contentsOf(log)).toEqual(before);
  await replay(path, log);
  expect(await agreedRows(path)).toEqual(ids(4));
});

test('acknowledged entries that are missing from the end are CORRUPT, until their loss is accepted', async () => {
  const path = await written(ids(1));
  const log = await stranded(path, ids(40, 1));
  const file = join(log, segmentsIn(log)[0]);
  const whole = readFileSync(file);
  writeFileSync(file, Buffer.from(whole).fill(0, whole.length - 8192));
  await expect(open(path, log)).toFailWith('CORRUPT', 'Nothing was replayed or removed', { file });
  // From the start of a frame on, zeros look like a tear.
  const kept = 20;
  writeFileSync(file, whole.fill(0, whole.length / 2));
  const before = contentsOf(log);
  await expect(open(path, log)).toFailWith('CORRUPT', / to 40 are missing from its end/, { file });
  expect([contentsOf(log), await readRows(path)]).toEqual([before, ids(1)]);
  rmSync(join(log, 'watermark'));
  const errors = [];
  await replay(path, log, { onError: (error) => errors.push(error.code) });
  expect([errors, await readRows(path)]).toEqual([['CORRUPT'], ids(1 + kept)]);
});

test('replicas that start from copies of one empty log each land their rows', async () => {
  const [path, log, copy] = [await written(ids(1)), freshPath('log'), freshPath('log')];
  const first = await open(path, log);
  await first.append({ id: 1 });
  await first.close();
  cpSync(log, copy, { recursive: true });
  const { store, state } = flaky(path);
  const replicas = [
    await open(path, log, NEVER),
    await open(store, copy, { ...NEVER, closeTimeoutMs: 0, onError() {} }),
  ];
  for (const [index, appender] of replicas.entries()) await appender.append({ id: 2 + index });
  await replicas[0].close();
  state.isDown = true;
  await expect(replicas[1].close()).toFailWith('STORAGE', 'safe in the log');
  await replay(path, copy);
  expect(await agreedRows(path)).toEqual(ids(4));
});

test('a log that was copied while in use keeps the rows that the copy would have hidden', async () => {
  const [path, log, copy] = [await written(ids(1)), freshPath('log'), freshPath('log')];
  const appender = await open(path, log, { ...NEVER, onError() {} });
  await appender.append({ id: 1 });
  cpSync(log, copy, { recursive: true });
  await appender.append({ id: 2 });
  await replay(path, copy);
  await expect(appender.close()).toFailWith('INVALID_ARGUMENT', 'must be a copy');
  await expect(open(path, log)).toFailWith('INVALID_ARGUMENT', 'copied while it was in use');
  rmSync(join(log, 'copied'));
  await replay(path, log);
  expect(await agreedRows(path)).toEqual(ids(3));
});

test('a call stays in the log while a restore has moved its checkpoint back', async () => {
  const [path, log] = [await written(ids(1)), freshPath('log')];
  const writer = await openWriter(path);
  await writer.write([{ id: 1 }], { checkpoint: { name: 'queue', value: '1' } });
  const appender = await open(path, log, { ...NEVER, onError() {} });
  await appender.append({ id: 2 }, { checkpoint: { name: 'queue', value: '2', after: '1' } });
  await writer.restore(1);
  await expect(appender.close()).toFailWith('CONFLICT', 'safe in the log');
  await expect(open(path, log)).toFailWith('CONFLICT', 'safe in the log');
  await writer.restore(2);
  await replay(path, log);
  expect([await agreedRows(path), (await openDataset(path)).checkpoints]).toEqual([ids(3), { queue: '2' }]);
});

test('a second appender on a log is refused while the first lives, in this process or another', async () => {
  const [path, log] = [freshPath(), freshPath('log')];
  const script = `const appender = await (await lw.openWriter(args.path)).openAppender({ log: args.log, maxDelayMs: 3600000 });
    await appender.append({ id: 0 }); console.log('logged'); setInterval(() => {}, 1000);`;
  const holder = startScript(script, { path, log });
  await holder.printed();
  await expect(open(path, log)).toFailWith('CONFLICT', 'in use by another appender');
  holder.child.kill('SIGKILL');
  await holder.ended;

  const appender = await open(path, log);
  await expect(open(path, log)).toFailWith('CONFLICT', 'in use');
  await appender.close();
  expect([(await replay(path, log)).version, await readRows(path)]).toEqual([1, ids(1)]);
});

describe('under a library that watches system calls (Linux)', () => {
  const OPEN =
    'const appender = await (await lw.openWriter(args.path)).openAppender({ log: args.log, maxDelayMs: 3600000, onError() {} });';

  test('callers share one sync of the segment and its folder, which precedes their answers', async () => {
    const [path, log, calls] = [freshPath(), freshPath('log'), freshPath('calls')];
    const script = `${OPEN} await Promise.all([1, 2, 3].map((id) => appender.append({ id }))); process.kill(process.pid, 'SIGKILL');`;
    await runWatched(script, { path, log }, { SYSCALL_LOG: calls });
    const synced = readFileSync(calls, 'utf8')
      .trim()
      .split('\n')
      .map((call) => basename(call));
    expect(synced.slice(-2)).toEqual([basename(log), '0000000000000001.log']);
    expect(synced.filter((name) => name.startsWith('0'))).toHaveLength(1);
  });

  test('a full disk refuses the calls, which are then never replayed', async () => {
    const [path, log] = [await written(ids(1)), freshPath('log')];
    const script = `${OPEN} console.log(await appender.append({ id: 1 }).catch((error) => error.code)); await appender.close();`;
    expect(await runWatched(script, { path, log }, { FULL_PATH: '0001.log' })).toMatchObject({
      status: 0,
      stdout: 'STORAGE',
    });
    expect((await replay(path, log)).rowsWritten).toBe(0);
  });
});

describe.each([
  ['disk', freshPath, {}, null],
  ['S3', freshUrl, { s3: config }, storageOptions],
])('on %s', (_, fresh, access, pylanceOptions) => {
  test.each([
    ['with a log', () => freshPath('log')],
    ['without', () => undefined],
  ])(
    'kill -9 at random moments, %s, loses no acknowledged call, doubles none and splits none',
    async (_name, makeLog) => {
      const [url, log, random] = [fresh(), makeLog(), randomFrom(2)];
      await write(url, [], { ...access, schema: t.schema({ call: t.float64() }) });
      const script = `const writer = await lw.openWriter(args.url, args.access);
      const say = (line) => require('node:fs').writeSync(1, line + '\\n');
      say('opening');
      const appender = await writer.openAppender({ log: args.log, maxDelayMs: args.delay, retainMs: 0 });
      let next = args.round * 1e6;
      await Promise.all([1, 1, 3].map(async (rows) => {
        for (let call; (call = ++next); say(call + ' ' + rows)) await appender.append(rows > 1 ? [{ call: -call }, { call: -call }, { call: -call }] : { call });
      }));`;
      const acknowledged = [];
      for (let round = 0; round < 15; round++) {
        // Every third dies early, in the replay of all that its predecessor kept back.
        const run = startScript(script, {
          url,
          log,
          access,
          round,
          delay: log && round % 3 === 1 ? 60_000 : 0,
        });
        await run.printed(round % 3 === 2 ? 1 : 2);
        await setTimeout(random.below(round % 3 === 2 ? 60 : 400));
        run.child.kill('SIGKILL');
        expect(await run.ended).toMatchObject({ status: 'SIGKILL', stderr: '' });
        acknowledged.push(
          ...run
            .lines()
            .slice(1)
            .map((line) => line.split(' ').map(Number)),
        );
      }
      await (await open(url, log, {}, access)).close();

      const code =
        "ds = lance.dataset(url, storage_options=options); ds.validate(); return ds.to_table()['call'].to_pylist()";
      const counts = new Map();
      for (const call of await py(code, { url, options: pylanceOptions }))
        counts.set(call, (counts.get(call) ?? 0) + 1);
      expect(acknowledged.filter(([call, rows]) => !counts.has(rows > 1 ? -call : call))).toEqual([]);
      expect([...counts].filter(([call, count]) => count !== (call < 0 ? 3 : 1))).toEqual([]);
      expect((await (await openDataset(url, access)).verify()).ok).toBe(true);
    },
  );
});

test.each([
  ['2.2', { meta: {} }],
  ['2.2', [{ list: [{}] }]],
  ['2.0', { meta: { a: 1 } }],
])(
  'in %s, %j would be null in rows where Lance cannot store that, and is refused alone',
  async (fileVersion, bad) => {
    const path = freshPath();
    const appender = await open(path, freshPath('log'), NEVER, { fileVersion });
    const calls = await Promise.allSettled([{ id: 0 }, bad, { id: 1 }].map((rows) => appender.append(rows)));
    await appender.close();
    expect(calls.map(({ reason }) => reason?.code)).toEqual([undefined, 'UNSUPPORTED', undefined]);
    expect(await agreedRows(path)).toEqual(ids(2));
  },
);

test("more values than a dictionary's keys can serve go to several files", async () => {
  const path = freshPath();
  await py(
    "lance.write_dataset(pa.table({'v': pa.array(['a'], pa.dictionary(pa.int8(), pa.string()))}), path)",
    { path },
  );
  const rows = ids(300).map(({ id }) => ({ v: `v${id}` }));
  const appender = await open(path, freshPath('log'), { ...NEVER, compact: false });
  await Promise.all(rows.map((row) => appender.append(row)));
  await appender.close();
  expect(await readRows(path)).toEqual([{ v: 'a' }, ...rows]);
  expect(await py('return sum(len(batch) for batch in lance.dataset(path).to_batches())', { path })).toBe(
    301,
  );
});

test('close ends though the store never answers, and leaves the log to the next appender', async () => {
  const [path, log] = [await written(ids(1)), freshPath('log')];
  let answer;
  const store = {
    ...stalling(path, () => new Promise((resolve) => (answer = resolve)), 'put', /^data/),
    uri: path,
  };
  const appender = await open(store, log, { ...NEVER, closeTimeoutMs: 0 });
  await appender.append({ id: 1 });
  await expect(appender.close()).toFailWith('STORAGE', 'safe in the log');
  await replay(path, log);
  answer();
  await until(() => appender.stats().pendingRows === 0);
  expect(await readRows(path)).toEqual(ids(2));
});
