// Work whose memory or time once grew faster than the job: each is run at two sizes, in a fresh process.
import assert from 'node:assert';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { randomBytes } from 'node:crypto';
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

/** For each case: its smaller and its larger size, and a function that gives the function to measure. */
const CASES = {
  'NDJSON with one of so many keys in each row': [
    [500, 5000],
    (keys, input) => {
      const random = randomFrom(5);
      const rows = made(150_000, (id) => `{"id":${id},"k${Math.floor(random() * keys)}":1}\n`);
      writeFileSync(input, [...rows].join(''));
      return async (path) =>
        assert.equal((await write(path, from.ndjson(input), EQUAL)).rowsWritten, 150_000);
    },
  ],
  'rows of 2 KB exported to Parquet': [
    [50_000, 500_000],
    async (rows, input) => {
      await write(input, texts(rows, 2000), EQUAL);
      return async (path) => (await openDataset(input)).scan().toFile(`${path}.parquet`);
    },
  ],
  'columns written': [[1000, 9999], (columns) => (path) => write(path, wideRows(columns), EQUAL)],
  'columns scanned': [
    [1000, 9999],
    async (columns, input) => {
      await write(input, wideRows(columns), EQUAL);
      return async () => {
        let rows = 0;
        for await (const batch of (await openDataset(input)).scan().batches()) rows += batch.numRows;
        assert.equal(rows, WIDE_ROWS);
      };
    },
  ],
  'values in inList': [
    [500_000, 5_000_000],
    async (count, input) => {
      await write(input, events(100_000), { ...EQUAL, schema: ROWS.events.schema });
      const where = inList(
        'id',
        Array.from({ length: count }, (_, index) => ((index * 7919) % count) * 100),
      );
      return async () =>
        assert.equal((await (await openDataset(input)).scan({ where }).toArray()).length, 1000);
    },
  ],
  'writers of 50,000 rows at once': [
    [50, 500],
    (writers) => {
      const rows = [...events(50_000)];
      const options = { ...EQUAL, schema: ROWS.events.schema };
      const writeOne = (path, id) => write(join(path, `${id}.lance`), rows.values(), options);
      return (path) => Promise.all(made(writers, (id) => writeOne(path, id)));
    },
  ],
  'fragments cleaned up': [
    [1000, 10_000],
    async (fragments, input) => {
      const writer = await openWriter(input, {
        ...EQUAL,
        maxRowsPerFile: 1,
        schema: t.schema({ id: t.int32() }),
      });
      await writer.write(made(fragments, (id) => ({ id })));
      await writer.write([{ id: 0 }], { mode: 'overwrite' });
      return async () => assert((await writer.cleanup({ olderThan: new Date() })).filesRemoved >= fragments);
    },
  ],
  'rows filled with a vector': [
    [100_000, 1_000_000],
    async (rows, input) => {
      await write(input, texts(rows, 20), EQUAL);
      const vector = Float32Array.from({ length: 384 }, Math.random);
      const options = { reads: ['text'], where: gte('id', 1), run: (batch) => batch.map(() => ({ vector })) };
      return async () => (await openWriter(input, EQUAL)).fillColumns({ vector: t.vector(384) }, options);
    },
  ],
  'rows patched by ordered events': [
    [500_000, 5_000_000],
    async (rows, input) => {
      await write(
        input,
        made(rows, (id) => ({ id, lsn: 1, score: id, name: `row ${id}` })),
        EQUAL,
      );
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
  ],
  'rows of 35 KB searched for one id': [
    [1200, 12_000],
    async (rows, input) => {
      await write(input, texts(rows, 35_000), EQUAL);
      const where = eq('id', 1000);
      return async () => assert.equal((await (await openDataset(input)).scan({ where }).toArray()).length, 1);
    },
  ],
};

/** The contender. */
export const growthCase = ({ name, size, input }) => CASES[name][1](size, input);

export async function* growth(bench) {
  for (const [name, [sizes]] of Object.entries(CASES)) {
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
