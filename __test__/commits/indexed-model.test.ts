// Our changes in place and pylance's take turns on a table with scalar, text and vector indices. After each, both
// readers agree with a plain model, also through each index.
import fc from 'fast-check';
import { and, eq, gte, lt, openDataset, openWriter, t } from 'lancewright';
import { byId, everything, freshPath, range } from '../support/datasets';
import { merged } from '../support/merge-model';
import { py, withPylance } from '../support/pylance';
import { randomFrom, search } from '../support/samples';

const KEYS = 90;
const STEPS = 24;
const WORDS = ['apple', 'brick', 'cloud', 'drum', 'eagle'];
const BLANK = { id: null, score: null, text: null, vector: null, body: null };
const UPSERT = { mode: 'upsert', key: 'id' } as const;

const CREATE = `schema = pa.schema({'id': pa.int32(), 'score': pa.int32(), 'text': pa.string(), 'vector': pa.list_(pa.float32(), 2), 'body': pa.string()})
lance.write_dataset(pa.Table.from_pylist(rows, schema), path, max_rows_per_file=35, enable_stable_row_ids=stable, data_storage_version=version)`;
const INDEX = `ds.create_scalar_index('score', kind, replace=True)
ds.create_scalar_index('text', 'INVERTED', replace=True)
ds.create_index('vector', 'IVF_FLAT', num_partitions=1, replace=True)`;
const QUERY = `ds.validate()
keys = lambda **query: sorted(ds.to_table(columns=['id'], **query)['id'].to_pylist())
near = ds.to_table(columns=['vector'], nearest={'column': 'vector', 'q': [0, 0], 'k': 10})
return [ds.to_table().to_pylist(), keys(filter=f'score = {score}'), keys(full_text_query=word), [row['_distance'] for row in near.to_pylist()]]`;

class Trial {
  path = freshPath();
  writer;
  rows;

  constructor(readonly random) {
    this.rows = range(70, (id) => this.make(id));
  }

  make(id) {
    const { random } = this;
    const body = Buffer.from(random.bytes(500)).toString('hex');
    return {
      id,
      score: random.below(6),
      text: random.pick(WORDS),
      vector: [random.below(30), random.below(30)],
      body,
    };
  }

  /** Rows with distinct keys: a few, which a patch moves, or many, which it patches in place. */
  some() {
    return [...new Set(range(this.random.pick([2, 50]), () => this.random.below(KEYS)))].map((id) =>
      this.make(id),
    );
  }

  patches() {
    const name = this.random.pick(['score', 'text', 'vector']);
    return this.some().map((row) => ({ id: row.id, [name]: row[name] }));
  }

  merge(events, onMatch) {
    this.rows = merged(this.rows, events, { onMatch, blank: BLANK });
    return events;
  }

  py(code, variables?) {
    return withPylance(this.path, code, variables);
  }

  async check() {
    const [score, word] = [this.random.below(6), this.random.pick(WORDS)];
    const [all, scored, found, distances] = await this.py(QUERY, { score, word });
    const rows = byId(this.rows);
    const ours = await (await openDataset(this.path)).scan({ int64: 'number' }).toArray();
    expect(byId(ours.map((row) => ({ ...row, vector: row.vector && [...row.vector] })))).toEqual(rows);
    expect(byId(all)).toEqual(rows);
    expect(scored).toEqual(rows.filter((row) => row.score === score).map(({ id }) => id));
    expect(found).toEqual(rows.filter((row) => row.text === word).map(({ id }) => id));
    const nearest = rows.flatMap(({ vector }) => (vector ? vector[0] ** 2 + vector[1] ** 2 : []));
    expect(distances).toEqual(nearest.toSorted((a, b) => a - b).slice(0, 10));
  }
}

