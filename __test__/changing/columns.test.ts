import { join } from 'node:path';
import { eq, openWriter, t, write } from 'lancewright';
import { filesIn, fragmented, ids, range, readRows } from '../support/datasets';
import { agreedRows, py, pylanceTypes, withPylance } from '../support/pylance';
import { stalling } from '../support/races';

test.each(['2.0', '2.1', '2.2'])(
  'columns are added, renamed and dropped in %s without writing data',
  async (fileVersion) => {
    const { path, writer } = await fragmented([[{ id: 1, name: 'a', place: { x: 1 } }]], { fileVersion });
    const before = filesIn(join(path, 'data'));
    await writer.addColumns({ score: t.int32(), tags: t.list(t.string()), vec: t.vector(2) });
    await writer.renameColumn('name', 'label');
    await writer.renameColumn('place', 'name');
    expect(await agreedRows(path)).toEqual([
      { id: 1, label: 'a', name: { x: 1 }, score: null, tags: null, vec: null },
    ]);
    expect(await writer.dropColumns(['name', 'vec'], { message: 'tidy' })).toMatchObject({ version: 5 });
    await writer.addColumns({ name: t.string() });
    expect(filesIn(join(path, 'data'))).toEqual(before);

    const row = { id: 2, label: 'b', score: 7, tags: ['x'], name: 'new' };
    await writer.write([row]);
    await writer.compact();
    expect(await agreedRows(path)).toEqual([{ id: 1, label: 'a', score: null, tags: null, name: null }, row]);
    expect(await pylanceTypes(path)).toMatchObject({ score: 'int32' });
  },
);

test('rows outlast every column that they were written with', async () => {
  const { path, writer } = await fragmented([ids(3)]);
  await writer.delete(eq('id', 1));
  await writer.addColumns({ later: t.struct({ a: t.string() }) });
  await writer.dropColumns(['id']);
  expect(await agreedRows(path)).toEqual([{ later: null }, { later: null }]);
});

test('a dropped column takes its index and its own files with it, and a renamed one keeps them', async () => {
  const { path, writer } = await fragmented([range(20, (id) => ({ id }))]);
  await withPylance(
    path,
    "ds.add_columns({'twice': 'id * 2'}); ds.create_scalar_index('twice', 'BTREE'); ds.create_scalar_index('id', 'BTREE')",
  );
  await writer.renameColumn('id', 'key');
  await writer.dropColumns(['twice']);
  const code = `ds.validate(); scan = ds.scanner(filter='key = 7')
return [[i.name for i in ds.describe_indices()], len(ds.get_fragments()[0].data_files()), 'id_idx' in scan.explain_plan(), scan.to_table().to_pylist()]`;
  expect(await withPylance(path, code)).toEqual([['id_idx'], 1, true, [{ key: 7 }]]);
});

test('wrong changes are refused, and make no version', async () => {
  const { path, writer } = await fragmented([], { fileVersion: '2.0' });
  await writer.write([{ id: 1, place: { x: 1 } }], { key: 'id' });
  const before = filesIn(path);
  await expect(writer.addColumns({ id: t.int8() })).toFailWith('ALREADY_EXISTS', '"id"');
  await expect(writer.addColumns({ 'a.b': t.int8() })).toFailWith('INVALID_ARGUMENT', 'no column "a"');
  await expect(writer.addColumns({ a: t.int8 })).toFailWith('INVALID_ARGUMENT', 'call it');
  await expect(writer.addColumns(['a'])).toFailWith('INVALID_ARGUMENT', 'an object');
  await expect(writer.addColumns({ a: t.struct({ b: t.int8() }) })).toFailWith('UNSUPPORTED', 'null struct');
  await expect(writer.addColumns({ a: t.map(t.string(), t.int8()) })).toFailWith('UNSUPPORTED', 'map');
  await expect(writer.dropColumns(['plaice'])).toFailWith('INVALID_ARGUMENT', 'Did you mean "place"');
  await expect(writer.dropColumns(['place.x'])).toFailWith('INVALID_ARGUMENT', 'nothing left');
  await expect(writer.dropColumns('place')).toFailWith('INVALID_ARGUMENT', 'an array');
  await expect(writer.dropColumns(['id'])).toFailWith('INVALID_ARGUMENT', 'primary key');
  await expect(writer.dropColumns(['id', 'place'])).toFailWith('INVALID_ARGUMENT', 'at least one column');
  await expect(writer.renameColumn('place', 'id')).toFailWith('ALREADY_EXISTS', '"id"');
  await expect(writer.renameColumn('place', '_rowid')).toFailWith('INVALID_ARGUMENT', 'reserves');
  for (const nothing of [writer.addColumns({}), writer.dropColumns([]), writer.renameColumn('id', 'id')])
    expect((await nothing).version).toBe(1);
  expect(filesIn(path)).toEqual(before);
});

test('appends that began before a change of columns follow it', async () => {
  const { path, writer } = await fragmented([[{ id: 0, a: 'a', b: 'b' }]]);
  const rival = async () => (
    await writer.addColumns({ d: t.bool() }),
    await writer.renameColumn('a', 'c'),
    writer.dropColumns(['b'])
  );
  await write(stalling(path, rival), [{ id: 1, a: 'ours', b: 'x' }]);
  await py("lance.dataset(path, version=1).insert(pa.table({'id': [2.0], 'a': ['theirs'], 'b': ['y']}))", {
    path,
  });
  expect(await agreedRows(path)).toEqual(['a', 'ours', 'theirs'].map((c, id) => ({ id, c, d: null })));
});

test("an append's values never show in a new column that got the id of a dropped one", async () => {
  const { path, writer } = await fragmented([ids(1)]);
  await writer.addColumns({ secret: t.string() });
  const rival = async () => (await writer.dropColumns(['secret']), writer.addColumns({ note: t.string() }));
  await expect(write(stalling(path, rival), [{ id: 1, secret: 's' }])).toFailWith(
    'CONFLICT',
    '"note" in its place',
  );
  expect(await readRows(path)).toEqual([{ id: 0, note: null }]);
});

test('racing additions of columns both land', async () => {
  const { path, writer } = await fragmented([ids(1)]);
  await (
    await openWriter(stalling(path, () => writer.write([{ id: 1, a: 'x' }], { newColumns: 'add' })))
  ).addColumns({ b: t.string() });
  expect(await agreedRows(path)).toEqual([
    { id: 0, a: null, b: null },
    { id: 1, a: 'x', b: null },
  ]);
});
