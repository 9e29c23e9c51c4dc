import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { from, openDataset, openWriter, t, write } from 'lancewright';
import { filesIn, freshPath, range, readRows, schemaAt, written } from '../support/datasets';
import { endless, fileOf, imported, inPieces, sifted, vegaFile } from '../support/files';
import { py, pylanceRows, pylanceTypes } from '../support/pylance';

const csv = (text, options?) => from.csv(Buffer.from(text), options);
const read = (text, options?, writeOptions?) => imported(csv(text, options), writeOptions);
const day = (text) => new Date(`${text}T00:00:00Z`);

/** A column of these cells beside another, so that none is a blank row. */
const column = (cells, delimiter = ',') =>
  ['n', ...cells].map((cell, row) => `${row ? row : 'id'}${delimiter}${cell}\n`).join('');
const values = async (cells, options = {}, writeOptions?) =>
  (await read(column(cells, options.delimiter), { header: true, ...options }, writeOptions)).map(
    ({ n }) => n,
  );

describe('a column gets the first type that holds all its values', () => {
  test.each([
    [
      ['true', 'FALSE', 'True'],
      [true, false, true],
    ],
    [
      ['1', '-2', ' 3 ', '"4"'],
      [1n, -2n, 3n, 4n],
    ],
    [
      ['9223372036854775807', '-9223372036854775808'],
      [2n ** 63n - 1n, -(2n ** 63n)],
    ],
    [
      ['1', '2.5', '1e3', '.5', '-0', '−1.25'],
      [1, 2.5, 1000, 0.5, -0, -1.25],
    ],
    [
      ['0.30000000000000004', 'NaN', '-inf', '5e-324'],
      [0.1 + 0.2, NaN, -Infinity, 5e-324],
    ],
    [
      ['"1,234"', '"12,345,678"', '5'],
      [1234n, 12345678n, 5n],
    ],
    [
      ["1'234.5", '1 234.25'],
      [1234.5, 1234.25],
    ],
    [
      ['1', '', 'NA', 'n/a', 'NULL', '""', '\\N', '-', '#N/A'],
      [1n, ...Array(8).fill(null)],
    ],
    [
      ['a', '', '""', 'NA', 'null', '\\N', '"\\N"', ' b '],
      ['a', null, '', 'NA', 'null', null, '\\N', ' b '],
    ],
    [
      ['2026-01-31', '2024/2/29', '31.12.1969', '1 Feb 2026', '"March 3, 2026"', '04-Sept-2026'],
      ['2026-01-31', '2024-02-29', '1969-12-31', '2026-02-01', '2026-03-03', '2026-09-04'].map(day),
    ],
    [
      ['01/02/2026', '13/02/2026'],
      [day('2026-02-01'), day('2026-02-13')],
    ],
    [
      ['1/2/2026 12:05 AM', '2/13/2026 1:30:15 pm'],
      [new Date('2026-01-02T00:05Z'), new Date('2026-02-13T13:30:15Z')],
    ],
    [
      ['2026-01-31', '2026-01-31 10:00:00.25'],
      [day('2026-01-31'), new Date('2026-01-31T10:00:00.250Z')],
    ],
    [
      ['2026-01-31T10:00:00+05:30', '2026-01-31 10:00:00 UTC'],
      [new Date('2026-01-31T04:30Z'), new Date('2026-01-31T10:00Z')],
    ],
    [
      ['1970-01-01T00:00:01Z', '1970-01-01T00:00:00.000001Z'],
      [1_000_000n, 1n],
    ],
    [['1969-12-31T23:59:59.999999999'], [-1n]],
  ])('%j', async (cells, expected) => {
    expect(await values(cells)).toEqual(expected);
  });

  test.each([
    [['00501', '10001']],
    [['+4930123', '5']],
    [['+1.5551234567']],
    [['9223372036854775809', '1']],
    [['9007199254740993', '0.5']],
    [['0.12345678901234567890123', '1']],
    [['1e999', '1']],
    [['true', '1']],
    [['NA', 'NA']],
    [['555 123 456', '555 123 457']],
    [['192.168.100.200', '172.116.254.100']],
    [['2026-02-30', '2026-01-01']],
    [['13/01/2026', '01/13/2026']],
    [['01/02/26', '13/02/26']],
    [['2026-01-31T10:00Z', '2026-01-31T10:00']],
    [['9999-12-31T00:00:00.000000001']],
    [['2026-12-31T23:59:60Z']],
  ])('%j stays text', async (cells) => {
    expect(await values(cells)).toEqual(cells);
  });

  test('pylance reads the types', async () => {
    const path = await written(
      csv(
        'b,i,f,d,local,zoned,s,none\ntrue,1,1.5,2026-01-31,2026-01-31 10:00,2026-01-31T10:00:00.000001Z,007,\n',
      ),
    );
    expect(await pylanceTypes(path)).toEqual({
      b: 'bool',
      i: 'int64',
      f: 'double',
      d: 'date32[day]',
      local: 'timestamp[ms]',
      zoned: 'timestamp[us, tz=UTC]',
      s: 'string',
      none: 'null',
    });
  });
});

