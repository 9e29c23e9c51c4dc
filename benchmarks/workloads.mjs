// What is compared with what, and the bar for each ratio.
import { S3Client } from '@aws-sdk/client-s3';
import { write } from 'lancewright';
import { EQUAL, MEMORY_BAR, faster, growing, megabytes, milliseconds, seconds } from './comparing.mjs';
import { contention } from './contention.mjs';
import { farBucket } from './far-bucket.mjs';
import { growth } from './growth.mjs';
import { fill, merge, patch } from './in-place.mjs';
import { indexMemory, indices, searching } from './indices.mjs';
import { blobs, take } from './media.mjs';
import { events } from './rows.mjs';
import { services, streams } from './services.mjs';
import { SHAPES } from './shapes.mjs';

const TABLES = ['events', 'lineitem', 'flights'];

const rows = (data, infer = false) => ({ kind: 'rows', data, infer, options: EQUAL });
const arrow = (data) => ({ kind: 'arrow', data, options: EQUAL });
const imported = (data, format, copies) => ({ kind: 'import', data, format, copies, options: EQUAL });
const IMPORTS = [imported('events', 'csv'), imported('events', 'ndjson'), imported('flights', 'parquet')];
const scan = (form) => ({ kind: 'scan', data: 'events', form });

function appendBars(callers, isLogged) {
  if (callers > 1) return { must: isLogged ? 100 : 500, goal: 1000 };
  return isLogged ? {} : { must: 1.3, goal: 3 };
}

async function requestsOfSmallAppend({ bucket, config }) {
  const s3 = new S3Client(config);
  let requests = 0;
  s3.middlewareStack.add((next) => (args) => (requests++, next(args)), { step: 'deserialize' });
  const append = () => write(`s3://${bucket}/small.lance`, [...events(10)], { s3 });
  await append();
  requests = 0;
  await append();
  s3.destroy();
  return requests;
}

