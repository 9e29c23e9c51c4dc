import { join } from 'node:path';
import { openDataset, openWriter, t, write } from 'lancewright';
import { everything, filesIn, fragmented, freshPath, ids, readRows, schemaAt } from '../support/datasets';
import { runScript } from '../support/node';
import { agreedRows, withPylance } from '../support/pylance';
import { stalling } from '../support/races';

const schema = t.schema({ id: t.float64(), name: t.nullable(t.string()) });
const named = (rows, name = null) => rows.map((row) => ({ ...row, name }));

test('other processes stage, to any bases, and one commit has their rows in the order given', async () => {
  const [path, cold] = [freshPath(), { name: 'cold', path: freshPath('base') }];
  const script =
    'console.log(JSON.stringify(await (await lw.openWriter(args.path, { schema: args.schema })).stage(args.rows, args.options)))';
  const runs = [
    { schema, rows: ids(2, 2), options: { newBases: [cold], targetBases: ['cold'] } },
    {
      schema: { fields: schema.fields.toReversed() },
      rows: [...ids(2), { id: 'bad' }],
      options: { maxBadRows: 1 },
    },
    { schema, rows: [] },
  ].map(async (args) => JSON.parse((await runScript(script, { path, ...args })).stdout));
  const [second, first, empty] = await Promise.all(runs);
  await expect(openDataset(path)).toFailWith('NOT_FOUND');

  const result = await (
    await openWriter(path)
  ).commit([empty, first, second, first], { mode: 'create', message: 'all' });
  expect(result).toMatchObject({
    version: 1,
    rowsWritten: 4,
    rowsRejected: 1,
    filesWritten: 2,
    duplicate: false,
  });
  expect([await agreedRows(path), await schemaAt(path), filesIn(cold.path).length]).toEqual([
    named(ids(4)),
    schema,
    1,
  ]);
});

test('committing twice gives duplicate, also in a race, and after compaction and cleanup', async () => {
  const { path, writer } = await fragmented([ids(1)]);
  const [a, b, c] = await Promise.all([1, 2, 3].map((id) => writer.stage([{ id }])));
  const late = await openWriter({
    ...stalling(path, () =>
      runScript('await (await lw.openWriter(args.path)).commit(args.staged)', { path, staged: [a, b] }),
    ),
    uri: path,
  });
  expect(await late.commit([a, b])).toMatchObject({ duplicate: true, version: 2, rowsWritten: 0 });
  await writer.compact();
  expect((await writer.commit([b])).duplicate).toBe(true);
  await expect(writer.commit([c, a])).toFailWith('ALREADY_EXISTS', a.id);

  await writer.cleanup({ olderThan: everything().olderThan });
  expect((await writer.commit([b, a])).duplicate).toBe(true);
  await expect(writer.commit([a])).toFailWith('CONFLICT', 'is missing');
  await writer.commit([c]);
  expect(await agreedRows(path)).toEqual(ids(4));
});

test('discard removes files, but none that a version uses, and they cannot be committed afterwards', async () => {
  const { path, writer } = await fragmented([ids(1)]);
  const [kept, dropped] = await Promise.all([1, 2].map((id) => writer.stage([{ id }])));
  await writer.commit([kept]);
  await writer.write(ids(1), { mode: 'overwrite' });
  await writer.discard([kept, dropped]);
  await writer.discard([dropped]);
  expect([
    filesIn(join(path, 'data')).length,
    await (await openDataset(path, { version: 2 })).scan().toArray(),
  ]).toEqual([3, ids(2)]);
  await expect(writer.commit([dropped])).toFailWith('CONFLICT', 'discarded');
});

test('staged writes upsert, overwrite with another schema, and add columns', async () => {
  const path = freshPath();
  const writer = await openWriter(path, {
    schema: t.schema({ id: t.nullable(t.float64()), name: t.nullable(t.string()) }),
  });
  const upsert = async (...sources) =>
    writer.commit(await Promise.all(sources.map((rows) => writer.stage(rows))), {
      mode: 'upsert',
      key: 'id',
    });
  await expect(upsert(ids(1), [{ id: null }])).toFailWith('INVALID_VALUE', 'key is null');
  await upsert(named(ids(2), 'a'), named(ids(2, 1), 'b'));
  const undeclared = await openWriter(path);
  const vague = undeclared.commit([await undeclared.stage(ids(1))], { mode: 'upsert' });
  await expect(vague).toFailWith('SCHEMA_MISMATCH', 'was not staged as an upsert');
  expect(await upsert(ids(1), named(ids(1, 3), 'c'))).toMatchObject({ rowsWritten: 2, rowsDeleted: 1 });
  expect((await agreedRows(path)).map(({ name }) => name)).toEqual(['b', 'b', null, 'c']);
  expect(
    await withPylance(path, 'return [f.name() for f in ds.lance_schema.unenforced_primary_key()]'),
  ).toEqual(['id']);

  const other = await openWriter(path, { schema: t.schema({ id: t.string() }) });
  await expect(other.stage([{ id: 'a' }])).toFailWith('SCHEMA_MISMATCH');
  await other.commit([await other.stage([{ id: 'a' }], { mode: 'overwrite' })], { mode: 'overwrite' });
  const growing = await openWriter(path);
  await growing.commit(
    await Promise.all(
      [
        { id: 'b', x: 1 },
        { id: 'c', y: [true], x: null },
      ].map((row) => growing.stage([row], { newColumns: 'add' })),
    ),
  );
  expect(await agreedRows(path)).toEqual([
    { id: 'a', x: null, y: null },
    { id: 'b', x: 1, y: null },
    { id: 'c', x: null, y: [true] },
  ]);
});

