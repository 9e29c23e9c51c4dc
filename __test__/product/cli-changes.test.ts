import { join } from 'node:path';
import { openDataset, t, write } from 'lancewright';
import { COMMAND, asJson, lancewright, run } from '../support/command';
import { byId, filesIn, freshPath, ids, readRows, schemaAt, written } from '../support/datasets';
import { fileOf, folderOf } from '../support/files';
import { pylanceRows, pylanceTypes, withPylance } from '../support/pylance';
import { config, freshUrl } from '../support/s3';

const refusal = (status, message) => ({ status, stderr: expect.stringMatching(message) });

test('tags a version, reads and restores it by its tag or number, and removes the tag', async () => {
  const path = await written(ids(1));
  await write(path, ids(1, 1));
  expect((await lancewright('tag', path, 'first', '--version', '1')).stderr).toBe(
    'Tagged as first: version 1.\n',
  );
  expect(await withPylance(path, 'return ds.tags.get_version("first")')).toBe(1);
  expect(await lancewright('tag', path, 'first')).toMatchObject(
    refusal(1, /remove it with "lancewright untag"/),
  );
  expect(await asJson('head', path, '--tag', 'first')).toEqual(ids(1));

  expect((await lancewright('restore', path, '--tag', 'first')).stderr).toBe(
    'Restored version 1: version 3.\n',
  );
  expect(await pylanceRows(path)).toEqual(ids(1));
  expect(await asJson('restore', path, '2')).toMatchObject({ version: 4 });
  expect(await pylanceRows(path)).toEqual(ids(2));
  expect(await lancewright('restore', path)).toMatchObject(refusal(2, /either the number/));
  expect(await asJson('restore', path, '9')).toMatchObject({ error: { code: 'NOT_FOUND' } });

  expect(await asJson('untag', path, 'first')).toEqual({ tag: 'first' });
  expect(await asJson('untag', path, 'first')).toMatchObject({ error: { code: 'NOT_FOUND' } });
});

describe('alter', () => {
  test('casts, renames, adds and drops columns and fields, and sets metadata', async () => {
    const path = await written([{ id: 1, old: 'x', address: { zip: '75001' } }]);
    for (const args of [
      ['id', '--type', 'int16', '--name', 'key', '--no-nullable'],
      ['address.zip', '--type', 'int32'],
      ['--add', 'tags=list(string)', '--add', 'address.city=string'],
      ['--drop', 'old'],
      ['--set', 'owner=a=b', '--set', 'stale=1'],
      ['--unset', 'stale'],
    ])
      expect(await lancewright('alter', path, ...args)).toMatchObject({ status: 0 });
    expect(await pylanceRows(path)).toEqual([{ key: 1, address: { zip: 75001, city: null }, tags: null }]);
    expect(await pylanceTypes(path)).toMatchObject({ key: 'int16', tags: 'list<item: string>' });
    expect((await schemaAt(path)).fields[0].type).toEqual(t.int16());
    const { version, metadata } = await asJson('info', path);
    expect([version, metadata]).toEqual([7, { owner: 'a=b' }]);
  });

  test.each([
    [[], 2, /one kind of change/],
    [['id'], 2, /go with a column/],
    [['--type', 'int8'], 2, /go with a column/],
    [['--add', 'a=int8', '--drop', 'id'], 2, /one kind of change/],
    [['--add', 'a=struct'], 2, /lists its fields/],
    [['--drop', 'di'], 2, /no column "di"/],
    [['id', '--type', 'int8'], 1, /300 does not survive a cast to int8/],
  ])('%j is refused', async (args, status, message) => {
    const path = await written([{ id: 300 }]);
    expect(await lancewright('alter', path, ...args)).toMatchObject(refusal(status, message));
    expect((await openDataset(path)).version).toBe(1);
  });

  test('is what advice names', async () => {
    const path = await written([{ id: 1, v: [1] }], {
      schema: t.schema({ id: t.int8(), v: t.list(t.int8()) }),
    });
    expect((await lancewright('import', fileOf('id,v\n300,[1]\n'), path)).stderr).toMatch(
      'with "lancewright alter"',
    );
    expect((await lancewright('index', 'create', path, 'v', '--kind', 'vector')).stderr).toMatch(
      `with "lancewright alter DATASET v --type 'vector(`,
    );
  });
});

