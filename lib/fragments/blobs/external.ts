// Blobs that other clients stored as the URI of an object outside the dataset.
import { sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inParallel } from '../../async/semaphore.js';
import type { Batch, BlobDescriptor, Query } from '../../binding/addon.js';
import { addon, native } from '../../binding/load.js';
import type { BlobContent } from '../../columns/blobs/handle.js';
import { contentOf } from '../../columns/blobs/references.js';
import { type LanceError, invalidArgument } from '../../errors.js';
import { liesWithin, literalName, normalised } from '../../storage/location.js';
import { notFound } from '../../storage/object-store.js';
import { schemeOf } from '../../storage/registry.js';
import type { BasePathResolver, BasePaths, ObjectRef } from '../../table/base-path-resolver.js';
import { basePathOf } from '../../table/bases.js';
import { option, phrase } from '../../wording.js';
import { BlobKind, formatReference, parseReference } from './descriptor.js';
import { StoredBlob } from './stored.js';

/** What a reference has in place of a size that could not be found out. */
const [NOT_ALLOWED, MISSING] = [-1, -2];

const PARALLEL_LOOKUPS = 16;

export class ExternalBlob implements BlobContent {
  readonly #stored: BlobDescriptor;

  constructor(
    readonly resolver: BasePathResolver,
    readonly basePaths: BasePaths,
    descriptor: BlobDescriptor,
  ) {
    this.#stored = descriptor;
  }

  /** The descriptor that a copy of the row in the same dataset has. */
  get descriptor(): BlobDescriptor {
    return { ...this.#stored, size: Math.max(this.#stored.size, 0) };
  }

  get size(): number {
    const { size } = this.#stored;
    if (size < 0) throw size === MISSING ? notFound(this.#location) : this.#notAllowed();
    return size;
  }

  async read(start: number, end: number, signal?: AbortSignal): Promise<Uint8Array> {
    const file = await this.#file();
    if (!file) throw this.#notAllowed();
    return new StoredBlob(this.resolver, file, this.#stored.position, this.size, false).read(
      start,
      end,
      signal,
    );
  }

  /** The size for the blob's reference. A descriptor has 0 for a blob that is its whole object. */
  async lookUpSize(signal: AbortSignal | undefined): Promise<number> {
    const file = await this.#file();
    const found = await file?.store.head(file.key, { signal });
    return found ? Math.max(found.size - this.#stored.position, 0) : file ? MISSING : NOT_ALLOWED;
  }

  get #location(): string {
    // Here `blobId` is the id of the base that the URI is relative to, and 0 means that the URI is absolute.
    const { blobId, blobUri } = this.#stored;
    if (blobId !== 0) return `${this.resolver.dataDirWithId(this.basePaths, blobId).base!.path}/${blobUri}`;
    try {
      if (/^file:/i.test(blobUri)) return fileURLToPath(blobUri);
      return schemeOf(blobUri) === 'file' ? blobUri : decodeURIComponent(blobUri);
    } catch {
      return blobUri;
    }
  }

  /** The object that holds the blob; `undefined` if it may not be read. */
  async #file(): Promise<ObjectRef | undefined> {
    const { resolver, basePaths } = this;
    const roots = [resolver.root.uri, ...basePaths.bases.map(basePathOf), ...resolver.blobRoots];
    const location = schemeOf(this.#location) === 'file' ? normalised(this.#location) : this.#location;
    const asFolder = (path: string): string => path.replaceAll(sep, '/').replace(/\/?$/, '/');
    // An absolute URI has been decoded, while one that is relative to a base begins with the base's own spelling.
    const names = this.#stored.blobId === 0 ? roots.map(literalName) : roots;
    const index = names.findIndex((folder) => asFolder(location).startsWith(asFolder(folder)));
    if (index < 0 || !(await liesWithin(names, location))) return undefined;
    const key = asFolder(location).slice(asFolder(names[index]!).length, -1);
    return { store: resolver.storeOf(roots[index]!), key };
  }

  #notAllowed(): LanceError {
    return invalidArgument(`A blob lies at ${this.#location}, outside the dataset and its bases.`, {
      file: this.#location,
      option: 'blobRoots',
      remedy: phrase`if it may be read, list its folder in ${option('blobRoots')}`,
    });
  }
}

/** Puts the size into each reference to a whole external object, since a handle must know it. It takes `batch` over. */
export async function withExternalSizes(
  query: Query,
  batch: Batch,
  signal: AbortSignal | undefined,
): Promise<Batch> {
  const references = native(() => addon().blobReferences(query, batch));
  const unsized = [...references.keys()].filter((index) => {
    const { kind, size } = parseReference(references[index]!);
    return kind === BlobKind.external && size === 0;
  });
  if (unsized.length === 0) return batch;
  await inParallel(unsized, PARALLEL_LOOKUPS, async (index) => {
    const size = await (contentOf(references[index]!) as ExternalBlob).lookUpSize(signal);
    references[index] = formatReference({ ...parseReference(references[index]!), size });
  });
  const sized = native(() => addon().withBlobReferences(query, batch, references));
  batch.close();
  return sized;
}