describe('what can be read in two ways', () => {
  test('dates name their line and the option, which settles them', async () => {
    const cells = ['01/01/2026', '01/02/2026', '03/04/2026'];
    await expect(values(cells)).toFailWith('INVALID_VALUE', /"01\/02\/2026".*dateFormat/, {
      line: 3,
      path: ['n'],
    });
    expect((await values(cells, { dateFormat: 'DD/MM/YYYY' }))[1]).toEqual(day('2026-02-01'));
    expect((await values(cells, { dateFormat: '%m/%d/%Y' }))[1]).toEqual(day('2026-01-02'));
  });

  test.each([
    ['M/D/YY h:mm', '1/2/68', '2068-01-02'],
    ['dd-MMM-yy', '01-Feb-69', '1969-02-01'],
    ['YYYYMMDD', '20260131', '2026-01-31'],
    ['%y.%m.%d', '26.1.31', '2026-01-31'],
    ['DMY', '1-2-2026', '2026-02-01'],
  ])('dateFormat %s reads %s', async (dateFormat, cell, expected) => {
    expect(await values([cell], { dateFormat })).toEqual([day(expected)]);
  });

  test('numbers name the option, unless another value or column tells', async () => {
    const semicolons = { delimiter: ';' };
    await expect(values(['1', '1.234'], semicolons)).toFailWith('INVALID_VALUE', /decimalMark/, { line: 3 });
    await expect(values(['1,234'], { delimiter: '\t' })).toFailWith('INVALID_VALUE', /decimalMark/);
    expect(await values(['1.234'], { ...semicolons, decimalMark: ',' })).toEqual([1234n]);
    expect(await values(['1.234'], { ...semicolons, decimalMark: '.' })).toEqual([1.234]);
    expect(await values(['1.234', '0,5'], semicolons)).toEqual([1234, 0.5]);
    expect(await values(['1.234', '+12.50'])).toEqual([1.234, 12.5]);
    const mixed = from.csv(['p,n\n1.250,a\n', 'p;n\n2,5;b\n'].map((text) => Buffer.from(text)));
    await expect(imported(mixed)).toFailWith('INVALID_VALUE', /"1.250".*decimalMark/, {
      file: '<bytes 1>',
      line: 2,
    });
    expect(await read('a;b;c;d\n1.234;2,5;01/02/2026;02/13/2026\n')).toEqual([
      { a: 1234n, b: 2.5, c: day('2026-01-02'), d: day('2026-02-13') },
    ]);
  });

  test('a line above two columns of text is asked about', async () => {
    const text = 'name\nSmith,John\nDoe,Jane\n';
    await expect(read(text)).toFailWith('INVALID_VALUE', /skipRows/, { line: 1 });
    expect(await read(text, { skipRows: 0 })).toEqual([{ name: 'Smith,John' }, { name: 'Doe,Jane' }]);
    expect(await read(text, { skipRows: 1 })).toEqual([{ Smith: 'Doe', John: 'Jane' }]);
  });
});

