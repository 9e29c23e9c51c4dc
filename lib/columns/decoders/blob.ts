import type { ExportedArray } from '../../binding/addon.js';
import { LazyBlob } from '../blobs/handle.js';
import type { BlobSource } from '../blobs/inputs.js';
import { contentOf, pendingIndexOf } from '../blobs/references.js';
import { Decoder } from './decoder.js';

/** Decodes stored blobs to handles. One that has yet to be written decodes to the value that it was given as. */
export class BlobDecoder extends Decoder {
  constructor(
    array: ExportedArray,
    readonly bytes: Decoder,
    readonly references: Decoder,
    readonly pending: readonly BlobSource[] = [],
  ) {
    super(array);
  }

  at(row: number): unknown {
    const reference = this.references.orNull(row) as string | null;
    if (reference === null) return this.bytes.orNull(row);
    const index = pendingIndexOf(reference);
    return index === undefined ? new LazyBlob(contentOf(reference), reference) : this.pending[index];
  }
}
