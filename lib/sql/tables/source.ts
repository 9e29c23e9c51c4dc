// A table over a source that the application supplies with `registerTable`.
import { onAbort } from '../../async/index.js';
import { type Batch, fromNative, yieldAndClose } from '../../binding/index.js';
import { LanceError, invalidArgument, show, showPath } from '../../errors.js';
import { queryOfColumns } from '../../fragments/index.js';
import { closeUnread } from '../../ingest/index.js';
import { isRecord } from '../../options.js';
import {
  type DataType,
  type Field,
  type Schema,
  childrenOf,
  describeType,
  withBlobsAsBinary,
  withNullable,
} from '../../schema/index.js';
import { type Source, type SourceKind, classifySource } from '../../sources/index.js';
import { method, phrase } from '../../wording.js';
import type { TableScan } from '../engine.js';
import { type ConformedBatch, ConformingReader } from './conforming-reader.js';
import { type Relation, unsupportedAction } from './relation.js';

/**
 * How much of a source is read to infer its columns. A smaller source is kept in memory, and so is read only
 * once however often the statement scans it.
 */
const SAMPLE_BYTES = 8 << 20;

/**
 * The iterators and streams that registered functions have returned. A second read would find them empty, so
 * it is refused.
 */
const consumed = new WeakSet<object>();

const GIVE_SCHEMA = phrase`give ${method('registerTable')} a schema`;

/** Opens a registered source for one statement. Without `schema`, it reads a sample to infer the columns. */
export async function sourceTable(
  name: string,
  make: () => Source | Promise<Source>,
  schema: Schema | undefined,
  signal: AbortSignal,
): Promise<Relation> {
  async function openSource(): Promise<SourceKind> {
    const source = await make();
    if (isRecord(source) && ('next' in source || 'pipe' in source || 'getReader' in source)) {
      if (consumed.has(source))
        throw invalidArgument(
          `${show(name)} is read twice, but its function gives the same iterator or stream again.`,
          { remedy: 'make a new one on each call' },
        );
      consumed.add(source);
    }
    return classifySource(source);
  }

  const kind = await openSource();
  if (signal.aborted) await closeUnread(kind);
  const first = new ConformingReader(kind, schema, signal);
  const sample: ConformedBatch[] = [];
  let [isWhole, isFirstReaderUsed] = [false, false];
  const close = async (): Promise<void> => {
    for (const { batch } of sample) batch.close();
    await first.close();
  };

  try {
    for (let bytes = 0; !schema && !isWhole && bytes < SAMPLE_BYTES;) {
      const conformed = await first.next();
      if (conformed) sample.push(conformed);
      bytes += conformed?.batch.bytes ?? 0;
      isWhole = !conformed;
    }
    if (first.fields.length === 0)
      throw invalidArgument(`${show(name)} has no rows to tell its columns by.`, { remedy: GIVE_SCHEMA });
  } catch (error) {
    await close();
    throw error;
  }
  const fields =
    schema?.fields.map(withBlobsAsBinary) ??
    first.fields.map((field) => ({ ...field, type: withNullable(field.type, true) }));

  async function* conformedBatches(stopped: AbortSignal): AsyncGenerator<ConformedBatch> {
    const isFirst = !isFirstReaderUsed;
    isFirstReaderUsed = true;
    if (isFirst || isWhole) yield* sample;
    if (isWhole) return;
    const reading = isFirst ? first : new ConformingReader(await openSource(), schema, stopped);
    const unwatch = onAbort(stopped, () => void reading.close(stopped.reason));
    try {
      stopped.throwIfAborted();
      for (let conformed; (conformed = await reading.next());)
        for (const _ of yieldAndClose(conformed.batch)) yield conformed;
    } finally {
      unwatch();
      await reading.close();
    }
  }

  async function* read({ columns }: TableScan, stopped: AbortSignal): AsyncGenerator<Batch> {
    const query = queryOfColumns(columns.map((index) => fields[index]!));
    let checked: readonly Field[] | undefined;
    for await (const conformed of conformedBatches(stopped)) {
      if (conformed.fields !== checked)
        checkFitsPlan(
          name,
          { kind: 'struct', fields: (checked = conformed.fields) },
          { kind: 'struct', fields },
          [],
        );
      yield* yieldAndClose(
        await query.apply(conformed.batch).catch((error: unknown) => Promise.reject(fromNative(error))),
      );
    }
  }

  const insert = (): Promise<never> =>
    Promise.reject(unsupportedAction('insert into', name, 'it is a registered source', 'register a sink'));
  return { label: name, fields, read, insert, close };
}

/**
 * Refuses a column or a type that first appears after the sample, because the statement was planned without
 * it.
 */
function checkFitsPlan(table: string, given: DataType, planned: DataType | undefined, path: string[]): void {
  if (given.kind === 'null') return;
  if (
    !planned ||
    planned.kind === 'null' ||
    (childrenOf(given).length === 0 && describeType(given) !== describeType(planned))
  ) {
    const problem = `Column ${showPath(path)} of ${show(table)} proves to be ${describeType(given)} only after its first rows`;
    throw new LanceError('SCHEMA_MISMATCH', `${problem}.`, { path, remedy: GIVE_SCHEMA });
  }
  const known = new Map(childrenOf(planned).map(({ name, type }) => [name, type]));
  for (const { name, type } of childrenOf(given))
    checkFitsPlan(table, type, known.get(name), [...path, name]);
}
