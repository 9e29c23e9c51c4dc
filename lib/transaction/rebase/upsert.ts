// Merges the files of an upsert into whichever version it lands on. A plan is kept from one attempt to the next, for
// as long as the same stored rows have the upsert's keys.
import { inParallel } from '../../async/semaphore.js';
import { together } from '../../async/together.js';
import type { RowSet } from '../../binding/addon.js';
import { addon } from '../../binding/load.js';
import { type FileLimits, type FragmentWriter, fragmentOf } from '../../fragments/fragment-writer.js';
import type { KeyMatcher } from '../../fragments/key-match.js';
import { withColumnsReplaced } from '../../fragments/replace-columns.js';
import type { MergeRules } from '../../ingest/merge-options.js';
import { type StoredField, allFieldsOf, encodeFields, fieldIdsOf } from '../../table/fields.js';
import type { BasePath, Fragment } from '../../table/generated/messages.js';
import { type Snapshot, dataFilesKeyOf } from '../../table/snapshot.js';
import type { FragmentChanges, FragmentUpdate } from '../manifest-update.js';
import type { CommitStats } from '../outcome.js';
import { hasStableRowIds } from '../row-lineage.js';
import type { RebaseTools } from './rebaser.js';
import {
  type Match,
  type Settled,
  type UpsertInputs,
  type UpsertPlan,
  mustCopy,
  planUpsert,
  settle,
} from './upsert-plan.js';
import { type SourceFile, UpsertSource } from './upsert-source.js';

/** The fragments that a write changes and adds. */
export interface RowChanges {
  readonly changed: FragmentChanges;
  readonly added: FragmentUpdate[];
  readonly stats: Partial<CommitStats>;
}

/** The version that an upsert is to make. */
export interface UpsertTarget {
  readonly latest: Snapshot | undefined;
  readonly bases: readonly BasePath.$Properties[];
  readonly fields: readonly StoredField[];
  readonly fileVersion: string;
  readonly key: readonly StoredField[];
  readonly orderBy: StoredField | undefined;
  readonly files: readonly SourceFile[];
  readonly newWriter: (limits?: FileLimits) => FragmentWriter;
}

/** A match, with the rows that the search for the keys found in its fragment, deleted ones included. */
type FoundMatch = Match & { readonly found: RowSet };

export class Upsert {
  readonly #rules: MergeRules;
  readonly #keys: KeyMatcher;
  readonly #tools: RebaseTools;
  #last: { schema: Uint8Array; matches: readonly Match[]; plan: UpsertPlan } | undefined;

  constructor(rules: MergeRules, keys: KeyMatcher, tools: RebaseTools) {
    this.#rules = rules;
    this.#keys = keys;
    this.#tools = tools;
  }