describe('files as people save them read like clean ones', () => {
  const table = [
    ['id', 'name', 'price', 'day'],
    ['1', 'Zoë', '1234.5', '2026-01-31'],
    ['2', 'say "hi"\nthen; go, €', '-0.25', '2026-02-01'],
  ];
  const expected = [
    { id: 1n, name: 'Zoë', price: 1234.5, day: day('2026-01-31') },
    { id: 2n, name: 'say "hi"\nthen; go, €', price: -0.25, day: day('2026-02-01') },
  ];
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  const saved = ({ delimiter = ',', end = '\n', cell = (text) => text, quotesAll = false } = {}) =>
    table
      .map(
        (row) =>
          row
            .map(cell)
            .map((text) => (quotesAll || text.includes('"') ? quoted(text) : text))
            .join(delimiter) + end,
      )
      .join('');
  const clean = saved();
  const european = (text) =>
    ({ '1234.5': '1.234,5', '-0.25': '-0,25', '2026-01-31': '31.01.2026', '2026-02-01': '01.02.2026' })[
      text
    ] ?? text;
  const utf16 = (text) => Buffer.from(text, 'utf16le');

  const variants = {
    clean: [clean, { delimiter: ',', encoding: 'utf-8', header: true, skipRows: 0 }],
    'a byte-order mark': [`\ufeff${saved({ quotesAll: true })}`],
    'UTF-16': [
      utf16(`\ufeff${saved({ delimiter: '\t', end: '\r\n' })}`),
      { encoding: 'utf-16le', delimiter: '\t' },
    ],
    'carriage returns': [saved({ end: '\r' })],
    'doubled line ends': [saved({ end: '\r\r\n' })],
    'no last line end': [clean.trimEnd()],
    'Ctrl-Z': [`${clean}\x1a`],
    pipes: [saved({ delimiter: '|' }), { delimiter: '|' }],
    'a sep= line': [`sep=:\r\n${saved({ delimiter: ':' })}`, { delimiter: ':' }],
    'a German Excel': [saved({ delimiter: ';', end: '\r\n', cell: european }), { delimiter: ';' }],
    'spaces after delimiters': [saved({ delimiter: ', ' }), { trim: true }],
    'trailing delimiters': [saved({ end: ',,\n' })],
    'trailing delimiters on the rows only': [saved({ end: ',\n' }).replace(',\n', '\n')],
    'blank rows': [`\n${clean.replace('31\n', '31\n,,,\n  \n\n')},,,\n\n`],
    'a title': [`Sales, by day\n\n${clean}`, { skipRows: 2 }],
    'a title as Excel pads it': [`Sales,,,\n,,,\n${clean}`, { skipRows: 2 }],
    'details above the table': [`Exported,2026-03-01\nBy,a job\nRows,2\n${clean}`, { skipRows: 3 }],
    comments: [`# made by a job\n# ok\n${clean}`, { skipRows: 2 }],
    gzip: [gzipSync(clean), { compression: 'gzip' }],
    'two gzip members': [Buffer.concat([gzipSync(clean.slice(0, 30)), gzipSync(clean.slice(30))])],
  };

  test.each(Object.keys(variants))('%s', async (name) => {
    const [content, detected = {}] = variants[name];
    expect(await imported(from.file(fileOf(content)))).toEqual(expected);
    expect(await imported(from.file(inPieces(content, 1)))).toEqual(expected);
    expect((await csv(content).inspect()).files).toMatchObject([{ format: 'csv', ...detected }]);
  });

  test('names are made distinct and storable', async () => {
    const [row] = await read(' a ,,a,a_2,b.c,_rowid,__proto__,,\n1,2,3,4,5,6,7,,9\n');
    expect(Object.keys(row)).toEqual([
      'a',
      'column2',
      'a_3',
      'a_2',
      'b_c',
      '_rowid_',
      '__proto__',
      'column9',
    ]);
  });

  test('a first row like the others is data, and years are names', async () => {
    expect(await read('1,a\n2,b\n')).toEqual([
      { column1: 1n, column2: 'a' },
      { column1: 2n, column2: 'b' },
    ]);
    expect(await read('1,5;2,5\n3,5;4,5\n')).toEqual([
      { column1: 1.5, column2: 2.5 },
      { column1: 3.5, column2: 4.5 },
    ]);
    expect(await read('land,2025,2026\nUS,1,2\n')).toEqual([{ land: 'US', 2025: 1n, 2026: 2n }]);
    expect(await read('1,2\n3,4\n', { header: true })).toEqual([{ 1: 3n, 2: 4n }]);
    expect(await read('x,y\n', { header: ['a', 'b'] })).toEqual([{ a: 'x', b: 'y' }]);
  });

  test.each([
    ['name,city,,\nAl,Paris,,\nBo,Rome,,\nCy,Oslo,,total\nDi,Bern,,5\n', 'name', 4],
    [`name,qty,,,\n${'item,1,,,\n'.repeat(20)}plum,,ask,soon,now\n${'item,1,,,\n'.repeat(30)}`, 'name', 51],
    ['comment\ngood\nbad\nnice, fast, cheap, fun\n', 'comment', 3],
    ['1,02134\n2,90210\n3,10001\n', 'column1', 3],
    ['Al\t\\N\nBo\t2\nCy\t3\n', 'column1', 3],
    ['Al,1980,2020\nBo,1975,2011\n', 'column1', 2],
    [',0,1\n0,0.5,0.6\n1,0.1,0.2\n', '0', 2],
    ['product,2026-01-01,2026-01-02\nA,10,20\n', 'product', 1],
    ['Population,,\n,,\ncountry,2019,2020\nFR,1,2\nDE,3,4\n', '2019', 2],
    [
      '"Source","WDI",\n\n"Updated","2026-01-01",\n\n"Country","Code","1960","1961",\n"A","a","1","2",\n',
      '1960',
      1,
    ],
    ['# Made by X, v2\nname,n\na,1\nb,2\n', 'name', 2],
    ['# id,n\n1,2\n3,4\n', '# id', 2],
    [`${'# comment\n'.repeat(300)}a,b\n1,2\n`, 'a', 1],
    ['"a"\t"b"\n"r1"\t1\t2\n"r2"\t3\t4\n', 'column1', 2],
    ['id\ttext\n1\t"Hello\n2\tfoo\n3\tbar"\n4\t"x" y\n', 'id', 4],
  ])('no row is lost to a title or a header in %j', async (text, name, count) => {
    const rows = await read(text);
    expect([Object.keys(rows[0])[0], rows.length]).toEqual([name, count]);
  });

  test.each([
    ['id,name,,\nA1,Al,x,y\nA2,Bo,3,z\nA3,Cy,4,z\n', /skipRows/],
    ['title\nJaws\nLock, Stock, Barrel\nRed, White, Blue\n', /skipRows/],
    ['country,2020\nFR,1.5\nDE,2.5\n', /header: true.*header: false/],
    ['1,a,unknown\n2,b,5\n3,c,6\n', /header: true.*header: false/],
    [['name,city\nAl,Paris\n', 'Bo,Rome\nCy,Oslo\n'], /with header/],
  ])('%j is asked about', async (texts, message) => {
    await expect(imported(from.csv([texts].flat().map((text) => Buffer.from(text))))).toFailWith(
      'INVALID_VALUE',
      message,
    );
  });

  test('without a header there are no titles, and options cover other quotes and short rows', async () => {
    expect(await read('Al,,\nBo,Rome,x\nCy,Oslo,y\n', { header: false })).toHaveLength(3);
    expect(await read("a,b\n'x,y'\n", { quote: "'", padRows: true })).toEqual([{ a: 'x,y', b: null }]);
    expect(await read('a,b\n"x,y"\n', { quote: '' })).toEqual([{ a: '"x', b: 'y"' }]);
  });

  test('one column is not split', async () => {
    expect(await read('price\n1,5\n2,25\n')).toEqual([{ price: 1.5 }, { price: 2.25 }]);
    expect(await read('note\n5" pipe\na, b; c\n')).toEqual([{ note: '5" pipe' }, { note: 'a, b; c' }]);
  });

  test('a name that Lance allows is kept, and the names of fixed columns make a header', async () => {
    expect(await read('a.b,a_b\n1,2\n')).toEqual([{ a_b_2: 1n, a_b: 2n }]);
    expect(await read('1,2\n3,4\n', {}, { types: { 1: t.int8(), 2: t.int8() } })).toEqual([{ 1: 3, 2: 4 }]);
    expect(await read('sep=x\n1\n')).toEqual([{ 'sep=x': 1n }]);
  });

  test('a header alone makes an empty dataset', async () => {
    expect(await pylanceTypes(await written(csv('a,b\n')))).toEqual({ a: 'null', b: 'null' });
  });

  test('an unknown encoding is refused', async () => {
    await expect(read(clean, { encoding: 'klingon' })).toFailWith('INVALID_ARGUMENT', /klingon/);
  });

  test('nullValues replace the usual words, in every column', async () => {
    expect(await read('a,b,c\n-999,-999,NA\n1,x,2\n', { nullValues: ['-999'] })).toEqual([
      { a: null, b: null, c: 'NA' },
      { a: 1n, b: 'x', c: '2' },
    ]);
  });

  test('guesses, and what made a column text, are noted', async () => {
    const { notes } = await csv('Sales\n\nid,a.b\n1,a\n2,b\nTotal,c\n').inspect();
    expect(notes).toEqual([
      '<bytes>: passed over 2 lines above the table.',
      '<bytes>: column "a.b" is named "a_b".',
      '<bytes>, line 6: "Total" makes column "id" a string.',
    ]);
  });
});

