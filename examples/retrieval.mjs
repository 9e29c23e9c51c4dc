// A retrieval pipeline: lancewright writes the chunks of documents and keeps them indexed, and LanceDB searches them.
//
//   npm install @lancedb/lancedb
//   node examples/retrieval.mjs lake "how do bees find flowers"
import { join } from 'node:path';
import * as lancedb from '@lancedb/lancedb';
import { openWriter, t } from 'lancewright';
import { DIMENSIONS, embed } from './embeddings/model.mjs';

const [folder, question] = process.argv.slice(2);

const Chunk = t.schema({ doc: t.string(), text: t.string(), vector: t.vector(DIMENSIONS) });

function* chunksOf(documents) {
  for (const [doc, body] of Object.entries(documents))
    for (const text of body.split(/(?<=\.) /)) yield { doc, text, vector: embed(text) };
}

const writer = await openWriter(join(folder, 'chunks.lance'), { schema: Chunk });

// Declared once, the indices follow every later write. Declaring them again does nothing.
await writer.createIndex('doc', { kind: 'btree' });
await writer.createIndex('text', { kind: 'fullText' });
await writer.createIndex('vector', { kind: 'vector', metric: 'cosine' });

// Each document's old chunks give way to its new ones, so loading it twice leaves one copy.
const load = (documents) => writer.write(chunksOf(documents), { mode: 'replace', key: 'doc' });

const orders = Array.from({ length: 3000 }, (_, id) => [
  `order-${id}`,
  `Order ${id} was shipped. It weighed ${id % 97} kg.`,
]);
await load({ ...Object.fromEntries(orders), bees: 'Bees make honey. They sleep in winter.' });
await load({ bees: 'Bees find flowers by colour and scent. They tell each other by dancing.' });

// A second embedding is written beside the first, and only for the rows that lack it.
const embedNewer = (text) => embed(text).toReversed(); // stands for another model
await writer.fillColumns(
  { newer: t.vector(DIMENSIONS) },
  { reads: ['text'], run: (rows) => rows.map(({ text }) => ({ newer: embedNewer(text) })) },
);
await writer.createIndex('newer', { kind: 'vector', metric: 'cosine' });

// A few thousand rows may wait outside the indices, where searches scan them. This leaves none.
await writer.updateIndices();
await writer.close();

const table = await (await lancedb.connect(folder)).openTable('chunks');
const nearest = (column, vector) =>
  table
    .vectorSearch([...vector])
    .column(column)
    .distanceType('cosine');
const searches = {
  words: table.search(question, 'fts'),
  vector: nearest('vector', embed(question)),
  newer: nearest('newer', embedNewer(question)),
  filter: table.query().where("doc = 'bees'"),
};
for (const [name, search] of Object.entries(searches)) {
  const [best] = await search.limit(1).toArray();
  console.log(`By ${name}: ${best?.text}`);
}
