import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { t, write } from 'lancewright';
import { COMMAND, asJson, lancewright, onTerminal, run } from '../support/command';
import { filesIn, freshPath, ids, readRows, schemaAt, written } from '../support/datasets';
import { fileOf, folderOf, vegaFile } from '../support/files';
import { startNode, until } from '../support/node';
import { py, pylanceRows } from '../support/pylance';
import { config, freshUrl } from '../support/s3';

test('imports files and stdin, and every command describes the result', async () => {
  const path = freshPath();
  const first = await lancewright(
    'import',
    fileOf('id;zip\n1;00501\n'),
    fileOf('{"id":1234567890123456789}', 'jsonl'),
    path,
    '--message',
    'first',
  );
  expect(first).toMatchObject({
    status: 0,
    stdout: '',
    stderr: expect.stringMatching(/^Wrote 2 rows .* version 1\.$/m),
  });
  const second = await run(COMMAND, ['import', '-', path, '--json'], { input: 'zip,id\n10001,3\n' });
  expect(JSON.parse(second.stdout)).toMatchObject({ version: 2, rowsWritten: 1, files: [{ format: 'csv' }] });
  expect((await pylanceRows(path)).map(({ zip }) => zip)).toEqual(['00501', null, '10001']);

  expect((await lancewright('head', path, '-n', '2', '--json')).stdout).toBe(
    '[{"id":1,"zip":"00501"},{"id":1234567890123456789,"zip":null}]\n',
  );
  expect((await lancewright('head', path)).stdout).toMatch(/│ 1234567890123456789 │ null +│/);
  expect(await asJson('info', path, '--version', '1')).toMatchObject({
    version: 1,
    rows: 2,
    files: 1,
    schema: await schemaAt(path),
  });
  expect((await lancewright('info', path)).stdout).toMatch(
    /Version 2: 3 rows in 2 fragments[^]*│ zip +│ string/,
  );
  await py('lance.dataset(path).delete("id = 1")', { path });
  expect(await asJson('versions', path)).toEqual([
    { version: 1, at: expect.stringMatching(/^20\d\d-/), operation: 'overwrite', rows: 2, message: 'first' },
    { version: 2, at: expect.any(String), operation: 'append', rows: 3 },
    { version: 3, at: expect.any(String), operation: 'delete', rows: 2 },
  ]);
  expect((await lancewright('export', path, '-', '--columns', 'zip', '--version', '2')).stdout).toBe(
    'zip\n00501\n\\N\n10001\n',
  );
});

test('verify names a damaged file, and fails', async () => {
  const path = await written(ids(10));
  expect(await lancewright('verify', path)).toMatchObject({ status: 0, stdout: 'Version 1 is intact.\n' });
  const file = join(
    path,
    filesIn(path).find((name) => name.startsWith('data')),
  );
  truncateSync(file, 50);
  expect(await lancewright('verify', path)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining(file),
  });
});

test('--type takes types as t spells them', async () => {
  const path = freshPath();
  const types = [
    'a=b=string',
    'p=decimal(9, 2)',
    "at=t.timestamp('us', null)",
    'v=vector(2)',
    'm=map(string,list(int8))',
  ];
  const file = fileOf('a=b,p,at,v,m\n1,2,2026-01-01,"[1,2]","{""k"":[null]}"\n');
  expect((await lancewright('import', file, path, ...types.flatMap((type) => ['--type', type]))).status).toBe(
    0,
  );
  const expected = [
    t.string(),
    t.decimal(9, 2),
    t.timestamp('us', null),
    t.vector(2),
    t.map(t.string(), t.nullable(t.list(t.nullable(t.int8())))),
  ];
  expect((await schemaAt(path)).fields.map(({ type }) => type)).toEqual(
    expected.map((type) => t.nullable(type)),
  );
});

