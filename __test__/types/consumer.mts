// A strict user of the package's types. It is compiled, never run.
import { Readable } from 'node:stream';
import { tableFromArrays } from 'apache-arrow';
import { rayExecutor } from 'lancewright/ray';
import { connect, identifier } from 'lancewright/sql';
import {
  type Json,
  type RowOf,
  mapParts,
  scanPart,
  from,
  gte,
  openDataset,
  openWriter,
  t,
  write,
} from 'lancewright';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const same = <A, B>(isSame: Same<A, B>) => isSame;

const Event = t.schema({
  id: t.int64(),
  at: t.timestamp(),
  exact: t.nullable(t.timestamp('ns')),
  price: t.nullable(t.decimal(9, 2)),
  vec: t.nullable(t.vector(384)),
  codes: t.nullable(t.vector(2, t.int8())),
  items: t.list(t.struct({ qty: t.int8(), note: t.nullable(t.string()) })),
  counts: t.nullable(t.map(t.string(), t.uint32())),
  extra: t.nullable(t.json()),
});
type Event = RowOf<typeof Event>;

same<
  Event,
  {
    id: bigint;
    at: Date;
    exact: bigint | null;
    price: string | null;
    vec: Float32Array | null;
    codes: Int8Array | null;
    items: { qty: number; note: string | null }[];
    counts: Map<string, number> | null;
    extra: Json;
  }
>(true);

const writer = await openWriter('events.lance', { schema: Event });
await writer.write([
  { id: 1, at: '2026-01-01T00:00:00Z', items: [{ qty: 1 }], vec: [1, 2], counts: { a: 1 } },
]);
// @ts-expect-error -- id is required
await writer.write([{ at: 0, items: [] }]);
// @ts-expect-error -- a string is no int8
await writer.write([{ id: 1, at: 0, items: [{ qty: '1' }] }]);
// @ts-expect-error -- write checks against its own schema option
await write('events.lance', [{ id: true, at: 0, items: [] }], { schema: Event });
// @ts-expect-error -- a string is no source
await write('events.lance', 'events.csv');
// @ts-expect-error -- unknown options are refused
await write('events.lance', [], { mdoe: 'create' });

const events = await openDataset<Event>('events.lance');
await writer.write(events.scan().rows());
await writer.write(events.scan({ where: gte('at', new Date()) }));

const table = tableFromArrays({ id: Int32Array.of(1) });
for (const source of [table, table.batches, from.columns({ id: [1] }), Readable.from([])])
  await writer.write(source);
await write('other.lance', [{ anything: 1 }], {
  schema: table.schema,
  onBadRow: (error) => console.log(error.row),
});

const [picked] = await events.scan({ columns: ['id', 'at'] }).toArray();
same<typeof picked, Pick<Event, 'id' | 'at'>>(true);
const [numbers] = await events.scan({ columns: ['id'], int64: 'number' }).toArray();
same<typeof numbers, { id: number }>(true);
// @ts-expect-error -- there is no such column
events.scan({ columns: ['idd'] });

const untyped = await openDataset('other.lance');
await write('copy.lance', from.columns(await untyped.scan({ columns: ['anything'] }).toColumns()));
await write('copy.lance', await untyped.scan().toArray(), { schema: untyped.schema });

await writer.write(
  from.csv(['a.csv', process.stdin], { delimiter: ';', onDetect: ({ notes }) => notes.length }),
);
// @ts-expect-error -- Parquet has no delimiter
from.parquet('a.parquet', { delimiter: ';' });
const { files } = await events.scan().toFile('out', { partitionBy: ['id'], compression: 'zstd' });
same<typeof files, string[]>(true);

const shards = await events.shards({ key: 'id', count: 4 });
// @ts-expect-error -- ranges of a key are counted, not sized
await events.shards({ key: 'id', bytes: 1 });
const inShard = await (await scanPart<{ id: number }>(shards[0]!)).toArray();
same<(typeof inShard)[number]['id'], number>(true);
await mapParts(shards, 'job.mjs', { executor: rayExecutor({ resources: { GPU: 1 } }) });
await writer.commit([await writer.stage([])]);

const db = await connect('lake', { int64: 'number' });
const late = await db.query<{ id: number }>`SELECT id FROM ${identifier('late')}`.toArray();
same<typeof late, { id: number }[]>(true);
await write('copy.lance', db.query('SELECT $1', [1], { timestamps: 'date' }));
same<Awaited<ReturnType<typeof db.execute>>['rowsWritten'], number>(true);
db.registerFunction('pad', {
  args: [t.string(), t.nullable(t.int32())],
  returns: t.string(),
  run: (text, width) => (same<typeof width, number | null>(true), text.padEnd(width ?? 0)),
});
// @ts-expect-error -- a table is a function that gives a source
db.registerTable('rows', [{ id: 1 }]);

declare const signal: AbortSignal | undefined;
await write('events.lance', [], { schema: undefined, signal, checkpoint: undefined });
await connect('lake', { readOnly: undefined, s3: undefined });
await openDataset('s3://bucket/events.lance', { s3: { endpoint: process.env.S3_ENDPOINT } });
rayExecutor({ address: process.env.RAY_ADDRESS });
