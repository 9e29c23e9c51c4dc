// Stores one of everything that we keep, as this version stores it, in __test__/fixtures/<version>.
// Run it for a release that changes a format. What is there must never be changed.
import { existsSync, mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eq, from, localStore, openDataset, openWriter, t } from 'lancewright';
import { connect } from 'lancewright/sql';
import { VERSION } from '../dist/version.js';
import { URI, docAt, rowAt, storesIn } from '../__test__/fixtures/content.cjs';
import { root } from './run.mjs';

const folder = join(root, '__test__/fixtures', VERSION);
if (existsSync(folder)) throw new Error(`${folder} exists. Raise the package's version first.`);
mkdirSync(folder, { recursive: true });
const storage = storesIn(folder, localStore);
const rows = (start, end) => Array.from({ length: end - start }, (_, index) => rowAt(start + index));
const save = (name, value) => writeFileSync(join(folder, name), `${JSON.stringify(value, null, 2)}\n`);

const schema = t.schema({
  id: t.int64(),
  at: t.timestamp(),
  kind: t.nullable(t.string()),
  url: t.string(),
  price: t.decimal(9, 2),
  tags: t.list(t.struct({ name: t.string() })),
  vec: t.vector(2),
  doc: t.json(),
});
const writer = await openWriter(`${URI}/events.lance`, { schema, storage });
await writer.write(rows(0, 1000), { key: 'id', checkpoint: { name: 'source', value: '1000' } });
await writer.write(rows(990, 1010), { mode: 'upsert' });
await writer.tag('kept');
save('shard.json', (await (await openDataset(`${URI}/events.lance`, { storage })).shards({ count: 2 }))[1]);
save('staged.json', await writer.stage(rows(1010, 1020)));

// A split knows its file by size and time, and git keeps no times.
const csv = join(folder, 'lake/ids.csv');
writeFileSync(
  csv,
  `id,zip\n${rows(0, 100)
    .map(({ id }) => `${id},00${id}\n`)
    .join('')}`,
);
utimesSync(csv, 0, 0);
save('split.json', (await from.csv(`${URI}/ids.csv`, { storage }).split({ count: 2 }))[1]);

const times = join(folder, 'lake/times.csv');
writeFileSync(times, 'at,text\n2026-01-01 12:00,"a \\"b\\""\n');
utimesSync(times, 0, 0);
const zoned = from.csv(`${URI}/times.csv`, { storage, escape: 'backslash', timeZone: 'Europe/Paris' });
save('zoned-split.json', (await zoned.split({ count: 1 }))[0]);

const Doc = t.schema({
  id: t.int32(),
  kind: t.string(),
  text: t.string(),
  vec: t.vector(8),
  file: t.nullable(t.blob()),
});
const docs = await openWriter(`${URI}/docs.lance`, { schema: Doc, storage });
await docs.write(
  Array.from({ length: 1000 }, (_, id) => docAt(id)),
  { newBases: [{ name: 'cold', path: `${URI}/cold` }], targetBases: ['cold'] },
);
for (const [column, kind] of Object.entries({ id: 'btree', kind: 'bitmap', text: 'fullText', vec: 'vector' }))
  await docs.createIndex(column, { kind });
await docs.delete(eq('id', 999));
await docs.close();
await (await openDataset(`${URI}/docs.lance`, { storage })).cloneTo(`${URI}/clone.lance`);

const db = await connect(URI, { storage });
await db.execute`CREATE SCHEMA reports`;
await db.execute`CREATE VIEW reports.kinds (kind, n) AS SELECT kind, count(*) FROM events GROUP BY kind`;

// The process ends with these rows in the log, and in no version.
const appender = await writer.openAppender({ log: join(folder, 'log'), maxDelayMs: 60_000 });
await appender.append(rowAt(1020));
await appender.append(rows(1021, 1030));
process.exit();
