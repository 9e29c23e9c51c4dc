// Text that can be read in two ways: the import takes the one that the file proves, or fails with both.
import { from, scanPart, t, write } from 'lancewright';
import { filesIn, freshPath, range, written } from '../support/datasets';
import { adviceOf, fileOf, folderOf, imported, inPieces, sifted } from '../support/files';
import { py, pylanceRows, pylanceTypes } from '../support/pylance';

const csv = (text, options?) => from.csv(Buffer.from(text), options);
const read = (text, { types, ...options }: Record<string, unknown> = {}) =>
  imported(from.file(Buffer.from(text), options), types ? { types } : {});
const failureOf = (work) =>
  work.then(
    (rows) => Promise.reject(new Error(`${rows.length} rows were imported.`)),
    (error) => error,
  );
const cellsOf = (rows) => rows.map(Object.values);
const latin1 = (text) => Buffer.from(text, 'latin1');

/** Expects the import to fail with advice on `option`, and gives the rows that its first way out leads to. */
async function afterAdvice(text, option, options = {}) {
  const error = await failureOf(read(text, options));
  expect(error).toMatchObject({ code: 'INVALID_VALUE', option });
  expect(error.message).not.toMatch('onBadRow');
  return read(text, { ...options, ...adviceOf(error)[0] });
}

describe('encodings', () => {
  test.each([
    ['Opis;Kwota\r\nZa\xbf\xf3\xb3\xe6 g\xea\x9cl\xb9;-1,50\r\n', 'windows-1250', 'Zażółć gęślą'],
    ['Popis;Cena\r\nP\xf8\xedli\x9a;2,5\r\n', 'windows-1250', 'Příliš'],
    ['name,n\ncaf\xe9 \x80,1\n', 'windows-1252', 'café €'],
    ['name,n\n\xcc\xee\xf1\xea\xe2\xe0,1\n', 'windows-1251', 'Москва'],
    ['\n{"name":"caf\xe9"}\n{"name":"x"}', 'windows-1252', 'café'],
  ])('%j is not guessed, and the error shows it in %s', async (text, encoding, value) => {
    const error = await failureOf(read(latin1(text)));
    expect(error).toMatchObject({ code: 'INVALID_VALUE', line: 2, option: 'encoding' });
    expect(error.remedy).toMatch(new RegExp(`'${encoding}' for the [\\w ]+ "${value}"`));
    expect(cellsOf(await read(latin1(text), { encoding }))[0][0]).toBe(value);
  });

  test('a byte that is not UTF-8 fails the write from any line, also if bad rows are skipped', async () => {
    const [text, path] = [latin1(`id,s\n${'1,plain\n'.repeat(400_000)}2,caf\xe9\n`), freshPath()];
    await expect(write(path, csv(text))).toFailWith('INVALID_VALUE', /windows-1252/, { line: 400_002 });
    expect(filesIn(path)).toEqual([]);
    await expect(sifted(csv(text))).toFailWith('INVALID_VALUE', /windows-1252/);
    await expect(read(latin1('caf\xe9,n\na,1\n'), { encoding: 'utf-8' })).toFailWith(
      'INVALID_VALUE',
      /UTF-8/,
    );
  });

  test('UTF-8 with one damaged record is not advised to be read as something else', async () => {
    const text = Buffer.concat([Buffer.from('s,n\nZoë,1\n'), latin1('\xff,2\n')]);
    expect(adviceOf(await failureOf(read(text)))).toEqual([{ encoding: 'utf-8' }]);
    expect(await sifted(csv(text, { encoding: 'utf-8' }))).toEqual({
      rows: [{ s: 'Zoë', n: 1n }],
      bad: [[3, '\ufffd,2']],
    });
  });

  test.each(['utf-16le', 'utf-16be'])('%s without its mark must be named', async (encoding) => {
    const little = Buffer.from('s,n\nZoë,1\n', 'utf16le');
    const text = encoding === 'utf-16le' ? little : little.swap16();
    expect(adviceOf(await failureOf(read(text)))).toEqual([{ encoding }]);
    expect(await read(text, { encoding })).toEqual([{ s: 'Zoë', n: 1n }]);
  });
});

