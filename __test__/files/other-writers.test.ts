// Parquet, Avro and Arrow files with the habits and mistakes of particular writers.
import { createReadStream, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { from, scanPart, t } from 'lancewright';
import { freshPath, range, written } from '../support/datasets';
import { folderOf, imported } from '../support/files';
import { py, pylanceRows, pylanceTypes, withPylance } from '../support/pylance';

/** The path of a new file that Python code saves as `file`. */
async function saved(extension, code, variables = {}) {
  const file = freshPath(extension);
  await py(`import fastavro, pyarrow.parquet as pq\n${code}`, { file, ...variables });
  return file;
}

/** What pylance reads in a column, as Python prints it. */
const printed = async (source, column) =>
  withPylance(await written(source), 'return [str(value) for value in ds.to_table()[column].to_pylist()]', {
    column,
  });

const ipc = (kind, options = '') =>
  `with pa.ipc.new_${kind}(file, table.schema, options=pa.ipc.IpcWriteOptions(${options})) as out: out.write_table(table, 700)`;

describe("pandas' range index", () => {
  const PARQUET = 'pq.write_table(table, file, row_group_size=700)';
  const indexed = (save, rows, index) =>
    saved(
      'data',
      `table = pa.table({"n": range(rows)}).replace_schema_metadata({"pandas": metadata})\n${save}`,
      { rows, metadata: JSON.stringify({ index_columns: [{ kind: 'range', ...index }], columns: [] }) },
    );

  test.each([PARQUET, ipc('file'), ipc('stream')])('becomes a column if it has a name: %s', async (save) => {
    const file = await indexed(save, 2000, { name: 'year', start: 9000, stop: 3000, step: -3 });
    expect(await pylanceRows(await written(from.file(file)))).toEqual(
      range(2000, (n) => ({ n, year: 9000 - 3 * n })),
    );
  });

  test('goes on counting in each split of a file', async () => {
    const file = await indexed(PARQUET, 2000, { name: 'id', start: 5, stop: 2005, step: 1 });
    const splits = await from.parquet(file).split({ count: 4 });
    const parts = await Promise.all(splits.map(async (split) => imported(await scanPart(split))));
    expect(parts).toHaveLength(4);
    expect(parts.flat()).toEqual(range(2000, (n) => ({ n: BigInt(n), id: BigInt(n + 5) })));
  });

  test('without a name only numbers the rows, so the slices of a frame have the same columns', async () => {
    const unnamed = async (start) =>
      imported(from.file(await indexed(PARQUET, 1, { name: null, start, stop: start + 1, step: 1 })));
    expect(await unnamed(0)).toEqual([{ n: 0n }]);
    expect(await unnamed(2023)).toEqual([{ n: 0n }]);
  });

  test('is never laid over other rows than it was made for', async () => {
    const stale = { name: 'year', start: 2023, stop: 2026, step: 1 };
    const source = from.file(await indexed(PARQUET, 2, stale));
    expect(await imported(source)).toEqual([{ n: 0n }, { n: 1n }]);
    expect((await source.inspect()).notes).toEqual([expect.stringMatching(/"year" of 3 rows.*left out/)]);
    await expect(imported(from.file(await indexed(ipc('stream'), 2, stale)))).toFailWith(
      'INVALID_VALUE',
      /"year" of 3 rows/,
    );
  });
});

describe("Spark's legacy calendar", () => {
  // The Julian 1 January 1, 4 October 1582 and 29 February 1500, in days since 1970.
  const [YEAR_1, LAST_JULIAN, LEAP_1500] = [-719_164, -141_428, -171_596];
  const LEGACY = { 'org.apache.spark.version': '3.5.1', 'org.apache.spark.legacyDateTime': '' };
  const dates = (counts, metadata) =>
    saved(
      'parquet',
      `days = pa.array(counts, pa.date32())
pq.write_table(pa.table({"day": days, "deep": pa.ListArray.from_arrays(range(len(days) + 1), days)}).replace_schema_metadata(metadata), file)`,
      { counts, metadata },
    );
  const times = (day, metadata) =>
    saved(
      'parquet',
      'pq.write_table(pa.table({"at": pa.array([(day * 86400 + 60) * 10**6], pa.timestamp("us", "UTC"))}).replace_schema_metadata(metadata), file)',
      { day, metadata },
    );

  test.each([LEGACY, { 'org.apache.spark.version': '2.4.8' }])(
    'dates keep their names: %j',
    async (metadata) => {
      const source = from.parquet(await dates([YEAR_1, LAST_JULIAN, LAST_JULIAN + 1, 0, null], metadata));
      expect(await printed(source, 'day')).toEqual([
        '0001-01-01',
        '1582-10-04',
        '1582-10-15',
        '1970-01-01',
        'None',
      ]);
      expect((await printed(source, 'deep'))[0]).toBe('[datetime.date(1, 1, 1)]');
    },
  );

  test('the dates of other Spark files are left alone', async () => {
    const file = await dates([LAST_JULIAN], { 'org.apache.spark.version': '3.5.1' });
    expect(await printed(from.parquet(file), 'day')).toEqual(['1582-10-14']);
  });

  test('Avro is converted too', async () => {
    const file = await saved(
      'avro',
      `schema = {"type": "record", "name": "r", "fields": [{"name": "day", "type": {"type": "int", "logicalType": "date"}}]}
with open(file, "wb") as out: fastavro.writer(out, schema, [{"day": day}], metadata=metadata)`,
      { day: YEAR_1, metadata: LEGACY },
    );
    expect(await printed(from.avro(file), 'day')).toEqual(['0001-01-01']);
  });

  test('an old time is converted if Spark ran in UTC, and what cannot be converted is refused', async () => {
    const inZone = (zone) => times(YEAR_1, { ...LEGACY, 'org.apache.spark.timeZone': zone });
    expect(await printed(from.parquet(await inZone('UTC')), 'at')).toEqual(['0001-01-01 00:01:00+00:00']);
    await expect(imported(from.parquet(await inZone('Europe/Paris')))).toFailWith(
      'UNSUPPORTED',
      /legacy calendar.*before 1900/,
      { path: ['at'] },
    );
    await expect(imported(from.parquet(await dates([LEAP_1500], LEGACY)))).toFailWith(
      'UNSUPPORTED',
      /29 February 1500/,
    );
  });
});

describe('INT96 times', () => {
  const int96 = (columns) =>
    saved(
      'parquet',
      `far, old = datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)
pq.write_table(pa.table(${columns}), file, use_deprecated_int96_timestamps=True, store_schema=False)`,
    );

  test('are read in any year, at any depth', async () => {
    const file = await int96('{"at": [far], "s": [{"x": "y", "at": far}], "l": [[{"at": old}]]}');
    const code = `far, old = datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)
return ds.to_table().to_pylist() == [{"at": far, "s": {"x": "y", "at": far}, "l": [{"at": old}]}]`;
    expect(await withPylance(await written(from.parquet(file)), code)).toBe(true);
  });

  test('keep their nanoseconds, and files of both units go together', async () => {
    const files = [
      await int96('{"at": pa.array([1000], pa.timestamp("ns"))}'),
      await int96('{"at": pa.array([1], pa.timestamp("ns"))}'),
    ];
    const path = await written(from.parquet(files));
    expect(await pylanceTypes(path)).toEqual({ at: 'timestamp[ns]' });
    expect(await withPylance(path, 'return ds.to_table()["at"].cast("int64").to_pylist()')).toEqual([
      1000, 1,
    ]);
  });
});

test("BigQuery's BIGNUMERIC is read unless a value needs its 77th digit", async () => {
  const bigNumeric = (value) =>
    saved(
      'avro',
      `kind = {"type": "bytes", "logicalType": "decimal", "precision": 77, "scale": 38}
schema = {"type": "record", "name": "r", "fields": [{"name": "n", "type": ["null", kind]}]}
with open(file, "wb") as out: fastavro.writer(out, schema, [{"n": Decimal(value)}, {"n": None}])`,
      { value },
    );
  expect(await printed(from.avro(await bigNumeric('-1.25')), 'n')).toEqual(['-1.25'.padEnd(41, '0'), 'None']);
  await expect(imported(from.avro(await bigNumeric('5e38')))).toFailWith(
    'UNSUPPORTED',
    /more than 76 digits/,
    {
      path: ['n'],
    },
  );
});

test('lists that look like embeddings stay lists, with a note that names the vector type', async () => {
  const file = await saved(
    'parquet',
    'pq.write_table(pa.table({"vec": [[0.5] * 4, None, [1.0] * 4], "ragged": [[0.5] * 4, [], [1.0] * 5], "xy": [[1.0, 2.0]] * 3}), file)',
  );
  let notes;
  const source = from.parquet(file, { onDetect: (found) => (notes = found.notes) });
  expect((await pylanceTypes(await written(source))).vec).toMatch(/^list</);
  expect(notes).toEqual([expect.stringMatching(/"vec".*vector\(4\)/)]);
  expect((await source.inspect()).notes).toEqual(notes);

  const path = await written(source, { types: { vec: t.nullable(t.vector(4)) } });
  expect([(await pylanceTypes(path)).vec, notes]).toEqual(['fixed_size_list<item: float>[4]', []]);
});

describe('Arrow streams', () => {
  const TABLE = 'table = pa.table({"id": range(1500)})\n';
  const rows = range(1500, (id) => ({ id: BigInt(id) }));

  test('from before Arrow 0.15 are recognised by their content', async () => {
    const file = await saved(
      'stream',
      TABLE + ipc('stream', 'use_legacy_format=True, metadata_version=pa.ipc.MetadataVersion.V4'),
    );
    for (const input of [file, createReadStream(file)])
      expect(await imported(from.file(input))).toHaveRows(rows);
  });

  test('need no end marker', async () => {
    const bytes = readFileSync(await saved('arrows', TABLE + ipc('stream')));
    expect(bytes.subarray(-8).toString('hex')).toBe('ffffffff00000000');
    expect(await imported(from.file(bytes.subarray(0, -8)))).toHaveRows(rows);
  });

  test('that are big-endian are refused by name', async () => {
    const message = [
      'ffffffff 38000000 10000000',
      // The message's vtable and table: version 5, and a schema as its header.
      '0a000c00 06000500 08000000 0c000000 00010400 0c000000',
      // The schema's vtable and table: big-endian, and an empty list of fields.
      '08000c00 04000800 08000000 01000000 04000000 00000000 00000000',
    ];
    const bytes = Buffer.from(message.join('').replaceAll(' ', ''), 'hex');
    await expect(imported(from.file(bytes))).toFailWith('UNSUPPORTED', /big-endian/);
  });
});

describe('a Parquet footer', () => {
  /** The rows of a small file after a change to its footer, as hex. */
  async function withFooter(change: (hex: string) => string) {
    const bytes = readFileSync(
      await saved(
        'parquet',
        'pq.write_table(pa.table({"n": [7, 8, 9]}), file, use_dictionary=False, write_statistics=False, store_schema=False)',
      ),
    );
    const start = bytes.length - 8 - bytes.readUInt32LE(bytes.length - 8);
    const before = bytes.subarray(start, -8).toString('hex');
    expect(change(before)).not.toBe(before);
    const [footer, tail] = [Buffer.from(change(before), 'hex'), Buffer.from('....PAR1')];
    tail.writeUInt32LE(footer.length);
    return imported(from.file(Buffer.concat([bytes.subarray(0, start), footer, tail])));
  }
  const rows = [{ n: 7n }, { n: 8n }, { n: 9n }];

  test('may give the file no rows, though its row groups have some', async () => {
    expect(await withFooter((hex) => hex.replace('1606191c', '1600191c'))).toEqual(rows);
  });

  test('may give the offset 0 to a dictionary that does not exist', async () => {
    // Field 9 is the data's offset, 4. Field 11 is put between it and field 13.
    expect(await withFooter((hex) => hex.replace('260849', '2608260029'))).toEqual(rows);
  });

  test("may have a writer's own field under a number that Parquet has since given away", async () => {
    // Field 15 becomes a list of one struct, before field 16.
    const foreign = (hex) => hex.replace(/(260849.*?00)3c/, '$1291c1502001c');
    expect(await withFooter(foreign)).toEqual(rows);
  });
});

/** Python that saves an Avro file with one row, whose only field is an array of `items`, from the bytes `row`. */
const avroList = (items, row) => `import io
from fastavro import schemaless_writer
def long(value):
    out = io.BytesIO(); schemaless_writer(out, "long", value); return out.getvalue()
schema = {"type": "record", "name": "r", "fields": [{"name": "l", "type": {"type": "array", "items": ${items}}}]}
row = ${row} + long(0)
with open(file, "wb") as out:
    fastavro.writer(out, schema, [], sync_marker=b"s" * 16)
    out.write(long(1) + long(len(row)) + row + b"s" * 16)`;

test('Avro rows are read whole after their lists have been measured', async () => {
  const file = freshPath('avro');
  const rows = await py(
    `import fastavro
point = {"type": "record", "name": "point", "namespace": "geo", "fields": [
    {"name": "x", "type": "double"}, {"name": "ok", "type": "boolean"}, {"name": "s", "type": ["null", "string"]},
    {"name": "e", "type": {"type": "enum", "name": "e", "symbols": ["A", "B"]}}, {"name": "again", "type": "e"}]}
schema = {"type": "record", "name": "r", "fields": [
    {"name": "none", "type": {"type": "array", "items": "null"}},
    {"name": "points", "type": {"type": "array", "items": point}},
    {"name": "m", "type": {"type": "map", "values": "geo.point"}},
    {"name": "f", "type": "float"}]}
one = lambda k: {"x": k + 0.5, "ok": True, "s": "s" * k if k % 2 else None, "e": "A", "again": "B"}
rows = [{"none": [], "points": [one(k)] * (k % 3), "m": {"k": one(k)}, "f": 0.5} for k in range(200)]
with open(file, "wb") as out: fastavro.writer(out, schema, rows)
return [{**row, "m": list(row["m"].items())} for row in rows]`,
    { file },
  );
  expect(await pylanceRows(await written(from.avro(file)))).toEqual(rows);
});

describe('a small file that unpacks past a limit is refused', () => {
  test.each([
    ['an Avro list of items without bytes', avroList('"null"', 'long(2**60)')],
    [
      'an Avro list of wide nulls',
      avroList('["null", {"type": "fixed", "name": "f", "size": 10**6}]', 'long(4000) + bytes(4000)'),
    ],
    [
      'a list of two billion nulls',
      `table = pa.table({"l": pa.ListArray.from_arrays([0, 2 * 10**9], pa.nulls(2 * 10**9))})\n${ipc('file')}`,
    ],
    [
      'a list that repeats a long string',
      `words = pa.DictionaryArray.from_arrays(np.zeros(10**5, "int8"), ["x" * 10**5])
table = pa.table({"l": pa.ListArray.from_arrays([0, 10**5], words)})\n${ipc('stream', 'compression="zstd"')}`,
    ],
    [
      'a run of two billion items',
      `runs = pa.RunEndEncodedArray.from_arrays(pa.array([2 * 10**9], pa.int32()), [1.5])
table = pa.table({"l": pa.ListArray.from_arrays([0, 2 * 10**9], runs)})\n${ipc('file')}`,
    ],
    [
      'a Parquet list that repeats a long string',
      `words = pa.DictionaryArray.from_arrays(np.zeros(10**5, "int8"), ["x" * 10**5])
pq.write_table(pa.table({"l": pa.ListArray.from_arrays([0, 10**5], words)}), file, store_schema=False, write_statistics=False)`,
    ],
    [
      'a Parquet list of forty million strings',
      `words = pa.DictionaryArray.from_arrays(np.zeros(4 * 10**7, "int8"), ["x"])
pq.write_table(pa.table({"l": pa.ListArray.from_arrays([0, len(words)], words)}), file, store_schema=False, write_statistics=False)`,
    ],
  ])('%s', async (_, code) => {
    const file = await saved('data', code);
    expect(readFileSync(file).length).toBeLessThan(200_000);
    await expect(imported(from.file(file))).toFailWith('LIMIT_EXCEEDED', /limit of 500 MB/, { file });
  });
});

describe("a folder of Hugging Face's save_to_disk", () => {
  const shard = async (id) =>
    readFileSync(await saved('arrow', `table = pa.table({"id": [id]})\n${ipc('stream')}`, { id }));
  const split = async (prefix = '') => ({
    [`${prefix}dataset_info.json`]: '{"features": {"id": {"dtype": "int64", "_type": "Value"}}}',
    [`${prefix}state.json`]: JSON.stringify({
      _data_files: range(2, (n) => ({ filename: `data-0000${n}-of-00002.arrow` })),
      _split: null,
    }),
    [`${prefix}data-00000-of-00002.arrow`]: await shard(1),
    [`${prefix}data-00001-of-00002.arrow`]: await shard(2),
  });

  test('gives the shards that it lists, and not those of an earlier save or a cache', async () => {
    const stale = {
      'data-00000-of-00001.arrow': await shard(8),
      'cache-0123456789abcdef.arrow': await shard(9),
    };
    const folder = folderOf({ ...(await split()), ...stale });
    expect(await pylanceRows(await written(from.file(folder)))).toEqual([{ id: 1 }, { id: 2 }]);
  });

  test('is refused if a shard is missing', async () => {
    const { 'data-00001-of-00002.arrow': _, ...rest } = await split();
    await expect(imported(from.file(folderOf(rest)))).toFailWith('NOT_FOUND', /data-00001-of-00002/);
  });

  test('does not pour its splits together unasked', async () => {
    const folder = folderOf({
      'dataset_dict.json': '{}',
      ...(await split('train/')),
      ...(await split('test/')),
    });
    await expect(imported(from.file(folder))).toFailWith(
      'INVALID_ARGUMENT',
      `${folder}/test, ${folder}/train`,
    );
    expect(await imported(from.file(join(folder, 'train')))).toHaveLength(2);
  });
});

test('the folder of an Iceberg table is refused, because its files also hold deleted rows', async () => {
  const folder = folderOf({ 'metadata/v1.metadata.json': '{}', 'data/a.csv': 'id\n1\n' });
  await expect(imported(from.file(folder))).toFailWith('INVALID_ARGUMENT', /Iceberg/);
});
