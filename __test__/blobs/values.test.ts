// What a blob column takes, and what it reads as.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  symlinkSync,
  mkdirSync,
  createReadStream,
  openAsBlob,
  readFileSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { inspect } from 'node:util';
import { tableFromArrays, Binary, Table, vectorFromArray } from 'apache-arrow';
import { eq, from, isNull, not, openDataset, openWriter, t, write } from 'lancewright';
import { digest, digestsIn, expectBlobs, noise } from '../support/blobs';
import { collect, filesIn, freshPath, range, readRows, schemaAt, written } from '../support/datasets';
import { fileOf, folderOf, inPieces } from '../support/files';
import { MapStore } from '../support/hand-made-store';
import { py, withPylance } from '../support/pylance';
import { config, freshUrl, openUploads, storageOptions } from '../support/s3';
import { lake } from '../support/sql';

const schema = t.schema({ id: t.int32(), file: t.nullable(t.blob()) });
const SIZES = [0, 1, 65_535, 65_536, 65_537, 300_000, 9_000_001];
const blobFilesIn = (path) => filesIn(path).filter((name) => name.endsWith('.blob'));

const FORMS = {
  bytes: (bytes) => bytes,
  'an ArrayBuffer': (bytes) => new Uint8Array(bytes).buffer,
  'a Blob': (bytes) => new Blob([bytes.subarray(0, 9), bytes.subarray(9)]),
  'a file opened as a Blob': (bytes) => openAsBlob(fileOf(bytes, 'bin')),
  'a Node stream': (bytes) => createReadStream(fileOf(bytes, 'bin')),
  'a web stream': (bytes) => new Blob([bytes]).stream(),
  'an async generator': (bytes) => inPieces(bytes, 100_001),
  'a handle': async (bytes) => (await readRows(await written([{ id: 0, file: bytes }], { schema })))[0].file,
};

test.each(Object.entries(FORMS))('a blob of any size is written from %s', async (_, formOf) => {
  const expected = [...SIZES.map((size) => noise(size)), null];
  const rows = await Promise.all(
    expected.map(async (bytes, id) => ({ id, file: bytes && (await formOf(bytes)) })),
  );
  const path = freshPath();
  const { bytesWritten } = await write(path, rows, { schema, maxRowsPerFile: 3 });
  expect(bytesWritten).toBeGreaterThan(9_000_001);
  await expectBlobs(path, { ...expected });
});

test('thousands of blobs in all forms keep their rows, through the generated loop and across files', async () => {
  const forms = [FORMS.bytes, FORMS.bytes, FORMS['a Blob'], FORMS.bytes, FORMS['an async generator']];
  const expected = range(3000, (id) => (id % 13 ? noise(id % 500 ? id : 400_000, id) : null));
  const rows = expected.map((bytes, id) => ({
    id,
    file: bytes && forms[id > 2900 ? id % 5 : id % 4](bytes),
  }));
  await expectBlobs(await written(rows, { schema, maxRowsPerFile: 700 }), { ...expected });
});

test('a generator may reuse its buffer, and wait for each stream to be read', async () => {
  const shared = Buffer.alloc(600_000);
  function* reusing() {
    for (let id = 0; id < 80; id++) yield { id, file: shared.fill(id).subarray(0, id % 2 ? 10 : 600_000) };
  }
  const expected = range(80, (id) => digest(Buffer.alloc(id % 2 ? 10 : 600_000, id)));
  expect(await digestsIn(await written(reusing(), { schema }))).toEqual({ ...expected });

  async function* likeAnArchive() {
    for (let id = 0; id < 80; id++) {
      const file = Readable.from([Buffer.of(id)]);
      yield { id, file };
      expect(file.readableEnded).toBe(true);
    }
  }
  expect(await digestsIn(await written(likeAnArchive()))).toEqual({
    ...range(80, (id) => digest(Buffer.of(id))),
  });
});

test('a Blob, a stream or a handle makes a blob column, also in a late row, and bytes a binary one', async () => {
  const path = await written([
    ...range(100, (id) => ({ id, bytes: Buffer.of(1), file: null })),
    { id: 100, file: new Blob(['a']), late: Readable.from([Buffer.from('b')]) },
  ]);
  expect((await schemaAt(path)).fields.map(({ type }) => type.kind)).toEqual([
    'float64',
    'binary',
    'blob',
    'blob',
  ]);
  await expectBlobs(path, { ...range(100, () => null), 100: Buffer.from('a') });
  expect(await (await readRows(path))[100].late.text()).toBe('b');
});

