// Puts computed values into the rows that they were computed for, wherever those are in the latest version.
import { isDeepStrictEqual } from 'node:util';
import { isYieldDue, yieldToEventLoop } from '../../async/yielding.js';
import type { Batch, RowSet } from '../../binding/addon.js';
import { decodeRows } from '../../columns/decode.js';
import { showPath } from '../../errors.js';
import { rowSetOf, withAllRows } from '../../fragments/deletions.js';
import { type RowSearch, findRows, searchFor } from '../../fragments/find.js';
import { type WrittenFile, countsOf, fragmentOf } from '../../fragments/fragment-writer.js';
import {
  ONE_FILE,
  columnFilesKeyOf,
  withColumnsReplaced,
  withOnlyRows,
  writeAll,
} from '../../fragments/replace-columns.js';
import { scanFragments } from '../../fragments/scan.js';
import { spliced } from '../../fragments/splice.js';
import { ifFound } from '../../storage/object-store.js';
import { type StoredField, columnsOf, encodeFields } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { conflict } from '../conflicts.js';
import type { FragmentUpdate } from '../manifest-update.js';
import type { Fill, FilledRows } from '../operation.js';
import type { FoundRows } from '../row-moves.js';
import { rowFinder } from './delete.js';
import type { RebaseTools, Rebased, Rebaser } from './rebaser.js';

/** Some of the rows of `from`, where they are now. */
interface Placement extends FoundRows {
  readonly from: FilledRows;
}

/** A fragment's new file for the filled columns, and the rows that have new values in it. */
interface FilledFile {
  readonly file: WrittenFile;
  readonly rows: RowSet;
}

/** The rows that are decoded without yielding, when inputs are compared. */
const COMPARED_ROWS = 256;

export class FillRebaser implements Rebaser {
  readonly isEmpty: boolean;
  readonly #fill: Fill;
  readonly #tools: RebaseTools;
  /** What earlier attempts wrote, by a fragment's id and its files for the columns that matter. */
  readonly #written = new Map<string, FilledFile | undefined>();

  constructor(fill: Fill, tools: RebaseTools) {
    this.isEmpty = fill.values.length === 0;
    this.#fill = fill;
    this.#tools = tools;
  }

