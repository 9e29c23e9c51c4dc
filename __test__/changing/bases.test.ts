import { randomUUID } from 'node:crypto';
import { cpSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { eq, localStore, memoryStore, openDataset, openWriter, s3Store, write } from 'lancewright';
import {
  byId,
  collect,
  everything,
  filesIn,
  fragmented,
  freshPath,
  ids,
  range,
  readRows,
  written,
} from '../support/datasets';
import { runScript } from '../support/node';
import { agreedRows, py, withPylance } from '../support/pylance';
import { stalling } from '../support/races';
import { config, freshUrl, other, storageOptions } from '../support/s3';

const base = (name, isDatasetRoot = false) => ({ name, path: freshPath('base'), isDatasetRoot });
const into = (...bases) => ({ newBases: bases, targetBases: bases.map(({ name }) => name) });
const filesByBase = async (location, options?) =>
  Object.fromEntries(
    (await openDataset(location, options)).baseStats().map(({ name, files }) => [name, files]),
  );

test('one dataset lives on two S3 services and a disk, and pylance reads it after each step', async () => {
  const [url, near, far, disk] = [
    freshUrl(),
    freshUrl(),
    `s3://${other.bucket}/${randomUUID()}`,
    base('disk'),
  ];
  const access = { s3: config, storage: (uri) => (uri === far ? s3Store(uri, other.config) : undefined) };
  const stores = [
    s3Store(near, config),
    s3Store(far, other.config),
    localStore(disk.path),
    s3Store(`${url}/data`, config),
  ];
  async function expectState(rows, files) {
    const code =
      'ds = lance.dataset(url, storage_options=root, base_store_params={far: there}); ds.validate(); return ds.to_table().to_pylist()';
    expect(byId(await py(code, { url, far, root: storageOptions, there: other.storageOptions }))).toEqual(
      rows,
    );
    expect(byId(await (await openDataset(url, access)).scan().toArray())).toEqual(rows);
    expect(await Promise.all(stores.map(async (store) => (await collect(store.list(''))).length))).toEqual(
      files,
    );
  }
  const rows = range(12, (id) => ({ id, value: 'old' }));
  await write(url, rows, {
    ...access,
    maxRowsPerFile: 2,
    ...into({ name: 'near', path: near, isDatasetRoot: true }, { name: 'far', path: `${far}/` }, disk),
  });
  await expectState(rows, [2, 2, 2, 0]);

  const writer = await openWriter(url, access);
  for (const id of [2, 4]) rows[id].value = 'new';
  await writer.write([rows[2], rows[4]], { mode: 'upsert', key: 'id', targetBases: ['far'] });
  await expectState(rows, [2, 3, 2, 0]);
  await writer.compact();
  await expectState(rows, [3, 4, 3, 0]);
  expect((await writer.cleanup(everything())).basesSkipped).toEqual(['far', 'disk']);
  await expectState(rows, [1, 4, 3, 0]);
  const all = () => ({ ...everything(), cleanAllBases: true });
  await writer.cleanup(all());
  await expectState(rows, [1, 1, 1, 0]);

  const { version } = await writer.compact({ targetBases: ['far'] });
  expect((await writer.compact({ targetBases: ['far'] })).version).toBe(version);
  expect((await writer.cleanup({ ...all(), removeUnusedBases: true })).bases).toEqual(['near', 'disk']);
  await expectState(rows, [0, 1, 0, 0]);
  expect((await openDataset(url, access)).bases).toEqual([{ name: 'far', path: far, isDatasetRoot: false }]);

  const root = s3Store(url, config);
  for await (const { key } of root.list(''))
    expect(Buffer.from(await root.get(key)).includes('test-secret')).toBe(false);
});

test('files rotate over the targets in every mode, also when each write has one', async () => {
  const [a, b, path] = [base('a'), base('b', true), freshPath()];
  const writer = await openWriter(path);
  await writer.write(ids(1), { mode: 'create', ...into(a, b) });
  await writer.write(ids(1, 1), { targetBases: ['a', 'b'] });
  const load = await writer.openIncremental({ mode: 'upsert', key: 'id', targetBases: ['a', 'b'] });
  await load.write(ids(1, 2));
  await load.close();
  await writer.write(ids(1, 3));
  expect([await agreedRows(path), await filesByBase(path)]).toEqual([ids(4), { a: 2, b: 1 }]);
  expect(filesIn(b.path)).toEqual([expect.stringMatching(/^data\//)]);

  await writer.write([{ other: [] }], { mode: 'overwrite', ...into(base('c')) });
  await writer.write([{ other: [{ deep: 1 }] }], { targetBases: ['a'] });
  expect(await agreedRows(path)).toEqual([{ other: [] }, { other: [{ deep: 1 }] }]);
});

test('a base has one spelling, and registering it again does nothing', async () => {
  const { path, writer } = await fragmented([ids(1)]);
  const folder = join(freshPath('base'), 'a b%20ü');
  await writer.addBases([
    { name: 'disk', path: pathToFileURL(`${folder}/`) },
    { name: 'bucket', path: 'S3://a//b/' },
  ]);
  const again = [
    { name: 'disk', path: `${folder}/../a b%20ü` },
    { name: 'bucket', path: 's3://a/b' },
  ];
  expect([
    (await writer.addBases(again)).version,
    (await writer.write([], { newBases: again })).version,
  ]).toEqual([2, 2]);
  expect((await openDataset(path)).bases.map((listed) => listed.path)).toEqual([folder, 's3://a/b']);
  await writer.write(ids(1, 1), { targetBases: ['disk'] });
  expect(await readRows(path)).toEqual(ids(2));
});

test('wrong bases are refused before anything is written', async () => {
  const [cold, live] = [base('cold'), await written(ids(1))];
  const path = await written(ids(1), { newBases: [cold] });
  const link = freshPath('link');
  symlinkSync(path, link);
  const before = [filesIn(path), filesIn(live)];
  const at = (place, more?) => into({ name: 'new', path: place, ...more });
  for (const [options, message] of [
    [{ targetBases: ['hot'] }, 'no base "hot". The known ones are "cold"'],
    [{ targetBases: ['colt'] }, 'The known ones are "cold"'],
    [{ targetBases: ['cold', 'cold'] }, 'distinct'],
    [{ newBases: [base('cold')] }, 'cannot also be at'],
    [{ newBases: [base('twice'), base('twice')] }, 'cannot also be at'],
    [at(`${cold.path}/`), 'is the base "cold" already'],
    [{ newBases: [{ ...cold, isDatasetRoot: true }] }, 'cannot change'],
    [at(join(path, 'data/hot')), "dataset's own data/"],
    [at(join(link, 'data')), "dataset's own data/"],
    [at(path, { isDatasetRoot: true }), "dataset's own data/"],
    [at(join(path, '_indices')), "dataset's own _indices/"],
    [at(live, { isDatasetRoot: true }), 'whose cleanup would delete them'],
    [at(join(live, 'data/x')), 'whose cleanup would delete them'],
    [at(join(live, 'extra')), 'deleted when that is dropped'],
    [at(live), 'deleted when that is dropped'],
    [{ newBases: [{ name: '', path: cold.path }] }, 'name must be'],
    [{ newBases: [{ name: 'a' }] }, 'path must be'],
    [{ newBases: [{ ...cold, root: true }] }, 'unknown option "root"'],
  ] as const)
    await expect(write(path, ids(1), options)).toFailWith('INVALID_ARGUMENT', message);
  for (const url of [
    's3://key:hunter2@bucket/a',
    's3://bucket/a?secret=hunter2',
    'az://key:hunter2@a/b',
    'az://a/b?sig=hunter2',
  ])
    await expect(write(path, ids(1), at(url))).toFailWith('INVALID_ARGUMENT', /^(?!.*hunter2)/);
  await expect((await openWriter(path)).addBases(at(join(path, 'data')).newBases)).toFailWith(
    'INVALID_ARGUMENT',
    'own data/',
  );
  expect([filesIn(path), filesIn(live), filesIn(cold.path)]).toEqual([...before, []]);
});

test("a base's store is made once, on first use, and a scan touches only those that it reads", async () => {
  const stores = { 'mem://a': memoryStore(), 'mem://b': memoryStore() };
  const storage = jest.fn((uri) => stores[uri]);
  const path = await written(ids(4), {
    storage,
    maxRowsPerFile: 1,
    ...into({ name: 'a', path: 'mem://a/' }, { name: 'b', path: 'mem://b' }),
  });
  const asked = () => storage.mock.calls.splice(0).flat();
  expect(asked()).toEqual([path, 'mem://a', 'mem://b']);
  const dataset = await openDataset(path, { storage });
  expect([await dataset.countRows(), asked()]).toEqual([4, [path]]);
  expect([await dataset.scan({ limit: 1 }).toArray(), asked()]).toEqual([ids(1), ['mem://a']]);
  expect([await (await dataset.latest()).scan().toArray(), asked()]).toEqual([ids(4), ['mem://b']]);
  await expect(readRows(path)).toFailWith('UNSUPPORTED', 'Base "a" at mem://a');
});

test('a base that cannot be reached is named, and a failed write leaves nothing in the others', async () => {
  const [disk, far] = [base('disk'), { name: 'far', path: `s3://${other.bucket}/${randomUUID()}` }];
  const path = await written(ids(2), { s3: other.config, maxRowsPerFile: 1, ...into(disk, far) });
  const before = [filesIn(path), filesIn(disk.path)];
  const wrong = { s3: { ...other.config, credentials: config.credentials } };
  const writer = await openWriter(path, { ...wrong, maxRowsPerFile: 1 });
  const named = /^Base "far": Cannot (?!.*test-secret)/;
  await expect(writer.write(ids(4), { targetBases: ['disk', 'far'] })).toFailWith('STORAGE', named);
  await expect((await openDataset(path, wrong)).scan().toArray()).toFailWith('STORAGE', named);
  await expect(writer.delete(eq('id', 1))).toFailWith('STORAGE', named);
  await expect(writer.cleanup(everything())).toFailWith('STORAGE', named);
  expect([filesIn(path), filesIn(disk.path)]).toEqual(before);

  rmSync(disk.path, { recursive: true });
  await expect(readRows(path, { limit: 1 })).toFailWith('NOT_FOUND', 'Base "disk"');
  writeFileSync(disk.path, '');
  await expect(writer.write(ids(1), { targetBases: ['disk'] })).toFailWith('STORAGE', 'Base "disk"');
});

test('pylance and we append to each other’s bases, and our cleanup frees only our files there', async () => {
  const [a, b, path] = [base('a'), base('b', true), freshPath()];
  const code = `bases = [lance.DatasetBasePath(a + '/', name='a'), lance.DatasetBasePath(b, name='b', is_dataset_root=True)]
lance.write_dataset(pa.table({'id': [0.0, 1.0]}), path, initial_bases=bases, target_bases=['a', 'b'], max_rows_per_file=1)`;
  await py(code, { path, a: a.path, b: b.path });
  await write(path, ids(3, 2), { maxRowsPerFile: 1, ...into(a, b, base('c')) });
  await withPylance(
    path,
    "lance.write_dataset(pa.table({'id': [5.0]}), ds, mode='append', target_bases=['c'])",
  );
  expect([await agreedRows(path), await filesByBase(path)]).toEqual([ids(6), { a: 2, b: 2, c: 2 }]);

  const writer = await openWriter(path);
  await writer.compact();
  await writer.cleanup(everything());
  expect([byId(await agreedRows(path)), await filesByBase(path)]).toEqual([ids(6), { a: 1, b: 1, c: 1 }]);
  expect([filesIn(a.path).length, filesIn(b.path).length]).toEqual([2, 2]);
});

describe('in a shared base', () => {
  const renewed = async (path, first) => {
    const writer = await openWriter(path);
    await writer.write(ids(2, first), { mode: 'overwrite', targetBases: ['shared'] });
    return writer.cleanup(everything());
  };

  test("two datasets survive each other's cleanup, and each frees its own files and orphans", async () => {
    const shared = base('shared');
    const [one, two] = [await written(ids(2), into(shared)), await written(ids(2, 2), into(shared))];
    const [first] = filesIn(shared.path);
    for (const name of [first.replace('-0.', '-9.'), 'theirs.lance'])
      writeFileSync(join(shared.path, name), '');
    await renewed(one, 4);
    expect(await agreedRows(two)).toEqual(ids(2, 2));
    await renewed(two, 6);
    expect([await agreedRows(one), filesIn(shared.path).length]).toEqual([ids(2, 4), 3]);
  });

  test.each([
    ['a copy', (path, to) => (cpSync(path, to, { recursive: true }), [to, path])],
    [
      'a new dataset where it was before it moved',
      (path, to) => (renameSync(path, to), mkdirSync(path), [path, to]),
    ],
  ])('a dataset survives the cleanup of %s', async (_, make) => {
    const shared = base('shared');
    const [cleaned, original] = make(await written(ids(2), into(shared)), freshPath());
    await write(cleaned, ids(1), into(shared));
    await renewed(cleaned, 7);
    expect([await agreedRows(original), filesIn(shared.path).length]).toEqual([ids(2), 2]);
  });
});

describe('each file points at the right base', () => {
  test('when processes race to add theirs', async () => {
    const [path, bases] = [await written([{ id: -1 }]), range(4, (index) => base(`b${index}`))];
    const script = `const writer = await lw.openWriter(args.path), newBases = [args.base];
      if (args.id % 2) await writer.addBases(newBases);
      await writer.write([{ id: args.id }], { newBases, targetBases: [args.base.name] });`;
    await Promise.all(bases.map((one, id) => runScript(script, { path, base: one, id })));
    expect([byId(await agreedRows(path)), await filesByBase(path)]).toEqual([
      ids(5, -1),
      { b0: 1, b1: 1, b2: 1, b3: 1 },
    ]);
  });

  test('when another takes the id that its base would have had', async () => {
    const [path, theirs] = [await written(ids(1)), base('theirs')];
    const rival = () =>
      withPylance(path, "ds.add_bases([lance.DatasetBasePath(to, name='theirs')])", { to: theirs.path });
    await write(stalling(path, rival), ids(1, 1), into(base('ours')));
    expect([await agreedRows(path), await filesByBase(path)]).toEqual([ids(2), { theirs: 0, ours: 1 }]);
  });

  test('or its write fails, when its base is removed and the id is given to another', async () => {
    const gone = base('gone');
    const { path, writer } = await fragmented([ids(1)]);
    await writer.addBases([gone]);
    expect((await writer.cleanup({ removeUnusedBases: true, dryRun: true })).bases).toEqual(['gone']);
    const rival = async () => (
      await writer.cleanup({ removeUnusedBases: true }),
      writer.addBases([base('next')])
    );
    await expect(write(stalling(path, rival), ids(1), { targetBases: ['gone'] })).toFailWith(
      'CONFLICT',
      '"gone"',
    );
    expect(filesIn(gone.path)).toEqual([]);
    const stale =
      "lance.write_dataset(pa.table({'id': [1.0]}), lance.dataset(path, version=2), mode='append', target_bases=['gone'])";
    await expect(py(stale, { path })).rejects.toThrow(/conflict/i);
    expect(await agreedRows(path)).toEqual(ids(1));
  });
});

describe('a clone', () => {
  async function source() {
    const { path, writer } = await fragmented([ids(3), ids(3, 3)]);
    await withPylance(path, "ds.create_scalar_index('id', 'BTREE')");
    const cold = base('cold');
    await writer.write(ids(3, 6), into(cold));
    await writer.delete(eq('id', 0));
    return { path, writer, cold };
  }
  const throughIndex = (path) =>
    withPylance(
      path,
      "scan = ds.scanner(filter='id = 4'); return ['id_idx' in scan.explain_plan(), scan.to_table().num_rows]",
    );

  test.each([
    ['ours', async (path, to) => (await openDataset(path)).cloneTo(to)],
    ["pylance's", (path, to) => withPylance(path, 'ds.shallow_clone(to, ds.version)', { to })],
  ])('of %s is written, compacted and cleaned by both without harming its source', async (_, clone) => {
    const [{ path, cold }, to] = [await source(), freshPath()];
    await clone(path, to);
    const before = filesIn(path);
    expect([await agreedRows(to), await throughIndex(to), filesIn(join(to, 'data'))]).toEqual([
      ids(8, 1),
      [true, 1],
      [],
    ]);

    const writer = await openWriter(to);
    await withPylance(to, "ds.insert(pa.table({'id': [9.0]}))");
    await writer.write(ids(3, 8), { mode: 'upsert', key: 'id', targetBases: ['cold'] });
    await writer.delete(eq('id', 1));
    expect(byId(await agreedRows(to))).toEqual(ids(9, 2));
    await writer.compact();
    await writer.cleanup({ ...everything(), removeUnusedBases: true });
    expect([byId(await agreedRows(to)), await filesByBase(to)]).toEqual([ids(9, 2), { cold: 1 }]);
    expect([await agreedRows(path), filesIn(path), filesIn(cold.path).length]).toEqual([
      ids(8, 1),
      before,
      2,
    ]);
  });

  test("survives its source's cleanup, as does a clone of it, until their tags are removed", async () => {
    const [{ path, writer }, first, second] = [await source(), freshPath(), freshPath()];
    const clone = await (await openDataset(path)).cloneTo(first);
    await write(first, ids(1, 9));
    expect((await (await clone.latest()).cloneTo(second)).version).toBe(clone.version + 1);
    for (const one of [path, first]) {
      await write(one, ids(1), { mode: 'overwrite' });
      await (await openWriter(one)).cleanup(everything());
      await withPylance(
        one,
        'ds.cleanup_old_versions(datetime.timedelta(0), error_if_tagged_old_versions=False)',
      );
    }
    expect([await agreedRows(second), await throughIndex(second)]).toEqual([ids(9, 1), [true, 1]]);

    for (const name of Object.keys(await (await openDataset(path)).tags())) await writer.untag(name);
    expect((await writer.cleanup(everything())).versions).toEqual([clone.version]);
  });

  test('takes the storage of its source, or its own', async () => {
    const [url, store] = [freshUrl(), memoryStore()];
    await write(url, ids(2), { s3: config });
    const dataset = await openDataset(url, { s3: config });
    const clones = [
      dataset.cloneTo(freshUrl()),
      dataset.cloneTo(store),
      dataset.cloneTo(`s3://${other.bucket}/${randomUUID()}`, {
        s3: other.config,
        storage: (uri) => (uri === url ? s3Store(url, config) : undefined),
      }),
    ];
    for (const clone of await Promise.all(clones)) expect(await clone.scan().toArray()).toEqual(ids(2));
  });

  test('is refused where a dataset is or a cleanup would delete it, and leaves no tag', async () => {
    const dataset = await openDataset(await written(ids(1)));
    await expect(dataset.cloneTo(await written(ids(1)))).toFailWith('ALREADY_EXISTS');
    const path = await written(ids(1));
    await expect((await openDataset(path)).cloneTo(join(path, 'data/clone'))).toFailWith(
      'INVALID_ARGUMENT',
      'would delete',
    );
    await expect(
      dataset.cloneTo({ ...memoryStore(), put: () => Promise.reject(new Error('full')) }),
    ).toFailWith('STORAGE', 'full');
    expect(await dataset.tags()).toEqual({});
  });
});
