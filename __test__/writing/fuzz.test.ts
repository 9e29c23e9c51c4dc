// Our parsers against other parsers, and every reader against damage.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { LanceError, from, openDataset, t } from 'lancewright';
import { freshPath, range, written } from '../support/datasets';
import { imported, sifted } from '../support/files';
import { py } from '../support/pylance';
import { randomFrom, search } from '../support/samples';

const pieces = (parts: string[], maxLength: number) =>
  fc.array(fc.constantFrom(...parts), { maxLength, size: 'max' }).map((all) => all.join(''));

function mutated(bytes: Uint8Array, random, inserts: string[] = []) {
  let result = Buffer.from(bytes);
  for (let count = 1 + random.below(3); count > 0; count--) {
    const at = random.below(result.length);
    const insert =
      inserts.length > 0 && random.below(4) > 0 ? Buffer.from(random.pick(inserts)) : random.bytes(1);
    result = Buffer.concat([
      result.subarray(0, at),
      insert,
      result.subarray(at + (inserts.length > 0 ? random.below(3) : 1)),
    ]);
  }
  return result;
}

/** Bad input may be refused, but only as bad input. */
const outcomeOf = (work) =>
  work.then(
    () => 'read',
    (error) => (error instanceof LanceError && error.code !== 'INTERNAL' ? 'refused' : error),
  );

const JSON_PARTS = [...'{}[]",:\\ 0-.eE', 'null', 'true', '\\u', 'd800', '1e5', '"a":', 'é'];
const CSV_PARTS = [...'",;\t|\r\n 0-./:', '""', 'NA', 'T', 'e9', '\ufeff', '13', 'sep=', 'Jan'];

test('a line is JSON exactly when JSON.parse says so, and has the same value', async () => {
  const value = fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' });
  const property = fc.asyncProperty(
    fc.array(value, { minLength: 50, maxLength: 50 }),
    fc.nat(),
    async (values, seed) => {
      const random = randomFrom(seed);
      const damaged = values.map((v) =>
        String(mutated(Buffer.from(JSON.stringify({ v })), random, JSON_PARTS)).replaceAll(/[\r\n]/g, ' '),
      );
      const lines = [...values.map((v) => JSON.stringify({ v })), ...damaged];
      const malformed = [];
      const onBadRow = ({ line, message }) =>
        /is not JSON:/.test(message) && !/surrogate/.test(message) && malformed.push(line);
      const rows = await imported(from.ndjson(Buffer.from(lines.join('\n'))), {
        schema: t.schema({ v: t.nullable(t.json()) }),
        newColumns: 'ignore',
        onBadRow,
      });

      const same = (v) =>
        JSON.parse(JSON.stringify(v, (_, inner) => (typeof inner === 'bigint' ? Number(inner) : inner)));
      expect(same(rows.slice(0, 50).map(({ v }) => v))).toEqual(same(values));
      const isMalformed = (line) => {
        try {
          return JSON.parse(line) && false;
        } catch {
          return line.trim() !== '';
        }
      };
      const isComparable = (number) => !lines[number - 1].includes('\\u');
      const expected = lines.flatMap((line, index) => (isMalformed(line) ? [index + 1] : []));
      expect(malformed.filter(isComparable)).toEqual(expected.filter(isComparable));
    },
  );
  await fc.assert(property, search(60));
});

