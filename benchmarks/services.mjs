// Writing and reading rows as services have them. One process meets all shapes in turn, as a service would, so
// that code which V8 has optimised for one shape must also serve the next.
import assert from 'node:assert';
import { readFileSync, rmSync } from 'node:fs';
import { Readable, Writable } from 'node:stream';
import { finished, pipeline } from 'node:stream/promises';
import { openDataset, openWriter, write } from 'lancewright';
import { EQUAL, seconds } from './comparing.mjs';
import { lines, ndjsonFile, writeAll } from './data.mjs';
import { SERVICE_ROWS } from './service-rows.mjs';

/** For each shape: its description, and the must and the goal for writing and for reading. */
const BARS = {
  flat: ['flat numbers and strings', [3, 5], [1.8, 3]],
  iso: ['ISO 8601 text', [1.5, 3], [1, 2]],
  json: ['a json column', [0.8, 1.5], [0.7, 1]],
  map: ['a map of eight attributes', [1, 2], [1, 1.5]],
  optional: ['eight of 200 keys', [1, 2], [0.3, 0.6]],
  kinds: ['40 kinds of event', [1, 2], [0.3, 0.6]],
};

function* generate(rows) {
  for (const row of rows) yield row;
}

async function* generateAsync(rows) {
  for (const row of rows) yield row;
}

async function drainAsync(source) {
  for await (const row of source) assert(row);
}

const nodeStream = (rows) => Readable.from(rows);
const webStream = (rows) => ReadableStream.from(rows);
const writeFrom = (source) => (path, rows, options) => write(path, source(rows), options);

/** For each kind of stream: how it is drained alone, and how it is written. */
const STREAMS = {
  'a generator': [
    (rows) => {
      for (const row of generate(rows)) assert(row);
    },
    writeFrom(generate),
  ],
  'an async generator': [(rows) => drainAsync(generateAsync(rows)), writeFrom(generateAsync)],
  'a Node stream': [(rows) => finished(nodeStream(rows).on('data', assert)), writeFrom(nodeStream)],
  toWritable: [
    (rows) => pipeline(nodeStream(rows), new Writable({ objectMode: true, write: (_, __, done) => done() })),
    async (path, rows, options) => {
      const writer = await openWriter(path, options);
      await pipeline(nodeStream(rows), (await writer.openIncremental()).toWritable());
      await writer.close();
    },
  ],
  'a Web stream': [(rows) => drainAsync(webStream(rows)), writeFrom(webStream)],
};

/** Each gives the function that is timed. */
const TASKS = {
  write({ data, stream }) {
    const [rows, options] = [linesOf(data).map(parse), { ...EQUAL, schema: SERVICE_ROWS[data].schema }];
    return (path) => (stream ? STREAMS[stream][1] : write)(path, rows, options);
  },
  stringify({ data }) {
    const rows = linesOf(data).map(parse);
    return (path) => writeAll(path, lines(rows));
  },
  drain({ data, stream }) {
    const rows = linesOf(data).map(parse);
    return () => STREAMS[stream][0](rows);
  },
  async read({ data }, input) {
    rmSync(input, { recursive: true, force: true });
    const { rowsWritten } = await write(input, linesOf(data).map(parse), {
      schema: SERVICE_ROWS[data].schema,
    });
    return async () => assert.equal((await (await openDataset(input)).scan().toArray()).length, rowsWritten);
  },
  parse({ data }) {
    const texts = linesOf(data);
    return () => assert.equal(texts.map(parse).length, texts.length);
  },
};

const parse = (line) => JSON.parse(line);
const linesOf = (data) =>
  readFileSync(ndjsonFile(`service-${data}`), 'utf8')
    .trimEnd()
    .split('\n');

/** The contender. A request with a `task` prepares that, and the requests after it are timed. */
export function service({ input }) {
  let timed;
  return async (path, { task }) => {
    if (!task) return void (await timed(path));
    timed = undefined;
    timed = await TASKS[task.action](task, input);
  };
}

export async function* services(bench) {
  const processes = await bench.keepRunning({ kind: 'service' }, 2);
  async function compare(work, ourTask, peer, action, [must, goal] = []) {
    const [ours, theirs] = await processes.compare(ourTask, { data: ourTask.data, action });
    return {
      work,
      peer,
      ours: seconds(ours),
      theirs: seconds(theirs),
      ratio: theirs.seconds / ours.seconds,
      must,
      goal,
    };
  }
  try {
    for (const [data, [name, writing, reading]] of Object.entries(BARS)) {
      yield await compare(
        `writing ${name}`,
        { data, action: 'write' },
        'JSON.stringify',
        'stringify',
        writing,
      );
      yield await compare(`reading ${name}`, { data, action: 'read' }, 'JSON.parse', 'parse', reading);
    }
    const orders = { data: 'order', action: 'write', stream: 'a Node stream' };
    yield await compare('writing nested orders from a Node stream', orders, 'JSON.stringify', 'stringify');
  } finally {
    await processes.close();
  }
}

export async function* streams(bench) {
  const processes = await bench.keepRunning({ kind: 'service' }, 3);
  try {
    for (const stream of Object.keys(STREAMS)) {
      const [ours, drained, array] = await processes.compare(
        { data: 'flat', action: 'write', stream },
        { data: 'flat', action: 'drain', stream },
        { data: 'flat', action: 'write' },
      );
      yield {
        work: stream,
        peer: 'draining it, plus an array',
        ours: seconds(ours),
        theirs: `${drained.seconds.toFixed(3)} + ${array.seconds.toFixed(3)} s`,
        ratio: (drained.seconds + array.seconds) / ours.seconds,
        must: 0.85,
        goal: 1,
      };
    }
  } finally {
    await processes.close();
  }
}
