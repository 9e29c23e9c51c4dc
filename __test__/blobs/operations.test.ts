// Every operation keeps blobs, in our tables and in those of other clients.
import { readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { eq, from, lt, openDataset, openWriter, t, write } from 'lancewright';
import { digest, digestsIn, expectBlobs, noise } from '../support/blobs';
import { collect, everything, filesIn, freshPath, range, readRows, written } from '../support/datasets';
import { folderOf } from '../support/files';
import { job } from '../support/jobs';
import { lancedb } from '../support/lancedb';
import { py, withPylance } from '../support/pylance';

const schema = t.schema({ id: t.int64(), file: t.nullable(t.blob()), label: t.nullable(t.string()) });
const blobFilesIn = (path) => filesIn(path).filter((name) => name.endsWith('.blob'));

/** By their sizes, Lance stores these inline, packed and dedicated. */
const FIRST = [10, 0, null, 100_000, 200_000, 5_000_000].map((size) => (size === null ? null : noise(size)));

const BY_PYLANCE = `import hashlib
files = [None if size is None else hashlib.shake_128(str(size).encode()).digest(size) for size in sizes]
table = pa.table({'id': range(len(files)), 'file': lance.blob_array(files), 'label': pa.nulls(len(files), pa.string())})
lance.write_dataset(table, path, max_rows_per_file=4, enable_stable_row_ids=stable)`;

const byPylance = (stable) => (path) =>
  py(BY_PYLANCE, { path, stable, sizes: FIRST.map((bytes) => bytes && bytes.length) });

const MAKERS = {
  lancewright: (path) =>
    write(
      path,
      FIRST.map((file, id) => ({ id, file })),
      { schema, maxRowsPerFile: 4 },
    ),
  pylance: byPylance(false),
  'pylance, with stable row ids': byPylance(true),
};

test.each(Object.entries(MAKERS))(
  'all clients fetch the blobs after each operation on a table by %s',
  async (_, make) => {
    const [path, cold] = [freshPath(), freshPath('cold')];
    await make(path);
    const [writer, model] = [await openWriter(path, { fsync: false }), { ...FIRST }];
    const row = (id, size) => ({ id, file: (model[id] = noise(size, id)) });
    const upsert = { mode: 'upsert', key: 'id' } as const;
    const steps = {
      read: () => {},
      append: () => writer.write([row(10, 70_000), row(11, 5), { id: 12, file: (model[12] = null) }]),
      'append to a base': () =>
        writer.write([row(13, 300_000), row(14, 7)], {
          newBases: [{ name: 'cold', path: cold }],
          targetBases: ['cold'],
        }),
      'staged append': async () =>
        writer.commit(JSON.parse(JSON.stringify([await writer.stage([row(15, 900)])]))),
      async appender() {
        await using appender = await writer.openAppender({ log: freshPath('log') });
        await appender.append([row(16, 400_000), row(17, 3)]);
        await expect(appender.append({ id: 18, file: new Blob([]) })).toFailWith(
          'INVALID_VALUE',
          'only as bytes',
        );
      },
      upsert: () =>
        writer.write([{ id: 0, file: noise(1) }, row(0, 80_000), row(20, 9)], {
          ...upsert,
          onMatch: 'replace',
        }),
      'patch of another column': () =>
        writer.write(
          [3, 5, 13].map((id) => ({ id, label: 'seen' })),
          { ...upsert, onMatch: 'patch' },
        ),
      'patch of blobs': () =>
        writer.write([row(4, 33), row(11, 500_000), row(21, 1)], { ...upsert, onMatch: 'patch' }),
      delete: () => (delete model[10], writer.delete(eq('id', 10))),
      async 'fill from blobs'() {
        const run = (rows) =>
          Promise.all(rows.map(async ({ file }) => ({ sum: digest(await file?.bytes()) ?? '' })));
        await writer.fillColumns({ sum: t.string() }, { reads: ['file'], run });
        for (const { id, sum } of await readRows(path))
          expect([id, sum || null]).toEqual([id, digest(model[id])]);
      },
      async 'fill of blobs'() {
        const run = (rows) => rows.map(({ id }) => ({ file: new Blob([(model[id] = noise(4000, id))]) }));
        await writer.fillColumns(
          { file: t.blob() },
          { reads: ['id'], where: lt('id', 3), recompute: true, run },
        );
      },
      "pylance's append": () => (
        (model[30] = Buffer.from('theirs')),
        withPylance(path, "ds.insert(pa.table({'id': [30], 'file': lance.blob_array([b'theirs'])}))")
      ),
      'rename and back': async () => (
        await writer.renameColumn('file', 'other'),
        writer.renameColumn('other', 'file')
      ),
      'drop of another column': () => writer.dropColumns(['sum']),
      compact: () => writer.compact(),
      'append again': () => writer.write([row(31, 70_000)]),
      "pylance's compaction": () => withPylance(path, 'ds.optimize.compact_files()'),
      'overwrite from a scan': async () =>
        writer.write((await openDataset(path)).scan(), { mode: 'overwrite' }),
      'compact into a base': () => writer.compact({ targetBases: ['cold'] }),
      async restore() {
        const { version } = await writer.delete(lt('id', 100));
        await writer.restore(version - 1);
      },
      cleanup: () => writer.cleanup(everything()),
    };
    for (const [name, step] of Object.entries(steps)) {
      try {
        await step();
        await expectBlobs(path, model);
      } catch (cause) {
        throw new Error(`after ${name}: ${cause.message}`, { cause });
      }
    }
    expect([readdirSync(join(path, 'data')), blobFilesIn(cold).length, readdirSync(cold).length]).toEqual([
      [],
      1,
      2,
    ]);

    const clone = freshPath();
    await (await openDataset(path)).cloneTo(clone);
    await expectBlobs(clone, model);
    await write(clone, [row(40, 8)]);
    await (await openWriter(clone)).compact();
    await expectBlobs(clone, model);
  },
  120_000,
);

test("LanceDB's table with a blob column is read and appended to, and then takes LanceDB's rows again", async () => {
  const path = freshPath();
  const create = `const { connect, blob } = require('@lancedb/lancedb'), { Schema, Field, Int32 } = require('apache-arrow'), { dirname, basename } = require('node:path');
const schema = new Schema([new Field('id', new Int32()), blob('file')]);
await (await connect(dirname(path))).createTable(basename(path, '.lance'), [{ id: 0, file: Buffer.from('theirs') }], { schema });`;
  await lancedb(create, { path });
  await write(path, [{ id: 1, file: new Blob(['ours']) }]);
  await lancedb('await (await open(path)).add([{ id: 2, file: Buffer.alloc(100_000) }])', { path });
  await expectBlobs(path, { 0: Buffer.from('theirs'), 1: Buffer.from('ours'), 2: Buffer.alloc(100_000) });
});

test('a patch of another column copies no blob, however few rows it has', async () => {
  const path = await written(
    range(500, (id) => ({ id, file: noise(50_000, id) })),
    { schema },
  );
  const before = blobFilesIn(path);
  await write(path, [{ id: 7, label: 'cat' }], { mode: 'upsert', key: 'id', onMatch: 'patch' });
  expect(blobFilesIn(path)).toEqual(before);
});

test('compaction leaves fragments alone whose blobs make them large, and purges a dropped blob column', async () => {
  const path = await written(
    range(4, (id) => ({ id, file: noise(600_000, id) })),
    { schema, maxRowsPerFile: 1 },
  );
  const [writer, before] = [await openWriter(path, { maxBytesPerFile: 1 << 20 }), filesIn(path)];
  await writer.compact();
  expect(filesIn(path)).toEqual(before);
  await writer.dropColumns(['file']);
  await writer.compact();
  await writer.cleanup(everything());
  expect([blobFilesIn(path), await readRows(path, { columns: ['id'] })]).toEqual([
    [],
    range(4, (id) => ({ id: BigInt(id) })),
  ]);
});

test('a binary column becomes a blob column, a blob column required, and an added one takes blobs', async () => {
  const files = range(5, (id) => noise(id * 50_000));
  const path = await written(files.map((file, id) => ({ id, file })));
  const writer = await openWriter(path);
  await writer.write([{ id: 9 }]);
  await writer.alterColumn('file', { type: t.blob() });
  await expectBlobs(path, { ...files, 9: null });
  await expect(writer.alterColumn('file', { nullable: false })).toFailWith('INVALID_VALUE', 'Row 5, file');
  await writer.delete(eq('id', 9));
  await writer.alterColumn('file', { nullable: false });
  await expectBlobs(path, { ...files });
  await expect(writer.alterColumn('file', { type: t.binary() })).toFailWith('SCHEMA_MISMATCH', 'fillColumns');
  await expect(writer.dropColumns(['file.uri'])).toFailWith('UNSUPPORTED', 'stored as one piece');
  await expect(writer.addColumns({ 'file.more': t.int8() })).toFailWith('INVALID_ARGUMENT', 'no struct');

  await writer.dropColumns(['file']);
  await writer.addColumns({ file: t.blob() });
  await writer.write([{ id: 5, file: files[1] }]);
  await expectBlobs(path, { ...files.map(() => null), 5: files[1] });
});

test('workers write blobs for parts and for fills, and a discarded stage leaves none', async () => {
  const path = await written([], { schema });
  const writer = await openWriter(path);
  await writer.discard([await writer.stage([{ id: 0, file: noise(9) }])]);
  expect(readdirSync(join(path, 'data'))).toEqual([]);
  await writer.writeParts([1, 2, 3], job('(id) => [{ id, file: new Blob([`part ${id}`]) }]'));
  const run = job('(rows) => rows.map(({ file }) => ({ head: file.slice(0, 4) }))');
  await writer.fillColumns({ head: t.blob() }, { reads: ['file'], run });
  await writer.cleanup(everything());
  await expectBlobs(path, Object.fromEntries([1, 2, 3].map((id) => [id, Buffer.from(`part ${id}`)])));
  expect(await Promise.all((await readRows(path)).map(({ head }) => head.text()))).toEqual(
    range(3, () => 'part'),
  );
});

test('a staged write whose blob file is gone is not committed', async () => {
  const path = await written([], { schema });
  const writer = await openWriter(path);
  const staged = await writer.stage([{ id: 0, file: noise(9) }]);
  rmSync(join(path, blobFilesIn(path)[0]));
  await expect(writer.commit([staged])).toFailWith('CONFLICT', '.blob is missing');
});

describe('external blobs', () => {
  const NAME = 'a 100% é.bin';
  const CREATE = `import pathlib
uri = (pathlib.Path(folder) / name).as_uri()
files = lance.blob_array([lance.Blob.from_uri(uri), lance.Blob.from_uri(uri, 2, 3), b'own'])
options = {'initial_bases': [lance.DatasetBasePath(folder, name='media', id=1)]} if in_base else {'allow_external_blob_outside_bases': True}
lance.write_dataset(pa.table({'id': [0, 1, 2], 'file': files}), path, max_rows_per_file=2, **options)`;
  const EXPECTED = { 0: Buffer.from('0123456789'), 1: Buffer.from('234'), 2: Buffer.from('own') };
  const DIGESTS = { ...Object.values(EXPECTED).map(digest) };

  async function table(isInBase) {
    const [path, folder] = [freshPath(), folderOf({ [NAME]: '0123456789' })];
    await py(CREATE, { path, folder, name: NAME, in_base: isInBase });
    return { path, folder };
  }

  test('are followed into a base, stay there through compaction and cleanup, and are copied to another dataset', async () => {
    const { path, folder } = await table(true);
    await expectBlobs(path, EXPECTED);
    const writer = await openWriter(path);
    await writer.compact();
    await writer.cleanup({ ...everything(), removeUnusedBases: true });
    await expectBlobs(path, EXPECTED);
    expect(
      await withPylance(path, "return [one['kind'] for one in ds.to_table()['file'].to_pylist()]"),
    ).toEqual([3, 3, 1]);
    const [clone, copy] = [freshPath(), await written((await openDataset(path)).scan())];
    await (await openDataset(path)).cloneTo(clone);
    await expectBlobs(clone, EXPECTED);

    rmSync(join(folder, NAME));
    await expectBlobs(copy, EXPECTED);
    await expect((await readRows(path))[0].file.bytes()).toFailWith('NOT_FOUND', NAME);
  });

  test('are followed elsewhere only into blobRoots', async () => {
    const { path, folder } = await table(false);
    await (await openWriter(path)).compact();
    for (const blobRoots of [undefined, [folder.slice(0, -1)]]) {
      const dataset = await openDataset(path, { blobRoots });
      const rows = await dataset.scan().toArray();
      for (const read of [
        rows[0].file.bytes(),
        rows[1].file.text(),
        dataset.scan().toArrow(),
        written(dataset.scan()),
      ].map((one) => one.catch((error) => error)))
        expect(await read).toMatchObject({ code: 'INVALID_ARGUMENT', option: 'blobRoots' });
      expect(await rows[2].file.text()).toBe('own');
    }
    expect(await digestsIn(path, { blobRoots: [folder] })).toEqual(DIGESTS);
  });

  test('are not followed out of a base by a link', async () => {
    const { path, folder } = await table(true);
    const [{ path: secret }] = await collect(from.blobs(folderOf({ secret: 'not for you' })));
    rmSync(join(folder, NAME));
    symlinkSync(secret, join(folder, NAME));
    await expect(digestsIn(path)).toFailWith('INVALID_ARGUMENT', 'blobRoots');
  });
});
