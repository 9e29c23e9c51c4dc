import fc from 'fast-check';
import { openDataset } from 'lancewright';
import { readRows, schemaAt, written } from '../support/datasets';
import { py, pylanceExact } from '../support/pylance';
import { randomCuts, randomFrom, sampleRows, schemas, search } from '../support/samples';

const FORMATS = ['2.0', '2.1', '2.2'].flatMap((fileVersion) =>
  ['fast', 'small', 'none'].map((compression) => ({ fileVersion, compression })),
);

const sizes = fc.record({
  memoryLimit: fc.constantFrom(undefined, undefined, 1 << 20, 1 << 17),
  maxRowsPerFile: fc.constantFrom(undefined, undefined, 700),
});
const counts = fc.constantFrom(1, 2, 65, 1025, 2049, 4500);

describe.each(FORMATS)('file version $fileVersion, compression $compression', (format) => {
  test('random rows of random schemas read back the same, however they are sliced and batched', async () => {
    const property = fc.asyncProperty(
      schemas(format.fileVersion),
      counts,
      sizes,
      fc.nat(),
      async (schema, count, size, seed) => {
        const random = randomFrom(seed);
        const rows = sampleRows(schema, count, random);
        const [input, read, exact] = ['input', 'read', 'exact'].map((side) => rows.map((row) => row[side]));
        const options = { ...format, ...size, fsync: false };

        const pieces = randomCuts(count, random).map(([start, end]) => input.slice(start, end));
        const fromRows = await written(random.pick([input, pieces, input.values()]), { ...options, schema });
        expect(await readRows(fromRows)).toHaveRows(read);
        expect(await pylanceExact(fromRows)).toHaveRows(exact);
        expect(await schemaAt(fromRows)).toEqual(schema);

        const picked = [0, random.below(count), count - 1].toSorted((a, b) => a - b);
        const taken = await py('return exact_rows(lance.dataset(path).take(picked))', {
          path: fromRows,
          picked,
        });
        expect(taken).toHaveRows(picked.map((row) => exact[row]));

        const scan = (await openDataset(fromRows)).scan();
        const table = await scan.toArrow();
        const slices = randomCuts(count, random).map(([start, end]) => table.slice(start, end));
        const copy = await written(random.pick([slices, slices, read, scan]), { ...options, schema });
        expect(await readRows(copy)).toHaveRows(read);
        expect(await pylanceExact(copy)).toHaveRows(exact);
      },
    );
    await fc.assert(property, search(20, FORMATS.indexOf(format)));
  });
});

test.each(['2.0', '2.1', '2.2'])('what pylance writes again in %s reads the same', async (fileVersion) => {
  const property = fc.asyncProperty(schemas(fileVersion), counts, fc.nat(), async (schema, count, seed) => {
    const rows = sampleRows(schema, count, randomFrom(seed));
    const path = await written(
      rows.map(({ input }) => input),
      { schema, fileVersion, fsync: false, maxRowsPerFile: 600 },
    );
    await py('lance.dataset(path).optimize.compact_files()', { path });
    expect(await readRows(path)).toHaveRows(rows.map(({ read }) => read));
  });
  await fc.assert(property, search(15));
});