describe('the format', () => {
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'ab'.repeat(32)}\nsize 7\n`;

  test.each(['csv', 'json', 'parquet'])(
    'a Git LFS pointer named .%s is refused as one',
    async (extension) => {
      await expect(imported(from.file(fileOf(pointer, extension)))).toFailWith('UNSUPPORTED', /git lfs pull/);
    },
  );

  test.each([
    ['an image', latin1('\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15')],
    ['small integers', Buffer.from(Int32Array.from(range(100, (n) => n + 5)).buffer)],
    ['zeros', Buffer.alloc(1000)],
    ['bytes below a line of text', Buffer.from([...Buffer.from('P5 16 16\n'), ...range(128, (n) => n)])],
  ])('binary content is never text: %s', async (_, bytes) => {
    for (const options of [{}, { encoding: 'windows-1252' }, { format: 'csv' }])
      await expect(read(bytes, options)).toFailWith('UNSUPPORTED', /binary data/);
  });

  test('a web page is no table, but text may have control characters', async () => {
    await expect(imported(csv('<!DOCTYPE html>\n<p>Sign in</p>\n'))).toFailWith('UNSUPPORTED', /web page/);
    expect(cellsOf(await read('s,n\nab\0\0,1\n\x1b[1mc,2\n'))).toEqual([
      ['ab\0\0', 1n],
      ['\x1b[1mc', 2n],
    ]);
    await expect(read('s\x01n\na\x011\n')).toFailWith('UNSUPPORTED', /delimiter/);
    expect(await read('s\x01n\na\x011\n', { delimiter: '\x01' })).toEqual([{ s: 'a', n: 1n }]);
  });

  test.each([
    ['{"a":1}\n{"a":2}\n', 'csv'],
    ['a\n1\n2\n', 'jsonl'],
    ['a\n1\n2\n', 'json'],
  ])('%j named .%s is asked about', async (text, extension) => {
    const file = fileOf(text, extension);
    const [advice] = adviceOf(await failureOf(imported(from.file(file))));
    expect(await imported(from.file(file, advice))).toEqual([{ a: 1n }, { a: 2n }]);
  });

  test('brackets do not make JSON of CSV, nor CSV of JSON', async () => {
    expect(await read('[id],[n]\n1,2\n')).toEqual([{ '[id]': 1n, '[n]': 2n }]);
    expect(cellsOf(await read('{"a":1}\t5\n{"a":2}\t6\n'))).toEqual([
      ['{"a":1}', 5n],
      ['{"a":2}', 6n],
    ]);
    await expect(read('[[1,2],\n[3,4]]')).toFailWith('INVALID_VALUE', /orient='records', or correct it\.$/);
    await expect(read('log\n{"a":1}\n{"a":2}\n')).toFailWith('INVALID_VALUE', /format: 'ndjson'/);
  });
});

describe('quotes', () => {
  const songs = (count, titles, delimiter = '\t') =>
    [['id', 'title', 'year'], ...range(count, (n) => [`s${n}`, titles[n] ?? `Song ${n}`, 1950 + (n % 70)])]
      .map((row) => `${row.join(delimiter)}\n`)
      .join('');

  test.each([
    [3, '\t'],
    [300, '\t'],
    [150_000, '\t'],
    [300, ','],
  ])('two stray ones from row %i on, between %j, swallow no rows', async (at, delimiter) => {
    const text = songs(at + 20, { [at]: '"Far away', [at + 5]: 'Single 7"' }, delimiter);
    await expect(sifted(csv(text))).toFailWith(
      'INVALID_VALUE',
      /quote: '' to read "\\"Far away", or quote: '"'/,
      {
        line: at + 2,
      },
    );
    const rows = await afterAdvice(text, 'quote');
    expect([rows.length, rows[at].title, rows[at + 5].title]).toEqual([at + 20, '"Far away', 'Single 7"']);
    expect(await read(text, { quote: '"' })).toHaveLength(at + 15);
  });

  test.each([
    ['"Red" Sunday', '\t'],
    ['"Red" Sunday', ','],
    ['"Never closed', '\t'],
  ])('a late %s between %j gets advice that keeps its row', async (title, delimiter) => {
    const rows = await afterAdvice(songs(400, { 300: title }, delimiter), 'quote');
    expect([rows.length, rows[300].title]).toEqual([400, title]);
  });

  test('tab-separated text that breaks with quoting has none, unless another cell looks quoted', async () => {
    expect((await read(songs(400, { 3: '"Red" Sunday' })))[3].title).toBe('"Red" Sunday');
    const rows = await afterAdvice(songs(400, { 3: '"Red" Sunday', 300: '"Heroes"' }), 'quote');
    expect(rows[300].title).toBe('"Heroes"');
  });

  test.each([
    ['name,address\nAl,"1 High St\nElmby, Kent"\n', '1 High St\nElmby, Kent'],
    ['id,note\n1,"a\nb,c"\n2,d\n', 'a\nb,c'],
    ['id\tnote\n1\t"a\nb"\n', 'a\nb'],
    ['"id","note"\n1,"a\n2,b"\n', 'a\n2,b'],
  ])('the line end in %j is part of a cell', async (text, value) => {
    expect(cellsOf(await read(text))[0][1]).toBe(value);
  });

  test.each([
    ['title\nOak\n"Far away\nElm\nSingle"\nAsh\n', ['Oak', '"Far away', 'Elm', 'Single"', 'Ash']],
    ['title\n"Far away\nSingle 7"\nAsh\n', ['"Far away', 'Single 7"', 'Ash']],
  ])('two stray ones in the single column of %j swallow no rows', async (text, titles) => {
    expect(cellsOf(await afterAdvice(text, 'quote')).flat()).toEqual(titles);
  });

  test.each([
    'note\n"up\ndown"\nx\n',
    'note\r\n"a\nb\nc"\r\nx\r\n',
    'note\n"a\nb\nc"\n"x, y"\n',
    'note\n"a\nb\nc"\n"say ""x"""\n',
  ])('the line ends in the single column of %j are part of a cell', async (text) => {
    expect(await read(text)).toHaveLength(2);
  });

  test.each([3, 150_000])('needless ones in row %i of a tab-separated file may be text', async (at) => {
    const text = songs(at + 20, { [at]: '"Heroes"' });
    expect((await afterAdvice(text, 'quote'))[at].title).toBe('"Heroes"');
    expect((await read(text, { quote: '"' }))[at].title).toBe('Heroes');
  });

  test.each([
    [{ 1: '"Oak, Elm"' }, 'Oak, Elm'],
    [{ 1: '"007"' }, '007'],
    [{ 1: '"Oak"', 2: '"7"" single"' }, 'Oak'],
    [{ 0: '"Ash"', 1: '"Oak"', 2: '"Elm"' }, 'Oak'],
  ])('those of %j in a tab-separated file enclose cells', async (titles, title) => {
    expect((await read(songs(3, titles)))[1].title).toBe(title);
  });

  test('apostrophes around every text are asked about', async () => {
    expect(await afterAdvice("id,name\n1,'Al'\n2,'Bo'\n", 'quote')).toMatchObject([{ name: 'Al' }, {}]);
    expect(await read("id,name\n1,'tis\n2,'twas\n")).toMatchObject([{ name: "'tis" }, {}]);
  });
});

describe('escapes', () => {
  test.each([
    ['id,s\n1,"a \\"small\\" one"\n2,x\n', ['a "small" one', 'x']],
    ['id,s\n1,"bolt 2\\""\n2,x\n3,"nut 1\\""\n4,y\n', ['bolt 2"', 'x', 'nut 1"', 'y']],
    ['id,s\n1,x\n2,"bolt 2\\""\n3,y\n', ['x', 'bolt 2"', 'y']],
    ['id;s;n\na, b;"2\\"";1.5\nc;x;2.5\nd;y;3,500.5\n', ['2"', 'x', 'y']],
    ['1,"bolt 2\\""\n2,x\n', ['bolt 2"', 'x']],
    ['id\ts\n1\t"a \\"b\\" c"\n2\tx\n', ['a "b" c', 'x']],
    ['id,s\n1,"\\"a\\", C:\\\\b"\n2,C:\\b\n', ['"a", C:\\b', 'C:\\b']],
  ])('backslashes before the quotes of %j are asked about', async (text, values) => {
    expect(cellsOf(await afterAdvice(text, 'escape')).map(([, value]) => value)).toEqual(values);
    await expect(sifted(csv(text))).toFailWith('INVALID_VALUE', /escape: 'backslash'/);
  });

  test("Spark's doubled backslashes are asked about, also without a quote to escape", async () => {
    const text = 'id,s\n1,D:\\b\n2,"a, C:\\\\b"\n';
    expect(await afterAdvice(text, 'escape')).toMatchObject([{ s: 'D:\\b' }, { s: 'a, C:\\b' }]);
    expect((await read(text, { escape: 'double' }))[1].s).toBe('a, C:\\\\b');
  });

  test("PostgreSQL's text dump is asked about, and pylance reads its values", async () => {
    const text = 'id\tnote\tpath\n1\tup\\ndown\tD:\\\\tmp\n2\t\\N\tx\\ty\n3\t\t\\\\N\n4\t"q"\tz\n\\.\n';
    await expect(read(text)).toFailWith(
      'INVALID_VALUE',
      String.raw`Pass escape: 'text' to read "up\ndown", or escape: 'double' to read "up\\ndown"`,
      { line: 2 },
    );
    expect(cellsOf(await pylanceRows(await written(csv(text, { escape: 'text' }))))).toEqual([
      [1, 'up\ndown', 'D:\\tmp'],
      [2, null, 'x\ty'],
      [3, '', '\\N'],
      [4, '"q"', 'z'],
    ]);
  });

  test("so is MySQL's, which escapes a line end or a tab with the character itself", async () => {
    const text = '1\tup\r\\\ndown\t10\n2\tnul\\0\t\\N\n3\tx\\\ty\t30\n';
    const expected = [
      [1n, 'up\r\ndown', 10n],
      [2n, 'nul\0', null],
      [3n, 'x\ty', 30n],
    ];
    expect(cellsOf(await afterAdvice(text, 'escape'))).toEqual(expected);
    expect(cellsOf(await imported(from.csv(inPieces(text, 1), { escape: 'text' })))).toEqual(expected);
    const enclosed = '1,"a,\\"b\\"\\\nc"\n2,\\N\n';
    expect(cellsOf(await read(enclosed, { escape: 'text', quote: '"' }))).toEqual([
      [1n, 'a,"b"\nc'],
      [2n, null],
    ]);
  });

  test('a dump is split between records, with its options', async () => {
    const file = fileOf(range(3000, (id) => `${id}\tup\\\ndown\t2026-01-05 10:00\n`).join(''));
    const splits = await from.csv(file, { escape: 'text', timeZone: '+01:00' }).split({ count: 7 });
    expect(splits.map(({ format }) => format)).toEqual(Array(7).fill(2));
    const parts = await Promise.all(splits.map(async (split) => (await scanPart(split)).toArray()));
    expect(cellsOf(parts.flat())).toEqual(
      range(3000, (id) => [BigInt(id), 'up\ndown', new Date('2026-01-05T09:00Z')]),
    );
  });

  test('one escape after megabytes of plain rows is enough', async () => {
    const text = `id\ts\n${'1\tplain\n'.repeat(300_000)}2\ta\\nb\n`;
    await expect(read(text)).toFailWith('INVALID_VALUE', /escape: 'text'/, { line: 300_002 });
  });

  test('a dump of text alone may have no header, and an unknown escape is a bad row', async () => {
    await expect(read('Al\tRome\nBo\tOslo\n', { escape: 'text' })).toFailWith(
      'INVALID_VALUE',
      /header: false/,
    );
    expect((await sifted(csv('1\ta\n2\t\\x41\n', { escape: 'text' }))).bad).toEqual([[2, '2\t\\x41']]);
  });

  test.each([
    ['id,s\n1,"C:\\dir\\"\n2,"D:\\"\n', 'C:\\dir\\'],
    ['id,s\n1,C:\\temp\\new\n', 'C:\\temp\\new'],
    ['id\ts\n1\tC:\\temp\n2\tC:\\Users\n', 'C:\\temp'],
    ['id,s\n1,"{""a"":""x\\""y""}"\n', '{"a":"x\\"y"}'],
    ['id,s\n1,"\\\\host\\share"\n', '\\\\host\\share'],
    ['id,s\n1,"a, \\\\b"\n2,"say ""x"""\n', 'a, \\\\b'],
    ['id\ts\n1\t\\N\n2\tx\n', null],
  ])('the backslashes of %j need no option', async (text, value) => {
    expect((await read(text))[0].s).toBe(value);
  });
});

describe('headers', () => {
  const urls = range(5, (n) => `0a1b2c3d-000${n}-4e5f-8a9b-0c1d2e3f4a5b,https://example.org/${n}\n`).join('');

  test.each([
    ['birch,\nash,4\nyew,5\n', 3],
    ['birch,NA\nash,4\nyew,5\n', 3],
    ['lease,2000\ntea,35\noil,8\n', 3],
    ['lease,1950,2000\ntea,35,40\n', 2],
    [urls, 5],
    ['al@example.org,Al\nbo@example.org,Bo\n', 2],
    ['K1,red\nK2,blue\n', 2],
    ['Al,Paris\nBo,Paris\nCy,Rome\n', 3],
    ['7,n.a.,n.a.\n8,1,2\n9,3,4\n', 3],
    ['0,1,2\n0.1,0.2,0.3\n1.5,2.5,3.5\n', 3],
    ['0,1,2\n7,3,9\n4,4,1\n', 3],
    ['0\n0.5\n0.25\n', 3],
    ['area,1,2,3\neast,1.5,2.5,3.5\nwest,4.5,5.5,6.5\n', 3],
    ['size,10,20,50\na,1.5,2.5,3.5\n', 2],
    [`a,unknown\n${'b,1\n'.repeat(500)}c,unknown\n`, 502],
  ])('the first row of %j may be data or names', async (text, count) => {
    const error = await failureOf(read(text));
    expect(adviceOf(error)).toEqual([{ header: true }, { header: false }]);
    expect(await read(text, { header: false })).toHaveLength(count);
    expect(await read(text, { header: true })).toHaveLength(count - 1);
  });

  test.each([
    ['name,city\nAl,Paris\nBo,Rome\n', ['name', 'city']],
    ['col1,col2\nval1,val2\n', ['col1', 'col2']],
    ['address1,url\n1 High St,https://example.org\n', ['address1', 'url']],
    [',place, built\nk1,Elm, 1911\nk2,Oak, 1903\nk3,Ash, 1978\n', ['column1', 'place', 'built']],
    [',n\na,1\nb,2\n', ['column1', 'n']],
    ['name,,n\na,b,1\n', ['name', 'column2', 'n']],
    ['#name,city\nAl,Paris\n', ['#name', 'city']],
    ['# a job wrote this\nn\n1\n2\n', ['n']],
    ['name,n\na,unknown\nb,5\nc,unknown\n', ['name', 'n']],
  ])('%j has the header %j', async (text, names) => {
    const rows = await read(text);
    expect([Object.keys(rows[0]), rows.length]).toEqual([
      names,
      text.replace(/^# .*\n/, '').split('\n').length - 2,
    ]);
  });

  test('rows that go on with the header are not stored', async () => {
    const pandas = 'Field,Last,Count\nSymbol,QQ,QQ\nDay,,\n2026-02-02,1.5,10\n2026-02-03,2.5,20\n';
    expect(await afterAdvice(pandas, 'skipRows')).toEqual([
      { Day: new Date('2026-02-02'), Last: 1.5, Count: 10n },
      { Day: new Date('2026-02-03'), Last: 2.5, Count: 20n },
    ]);
    const groups = await failureOf(read('Details,Values\nitem,price\ntea,2.5\npie,4\n'));
    expect(adviceOf(groups)).toEqual([
      { skipRows: 2, header: ['Details', 'Values'] },
      { skipRows: 1 },
      { header: true },
    ]);
    const units = 'Report\n\nname,mass\n,kg\nAl,70\n';
    expect(await afterAdvice(units, 'skipRows')).toEqual([{ name: 'Al', mass: 70n }]);
    expect(await afterAdvice(units, 'skipRows', { skipRows: 2 })).toEqual([{ name: 'Al', mass: 70n }]);
    expect(await read(units, { header: true })).toHaveLength(2);
  });

  test('a header that recurs, as in joined files, is a bad row', async () => {
    expect(await sifted(csv(`a,b\n${'1,2\n'.repeat(300)}a,b\n3,4\n`))).toMatchObject({
      rows: { length: 301, 300: { a: 3n } },
      bad: [[302, 'a,b']],
    });
  });

  test.each([
    'size\tnote\nk1\t4.5\t\nk2\t9.5\t\n',
    'size\tnote\nk1\t4.5\tx\nk2\t9.5\ty\n',
    'size,n\n1,4.5,7\n2,9.5,8\n3,1.5,9\n',
  ])("R's row names in %j do not shift the names", async (text) => {
    expect((await afterAdvice(text, 'skipRows'))[0].size).toBe(4.5);
  });

  test.each([
    ['#aa0000,3\n#00bb00,4\nteal,5\npink,6\ngrey,7\n', 5],
    ['#1 fan,3\nteal,5\n', 2],
    ['#tag\n#other\nword\n', 2],
    ['Staff\nname\tcity\nAl\tRome\nBo\tOslo\nThe end\n', 4],
    ['Totals\n1,2,3\n4,5,6\n', 2],
    ['Account,main\n\nitem,n\na,1\n', 2],
  ])('the first lines of %j may be part of the table', async (text, count) => {
    const advice = adviceOf(await failureOf(read(text)));
    expect(advice).toEqual([{ skipRows: expect.any(Number) }, { skipRows: 0 }]);
    expect(await read(text, advice[1])).toHaveLength(count);
  });
});

