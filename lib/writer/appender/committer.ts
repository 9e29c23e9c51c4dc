// Makes one version of a group of entries, however long the store fails.
import { setTimeout } from 'node:timers/promises';
import { isTurnDue, turn } from '../../columns/pace.js';
import { LanceError, hasCode, invalidArgument, showPath } from '../../errors.js';
import { FileSet } from '../../fragments/file-set.js';
import { ifFound } from '../../storage/object-store.js';
import { type Doubt, doubtOf } from '../../table/commit.js';
import { placementOf } from '../../table/placement.js';
import type { Snapshot } from '../../table/snapshot.js';
import { commitRows } from '../commit-rows.js';
import { type WriterContext, fileSettingsOf } from '../context.js';
import { mayWrite } from '../preconditions.js';
import { type WriteResult, countsOf, resultOf } from '../result.js';
import type { Target } from '../target.js';
import type { Entry } from './entry.js';
import type { AppenderSettings } from './options.js';
import { sortEntries } from './sorting.js';

export interface Landing {
  readonly result: WriteResult;
  /** The entries that were left out, and why. Those whose checkpoint was stored already are not among them. */
  readonly refused: ReadonlyMap<Entry, unknown>;
}

export interface Surroundings {
  /** Where the dataset records the entries that it has, if they come from a log. */
  readonly logKey: string | undefined;
  /** The appender that logged them may have had a commit under way when it died. */
  readonly isReplay?: boolean;
  /** Ends a pause between two tries. */
  readonly signal: AbortSignal;
  /** Hears of each failure of the store, and says whether to try again. */
  readonly onFailure: (error: LanceError) => boolean;
}

/** A try whose commit may have happened. */
interface Doubted extends Doubt, Landing {
  readonly files: FileSet;
  readonly error: unknown;
}

const FIRST_PAUSE_MS = 25;
const MAX_PAUSE_MS = 2000;
/** So few rows fit any dictionary type that another writer has given a column. */
const FEW_ROWS = 127;

/** One group's commit. Each try writes its files anew, for the dataset as it is by then. */
export class GroupCommit {
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #entries: readonly Entry[];
  readonly #surroundings: Surroundings;
  #doubted: Doubted[] = [];
  #wasInDoubt: boolean;

  constructor(
    context: WriterContext,
    settings: AppenderSettings,
    entries: readonly Entry[],
    surroundings: Surroundings,
  ) {
    this.#context = context;
    this.#settings = settings;
    this.#entries = entries;
    this.#surroundings = surroundings;
    this.#wasInDoubt = surroundings.isReplay ?? false;
  }

