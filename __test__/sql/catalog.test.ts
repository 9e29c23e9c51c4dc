import { once } from 'node:events';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { from, s3Store, t, write } from 'lancewright';
import { connect, identifier } from 'lancewright/sql';
import { collect, filesIn, freshPath, ids, range, readRows } from '../support/datasets';
import { fileOf } from '../support/files';
import { runScript } from '../support/node';
import { py, setting } from '../support/pylance';
import { config, faultyS3, freshUrl, storageOptions } from '../support/s3';
import { connected, lake, runAll } from '../support/sql';

const S3_PROPERTIES = Object.fromEntries(
  Object.entries(storageOptions).map(([name, value]) => [`storage.${name}`, value]),
);

/** Runs Python in which `ns` is upstream's directory namespace, and `read` gives a table's rows. */
const upstream = (root, code) =>
  py(
    `
import lance.namespace, lance_namespace as n
options = storage if root.startswith('s3:') else None
ns = lance.namespace.DirectoryNamespace(root=root, **(properties if options else {}))
read = lambda *id: lance.dataset(ns.describe_table(n.DescribeTableRequest(id=list(id))).location, storage_options=options).to_table().to_pylist()
tables = lambda *id: sorted(ns.list_tables(n.ListTablesRequest(id=list(id))).tables)
create = lambda *id: lance.write_dataset(pa.table({'id': [7]}), ns.declare_table(n.DeclareTableRequest(id=list(id))).location, storage_options=options).version
${code}`,
    { root, storage: storageOptions, properties: S3_PROPERTIES },
  );

/** Starts upstream's REST server over a directory namespace. It ends with the judge. */
const restServer = (root, properties = {}) =>
  py(
    `
import builtins, lance.namespace
adapter = lance.namespace.RestAdapter('dir', {'root': root, **properties}, host='127.0.0.1', port=0)
adapter.start()
builtins.__dict__.setdefault('adapters', []).append(adapter)
return f'http://127.0.0.1:{adapter.port}'`,
    { root, properties },
  );

const proxies = [];
afterAll(() => proxies.forEach((server) => server.close().closeAllConnections()));

