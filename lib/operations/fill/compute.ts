// Computes a fill's values for some rows, in the calling thread or in a worker, and hands them on in files.
import type { DecodeOptions } from '../../columns/decode.js';
import { rowSetOf } from '../../fragments/deletions.js';
import type { FragmentWriter, WrittenFile } from '../../fragments/fragment-writer.js';
import { ONE_FILE } from '../../fragments/replace-columns.js';
import type { StorageOptions } from '../../storage/options.js';
import type { FileVersion } from '../../table/features.js';
import type { StoredField } from '../../table/fields.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { TargetBases } from '../../table/target-bases.js';
import type { WriterContext } from '../../transaction/context.js';
import type { FilledRows } from '../../transaction/operation.js';
import { Transaction } from '../../transaction/transaction.js';
import { type Row, type Selected, inputBatches, mapAhead } from './batches.js';
import type { FillFunction } from './options.js';
import { ValueWriter } from './value-writer.js';

/** What is the same for all rows of one pass over a version. */
export interface FillPlan extends DecodeOptions {
  readonly snapshot: Snapshot;
  readonly inputs: readonly StoredField[];
  readonly outputs: readonly StoredField[];
  readonly target: TargetBases;
  /** The id that the names of all the call's files of values contain. */
  readonly writeId: string;
  readonly batchSize: number;
  readonly concurrency: number;
}

export interface Computation {
  readonly run: FillFunction;
  readonly storage: StorageOptions;
  readonly signal: AbortSignal | undefined;
  readonly selection: readonly Selected[];
  /** The number by which errors know the first selected row. */
  readonly firstRow: number;
  /** Whether the values so far should be handed on now. */
  readonly isDue: () => boolean;
  /** Takes the values in one file, and with them the duty to remove it. */
  readonly onValues: (values: FilledRows[]) => Promise<void>;
  /** Called with the number of rows that have been computed. */
  readonly onRows: (rows: number) => Promise<void>;
}

/** The share of the memory limit that the inputs of the calls under way may take. */
const INPUT_SHARE = 1 / 4;

export async function compute(
  context: WriterContext,
  plan: FillPlan,
  computation: Computation,
): Promise<void> {
  const { snapshot, inputs, outputs, target, writeId, batchSize, concurrency } = plan;
  const { run, storage, selection, firstRow, isDue, onValues, onRows } = computation;
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, ...(computation.signal ? [computation.signal] : [])]);
  const settings = { ...context.settings, fileVersion: snapshot.fileVersion as FileVersion };
  let owner: Transaction | undefined;
  const newFile = (): FragmentWriter =>
    (owner = new Transaction(context, snapshot, writeId)).files.newWriter(
      snapshot.fileVersion,
      target,
      ONE_FILE,
    );
  const writer = new ValueWriter(outputs, settings, firstRow, newFile, signal);

  const groups = groupsOf(selection, batchSize);
  async function* batches(): AsyncGenerator<{ rows: Row[]; group: RowCursor }> {
    const limits = { ...plan, maxBytes: (settings.memoryLimit * INPUT_SHARE) / concurrency };
    for (const members of groups) {
      const group = new RowCursor(members);
      const scan = { resolver: context.resolver, basePaths: snapshot, fields: inputs, signal };
      for await (const rows of inputBatches(scan, members, limits)) yield { rows, group };
    }
  }
  let interrupt = (_reason: unknown): void => {};
  signal.addEventListener('abort', () => interrupt(signal.reason));
  const results = mapAhead(batches(), concurrency, async ({ rows, group }) => {
    // The function may change the array that it is given.
    const count = rows.length;
    return { count, rows, group, result: await run(rows, { storage, signal }) };
  });

  try {
    for (let [computed, held] = [0, 0]; ;) {
      signal.throwIfAborted();
      // A call that ignores the signal must not hold up an abort.
      const next = await new Promise<Awaited<ReturnType<typeof results.next>>>((resolve, reject) => {
        interrupt = reject;
        results.next().then(resolve, reject);
      });
      if (next.done) return;
      const { count, rows, group, result } = next.value;
      await writer.add(result, count, rows);
      held += count;
      await onRows((computed += count));
      if (held < group.remaining && !isDue()) continue;
      const values = group.take(await writer.finishFile());
      owner!.files.handOver();
      [owner, held] = [undefined, 0];
      await onValues(values);
    }
  } catch (error) {
    stop.abort(error);
    await owner?.abort();
    throw error;
  } finally {
    stop.abort();
    results.return(undefined).catch(() => {});
  }
}

/** Small fragments share batches, until they have this many batches' worth of rows together. */
const BATCHES_PER_GROUP = 16;

/** Groups fragments that share batches and files. A large one is alone, so that its file can be committed as it is. */
function groupsOf(selection: readonly Selected[], batchSize: number): Selected[][] {
  const groups: Selected[][] = [];
  let rows = Infinity;
  for (const selected of selection) {
    const isLarge = selected.rows.size >= batchSize;
    if (isLarge || rows >= BATCHES_PER_GROUP * batchSize) {
      groups.push([]);
      rows = 0;
    }
    groups.at(-1)!.push(selected);
    rows += isLarge ? Infinity : selected.rows.size;
  }
  return groups;
}

/** Tells which rows of a group each of its files has the values for. */
class RowCursor {
  /** The rows that no file has had yet. */
  remaining: number;
  readonly #members: readonly Selected[];
  #next = 0;
  #offsets: Uint32Array = new Uint32Array();

  constructor(members: readonly Selected[]) {
    this.#members = members;
    this.remaining = members.reduce((sum, { rows }) => sum + rows.size, 0);
  }

  take(file: WrittenFile): FilledRows[] {
    const taken = [];
    for (let firstRow = 0, count; firstRow < file.rows; firstRow += count) {
      if (this.#offsets.length === 0) this.#offsets = this.#members[this.#next++]!.rows.toArray();
      count = Math.min(this.#offsets.length, file.rows - firstRow);
      taken.push({
        fragment: this.#members[this.#next - 1]!.fragment,
        rows: rowSetOf(this.#offsets.subarray(0, count)),
        file,
        firstRow,
      });
      this.#offsets = this.#offsets.subarray(count);
    }
    this.remaining -= file.rows;
    return taken;
  }
}
