import { getEventListeners } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { from, localStore, memoryStore, openDataset, openWriter, t, write } from 'lancewright';
import {
  collect,
  filesIn,
  freshPath,
  gate,
  ids,
  range,
  readRows,
  roundTrip,
  schemaAt,
  written,
} from '../support/datasets';
import { py, pylanceRows, pylanceTypes } from '../support/pylance';

const Ids = t.schema({ id: t.int32() });

describe('modes', () => {
  test('append creates the dataset, then adds a version each time', async () => {
    const path = freshPath();
    const result = await write(path, ids(3));
    const bytesWritten = await py(
      'return lance.dataset(path).get_fragments()[0].metadata.files[0].file_size_bytes',
      { path },
    );
    expect(result).toEqual({
      version: 1,
      rowsWritten: 3,
      bytesWritten,
      filesWritten: 1,
      rowsRejected: 0,
      rowsDeleted: 0,
      rowsInserted: 3,
      rowsUpdated: 0,
      rowsSkipped: 0,
      duplicate: false,
    });
    expect(await write(path, ids(2, 3))).toMatchObject({ version: 2, rowsWritten: 2 });
    expect(await pylanceRows(path)).toEqual(ids(5));
  });

  test('create refuses an existing dataset before it reads a row', async () => {
    const path = await written(ids(1), { mode: 'create' });
    const source = ids(2).values();
    await expect(write(path, source, { mode: 'create' })).toFailWith('ALREADY_EXISTS', path);
    expect([...source]).toEqual(ids(2));
  });

  test('overwrite replaces the rows and the schema, and keeps the history and the file version', async () => {
    const path = await written(ids(2), { fileVersion: '2.1' });
    await write(path, [{ id: 'now text' }], { mode: 'overwrite', fileVersion: '2.2' });
    expect(await pylanceRows(path)).toEqual([{ id: 'now text' }]);
    expect(await py('return lance.dataset(path).data_storage_version', { path })).toBe('2.1');
    expect(await (await openDataset(path, { version: 1 })).scan().toArray()).toEqual(ids(2));
  });

  test('appending no rows makes no version', async () => {
    const path = await written(ids(1));
    const before = filesIn(path);
    expect(await write(path, [])).toMatchObject({ version: 1, rowsWritten: 0, filesWritten: 0 });
    expect(filesIn(path)).toEqual(before);
  });

  test('no rows with a known schema create or overwrite with an empty dataset', async () => {
    const path = await written([], { schema: Ids });
    expect(await pylanceTypes(path)).toEqual({ id: 'int32' });
    await write(path, ids(2));
    expect(await write(path, [], { mode: 'overwrite' })).toMatchObject({ version: 3 });
    expect([await pylanceRows(path), await schemaAt(path)]).toEqual([[], Ids]);
  });

  test.each([[[]], [[{}, {}]]])('%j with no schema is refused', async (rows) => {
    const path = freshPath();
    await expect(write(path, rows)).toFailWith('INVALID_ARGUMENT', 'schema');
    expect(existsSync(path)).toBe(false);
  });
});

describe('a declared schema', () => {
  const existing = () => written([], { schema: t.schema({ id: t.int32(), name: t.nullable(t.string()) }) });

  test.each([
    [{ id: t.int64() }, 'int32 in the dataset, but int64'],
    [{ name: t.string() }, 'id is required'],
    [{ id: t.int32(), age: t.int8() }, 'not in the dataset'],
  ])('%j must agree with the dataset', async (columns, reason) => {
    await expect(write(await existing(), [], { schema: t.schema(columns) })).toFailWith(
      'SCHEMA_MISMATCH',
      reason,
    );
  });

  test('may order the columns differently, leave out nullable ones and be stricter', async () => {
    const path = await existing();
    const strict = t.schema({ name: t.string(), id: t.int32() });
    await write(path, [{ id: 1 }], { schema: Ids });
    await write(path, [{ id: 2, name: 'a' }], { schema: strict });
    await expect(write(path, [{ id: 3 }], { schema: strict })).toFailWith('INVALID_VALUE', 'required');
    expect(await pylanceRows(path)).toEqual([
      { id: 1, name: null },
      { id: 2, name: 'a' },
    ]);
    expect((await schemaAt(path)).fields[1].type.nullable).toBe(true);
  });

  test('is plain JSON', async () => {
    const schema = t.schema({
      a: t.list(t.nullable(t.timestamp('us', null))),
      b: t.map(t.string(), t.vector(2)),
    });
    expect(await schemaAt(await written([], { schema: JSON.parse(JSON.stringify(schema)) }))).toEqual(schema);
  });
});

