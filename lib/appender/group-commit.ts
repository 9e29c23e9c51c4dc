// Commits a group of entries as one version, and retries for as long as the store fails.
import { exponential, retry } from '../async/retry.js';
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import { LanceError, amended, hasCode, showPath } from '../errors.js';
import type { FragmentWriter } from '../fragments/fragment-writer.js';
import type { WriteSchema } from '../ingest/write-schema.js';
import { type WriteResult, resultOf, writeResultOf } from '../operations/result.js';
import { type TargetBases, resolveTargetBases } from '../table/target-bases.js';
import type { Snapshot } from '../table/snapshot.js';
import type { WriterContext } from '../transaction/context.js';
import { type Outcome, successOf } from '../transaction/outcome.js';
import { checkPreconditions } from '../transaction/preconditions.js';
import { RowNotMerged } from '../transaction/rebase/upsert-plan.js';
import { Transaction } from '../transaction/transaction.js';
import { type Admission, CheckpointRolledBack, admitEntries, checkTakenOver } from './admission.js';
import type { Entry } from './entry.js';
import type { LogPosition } from './log/identity.js';
import type { AppenderSettings } from './options.js';

export interface GroupResult {
  readonly result: WriteResult;
  /** The version that the commit followed. */
  readonly parent?: Snapshot;
  /** The entries that were left out, and why. Those whose checkpoint was stored already are not among them. */
  readonly refused: ReadonlyMap<Entry, unknown>;
}

export interface GroupOptions {
  /** Where the dataset records the last entry that it has of the log; `undefined` without a log. */
  readonly position: LogPosition | undefined;
  /**
   * Whether the entries are replayed from a log, whose appender may have had a commit under way when it died.
   */
  readonly isReplay?: boolean;
  /** Ends a pause between two attempts. */
  readonly signal?: AbortSignal;
  /** Called with each failure of the store. Gives whether to try again. */
  readonly onFailure: (error: LanceError) => boolean | Promise<boolean>;
}

/** The dataset's position for a log has moved, and not by that log's own appender. */
export class LogCopied extends LanceError {}

/** Thrown to end an attempt that would refuse or skip an entry on the basis of a cached version. */
class NeedsFreshVersion extends Error {}

const PAUSE_MS = exponential(25, 1300);
/** A commit that begins this soon after the last one builds on the listing which confirmed that one. */
const FRESH_HEAD_MS = 20;
/** A file of so few rows fits the keys of any dictionary type that another writer may have given a column. */
const FEW_ROWS = 127;

/** One group's commit. Each attempt is a transaction that writes its files anew, for the dataset as it is by then. */
export class GroupCommit {
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #entries: readonly Entry[];
  readonly #options: GroupOptions;
  /** The attempt whose commit may still land. It must be resolved first, or the rows could be stored twice. */
  #inDoubt: { transaction: Transaction; refused: GroupResult['refused'] } | undefined;
  /** An earlier commit may have stored some of the entries, which only the log's position can tell. */
  #mayBeStored: boolean;

  constructor(
    context: WriterContext,
    settings: AppenderSettings,
    entries: readonly Entry[],
    options: GroupOptions,
  ) {
    this.#context = context;
    this.#settings = settings;
    this.#entries = entries;
    this.#options = options;
    this.#mayBeStored = options.isReplay ?? false;
  }

