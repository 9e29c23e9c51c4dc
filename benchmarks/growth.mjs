// Work whose memory or time once grew faster than the job: each is run at two sizes, in a fresh process.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { eq, from, gte, inList, openDataset, openWriter, t, write } from 'lancewright';
import { EQUAL, MEMORY_BAR, megabytes, milliseconds } from './comparing.mjs';
import { ROWS, events, randomFrom } from './rows.mjs';

const WIDE_ROWS = 2000;

function* made(count, make) {
  for (let id = 0; id < count; id++) yield make(id);
}

/** Rows of numbers. They are one object, so that the input takes no memory. */
function wideRows(columns) {
  const names = Array.from({ length: columns }, (_, column) => `c${column}`);
  const row = Object.fromEntries(names.map((name, column) => [name, column]));
  return made(WIDE_ROWS, (id) => {
    for (let column = id % 10; column < columns; column += 10) row[names[column]] = id;
    return row;
  });
}

const texts = (count, length) => made(count, (id) => ({ id, text: randomBytes(length / 2).toString('hex') }));

/**
 * Each case has a smaller and a larger size. `setUp` makes its input, in a process of its own so that this does not
 * count toward the peak. `prepare` gives the function to measure.
 */
const CASES = {
  'NDJSON with one of so many keys in each row': {
    sizes: [500, 5000],
    setUp(keys, input) {
      const random = randomFrom(5);
      const rows = made(150_000, (id) => `{"id":${id},"k${Math.floor(random() * keys)}":1}\n`);
      writeFileSync(input, [...rows].join(''));
    },
    prepare: (_, input) => async (path) =>
      assert.equal((await write(path, from.ndjson(input), EQUAL)).rowsWritten, 150_000),
  },
  'rows of 2 KB exported to Parquet': {
    sizes: [50_000, 500_000],
    setUp: (rows, input) => write(input, texts(rows, 2000), EQUAL),
    prepare: (_, input) => async (path) => (await openDataset(input)).scan().toFile(`${path}.parquet`),
  },
  'columns written': {
    sizes: [1000, 9999],
    prepare: (columns) => (path) => write(path, wideRows(columns), EQUAL),
  },
  'columns scanned': {
    sizes: [1000, 9999],
    setUp: (columns, input) => write(input, wideRows(columns), EQUAL),
    prepare: (_, input) => async () => {
      let rows = 0;
      for await (const batch of (await openDataset(input)).scan().batches()) rows += batch.numRows;
      assert.equal(rows, WIDE_ROWS);
    },
  },
  'values in inList': {
    sizes: [500_000, 5_000_000],
    setUp: (_, input) => write(input, events(100_000), { ...EQUAL, schema: ROWS.events.schema }),
    prepare(count, input) {
      const where = inList(
        'id',
        Array.from({ length: count }, (_, index) => ((index * 7919) % count) * 100),
      );
      return async () =>
        assert.equal((await (await openDataset(input)).scan({ where }).toArray()).length, 1000);
    },
  },
  'writers of 50,000 rows at once': {
    sizes: [50, 500],
    prepare(writers) {
      const rows = [...events(50_000)];
      const options = { ...EQUAL, schema: ROWS.events.schema };
      const writeOne = (path, id) => write(join(path, `${id}.lance`), rows.values(), options);
      return (path) => Promise.all(made(writers, (id) => writeOne(path, id)));
    },
  },
  'fragments cleaned up': {
    sizes: [1000, 10_000],
    async setUp(fragments, input) {
      const options = { ...EQUAL, maxRowsPerFile: 1, schema: t.schema({ id: t.int32() }) };
      const writer = await openWriter(input, options);
      await writer.write(made(fragments, (id) => ({ id })));
      await writer.write([{ id: 0 }], { mode: 'overwrite' });
    },
    async prepare(fragments, input) {
      const writer = await openWriter(input, EQUAL);
      return async () => assert((await writer.cleanup({ olderThan: new Date() })).filesRemoved >= fragments);
    },
  },
  'rows filled with a vector': {
    sizes: [100_000, 1_000_000],
    setUp: (rows, input) => write(input, texts(rows, 20), EQUAL),
    prepare(_, input) {
      const vector = Float32Array.from({ length: 384 }, Math.random);
      const options = { reads: ['text'], where: gte('id', 1), run: (batch) => batch.map(() => ({ vector })) };
      return async () => (await openWriter(input, EQUAL)).fillColumns({ vector: t.vector(384) }, options);
    },
  },
  'rows patched by ordered events': {
    sizes: [500_000, 5_000_000],
    setUp: (rows, input) =>
      write(
        input,
        made(rows, (id) => ({ id, lsn: 1, score: id, name: `row ${id}` })),
        EQUAL,
      ),
    prepare(rows, input) {
      const options = {
        ...EQUAL,
        mode: 'upsert',
        key: 'id',
        onMatch: 'patch',
        orderBy: 'lsn',
        deleteWhen: eq('op', 0),
      };
      const source = made(rows, (at) => ({ id: (at * 7919) % rows, lsn: 2, score: -at, op: at % 10 }));
      return async () => assert.equal((await write(input, source, options)).rowsUpdated, rows * 0.9);
    },
  },
  'rows of 35 KB searched for one id': {
    sizes: [1200, 12_000],
    setUp: (rows, input) => write(input, texts(rows, 35_000), EQUAL),
    prepare: (_, input) => async () =>
      assert.equal((await (await openDataset(input)).scan({ where: eq('id', 1000) }).toArray()).length, 1),
  },
};

const SCRIPT = fileURLToPath(import.meta.url);

/** The contender. */
export function growthCase({ name, size, input }) {
  execFileSync(process.execPath, [SCRIPT, JSON.stringify({ name, size, input })], { stdio: 'inherit' });
  return CASES[name].prepare(size, input);
}

if (process.argv[1] === SCRIPT) {
  const { name, size, input } = JSON.parse(process.argv[2]);
  await CASES[name].setUp?.(size, input);
}

export async function* growth(bench) {
  for (const [name, { sizes }] of Object.entries(CASES)) {
    const runs = [];
    for (const size of sizes)
      runs.push(await bench.once({ kind: 'growth', name, size }, { watchesLoop: true }));
    const [small, large] = runs;
    const [few, many] = sizes.map((size) => size.toLocaleString('en'));
    const describe = ({ cpu, stall }) => `${cpu.toFixed(2)} s of CPU, stall ${milliseconds(stall)}`;
    const row = { work: `${name}: ${many}`, isCost: true };
    yield {
      ...row,
      ours: describe(large),
      peer: few,
      theirs: describe(small),
      ratio: large.cpu / small.cpu,
      must: 13,
    };
    const peak = Math.max(small.peakRss, large.peakRss);
    yield {
      ...row,
      ours: megabytes(peak),
      peer: 'memoryLimit + 150 MB',
      theirs: megabytes(MEMORY_BAR),
      ratio: peak / MEMORY_BAR,
      must: 1,
    };
  }
}
