// Casts, nullability, nested fields and metadata.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { eq, inList, isNull, openDataset, openWriter, t, write } from 'lancewright';
import {
  everything,
  filesIn,
  fragmented,
  ids,
  range,
  readRows,
  schemaAt,
  written,
} from '../support/datasets';
import { agreedRows, pylanceRows, pylanceTypes, withPylance } from '../support/pylance';
import { stalling } from '../support/races';

const VERSIONS = ['2.0', '2.1', '2.2'];

describe('a cast', () => {
  test.each([
    [t.int32(), [1, -5], t.int64(), [1n, -5n], 'int64'],
    [t.float64(), [1, 2 ** 40], t.int64(), [1n, 2n ** 40n], 'int64'],
    [t.float64(), [0.5, -0], t.float32(), [0.5, -0], 'float'],
    [t.int64(), [7n, -1n], t.string(), ['7', '-1'], 'string'],
    [t.string(), ['7', '-1'], t.int8(), [7, -1], 'int8'],
    [t.string(), ['{"a":1}', '2'], t.json(), [{ a: 1 }, 2], 'extension<arrow.json>'],
    [t.decimal(5, 1), ['1.5', '2.0'], t.decimal(20, 3), ['1.500', '2.000'], 'decimal128(20, 3)'],
    [t.timestamp('us'), [1000n, 0n], t.timestamp('ms'), [new Date(1), new Date(0)], 'timestamp[ms, tz=UTC]'],
    [
      t.list(t.float64()),
      [
        [0.1, 2],
        [3, 4],
      ],
      t.vector(2),
      [Float32Array.of(0.1, 2), Float32Array.of(3, 4)],
      'fixed_size_list<item: float>[2]',
    ],
  ])(
    'from %j keeps the values, the nulls and the other files',
    async (before, values, type, expected, theirs) => {
      const { path, writer } = await fragmented(
        [[values[0], null, values[0]].map((x, id) => ({ id, x })), [{ id: 3, x: values[1] }]],
        { types: { x: before } },
      );
      await writer.delete(eq('id', 2));
      const files = filesIn(join(path, 'data'));
      expect(await writer.alterColumn('x', { type })).toMatchObject({ version: 4, filesWritten: 2 });
      expect(await readRows(path)).toEqual([
        { id: 0, x: expected[0] },
        { id: 1, x: null },
        { id: 3, x: expected[1] },
      ]);
      expect([
        (await pylanceTypes(path)).x,
        await withPylance(path, "return ds.to_table()['x'].null_count"),
      ]).toEqual([theirs, 1]);
      expect(filesIn(join(path, 'data'))).toEqual(expect.arrayContaining(files));
      expect((await writer.alterColumn('x', { type })).version).toBe(4);
    },
  );

  test.each([
    [t.float64(), 1, 1.5, t.int32()],
    [t.float64(), 0.5, 0.1, t.float32()],
    [t.int64(), 1n, 2n ** 53n + 1n, t.float64()],
    [t.string(), '7', '007', t.int32()],
    [t.timestamp('us'), 1000n, 1n, t.timestamp('ms')],
    [t.list(t.float64()), [1, 2], [1], t.vector(2)],
    [t.list(t.float64()), [1, 2], [1, Math.PI], t.vector(2)],
  ])(
    'from %j fails with the row whose value would change, until that is deleted',
    async (before, good, bad, type) => {
      const { path, writer } = await fragmented(
        [ids(3).map(({ id }) => ({ id, x: good })), [good, bad, good].map((x, at) => ({ id: 3 + at, x }))],
        { schema: t.schema({ id: t.int32(), x: before }) },
      );
      await writer.delete(eq('id', 0));
      const files = filesIn(path);
      await expect(writer.alterColumn('x', { type })).toFailWith('INVALID_VALUE', 'does not survive', {
        row: 3,
      });
      expect(filesIn(path)).toEqual(files);
      await writer.delete(eq('id', 4));
      await writer.alterColumn('x', { type });
      expect(
        await withPylance(
          path,
          "ds.validate(); return [ds.to_table().num_rows, ds.schema.field('x').nullable]",
        ),
      ).toEqual([4, false]);
    },
  );

  test('keeps the primary key, drops only its own index, and stops stale appends', async () => {
    const path = await written([{ id: 1, name: 'a' }], { key: 'id', types: { id: t.int32() } });
    await withPylance(path, "ds.create_scalar_index('id', 'BTREE'); ds.create_scalar_index('name', 'BTREE')");
    const writer = await openWriter(path);
    const stale = await writer.stage([{ id: 2, name: 'b' }]);
    await writer.alterColumn('id', { type: t.int64(), name: 'key' });
    await writer.alterColumn('key', { name: 'id' });
    await expect(writer.commit([stale])).toFailWith('CONFLICT');
    await expect(
      withPylance(path, 'old = lance.dataset(path, version=3); old.insert(old.to_table())'),
    ).rejects.toThrow(/conflict/i);
    await writer.write(
      [
        { id: 1, name: 'c' },
        { id: 2 ** 40, name: 'd' },
      ],
      { mode: 'upsert' },
    );
    expect(await agreedRows(path)).toEqual([
      { id: 1, name: 'c' },
      { id: 2 ** 40, name: 'd' },
    ]);
    expect(await withPylance(path, 'return [index.name for index in ds.describe_indices()]')).toEqual([
      'name_idx',
    ]);
  });

  test('that loses a race casts the new rows too, and notices a row that has come back', async () => {
    const { path, writer } = await fragmented([[{ id: 1 }, { id: 1.5 }]]);
    await writer.delete(eq('id', 1.5));
    const cast = async (rival) =>
      (await openWriter(stalling(path, rival))).alterColumn('id', { type: t.int32() });
    await expect(cast(() => writer.restore(1))).toFailWith('INVALID_VALUE', '1.5');
    await writer.restore(2);
    await cast(() => writer.write([{ id: 2, more: 'a' }], { newColumns: 'add' }));
    expect([await agreedRows(path), await pylanceTypes(path)]).toEqual([
      [
        { id: 1, more: null },
        { id: 2, more: 'a' },
      ],
      { id: 'int32', more: 'string' },
    ]);
  });

  test('is what the error of a write advises, and an impossible one advises a fill', async () => {
    const { writer } = await fragmented([[{ id: 1, user: { a: 1 } }]], { types: { id: t.int8() } });
    await expect(writer.write([{ id: 300 }])).toFailWith('INVALID_VALUE', 'alterColumn');
    await expect(writer.alterColumn('id', { type: t.date() })).toFailWith('SCHEMA_MISMATCH', 'fillColumns');
    await expect(writer.alterColumn('user', { type: t.struct({ b: t.float64() }) })).toFailWith(
      'SCHEMA_MISMATCH',
      'other fields',
    );
    await expect(writer.alterColumn('user.b', { name: 'c' })).toFailWith(
      'INVALID_ARGUMENT',
      'user has no field "b"',
    );
    await expect(writer.alterColumn('id', { typ: t.int8() })).toFailWith(
      'INVALID_ARGUMENT',
      'Did you mean "type"',
    );
  });
});

