import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { type CommitEvent, eq, localStore, openDataset, openWriter, t, write } from 'lancewright';
import { connect } from 'lancewright/sql';
import { fragmented, freshPath, ids, readRows, written } from '../support/datasets';
import { readersProject } from '../support/docs';
import { runNode } from '../support/node';
import { stalling } from '../support/races';

const CHANNEL = 'lancewright:commit';
const requests = new AsyncLocalStorage();
let events: CommitEvent[];
let contexts: unknown[];
const record = (event) => void (events.push(event), contexts.push(requests.getStore()));
const summary = () => events.map(({ operation, status, version }) => `${operation} ${status} ${version}`);

beforeEach(() => {
  [events, contexts] = [[], []];
  subscribe(CHANNEL, record);
});
afterEach(() => unsubscribe(CHANNEL, record));

test('an event says what a commit did, and cannot be changed', async () => {
  const path = await written(ids(3), { key: 'id' });
  const { duplicate: _, rowsRejected: __, ...result } = await write(path, ids(3, 2), { mode: 'upsert' });
  expect(result).toMatchObject({ version: 2, rowsInserted: 2, rowsUpdated: 1 });
  expect(events[1]).toEqual({
    ...result,
    dataset: localStore(path).uri,
    operation: 'upsert',
    status: 'committed',
    attempts: 1,
    startTime: expect.any(Number),
    durationMs: expect.any(Number),
  });
  expect(Object.isFrozen(events[1])).toBe(true);
});

test('every version has one event, whichever operation made it', async () => {
  const { path, writer } = await fragmented([ids(3), ids(3, 3)]);
  await writer.createIndex('id', { kind: 'btree' });
  await writer.delete(eq('id', 1));
  await writer.addColumns({ n: t.int32() });
  await writer.fillColumns({ n: t.int32() }, { reads: ['id'], run: (rows) => rows.map(() => ({ n: 1 })) });
  await writer.compact();
  await writer.dropIndex('id_idx');
  await writer.setMetadata({ owner: 'ada' });
  await writer.restore(2);

  const committed = events.filter(({ status }) => status === 'committed');
  const versions = await (await openDataset(path)).versions();
  expect(committed.map(({ version }) => version)).toEqual(versions.map(({ version }) => version));
  expect([...new Set(committed.map(({ operation }) => operation))].join(' ')).toBe(
    'append index delete alterSchema fill reserveFragments compact dropIndex setMetadata restore',
  );
});

test("an appender's commits and its background compactions have events", async () => {
  const writer = await openWriter(freshPath(), { fsync: false });
  const appender = await writer.openAppender();
  for (const row of ids(40)) await appender.append(row);
  await writer.close();
  const count = (name) =>
    events.filter((event) => event.operation === name && event.status === 'committed').length;
  expect(count('compact')).toBeGreaterThan(0);
  expect(appender.stats()).toMatchObject({ commits: count('append'), compactions: count('compact') });
});

test('SQL statements have events', async () => {
  const db = await connect(freshPath('lake'));
  await db.execute('CREATE TABLE t AS SELECT 1 AS id');
  await db.execute('DELETE FROM t WHERE id = 1');
  await db.close();
  expect(events.at(-1)).toMatchObject({ operation: 'delete', status: 'committed', rowsDeleted: 1 });
});

test('a commit that makes no version says why', async () => {
  const { writer } = await fragmented([ids(1)]);
  await writer.delete(eq('id', 7));
  for (const _ of [1, 2]) await writer.setMetadata({ a: 'b' }, { checkpoint: { name: 'c', value: '1' } });
  expect(summary().slice(1)).toEqual([
    'delete unchanged 1',
    'setMetadata committed 2',
    'setMetadata duplicate 2',
  ]);
});

test('a lost race is another attempt of the same commit', async () => {
  const path = await written(ids(1));
  await write(
    stalling(path, () => write(path, ids(1, 1))),
    ids(1, 2),
  );
  expect(events.map(({ version, attempts }) => [version, attempts])).toEqual([
    [1, 1],
    [2, 1],
    [3, 2],
  ]);
});

test('a failed commit has its code and no counts', async () => {
  const path = await written(ids(1));
  const store = stalling(path, () => write(path, ids(1, 1)));
  await expect(write(store, ids(1, 2), { expectedVersion: 1 })).toFailWith('CONFLICT');
  expect(events.at(-1)).toMatchObject({
    status: 'failed',
    errorCode: 'CONFLICT',
    version: undefined,
    rowsWritten: 0,
  });
});

test('an aborted commit is told apart from a failure', async () => {
  const path = await written(ids(1));
  const controller = new AbortController();
  // The second commit is aborted while it waits for the first.
  const writer = await openWriter(stalling(path, () => controller.abort(new Error('enough'))));
  const first = writer.setMetadata({ a: 'b' });
  await expect(writer.setMetadata({ c: 'd' }, { signal: controller.signal })).rejects.toThrow('enough');
  await first;
  expect(events.map(({ errorCode }) => errorCode)).toContain('ABORTED');
});

test("a commit in doubt has an event, without the store's message", async () => {
  const inner = localStore(await written(ids(1)), { fsync: false });
  let isDown = false;
  const guarded =
    (method) =>
    async (key, ...rest) => {
      isDown ||= method === 'create' && key.startsWith('_versions');
      if (isDown) throw new Error('signature=hunter2');
      return inner[method](key, ...rest);
    };
  const store = { ...inner, create: guarded('create'), get: guarded('get'), head: guarded('head') };
  await expect(write(store, ids(1, 1))).toFailWith('COMMIT_UNKNOWN');
  expect(events.at(-1)).toMatchObject({ status: 'inDoubt', errorCode: 'COMMIT_UNKNOWN', rowsWritten: 0 });
  expect(JSON.stringify(events)).not.toContain('hunter2');
});

test('a subscriber runs in the context of the call, though commits wait for each other', async () => {
  const { writer } = await fragmented([ids(1)]);
  await Promise.all([2, 3, 4].map((count) => requests.run(count, () => writer.write(ids(count)))));
  expect(contexts.slice(1)).toEqual(events.slice(1).map(({ rowsWritten }) => rowsWritten));
  expect(contexts).toHaveLength(4);
});

test('a subscriber that throws does not fail the commit', async () => {
  const path = freshPath();
  const main = `
    import { subscribe } from 'node:diagnostics_channel';
    import { write } from 'lancewright';
    process.on('uncaughtException', ({ name }) => console.log(name));
    subscribe('${CHANNEL}', (event) => (event.version = 9));
    console.log('version', (await write(process.argv[2], [{ id: 1 }])).version);`;
  const { stdout } = await runNode(['main.js', path], readersProject({ 'main.js': main }));
  expect(stdout.trim().split('\n').toSorted()).toEqual(['TypeError', 'version 1']);
  expect(await readRows(path)).toEqual([{ id: 1 }]);
});
