import { pathOf } from '../table/field-paths.js';
import type { OpenTable } from '../table/open.js';
import type { Snapshot } from '../table/snapshot.js';
import { chainTo } from './column.js';
import { rowsOf, userIndicesIn } from './coverage.js';
import { definitionOf } from './definition.js';
import { kindOf, optionsOf } from './details.js';

/** One index of a version. */
export interface IndexInfo {
  /** The index's name, by default its column's with `_idx` added. */
  readonly name: string;
  /** The indexed column. For a field of a struct, its path with dots between the names. */
  readonly column: string;
  /** `'btree'`, `'bitmap'`, `'fullText'` or `'vector'`, or Lance's name for another kind, such as `'ZoneMap'`. */
  readonly kind: string;
  /** The options that `createIndex` has for this kind, such as `metric` or `language`. */
  readonly options: Readonly<Record<string, unknown>>;
  /** The rows that the index covers, null values included. */
  readonly rowsIndexed: number;
  /** The rows outside the index. Queries find them too, by a scan. */
  readonly rowsUnindexed: number;
  /** The number of separately built parts that a query must ask. */
  readonly segments: number;
  /** Whether lancewright keeps the index current. If not, it stays correct, and only its own client can extend it. */
  readonly isMaintained: boolean;
}

export function describeIndices(open: OpenTable, snapshot: Snapshot): Promise<IndexInfo[]> {
  const describing = userIndicesIn(snapshot).map(async (index) => {
    const { message } = index.segments.at(-1)!;
    const rowsUnindexed = rowsOf(index.unindexed);
    return {
      name: index.name,
      column: pathOf(chainTo(snapshot.fields, message.fields?.[0]) ?? []).join('.'),
      kind: kindOf(message),
      options: optionsOf(message),
      rowsIndexed: rowsOf(snapshot.fragments) - rowsUnindexed,
      rowsUnindexed,
      segments: index.segments.length,
      isMaintained: (await definitionOf(open, snapshot, index)) !== undefined,
    };
  });
  return Promise.all(describing);
}

/** The most rows that lie outside any one index; `undefined` if the version has no index. */
export function mostRowsUnindexed(snapshot: Snapshot | undefined): number | undefined {
  const indices = snapshot ? userIndicesIn(snapshot) : [];
  return indices.length > 0 ? Math.max(...indices.map(({ unindexed }) => rowsOf(unindexed))) : undefined;
}