test.each(VERSIONS)(
  'in file version %s a column becomes required once no live row is null, and nullable again',
  async (fileVersion) => {
    const { path, writer } = await fragmented(
      [
        [{ id: 0, name: 'a', at: { x: 1 } }],
        [
          { id: 1, name: null, at: { x: null } },
          { id: 2, name: 'b', at: { x: 2 } },
        ],
      ],
      { fileVersion },
    );
    await expect(writer.alterColumn('name', { nullable: false })).toFailWith('INVALID_VALUE', 'fillColumns', {
      row: 1,
      path: ['name'],
    });
    expect(await writer.alterColumn('id', { nullable: false })).toMatchObject({
      version: 3,
      filesWritten: 0,
    });
    await writer.delete(isNull('name'));
    expect((await writer.alterColumn('name', { nullable: false })).filesWritten).toBe(1);
    await writer.alterColumn(['at', 'x'], { nullable: false });
    expect(await agreedRows(path)).toEqual([
      { id: 0, name: 'a', at: { x: 1 } },
      { id: 2, name: 'b', at: { x: 2 } },
    ]);
    await expect(writer.write([{ id: 3, at: { x: 1 } }])).toFailWith('INVALID_VALUE', 'alterColumn');
    await writer.alterColumn('name', { nullable: true });
    await writer.write([{ id: 3, at: { x: 1 } }]);
    await writer.addColumns({ empty: t.int8() });
    await expect(writer.alterColumn('empty', { nullable: false })).toFailWith('INVALID_VALUE', 'null', {
      row: 0,
    });
  },
);

