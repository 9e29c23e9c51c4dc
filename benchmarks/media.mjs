// Random access to 200,000 rows with 2 KB of text each, and blobs of 1 MB, beside pylance.
import assert from 'node:assert';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { tableFromIPC } from 'apache-arrow';
import { localStore, openDataset, t, write } from 'lancewright';
import { root, run } from '../scripts/run.mjs';
import { EQUAL, MEMORY_BAR, faster, megabytes } from './comparing.mjs';
import { writeAll } from './data.mjs';
import { IN_PLACE } from './in-place.mjs';
import { randomFrom } from './rows.mjs';

export const MEDIA = join(root, 'benchmarks/media.py');

const [BLOBS, BLOB_BYTES] = [500, 1_000_000];
const HUGE_BYTES = 3e9;
const schema = t.schema({ id: t.int32(), file: t.blob() });

/** The same bytes as in media.py. */
const noise = (id, length = BLOB_BYTES) =>
  createHash('shake128', { outputLength: length }).update(String(id)).digest();

const blobRows = () => Array.from({ length: BLOBS }, (_, id) => ({ id, file: noise(id) }));

/** The contenders. */
export const MEDIA_CONTENDERS = {
  async take({ rows, calls, input, python }) {
    run(python, [IN_PLACE, 'make', dirname(input), 'patch-1']);
    await write(input, tableFromIPC(readFileSync(join(dirname(input), 'stored.arrow'))), EQUAL);
    const [dataset, random] = [await openDataset(input), randomFrom(1)];
    const count = await dataset.countRows();
    return async () => {
      for (let call = 0; call < calls; call++) {
        const offsets = Array.from({ length: rows }, () => Math.floor(random() * count));
        const table = await dataset.take(offsets).toArrow();
        assert.equal(table.getChild('id').get(rows - 1), offsets.at(-1));
      }
    };
  },
  'write-blobs'({ options }) {
    const rows = blobRows();
    return (path) => write(path, rows, { ...options, schema });
  },
  'raw-blobs'() {
    const files = blobRows().map(({ file }) => file);
    return (path) => writeAll(path, files);
  },
  async 'read-blobs'({ input }) {
    await write(input, blobRows(), { ...EQUAL, schema });
    return async () => {
      for (const { file } of await (await openDataset(input)).scan({ columns: ['file'] }).toArray())
        assert.equal((await file.bytes()).length, BLOB_BYTES);
    };
  },
  /** What Node itself needs to read as many bytes, each blob into a new Buffer. */
  'raw-read-blobs'({ input }) {
    writeAll(
      input,
      blobRows().map(({ file }) => file),
    );
    return async () => {
      const file = await open(input);
      for (let id = 0; id < BLOBS; id++) await file.read(Buffer.allocUnsafeSlow(BLOB_BYTES), 0, BLOB_BYTES);
      await file.close();
    };
  },
  /** Writes one blob from a stream, and streams it back. */
  'huge-blob': () => async (path) => {
    const [piece, sent, received] = [noise(0), createHash('sha1'), createHash('sha1')];
    async function* file() {
      for (let at = 0; at < HUGE_BYTES; at += piece.length) {
        piece.writeDoubleLE(at);
        sent.update(piece);
        yield Buffer.from(piece);
      }
    }
    await write(path, [{ id: 0, file: file() }], { schema });
    const [row] = await (await openDataset(path)).take([0]).toArray();
    for await (const bytes of row.file.stream()) received.update(bytes);
    assert.deepEqual([row.file.size, received.digest()], [HUGE_BYTES, sent.digest()]);
  },
  /** Counts the bytes that the first row of a 400 MB file costs, through a store that has no local paths. */
  async 'take-bytes'({ input }) {
    const rows = Array.from({ length: 11_500 }, (_, id) => ({
      id,
      label: id % 10,
      image: noise(id, 35_000),
    }));
    const inner = localStore(input);
    const { bytesWritten } = await write(inner, rows, EQUAL);
    let fetched = 0;
    const store = {
      uri: 'counted://rows',
      ...Object.fromEntries(
        ['head', 'list', 'put', 'create', 'delete'].map((name) => [name, inner[name].bind(inner)]),
      ),
      get: (...args) => inner.get(...args).then((bytes) => ((fetched += bytes.length), bytes)),
    };
    return async () => {
      const [{ image }] = await (await openDataset(store)).take([7777]).toArray();
      assert(rows[7777].image.equals(image));
      return { figures: { fetched, bytesWritten } };
    };
  },
};

export async function* take(bench) {
  for (const [work, size] of [
    ['1,000 random rows', { rows: 1000, calls: 1 }],
    ['one row, 200 times', { rows: 1, calls: 200 }],
  ])
    yield* faster(bench, work, { kind: 'take', ...size }, [
      ['pylance', { kind: 'pylance-media', work: 'take', ...size }, 1, 2],
    ]);
  const { fetched, bytesWritten } = (await bench.once({ kind: 'take-bytes' })).figures;
  const work = `bytes read for one row of ${megabytes(bytesWritten)}, cold`;
  yield {
    work,
    ours: `${(fetched / 1e3).toFixed(0)} kB`,
    peer: 'the limit',
    theirs: '1 MB',
    ratio: fetched / 1e6,
    must: 1,
    isCost: true,
  };
}

export async function* blobs(bench) {
  yield* faster(bench, 'write 500 of 1 MB', { kind: 'write-blobs', options: EQUAL }, [
    ['pylance', { kind: 'pylance-media', work: 'write' }, 1],
    ['raw write', { kind: 'raw-blobs' }, undefined, 1],
  ]);
  yield* faster(bench, 'read them one by one', { kind: 'read-blobs' }, [
    ['pylance', { kind: 'pylance-media', work: 'read' }, 1],
    ['raw read', { kind: 'raw-read-blobs' }, undefined, 1],
  ]);
  const { peakRss } = await bench.once({ kind: 'huge-blob' });
  const figures = { ours: megabytes(peakRss), peer: 'memoryLimit + 150 MB', theirs: megabytes(MEMORY_BAR) };
  yield {
    work: 'peak RSS, 3 GB written and read',
    ...figures,
    ratio: peakRss / MEMORY_BAR,
    must: 1,
    isCost: true,
  };
}
