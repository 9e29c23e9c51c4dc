// Which of a table's features lancewright can read, and which it can keep when it writes.
import { LanceError, show } from '../errors.js';
import { allOf, isBlob } from './fields.js';
import type { Long } from './messages.js';
import type { Snapshot } from './snapshot.js';

/** The data file formats that we write. */
export const FILE_VERSIONS = ['2.0', '2.1', '2.2'] as const;
export type FileVersion = (typeof FILE_VERSIONS)[number];

export const Flag = {
  deletionFiles: 1 << 0,
  stableRowIds: 1 << 1,
  noTransactionFile: 1 << 5,
  coveringIndex: 1 << 7,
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

/** Refuses, by name, the first feature that would be misread or lost. */
export function checkFeatures(snapshot: Snapshot, uri: string, need: keyof typeof ACTIONS): void {
  const refuse = (feature: string): never => {
    throw new LanceError(
      'UNSUPPORTED',
      `Cannot ${ACTIONS[need]} ${uri}: it uses ${feature}, which lancewright does not support.`,
    );
  };
  const { readerFlags, writerFlags } = snapshot.manifest;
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
  const blob = need === 'append' ? allOf(snapshot.fields).find(isBlob) : undefined;
  if (blob) refuse(`a blob column, ${show(blob.name)}`);
}

/** Such a table may have rows that are in no fragment yet. */
export function hasMemWal(snapshot: Snapshot): boolean {
  return snapshot.indexNames.includes(MEMWAL_INDEX);
}

function bitsOf(flags: Long): bigint {
  return BigInt(flags.toString());
}
