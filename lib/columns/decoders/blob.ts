import type { ExportedArray } from '../../binding/addon.js';
import type { BlobSource } from '../blobs/inputs.js';
import { blobOf } from '../blobs/references.js';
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
    return reference === null ? this.bytes.orNull(row) : blobOf(reference, this.pending);
  }
}
