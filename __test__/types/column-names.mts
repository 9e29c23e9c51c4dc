// Column names are checked against the type of the rows. This file is compiled, never run.
import {
  type ColumnOf,
  type Dataset,
  type DatasetWriter,
  type Predicate,
  type RowOf,
  type ScanOptions,
  type Where,
  type WriteOptions,
  and,
  eq,
  gt,
  inList,
  isNull,
  not,
  openDataset,
  openWriter,
  or,
  scanPart,
  t,
  write,
} from 'lancewright';

const schema = t.schema({ id: t.int64(), at: t.timestamp(), user: t.struct({ country: t.string() }) });
type Event = RowOf<typeof schema>;
const writer = await openWriter('events.lance', { schema });
const events = await openDataset<Event>('events.lance');
declare const name: string;
declare const names: string[];
declare const parsed: Predicate;

// Misspelt predicates.
// @ts-expect-error
events.scan({ where: eq('idd', 1) });
// @ts-expect-error
await events.countRows(and(eq('id', 1), or(isNull('at'), not(inList('idd', [1])))));
// @ts-expect-error
await events.countRows(and(eq(name, 1), parsed, eq('idd', 1)));
// @ts-expect-error
await writer.delete(eq(['usr', 'country'], 'DE'));
// @ts-expect-error
await writer.write([], { mode: 'replace', where: gt('ta', 0) });
// @ts-expect-error
await scanPart<Event>(null, { where: eq('idd', 1) });
const misspelt = and(eq('id', 1), gt('ta', 0));
// @ts-expect-error
await events.countRows(misspelt);

// Misspelt keys.
// @ts-expect-error
await writer.write([], { mode: 'upsert', key: 'idd' });
// @ts-expect-error
await writer.write([], { mode: 'upsert', key: ['id', 'ta'] });
// @ts-expect-error
await write('events.lance', [], { schema, mode: 'upsert', key: 'idd' });
// @ts-expect-error
await writer.openAppender({ mode: 'upsert', key: 'id', orderBy: 'ta' });
// @ts-expect-error
await writer.openIncremental({ key: 'idd' });
// @ts-expect-error
await writer.stage([], { key: 'idd' });
// @ts-expect-error
await writer.commit([], { key: 'idd' });
// @ts-expect-error
await writer.writeParts([], 'job.mjs', { key: 'idd' });
// @ts-expect-error
await events.shards({ key: 'idd', count: 2 });
// @ts-expect-error
await writer.createIndex('idd', { kind: 'btree' });
// @ts-expect-error
await writer.createIndex(['usr', 'country'], { kind: 'btree' });
// @ts-expect-error
await writer.createIndex('usr.country', { kind: 'btree' });

// Right names, nested paths, and a column that only `deleteWhen` names.
events.scan({ columns: ['id'], where: and(gt('at', 0), eq(['user', 'country'], 'DE'), or()) });
await writer.write([], { mode: 'upsert', key: ['id'], orderBy: 'at', deleteWhen: eq('op', 'delete') });
await write('events.lance', [], { schema, mode: 'replace', where: eq('id', 1) });
await writer.createIndex('user.country', { kind: 'bitmap' });
await writer.createIndex(['user', 'country'], { kind: 'bitmap' });

// Names that are known only at run time.
await writer.delete(and(parsed, eq(name, 1), eq(names, 1), eq([name, 'a'], 1), eq(`tag_${name}`, 1)));
await writer.delete(or(...names.map((column) => isNull(column))));
await writer.delete({ op: 'isNull', column: name });
await writer.write([], { key: name });
await writer.write([], { key: names, orderBy: 'at' });
await writer.write([], { key: ['id', name] });
await write('events.lance', [], { schema, key: names });
await writer.createIndex(name, { kind: 'btree' });
await writer.createIndex(names, { kind: 'btree' });
await writer.createIndex([name, 'country'], { kind: 'btree' });
declare const options: WriteOptions;
await writer.write([], options);

// Predicates that are built step by step.
let where = eq('id', 1);
where = and(where, gt('at', 0));
const terms = [eq('id', 1)];
terms.push(isNull('at'), parsed);
const checked: Where<ColumnOf<Event>> = terms.reduce((all, term) => and(all, term), where);
await writer.delete(checked);

// Rows whose type is not known.
const anyWriter: DatasetWriter = writer;
await anyWriter.write([], { key: 'anything', where: misspelt });
await anyWriter.createIndex('anything', { kind: 'btree' });
await write('events.lance', [{ id: 1 }], { key: 'anything' });
const anyDataset: Dataset = events;
declare const scanOptions: ScanOptions;
anyDataset.scan(scanOptions);
await anyDataset.countRows(misspelt);
await (await openDataset<object>('events.lance')).countRows(misspelt);
await (await openDataset<{ a: 1 } | { b: 1 }>('events.lance')).countRows(and(eq('a', 1), eq('b', 1)));

export async function generic<Row extends { id: bigint }>(from: Dataset<Row>, to: DatasetWriter<Row>) {
  await to.write(from.scan({ where: and(gt('id', 1), eq(name, 1)) }), { key: 'id' });
  await to.write([], { key: name });
  await to.delete(parsed);
}