test('in a file of one column an empty line is a null, except at the end', async () => {
  const values = async (source) => cellsOf(await imported(source)).flat();
  for (const end of ['\n', '\r\n', '\r', '\r\r\n'])
    expect(await values(csv(['level', '1', '', '3', '', ''].join(end)))).toEqual([1n, null, 3n]);
  expect(await values(csv('\n1\n2\n'))).toEqual([null, 1n, 2n]);
  expect(await read('a,b\n1,2\n\n3,4\n')).toHaveLength(2);
  const sparse = `level\n${`7${'\n'.repeat(70_001)}`.repeat(20)}`;
  expect((await write(freshPath(), csv(sparse))).rowsWritten).toBe(19 * 70_001 + 1);
});

test('two delimiters that both fit are asked about, unless one explains the other', async () => {
  expect(await afterAdvice('a,b|c\nx,y|z\n', 'delimiter')).toEqual([{ a: 'x', 'b|c': 'y|z' }]);
  expect(cellsOf(await read('Al;1,234,567\nBo;2,345,678\n'))[0]).toEqual(['Al', 1234567n]);
  expect(cellsOf(await read('1,a|b\n2,c|d\n'))[0]).toEqual([1n, 'a|b']);
  expect(await read('name\tcity, land\nAl\tRome, Italy\n')).toEqual([
    { name: 'Al', 'city, land': 'Rome, Italy' },
  ]);
});

