// Copies a dataset's `id` and `text` to a new one with an embedding for each row, in one commit.
//
//   node examples/backfill/backfill.mjs docs.lance embedded.lance              on every core
//   node examples/backfill/backfill.mjs docs.lance embedded.lance head:6379    on a Ray cluster
import { openDataset, openWriter, t, threadExecutor } from 'lancewright';
import { rayExecutor } from 'lancewright/ray';
import { DIMENSIONS } from './model.mjs';

const [from, to, address] = process.argv.slice(2);

const source = await openDataset(from);
const typeOf = (column) => source.schema.fields.find(({ name }) => name === column).type;
const schema = t.schema({ id: typeOf('id'), text: typeOf('text'), vector: t.nullable(t.vector(DIMENSIONS)) });

// Several shards for each worker even out their pace, and a repeated one loses little work.
const shards = await source.shards({ count: 16 });
const executor = address ? rayExecutor({ address }) : threadExecutor();
const writer = await openWriter(to, { schema });
try {
  const job = new URL('./embed.mjs', import.meta.url);
  const { rowsWritten, version } = await writer.writeParts(shards, job, { executor, mode: 'overwrite' });
  console.log(`Embedded ${rowsWritten} rows: version ${version} of ${to}.`);
} finally {
  await Promise.all([writer.close(), executor.close()]);
}
