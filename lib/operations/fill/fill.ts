// Adds columns, and computes their values in passes over the dataset.
import { inParallel } from '../../async/semaphore.js';
import { LanceError, invalidArgument, show, showPath } from '../../errors.js';
import { readDeletedRows, rowRange } from '../../fragments/deletions.js';
import { compileFilter } from '../../fragments/filter.js';
import { findRows, searchFor } from '../../fragments/find.js';
import { checkTypes } from '../../ingest/options.js';
import { WriteProgress } from '../../ingest/write-progress.js';
import { checkOption, checkValue, suggest } from '../../options.js';
import { moduleUrl } from '../../parts/executor.js';
import { withExecutor } from '../../parts/thread-executor.js';
import { isSameType } from '../../schema/evolve.js';
import { type Predicate, and, isNull } from '../../schema/predicate.js';
import { type DataType, type Field, describeType } from '../../schema/types.js';
import { concurrencyOf } from '../../storage/capabilities.js';
import { type StoredField, columnsOf, primaryKeyOf } from '../../table/fields.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { resolveTargetBases } from '../../table/target-bases.js';
import { conflict } from '../../transaction/conflicts.js';
import type { WriterContext } from '../../transaction/context.js';
import type { Fill } from '../../transaction/operation.js';
import { checkPreconditions, isDuplicate } from '../../transaction/preconditions.js';
import { alteredAmong } from '../../transaction/rebase/fill.js';
import { RowMoves } from '../../transaction/row-moves.js';
import { Transaction, commitChange } from '../../transaction/transaction.js';
import { caller, method, option, phrase } from '../../wording.js';
import { someTypes } from '../columns.js';
import { withIndicesCurrent } from '../indices/update.js';
import { resultOf, writeResultOf } from '../result.js';
import type { Selected } from './batches.js';
import { FillCommits } from './commits.js';
import { type Computation, type FillPlan, compute } from './compute.js';
import { FILL_DEFAULTS, type FillOptions, type FillResult, fillRules } from './options.js';
import { computeOn } from './parts.js';

const CALLER = 'writer.fillColumns';

/** Rows that other writers change during a pass get another one, up to this many in all. */
const PASSES = 3;
/** The most passes while compactions and cleanups keep making rows impossible to follow. */
const MAX_PASSES = 10;

export async function fillColumns(
  context: WriterContext,
  types: Readonly<Record<string, DataType>>,
  given: Partial<FillOptions>,
): Promise<FillResult> {
  const { table } = context;
  const { run, executor, checkpoint, message, signal } = given;
  checkValue(phrase`${caller(CALLER)}columns`, types, {
    ...someTypes,
    accepts: (value) => someTypes.accepts(value) && Object.keys(value!).length > 0,
  });
  checkOption(CALLER, 'run', run, fillRules.run);
  if (typeof run === 'function' && executor)
    throw invalidArgument(phrase`${caller(CALLER)}a function cannot be sent to an ${option('executor')}.`, {
      remedy: phrase`make it the default export of a module, and give that as ${option('run')}`,
    });
  const [columns, job] = [
    checkTypes(types),
    typeof run === 'function' ? undefined : moduleUrl('The module to run', run),
  ];

  const before = await table.existing(signal);
  if (isDuplicate(table, before, checkpoint))
    return { ...resultOf(before.version, { duplicate: true }), rowsFilled: 0 };
  checkPreconditions(table, before, 'fill', given);
  const reads = checkColumns(before, columns, given);
  const target = await resolveTargetBases(context, before, given);
  const change = { add: columns, ifMissing: true };
  const isComplete = columns.every(({ name }) => before.fields.some((field) => field.name === name));
  const added = isComplete
    ? undefined
    : await commitChange(
        context,
        { kind: 'alterSchema', change },
        { expectedVersion: given.expectedVersion, message, signal },
      );
  const start = added ? await table.existing(signal) : before;
  checkColumns(start, columns, { ...given, reads });
  const named = (name: string): StoredField => {
    const field = start.fields.find((one) => one.name === name);
    if (!field) throw conflict(table, `lost column ${showPath([name])}`);
    return field;
  };
  const unfilled = given.recompute ? [] : columns.map(({ name }) => isNull([name]));
  const conditions = given.where === undefined ? unfilled : [...unfilled, given.where];
  const fill = {
    inputs: reads.map(named),
    outputs: columns.map(({ name }) => named(name)),
    where: conditions.length > 0 ? and(...conditions) : undefined,
    target,
  };

  const {
    batchSize = FILL_DEFAULTS.batchSize,
    concurrency = FILL_DEFAULTS.concurrency,
    commitEveryMs = FILL_DEFAULTS.commitEveryMs,
    int64,
    timestamps,
  } = given;
  const commits = new FillCommits(context, start, added ? writeResultOf(added) : resultOf(start.version), {
    message,
    signal,
    commitEveryMs,
  });
  // This transaction never commits. It owns the files of values until one of the fill's commits takes them.
  const { files } = new Transaction(context, start);
  files.includeWorkers(target);
  const settings = { ...fill, writeId: files.writeId, batchSize, concurrency, int64, timestamps };
  try {
    await withExecutor(executor, (workers) =>
      runPasses(context, start, fill, commits, given, (snapshot, computation) =>
        typeof run === 'function'
          ? compute(context, { ...settings, snapshot } satisfies FillPlan, {
              ...computation,
              run,
              storage: context.access?.options ?? {},
              isDue: () => commits.isDue,
            })
          : computeOn(
              workers,
              context,
              { ...settings, snapshot },
              { job: job!, holdMs: commitEveryMs / 2, tellsProgress: given.onProgress !== undefined },
              computation,
            ),
      ),
    );
  } finally {
    await commits.settled();
    await files.release(commits.keptFiles);
  }
  return withIndicesCurrent(context, { ...commits.result, rowsFilled: commits.result.rowsUpdated }, given);
}

