import type { RowsNode } from '../../binding/addon.js';
import { show } from '../../errors.js';
import type { DataType } from '../../schema/types.js';
import {
  type BlobSource,
  hasBeenRead,
  holdStream,
  isBlobLike,
  isStream,
  isWebBlob,
} from '../blobs/inputs.js';
import { pendingReference } from '../blobs/references.js';
import { ValueRejection, wrongKind } from '../value-rejection.js';
import { bytesOf, kindOf } from '../values/kinds.js';
import { Builder, type BuilderContext } from './builder.js';
import { START_OVER } from './infer.js';
import { BinaryBuilder, TextBuilder } from './variable.js';

/** Bytes up to this size are copied into the batch. More go to the file from where they are. */
const MAX_COPIED_BYTES = 256 << 10;

/** What a pending blob counts toward the size of its batch. */
const PENDING_BYTES = 1 << 10;

/** A `Blob` may hold its bytes in memory, so this share of them counts too. */
const WEB_BLOB_SHARE = 1 / 8;

/** Builds blobs as structs that have either bytes, or a reference to one of the batch's pending blobs. */
export class BlobBuilder extends Builder {
  readonly #bytes: BinaryBuilder;
  readonly #references: TextBuilder;

  constructor(type: DataType, context: BuilderContext) {
    super(type, context);
    this.#bytes = new BinaryBuilder({ kind: 'binary' }, context);
    this.#references = new TextBuilder({ kind: 'string' }, context);
    this.width += this.#bytes.width + this.#references.width;
  }

  set(slot: number, value: unknown): void {
    const bytes = bytesOf(value);
    const { pendingBlobs } = this.context;
    if (bytes && (bytes.length <= MAX_COPIED_BYTES || !pendingBlobs)) {
      this.#bytes.present[slot] = 1;
      return this.#bytes.set(slot, bytes);
    }
    if (!bytes && !isBlobLike(value))
      throw wrongKind(value, this.declared, 'bytes, a Blob or a stream of bytes');
    if (!pendingBlobs) {
      const problem = `${show(value)} is ${kindOf(value)}, but this call takes its values at once, and so a blob only as bytes`;
      throw new ValueRejection(value, problem, 'read it into a Buffer first');
    }
    this.#addPending(slot, bytes ?? (value as BlobSource), pendingBlobs);
  }

  node(): RowsNode {
    const children = [
      { ...this.#bytes.node(), name: 'data' },
      { ...this.#references.node(), name: 'uri' },
    ];
    return { layout: 'struct', present: this.present, children };
  }

  override clear(start: number, end: number): void {
    super.clear(start, end);
    this.#bytes.clear(start, end);
    this.#references.clear(start, end);
  }

  override resize(slots: number): void {
    super.resize(slots);
    this.#bytes.resize(slots);
    this.#references.resize(slots);
  }

  override flushText(): void {
    this.#references.flushText();
  }

  #addPending(slot: number, blob: BlobSource, pending: BlobSource[]): void {
    const { context } = this;
    if (isStream(blob)) {
      if (hasBeenRead(blob))
        throw new ValueRejection(
          blob,
          'the stream has been read from already',
          'give each blob a new stream',
        );
      holdStream(blob);
    }
    // A source may reuse its buffer, or wait for its stream to be read, before it gives the next row.
    if (ArrayBuffer.isView(blob) || isStream(blob)) {
      // The generated loop, which allows no changes, cannot end a batch. So the row is added again outside it.
      if (!context.changes) throw START_OVER;
      context.endsBatch = true;
    }
    if (context.bytes < context.batchBytes)
      context.bytes += Math.min(
        PENDING_BYTES + (isWebBlob(blob) ? blob.size * WEB_BLOB_SHARE : 0),
        context.batchBytes,
      );
    this.#references.present[slot] = 1;
    this.#references.set(slot, pendingReference(pending.push(blob) - 1));
  }
}
