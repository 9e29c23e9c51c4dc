import { execFileSync } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { from, openDataset, s3Store, t, write } from 'lancewright';
import { filesIn, freshPath, gate, range, written } from '../support/datasets';
import { fileOf, folderOf, imported, inPieces, vegaFile } from '../support/files';
import { runScript } from '../support/node';
import { py, pylanceRows } from '../support/pylance';
import { faultyS3, freshUrl, s3 } from '../support/s3';

const idsOf = async (source) => (await imported(source)).map(({ id }) => Number(id));

const TREE = {
  'part-10.csv': 'id\n10\n',
  'part-9.CSV': 'name;id\nnine;9\n',
  'sub/[a] (1).csv': 'id\n11\n',
  'README.md': 'Not data',
  _SUCCESS: '',
  '.part-9.csv.crc': 'x',
};

describe.each(['disk', 'S3'])('on %s', (place) => {
  async function stored(files) {
    if (place === 'disk') return folderOf(files);
    const url = freshUrl();
    for (const [key, content] of Object.entries(files)) await s3Store(url, s3).put(key, Buffer.from(content));
    return url;
  }

  test('a folder makes one commit of its data files, in natural order, matched by name', async () => {
    let detection;
    const folder = await stored(TREE);
    const path = await written(from.file(folder, { s3, onDetect: (found) => (detection = found) }));
    expect(await pylanceRows(path)).toEqual([
      { name: 'nine', id: 9 },
      { name: null, id: 10 },
      { name: null, id: 11 },
    ]);
    expect((await openDataset(path)).version).toBe(1);
    expect(detection.files.map(({ delimiter }) => delimiter)).toEqual([';', undefined, undefined]);
    expect(detection.notes).toEqual([`Passed over for its name: ${folder}/README.md.`]);
  });

  test('globs, lists, and names that only look like globs', async () => {
    const folder = await stored(TREE);
    expect(await idsOf(from.csv(`${folder}/*.csv`, { s3 }))).toEqual([10]);
    expect(await idsOf(from.csv(`${folder}/**/*.{csv,CSV}`, { s3 }))).toEqual([9, 10, 11]);
    expect(await idsOf(from.csv([`${folder}/sub/[a] (1).csv`, `${folder}/part-?.CSV`], { s3 }))).toEqual([
      11, 9,
    ]);
    await expect(imported(from.csv(`${folder}/*.tsv`, { s3 }))).toFailWith('NOT_FOUND', /No file matches/);
    await expect(imported(from.csv(`${folder}/none.csv`, { s3 }))).toFailWith('NOT_FOUND', /does not exist/);
    await expect(imported(from.parquet(folder, { s3 }))).toFailWith(
      'INVALID_VALUE',
      /README\.md: the Parquet data/,
    );
  });

  test('key=value folders become columns, typed as text is', async () => {
    const folder = await stored({
      'year=2025/zip=00501/a.ndjson': '{"id":1}',
      'year=2026/zip=a%2Fb/a.ndjson': '{"id":2}',
      'year=__HIVE_DEFAULT_PARTITION__/zip=x/a.ndjson': '{"id":3}',
    });
    const byId = async (source, options?) =>
      (await imported(source, options)).toSorted((a, b) => Number(a.id - b.id));
    expect(await byId(from.file(folder, { s3 }))).toEqual([
      { id: 1n, year: 2025n, zip: '00501' },
      { id: 2n, year: 2026n, zip: 'a/b' },
      { id: 3n, year: null, zip: 'x' },
    ]);
    expect(await byId(from.file(`${folder}/year=2025`, { s3 }), { types: { year: t.int16() } })).toEqual([
      { id: 1n, year: 2025, zip: '00501' },
    ]);
    expect((await byId(from.file(folder, { s3, partitions: false })))[0]).toEqual({ id: 1n });
  });

  test('large files are read by ranges, with progress up to 1', async () => {
    const folder = await stored({
      'a.parquet': readFileSync(vegaFile('flights-3m.parquet')),
      'b.csv': `delay,note\n${'-5,some more text\n'.repeat(600_000)}`,
    });
    const [fractions, path] = [[], freshPath()];
    const result = await write(path, from.file(folder, { s3 }), {
      onProgress: ({ fraction }) => fractions.push(fraction),
    });
    expect(result.rowsWritten).toBe(3_600_000);
    expect(fractions).toEqual([...fractions.slice(0, -1).toSorted((a, b) => a - b), 1]);
    expect(
      await py('return lance.dataset(path).count_rows("delay = -5 and note is not null")', { path }),
    ).toBe(600_000);
  });
});

