// Turns the unfit values that the addon finds in columnar input into the same errors that bad rows get.
import type { Batch, ExportedArray } from '../binding/addon.js';
import type { BlobSource } from '../columns/blobs/inputs.js';
import { decodeRows } from '../columns/decode.js';
import { ValueRejection, doesNotFit, missingValue } from '../columns/value-rejection.js';
import type { LanceError, Path } from '../errors.js';
import type { Fault } from '../fragments/fragment-writer.js';
import { widthOf } from '../schema/logical-type.js';
import { type DataType, type Field, childrenOf, withChildren, withNullable } from '../schema/types.js';
import type { FileBatch } from '../sources/files/reading.js';
import { option, phrase } from '../wording.js';
import { nullKey } from './key.js';
import type { WriteSchema } from './write-schema.js';

/** A batch that has been passed to the data files, and where it came from. */
export interface SentBatch {
  readonly batch: Batch;
  /** The batch's own columns. */
  readonly source: readonly Field[];
  /** The number of the batch's first row in the whole source. */
  readonly firstRow: number;
  readonly part?: FileBatch;
  readonly pendingBlobs?: readonly BlobSource[];
}

/**
 * An error for each row with an unfit value and each record that could not be parsed, in the source's order.
 */
export function* badRows(
  faults: readonly Fault[],
  { batch, source, firstRow, part, pendingBlobs }: SentBatch,
  { columns, key, merge }: Pick<WriteSchema, 'columns' | 'key' | 'merge'>,
): Generator<{ error: LanceError; row: unknown }> {
  const rejects = part?.rejects.toReversed() ?? [];
  function* rejectsBefore(end: number): Generator<{ error: LanceError; row: unknown }> {
    while ((rejects.at(-1)?.record ?? Infinity) < end) {
      const { record, line, text, code, problem, remedy, path, value } = rejects.pop()!;
      const rejection = new ValueRejection(value, problem, [...remedy, 'correct it'], code);
      const place = [firstRow + record, path, { file: part!.file, line }] as const;
      // A record that an option would make a good one must not be skipped on our advice.
      yield { error: remedy.length > 0 ? rejection.inCall(...place) : rejection.inRow(...place), row: text };
    }
  }

  for (const unfit of faults) {
    const { record, line, text } = part?.recordOf(unfit.row) ?? { record: unfit.row };
    yield* rejectsBefore(record);
    const row = decodeRow(batch.export(unfit.row, 1), source, pendingBlobs);
    // With `deleteWhen`, a row is refused for lacking a required value.
    const isLacking = (name: string): boolean => ((row as Record<string, unknown>)[name] ?? null) === null;
    const lacking = unfit.problem === 'refused' ? merge?.neededUnlessDeleting.find(isLacking) : undefined;
    const fault: Fault = lacking === undefined ? unfit : { ...unfit, problem: 'null', path: [lacking] };
    const { value, type } = valueAt(row, columns, fault.path);
    const isNullKey = fault.problem === 'null' && key.includes(fault.path[0] as string);
    const error = (
      isNullKey
        ? nullKey(value)
        : rejectionOf(fault, value, lacking === undefined ? type : withNullable(type, false))
    ).inRow(firstRow + record, fault.path, part && { file: part.file, line });
    yield { error, row: text ?? row };
  }
  yield* rejectsBefore(Infinity);
}

function rejectionOf({ problem }: Fault, value: unknown, type: DataType): ValueRejection {
  if (problem === 'null') return missingValue(value, type);
  if (problem === 'refused')
    return new ValueRejection(
      value,
      'it lies outside the rows that this write replaces',
      phrase`widen ${option('where')}`,
    );
  if (type.kind === 'string')
    return new ValueRejection(value, 'the text is not valid UTF-8', 'repair it or store it as binary');
  if (type.kind === 'json') {
    const why = 'it is not JSON, repeats a key, or has a number that would be rounded';
    return doesNotFit(value, type, why, 'correct the value or store it as a string');
  }
  if (type.kind === 'vector')
    return doesNotFit(value, type, `it has ${(value as unknown[]).length} items`, 'correct the value');
  return doesNotFit(value, type, 'converting it would change it');
}

/** The value at `path` in a row, and its type among `columns`. */
export function valueAt(
  row: unknown,
  columns: readonly Field[],
  path: Path,
): { value: unknown; type: DataType } {
  let value = row;
  let type: DataType = { kind: 'struct', fields: columns };
  for (const step of path) {
    const children: readonly Field[] = childrenOf(type);
    if (type.kind === 'map') {
      const entry = [...(value as Iterable<unknown>)][step as number];
      value = Array.isArray(entry) ? { key: entry[0], value: entry[1] } : entry;
      type = { kind: 'struct', fields: children };
    } else {
      value = (value as Record<string | number, unknown> | undefined)?.[step];
      type = (children.find(({ name }) => name === step) ?? children.at(-1))?.type ?? type;
    }
  }
  return { value, type };
}

/**
 * Decodes a bad row. If its JSON, map or timestamp is what cannot be decoded, those are given in their stored
 * form.
 */
export function decodeRow(
  array: ExportedArray,
  fields: readonly Field[],
  pendingBlobs?: readonly BlobSource[],
): unknown {
  try {
    return decodeRows(array, fields, { pendingBlobs })[0];
  } catch {
    return decodeRows(array, fields.map(asStored), { pendingBlobs })[0];
  }
}

function asStored(field: Field): Field {
  const { type } = field;
  if (type.kind === 'json') return { ...field, type: { kind: 'string' } };
  if (type.kind === 'timestamp' || type.kind === 'date') {
    return { ...field, type: { kind: widthOf(type) === 8 ? 'int64' : 'int32' } };
  }
  const children = childrenOf(type).map(asStored);
  if (type.kind === 'map')
    return { ...field, type: { kind: 'list', item: { kind: 'struct', fields: children } } };
  return { ...field, type: withChildren(type, children) };
}