/** A proxy before `target`. `meddle` may give `[status, body, headers]`, and `forward` gives those of the real server. */
async function proxied(target, meddle: (request, forward) => unknown = () => {}) {
  const requests = [];
  const server = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const body = await buffer(incoming);
    requests.push({ url, headers });
    const forward = async () => {
      const response = await fetch(target + url, {
        method,
        headers: { 'content-type': 'application/json' },
        ...(body.length > 0 && { body }),
      });
      return [response.status, await response.text()];
    };
    const [status, text, more] = ((await meddle({ url }, forward)) ?? (await forward())) as [
      number,
      string,
      {}?,
    ];
    outgoing.writeHead(status, more).end(text);
  });
  proxies.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${(server.address() as { port }).port}`, requests };
}

const tablesOf = async ({ rows }) =>
  (await rows('SHOW TABLES')).map((row) => `${row.table_schema}.${row.table_name}`);

/** Each gives what to connect to, and where the tables lie. */
const PLACES = {
  'a folder': async () => Array(2).fill(freshPath('lake')),
  'a prefix of S3': async () => Array(2).fill(freshUrl().replace('.lance', '')),
  'a REST namespace': async () => {
    const root = freshPath('lake');
    return [await restServer(root), root];
  },
};

describe.each(Object.keys(PLACES))('%s', (place) => {
  async function catalog() {
    const [location, root] = await PLACES[place]();
    return { location, root, ...(await connected(location, { s3: config })) };
  }

  test('shares tables and schemas with pylance, in both directions', async () => {
    const { db, root, values, rows } = await catalog();
    await runAll(
      db,
      'CREATE SCHEMA sales',
      'CREATE SCHEMA Sales.eu',
      'CREATE TABLE top AS SELECT 1 AS id',
      'CREATE TABLE sales.eu.orders AS SELECT 2 AS id',
      'INSERT INTO SALES.EU.ORDERS VALUES (3)',
    );
    expect(
      await upstream(
        root,
        "return [tables(), tables('sales', 'eu'), read('top'), read('sales', 'eu', 'orders')]",
      ),
    ).toEqual([['top'], ['orders'], ids(1, 1), ids(2, 2)]);
    await upstream(
      root,
      "ns.create_namespace(n.CreateNamespaceRequest(id=['theirs'])); create('theirs', 't'); create('beside')",
    );
    await db.execute`CREATE TABLE theirs.ours AS SELECT t.id + beside.id AS id FROM theirs.t, beside`;
    expect(await upstream(root, "return read('theirs', 'ours')")).toEqual([{ id: 14 }]);
    expect(await tablesOf({ rows })).toEqual([
      'public.beside',
      'public.top',
      'sales$eu.orders',
      'theirs.ours',
      'theirs.t',
    ]);
    expect(await values('SELECT count(*) FROM lance."sales$eu".orders, lance.public.top')).toEqual([2]);
    expect(await values('SHOW SCHEMAS')).toEqual(['public', 'sales', 'sales$eu', 'theirs']);
  });

  test('drops tables and schemas, whose names can be used again', async () => {
    const { db, root, rows, values } = await catalog();
    await runAll(
      db,
      'CREATE SCHEMA s',
      'CREATE SCHEMA IF NOT EXISTS s',
      'CREATE TABLE s.t (a INT)',
      'CREATE TABLE t AS SELECT 1 AS a',
    );
    await expect(db.execute`CREATE SCHEMA s`).toFailWith('ALREADY_EXISTS');
    await expect(db.execute`CREATE TABLE none.t (a INT)`).toFailWith('NOT_FOUND', 'CREATE SCHEMA');
    await expect(db.execute`DROP SCHEMA s`).toFailWith('CONFLICT', 'not empty');
    await runAll(
      db,
      'DROP TABLE s.t',
      'DROP TABLE t',
      'DROP TABLE IF EXISTS t',
      'DROP SCHEMA s',
      'DROP SCHEMA IF EXISTS s',
    );
    await expect(db.execute`DROP TABLE t`).toFailWith('NOT_FOUND');
    expect([await tablesOf({ rows }), await upstream(root, 'return tables()')]).toEqual([[], []]);
    const keys = root.startsWith('s3:')
      ? (await collect(s3Store(root, config).list(''))).map(({ key }) => key)
      : filesIn(root);
    expect(keys.filter((key) => !key.startsWith('__manifest/'))).toEqual([]);
    expect(await db.execute`CREATE TABLE t AS SELECT 'b' AS b`).toMatchObject({ version: 1 });
    expect(await values('SELECT * FROM t')).toEqual(['b']);
  });

  test('keeps nothing of a table whose rows fail, and lets one of several makers win', async () => {
    const { db, rows, location } = await catalog();
    await db.execute`CREATE SCHEMA s`;
    await expect(
      db.execute`CREATE TABLE s.bad AS SELECT 1 / value AS n FROM generate_series(0, 1)`,
    ).toFailWith('INVALID_VALUE');
    const others = await Promise.all(range(3, () => connected(location, { s3: config })));
    const outcomes = await Promise.allSettled(
      others.map((other, index) => other.db.execute`CREATE TABLE s.t AS SELECT ${index} AS n`),
    );
    expect(outcomes.map((outcome) => outcome['reason']?.code ?? 'won').toSorted()).toEqual([
      'ALREADY_EXISTS',
      'ALREADY_EXISTS',
      'won',
    ]);
    expect(await rows('SELECT * FROM s.t')).toEqual([
      { n: outcomes.findIndex(({ status }) => status === 'fulfilled') },
    ]);
    expect(await tablesOf({ rows })).toEqual(['s.t']);
  });

  test('saves views, which read the same on another connection', async () => {
    const { db, location } = await catalog();
    await runAll(db, 'CREATE SCHEMA s', "CREATE TABLE t AS SELECT 1 AS id, 'it''''s' AS text");
    await db.execute`CREATE VIEW s.v (n) AS -- a note
      SELECT ${identifier('id')}, text = 'it''''s' AS same FROM t;`;
    await runAll(
      db,
      'CREATE VIEW w AS SELECT n + 1 AS n FROM s.v',
      'CREATE VIEW IF NOT EXISTS w AS SELECT 0',
      'INSERT INTO t (id) VALUES (2)',
    );
    const other = await connected(location, { s3: config });
    other.db.registerTable('t', () => [{ id: 99 }]);
    expect(await other.rows('SELECT * FROM s.v ORDER BY n')).toEqual([
      { n: 1, same: true },
      { n: 2, same: null },
    ]);
    expect(await other.values('SELECT sum(n), (SELECT id FROM t) FROM w')).toEqual([5, 99]);
    expect(await tablesOf(other)).toEqual(['public.t', 'public.w', 's.v']);
    await runAll(db, 'CREATE OR REPLACE VIEW w AS SELECT 8', 'DROP VIEW s.v');
    expect([await other.values('SELECT * FROM w'), await tablesOf(other)]).toEqual([
      [8],
      ['public.t', 'public.w'],
    ]);
  });

  test('has no table outside it, or under a name of its own', async () => {
    const { db, root } = await catalog();
    await runAll(db, 'CREATE SCHEMA s', 'CREATE VIEW v AS SELECT 1');
    const outside = freshPath();
    await write(outside, ids(1));
    const stem = outside.replace(/\.lance$/, '');
    for (const name of [
      `../${basename(stem)}`,
      stem,
      'a/b',
      '..',
      'a\\b',
      '.hidden',
      'a$b',
      'a?b',
      '__manifest',
      '_lancewright_views',
      'x'.repeat(300),
    ]) {
      await expect(db.query`SELECT * FROM ${identifier(name)}`.toArray()).toFailWith('NOT_FOUND');
      await expect(db.execute`DROP TABLE ${identifier(name)}`).toFailWith('NOT_FOUND');
      await expect(db.execute`CREATE TABLE ${identifier(name)} (a INT)`).toFailWith('INVALID_ARGUMENT');
      await expect(db.execute`CREATE TABLE ${identifier('s', name)} (a INT)`).toFailWith('INVALID_ARGUMENT');
    }
    expect([await readRows(outside), await upstream(root, "return tables('s')")]).toEqual([ids(1), []]);
  });
});

describe('a directory', () => {
  test('is listed and read by LanceDB', async () => {
    const { db, folder } = await lake();
    await runAll(db, 'CREATE TABLE ours AS SELECT 1.5 AS id', 'CREATE SCHEMA s', 'CREATE VIEW v AS SELECT 1');
    const { stdout } = await runScript(
      `const db = await require('@lancedb/lancedb').connect(args.folder);
       console.log(JSON.stringify([await db.tableNames(), await (await db.openTable('ours')).query().toArray()]));`,
      { folder },
      { cwd: setting('TEST_LANCEDB') },
    );
    expect(JSON.parse(stdout)).toEqual([['ours'], [{ id: 1.5 }]]);
  });

  test('describes its tables, and passes over one that is damaged', async () => {
    const { db, rows, values, pathOf } = await lake({
      good: { source: [], options: { schema: t.schema({ id: t.int32(), at: t.nullable(t.date()) }) } },
      bad: ids(1),
    });
    await db.execute`CREATE VIEW v AS SELECT id FROM good`;
    const versions = join(pathOf('bad'), '_versions');
    writeFileSync(
      join(
        versions,
        readdirSync(versions).find((name) => name.endsWith('.manifest')),
      ),
      'damaged',
    );
    expect(await values('DESCRIBE good')).toEqual(['id', 'int32', 'NO', 'at', 'date', 'YES']);
    expect(await rows('SHOW COLUMNS FROM good')).toEqual(await rows('DESCRIBE good'));
    expect(
      await values(
        'SELECT TABLE_NAME, COLUMN_NAME FROM INFORMATION_SCHEMA.COLUMNS ORDER BY 1, ordinal_position',
      ),
    ).toEqual(['good', 'id', 'good', 'at', 'v', 'id']);
    expect(await values("SELECT definition FROM information_schema.views WHERE table_name = 'v'")).toEqual([
      'SELECT id FROM good',
    ]);
    await expect(values('SELECT * FROM bad')).toFailWith('CORRUPT');
  });

  test('on S3 is not listed to find a table', async () => {
    const url = freshUrl();
    await write(`${url}/t.lance`, ids(1), { s3: config });
    const { s3, requests } = await faultyS3();
    expect(await (await connected(url, { s3 })).values('SELECT id FROM t')).toEqual([0]);
    expect(requests.filter((request) => request.url.includes('delimiter'))).toEqual([]);
  });

  test('on S3 hides a table whose drop is cut short, and finishes that later', async () => {
    let isBroken = true;
    const { s3 } = await faultyS3(({ method, url, body }) =>
      isBroken && /^(DELETE|POST) .*\/t\.lance\/data\//s.test(`${method} ${url} ${body}`) ? 403 : undefined,
    );
    const { db, rows, values } = await connected(freshUrl(), { s3 });
    await db.execute`CREATE TABLE t AS SELECT 1 AS id`;
    await expect(db.execute`DROP TABLE t`).toFailWith('STORAGE');
    expect(await tablesOf({ rows })).toEqual([]);
    isBroken = false;
    await db.execute`CREATE TABLE t AS SELECT 2 AS id`;
    expect(await values('SELECT * FROM t')).toEqual([2]);
  });

  test('hides a deregistered table, and keeps its data', async () => {
    const { db, pathOf, rows } = await lake({ t: ids(1) });
    writeFileSync(join(pathOf('t'), '.lance-deregistered'), '');
    expect(await tablesOf({ rows })).toEqual([]);
    await expect(db.execute`CREATE TABLE t (a INT)`).toFailWith('ALREADY_EXISTS', 'deregistered');
    expect(await readRows(pathOf('t'))).toEqual(ids(1));
  });

  test('takes many new schemas at once, and keeps what others have listed', async () => {
    const { db, folder, values } = await lake();
    await upstream(
      folder,
      "ns.create_namespace(n.CreateNamespaceRequest(id=['a'], properties={'k': 'v'})); create('a', 'b$%c')",
    );
    await Promise.all(range(8, (index) => db.execute(`CREATE SCHEMA s${index}`)));
    expect(await values('SELECT * FROM a."b$%c"')).toEqual([7]);
    const seen =
      "return [len(ns.list_namespaces(n.ListNamespacesRequest(id=[])).namespaces), ns.describe_namespace(n.DescribeNamespaceRequest(id=['a'])).properties, read('a', 'b$%c')]";
    expect(await upstream(folder, seen)).toEqual([9, { k: 'v' }, [{ id: 7 }]]);
  });

  test('refuses a listed location outside it', async () => {
    const { db, folder } = await lake();
    const outside = freshPath();
    await write(outside, ids(1));
    await write(join(folder, '__manifest'), [
      { object_id: 't', object_type: 'table', location: `../${basename(outside)}` },
    ]);
    await expect(db.execute`DROP TABLE t`).toFailWith('CORRUPT', 'outside the catalog');
    expect(existsSync(outside)).toBe(true);
  });

  test('that is a dataset says so', async () => {
    const { pathOf } = await lake({ t: ids(1) });
    await expect((await connected(pathOf('t'))).values('SELECT * FROM t')).toFailWith(
      'NOT_FOUND',
      'folder that holds datasets',
    );
  });
});

describe('a view', () => {
  test('is refused if another connection could not read it', async () => {
    const { db, values } = await lake({ t: ids(1) });
    db.registerTable('mine', () => from.csv(fileOf('id\n5\n')));
    db.registerFunction('f', { args: [], returns: t.int8(), run: () => 1 });
    await expect(db.execute`CREATE VIEW v AS SELECT * FROM mine`).toFailWith('INVALID_ARGUMENT', 'TEMPORARY');
    await expect(db.execute`CREATE VIEW v AS SELECT f()`).toFailWith('INVALID_ARGUMENT', 'TEMPORARY');
    await expect(db.execute`CREATE VIEW v AS SELECT ${1}`).toFailWith('UNSUPPORTED', 'parameter');
    await expect(db.execute`CREATE VIEW v AS SELECT di FROM t`).toFailWith('INVALID_ARGUMENT', '"id"', {
      column: 25,
    });
    await db.execute`CREATE TEMPORARY VIEW v AS SELECT id + f() FROM mine`;
    expect(await values('SELECT * FROM v')).toEqual([6]);
  });

  test('is no table, does not read itself, and says when its table has gone', async () => {
    const { db, values } = await lake({ t: ids(1) });
    await runAll(db, 'CREATE VIEW a AS SELECT * FROM t', 'CREATE VIEW b AS SELECT * FROM a');
    await expect(db.execute`CREATE OR REPLACE VIEW a AS SELECT * FROM b`).toFailWith(
      'INVALID_ARGUMENT',
      'read itself',
    );
    await expect(db.execute`CREATE OR REPLACE VIEW t AS SELECT 1`).toFailWith('ALREADY_EXISTS', 'table');
    await expect(db.execute`CREATE TABLE a (n INT)`).toFailWith('ALREADY_EXISTS', 'view');
    await expect(db.execute`INSERT INTO a VALUES (1)`).toFailWith('INVALID_ARGUMENT', 'is a view');
    await expect(db.execute`DROP TABLE a`).toFailWith('INVALID_ARGUMENT', 'DROP VIEW');
    await db.execute`DROP TABLE t`;
    await expect(values('SELECT * FROM b')).toFailWith(
      'NOT_FOUND',
      'The view "b" cannot be read. There is no table "t".',
      { column: 15 },
    );
  });

  test('of a later format is refused', async () => {
    const { db, folder, values } = await lake();
    await db.execute`CREATE VIEW v AS SELECT 1`;
    await write(join(folder, '_lancewright_views'), [{ id: ['later'], format: 2, sql: '', columns: [] }]);
    await expect(values('SELECT * FROM later')).toFailWith('UNSUPPORTED', 'Upgrade');
  });
});

describe('a REST namespace', () => {
  test('is listed page by page', async () => {
    const root = freshPath('lake');
    const names = range(130, (index) => `t${String(index).padStart(3, '0')}`);
    for (const name of names) await write(join(root, `${name}.lance`), ids(1), { fsync: false });
    const { url, requests } = await proxied(await restServer(root));
    expect(await tablesOf(await connected(url))).toEqual(names.map((name) => `public.${name}`));
    expect(requests.some((request) => request.url.includes('page_token='))).toBe(true);
  });

  test('gets the headers, which no error shows', async () => {
    const { url, requests } = await proxied('', () => [
      401,
      JSON.stringify({ code: 16, error: 'the token s3cr3t has expired' }),
    ]);
    const { values } = await connected(url, { headers: { authorization: 'Bearer s3cr3t' } });
    await expect(values('SELECT * FROM t')).toFailWith(
      'STORAGE',
      /the token … has expired\. Check the headers/,
    );
    expect(requests).toMatchObject([{ headers: { authorization: 'Bearer s3cr3t' } }]);
    await expect(connect(url.replace('//', '//me:s3cr3t@'))).toFailWith('INVALID_ARGUMENT', /^(?!.*s3cr3t)/);
  });

  test.each([
    ['a page of HTML', [404, '<html>'], 'Lance REST namespace'],
    ['a redirect', [307, '', { location: '/elsewhere' }], 'status 307'],
    [
      'pages without an end',
      [200, JSON.stringify({ tables: [], namespaces: [], page_token: 'again', location: freshPath() })],
      'circle',
    ],
  ])('that answers with %s is named', async (_, answer, message) => {
    const { url } = await proxied('', () => answer);
    await expect((await connected(url)).values('SHOW TABLES')).toFailWith('STORAGE', message);
  });

  test('is asked again when it is busy, but never to make a change twice', async () => {
    const root = freshPath('lake');
    await write(join(root, 't.lance'), ids(1));
    let count = 0;
    const { url, requests } = await proxied(await restServer(root), (request) =>
      count++ < 2 || request.url.endsWith('/drop') ? [503, '{"code":17,"error":"busy"}'] : undefined,
    );
    const { db, values } = await connected(url);
    expect(await values('SELECT id FROM t')).toEqual([0]);
    await expect(db.execute`DROP TABLE t`).toFailWith('STORAGE', 'busy');
    expect(requests.filter((request) => request.url.endsWith('/drop'))).toHaveLength(1);
  });

  test('that manages versions is read but not written to', async () => {
    const root = freshPath('lake');
    await write(join(root, 't.lance'), ids(1));
    const { db, values } = await connected(
      await restServer(root, { table_version_tracking_enabled: 'true' }),
    );
    expect(await values('SELECT id FROM t')).toEqual([0]);
    await expect(db.execute`INSERT INTO t VALUES (1)`).toFailWith('UNSUPPORTED', 'manages the versions');
  });

  test('hands out the way to S3, and is asked again before that expires', async () => {
    const { url, requests } = await proxied(
      await restServer(freshUrl(), S3_PROPERTIES),
      async (_, forward) => {
        const [status, text] = await forward();
        const vended = { ...storageOptions, expires_at_millis: String(Date.now() + 60_000) };
        return [
          status,
          text.includes('"location"')
            ? JSON.stringify({ ...JSON.parse(text), storage_options: vended })
            : text,
        ];
      },
    );
    const { db, values } = await connected(url);
    await db.execute`CREATE TABLE t AS SELECT 1 AS id`;
    requests.length = 0;
    expect(await values('SELECT id FROM t')).toEqual([1]);
    expect(requests.filter((request) => request.url.endsWith('/t/describe')).length).toBeGreaterThan(1);
  });

  test('takes over a table that was only declared', async () => {
    const root = freshPath('lake');
    await upstream(root, "ns.declare_table(n.DeclareTableRequest(id=['t']))");
    const { db, values } = await connected(await restServer(root));
    await expect(values('SELECT * FROM t')).toFailWith('NOT_FOUND');
    await db.execute`CREATE TABLE t AS SELECT 1 AS id`;
    expect(await upstream(root, "return read('t')")).toEqual([{ id: 1 }]);
  });
});
