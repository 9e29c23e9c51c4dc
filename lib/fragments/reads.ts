import { setMaxListeners } from 'node:events';
import type { FileLocation, Reply, StoredFile } from '../binding/addon.js';
import { diskOf } from '../storage/local.js';
import { labelOf, notFound, type StoreCallOptions } from '../storage/object-store.js';
import type { DataFile } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import type { Place } from '../table/places.js';
import { isOurFileName } from './file-set.js';

/** Serves the addon's requests for byte ranges. It must not refer to the scans, which refer to it. */
export class Reads {
  /** The first error of a store. The addon only learns that there was one. */
  failure: unknown;
  readonly #stop = new AbortController();
  readonly options: StoreCallOptions = { signal: this.#stop.signal };

  constructor() {
    setMaxListeners(0, this.#stop.signal);
  }

  /** A data file as the addon takes it. */
  async describe(place: Place, file: DataFile.$Properties): Promise<StoredFile> {
    const label = labelOf(place.store, place.key);
    const size = toNumber(file.size) || (await place.store.head(place.key, this.options))?.size;
    if (size === undefined) throw notFound(label);
    const columns = { fields: file.fieldIds ?? [], columns: file.columns ?? [] };
    return { ...this.#locate(place), ...columns, label, size, isSealed: isOurFileName(file.path ?? '') };
  }

  #locate({ store, key }: Place): FileLocation {
    const disk = diskOf(store);
    if (disk) return { path: disk.pathOf(key) };
    const read = async (reply: Reply, start: number, end: number): Promise<void> => {
      try {
        reply.resolve(await store.get(key, { start, end }, this.options));
      } catch (error) {
        this.failure ??= error;
        reply.reject();
      }
    };
    return { read };
  }

  stop(): void {
    this.#stop.abort();
  }
}