  /** Rejects with `COMMIT_UNKNOWN` if it gives up while a try is in doubt. */
  async run(): Promise<Landing> {
    const { table } = this.#context;
    const { signal, onFailure } = this.#surroundings;
    try {
      for (let tries = 0; ; tries++) {
        try {
          // The first try saves a request. It can only succeed, or lead to a second.
          const landing = await this.#try(tries > 0 ? await table.latest() : table.lastSeen, tries > 0);
          if (landing) return landing;
        } catch (error) {
          const isOutage = hasCode(error, 'STORAGE') || doubtOf(error) !== undefined;
          if (isOutage ? !onFailure(error as LanceError) : tries > 0 && !hasCode(error, 'CONFLICT'))
            throw error;
          if (isOutage || tries > 1)
            await pause(
              Math.min(MAX_PAUSE_MS, FIRST_PAUSE_MS * 2 ** tries) * (0.5 + table.environment.random() / 2),
              signal,
            );
        }
      }
    } catch (error) {
      throw this.#doubted[0]?.error ?? error;
    } finally {
      for (const { files } of this.#doubted) files.keep();
    }
  }

  /** None if it would refuse or skip an entry on the word of a version that may be out of date. */
  async #try(latest: Snapshot | undefined, isFresh: boolean): Promise<Landing | undefined> {
    const settled = await this.#settleDoubts(latest);
    if (settled) return settled;
    const { table } = this.#context;
    mayWrite(latest, table.store.uri, {});

    const { newBases = [], newColumns } = this.#settings;
    const { logKey } = this.#surroundings;
    const stored = Number(latest?.manifest.tableMetadata[logKey ?? ''] ?? 0);
    const entries = this.#entries.filter(({ sequence }) => !logKey || sequence! > stored);
    if (entries.length < this.#entries.length && !this.#wasInDoubt)
      throw invalidArgument(
        'Another appender commits under the id of this log, so its folder must be a copy of theirs.',
      );
    const placement = await placementOf(this.#context, latest, this.#settings);
    const unfit = new Map<Entry, unknown>();
    for (let maxRows = Infinity; ;) {
      const { accepted, refused, guard, target } = sortEntries(this.#context, latest, entries, {
        logKey,
        unfit,
        newColumns,
      });
      if (!isFresh && accepted.length < this.#entries.length) return undefined;
      if (!latest && accepted.length === 0) return { result: resultOf(0), refused };

      const usual = fileSettingsOf(this.#context, target.fileVersion, placement);
      const files = new FileSet({ ...usual, maxRows: Math.min(maxRows, usual.maxRows) });
      let result = resultOf(0);
      try {
        const misfit = await writeAll(files, accepted, target);
        if (misfit) {
          unfit.set(...misfit);
          await files.discard();
          continue;
        }
        const written = await files.finish();
        result = resultOf(0, countsOf(written));
        const rows = {
          files: written,
          target,
          newBases,
          ownerMarks: placement.mark ? [placement.mark] : [],
          isAssumed: true,
        };
        // A try in doubt may yet take the next version, and must not be followed by its twin.
        const expectedVersion = this.#doubted.length > 0 ? (latest?.version ?? 0) : undefined;
        result = await commitRows(this.#context, rows, { expectedVersion }, guard);
        files.keep();
        await Promise.all(this.#doubted.splice(0).map((doubted) => doubted.files.discard()));
        return { result, refused };
      } catch (error) {
        const doubt = doubtOf(error);
        if (doubt)
          this.#doubted.push({
            ...doubt,
            files,
            error,
            refused,
            result: { ...result, version: doubt.version },
          });
        else await files.discard();
        // Each row was fit alone, so it is their number that a dictionary's keys cannot serve.
        if (!hasCode(error, 'INVALID_VALUE') || maxRows === FEW_ROWS) throw error;
        maxRows = FEW_ROWS;
      }
    }
  }

  /** The try in doubt that has landed, if one has. Those that no longer can are forgotten. */
  async #settleDoubts(latest: Snapshot | undefined): Promise<Landing | undefined> {
    const { table } = this.#context;
    for (const doubted of this.#doubted.filter(({ version }) => latest && version <= latest.version)) {
      const made = await ifFound(table.read(doubted.version, latest!.naming));
      // If that version has been cleaned up, only a log's number can still tell.
      if (!made && !this.#surroundings.logKey)
        throw new LanceError('NOT_FOUND', `Version ${doubted.version} is gone.`);
      this.#wasInDoubt ||= !made;
      this.#doubted = this.#doubted.filter((other) => other !== doubted);
      if (made && made.manifest.transactionFile !== doubted.transactionFile) await doubted.files.discard();
      else doubted.files.keep();
      if (made?.manifest.transactionFile === doubted.transactionFile) return doubted;
    }
    return undefined;
  }
}

/** Gives the first entry that has a value which no longer fits, and the error for it. */
async function writeAll(
  files: FileSet,
  entries: readonly Entry[],
  target: Target,
): Promise<[Entry, LanceError] | undefined> {
  let count = 0;
  for (const entry of entries) {
    for (const { batch } of entry.parts) {
      if (count++ > 8 && isTurnDue()) await turn();
      const [fault] = await files.write(batch, target.fields, false);
      if (!fault) continue;
      const message = `Column ${showPath(fault.path)} changed after these rows were accepted, and they no longer fit it.`;
      return [entry, new LanceError('SCHEMA_MISMATCH', message, { path: fault.path })];
    }
  }
  return undefined;
}

function pause(ms: number, signal: AbortSignal): Promise<void> {
  return setTimeout(ms, undefined, { signal }).catch(() => {});
}