export const WORKLOADS = {
  async *rows(bench) {
    const stringify = ['JSON.stringify', { kind: 'stringify' }, 2, 4];
    yield* faster(bench, 'events, with a schema', rows('events'), [
      ['LanceDB', { kind: 'lancedb' }, 25, 40],
      stringify,
      ['DuckDB appender', { kind: 'duckdb' }],
    ]);
    yield* faster(bench, 'events, inferred', rows('events', true), [
      ['LanceDB', { kind: 'lancedb', infer: true }, 25, 40],
      stringify,
    ]);
  },
  'rows-nested': (bench) =>
    faster(bench, 'nested', rows('nested'), [
      ['LanceDB', { kind: 'lancedb' }, 10, 20],
      ['JSON.stringify', { kind: 'stringify' }, 1, 2],
    ]),
  'rows-vectors': (bench) =>
    faster(bench, 'number[768]', rows('vector-rows'), [['LanceDB', { kind: 'lancedb' }, 15, 40]]),

  services,
  streams,

  async *arrow(bench) {
    for (const data of TABLES)
      yield* faster(bench, data, arrow(data), [['pylance', { kind: 'pylance' }, 2, 4]]);
  },
  'arrow-vectors': (bench) =>
    faster(bench, 'vectors', arrow('vectors'), [
      ['pylance', { kind: 'pylance' }, 1.2],
      ['raw write', { kind: 'raw' }, undefined, 1 / 1.15],
    ]),

  async *import(bench) {
    for (const spec of IMPORTS) {
      const { data, format } = spec;
      yield* faster(bench, `${data} as ${format}`, spec, [
        ['DuckDB', { kind: 'duckdb-import', format }, ...(format === 'parquet' ? [1, 2] : [1.8, 3])],
      ]);
    }
    const specs = [IMPORTS[0], imported('events', 'csv', 10)];
    const [time, longTime] = await bench.compare(...specs);
    const [peak, longPeak] = [await bench.once(specs[0]), await bench.once(specs[1])].map(
      ({ peakRss }) => peakRss,
    );
    const tenfold = { peer: 'one copy', isCost: true };
    yield {
      ...tenfold,
      work: 'ten copies as csv',
      ours: seconds(longTime),
      theirs: seconds(time),
      ratio: longTime.seconds / time.seconds,
      must: 12,
    };
    yield {
      ...tenfold,
      work: 'their peak RSS',
      ours: megabytes(longPeak),
      theirs: megabytes(peak),
      ratio: longPeak / peak,
      must: 1.25,
    };
  },

  async *scan(bench) {
    yield* faster(bench, 'events to Arrow', scan('arrow'), [['pylance', { kind: 'pylance-scan' }, 1.2, 2]]);
    for (const data of ['lists', 'sparse'])
      yield* faster(bench, `${data} to Arrow`, { ...scan('arrow'), data }, [
        ['pylance', { kind: 'pylance-scan' }, 1, 2],
      ]);
    yield* faster(bench, 'events to rows', scan('rows'), [['LanceDB', { kind: 'lancedb-scan' }, 5, 15]]);
  },

  async *shapes(bench) {
    // A copy of the options, so that each is timed only without fsync.
    const once = (spec) => ({ ...spec, options: { ...EQUAL } });
    for (const data of [...Object.keys(SHAPES), 'blobs', 'one-row-batches']) {
      if (data in SHAPES)
        yield* faster(bench, `${data} as rows`, once(rows(data, true)), [
          ['JSON.stringify', { kind: 'stringify' }],
        ]);
      yield* faster(bench, `${data} as Arrow`, once(arrow(data)), [['pylance', { kind: 'pylance' }]]);
      if (!['one-row-batches', 'lists', 'sparse'].includes(data))
        yield* faster(bench, `${data} to Arrow`, { ...scan('arrow'), data }, [
          ['pylance', { kind: 'pylance-scan' }],
        ]);
    }
  },

  upsert: (bench) =>
    growing(bench, 'upsert', [
      ['10,000 into 1M', { copies: 1 }],
      ['100,000 into 10M', { copies: 10 }],
    ]),

  fill,
  patch,
  merge,
  take,
  blobs,
  indices,
  'index-memory': indexMemory,
  searching,

  compact: (bench) =>
    growing(bench, 'compact', [
      ['1,000 fragments of 100 rows', { fragments: 1000, rows: 100 }],
      ['10,000 of 100', { fragments: 10_000, rows: 100 }],
      ['1,000 of 1,000', { fragments: 1000, rows: 1000 }],
    ]),

  async *append(bench) {
    const describe = ({ seconds: time, figures: { median, p99 } }, count) =>
      `${Math.round(count / time).toLocaleString('en')}/s, ${milliseconds(median)}, ${milliseconds(p99)}`;
    for (const toS3 of [false, true]) {
      const peer = { kind: 'lancedb-add', data: 'events', count: 100, toS3 };
      for (const [callers, count] of [
        [1000, 100_000],
        [1, 100],
      ]) {
        for (const isLogged of [false, true]) {
          const spec = { kind: 'append', callers, count, isLogged, toS3 };
          const [ours, theirs] = await bench.compare({ ...spec, options: EQUAL }, peer);
          const durable = await bench.time(spec);
          yield {
            work: `${callers > 1 ? '1,000 callers' : 'one caller'}, ${toS3 ? (await bench.s3()).name.split(' ')[0] : 'disk'}${isLogged ? ', log' : ''}`,
            peer: 'LanceDB',
            ours: describe(ours, count),
            withFsync: describe(durable, count),
            theirs: describe(theirs, peer.count),
            ratio: count / ours.seconds / (peer.count / theirs.seconds),
            ...appendBars(callers, isLogged),
          };
        }
      }
    }
  },

  async *history(bench) {
    // The last hundred commits lie around number 5,000, as the first hundred do around 50.
    const spec = { kind: 'history', count: 5050 };
    const [{ figures: ours, bytes }, { figures: durable }] = [
      await bench.time({ ...spec, options: EQUAL }),
      await bench.time(spec),
    ];
    const { figures: theirs, bytes: theirBytes } = await bench.once({
      kind: 'lancedb-add',
      data: 'events',
      count: 2050,
    });
    const cost = (work, own, peer, other, show, more) => ({
      work,
      ours: show(own),
      peer,
      theirs: show(other),
      ratio: own / other,
      isCost: true,
      ...more,
    });
    const precise = (time) => `${(time * 1000).toFixed(2)} ms`;
    const withFsync = `${precise(durable.last)} against ${precise(durable.first)}`;
    yield cost('commit 5,000', ours.last, 'commit 50', ours.first, precise, {
      withFsync,
      must: 1.5,
      goal: 1,
    });
    yield cost("LanceDB's commit 2,000", theirs.last, 'its commit 50', theirs.first, precise);
    yield cost('fragments at the end', ours.fragments, 'the limit', 100, String, { must: 1 });
    yield cost('RSS at commit 5,000', ours.lateRss, 'at 1,000', ours.earlyRss, megabytes, { must: 1.1 });
    yield cost('all 5,050 versions on disk', bytes, "LanceDB's 2,050", theirBytes, megabytes);
  },

  async *parts(bench) {
    const job = { kind: 'parts', count: 200_000, shards: 16, rounds: 100, options: EQUAL };
    const [one, two] = await bench.compare({ ...job, threads: 1 }, { ...job, threads: 2 });
    const ratio = one.seconds / two.seconds;
    yield {
      work: '2 threads',
      peer: '1 thread',
      ours: seconds(two),
      theirs: seconds(one),
      ratio,
      must: 1.6,
      goal: 1.9,
    };

    const many = (shards) => bench.once({ ...job, count: 10 * shards, shards, rounds: 0, threads: 2 });
    const [fewer, more] = [await many(1000), await many(10_000)];
    const describe = ({ figures: { busy, total }, peakRss }) =>
      `${busy.toFixed(2)} s of ${total.toFixed(1)} s, ${megabytes(peakRss)}`;
    yield {
      work: 'coordinating 10,000 parts',
      peer: '1,000 parts',
      ours: describe(more),
      theirs: describe(fewer),
      ratio: more.figures.busy / fewer.figures.busy,
      isCost: true,
    };
  },

  async *sql(bench) {
    await bench.prepareSql();
    const peer = ['datafusion-python', { kind: 'datafusion' }, 1, 1.5];
    yield* faster(bench, 'TPC-H at scale 1', { kind: 'sql' }, [peer]);
  },

  async *s3(bench) {
    const server = await bench.s3();
    for (const data of ['events', 'vectors']) {
      yield* faster(bench, `${data} to ${server.name}`, { kind: 'arrow', data, toS3: true }, [
        ['LanceDB', { kind: 'lancedb-arrow', toS3: true }, 1.2, 2],
      ]);
    }
    const requests = await requestsOfSmallAppend(server);
    const figures = { ours: `${requests} requests`, theirs: '4 requests' };
    yield {
      work: 'a small append',
      peer: 'the limit',
      ...figures,
      ratio: requests / 4,
      must: 1,
      isCost: true,
    };
  },

  'far-bucket': farBucket,
  contention,

  async *size(bench) {
    for (const data of TABLES) {
      const fast = await bench.time(arrow(data));
      const small = await bench.time({ ...arrow(data), options: { ...EQUAL, compression: 'small' } });
      const pylance = await bench.time({ data, kind: 'pylance' });
      const parquet = await bench.once({ data, kind: 'parquet' });
      for (const [name, ours, peer, theirs, must, goal] of [
        ['fast', fast, 'pylance', pylance, 1],
        ['small', small, 'pylance', pylance, 0.7],
        ['small', small, 'zstd Parquet', parquet, undefined, 1],
      ]) {
        const figures = {
          ours: `${megabytes(ours.bytes)} in ${ours.seconds.toFixed(2)} s`,
          theirs: megabytes(theirs.bytes),
        };
        yield {
          work: `${data}, '${name}'`,
          peer,
          ...figures,
          ratio: ours.bytes / theirs.bytes,
          must,
          goal,
          isCost: true,
        };
      }
    }
  },

  async *stall(bench) {
    const rowsWrite = await bench.time(rows('events'));
    const specs = [
      ...['events', 'nested', 'vector-rows'].map((data) => rows(data)),
      rows('events', true),
      ...[...TABLES, 'vectors'].map(arrow),
      ...IMPORTS,
      scan('arrow'),
      { kind: 'upsert', data: 'events', copies: 1, options: EQUAL },
      { kind: 'compact', data: 'events', fragments: 1000, rows: 100, options: EQUAL },
    ];
    for (const spec of specs) {
      const { stall, worstStall } = await bench.time(spec);
      const figures = {
        ours: `${milliseconds(stall)}, worst ${milliseconds(worstStall)}`,
        theirs: milliseconds(rowsWrite.seconds),
      };
      const work = `${spec.data} as ${spec.format ?? spec.kind}${spec.infer ? ', inferred' : ''}`;
      yield {
        work,
        peer: 'the rows write',
        ...figures,
        ratio: stall / rowsWrite.seconds,
        must: 0.1,
        goal: 0.02,
        isCost: true,
      };
    }
    const { stall, seconds: time } = await bench.time({ data: 'events', kind: 'lancedb' });
    yield {
      work: "LanceDB's own",
      peer: 'its rows write',
      ours: milliseconds(stall),
      theirs: milliseconds(time),
      ratio: stall / time,
    };
  },

  async *'export-memory'(bench) {
    for (const format of ['parquet', 'arrow', 'avro', 'csv', 'ndjson', 'xlsx']) {
      const { peakRss } = await bench.once({ kind: 'export', format });
      yield {
        work: `peak RSS, 1 GB to ${format}`,
        peer: 'memoryLimit + 150 MB',
        ours: megabytes(peakRss),
        theirs: megabytes(MEMORY_BAR),
        ratio: peakRss / MEMORY_BAR,
        must: 1,
        isCost: true,
      };
    }
  },

  async *memory(bench) {
    const small = await bench.once({ kind: 'stream', count: 2e6, options: EQUAL });
    const large = await bench.once({ kind: 'stream', count: 2e7, options: EQUAL });
    for (const [peer, bytes, must, goal] of [
      ['2M events', small.peakRss, 1.25, 1.05],
      ['memoryLimit + 150 MB', MEMORY_BAR, 1],
    ]) {
      const figures = { ours: megabytes(large.peakRss), theirs: megabytes(bytes) };
      yield {
        work: 'peak RSS, 20M events',
        peer,
        ...figures,
        ratio: large.peakRss / bytes,
        must,
        goal,
        isCost: true,
      };
    }
  },

  growth,
};
