// node scripts/check-public-files.mjs <folder>
// Imports other projects' test files, and compares each dataset with what their own readers give.
// The folder holds parquet/ (apache/parquet-testing), avro/ (apache/arrow-testing) and csv/ (csv-spectrum).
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
const { from, t, write } = await import('lancewright');

const scratch = mkdtempSync(join(tmpdir(), 'lancewright-'));
process.on('exit', () => rmSync(scratch, { recursive: true }));

const pairs = [];
for (const format of ['parquet', 'avro', 'csv']) {
  const folder = resolve(process.argv[2], format);
  for (const name of readdirSync(folder).filter((found) => found.endsWith(`.${format}`))) {
    const [file, dataset] = [join(folder, name), join(scratch, name)];
    await write(dataset, from.file(file));
    if (format === 'csv') {
      // The right answers have every column as text.
      const [first] = JSON.parse(readFileSync(file.replace(/csv$/, 'json'), 'utf8'));
      const types = Object.fromEntries(Object.keys(first).map((column) => [column, t.string()]));
      await write(dataset, from.file(file), { types, mode: 'overwrite' });
    }
    pairs.push(file, dataset);
  }
}
run(await pythonWith('__test__/requirements.txt'), [join(root, 'scripts/compare_files.py'), ...pairs]);
