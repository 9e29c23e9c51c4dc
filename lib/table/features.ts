// Which of a table's features lancewright can read, and which it can keep when it writes.
import { LanceError, show } from '../errors.js';
import { allFieldsOf, isBlob } from './fields.js';
import { type Long, toNumber } from './messages.js';
import type { Snapshot } from './snapshot.js';

/** The data file formats that we write. */
export const FILE_VERSIONS = ['2.0', '2.1', '2.2'] as const;
export type FileVersion = (typeof FILE_VERSIONS)[number];

export const FeatureFlag = {
  deletionFiles: 1 << 0,
  stableRowIds: 1 << 1,
  bases: 1 << 4,
  noTransactionFile: 1 << 5,
  coveringIndex: 1 << 7,
  mixedFileVersions: 1 << 8,
  lastingFieldIds: 1 << 15,
  inlineDeletions: 1 << 19,
} as const;

/** The most that we can do with a table that has a feature. Each includes those before it. */
const LEVELS = ['nothing', 'read', 'append', 'change'] as const;
type Level = (typeof LEVELS)[number];

/** By flag bit. */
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
  ['a row address index with stable row ids', 'append'],
  ['inline deletions', 'change'],
  ['fragment aliases', 'nothing'],
  ['deletion file paths', 'nothing'],
];

const ACTIONS = { read: 'read', append: 'append to', change: 'overwrite or change the schema of' };
const MEMWAL_INDEX = '__lance_mem_wal';

const FRAGMENT_REUSE_INDEX = '__lance_frag_reuse';

/** Refuses, by name, the first feature that would be misread or lost. `action` is for the message. */
export function checkFeatures(
  snapshot: Snapshot,
  uri: string,
  need: keyof typeof ACTIONS,
  action = ACTIONS[need],
): void {
  const refuse = (feature: string): never => refuseFeature(uri, action, feature);
  const { readerFeatureFlags: readerFlags, writerFeatureFlags: writerFlags } = snapshot.manifest;
  const flags = bitsOf(readerFlags) | (need === 'read' ? 0n : bitsOf(writerFlags));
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
  const blob = need === 'append' ? allFieldsOf(snapshot.fields).find(isBlob) : undefined;
  if (blob) refuse(`a blob column, ${show(blob.name)}`);
}

/** The same for the operations that write a table's rows again. */
export function checkRowsMayMove(snapshot: Snapshot, uri: string, action: string): void {
  if (toNumber(snapshot.manifest.writerFeatureFlags) & FeatureFlag.stableRowIds)
    refuseFeature(uri, action, 'stable row ids');
  checkFeatures(snapshot, uri, 'change', action);
  checkFeatures(snapshot, uri, 'append', action);
  if (action === 'compact' && snapshot.indexList.some(({ name }) => name === FRAGMENT_REUSE_INDEX))
    refuseFeature(uri, action, 'a fragment reuse index');
}

/** Refuses a version that cannot be read, and warns of one that has rows elsewhere. */
export function checkWholeRead(snapshot: Snapshot, uri: string): void {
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

/** Such a table may have rows that are in no fragment yet. */
function hasMemWal(snapshot: Snapshot): boolean {
  return snapshot.indexList.some(({ name }) => name === MEMWAL_INDEX);
}

function bitsOf(flags: Long): bigint {
  return BigInt(flags.toString());
}
