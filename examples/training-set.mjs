// Loads a folder of labelled files into a dataset, and reads shuffled batches from it for two epochs.
//
//   node examples/training-set.mjs photos photos.lance
//
// A file's label is the name of the folder that holds it, as in photos/cat/1.jpg.
import { basename, dirname } from 'node:path';
import { from, openDataset, write } from 'lancewright';

const [folder, location] = process.argv.slice(2);
const BATCH_SIZE = 32;

async function* labelled() {
  for await (const file of from.blobs(folder)) yield { ...file, label: basename(dirname(file.path)) };
}

// With the path as the key, a second run replaces the files that it has loaded before.
const { version } = await write(location, labelled(), { mode: 'upsert', key: 'path' });

// An epoch's order is fixed by its seed and this version, so a run that stops can go on with `offset`.
const dataset = await openDataset(location, { version });

async function* batchesOf(epoch) {
  const rows = [];
  for await (const row of dataset.scan({ columns: ['content', 'label'], shuffle: epoch }).rows())
    if (rows.push(row) === BATCH_SIZE) yield rows.splice(0);
  if (rows.length > 0) yield rows;
}

for (const epoch of [0, 1]) {
  for await (const rows of batchesOf(epoch)) {
    // The scan has read only where each file is. Their bytes are fetched here, a batch at a time.
    const images = await Promise.all(rows.map(({ content }) => content.bytes()));
    const bytes = images.reduce((sum, { length }) => sum + length, 0);
    console.log(JSON.stringify({ epoch, bytes, labels: rows.map(({ label }) => label) }));
  }
}
