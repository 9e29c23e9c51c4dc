// The columns of the generated tables, and the values in them.
import type { Random } from './random';

/** The families of SQL types. An expression of one family can stand wherever another of it can. */
export const KINDS = ['int', 'decimal', 'double', 'text', 'bool', 'date', 'timestamp'] as const;
export type Kind = (typeof KINDS)[number];

const words = (text: string): string[] => text.split(' ');

/** The ordinary doubles are multiples of a power of two, so that their sums do not depend on the order of rows. */
export const COLUMNS: { name: string; type: string; kind: Kind; ordinary: string[]; extreme: string[] }[] = [
  { name: 'k', type: 'INT', kind: 'int', ordinary: words('0 1 2 3'), extreme: words('1 2') },
  {
    name: 'i',
    type: 'INT',
    kind: 'int',
    ordinary: words('-7 -1 0 1 2 5 12 100'),
    extreme: words('2147483647 -2147483648 50000'),
  },
  {
    name: 's',
    type: 'SMALLINT',
    kind: 'int',
    ordinary: words('-2 1 2 3 10'),
    extreme: words('32767 -32768'),
  },
  {
    name: 'b',
    type: 'BIGINT',
    kind: 'int',
    ordinary: words('-3 0 1 2 7 1000'),
    extreme: words('9223372036854775807 -9223372036854775808 9007199254740993 4294967296'),
  },
  {
    name: 'd',
    type: 'DECIMAL(12, 2)',
    kind: 'decimal',
    ordinary: words('-2.50 0 0.10 0.30 1 2 2.50 12.34'),
    extreme: words('9999999999.99 -9999999999.99 0.01'),
  },
  {
    name: 'e',
    type: 'DECIMAL(28, 6)',
    kind: 'decimal',
    ordinary: words('-0.5 0.1 1 1.5 2.000001 3'),
    extreme: words('9999999999999999999999.999999 -0.000001'),
  },
  {
    name: 'f',
    type: 'DOUBLE',
    kind: 'double',
    ordinary: words('-1.5 -0.25 0 0.5 1 2 2.5 1024'),
    extreme: words('NaN Infinity -Infinity -0.0'),
  },
  {
    name: 't',
    type: 'TEXT',
    kind: 'text',
    ordinary: ['', 'a', 'A', 'ab', 'b', 'a b', '12', 'abcabcabcabcabc'],
    extreme: [' a ', 'é', '日本語', 'a%', '_', "''", 'a\nb'],
  },
  { name: 'o', type: 'BOOLEAN', kind: 'bool', ordinary: words('true false'), extreme: words('true') },
  {
    name: 'dy',
    type: 'DATE',
    kind: 'date',
    ordinary: words('2024-01-01 2024-01-31 2024-02-29 2023-12-31 2024-03-31'),
    extreme: words('1969-12-31 1900-03-01 9999-12-30 1000-01-01'),
  },
  {
    name: 'ts',
    type: 'TIMESTAMP(6)',
    kind: 'timestamp',
    ordinary: ['2024-01-01 00:00:00', '2024-01-31 12:30:45.5', '2024-03-31 02:30:00', '2024-01-02 12:00:00'],
    extreme: ['1969-12-31 23:59:59.999999', '2200-01-01 00:00:00.000001', '1950-06-01 06:00:00.25'],
  },
  {
    name: 'ms',
    type: 'TIMESTAMP(3)',
    kind: 'timestamp',
    ordinary: ['2024-01-01 00:00:00', '2024-02-29 23:59:59.999', '2024-10-27 02:30:00'],
    extreme: ['1969-12-31 12:00:00.001', '1970-01-01 00:00:00'],
  },
];

export const TABLES = ['t1', 't2', 't3'];

/** Each table also has `id`, which is unique and never null. */
export const DECLARATION = `id BIGINT NOT NULL, ${COLUMNS.map(({ name, type }) => `${name} ${type}`).join(', ')}`;
export const NAMES = COLUMNS.map(({ name }) => name).join(', ');

/** The rows of a table as they stand after `VALUES`, with ids from 0. */
export function valuesOf(random: Random, rows: number, hasExtremes: boolean): string {
  const nulls = COLUMNS.map(() => random.pick([0, 15, 15, 30, 30, 60]));
  const row = (id: number): string => {
    const cells = COLUMNS.map(({ ordinary, extreme }, index) =>
      random.chance(nulls[index])
        ? 'NULL'
        : `'${random.pick(hasExtremes && random.chance(25) ? extreme : ordinary)}'`,
    );
    return `(${id}, ${cells.join(', ')})`;
  };
  return random.several(rows, rows, row).join(', ');
}
