// What an installed package must be able to do, however it was loaded.
const assert = require('node:assert');
const { randomUUID } = require('node:crypto');
const { resolve } = require('node:path');

module.exports = async ({ from, openDataset, openWriter, write }) => {
  const path = `${randomUUID()}.lance`;
  await write(path, [{ zip: '10001', total: 2 }]);
  await write(path, from.csv('sales.csv'));
  const writer = await openWriter(path);
  await writer.writeParts([3], resolve('part.mjs'));
  await writer.createIndex('zip', { kind: 'fullText' });
  await writer.close();
  const table = await (await openDataset(path)).scan().toArrow();
  assert.deepEqual([...table.getChild('total')], [2, 1.5, 3]);
  return 'ok';
};
