import { appendFileSync, closeSync, openSync, rmSync, utimesSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { eq, from, gte, inList, openDataset, openWriter, scanPart, t, write } from 'lancewright';
import { collect, everything, filesIn, freshPath, ids, range, readRows, written } from '../support/datasets';
import { fileOf, folderOf, imported, vegaFile } from '../support/files';
import { py, withPylance } from '../support/pylance';
import { config, freshUrl } from '../support/s3';
import { randomFrom, search } from '../support/samples';

const viaJson = (parts) => JSON.parse(JSON.stringify(parts));
const rowsOfEach = (parts, options?) =>
  Promise.all(viaJson(parts).map(async (part) => (await scanPart(part, options)).toArray()));
const sizesOf = async (parts) => (await rowsOfEach(parts, { columns: [] })).map(({ length }) => length);

/** Each type of key, and the value for a small whole number. */
const KEYS = [
  [t.int32(), (n) => n - 20],
  [t.int64(), (n) => BigInt(n - 20) * 2n ** 56n + 1n],
  [t.uint64(), (n) => 2n ** 64n - 1n - BigInt(n)],
  [t.float64(), (n) => [NaN, -0, 0, Infinity, -Infinity][n] ?? (n - 20) / 3],
  [t.float32(), (n) => (n - 20) / 7],
  [t.float16(), (n) => (n - 20) / 7],
  [t.string(), (n) => ['', '\u{1F600}', '\uFFFD', 'NaN', '7'][n] ?? `${'x'.repeat(20)}${n}`],
  [t.fixedBinary(2), (n) => Uint8Array.of(n * 6, 0)],
  [t.decimal(9, 2), (n) => `${n - 20}.25`],
  [t.date(), (n) => new Date((n - 20) * 86_400_000)],
  [t.timestamp(), (n) => new Date(n - 20)],
  [t.timestamp('ns', null), (n) => BigInt(n - 20)],
  [t.duration('s'), (n) => BigInt(n)],
  [t.bool(), (n) => n % 2 === 0],
] as const;
const DRAWS = {
  even: (random) => random.below(40),
  skewed: (random) => Math.floor(40 * random.next() ** 8),
  equal: () => 7,
  sorted: (_, share) => Math.floor(share * 40),
};

test('shards hold each row exactly once, whatever the deletions, nulls, keys and counts', async () => {
  const property = fc.asyncProperty(
    fc.constantFrom(...KEYS),
    fc.constantFrom(...Object.values(DRAWS)),
    fc.constantFrom(0, 1, 3, 50, 400),
    fc.constantFrom(0, 0.2, 1),
    fc.constantFrom(1, 2, 7, 60),
    fc.nat(),
    async ([type, valueOf], draw, length, nulls, count, seed) => {
      const random = randomFrom(seed);
      const rows = range(length, (id) => ({
        id,
        key: random.next() < nulls ? null : valueOf(draw(random, id / length)),
      }));
      const path = await written(rows, {
        types: { id: t.int32(), key: type },
        maxRowsPerFile: random.pick([9, 1000]),
        fsync: false,
      });
      const share = random.pick([0, 0.3, 0.9]);
      await (
        await openWriter(path)
      ).delete(
        inList(
          'id',
          rows.map(({ id }) => id).filter(() => random.next() < share),
        ),
      );
      const dataset = await openDataset(path);
      const all = await dataset.scan({ columns: ['id'] }).toArray();

      const byCount = await rowsOfEach(await dataset.shards({ count }), { columns: ['id'] });
      expect([byCount.length, byCount.flat()]).toEqual([count, all]);
      expect(byCount.filter((part) => Math.abs(part.length - all.length / count) >= 1)).toEqual([]);
      const bytes = Math.ceil(dataset.stats().bytes / count) + 1;
      expect((await rowsOfEach(await dataset.shards({ bytes }), { columns: ['id'] })).flat()).toEqual(all);

      const byKey = await rowsOfEach(await dataset.shards({ key: 'key', count }));
      expect(byKey.length).toBeLessThanOrEqual(count);
      expect(
        byKey
          .flat()
          .map(({ id }) => ({ id }))
          .toSorted((a, b) => a.id - b.id),
      ).toEqual(all);
      const keys = byKey.flatMap((part) => [
        ...new Set(part.map(({ key }) => `${key instanceof Date ? Number(key) : key}`)),
      ]);
      expect(new Set(keys).size).toBe(keys.length);
    },
  );
  await fc.assert(property, search(150));
});

test('shards are even where keys and row sizes are not', async () => {
  const random = randomFrom(1);
  const keys = Float64Array.from({ length: 400_000 }, (_, row) =>
    row % 4 === 0 ? 1 : Math.exp(random.next() * 30),
  );
  const sizes = await sizesOf(
    await (await openDataset(await written(from.columns({ keys })))).shards({ key: 'keys', count: 16 }),
  );
  expect([
    sizes.length,
    Math.floor(sizes[0] / 1000),
    sizes.slice(1).filter((size) => Math.abs(size - 20_000) > 2000),
  ]).toEqual([16, 100, []]);

  const path = await written(range(100, () => ({ blob: random.bytes(9000) })));
  await write(
    path,
    range(1000, () => ({ blob: random.bytes(900) })),
  );
  const rows = await sizesOf(await (await openDataset(path)).shards({ bytes: 500_000 }));
  expect(rows.map((count) => Math.round(count / 50))).toEqual([1, 1, 10, 10]);
});

test("a range shard of pylance's dataset skips what lies outside it", async () => {
  const path = freshPath();
  await py(
    "lance.write_dataset(pa.table({'id': np.arange(40_000.0)}), path, max_rows_per_file=10_000).delete('id % 10 = 3')",
    { path },
  );
  const shards = await (await openDataset(path)).shards({ key: 'id', count: 4 });
  expect(await sizesOf(shards)).toEqual([9000, 9000, 9000, 9000]);
  for (const name of await withPylance(
    path,
    'return [f.data_files()[0].path for f in ds.get_fragments()[2:]]',
  ))
    rmSync(join(path, 'data', name));
  expect((await sizesOf(shards.slice(0, 1)))[0]).toBe(9000);
});

test("a shard reads only its own part of a fragment, and combines with the caller's options and every output", async () => {
  const path = await written(from.columns({ id: Int32Array.from({ length: 200_000 }, (_, id) => id) }), {
    compression: 'none',
  });
  const dataset = await openDataset(path);
  const shard = (await dataset.shards({ count: 4 }))[2];
  const file = openSync(join(path, 'data', filesIn(join(path, 'data'))[0]), 'r+');
  writeSync(file, 'damage', 100_000);
  closeSync(file);
  await write(path, ids(1));

  expect(await dataset.scan({ shard, where: gte('id', 149_998) }).toArray()).toEqual(ids(2, 149_998));
  const scan = await scanPart(shard, { limit: 3 });
  const first = Int32Array.of(100_000, 100_001, 100_002);
  expect([await scan.toColumns(), (await scan.toArrow()).numRows]).toEqual([{ id: first }, 3]);
  expect(await collect(scan.tensors())).toEqual([{ id: { data: first, shape: [3] } }]);
  expect(await readRows(await written(await scanPart(shard)))).toHaveRows(ids(50_000, 100_000));
});

test('a shard is small, and holds no secret', async () => {
  const url = freshUrl();
  await write(url, ids(300), { s3: config, maxRowsPerFile: 10 });
  const shards = await (await openDataset(url, { s3: config })).shards({ key: 'id', count: 2 });
  expect(JSON.stringify(shards[0])).toMatch(/^(?!.*secret).{1,300}$/);
  expect((await rowsOfEach(shards, { s3: config })).flat()).toEqual(ids(300));
});

test('a wrong shard, and wrong options, are refused by name', async () => {
  const path = await written([{ id: 1, tags: ['a'] }]);
  const dataset = await openDataset(path);
  const [shard] = await dataset.shards({ count: 1 });
  const other = await openDataset(await written(ids(1)));
  expect(() => other.scan({ shard })).toThrow(`of another dataset: version 1 of ${path}`);
  await expect(scanPart({ ...shard, format: 2 })).toFailWith('UNSUPPORTED', 'a shard of format 2');
  await expect(scanPart({ ...shard, offset: -1 })).toFailWith('INVALID_ARGUMENT', 'has been changed');
  await expect(scanPart(JSON.stringify(shard))).toFailWith('INVALID_ARGUMENT', 'Parse its JSON');
  await expect(scanPart({ id: 1 })).toFailWith('INVALID_ARGUMENT', 'a shard or a split');
  for (const [options, message] of [
    [{}, 'give { count }'],
    [{ count: 2, bytes: 5 }, 'give { count }'],
    [{ key: 'id', bytes: 5 }, 'give { count }'],
    [{ count: 0 }, 'count must be'],
    [{ count: 1e9 }, 'count must be'],
    [{ key: 'idd', count: 2 }, 'Did you mean "id"'],
    [{ key: 'tags', count: 2 }, 'list(string)'],
  ] as const)
    await expect(dataset.shards(options as never)).toFailWith('INVALID_ARGUMENT', message);

  const writer = await openWriter(path);
  await writer.write(ids(1));
  await expect(async () => (await dataset.latest()).scan({ shard })).toFailWith(
    'INVALID_ARGUMENT',
    'but this is version 2',
  );
  await writer.cleanup(everything());
  await expect(scanPart(shard)).toFailWith('NOT_FOUND', /shard cannot be read.*no version 1.*cleaned up/);
  rmSync(path, { recursive: true });
  await write(path, ids(1));
  await expect(scanPart(shard)).toFailWith('INVALID_ARGUMENT', 'made anew');
});

describe('splits of files', () => {
  test('hold each record once, wherever the quoted line ends fall', async () => {
    const cells = ['plain', 'two\nlines', '"\n"', 'a,"b"\r\nc,1', '', 'é', '\n\n', '5,6\n7,8'];
    const property = fc.asyncProperty(
      fc.nat(),
      fc.constantFrom(1, 5, 300),
      fc.constantFrom(1, 2, 9, 500),
      async (seed, length, count) => {
        const random = randomFrom(seed);
        const rows = range(length, (id) => ({ id: BigInt(id), text: `x${random.pick(cells)}` }));
        const [end, start] = [random.pick(['\n', '\r\n', '\r']), random.pick(['', '\uFEFF'])];
        const csv = ['id,text', ...rows.map(({ id, text }) => `${id},"${text.replaceAll('"', '""')}"`)].join(
          end,
        );
        const ndjson = rows.map(({ id, text }) => JSON.stringify({ id: Number(id), text })).join(end);
        for (const [text, extension] of [
          [csv, 'csv'],
          [ndjson, 'ndjson'],
        ]) {
          const parts = await from
            .file(fileOf(start + text + random.pick(['', end]), extension))
            .split({ count });
          expect(parts.length).toBeLessThanOrEqual(count);
          expect(parts.length).toBeGreaterThanOrEqual(Math.min(count, length / 2));
          expect((await rowsOfEach(parts)).flat()).toEqual(rows);
        }
      },
    );
    await fc.assert(property, search(40));
  });

  test('are even, and all have the types and conventions of the whole', async () => {
    const lines = range(150_000, (id) => `${id};${id === 149_999 ? '0' : ''}501;1,234;01/02/2020`);
    const file = fileOf(['A report', '', 'id;zip;amount;day', ...lines, '7;1;2,5;31/01/2020'].join('\n'));
    const parts = await from.csv(file).split({ count: 5 });
    const rows = await rowsOfEach(parts);
    expect(rows.filter(({ length }) => Math.abs(length - 30_000) > 1500)).toEqual([]);
    expect(rows[1][0]).toMatchObject({ zip: '501', amount: 1.234, day: new Date('2020-02-01') });
    expect(rows.flat()).toHaveRows(await imported(from.csv(file)));
  });

  test.each([7, 400])('cut Parquet into %i, inside its row groups too', async (count) => {
    const file = freshPath('parquet');
    await py(
      "import pyarrow.parquet as pq; pq.write_table(pa.table({'id': np.arange(10_000.0)}), file, row_group_size=1400)",
      { file },
    );
    const rows = await rowsOfEach(await from.parquet(file).split({ count }));
    expect(rows.flat()).toHaveRows(ids(10_000));
    expect([rows.length, rows.filter(({ length }) => Math.abs((length * count) / 10_000 - 1) > 0.3)]).toEqual(
      [count, []],
    );
  });

  test('give other files to one part each, with the columns of their folders and of the others', async () => {
    const folder = folderOf({
      'day=1/a.csv.gz': gzipSync('id\n1\n2\n'),
      'day=2/b.csv': Buffer.from('\uFEFFid,name\n3,é\n4,x\n', 'utf16le'),
      'day=3/c.json': '[{"id":5,"deep":{"a":1}},{"id":6.5}]',
      'day=4/empty.ndjson': '',
    });
    const parts = await from.file(folder).split({ count: 50 });
    expect([parts.length, (await rowsOfEach(parts)).flat()]).toEqual([3, await imported(from.file(folder))]);
  });

  test('are scanned with columns, a predicate and a limit, in every form', async () => {
    const source = from.csv(vegaFile('zipcodes.csv'));
    const parts = await source.split({ count: 3 });
    const options = { columns: ['latitude'], where: eq('state', 'NY') };
    const expected = await readRows(await written(source), options);
    expect((await rowsOfEach(parts, options)).flat()).toHaveRows(expected);
    const scan = await scanPart(parts[0], { ...options, limit: 2 });
    expect([await scan.toArray(), (await scan.toArrow()).numRows]).toEqual([expected.slice(0, 2), 2]);
    expect((await collect(scan.tensors()))[0].latitude.shape).toEqual([2]);
    expect((await scan.toFile(freshPath('csv'))).rowsWritten).toBe(2);
  });

  test("give a bad record's line in the whole file, to a scan or to a write's onBadRow", async () => {
    const file = fileOf(['id,n', ...range(100, (id) => (id === 90 ? '1,2,3' : `${id},1`))].join('\n'));
    const last = (await from.csv(file).split({ count: 2 }))[1];
    await expect((await scanPart(last)).toArray()).toFailWith('INVALID_VALUE', 'line 92', { file, line: 92 });
    const onBadRow = jest.fn();
    await written(await scanPart(last), { onBadRow });
    expect(onBadRow.mock.calls).toMatchObject([[{ line: 92 }, '1,2,3']]);
  });

  test('are refused for streams, and for files that have changed', async () => {
    const file = fileOf('id\n1\n2\n');
    await expect(from.csv(Buffer.from('id\n1\n')).split({ count: 2 })).toFailWith(
      'INVALID_ARGUMENT',
      'only files',
    );
    await expect(from.csv(file).split({} as never)).toFailWith('INVALID_ARGUMENT', 'count must be');
    await expect(from.csv(fileOf('a;b\n1,5;1.5\n')).split({ count: 2 })).toFailWith(
      'UNSUPPORTED',
      'decimal mark',
    );
    const [part] = await from.csv(file).split({ count: 1 });
    await expect(scanPart({ ...part, format: 3 })).toFailWith('UNSUPPORTED', 'format 3');
    utimesSync(file, 1, 1);
    await expect((await scanPart(part)).toArray()).toFailWith('CONFLICT', 'has changed');
    appendFileSync(file, '3\n');
    utimesSync(file, 0, (part.sections[0].modified + 0.5) / 1000);
    await expect((await scanPart(part)).toArray()).toFailWith('CONFLICT', 'has changed');
    rmSync(file);
    await expect((await scanPart(part)).toArray()).toFailWith('NOT_FOUND', 'Every machine');
  });
});
