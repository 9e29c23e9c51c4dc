// Random access: take, offset and shuffle.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { gte, inList, lt, openDataset, openWriter, scanPart, t, write, from } from 'lancewright';
import { collect, filesIn, freshPath, ids, range, readRows, written } from '../support/datasets';
import { fileOf } from '../support/files';
import { MapStore } from '../support/hand-made-store';
import { py, withPylance } from '../support/pylance';
import { config, freshUrl } from '../support/s3';
import { randomFrom, sampleRows, schemas, search } from '../support/samples';

const idsOf = async (scan) => (await scan.toArray()).map(({ id }) => id);
const ascending = (numbers) => numbers.toSorted((a, b) => a - b);

describe.each(['2.0', '2.1', '2.2'])('in file version %s', (fileVersion) => {
  test('take, offset and shuffle give the rows of a scan, under deletions and replaced columns', async () => {
    const property = fc.asyncProperty(schemas(fileVersion), fc.integer(), async (schema, seed) => {
      const random = randomFrom(seed);
      const count = random.pick([1, 40, 700, 2500]);
      const fields = [{ name: 'n', type: t.int32() }, ...schema.fields];
      const rows = sampleRows(schema, count, random).map(({ input }, n) => Object.assign(input, { n }));
      const path = freshPath();
      const maxRowsPerFile = random.pick([count, Math.ceil(count / 3)]);
      const writer = await openWriter(path, {
        fileVersion,
        maxRowsPerFile,
        fsync: false,
        schema: { fields },
      });
      await writer.write(rows);
      for (const factor of [2, 3]) {
        const run = (some) =>
          some.map(({ n }) => ({ filled: n % 5 ? 'x'.repeat((n * factor) % 700) : null }));
        await writer.fillColumns({ filled: t.string() }, { reads: ['n'], recompute: true, run });
      }
      const deleted = range(random.pick([0, 3, count]), () => random.below(count));
      await writer.delete(inList('n', deleted));
      // Half of the datasets then have files that pylance wrote.
      if (random.below(2)) await withPylance(path, "ds.add_columns({'twice': 'n * 2'})");

      const dataset = await openDataset(path);
      const all = await dataset.scan().toArray();
      for (const wanted of all.length > 0 ? [1, 7, all.length * 2] : [0]) {
        const offsets = range(wanted, () => random.below(all.length));
        expect(await dataset.take(offsets).toArray()).toHaveRows(offsets.map((offset) => all[offset]));
      }
      const shuffle = random.below(1000);
      const shuffled = await dataset.scan({ shuffle }).toArray();
      expect(shuffled.toSorted((a, b) => a.n - b.n)).toHaveRows(all);
      const [offset, limit, least] = range(3, () => random.below(count + 2));
      for (const [order, options] of [
        [all, {}],
        [shuffled, { shuffle }],
      ]) {
        expect(await dataset.scan({ ...options, offset, limit }).toArray()).toHaveRows(
          order.slice(offset, offset + limit),
        );
        expect(
          await dataset.scan({ ...options, offset: offset >> 2, limit, where: gte('n', least) }).toArray(),
        ).toHaveRows(
          order
            .filter(({ n }) => n >= least)
            .slice(offset >> 2)
            .slice(0, limit),
        );
      }
    });
    await fc.assert(property, search(25, Number(fileVersion.at(-1))));
  });

  test("take agrees with pylance's on its own files, with nested columns and deletions", async () => {
    const path = freshPath();
    const offsets = [4000, 0, 0, 2999, 17, 3000, 4284];
    const code = `rows = [{'id': i, 'text': 'é' * (i % 900), 'tags': [{'k': str(j)} for j in range(i % 4)] if i % 9 else None} for i in range(5000)]
ds = lance.write_dataset(pa.Table.from_pylist(rows), path, max_rows_per_file=3000, data_storage_version=version)
ds.delete('id % 7 = 0')
return ds.take(offsets).to_pylist()`;
    const theirs = await py(code, { path, offsets, version: fileVersion });
    expect(await (await openDataset(path)).take(offsets, { int64: 'number' }).toArray()).toEqual(theirs);
  });
});