test('a bad row does not hand the file to its decimal commas', async () => {
  for (const odd of ['"x" y|2,5', 'x|y|2,5'])
    expect(await sifted(csv(`a|1,5\nb|3,5\n${odd}\nc|4,5\nd|6,5\n`))).toMatchObject({
      rows: { length: 4 },
      bad: [[3, odd]],
    });
});

test.each(['31/01/26', '20260131'])(
  'the date %s for a date column is not advised to be skipped',
  async (cell) => {
    const rows = await afterAdvice(`day\n${cell}\n`, 'dateFormat', { types: { day: t.date() } });
    expect(rows).toEqual([{ day: new Date('2026-01-31') }]);
  },
);

describe('numbers', () => {
  test.each([
    Buffer.from('\ufeffStadt\tZahl\r\nA\t14.500\r\nB\t870\r\nC\t2.000\r\n', 'utf16le'),
    'Stadt|Zahl\nA|14.500\nB|870\nC|2.000\n',
    'Stadt,Zahl\nA,14.500\nB,870\nC,2.000\n',
    'Zahl\n14.500\n870\n2.000\n',
  ])('a point that may group thousands is asked about (%#)', async (text) => {
    await expect(read(text)).toFailWith(
      'INVALID_VALUE',
      /'\.' to read 14\.500, or decimalMark: ',' to read 14500/,
    );
    expect((await read(text, { decimalMark: ',' })).map(({ Zahl }) => Zahl)).toEqual([14500n, 870n, 2000n]);
  });

  test.each(['\t', ','])('so is one that is appended to integers, between %j', async (delimiter) => {
    const towns = (row, options?) => csv(`Stadt,Zahl\n${row}\n`.replaceAll(',', delimiter), options);
    const path = await written(towns('A,870'));
    await expect(write(path, towns('B,2.000'))).toFailWith('INVALID_VALUE', /decimalMark/, { line: 2 });
    await write(path, towns('B,2.000', { decimalMark: ',' }));
    expect((await pylanceRows(path)).map(({ Zahl }) => Zahl)).toEqual([870, 2000]);
  });

  test('a likely decimal point does not outweigh a column with decimal commas', async () => {
    await expect(read('a,b\n"1,234","0,5"\n')).toFailWith('INVALID_VALUE', /decimalMark/);
  });

  test.each([
    [['10', '10.00', '9.99']],
    [['1.10']],
    [['2.5', '3.10', '4.25']],
    [['1.250', '3.000']],
    [['1.234', '5']],
  ])('the prices %j are numbers', async (cells) => {
    const rows = await read(`item,price\n${cells.map((cell) => `x,${cell}\n`).join('')}`);
    expect(rows.map(({ price }) => price)).toEqual(cells.map(Number));
  });

  test.each([
    ['python', ['3.9', '3.10', '3.11']],
    ['section', ['2.10', '1.4', '2.8']],
    ['app_version', ['3.11', '3.10']],
    ['appVersion', ['1.20']],
  ])('the column %s of %j may hold versions', async (name, cells) => {
    const text = `id,${name}\n${cells.map((cell) => `1,${cell}\n`).join('')}`;
    await expect(read(text)).toFailWith('INVALID_VALUE', /t\.string\(\)/, { path: [name] });
    expect((await read(text, { types: { [name]: t.string() } })).map((row) => row[name])).toEqual(cells);
  });

  test('a name makes versions only of numbers that would lose a digit', async () => {
    expect(await read('version,conversion\n1.00,0.10\n2.5,0.25\n')).toEqual([
      { version: 1, conversion: 0.1 },
      { version: 2.5, conversion: 0.25 },
    ]);
  });

  test('ids between commas are not taken for thousands, unless another value shows that they are', async () => {
    const lists = 'price,ids\n1.5,"101,102"\n2.5,205\n3.5,"310,311,340"\n';
    await expect(read(lists)).toFailWith('INVALID_VALUE', /"101,102".*or a list/, { line: 2 });
    expect((await read(lists, { types: { ids: t.string() } }))[0].ids).toBe('101,102');
    expect((await read(lists, { decimalMark: '.' }))[0].ids).toBe(101_102n);
    expect((await read(`${lists}${'1,7\n'.repeat(400_000)}1,"12,500"\n`))[0].ids).toBe(101_102n);
  });

  test.each([0, 300_000])('two spellings of a number, %i rows apart, may be two codes', async (gap) => {
    const text = `case,code\n1,714.3\n${'2,401.9\n'.repeat(gap)}3,714.30\n`;
    for (const attempt of [
      () => read(text),
      () => csv(text).inspect(),
      () => sifted(csv(text)),
      () => imported(from.csv(inPieces(text, 1 << 16))),
    ])
      await expect(attempt()).toFailWith('INVALID_VALUE', /"714\.3" and "714\.30"/, { line: gap + 3 });
    const rows = await afterAdvice(text, 'types');
    expect([rows[0].code, rows.at(-1).code]).toEqual(['714.3', '714.30']);
    expect((await read(text, { types: { code: t.float64() } })).at(-1).code).toBe(714.3);
  });

  test('a stream cannot show that a late trailing zero makes no second code', async () => {
    const text = `note,code\n${`${'x'.repeat(1000)},1.1\n`.repeat(20_000)}x,1.10\n`;
    await expect(imported(from.csv(inPieces(text, 1 << 20)))).toFailWith('INVALID_VALUE', /t\.string\(\)/);
  });

  test('folders that differ stay different', async () => {
    const releases = (...names) =>
      imported(from.file(folderOf(Object.fromEntries(names.map((name) => [`v=${name}/a.csv`, 'n\n1\n'])))));
    expect((await releases('2.1', '2.10')).map(({ v }) => v)).toEqual(['2.1', '2.10']);
    expect((await releases('2', '2.0')).map(({ v }) => v).toSorted()).toEqual(['2', '2.0']);
    expect((await releases('2.1', '2.20')).map(({ v }) => v)).toEqual([2.1, 2.2]);
  });
});

