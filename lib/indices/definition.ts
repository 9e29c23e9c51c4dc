// What a new segment must have in common with the others of its index. For an index that exists, that is read from
// its newest segment. We extend an index only if we can match all of it.
import type { IndexFileInfo, StoredFile, VectorModel } from '../binding/addon.js';
import { addon } from '../binding/load.js';
import { hasCode, messageOf, show } from '../errors.js';
import { FileReads } from '../fragments/file-reads.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import { whyNoSegments } from '../table/features.js';
import { builtFromOf, segmentFolderOf } from '../table/file-names.js';
import type { OpenTable } from '../table/open.js';
import type { Snapshot } from '../table/snapshot.js';
import { type FieldChain, chainTo, typeAt, whyNotIndexable } from './column.js';
import type { Segment, StoredIndex } from './coverage.js';
import { type Details, detailsFor, textParamsFor, vectorSettingsOf, writableKindOf } from './details.js';
import type { IndexKind, IndexOptions } from './options.js';
import { hidesOldValues, staleSegments } from './stale.js';

export interface Definition extends Details {
  readonly kind: IndexKind;
  /** For a BTREE index, the rows in each page. */
  readonly pageRows?: number;
  /** For a full-text index, its tokenizer's parameters as JSON. */
  readonly textParams?: string;
  /** For a vector index that has been trained. */
  readonly model?: VectorModel;
}

/** An index that we can extend, in one version. */
export interface MaintainedIndex extends StoredIndex {
  readonly chain: FieldChain;
  readonly definition: Definition;
  /** The segments that the next one must replace, because they hold old values that it would bring to light. */
  readonly stale: readonly Segment[];
}

const PAGE_ROWS = 4096;
const MAX_CACHED_SEGMENTS = 256;

/** For each handle, the definitions that it has read or written, by the ids of segments. The oldest is first. */
const caches = new WeakMap<BasePathResolver, Map<string, Definition | undefined>>();

/** The definition of a new index. A vector index has no model yet. */
export function definitionFor(options: IndexOptions, chain: FieldChain): Definition {
  const type = typeAt(chain);
  return {
    kind: options.kind,
    ...detailsFor(options, type.kind === 'vector' ? type.size : undefined),
    pageRows: options.kind === 'btree' ? PAGE_ROWS : undefined,
    textParams: options.kind === 'fullText' ? textParamsFor(options) : undefined,
  };
}

/** Whether segments of these two definitions may be in one index. */
export function areAlike(a: Definition, b: Definition): boolean {
  if (a === b) return true;
  if (a.model && b.model) return a.model.isSameAs(b.model);
  const [left, right] = [a, b].map(({ indexDetails }) => indexDetails.value ?? new Uint8Array());
  return (
    a.kind === b.kind &&
    a.model === b.model &&
    a.textParams === b.textParams &&
    !Buffer.compare(left!, right!)
  );
}

/** An index's field and definition; `undefined` if we cannot extend it. */
export async function definitionOf(
  { table, resolver }: OpenTable,
  snapshot: Snapshot,
  index: StoredIndex,
  signal?: AbortSignal,
): Promise<Pick<MaintainedIndex, 'chain' | 'definition'> | undefined> {
  const newest = index.segments.at(-1)!;
  const kind = writableKindOf(newest.message);
  const chain = chainTo(snapshot.fields, newest.message.fields?.[0]);
  if (!kind || !chain || whyNoSegments(snapshot) || whyNotIndexable(kind, chain)) return undefined;
  if (index.segments.some(({ message }) => writableKindOf(message) !== kind)) return undefined;

  // A segment never changes, and whatever gives an index another definition replaces all its segments.
  const known = index.segments.findLast(({ id }) => caches.get(resolver)?.has(id));
  const definition = known
    ? caches.get(resolver)!.get(known.id)
    : await readDefinition(kind, newest, { resolver, snapshot, signal }).catch(async (error: unknown) => {
        const isDamaged = hasCode(error, 'CORRUPT') || hasCode(error, 'NOT_FOUND');
        if (!isDamaged || (await table.isOutdatedBy(error, snapshot))) throw error;
        // The other indices, and compaction, go on without it.
        warnOfIndex(`Index ${show(index.name)} is not kept current until it is replaced or dropped.`, error);
        return undefined;
      });
  remember(resolver, newest.id, definition);
  return definition && { chain, definition };
}