test('take is a scan: it projects, gives Arrow and tensors, and can be written', async () => {
  const dataset = await openDataset(await written(range(100, (id) => ({ id, name: `n${id}` }))));
  const offsets = [9, 3, 3];
  const taken = dataset.take(offsets, { columns: ['id'] });
  offsets.fill(0);
  expect([...(await taken.toArrow()).getChild('id')]).toEqual([9, 3, 3]);
  expect((await collect(taken.tensors()))[0].id.data).toEqual(Float64Array.of(9, 3, 3));
  expect(await readRows(await written(taken))).toEqual([{ id: 9 }, { id: 3 }, { id: 3 }]);
  expect(await idsOf(dataset.take(BigInt64Array.of(99n, 0n)))).toEqual([99, 0]);
  expect(await dataset.take([1, 1], { columns: [] }).toArray()).toEqual([{}, {}]);
  expect(await dataset.take([]).toArray()).toEqual([]);
  await expect(dataset.take([1], { signal: AbortSignal.abort('stop') }).toArray()).rejects.toBe('stop');
});

test.each([
  [[0, 3], 'offset 3 is past the end: this version has 3 rows'],
  [[-1], 'not -1'],
  [[0.5], 'not 0.5'],
  [['1'], 'not "1"'],
  [[null], 'not null'],
  [2, 'expected an array of offsets'],
])('take(%j) is refused before any read', async (offsets, message) => {
  const store = new MapStore();
  await write(store, ids(3));
  const dataset = await openDataset(store);
  store.objects.clear();
  await expect(() => dataset.take(offsets)).toFailWith('INVALID_ARGUMENT', message);
});

test('a row of a large file costs few bytes, and the next row fewer', async () => {
  const [store, random] = [new MapStore(), randomFrom(1)];
  const noise = Buffer.from(random.bytes(1 << 20));
  const rowOf = (id) => ({
    id,
    label: `label ${id % 10}`,
    image: new Uint8Array(noise.subarray((id * 7919) % 1e6).subarray(0, 20_000)),
    vec: Float32Array.from({ length: 64 }, (_, at) => id + at),
  });
  const { bytesWritten } = await write(store, range(3000, rowOf), { compression: 'none' });
  const dataset = await openDataset(store);
  const get = store.get.bind(store);
  let fetched = 0;
  store.get = async (key, part) => get(key, part).then((bytes) => ((fetched += bytes.length), bytes));
  expect(await dataset.take([1234]).toArray()).toEqual([rowOf(1234)]);
  const first = fetched;
  expect(await dataset.take([2345]).toArray()).toEqual([rowOf(2345)]);
  expect([bytesWritten > 60e6, first < 1e6, fetched - first < first]).toEqual([true, true, true]);
});

test('a damaged row is CORRUPT, also when its metadata is cached', async () => {
  const random = randomFrom(2);
  const rows = range(200, (id) => ({ id, body: random.bytes(10_000) }));
  const path = await written(rows, { compression: 'none' });
  const dataset = await openDataset(path);
  expect(await dataset.take([150]).toArray()).toEqual([rows[150]]);
  const file = join(
    path,
    filesIn(path).find((name) => name.endsWith('.lance')),
  );
  const bytes = readFileSync(file);
  bytes[bytes.indexOf(rows[150].body) + 5] ^= 1;
  writeFileSync(file, bytes);
  await expect(dataset.take([150]).toArray()).toFailWith('CORRUPT', file);
  expect(await dataset.take([3]).toArray()).toEqual([rows[3]]);
});

