// The rows of DESCRIBE and SHOW COLUMNS. They are made here, so that types are spelt as the command spells them.
import { batcherFor } from '../ingest/index.js';
import type { ReadPlan } from '../operations/index.js';
import { type Field, typeText, withBlobsAsBinary } from '../schema/index.js';
import type { Command } from './engine.js';
import type { Host } from './host.js';

const COLUMNS: readonly Field[] = ['column_name', 'data_type', 'is_nullable'].map((name) => ({
  name,
  type: { kind: 'string', nullable: true },
}));

/** A row for each column of `described`, which is not read. */
export function descriptionOf(
  described: ReadPlan,
  { nullable, isTable }: Command<'describe'>,
  host: Host,
): ReadPlan {
  // The engine takes a blob for binary, so the table is asked what it stores.
  const stored = new Map((isTable ? host.onlyTable?.fields : [])?.map((field) => [field.name, field]));
  const rows = described.schema.fields.map(({ name, type }, index) => {
    const own = stored.get(name);
    const isOwn = own && typeText(withBlobsAsBinary(own).type) === typeText(type);
    return {
      column_name: name,
      data_type: typeText(isOwn ? own.type : type),
      is_nullable: nullable[index] ? 'YES' : 'NO',
    };
  });
  return {
    ...described,
    schema: { fields: COLUMNS },
    async *batches() {
      const batcher = batcherFor(
        { columns: COLUMNS, newColumns: 'error', sourceFileVersion: '2.2', hints: new Map() },
        Infinity,
      );
      for (const row of rows) batcher.add(row);
      const batch = batcher.take();
      try {
        yield batch;
      } finally {
        batch.close();
      }
    },
  };
}