describe.each(VERSIONS)('nested fields in file version %s', (fileVersion) => {
  const nobody = fileVersion === '2.0' ? { zip: null, city: null } : null;
  const start = () =>
    fragmented(
      [
        [
          {
            address: { zip: 1, city: 'a' },
            items: [
              { qty: 2, sku: 'x' },
              { qty: 3, sku: 'y' },
            ],
          },
          { address: nobody, items: [] },
        ],
      ],
      { fileVersion },
    );

  test('are added, renamed, cast and dropped, also inside lists', async () => {
    const { path, writer } = await start();
    await writer.addColumns({ 'address.country': t.string(), 'items.note': t.string() });
    await writer.alterColumn(['address', 'zip'], { name: 'postcode', type: t.int32() });
    await writer.renameColumn('items.sku', 'code');
    await writer.alterColumn(['items', 'qty'], { type: t.int8() });
    await writer.dropColumns([['address', 'city']]);
    const added = { address: { postcode: 5, country: 'fr' }, items: [{ qty: 1, code: 'z', note: 'n' }] };
    await writer.write([added]);
    const expected = [
      {
        address: { postcode: 1, country: null },
        items: [
          { qty: 2, code: 'x', note: null },
          { qty: 3, code: 'y', note: null },
        ],
      },
      { address: nobody && { postcode: null, country: null }, items: [] },
      added,
    ];
    expect(await agreedRows(path)).toEqual(expected);
    await writer.compact();
    expect(await agreedRows(path)).toEqual(expected);
  });

  test('keep their nulls and lengths when the last stored field is dropped', async () => {
    const { path, writer } = await start();
    await writer.addColumns({ address: t.struct({ country: t.string() }), 'items.note': t.string() });
    await writer.dropColumns(['address.zip', 'address.city', 'items.qty', 'items.sku']);
    expect(await agreedRows(path)).toEqual([
      { address: { country: null }, items: [{ note: null }, { note: null }] },
      { address: nobody && { country: null }, items: [] },
    ]);
    await expect(writer.dropColumns(['address.country'])).toFailWith('INVALID_ARGUMENT', 'Drop it whole');
    await expect(writer.addColumns({ 'address.country': t.int8() })).toFailWith(
      'ALREADY_EXISTS',
      'address.country',
    );
  });
});

test("the fields of a map's values are changed too", async () => {
  const { path, writer } = await fragmented([[{ stock: new Map([['a', { qty: 1, old: 2 }]]) }]]);
  await writer.addColumns({ 'stock.note': t.string() });
  await writer.dropColumns(['stock.old']);
  await writer.alterColumn('stock.qty', { type: t.int8(), name: 'count' });
  expect(await pylanceRows(path)).toEqual([{ stock: [['a', { count: 1, note: null }]] }]);
  expect(await readRows(path)).toEqual([{ stock: new Map([['a', { count: 1, note: null }]]) }]);
  await expect(writer.alterColumn('stock.key', { nullable: true })).toFailWith(
    'INVALID_ARGUMENT',
    'keys cannot be null',
  );
});

test('compaction purges the bytes of dropped and replaced columns, even from a full fragment', async () => {
  const secret = (kind) => `the ${kind} secret`;
  const rows = range(4, (id) => ({
    id,
    dropped: secret('dropped'),
    user: { name: 'a', ssn: secret('nested') },
    replaced: secret('replaced'),
  }));
  const { path, writer } = await fragmented([rows], { maxRowsPerFile: 4, compression: 'none' });
  for (const [kind, change] of [
    ['dropped', () => writer.dropColumns(['dropped'])],
    ['nested', () => writer.dropColumns(['user.ssn'])],
    [
      'replaced',
      () =>
        writer.fillColumns({ replaced: t.string() }, { recompute: true, run: (all) => all.map(() => ({})) }),
    ],
  ]) {
    const isStored = () =>
      filesIn(path).some((name) => readFileSync(join(path, name)).includes(secret(kind)));
    await change();
    await writer.cleanup(everything());
    expect(isStored()).toBe(true);
    const { version } = await writer.compact();
    await writer.cleanup(everything());
    expect([isStored(), (await writer.compact()).version]).toEqual([false, version]);
  }
  expect(await agreedRows(path)).toEqual(range(4, (id) => ({ id, user: { name: 'a' }, replaced: null })));
});

test("metadata is shared with pylance, and hides lancewright's own", async () => {
  const { path, writer } = await fragmented([ids(2)]);
  await writer.setMetadata({ owner: 'search', old: 'x' }, { checkpoint: { name: 'a', value: '1' } });
  await withPylance(path, "ds.update_metadata({'theirs': ds.metadata['owner']})");
  const { version } = await writer.setMetadata({ old: null, absent: null });
  expect((await writer.setMetadata({ owner: 'search' })).version).toBe(version);
  await write(path, ids(1), { mode: 'overwrite' });
  await writer.delete(inList('id', [0]));
  expect([(await openDataset(path)).metadata, (await schemaAt(path)).metadata]).toEqual([
    { owner: 'search', theirs: 'search' },
    undefined,
  ]);
  for (const entries of [{ 'lancewright.commits': null }, { a: 1 }, new Map([['a', 'b']])])
    await expect(writer.setMetadata(entries)).toFailWith('INVALID_ARGUMENT');
});