describe('sources', () => {
  const rows = ids(5000);
  test.each(
    Object.entries({
      'a Set': () => new Set(rows),
      'a generator': () => rows.values(),
      'an async generator of arrays': async function* () {
        yield rows.slice(0, 7);
        yield [];
        yield* rows.slice(7);
      },
      'a Node stream': () => Readable.from(rows),
      'a Web stream': () => Readable.toWeb(Readable.from(rows)),
      'a scan': async () => (await openDataset(await written(rows))).scan(),
      "a scan's rows": async () => (await openDataset(await written(rows))).scan().rows(),
    }),
  )('%s is a source', async (_, make) => {
    expect(await pylanceRows(await written(await make()))).toHaveRows(rows);
  });

  test('a generator may reuse one object and one buffer', async () => {
    function* reusing() {
      const row = { id: 0, vec: new Float32Array(1), bytes: new Uint8Array(1), tags: [''] };
      for (row.id = 0; row.id < 200; row.id++) {
        [row.vec[0], row.bytes[0], row.tags[0]] = [row.id, row.id, `${row.id}`];
        yield row;
      }
    }
    expect(await roundTrip(reusing())).toHaveRows(
      range(200, (id) => ({ id, vec: Float32Array.of(id), bytes: Uint8Array.of(id), tags: [`${id}`] })),
    );
  });

  test.each([
    ['events.csv', 'from.csv(path)'],
    [Buffer.from('a,b'), 'from.file(bytes)'],
    [Readable.from([Buffer.from('a')], { objectMode: false }), 'from.csv(stream)'],
    [new Blob(['a']).stream(), 'from.csv(stream)'],
    [{ id: 1 }, 'pass [row]'],
    [Promise.resolve([]), 'await it'],
    [function* rowsOf() {}, 'pass what it returns'],
    [undefined, 'Received undefined'],
  ])('what is no source is refused with a hint (%#)', async (source, hint) => {
    await expect(written(source)).toFailWith('INVALID_ARGUMENT', hint);
  });

  test.each([null, 7, 'text', new Date(0)])('%p is not a row', async (item) => {
    await expect(written([...ids(100), item])).toFailWith('INVALID_VALUE', 'a row is an object', {
      row: 100,
    });
  });

  test("an error of the caller's own comes back as it was thrown, and leaves nothing", async () => {
    const error = new RangeError('mine');
    const fail = () => {
      throw error;
    };
    function* failing() {
      yield ids(300_000);
      fail();
    }
    const getter = Object.defineProperty({}, 'id', { enumerable: true, get: fail });
    for (const [source, options] of [
      [failing()],
      [[...ids(100), getter]],
      [ids(1), { onProgress: fail }],
      [[{ id: 1 }, 7], { onBadRow: fail }],
    ]) {
      const path = freshPath();
      await expect(write(join(path, 'deeper'), source, { maxRowsPerFile: 50_000, ...options })).rejects.toBe(
        error,
      );
      expect(existsSync(path)).toBe(false);
    }
  });

  test('a refused row closes the generator that made it', async () => {
    const closed = jest.fn();
    function* rowsOf() {
      try {
        yield* [{ id: 1 }, { id: 'a' }, { id: 2 }];
      } finally {
        closed();
      }
    }
    await expect(written(rowsOf())).toFailWith('INVALID_VALUE');
    expect(closed).toHaveBeenCalled();
  });
});

describe('options', () => {
  test.each([
    [{ maxRowPerFile: 1 }, 'unknown option "maxRowPerFile". Did you mean "maxRowsPerFile"?'],
    [{ mode: 'merge' }, /mode must be 'append', .*received "merge"/],
    [{ memoryLimit: '1GB' }, 'memoryLimit must be a whole number'],
    [{ fileVersion: 2.1 }, "'2.0', '2.1' or '2.2'"],
    [{ schema: { id: t.int8() } }, 't.schema'],
    [{ types: { id: t.int8 } }, 'call it'],
    [{ types: { id: { kind: 'int33' } } }, 'Did you mean "int32"?'],
    [{ schema: Ids, types: {} }, 'not both'],
    [{ checkpoint: { name: 'a' } }, 'value must be a string'],
    ['overwrite', 'expected an object of options'],
  ])('%j is refused', async (options, reason) => {
    await expect(written(ids(1), options)).toFailWith('INVALID_ARGUMENT', reason);
  });

  test("a writer's option on one of its writes is pointed to openWriter", async () => {
    await using writer = await openWriter(freshPath());
    await expect(writer.write([], { schema: Ids })).toFailWith('INVALID_ARGUMENT', 'openWriter');
  });

  test('maxRowsPerFile is exact, whatever the batches', async () => {
    const path = await written([ids(7), ids(18, 7)], { maxRowsPerFile: 10 });
    expect(
      await py('return [f.count_rows() for f in lance.dataset(path).get_fragments()]', { path }),
    ).toEqual([10, 10, 5]);
  });

  test('onProgress rises to the result', async () => {
    const reports = [];
    const { bytesWritten } = await write(freshPath(), ids(400_000), {
      onProgress: (progress) => reports.push(progress),
    });
    expect(reports.at(-1)).toEqual({ rows: 400_000, bytes: bytesWritten, fraction: 1 });
    expect(reports[0].fraction).toBeCloseTo(reports[0].rows / 400_000);
    expect(reports.map(({ rows }) => rows)).toEqual(
      reports.map(({ rows }) => rows).toSorted((a, b) => a - b),
    );
    expect(reports[0].rows).toBeLessThan(400_000);
  });
});