test('--dry-run shows the schema and what was detected, fails as the import would, and changes nothing', async () => {
  const [file, path] = [fileOf('Report\n\nid;price\n1;2,5\n'), freshPath()];
  const { stdout } = await lancewright('import', file, path, '--dry-run');
  expect(stdout).toMatch(
    /│ price +│ float64[^]*delimiter ";".*skip-rows 2[^]*decimal-mark ","[^]*1 row would be written/,
  );
  expect(existsSync(path)).toBe(false);

  await write(path, [{ id: 1, price: 1 }], { schema: t.schema({ id: t.int8(), price: t.float32() }) });
  const before = filesIn(path);
  expect(await asJson('import', file, path, '--dry-run')).toMatchObject({
    rows: 1,
    schema: await schemaAt(path),
  });
  expect((await lancewright('import', fileOf('id,price\n300,1\n'), path, '--dry-run')).status).toBe(1);
  expect(filesIn(path)).toEqual(before);
});

test('--rejects lists the skipped rows, and replaces no other file', async () => {
  const [file, path, rejects] = [fileOf('a,b\n1,2\n3,4,5\n6,7\n'), freshPath(), freshPath('ndjson')];
  expect(await lancewright('import', file, path)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/line 3: .* with --rejects FILE/),
  });
  for (const _ of [1, 2])
    expect((await lancewright('import', file, path, '--rejects', rejects)).stderr).toMatch(
      /Skipped 1 bad row/,
    );
  expect(JSON.parse(readFileSync(rejects, 'utf8'))).toMatchObject({
    file,
    line: 3,
    message: expect.not.stringMatching(/skip such rows/),
    record: '3,4,5',
  });
  expect((await lancewright('import', file, path, '--rejects', file)).status).toBe(2);
  expect(await lancewright('import', file, path, '--rejects', 's3://bucket/bad.ndjson')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('a file on this machine'),
  });
  expect((await lancewright('import', rejects, freshPath(), '--rejects', rejects)).status).toBe(2);
  expect((await lancewright('import', 'missing.csv', path, '--rejects', rejects)).status).toBe(1);
  expect(readFileSync(rejects, 'utf8')).toContain('"record":"3,4,5"');
  expect(readFileSync(file, 'utf8')).toBe('a,b\n1,2\n3,4,5\n6,7\n');
});

test.each([
  [['imprt'], /Did you mean import/],
  [['import', 'a.csv'], /and then the dataset/],
  [['import', 'a.csv', 'b.csv'], /and then the dataset/],
  [['import', 'a.csv', 'x.lance', '--mode', 'add'], /append, create, overwrite/],
  [['import', 'a.csv', 'x.lance', '--type', 'a=int65'], /Did you mean "int64"/],
  [['import', 'a.csv', 'x.lance', '--date-format', 'soon'], /--date-format must be/],
  [['import', vegaFile('zipcodes.csv'), 'x.lance', '--type', 'zip=string'], /lack/],
  [['head'], /missing required argument/],
])('%j is wrong usage', async (args, message) => {
  const cwd = folderOf({});
  expect(await run(COMMAND, args, { cwd })).toMatchObject({
    status: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
  expect(filesIn(cwd)).toEqual([]);
});

test('a failure names flags, and is one JSON value with --json', async () => {
  const result = await lancewright('import', fileOf('id,day\n1,01/02/2026\n'), freshPath(), '--json');
  expect(result).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Pass --date-format DD/MM/YYYY for the day'),
  });
  expect(JSON.parse(result.stdout)).toMatchObject({ error: { code: 'INVALID_VALUE', line: 2 } });
});

test('advice names a flag only where the subcommand has it', async () => {
  const [path, folder] = [await written(ids(1)), folderOf({})];
  expect((await lancewright('export', path, join(folder, 'out.bin'))).stderr).toMatch('Set --format to');
  const copied = await lancewright('sql', folder, `COPY (SELECT 1 AS id) TO '${join(folder, 'out.bin')}'`);
  expect(copied.stderr).toMatch("Set FORMAT to 'parquet'");

  const file = fileOf('id,day\n1,01/02/2026\n');
  const defined = await lancewright(
    'sql',
    folder,
    `CREATE EXTERNAL TABLE c STORED AS CSV LOCATION '${file}'`,
  );
  expect(defined.stderr).toMatch("OPTIONS (date_format 'DD/MM/YYYY')");
});

