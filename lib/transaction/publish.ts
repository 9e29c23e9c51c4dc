// Creates a version's manifest, and then confirms that the table's history has it.
//
// A successful `store.create` does not prove that the version is in the history. If a cleanup has removed the
// version's number while the writer was paused, the manifest lands beneath the latest version, where no later one
// builds on it.
import { exponential, retry } from '../async/retry.js';
import { LanceError, hasCode, messageOf } from '../errors.js';
import { ifFound, isNotApplied } from '../storage/object-store.js';
import { commitRecordOf, includesCommit } from '../table/commit-record.js';
import { TAGS } from '../table/layout.js';
import { manifestKey } from '../table/manifest-file.js';
import { refsIn } from '../table/refs.js';
import type { Snapshot } from '../table/snapshot.js';
import type { Head, Table } from '../table/table.js';
import { operationOf } from '../table/transaction-file.js';
import { option, phrase } from '../wording.js';
import type { BuiltVersion } from './build-manifest.js';
import type { InDoubt } from './outcome.js';

/** What became of a version whose manifest was sent to the store. */
export type PublishResult =
  /** The latest version is this one, or descends from it. */
  | { readonly status: 'published'; readonly head: Head }
  /** Another writer has made a version of that number. The files may go into another attempt. */
  | { readonly status: 'lost'; readonly head?: Head }
  /**
   * The manifest was outside the history, and has been removed. A cleanup that saw it may delete its files at
   * any time.
   */
  | { readonly status: 'withdrawn' }
  /** The store has refused the manifest, and says that the request will not take effect. */
  | { readonly status: 'refused'; readonly error: unknown }
  | InDoubt;

const ATTEMPTS = 5;
const FIRST_PAUSE_MS = 50;

/** Publishes one built version. Every `create` sends the same bytes, so it does not matter which takes effect. */
export class Publisher {
  readonly #table: Table;
  readonly #built: BuiltVersion;
  readonly #key: string;
  /** A `create` has succeeded. */
  #isCreated = false;
  /** A `create` has failed in a way that leaves open whether it takes effect. */
  #mayBeApplied = false;
  /** A `create` has returned, which on a disk also means that the manifest's name is synced. */
  #isAnswered = false;
  #failure: unknown;

  constructor(table: Table, built: BuiltVersion) {
    this.#table = table;
    this.#built = built;
    this.#key = manifestKey(built.snapshot.version, built.snapshot.naming);
  }

