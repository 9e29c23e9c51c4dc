import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openDataset, openWriter, write } from 'lancewright';
import { filesIn, ids, readRows, written } from './support/datasets';
import { MapStore } from './support/hand-made-store';
import { py, pylanceRows } from './support/pylance';

test('expectedVersion is checked before the rows are read, and again at the commit', async () => {
  const path = await written(ids(1), { expectedVersion: 0 });
  await expect(write(path, ids(1), { expectedVersion: 2 })).toFailWith('CONFLICT', 'is at version 1');
  await using writer = await openWriter(path);
  const load = await writer.openIncremental({ expectedVersion: 1 });
  await load.write(ids(1, 7));
  await writer.write(ids(1, 1), { expectedVersion: 1 });
  const before = filesIn(path);
  await expect(load.close()).toFailWith('CONFLICT', 'is at version 2');
  expect([await readRows(path), filesIn(path)]).toEqual([ids(2), before]);
});

test('a message is saved where pylance finds it', async () => {
  const path = await written(ids(1), { message: 'first load' });
  const properties = await py('return lance.dataset(path).read_transaction(1).transaction_properties', {
    path,
  });
  expect(properties).toEqual({ __lance_commit_message: 'first load' });
});

describe('a checkpoint', () => {
  const at = (value, after?) => ({ checkpoint: { name: 'queue', value, after } });

  test('makes a repeated write a duplicate, also after upstream has compacted and cleaned up', async () => {
    const path = await written(ids(1), at('1', null));
    await write(path, ids(1, 1), at('2', '1'));
    await py(
      'ds = lance.dataset(path); ds.optimize.compact_files(); ds.cleanup_old_versions(datetime.timedelta(0))',
      { path },
    );
    const { version, checkpoints } = await openDataset(path);
    expect(checkpoints).toEqual({ queue: '2' });
    expect(await write(path, ids(1, 1), at('2', '1'))).toMatchObject({
      duplicate: true,
      rowsWritten: 0,
      version,
    });
    await expect(write(path, ids(1), at('3', '1'))).toFailWith('CONFLICT', 'is at "2"');
    await expect(write(path, ids(1), at('3', null))).toFailWith('CONFLICT', 'is at "2"');
    expect(await pylanceRows(path)).toEqual(ids(2));
  });

  test('lets one of two racing writes land, and leaves no files of the other', async () => {
    const path = await written(ids(1));
    const results = await Promise.all([write(path, ids(1, 1), at('1')), write(path, ids(1, 1), at('1'))]);
    expect(results.filter(({ duplicate }) => duplicate)).toHaveLength(1);
    expect([await readRows(path), filesIn(join(path, 'data')).length]).toEqual([ids(2), 2]);
  });

  test('advances over a part that has no rows', async () => {
    const path = await written(ids(1), at('1'));
    await write(path, [], at('2', '1'));
    expect([(await openDataset(path)).checkpoints, await pylanceRows(path)]).toEqual([
      { queue: '2' },
      ids(1),
    ]);
  });
});

test('a write that outlasts a cleanup of its next version still lands on top', async () => {
  const path = await written(ids(1));
  await using writer = await openWriter(path);
  const load = await writer.openIncremental();
  for (const id of [1, 2]) await write(path, [{ id }]);
  await py('lance.dataset(path).cleanup_old_versions(datetime.timedelta(0))', { path });
  await load.write(ids(1, 3));
  expect(await load.close()).toMatchObject({ version: 4 });
  expect(await pylanceRows(path)).toEqual(ids(4));
});

test('an empty newest manifest is CORRUPT, and names the file and the last good version, which still opens', async () => {
  const path = await written(ids(1));
  const file = join(path, '_versions/18446744073709551613.manifest');
  writeFileSync(file, '');
  await expect(openDataset(path)).toFailWith('CORRUPT', 'The last good version is 1', { file });
  await expect(write(path, ids(1))).toFailWith('CORRUPT', file);
  expect(await (await openDataset(path, { version: 1 })).scan().toArray()).toEqual(ids(1));
});

/** Operations to sweep: what they do to a dataset of id 0, and the rows that it then has. */
const OPERATIONS = {
  append: [(store) => write(store, ids(4, 1), { maxRowsPerFile: 2 }), ids(5)],
  overwrite: [(store) => write(store, ids(2, 7), { mode: 'overwrite' }), ids(2, 7)],
  'append with a checkpoint': [
    (store) => write(store, ids(1, 1), { checkpoint: { name: 'a', value: '1' } }),
    ids(2),
  ],
  'append in parts': [
    (store) => write(store, ids(300_000, 1), { compression: 'none', memoryLimit: 8 << 20 }),
    ids(300_001),
  ],
  'append that rewrites a column': [(store) => write(store, [{ id: 1, tags: [[1]] }]), ids(2)],
};

/** Fails call number `target` once, or that call and all later ones. */
function failing(inner: MapStore, target: number, when: 'before' | 'after', lasts: boolean) {
  const store = { uri: `map://${Math.random()}`, calls: 0 };
  const guard = async (call) => {
    const isHit = lasts ? store.calls++ >= target : store.calls++ === target;
    if (isHit && when === 'after' && store.calls - 1 === target) await call().catch(() => {});
    return isHit ? Promise.reject(new Error('injected')) : call();
  };
  for (const method of ['get', 'head', 'put', 'create', 'delete'])
    store[method] = (...args) => guard(() => inner[method](...args));
  store['list'] = async function* (prefix) {
    yield* await guard(async () => inner.list(prefix));
  };
  return store;
}

describe.each(Object.entries(OPERATIONS))(
  'every store call of an %s is failed in turn',
  (_, [operate, after]) => {
    test.each([
      ['before', false],
      ['after', false],
      ['before', true],
      ['after', true],
    ] as const)(
      '%s it takes effect (the store stays down: %j), and the caller is told the truth',
      async (when, lasts) => {
        const prepared = new MapStore();
        await write(prepared, [{ id: 0, tags: [] }]);
        const copy = () => Object.assign(new MapStore(), { objects: new Map(prepared.objects) });
        const counting = failing(copy(), Infinity, when, lasts);
        await operate(counting);
        expect(counting.calls).toBeGreaterThan(5);

        async function sweep(target) {
          const inner = copy();
          const outcome = await operate(failing(inner, target, when, lasts)).then(
            () => 'landed',
            (error) => error.code,
          );
          const dataset = await openDataset(inner);
          const hasLanded = dataset.version === 2;
          expect(await dataset.scan({ columns: ['id'] }).toArray()).toHaveRows(hasLanded ? after : ids(1));
          expect((await dataset.verify()).problems).toEqual([]);
          const truths = [hasLanded ? 'landed' : 'STORAGE', ...(lasts ? ['COMMIT_UNKNOWN'] : [])];
          expect({ target, outcome, isTrue: truths.includes(outcome) }).toEqual({
            target,
            outcome,
            isTrue: true,
          });
          if (!hasLanded && !lasts) expect([...inner.objects.keys()]).toEqual([...prepared.objects.keys()]);
        }
        await Promise.all(Array.from({ length: counting.calls }, (_unused, target) => sweep(target)));
      },
    );
  },
);
