import { t } from 'lancewright';
import { asJson, lancewright, onTerminal } from '../support/command';
import { freshPath, range, schemaAt, written } from '../support/datasets';
import { fileOf } from '../support/files';
import { py } from '../support/pylance';
import { lake } from '../support/sql';

/** The cells of each line of a table, without those of its head. */
const cellsOf = (shown: string) =>
  shown
    .split('\n')
    .filter((line) => line.startsWith('│'))
    .slice(1)
    .map((line) =>
      line
        .split('│')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );

test('info and DESCRIBE spell types alike, and --add takes them', async () => {
  const { nullable } = t;
  const types = [
    t.null(),
    t.bool(),
    t.uint8(),
    t.int64(),
    t.float16(),
    t.decimal(40, 2),
    t.string(),
    t.json(),
    t.binary(),
    t.blob(),
    t.fixedBinary(16),
    t.date(),
    t.time('us'),
    t.duration('s'),
    t.vector(3, t.int8()),
    ...[null, 'UTC', '+05:30', 'America/Port-au-Prince'].map((zone) => t.timestamp('us', zone)),
    t.map(t.string(), nullable(t.list(nullable(t.float32())))),
    t.list(nullable(t.struct({ 'a=b, "c": (d)': nullable(t.struct({ größe: nullable(t.int8()) })) }))),
  ];
  const schema = t.schema({
    id: t.int8(),
    ...Object.fromEntries(types.map((type, n) => [`c${n}`, nullable(type)])),
  });
  const { pathOf, rows } = await lake({ t: { source: [], options: { schema } } });
  const columns = cellsOf((await lancewright('info', pathOf('t'))).stdout).filter(([name]) =>
    /^\w+$/.test(name),
  );
  expect((await rows('DESCRIBE t')).map(Object.values)).toEqual(
    columns.map(([name, type, isNullable]) => [name, type, isNullable.toUpperCase()]),
  );

  const path = await written([], { schema: t.schema({ id: t.int8() }) });
  await lancewright(
    'alter',
    path,
    ...columns.slice(1).flatMap(([name, type]) => ['--add', `${name}=${type}`]),
  );
  expect(await schemaAt(path)).toEqual(schema);
});

test('--type takes a struct', async () => {
  const [file, path] = [fileOf('{"at":{"2":1,"1":"a"}}\n', 'ndjson'), freshPath()];
  await lancewright('import', file, path, '--type', 'at=struct("2": int8, "1": string)');
  expect((await asJson('info', path)).schema.fields[0].type.fields).toEqual([
    { name: '2', type: t.nullable(t.int8()) },
    { name: '1', type: t.nullable(t.string()) },
  ]);
});

describe.each([20, 45, 80])('on a terminal of %i columns', (width) => {
  /** Python's Unicode tables say how wide each line is. */
  async function expectToFit(shown: string) {
    const tables = shown.match(/┌[^┘]*┘/g).map((table) => table.split('\r\n'));
    const widths = await py(
      `from unicodedata import combining, east_asian_width
return [list({sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in line) for line in table}) for table in tables]`,
      { tables },
    );
    expect(widths.filter((own) => own.length > 1 || own[0] > width)).toEqual([]);
  }

  test('head cuts long cells, and continues columns in further tables', async () => {
    const many = Object.fromEntries(range(12, (n) => [`column${n}`, n]));
    const row = {
      名前: '東京都'.repeat(40),
      faces: '😀🥲'.repeat(30),
      accents: 'e\u0301'.repeat(9),
      long: 'x'.repeat(1e6),
      ...many,
    };
    const shown = await onTerminal(width, 'head', await written([row]));
    await expectToFit(shown);
    for (const name of Object.keys(row)) expect(shown).toContain(name);
    expect(shown).toMatch(/x…/);
  });

  test('info and versions wrap long cells, and lose nothing', async () => {
    const path = await written([{ ['語'.repeat(60)]: { a: 1, b: 'c' } }], {
      message: 'Ω message '.repeat(30),
    });
    const [info, versions] = [
      await onTerminal(width, 'info', path),
      await onTerminal(width, 'versions', path),
    ];
    await expectToFit(info + versions);
    expect([info.match(/語/g).length, versions.match(/Ω/g).length]).toEqual([180, 30]);
  });
});
