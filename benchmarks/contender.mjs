// One contender in a process of its own. It loads its input, then does its work for each path that
// arrives on stdin and answers with a line.
import assert from 'node:assert';
import { randomBytes } from 'node:crypto';
import { createReadStream, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { makeVector, tableFromIPC } from 'apache-arrow';
import { from, memoryStore, openDataset, openWriter, write } from 'lancewright';
import { installPeer } from '../scripts/peers.mjs';
import { APPENDING, appendAll, figuresOf } from './appending.mjs';
import { arrowFile, inputFile, lines, ndjsonFile, writeAll } from './data.mjs';
import { far } from './far-bucket.mjs';
import { growthCase } from './growth.mjs';
import { inPlace } from './in-place.mjs';
import { indexing, searchTimes } from './indices.mjs';
import { MEDIA_CONTENDERS } from './media.mjs';
import { parts } from './parts.mjs';
import { EVENT_COUNT, ROWS, events } from './rows.mjs';
import { service } from './services.mjs';
import { sql } from './sql.mjs';

async function parsedRows(data) {
  const rows = [];
  for await (const line of createInterface(createReadStream(ndjsonFile(data)))) rows.push(JSON.parse(line));
  return rows;
}

const loadPeer = async (name, entry) => createRequire(join(await installPeer(name), 'package.json'))(entry);

const arrowTable = (data) => tableFromIPC(readFileSync(arrowFile(data)));

async function arrowSchemaOf(data) {
  const store = memoryStore();
  await write(store, [], { schema: ROWS[data].schema });
  return (await (await openDataset(store)).scan().toArrow()).schema;
}

const lancedb = () => loadPeer('lancedb', '@lancedb/lancedb');

/** LanceDB takes only tables of its own copy of apache-arrow. */
const lancedbTable = async (data) =>
  (await loadPeer('lancedb', 'apache-arrow')).tableFromIPC(readFileSync(arrowFile(data)));

/** Reads every field of every event, as a caller would. */
function useEvents(rows) {
  let [ids, rest] = [0, 0];
  for (const { id, ts, user, url, status, latency, ok, country } of rows) {
    ids += id;
    rest += ts + user.length + url.length + status + latency + Number(ok) + (country?.length ?? 0);
  }
  assert(ids === (EVENT_COUNT * (EVENT_COUNT - 1)) / 2 && rest > 0);
}

const DUCKDB_EVENTS =
  'id INTEGER, ts DOUBLE, "user" VARCHAR, url VARCHAR, status INTEGER, latency DOUBLE, ok BOOLEAN, country VARCHAR';

/** Each gives the function that is timed. */
const CONTENDERS = {
  far,
  ...APPENDING,
  ...MEDIA_CONTENDERS,
  index: indexing,
  searching: searchTimes,
  growth: growthCase,
  'in-place': inPlace,
  parts,
  service,
  sql,
  async rows({ data, infer, options }) {
    const rows = await parsedRows(data);
    return (path) => write(path, rows, { ...options, schema: infer ? undefined : ROWS[data].schema });
  },
  arrow({ data, options, s3 }) {
    const table = arrowTable(data);
    return (path) => write(path, table, { ...options, s3: s3?.config });
  },
  async scan({ data, form, input }) {
    const { rowsWritten } = await write(input, arrowTable(data));
    return async () => {
      const scan = (await openDataset(input)).scan();
      if (form === 'rows') useEvents(await scan.toArray());
      else assert.equal((await scan.toArrow()).numRows, rowsWritten);
    };
  },
  async upsert({ data, copies, input, options }) {
    const table = arrowTable(data);
    const ids = (copy) =>
      makeVector(Int32Array.from({ length: EVENT_COUNT }, (_, id) => copy * EVENT_COUNT + id));
    await write(
      input,
      Array.from({ length: copies }, (_, copy) => table.setChild('id', ids(copy))),
    );
    const changes = arrowTable(`changes-${copies}`);
    return (path) => write(path, changes, { ...options, mode: 'upsert', key: 'id' });
  },
  async compact({ data, fragments, rows, input, options }) {
    await write(input, arrowTable(data).slice(0, fragments * rows), { maxRowsPerFile: rows, fsync: false });
    return async (path) =>
      assert.equal((await (await openWriter(path, options)).compact()).fragmentsRemoved, fragments);
  },
  async export({ format, input }) {
    function* rows() {
      for (let id = 0; id < 500_000; id++) yield { id, text: randomBytes(1000).toString('hex') };
    }
    await write(input, rows(), { fsync: false, memoryLimit: 32 << 20 });
    return async (path) => (await openDataset(input)).scan().toFile(path, { format });
  },
  import: (spec) => (path) => write(path, from.file(inputFile(spec)), spec.options),
  stream:
    ({ count, options }) =>
    (path) =>
      write(path, events(count), { ...options, schema: ROWS.events.schema }),

  async lancedb({ data, infer }) {
    const { connect } = await lancedb();
    const rows = await parsedRows(data);
    const schema = infer ? undefined : await arrowSchemaOf(data);
    return async (path) => {
      const database = await connect(dirname(path));
      (await database.createTable(basename(path, '.lance'), rows, { schema })).close();
    };
  },
  async 'lancedb-arrow'({ data, s3 }) {
    const [{ connect }, table] = [await lancedb(), await lancedbTable(data)];
    return async (path) => {
      const database = await connect(dirname(path), { storageOptions: s3.storageOptions });
      (await database.createTable(basename(path, '.lance'), table)).close();
    };
  },
  async 'lancedb-scan'({ data, input }) {
    const database = await (await lancedb()).connect(input);
    await database.createTable(data, await lancedbTable(data));
    return async () => useEvents(await (await database.openTable(data)).query().toArray());
  },
  async 'lancedb-add'({ data, count, s3 }) {
    const [{ connect }, schema, rows] = [await lancedb(), await arrowSchemaOf(data), [...events(count)]];
    return async (path) => {
      const database = await connect(dirname(path), { storageOptions: s3?.storageOptions });
      const table = await database.createEmptyTable(basename(path, '.lance'), schema);
      return figuresOf(await appendAll(rows, 1, (row) => table.add([row])));
    };
  },
  async stringify({ data }) {
    const rows = await parsedRows(data);
    return (path) => writeAll(path, lines(rows));
  },
  async duckdb({ data }) {
    const { DuckDBInstance } = await loadPeer('duckdb', '@duckdb/node-api');
    const rows = await parsedRows(data);
    return async (path) => {
      const database = await DuckDBInstance.create(path);
      const connection = await database.connect();
      await connection.run(`CREATE TABLE events (${DUCKDB_EVENTS})`);
      const appender = await connection.createAppender('events');
      for (const row of rows) {
        appender.appendInteger(row.id);
        appender.appendDouble(row.ts);
        appender.appendVarchar(row.user);
        appender.appendVarchar(row.url);
        appender.appendInteger(row.status);
        appender.appendDouble(row.latency);
        appender.appendBoolean(row.ok);
        if (row.country === null) appender.appendNull();
        else appender.appendVarchar(row.country);
        appender.endRow();
      }
      appender.closeSync();
      connection.closeSync();
      database.closeSync();
    };
  },
  async 'duckdb-import'(spec) {
    const { DuckDBInstance } = await loadPeer('duckdb', '@duckdb/node-api');
    const connection = await (await DuckDBInstance.create()).connect();
    const quoted = (text) => `'${text.replaceAll("'", "''")}'`;
    return (path) =>
      connection.run(`COPY (FROM ${quoted(inputFile(spec))}) TO ${quoted(path)} (FORMAT parquet)`);
  },
  raw({ data }) {
    const bytes = readFileSync(arrowFile(data));
    return (path) => writeAll(path, [bytes]);
  },
};

/** The longest that a 1 ms timer waits during `work`, its own millisecond included. */
async function longestStall(work) {
  let [last, longest] = [performance.now(), 0];
  const tick = () => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
  };
  const timer = setInterval(tick, 1);
  await work();
  tick();
  clearInterval(timer);
  return longest / 1000;
}

const spec = JSON.parse(process.argv[2]);
const timed = await CONTENDERS[spec.kind](spec);
console.log('{}');
for await (const line of createInterface(process.stdin)) {
  const { path, watchesLoop, ...request } = JSON.parse(line);
  let outcome;
  const work = async () => (outcome = await timed(path, request));
  const before = process.cpuUsage();
  const stall = watchesLoop ? await longestStall(work) : void (await work());
  const { user, system } = process.cpuUsage(before);
  const cpu = (user + system) / 1e6;
  const figures = outcome?.p99 === undefined ? outcome?.figures : outcome;
  console.log(JSON.stringify({ figures, stall, cpu, peakRss: process.resourceUsage().maxRSS * 1024 }));
}
