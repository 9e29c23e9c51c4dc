// Checks that new rows repeat no value of the table's primary key, in whichever version they land on.
import type { RowSet } from '../../binding/addon.js';
import { LanceError, show } from '../../errors.js';
import type { WrittenFile } from '../../fragments/fragment-writer.js';
import { KeyMatcher } from '../../fragments/key-match.js';
import type { StoredField } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { StaleRead, conflict } from '../conflicts.js';
import type { RebaseTools } from './rebaser.js';

export class UniqueKeyCheck {
  readonly #key: readonly StoredField[];
  readonly #tools: RebaseTools;
  readonly #matcher: KeyMatcher;

  /** `key` holds the key's fields in the schema that `files` were written for. */
  constructor(files: readonly WrittenFile[], key: readonly StoredField[], tools: RebaseTools) {
    const { resolver, settings } = tools.context;
    this.#key = key;
    this.#tools = tools;
    this.#matcher = new KeyMatcher(resolver, files, key, Math.floor(settings.memoryLimit / 2), tools.signal);
  }

  /** Throws if two of the new rows have the same key. */
  async checkNewRows(): Promise<void> {
    const repeats = await this.#matcher.countRepeats();
    if (repeats > 0) throw this.#duplicate(repeats, 'an earlier new row');
  }

  /**
   * Throws if a row of `latest` has the key of a new row, unless it is deleted or among `replaced`. If the rows were computed
   * from the version `read`, a row that has come since makes that a `StaleRead`.
   */
  async checkAgainst(
    latest: Snapshot,
    replaced: ReadonlyMap<Fragment, RowSet> | undefined,
    read: Snapshot | undefined,
  ): Promise<void> {
    const key = this.#key.flatMap(({ id }) => latest.fields.find((field) => field.id === id) ?? []);
    if (key.length < this.#key.length) throw conflict(this.#tools.context.table, 'lost a column of the key');
    let repeats = 0;
    for (const [fragment, rows] of await this.#matcher.matchesIn(latest, key)) {
      const [live, gone] = [
        rows.minus(await this.#tools.deletions.read(latest, fragment)),
        replaced?.get(fragment),
      ];
      const { size } = gone ? live.minus(gone) : live;
      if (size > 0 && read && toNumber(fragment.id) >= read.nextFragmentId)
        throw new StaleRead(
          'CONFLICT',
          `Other commits keep adding the same keys to ${this.#tools.context.table.store.uri}. Nothing was committed.`,
          { remedy: 'repeat the statement' },
        );
      repeats += size;
    }
    if (repeats > 0) throw this.#duplicate(repeats, 'a row of the table');
  }

  close(): void {
    this.#matcher.close();
  }

  #duplicate(count: number, other: string): LanceError {
    const names = this.#key.map(({ name }) => name);
    const rows = count === 1 ? 'A new row has' : `${count} new rows have`;
    return new LanceError(
      'INVALID_VALUE',
      `${rows} the same PRIMARY KEY (${names.map(show).join(', ')}) as ${other}. Nothing was committed.`,
      {
        path: names.slice(0, 1),
        remedy: 'give each row a key of its own',
      },
    );
  }
}
