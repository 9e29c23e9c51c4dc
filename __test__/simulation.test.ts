// Several writers run on the table layer under one seeded scheduler, which orders their store calls
// and fails some. The versions that result are replayed on a plain model.
import fc from 'fast-check';
import { t } from 'lancewright';
import { allOf } from '../dist/table/fields.js';
import { BasePathResolver } from '../dist/table/places.js';
import { Table } from '../dist/table/table.js';
import { commitRows } from '../dist/writer/commit-rows.js';
import { mayWrite } from '../dist/transaction/preconditions.js';
import { WriteSchema } from '../dist/ingest/write-schema.js';
import { range } from './support/datasets';
import { type Random, randomFrom, search } from './support/samples';
import { World } from './support/world';

/** What a dataset holds: its files with the columns of each, its columns, and one checkpoint. */
interface Model {
  files: { name: string; columns: string[] }[];
  columns: string[];
  checkpoint?: string;
}

/** Each operation gives its options, and what it does to the model. Add new operations here. */
const OPERATIONS = {
  append: () => ({}),
  addColumn: (random: Random) => ({ column: random.pick(['a', 'b', 'c']) }),
  overwrite: () => ({ mode: 'overwrite' }),
  create: () => ({ mode: 'create' }),
  expecting: (_, latest) => ({ expectedVersion: latest?.version ?? 0 }),
  checkpoint: (_, latest) => {
    const after = latest?.checkpoints.queue ?? null;
    return { checkpoint: { name: 'queue', value: String(Number(after) + 1), after } };
  },
};
const MIX = [
  'append',
  'append',
  'append',
  'addColumn',
  'addColumn',
  'checkpoint',
  'checkpoint',
  'expecting',
  'overwrite',
  'create',
];

function apply(model: Model, { name, columns, options }, version: number): Model {
  expect(options.expectedVersion ?? version - 1).toBe(version - 1);
  if (options.mode === 'create') expect(version).toBe(1);
  if (options.checkpoint) expect(options.checkpoint.after).toBe(model.checkpoint ?? null);
  const kept = options.mode === 'overwrite' ? { files: [], columns: [] } : model;
  return {
    files: [...kept.files, { name, columns }],
    columns: [...new Set([...kept.columns, ...columns])],
    checkpoint: options.checkpoint?.value ?? model.checkpoint,
  };
}

function observe(snapshot): Model {
  const names = new Map(snapshot.fields.map(({ id, name }) => [id, name]));
  return {
    files: snapshot.fragments.map(({ files: [file] }) => ({
      name: file.path,
      columns: file.fieldIds.map((id) => names.get(id)),
    })),
    columns: [...names.values()] as string[],
    checkpoint: snapshot.checkpoints.queue,
  };
}

/** One write of one made-up file, without the addon. */
async function attempt(table, name: string, random: Random) {
  const write = { name, columns: [], options: undefined, outcome: undefined };
  try {
    const latest = await table.latest();
    const { column, ...options } = OPERATIONS[random.pick(MIX)](random, latest);
    write.options = options;
    mayWrite(latest, 'sim://', options);
    const target = new WriteSchema(latest, { types: [], fileVersion: '2.2' }, { ...options, newColumns: 'add' });
    target.admit({
      fields: ['id', ...(column ? [column] : [])].map((field) => ({
        name: field,
        type: t.nullable(t.int8()),
      })),
    });
    const { fields } = target;
    write.columns = fields.map((field) => field.name);
    const places = new BasePathResolver(table.store);
    const entry = { path: name, fieldIds: allOf(fields).map(({ id }) => id), size: 1 };
    write.outcome = await commitRows(
      { table, places, settings: {} },
      { files: [{ entry, rows: 1, fields, site: places.siteOf() }], target, newBases: [], ownerMarks: [] },
      options,
    );
  } catch (error) {
    write.outcome = { code: error.code ?? error };
  }
  return write;
}

test('whatever the order and the faults, each write lands once or not at all, as its caller was told', async () => {
  const seen = new Set();
  const property = fc.asyncProperty(fc.nat(), fc.constantFrom(0, 0.01, 0.06), async (seed, faultShare) => {
    const world = new World(randomFrom(seed), faultShare);
    const writes = [];
    const writers = range(3, () => world.process()).flatMap((table, process) =>
      range(2, async (writer) => {
        for (let count = 0; count < 4; count++)
          writes.push(await attempt(table, `${process}-${writer}-${count}`, world.random));
      }),
    );
    await world.run(writers);

    const table = new Table(world.store);
    const landed = new Map();
    let model: Model = { files: [], columns: [] };
    for (let version = 1, last = (await table.latest())?.version; version <= last; version++) {
      const snapshot = await table.at(version);
      const write = writes.find(({ name }) => name === snapshot.fragments.at(-1).files[0].path);
      expect(landed.has(write)).toBe(false);
      landed.set(write, version);
      expect(observe(snapshot)).toEqual((model = apply(model, write, version)));
      expect(await world.store.head(`_transactions/${snapshot.manifest.transactionFile}`)).toBeDefined();
    }
    for (const write of writes) {
      const { code, version, duplicate } = write.outcome;
      seen.add(code ?? (duplicate ? 'duplicate' : 'landed'));
      if (code !== 'COMMIT_UNKNOWN') expect(landed.get(write)).toBe(code || duplicate ? undefined : version);
      if (faultShare === 0) expect(['STORAGE', 'COMMIT_UNKNOWN']).not.toContain(code);
    }
  });
  await fc.assert(property, search(150));
  expect([...seen].toSorted()).toEqual([
    'ALREADY_EXISTS',
    'COMMIT_UNKNOWN',
    'CONFLICT',
    'STORAGE',
    'duplicate',
    'landed',
  ]);
});
