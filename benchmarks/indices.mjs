// Building indices and keeping them current beside pylance, and how fast LanceDB then searches them.
import assert from 'node:assert';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { tableFromIPC } from 'apache-arrow';
import { from, openDataset, openWriter, write } from 'lancewright';
import { installPeer } from '../scripts/peers.mjs';
import { root, run } from '../scripts/run.mjs';
import { EQUAL, MEMORY_BAR, faster, megabytes, milliseconds } from './comparing.mjs';
import { quantile } from './quantile.mjs';

export const INDICES = join(root, 'benchmarks/indices.py');

const KINDS = { number: 'btree', key: 'btree', tag: 'bitmap', text: 'fullText', vec: 'vector' };
const THREE = ['number', 'text', 'vec'];
const APPENDED_ROWS = 10_000;
const [COMMITS, ROWS_EACH] = [5000, 20];

async function createIndices(writer, { columns, partitions, positions }) {
  for (const column of columns)
    await writer.createIndex(column, {
      kind: KINDS[column],
      ...(partitions && { partitions }),
      ...(positions && { positions }),
    });
}

/** Stores the rows of `spec` at `input`, in a process of its own so that they do not count towards this one's peak. */
function store({ input, python, ...spec }) {
  run(python, [INDICES, 'make', dirname(input), JSON.stringify(spec)]);
  const command = [join(root, 'dist/cli/main.js'), 'import', join(dirname(input), 'stored.arrow'), input];
  run(process.execPath, command, { stdio: 'ignore' });
}

/** The contender. */
export async function indexing(spec) {
  const { input, options, appends } = spec;
  store(spec);
  if (!appends) return async (path) => createIndices(await openWriter(path, options), spec);
  await createIndices(await openWriter(input, EQUAL), spec);
  const appended = tableFromIPC(readFileSync(join(dirname(input), 'appended.arrow')));
  return async (path) => {
    for (let start = 0; start < appended.numRows; start += APPENDED_ROWS)
      await write(path, appended.slice(start, start + APPENDED_ROWS), options);
  };
}

const BUILDS = [
  ['vector, 100,000 × 384', { columns: ['vec'], rows: 1e5 }, 2, 5],
  ['vector, in 256 partitions', { columns: ['vec'], rows: 1e5, partitions: 256 }, 2, 5],
  ['full text, 200,000 texts', { columns: ['text'], rows: 2e5 }, 2, 4],
  ['full text, with positions', { columns: ['text'], rows: 2e5, positions: true }, 2, 4],
  ['BTREE, 1M numbers', { columns: ['number'], rows: 1e6 }, 1, 2],
  ['BTREE, 1M strings', { columns: ['key'], rows: 1e6 }, 1, 2],
  ['BITMAP, 1M of 100 strings', { columns: ['tag'], rows: 1e6 }],
  ['ten appends, three indices', { columns: THREE, rows: 1e5, appends: 1 }, 2, 5],
];

export async function* indices(bench) {
  for (const [work, spec, must, goal] of BUILDS)
    yield* faster(bench, work, { kind: 'index', ...spec, options: EQUAL }, [
      ['pylance', { kind: 'pylance-index', ...spec }, must, goal],
    ]);
}

export async function* indexMemory(bench) {
  for (const [work, { rows, ...spec }] of [0, 3, 5].map((at) => BUILDS[at])) {
    const { peakRss } = await bench.once({ kind: 'index', ...spec, rows: rows * 10, isUnchecked: true });
    const figures = { ours: megabytes(peakRss), peer: 'memoryLimit + 150 MB', theirs: megabytes(MEMORY_BAR) };
    yield {
      work: `peak RSS, ten times ${work}`,
      ...figures,
      ratio: peakRss / MEMORY_BAR,
      must: 1,
      isCost: true,
    };
  }
}

/** LanceDB's time for each kind of query after an appender's commits, over that on one fragment with fresh indices. */
export async function* searching(bench) {
  const { figures } = await bench.once({ kind: 'searching' });
  for (const [work, [ours, theirs]] of Object.entries(figures)) {
    const times = { ours: milliseconds(ours), peer: 'fresh indices', theirs: milliseconds(theirs) };
    const bars = work.endsWith('at once') ? {} : { must: 1.5, goal: 1.1 };
    yield { work, ...times, ratio: ours / theirs, ...bars, isCost: true };
  }
}

/** The contender. It searches the version of the appender's last commit, and the one that its close leaves. */
export const searchTimes =
  ({ python, input }) =>
  async () => {
    const folder = dirname(input);
    const [path, spec] = [
      join(folder, 'kept.lance'),
      JSON.stringify({ columns: THREE, rows: COMMITS * ROWS_EACH }),
    ];
    run(python, [INDICES, 'make', folder, spec]);
    const source = from.file(join(folder, 'stored.arrow'));
    await write(join(folder, 'source.lance'), source, EQUAL);
    const dataset = await openDataset(join(folder, 'source.lance'));
    const rows = await dataset.scan().toArray();

    const writer = await openWriter(path, { ...EQUAL, schema: dataset.schema });
    await createIndices(writer, { columns: THREE });
    const appender = await writer.openAppender();
    for (let start = 0; start < rows.length; start += ROWS_EACH)
      await appender.append(rows.slice(start, start + ROWS_EACH));
    assert.equal(appender.stats().commits, COMMITS);
    const { version } = appender.stats();
    await appender.close();
    run(python, [INDICES, 'fresh', path, join(folder, 'fresh.lance'), spec]);
    for (const kept of [await openDataset(path, { version }), await openDataset(path)]) {
      const indices = (await kept.indices()).map(
        (one) => `${one.segments} segments and ${one.rowsUnindexed} rows outside`,
      );
      console.error(`  version ${kept.version}: ${kept.stats().fragments} fragments, ${indices.join(', ')}`);
    }

    const { connect } = createRequire(join(await installPeer('lancedb'), 'package.json'))('@lancedb/lancedb');
    const tables = await Promise.all(
      ['kept', 'kept', 'fresh'].map(async (name) => (await connect(folder)).openTable(name)),
    );
    await tables[0].checkout(version);
    const figures = {};
    for (const [work, queryOf] of Object.entries(QUERIES)) {
      const times = tables.map(() => []);
      for (let round = 0; round < 400; round++) {
        for (const [at, table] of tables.entries()) {
          const start = performance.now();
          assert(
            (
              await queryOf(table, rows[(round * 7919) % rows.length])
                .limit(10)
                .toArrow()
            ).numRows > 0,
          );
          times[at].push((performance.now() - start) / 1000);
        }
      }
      const [atOnce, closed, fresh] = times.map((all) => quantile(all, 0.5));
      Object.assign(figures, { [work]: [closed, fresh], [`${work}, at once`]: [atOnce, fresh] });
    }
    return { figures };
  };

const QUERIES = {
  'a filter': (table, { number }) => table.query().where(`number = ${number}`),
  'a text search': (table, { text }) => table.search(text.split(' ').slice(0, 4).join(' '), 'fts'),
  'a vector search': (table, { vec }) => table.search([...vec]),
};