  async prepare(): Promise<void> {
    if (!this.isEmpty)
      await ifFound(this.rebase(await this.#tools.context.table.existing(this.#tools.signal)));
  }

  async rebase(latest: Snapshot | undefined): Promise<Rebased> {
    if (this.isEmpty || !latest) return {};
    const { snapshot, inputs, outputs, where, values, target } = this.#fill;
    const { context, deletions } = this.#tools;
    if (this.#fill.required) await rowFinder(this.#fill.required, this.#tools)(latest);
    const tested = where === undefined ? undefined : searchFor(snapshot, where);
    const used = [...inputs, ...outputs, ...(tested?.fields ?? [])];
    const altered = alteredAmong(used, latest);
    if (altered) throw conflict(context.table, `had column ${showPath([altered.name])} changed or dropped`);

    const changed = new Map<Fragment, FragmentUpdate>();
    const files = [];
    let rowsUpdated = 0;
    for (const [fragment, placements] of await this.#placementsIn(latest)) {
      const key = `${toNumber(fragment.id)} ${columnFilesKeyOf(fragment, used)}`;
      if (!this.#written.has(key))
        this.#written.set(key, await this.#write(latest, fragment, placements, tested));
      const written = this.#written.get(key);
      const updatedRows = written?.rows.minus(await deletions.read(latest, fragment));
      if (!written || !updatedRows?.size) continue;
      const entry = fragmentOf(written.file, latest.bases).files![0]!;
      changed.set(fragment, { ...withColumnsReplaced(fragment, entry, outputs, latest.fields), updatedRows });
      files.push(written.file);
      rowsUpdated += updatedRows.size;
    }
    const rowsSkipped = values.reduce((sum, { rows }) => sum + rows.size, -rowsUpdated);
    const stats = { ...countsOf(files), rowsWritten: rowsUpdated, rowsUpdated, rowsSkipped };
    const ownerMarks = target.mark ? [target.mark] : [];
    return changed.size > 0 ? { update: { recordedAs: 'update', changed, ownerMarks }, stats } : { stats };
  }

  async #placementsIn(latest: Snapshot): Promise<Map<Fragment, Placement[]>> {
    const find = this.#fill.moves.finderFor(latest, this.#tools.deletions);
    const placements = new Map<Fragment, Placement[]>();
    for (const from of this.#fill.values) {
      for (const found of await find(from.fragment, from.rows.toArray())) {
        if (!placements.has(found.fragment)) placements.set(found.fragment, []);
        placements.get(found.fragment)!.push({ ...found, from });
      }
    }
    return placements;
  }

  /** Gives the fragment's file, or `undefined` if none of its rows takes a value. */
  async #write(
    latest: Snapshot,
    fragment: Fragment,
    all: readonly Placement[],
    tested: Pick<RowSearch, 'fields' | 'filter'> | undefined,
  ): Promise<FilledFile | undefined> {
    const { outputs, target, moves } = this.#fill;
    const { context, files, signal } = this.#tools;
    const access = { resolver: context.resolver, basePaths: latest, signal };
    const [wanted] = tested ? await findRows({ ...access, ...tested, fragments: [fragment] }) : [];
    const placements: Placement[] = [];
    for (const placement of all.toSorted((a, b) => a.offsets[0]! - b.offsets[0]!)) {
      const [same] = await moves.unlessCleanedUp(this.#withSameInputs(latest, placement));
      const valid = same && (wanted ? within(same, wanted) : same);
      if (valid?.offsets.length) placements.push({ ...valid, from: placement.from });
    }
    const offsets = new Uint32Array(placements.reduce((count, one) => count + one.offsets.length, 0));
    let end = 0;
    for (const one of placements) offsets.set(one.offsets, (end += one.offsets.length) - one.offsets.length);
    if (offsets.length === 0) return undefined;
    const [rows, { file }] = [rowSetOf(offsets), placements[0]!.from];
    const isWhole =
      placements.length === 1 &&
      offsets.length === file.rows &&
      file.rows === toNumber(fragment.physicalRows);
    if (isWhole) return { file, rows };

    const read = (one: Fragment.$Properties): AsyncGenerator<Batch> =>
      scanFragments({
        ...access,
        fragments: [one],
        fields: outputs,
        outputs: outputs.length,
        asStored: true,
      });
    async function* values(): AsyncGenerator<Batch> {
      for (const { from, indexes } of placements)
        yield* read(
          withOnlyRows(
            fragmentOf(from.file, latest.bases),
            rowSetOf(indexes.map((index) => from.firstRow + index)),
          ),
        );
    }
    const writer = files.newWriter(latest.fileVersion, target, ONE_FILE);
    await writeAll(writer, spliced(read(withAllRows(fragment)), values(), offsets), outputs);
    return { file: (await writer.finish())[0]!, rows };
  }

  /** Narrows a placement to the rows whose inputs are still those that were read. */
  async #withSameInputs(latest: Snapshot, placement: Placement): Promise<FoundRows[]> {
    const { snapshot, inputs } = this.#fill;
    const { from, fragment, offsets, indexes } = placement;
    if (columnFilesKeyOf(from.fragment, inputs) === columnFilesKeyOf(fragment, inputs)) return [placement];
    const all = from.rows.toArray();
    const before = this.#inputsOf(
      snapshot,
      withOnlyRows(from.fragment, rowSetOf(indexes.map((index) => all[index]!))),
    );
    const areSame: boolean[] = [];
    try {
      for await (const row of this.#inputsOf(latest, withOnlyRows(fragment, rowSetOf(offsets))))
        areSame.push(isDeepStrictEqual(row, (await before.next()).value));
    } finally {
      await before.return(undefined);
    }
    return [filtered(placement, (_, at) => areSame[at]!)];
  }

  async *#inputsOf(basePaths: Snapshot, fragment: Fragment.$Properties): AsyncGenerator<unknown> {
    const { context, signal } = this.#tools;
    const { inputs: fields } = this.#fill;
    const columns = columnsOf(fields);
    for await (const batch of scanFragments({
      resolver: context.resolver,
      basePaths,
      fragments: [fragment],
      fields,
      outputs: fields.length,
      signal,
    })) {
      for (let start = 0; start < batch.rows; start += COMPARED_ROWS) {
        if (isYieldDue()) await yieldToEventLoop();
        yield* decodeRows(batch.export(start, Math.min(COMPARED_ROWS, batch.rows - start)), columns, {});
      }
    }
  }
}

/** The first of `columns` that `latest` lacks, or has with another name, type or nullability. */
export function alteredAmong(columns: readonly StoredField[], latest: Snapshot): StoredField | undefined {
  const now = new Map(latest.fields.map((field) => [field.id, field]));
  return columns.find(
    (field) =>
      !now.has(field.id) || Buffer.compare(encodeFields([field]), encodeFields([now.get(field.id)!])) !== 0,
  );
}

function filtered(
  { fragment, offsets, indexes }: FoundRows,
  keeps: (value: number, at: number) => boolean,
): FoundRows {
  return { fragment, offsets: offsets.filter(keeps), indexes: indexes.filter(keeps) };
}

function within(found: FoundRows, wanted: RowSet): FoundRows {
  const unwanted = new Set(rowSetOf(found.offsets).minus(wanted).toArray());
  return unwanted.size === 0 ? found : filtered(found, (_, at) => !unwanted.has(found.offsets[at]!));
}
