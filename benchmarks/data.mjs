// Makes the workloads' input files, once, in the user's cache.
import { closeSync, createWriteStream, mkdirSync, openSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { cache, digestOf, installOnce, root, run } from '../scripts/run.mjs';
import { ROWS, vegaFile } from './rows.mjs';
import { SERVICE_ROWS } from './service-rows.mjs';
import { SHAPES } from './shapes.mjs';

const sources = ['rows.mjs', 'tables.py', 'shapes.mjs', 'service-rows.mjs'].map((name) =>
  join(root, 'benchmarks', name),
);
const folder = join(cache, `data-${sources.map(digestOf).join('')}`);

export const TPCH = join(root, 'benchmarks/tpch.py');
export const tpchFolder = join(cache, `tpch-${digestOf(TPCH)}`, 'tables');

export const ndjsonFile = (name) => join(folder, `${name}.ndjson`);
export const arrowFile = (name) => join(folder, `${name}.arrow`);

/** The file that an import reads. */
export function inputFile({ data, format, copies = 1 }) {
  if (format === 'parquet') return vegaFile('flights-3m.parquet');
  return join(folder, `${data}${copies > 1 ? `-${copies}` : ''}.${format}`);
}

export async function makeData(python) {
  await installOnce(sources[0], join(folder, '.made'), async () => {
    console.error(`Making the input data in ${folder}`);
    mkdirSync(folder, { recursive: true });
    for (const [name, { rows }] of Object.entries(ROWS))
      await pipeline(lines(rows()), createWriteStream(ndjsonFile(name)));
    for (const [name, rows] of Object.entries(SHAPES))
      await pipeline(lines(rows()), createWriteStream(ndjsonFile(name)));
    for (const [name, { rows }] of Object.entries(SERVICE_ROWS))
      writeAll(ndjsonFile(`service-${name}`), lines(rows()));
    run(python, [sources[1], 'make', folder, vegaFile('flights-3m.parquet'), ...Object.keys(SHAPES)]);
  });
}

export function makeTpch(python) {
  return installOnce(TPCH, join(tpchFolder, '../.made'), () => run(python, [TPCH, 'make', tpchFolder]));
}

/** NDJSON in pieces of about a megabyte. */
export function* lines(rows) {
  let text = '';
  for (const row of rows) {
    text += `${JSON.stringify(row)}\n`;
    if (text.length < 1 << 20) continue;
    yield text;
    text = '';
  }
  yield text;
}

export function writeAll(path, pieces) {
  const file = openSync(path, 'w');
  for (const piece of pieces) writeFileSync(file, piece);
  closeSync(file);
}
