import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eq, openDataset, openWriter, t, write } from 'lancewright';
import { decodeManifestFile, encodeManifestFile } from '../../dist/table/manifest-file.js';
import { filesIn, freshPath, ids, range, readRows, schemaAt, written } from '../support/datasets';
import { extendManifest, newestManifest, varint } from '../support/manifests';
import { runScript } from '../support/node';
import { py, pylanceExact, pylanceRows, setting } from '../support/pylance';

/** A dataset that pylance wrote, with ids from 0. `then` runs with it as `ds`. */
async function byPylance(count: number, options = '', then = '') {
  const path = freshPath();
  await py(
    `ds = lance.write_dataset(pa.table({'id': pa.array(range(count), pa.int32())}), path, ${options})\n${then}`,
    { path, count },
  );
  return path;
}

test('a dataset from the preview of 2.0, whose manifest names no file version, is read and appended to', async () => {
  const path = await byPylance(3, "data_storage_version='2.0'");
  const { manifest } = decodeManifestFile(readFileSync(newestManifest(path)));
  const preview = { ...manifest, dataFormat: undefined, writerFeatureFlags: 4 };
  writeFileSync(newestManifest(path), encodeManifestFile(preview, undefined, new Uint8Array()));
  expect(await readRows(path)).toEqual(ids(3));
  await write(path, ids(1, 3));
  expect(await pylanceRows(path)).toEqual(ids(4));
});

describe.each(['2.0', '2.1', '2.2'])("pylance's files of version %s", (version) => {
  test('are read and appended to, whatever their layouts', async () => {
    const path = freshPath();
    await py(
      `
      from lance.lance import bfloat16_array
      BRAIN = {'ARROW:extension:name': 'lance.bfloat16', 'ARROW:extension:metadata': ''}
      columns = {
        'large': pa.array(['a', None], pa.large_string()),
        'code': pa.array(['x', 'y'], pa.dictionary(pa.int8(), pa.string())),
        'codes': pa.array([['x'], []], pa.list_(pa.dictionary(pa.int16(), pa.string()))),
        'items': pa.array([[{'n': 1}], None], pa.large_list(pa.field('element', pa.struct({'n': pa.int8()})))),
        'day': pa.array([86400000, None], pa.date64()),
        'price': pa.array([Decimal('1.5'), None], pa.decimal256(3, 1)),
        'doc': pa.array(['{"b": 1, "a": [true]}', None], pa.json_()),
        'brain': pa.FixedSizeListArray.from_arrays(bfloat16_array([1.5, -2, 0, 3]), type=pa.list_(pa.field('item', pa.binary(2), metadata=BRAIN), 2)),
        'point': pa.array([{'x': 1, 'y': 2}, {'x': 3, 'y': 4}]),
      }
      fields = [pa.field(name, array.type, metadata={'packed': 'true'} if name == 'point' else None) for name, array in columns.items()]
      lance.write_dataset(pa.table(columns, pa.schema(fields)), path, data_storage_version=version)`,
      { path, version },
    );
    const rows = await readRows(path);
    expect(rows).toHaveRows([
      {
        large: 'a',
        code: 'x',
        codes: ['x'],
        items: [{ n: 1 }],
        day: new Date(86_400_000),
        price: '1.5',
        doc: { a: [true], b: 1 },
        brain: Float32Array.of(1.5, -2),
        point: { x: 1n, y: 2n },
      },
      {
        large: null,
        code: 'y',
        codes: [],
        items: null,
        day: null,
        price: null,
        doc: null,
        brain: Float32Array.of(0, 3),
        point: { x: 3n, y: 4n },
      },
    ]);

    const [exact, schema] = [await pylanceExact(path), await schemaAt(path)];
    const scan = (await openDataset(path)).scan();
    for (const source of [rows, scan, await scan.toArrow()]) await write(path, source, { schema });
    expect(await pylanceExact(path)).toEqual(range(4, () => exact).flat());
    expect(await schemaAt(path)).toEqual(schema);
  });

  test('are read after deletes, updates and changes of the schema', async () => {
    const path = await byPylance(
      20_000,
      `data_storage_version='${version}', max_rows_per_file=12_000`,
      `ds.delete('id % 2 = 0 and id < 12000'); ds.delete('id = 12001')
ds.add_columns({'twice': 'id * 2', 'gone': 'id'}); ds.add_columns(pa.field('empty', pa.string())); ds.drop_columns(['gone'])
ds.alter_columns({'path': 'twice', 'name': 'double'}); ds.update({'double': '-1'}, 'id = 5')`,
    );
    await write(path, [{ id: -1, empty: 'x', added: true }], { newColumns: 'add' });
    const expected = await pylanceRows(path);
    expect(expected).toHaveLength(14_000);
    expect(await readRows(path, { int64: 'number' })).toHaveRows(expected);
    expect(await (await openDataset(path)).countRows()).toBe(14_000);
    expect(await readRows(path, { limit: 3, columns: ['id'] })).toEqual([{ id: 1 }, { id: 3 }, { id: 7 }]);
  });
});

