/**
 * The value of a blob column. It has the methods of a `Blob`, and fetches nothing until one of them is asked for
 * bytes. It can be read any number of times, for as long as its version has not been cleaned up.
 *
 * A read fails with `CORRUPT` for damaged bytes, `NOT_FOUND` for a file that is gone, and `STORAGE` if the store fails.
 */
export interface BlobHandle {
  /** The number of bytes. */
  readonly size: number;
  /** A handle for the bytes from `start` up to, but not including, `end`. Negative numbers count from the end. */
  slice(start?: number, end?: number): BlobHandle;
  /** Reads all bytes into memory. */
  bytes(): Promise<Uint8Array<ArrayBuffer>>;
  /** Reads all bytes into an `ArrayBuffer`. Unlike that of `bytes()`, it can always be transferred to a worker. */
  arrayBuffer(): Promise<ArrayBuffer>;
  /** Reads all bytes, and decodes them as UTF-8. */
  text(): Promise<string>;
  /** Streams the bytes in pieces of a few megabytes, so that a blob of any size takes little memory. */
  stream(): ReadableStream<Uint8Array>;
}
