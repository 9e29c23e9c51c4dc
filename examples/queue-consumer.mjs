// Loads each message of a queue exactly once, however often it is killed and started again.
//
//   node examples/queue-consumer.mjs orders.ndjson orders.lance
//
// The queue here is a file with a message on each line. A Kafka partition or a Kinesis shard fits the
// same way: its offset is saved in the same commit as the rows, and is the only record of progress.
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { openWriter, t } from 'lancewright';

const [queue, dataset] = process.argv.slice(2);
const CHECKPOINT = 'orders-0';
const BATCH_SIZE = 100;

const Order = t.schema({ id: t.int64(), total: t.decimal(12, 2) });

/** Gives the messages from `offset` on, in batches. */
async function* poll(offset) {
  let [messages, position] = [[], 0];
  for await (const text of createInterface(createReadStream(queue))) {
    if (position++ >= offset) messages.push({ offset: position - 1, text });
    if (messages.length < BATCH_SIZE) continue;
    yield messages;
    messages = [];
  }
  if (messages.length > 0) yield messages;
}

/** A bad message would fail its batch on every start, so it is set aside, and the rest goes on. */
async function load(appender, messages, checkpoint) {
  const setAside = ({ offset }, error) => console.error(`Skipped message ${offset}: ${error.message}`);
  const parsed = messages.flatMap((message) => {
    try {
      return [{ ...message, order: JSON.parse(message.text) }];
    } catch (error) {
      setAside(message, error);
      return [];
    }
  });
  for (;;) {
    try {
      return await appender.append(
        parsed.map(({ order }) => order),
        { checkpoint },
      );
    } catch (error) {
      if (error.row === undefined) throw error;
      setAside(parsed.splice(error.row, 1)[0], error);
    }
  }
}

const writer = await openWriter(dataset, { schema: Order });
try {
  const appender = await writer.openAppender();
  let after = appender.checkpoints[CHECKPOINT] ?? null;
  for await (const messages of poll(Number(after))) {
    const value = String(messages.at(-1).offset + 1);
    // With `after`, a second consumer of the same queue gets a CONFLICT instead of loading them again.
    await load(appender, messages, { name: CHECKPOINT, value, after });
    console.log((after = value));
  }
} finally {
  await writer.close();
}