describe('timeZone', () => {
  const timeZone = 'Europe/Berlin';

  test('makes instants of local times, as Python does, and leaves dates and offsets alone', async () => {
    const times = ['2026-01-05 10:00', '2026-07-05 10:00:00.5', '1975-07-05 10:00', '2400-07-05 10:00'];
    const text = `at,day\n${[...times, '2026-01-05 10:00+05:00'].map((at) => `${at},2026-01-05\n`).join('')}`;
    const path = await written(csv(text, { timeZone }));
    expect(await pylanceTypes(path)).toEqual({ at: 'timestamp[ms, tz=UTC]', day: 'date32[day]' });
    const [stored, expected] = await py(
      `import datetime, zoneinfo
local = [datetime.datetime.fromisoformat(time).replace(tzinfo=zoneinfo.ZoneInfo(timeZone)) for time in times]
return [[at.timestamp() for at in ats] for ats in (lance.dataset(path).to_table()["at"].to_pylist(), local)]`,
      { path, times, timeZone },
    );
    expect(stored).toEqual([...expected, Date.parse('2026-01-05T05:00Z') / 1000]);
  });

  test('is what a column with a zone asks for, in JSON too', async () => {
    const [text, types] = ['{"at":"2026-01-05T10:00"}', { at: t.timestamp() }];
    await expect(read(text, { types })).toFailWith('INVALID_VALUE', /offset/, { option: 'timeZone' });
    expect(await read(text, { types, timeZone: '-03:30' })).toEqual([{ at: new Date('2026-01-05T13:30Z') }]);
  });

  test.each([
    ['2026-10-25 02:30', /showed that time twice/],
    ['2026-03-29 02:30', /not a time that the clocks/],
  ])('does not guess at %s, when the clocks change', async (time, message) => {
    await expect(read(`at\n${time}\n`, { timeZone })).toFailWith('INVALID_VALUE', message, { line: 2 });
  });

  test('must be a zone', async () => {
    await expect(() => csv('', { timeZone: 'Mars/Olympus' })).toFailWith('INVALID_ARGUMENT', /Europe\/Paris/);
    await expect(read('a\n1\n', { timeZone: 'europe/berlin' })).toFailWith('INVALID_ARGUMENT', /capitals/);
  });
});

