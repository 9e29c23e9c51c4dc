import { createReadStream, readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { tableFromArrays, tableFromIPC, tableToIPC } from 'apache-arrow';
import { from, t } from 'lancewright';
import { freshPath, written } from '../support/datasets';
import { fileOf, imported, vegaFile } from '../support/files';
import { py, pylanceExact, pylanceRows, pylanceTypes } from '../support/pylance';

const TABLE = `
import pyarrow.parquet as pq
n = 3000
table = pa.table({
    "i": pa.array([None if k % 7 == 0 else k for k in range(n)], pa.int16()),
    "s": pa.array([f"row {k}" * (k % 4) for k in range(n)], pa.string_view()),
    "d": pa.array(["a", "b", None] * (n // 3)).dictionary_encode(),
    "big": pa.array([b"x" * (k % 3) for k in range(n)], pa.large_binary()),
    "dec": pa.array([Decimal(k) / 100 for k in range(n)], pa.decimal64(9, 2)),
    "at": pa.array(range(n), pa.timestamp("us", "Europe/Paris")),
    "vec": pa.array([[k, 0.5] for k in range(n)], pa.list_(pa.float32(), 2)),
    "deep": [None if k % 5 == 0 else {"tags": ["t"] * (k % 3), "x": k / 2} for k in range(n)],
    "m": pa.array([[("k", k)] for k in range(n)], pa.map_(pa.string(), pa.int32())),
    "j": pa.array(['{"a": 1}'] * n, pa.json_()),
})
`;

const ipc = (kind, options = '') =>
  `with pa.ipc.new_${kind}(file, table.schema, options=pa.ipc.IpcWriteOptions(${options})) as out: out.write_table(table, 700)`;

test.each([
  ...['snappy', 'zstd', 'gzip', 'brotli', 'lz4'].map(
    (codec) => `pq.write_table(table, file, compression="${codec}", row_group_size=700)`,
  ),
  ipc('file'),
  ipc('file', 'compression="lz4"'),
  ipc('stream', 'compression="zstd"'),
])('%s, from a file, bytes, a stream and an archive', async (save) => {
  const file = freshPath('data');
  const expected = await py(`${TABLE}\n${save}\nreturn exact_rows(table)`, { file });
  const bytes = readFileSync(file);
  for (const input of [file, bytes, createReadStream(file), gzipSync(bytes)])
    expect(await pylanceExact(await written(from.file(input)))).toEqual(expected);
});

test('apache-arrow writes both IPC formats that from.arrow reads', async () => {
  for (const kind of ['file', 'stream'])
    expect(await imported(from.arrow(tableToIPC(tableFromArrays({ 'a.b': ['x'] }), kind)))).toEqual([
      { a_b: 'x' },
    ]);
});

const AVRO = `
import fastavro
schema = {"type": "record", "name": "r", "fields": [
    {"name": "id", "type": "long"},
    {"name": "s", "type": ["null", "string"]},
    {"name": "größe", "type": {"type": "enum", "name": "e", "symbols": ["A", "B"]}},
    {"name": "l", "type": {"type": "array", "items": "double"}},
]}
rows = [{"id": k, "s": f"s{k}" if k % 3 else None, "größe": "AB"[k % 2], "l": [0.5] * (k % 3)} for k in range(count)]
with open(file, "wb") as out: fastavro.writer(out, schema, rows, codec=codec, sync_interval=interval)
return rows`;

test.each(['null', 'deflate', 'snappy', 'zstandard', 'bzip2'])('Avro with the codec %s', async (codec) => {
  const file = freshPath('avro');
  const rows = await py(AVRO, { file, codec, count: 30_000, interval: 16_000 });
  expect(await pylanceRows(await written(from.avro(file)))).toEqual(rows);
});

test('a file cut short is an error, never a shorter table', async () => {
  const files = ['parquet', 'arrow', 'arrow', 'avro'].map((extension) => freshPath(extension));
  const small =
    'import pyarrow.parquet as pq\ntable = pa.table({"a": range(1500)}).cast(pa.schema({"a": pa.int16()}))\n';
  for (const [index, save] of ['pq.write_table(table, file)', ipc('file'), ipc('stream')].entries())
    await py(small + save, { file: files[index] });
  await py(AVRO, { file: files[3], codec: 'null', count: 20, interval: 16_000 });

  for (const file of files) {
    const bytes = readFileSync(file);
    const read = from[file.split('.').at(-1)];
    for (const length of [0, 3, 100, bytes.length - 40, bytes.length - 9, bytes.length - 1])
      await expect(imported(read(bytes.subarray(0, length)))).toFailWith('INVALID_VALUE', /cut short/, {
        file: '<bytes>',
      });
  }
});

test('the types of several files are united, whichever comes first', async () => {
  const files = [freshPath('parquet'), freshPath('parquet'), freshPath('parquet')];
  await py(
    `import pyarrow.parquet as pq
pq.write_table(pa.table({"n": pa.array([1], pa.int8()), "s": [{"a": 1}]}), files[0])
pq.write_table(pa.table({"x": ["new"], "s": [{"b": "c"}], "n": pa.array([40000], pa.uint16())}), files[1])
pq.write_table(pa.table({"n": ["text"]}), files[2])`,
    { files },
  );
  const path = await written(from.parquet(files.slice(0, 2)));
  expect(await pylanceRows(path)).toEqual([
    { n: 1, s: { a: 1, b: null }, x: null },
    { n: 40000, s: { a: null, b: 'c' }, x: 'new' },
  ]);
  expect(await pylanceTypes(path)).toMatchObject({ n: 'int32' });
  await expect(imported(from.parquet(files))).toFailWith('SCHEMA_MISMATCH', /t\.string\(\) here/, {
    file: files[2],
    path: ['n'],
  });
  await expect(imported(from.parquet(files.slice(0, 2)), { types: { n: t.int8() } })).toFailWith(
    'INVALID_VALUE',
    /40000/,
    { file: files[1], row: 1 },
  );
  expect((await imported(from.file([fileOf('n\n7\n'), files[0]]))).map(({ n }) => n)).toEqual([7, 1]);
});

test('a type that Lance lacks, and a file of another format, are named', async () => {
  const file = freshPath('arrow');
  await py(
    `table = pa.table({"span": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})\n${ipc('file')}`,
    { file },
  );
  await expect(imported(from.file(file))).toFailWith('UNSUPPORTED', /"span" has the type interval/);
  await expect(imported(from.csv(file))).toFailWith('INVALID_VALUE', /from\.arrow/);
});

test('flights-3m.parquet has the values that pyarrow reads', async () => {
  const file = vegaFile('flights-3m.parquet');
  const code =
    'import pyarrow.parquet as pq\nours = lance.dataset(path).to_table()\nreturn [ours.num_rows, ours.equals(pq.read_table(file).cast(ours.schema))]';
  expect(await py(code, { file, path: await written(from.file(file)) })).toEqual([3_000_000, true]);
});

test('a null under a null struct is readable, though the struct between them has no nulls', async () => {
  const file = freshPath('arrow');
  await py(
    `required = lambda name, array, **more: pa.StructArray.from_arrays([array], fields=[pa.field(name, array.type, False)], **more)
table = pa.table({"a": required("b", required("c", pa.array([None, 1])), mask=pa.array([True, False]))})
${ipc('file')}`,
    { file },
  );
  const schema = t.schema({ a: t.nullable(t.struct({ b: t.struct({ c: t.int64() }) })) });
  const path = await written(tableFromIPC(readFileSync(file)), { schema });
  expect(await pylanceRows(path)).toEqual([{ a: null }, { a: { b: { c: 1 } } }]);
});
