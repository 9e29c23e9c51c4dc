import type { ObjectStore } from '../../storage/object-store.js';

export interface ListedFile {
  /** The file's path or URL, spelt as the caller spelt the location. Messages show it. */
  readonly label: string;
  readonly store: ObjectStore;
  readonly key: string;
  /** The size in bytes; `undefined` for a pipe or a device. */
  readonly size: number | undefined;
  /** The time of the last change, in epoch milliseconds. */
  readonly modified: number;
  /** A text that changes whenever the content does, if the store has one. That of a local file holds on this machine only. */
  readonly etag?: string;
  /** Set for an entry of a folder that cannot be opened. It is thrown if the file is among those chosen. */
  readonly failure?: Error;
}

export interface Listing {
  readonly files: readonly ListedFile[];
  readonly notes: readonly string[];
}
