// Finds the segments that hold old values of a fragment.
//
// A fragment whose column is written again leaves its segment's fragment bitmap, but its old values stay in that
// segment's files. Lance hides them only for as long as no segment of the index covers the fragment. So the next
// segment must replace the stale one. Vector searches alone hide them in each segment by itself.
import { fieldIdsOf } from '../table/fields.js';
import { builtFromOf } from '../table/file-names.js';
import type { Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import type { Table } from '../table/table.js';
import type { FieldChain } from './column.js';
import type { Segment, StoredIndex } from './coverage.js';
import type { IndexKind } from './options.js';

/** For each table, the next fragment id of the versions that other clients' segments were built from. */
const nextIds = new WeakMap<Table, Map<string, number>>();

export function hidesOldValues(kind: IndexKind): boolean {
  return kind === 'vector';
}

/** The segments that have lost a fragment in this way. Among other clients' it may name some that have not. */
export async function staleSegments(
  table: Table,
  { segments, unindexed }: StoredIndex,
  chain: FieldChain,
  signal: AbortSignal | undefined,
): Promise<Segment[]> {
  const fieldIds = fieldIdsOf([chain.at(-1)!]);
  const isRewritten = ({ files }: Fragment): boolean =>
    files.slice(1).some(({ fields }) => fields?.some((id) => fieldIds.has(id)));
  const isStale = async (segment: Segment): Promise<boolean> => {
    const builtFrom = builtFromOf(segment.id);
    if (builtFrom) return !builtFrom.hasFragments(segment.fragmentIds.size);
    if (unindexed.length === 0) return false;
    // Another client's segment does not say what it once covered, so any older or rewritten fragment outside it counts.
    const oldest = toNumber(unindexed[0]!.id);
    if (unindexed.some(isRewritten) || [...segment.fragmentIds].some((id) => id > oldest)) return true;
    return oldest < (await nextIdWhenBuilt(table, segment, signal));
  };
  const areStale = await Promise.all(segments.map(isStale));
  return segments.filter((_, at) => areStale[at]);
}

/** The id of the first fragment that came after a segment; 0 if that version has been cleaned up. */
async function nextIdWhenBuilt(
  table: Table,
  { id, message }: Segment,
  signal: AbortSignal | undefined,
): Promise<number> {
  const known = nextIds.get(table) ?? new Map<string, number>();
  nextIds.set(table, known);
  if (!known.has(id))
    known.set(id, (await table.at(toNumber(message.datasetVersion), signal))?.nextFragmentId ?? 0);
  return known.get(id)!;
}