test('take and shuffle read from S3', async () => {
  const [url, storage] = [freshUrl(), { s3: config }];
  await write(url, ids(50_000), { ...storage, maxRowsPerFile: 20_000 });
  await (await openWriter(url, storage)).delete(lt('id', 10));
  const dataset = await openDataset(url, storage);
  expect(await idsOf(dataset.take([49_989, 0, 20_000]))).toEqual([49_999, 10, 20_010]);
  expect(ascending(await idsOf(dataset.scan({ shuffle: 1 })))).toEqual(range(49_990, (at) => at + 10));
});

describe('a shuffle of more rows than one window holds', () => {
  const COUNT = 400_001;
  let dataset, order;
  beforeAll(async () => {
    const id = Int32Array.from({ length: COUNT }, (_, at) => at);
    dataset = await openDataset(await written(from.columns({ id, other: id }), { maxRowsPerFile: 150_000 }));
    order = await idsOf(dataset.scan({ shuffle: 42 }));
  });

  test('gives each row once, and mixes rows from everywhere into each batch', () => {
    expect(ascending(order).every((id, at) => id === at) && order.length).toBe(COUNT);
    for (const start of [0, 200_000, COUNT - 256]) {
      const batch = order.slice(start, start + 256);
      expect(new Set(batch.map((id) => Math.floor((id * 10) / COUNT))).size).toBe(10);
    }
    expect(order.filter((id, at) => id === order[at - 1] + 1).length).toBeLessThan(30);
  });

  test('depends on the seed, not on the columns or the release', async () => {
    expect(order.slice(0, 4)).toEqual([18_532, 207_034, 2010, 131_734]);
    expect(await idsOf(dataset.scan({ shuffle: 42, columns: ['id'], limit: 1000 }))).toEqual(
      order.slice(0, 1000),
    );
    expect(await idsOf(dataset.scan({ shuffle: 43, limit: 4 }))).not.toEqual(order.slice(0, 4));
  });

  test('resumes at an offset', async () => {
    expect(await idsOf(dataset.scan({ shuffle: 42, offset: 250_000 }))).toHaveRows(order.slice(250_000));
    expect(await idsOf(dataset.scan({ shuffle: 42, offset: COUNT }))).toEqual([]);
  });

  test.each([{ count: 3 }, { count: 3, key: 'id' }])('stays within each shard of %j', async (options) => {
    for (const shard of await dataset.shards(options)) {
      const [stored, shuffled] = [
        await idsOf(dataset.scan({ shard })),
        await idsOf(await scanPart(shard, { shuffle: 7 })),
      ];
      expect(shuffled.slice(0, 9)).not.toEqual(stored.slice(0, 9));
      expect(ascending(shuffled)).toHaveRows(stored);
      expect(await idsOf(dataset.scan({ shard, offset: 100_000, limit: 50_000 }))).toHaveRows(
        stored.slice(100_000, 150_000),
      );
    }
  });
});

test('a split of files takes an offset, and refuses to shuffle', async () => {
  const [split] = await from.csv(fileOf('id\n1\n2\n3\n4\n')).split({ count: 1 });
  expect(await idsOf(await scanPart(split, { offset: 1, limit: 2, int64: 'number' }))).toEqual([2, 3]);
  await expect(scanPart(split, { shuffle: 1 })).toFailWith('INVALID_ARGUMENT', 'only for the shards');
});

test('an abort among the last rows of a limited scan is not taken for its end', async () => {
  const [dataset, stop] = [await openDataset(await written(ids(100))), new AbortController()];
  const reading = async () => {
    for await (const _ of dataset
      .scan({ shuffle: 1, where: gte('id', 1), limit: 10, signal: stop.signal })
      .rows())
      stop.abort('enough');
  };
  await expect(reading()).rejects.toBe('enough');
});

test('rows that are much larger than they are stored come in several reads, in the order asked', async () => {
  const text = (id) => String(id % 3).repeat(100_000);
  const dataset = await openDataset(await written(range(900, (id) => ({ id, text: text(id) }))));
  const offsets = range(1500, (at) => (at * 7) % 900);
  expect(await dataset.take(offsets).toArray()).toHaveRows(offsets.map((id) => ({ id, text: text(id) })));
});