async function runPasses(
  context: WriterContext,
  start: Snapshot,
  settings: Omit<Fill, 'kind' | 'snapshot' | 'values' | 'moves'>,
  commits: FillCommits,
  options: Partial<FillOptions>,
  computeAll: (
    snapshot: Snapshot,
    computation: Omit<Computation, 'run' | 'storage' | 'isDue'>,
  ) => Promise<void>,
): Promise<void> {
  const { table } = context;
  const { signal, checkpoint } = options;
  const progress = new WriteProgress(options);
  for (let [pass, snapshot] = [1, start]; ; [pass, snapshot] = [pass + 1, await table.existing(signal)]) {
    const altered = alteredAmong([...settings.inputs, ...settings.outputs], snapshot);
    if (altered) throw conflict(table, `had column ${showPath([altered.name])} changed or dropped`);
    const fill = { ...settings, kind: 'fill', snapshot, moves: new RowMoves(table, snapshot) } as const;
    const [firstRow, { rowsSkipped }] = [progress.rowsRead, commits.result];
    try {
      const selection = (await select(context, snapshot, fill.where, signal))
        .map(({ fragment, rows }) => ({
          fragment,
          rows: commits.withoutReceived(fragment, fill.inputs, rows),
        }))
        .filter(({ rows }) => rows.size > 0);
      progress.total = selection.reduce((sum, { rows }) => sum + rows.size, firstRow);
      const onRows = (rows: number): Promise<void> => {
        progress.rowsRead = firstRow + rows;
        return progress.report(commits.result.bytesWritten);
      };
      await computeAll(snapshot, {
        selection,
        firstRow,
        signal,
        onRows,
        onValues: (values) => commits.add(fill, values),
      });
    } catch (error) {
      if (pass === MAX_PASSES || !(await table.isOutdatedBy(error, snapshot))) throw error;
      fill.moves.hasLostTrack = true;
    }
    await commits.flush(fill);
    const { hasLostTrack } = fill.moves;
    if (hasLostTrack && pass === MAX_PASSES) {
      const problem = `Compactions and cleanups of ${table.store.uri} kept moving the rows that were being filled. The values that were committed stay.`;
      throw new LanceError('CONFLICT', problem, { remedy: 'call it again for the others' });
    }
    if (hasLostTrack || (commits.result.rowsSkipped > rowsSkipped && pass < PASSES)) continue;
    await progress.report(commits.result.bytesWritten, true);
    return commits.flush(fill, checkpoint);
  }
}

/** The live rows of each fragment that meet `where`. */
async function select(
  { resolver }: WriterContext,
  snapshot: Snapshot,
  where: Predicate | undefined,
  signal: AbortSignal | undefined,
): Promise<Selected[]> {
  const { fragments } = snapshot;
  const matches =
    where &&
    (await findRows({ resolver, basePaths: snapshot, fragments, ...searchFor(snapshot, where), signal }));
  return inParallel(fragments, concurrencyOf(resolver.root), async (fragment, index) => {
    const rows = matches?.[index] ?? rowRange(0, toNumber(fragment.physicalRows));
    return {
      fragment,
      rows:
        fragment.deletionFile && rows.size > 0
          ? rows.minus(await readDeletedRows(resolver, snapshot, fragment))
          : rows,
    };
  });
}

/** Checks the columns to fill, `reads` and `where` against a version. Gives the names of the inputs. */
function checkColumns(
  snapshot: Snapshot,
  columns: readonly Field[],
  { reads, where }: Partial<FillOptions>,
): readonly string[] {
  const stored = new Map(snapshot.schema.fields.map((field) => [field.name, field]));
  const filled = new Set(columns.map(({ name }) => name));
  for (const { name, type } of columns) {
    const existing = stored.get(name)?.type;
    if (!existing || isSameType(existing, type)) continue;
    const problem = `Column ${showPath([name])} is ${describeType(existing)} in the dataset, not ${describeType(type)}.`;
    const remedy = [
      'give that type',
      phrase`change it first with ${method('alterColumn')}`,
      phrase`remove it with ${method('dropColumns')}`,
    ];
    throw new LanceError('SCHEMA_MISMATCH', problem, { remedy, path: [name] });
  }
  const key = columnsOf(primaryKeyOf(snapshot.fields)).find(({ name }) => filled.has(name));
  if (key)
    throw invalidArgument(phrase`${caller(CALLER)}${showPath([key.name])} is part of the primary key.`, {
      path: [key.name],
    });

  const names = reads ?? [...stored.keys()].filter((name) => !filled.has(name));
  for (const name of names) {
    if (filled.has(name))
      throw invalidArgument(
        phrase`${caller(CALLER)}${option('reads')} names ${showPath([name])}, which is being filled. A row that is computed again would then get another value.`,
        {
          remedy: phrase`fill a new column, and then replace the old one with ${method('dropColumns')} and ${method('renameColumn')}`,
          path: [name],
        },
      );
    if (!stored.has(name))
      throw invalidArgument(
        phrase`${caller(CALLER)}${option('reads')}: there is no column ${show(name)}. ${suggest(name, [...stored.keys()])}`,
        { path: [name] },
      );
  }
  if (where !== undefined)
    compileFilter(where, [...stored.values(), ...columns.filter(({ name }) => !stored.has(name))]);
  return names;
}
