// Turns the references that a scan gives into the places where the blobs' bytes are.
import type { BlobContent } from '../../columns/blobs/handle.js';
import { type BlobOrigin, registerOrigin } from '../../columns/blobs/references.js';
import { corrupt } from '../../errors.js';
import { labelOf } from '../../storage/object-store.js';
import type { BasePathResolver, BasePaths } from '../../table/base-path-resolver.js';
import { blobKeyOf, isOurFileName } from '../../table/file-names.js';
import type { DataFile } from '../../table/generated/messages.js';
import { BlobKind, parseReference } from './descriptor.js';
import { ExternalBlob } from './external.js';
import { StoredBlob } from './stored.js';

/** For each resolver, an origin for each list of bases. They live as long as the resolver does. */
const origins = new WeakMap<BasePathResolver, Map<string, DatasetOrigin>>();

/** The start of the references to the blobs of a data file. */
export function blobOriginOf(
  resolver: BasePathResolver,
  { label, bases }: BasePaths,
  { baseId, path }: DataFile.$Properties,
): string {
  const known = origins.get(resolver) ?? new Map<string, DatasetOrigin>();
  const key = JSON.stringify(bases);
  if (!known.has(key)) origins.set(resolver, known.set(key, new DatasetOrigin(resolver, { label, bases })));
  return `${known.get(key)!.id}:${baseId ?? ''}:${encodeURIComponent(path ?? '')}`;
}

class DatasetOrigin implements BlobOrigin {
  readonly id = registerOrigin(this);

  constructor(
    readonly resolver: BasePathResolver,
    readonly basePaths: BasePaths,
  ) {}

  open(reference: string): BlobContent {
    const { resolver, basePaths } = this;
    const { origin, ...descriptor } = parseReference(reference);
    const { kind, position, size, blobId } = descriptor;
    if (kind === BlobKind.external) return new ExternalBlob(resolver, basePaths, descriptor);
    const [, baseId, name] = origin.split(':');
    const path = decodeURIComponent(name!);
    const { store, key } = resolver.ofDataFile(basePaths, { path, baseId: baseId ? Number(baseId) : null });
    if (kind === BlobKind.inline) return new StoredBlob(resolver, { store, key }, position, size, false);
    if (kind !== BlobKind.packed && kind !== BlobKind.dedicated)
      throw corrupt(labelOf(store, key), `it has a blob of the unknown kind ${kind}`);
    const file = { store, key: blobKeyOf(key, blobId) };
    return new StoredBlob(resolver, file, kind === BlobKind.packed ? position : 0, size, isOurFileName(path));
  }
}
