import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import {
  and,
  eq,
  gt,
  gte,
  inList,
  isNull,
  localStore,
  lt,
  lte,
  ne,
  not,
  openDataset,
  or,
  t,
  write,
} from 'lancewright';
import { filesIn, freshPath, ids, range, readRows, written } from '../support/datasets';
import { runScript } from '../support/node';
import { py, pylanceRows } from '../support/pylance';
import { randomFrom, search } from '../support/samples';

const filesUnder = (path, folder) => filesIn(join(path, folder)).map((name) => join(path, folder, name));

function flip(file: string, at: number, bits = 1) {
  const bytes = readFileSync(file);
  bytes[at] ^= bits;
  writeFileSync(file, bytes);
}

describe.each(['2.0', '2.2'])('a small data file of version %s', (fileVersion) => {
  const rows = range(40, (id) => ({ id, name: id % 4 ? `n${id % 3}` : null, tags: [id] }));
  let dataset, file, original;
  beforeAll(async () => {
    const path = await written(rows, { fileVersion });
    [dataset, [file]] = [await openDataset(path), filesUnder(path, 'data')];
    original = readFileSync(file);
  });

  const outcome = () =>
    dataset
      .scan()
      .toArray()
      .then(
        (read) => (isDeepStrictEqual(read, rows) ? 'the right rows' : 'wrong rows'),
        (error) =>
          error.code === 'CORRUPT' && error.file === file && error.message.includes(file)
            ? 'CORRUPT'
            : error.message,
      );

  test('with any one byte flipped gives CORRUPT, naming it, or the right rows', async () => {
    const outcomes = new Set();
    for (let at = 0; at < original.length; at++) {
      for (const bits of [1 << (at % 8), 0xff]) {
        writeFileSync(file, original);
        flip(file, at, bits);
        outcomes.add(await outcome());
      }
    }
    expect([...outcomes].toSorted()).toEqual(['CORRUPT', 'the right rows']);
  });

  test('that is cut short anywhere, or zeroed, is CORRUPT', async () => {
    for (const bytes of [
      ...range(30, (step) => original.subarray(0, (original.length * step) / 30)),
      Buffer.alloc(original.length),
    ]) {
      writeFileSync(file, bytes);
      expect(await outcome()).toBe('CORRUPT');
    }
  });
});

test('a flipped byte deep in a large file is found by a scan, through any store', async () => {
  const path = await written(ids(400_000), { compression: 'none' });
  const [file] = filesUnder(path, 'data');
  flip(file, 2_000_000);
  for (const location of [path, { ...localStore(path) }])
    await expect(readRows(location)).toFailWith('CORRUPT', 'checksum', { file });
  expect(await readRows(path, { limit: 3 })).toEqual(ids(3));
});

test('verify lists each missing or damaged file, and counts the files without checksums', async () => {
  const path = await written(
    range(40, (id) => ({ gone: Math.sin(id), id })),
    { maxRowsPerFile: 10 },
  );
  const ours = filesUnder(path, 'data');
  await py(
    "ds = lance.dataset(path); ds.drop_columns(['gone']); ds.insert(pa.table({'id': [-1.0]})); ds.delete('id = 35')",
    { path },
  );
  const dataset = await openDataset(path);
  expect(await dataset.verify()).toEqual({ ok: true, problems: [], filesWithoutChecksums: 1 });

  const [deletions] = filesUnder(path, '_deletions');
  flip(ours[0], 0);
  rmSync(ours[2]);
  writeFileSync(deletions, 'junk');
  const { ok, problems } = await dataset.verify();
  expect([ok, problems.map(({ file }) => file)]).toEqual([false, [deletions, ours[0], ours[2]]]);
  expect(problems.map(({ message }) => message)).toEqual(
    [/damaged/, /checksum/, /No such file/].map((text) => expect.stringMatching(text)),
  );
});

test.each(['reencode', 'force_binary_copy'])(
  'upstream compacts our files by %s, and no checksum of ours goes stale',
  async (mode) => {
    const rows = range(3000, (id) => ({ id, name: `name ${id}`, tags: [id] }));
    const path = await written(rows, { maxRowsPerFile: 1000 });
    await py('lance.dataset(path).optimize.compact_files(compaction_mode=mode)', { path, mode });
    expect(await pylanceRows(path)).toHaveRows(rows);
    expect(await readRows(path, { where: gte('id', 0) })).toHaveRows(rows);
    expect(await (await openDataset(path)).verify()).toEqual({
      ok: true,
      problems: [],
      filesWithoutChecksums: 1,
    });
    expect(await py('return lance.dataset(path).to_table().schema.metadata', { path })).toBeNull();
  },
);

