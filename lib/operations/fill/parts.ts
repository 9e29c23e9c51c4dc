// Runs a fill's module on an executor: the coordinator's side, the worker's side, and the JSON between them.
import { performance } from 'node:perf_hooks';
import type { RowSet } from '../../binding/addon.js';
import { addon, native } from '../../binding/load.js';
import type { DecodeOptions } from '../../columns/decode.js';
import { rowSetOf } from '../../fragments/deletions.js';
import type { WrittenFile } from '../../fragments/fragment-writer.js';
import { parseJson } from '../../json.js';
import type { Executor } from '../../parts/executor.js';
import type { PartEvent } from '../../parts/wire.js';
import type { StorageOptions } from '../../storage/options.js';
import type { Base } from '../../table/bases.js';
import type { StoredField } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { type TargetBases, rotated } from '../../table/target-bases.js';
import type { WriterContext } from '../../transaction/context.js';
import { type WorkerAccess, storageForWorkers, workerAccess } from '../workers.js';
import type { Selected } from './batches.js';
import { type Computation, type FillPlan, compute } from './compute.js';
import type { FillFunction } from './options.js';

/** What a worker needs to compute a part. */
export interface FillTask extends WorkerAccess, DecodeOptions, Pick<FillPlan, 'batchSize' | 'concurrency'> {
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  /** How long a worker keeps values before it hands them on. Null stands for no limit. */
  readonly holdMs: number | null;
  readonly tellsProgress: boolean;
}

/** A fragment's index in its version, and a Roaring bitmap of rows in base64. */
type WireRows = readonly [number, string];

interface FillPart {
  readonly firstRow: number;
  readonly selection: readonly WireRows[];
}

interface WireValues {
  readonly file: Pick<WrittenFile, 'entry' | 'rows' | 'blobs'> & { readonly base?: Base };
  readonly selection: readonly WireRows[];
}

const PARTS_PER_THREAD = 4;
/** The number of parts for a cluster, whose size is not known. */
const CLUSTER_PARTS = 256;
const PROGRESS_INTERVAL_MS = 250;

export async function computeOn(
  executor: Executor,
  context: WriterContext,
  plan: FillPlan,
  {
    job,
    holdMs,
    tellsProgress,
  }: { readonly job: string; readonly holdMs: number; readonly tellsProgress: boolean },
  { selection, firstRow, signal, onValues, onRows }: Omit<Computation, 'run' | 'storage' | 'isDue'>,
): Promise<void> {
  const { snapshot, outputs, batchSize, concurrency, int64, timestamps } = plan;
  const fill: FillTask = {
    ...workerAccess(context, executor, plan.target, plan.writeId),
    version: snapshot.version,
    inputs: plan.inputs.map(({ name }) => name),
    outputs: outputs.map(({ name }) => name),
    batchSize,
    concurrency,
    int64,
    timestamps,
    holdMs: Number.isFinite(holdMs) ? holdMs : null,
    tellsProgress,
  };
  const wire = wireOf(snapshot);
  let next = firstRow;
  const parts = cut(
    selection,
    executor.threads ? PARTS_PER_THREAD * executor.threads : CLUSTER_PARTS,
    batchSize,
  ).map((members) => {
    const part: FillPart = { firstRow: next, selection: members.map(wire.encode) };
    next += members.reduce((sum, { rows }) => sum + rows.size, 0);
    return JSON.stringify(part);
  });
  const reported = parts.map(() => 0);
  let computed = 0;
  const advance = (index: number, rows: number): Promise<void> => {
    computed += Math.max(0, rows - reported[index]!);
    reported[index] = Math.max(rows, reported[index]!);
    return onRows(computed);
  };
  await executor.run({
    task: { id: context.table.environment.uuid(), job, setup: executor.setup, fill },
    parts,
    storage: storageForWorkers(context, executor, 'writer.fillColumns'),
    signal: signal ?? new AbortController().signal,
    async onEvent(index, event) {
      if (event.kind === 'progress') return advance(index, event.rows);
      if (event.kind !== 'values') return;
      const {
        file: { entry, rows, blobs, base },
        selection: filled,
      } = parseJson(event.values) as WireValues;
      const file = { entry, rows, blobs, fields: outputs, dataDir: context.resolver.dataDirOf(base) };
      let end = 0;
      await onValues(
        filled
          .map(wire.decode)
          .map((one) => ({ ...one, file, firstRow: (end += one.rows.size) - one.rows.size })),
      );
    },
    onResult: (index, value) => advance(index, Number(value)),
  });
}

