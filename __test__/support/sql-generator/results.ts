// Brings our rows and DuckDB's into one form, and compares them.

/** A float is a number. Any other value is text that is the same for equal values. */
type Cell = number | string | null;
export type Rows = Cell[][];

const NANOS = { s: 1_000_000_000n, ms: 1_000_000n, us: 1000n, ns: 1n };
const DAY = 86_400n * NANOS.s;

const exact = (digits: unknown): string =>
  `=${String(digits)
    .replace(/(\.\d*?)0+$/, '$1')
    .replace(/\.$/, '')
    .replace(/^(-?)\./, '$10.')}`;
const span = (months: number, days: number, nanos: bigint): string =>
  `span ${BigInt(months * 30 + days) * DAY + nanos}`;

export function ourRows(rows: object[], { fields }): Rows {
  const cell = (value, { kind, unit }): Cell => {
    if (value === null || kind.startsWith('float')) return value;
    if (value instanceof Date) return `at ${BigInt(value.getTime()) * NANOS.ms}`;
    if (kind === 'timestamp') return `at ${value * NANOS[unit]}`;
    if (kind === 'duration') return span(0, 0, value * NANOS[unit]);
    if (kind === 'struct') return span(value.months, value.days, value.nanoseconds);
    return /int|decimal/.test(kind) ? exact(value) : JSON.stringify(value);
  };
  return rows.map((row) => fields.map(({ name, type }) => cell(row[name], type)));
}

export function duckDbRows(reader): Rows {
  const isFloat = reader.columnTypes().map((type) => /DOUBLE|FLOAT/.test(String(type)));
  const cell = (value, index: number): Cell => {
    if (value === null || isFloat[index]) return value;
    if (typeof value === 'string' || typeof value === 'boolean') return JSON.stringify(value);
    if (typeof value !== 'object' || 'scale' in value) return exact(value);
    if ('months' in value) return span(value.months, value.days, value.micros * NANOS.us);
    if ('days' in value) return `at ${BigInt(value.days) * DAY}`;
    return `at ${'millis' in value ? value.millis * NANOS.ms : value.micros * NANOS.us}`;
  };
  return reader.getRows().map((row) => row.map(cell));
}

const numberOf = (cell: Cell): number | undefined =>
  typeof cell === 'number' ? cell : cell?.startsWith('=') ? Number(cell.slice(1)) : undefined;

/** A float equals any number that agrees with it to nine digits. */
function isSameCell(a: Cell, b: Cell): boolean {
  if (typeof a !== 'number' && typeof b !== 'number') return a === b;
  const [x, y] = [numberOf(a), numberOf(b)];
  if (x === undefined || y === undefined) return false;
  return Object.is(x, y) || (Number.isFinite(x - y) && Math.abs(x - y) <= 1e-9 * Math.max(Math.abs(x), 1e-3));
}

function sorted(rows: Rows): Rows {
  const keyOf = (row: Cell[]): string =>
    [...row.map((cell) => numberOf(cell)?.toPrecision(7) ?? cell), ...row.map(numberOf), ...row].join('|');
  return rows
    .map((row) => [keyOf(row), row] as const)
    .toSorted(([a], [b]) => Number(a > b) - Number(a < b))
    .map(([, row]) => row);
}

/** Describes the first difference, or gives undefined if there is none. */
export function differenceOf(ours: Rows, theirs: Rows, isOrdered: boolean): string | undefined {
  const [a, b] = isOrdered ? [ours, theirs] : [sorted(ours), sorted(theirs)];
  const isSame = (row: Cell[], other?: Cell[]): boolean =>
    row.length === other?.length && row.every((cell, index) => isSameCell(cell, other[index]));
  const at = a.findIndex((row, index) => !isSame(row, b[index]));
  if (at < 0 && a.length === b.length) return undefined;
  const shown = (rows: Rows): string => `${rows.length} rows, with [${rows.at(at)?.map(String).join(', ')}]`;
  return `We give ${shown(a)}. DuckDB gives ${shown(b)}.`;
}