describe('a surprise in the last row', () => {
  const ROWS = 300_000;
  const late = (usual, last, count = ROWS) => column([...Array(count).fill(usual), last]);

  test.each([
    ['1', '2.5', 1, 2.5],
    ['1.50', 'x', '1.50', 'x'],
    ['', '7', null, 7n],
    ['NA', '7', null, 7n],
    ['2026-01-31', '2026-01-31T10:00', day('2026-01-31'), new Date('2026-01-31T10:00Z')],
    ['01/02/2026', '13/02/2026', day('2026-02-01'), day('2026-02-13')],
  ])('widens %j for %j', async (usual, last, first, expected) => {
    const path = await written(from.csv(fileOf(late(usual, last))));
    const rows = await readRows(path);
    expect([rows.length, rows[0].n, rows[ROWS].n]).toEqual([ROWS + 1, first, expected]);
    expect(filesIn(path).filter((file) => file.startsWith('data'))).toHaveLength(1);
    expect(await py('return lance.dataset(path).count_rows()', { path })).toBe(ROWS + 1);
  });

  test('widens inside an incremental writer, and reports a bad row once', async () => {
    const [path, lines] = [freshPath(), []];
    const writer = await openWriter(path);
    const load = await writer.openIncremental({ onBadRow: ({ line }) => lines.push(line) });
    await load.write(csv(late('1', 'x').replace('\n2,1\n', '\n2\n')));
    await load.close();
    await writer.close();
    expect([lines, (await readRows(path))[0].n]).toEqual([[3], '1']);
  });

  test('fails a stream with its line and the option that fixes it', async () => {
    const [text, path] = [late('1234567890123', 'x', 1_000_000), freshPath()];
    await expect(write(path, from.csv(inPieces(text, 1 << 16)))).toFailWith(
      'INVALID_VALUE',
      'types: { "n": t.string() }',
      { line: 1_000_002, path: ['n'] },
    );
    expect(filesIn(path)).toEqual([]);
    const { rowsWritten } = await write(path, from.csv(inPieces(text, 1 << 16)), {
      types: { n: t.string() },
    });
    expect(rowsWritten).toBe(1_000_001);
  });
});