describe('JSON', () => {
  test.each(['columns', 'index', 'split', 'values'])(
    "pandas' orient %s is not taken for one row",
    async (orient) => {
      const text = {
        columns: '{"s":{"0":"x","1":"y"},"n":{"0":4,"1":5}}',
        index: '{"0":{"s":"x","n":4},"1":{"s":"y","n":5}}',
        split: '{"columns":["s","n"],"index":[0,1,2],"data":[["x",4],["y",5],["z",6]]}',
        values: '[["x",4],["y",5]]',
      }[orient];
      await expect(read(text)).toFailWith('INVALID_VALUE', /orient='records'/);
    },
  );

  test.each(['{"s":["x","y"],"n":[4,5]}', '{"n":{"0":4,"1":5}}'])(
    '%s is one row only if that is said',
    async (text) => {
      expect(await afterAdvice(text, 'at')).toHaveLength(1);
    },
  );

  test('rows are noticed inside nested objects, and after megabytes of other members', async () => {
    expect(await afterAdvice('{"ok":true,"data":{"items":[{"a":1},{"a":2}]}}', 'at')).toHaveLength(2);
    expect(
      await afterAdvice(`{"about":"${'x'.repeat(3 << 20)}","rows":[{"a":1},{"a":2}]}`, 'at'),
    ).toHaveLength(2);
    expect(await read('{"user":{"id":1},"place":{"x":2}}')).toHaveLength(1);
  });

  test.each([0, 200_000])('a.b and a_b, %i rows apart, are two columns', async (gap) => {
    const dotted = '{"a.b":1}\n'.repeat(gap + 1);
    for (const [texts, first, last] of [
      [[dotted, '{"a_b":"x"}'], { a_b_2: 1n, a_b: null }, { a_b_2: null, a_b: 'x' }],
      [[dotted.replaceAll('.', '_'), '{"a.b":"x"}'], { a_b: 1n, a_b_2: null }, { a_b: null, a_b_2: 'x' }],
    ] as const) {
      const rows = await imported(from.ndjson(texts.map((text) => Buffer.from(text))));
      expect([rows[0], rows.at(-1)]).toEqual([first, last]);
    }
  });

  test('such keys are noted, and refused where they cannot be named apart', async () => {
    const file = fileOf('{"a.b":1,"a_b":2}\n', 'ndjson');
    expect((await from.file(file).inspect()).notes).toEqual(['The key "a.b" is column "a_b_2".']);
    await expect(from.file(file).split({ count: 2 })).toFailWith('UNSUPPORTED', /one column name/);
    const late = `${`{"a.b":"${'x'.repeat(1000)}"}\n`.repeat(20_000)}{"a_b":"y"}`;
    await expect(imported(from.ndjson(inPieces(late, 1 << 20)))).toFailWith('INVALID_VALUE', /would both be/);
    const tables = ['a.b\n1\n', 'a_b\n2\n'].map((text) => Buffer.from(text));
    await expect(imported(from.csv(tables))).toFailWith('SCHEMA_MISMATCH', /"a_b" and the column "a\.b"/);
  });
});
