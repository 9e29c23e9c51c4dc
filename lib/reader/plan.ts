import type { DecodeOptions } from '../columns/decode.js';
import { invalidArgument, show } from '../errors.js';
import { compileFilter } from '../fragments/filter.js';
import { type ScanPlan, checkReadable } from '../fragments/scan.js';
import { type Rules, aLimit, aSignal, checkOptions, oneOf, suggest } from '../options.js';
import type { Predicate } from '../schema/predicate.js';
import type { Schema } from '../schema/types.js';
import type { Places } from '../table/places.js';
import type { Snapshot } from '../table/snapshot.js';

/** What to read, and in which form. */
export interface ScanOptions<Column extends string = string> extends DecodeOptions {
  /** Top-level columns, in the order wanted. Default all. */
  readonly columns?: readonly Column[];
  readonly where?: Predicate;
  /** The most rows to give. */
  readonly limit?: number;
  readonly signal?: AbortSignal;
}

/** A scan that has been checked against its dataset. */
export interface ReadPlan extends ScanPlan, DecodeOptions {
  /** Of the rows that it gives. */
  readonly schema: Schema;
}

const rules: Rules<ScanOptions> = {
  columns: {
    expected: 'an array of names',
    accepts: (names) => Array.isArray(names) && names.every((name) => typeof name === 'string'),
  },
  where: { expected: 'a predicate', accepts: () => true },
  limit: aLimit(0),
  signal: aSignal,
  int64: oneOf('bigint', 'number'),
  timestamps: oneOf('exact', 'date'),
};

export function planScan(snapshot: Snapshot, places: Places, options: ScanOptions | undefined): ReadPlan {
  const { columns, where, ...rest } = checkOptions('scan', options, rules);
  const all = snapshot.schema.fields;
  const indexes = new Map(all.map(({ name }, index) => [name, index]));
  const outputs = columns ?? [...indexes.keys()];
  const unknown = outputs.find((name) => !indexes.has(name));
  if (unknown !== undefined) {
    throw invalidArgument(
      `scan: there is no column ${show(unknown)}. ${suggest(unknown, [...indexes.keys()])}`,
      { path: [unknown] },
    );
  }
  if (new Set(outputs).size < outputs.length)
    throw invalidArgument(`scan: columns names a column twice: ${show(outputs)}.`);

  const filter = where === undefined ? undefined : compileFilter(where, all);
  const read = [...new Set([...outputs, ...(filter?.columns ?? [])])].map((name) => indexes.get(name)!);
  checkReadable(read.map((index) => all[index]!));
  return {
    ...rest,
    places,
    scope: snapshot,
    filter,
    fragments: snapshot.fragments,
    fields: read.map((index) => snapshot.fields[index]!),
    outputs: outputs.length,
    schema: { ...snapshot.schema, fields: read.slice(0, outputs.length).map((index) => all[index]!) },
  };
}
