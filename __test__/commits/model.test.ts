// Our operations and pylance's take turns on one dataset. After each, both read what a plain model holds.
import fc from 'fast-check';
import { and, gte, lt, openDataset, openWriter, t } from 'lancewright';
import { everything, freshPath, range } from '../support/datasets';
import { withPylance } from '../support/pylance';
import { randomFrom, search } from '../support/samples';

const KEYS = 60;
const STEPS = 45;
const TABLE = 'pa.Table.from_pylist(rows, ds.schema)';

const sorted = (rows) => rows.map((row) => JSON.stringify(row)).toSorted();
const without = (rows, name) =>
  rows.map((row) => Object.fromEntries(Object.entries(row).filter(([key]) => key !== name)));

class Trial {
  path = freshPath();
  writer;
  /** The model: rows, the columns besides `id`, and what each version and tag held. */
  rows = [];
  columns = ['value'];
  history = new Map();
  tags = new Map();
  count = 0;

  constructor(readonly random) {}

  make(id) {
    return {
      id,
      ...Object.fromEntries(this.columns.map((name) => [name, this.random.below(5) ? this.count++ : null])),
    };
  }

  some() {
    return range(1 + this.random.below(12), () => this.make(this.random.below(KEYS)));
  }

  /** Rows with keys that the dataset lacks, as pylance's upsert needs keys to be distinct. */
  fresh() {
    const taken = new Set(this.rows.map(({ id }) => id));
    return lastOfEach(this.some()).filter(({ id }) => !taken.has(id));
  }

  upserted(rows) {
    const keys = new Set(rows.map(({ id }) => id));
    this.rows = [...this.rows.filter(({ id }) => !keys.has(id)), ...lastOfEach(rows)];
    return rows;
  }

  deleted() {
    const start = this.random.below(KEYS);
    const end = start + this.random.pick([1, 5, 20]);
    this.rows = this.rows.filter(({ id }) => id < start || id >= end);
    return [start, end];
  }

  py(code, variables?) {
    return withPylance(this.path, code, variables);
  }

  async check() {
    const dataset = await openDataset(this.path);
    this.history.set(dataset.version, { rows: this.rows, columns: this.columns });
    const [start, end] = [this.random.below(KEYS), KEYS];
    const code = `ds.validate(); scan = ds.scanner(filter=f'id >= {start} and id < {end}')
return [ds.to_table().to_pylist(), scan.to_table().to_pylist(), 'id_idx' in scan.explain_plan()]`;
    const [all, found, usedIndex] = await this.py(code, { start, end });
    const expected = sorted(this.rows.filter(({ id }) => id >= start));
    expect(sorted(await dataset.scan().toArray())).toEqual(sorted(this.rows));
    expect(sorted(await dataset.scan({ where: gte('id', start) }).toArray())).toEqual(expected);
    expect([sorted(all), sorted(found)]).toEqual([sorted(this.rows), expected]);
    for (const [tag, { rows }] of this.tags)
      expect(sorted(await (await openDataset(this.path, { tag })).scan().toArray())).toEqual(sorted(rows));
    return usedIndex;
  }
}

const lastOfEach = (rows) => [...new Map(rows.map((row) => [row.id, row])).values()];