const OPERATIONS: Record<string, (trial: Trial) => unknown> = {
  patch: (x) => x.writer.write(x.merge(x.patches(), 'patch'), { ...UPSERT, onMatch: 'patch' }),
  keep: (x) => x.writer.write(x.merge(x.some(), 'keep'), { ...UPSERT, onMatch: 'keep' }),
  'upsert with deletes'(x) {
    const events = x.some().map((row) => (x.random.below(5) ? row : { id: row.id, op: 'delete' }));
    return x.writer.write(x.merge(events, 'replace'), { ...UPSERT, deleteWhen: eq('op', 'delete') });
  },
  'replace by key': (x) => x.writer.write(x.merge(x.some(), 'replace'), { mode: 'replace', key: 'id' }),
  'replace by predicate'(x) {
    const start = x.random.below(KEYS);
    const added = range(3, (at) => x.make(start + at));
    x.rows = [...x.rows.filter(({ id }) => id < start || id >= start + 6), ...added];
    return x.writer.write(added, { mode: 'replace', where: and(gte('id', start), lt('id', start + 6)) });
  },
  fill(x) {
    const [recompute, least, salt] = [x.random.next() < 0.5, x.random.below(KEYS), x.random.below(30)];
    const valuesFor = ({ id }) => ({ text: WORDS[(id + salt) % 5], vector: [salt, id % 30] });
    const isTaken = ({ id, text, vector }) =>
      id >= least && (recompute || (text === null && vector === null));
    x.rows = x.rows.map((row) => (isTaken(row) ? { ...row, ...valuesFor(row) } : row));
    const options = {
      reads: ['id'],
      int64: 'number',
      where: gte('id', least),
      recompute,
      batchSize: 20,
      commitEveryMs: 0,
    };
    return x.writer.fillColumns(
      { text: t.string(), vector: t.vector(2) },
      { ...options, run: (rows) => rows.map(valuesFor) },
    );
  },
  cast: (x) =>
    x.writer.alterColumn(x.random.pick(['id', 'score']), { type: x.random.pick([t.int16(), t.int64()]) }),
  compact: (x) => x.writer.compact({ includeIndexed: x.random.next() < 0.5 }),
  cleanup: (x) => x.writer.cleanup(everything()),

  'their upsert': (x) =>
    x.py(
      "ds.merge_insert('id').when_matched_update_all().when_not_matched_insert_all().execute(pa.Table.from_pylist(rows, ds.schema))",
      { rows: x.merge(x.some(), 'replace') },
    ),
  'their update'(x) {
    const id = x.random.below(KEYS);
    x.rows = x.rows.map((row) => (row.id === id ? { ...row, score: 1 } : row));
    return x.py("ds.update({'score': '1'}, where=f'id = {id}')", { id });
  },
  'their indices': (x) => x.py(INDEX, { kind: x.random.pick(['BTREE', 'BITMAP']) }),
  'their index update': (x) => x.py('ds.optimize.optimize_indices()'),
  'their compaction': (x) => x.py('ds.optimize.compact_files(target_rows_per_fragment=50)'),
};
const MIX = [...Object.keys(OPERATIONS), 'patch', 'patch', 'fill'];

test.each([false, true])(
  'after every step both readers agree with the model (stable row ids: %j)',
  async (stable) => {
    const seen = new Set();
    const property = fc.asyncProperty(
      fc.noBias(fc.nat()),
      fc.constantFrom('2.0', '2.1', '2.2'),
      async (seed, version) => {
        const trial = new Trial(randomFrom(seed));
        await py(CREATE, { path: trial.path, rows: trial.rows, stable, version });
        trial.writer = await openWriter(trial.path, { fsync: false });
        const steps = [];
        try {
          while (steps.length < STEPS) {
            steps.push(steps.length === 0 ? 'their indices' : trial.random.pick(MIX));
            await OPERATIONS[steps.at(-1)](trial);
            await trial.check();
            seen.add(steps.at(-1));
          }
        } catch (error) {
          throw new Error(`After ${steps.join(', ')}: ${error.message}`, { cause: error });
        }
      },
    );
    await fc.assert(property, { ...search(4), endOnFailure: true });
    expect([...seen].toSorted()).toEqual(Object.keys(OPERATIONS).toSorted());
  },
);