describe('a column whose type is fixed', () => {
  test.each([
    [t.string(), ['007', '1.50', 'NA'], ['007', '1.50', 'NA']],
    [t.int8(), ['007', '+5', '12.0', '1e2', 'NA'], [7, 5, 12, 100, null]],
    [t.uint64(), ['18446744073709551615'], [2n ** 64n - 1n]],
    [t.float32(), ['0.1'], [Math.fround(0.1)]],
    [t.float64(), ['"1,5"', '2'], [1.5, 2]],
    [
      t.decimal(30, 2),
      ['"1,234.5"', '1234567890123456789012345678'],
      ['1234.50', '1234567890123456789012345678.00'],
    ],
    [t.bool(), ['t', 'No', '1'], [true, false, true]],
    [t.date(), ['13/01/2026', '02/01/2026'], [day('2026-01-13'), day('2026-01-02')]],
    [t.timestamp(), ['1700000000500', '1970-01-01T01:00+01:00'], [new Date(1700000000500), new Date(0)]],
    [t.time('ms'), ['1:00 PM'], [46_800_000n]],
    [t.binary(), ['AQI='], [Uint8Array.of(1, 2)]],
    [t.vector(2), ['"[1, 2.5]"'], [Float32Array.of(1, 2.5)]],
    [t.json(), ['"{""a"": [1]}"'], [{ a: [1] }]],
  ])('as %j reads %j', async (type, cells, expected) => {
    expect(await values(cells, {}, { types: { n: type } })).toEqual(expected);
  });

  test.each([
    [t.int8(), '300'],
    [t.int32(), '1.5'],
    [t.float64(), '9007199254740993'],
    [t.float32(), '1e40'],
    [t.decimal(4, 2), '1.234'],
    [t.decimal(4, 2), '100'],
    [t.bool(), '2'],
    [t.date(), '2026-01-31T10:00'],
    [t.timestamp(), '2026-01-31T10:00'],
    [t.timestamp(), '20260131'],
    [t.timestamp('s'), '2026-01-31T10:00:00.5Z'],
    [t.vector(2), '[1]'],
    [t.json(), '{'],
  ])('as %j refuses %s', async (type, cell) => {
    await expect(values(['', cell], {}, { types: { n: type } })).toFailWith(
      'INVALID_VALUE',
      /^<bytes>, line 3, n: /,
      { row: 1, line: 3, path: ['n'] },
    );
  });

  test('is how an append reads, and new columns follow newColumns', async () => {
    const schema = t.schema({ zip: t.string(), n: t.int32() });
    const path = await written([{ zip: '00501', n: 1 }], { schema });
    await write(path, csv('n,zip\n2,10001\n'));
    await expect(write(path, csv('n,zip,x\n3,1,y\n'))).toFailWith('SCHEMA_MISMATCH', /newColumns/);
    await expect(write(path, csv('n\n3\n'))).toFailWith('SCHEMA_MISMATCH', /zip is required/);
    await write(path, csv('n,zip,x\n3,1,01/02/2026\n'), { newColumns: 'ignore' });
    expect(await schemaAt(path)).toEqual(schema);
    await write(path, csv('n,zip,x\n4,2,y\n'), { newColumns: 'add' });
    expect((await pylanceRows(path)).map(Object.values)).toEqual([
      ['00501', 1, null],
      ['10001', 2, null],
      ['1', 3, null],
      ['2', 4, 'y'],
    ]);
  });
});

