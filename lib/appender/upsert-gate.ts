// Checks each row of an upserting appender before it is accepted.
//
// A row that lacks a column may turn out at its commit not to fit the stored row. It is then refused alone. With a
// log that is too late, because its call has been acknowledged, so such a row is refused at once.
import type { RowBatcher } from '../columns/row-batcher.js';
import { ValueRejection, missingValue, withPathStep } from '../columns/value-rejection.js';
import { isStruct } from '../columns/values/kinds.js';
import { columnsNamedBy } from '../fragments/filter.js';
import { batcherFor } from '../ingest/batch-writer.js';
import { CHOOSE_ON_MATCH, nullKey } from '../ingest/key.js';
import { RowCheck } from '../ingest/row-check.js';
import type { WriteSchema } from '../ingest/write-schema.js';
import { type Field, withNullable } from '../schema/types.js';
import { method, option, phrase } from '../wording.js';

type Row = Readonly<Record<string, unknown>>;

const valueOf = (row: Row, name: string): unknown => (Object.hasOwn(row, name) ? row[name] : undefined);
const isNull = (value: unknown): boolean => value === null || value === undefined;

export class UpsertGate {
  readonly #schema: WriteSchema;
  readonly #isLogged: boolean;
  /** Tests one row at a time against `deleteWhen`. */
  readonly #deletes: { readonly batcher: RowBatcher; readonly check: RowCheck } | undefined;

  constructor(schema: WriteSchema, isLogged: boolean) {
    this.#schema = schema;
    this.#isLogged = isLogged;
    const { deleteWhen } = schema.rules!;
    const names = columnsNamedBy(deleteWhen);
    const columns = schema.columns.flatMap((column) =>
      names.has(column.name) ? [{ ...column, type: withNullable(column.type, true) }] : [],
    );
    const hints = new Map(
      [...names].map((name) => [name, schema.hints.get(name) ?? ({ kind: 'null', nullable: true } as const)]),
    );
    this.#deletes = deleteWhen && {
      batcher: batcherFor({ columns, newColumns: 'ignore', sourceFileVersion: '2.2', hints }, Infinity),
      check: new RowCheck(deleteWhen, 'deleteWhen', names),
    };
  }

  /** Gives a rejection, or whether the row may yet fail at its commit. `columns` are those of the rows so far. */
  check(row: unknown, columns: readonly Field[]): ValueRejection | boolean {
    if (!isStruct(row)) return false;
    const { key, rules, merge } = this.#schema;
    const refuse = (name: string, rejection: ValueRejection): ValueRejection =>
      withPathStep(rejection, name) as ValueRejection;
    for (const name of key) if (isNull(valueOf(row, name))) return refuse(name, nullKey(valueOf(row, name)));
    const { orderBy, onMatch } = rules!;
    if (orderBy !== undefined && isNull(valueOf(row, orderBy)))
      return refuse(
        orderBy,
        new ValueRejection(undefined, 'rows are ordered by it, but it has no value', 'supply a value'),
      );

    const required = columns.filter(({ name }) => merge!.relaxed.has(name) && isNull(valueOf(row, name)));
    const lacks = ({ name }: Field): boolean =>
      valueOf(row, name) === undefined && !merge!.transient.has(name);
    const lacking = onMatch === 'refuseMissing' ? columns.find(lacks) : undefined;
    if ((required.length === 0 && !lacking) || this.#isDelete(row)) return false;
    const needed = required.find(({ name }) => !merge!.keepsStored(name) || valueOf(row, name) === null);
    if (needed)
      return refuse(needed.name, missingValue(valueOf(row, needed.name), withNullable(needed.type, false)));
    if (!this.#isLogged) return true;
    const problem = 'it is missing, and a row in the log must not depend on what is stored';
    const ways = lacking
      ? CHOOSE_ON_MATCH
      : [
          'supply a value',
          phrase`make the column nullable with ${method('alterColumn')}`,
          phrase`do without ${option('log')}`,
        ];
    return refuse((lacking ?? required[0]!).name, new ValueRejection(undefined, problem, ways));
  }

  /** Throws `INVALID_ARGUMENT` unless `deleteWhen` fits these columns. */
  checkColumns(columns: readonly Field[]): void {
    this.#deletes?.check.queryFor(columns);
  }

  #isDelete(row: Row): boolean {
    if (!this.#deletes) return false;
    const { batcher, check } = this.#deletes;
    // A value that does not fit is refused when the row is added.
    if (batcher.add(row) !== true) return true;
    const batch = batcher.take();
    try {
      return check.refusedIn(batch, batcher.columns).length === 0;
    } finally {
      batch.close();
    }
  }
}
