// Puts the faults that the addon finds in columnar input in the same terms as those of rows.
import type { Batch, ExportedArray } from '../binding/addon.js';
import { decodeRows } from '../columns/decode.js';
import { ValueRejection, doesNotFit, missingValue } from '../columns/value-rejection.js';
import type { LanceError, Path } from '../errors.js';
import type { UnfitValue } from '../fragments/fragment-writer.js';
import { widthOf } from '../schema/logical-type.js';
import { type DataType, type Field, childrenOf, withChildren } from '../schema/types.js';
import type { FilePart } from '../sources/files/reading.js';
import { nullKey } from './key.js';

export interface SentBatch {
  readonly batch: Batch;
  /** The batch's own columns. */
  readonly source: readonly Field[];
  /** Its place in the source. */
  readonly firstRow: number;
  readonly part?: FilePart;
}

/** The rows that have faults and the records that could not be read, in the source's order. */
export function* badRows(
  faults: readonly UnfitValue[],
  { batch, source, firstRow, part }: SentBatch,
  { columns, key }: { readonly columns: readonly Field[]; readonly key: readonly string[] },
): Generator<{ error: LanceError; row: unknown }> {
  const rejects = part?.rejects.toReversed() ?? [];
  function* rejectsBefore(end: number): Generator<{ error: LanceError; row: unknown }> {
    while ((rejects.at(-1)?.record ?? Infinity) < end) {
      const { record, line, text, code, problem, path, value } = rejects.pop()!;
      const refusal = new ValueRejection(value, problem, 'Correct it', code);
      yield { error: refusal.inRow(firstRow + record, path, { file: part!.file, line }), row: text };
    }
  }

  for (const fault of faults) {
    const { record, line, text } = part?.recordOf(fault.row) ?? { record: fault.row };
    yield* rejectsBefore(record);
    const row = decodeRow(batch.export(fault.row, 1), source);
    const { value, type } = follow(row, columns, fault.path);
    const isNullKey = fault.problem === 'null' && key.includes(fault.path[0] as string);
    const error = (isNullKey ? nullKey(value) : refusalOf(fault, value, type)).inRow(
      firstRow + record,
      fault.path,
      part && { file: part.file, line },
    );
    yield { error, row: text ?? row };
  }
  yield* rejectsBefore(Infinity);
}

function refusalOf({ problem }: UnfitValue, value: unknown, type: DataType): ValueRejection {
  if (problem === 'null') return missingValue(value, type);
  if (type.kind === 'string')
    return new ValueRejection(value, 'the text is not valid UTF-8', 'Repair it or store it as binary');
  if (type.kind === 'json') {
    const why = 'it is not JSON, repeats a key, or has a number that would be rounded';
    return doesNotFit(value, type, why, 'Correct the value or store it as a string');
  }
  if (type.kind === 'vector')
    return doesNotFit(value, type, `it has ${(value as unknown[]).length} items`, 'Correct the value');
  return doesNotFit(value, type, 'converting it would change it');
}

function follow(row: unknown, columns: readonly Field[], path: Path): { value: unknown; type: DataType } {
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

/** JSON text, a map or a time may be the very thing that is wrong. They are then given as they are stored. */
function decodeRow(array: ExportedArray, fields: readonly Field[]): unknown {
  try {
    return decodeRows(array, fields, {})[0];
  } catch {
    return decodeRows(array, fields.map(asStored), {})[0];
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