test('linked folders are followed once, and a glob may start in a folder with brackets', async () => {
  const folder = folderOf({
    'in (1)/a.csv': 'id\n1\n',
    'in (1)/_temporary/c.csv': 'id\n3\n',
    'other/b.csv': 'id\n2\n',
  });
  symlinkSync('../other', join(folder, 'in (1)/x'));
  symlinkSync('.', join(folder, 'in (1)/loop'));
  for (const input of ['in (1)', 'in (1)/**/*.csv'])
    expect(await idsOf(from.csv(join(folder, input)))).toEqual([1, 2]);
});

test('a denied bucket is STORAGE', async () => {
  const denied = await faultyS3(() => 403);
  await expect(imported(from.csv(`${freshUrl()}/a.csv`, { s3: denied.s3 }))).toFailWith('STORAGE');
});

test('a file URL, a Web stream, a stream of text, a named pipe and zstd are inputs', async () => {
  const text = 'id,s\n1,😀\n';
  const [pipe, packed] = [freshPath('csv'), freshPath('zst')];
  execFileSync('mkfifo', [pipe]);
  const writing = writeFile(pipe, text);
  await py('with pa.CompressedOutputStream(packed, "zstd") as out: out.write(text.encode())', {
    packed,
    text,
  });
  for (const input of [
    pathToFileURL(fileOf(text)),
    new Blob([text]).stream(),
    Readable.from(text.split('')),
    pipe,
    packed,
  ])
    expect(await imported(from.file(input))).toEqual([{ id: 1n, s: '😀' }]);
  await writing;
  await expect(imported(from.file(readFileSync(packed).subarray(0, -2)))).toFailWith(
    'INVALID_VALUE',
    /zstd data is cut short/,
  );
});

test('a stream can be looked at and then written, once', async () => {
  const source = from.csv(inPieces(`id\n${range(3_000_000, String).join('\n')}`, 1 << 16));
  expect(await source.schema()).toEqual(t.schema({ id: t.nullable(t.int64()) }));
  expect((await write(freshPath(), source)).rowsWritten).toBe(3_000_000);
  await expect(imported(source)).toFailWith('INVALID_ARGUMENT', /cannot be read again/);
});

test("a stream's own error comes back as it was thrown", async () => {
  const [failure, path] = [new Error('mine'), freshPath()];
  async function* failing() {
    yield 'id\n1\n';
    throw failure;
  }
  await expect(write(path, from.csv(failing()))).rejects.toBe(failure);
  expect(filesIn(path)).toEqual([]);
});

test('an abort ends a stream that hangs, and closes it', async () => {
  const [stop, asked] = [new AbortController(), gate()];
  const stream = new Readable({ read: asked.open });
  const writing = write(freshPath(), from.csv(stream), { signal: stop.signal });
  await asked.opened;
  stop.abort('stopped');
  await expect(writing).rejects.toBe('stopped');
  expect(stream.destroyed).toBe(true);
});

test('workers that are terminated during an import leave the process alive', async () => {
  const job = `const { write, from, memoryStore } = require(${JSON.stringify(join(__dirname, '../..'))});
    const { parentPort, workerData } = require('node:worker_threads');
    write(memoryStore(), from.file(require('node:fs').createReadStream(workerData)), { onProgress: () => parentPort.postMessage(0) });`;
  const script = `const { Worker } = require('node:worker_threads');
    for (let run = 0; run < 6; run++) {
      const worker = new Worker(args.job, { eval: true, workerData: args.files[run % 2] });
      await require('node:events').once(worker, 'message');
      await worker.terminate();
    }`;
  const files = [vegaFile('flights-3m.parquet'), vegaFile('flights-200k.json')];
  expect(await runScript(script, { job, files })).toMatchObject({ status: 0, stderr: '' });
});

test('wrong inputs and options are refused, with what was meant', async () => {
  await expect(() => from.csv('a.csv', { delimeter: ';' })).toFailWith('INVALID_ARGUMENT', /"delimiter"/);
  await expect(() => from.csv('a.csv', { delimiter: '||' })).toFailWith(
    'INVALID_ARGUMENT',
    /one ASCII character/,
  );
  await expect(() => from.csv('a.csv', { dateFormat: 'soon' })).toFailWith(
    'INVALID_ARGUMENT',
    /DD\/MM\/YYYY/,
  );
  await expect(() => from.parquet('a', { header: true })).toFailWith('INVALID_ARGUMENT', /unknown option/);
  await expect(() => from.csv(createInterface(Readable.from([])))).toFailWith('INVALID_ARGUMENT', /readline/);
  await expect(imported(from.csv(Readable.from(['a']), { encoding: 'latin1' }))).toFailWith(
    'INVALID_ARGUMENT',
    /decoded/,
  );
  await expect(() => from.json([{ id: 1 }])).toFailWith('INVALID_ARGUMENT', /takes a path/);
  await expect(imported(from.csv('a,b\n1,2'))).toFailWith('INVALID_ARGUMENT', /Buffer\.from/);
  await expect(imported(from.file(await written([{ id: 1 }])))).toFailWith(
    'INVALID_ARGUMENT',
    /a Lance dataset/,
  );
});
