// Gathers a fill's values, and commits them from time to time.
import type { RowSet } from '../../binding/addon.js';
import { rowSetOf } from '../../fragments/deletions.js';
import { columnFilesKeyOf } from '../../fragments/replace-columns.js';
import { stopwatch } from '../../table/environment.js';
import type { StoredField } from '../../table/fields.js';
import { fileNameOf } from '../../table/file-names.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import type { Fill, FilledRows } from '../../transaction/operation.js';
import type { ChangeOptions } from '../../transaction/options.js';
import { successOf } from '../../transaction/outcome.js';
import { Transaction } from '../../transaction/transaction.js';
import { type WriteResult, withEarlier, writeResultOf } from '../result.js';

/**
 * A fragment that is partly filled has its column written again at each commit. So that this stays a small part of the
 * work however large the fragment is, a slow commit is followed by this many times as long without one.
 */
const PAUSE_FACTOR = 4;
const SLOW_COMMIT_MS = 250;

export class FillCommits {
  /** The counts of all commits so far, and the last version that one of them made or saw. */
  result: WriteResult;
  /** The names of the files of values that a version names, or may name. */
  readonly keptFiles = new Set<string>();
  readonly #context: WriterContext;
  readonly #options: Pick<ChangeOptions, 'message' | 'signal'> & { readonly commitEveryMs: number };
  /** The rows whose values have been received, by their fragment's id and its files for the inputs. */
  readonly #received = new Map<string, RowSet>();
  #pending: FilledRows[] = [];
  /** The version up to which history has been checked for conflicts. */
  #checked: Snapshot;
  #sinceCommit: () => number;
  #pauseMs = 0;
  #last: Promise<void> = Promise.resolve();

  constructor(
    context: WriterContext,
    start: Snapshot,
    result: WriteResult,
    options: Pick<ChangeOptions, 'message' | 'signal'> & { readonly commitEveryMs: number },
  ) {
    this.result = result;
    this.#context = context;
    this.#options = options;
    this.#checked = start;
    this.#sinceCommit = stopwatch(context.table.environment);
  }

  get isDue(): boolean {
    return this.#sinceCommit() >= Math.max(this.#options.commitEveryMs, this.#pauseMs);
  }

  /** `rows` without those whose values have been computed from these same inputs. */
  withoutReceived(fragment: Fragment, inputs: readonly StoredField[], rows: RowSet): RowSet {
    const received = this.#received.get(keyOf(fragment, inputs));
    return received ? rows.minus(received) : rows;
  }

  /** Takes values, and commits if that is due. A part that runs again repeats its first rows, which are ignored. */
  add(fill: Omit<Fill, 'values'>, values: readonly FilledRows[]): Promise<void> {
    for (const { fragment, rows: all, file, firstRow } of values) {
      const key = keyOf(fragment, fill.inputs);
      const rows = this.withoutReceived(fragment, fill.inputs, all);
      this.#received.set(key, rows.union(this.#received.get(key) ?? rowSetOf(new Uint32Array())));
      if (rows.size > 0)
        this.#pending.push({ fragment, rows, file, firstRow: firstRow + all.size - rows.size });
    }
    return this.isDue ? this.#inTurn(() => (this.isDue ? this.#commit(fill) : undefined)) : Promise.resolve();
  }

  /** Commits whatever is pending. */
  flush(fill: Omit<Fill, 'values'>, checkpoint?: ChangeOptions['checkpoint']): Promise<void> {
    return this.#inTurn(() => this.#commit(fill, checkpoint));
  }

  /** Resolves once no commit is under way. */
  async settled(): Promise<void> {
    await this.#last.catch(() => {});
  }

  /** Runs `work` after the commit that is under way. After a failure, it rejects with that. */
  #inTurn(work: () => Promise<void> | undefined): Promise<void> {
    return (this.#last = this.#last.then(work));
  }

  async #commit(fill: Omit<Fill, 'values'>, checkpoint?: ChangeOptions['checkpoint']): Promise<void> {
    const { message, signal } = this.#options;
    const { environment } = this.#context.table;
    const [values, duration] = [this.#pending.splice(0), stopwatch(environment)];
    if (values.length === 0 && !checkpoint) return;
    const files = [...new Set(values.map(({ file }) => file))];
    const transaction = new Transaction(this.#context, this.#checked);
    transaction.files.adopt(files);
    const outcome = await transaction.commit({ ...fill, values }, { message, signal, checkpoint });
    if (outcome.status === 'committed' || outcome.status === 'inDoubt')
      for (const { entry } of files) this.keptFiles.add(fileNameOf(entry.path));
    const success = successOf(outcome);
    this.result = withEarlier(writeResultOf(success), this.result);
    this.#checked = success.parent!;
    this.#pauseMs = duration() > SLOW_COMMIT_MS ? PAUSE_FACTOR * duration() : 0;
    this.#sinceCommit = stopwatch(environment);
  }
}

function keyOf(fragment: Fragment, inputs: readonly StoredField[]): string {
  return `${toNumber(fragment.id)} ${columnFilesKeyOf(fragment, inputs)}`;
}
