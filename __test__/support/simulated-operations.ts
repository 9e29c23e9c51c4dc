// The operations of the simulation. Each gives its call, and what it does to a model of the dataset.
import { and, gte, lt, memoryStore, openDataset, t } from 'lancewright';
import { connect } from 'lancewright/sql';
import { planCompaction, planIndices } from '../../dist/operations/compact/plan.js';
import { runCompactionTasks } from '../../dist/operations/compact/rewrite.js';
import { freshPath, range } from './datasets';
import type { Random } from './samples';

export const KEYS = 12;

export interface Model {
  rows: { id: number; by: string }[];
  checkpoint?: string;
}

interface Operation {
  call: (process) => Promise<unknown>;
  /** `history` has every earlier version, and `held` is what the new one holds. It throws if the operation must not have landed on `model`. */
  apply: (model: Model, history: Model[], held?: Model) => Model;
  /** It may make any number of versions, even if it fails. */
  isUpkeep?: boolean;
}

const FAR_FUTURE = new Date(8e15);
const SCHEMA = t.schema({ id: t.nullable(t.float64()), by: t.nullable(t.string()) });

const rowsFor = (random: Random, by: string) =>
  range(1 + random.below(4), () => ({ id: random.below(KEYS), by }));
const changing = (change) => (model) => ({ ...model, rows: change(model.rows) });
const adding = (added) => changing((rows) => [...rows, ...added]);
const unchanged = (model) => model;
const upkeep = (call): Operation => ({ call, apply: unchanged, isUpkeep: true });
const datasetOf = ({ store, base }) =>
  openDataset(store, { storage: (uri) => (uri === base.uri ? base : store) });

/** The ways in which rows become a version. */
const WRITES = {
  write: ({ writer }, rows, options) => writer.write(rows, options),
  async staged({ writerWith, table }, rows, { mode, key, onMatch, newColumns, ...options }) {
    // Without a dataset there is no schema to stage rows for.
    await table.existing();
    const writer = writerWith(mode === 'overwrite' ? { schema: SCHEMA } : {});
    const halves = [rows.slice(0, 1), rows.slice(1)].filter((half) => half.length > 0);
    const staged = [];
    for (const half of halves) staged.push(await writer.stage(half, { mode, key, onMatch, newColumns }));
    const commit = () => writer.commit(staged, { mode, key, onMatch, ...options });
    // Repeating the commit of staged writes is safe, whatever became of the first.
    return commit().catch((error) =>
      error.code === 'COMMIT_UNKNOWN' ? commit().catch(() => Promise.reject(error)) : Promise.reject(error),
    );
  },
};

/** Each mode gives rows, options, and what they do to the model. */
const MODES = {
  append: (rows) => [rows, {}, adding(rows)],
  'append with a new column'(given, random) {
    const column = random.pick(['x', 'y']);
    const rows = given.map((row) => ({ ...row, [column]: `${column} of ${row.by}` }));
    return [rows, { newColumns: 'add' }, adding(rows)];
  },
  'append with blobs'(given) {
    const rows = given.map((row) => ({ ...row, file: `blob of ${row.by}` }));
    return [rows.map((row) => ({ ...row, file: new Blob([row.file]) })), { newColumns: 'add' }, adding(rows)];
  },
  overwrite: (rows) => [rows, { mode: 'overwrite' }, changing(() => rows)],
  upsert(rows) {
    const last = new Map(rows.map((row) => [row.id, row]));
    return [
      rows,
      { mode: 'upsert', key: 'id', onMatch: 'replace' },
      changing((before) => [...before.filter(({ id }) => !last.has(id)), ...last.values()]),
    ];
  },
  patch(rows) {
    const keys = new Set(rows.map(({ id }) => id));
    const inserted = (before) =>
      [...keys].filter((id) => before.every((row) => row.id !== id)).map((id) => ({ id, by: rows[0].by }));
    return [
      rows,
      { mode: 'upsert', key: 'id', onMatch: 'patch' },
      changing((before) => [
        ...before.map((row) => (keys.has(row.id) ? { ...row, by: rows[0].by } : row)),
        ...inserted(before),
      ]),
    ];
  },
  replace: (rows) => [
    rows,
    { mode: 'replace', key: 'id' },
    changing((before) => [...before.filter(({ id }) => rows.every((row) => row.id !== id)), ...rows]),
  ],
};

