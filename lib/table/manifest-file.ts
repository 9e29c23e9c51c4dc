// A manifest's name, and the framing of its file.
//
// Ours begin with a checksum of the rest. Readers find each section by its offset, so other clients pass
// over it, and none copies it into the next version.
import { CHECKSUM_BYTES, checksumOf, isChecksum } from './checksum.js';
import { Manifest } from './generated/messages.js';
import { VERSIONS } from './layout.js';
import { type Long, amend, decode, encode, toNumber } from './messages.js';

/** Whether names count down from 2^64, so that the newest is listed first. A table keeps its scheme. */
export type NamingScheme = 'descending' | 'ascending';

export interface ManifestFile {
  readonly manifest: Manifest;
  /** An IndexSection message, which is never decoded in full. */
  readonly indices: Uint8Array | undefined;
  /** A Transaction message, if it is inline. */
  readonly transaction: Uint8Array | undefined;
}

/** The library that our manifests name as their writer. */
export const LIBRARY = 'lancewright';

const LARGEST = 2n ** 64n - 1n;
const DESCENDING_DIGITS = 20;
const FOOTER_BYTES = 16;
const FOOTER_END = Buffer.from('\x00\x00\x02\x00LANC', 'latin1');

/** A larger transaction is only stored in a file of its own. */
export const MAX_INLINE_TRANSACTION = 20 << 20;

export function manifestKey(version: number, naming: NamingScheme): string {
  return `${VERSIONS}${naming === 'descending' ? LARGEST - BigInt(version) : version}.manifest`;
}

/** `undefined` for the other files that lie among manifests. */
export function parseManifestKey(key: string): { version: number; naming: NamingScheme } | undefined {
  const digits = /^_versions\/(\d+)\.manifest$/.exec(key)?.[1];
  if (digits === undefined) return undefined;
  const naming = digits.length === DESCENDING_DIGITS ? 'descending' : 'ascending';
  const version = Number(naming === 'descending' ? LARGEST - BigInt(digits) : digits);
  return Number.isSafeInteger(version) && version > 0 ? { version, naming } : undefined;
}

/** Throws a plain error that says what is wrong with the bytes. */
export function decodeManifestFile(file: Uint8Array): ManifestFile {
  const bytes = Buffer.from(file.buffer, file.byteOffset, file.byteLength);
  const footer = bytes.length - FOOTER_BYTES;
  if (footer < 0 || bytes.toString('latin1', bytes.length - 4) !== 'LANC') {
    throw new Error(bytes.length === 0 ? 'it is empty' : 'it does not end as a manifest does');
  }
  const hasChecksum = isChecksum(bytes);
  if (hasChecksum && !checksumOf(bytes.subarray(CHECKSUM_BYTES)).equals(bytes.subarray(0, CHECKSUM_BYTES)))
    throw new Error('it does not match its checksum');
  const sectionAt = (offset: Long): Buffer => {
    const start = toNumber(offset) + 4;
    const end = start <= footer ? start + bytes.readUInt32LE(start - 4) : Infinity;
    if (end > footer) throw new Error('a section lies outside it');
    return bytes.subarray(start, end);
  };
  const optional = (offset: Long | null | undefined): Buffer | undefined =>
    offset === null || offset === undefined ? undefined : sectionAt(offset);

  const section = sectionAt(bytes.readBigUInt64LE(footer));
  if (section.byteOffset + section.length !== bytes.byteOffset + footer)
    throw new Error('its sections do not add up');
  const manifest = decode(Manifest, section);
  const transactionOffset = manifest.transactionSection ?? manifest.transactionSectionDeprecated;
  const firstOffset = manifest.indexSection ?? transactionOffset ?? bytes.readBigUInt64LE(footer);
  if (!hasChecksum && manifest.writerVersion?.library === LIBRARY && toNumber(firstOffset) === CHECKSUM_BYTES)
    throw new Error('its checksum has been overwritten');
  const transaction = optional(transactionOffset);
  return { manifest, indices: optional(manifest.indexSection), transaction };
}

export function encodeManifestFile(
  manifest: Manifest.$Properties,
  indices: Uint8Array | undefined,
  transaction: Uint8Array,
): Uint8Array {
  const parts: Uint8Array[] = [];
  let size = CHECKSUM_BYTES;
  const addSection = (section: Uint8Array): number => {
    const length = Buffer.alloc(4);
    length.writeUInt32LE(section.length);
    parts.push(length, section);
    const offset = size;
    size += length.length + section.length;
    return offset;
  };

  const indexOffset = indices ? addSection(indices) : null;
  const transactionOffset = transaction.length <= MAX_INLINE_TRANSACTION ? addSection(transaction) : null;
  // Lance 13 and earlier look for the transaction in the older field, or else in its file.
  const oldTransactionOffset = manifest.transactionFile ? null : transactionOffset;
  const whole = amend(manifest, {
    indexSection: indexOffset,
    transactionSection: transactionOffset,
    transactionSectionDeprecated: oldTransactionOffset,
  });
  const footer = Buffer.alloc(8);
  footer.writeBigUInt64LE(BigInt(addSection(encode(Manifest, whole))));
  const file = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), ...parts, footer, FOOTER_END]);
  file.set(checksumOf(file.subarray(CHECKSUM_BYTES)));
  return file;
}
