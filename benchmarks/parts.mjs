// The contender that runs a job over shards. Its figures are the coordinator's: the main thread's.
import { openDataset, openWriter, t, threadExecutor, write } from 'lancewright';
import { ROWS, events } from './rows.mjs';

const JOB = new URL('./job.mjs', import.meta.url);
const schema = t.schema({ id: t.int32(), fingerprint: t.int32() });

export async function parts({ count, shards, rounds, threads, input, options }) {
  await write(input, events(count), { schema: ROWS.events.schema });
  const executor = threadExecutor({ threads });
  return async (path) => {
    const [start, usage] = [performance.now(), performance.eventLoopUtilization()];
    const cut = await (await openDataset(input)).shards({ count: shards });
    const writer = await openWriter(path, { ...options, schema });
    await writer.writeParts(
      cut.map((shard) => ({ shard, rounds })),
      JOB,
      { executor },
    );
    await writer.close();
    const busy = performance.eventLoopUtilization(usage).active / 1000;
    return { figures: { busy, total: (performance.now() - start) / 1000 } };
  };
}