const writes = Object.entries(WRITES).flatMap(([way, write]) =>
  Object.entries(MODES).map(([mode, make]) => [
    `${way}: ${mode}`,
    (random, by) => {
      const [rows, options, apply] = make(rowsFor(random, by), random);
      return { call: (process) => write(process, rows, options), apply };
    },
  ]),
);

/** `clones` collects each clone that was made, with its version. */
export const OPERATIONS: Record<string, (random: Random, by: string, clones: object[]) => Operation> = {
  ...Object.fromEntries(writes),
  create(random, by) {
    const rows = rowsFor(random, by);
    return {
      call: ({ writer }) => writer.write(rows, { mode: 'create' }),
      apply: (_, history) => (expect(history).toHaveLength(1), { rows }),
    };
  },
  expecting(random, by) {
    const rows = rowsFor(random, by);
    let expectedVersion;
    return {
      async call({ writer, table }) {
        expectedVersion = (await table.latest())?.version ?? 0;
        return writer.write(rows, { expectedVersion });
      },
      apply: (model, history) => (expect(history).toHaveLength(expectedVersion + 1), adding(rows)(model)),
    };
  },
  checkpoint(random, by) {
    const rows = rowsFor(random, by);
    let after;
    return {
      async call({ writer, table }) {
        after = (await table.latest())?.checkpoints.queue ?? null;
        return writer.write(rows, { checkpoint: { name: 'queue', value: by, after } });
      },
      apply: (model) => (
        expect(model.checkpoint ?? null).toBe(after),
        { ...adding(rows)(model), checkpoint: by }
      ),
    };
  },
  'append to a base'(random, by) {
    const rows = rowsFor(random, by);
    return {
      call: ({ writer, base }) =>
        writer.write(rows, { newBases: [{ name: 'cold', path: base.uri }], targetBases: ['cold'] }),
      apply: adding(rows),
    };
  },
  'overwrite from a scan'(random) {
    const least = random.below(3);
    return {
      call: async (process) =>
        process.writer.write((await datasetOf(process)).scan({ where: gte('id', least) }), {
          mode: 'overwrite',
        }),
      apply: changing((rows) => rows.filter(({ id }) => id >= least)),
    };
  },
  appender(random, by) {
    const rows = rowsFor(random, by);
    return {
      async call({ writer }) {
        await using appender = await writer.openAppender({ compact: false, onError() {} });
        await appender.append(rows);
      },
      apply: adding(rows),
    };
  },
  'appender with a log'(random, by) {
    const [rows, options] = [rowsFor(random, by), { log: freshPath('log'), compact: false, onError() {} }];
    return {
      async call({ writer }) {
        const appender = await writer.openAppender(options);
        await appender.append(rows);
        // The rows are acknowledged, so a failure from here on only puts off their commit.
        await appender.close().catch(async function replay(error) {
          if (!['STORAGE', 'COMMIT_UNKNOWN'].includes(error.code)) throw error;
          await writer.openAppender(options).then((next) => next.close(), replay);
        });
      },
      apply: adding(rows),
    };
  },
  delete(random) {
    const start = random.below(KEYS);
    return {
      call: ({ writer }) => writer.delete(and(gte('id', start), lt('id', start + 3))),
      apply: changing((rows) => rows.filter(({ id }) => id < start || id >= start + 3)),
    };
  },
  'SQL update'(random, by) {
    const id = random.below(KEYS);
    return {
      async call({ store, base }) {
        const stores = { 'sim://lake/t.lance': store, [base.uri]: base };
        const db = await connect('sim://lake', { storage: (uri) => stores[uri] ?? memoryStore() });
        // Rows that are appended meanwhile are left alone, so it picks rows that no write appends.
        await db.execute`UPDATE t SET "by" = ${by} WHERE id = ${id} AND "by" = 'first'`.finally(() =>
          db.close(),
        );
      },
      apply: changing((rows) =>
        rows.map((row) => (row.id === id && row.by === 'first' ? { ...row, by } : row)),
      ),
    };
  },
  fill(_, filler) {
    const valueFor = ({ id, by }) => `${filler} saw ${id} by ${by}`;
    const run = (rows) => rows.map((row) => ({ filled: valueFor(row) }));
    return {
      call: ({ writer }) =>
        writer.fillColumns(
          { filled: t.string() },
          { reads: ['id', 'by'], batchSize: 4, commitEveryMs: 0, run },
        ),
      // Each version gives some rows without a value that of their inputs as they are then, and changes nothing else.
      apply: (model, __, held) =>
        changing((rows) =>
          rows.map((row, at) =>
            !row.filled && held.rows[at].filled ? { ...row, filled: valueFor(row) } : row,
          ),
        )(model),
      isUpkeep: true,
    };
  },
  alterColumn: (random) => ({
    call: ({ writer }) => writer.alterColumn('id', { type: random.pick([t.int32(), t.float64()]) }),
    apply: unchanged,
  }),
  setMetadata: (_, by) => ({ call: ({ writer }) => writer.setMetadata({ by }), apply: unchanged }),
  // With an index it also reserves fragment ids, and updates the index afterwards.
  compact: () => upkeep(({ writer }) => writer.compact()),
  'background compaction': () =>
    upkeep(async ({ contextWith, table }) => {
      const [context, snapshot] = [contextWith({}), await table.existing()];
      const plan = await planIndices(context, snapshot);
      const tasks = (await planCompaction(context, snapshot, plan, {})).slice(-1);
      await runCompactionTasks(context, snapshot, tasks, { indices: plan.kept, isBackground: true });
    }),
  createIndex: (random) => ({
    call: ({ writer }) => writer.createIndex('by', { kind: 'btree', replace: random.below(2) === 0 }),
    apply: unchanged,
  }),
  updateIndices: () => upkeep(({ writer }) => writer.updateIndices()),
  dropIndex: () => ({
    call: ({ writer }) => writer.dropIndex('by_idx', { ifExists: true }),
    apply: unchanged,
  }),
  columns: (random) => ({
    call: random.pick([
      ({ writer }) => writer.addColumns({ a: t.string() }),
      ({ writer }) => writer.renameColumn('a', 'b'),
      ({ writer }) => writer.dropColumns(['b']),
    ]),
    apply: unchanged,
  }),
  addBases: () => ({
    call: ({ writer, base }) => writer.addBases([{ name: 'cold', path: base.uri }]),
    apply: unchanged,
  }),
  restore(random) {
    const back = random.below(4);
    let version;
    return {
      async call({ writer, table }) {
        version = Math.max(1, (await table.existing()).version - back);
        return writer.restore(version);
      },
      apply: (_, history) => history[version],
    };
  },
  tag: (random) =>
    upkeep(random.pick([({ writer }) => writer.tag('kept'), ({ writer }) => writer.untag('kept')])),
  clone: (_, __, clones) =>
    upkeep(async (process) => {
      const [dataset, store] = [await datasetOf(process), memoryStore()];
      await dataset.cloneTo(store);
      clones.push({ store, version: dataset.version });
    }),
  'default cleanup': () => upkeep(({ writer }) => writer.cleanup({ removeUnusedBases: true })),
  'cleanup of every old version': () =>
    upkeep(({ writer }) => writer.cleanup({ olderThan: FAR_FUTURE, cleanAllBases: true })),
  'cleanup of every orphan too': () =>
    upkeep(({ writer }) =>
      writer.cleanup({
        olderThan: FAR_FUTURE,
        orphansOlderThan: FAR_FUTURE,
        cleanAllBases: true,
        removeUnusedBases: true,
      }),
    ),
};