describe('bad rows', () => {
  const schema = t.schema({ tags: t.list(t.string()), name: t.string(), id: t.int32() });
  const rows = range(3000, (id) => ({
    tags: [`é${id}`, 'b'],
    name: `n${id}`,
    id: id % 100 === 0 ? 0.5 : id,
  }));

  test('onBadRow hears of each, and the rows around it are untouched', async () => {
    const heard = [];
    const path = freshPath();
    const result = await write(path, rows, {
      schema,
      onBadRow: async (error, row) => heard.push([error.row, row]),
    });
    expect(result).toMatchObject({ rowsWritten: 2970, rowsRejected: 30 });
    expect(heard).toEqual(range(30, (index) => [index * 100, rows[index * 100]]));
    expect(await pylanceRows(path)).toHaveRows(rows.filter(({ id }) => id !== 0.5));
  });

  test('one more than maxBadRows fails the write', async () => {
    expect(await write(freshPath(), rows, { schema, maxBadRows: 30 })).toMatchObject({ rowsRejected: 30 });
    await expect(written(rows, { schema, maxBadRows: 29, onBadRow() {} })).toFailWith(
      'LIMIT_EXCEEDED',
      'maxBadRows',
      { row: 2900 },
    );
  });

  test('a write all of whose rows are refused fails, even an overwrite', async () => {
    const path = await written(ids(1), { schema: Ids });
    await expect(write(path, [{ id: 'a' }], { schema: Ids, mode: 'overwrite', onBadRow() {} })).toFailWith(
      'INVALID_VALUE',
      'Every row was refused',
    );
    expect(await readRows(path)).toEqual(ids(1));
  });
});

describe('abort', () => {
  const reason = new Error('stop');

  test('rejects with the reason, closes the source, and leaves no version and no files', async () => {
    const path = await written(ids(1));
    const before = filesIn(path);
    const controller = new AbortController();
    const closed = jest.fn();
    function* endless() {
      try {
        for (;;) {
          yield ids(1000);
          if (filesIn(path).length > before.length + 2) controller.abort(reason);
        }
      } finally {
        closed();
      }
    }
    await expect(write(path, endless(), { signal: controller.signal, maxRowsPerFile: 20_000 })).rejects.toBe(
      reason,
    );
    expect(closed).toHaveBeenCalled();
    expect(filesIn(path)).toEqual(before);
  });

  test('does not wait for a source that hangs', async () => {
    const stream = new PassThrough({ objectMode: true });
    const cancel = jest.fn();
    const stuck = (async function* () {
      yield await new Promise(() => {});
    })();
    for (const source of [stream, new ReadableStream({ cancel }), stuck]) {
      const signal = AbortSignal.timeout(20);
      await expect(written(source, { signal })).rejects.toMatchObject({ name: 'TimeoutError' });
    }
    expect([stream.destroyed, cancel.mock.calls.length]).toEqual([true, 1]);
  });

  test('that came before the write writes nothing', async () => {
    const [path, stream] = [freshPath(), Readable.from(ids(1))];
    await expect(write(path, stream, { signal: AbortSignal.abort(reason) })).rejects.toBe(reason);
    expect([existsSync(path), stream.destroyed]).toEqual([false, true]);
  });

  test('of many writes by one signal stops all, with one listener that goes with them', async () => {
    const [controller, held] = [new AbortController(), gate()];
    const { signal } = controller;
    let reading = 0;
    async function* stuck(text) {
      if (++reading === 24) held.open();
      yield text ? Buffer.from('id\n1\n') : { id: 1 };
      await new Promise(() => {});
    }
    const writes = range(24, (index) =>
      write(memoryStore(), index % 2 ? from.csv(stuck(true)) : stuck(), { signal }).catch((error) => error),
    );
    await held.opened;
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    controller.abort(reason);
    expect(await Promise.all(writes)).toEqual(range(24, () => reason));
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });

  test('is ignored once the commit is under way', async () => {
    const [store, controller] = [memoryStore(), new AbortController()];
    const create = (key, body) => (controller.abort(reason), store.create(key, body));
    expect(await write({ ...store, create }, ids(1), { signal: controller.signal })).toMatchObject({
      version: 1,
    });
    expect(await readRows(store)).toEqual(ids(1));
  });
});

