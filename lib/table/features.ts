// Which of a table's features lancewright can read, and which it can keep when it writes.
import { LanceError, show } from '../errors.js';
import { allFieldsOf, isLegacyBlob } from './fields.js';
import type { Long } from './messages.js';
import type { Snapshot } from './snapshot.js';

/** The data file formats that we write. */
export const FILE_VERSIONS = ['2.0', '2.1', '2.2'] as const;
/** A version of Lance's data file format that lancewright can write. */
export type FileVersion = (typeof FILE_VERSIONS)[number];

export const FeatureFlag = {
  deletionFiles: 1 << 0,
  stableRowIds: 1 << 1,
  bases: 1 << 4,
  noTransactionFile: 1 << 5,
  coveringIndex: 1 << 7,
  mixedFileVersions: 1 << 8,
  lastingFieldIds: 1 << 15,
  rowAddressIndex: 1 << 18,
  inlineDeletions: 1 << 19,
  /** Our own, and far from those that Lance has assigned. See reservation.ts. */
  reservation: 1 << 30,
} as const;

/** How far lancewright supports a table that has a feature. Each level includes those before it. */
const LEVELS = ['nothing', 'read', 'append', 'change'] as const;
type Level = (typeof LEVELS)[number];

/** The name and support level of each feature flag, indexed by the flag's bit. */
const FEATURES: readonly (readonly [string, Level])[] = [
  ['deletion files', 'change'],
  ['stable row ids', 'change'],
  ['the 2.0 preview flag', 'change'],
  ['table config', 'change'],
  ['base paths', 'change'],
  ['commits without a transaction file', 'change'],
  ['overlay files', 'nothing'],
  ['a covering index', 'change'],
  ['mixed file versions', 'change'],
  ['stable row ids with fragment reuse', 'nothing'],
  ['a tagged fragment reuse index', 'append'],
  ['row lineage in data files', 'read'],
  ['a fragment tree', 'nothing'],
  ['independent covering fields', 'nothing'],
  ['managed blobs', 'nothing'],
  ['field ids that are never reused', 'change'],
  ['zone statistics seeds', 'nothing'],
  ['clustering or fragment metadata', 'read'],
  ['a row address index with stable row ids', 'change'],
  ['inline deletions', 'change'],
  ['fragment aliases', 'nothing'],
  ['deletion file paths', 'nothing'],
];

const ACTIONS = { read: 'read', append: 'append to', change: 'overwrite or change the schema of' };
const MEMWAL_INDEX = '__lance_mem_wal';

/** The entry among a version's indices that records where another client's compactions have moved rows, if there is one. */
export function fragmentReuseIndexOf(snapshot: Snapshot): Snapshot['indexList'][number] | undefined {
  return snapshot.indexList.find(({ name }) => name === '__lance_frag_reuse');
}

/**
 * Throws `UNSUPPORTED` for the first feature of `snapshot` that would be misread or lost by an operation that
 * needs this level of support. `action` is the verb phrase with which the message names that operation.
 */
export function checkFeatures(
  snapshot: Snapshot,
  uri: string,
  need: keyof typeof ACTIONS,
  action = ACTIONS[need],
): void {
  const refuse = (feature: string): never => refuseFeature(uri, action, feature);
  const { readerFeatureFlags, writerFeatureFlags } = snapshot.manifest;
  const flags = bitsOf(readerFeatureFlags) | (need === 'read' ? 0n : bitsOf(writerFeatureFlags));
  for (let bit = 0; flags >> BigInt(bit) > 0n; bit++) {
    const [feature, level] = FEATURES[bit] ?? ['a newer feature', 'nothing'];
    const isSet = ((flags >> BigInt(bit)) & 1n) === 1n;
    if (isSet && LEVELS.indexOf(level) < LEVELS.indexOf(need)) refuse(`${feature} (flag bit ${bit})`);
  }
  const { fileVersion } = snapshot;
  const isKnown =
    need === 'read' ? fileVersion.startsWith('2.') : FILE_VERSIONS.includes(fileVersion as FileVersion);
  if (!isKnown) refuse(`file version ${show(fileVersion)}`);
  if (need === 'read') return;
  if (hasMemWal(snapshot)) refuse('a MemWAL');
  const blob = need === 'append' ? allFieldsOf(snapshot.fields).find(isLegacyBlob) : undefined;
  if (blob) refuse(`a blob column of file version ${fileVersion}, ${show(blob.name)}`);
}

/**
 * Throws `UNSUPPORTED` if the table has a feature that would be lost by rewriting rows, as upserts and
 * compactions do.
 */
export function checkRowsMayMove(snapshot: Snapshot, uri: string, action: string): void {
  checkFeatures(snapshot, uri, 'change', action);
  checkFeatures(snapshot, uri, 'append', action);
  if (action === 'compact' && fragmentReuseIndexOf(snapshot))
    refuseFeature(uri, action, 'a fragment reuse index');
}

/** The feature for which we build no index segments on a table: its indices would not hold plain row addresses. */
export function whyNoSegments(snapshot: Snapshot): string | undefined {
  if (bitsOf(snapshot.manifest.readerFeatureFlags) & BigInt(FeatureFlag.stableRowIds))
    return 'stable row ids';
  if (fragmentReuseIndexOf(snapshot)) return 'a fragment reuse index';
  return FILE_VERSIONS.includes(snapshot.fileVersion as FileVersion) ? undefined : 'a later file version';
}

/**
 * Throws `UNSUPPORTED` if a version cannot be read. Warns if it has a MemWAL, whose unmerged rows a scan
 * misses.
 */
export function checkReadableVersion(snapshot: Snapshot, uri: string): void {
  checkFeatures(snapshot, uri, 'read');
  if (!hasMemWal(snapshot)) return;
  const message = `${uri} has a MemWAL. Rows that have not been merged from it are not read.`;
  process.emitWarning(message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_MEMWAL' });
}

export function refuseFeature(uri: string, action: string, feature: string): never {
  throw new LanceError(
    'UNSUPPORTED',
    `Cannot ${action} ${uri}: it uses ${feature}, which lancewright does not support.`,
  );
}

/** Whether the table has a MemWAL, and so may have rows that are in no fragment yet. */
function hasMemWal(snapshot: Snapshot): boolean {
  return snapshot.indexList.some(({ name }) => name === MEMWAL_INDEX);
}

function bitsOf(flags: Long): bigint {
  return BigInt(flags.toString());
}