const OPERATIONS: Record<string, (trial: Trial) => unknown> = {
  append: (x) => x.writer.write(x.upserted(x.fresh())),
  upsert: (x) => x.writer.write(x.upserted(x.some()), { mode: 'upsert', key: 'id' }),
  delete(x) {
    const [start, end] = x.deleted();
    return x.writer.delete(and(gte('id', start), lt('id', end)));
  },
  addColumn(x) {
    const name = `c${x.count++}`;
    [x.columns, x.rows] = [[...x.columns, name], x.rows.map((row) => ({ ...row, [name]: null }))];
    return x.writer.addColumns({ [name]: t.int32() });
  },
  dropColumn(x) {
    const name = x.random.pick(x.columns);
    [x.columns, x.rows] = [x.columns.filter((other) => other !== name), without(x.rows, name)];
    return x.writer.dropColumns(name ? [name] : []);
  },
  renameColumn(x) {
    const [from, to] = [x.columns.at(-1), `r${x.count++}`];
    if (!from) return;
    [x.columns, x.rows] = [
      [...x.columns.slice(0, -1), to],
      x.rows.map(({ [from]: value, ...row }) => ({ ...row, [to]: value })),
    ];
    return x.writer.renameColumn(from, to);
  },
  async compact(x) {
    const options = { includeIndexed: x.random.next() < 0.4 };
    const { version } = await x.writer.compact(options);
    expect((await x.writer.compact(options)).version).toBe(version);
  },
  async tag(x) {
    const name = x.random.pick(['a', 'b']);
    if (x.tags.delete(name)) return x.writer.untag(name);
    x.tags.set(name, x.history.get((await x.writer.tag(name)).version));
  },
  async restore(x) {
    const versions = await (await openDataset(x.path)).versions();
    const { version } = x.random.pick(versions.filter((info) => x.history.has(info.version)));
    Object.assign(x, x.history.get(version));
    await x.writer.restore(version);
  },
  cleanup: (x) => x.writer.cleanup(everything()),

  'their append': (x) => x.py(`if rows: ds.insert(${TABLE})`, { rows: x.upserted(x.fresh()) }),
  'their delete': (x) => x.py("ds.delete(f'id >= {ends[0]} and id < {ends[1]}')", { ends: x.deleted() }),
  'their upsert': (x) =>
    x.py(`ds.merge_insert('id').when_matched_update_all().when_not_matched_insert_all().execute(${TABLE})`, {
      rows: x.upserted(lastOfEach(x.some())),
    }),
  'their index': (x) =>
    x.py("ds.create_scalar_index('id', kind, replace=True)", { kind: x.random.pick(['BTREE', 'BITMAP']) }),
  'their index update': (x) => x.py('ds.optimize.optimize_indices()'),
  'their compaction': (x) => x.py('ds.optimize.compact_files(target_rows_per_fragment=25)'),
  'their cleanup': (x) =>
    x.py(
      'ds.cleanup_old_versions(datetime.timedelta(0), delete_unverified=True, error_if_tagged_old_versions=False)',
    ),
};
const MIX = [
  ...Object.keys(OPERATIONS),
  'append',
  'upsert',
  'upsert',
  'delete',
  'compact',
  'their append',
  'their upsert',
];

test('after every step both readers agree with the model, also through an index', async () => {
  const seen = new Set();
  const property = fc.asyncProperty(
    fc.nat(),
    fc.constantFrom('2.0', '2.1', '2.2'),
    fc.boolean(),
    async (seed, fileVersion, hasKey) => {
      const trial = new Trial(randomFrom(seed));
      const types = { id: t.int32(), value: t.int32() };
      await (
        await openWriter(trial.path, { types, fileVersion })
      ).write(trial.upserted(trial.fresh()), hasKey ? { key: 'id' } : {});
      trial.writer = await openWriter(trial.path, {
        fsync: false,
        maxRowsPerFile: trial.random.pick([8, 1000]),
      });
      const steps = [];
      try {
        for (await trial.check(); steps.length < STEPS;) {
          steps.push(trial.random.pick(MIX));
          await OPERATIONS[steps.at(-1)](trial);
          seen.add(steps.at(-1)).add((await trial.check()) ? 'an index was used' : steps.at(-1));
        }
      } catch (error) {
        throw new Error(`After ${steps.join(', ')}: ${error.message}`, { cause: error });
      }
    },
  );
  await fc.assert(property, search(8));
  expect([...seen].toSorted()).toEqual([...Object.keys(OPERATIONS), 'an index was used'].toSorted());
});