test('blobs lie in structs and lists', async () => {
  const nested = t.schema({
    post: t.nullable(t.struct({ cover: t.blob(), pages: t.list(t.nullable(t.blob())) })),
  });
  const posts = [{ cover: 'a', pages: ['b', null, ''] }, null, { cover: 'c', pages: [] }];
  const rows = posts.map((post) => ({
    post: post && {
      cover: new Blob([post.cover]),
      pages: post.pages.map((page) => (page === null ? null : Buffer.from(page))),
    },
  }));
  const path = await written(rows, { schema: nested });
  const texts = async () =>
    Promise.all(
      (await readRows(path)).map(
        async ({ post }) =>
          post && {
            cover: await post.cover.text(),
            pages: await Promise.all(post.pages.map((page) => page && page.text())),
          },
      ),
    );
  expect(await texts()).toEqual(posts);
  const code = `posts = ds.scanner(blob_handling='all_binary').to_table()['post'].to_pylist()
return [post and {'cover': post['cover'].decode(), 'pages': [None if page is None else page.decode() for page in post['pages']]} for post in posts]`;
  expect(await withPylance(path, code)).toEqual(posts);
  await write(path, (await openDataset(path)).scan());
  await (await openWriter(path)).compact();
  expect([await texts(), await withPylance(path, code)]).toEqual(range(2, () => [...posts, ...posts]));
  const [{ post }] = (await (await openDataset(path)).take([0]).toArrow()).toArray();
  expect([post.cover, post.pages.get(0)]).toEqual([Uint8Array.of(97), Uint8Array.of(98)]);
});

test('a handle fetches nothing until asked, and then only the blocks of its slice', async () => {
  const [store, bytes] = [new MapStore(), noise(10_000_000)];
  await write(store, [{ id: 0, file: bytes }], { schema });
  const get = store.get.bind(store);
  let fetched = 0;
  store.get = async (key, part) =>
    get(key, part).then((got) => ((fetched += key.endsWith('.blob') ? got.length : 0), got));
  const [{ file }] = await readRows(store);
  file.stream();
  await setTimeout(5);
  expect([file.size, inspect(file), fetched]).toEqual([bytes.length, 'BlobHandle { size: 10000000 }', 0]);
  expect(Buffer.from(await file.slice(0, 44).bytes())).toEqual(bytes.subarray(0, 44));
  expect(fetched).toBeLessThan(70_000);

  const real = new Blob([bytes]);
  for (const ends of [[], [65_530, 65_540], [-10], [-5e6, -1], [9, 3], [1e9], [0, 1e9], [4e6, 8.5e6]]) {
    const [ours, theirs] = [file, real].map((blob) => blob.slice(...ends).slice(1));
    const expected = digest(Buffer.from(await theirs.arrayBuffer()));
    const read = [Buffer.from(await ours.arrayBuffer()), await ours.bytes(), await buffer(ours.stream())];
    expect([ends, ours.size, read.map(digest)]).toEqual([ends, theirs.size, read.map(() => expected)]);
  }
  await expect(() => `${file}`).toFailWith('INVALID_ARGUMENT', 'stream()');
});

test.each([
  ['a flipped bit', (file) => writeFileSync(file, readFileSync(file).fill(0x55, 70_000, 70_001)), 'CORRUPT'],
  ['a lost end', (file) => truncateSync(file, 200_010), 'CORRUPT'],
])('%s in a blob file is found by reads, by verify and by compaction', async (_, damage, code) => {
  const path = await written([{ id: 0, file: Buffer.alloc(200_000) }], { schema });
  const blobFile = join(path, blobFilesIn(path)[0]);
  await write(path, [{ id: 1, file: Buffer.of(1) }]);
  damage(blobFile);
  const [{ file }] = await readRows(path);
  await expect(file.bytes()).toFailWith(code, blobFile);
  await expect(buffer(file.stream())).toFailWith(code, blobFile);
  expect(await file.slice(0, 3).bytes()).toEqual(new Uint8Array(3));
  expect((await (await openDataset(path)).verify()).problems).toMatchObject([{ file: blobFile }]);
  const before = filesIn(path);
  await expect((await openWriter(path)).compact()).toFailWith(code, blobFile);
  expect(filesIn(path)).toEqual(before);
});

