import { LanceError, hasCode } from '../errors.js';
import type { FileSettings, WrittenFile } from '../fragments/file-set.js';
import { Rebinder } from '../fragments/rebind.js';
import { isUntyped, merge } from '../table/bind.js';
import { type Draft, commit } from '../table/commit.js';
import { checkFeatures } from '../table/features.js';
import { type StoredField, allOf } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import type { OpenTable } from '../table/open.js';
import { append, appendAndGrow, encodeFragment, fieldIdsAfter, overwrite } from '../table/operations.js';
import { DATA } from '../table/places.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import { checkAppendable } from '../table/transactions.js';
import type { CommitOptions } from './options.js';
import { mayWrite } from './preconditions.js';
import type { Target } from './target.js';

/** Finished files, and what they were written for. */
export interface Rows {
  readonly files: readonly WrittenFile[];
  readonly target: Target;
  readonly settings: FileSettings;
  /** The target's version was not looked up. The write counts as begun now if it still fits exactly. */
  readonly isAssumed: boolean;
}

/** Makes the version that holds `rows`, on top of whatever is the latest by then. */
export async function commitRows(
  open: OpenTable,
  rows: Rows,
  options: CommitOptions,
): Promise<{ version: number; duplicate: boolean }> {
  const { store } = open.table;
  const { checkpoint } = options;
  const drafter = new Drafter(open, rows);
  let duplicate = false;

  async function propose(latest: Snapshot | undefined): Promise<Draft | undefined> {
    await drafter.rebinder.discard();
    duplicate = !mayWrite(latest, store.uri, options);
    const isAppend = latest !== undefined && options.mode !== 'overwrite';
    if (duplicate || (isAppend && rows.files.length === 0 && !checkpoint)) return undefined;
    const draft = await (isAppend ? drafter.append(latest) : drafter.overwrite(latest));
    if (!checkpoint) return draft;
    const tableMetadata = {
      ...latest?.manifest.tableMetadata,
      [CHECKPOINT_PREFIX + checkpoint.name]: checkpoint.value,
    };
    return { ...draft, changes: { ...draft.changes, tableMetadata } };
  }

  try {
    const version = await commit(open.table, propose, options);
    if (drafter.unused.length > 0) await store.delete(drafter.unused).catch(() => {});
    return { version, duplicate };
  } catch (error) {
    if (!hasCode(error, 'COMMIT_UNKNOWN')) await drafter.rebinder.discard();
    throw error;
  }
}

class Drafter {
  readonly rebinder: Rebinder;
  /** The keys of written files that the last draft has no use for, as all their columns were rewritten. */
  unused: string[] = [];
  readonly #open: OpenTable;
  readonly #rows: Rows;
  readonly #known: ReadonlySet<number>;
  #checkedVersion: number | undefined;
  #hasDrafted = false;

  constructor(open: OpenTable, rows: Rows) {
    this.#open = open;
    this.#rows = rows;
    this.#known = idsOf(rows.target.base?.fields ?? []);
    this.#checkedVersion = rows.target.base?.version;
    this.rebinder = new Rebinder(open.places, rows.settings);
  }

  async overwrite(latest: Snapshot | undefined): Promise<Draft> {
    const { fields: written, metadata, fileVersion, base } = this.#rows.target;
    if (base) throw this.#conflict('was removed');
    const fields = merge([], written, { known: this.#known, nextId: fieldIdsAfter(latest, true) });
    return overwrite(latest, await this.#fragments(fields), { fields, metadata, fileVersion });
  }

  async append(latest: Snapshot): Promise<Draft> {
    const { table } = this.#open;
    const { target } = this.#rows;
    if (this.#rows.isAssumed && !this.#hasDrafted) {
      if (!target.base?.hasFieldsOf(latest)) throw this.#conflict('changed its schema');
      this.#checkedVersion = latest.version;
    }
    this.#hasDrafted = true;
    // A write that set out to create the dataset has no earlier version to be faithful to.
    if (this.#checkedVersion !== undefined) {
      if (latest.version < this.#checkedVersion) throw this.#conflict('was removed and made anew');
      await checkAppendable(table, this.#checkedVersion, latest);
      this.#checkedVersion = latest.version;
    }
    if (latest.fileVersion !== target.fileVersion)
      throw this.#conflict(`got the file version ${latest.fileVersion}`);

    const fields = merge(latest.fields, target.fields, {
      known: this.#known,
      nextId: fieldIdsAfter(latest, false),
    });
    const [before, after] = [allOf(latest.fields), allOf(fields)];
    const typeAfter = new Map(after.map(({ id, logicalType }) => [id, logicalType]));
    const isRetyped = before.some(
      (field) => isUntyped(field) && typeAfter.get(field.id) !== field.logicalType,
    );
    if (!isRetyped && before.length === after.length) return append(latest, await this.#fragments(fields));

    checkFeatures(latest, table.store.uri, 'change');
    const mayLoseColumns = before.some(
      ({ logicalType, children }) =>
        logicalType === 'map' || (logicalType === 'struct' && children.length === 0),
    );
    const existing = [...latest.manifest.fragments];
    if (isRetyped || mayLoseColumns) {
      const schemas = { before: latest.fields, after: fields, known: idsOf(latest.fields), snapshot: latest };
      for (const [index, fragment] of latest.fragments.entries()) {
        const rebound = await this.rebinder.rebind(fragment, schemas);
        if (rebound !== fragment) existing[index] = encodeFragment(rebound);
      }
    }
    const onlyAddsFields =
      !isRetyped && existing.every((bytes, index) => bytes === latest.manifest.fragments[index]);
    return appendAndGrow(latest, await this.#fragments(fields), { fields, existing, onlyAddsFields });
  }

  async #fragments(after: readonly StoredField[]): Promise<Fragment.$Properties[]> {
    const fragments = [];
    this.unused = [];
    for (const { entry, rows, fields: before } of this.#rows.files) {
      const fragment = await this.rebinder.rebind(
        { files: [entry], physicalRows: rows },
        { before, after, known: this.#known },
      );
      if (!fragment.files?.length) throw this.#conflict('lost all the columns that these rows have');
      if (fragment.files[0]!.path !== entry.path) this.unused.push(DATA + entry.path);
      fragments.push(fragment);
    }
    return fragments;
  }

  #conflict(change: string): LanceError {
    return new LanceError(
      'CONFLICT',
      `${this.#open.table.store.uri} ${change} during this write. Nothing was committed; write the rows again.`,
    );
  }
}

function idsOf(fields: readonly StoredField[]): Set<number> {
  return new Set(allOf(fields).map(({ id }) => id));
}
