import type { RowSet } from '../binding/addon.js';
import { show } from '../errors.js';
import { Deletions } from '../fragments/deletions.js';
import { type WrittenFile, fragmentOf } from '../fragments/file-set.js';
import { KeyMatch } from '../fragments/key-match.js';
import { Rebinder } from '../fragments/rebind.js';
import { ifFound } from '../storage/object-store.js';
import { type Base, register } from '../table/bases.js';
import { isUntyped, matchAll, merge } from '../table/bind.js';
import type { Draft } from '../table/commit.js';
import { Landed, conflict } from '../table/conflicts.js';
import { type Revisions, addBases, revised, update } from '../table/edits.js';
import { type FileVersion, checkFeatures } from '../table/features.js';
import { type StoredField, allOf } from '../table/fields.js';
import type { BasePath, Fragment } from '../table/generated/messages.js';
import { type NewFragment, append, appendAndGrow, fieldIdsAfter, overwrite } from '../table/operations.js';
import type { Snapshot } from '../table/snapshot.js';
import { type WriterContext, fileSettingsOf } from './context.js';
import type { CommitOptions } from './options.js';

/** Finished files, and what they were written for. */
export interface Rows {
  readonly files: readonly WrittenFile[];
  readonly target: {
    readonly fields: readonly StoredField[];
    readonly metadata: Readonly<Record<string, string>> | undefined;
    readonly fileVersion: FileVersion;
    /** The version whose schema the rows join; none if they create or replace the dataset. */
    readonly base: Pick<Snapshot, 'version' | 'fields'> | undefined;
    readonly key: readonly string[];
  };
  /** The target's version was not looked up. The write counts as begun now if it still fits exactly. */
  readonly isAssumed: boolean;
  readonly newBases: readonly Base[];
  /** What the names of the files in bases begin with. */
  readonly ownerMarks: readonly string[];
  /** The rows that these take the place of, where no key tells. */
  readonly replaced?: RowsIn;
}

/** Finds some rows in the version that a try builds on, or throws. */
export type RowsIn = (latest: Snapshot, deletions: Deletions) => Promise<ReadonlyMap<Fragment, RowSet>>;

type Bases = BasePath.$Properties[];

/** Drafts the version that adds some rows, as often as its commit needs. */
export class Drafter {
  /** Of the last draft: what it adds and deletes, and the written files that it has no use for. */
  counts = { rowsWritten: 0, bytesWritten: 0, filesWritten: 0, rowsDeleted: 0 };
  unused: WrittenFile[] = [];
  readonly #context: WriterContext;
  readonly #rows: Rows;
  readonly #mode: CommitOptions['mode'];
  readonly #known: ReadonlySet<number>;
  readonly #landed: Landed | undefined;
  readonly #rebinder: Rebinder;
  readonly #deletions: Deletions;
  readonly #key: readonly StoredField[];
  readonly #match: KeyMatch | undefined;

