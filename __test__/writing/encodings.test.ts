import { eq, openDataset, t } from 'lancewright';
import { range, readRows, written } from '../support/datasets';
import { py, pylanceRows } from '../support/pylance';
import { randomFrom } from '../support/samples';

const { below, next, pick, bytes } = randomFrom(1);
const WORDS = 'the quick brown fox jumps over lazy dog while lance writes columns fast'.split(' ');
const sentence = (words) => range(words, () => pick(WORDS)).join(' ');

const pageLayouts = (path) =>
  py(
    `
    name = lance.dataset(path).get_fragments()[0].metadata.files[0].path
    columns = lance.file.LanceFileReader(f'{path}/data/${'{name}'}').metadata().columns
    return [' '.join(page.encoding.split()) for page in columns[0].pages]`,
    { path },
  );

/** A digest of the first column's pages. */
const pageBytes = (path) =>
  py(
    `
    import hashlib
    file = path + '/data/' + lance.dataset(path).get_fragments()[0].metadata.files[0].path
    with open(file, 'rb') as opened:
        stored = opened.read()
    pages = lance.file.LanceFileReader(file).metadata().columns[0].pages
    buffers = [stored[buffer.position:][:buffer.size] for page in pages for buffer in page.buffers]
    return hashlib.sha256(b''.join(buffers)).hexdigest()`,
    { path },
  );

