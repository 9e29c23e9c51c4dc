// Keeps the mirror of a PostgreSQL table current from its change events, exactly once, however often it is killed.
//
//   node examples/postgres-mirror.mjs customers.ndjson customers.lance
//
// The events are Debezium's, one on each line of a file. A Kafka partition fits the same way: its offset is saved in the
// same commit as the changes.
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { eq, openDataset, openWriter, t } from 'lancewright';

const [queue, dataset] = process.argv.slice(2);
const CHECKPOINT = 'customers-0';
const BATCH_SIZE = 100;
/** What an update has in place of a large value that it did not change. */
const UNCHANGED = '__debezium_unavailable_value';

const Customer = t.schema({
  id: t.int64(),
  name: t.nullable(t.string()),
  notes: t.nullable(t.string()),
  lsn: t.int64(),
});

/** Gives the events after `offset` in batches, each with the offset at its end. */
async function* poll(offset) {
  let [events, position] = [[], 0];
  for await (const line of createInterface(createReadStream(queue))) {
    if (position++ >= offset) events.push(JSON.parse(line));
    if (events.length === BATCH_SIZE) yield { events: events.splice(0), end: position };
  }
  if (events.length > 0) yield { events, end: position };
}

function rowOf({ op, before, after, source: { lsn } }) {
  if (op === 'd') return { id: before.id, lsn, op };
  if (!after) throw new Error(`The mirror cannot follow the event "${op}" at ${lsn}.`);
  // A patch keeps the stored value of a column that it lacks.
  return { ...Object.fromEntries(Object.entries(after).filter(([, value]) => value !== UNCHANGED)), lsn, op };
}

let after = await openDataset(dataset).then(
  ({ checkpoints }) => checkpoints[CHECKPOINT] ?? null,
  (error) => (error.code === 'NOT_FOUND' ? null : Promise.reject(error)),
);
const writer = await openWriter(dataset, { schema: Customer });
try {
  for await (const { events, end } of poll(Number(after))) {
    // A null follows each delete, for Kafka's own compaction.
    await writer.write(events.filter(Boolean).map(rowOf), {
      mode: 'upsert',
      key: 'id',
      onMatch: 'patch',
      // After a restart Debezium sends some events again. Those are no newer than the stored rows.
      orderBy: 'lsn',
      deleteWhen: eq('op', 'd'),
      checkpoint: { name: CHECKPOINT, value: String(end), after },
    });
    console.log((after = String(end)));
  }
  if (after !== null) await writer.compact({ minDeletedFraction: 0.1 });
} finally {
  await writer.close();
}