describe('locations', () => {
  test('a path, a file URL and a local store name the same dataset', async () => {
    const path = freshPath('a b%20#é');
    const url = pathToFileURL(path);
    for (const [id, location] of [path, url, url.href, localStore(path)].entries())
      await write(location, [{ id }]);
    expect(await readRows(path)).toEqual(ids(4));
  });

  test('a file in the way is a STORAGE error that names it', async () => {
    const path = freshPath();
    mkdirSync(path);
    writeFileSync(join(path, 'data'), '');
    await expect(write(path, ids(1))).toFailWith('STORAGE', join(path, 'data'));
  });

  test.each([
    ['', 'path'],
    [7, 'A location is'],
    [{ uri: 'x', get() {} }, 'lacks head'],
  ])('%j is no location', async (location, reason) => {
    await expect(write(location, ids(1))).toFailWith('INVALID_ARGUMENT', reason);
  });

  test("a caller's own store gets files that pylance reads", async () => {
    const path = freshPath();
    const rows = range(60_000, (id) => ({ id, text: String(Math.sin(id)).repeat(4) }));
    await write('mine://data', rows, {
      storage: () => ({ ...localStore(path) }),
      compression: 'none',
      memoryLimit: 1 << 22,
    });
    expect(await pylanceRows(path)).toHaveRows(rows);
    expect(await readRows({ ...localStore(path) })).toHaveRows(rows);
  });

  test('a store that takes nothing holds the source back, inside memoryLimit', async () => {
    const [store, blocked, stalled] = [memoryStore(), gate(), gate()];
    const put = async (key, body) => (stalled.open(), await blocked.opened, store.put(key, body));
    let pulled = 0;
    function* megabytes() {
      for (; pulled < 100; pulled++) yield { bytes: new Uint8Array(1 << 20) };
    }
    const writing = write({ ...store, put }, megabytes(), { memoryLimit: 16 << 20, compression: 'none' });
    await stalled.opened;
    for (let last; last !== pulled; await new Promise((resolve) => setTimeout(resolve, 100))) last = pulled;
    expect(pulled).toBeLessThanOrEqual(16);
    blocked.open();
    expect(await writing).toMatchObject({ rowsWritten: 100 });
  });

  test('a store that fails leaves nothing behind', async () => {
    const store = memoryStore();
    const cause = new Error('disk on fire');
    const put = (key, body) => (key.endsWith('-2.lance') ? Promise.reject(cause) : store.put(key, body));
    await expect(write({ ...store, put }, ids(50), { maxRowsPerFile: 10 })).toFailWith(
      'STORAGE',
      'disk on fire',
      { cause },
    );
    expect(await collect(store.list(''))).toEqual([]);
  });
});

test('a writer waits for its writes when it closes, and takes no more', async () => {
  const path = freshPath();
  const writer = await openWriter(path);
  const writes = range(20, (id) => writer.write([{ id }]));
  await writer.close();
  expect(await (await openDataset(path)).countRows()).toBe(20);
  expect((await Promise.all(writes)).map(({ version }) => version).toSorted((a, b) => a - b)).toEqual(
    range(20, (index) => index + 1),
  );
  await expect(writer.write(ids(1))).toFailWith('CLOSED');
});

test('a stream that fails before it is first read fails the write, not the process', async () => {
  const broken = () => new PassThrough({ objectMode: true }).destroy(new Error('early'));
  await expect(write(freshPath(), broken())).rejects.toThrow('early');
  await using writer = await openWriter(freshPath());
  const load = await writer.openIncremental();
  const calls = [load.write(ids(100_000)), load.write(broken())];
  await expect(Promise.all(calls)).rejects.toThrow('early');
});

test('an onProgress that rejects fails the write', async () => {
  const path = freshPath();
  await expect(write(path, ids(1), { onProgress: () => Promise.reject(new Error('full')) })).rejects.toThrow(
    'full',
  );
  expect(existsSync(path)).toBe(false);
});
