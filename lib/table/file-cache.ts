// Keeps the small files that writers have lately written to remote stores or read from them, and the ends of larger
// data files, so that their next step need not fetch them. Those files never change, and their names are never reused.
import { type ObjectStore, labelOf } from '../storage/object-store.js';

/** The bound for all the writers of this thread together. */
const MAX_BYTES = 32 << 20;
const MAX_FILE_BYTES = 512 << 10;
/** What an entry costs beyond its file's bytes. */
const ENTRY_BYTES = 512;

/** The least recently used comes first. */
const entries = new Map<string, Uint8Array>();
let [totalBytes, nextId] = [0, 0];

/** One writer's part of the cache. No other sees its files, since that one's credentials may not reach them. */
export class FileCache {
  #id = nextId++;
  readonly #loads = new Map<string, Promise<void>>();

  get(store: Pick<ObjectStore, 'uri'>, key: string): Uint8Array | undefined {
    const name = this.#nameOf(store, key);
    const bytes = entries.get(name);
    if (bytes && entries.delete(name)) entries.set(name, bytes);
    return bytes;
  }

  /** Keeps a copy of a whole file, or of a data file's end, unless the bytes are many or the store is local. */
  add(store: Pick<ObjectStore, 'uri' | 'capabilities'>, key: string, bytes: Uint8Array): void {
    const name = this.#nameOf(store, key);
    if (store.capabilities?.isLocal || bytes.length > MAX_FILE_BYTES || entries.has(name)) return;
    entries.set(name, new Uint8Array(bytes));
    totalBytes += bytes.length + ENTRY_BYTES;
    for (const [oldest, { length }] of entries) {
      if (totalBytes <= MAX_BYTES) break;
      entries.delete(oldest);
      totalBytes -= length + ENTRY_BYTES;
    }
  }

  /** Adds what `fetch` gives, unless the file is here or on its way. If that fails, the file stays out. */
  load(
    store: Pick<ObjectStore, 'uri' | 'capabilities'>,
    key: string,
    fetch: () => Promise<Uint8Array | undefined>,
  ): void {
    const label = labelOf(store, key);
    if (this.get(store, key) || this.#loads.has(label)) return;
    const loading = fetch().then(
      (bytes) => bytes && this.add(store, key, bytes),
      () => {},
    );
    this.#loads.set(
      label,
      loading.finally(() => this.#loads.delete(label)),
    );
  }

  /** Resolves once a `load` of this file has ended; `undefined` if none is running. */
  loading(store: Pick<ObjectStore, 'uri'>, key: string): Promise<void> | undefined {
    return this.#loads.size > 0 ? this.#loads.get(labelOf(store, key)) : undefined;
  }

  /** Forgets this writer's files. They leave memory as others take their room. */
  clear(): void {
    this.#id = nextId++;
  }

  #nameOf(store: Pick<ObjectStore, 'uri'>, key: string): string {
    return `${this.#id} ${labelOf(store, key)}`;
  }
}