/** Those of `indices` that we can extend. */
export async function maintainedAmong(
  open: OpenTable,
  snapshot: Snapshot,
  indices: readonly StoredIndex[],
  signal?: AbortSignal,
): Promise<MaintainedIndex[]> {
  const describing = indices.map(async (index) => {
    const found = await definitionOf(open, snapshot, index, signal);
    if (!found) return [];
    const stale = hidesOldValues(found.definition.kind)
      ? []
      : await staleSegments(open.table, index, found.chain, signal);
    return [{ ...index, ...found, stale }];
  });
  return (await Promise.all(describing)).flat();
}

export function warnOfIndex(problem: string, cause: unknown): void {
  process.emitWarning(`${problem} ${messageOf(cause)}`, {
    type: 'LancewrightWarning',
    code: 'LANCEWRIGHT_INDEX',
  });
}

/** Notes a segment's definition, so that it need not be read from its files. */
export function remember(resolver: BasePathResolver, segmentId: string, definition?: Definition): void {
  const cache = caches.get(resolver) ?? new Map<string, Definition | undefined>();
  caches.set(resolver, cache);
  cache.delete(segmentId);
  cache.set(segmentId, definition);
  if (cache.size > MAX_CACHED_SEGMENTS) cache.delete(cache.keys().next().value!);
}

/** Where to read a version's index files. */
export interface SegmentAccess {
  readonly resolver: BasePathResolver;
  readonly snapshot: Snapshot;
  readonly signal?: AbortSignal;
}

/** The rows and the metadata of one of a segment's files. */
export function readInfo(segment: Segment, name: string, access: SegmentAccess): Promise<IndexFileInfo> {
  return withFiles(segment, [name], access, ([file]) => addon().readIndexFile(file!));
}

async function readDefinition(
  kind: IndexKind,
  segment: Segment,
  access: SegmentAccess,
): Promise<Definition | undefined> {
  const { indexDetails, indexVersion, files } = segment.message;
  const definition = { kind, indexDetails: indexDetails!, indexVersion: indexVersion ?? 0 };
  const has = (name: string): boolean => !files?.length || files.some(({ path }) => path === name);
  try {
    if (kind === 'bitmap') return has('bitmap_page_lookup.lance') ? definition : undefined;
    if (kind === 'btree') {
      if (!has('page_data.lance') || !has('page_lookup.lance')) return undefined;
      const { metadata } = await readInfo(segment, 'page_lookup.lance', access);
      const pageRows = Number(metadata.batch_size);
      const isPlain = metadata.range_partitioned !== 'true' && pageRows >= 1 && pageRows < 2 ** 32;
      return isPlain ? { ...definition, pageRows } : undefined;
    }
    if (kind === 'fullText') {
      const { textParams } = has('metadata.lance') ? await readInfo(segment, 'metadata.lance', access) : {};
      return textParams ? { ...definition, textParams } : undefined;
    }
    if (!files?.length && segment.fragmentIds.size === 0) return vectorSettingsOf(definition) && definition;
    if (!has('auxiliary.idx')) return undefined;
    const model = await withFiles(segment, ['index.idx', 'auxiliary.idx'], access, ([index, auxiliary]) =>
      addon().readVectorModel(index!, auxiliary!),
    );
    return model ? { ...definition, model } : undefined;
  } catch (error) {
    // An old writer's files, which its manifest does not list, may have other names or an older container.
    const isOld = !files?.length && (hasCode(error, 'NOT_FOUND') || hasCode(error, 'CORRUPT'));
    if (isOld || hasCode(error, 'UNSUPPORTED')) return undefined;
    throw error;
  }
}

/** Describes some of a segment's files to the addon, and gives what `read` makes of them. */
export async function withFiles<T>(
  { id, message }: Segment,
  names: readonly string[],
  { resolver, snapshot, signal }: SegmentAccess,
  read: (files: StoredFile[]) => Promise<T>,
): Promise<T> {
  const reads = new FileReads();
  const { store } = resolver.dataDirWithId(snapshot, message.baseId);
  try {
    signal?.throwIfAborted();
    const describing = names.map(async (name) => {
      const fileSizeBytes = message.files?.find(({ path }) => path === name)?.sizeBytes;
      const file = await reads.describe({ store, key: segmentFolderOf(id) + name }, { fileSizeBytes });
      return { ...file, hasChecksums: builtFromOf(id) !== undefined };
    });
    return await read(await Promise.all(describing));
  } catch (error) {
    throw await reads.errorOf(error, resolver, snapshot, signal);
  } finally {
    reads.stop();
  }
}
