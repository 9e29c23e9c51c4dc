// What each release stored must open whole. Add to these tests, and never change a fixture.
import { cpSync, readFileSync, readdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { localStore, openDataset, openWriter, scanPart } from 'lancewright';
import { URI, rowAt, storesIn } from '../fixtures/content.cjs';
import { byId, freshPath, range } from '../support/datasets';
import { withPylance } from '../support/pylance';
import { connected } from '../support/sql';

const FIXTURES = join(__dirname, '../fixtures');
const EVENTS = `${URI}/events.lance`;
const releases = readdirSync(FIXTURES).filter((name) => /^\d/.test(name));

const rows = (start, end) => range(end - start, (index) => rowAt(start + index));

describe.each(releases)('what %s stored', (release) => {
  function copy() {
    const folder = freshPath('release');
    cpSync(join(FIXTURES, release), folder, { recursive: true });
    const options = { storage: storesIn(folder, localStore) };
    const stored = async () => byId(await (await openDataset(EVENTS, options)).scan().toArray());
    return { folder, options, stored, json: (name) => JSON.parse(readFileSync(join(folder, name), 'utf8')) };
  }

  test('a dataset has its rows, checksums, tag and checkpoint', async () => {
    const { folder, options, stored } = copy();
    const dataset = await openDataset(EVENTS, { ...options, tag: 'kept' });
    expect(await stored()).toEqual(rows(0, 1010));
    expect([dataset.checkpoints, await dataset.verify()]).toMatchObject([
      { source: '1000' },
      { ok: true, filesWithoutChecksums: 0 },
    ]);
    expect(
      await withPylance(join(folder, 'lake/events.lance'), 'ds.validate(); return ds.to_table().num_rows'),
    ).toBe(1010);
  });

  test('a shard reads its rows', async () => {
    const { options, json } = copy();
    expect(await (await scanPart(json('shard.json'), options)).toArray()).toEqual(rows(505, 1010));
  });

  test('a split reads its records', async () => {
    const { folder, options, json } = copy();
    utimesSync(join(folder, 'lake/ids.csv'), 0, 0);
    expect(await (await scanPart(json('split.json'), options)).toArray()).toEqual(
      range(50, (index) => ({ id: BigInt(50 + index), zip: `00${50 + index}` })),
    );
  });

  test('a staged write commits', async () => {
    const { options, stored, json } = copy();
    const writer = await openWriter(EVENTS, options);
    await writer.commit([json('staged.json')]);
    await writer.close();
    expect(await stored()).toEqual(rows(0, 1020));
  });

  test("an appender's log is replayed", async () => {
    const { folder, options, stored } = copy();
    const writer = await openWriter(EVENTS, options);
    await (await writer.openAppender({ log: join(folder, 'log') })).close();
    await writer.close();
    expect(await stored()).toEqual([...rows(0, 1010), ...rows(1020, 1030)]);
  });

  test('a view in a schema resolves', async () => {
    const { values } = await connected(URI, copy().options);
    expect(await values('SELECT kind, n FROM reports.kinds ORDER BY kind')).toEqual([
      'click',
      337,
      'view',
      337,
      null,
      336,
    ]);
  });
});
