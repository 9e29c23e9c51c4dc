import { readFileSync } from 'node:fs';
import { from, t, write } from 'lancewright';
import { freshPath, range, readRows, roundTrip, written } from '../support/datasets';
import { endless, fileOf, imported, inPieces, sifted, vegaFile } from '../support/files';
import { agreedRows, pylanceRows, pylanceTypes } from '../support/pylance';

const json = (text, options?) => from.json(Buffer.from(text), options);
const ndjson = (text, options?) => from.ndjson(Buffer.from(text), options);
const values = async (texts, options?) =>
  (await imported(ndjson(texts.map((text) => `{"v":${text}}\n`).join('')), options)).map(({ v }) => v);

test.each([
  [
    ['1', '1234567890123456789', 'null'],
    [1n, 1234567890123456789n, null],
  ],
  [
    ['1', '2.5', '1E2', '-0', 'NaN', '-Infinity'],
    [1, 2.5, 100, -0, NaN, -Infinity],
  ],
  [
    ['1.50', '"a"', 'true'],
    ['1.50', 'a', 'true'],
  ],
  [
    ['"1"', '"NA"', '""', '"01/02/2026"'],
    ['1', 'NA', '', '01/02/2026'],
  ],
  [
    ['12345678901234567890123', '1'],
    ['12345678901234567890123', '1'],
  ],
  [['"2026-01-31"'], [new Date('2026-01-31')]],
  [['"2026-01-31T10:00:00+01:00"'], [new Date('2026-01-31T09:00Z')]],
  [[String.raw`"\u00e9\ud83d\ude00\"\\\/\b\n\u0000"`], ['é😀"\\/\b\n\0']],
  [
    ['[]', '[1, null]', '[2.5]'],
    [[], [1, null], [2.5]],
  ],
  [
    ['{}', 'null', '{"a":{"b":[{"c":true}]}}', '{"d":"x"}'],
    [{ a: null, d: null }, null, { a: { b: [{ c: true }] }, d: null }, { a: null, d: 'x' }],
  ],
  [
    ['{"a":1}', '[2]', '"x\\n"', '3', 'null'],
    [{ a: 1 }, [2], 'x\n', 3, null],
  ],
  [['[1, [2]]'], [[1, [2]]]],
  [
    ['{}', 'null'],
    [{}, null],
  ],
])('%j', async (texts, expected) => {
  expect(await values(texts)).toEqual(expected);
});

describe('layouts', () => {
  const rows = [
    { id: 1, s: 'a]}"{' },
    { id: 2, s: 'b' },
  ];
  const lines = rows.map((row) => JSON.stringify(row));
  const expected = rows.map((row) => ({ ...row, id: BigInt(row.id) }));

  test.each([
    ['lines', `${lines.join('\r\n\r\n')}\r\n`],
    ['an array', JSON.stringify(rows)],
    ['an indented array', `\ufeff${JSON.stringify(rows, null, 2)}\n`],
    ['UTF-16', Buffer.from(`\ufeff${JSON.stringify(rows)}`, 'utf16le')],
    ['indented objects in a row', rows.map((row) => JSON.stringify(row, null, 2)).join('\n')],
    ['an array to a line', lines.map((line) => `[${line}]\n`).join('')],
    ['objects with nothing between them', lines.join('')],
  ])('%s, by any reader', async (_, text) => {
    for (const source of [json(text), ndjson(text), from.file(inPieces(text, 3))])
      expect(await imported(source)).toEqual(expected);
  });

  test('an array inside an object is found where that is certain', async () => {
    expect(await imported(json(JSON.stringify({ data: rows })))).toEqual(expected);
    expect(await imported(json(JSON.stringify({ features: rows, type: 'FeatureCollection' })))).toEqual(
      expected,
    );
    expect(await imported(json('{"id": 1, "tags": ["a"]}'))).toEqual([{ id: 1n, tags: ['a'] }]);

    expect(
      await imported(from.json(['{"d":[{"a":1}]}', '{"d": []}'].map((text) => Buffer.from(text)))),
    ).toEqual([{ a: 1n }]);

    const page = JSON.stringify({ count: 2, data: rows });
    await expect(imported(json(page))).toFailWith('INVALID_VALUE', /at: 'data'/, { option: 'at' });
    expect(await imported(json(page, { at: 'data' }))).toEqual(expected);
    expect(await imported(json(page, { at: '' }))).toEqual([{ count: 2n, data: expected }]);
    expect(await imported(ndjson(page))).toEqual([{ count: 2n, data: expected }]);
  });

  test('at follows dots, and must lead to an array', async () => {
    const text = JSON.stringify({ items: [{}], 'a.b': { meta: { items: 1 }, items: rows, z: [] }, last: 1 });
    expect(await imported(json(text, { at: 'a.b.items' }))).toEqual(expected);
    await expect(imported(json(text, { at: 'last' }))).toFailWith('INVALID_VALUE', /no array at "last"/);
  });

  test('an array is streamed', async () => {
    const stop = new AbortController();
    const onProgress = ({ rows: count }) => count > 0 && stop.abort('enough');
    const source = from.json(endless('{"data":[', '{"id":123456789,"s":"some text"},'));
    await expect(imported(source, { onProgress, signal: stop.signal })).rejects.toBe('enough');
  });

  test('a file cut anywhere is an error', async () => {
    const text = JSON.stringify({ data: rows });
    for (let length = 0; length < text.length; length++)
      await expect(sifted(json(text.slice(0, length)))).toFailWith('INVALID_VALUE');
  });
});