describe('a write that fails leaves no blob file', () => {
  const broken = new Error('the camera fell');
  async function* failing() {
    yield* inPieces(noise(20_000_000), 1 << 20);
    throw broken;
  }
  const rows = () => [
    { id: 0, file: noise(300_000) },
    { id: 1, file: failing() },
  ];

  test('on a disk', async () => {
    const path = await written([], { schema });
    const before = filesIn(path);
    await expect(write(path, rows(), { maxRowsPerFile: 1 })).rejects.toBe(broken);
    expect(filesIn(path)).toEqual(before);
    expect(
      await py('import os; return os.listdir(path + "/data") if os.path.isdir(path + "/data") else []', {
        path,
      }),
    ).toEqual([]);
  });

  test('on S3', async () => {
    const url = freshUrl();
    await expect(write(url, rows(), { schema, s3: config, maxRowsPerFile: 1 })).rejects.toBe(broken);
    await expect(collect(from.blobs(url, { s3: config }))).toFailWith('NOT_FOUND');
    expect(await openUploads(url)).toEqual([]);
  });

  test('when it is aborted while a stream stalls, which is then destroyed', async () => {
    const [path, stop] = [freshPath(), new AbortController()];
    let reads = 0;
    const file = new Readable({
      read: () =>
        void (reads++ === 0 ? file.push(noise(100_000)) : setTimeout(20).then(() => stop.abort('enough'))),
    });
    await expect(write(path, [{ id: 0, file }], { schema, signal: stop.signal })).rejects.toBe('enough');
    expect([filesIn(path), file.destroyed]).toEqual([[], true]);
  });
});

test('pylance fetches blobs that went to S3 in parts', async () => {
  const [url, bytes] = [freshUrl(), noise(20_000_000)];
  await write(
    url,
    [
      { id: 0, file: inPieces(bytes, 70_000) },
      { id: 1, file: Buffer.of(1) },
    ],
    { schema, s3: config },
  );
  expect(await digestsIn(url, { s3: config })).toEqual({ 0: digest(bytes), 1: digest(Buffer.of(1)) });
  const code = `import hashlib
return hashlib.sha1(lance.dataset(url, storage_options=options).take_blobs('file', indices=[0])[0].read()).hexdigest()`;
  expect(await py(code, { url, options: storageOptions })).toBe(digest(bytes));
});

test.each([
  ['text', () => ['name.png'], 'INVALID_VALUE', 'takes bytes, a Blob or a stream of bytes'],
  ['a stream of text', () => [Readable.from(['a'])], 'INVALID_VALUE', 'gave a string, not bytes'],
  [
    'one stream twice',
    () => Array(2).fill(Readable.from([Buffer.of(1)])),
    'INVALID_VALUE',
    'read from already',
  ],
  [
    'one generator twice',
    () => Array(2).fill(inPieces(Buffer.of(1), 1)),
    'INVALID_VALUE',
    'read from already',
  ],
])('%s is refused', async (_, files, code, message) => {
  const path = freshPath();
  await expect(
    write(
      path,
      files().map((file, id) => ({ id, file })),
      { schema },
    ),
  ).toFailWith(code, message);
  expect(filesIn(path)).toEqual([]);
});

test.each([
  ['rows', (files) => files.map((file) => ({ file }))],
  ['structs', (files) => files.map((file) => ({ post: { pages: [null, file] } }))],
  ['columns', (files) => from.columns({ file: files })],
])('a stream of a missing file in %s fails the write, not the process', async (_, sourceOf) => {
  const files = [fileOf('a'), freshPath('bin')].map((path) => createReadStream(path));
  await expect(write(freshPath(), sourceOf(files))).rejects.toMatchObject({ code: 'ENOENT' });
});

test('the output of a child process is stored, although it has exited before its turn', async () => {
  const children = ['', 'thumbnail'].map((text) =>
    spawn(process.execPath, ['-e', `process.stdout.write('${text}')`]),
  );
  const exits = Promise.all(children.map((child) => once(child, 'exit')));
  async function* late() {
    await exits;
    await setTimeout(20);
    yield Buffer.of(1);
  }
  const files = [late(), ...children.map(({ stdout }) => stdout)];
  await expectBlobs(await written(files.map((file, id) => ({ id, file }))), {
    0: Buffer.of(1),
    1: Buffer.of(),
    2: Buffer.from('thumbnail'),
  });
});

test('a stream is read once on a remote store, also when the cached version is stale', async () => {
  const store = new MapStore();
  const writer = await openWriter(store);
  await writer.write([{ id: 0, file: new Blob([]) }]);
  await write(Object.assign(new MapStore(), { objects: store.objects }), [{ id: 1n, file: new Blob([]) }], {
    mode: 'overwrite',
  });
  await writer.write([{ id: 2, file: inPieces('abc', 1) }]);
  expect(await digestsIn(store)).toEqual({ 1: digest(Buffer.of()), 2: digest(Buffer.from('abc')) });
});

