// Writes two public data sets from vega-datasets to Lance, and reads them back.
import { readFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gt, gte, openDataset, t, write } from 'lancewright';

const read = (name) =>
  JSON.parse(readFileSync(new URL(`../node_modules/vega-datasets/data/${name}`, import.meta.url)));

const jobs = [
  {
    name: 'flights',
    about: 'US flights, with a declared schema',
    rows: read('flights-200k.json'),
    options: { schema: t.schema({ delay: t.int16(), distance: t.int16(), time: t.float64() }) },
    sample: { where: gt('delay', 600) },
    show: (row) => row,
  },
  {
    name: 'earthquakes',
    about: 'a week of USGS earthquakes, nested, with an inferred schema',
    rows: read('earthquakes.json').features,
    sample: { columns: ['id', 'properties', 'geometry'], where: gte(['properties', 'mag'], 6) },
    show: ({ id, properties: { mag, place }, geometry: { coordinates } }) => ({
      id,
      mag,
      place,
      coordinates,
    }),
  },
];

const folder = await mkdtemp(join(tmpdir(), 'lancewright-'));
try {
  for (const { name, about, rows, options, sample, show } of jobs) {
    const path = join(folder, `${name}.lance`);
    const start = performance.now();
    const { rowsWritten, bytesWritten } = await write(path, rows, options);
    const ms = performance.now() - start;

    const dataset = await openDataset(path);
    const count = (number) => Math.round(number).toLocaleString('en');
    console.log(`\n${name}: ${about}`);
    console.log(
      `  wrote ${count(rowsWritten)} rows as ${count(bytesWritten)} bytes in ${count(ms)} ms, synced to disk`,
    );
    console.log(
      `  ${count((rowsWritten / ms) * 1000)} rows/s; read back ${count((await dataset.scan().toArray()).length)} rows, among them:`,
    );
    console.table((await dataset.scan({ ...sample, limit: 3 }).toArray()).map(show));
  }
} finally {
  await rm(folder, { recursive: true });
}
