// Starts the requests for a scan's next fragments before their turn. It holds stored bytes, whose size is known,
// where opening those fragments would hold decoded rows, whose size is not.
import type { FragmentFiles } from '../binding/addon.js';
import { concurrencyOf } from '../storage/capabilities.js';
import type { BasePathResolver, BasePaths } from '../table/base-path-resolver.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import { type FileReads, type ReadFields, TAIL_BYTES, filesToRead, remoteStoreOf } from './file-reads.js';

/** What a prefetcher must know of a scan. */
interface PrefetchPlan {
  readonly resolver: BasePathResolver;
  readonly basePaths: BasePaths;
  readonly fragments: readonly Fragment.$Properties[];
  /** Whether the scan is certain to read every row of a fragment. */
  readonly readsAllOf: (fragment: Fragment.$Properties) => boolean;
}

/** A file that is needed whole is fetched in one request, if this many of its size fit in the bytes to read ahead. */
const WHOLE_FILES_AHEAD = 8;

/** Describes the fragments of a scan in order. For remote ones it works ahead, within the store's and the resolver's bounds. */
export class Prefetcher {
  readonly #plan: PrefetchPlan;
  readonly #reads: FileReads;
  readonly #fields: ReadFields;
  /** The fragments that have been started and not taken, and the bytes that each will hold. */
  readonly #ahead: { readonly files: Promise<FragmentFiles>; readonly bytes: number }[] = [];
  #bytesAhead = 0;
  #taken = 0;

  constructor(plan: PrefetchPlan, reads: FileReads, fields: ReadFields) {
    this.#plan = plan;
    this.#reads = reads;
    this.#fields = fields;
  }

  /** Takes the next fragment of the plan. The function gives it as the addon takes it, and starts it if nothing has. */
  take(): () => Promise<FragmentFiles> {
    const started = this.#ahead.shift();
    const fragment = this.#plan.fragments[this.#taken++]!;
    this.#bytesAhead -= started?.bytes ?? 0;
    return () => started?.files ?? this.#start(fragment);
  }

  /** Starts fragments after the taken ones, until `most` are ahead or a bound is reached. */
  fill(most: number): void {
    const { fragments, resolver, basePaths } = this.#plan;
    while (this.#ahead.length < most) {
      const fragment = fragments[this.#taken + this.#ahead.length];
      const store = fragment && remoteStoreOf(resolver, basePaths, fragment);
      if (!store || this.#ahead.length >= concurrencyOf(store)) return;
      const bytes = filesToRead(fragment, this.#fields).reduce(
        (sum, file) => sum + this.#bytesToFetch(fragment, file),
        0,
      );
      if (this.#bytesAhead + bytes > resolver.reads.aheadBytes) return;
      const files = this.#start(fragment);
      // A failure is reported when its fragment's turn comes.
      files.catch(() => {});
      this.#ahead.push({ files, bytes });
      this.#bytesAhead += bytes;
    }
  }

  #start(fragment: Fragment.$Properties): Promise<FragmentFiles> {
    const { resolver, basePaths } = this.#plan;
    return this.#reads.describeFragment(resolver, basePaths, fragment, this.#fields, (file) =>
      this.#bytesToFetch(fragment, file),
    );
  }

  /** How much of a file's end to fetch: all of a modest file that the scan needs whole, and else what the addon asks for first. */
  #bytesToFetch(fragment: Fragment.$Properties, file: DataFile.$Properties): number {
    const { resolver, readsAllOf } = this.#plan;
    const size = toNumber(file.fileSizeBytes) || Infinity;
    const isNeededWhole =
      size <= resolver.reads.aheadBytes / WHOLE_FILES_AHEAD &&
      readsAllOf(fragment) &&
      file.fields!.every((id) => this.#fields.ids.has(id));
    return isNeededWhole ? size : Math.min(size, TAIL_BYTES);
  }
}