test.each([
  [
    'a changed type',
    (writer) => writer.write([{ id: 1, name: 2 }], { mode: 'overwrite' }),
    'CONFLICT',
    'an overwrite',
  ],
  ['a removed base', (writer) => writer.cleanup({ removeUnusedBases: true }), 'CONFLICT', 'Base "cold"'],
])('a staged write is refused after %s, before anything is published', async (_, change, code, message) => {
  const { path, writer } = await fragmented([named(ids(1), 'a')]);
  await writer.addBases([{ name: 'cold', path: freshPath('base') }]);
  const staged = await writer.stage(named(ids(1), 'b'), { targetBases: ['cold'] });
  await change(writer);
  const before = filesIn(path);
  await expect(writer.commit([staged])).toFailWith(code, message);
  expect(filesIn(path)).toEqual(before);
});

test('what is no staged write of this dataset is refused by name', async () => {
  const [{ path, writer }, other] = [await fragmented([ids(1)]), await fragmented([ids(1)])];
  const staged = await writer.stage(ids(1));
  for (const call of [(all) => writer.commit(all), (all) => writer.discard(all)]) {
    await expect(call([await other.writer.stage(ids(1))])).toFailWith(
      'INVALID_ARGUMENT',
      `of another dataset: "${other.path}"`,
    );
    await expect(call([{ ...staged, format: 3 }])).toFailWith('UNSUPPORTED', 'a staged write of format 3');
    await expect(call([{ ...staged, content: staged.content.replace('"rows":1', '"rows":2') }])).toFailWith(
      'INVALID_ARGUMENT',
      'has been changed',
    );
    await expect(call(staged)).toFailWith('INVALID_ARGUMENT', 'an array');
    await expect(call([{}])).toFailWith('INVALID_ARGUMENT', 'Expected a staged write');
  }
  const clashing = await Promise.all(
    [1, 'a'].map((x) => writer.stage([{ id: 1, x }], { newColumns: 'add' })),
  );
  await expect(writer.commit(clashing)).toFailWith('SCHEMA_MISMATCH', 'the other staged writes');
  await expect((await openWriter(freshPath())).stage(ids(1))).toFailWith('INVALID_ARGUMENT', 'Pass schema');
  expect([(await writer.commit([])).version, await readRows(path)]).toEqual([1, ids(1)]);
});

test('a staged write outlasts appends, and one that fails leaves nothing', async () => {
  const { path, writer } = await fragmented([ids(1)], { maxRowsPerFile: 10 });
  const staged = await writer.stage(ids(1, 4));
  const before = filesIn(path);
  await expect(writer.stage([...ids(500), { id: 'bad' }])).toFailWith('INVALID_VALUE');
  expect(filesIn(path)).toEqual(before);
  for (const row of ids(3, 1)) await write(path, [row]);
  await writer.commit([staged], { checkpoint: { name: 'job', value: '1' }, expectedVersion: 4 });
  expect(await agreedRows(path)).toEqual(ids(5));
});

test('a commit must have the mode and the key that were staged', async () => {
  const { path, writer } = await fragmented([named(ids(1), 'old')]);
  const upsert = { mode: 'upsert', key: 'id' } as const;
  const staged = await writer.stage(named(ids(1), 'new'), upsert);
  for (const options of [undefined, { mode: 'overwrite' }, { ...upsert, key: 'name' }] as const)
    await expect(writer.commit([staged], options)).toFailWith('INVALID_ARGUMENT', 'the same options');
  await writer.commit([staged], upsert);
  expect(await agreedRows(path)).toEqual(named(ids(1), 'new'));
});

test('repeating an overwrite without rows erases no later row', async () => {
  const [path, overwrite] = [freshPath(), { mode: 'overwrite' } as const];
  const writer = await openWriter(path, { schema });
  await writer.write(ids(1));
  const staged = await writer.stage([], overwrite);
  await writer.commit([staged], overwrite);
  await writer.write(ids(1, 1));
  expect(await writer.commit([staged], overwrite)).toMatchObject({ duplicate: true });
  expect(await readRows(path)).toEqual(named(ids(1, 1)));
});