test('late keys and late types are kept, from a stream too', async () => {
  const early =
    '{"id":1,"tags":[],"geo":{"x":1},"later":null,"text":"some more bytes to pass the sample"}\n'.repeat(
      200_000,
    );
  const last = '{"id":2,"tags":[{"k":"v"}],"geo":{"y":"b"},"later":true,"a.b":1}';
  for (const source of [ndjson(early + last), from.ndjson(inPieces(early + last, 1 << 20))]) {
    const rows = await readRows(await written(source));
    expect([rows[0], rows[200_000]]).toMatchObject([
      { id: 1n, tags: [], geo: { x: 1n, y: null }, later: null, a_b: null },
      { id: 2n, tags: [{ k: 'v' }], geo: { x: null, y: 'b' }, later: true, a_b: 1n },
    ]);
  }
  expect((await imported(ndjson(`${early}{"geo":"here"}`)))[0].geo).toEqual({ x: 1 });
});

test('fixed types take what rows would', async () => {
  const types = { v: t.struct({ m: t.map(t.int32(), t.decimal(5, 1)), e: t.nullable(t.vector(2)) }) };
  expect(await values(['{"m":{"7":"1.5","8":2},"e":[1,2]}'], { types })).toEqual([
    {
      m: new Map([
        [7, '1.5'],
        [8, '2.0'],
      ]),
      e: Float32Array.of(1, 2),
    },
  ]);
  await expect(values(['{"m":{},"e":[1,"2"]}'], { types })).toFailWith(
    'INVALID_VALUE',
    /"2" is not a number, but a JSON string/,
    { line: 1, path: ['v', 'e', 1], value: '2' },
  );
  await expect(values(['{"m":{}}', '{}'], { types })).toFailWith('INVALID_VALUE', /required/, {
    line: 2,
    path: ['v', 'm'],
  });
});

test('bad records are skipped with their text, and add nothing', async () => {
  const records = [
    '{"a":1}',
    '{"a":2,}',
    '[3]',
    '{"a":4,"a":5}',
    String.raw`{"b":"\ud800"}`,
    '{"a":01}',
    `{"c":${'['.repeat(300)}${']'.repeat(300)}}`,
    '{"a":6}',
  ];
  const expected = {
    rows: [{ a: 1n }, { a: 6n }],
    bad: records.slice(1, -1).map((text, index) => [index + 2, text]),
  };
  expect(await sifted(ndjson(records.join('\n')))).toEqual(expected);
  expect(await sifted(json(`[${records.join(',\n')}]`))).toEqual(expected);
  expect(await sifted(ndjson('{"a":\n{"a":1}\n'))).toEqual({ rows: [{ a: 1n }], bad: [[1, '{"a":']] });
});

test('input past a limit is refused', async () => {
  await expect(imported(from.json(endless('[{"a":', '[')))).toFailWith('LIMIT_EXCEEDED', /64 MiB/);
  await expect(values([`${'['.repeat(300)}${']'.repeat(300)}`])).toFailWith('LIMIT_EXCEEDED', /200 levels/, {
    line: 1,
  });
  await expect(values([`${'['.repeat(100)}${']'.repeat(100)}`])).toFailWith('LIMIT_EXCEEDED', /60 levels/);
  const keyed = range(20_000, (id) => `{"k${id}":1}`);
  await expect(values(keyed)).toFailWith('LIMIT_EXCEEDED', /t\.map/);
  expect(await values(keyed, { types: { v: t.map(t.string(), t.int8()) } })).toHaveLength(20_000);
  await expect(values([`[${keyed.slice(0, 5000)}${',{}'.repeat(200_000)}]`])).toFailWith(
    'LIMIT_EXCEEDED',
    /500 MB/,
  );
});