test('an abort stops the fetching of blobs', async () => {
  const [store, stop] = [new MapStore(), new AbortController()];
  await write(store, [{ id: 0, file: noise(9) }], { schema });
  const get = store.get.bind(store);
  store.get = (key, part, { signal } = {}) =>
    key.endsWith('.blob')
      ? (setImmediate(() => stop.abort('enough')), setTimeout(1e6, undefined, { signal }))
      : get(key, part);
  await expect((await openDataset(store)).scan({ signal: stop.signal }).toArrow()).rejects.toBe('enough');
});

test('the search for streams ends on a row that contains itself many times', async () => {
  const row = {};
  for (let key = 0; key < 200; key++) row[`k${key}`] = row;
  await expect(written([row])).toFailWith('LIMIT_EXCEEDED');
});

test('shards by size count blobs', async () => {
  const dataset = await openDataset(
    await written(
      range(20, (id) => ({ id, file: noise(49_000) })),
      { schema },
    ),
  );
  expect(await dataset.shards({ bytes: 100_000 })).toHaveLength(10);
});

test('a blob needs file version 2.2, and is no key, map value or literal', async () => {
  await expect(written([], { schema, fileVersion: '2.1' })).toFailWith('UNSUPPORTED', 'holds a blob');
  await expect(() => t.map(t.string(), t.list(t.blob()))).toFailWith('INVALID_ARGUMENT', 'cannot hold blobs');
  await expect(written([{ file: new Map([['a', new Blob([])]]) }])).toFailWith(
    'INVALID_ARGUMENT',
    'cannot hold blobs',
  );
  await expect(written([], { schema, key: 'file' })).toFailWith('INVALID_ARGUMENT', 'a key is made of');
  const path = await written([{ id: 0 }, { id: 1, file: Buffer.of() }], { schema });
  await expect(readRows(path, { where: eq('file', Buffer.of()) })).toFailWith('INVALID_ARGUMENT', 'isNull');
  expect(await readRows(path, { columns: ['id'], where: not(isNull('file')) })).toEqual([{ id: 1 }]);
});

test('a bad row is skipped with its blob, and is reported with the value that it had', async () => {
  const [bad, files] = [[], range(4, (id) => new Blob([`file ${id}`]))];
  const rows = [0, 'one', 2, 30].map((id, at) => ({ file: files[at], id }));
  const path = await written([], { schema });
  await write(path, rows, {
    mode: 'replace',
    where: not(eq('id', 30)),
    onBadRow: (_, row) => bad.push(row.file),
  });
  expect(bad.map((file) => files.indexOf(file))).toEqual([1, 3]);
  await expectBlobs(path, { 0: Buffer.from('file 0'), 2: Buffer.from('file 2') });
});

test('Arrow data, files and SQL have blobs as binary values, both ways', async () => {
  const expected = range(12, (id) => (id % 5 ? noise(id * 400_000) : null));
  const { db, pathOf, values } = await lake({ media: { source: [], options: { schema } } });
  const id = tableFromArrays({ id: Int32Array.from(expected.keys()) });
  await write(pathOf('media'), id.assign(new Table({ file: vectorFromArray(expected, new Binary()) })));
  const scan = (await openDataset(pathOf('media'))).scan();
  expect([...(await scan.toArrow()).getChild('file')].map(digest)).toEqual(expected.map(digest));
  expect((await collect(scan.batches())).length).toBeGreaterThan(1);
  const parquet = freshPath('parquet');
  await scan.toFile(parquet);
  await expectBlobs(await written(from.parquet(parquet), { schema }), { ...expected });

  expect(await values('SELECT id FROM media WHERE file IS NULL')).toEqual([0, 5, 10]);
  expect((await values('SELECT file FROM media WHERE id = 2')).map(digest)).toEqual([digest(expected[2])]);
  await expect(values("SELECT id FROM media WHERE file = X'01'")).toFailWith('UNSUPPORTED', 'holds blobs');
  await db.execute`INSERT INTO media VALUES (20, ${Buffer.of(1)}), (21, NULL)`;
  await db.execute`UPDATE media SET file = ${Buffer.of(2)} WHERE id = 1`;
  await db.execute`UPDATE media SET id = 22 WHERE id = 3`;
  await db.execute`MERGE INTO media USING (VALUES (4)) v (id) ON media.id = v.id WHEN MATCHED THEN UPDATE SET id = 23`;
  const { 3: third, 4: fourth, ...rest } = { ...expected };
  await expectBlobs(pathOf('media'), {
    ...rest,
    1: Buffer.of(2),
    20: Buffer.of(1),
    21: null,
    22: third,
    23: fourth,
  });
});