  async changesFor(target: UpsertTarget): Promise<RowChanges> {
    const { latest, bases, fields, key, files } = target;
    const { deletions, context, signal } = this.#tools;
    const basePaths = { label: latest?.label ?? context.table.store.uri, bases };
    const access = { resolver: context.resolver, basePaths, signal };
    const source = new UpsertSource(files, fields, access);
    const schema = encodeFields(fields);
    const last = this.#last && Buffer.compare(schema, this.#last.schema) === 0 ? this.#last : undefined;
    const settling = (): Promise<Settled> => settle(this.#rules, source, fields);
    // Without an earlier plan a new one is certain, so its first step runs beside the search.
    const firstStep = last ? undefined : settling();
    const deleteAhead = async (fragment: Fragment.$Properties, rows: RowSet): Promise<void> => {
      const known = await firstStep;
      if (known && this.#isPlain(known)) await deletions.writeAhead(latest!, fragment, rows);
    };
    const [byFragment, settled] = await together(
      latest && this.#keys.matchesIn(latest, key, deleteAhead),
      firstStep,
    );
    const live = await inParallel(
      [...(byFragment ?? [])],
      deletions.concurrency,
      async ([fragment, rows]) => ({
        fragment,
        rows: rows.minus(await deletions.read(latest!, fragment)),
        found: rows,
      }),
    );
    const matches = live.filter(({ rows }) => rows.size > 0);
    const plan =
      last && areSame(matches, last.matches)
        ? last.plan
        : await this.#plan(target, { source, access, matches }, settled ?? (await settling()));
    this.#last = { schema, matches, plan };
    const { deleted, rewritten, added: adding, counts } = plan;

    const leaving = new Map([...deleted].map(([index, rows]) => [matches[index]!.fragment, rows]));
    const { changed: removals, rowsDeleted } = latest
      ? await deletions.changesFor(latest, leaving)
      : { changed: [], rowsDeleted: 0 };
    const changed = new Map<Fragment, FragmentUpdate | undefined>(removals);
    for (const [index, { file, columns, rows }] of rewritten) {
      const { fragment } = matches[index]!;
      const replaced = withColumnsReplaced(fragment, fragmentOf(file, bases).files![0]!, columns, fields);
      changed.set(fragment, { ...changed.get(fragment), ...replaced, updatedRows: rows });
    }
    const fragments = new Map(matches.map(({ fragment }, index) => [index, fragment]));
    const added = [];
    for (const { file, source, deleted: dropped, origins } of adding) {
      added.push({
        fragment: source === undefined ? fragmentOf(file, bases) : await files[source]!.fragmentFor(fields),
        deleted: dropped?.size ? dropped : undefined,
        origins: origins && { fragments, addresses: () => origins, isUpdate: true },
      });
    }
    const written = [...adding, ...rewritten.values()];
    const stats = {
      ...counts,
      rowsWritten: counts.rowsInserted + counts.rowsUpdated,
      rowsDeleted: [...rewritten.values()].reduce((sum, { rows }) => sum + rows.size, rowsDeleted),
      bytesWritten: written.reduce((sum, { file }) => sum + file.entry.fileSizeBytes, 0),
      filesWritten: written.length,
    };
    return { changed, added, stats };
  }

  async #plan(
    { latest, fields, fileVersion, key, orderBy, newWriter }: UpsertTarget,
    { source, access, matches }: Pick<UpsertInputs, 'source' | 'access'> & { matches: readonly FoundMatch[] },
    settled: Settled,
  ): Promise<UpsertPlan> {
    const { settings } = this.#tools.context;
    // A commit that changes the schema is a Merge, under which other clients' index builds miss a replaced column.
    const existing = fieldIdsOf(latest?.fields ?? []);
    const isSameSchema = latest?.hasFieldsOf({ fields }) === true;
    const inputs: UpsertInputs = {
      rules: this.#rules,
      source,
      matches,
      fields,
      key,
      orderBy,
      mayRewrite: (column) => isSameSchema || allFieldsOf([column]).every(({ id }) => !existing.has(id)),
      fileVersion,
      tracksOrigins: hasStableRowIds(latest) && matches.length > 0,
      // The merge gets a third, because data files are read and written while it holds its rows.
      memoryLimit: Math.floor(settings.memoryLimit / 3),
      access,
      newWriter,
    };
    return (await this.#plainPlan(inputs, settled, matches)) ?? planUpsert(inputs, settled);
  }

  /** Whether the upsert simply replaces every stored row that has one of its keys. */
  #isPlain({ onMatch, columns }: Settled): boolean {
    const { orderBy, deleteWhen } = this.#rules;
    return onMatch === 'replace' && columns.length === 0 && orderBy === undefined && !deleteWhen;
  }

  /** The plan of an upsert that simply replaces, for which the keys in memory tell all. Else `undefined`. */
  async #plainPlan(
    inputs: UpsertInputs,
    settled: Settled,
    matches: readonly FoundMatch[],
  ): Promise<UpsertPlan | undefined> {
    const keys =
      this.#isPlain(settled) && !inputs.tracksOrigins && !mustCopy(inputs) && (await this.#keys.keys());
    if (!keys) return undefined;
    const all = inputs.source.files.map(({ file }, source) => ({
      file,
      source,
      deleted: keys.supersededIn(source),
    }));
    const rowsSkipped = all.reduce((sum, { deleted }) => sum + deleted.size, 0);
    const rowsUpdated = addon().countKeys(
      matches.map(({ found }) => found),
      matches.map(({ rows }) => rows),
    );
    const rowsInserted = all.reduce((sum, { file }) => sum + file.rows, 0) - rowsSkipped - rowsUpdated;
    return {
      deleted: new Map(matches.map(({ rows }, index) => [index, rows])),
      rewritten: new Map(),
      added: all.filter(({ file, deleted }) => deleted.size < file.rows),
      counts: { rowsInserted, rowsUpdated, rowsSkipped },
    };
  }
}

/** Whether two lists name the same rows of the same data files. */
function areSame(some: readonly Match[], others: readonly Match[]): boolean {
  const isSame = ({ fragment, rows }: Match, index: number): boolean => {
    const other = others[index]!;
    return (
      dataFilesKeyOf(fragment) === dataFilesKeyOf(other.fragment) &&
      rows.size === other.rows.size &&
      rows.minus(other.rows).size === 0
    );
  };
  return some.length === others.length && some.every(isSame);
}