test('an append keeps indices, metadata, config, deletions and tags', async () => {
  const path = await byPylance(
    100,
    '',
    `ds.create_scalar_index('id', 'BTREE'); ds.delete('id = 3'); ds.tags.create('first', 1)
ds.update_metadata({'owner': 'me'}); ds.update_config({'my.key': '1'}); ds.update_schema_metadata({'about': 'ids'})
ds.update_field_metadata({'id': {'unit': 'm'}})`,
  );
  const describe = `
    ds = lance.dataset(path)
    plan = ds.scanner(filter='id = 7').explain_plan()
    return [str(ds.schema.field('id').metadata), str(ds.schema.metadata), ds.metadata['owner'], ds.config(), list(ds.tags.list()), 'ScalarIndexQuery' in plan]`;
  const before = await py(describe, { path });
  await write(path, [{ id: 7 }]);
  await write(path, [{ id: 7, name: 'a' }], { newColumns: 'add' });
  expect(await py(describe, { path })).toEqual(before);
  expect(before.at(-1)).toBe(true);
  expect(
    await py("ds = lance.dataset(path); return [ds.count_rows(), ds.count_rows('id = 7')]", { path }),
  ).toEqual([101, 3]);

  await write(path, ids(1), { mode: 'overwrite' });
  expect(
    await py('ds = lance.dataset(path); return [ds.describe_indices(), dict(owner=ds.metadata["owner"])]', {
      path,
    }),
  ).toEqual([[], { owner: 'me' }]);
});

test('an append keeps the fields of a manifest that it does not know', async () => {
  const path = await byPylance(1);
  const unknown = [...varint(900 * 8 + 2), 6, ...Buffer.from('future')];
  extendManifest(path, unknown);
  await write(path, ids(1, 1));
  expect(readFileSync(newestManifest(path)).includes(Buffer.from(unknown))).toBe(true);
  expect(await pylanceRows(path)).toEqual(ids(2));
});

test('an append gives rows their stable ids', async () => {
  const path = await byPylance(2, 'enable_stable_row_ids=True');
  await write(path, ids(3, 2), { maxRowsPerFile: 2 });
  await py(
    "lance.write_dataset(pa.table({'id': pa.array([5], pa.int32())}), path, mode='append').optimize.compact_files()",
    { path },
  );
  const columns = await py(
    "return lance.dataset(path).to_table(['_rowid', '_row_created_at_version']).to_pydict()",
    { path },
  );
  expect(columns).toEqual({ _rowid: [0, 1, 2, 3, 4, 5], _row_created_at_version: [1, 1, 2, 2, 2, 3] });
});

test('a table with the old manifest names keeps them', async () => {
  const path = await byPylance(1, 'enable_v2_manifest_paths=False');
  for (let id = 1; id < 12; id++) await write(path, [{ id }], { fsync: false });
  expect(filesIn(join(path, '_versions'))).toContain('12.manifest');
  expect(await pylanceRows(path)).toEqual(ids(12));
});

test("files in a shallow clone's source and in other bases are read", async () => {
  const [clone, base] = [freshPath(), freshPath('base')];
  await byPylance(3, '', `ds.delete('id = 2'); ds.shallow_clone(${JSON.stringify(clone)}, ds.version)`);
  await py(
    `ds = lance.dataset(clone).add_bases([lance.DatasetBasePath(base, name='cold')])
lance.write_dataset(pa.table({'id': pa.array([2], pa.int32())}), ds, mode='append', target_bases=['cold'])`,
    { clone, base },
  );
  await write(clone, ids(1, 3));
  expect(await readRows(clone)).toEqual(ids(4));
  expect(await pylanceRows(clone)).toEqual(ids(4));
  expect((await openDataset(clone)).bases).toContainEqual({ name: 'cold', path: base, isDatasetRoot: false });
});

describe('a feature that we cannot keep is refused by name', () => {
  const [READER, WRITER] = [9 * 8, 10 * 8];

  test.each([
    [6, 'overlay files'],
    [12, 'a fragment tree'],
    [40, 'a newer feature (flag bit 40)'],
  ])('reader flag %i', async (bit, name) => {
    const path = await byPylance(1);
    extendManifest(path, [READER, ...varint(2 ** bit)]);
    await expect(openDataset(path)).toFailWith('UNSUPPORTED', name);
    await expect(write(path, ids(1), { mode: 'overwrite' })).toFailWith('UNSUPPORTED', name);
  });

  test('a writer flag, which still allows reading', async () => {
    const path = await byPylance(1);
    extendManifest(path, [WRITER, ...varint(2 ** 17)]);
    const before = filesIn(path);
    await expect(write(path, ids(1))).toFailWith('UNSUPPORTED', 'clustering');
    expect([await readRows(path), filesIn(path)]).toEqual([ids(1), before]);
  });

  test('the first file format', async () => {
    const path = await byPylance(1);
    extendManifest(path, [15 * 8 + 2, 5, 2 * 8 + 2, 3, ...Buffer.from('0.1')]);
    await expect(openDataset(path)).toFailWith('UNSUPPORTED', 'file version "0.1"');
  });
});