test('a source that is registered with SQL has its blobs as binary values', async () => {
  const { db, values } = await lake();
  const [folder, stored] = [
    folderOf({ 'a.png': 'abc' }),
    await openDataset(await written([{ file: new Blob(['de']) }])),
  ];
  db.registerTable('files', () => from.blobs(folder));
  db.registerTable('stored', () => stored.scan());
  db.registerTable('streams', () => [{ id: 0, file: inPieces('fghi', 3) }], { schema });
  const text =
    'SELECT CAST(content AS TEXT), CAST(stored.file AS TEXT), CAST(streams.file AS TEXT) FROM files, stored, streams';
  expect(await values(text)).toEqual(['abc', 'de', 'fghi']);
  await expect(() =>
    db.registerFunction('f', { args: [t.blob()], returns: t.bool(), run: Boolean }),
  ).toFailWith('INVALID_ARGUMENT', 't.binary()');
});

describe('from.blobs', () => {
  const FILES = {
    'a/10.wav': noise(5_000_000),
    'a/9.wav': noise(9),
    '_DSC1.JPG': noise(3),
    'empty.txt': '',
    '.DS_Store': 'x',
  };

  test('gives a row for each file that is not hidden', async () => {
    const folder = folderOf(FILES);
    utimesSync(join(folder, 'a/9.wav'), 1e9, 1e9);
    const rows = await readRows(await written(from.blobs(folder)));
    const names = ['_DSC1.JPG', 'a/9.wav', 'a/10.wav', 'empty.txt'];
    expect(
      await Promise.all(
        rows.map(async ({ path, size, content }) => [path, size, digest(await content.bytes())]),
      ),
    ).toEqual(
      names.map((name) => [
        `${folder}/${name}`,
        BigInt(FILES[name].length),
        digest(Buffer.from(FILES[name])),
      ]),
    );
    expect(rows[1].modified).toEqual(new Date(1e12));
    expect(await collect(from.blobs([`${folder}/**/*.wav`, `${folder}/*.JPG`]))).toHaveLength(3);
    await expect(written(from.blobs(`${folder}/*.mp4`))).toFailWith('NOT_FOUND', 'No file matches');
    await expect(() => from.blobs(Buffer.of(1))).toFailWith('INVALID_ARGUMENT', 'takes a path');
  });

  test.each([
    ['rewritten', (path) => writeFileSync(path, noise(9, 'other'))],
    ['cut short', (path) => truncateSync(path, 2)],
  ])('a file that is %s after it was listed is a CONFLICT', async (_, change) => {
    const rows = await collect(from.blobs(folderOf(FILES)));
    await setTimeout(20);
    change(rows[1].path);
    await expect(written(rows)).toFailWith('CONFLICT', '9.wav changed while it was read');
  });

  test('leaves out a dataset inside the folder', async () => {
    const folder = folderOf({ 'a.png': 'a' });
    for (const _ of [1, 2])
      expect((await write(join(folder, 'in/t.lance'), from.blobs(folder))).rowsWritten).toBe(1);
  });

  test.each([
    [
      'a broken link',
      (folder) => symlinkSync('gone', `${folder}/b.csv`),
      'NOT_FOUND',
      'b.csv is a link to nothing',
    ],
    [
      'a name in Latin-1',
      (folder) => writeFileSync(Buffer.from(`${folder}/é.csv`, 'latin1'), ''),
      'UNSUPPORTED',
      'not UTF-8',
    ],
    [
      'a folder in Latin-1',
      (folder) => mkdirSync(Buffer.from(`${folder}/é`, 'latin1')),
      'UNSUPPORTED',
      'not UTF-8',
    ],
  ])('does not pass over %s, and nor does an import of tables', async (_, spoil, code, message) => {
    const folder = folderOf({ 'a.csv': 'id\n1\n' });
    symlinkSync('gone', `${folder}/.#a.csv`);
    expect(await collect(from.blobs(folder))).toHaveLength(1);
    spoil(folder);
    for (const source of [from.blobs(folder), from.blobs(`${folder}/**/*.csv`), from.csv(folder)])
      await expect(written(source)).toFailWith(code, message);
  });

  test('is where an ordinary import of media points', async () => {
    const folder = folderOf({ 'a.jpg': noise(500), 'b.png': noise(600) });
    await expect(written(from.file(folder))).toFailWith('UNSUPPORTED', /holds media files.*from\.blobs/);
    await expect(written(from.file(`${folder}/*.png`))).toFailWith('UNSUPPORTED', /binary data.*from\.blobs/);
  });
});