describe('import merges', () => {
  const users = async () => {
    const path = freshPath();
    await lancewright('import', fileOf('id,lsn,name\n1,5,a\n2,5,b\n3,5,c\n'), path, '--key', 'id');
    return path;
  };
  const names = async (path) => byId(await pylanceRows(path)).map(({ name }) => name);

  test('change events, as patches in their order', async () => {
    const path = await users();
    const events = '{"id":1,"lsn":6}\n{"id":2,"lsn":7,"op":"d"}\n{"id":3,"lsn":4,"name":"old"}\n';
    const flags = [
      '--mode',
      'upsert',
      '--on-match',
      'patch',
      '--order-by',
      'lsn',
      '--delete-when',
      "op = 'd'",
    ];
    expect((await run(COMMAND, ['import', '-', path, ...flags], { input: events })).stderr).toMatch(
      'replacing 1 row, deleting 1 row, skipping 1 row: version 2.',
    );
    // No record of this file has the key `op`.
    await lancewright('import', fileOf('{"id":4,"lsn":8,"name":"d"}\n', 'ndjson'), path, ...flags);
    expect(byId(await pylanceRows(path))).toEqual([
      { id: 1, lsn: 6, name: 'a' },
      { id: 3, lsn: 5, name: 'c' },
      { id: 4, lsn: 8, name: 'd' },
    ]);
  });

  test.each([
    ['gone IS NOT NULL', '2030-01-31', ''],
    ['gone = 9007199254740993', '9007199254740993', '9007199254740992'],
    ['gone > 0.5', '1', '0'],
    ['gone', 'true', 'false'],
  ])('deletes when %s, in a column that only the file has', async (condition, yes, no) => {
    const [path, file] = [await users(), fileOf(`id,lsn,name,gone\n1,6,x,${yes}\n2,6,y,${no}\n`)];
    await lancewright('import', file, path, '--mode', 'upsert', '--delete-when', condition);
    expect(await names(path)).toEqual(['y', 'c']);
  });

  test.each([
    ['id,lsn,name\n1,6,x\n', ['--delete-when', 'nmae IS NULL'], /no column nmae\. Did you mean "name"/],
    ['id,lsn,name\n1,6,x\n', ['--delete-when', "op = 'd'"], /no column op/],
    ['{"id":1,"lsn":6,"name":"x"}\n', ['--delete-when', 'NOT nmae IS NOT NULL'], /no column nmae/],
    [
      'id,lsn,name\n1,6,x\n',
      ['--delete-when', 'nmae IS NULL', '--commit-every', '1s'],
      /declare it with --type/,
    ],
    ['id,lsn,name\n1,6,x\n', ['--where', 'id = 1'], /--where is given without --mode replace/],
  ])('nothing of %j with %j', async (input, flags, message) => {
    const path = await users();
    const before = filesIn(path);
    expect(await run(COMMAND, ['import', '-', path, '--mode', 'upsert', ...flags], { input })).toMatchObject(
      refusal(2, message),
    );
    expect(filesIn(path)).toEqual(before);
  });

  test('by replacing the rows of a condition, or of each key', async () => {
    const path = freshPath();
    const replace = (rows, ...flags) =>
      lancewright('import', fileOf(`id,day,name\n${rows}`), path, '--mode', 'replace', ...flags);
    await replace('1,2030-01-01,a\n2,2030-01-02,b\n', '--where', "day >= '2030-01-01'");
    await replace('3,2030-01-02,c\n4,2030-01-02,d\n', '--where', "day = '2030-01-02'");
    expect(await replace('5,2030-01-03,e\n', '--where', "day = '2030-01-02'")).toMatchObject(
      refusal(1, /Widen --where/),
    );
    await replace('6,2030-01-01,f\n', '--key', 'day');
    expect(await withPylance(path, 'return sorted(ds.to_table()["name"].to_pylist())')).toEqual([
      'c',
      'd',
      'f',
    ]);
    expect(await replace('')).toMatchObject(refusal(2, /needs either --key or --where/));
  });

  test('by the primary key, until --no-key removes it', async () => {
    const [path, file] = [await users(), fileOf('id\n1\n')];
    expect((await lancewright('import', file, path, '--mode', 'upsert')).stderr).toMatch(
      'with --on-match patch',
    );
    await lancewright('import', file, path, '--mode', 'overwrite', '--no-key');
    expect((await lancewright('import', file, path, '--mode', 'upsert')).stderr).toMatch('needs --key');
  });
});

