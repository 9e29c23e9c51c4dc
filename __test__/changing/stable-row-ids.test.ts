// On a table with stable row ids, every change keeps the ids, and upstream's change feed tells what it did.
import { eq, gte, inList, openWriter, t } from 'lancewright';
import { byId, freshPath, range } from '../support/datasets';
import { agreedRows, py, withPylance } from '../support/pylance';
import { randomFrom } from '../support/samples';

const UPSERT = { mode: 'upsert', key: 'id' } as const;
const PATCH = { ...UPSERT, onMatch: 'patch' } as const;
const FEED = `ds.validate()
delta = ds.delta(begin_version=since, end_version=ds.version) if since < ds.version else None
keys = lambda reader: sorted(reader.read_all()['id'].to_pylist())
table = ds.to_table(with_row_id=True)
taken = ds._take_rows(table['_rowid'].to_pylist(), columns=['id'])['id'].to_pylist()
assert taken == table['id'].to_pylist()
return [keys(delta.get_inserted_rows()), keys(delta.get_updated_rows()), list(zip(taken, table['_rowid'].to_pylist()))]`;

test('upserts, patches, replaces, fills, casts and compaction keep row ids and feed the changes', async () => {
  const path = freshPath();
  const row = (id) => ({ id, score: 0, body: Buffer.from(randomFrom(id).bytes(600)).toString('hex') });
  const create =
    'lance.write_dataset(pa.Table.from_pylist(rows), path, enable_stable_row_ids=True, max_rows_per_file=40)';
  await py(create, { path, rows: range(80, row) });
  const writer = await openWriter(path);
  const evens = range(20, (at) => at * 2);
  const fill = (where) =>
    writer.fillColumns(
      { more: t.int8() },
      { where, reads: [], run: (rows) => rows.map(() => ({ more: 1 })) },
    );
  const steps = [
    [() => writer.write([row(80)]), [80], []],
    [() => writer.write([row(81), row(50), row(3), row(81)], UPSERT), [81], [3, 50]],
    [
      () =>
        writer.write(
          evens.map((id) => ({ id, score: 1 })),
          PATCH,
        ),
      [],
      evens,
    ],
    [
      () =>
        writer.write([{ id: 60, body: 'moved' }, { id: 82 }, { id: 61, op: 'd' }], {
          ...PATCH,
          deleteWhen: eq('op', 'd'),
        }),
      [82],
      [60],
    ],
    [
      () => writer.write([row(5), row(83), { id: 7, op: 'd' }], { ...UPSERT, deleteWhen: eq('op', 'd') }),
      [83],
      [5],
    ],
    [() => writer.write([row(6), row(84)], { ...UPSERT, onMatch: 'keep' }), [84], []],
    [() => writer.delete(inList('id', [1, 70])), [], []],
    [() => writer.compact(), [], []],
    [() => fill(gte('id', 82)), [], [82, 83, 84]],
    [
      () =>
        withPylance(
          path,
          "ds.update({'score': '5'}, where='id = 9'); ds.optimize.compact_files(); return {'version': ds.version}",
        ),
      [],
      [9],
    ],
    [() => writer.write([{ ...row(9), more: 2 }], UPSERT), [], [9]],
    [() => writer.write([row(85)], { mode: 'replace', where: gte('id', 84) }), [85], []],
    [() => writer.compact(), [], []],
  ] as const;
  const rowIds = new Map(range(80, (id) => [id, id]));
  let since = 1;
  for (const [change, inserted, updated] of steps) {
    const { version } = await change();
    const [theirInserted, theirUpdated, pairs] = await withPylance(path, FEED, { since });
    expect([String(change), theirInserted, theirUpdated]).toEqual([String(change), inserted, updated]);
    for (const [id, rowId] of pairs) if (inserted.includes(id)) rowIds.set(id, rowId);
    expect(pairs).toEqual(pairs.map(([id]) => [id, rowIds.get(id)]));
    since = version;
  }
  await writer.alterColumn('score', { type: t.int8() });
  const [, updated, pairs] = await withPylance(path, FEED, { since });
  expect(updated).toEqual(byId(await agreedRows(path)).map(({ id }) => id));
  expect([pairs, new Set(rowIds.values()).size]).toEqual([pairs.map(([id]) => [id, rowIds.get(id)]), 86]);
});