  constructor(context: WriterContext, rows: Rows, { mode, signal }: CommitOptions) {
    const { base, fields, fileVersion, key } = rows.target;
    this.#context = context;
    this.#rows = rows;
    this.#mode = mode;
    this.#known = idsOf(base?.fields ?? []);
    // A write that set out to create the dataset has no earlier version to be faithful to.
    const typed = allOf(base?.fields ?? []).filter((field) => !isUntyped(field));
    this.#landed = base && new Landed(context.table, base.version, typed);
    this.#rebinder = new Rebinder(fileSettingsOf(context, fileVersion));
    this.#deletions = new Deletions(context);
    this.#key = key.flatMap((name) => fields.filter((field) => field.name === name));
    if (mode === 'upsert' && rows.files.length > 0)
      this.#match = new KeyMatch(
        context.places,
        rows.files,
        this.#key,
        context.settings.memoryLimit / 2,
        signal,
      );
  }

  /** Does most of an upsert's matching, so that other commits need not wait for it. */
  async prepare(): Promise<void> {
    const { lastSeen } = this.#context.table;
    const { base } = this.#rows.target;
    if (this.#match && base && lastSeen?.hasFieldsOf(base))
      await ifFound(this.#match.replacedIn(lastSeen, this.#key));
    await this.#match?.superseded();
  }

  /** Forgets the last draft. */
  async reset(): Promise<void> {
    this.counts = { rowsWritten: 0, bytesWritten: 0, filesWritten: 0, rowsDeleted: 0 };
    this.unused = [];
    this.#deletions.beginDraft();
    await this.#rebinder.discard();
  }

  /** An append of no rows needs no version, unless it `isNeeded` or brings bases. */
  async draft(latest: Snapshot | undefined, isNeeded: boolean): Promise<Draft | undefined> {
    const bases = register(latest?.bases ?? [], this.#rows.newBases);
    const isAppend = latest !== undefined && this.#mode !== 'overwrite';
    if (isAppend && this.#rows.files.length === 0 && !isNeeded)
      return bases.length > latest.bases.length ? addBases(latest, bases) : undefined;
    const draft = await (isAppend ? this.#append(latest, bases) : this.#overwrite(latest, bases));
    return { ...draft, changes: { ...draft.changes, bases } };
  }

  /** Removes what the drafts wrote, but for the last one's if that `hasLanded` or may have. */
  async settle(hasLanded: boolean): Promise<void> {
    this.#match?.close();
    if (hasLanded) this.#rebinder.keep();
    await Promise.all([this.#rebinder.discard(), this.#deletions.settle(hasLanded)]);
  }

  async #overwrite(latest: Snapshot | undefined, bases: Bases): Promise<Draft> {
    const { fields: written, metadata, fileVersion, base } = this.#rows.target;
    if (base) throw conflict(this.#context.table, 'was removed');
    const fields = merge([], written, { known: this.#known, nextId: fieldIdsAfter(latest, true) });
    return overwrite(latest, await this.#fragments(latest, fields, bases), {
      fields,
      metadata,
      fileVersion,
      bases,
    });
  }

  async #append(latest: Snapshot, bases: Bases): Promise<Draft> {
    const { table } = this.#context;
    const { target, isAssumed } = this.#rows;
    if (!isAssumed) await this.#landed?.check(latest);
    else if (!target.base || !latest.hasFieldsOf(target.base)) throw conflict(table, 'changed its schema');
    if (latest.fileVersion !== target.fileVersion)
      throw conflict(table, `got the file version ${latest.fileVersion}`);

    const fields = merge(latest.fields, target.fields, {
      known: this.#known,
      nextId: fieldIdsAfter(latest, false),
    });
    const replaced = await this.#replace(latest, fields);
    const [before, after] = [allOf(latest.fields), allOf(fields)];
    const typeAfter = new Map(after.map(({ id, logicalType }) => [id, logicalType]));
    const isRetyped = before.some(
      (field) => isUntyped(field) && typeAfter.get(field.id) !== field.logicalType,
    );
    if (!isRetyped && before.length === after.length) {
      const added = await this.#fragments(latest, fields, bases);
      return this.#match || this.#rows.replaced ? update(latest, replaced, added) : append(latest, added);
    }

    checkFeatures(latest, table.store.uri, 'change');
    const mayLoseColumns = before.some(
      ({ logicalType, children }) =>
        logicalType === 'map' || (logicalType === 'struct' && children.length === 0),
    );
    const revisions = new Map(replaced);
    let onlyAddsFields = !isRetyped;
    const schemas = { before: latest.fields, after: fields, known: idsOf(latest.fields), scope: latest };
    for (const fragment of isRetyped || mayLoseColumns ? latest.fragments : []) {
      const current = revisions.has(fragment) ? revisions.get(fragment) : fragment;
      const rebound = current && (await this.#rebinder.rebind(current, schemas));
      if (rebound === current) continue;
      revisions.set(fragment, rebound);
      onlyAddsFields = false;
    }
    const existing = revised(latest, revisions);
    return appendAndGrow(latest, await this.#fragments(latest, fields, bases), {
      fields,
      existing,
      onlyAddsFields,
    });
  }

  /** Deletes the rows that are replaced. `fields` are the dataset's afterwards. */
  async #replace(latest: Snapshot, fields: readonly StoredField[]): Promise<Revisions> {
    const replaced = await (this.#match
      ? this.#matched(this.#match, latest, fields)
      : this.#rows.replaced?.(latest, this.#deletions));
    if (!replaced) return new Map();
    const { revisions, rows } = await this.#deletions.add(latest, replaced);
    this.counts.rowsDeleted = rows;
    return revisions;
  }

  #matched(match: KeyMatch, latest: Snapshot, fields: readonly StoredField[]): ReturnType<RowsIn> {
    const { table } = this.#context;
    const written = this.#rows.target.fields;
    const counterparts = matchAll(written, fields, undefined, this.#known);
    const lacking = fields.find((field) => !counterparts.includes(field));
    if (lacking) throw conflict(table, `got the column ${show(lacking.name)}, which these rows lack,`);
    const key = this.#key.flatMap((field) => counterparts[written.indexOf(field)] ?? []);
    if (key.length < this.#key.length) throw conflict(table, 'lost a column of the key');
    return match.replacedIn(latest, key);
  }

  async #fragments(
    latest: Snapshot | undefined,
    after: readonly StoredField[],
    bases: Bases,
  ): Promise<NewFragment[]> {
    const { table } = this.#context;
    const superseded = await this.#match?.superseded();
    const fragments: NewFragment[] = [];
    for (const [index, file] of this.#rows.files.entries()) {
      const deleted = superseded?.[index];
      if (deleted?.size === file.rows) {
        this.unused.push(file);
        continue;
      }
      const schemas = {
        before: file.fields,
        after,
        known: this.#known,
        scope: { label: table.store.uri, bases },
      };
      let fragment: Fragment.$Properties = await this.#rebinder.rebind(fragmentOf(file, bases), schemas);
      if (!fragment.files?.length) throw conflict(table, 'lost all the columns that these rows have');
      if (fragment.files[0]!.path !== file.entry.path) this.unused.push(file);
      if (deleted?.size) {
        const id = (latest?.nextFragmentId ?? 0) + fragments.length;
        fragment = await this.#deletions.set(fragment, id, deleted, latest?.version ?? 0);
      }
      fragments.push(fragment);
      this.counts.rowsWritten += file.rows - (deleted?.size ?? 0);
      this.counts.bytesWritten += file.entry.size;
      this.counts.filesWritten++;
    }
    return fragments;
  }
}

function idsOf(fields: readonly StoredField[]): Set<number> {
  return new Set(allOf(fields).map(({ id }) => id));
}
