// `log.json`: which dataset a log belongs to, and the id under which that dataset records the log's position.
//
// Each opening of a log is a run with a new id, so that copies of one folder never share a position. An id is
// `<lineage>.<generation>.<random>`. The lineage stays from run to run, and the generation counts those that committed.
import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { LanceError } from '../../errors.js';
import { parseJson } from '../../json.js';
import { isRecord } from '../../options.js';
import { type ObjectStore, ifFound, labelOf } from '../../storage/object-store.js';
import { LOG_PREFIX } from '../../table/snapshot.js';

export const IDENTITY = 'log.json';

const FORMAT = 2;
/** The dataset keeps the positions of this many earlier runs, so that a backup of their rows is not replayed twice. */
const EARLIER_RUNS_KEPT = 3;

export interface LogIdentity {
  readonly id: string;
  readonly dataset: string;
  /** The ids of the folder's earlier runs whose positions the dataset has, the latest first. Format 1 had one run. */
  readonly earlier?: readonly string[];
}

/** Where a table's metadata records the last entry that it has of a log. */
export interface LogPosition {
  readonly key: string;
  /** The positions of the log's earliest runs, which the next commit removes. */
  readonly obsoleteKeys: readonly string[];
}

type TableMetadata = Readonly<Record<string, string>>;

/**
 * Reads `log.json`. Gives `undefined` if it is missing or damaged, and `UNSUPPORTED` if a later lancewright
 * wrote it.
 */
export async function readIdentity(store: ObjectStore): Promise<LogIdentity | undefined> {
  const { checksum, ...content } = parsed(await ifFound(store.get(IDENTITY)));
  // Format 1 had no checksum. Every later format must keep this checksum, so that damage can be told from a
  // new format.
  const isWhole = content.format === 1 ? checksum === undefined : checksum === checksumOf(content);
  if (!isWhole) return undefined;
  if (Number(content.format) > FORMAT) {
    const message = `The log at ${store.uri} has format ${Number(content.format)}, of a later lancewright.`;
    throw new LanceError('UNSUPPORTED', message, {
      remedy: 'open it with that',
      file: labelOf(store, IDENTITY),
    });
  }
  const { id, dataset, earlier } = content;
  return typeof id === 'string' && typeof dataset === 'string'
    ? { id, dataset, earlier: earlier as string[] | undefined }
    : undefined;
}

/** Stores the identity of a new run in a folder that holds no entry. `last` is that of the run before. */
export async function beginRun(
  store: ObjectStore,
  last: LogIdentity | undefined,
  dataset: string,
  metadata: TableMetadata,
): Promise<LogIdentity> {
  const own = last ? [last.id, ...(last.earlier ?? [])] : [];
  const known = last ? runsIn(metadata, last.id) : [];
  // If the dataset knows a run of this lineage that the folder does not, a copy of the folder made it. That
  // copy keeps the lineage, and this folder starts a new one.
  const earlier = known.every((id) => own.includes(id)) ? own.filter((id) => known.includes(id)) : [];
  const { lineage, generation } = partsOf(earlier[0] ?? randomBytes(6).toString('hex'));
  const content = {
    format: FORMAT,
    id: `${lineage}.${generation + 1}.${randomBytes(4).toString('hex')}`,
    dataset,
    earlier,
  };
  await store.put(IDENTITY, Buffer.from(JSON.stringify({ ...content, checksum: checksumOf(content) })));
  return content;
}

export function positionOf({ id, earlier = [] }: LogIdentity): LogPosition {
  return {
    key: LOG_PREFIX + id,
    obsoleteKeys: earlier.slice(EARLIER_RUNS_KEPT).map((old) => LOG_PREFIX + old),
  };
}

/** The ids of the runs of `id`'s lineage that have a position in a table's metadata. */
export function runsIn(metadata: TableMetadata, id: string): string[] {
  const ids = Object.keys(metadata).flatMap((key) =>
    key.startsWith(LOG_PREFIX) ? key.slice(LOG_PREFIX.length) : [],
  );
  return ids.filter((other) => partsOf(other).lineage === partsOf(id).lineage);
}

/** Whether so many later runs have committed that the dataset may have forgotten this one's position. */
export function mayBeForgotten(metadata: TableMetadata, id: string): boolean {
  const runs = runsIn(metadata, id);
  const isFarLater = (other: string): boolean =>
    partsOf(other).generation > partsOf(id).generation + EARLIER_RUNS_KEPT;
  return !runs.includes(id) && runs.some(isFarLater);
}

function partsOf(id: string): { lineage: string; generation: number } {
  const [lineage = '', generation = 0] = id.split('.');
  return { lineage, generation: Number(generation) };
}

function checksumOf(content: object): number {
  return crc32(JSON.stringify(content));
}

function parsed(bytes: Uint8Array | undefined): Readonly<Record<string, unknown>> {
  try {
    const value: unknown = parseJson(Buffer.from(bytes ?? []).toString());
    return isRecord(value) ? value : {};
  } catch {
    return {};
  }
}