/** Computes one part in a worker. Gives the number of its rows. */
export async function computePart(
  task: FillTask,
  opened: { readonly context: WriterContext; readonly snapshot: Snapshot; readonly target: TargetBases },
  { index, part }: { readonly index: number; readonly part: string },
  link: {
    readonly run: FillFunction;
    readonly storage: StorageOptions;
    readonly signal: AbortSignal;
    readonly sendEvent: (event: PartEvent) => Promise<void>;
  },
): Promise<number> {
  const { context, snapshot, target } = opened;
  const named = (names: readonly string[]): StoredField[] =>
    names.map((name) => snapshot.fields.find((field) => field.name === name)!);
  const plan = {
    ...task,
    snapshot,
    inputs: named(task.inputs),
    outputs: named(task.outputs),
    target: rotated(target, index),
  };
  const [wire, { firstRow, selection }] = [wireOf(snapshot), parseJson(part) as FillPart];
  let [handedOn, reported, computed] = [performance.now(), performance.now(), 0];
  await compute(context, plan, {
    ...link,
    firstRow,
    selection: selection.map(wire.decode),
    isDue: () => performance.now() - handedOn >= (task.holdMs ?? Infinity),
    async onValues(values) {
      const { entry, rows, blobs, dataDir } = values[0]!.file;
      const sent: WireValues = {
        file: { entry, rows, blobs, base: dataDir.base },
        selection: values.map(wire.encode),
      };
      await link.sendEvent({ kind: 'values', values: JSON.stringify(sent) });
      handedOn = performance.now();
    },
    async onRows(rows) {
      computed = rows;
      if (!task.tellsProgress || performance.now() - reported < PROGRESS_INTERVAL_MS) return;
      reported = performance.now();
      await link.sendEvent({ kind: 'progress', rows, bytes: 0 });
    },
  });
  return computed;
}

/** Cuts a selection into about `count` parts. A fragment is cut only if it is much larger than a part. */
function cut(selection: readonly Selected[], count: number, batchSize: number): Selected[][] {
  const total = selection.reduce((sum, { rows }) => sum + rows.size, 0);
  const size = Math.ceil(total / count / batchSize) * batchSize;
  const parts: Selected[][] = [];
  let rowsInLast = Infinity;
  for (const { fragment, rows } of selection) {
    const offsets = rows.size < 2 * size ? undefined : rows.toArray();
    for (let start = 0; start < rows.size; start += offsets ? size : Infinity) {
      const some = offsets ? rowSetOf(offsets.subarray(start, start + size)) : rows;
      if (rowsInLast + some.size > size) {
        parts.push([]);
        rowsInLast = 0;
      }
      parts.at(-1)!.push({ fragment, rows: some });
      rowsInLast += some.size;
    }
  }
  return parts;
}

function wireOf({ fragments, label }: Snapshot): {
  encode: (selected: Selected) => WireRows;
  decode: (wire: WireRows) => Selected;
} {
  const indexes = new Map(fragments.map((fragment, index) => [fragment, index]));
  const rowsOf = (fragment: Fragment, text: string): RowSet =>
    native(() =>
      addon().RowSet.decode(
        { label, bytes: Buffer.from(text, 'base64'), isArrow: false, rows: 0 },
        toNumber(fragment.physicalRows),
      ),
    );
  return {
    encode: ({ fragment, rows }) => [indexes.get(fragment)!, rows.encode().toString('base64')],
    decode: ([index, text]) => ({ fragment: fragments[index]!, rows: rowsOf(fragments[index]!, text) }),
  };
}
