// Our operations and those of pylance and LanceDB take turns on a table whose indices we made. After each, filters give what a
// scan gives, and searches what they give through indices that pylance builds.
import fc from 'fast-check';
import { and, gte, lt, openDataset, openWriter, t } from 'lancewright';
import { byId, everything, freshPath, range } from '../support/datasets';
import { checked } from '../support/indices';
import { lancedb } from '../support/lancedb';
import { config, freshUrl, storageOptions } from '../support/s3';
import { randomFrom, search } from '../support/samples';

const SIZE = 32;
const STEPS = 22;
const SCHEMA = t.schema({
  id: t.int32(),
  n: t.nullable(t.int32()),
  tag: t.nullable(t.string()),
  text: t.nullable(t.string()),
  vec: t.nullable(t.vector(SIZE)),
});

const CHECK = `from index_model import check
return check(ds, storage, scratch, n, words)`;

class Trial {
  rows = new Map();
  nextId = 0;
  writer;
  scratch = freshPath();

  constructor(
    readonly random,
    readonly path,
    readonly options,
    readonly storage,
  ) {}

  make(id) {
    const { random } = this;
    const maybe = (value) => (random.below(12) ? value : null);
    const centre = randomFrom(random.below(20));
    return {
      id,
      n: maybe(random.below(400)),
      tag: maybe(`t${random.below(5)}`),
      text: maybe(range(random.below(12), () => `w${Math.floor(300 ** random.next())}`).join(' ')),
      vec: maybe(range(SIZE, () => Math.fround(centre.next() * 2 + random.next()))),
    };
  }

  /** Records rows in the model, and gives them. */
  put(rows) {
    for (const row of rows) this.rows.set(row.id, { ...this.rows.get(row.id), ...row });
    return rows;
  }

  fresh(count) {
    return this.put(range(count, () => this.make(this.nextId++)));
  }

  /** The ids of a run of stored rows: a few, or enough for the write to update the indices. */
  someIds() {
    const ids = [...this.rows.keys()];
    const start = this.random.below(ids.length);
    return ids.slice(start, start + this.random.pick([3, 2200]));
  }

  py(code, variables?) {
    return checked(this.path, code, { storage: this.storage, ...variables });
  }

  async check() {
    const words = range(3, () => `w${1 + this.random.below(40)}`);
    const { ours, theirs } = await this.py(CHECK, {
      scratch: this.scratch,
      n: this.random.below(400),
      words,
    });
    const stored = await (await openDataset(this.path, this.options)).scan().toArray();
    const plain = byId(stored.map((row) => ({ ...row, vec: row.vec && [...row.vec] })));
    expect(JSON.stringify(plain) === JSON.stringify(byId([...this.rows.values()]))).toBe(true);
    expect(ours).toBeGreaterThan(theirs - 0.02);
  }
}

const OPERATIONS: Record<string, (trial: Trial) => unknown> = {
  append: (x) => x.writer.write(x.fresh(x.random.pick([20, 2100]))),
  upsert: (x) => x.writer.write(x.put(x.someIds().map((id) => x.make(id))), { mode: 'upsert', key: 'id' }),
  patch(x) {
    const name = x.random.pick(['n', 'tag', 'text', 'vec']);
    const patches = x.put(x.someIds().map((id) => ({ id, [name]: x.make(id)[name] })));
    return x.writer.write(patches, { mode: 'upsert', key: 'id', onMatch: 'patch' });
  },
  fill(x) {
    const ids = x.someIds();
    const where = and(gte('id', ids[0]), lt('id', ids.at(-1) + 1));
    x.put(ids.map((id) => ({ id, text: x.make(id).text, vec: x.make(id).vec })));
    const run = (rows) => rows.map(({ id }) => ({ text: x.rows.get(id).text, vec: x.rows.get(id).vec }));
    return x.writer.fillColumns(
      { text: t.string(), vec: t.vector(SIZE) },
      { reads: ['id'], where, recompute: true, run },
    );
  },
  delete(x) {
    const ids = x.someIds().slice(0, 500);
    for (const id of ids) x.rows.delete(id);
    return x.writer.delete(and(gte('id', ids[0]), lt('id', ids.at(-1) + 1)));
  },
  async appender(x) {
    await using appender = await x.writer.openAppender();
    for (let count = 0; count < 20; count++) await appender.append(x.fresh(x.random.pick([5, 200])));
  },
  compact: (x) => x.writer.compact(),
  updateIndices: async (x) => expect(await x.writer.updateIndices()).toMatchObject({ rowsUnindexed: 0 }),
  cleanup: (x) => x.writer.cleanup(everything()),

  'their append': (x) =>
    x.py(
      "lance.write_dataset(pa.Table.from_pylist(rows, ds.schema), path, mode='append', storage_options=storage)",
      { rows: x.fresh(50) },
    ),
  'their index update': (x) => x.py('ds.optimize.optimize_indices()'),
  'their segment merge': (x) => x.py('ds.optimize.optimize_indices(num_indices_to_merge=9)'),
  'their compaction': (x) => x.py('ds.optimize.compact_files(target_rows_per_fragment=3000)'),
  "LanceDB's optimize": (x) =>
    lancedb('await (await open(path, storage)).optimize()', { path: x.path, storage: x.storage }),
};

test.each([
  ['a disk', 2, freshPath, {}, null],
  ['S3', 1, freshUrl, { s3: config }, storageOptions],
])('on %s, every index answers as it should after every step', async (_, runs, fresh, options, storage) => {
  const property = fc.asyncProperty(fc.noBias(fc.nat()), async (seed) => {
    const trial = new Trial(randomFrom(seed), fresh(), options, storage);
    const { random, path } = trial;
    const writer = await openWriter(path, { ...options, schema: SCHEMA, fsync: false, maxRowsPerFile: 3000 });
    trial.writer = writer;
    await writer.write(trial.fresh(2500));
    await writer.createIndex('n', { kind: 'btree' });
    await writer.createIndex('tag', { kind: 'bitmap' });
    await writer.createIndex('text', { kind: 'fullText', positions: random.below(2) === 0 });
    await writer.createIndex('vec', { kind: 'vector', partitions: 4 });
    // Each operation comes at least once.
    const names = Object.keys(OPERATIONS);
    const steps = [...names, ...range(STEPS - names.length, () => random.pick(names.slice(0, 7)))]
      .map((name) => [random.next(), name])
      .toSorted()
      .map(([, name]) => name);
    await trial.check();
    for (const [at, step] of steps.entries()) {
      try {
        await OPERATIONS[step](trial);
        await trial.check();
      } catch (error) {
        throw new Error(`After ${steps.slice(0, at + 1).join(', ')}: ${error.message}`, { cause: error });
      }
    }
    expect(
      (await (await openDataset(path, options)).indices()).map(({ isMaintained }) => isMaintained),
    ).toEqual(range(4, () => true));
  });
  await fc.assert(property, { ...search(runs), endOnFailure: true });
});
