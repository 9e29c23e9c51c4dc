// What each release stored must open whole. Add to these tests, and never change a fixture.
import { cpSync, readFileSync, readdirSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { localStore, openDataset, openWriter, scanPart, write } from 'lancewright';
import { URI, docAt, rowAt, storesIn } from '../fixtures/content.cjs';
import { byId, everything, filesIn, freshPath, range } from '../support/datasets';
import { withPylance } from '../support/pylance';
import { connected, runAll } from '../support/sql';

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

  test("a table is dropped, and its old versions' files do not pass for another dataset's", async () => {
    const lake = join(copy().folder, 'lake');
    await write(join(lake, 'events.lance'), [{ id: 1 }], { mode: 'overwrite', key: [] });
    await runAll((await connected(lake)).db, 'DROP TABLE events');
    expect(readdirSync(lake)).not.toContain('events.lance');
  });

  if (release !== '0.1.0') {
    const DOCS = `${URI}/docs.lance`;

    test('a split with an escape and a time zone reads its records', async () => {
      const { folder, options, json } = copy();
      utimesSync(join(folder, 'lake/times.csv'), 0, 0);
      expect(await (await scanPart(json('zoned-split.json'), options)).toArray()).toEqual([
        { at: new Date('2026-01-01T11:00Z'), text: 'a "b"' },
      ]);
    });

    test.each([DOCS, `${URI}/clone.lance`])('%s has its rows and blobs in a base', async (uri) => {
      const dataset = await openDataset(uri, copy().options);
      const read = (await dataset.scan().toArray()).map(async (row) => ({
        ...row,
        file: row.file && Buffer.from(await row.file.bytes()),
      }));
      expect(await Promise.all(read)).toEqual(range(999, docAt));
      expect(await dataset.verify()).toMatchObject({ ok: true, filesWithoutChecksums: 0 });
    });

    test('index segments are kept current and merged, and pylance searches them', async () => {
      const { folder, options } = copy();
      await using writer = await openWriter(DOCS, options);
      await writer.write(range(1001, (index) => docAt(999 + index)));
      await writer.updateIndices();
      expect(await (await openDataset(DOCS, options)).indices()).toMatchObject(
        range(4, () => ({ rowsIndexed: 2000, rowsUnindexed: 0, isMaintained: true })),
      );
      // pylance cannot reach the base, so its rows are moved to one that it can.
      await writer.addBases([{ name: 'here', path: join(folder, 'here') }]);
      await writer.compact({ targetBases: ['here'] });
      await writer.cleanup({ ...everything(), removeUnusedBases: true });
      const found = await withPylance(
        join(folder, 'lake/docs.lance'),
        `return [ds.count_rows('id < 10'), ds.count_rows("kind = 'note'"), ds.to_table(['id'], full_text_query='word3').num_rows]`,
      );
      expect(found).toEqual([10, 1000, 200]);
    });

    test("a copy's cleanup leaves the files that carry the original's owner mark", async () => {
      const { folder, options } = copy();
      const files = filesIn(join(folder, 'lake/cold'));
      await using writer = await openWriter(DOCS, options);
      for (const tag of Object.keys(await (await openDataset(DOCS, options)).tags())) await writer.untag(tag);
      await writer.write([docAt(0)], { mode: 'overwrite' });
      expect((await writer.cleanup(everything())).filesKept).toHaveLength(1);
      expect(filesIn(join(folder, 'lake/cold'))).toEqual(files);
    });
  }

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
