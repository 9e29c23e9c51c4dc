// node scripts/check-public-files.mjs <folder>
// Imports other projects' test files, and compares each dataset with what their own readers give.
// The folder holds parquet/ (apache/parquet-testing), avro/ and arrow/ (apache/arrow-testing), csv/ (csv-spectrum)
// and lance/ (the test_data of lancedb/lance).
import { mkdtempSync, readFileSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pythonWith } from './python.mjs';
import { root, run } from './run.mjs';

if (process.argv.length !== 3) {
  console.error('Usage: node scripts/check-public-files.mjs <folder>');
  process.exit(2);
}
await import('./build.mjs');
const { from, openDataset, t, write } = await import('lancewright');

const NAMES = {
  parquet: /\.parquet$/,
  avro: /\.avro$/,
  arrow: /\.(arrow_file|stream)$/,
  csv: /\.csv$/,
  lance: /\.lance$/,
};

const scratch = mkdtempSync(join(tmpdir(), 'lancewright-'));
process.on('exit', () => rmSync(scratch, { recursive: true }));

async function copy(format, file, dataset) {
  await write(dataset, format === 'lance' ? (await openDataset(file)).scan() : from.file(file));
  if (format !== 'csv') return;
  // The right answers have every column as text.
  const [first] = JSON.parse(readFileSync(file.replace(/csv$/, 'json'), 'utf8'));
  const types = Object.fromEntries(Object.keys(first).map((column) => [column, t.string()]));
  await write(dataset, from.file(file), { types, mode: 'overwrite' });
}

const pairs = [];
for (const [format, pattern] of Object.entries(NAMES)) {
  const folder = resolve(process.argv[2], format);
  for (const name of readdirSync(folder).filter((found) => pattern.test(found))) {
    const [file, dataset] = [join(folder, name), join(scratch, name)];
    try {
      await copy(format, file, dataset);
      pairs.push(file, dataset);
    } catch (error) {
      const isExpected = name.startsWith('bigendian') && error.code === 'UNSUPPORTED';
      console.log(isExpected ? 'refused' : 'FAILS  ', `${name}: ${error.problem ?? error}`);
      if (!isExpected) process.exitCode = 1;
    }
  }
}
run(await pythonWith('__test__/requirements.txt'), [join(root, 'scripts/compare_files.py'), ...pairs]);
