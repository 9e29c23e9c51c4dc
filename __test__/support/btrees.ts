// Reads BTREE segments back, so that the simulation can check them in any store without pylance.
import { tableFromIPC } from 'apache-arrow';
import { scanFragments } from '../../dist/fragments/scan.js';
import { indicesIn } from '../../dist/indices/coverage.js';
import { readInfo } from '../../dist/indices/definition.js';
import { toStoredFields } from '../../dist/table/fields.js';
import { openTable } from '../../dist/table/open.js';

/** The pairs of a value and its row address that a scan gives. */
async function pairsOf(plan) {
  const pairs = [];
  for await (const batch of scanFragments(plan)) {
    const table = tableFromIPC(batch.encode());
    const addresses = [...table.getChildAt(1)];
    pairs.push(...[...table.getChildAt(0)].map((value, at) => [value, addresses[at]]));
  }
  return pairs;
}

/** No segments overlap, and each has the right value for every live row of the fragments that it covers. */
export async function expectRightBTrees(store, version, options) {
  const { table, resolver } = openTable(store, options);
  const snapshot = await table.numbered(version);
  const ids = snapshot.fragments.map(({ id }) => Number(id));
  expect(ids).toEqual([...new Set(ids)].toSorted((a: number, b: number) => a - b));
  for (const { segments } of indicesIn(snapshot)) {
    const covered = segments.flatMap(({ fragmentIds }) => [...fragmentIds]);
    expect(new Set(covered).size).toBe(covered.length);
    for (const segment of segments) {
      const { id, message, fragments } = segment;
      const field = snapshot.fields.find((one) => one.id === message.fields[0]);
      const live = await pairsOf({
        resolver,
        basePaths: snapshot,
        fragments,
        fields: [field],
        outputs: 1,
        withAddresses: true,
      });

      const [addresses] = toStoredFields([{ name: 'ids', type: { kind: 'uint64' } }]);
      const { store: holder } = resolver.dataDirWithId(snapshot, message.baseId);
      const { rows } = await readInfo(segment, 'page_data.lance', { resolver, snapshot });
      const stored = await pairsOf({
        resolver: Object.assign(Object.create(resolver), {
          ofDataFile: () => ({ store: holder, key: `_indices/${id}/page_data.lance` }),
          withBaseName: (error) => error,
        }),
        basePaths: snapshot,
        fragments:
          rows > 0 ? [{ physicalRows: rows, files: [{ fields: [0, 1], columnIndices: [0, 1] }] }] : [],
        fields: [
          { ...field, id: 0, name: 'values' },
          { ...addresses, id: 1 },
        ],
        outputs: 2,
      });
      const values = new Map(stored.map(([value, address]) => [address, value]));
      expect(live.map(([, address]) => [values.get(address), address])).toEqual(live);
    }
  }
}