  /**
   * Creates the manifest and confirms it, with retries. A failure is a result, never a rejection. It may be
   * called again while the result is in doubt and resolvable.
   */
  async publish(): Promise<PublishResult> {
    const sleeper = this.#table.environment;
    const when = (error: unknown): boolean => this.#mayExist || !hasCode(error, 'UNSUPPORTED');
    const policy = { attempts: ATTEMPTS, when, pauseMs: exponential(FIRST_PAUSE_MS), sleeper };
    return retry(policy, () => this.#attempt()).catch((error: unknown): PublishResult => {
      const cause = this.#failure ?? error;
      if (!this.#mayExist) return { status: 'refused', error: cause };
      const state = this.#isCreated ? 'was stored, but could not be confirmed' : 'may or may not exist';
      return this.#inDoubt(
        `The store failed during a commit, so ${this.#label} ${state}. ${messageOf(cause)}`,
        cause,
      );
    });
  }

  get #mayExist(): boolean {
    return this.#isCreated || this.#mayBeApplied || this.#isAnswered;
  }

  get #label(): string {
    return this.#built.snapshot.label;
  }

  async #attempt(): Promise<PublishResult> {
    const { store } = this.#table;
    // Look before sending the manifest again: after a pause, it could take a number that a cleanup has freed.
    const known = this.#mayExist ? await this.#confirm() : undefined;
    if (known) return known;
    if (!this.#isCreated) {
      try {
        this.#isCreated = await store.create(this.#key, this.#built.bytes);
        this.#isAnswered = true;
      } catch (error) {
        this.#failure = error;
        this.#mayBeApplied ||= !isNotApplied(error);
        throw error;
      }
    }
    // Only on a disk does a refused create prove a lost race. A remote store's client may have repeated the
    // request by itself, and so collided with its own first try.
    if (!this.#isCreated && !this.#mayBeApplied && store.capabilities?.isLocal) return { status: 'lost' };
    const result = await this.#confirm();
    if (result) return result;
    throw new LanceError('STORAGE', 'The store does not list it, though it says that it exists.');
  }

  /**
   * Finds out from a listing what became of the version. Gives `undefined` if the manifest has yet to be
   * created.
   */
  async #confirm(): Promise<PublishResult | undefined> {
    const { snapshot: own, parent } = this.#built;
    const head = await this.#table.head(this.#isCreated ? { created: own } : {});
    const { latest } = head;
    if (head.reservedFor !== undefined && own.version === 1) return { status: 'lost', head };
    if (!latest || latest.version < own.version) {
      // Versions only go missing from the top when the whole dataset is removed.
      return (latest?.version ?? 0) < (parent?.version ?? 0) ? { status: 'withdrawn' } : undefined;
    }
    if (latest.version > own.version) return this.#confirmAncestry(latest, head);
    if (!latest.isSameAs(own)) return { status: 'lost', head };
    return this.#isAnswered || !this.#table.store.capabilities?.isLocal
      ? { status: 'published', head }
      : undefined;
  }

  /**
   * Finds out whether `latest`, a later version, descends from ours, and removes our manifest if it does not.
   */
  async #confirmAncestry(latest: Snapshot, head: Head): Promise<PublishResult> {
    const { snapshot: own, writerId } = this.#built;
    if (includesCommit(commitRecordOf(latest), writerId, own)) return { status: 'published', head };
    const stored = await ifFound(this.#table.read(own.version, own.naming));
    const isStored = stored?.isSameAs(own) === true;
    if (stored && !isStored && !this.#isCreated && !this.#mayBeApplied) return { status: 'lost', head };

    const successor = await this.#successor();
    const descends = await this.#descendsFromOwn(successor);
    if (descends) return { status: 'published', head };
    const tags = isStored ? await refsIn(this.#table, TAGS) : [];
    const isTagged = tags.some(({ version }) => version === own.version);
    // If the next version has been cleaned up, ours is old enough to be cleaned up too.
    const isExpendable = !isTagged && (descends === false || successor.version > own.version + 1);
    if (isStored && isExpendable) await this.#table.store.delete([this.#key]);
    if (descends === undefined && stored && !isStored && !this.#isCreated) return { status: 'lost', head };
    if (descends === undefined || isTagged) {
      const problem = `${this.#table.store.uri} went on to version ${latest.version} during a commit, and its history no longer shows whether that includes ${this.#label}.`;
      return { ...this.#inDoubt(problem, undefined), isResolvable: false };
    }
    const wasVisible = isStored || this.#isCreated || (this.#mayBeApplied && !stored);
    return wasVisible ? { status: 'withdrawn' } : { status: 'lost', head };
  }

  /** The oldest version after this one that still exists. */
  async #successor(): Promise<Snapshot> {
    const { version, naming } = this.#built.snapshot;
    const next = await ifFound(this.#table.read(version + 1, naming));
    if (next) return next;
    const later = (await this.#table.manifests()).find((manifest) => manifest.version > version);
    return this.#table.read(later?.version ?? version + 1, later?.naming ?? naming);
  }

  /** Whether `successor` descends from our version; `undefined` if it cannot tell. */
  async #descendsFromOwn(successor: Snapshot): Promise<boolean | undefined> {
    const { snapshot: own, writerId, fileNames } = this.#built;
    const recorded = includesCommit(commitRecordOf(successor), writerId, own);
    if (recorded) return true;
    const operation = await operationOf(this.#table, successor);
    if (operation === 'clone') return false;
    // Another client's restore also brings back an old commit record.
    if (operation === 'restore' && !successor.isOurs) return undefined;
    if (recorded === false) return false;
    // The commit record is missing, or does not reach back far enough. A direct successor of our version
    // would have our record, unless its writer drops the table's metadata.
    const keepsMetadata = successor.transaction !== undefined && operation !== 'updateConfig';
    if (successor.version === own.version + 1 && keepsMetadata) return false;
    const written = [...fileNames].find((name) => name !== '' && !this.#built.parent?.usesFile(name));
    return written !== undefined && successor.usesFile(written) ? true : undefined;
  }

  #inDoubt(problem: string, cause: unknown): InDoubt {
    const remedy = [
      'look at the dataset before writing these rows again',
      phrase`write with ${option('checkpoint', { text: 'a checkpoint' })}, which makes that safe`,
    ];
    const error = new LanceError('COMMIT_UNKNOWN', `${problem} Nothing was deleted.`, {
      remedy,
      file: this.#label,
      cause,
    });
    return { status: 'inDoubt', error, isResolvable: true };
  }
}