describe('import of a dataset', () => {
  test('copies the live rows of a version with their types', async () => {
    const schema = t.schema({ id: t.int16(), price: t.decimal(9, 2), vec: t.vector(2), doc: t.json() });
    const rows = ids(3).map(({ id }) => ({ id, price: '0.10', vec: [id, 1], doc: { a: [id] } }));
    const [source, copy, older] = [freshPath('any'), freshPath(), freshPath()];
    await write(source, rows, { schema });
    await lancewright('delete', source, '--where', 'id = 1');
    expect(await asJson('import', source, copy, '--dry-run')).toMatchObject({ rows: 2 });
    expect(await asJson('import', source, copy)).toMatchObject({ version: 1, rowsWritten: 2 });
    expect(await schemaAt(copy)).toEqual(schema);
    expect(await readRows(copy)).toEqual(await readRows(source));
    await lancewright('import', source, older, '--from-version', '1', '--type', 'id=int64');
    expect(await pylanceTypes(older)).toMatchObject({ id: 'int64' });
    expect(await readRows(older)).toHaveLength(3);
  });

  test('merges one from a bucket', async () => {
    const [source, path] = [
      freshUrl(),
      await written([
        { id: 0, n: 0 },
        { id: 1, n: 0 },
      ]),
    ];
    await write(
      source,
      [
        { id: 0, n: 1, op: 'd' },
        { id: 1, n: 1, op: 'u' },
      ],
      { s3: config },
    );
    const env = {
      ...process.env,
      AWS_ENDPOINT_URL: config.endpoint,
      AWS_REGION: config.region,
      AWS_ACCESS_KEY_ID: config.credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: config.credentials.secretAccessKey,
    };
    const flags = ['--mode', 'upsert', '--key', 'id', '--delete-when', "OP = 'd'"];
    expect(await run(COMMAND, ['import', source, path, ...flags], { env })).toMatchObject({ status: 0 });
    expect(await pylanceRows(path)).toEqual([{ id: 1, n: 1 }]);
  });

  test('a glob whose last match is a file or a folder of files makes no dataset there', async () => {
    const folder = folderOf({ 'a.txt': 'id\n1\n', 'b.txt': 'id\n2\n', 'cats/1.jpg': '', 'dogs/1.jpg': '' });
    const before = filesIn(folder);
    for (const [args, message] of [
      [[join(folder, 'a.txt'), join(folder, 'b.txt')], /is a file, not a dataset/],
      [['--blobs', join(folder, 'cats'), join(folder, 'dogs')], /is a folder of other files/],
    ] as const)
      expect(await lancewright('import', ...args)).toMatchObject(refusal(2, message));
    expect(filesIn(folder)).toEqual(before);
  });

  test('changes an existing dataset only with a mode', async () => {
    const [source, path] = [await written(ids(1)), await written(ids(1, 1))];
    expect(await lancewright('import', source, path)).toMatchObject(refusal(1, /already. Use --mode append/));
    expect(await lancewright('import', source, path, '--mode', 'append')).toMatchObject({ status: 0 });
    expect(await pylanceRows(path)).toEqual([{ id: 1 }, { id: 0 }]);
  });

  test('refuses further inputs, and the flags for files', async () => {
    const [source, folder] = [await written(ids(1)), folderOf({})];
    for (const [args, message] of [
      [[source, fileOf('id\n1\n')], /the only input/],
      [[source, '--delimiter', ';'], /takes no --delimiter/],
      [[source, '--commit-every', '1s'], /not for a dataset/],
      [[source, '--type', 'di=int8'], /Did you mean "id"/],
      [[fileOf('id\n1\n'), '--from-version', '1'], /an input that is a dataset/],
    ] as const)
      expect(await lancewright('import', ...args, join(folder, 'x.lance'))).toMatchObject(
        refusal(2, message),
      );
    expect(filesIn(folder)).toEqual([]);
  });
});