test('advice names no method of the library', async () => {
  const folder = folderOf({});
  await lancewright('sql', folder, 'CREATE TABLE t (a STRUCT<x INT>)');
  const result = await lancewright(
    'sql',
    folder,
    'ALTER TABLE t ALTER a SET DATA TYPE STRUCT<y INT>',
    '--json',
  );
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('new column with UPDATE') });
  expect(result.stderr + result.stdout).not.toMatch(/addColumns|fillColumns|ADD COLUMN/);
});

test.each([
  '',
  'import',
  'export',
  'head',
  'info',
  'versions',
  'verify',
  'delete',
  'alter',
  'restore',
  'tag',
  'untag',
])('%s --help has an example', async (command) => {
  expect(await lancewright(...[command, '--help'].filter(Boolean))).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(`\n  lancewright ${command}`),
  });
});

test('export and sql print a formula as CSV only when a flag says how', async () => {
  const path = await written([{ s: '=1+1' }]);
  for (const command of [
    ['export', path, '-'],
    ['sql', folderOf({}), "SELECT '=1+1' AS s"],
  ]) {
    const csv = (...flags) => lancewright(...command, '--format', 'csv', ...flags);
    expect(await csv()).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/--escape-formulas.*--no-escape-formulas/),
    });
    expect((await csv('--escape-formulas')).stdout).toBe('s\n"\'=1+1"\n');
    expect((await csv('--no-escape-formulas')).stdout).toBe('s\n=1+1\n');
  }
});

test('exports a workbook, and imports a sheet of it', async () => {
  const [rows, file, copy] = [[{ id: 1, s: '=1+1' }], freshPath('xlsx'), freshPath()];
  expect((await lancewright('export', await written(rows), file, '--sheet', 'Q1')).status).toBe(0);
  await py(
    'import openpyxl\nbook = openpyxl.load_workbook(file)\nbook.create_sheet("Q2").append([1, 2])\nbook.save(file)',
    { file },
  );
  expect(await lancewright('import', file, copy)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--sheet Q1'),
  });
  await lancewright('import', file, copy, '--sheet', 'Q1');
  expect(await pylanceRows(copy)).toEqual(rows);
});

test('exports partitions to S3 and imports them again', async () => {
  const { endpoint, region, credentials } = config;
  const env = {
    PATH: process.env.PATH,
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: region,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const [rows, url, copy] = [
    [
      { id: 1, k: 'a' },
      { id: 2, k: 'b' },
    ],
    freshUrl(),
    freshPath(),
  ];
  const exported = await run(COMMAND, ['export', await written(rows), url, '--partition-by', 'k', '--json'], {
    env,
  });
  expect(JSON.parse(exported.stdout).files).toHaveLength(2);
  await run(COMMAND, ['import', url, copy], { env });
  expect(await readRows(copy)).toEqual(rows);
});

test('a closed pipe ends it quietly', async () => {
  const path = await written(ids(500_000));
  for (const command of ['export "$1" -', 'head "$1" -n 20000']) {
    const { status, stderr } = await run('bash', [
      '-o',
      'pipefail',
      '-c',
      `"$0" ${command} | head -n 1`,
      COMMAND,
      path,
    ]);
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  }
});

test('output that cannot be written is a failure', async () => {
  const result = await run('bash', ['-c', '"$0" info "$1" 1< "$0"', COMMAND, await written(ids(1))]);
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('Cannot write to stdout') });
});