describe.each(['2.1', '2.2'])('in %s', (fileVersion) => {
  test.each([
    ['random doubles', 'fast', /value_compression: [^:]*: Some\( Flat/, t.float64(), () => next() * 1e9],
    ['small integers', 'fast', /InlineBitpacking/, t.int32(), () => below(100_000)],
    ['long runs', 'fast', /Rle/, t.int64(), (row) => (row >> 6) * 1e9],
    ['few negative numbers', 'fast', /dictionary: Some/, t.int64(), () => below(300) - 150],
    ['few codes', 'fast', /dictionary: Some/, t.string(), () => pick(['US', 'DE', ''])],
    ['few long strings', 'fast', /dictionary: Some/, t.string(), () => pick(WORDS).repeat(60)],
    ['a thousand names', 'small', /dictionary: Some/, t.string(), () => `customer-${below(1000)}`],
    ['URLs', 'fast', /MiniBlock.*Fsst/, t.string(), () => `https://example.com/${pick(WORDS)}/${below(1e9)}`],
    ['paragraphs', 'fast', /FullZip.*Fsst/, t.string(), () => sentence(70)],
    ['clock readings', 'fast', /Lz4.*ByteStreamSplit/, t.int64(), (row) => 1.7e12 + row * 7 + below(5)],
    ['prices', 'small', /Zstd/, t.float64(), () => below(1e7) / 100],
    ['sentences', 'small', /Zstd/, t.string(), () => sentence(9)],
    ['small integers', 'none', /value_compression: [^:]*: Some\( Flat/, t.int32(), () => below(4)],
  ])('%s, with compression %j, are stored as %s', async (_, compression, layout, type, make) => {
    // One more than a power of two leaves a last chunk of a single value.
    const rows = range(16_385, (row) => ({ x: row % 997 === 5 ? null : make(row) }));
    const path = await written(rows, { types: { x: type }, fileVersion, compression });
    expect((await pageLayouts(path))[0]).toMatch(layout);
    expect(await pylanceRows(path)).toHaveRows(rows);
    expect(await readRows(path, { int64: 'number' })).toHaveRows(rows);
  });

  test.each([
    ['prose', 'fast', /FullZip.*Fsst/, () => sentence(5000)],
    ['repeats', 'fast', /FullZip.*Lz4/, () => sentence(100).repeat(50)],
    ['prose', 'small', /FullZip.*Zstd/, () => sentence(5000)],
  ])(
    'documents of %s, with compression %j, are compressed one by one',
    async (_, compression, layout, make) => {
      for (const third of [make(), null]) {
        const rows = range(40, (row) => ({ x: row === 3 ? third : row === 4 ? '' : make() }));
        const path = await written(rows, { fileVersion, compression });
        // A page with a null takes no LZ4, which Lance 14 could not read.
        expect((await pageLayouts(path))[0]).toMatch(third === null ? /FullZip(?!.*Lz4)/ : layout);
        expect(await pylanceRows(path)).toHaveRows(rows);
        expect(await readRows(path)).toHaveRows(rows);
      }
    },
  );

  test('bytes that FSST compresses may have any value', async () => {
    const make = (row) => Buffer.concat([Buffer.from(sentence(8)), Buffer.of(row % 256, 255)]);
    const rows = range(6000, (row) => ({
      x: new Uint8Array(row < 4096 ? Buffer.from(sentence(row % 9)) : make(row)),
    }));
    const path = await written(rows, { fileVersion });
    expect((await pageLayouts(path))[0]).toMatch(/Fsst/);
    expect(await readRows(path)).toHaveRows(rows);
    const theirs = await py(
      "return [value.hex() for value in lance.dataset(path).to_table()['x'].to_pylist()]",
      { path },
    );
    expect(theirs).toHaveRows(rows.map(({ x }) => Buffer.from(x).toString('hex')));
  });

  describe.each(['fast', 'small'])('with compression %j', (compression) => {
    test.each([
      ['tags', () => range(below(5), () => pick([...WORDS, null]))],
      ['lists that span many chunks', (row) => range(row % 500 === 0 ? 40_000 : 1, () => below(1000))],
      ['lists that end where chunks do', () => range(64, () => next())],
      [
        'lists of lists and structs',
        () => range(below(3), () => pick([null, [], range(below(900), () => ({ ok: below(2) > 0 }))])),
      ],
      [
        'more empty lists than a chunk can count',
        (row) => (row % 2999 === 0 ? [[row], ...range(70_000, () => [])] : []),
      ],
    ])('%s are scanned and looked up', async (_, make) => {
      const rows = range(3000, (row) => ({ x: row % 997 === 5 ? null : make(row) }));
      const path = await written(rows, { fileVersion, compression });
      expect(await pylanceRows(path)).toHaveRows(rows);
      expect(await readRows(path)).toHaveRows(rows);
      const picked = [0, 1, 63, 64, 499, 500, 501, 1002, 2998, 2999];
      expect(await py('return lance.dataset(path).take(picked).to_pylist()', { path, picked })).toHaveRows(
        picked.map((row) => rows[row]),
      );
    });
  });

  test('random bytes are left as they are', async () => {
    const path = await written(
      range(300, () => ({ x: bytes(5000) })),
      { fileVersion },
    );
    expect((await pageLayouts(path))[0]).not.toMatch(/General|Fsst/);
  });

  describe.each(['fast', 'small'])('large batches with compression %j', (compression) => {
    const few = (valueOf) => (row) => valueOf(below(10 + (row >> 9)));
    test.each([
      ['few int32', t.int32(), few((n) => (n - 40) * 1_000_003), 2e9],
      ['few float64', t.float64(), few((n) => n / 7 - 5), -9],
      ['few decimals', t.decimal(15, 2), few((n) => `${n}.25`), '999.00'],
      ['codes of one length', t.string(), few((n) => String(100 + n)), '999'],
      ['few short strings', t.string(), few((n) => 'é'.repeat(n % 3) + n), 'ééé'],
      ['few strings of up to 31 bytes', t.string(), few((n) => 'x'.repeat(n % 31) + '\0'.repeat(n & 1)), 'y'],
      ['few strings, some long', t.string(), few((n) => (n === 7 ? 'long'.repeat(9) : `name-${n}`)), 'z'],
      ['small integers', t.int16(), () => below(30_000), 30_000],
      ['runs', t.int64(), (row) => (row >> 6) * 1e9, -1],
      ['clock readings', t.int64(), (row) => 1.7e12 + row * 7 + below(5), 1],
      ['prices', t.decimal(15, 2), () => `${below(1e6)}.50`, '-0.01'],
      ['sentences', t.string(), () => sentence(below(9)), '~'],
      ['random text', t.string(), () => Buffer.from(bytes(9)).toString('latin1'), '€'],
    ])('of %s make the page that one batch makes', async (_, type, make, extreme) => {
      const rows = range(40_001, (row) => ({ x: row === 40_000 ? extreme : make(row) }));
      const table = await (await openDataset(await written(rows, { types: { x: type } }))).scan().toArrow();
      const batches = [0, 9999, 10_000, 25_001].map((start, at, all) => table.slice(start, all[at + 1]));
      const path = await written(batches, { fileVersion, compression });
      expect(await pageBytes(path)).toBe(await pageBytes(await written(table, { fileVersion, compression })));
      expect(await pylanceRows(path)).toHaveRows(rows);
      expect(await readRows(path, { int64: 'number' })).toHaveRows(rows);
      expect(await readRows(path, { int64: 'number', where: eq('x', extreme) })).toEqual(rows.slice(-1));
    });
  });

  test.each([
    ['of one sign', () => String(below(1e9))],
    ['of both signs', () => String(below(1e9) * (below(9) ? 1 : -1) || 0)],
    ['that repeat the one before', (row) => String((row - (row % 5 === 1)) * 7919)],
    [
      'with long stretches of huge ones',
      (row) => (row % 900 < row / 100 ? `${1 + below(1e9)}${'7'.repeat(28)}` : String(below(1e9))),
    ],
  ])('decimals %s are valid LZ4', async (_, make) => {
    const rows = range(16_385, (row) => ({ x: make(row) }));
    const path = await written(rows, { types: { x: t.decimal(38, 0) }, fileVersion });
    expect((await pageLayouts(path))[0]).toMatch(/Lz4/);
    expect(await pylanceRows(path)).toHaveRows(rows);
    expect(await readRows(path)).toHaveRows(rows);
  });

  test.each([255, 256, 257, 1500, 70_000])('a dictionary of %i values is read back', async (distinct) => {
    const rows = range(distinct * 4, (row) => ({ x: -1e12 - ((row * 7919) % distinct) * 104_729_001 }));
    for (const compression of ['fast', 'small']) {
      const path = await written(rows, { fileVersion, compression });
      expect(await pylanceRows(path)).toHaveRows(rows);
      expect(await readRows(path)).toHaveRows(rows);
    }
  });
});

test("the input's batches do not decide the pages", async () => {
  const rows = range(50_000, (id) => ({ id }));
  const path = await written(rows.map((row) => [row]));
  expect(await pageLayouts(path)).toEqual(await pageLayouts(await written(rows)));
  expect(await pageLayouts(path)).toHaveLength(1);
});

describe.each(['2.1', '2.2'])(
  'in %s, a struct around a list that is null in only some pages',
  (fileVersion) => {
    const rows = range(12_000, (id) => {
      const inner = id === 11_000 ? null : { list: [id, -id, 0.5] };
      return { outer: id === 7000 ? null : { list: [id, id], items: [inner] } };
    });

    test('is read by pylance across those pages', async () => {
      const path = await written(rows, { fileVersion, memoryLimit: 1 << 20 });
      expect((await pageLayouts(path)).length).toBeGreaterThan(3);
      expect(await pylanceRows(path)).toHaveRows(rows);
      expect(await readRows(path)).toHaveRows(rows);
    });

    test("is read by us from a file of upstream's writer", async () => {
      const path = await written(rows, { fileVersion });
      await py(
        `
      ds = lance.dataset(path)
      table = ds.to_table()
      with lance.file.LanceFileWriter(f'{path}/data/theirs.lance', table.schema, data_cache_bytes=1, version=fileVersion) as writer:
          for batch in table.to_batches(3000):
              writer.write_batch(batch)
      file = lance.fragment.DataFile.create(ds, 'theirs.lance')
      operation = lance.LanceOperation.DataReplacement([lance.LanceOperation.DataReplacementGroup(0, file)])
      lance.LanceDataset.commit(path, operation, read_version=1)`,
        { path, fileVersion },
      );
      expect((await pageLayouts(path)).length).toBeGreaterThan(3);
      expect(await readRows(path)).toHaveRows(rows);
    });
  },
);
