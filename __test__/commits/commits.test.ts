import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openDataset, openWriter, write } from 'lancewright';
import { openTable } from '../../dist/table/open.js';
import { transactionOf } from '../../dist/table/transaction-file.js';
import { filesIn, ids, readRows, written } from '../support/datasets';
import { py, pylanceRows } from '../support/pylance';

test('expectedVersion is checked before the rows are read, and again at the commit', async () => {
  const path = await written(ids(1), { expectedVersion: 0 });
  await expect(write(path, ids(1), { expectedVersion: 2 })).toFailWith('CONFLICT', 'is at version 1');
  await using writer = await openWriter(path);
  const load = await writer.openIncremental({ expectedVersion: 1 });
  await load.write(ids(1, 7));
  await writer.write(ids(1, 1), { expectedVersion: 1 });
  const before = filesIn(path);
  await expect(load.close()).toFailWith('CONFLICT', 'is at version 2');
  expect([await readRows(path), filesIn(path)]).toEqual([ids(2), before]);
});

test('a message is saved where pylance finds it', async () => {
  const path = await written(ids(1), { message: 'first load' });
  const properties = await py('return lance.dataset(path).read_transaction(1).transaction_properties', {
    path,
  });
  expect(properties).toEqual({ __lance_commit_message: 'first load' });
});

test("an upsert's transaction names the fragments that it removes, and a clone's names its source", async () => {
  const lastTransaction = async (location) => {
    const { table } = openTable(location, {});
    return transactionOf(table, await table.existing());
  };
  const path = await written(ids(1));
  await write(path, ids(1), { mode: 'upsert', key: 'id' });
  expect((await lastTransaction(path)).update.removedFragmentIds.map(Number)).toEqual([0]);
  await (await openDataset(path)).cloneTo(`${path}-clone`);
  const { refVersion, refPath } = (await lastTransaction(`${path}-clone`)).clone;
  expect([Number(refVersion), refPath]).toEqual([2, path]);
});

describe('a checkpoint', () => {
  const at = (value, after?) => ({ checkpoint: { name: 'queue', value, after } });

  test('makes a repeated write a duplicate, also after upstream has compacted and cleaned up', async () => {
    const path = await written(ids(1), at('1', null));
    await write(path, ids(1, 1), at('2', '1'));
    await py(
      'ds = lance.dataset(path); ds.optimize.compact_files(); ds.cleanup_old_versions(datetime.timedelta(0))',
      { path },
    );
    const { version, checkpoints } = await openDataset(path);
    expect(checkpoints).toEqual({ queue: '2' });
    expect(await write(path, ids(1, 1), at('2', '1'))).toMatchObject({
      duplicate: true,
      rowsWritten: 0,
      version,
    });
    await expect(write(path, ids(1), at('3', '1'))).toFailWith('CONFLICT', 'is at "2"');
    await expect(write(path, ids(1), at('3', null))).toFailWith('CONFLICT', 'is at "2"');
    expect(await pylanceRows(path)).toEqual(ids(2));
  });

  test('lets one of two racing writes land, and leaves no files of the other', async () => {
    const path = await written(ids(1));
    const results = await Promise.all([write(path, ids(1, 1), at('1')), write(path, ids(1, 1), at('1'))]);
    expect(results.filter(({ duplicate }) => duplicate)).toHaveLength(1);
    expect([await readRows(path), filesIn(join(path, 'data')).length]).toEqual([ids(2), 2]);
  });

  test('advances over a part that has no rows', async () => {
    const path = await written(ids(1), at('1'));
    await write(path, [], at('2', '1'));
    expect([(await openDataset(path)).checkpoints, await pylanceRows(path)]).toEqual([
      { queue: '2' },
      ids(1),
    ]);
  });
});

test('a write that outlasts a cleanup of its next version still lands on top', async () => {
  const path = await written(ids(1));
  await using writer = await openWriter(path);
  const load = await writer.openIncremental();
  for (const id of [1, 2]) await write(path, [{ id }]);
  await py('lance.dataset(path).cleanup_old_versions(datetime.timedelta(0))', { path });
  await load.write(ids(1, 3));
  expect(await load.close()).toMatchObject({ version: 4 });
  expect(await pylanceRows(path)).toEqual(ids(4));
});

test('an empty newest manifest is CORRUPT, and names the file and the last good version, which still opens', async () => {
  const path = await written(ids(1));
  const file = join(path, '_versions/18446744073709551613.manifest');
  writeFileSync(file, '');
  await expect(openDataset(path)).toFailWith('CORRUPT', 'The last good version is 1', {
    file,
    remedy: expect.stringMatching(
      /^Put the file back from a backup, or read that version with \{ version: 1 \}/,
    ),
  });
  await expect(write(path, ids(1))).toFailWith('CORRUPT', file);
  expect(await (await openDataset(path, { version: 1 })).scan().toArray()).toEqual(ids(1));
});
