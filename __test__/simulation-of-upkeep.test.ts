// Processes change one dataset at once, with real files. Each version must hold what its operation
// would make of the one before, had it run alone.
import fc from 'fast-check';
import { and, gte, lt, openDataset, t, write } from 'lancewright';
import { BasePathResolver } from '../dist/table/places.js';
import { contextOf } from '../dist/transaction/context.js';
import { OpenWriter } from '../dist/writer/open-writer.js';
import { writerSettings } from '../dist/operations/options.js';
import { range } from './support/datasets';
import { type Random, randomFrom, search } from './support/samples';
import { World } from './support/world';

const KEYS = 12;
const rowsFor = (random: Random, by: string) =>
  range(1 + random.below(4), () => ({ id: random.below(KEYS), by }));
const sorted = (rows) => rows.map(({ id, by }) => `${id} ${by}`).toSorted();

/** Each gives the call, and what it does to the rows. `history` has the rows of each earlier version. */
const OPERATIONS = {
  append(random, message) {
    const added = rowsFor(random, message);
    return [(writer) => writer.write(added, { message }), (rows) => [...rows, ...added]];
  },
  upsert(random, message) {
    const given = rowsFor(random, message);
    const last = new Map(given.map((row) => [row.id, row]));
    return [
      (writer) =>
        writer.write(
          given.map((row) => ({ ...row, a: null, b: null })),
          { mode: 'upsert', key: 'id', newColumns: 'ignore', message },
        ),
      (rows) => [...rows.filter(({ id }) => !last.has(id)), ...last.values()],
    ];
  },
  delete(random, message) {
    const start = random.below(KEYS);
    return [
      (writer) => writer.delete(and(gte('id', start), lt('id', start + 3)), { message }),
      (rows) => rows.filter(({ id }) => id < start || id >= start + 3),
    ];
  },
  compact: (_, message) => [(writer) => writer.compact({ message }), (rows) => rows],
  columns(random, message) {
    const calls = [
      (writer) => writer.addColumns({ a: t.string() }, { message }),
      (writer) => writer.renameColumn('a', 'b', { message }),
      (writer) => writer.dropColumns(['b'], { message }),
    ];
    return [random.pick(calls), (rows) => rows];
  },
  restore(random, message) {
    const version = 1 + random.below(6);
    return [(writer) => writer.restore(version, { message }), (_, history) => history[version]];
  },
  // Every version is old, and no orphan is.
  cleanup: () => [(writer) => writer.cleanup({ olderThan: new Date(8e15), orphansOlderThan: new Date(-1) })],
};
const MIX = [
  'append',
  'upsert',
  'upsert',
  'delete',
  'delete',
  'compact',
  'compact',
  'columns',
  'restore',
  'cleanup',
];

test('whatever the order and the faults, each operation lands once or not at all, as if it ran alone', async () => {
  const seen = new Set();
  const property = fc.asyncProperty(fc.nat(), fc.constantFrom(0, 0, 0.01), async (seed, faultShare) => {
    const world = new World(randomFrom(seed), faultShare);
    const { store } = world;
    const history = [[], range(KEYS, (id) => ({ id, by: 'first' }))];
    await write(store, history[1], { maxRowsPerFile: 4 });

    // A cleanup may remove a version at once, so each is read as soon as it exists.
    const versions = [];
    const { create } = store;
    store.create = async (key, bytes) => {
      if (!(await create(key, bytes))) return false;
      if (!key.startsWith('_versions/')) return true;
      const dataset = await openDataset(store);
      versions[dataset.version] ??= {
        ...(await dataset.versions()).at(-1),
        held: await dataset.scan().toArray(),
      };
      return true;
    };

    const calls = new Map();
    const actors = range(3, async (process) => {
      const table = world.process();
      const writer = new OpenWriter(
        contextOf({ table, places: new BasePathResolver(table.store) }, writerSettings({ maxRowsPerFile: 8 })),
      );
      const random = randomFrom(seed + process + 1);
      for (let count = 0; count < 6; count++) {
        const name = random.pick(MIX);
        const message = `${name} ${process}-${count}`;
        const [call, apply] = OPERATIONS[name](random, message);
        calls.set(message, {
          name,
          apply,
          outcome: await call(writer).catch((error) => ({ code: error.code ?? error })),
        });
      }
    });
    await world.run(actors, 20);

    const landed = new Map();
    for (let version = 2; version < versions.length; version++) {
      const { message, held } = versions[version];
      expect(landed.has(message)).toBe(false);
      landed.set(message, version);
      history[version] = calls.get(message).apply(history[version - 1], history);
      expect({ message, rows: sorted(held) }).toEqual({ message, rows: sorted(history[version]) });
    }
    for (const [message, { name, apply, outcome }] of calls) {
      const { code, version } = outcome;
      seen.add(code ?? name);
      if (code && code !== 'COMMIT_UNKNOWN') expect(landed.get(message)).toBeUndefined();
      if (faultShare === 0) expect(['STORAGE', 'COMMIT_UNKNOWN']).not.toContain(code);
      if (code === 'NOT_FOUND') expect(name).toBe('restore');
      if (code || !apply) continue;
      // One that made no version had nothing to do at the version that it reported.
      if (landed.has(message)) expect(landed.get(message)).toBe(version);
      else expect(sorted(apply(history[version], history))).toEqual(sorted(history[version]));
    }
    for (const { version } of await (await openDataset(store)).versions())
      expect((await (await openDataset(store, { version })).verify()).problems).toEqual([]);
  });
  await fc.assert(property, search(60));
  expect([...seen]).toEqual(expect.arrayContaining([...Object.keys(OPERATIONS), 'CONFLICT', 'STORAGE']));
  expect([...seen]).not.toEqual(expect.arrayContaining(['INTERNAL']));
  expect([...seen]).not.toEqual(expect.arrayContaining(['CORRUPT']));
});