test("cells are those of Python's csv module, wherever a chunk ends", async () => {
  const cell = pieces([...'",\r\n a', 'é', '""'], 6);
  const property = fc.asyncProperty(
    fc.array(fc.tuple(cell, cell), { minLength: 20, maxLength: 20 }),
    fc.constantFrom('\n', '\r\n', '\r'),
    async (pairs, end) => {
      const spelt = (text) => (/[,\r\n]|^"|^$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
      const block = pairs.map((pair) => `x,${pair.map(spelt).join()}${end}`).join('');
      const expected = await py('import csv, io\nreturn list(csv.reader(io.StringIO(block, newline="")))', {
        block,
      });
      const copies = Math.ceil(2_300_000 / block.length);
      const source = from.csv(Buffer.from(block.repeat(copies)), {
        header: ['x', 'a', 'b'],
        delimiter: ',',
        trim: false,
        skipRows: 0,
      });
      const rows = (await imported(source, { types: { a: t.string(), b: t.string() } })).map(
        ({ a, b }) => `${a}|${b}`,
      );
      expect(rows).toHaveRows(range(copies * 20, (row) => expected[row % 20].slice(1).join('|')));
    },
  );
  await fc.assert(property, search(6));
});

test('a number or a date that is inferred is the one that its text spells', async () => {
  const number = fc.oneof(
    fc.double({ noNaN: true }).map(String),
    fc.bigInt().map(String),
    pieces([...'0123456789012345.e-'], 22),
  );
  const date = fc.date({ noInvalidDate: true }).map((at) => at.toISOString());
  const property = fc.asyncProperty(
    fc.array(fc.oneof(number, date), { minLength: 200, maxLength: 200 }),
    async (cells) => {
      const [row] = await imported(
        from.csv(Buffer.from(`x,${cells}`), {
          header: false,
          decimalMark: '.',
          dateFormat: 'YYYY-MM-DD',
          nullValues: [],
        }),
      );
      const isRight = (value, text) => {
        if (value instanceof Date) return !text.includes('T') || value.toISOString() === text;
        return typeof value === 'number'
          ? Object.is(value, Number(text))
          : String(value ?? '') === text && (typeof value !== 'string' || !text.endsWith('Z'));
      };
      expect(cells.filter((text, index) => !isRight(row[`column${index + 2}`], text))).toEqual([]);
    },
  );
  await fc.assert(property, search(25));
});

const SAMPLES = {
  csv: [
    'Title\n\nid,name,price,day,at\n1,"a ""b""",1.5,31/01/2026,2026-01-31T10:00:00.5+01:00\n2,é,"1,234.5",1 Jan 2026,\n',
    CSV_PARTS,
  ],
  json: [
    '{"data": [{"a": 1, "b": {"c": [1.5, null, {}]}, "s": "\\u00e9"},\n{"a": "2026-01-31", "b": {"c": [[]]}}]}',
    JSON_PARTS,
  ],
  ndjson: [
    '{"a":[{"k":1}],"b":{}}\n{"a":[],"b":{"x":true}}\n{"a":null,"c":"2026-01-31T10:00Z"}\n',
    [...JSON_PARTS, '\n'],
  ],
};
const FIXED = {
  id: t.decimal(9, 2),
  price: t.float32(),
  day: t.date(),
  at: t.timestamp(),
  a: t.list(t.map(t.string(), t.int8())),
  b: t.json(),
};

test.each(Object.keys(SAMPLES))('mutated %s is read or refused', async (format) => {
  const [text, parts] = SAMPLES[format];
  const property = fc.asyncProperty(
    fc.nat(),
    fc.oneof(fc.constant(text), fc.constant(text), pieces(parts, 40)),
    async (seed, start) => {
      const random = randomFrom(seed);
      const source = from[format](mutated(Buffer.from(start), random, parts));
      const options = random.pick([{}, {}, { types: FIXED }]);
      expect(['read', 'refused']).toContain(
        await outcomeOf(random.pick([imported, sifted])(source, options)),
      );
    },
  );
  await fc.assert(property, search(500));
});

test.each(['parquet', 'arrow', 'arrows', 'avro', 'csv.gz'])(
  'damaged %s is read or refused',
  async (extension) => {
    const file = freshPath(extension);
    const path = await written(
      range(30, (id) => ({ id, s: `s${id % 4}`, l: id % 3 ? [{ x: BigInt(id) }] : null })),
    );
    const saves = {
      arrows:
        'with pa.ipc.new_stream(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as out: out.write_table(table)',
      avro: `import fastavro
fields = [{"name": "s", "type": "string"}, {"name": "l", "type": ["null", {"type": "array", "items": {"type": "map", "values": "long"}}]}]
with open(file, "wb") as out: fastavro.writer(out, {"type": "record", "name": "r", "fields": fields}, table.to_pylist(), sync_marker=b"x" * 16)`,
    };
    if (extension in saves)
      await py(`table = lance.dataset(path).to_table()\n${saves[extension]}`, { path, file });
    else
      await (
        await openDataset(path)
      )
        .scan()
        .toFile(file, extension === 'parquet' ? { compression: 'none' } : {});

    const bytes = readFileSync(file);
    const property = fc.asyncProperty(fc.nat(), async (seed) => {
      expect(['read', 'refused']).toContain(
        await outcomeOf(imported(from.file(mutated(bytes, randomFrom(seed))))),
      );
    });
    await fc.assert(property, search(400));
  },
);

test('a file may end just after its byte-order mark, but not just after a record of an array', async () => {
  expect(await from.csv(Buffer.from([0xff, 0xfe])).schema()).toEqual({ fields: [] });
  await expect(imported(from.json(Buffer.from('[{"a":1}')))).toFailWith('INVALID_VALUE', /cut short/);
});
