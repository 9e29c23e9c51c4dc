// A table that the application supplies.
import { onAbort } from '../../async/abort.js';
import type { Batch } from '../../binding/addon.js';
import { fromNative } from '../../binding/load.js';
import { LanceError, invalidArgument, show, showPath } from '../../errors.js';
import { queryOfColumns } from '../../fragments/scan.js';
import { closeUnread } from '../../ingest/source-reader.js';
import { isRecord } from '../../options.js';
import {
  type DataType,
  type Field,
  type Schema,
  childrenOf,
  describeType,
  withNullable,
} from '../../schema/types.js';
import { type Source, type SourceKind, classifySource } from '../../sources/source.js';
import type { TableScan } from '../engine.js';
import { Conformed, type Piece, lent } from './conformed.js';
import { type Relation, cannot } from './relation.js';

/** How much is read to learn the columns. A source that ends sooner is read only once, however often it is scanned. */
const SAMPLE_BYTES = 8 << 20;

/** Iterators and streams that have been given before. Another scan, or a statement that starts over, would find them empty. */
const consumed = new WeakSet<object>();

export async function sourceTable(
  name: string,
  make: () => Source | Promise<Source>,
  schema: Schema | undefined,
  signal: AbortSignal,
): Promise<Relation> {
  async function another(): Promise<SourceKind> {
    const source = await make();
    if (isRecord(source) && ('next' in source || 'pipe' in source || 'getReader' in source)) {
      if (consumed.has(source))
        throw invalidArgument(
          `${show(name)} is read twice, but its function gives the same iterator or stream again. Make a new one on each call.`,
        );
      consumed.add(source);
    }
    return classifySource(source);
  }

  const kind = await another();
  if (signal.aborted) await closeUnread(kind);
  const first = new Conformed(kind, schema, signal);
  const sample: Piece[] = [];
  let [isWhole, isTaken] = [false, false];
  const close = async (): Promise<void> => {
    for (const { batch } of sample) batch.close();
    await first.close();
  };

  try {
    for (let bytes = 0; !schema && !isWhole && bytes < SAMPLE_BYTES;) {
      const piece = await first.next();
      if (piece) sample.push(piece);
      bytes += piece?.batch.bytes ?? 0;
      isWhole = !piece;
    }
    if (first.fields.length === 0)
      throw invalidArgument(`${show(name)} has no rows to tell its columns by. Give registerTable a schema.`);
  } catch (error) {
    await close();
    throw error;
  }
  const fields =
    schema?.fields ?? first.fields.map((field) => ({ ...field, type: withNullable(field.type, true) }));

  async function* pieces(stopped: AbortSignal): AsyncGenerator<Piece> {
    const isFirst = !isTaken;
    isTaken = true;
    if (isFirst || isWhole) yield* sample;
    if (isWhole) return;
    const reading = isFirst ? first : new Conformed(await another(), schema, stopped);
    const unwatch = onAbort(stopped, () => void reading.close(stopped.reason));
    try {
      stopped.throwIfAborted();
      for (let piece; (piece = await reading.next());) for (const _ of lent(piece.batch)) yield piece;
    } finally {
      unwatch();
      await reading.close();
    }
  }

  async function* read({ columns }: TableScan, stopped: AbortSignal): AsyncGenerator<Batch> {
    const query = queryOfColumns(columns.map((index) => fields[index]!));
    let checked: readonly Field[] | undefined;
    for await (const piece of pieces(stopped)) {
      if (piece.fields !== checked)
        checkWithin(
          name,
          { kind: 'struct', fields: (checked = piece.fields) },
          { kind: 'struct', fields },
          [],
        );
      yield* lent(
        await query.apply(piece.batch).catch((error: unknown) => Promise.reject(fromNative(error))),
      );
    }
  }

  const insert = (): Promise<never> =>
    Promise.reject(cannot('insert into', name, 'it is a registered source. Register a sink'));
  return { label: name, fields, read, insert, close };
}

/** Refuses values that the statement, which is planned by now, has no column for. */
function checkWithin(table: string, given: DataType, planned: DataType | undefined, path: string[]): void {
  if (given.kind === 'null') return;
  if (
    !planned ||
    planned.kind === 'null' ||
    (childrenOf(given).length === 0 && describeType(given) !== describeType(planned))
  ) {
    const problem = `Column ${showPath(path)} of ${show(table)} proves to be ${describeType(given)} only after its first rows`;
    throw new LanceError('SCHEMA_MISMATCH', `${problem}. Give registerTable a schema.`, { path });
  }
  const known = new Map(childrenOf(planned).map(({ name, type }) => [name, type]));
  for (const { name, type } of childrenOf(given)) checkWithin(table, type, known.get(name), [...path, name]);
}
