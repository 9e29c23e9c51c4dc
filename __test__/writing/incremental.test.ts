import { existsSync } from 'node:fs';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { tableFromArrays } from 'apache-arrow';
import { from, openDataset, openWriter } from 'lancewright';
import { freshPath, ids, range, readRows } from '../support/datasets';
import { pylanceRows } from '../support/pylance';

async function opened(options?) {
  const path = freshPath();
  return { path, load: await (await openWriter(path)).openIncremental(options) };
}

test('10,000 small writes make one version and one file', async () => {
  const { path, load } = await opened();
  for (const row of ids(10_000)) await load.write([row]);
  await expect(openDataset(path)).toFailWith('NOT_FOUND');
  expect(await load.close()).toMatchObject({ version: 1, rowsWritten: 10_000, filesWritten: 1 });
  expect(await pylanceRows(path)).toHaveRows(ids(10_000));
});

test('chunks of every kind land in call order, awaited or not', async () => {
  const { path, load } = await opened();
  const chunks = [
    ids(1),
    tableFromArrays({ id: Int8Array.of(1) }),
    Readable.from(ids(1, 2)),
    from.columns({ id: [3] }),
    ids(1, 4),
  ];
  await Promise.all([...chunks.map((chunk) => load.write(chunk)), load.close()]);
  expect(await pylanceRows(path)).toEqual(ids(5));
});

test('a row or buffer may change once its write has resolved', async () => {
  const { path, load } = await opened();
  const id = new Float64Array(1);
  const row = { id: 0 };
  for (; row.id < 6; row.id += 2) {
    await load.write([row]);
    await load.write(from.columns({ id: id.fill(row.id + 1) }));
  }
  await load.close();
  expect(await readRows(path)).toEqual(ids(6));
});

test.each([
  ['a bad row', [{ id: 'a' }], { code: 'INVALID_VALUE', row: 200_000 }],
  ['what is no source', { id: 1 }, { code: 'INVALID_ARGUMENT' }],
])('%s fails the whole load, and every later call with the same error', async (_, chunk, expected) => {
  const { path, load } = await opened();
  await load.write(ids(200_000));
  const error = await load.write(chunk).catch((thrown) => thrown);
  expect(error).toMatchObject(expected);
  await expect(load.write(ids(1))).rejects.toBe(error);
  await expect(load.close()).rejects.toBe(error);
  expect(existsSync(path)).toBe(false);
});

test('abort, and disposal before close, discard the rows', async () => {
  for (const end of ['abort', Symbol.asyncDispose]) {
    const { path, load } = await opened();
    await load.write(ids(200_000));
    await load[end]();
    expect(existsSync(path)).toBe(false);
    await expect(load.close()).toFailWith('CLOSED', 'aborted');
  }
});

test('a signal aborts a load between its writes', async () => {
  const controller = new AbortController();
  const { path, load } = await opened({ signal: controller.signal });
  await load.write(ids(200_000));
  controller.abort('enough');
  await expect(load.close()).rejects.toBe('enough');
  expect(existsSync(path)).toBe(false);
});

test('after close, the result stands and writes are refused', async () => {
  const { path, load } = await opened();
  await load.write(ids(1));
  const result = await load.close();
  await load.abort();
  await expect(load.write(ids(1))).toFailWith('CLOSED');
  expect(await load.close()).toBe(result);
  expect(await readRows(path)).toEqual(ids(1));
});

describe.each([
  ['toWritable', (source, load) => pipeline(Readable.from(source), load.toWritable())],
  [
    'toWritableStream',
    (source, load) => Readable.toWeb(Readable.from(source)).pipeTo(load.toWritableStream()),
  ],
])('%s', (_, pipe) => {
  test('takes rows and batches, and commits at the end', async () => {
    const { path, load } = await opened();
    await pipe([...ids(500), ids(2, 500), tableFromArrays({ id: Float64Array.of(502) }).batches[0]], load);
    expect(await pylanceRows(path)).toEqual(ids(503));
    expect(await load.close()).toMatchObject({ rowsWritten: 503 });
  });

  test('aborts when the source fails', async () => {
    const { path, load } = await opened();
    function* failing() {
      yield* range(3, () => ids(100_000));
      throw new Error('broken');
    }
    await expect(pipe(failing(), load)).rejects.toThrow('broken');
    await expect(load.close()).toFailWith('CLOSED');
    expect(existsSync(path)).toBe(false);
  });

  test('fails on a bad row, and on bytes', async () => {
    await expect(pipe([{ id: 1 }, { id: 'a' }], (await opened()).load)).toFailWith('INVALID_VALUE', 'Row 1');
    await expect(pipe([Buffer.from('id\n1')], (await opened()).load)).toFailWith(
      'INVALID_ARGUMENT',
      'from.csv',
    );
  });
});
