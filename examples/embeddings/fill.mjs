// Gives each row of a dataset an embedding of its `text`, in place. Run it again after a crash, or for new rows.
//
//   node examples/embeddings/fill.mjs docs.lance              on every core
//   node examples/embeddings/fill.mjs docs.lance head:6379    on a Ray cluster
import { isNull, not, openWriter, t, threadExecutor } from 'lancewright';
import { rayExecutor } from 'lancewright/ray';
import { DIMENSIONS } from './model.mjs';

const [dataset, address] = process.argv.slice(2);

const executor = address ? rayExecutor({ address }) : threadExecutor();
const writer = await openWriter(dataset);
try {
  const { rowsFilled, version } = await writer.fillColumns(
    { vector: t.vector(DIMENSIONS) },
    { reads: ['text'], where: not(isNull('text')), run: new URL('./embed.mjs', import.meta.url), executor },
  );
  console.log(`Embedded ${rowsFilled} rows: version ${version} of ${dataset}.`);
} finally {
  await Promise.all([writer.close(), executor.close()]);
}