test('mutated manifests and deletion files never crash or hang the process', async () => {
  const path = await written(
    range(12_000, (id) => ({ id, s: { tags: ['a'] }, vec: Float32Array.of(id) })),
    { maxRowsPerFile: 11_000 },
  );
  await py(
    "ds = lance.dataset(path); ds.create_scalar_index('id', 'BTREE'); ds.delete('id < 9000 or id = 11500')",
    { path },
  );
  const files = [filesUnder(path, '_versions')[0], ...filesUnder(path, '_deletions')];
  expect(files.map((file) => file.split('.').at(-1))).toEqual(['manifest', 'bin', 'arrow']);

  const { status, stdout, stderr } = await runScript(
    `const fs = require('node:fs'), outcomes = new Set();
     for (const file of args.files) {
       const original = fs.readFileSync(file);
       for (let at = 0; at < Math.min(original.length, 1500); at++) {
         for (const value of [original[at] ^ (1 << at % 8), 0x7f]) {
           fs.writeFileSync(file, Buffer.from(original).fill(value, at, at + 1));
           const read = async () => (await lw.openDataset(args.path)).scan({ where: lw.gt('id', 10990) }).toArray();
           outcomes.add(await read().then(() => 'read', (error) => (error instanceof lw.LanceError && error.code !== 'INTERNAL' ? 'refused' : error.stack)));
         }
       }
       fs.writeFileSync(file, original);
     }
     console.log(JSON.stringify([...outcomes].sort()));`,
    { path, files },
  );
  expect({ status, stderr, stdout }).toEqual({ status: 0, stderr: '', stdout: '["read","refused"]' });
});

describe('the ranges of columns', () => {
  test('let a predicate skip files and pages', async () => {
    const path = freshPath();
    const rows = range(400_000, (id) => ({ id, key: `k${1e6 + id}`, noise: Math.sin(id) }));
    const { bytesWritten } = await write(path, rows, {
      memoryLimit: 4 << 20,
      maxRowsPerFile: 200_000,
      compression: 'none',
    });
    const store = localStore(path);
    let bytesRead = 0;
    const get = (key, part) => ((bytesRead += part ? part.end - part.start : 0), store.get(key, part));
    for (const where of [eq('id', 250_000), and(gte('key', 'k1250000'), lt('key', 'k1250001'))]) {
      bytesRead = 0;
      expect(await readRows({ ...store, get }, { where })).toEqual([rows[250_000]]);
      expect(bytesRead).toBeLessThan(bytesWritten / 5);
    }
  });

  test('never change what a predicate selects', async () => {
    const { below, pick } = randomFrom(2);
    const LONG = 'sixteen bytes ..';
    const domains = {
      int: [t.int16(), [-300, -1, 0, 1, 2, 300]],
      big: [t.uint64(), [0n, 1n, 2n ** 63n, 2n ** 64n - 1n]],
      float: [t.float32(), [-Infinity, -1.5, -0, 0, 0.5, Infinity, NaN]],
      text: [t.string(), ['', '\0', 'a', 'a\0', LONG, `${LONG}a`, `${LONG}b`, 'é']],
      flag: [t.bool(), [false, true]],
      price: [t.decimal(20, 1), ['-1.5', '0.0', '99.9']],
    };
    // Each run of 50 rows draws from one or two values, so that pages have narrow ranges.
    const rows = range(40, () => {
      const few = Object.entries(domains).map(([name, [, values]]) => [
        name,
        range(1 + below(2), () => pick([null, ...values])),
      ]);
      const record = () => Object.fromEntries(few.map(([name, values]) => [name, pick(values)]));
      return range(50, () => ({ ...record(), inner: below(9) ? record() : null }));
    }).flat();
    const shape = Object.fromEntries(
      Object.entries(domains).map(([name, [type]]) => [name, t.nullable(type)]),
    );
    const schema = t.schema({ ...shape, inner: t.nullable(t.struct(shape)) });
    const paths = [
      await written(rows, { schema, maxRowsPerFile: 50, fsync: false }),
      await written(rows, { schema, memoryLimit: 1 << 16 }),
    ];
    const withoutRanges = await written(rows, { schema, maxRowsPerFile: 1000 });
    await py('lance.dataset(path).optimize.compact_files()', { path: withoutRanges });

    const test = fc.constantFrom(...Object.entries(domains)).chain(([name, [, values]]) => {
      const [column, value] = [fc.constantFrom(name, ['inner', name]), fc.constantFrom(...values)];
      return fc.oneof(
        fc
          .tuple(fc.constantFrom(eq, ne, lt, lte, gt, gte), column, value)
          .map(([make, at, literal]) => make(at, literal)),
        fc.tuple(column, fc.array(value, { maxLength: 3 })).map(([at, literals]) => inList(at, literals)),
        fc.oneof(column, fc.constant('inner')).map(isNull),
      );
    });
    const { term } = fc.letrec((tie) => ({
      term: fc.oneof(
        { maxDepth: 2 },
        test,
        tie('term').map(not),
        fc.tuple(fc.constantFrom(and, or), tie('term'), tie('term')).map(([join, a, b]) => join(a, b)),
      ),
    }));
    const datasets = await Promise.all([withoutRanges, ...paths].map((path) => openDataset(path)));
    const property = fc.asyncProperty(term, async (where) => {
      const [expected, ...counts] = await Promise.all(datasets.map((dataset) => dataset.countRows(where)));
      expect(counts).toEqual([expected, expected]);
    });
    await fc.assert(property, search(300));
  });
});