test('movies.json keeps titles that are numbers', async () => {
  const file = vegaFile('movies.json');
  const path = await written(from.file(file));
  const movies = JSON.parse(readFileSync(file, 'utf8'));
  expect(await pylanceRows(path)).toEqual(
    movies.map((movie) => ({ ...movie, Title: movie.Title?.toString() ?? null })),
  );
  expect(await pylanceTypes(path)).toMatchObject({
    Title: 'string',
    'US Gross': 'int64',
    'IMDB Rating': 'double',
  });
});

test('earthquakes.json gives its features, and can be appended again', async () => {
  const file = vegaFile('earthquakes.json');
  const path = await written(from.file(file));
  await write(path, from.json(file, { at: 'features' }));
  const { features } = JSON.parse(readFileSync(file, 'utf8'));
  expect(await pylanceRows(path)).toEqual([...features, ...features]);
});

test('a JSON string is an integer if it is plain digits, and a decimal unless its comma is in doubt', async () => {
  const read = (text, type) => roundTrip(ndjson(`{"v":"${text}"}`), { types: { v: type } });
  expect(await read('-9007199254740993', t.int64())).toEqual([{ v: -9007199254740993n }]);
  await expect(read('007', t.int64())).toFailWith('INVALID_VALUE', 'a JSON string');
  await expect(read('1,234', t.decimal(9, 3))).toFailWith('INVALID_VALUE', 'without a comma');
  expect(await read('1.234', t.decimal(9, 3))).toEqual([{ v: '1.234' }]);
});

test('a forbidden name that has been told apart from its twin does not land in the twin later', async () => {
  const both = () => from.ndjson(fileOf('{"a.b":"dot","a_b":"plain"}', 'ndjson'));
  const path = await written(both());
  for (const alone of [
    from.ndjson(fileOf('{"a.b":"dot"}', 'ndjson')),
    from.csv(fileOf('a.b\ndot\n'), { header: true }),
  ])
    await expect(write(path, alone)).toFailWith('SCHEMA_MISMATCH', /"a_b" or for "a_b_2"/);
  await write(path, both());
  expect(await readRows(path)).toEqual(range(2, () => ({ a_b_2: 'dot', a_b: 'plain' })));
});

test('objects with a few of many keys keep their values, also nested and beside bad records', async () => {
  const rows = range(3000, (id) => ({
    id,
    [`k${id % 310}`]: id % 2 ? `v${id}` : [id],
    attrs: id % 5 ? { [`a${id % 400}`]: id } : null,
  }));
  const lines = rows.flatMap((row) => [
    JSON.stringify(row),
    ...(row.id % 700 ? [] : ['{"k1":"x","k1":"y"}']),
  ]);
  const [path, onDetect] = [freshPath(), jest.fn()];
  expect(
    (await write(path, from.ndjson(fileOf(lines.join('\n'), 'ndjson'), { onDetect }), { maxBadRows: 9 }))
      .rowsRejected,
  ).toBe(5);
  const present = (_, value) => value ?? undefined;
  expect(JSON.parse(JSON.stringify(await agreedRows(path), present))).toEqual(
    JSON.parse(JSON.stringify(rows, present)),
  );
  expect(onDetect.mock.calls[0][0].notes.filter((note) => note.includes('t.map'))).toHaveLength(2);
});

test('an object that is spelt almost like the ones before it is read for what it is', async () => {
  const usual = range(5, (id) => `{"id":${id}, "a rather long key name":"x"}`);
  const unusual = [
    '{"id":5, "a rather long key name":"\\u0041\\""}',
    '{"id":6, "a rather long key name":null} ',
    '{"id":7, "a rather long key nam2":"y"}',
    '{"id":8, "a rather long key name":"x","more":1}',
  ];
  const bad = [
    '{"id":09, "a rather long key name":"x"}',
    '{"id":9, "a rather long key name":"x"}}',
    '{"id":9, "a rather long key name":"x',
  ];
  const text = [...unusual, ...bad].flatMap((line) => [...usual, line]).join('\r\n');
  const blank = { id: null, 'a rather long key name': null, 'a rather long key nam2': null, more: null };
  const expected = [...unusual.flatMap((line) => [...usual, line]), ...bad.flatMap(() => usual)];
  expect(await agreedRows(await written(ndjson(text), { maxBadRows: 3 }))).toEqual(
    expected.map((line) => ({ ...blank, ...JSON.parse(line) })),
  );
});