test('blobs of the older kind are read as bytes, but not appended to', async () => {
  const path = freshPath();
  const code = `schema = pa.schema([pa.field('file', pa.large_binary(), metadata={'lance-encoding:blob': 'true'})])
lance.write_dataset(pa.table({'file': [b'abc', None]}, schema), path, data_storage_version='2.1')`;
  await py(code, { path });
  expect(await readRows(path)).toEqual([{ file: Uint8Array.of(97, 98, 99) }, { file: null }]);
  await expect(write(path, [{ file: Buffer.of(1) }])).toFailWith(
    'UNSUPPORTED',
    'a blob column of file version 2.1, "file"',
  );
});

test('a copy of a table with older blobs and a packed struct has plain columns, which pylance reads', async () => {
  const path = freshPath();
  const code = `file = pa.field('file', pa.large_binary(), metadata={'lance-encoding:blob': 'true'})
point = pa.field('point', pa.struct([('x', pa.int32()), ('y', pa.int32())]), metadata={'packed': 'true'})
lance.write_dataset(pa.table({'file': [b'abc'], 'point': [{'x': 1, 'y': 2}]}, pa.schema([file, point])), path, data_storage_version='2.1')`;
  await py(code, { path });
  const dataset = await openDataset(path);
  for (const copy of [
    await written(dataset.scan()),
    await written(await readRows(path), { schema: dataset.schema }),
  ]) {
    const read =
      "[row] = lance.dataset(path).to_table().to_pylist(); return [row['file'].decode(), row['point']]";
    expect(await py(read, { path: copy })).toEqual(['abc', { x: 1, y: 2 }]);
  }
});

test("pylance's stale handles commit on top of our versions", async () => {
  const path = await written(ids(3), { types: { id: t.int32() } });
  await write(path, ids(1, 3));
  await write(path, [{ id: 4, name: 'a' }], { newColumns: 'add' });
  await py("lance.dataset(path, version=1).insert(pa.table({'id': pa.array([5], pa.int32())}))", { path });
  await py("lance.dataset(path, version=1).delete('id = 0')", { path });
  expect(await readRows(path, { columns: ['id'] })).toEqual(ids(5, 1));
});

test.each([
  [
    "ds.insert(pa.table({'id': pa.array([7], pa.int32())}))",
    [
      { id: 0, x: 0 },
      { id: 7, x: null },
      { id: 1, x: 5 },
    ],
  ],
  ["ds.delete('id = 0')", [{ id: 1, x: 5 }]],
  ["ds.drop_columns(['x'])", [{ id: 0 }, { id: 1 }]],
  [
    "ds.alter_columns({'path': 'x', 'name': 'y'})",
    [
      { id: 0, y: 0 },
      { id: 1, y: 5 },
    ],
  ],
  ["ds.alter_columns({'path': 'x', 'data_type': pa.int64()})", 'column x was replaced'],
  ["ds.alter_columns({'path': 'x', 'nullable': False})", 'column x is now required'],
  ["lance.write_dataset(ds.to_table(), path, mode='overwrite')", 'by an overwrite'],
  ['lance.dataset(path, version=1).restore()', 'by a restore'],
])('an append that races %s', async (rival, outcome) => {
  const path = await byPylance(1, '', "ds.add_columns({'x': 'id'})");
  await using writer = await openWriter(path);
  const load = await writer.openIncremental();
  await load.write([{ id: 1, x: 5 }]);
  await py(`ds = lance.dataset(path); ${rival}`, { path });
  const before = filesIn(path);
  if (typeof outcome === 'string') {
    await expect(load.close()).toFailWith('CONFLICT', outcome);
    expect(filesIn(path)).toEqual(before);
  } else {
    await load.close();
    expect(await pylanceRows(path)).toEqual(outcome);
  }
});

test.each([{}, { compression: 'small' }, { fileVersion: '2.1', compression: 'small' }])(
  'LanceDB opens a table of ours made with %j, searches it and appends to it',
  async (options) => {
    const folder = freshPath('db');
    const path = join(folder, 'docs.lance');
    const rows = range(5000, (id) => ({
      id,
      text: `document number ${id}`,
      kind: id % 3 ? 'a' : null,
      vector: Float32Array.of(id, 1),
    }));
    await write(path, rows, options);
    const { stdout, stderr } = await runScript(
      `const db = await require('@lancedb/lancedb').connect(args.folder);
     const table = await db.openTable('docs');
     const [nearest] = await table.vectorSearch([41.8, 1]).where("kind = 'a'").limit(1).toArray();
     await table.add([{ id: -1, text: 'theirs', kind: 'b', vector: [0, 0] }]);
     console.log(JSON.stringify([await db.tableNames(), nearest.text, await table.countRows()]));`,
      { folder },
      { cwd: setting('TEST_LANCEDB') },
    );
    expect([stdout, stderr]).toEqual([JSON.stringify([['docs'], 'document number 41', 5001]), '']);
    expect(await readRows(path, { where: eq('kind', 'b'), columns: ['text'] })).toEqual([{ text: 'theirs' }]);
  },
);