test('Ctrl-C ends an export to a pipe that nobody reads', async () => {
  const child = spawn(COMMAND, ['export', await written(ids(500_000)), '-'], {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  await once(child.stdout, 'readable');
  child.kill('SIGINT');
  expect(await once(child, 'exit')).toEqual([130, null]);
  child.stdout.destroy();
});

test('Ctrl-C leaves no version and no files', async () => {
  const path = freshPath();
  const child = spawn(COMMAND, ['import', '-', path], { stdio: ['pipe', 'ignore', 'ignore'] });
  const exit = once(child, 'exit');
  child.stdin.on('error', () => {}).write('id,s\n');
  for (let piece = 0; filesIn(path).length === 0; piece++) {
    if (!child.stdin.write(`${piece},some text\n`.repeat(100_000))) await once(child.stdin, 'drain');
    await setTimeout(1);
  }
  child.kill('SIGINT');
  expect(await exit).toEqual([130, null]);
  expect(existsSync(path)).toBe(false);
});

describe('on a terminal', () => {
  test('an import shows its rate and the time left', async () => {
    const folder = folderOf({});
    const files = Array(6).fill(vegaFile('flights-3m.parquet'));
    expect(await onTerminal('import', ...files, join(folder, 'x.lance'))).toMatch(
      /[█░]+ \d+% [\d,]+ rows, [\d,]+\/s, \d+ s left/,
    );
  });

  test('control characters in names and values are escaped', async () => {
    const path = await written([{ 'a\x1b[2J': 'b\x1b]0;x\x07\u009b\u202e' }]);
    for (const args of [
      ['head', path],
      ['head', path, '--json'],
      ['info', path],
      ['export', path, '-'],
    ]) {
      const shown = await onTerminal(...args);
      expect(shown).toContain('a\\u001b[2J');
      expect(shown.replaceAll('\r\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    }
  });
});

test('a repeated --key adds its column to the key', async () => {
  const path = freshPath();
  await lancewright('import', fileOf('tenant,id\nA,1\nB,1\n'), path);
  await lancewright(
    'import',
    fileOf('tenant,id\nA,1\n'),
    path,
    '--mode',
    'upsert',
    '--key',
    'tenant',
    '--key',
    'id',
  );
  expect((await readRows(path)).map(({ tenant }) => tenant)).toEqual(['B', 'A']);
});

test('upserts, compacts and cleans up', async () => {
  const path = freshPath();
  const upsert = (text, ...more) => lancewright('import', fileOf(text), path, '--mode', 'upsert', ...more);
  expect((await upsert('id,name\n1,a\n2,b\n')).stderr).toMatch('An upsert needs --key');
  await upsert('id,name\n1,a\n2,b\n', '--key', 'id');
  expect((await upsert('id,name\n2,c\n3,d\n', '--dry-run')).stdout).toMatch('2 rows would be written');
  expect((await upsert('id,name\n2,c\n3,d\n')).stderr).toMatch('replacing 1 row: version 2.');
  expect((await lancewright('compact', path)).stderr).toMatch(
    /^Rewrote 2 fragments as 1, without 1 deleted row, in .* version 3\.$/m,
  );
  expect((await lancewright('compact', path)).stderr).toMatch('nothing to compact');

  expect(await asJson('cleanup', path)).toMatchObject({ versionsRemoved: 0 });
  const planned = await lancewright('cleanup', path, '--older-than', '0', '--dry-run');
  expect(planned.stderr).toMatch(/^Would remove 2 versions and 7 files/);
  expect((await asJson('cleanup', path, '--older-than', '2999-01-01')).files).toEqual(
    planned.stdout.trim().split('\n'),
  );
  expect((await pylanceRows(path)).map(({ name }) => name)).toEqual(['a', 'c', 'd']);
  for (const when of ['7', 'yesterday', '2030-02-30', '2030-01-01T12:00'])
    expect((await lancewright('cleanup', path, '--older-than', when)).status).toBe(2);
  expect((await lancewright('compact', freshPath())).status).toBe(1);
});

test('imports into bases, and shows what lies in each', async () => {
  const [path, hot, cold, file] = [freshPath(), freshPath('hot'), freshPath('cold'), fileOf('id\n1\n')];
  const first = [
    'import',
    file,
    path,
    '--base',
    `hot=${hot}`,
    '--base',
    `cold=${cold}`,
    '--target-base',
    'hot',
  ];
  expect([(await lancewright(...first, '--dry-run')).status, existsSync(hot), existsSync(path)]).toEqual([
    0,
    false,
    false,
  ]);
  await lancewright(...first);
  await lancewright('import', file, path, '--target-base', 'hot');
  await lancewright('import', file, path);
  expect((await asJson('info', path)).bases).toMatchObject([
    { name: 'hot', files: 2, bytes: expect.any(Number) },
    { name: 'cold', files: 0 },
  ]);
  await lancewright('compact', path, '--target-base', 'cold');
  expect((await lancewright('info', path)).stdout).toMatch(
    /its own folder.* 0 .*\n.*hot.* 0 .*\n.*cold.* 1 /,
  );
  expect((await lancewright('cleanup', path, '--older-than', '0', '--remove-unused-bases')).stderr).toMatch(
    'and base hot.',
  );
  expect([filesIn(hot), (await pylanceRows(path)).length]).toEqual([[], 3]);
  expect((await lancewright('import', file, path, '--target-base', 'warm')).stderr).toMatch(
    /known ones are "cold".*--base name=PATH/,
  );
  expect((await lancewright('import', file, path, '--base', 'nameless')).status).toBe(2);
});

describe('--commit-every', () => {
  const countAt = (path) =>
    readRows(path).then(
      ({ length }) => length,
      () => 0,
    );
  const start = (path, ...more) =>
    startNode([COMMAND, 'import', '-', path, '--commit-every', '50ms', ...more]);

  test.each([
    ['NDJSON', ['{"id":0,"name":"é"}\n', '{"id":1,"name":"a"}\n{"id":2,', '"name":"b"}\n']],
    ['CSV', ['id,name\n0,é\n', '1,a\n2,"', 'b"\n']],
  ])('commits each whole record of %s while the pipe stays open', async (_, pieces) => {
    const path = freshPath();
    const { child, ended } = start(path);
    for (const [index, piece] of pieces.entries()) {
      child.stdin.write(piece);
      await until(async () => (await countAt(path)) === index + 1);
    }
    child.stdin.end();
    expect(await ended).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/^Wrote 3 rows .* version 3\.$/m),
    });
    expect(await pylanceRows(path)).toEqual(['é', 'a', 'b'].map((name, id) => ({ id, name })));
  });

  test('goes on past bad rows and new columns, upserts, and commits what it has read when it is stopped', async () => {
    const [path, rejects] = [freshPath(), freshPath('rejects')];
    const { child, ended } = start(path, '--mode', 'upsert', '--key', 'id', '--rejects', rejects, '--json');
    child.stdin.write('{"id":0}\n');
    await until(() => countAt(path));
    child.stdin.write('not JSON\n');
    await until(() => readFileSync(rejects, 'utf8'));
    await setTimeout(100);
    await new Promise((resolve) => child.stdin.write('{"id":0,"late":"x"}\n{"id":1}\n{"id":2', resolve));
    child.kill('SIGTERM');
    const { status, stdout } = await ended;
    expect([status, JSON.parse(stdout)]).toMatchObject([
      0,
      { rowsWritten: 3, rowsDeleted: 1, rowsRejected: 1 },
    ]);
    expect(await pylanceRows(path)).toEqual([
      { id: 0, late: 'x' },
      { id: 1, late: null },
    ]);
  });

  test('keeps the fragments few, and the earlier commits when it fails', async () => {
    const path = await written(ids(1));
    const { child, ended } = startNode([COMMAND, 'import', '-', path, '--commit-every', '1ms']);
    for (let id = 1; id < 40; id++) {
      child.stdin.write(`{"id":${id}}\n`);
      await until(async () => (await countAt(path)) === id + 1);
    }
    child.stdin.write('{"id":"bad"}\n');
    expect(await ended).toMatchObject({ status: 1, stderr: expect.stringMatching('line 40') });
    expect([await pylanceRows(path), (await asJson('info', path)).fragments < 25]).toEqual([ids(40), true]);
  });
});

describe('sql', () => {
  async function catalog() {
    const folder = freshPath('lake');
    await write(join(folder, 't.lance'), [{ id: 2n ** 62n, text: 'a\u001b[31m' }]);
    return folder;
  }

  test('prints rows as CSV, NDJSON, a table or JSON', async () => {
    const folder = await catalog();
    const shown = async (...flags) => (await lancewright('sql', folder, 'SELECT * FROM t', ...flags)).stdout;
    expect(await shown()).toBe('id,text\n4611686018427387904,"a\u001b[31m"\n');
    expect(await shown('--format', 'ndjson')).toBe('{"id":4611686018427387904,"text":"a\\u001b[31m"}\n');
    expect(await shown('--json')).toBe('[{"id":4611686018427387904,"text":"a\\u001b[31m"}]\n');
    expect(await shown('--format', 'table')).toContain('│ 4611686018427387904 │ a\\u001b[31m │');
    const endless = await lancewright(
      'sql',
      folder,
      'SELECT * FROM generate_series(1, 1000000000000)',
      '--format',
      'table',
      '--max-rows',
      '2',
    );
    expect(endless).toMatchObject({ status: 0, stderr: expect.stringContaining('The first 2 rows') });
  });

  test.each(['utf8', 'utf16le'])(
    'runs a script in %s up to its first error, which has its place in the script',
    async (encoding) => {
      const folder = await catalog();
      const script =
        "\ufeff-- first; a comment\r\nCREATE TABLE u AS SELECT 'a;b' AS text;\r\nSELECT * FROM u; SELECT txt FROM u;\r\nDROP TABLE u";
      const { status, stdout, stderr } = await lancewright(
        'sql',
        folder,
        '--file',
        fileOf(Buffer.from(script, encoding as never), 'sql'),
      );
      expect([status, stdout]).toEqual([1, 'text\n"a;b"\n']);
      expect(stderr).toMatch(/^Wrote 1 row.*\n.*Statement 3: Line 3, column 25: .*Did you mean "text"\?\n$/);
      expect(await pylanceRows(join(folder, 'u.lance'))).toEqual([{ text: 'a;b' }]);
    },
  );

  test('takes a script from stdin, and gives one JSON value for it', async () => {
    const folder = await catalog();
    const { stdout } = await run(COMMAND, ['sql', folder, '--json'], {
      input: 'DELETE FROM t; SELECT count(*) AS n FROM t;\n',
    });
    expect(JSON.parse(stdout)).toMatchObject([{ rowsDeleted: 1, version: 2 }, [{ n: 0 }]]);
    expect(await asJson('sql', folder, 'DROP TABLE t', '--read-only')).toMatchObject({
      error: { code: 'INVALID_ARGUMENT' },
    });
    expect((await lancewright('sql', folder, 'SELECT 1', '--memory-limit', '1')).status).toBe(2);
  });

  test('has a prompt on a terminal, which outlasts errors and Ctrl-C', async () => {
    const screen = await py(
      `
import os, pty, subprocess
ours, theirs = pty.openpty()
child = subprocess.Popen([node, command, 'sql', folder], stdin=theirs, stdout=theirs, stderr=theirs)
os.close(theirs)
seen = ''
for wanted, typed in steps:
    start = len(seen)
    while wanted not in seen[start:]:
        seen += os.read(ours, 4096).decode(errors='replace')
    os.write(ours, typed.encode())
return [child.wait(), seen]`,
      {
        node: process.execPath,
        command: COMMAND,
        folder: await catalog(),
        steps: [
          ['sql> ', 'SELECT txt\r'],
          ['...> ', 'FROM t;\r'],
          ['Did you mean', 'SELECT 7 * 6; SELECT sum(value) FROM generate_series(1, 1000000000000);\r'],
          ['1 row.', '\u0003'],
          ['Stopped.', 'SELECT id FROM t;\r'],
          ['1 row.', '\u0004'],
        ],
      },
    );
    expect(screen).toEqual([0, expect.stringMatching(/│ 42 .*│ 4611686018427387904 │/s)]);
  });
});

test('import --blobs stores a folder of media files, and an ordinary import of it points there', async () => {
  const [folder, path] = [folderOf({ 'a.jpg': 'one', 'b/c.png': 'two' }), freshPath()];
  expect(await lancewright('import', folder, path)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('use --blobs'),
  });
  expect(await asJson('import', '--blobs', folder, path, '--dry-run')).toMatchObject({ rows: 2 });
  expect((await lancewright('import', '--blobs', folder, path, '--delimiter', ';')).stderr).toContain(
    'takes no --delimiter',
  );
  expect(existsSync(path)).toBe(false);
  for (const _ of [1, 2])
    expect(
      await asJson('import', '--blobs', folder, path, '--mode', 'upsert', '--key', 'path'),
    ).toMatchObject({ rowsWritten: 2 });
  const code =
    "return [file.read().decode() for file in lance.dataset(path).take_blobs('content', indices=[0, 1])]";
  expect(await py(code, { path })).toEqual(['one', 'two']);
  expect((await lancewright('head', path)).stdout).toContain('b/c.png');
});
