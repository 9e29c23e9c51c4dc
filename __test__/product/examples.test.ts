import { setTimeout } from 'node:timers/promises';
import { byId, freshPath, range, readRows } from '../support/datasets';
import { fileOf, folderOf } from '../support/files';
import { runNode, startNode } from '../support/node';
import { agreedRows, withPylance } from '../support/pylance';
import { randomFrom } from '../support/samples';

test('the HTTP service loses no event that it answered, whether it is killed or stopped', async () => {
  const [path, log, answered] = [freshPath(), freshPath('log'), []];
  let count = 0;
  for (const signal of ['SIGKILL', 'SIGTERM'] as const) {
    const service = startNode(['examples/http-ingest.mjs', path, log, '0']);
    const url = (await service.printed()).split(' ').at(-1);
    const post = (body) =>
      fetch(`${url}/events`, {
        method: 'POST',
        body: typeof body === 'string' ? body : JSON.stringify(body),
      });
    const event = (name) => ({ user: 'ada', name, at: '2030-01-31T12:00:00Z', properties: { deep: [1] } });
    expect([(await post('{')).status, (await post('x'.repeat(2 ** 21))).status]).toEqual([400, 413]);
    expect((await (await post({ ...event('bad'), at: 'noon' })).json()).error).toMatch(/^Row 0, at: /);
    expect(await (await fetch(`${url}/metrics`)).json()).toMatchObject({ rowsRejected: 1, pendingRows: 0 });

    const clients = range(8, async () => {
      for (let name; (await post(event((name = `e${count++}`))).catch(() => undefined))?.status === 204;)
        answered.push(name);
    });
    for (const enough = answered.length + 200; answered.length < enough;) await setTimeout(2);
    service.child.kill(signal);
    await Promise.all(clients);
    expect(await service.ended).toMatchObject({ status: signal === 'SIGKILL' ? signal : 0, stderr: '' });
  }
  const names = await withPylance(path, "return ds.to_table()['name'].to_pylist()");
  expect([new Set(names).size, answered.filter((name) => !names.includes(name))]).toEqual([names.length, []]);
});

test('the queue consumer loads each message once, though it is killed again and again', async () => {
  const orders = range(30_000, (id) => JSON.stringify({ id, total: '1.50' }));
  const queue = fileOf(
    [...orders.slice(0, 150), '{', '{"id":1.5}', ...orders.slice(150)].join('\n'),
    'ndjson',
  );
  const [path, random] = [freshPath(), randomFrom(1)];
  const argv = ['examples/queue-consumer.mjs', queue, path];
  for (let round = 0; round < 5; round++) {
    const consumer = startNode(argv);
    await consumer.printed(1 + random.below(20));
    consumer.child.kill('SIGKILL');
    await consumer.ended;
  }
  expect((await readRows(path)).length).toBeLessThan(30_000);
  expect((await runNode(argv)).status).toBe(0);
  expect(await runNode(argv)).toMatchObject({ status: 0, stdout: '' });
  expect(await withPylance(path, "return ds.to_table()['id'].to_pylist() == list(range(30_000))")).toBe(true);
});

test('the mirror of a PostgreSQL table ends equal to it, although it is killed and events come again', async () => {
  const [random, table, events, path] = [randomFrom(4), new Map(), [], freshPath()];
  for (let lsn = 1; lsn <= 2000; lsn++) {
    const [id, source] = [random.below(150), { lsn }];
    const before = table.get(id);
    if (before && random.below(4) === 0) {
      table.delete(id);
      events.push({ op: 'd', before: { id }, after: null, source }, null);
      continue;
    }
    const keepsNotes = before && random.below(2) === 0;
    const after = {
      id,
      name: random.below(9) ? `name ${lsn}` : null,
      notes: keepsNotes ? before.notes : `notes ${lsn}`,
    };
    table.set(id, { ...after, lsn });
    events.push({
      op: before ? 'u' : 'c',
      after: keepsNotes ? { ...after, notes: '__debezium_unavailable_value' } : after,
      source,
    });
    if (lsn % 500 === 0) events.push(...events.slice(-130));
  }
  const argv = [
    'examples/postgres-mirror.mjs',
    fileOf(events.map((event) => JSON.stringify(event)).join('\n'), 'ndjson'),
    path,
  ];
  for (let kills = 0; kills < 3; kills++) {
    const mirror = startNode(argv);
    await mirror.printed(2);
    await setTimeout(random.below(20));
    mirror.child.kill('SIGKILL');
    await mirror.ended;
  }
  expect(await runNode(argv)).toMatchObject({ status: 0, stderr: '' });
  expect(byId(await agreedRows(path))).toEqual(byId([...table.values()]));
});

test('the training set has each file once, however often it is loaded, and each epoch another order', async () => {
  const files = range(70, (id) => [`${['cat', 'dog'][id % 2]}/${id}.jpg`, 'x'.repeat(id)]);
  const [folder, path] = [folderOf(Object.fromEntries(files)), freshPath()];
  const argv = ['examples/training-set.mjs', folder, path];
  await runNode(argv);
  const batches = (await runNode(argv)).stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(batches.map(({ labels }) => labels.length)).toEqual([32, 32, 6, 32, 32, 6]);
  expect(batches.reduce((sum, { bytes }) => sum + bytes, 0)).toBe(69 * 70);
  expect([new Set(batches[0].labels), batches[0].bytes === batches[3].bytes]).toEqual([
    new Set(['cat', 'dog']),
    false,
  ]);
  const code =
    "return sorted(len(file.read()) for file in ds.take_blobs('content', indices=list(range(ds.count_rows()))))";
  expect(await withPylance(path, code)).toEqual(range(70, (id) => id));
});
