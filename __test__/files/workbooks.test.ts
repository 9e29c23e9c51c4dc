import { randomBytes } from 'node:crypto';
import { createReadStream, existsSync, readFileSync } from 'node:fs';
import { Writable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { from, openDataset, s3Store, scanPart, t } from 'lancewright';
import { freshPath, range, written } from '../support/datasets';
import { fileOf, folderOf, imported, sifted } from '../support/files';
import { py, pylanceRows, pylanceTypes, withPylance } from '../support/pylance';
import { freshUrl, s3 } from '../support/s3';
import { randomFrom, sampleRows, schemas, search } from '../support/samples';

/** A workbook that openpyxl saves with `rows`, a Python list, in its `sheet`. `more` may change the `book`. */
async function workbook(rows: string, more = '') {
  const file = freshPath('xlsx');
  await py(
    `import openpyxl
from datetime import date, datetime as at, time, timedelta
book = openpyxl.Workbook()
sheet = book.active
for row in ${rows}: sheet.append(row)
${more}
book.save(file)`,
    { file },
  );
  return file;
}

/** A workbook that XlsxWriter saves, after `code` has filled its `sheet`. */
async function byXlsxWriter(code: string) {
  const file = freshPath('xlsx');
  await py(
    `import xlsxwriter\nbook = xlsxwriter.Workbook(file)\nsheet = book.add_worksheet()\n${code}\nbook.close()`,
    { file },
  );
  return file;
}

/** A copy of a workbook in which the Python expression `change` replaces the bytes `xml` of one part. */
async function patched(source: string, part: string, change: string, method = 'ZIP_DEFLATED') {
  const file = freshPath('xlsx');
  await py(
    `import zipfile
with zipfile.ZipFile(source) as old, zipfile.ZipFile(file, "w", zipfile.${method}) as new:
    for name in old.namelist():
        xml = old.read(name)
        new.writestr(name, ${change} if part in name else xml)`,
    { source, file, part },
  );
  return file;
}

const rowsOf = async (file, options?) => pylanceRows(await written(from.file(file, options)));
const scanOf = async (rows, options?) => (await openDataset(await written(rows, options))).scan();

describe('an import', () => {
  const SMALL = '[["id", "name"], [1, "a"], [2, "b"]]';
  const small = [
    { id: 1, name: 'a' },
    { id: 2, name: 'b' },
  ];

  test.each(['', 'book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904', 'book.iso_dates = True'])(
    'keeps the types of cells: %s',
    async (setting) => {
      const file = await workbook(
        `[["n", "x", "ok", "day", "at", "digits", "text"],
[-7, 1.234, True, date(2026, 2, 1), at(2026, 2, 1, 13, 45, 1, 250000), "7", " a\\n<b> "],
[2**53 - 1, 2, None, date(1904, 1, 2), at(9999, 12, 31), "1.10", "NA"]]`,
        setting,
      );
      const path = await written(from.xlsx(file));
      expect(await pylanceTypes(path)).toEqual({
        n: 'int64',
        x: 'double',
        ok: 'bool',
        day: 'date32[day]',
        at: 'timestamp[ms]',
        digits: 'string',
        text: 'string',
      });
      const code = `import openpyxl
_, *theirs = openpyxl.load_workbook(file).active.values
day = lambda value: datetime.datetime(value.year, value.month, value.day) if type(value) is datetime.date else value
ours = [[day(value) for value in row.values()] for row in ds.to_table().to_pylist()]
return [len(ours), ours == [[day(value) for value in row] for row in theirs]]`;
      expect(await withPylance(path, code, { file })).toEqual([2, true]);
    },
  );

  test('reads a file, bytes, a stream, an archive, an S3 object and splits', async () => {
    const file = await workbook('[["id", "s"]] + [[n, f"{n}" * 60 + "x"] for n in range(10_000)]');
    const [bytes, url] = [readFileSync(file), freshUrl()];
    await s3Store(url, s3).put('book.xlsx', bytes);
    const [split] = await from.file(file).split({ count: 3 });
    const sources = [file, bytes, createReadStream(file), gzipSync(bytes), url].map((input) =>
      from.file(input, { s3 }),
    );
    for (const source of [...sources, await scanPart(split)])
      expect(await imported(source)).toHaveRows(
        range(10_000, (n) => ({ id: BigInt(n), s: `${String(n).repeat(60)}x` })),
      );
  });

  test('follows number formats: early dates, times of day, durations and codes with leading zeros', async () => {
    const file = await workbook(
      '[["day", "time", "span", "zip", "share"], [date(1900, 2, 28), time(13, 45), timedelta(hours=36), 501, 0.25], [date(1850, 1, 1), time(0, 0), None, 10001, 1]]',
      'for row in "23": sheet["D" + row].number_format, sheet["E" + row].number_format = "00000", "0%"',
    );
    expect(await imported(from.xlsx(file))).toEqual([
      { day: new Date('1900-02-28'), time: '13:45:00', span: '36:00:00', zip: '00501', share: 0.25 },
      { day: new Date('1850-01-01'), time: '00:00:00', span: null, zip: '10001', share: 1 },
    ]);
    const path = await written(from.xlsx(file), { types: { time: t.time('s'), zip: t.int32() } });
    expect(
      await withPylance(
        path,
        'return [str(v) for v in ds.to_table(["time", "zip"]).to_pylist()[0].values()]',
      ),
    ).toEqual(['13:45:00', '501']);
  });

  test('reads the text among numbers as CSV would, and never takes a number cell for thousands', async () => {
    const file = await workbook(
      '[["a", "b", "c", "d"], [1.234, 1, 1, 1], ["2,5", "n/a", "#N/A", "#DIV/0!"], [3, "3", 3, 3]]',
    );
    expect(await rowsOf(file)).toEqual([
      { a: 1.234, b: 1, c: 1, d: '1' },
      { a: 2.5, b: null, c: null, d: '#DIV/0!' },
      { a: 3, b: 3, c: 3, d: '3' },
    ]);
    expect((await rowsOf(file, { decimalMark: ',' }))[0].a).toBe(1.234);
    expect((await from.xlsx(file).inspect()).notes).toEqual([
      expect.stringMatching(/line 3: "#DIV\/0!" makes column "d"/),
    ]);
  });

  test('keeps a column of digits that are stored as text, and reads one of dates', async () => {
    const file = await workbook('[["code", "day"], ["1.10", "31/01/2026"], ["7", "01/02/2026"]]');
    expect(await imported(from.xlsx(file))).toEqual([
      { code: '1.10', day: new Date('2026-01-31') },
      { code: '7', day: new Date('2026-02-01') },
    ]);
    expect((await from.xlsx(file).inspect()).notes).toEqual([
      expect.stringMatching(/"code".*stored as text/),
    ]);
    expect((await imported(from.xlsx(file), { types: { code: t.float64() } }))[0].code).toBe(1.1);
  });

  test('gives a bad row the number that the sheet shows', async () => {
    const file = await workbook(
      '[["n", "at"], ["1", None], [], ["two\\nlines", None], [4, 45000], [5, 45000.5], [6]]',
    );
    const types = { n: t.int8(), at: t.nullable(t.timestamp('us', null)) };
    expect(await sifted(from.xlsx(file, { header: true }), { types })).toEqual({
      rows: [
        { n: 1, at: null },
        { n: 6, at: null },
      ],
      bad: [
        [4, '["two\\nlines"]'],
        [5, '[4,45000]'],
        [6, '[5,45000.5]'],
      ],
    });
  });

  test('a late value changes the type of its whole column', async () => {
    const rows = await rowsOf(
      await workbook('[["n", "s"]] + [[n, "x" * 300] for n in range(9000)] + [["late", "x"]]'),
    );
    expect([rows.length, rows[0].n, rows.at(-1).n]).toEqual([9001, '0', 'late']);
  });

  test.each([
    ['titles', `[["Sales"], ["in euros"], []] + ${SMALL}`, 3],
    ['a margin', `[[]] + [[None] + row for row in ${SMALL}]`, 1],
    ['a title in the margin', `[["Sales"], []] + [[None] + row for row in ${SMALL}]`, 2],
    ['empty rows and columns', '[["id", None, " name "], [1, None, "a"], [], [2, None, "b"]]', 0],
  ])('finds the table beside %s', async (_, rows, skipRows) => {
    const file = await workbook(rows, 'sheet["H40"].number_format = "0.00"');
    expect(await rowsOf(file)).toEqual(small);
    const { files } = await from.xlsx(file).inspect();
    expect(files).toEqual([{ file, format: 'xlsx', sheet: 'Sheet', header: true, skipRows }]);
    expect(await rowsOf(file, { skipRows })).toEqual(small);
  });

  test('tells a header from data, and takes names', async () => {
    const bare = await workbook('[[None, 1, "a"], [None, 2, "b"]]');
    expect(await rowsOf(bare)).toEqual(small.map(({ id, name }) => ({ column1: id, column2: name })));
    expect(await rowsOf(bare, { header: ['id', 'name'] })).toEqual(small);
    expect(await rowsOf(bare, { header: ['none', 'id', 'name'] })).toEqual(
      small.map((row) => ({ none: null, ...row })),
    );
    await expect(rowsOf(bare, { header: ['id'] })).toFailWith('INVALID_VALUE', /beyond/, {
      option: 'header',
    });
    expect(await rowsOf(await workbook('[["1", "2"], [3, 4], [5, 6]]'))).toEqual([
      { 1: 3, 2: 4 },
      { 1: 5, 2: 6 },
    ]);
    const { fields } = await from.xlsx(await workbook('[["id", "name"]]')).schema();
    expect(fields.map(({ name }) => name)).toEqual(['id', 'name']);
  });

  test('gives a merged cell to each row that it spans', async () => {
    const file = await workbook(
      '[["region", "n"], ["north", 1], [None, 2], [None, 3], ["south", 4], [None, 5]]',
      'sheet.merge_cells("A2:A3"); sheet.merge_cells("A5:A9")',
    );
    expect((await rowsOf(file)).map(({ region }) => region)).toEqual([
      'north',
      'north',
      null,
      'south',
      'south',
    ]);
  });

  test('takes the results of formulas, and refuses formulas that have none', async () => {
    const formula = (result) =>
      byXlsxWriter(`sheet.write_column(0, 0, ["n", 1])\nsheet.write_formula("A3", "=A2+1"${result})`);
    expect(await rowsOf(await formula(', None, 2'))).toEqual([{ n: 1 }, { n: 2 }]);
    for (const file of [await formula(''), await workbook('[["n"], [1], ["=A2+1"]]')])
      await expect(rowsOf(file)).toFailWith('INVALID_VALUE', /cell A3 has never been calculated/, {
        line: 3,
      });
    const calculated = await patched(
      await formula(''),
      'xl/workbook.xml',
      'xml.replace(b\'fullCalcOnLoad="1"\', b"")',
    );
    expect(await rowsOf(calculated)).toEqual([{ n: 1 }, { n: 0 }]);
  });

  test('asks which sheet to read if several may hold a table', async () => {
    const file = await workbook(
      SMALL,
      'for row in [["id"], [3]]: book["Feb"].append(row) if "Feb" in book else book.create_sheet("Feb").append(row)',
    );
    await expect(rowsOf(file)).toFailWith('INVALID_VALUE', '"Sheet" or "Feb"', { option: 'sheet' });
    expect(await rowsOf(file, { sheet: 'feb' })).toEqual([{ id: 3 }]);
    await expect(rowsOf(file, { sheet: 'Mar' })).toFailWith('NOT_FOUND', /no sheet "Mar".*"Feb"/);
  });

  test('passes over empty sheets, hidden ones and later remarks, and names those with values', async () => {
    const file = await workbook(
      SMALL,
      `book.create_sheet("Empty", 0)
book.create_sheet("Read me").append(["Exported on Monday"])
lists = book.create_sheet("Lists")
lists.append([1, 2]); lists.sheet_state = "hidden"`,
    );
    expect(await rowsOf(file)).toEqual(small);
    expect((await from.xlsx(file).inspect()).notes).toEqual([
      `${file}: read the sheet "Sheet", and not "Read me" or "Lists".`,
    ]);
  });

  test("reads a folder of workbooks, without Excel's lock file", async () => {
    const bytes = readFileSync(await workbook(SMALL));
    const folder = folderOf({ 'a.xlsx': bytes, 'b.xlsm': bytes, '~$a.xlsx': 'locked' });
    expect(await rowsOf(folder)).toEqual([...small, ...small]);
  });

  test('refuses a workbook that is cut short or has a changed digit', async () => {
    const bytes = readFileSync(
      await patched(await workbook('[["n"], [12345]]'), 'sheet1', 'xml', 'ZIP_STORED'),
    );
    expect(await rowsOf(bytes)).toEqual([{ n: 12345 }]);
    const changed = Buffer.from(bytes.toString('latin1').replace('12345', '12346'), 'latin1');
    for (const damaged of [changed, bytes.subarray(0, -30), bytes.subarray(0, 200)])
      await expect(imported(from.xlsx(damaged))).toFailWith('INVALID_VALUE', /cut short/);
  });

  test('refuses a workbook that has lost its styles, whose dates would be numbers', async () => {
    const bytes = readFileSync(await workbook('[["day"], [date(2026, 1, 31)]]'), 'latin1');
    const renamed = Buffer.from(bytes.replaceAll('xl/styles.xml', 'xl/stylez.xml'), 'latin1');
    await expect(imported(from.xlsx(renamed))).toFailWith('INVALID_VALUE', /styles are missing/);
  });

  test('refuses a small workbook that unpacks past a limit', async () => {
    const padded = await patched(await workbook(SMALL), 'sheet1', 'xml + b" " * 400_000_000');
    const repeating = await byXlsxWriter(
      'text = "x" * 32_000\nfor row in range(20): sheet.write_row(row, 0, [text] * 1000)',
    );
    for (const file of [padded, repeating])
      await expect(imported(from.xlsx(file))).toFailWith('LIMIT_EXCEEDED', /200 times its size/, { file });
  });

  test('names what only looks like a workbook', async () => {
    const zipOf = async (name, extension) => {
      const file = freshPath(extension);
      await py('import zipfile\nwith zipfile.ZipFile(file, "w") as out: out.writestr(name, "a")', {
        file,
        name,
      });
      return file;
    };
    for (const [file, message] of [
      [await zipOf('a.csv', 'zip'), /zip archive/],
      [await zipOf('a.csv', 'xlsx'), /zip archive/],
      [await zipOf('xl/workbook.bin', 'xlsb'), /\.xlsb/],
      [fileOf(Buffer.from('d0cf11e0a1b11ae1', 'hex'), 'xls'), /\.xls .*password/],
    ])
      await expect(imported(from.file(file))).toFailWith('UNSUPPORTED', message);
    const disguised = fileOf('id,name\n1,a\n2,b\n', 'xlsx');
    await expect(rowsOf(disguised)).toFailWith('INVALID_VALUE', /no workbook/, { option: 'format' });
    expect(await rowsOf(disguised, { format: 'csv' })).toEqual(small);
    await expect(imported(from.csv(await workbook(SMALL)))).toFailWith('INVALID_VALUE', /from\.xlsx/);
  });
});

describe('an export', () => {
  /** The type and the printed value of each cell that openpyxl reads, row by row. */
  const cellsOf = (file) =>
    py(
      'import openpyxl\nreturn [[f"{cell.data_type} {cell.value}" for cell in row] for row in openpyxl.load_workbook(file).active]',
      { file },
    );

  test('has typed cells where they are exact, and never a formula', async () => {
    const types = { day: t.date(), price: t.decimal(20, 2), at: t.timestamp('us', 'UTC') };
    const rows = [
      {
        '=s': '=1+1',
        n: 123n,
        x: 0.1 + 0.2,
        ok: true,
        day: '2026-01-31',
        at: '2026-01-31T13:45:01.250Z',
        price: '19.90',
        tags: ['a'],
      },
      {
        '=s': '007',
        n: 2n ** 62n,
        x: NaN,
        ok: null,
        day: '1850-01-01',
        at: '2026-01-31T13:45:01.000001Z',
        price: '123456789012345678.90',
        tags: null,
      },
    ];
    const file = freshPath('xlsx');
    await (await scanOf(rows, { types })).toFile(file);
    const [names, ...cells] = await cellsOf(file);
    expect(cells.map((row) => Object.fromEntries(row.map((cell, index) => [names[index], cell])))).toEqual([
      {
        's =s': 's =1+1',
        's n': 'n 123',
        's x': 'n 0.30000000000000004',
        's ok': 'b True',
        's day': 'd 2026-01-31 00:00:00',
        's at': 'd 2026-01-31 13:45:01.250000',
        's price': 'n 19.9',
        's tags': 's ["a"]',
      },
      {
        's =s': 's 007',
        's n': 's 4611686018427387904',
        's x': 's NaN',
        's ok': 'n None',
        's day': 's 1850-01-01',
        's at': 's 2026-01-31T13:45:01.000001Z',
        's price': 's 123456789012345678.90',
        's tags': 'n None',
      },
    ]);
  });

  test('gives the usual types and any text back without a schema', async () => {
    const texts = [
      '',
      ' a\r\n',
      '\0\x1b',
      '_x0041_',
      '_x005F_x0041_',
      '<r>a</r>',
      '\\N',
      '#N/A',
      "'q",
      '\uffff😀',
      '\u00a0',
    ];
    const rows = [
      ...texts.map((s, n) => ({
        n: 2n ** BigInt(n * 6),
        x: n + 0.5,
        ok: true,
        s,
        digits: '7',
        at: new Date(n),
      })),
      { n: null, x: null, ok: null, s: null, digits: null, at: null },
    ];
    const file = freshPath('xlsx');
    await (await scanOf(rows)).toFile(file);
    expect(await imported(from.file(file))).toEqual(rows);
  });

  test('gives random rows back with their schema', async () => {
    const property = fc.asyncProperty(
      schemas('2.2'),
      fc.constantFrom(1, 65),
      fc.nat(),
      async (schema, count, seed) => {
        const [rows, file] = [sampleRows(schema, count, randomFrom(seed)), freshPath('xlsx')];
        const scan = await scanOf(
          rows.map(({ input }) => input),
          { schema },
        );
        const failure = await scan.toFile(file).then(
          () => undefined,
          (error) => error,
        );
        fc.pre(failure?.code !== 'LIMIT_EXCEEDED');
        expect(failure).toBeUndefined();
        expect(await imported(from.file(file), { schema })).toHaveRows(rows.map(({ read }) => read));
      },
    );
    await fc.assert(property, search(60, 5));
  });

  test('takes a name for its sheet, can leave out the header, and rolls by rows', async () => {
    const [scan, folder] = [await scanOf(range(5, (id) => ({ id: BigInt(id) }))), freshPath('out')];
    const { files } = await scan.toFile(folder, {
      format: 'xlsx',
      sheet: 'Q1 & Q2',
      header: false,
      maxRowsPerFile: 3,
    });
    expect(await Promise.all(files.map(cellsOf))).toEqual([
      [['n 0'], ['n 1'], ['n 2']],
      [['n 3'], ['n 4']],
    ]);
    expect(await imported(from.xlsx(folder, { sheet: 'Q1 & Q2' }))).toHaveLength(5);
    await expect(scan.toFile(freshPath('xlsx'), { sheet: 'a/b' })).toFailWith(
      'INVALID_ARGUMENT',
      /cannot name a sheet/,
    );
  });

  test('stops when its destination fails while the workbook is packed', async () => {
    const scan = await scanOf(range(3000, () => ({ s: randomBytes(2000).toString('hex') })));
    const failure = new Error('mine');
    const stream = new Writable({ write: (_, __, done) => done(failure) });
    await expect(scan.toFile(stream, { format: 'xlsx' })).rejects.toBe(failure);
  });

  test("is refused past a sheet's limits, and leaves no file", async () => {
    const file = freshPath('xlsx');
    const tall = await scanOf(from.columns({ n: new Int8Array(2 ** 20) }));
    await expect(tall.toFile(file)).toFailWith('LIMIT_EXCEEDED', /1,048,576 rows/, {
      option: 'maxRowsPerFile',
    });
    // A spreadsheet counts an emoji as two characters.
    for (const s of ['x'.repeat(32_768), '😀'.repeat(16_384)])
      await expect((await scanOf([{ s }])).toFile(file)).toFailWith('LIMIT_EXCEEDED', /32,767/, {
        path: ['s'],
      });
    expect(existsSync(file)).toBe(false);
    expect(await tall.toFile(file, { header: false })).toMatchObject({ rowsWritten: 2 ** 20 });
  });
});

test('a sheet takes timeZone, and a code that is text beside the same number is asked about', async () => {
  const times = await workbook('[["at"], [at(2026, 7, 5, 10, 30)]]');
  expect(await imported(from.xlsx(times, { timeZone: 'Europe/Berlin' }))).toEqual([
    { at: new Date('2026-07-05T08:30Z') },
  ]);
  const codes = await workbook('[["code"], [714.3], [401.9], ["714.30"]]');
  await expect(imported(from.xlsx(codes))).toFailWith('INVALID_VALUE', /two codes/, { line: 4 });
});
