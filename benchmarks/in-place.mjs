// Fills, patches and merges of 200,000 rows with 2 KB of text each, beside pylance.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { tableFromIPC } from 'apache-arrow';
import { eq, openWriter, t, write } from 'lancewright';
import { root, run } from '../scripts/run.mjs';
import { EQUAL, faster } from './comparing.mjs';

export const IN_PLACE = join(root, 'benchmarks/in_place.py');

const OPTIONS = {
  patch: { mode: 'upsert', key: 'id', onMatch: 'patch' },
  events: { mode: 'upsert', key: 'id', orderBy: 'lsn', deleteWhen: eq('gone', true) },
  replace: { mode: 'replace', key: 'doc' },
};

/** The contender. */
export async function inPlace({ work, input, options, python }) {
  run(python, [IN_PLACE, 'make', dirname(input), work]);
  const read = (name) => tableFromIPC(readFileSync(join(dirname(input), `${name}.arrow`)));
  await write(input, read('stored'), EQUAL);
  const source = read('source');
  if (work !== 'fill') return (path) => write(path, source, { ...options, ...OPTIONS[work.split('-')[0]] });
  const fill = { reads: ['id'], batchSize: source.numRows, run: (rows) => source.slice(0, rows.length) };
  return async (path) => (await openWriter(path, options)).fillColumns({ vector: t.vector(384) }, fill);
}

const beside = (bench, title, work, must, peers) =>
  faster(
    bench,
    title,
    { kind: 'in-place', work, options: EQUAL },
    peers.map(([name, mode]) => [name, { kind: 'pylance-in-place', work, mode }, must, 3]),
  );

export const fill = (bench) =>
  beside(bench, 'a vector of 384 floats', 'fill', 1.5, [["pylance's add_columns"]]);

export async function* patch(bench) {
  const modes = [['pylance, moving rows'], ['pylance, rewriting columns', 'rewrite_columns']];
  for (const rows of [20_000, 20])
    yield* beside(bench, `one column of ${rows.toLocaleString('en')} rows`, `patch-${rows}`, 1, modes);
}

export async function* merge(bench) {
  yield* beside(bench, '20,000 ordered events with deletes', 'events', 1.5, [
    ["pylance's merge_insert and delete"],
  ]);
  yield* beside(bench, 'the chunks of 2,000 documents', 'replace', 1.5, [["pylance's merge_insert"]]);
}
