// What an installed package must be able to do, however it was loaded and on whatever platform.
const assert = require('node:assert');
const { randomUUID } = require('node:crypto');
const { resolve } = require('node:path');

module.exports = async (lancewright) => {
  await fillTable(lancewright);
  await keepTable(lancewright);
  return 'ok';
};

async function fillTable({ from, openDataset, openWriter, write }) {
  const path = `${randomUUID()}.lance`;
  await write(path, [{ zip: '10001', total: 2 }]);
  await write(path, from.csv('sales.csv'));
  const writer = await openWriter(path);
  await writer.writeParts([3], resolve('part.mjs'));
  await writer.close();
  const table = await (await openDataset(path)).scan().toArrow();
  assert.deepEqual([...table.getChild('total')], [2, 1.5, 3]);
}

/** Has enough rows for the encoders, the parsers and the vector index to take their SIMD paths. */
async function keepTable({ from, gte, openDataset, openWriter, t, write }) {
  const name = randomUUID();
  const rowOf = (id) => ({
    id,
    text: `the page "/items/${id * 7919}", café`,
    tag: `t${id % 5}`,
    score: id / 8,
  });
  const rows = Array.from({ length: 5000 }, (_, id) => rowOf(id));
  const schema = t.schema({ id: t.int32(), text: t.string(), tag: t.string(), score: t.float64() });
  const read = async (path) =>
    (await (await openDataset(path)).scan({ columns: Object.keys(rows[0]) }).toArray()).toSorted(
      (a, b) => a.id - b.id,
    );

  const writer = await openWriter(`${name}.lance`, { schema });
  await writer.write([...rows.slice(1, -1), { ...rows[0], tag: 'old' }, rowOf(9999)]);
  await writer.write([rows[0]], { mode: 'upsert', key: 'id' });
  await writer.delete(gte('id', 9999));
  const appender = await writer.openAppender({ log: `${name}-log` });
  await appender.append(rows.at(-1));
  await appender.close();
  await writer.fillColumns(
    { vector: t.vector(32) },
    {
      reads: ['id'],
      run: (batch) =>
        batch.map(({ id }) => ({ vector: Float32Array.from({ length: 32 }, (_, at) => Math.sin(id * at)) })),
    },
  );
  await writer.createIndex('id', { kind: 'btree' });
  await writer.createIndex('text', { kind: 'fullText' });
  await writer.createIndex('vector', { kind: 'vector' });
  await writer.compact();
  await writer.cleanup({ olderThan: new Date() });
  await writer.close();
  assert.deepStrictEqual(await read(`${name}.lance`), rows);

  const scan = (await openDataset(`${name}.lance`)).scan({ columns: Object.keys(rows[0]) });
  for (const format of ['csv', 'ndjson', 'parquet']) {
    await scan.toFile(`${name}.${format}`);
    await write(`${name}-${format}.lance`, from.file(`${name}.${format}`), { schema });
    assert.deepStrictEqual(await read(`${name}-${format}.lance`), rows);
  }
}
