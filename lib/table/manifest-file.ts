// A manifest's name, and the framing of its file.
import { Manifest } from './generated/messages.js';
import { type Long, amend, decode, encode, toNumber } from './messages.js';

/** Whether names count down from 2^64, so that the newest is listed first. A table keeps its scheme. */
export type Naming = 'descending' | 'ascending';

export interface ManifestFile {
  readonly manifest: Manifest;
  /** An IndexSection message, which is never decoded in full. */
  readonly indices: Uint8Array | undefined;
  /** A Transaction message, if it is inline. */
  readonly transaction: Uint8Array | undefined;
}

export const VERSIONS = '_versions/';

const LARGEST = 2n ** 64n - 1n;
const DESCENDING_DIGITS = 20;
const FOOTER_BYTES = 16;
const FOOTER_END = Buffer.from('\x00\x00\x02\x00LANC', 'latin1');
const MAX_INLINE_TRANSACTION = 20 << 20;

export function manifestKey(version: number, naming: Naming): string {
  return `${VERSIONS}${naming === 'descending' ? LARGEST - BigInt(version) : version}.manifest`;
}

/** `undefined` for the other files that lie among manifests. */
export function parseManifestKey(key: string): { version: number; naming: Naming } | undefined {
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
  const transaction = optional(manifest.transactionOffset ?? manifest.oldTransactionOffset);
  return { manifest, indices: optional(manifest.indexOffset), transaction };
}

export function encodeManifestFile(
  manifest: Manifest.$Properties,
  indices: Uint8Array | undefined,
  transaction: Uint8Array,
): Uint8Array {
  const parts: Uint8Array[] = [];
  let size = 0;
  const addSection = (section: Uint8Array): number => {
    const length = Buffer.alloc(4);
    length.writeUInt32LE(section.length);
    parts.push(length, section);
    const offset = size;
    size += length.length + section.length;
    return offset;
  };

  const offsets = {
    indexOffset: indices ? addSection(indices) : null,
    transactionOffset: transaction.length <= MAX_INLINE_TRANSACTION ? addSection(transaction) : null,
    oldTransactionOffset: null,
  };
  const footer = Buffer.alloc(8);
  footer.writeBigUInt64LE(BigInt(addSection(encode(Manifest, amend(manifest, offsets)))));
  return Buffer.concat([...parts, footer, FOOTER_END]);
}
