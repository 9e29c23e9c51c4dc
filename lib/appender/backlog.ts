/** The size of the entries that an appender has accepted and not yet committed or refused. */
export class Backlog {
  rows = 0;
  bytes = 0;

  constructor(
    /** The appender's `maxPendingBytes`. */
    readonly maxBytes: number,
  ) {}

  /** The bytes that may still be accepted. */
  get room(): number {
    return this.maxBytes - this.bytes;
  }

  add({ rows, bytes }: { readonly rows: number; readonly bytes: number }): void {
    this.rows += rows;
    this.bytes += bytes;
  }

  remove({ rows, bytes }: { readonly rows: number; readonly bytes: number }): void {
    this.rows -= rows;
    this.bytes -= bytes;
  }
}