  /** Rejects with `COMMIT_UNKNOWN` if it gives up while an attempt is in doubt. */
  run(): Promise<GroupResult> {
    const { signal, position, onFailure } = this.#options;
    let isOutage = false;
    const when = (error: unknown, failures: number): boolean | Promise<boolean> => {
      const isUnknown = hasCode(error, 'COMMIT_UNKNOWN');
      if (isUnknown && !this.#inDoubt && !position) return false;
      isOutage = isUnknown || hasCode(error, 'STORAGE');
      if (isOutage) return onFailure(error as LanceError);
      // The first attempt uses the cached version, so whatever it failed for may be out of date.
      return failures === 1 || (hasCode(error, 'CONFLICT') && !(error instanceof CheckpointRolledBack));
    };
    const pauseMs = (failures: number): number => (isOutage || failures > 2 ? PAUSE_MS(failures) : 0);
    const policy = { when, pauseMs, signal, sleeper: this.#context.table.environment };
    return retry(policy, (failures) => this.#attempt(failures > 0));
  }

  async #attempt(isFresh: boolean): Promise<GroupResult> {
    const { table } = this.#context;
    const { position } = this.#options;
    if (this.#inDoubt) {
      const { transaction, refused } = this.#inDoubt;
      const outcome = await transaction.resolveInDoubt();
      this.#inDoubt = undefined;
      if (outcome.status !== 'notCommitted') return this.#resultOf(transaction, outcome, refused);
    }
    const latest = isFresh ? await table.latest() : table.lastSeen;
    checkPreconditions(table, latest, this.#settings.mode ?? 'append');
    const stored = Number((position && latest?.manifest.tableMetadata[position.key]) ?? 0);
    const entries = this.#entries.filter(({ logged }) => !logged || logged.sequence > stored);
    if (entries.length < this.#entries.length && !this.#mayBeStored) {
      const message =
        'Another appender commits under the id of this log, so its folder must be a copy of this one.';
      throw new LogCopied('INVALID_ARGUMENT', message);
    }

    const writeTargets = await resolveTargetBases(this.#context, latest, this.#settings);
    const unfit = new Map<Entry, unknown>();
    for (let maxRows = this.#context.settings.maxRows; ;) {
      const admission = admitEntries(this.#context, latest, entries, {
        position,
        unfit,
        settings: this.#settings,
      });
      const { accepted, refused } = admission;
      if (!isFresh && accepted.length < this.#entries.length) throw new NeedsFreshVersion();
      if (position) await checkTakenOver(table, latest, entries, refused);
      if (!latest && accepted.length === 0) return { result: resultOf(0), refused };
      try {
        const written = await this.#commit(latest, admission, writeTargets, maxRows);
        if ('result' in written) return written;
        unfit.set(written.entry, written.error);
      } catch (error) {
        // Each row was valid when it was accepted, so a dictionary column has more distinct values than its
        // keys can number. Smaller files have fewer.
        if (!hasCode(error, 'INVALID_VALUE') || maxRows <= FEW_ROWS) throw error;
        maxRows = FEW_ROWS;
      }
    }
  }

  /**
   * Writes and commits the accepted entries. If one no longer fits the schema, it commits nothing and gives
   * that entry.
   */
  async #commit(
    latest: Snapshot | undefined,
    { accepted, refused, metadata, schema }: Admission,
    writeTargets: TargetBases,
    maxRows: number,
  ): Promise<GroupResult | UnfitEntry> {
    const transaction = new Transaction(this.#context, latest);
    const { rules } = schema;
    // An upsert or a group without rows may need no version, and then nothing would show that the head is out of date.
    const hasRows = accepted.some(({ batches }) => batches.length > 0);
    const { table } = this.#context;
    const fresh = hasRows && !rules ? table.headWithin(FRESH_HEAD_MS) : undefined;
    const head = fresh || table.store.capabilities?.isLocal ? () => fresh : table.listAhead();
    try {
      const writer = transaction.files.newWriter(schema.sourceFileVersion, writeTargets, { maxRows });
      const unfitEntry = await writeAll(writer, accepted, schema);
      if (unfitEntry) return unfitEntry;
      const operation = {
        kind: rules ? 'upsert' : 'append',
        // A logged row had every column when it was acknowledged, so it keeps one that has been added since.
        rules:
          rules?.onMatch === 'refuseMissing' && this.#options.position
            ? { ...rules, onMatch: 'keepMissing' as const }
            : rules,
        writes: [{ files: await writer.finish(), schema: schema.pending }],
        newBases: writeTargets.newBases ?? [],
        ownerMarks: writeTargets.mark ? [writeTargets.mark] : [],
      } as const;
      const outcome = await transaction.commit(operation, { metadata, isSnapshotAssumed: true, head });
      if (outcome.status === 'notCommitted' && outcome.error instanceof RowNotMerged)
        return entryAtFault(accepted, outcome.error);
      return this.#resultOf(transaction, outcome, refused);
    } finally {
      await Promise.all([transaction.abort(), head()]);
    }
  }

  #resultOf(transaction: Transaction, outcome: Outcome, refused: GroupResult['refused']): GroupResult {
    if (outcome.status === 'inDoubt') {
      if (outcome.isResolvable) this.#inDoubt = { transaction, refused };
      else this.#mayBeStored = true;
    }
    const success = successOf(outcome);
    return { result: writeResultOf(success), parent: success.parent, refused };
  }
}

interface UnfitEntry {
  readonly entry: Entry;
  readonly error: LanceError;
}

/** The entry that holds the row of `error`, and the error with that row counted within the entry. */
function entryAtFault(entries: readonly Entry[], error: LanceError): UnfitEntry {
  let row = error.row!;
  const entry = entries.find(({ batches }) => {
    const rows = batches.reduce((sum, { batch }) => sum + batch.rows, 0);
    return row < rows || ((row -= rows), false);
  })!;
  return { entry, error: amended(error, { row }) };
}

/**
 * Writes the entries' batches. Stops at the first entry with a value that no longer fits the schema, and
 * gives it.
 */
async function writeAll(
  writer: FragmentWriter,
  entries: readonly Entry[],
  schema: WriteSchema,
): Promise<UnfitEntry | undefined> {
  let count = 0;
  for (const entry of entries) {
    for (const { batch } of entry.batches) {
      if (count++ > 8 && isYieldDue()) await yieldToEventLoop();
      const [unfitValue] = await writer.write(batch, schema.fields, false);
      if (!unfitValue) continue;
      const message = `Column ${showPath(unfitValue.path)} changed after these rows were accepted, and they no longer fit it.`;
      return { entry, error: new LanceError('SCHEMA_MISMATCH', message, { path: unfitValue.path }) };
    }
  }
  return undefined;
}
