// The reference that a scan gives for a stored blob: its origin, and then the five fields of Lance's blob descriptor
// with a space before each.
import type { BlobDescriptor } from '../../binding/addon.js';

/** The kinds of descriptor. A packed blob shares its blob file with others, and a dedicated one has its own. */
export const BlobKind = { inline: 0, packed: 1, dedicated: 2, external: 3 } as const;

export interface StoredReference extends BlobDescriptor {
  /** `<origin's id>:<base id>:<data file's name>`. */
  readonly origin: string;
}

export function parseReference(reference: string): StoredReference {
  const [origin, kind, position, size, blobId, ...uri] = reference.split(' ');
  return {
    origin: origin!,
    kind: Number(kind),
    position: Number(position),
    size: Number(size),
    blobId: Number(blobId),
    blobUri: uri.join(' '),
  };
}

export function formatReference({ origin, kind, position, size, blobId, blobUri }: StoredReference): string {
  return [origin, kind, position, size, blobId, blobUri].join(' ');
}