describe('bad records', () => {
  const text = Buffer.from(
    'id,note\r\n1,"two\r\nlines"\r\n2\r\n300,big\r\n4,"a"b\r\nx,y\r\n6,\xc3\xa9\xc3\xa9\r\n7,\xff\r\n8,a,b\r\n',
    'latin1',
  );
  const types = { id: t.int8() };

  test('the first fails the write, with its file and line', async () => {
    const [file, path] = [fileOf(text), freshPath()];
    await expect(write(path, from.csv(file, { encoding: 'utf-8' }), { types })).toFailWith(
      'INVALID_VALUE',
      /1 cell, but the table has 2/,
      { file, line: 4, row: 1 },
    );
    expect(filesIn(path)).toEqual([]);
  });

  test('onBadRow gets their text, in order', async () => {
    expect(await sifted(csv(text, { encoding: 'utf-8' }), { types })).toEqual({
      rows: [
        { id: 1, note: 'two\r\nlines' },
        { id: 6, note: 'éé' },
      ],
      bad: [
        [4, '2'],
        [5, '300,big'],
        [6, '4,"a"b'],
        [7, 'x,y'],
        [9, '7,\ufffd'],
        [10, '8,a,b'],
      ],
    });
  });

  test('lines and rows are counted across chunks', async () => {
    const records = range(200_000, (id) => (id % 50 === 49 ? `${id}` : `${id},"a\nb"`));
    const seen = [];
    await imported(csv(`id,s\n${records.join('\n')}`), {
      onBadRow: ({ line, row }) => seen.push({ line, row }),
    });
    expect(seen).toHaveRows(range(4000, (index) => ({ line: index * 99 + 100, row: index * 50 + 49 })));
  });

  test('an unclosed quote and a cut archive are never skipped', async () => {
    await expect(sifted(csv('a,b\n1,2\n3,"x\n4,y\n'))).toFailWith('INVALID_VALUE', /never closed/, {
      line: 3,
    });
    const packed = gzipSync(column(range(5000, String)));
    for (const length of [12, packed.length >> 1, packed.length - 1])
      await expect(sifted(csv(packed.subarray(0, length)))).toFailWith(
        'INVALID_VALUE',
        /gzip data is cut short/,
      );
  });

  test('endless input past a limit is refused', async () => {
    await expect(imported(from.csv(endless('a,b\n1,"', 'x\n')))).toFailWith('LIMIT_EXCEEDED', /64 MiB/, {
      line: 2,
    });
    await expect(imported(from.csv(endless('', ',')))).toFailWith('LIMIT_EXCEEDED', /64 MiB/);
    await expect(read(gzipSync(Buffer.alloc(100 << 20, 'x')))).toFailWith('LIMIT_EXCEEDED', /64 MiB/);
    await expect(read(range(10_001, (index) => `c${index}`).join())).toFailWith(
      'LIMIT_EXCEEDED',
      /10000 columns/,
    );
  });
});

test.each(['zipcodes.csv', 'birdstrikes.csv'])(
  "%s has the values that Python's csv module reads",
  async (name) => {
    const [file, path] = [vegaFile(name), await written(from.file(vegaFile(name)))];
    const differences = await py(
      `import csv
     ours, theirs = lance.dataset(path).to_table().to_pylist(), list(csv.DictReader(open(file, newline="")))
     same = lambda value, text: value == float(text) if isinstance(value, float) else text == ("" if value is None else str(value))
     return [(a, b) for a, b in zip(ours, theirs, strict=True) if not all(same(a[key], b[key]) for key in b)][:3]`.replaceAll(
        /^ +/gm,
        '',
      ),
      { file, path },
    );
    expect(differences).toEqual([]);
    expect(await (await openDataset(path)).countRows()).toBe(
      readFileSync(file, 'utf8').trim().split('\n').length - 1,
    );
  },
);
