// Generates expressions whose value SQL fixes, whatever the order in which an engine meets the rows.
import type { Random } from './random';
import { COLUMNS, KINDS, type Kind } from './tables';

export interface Column {
  readonly sql: string;
  readonly kind: Kind;
}

/** What an expression may refer to. */
export interface Scope {
  readonly columns: readonly Column[];
  /** Columns that together tell all rows apart. */
  readonly identity: readonly string[];
  /** Makes a subquery of one column. Absent where none may stand. */
  readonly subquery?: (kind: Kind, isScalar: boolean) => string;
}

const COMPARISONS = ['=', '=', '<>', '<', '<=', '>', '>='];
const INTERVALS = [
  '1 day',
  '36 hours',
  '1 month',
  '-1 month',
  '1 year 2 days',
  '90 minutes',
  '30 days',
  '250 milliseconds',
  '7 microseconds',
];
const NULLS = {
  int: 'INT',
  decimal: 'DECIMAL(12, 2)',
  double: 'DOUBLE',
  text: 'TEXT',
  bool: 'BOOLEAN',
  date: 'DATE',
  timestamp: 'TIMESTAMP',
};

/** DuckDB drops decimal places where it brings a decimal of 38 digits, such as a sum, into one type with another. */
export const narrowed = (sql: string, kind: Kind | undefined): string =>
  kind === 'decimal' ? `CAST(${sql} AS DECIMAL(30, 6))` : sql;

export class Expressions {
  constructor(
    readonly random: Random,
    readonly scope: Scope,
  ) {}

  kind(): Kind {
    return this.random.chance(35) ? 'int' : this.random.pick(KINDS);
  }

  /** A kind that can be compared with `kind`. */
  alike(kind: Kind): Kind {
    const families: Kind[][] = [
      ['int', 'decimal', 'double'],
      ['date', 'timestamp'],
    ];
    return this.random.chance(75)
      ? kind
      : this.random.pick(families.find((one) => one.includes(kind)) ?? [kind]);
  }

  literal(kind: Kind): string {
    const { random } = this;
    if (random.chance(5)) return `CAST(NULL AS ${NULLS[kind]})`;
    const text = random.pick(random.pick(COLUMNS.filter((column) => column.kind === kind)).ordinary);
    if (kind === 'text') return `'${text}'`;
    if (kind === 'date' || kind === 'timestamp') return `${kind.toUpperCase()} '${text}'`;
    if (kind === 'double') return `CAST(${text} AS DOUBLE)`;
    if (kind === 'decimal' && !text.includes('.')) return `CAST(${text} AS DECIMAL(5, 1))`;
    return text.startsWith('-') ? `(${text})` : text;
  }

  column(kind: Kind): string {
    const fitting = this.scope.columns.filter((column) => column.kind === kind);
    return fitting.length > 0 ? this.random.pick(fitting).sql : this.literal(kind);
  }

  of(kind: Kind, depth: number): string {
    const { random, scope } = this;
    if (depth <= 0 || (kind !== 'bool' && random.chance(30)))
      return random.chance(78) ? this.column(kind) : this.literal(kind);
    if (scope.subquery && random.chance(6)) return `(${scope.subquery(kind, true)})`;
    return random.chance(kind === 'bool' ? 8 : 25) ? this.#choice(kind, depth - 1) : this[kind](depth - 1);
  }

  /** A value that is only fit for a result, because engines round it differently or type it differently. */
  final(depth: number): string {
    const { random } = this;
    const of = (kind: Kind): string => this.of(kind, depth);
    return random.oneOf(
      () => `${of('decimal')} / nullif(${of(random.pick(['int', 'decimal']))}, 0)`,
      () => `sqrt(abs(${of('double')}))`,
      () => `power(${this.column('int')}, ${random.pick(['2', '-1', '3'])})`,
      () => `extract(epoch FROM ${of('timestamp')})`,
      () => `extract(epoch FROM ${of('timestamp')} - ${of('timestamp')})`,
      () => `CAST(${of(random.pick(['decimal', 'double', 'int']))} AS REAL)`,
      () => this.#span(depth),
      () => `CAST(least(abs(${of('double')}), 5000) * ${random.pick(['1', '1e20', '0.00001'])} AS TEXT)`,
    );
  }

  int(depth: number): string {
    const { random } = this;
    const of = (kind: Kind = 'int'): string => this.of(kind, depth);
    const parts = ['year', 'month', 'day', 'hour', 'minute', 'dow', 'doy', 'quarter', 'week'];
    return random.oneOf(
      () => `(${of()} ${random.pick(['+', '-'])} ${of()})`,
      () => `(${of()} ${random.pick(['+', '-', '*'])} ${of()})`,
      () => `(${of()} ${random.pick(['/', '%'])} nullif(${of()}, 0))`,
      () => `(${of()} ${random.pick(['&', '|', '*'])} ${of()})`,
      () => `${random.pick(['-', 'abs'])}(${of()})`,
      () => `CAST(${of(random.pick(['int', 'decimal', 'double']))} AS ${random.pick(['INT', 'BIGINT'])})`,
      () =>
        random.oneOf(
          () => `CAST(${of('bool')} AS INT)`,
          () => `TRY_CAST(${of(random.pick(['int', 'text', 'double']))} AS SMALLINT)`,
        ),
      () =>
        random.oneOf(
          () => `length(${of('text')})`,
          () => `strpos(${of('text')}, ${of('text')})`,
        ),
      () => `CAST(extract(${random.pick(parts)} FROM ${of(random.pick(['date', 'timestamp']))}) AS INT)`,
      () =>
        random.oneOf(
          () => `(${of('date')} - ${of('date')})`,
          () =>
            `CAST(extract(${random.pick(['day', 'hour', 'minute'])} FROM ${of('timestamp')} - ${of('timestamp')}) AS INT)`,
        ),
    );
  }

  decimal(depth: number): string {
    const { random } = this;
    const of = (kind: Kind = 'decimal'): string => this.of(kind, depth);
    return random.oneOf(
      () => `(${of()} ${random.pick(['+', '-'])} ${of(random.pick(['int', 'decimal']))})`,
      () => narrowed(`${this.of(random.pick(['int', 'decimal']), 0)} * ${this.of('decimal', 0)}`, 'decimal'),
      () => `(${this.column('decimal')} % ${random.pick(['2', '0.3'])})`,
      () => `${random.pick(['-', 'abs', 'floor', 'ceil', 'round', 'trunc'])}(${of()})`,
      () => `round(${of()}, ${random.pick([0, 1, 3])})`,
      () =>
        `CAST(${of(random.pick(['int', 'decimal', 'double']))} AS DECIMAL(${random.pick(['18, 1', '24, 3', '30, 0'])}))`,
    );
  }

  double(depth: number): string {
    const { random } = this;
    const of = (kind: Kind = 'double'): string => this.of(kind, depth);
    return random.oneOf(
      () => `(${of()} ${random.pick(['+', '-', '*'])} ${of()})`,
      () => `(${of()} ${random.pick(['/', '*', '%'])} ${random.pick(['2', '0.5', '(-4)'])})`,
      () => `${random.pick(['-', 'abs', 'floor', 'ceil', 'round', 'trunc'])}(${of()})`,
      () => `CAST(${this.column('int')} % 1000 AS DOUBLE)`,
    );
  }

  text(depth: number): string {
    const { random } = this;
    const of = (kind: Kind = 'text'): string => this.of(kind, depth);
    return random.oneOf(
      () => `(${of()} || ${of()})`,
      () => `concat(${of()}, ${of(random.pick(['text', 'int', 'date', 'timestamp']))})`,
      () => `${random.pick(['upper', 'lower', 'trim', 'ltrim', 'reverse'])}(${of()})`,
      () => `substr(${of()}, ${1 + random.below(3)}${random.maybe(60, () => `, ${random.below(4)}`)})`,
      () => `${random.pick(['left', 'right', 'repeat'])}(${of()}, ${random.below(5) - 2})`,
      () => `replace(${of()}, ${of()}, ${of()})`,
      () =>
        random.oneOf(
          () => `lpad(${of()}, ${random.below(5)}, 'xy')`,
          () => `split_part(${of()}, 'b', ${1 + random.below(2)})`,
        ),
      () => `CAST(${of(random.pick(['int', 'bool', 'date', 'timestamp']))} AS TEXT)`,
    );
  }

  date(depth: number): string {
    const { random } = this;
    return random.oneOf(
      () => `(${this.of('date', depth)} ${random.pick(['+', '-'])} CAST(${this.column('int')} % 400 AS INT))`,
      () => `CAST(${this.of('timestamp', depth)} AS DATE)`,
    );
  }

  timestamp(depth: number): string {
    const { random } = this;
    const of = (kind: Kind = 'timestamp'): string => this.of(kind, depth);
    const units = ['year', 'quarter', 'month', 'week', 'day', 'hour', 'second'];
    const zone = (): string => `AT TIME ZONE '${random.pick(['Europe/Berlin', 'UTC', 'Asia/Tokyo'])}'`;
    const recent = (): string => `least(${of()}, TIMESTAMP '2030-01-01 00:00:00')`;
    return random.oneOf(
      () => `(${of()} ${random.pick(['+', '-'])} ${this.#interval()})`,
      () => `(${of('date')} ${random.pick(['+', '-'])} ${this.#interval()})`,
      () => `(${this.column('timestamp')} + (${of()} - ${of()}))`,
      () => `(${of()} + CAST(${this.column('int')} % 50 AS INT) * ${this.#interval()})`,
      () => `date_trunc('${random.pick(units)}', ${of()})`,
      () => `CAST(${of(random.pick(['date', 'timestamp']))} AS TIMESTAMP)`,
      () => `(greatest(${recent()}, TIMESTAMP '1960-01-01 00:00:00') ${zone()} ${zone()})`,
    );
  }

  bool(depth: number): string {
    const { random, scope } = this;
    const kind = this.kind();
    const [of, other] = [() => this.of(kind, depth), () => this.of(this.alike(kind), depth)];
    const [test, not] = [() => this.of('bool', depth), () => random.maybe(40, () => 'NOT ')];
    const item = (): string => (random.chance(85) ? this.literal(kind) : random.pick(['NULL', other()]));
    if (scope.subquery && random.chance(25))
      return random.oneOf(
        () => `(${of()} ${not()}IN (${scope.subquery!(this.alike(kind), false)}))`,
        () => `(${of()} ${not()}IN (${scope.subquery!(kind, false)}))`,
        () => `(${not()}EXISTS (${scope.subquery!(kind, random.chance(15))}))`,
        () =>
          `(${of()} ${random.pick(COMPARISONS)} ${random.pick(['ANY', 'ALL'])} (${scope.subquery!(kind, false)}))`,
      );
    return random.oneOf(
      () => `(${of()} ${random.pick(COMPARISONS)} ${other()})`,
      () => `(${of()} ${random.pick(COMPARISONS)} ${this.literal(this.alike(kind))})`,
      () => `(${test()} AND ${test()})`,
      () => `(${test()} OR ${test()})`,
      () => `(NOT ${test()})`,
      () =>
        random.oneOf(
          () => `(${of()} IS ${not()}NULL)`,
          () => `(${test()} IS ${not()}${random.pick(['TRUE', 'FALSE'])})`,
        ),
      () => `(${of()} IS ${not()}DISTINCT FROM ${other()})`,
      () => `(${of()} ${not()}BETWEEN ${other()} AND ${other()})`,
      () => `(${of()} ${not()}IN (${random.several(1, 5, item).join(', ')}))`,
      () => {
        // Several tests of one column are what an optimiser merges.
        const column = this.column(kind);
        const one = (): string =>
          random.chance(50)
            ? `${column} ${random.pick(COMPARISONS)} ${item()}`
            : `${column} ${not()}IN (${random.several(1, 5, item).join(', ')})`;
        return `(${random.several(2, 3, one).join(random.pick([' AND ', ' OR ']))})`;
      },
      () =>
        random.oneOf(
          () =>
            `(${this.of('text', depth)} ${not()}${random.pick(['LIKE', 'ILIKE'])} '${random.pick(['a%', '%b', '%', '_', 'a_b', '%a%', 'a', ''])}')`,
          () => `(${this.#span(depth)} ${random.pick(COMPARISONS)} ${this.#span(depth)})`,
        ),
    );
  }

  /** A call of an aggregate function that gives `kind`. */
  aggregate(kind: Kind, isWindow = false): string {
    const { random } = this;
    const of = (given = kind): string => this.#ofRows(given);
    const distinct = (): string => random.maybe(isWindow ? 0 : 25, () => 'DISTINCT ');
    const calls = [() => `${random.pick(['min', 'max'])}(${of()})`];
    if (['int', 'decimal', 'double'].includes(kind)) calls.push(() => `sum(${distinct()}${of()})`);
    if (kind === 'int')
      calls.push(
        () => 'count(*)',
        () => `count(${distinct()}${of(this.kind())})`,
      );
    if (kind === 'bool') calls.push(() => `${random.pick(['bool_and', 'bool_or'])}(${of()})`);
    if (kind === 'text' && !isWindow && this.scope.identity.length > 0)
      calls.push(() => `string_agg(${of()}, ',' ORDER BY ${this.order(true)})`);
    const call = random.oneOf(...calls) + random.maybe(12, () => ` FILTER (WHERE ${this.of('bool', 1)})`);
    return isWindow ? call : narrowed(call, kind);
  }

  /** An aggregate that is only fit for a result. */
  finalAggregate(): string {
    const { random } = this;
    const small = `${this.column('int')} % 1000`;
    return random.oneOf(
      () => `avg(${this.#ofRows(random.pick(['int', 'decimal', 'double']))})`,
      () => `${random.pick(['stddev', 'var_pop', 'var_samp', 'median'])}(${small})`,
      () => `${random.pick(['min', 'max'])}(${this.column('timestamp')} - ${this.column('timestamp')})`,
    );
  }

  /** A call of a window function that gives `kind`, or without `kind` one that is only fit for a result. */
  window(kind?: Kind): string {
    const { random, scope } = this;
    const partition = random.maybe(60, () => `PARTITION BY ${this.#ofRows(this.kind())} `);
    const bounds = (): string =>
      random.pick([
        'UNBOUNDED PRECEDING AND CURRENT ROW',
        '1 PRECEDING AND 1 FOLLOWING',
        '2 PRECEDING AND 1 PRECEDING',
        'CURRENT ROW AND 2 FOLLOWING',
        '1 FOLLOWING AND 3 FOLLOWING',
        'UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING',
        '1 PRECEDING AND UNBOUNDED FOLLOWING',
      ]);
    const aggregate = (): string => (kind ? this.aggregate(kind, true) : this.finalAggregate());
    const calls = [
      () => `${aggregate()} OVER (${partition}${random.maybe(60, () => `ORDER BY ${this.order(false)}`)})`,
      () =>
        `${aggregate()} OVER (${partition}ORDER BY ${this.#ofRows('int')}${this.direction()} ${random.pick(['RANGE', 'GROUPS'])} BETWEEN ${bounds()})`,
    ];
    const ranks = kind === 'int' ? ['rank', 'dense_rank'] : kind ? [] : ['percent_rank', 'cume_dist'];
    if (ranks.length > 0)
      calls.push(() => `${random.pick(ranks)}() OVER (${partition}ORDER BY ${this.order(false)})`);
    if (scope.identity.length === 0) return random.oneOf(...calls);

    const over = (frame = ''): string => `OVER (${partition}ORDER BY ${this.order(true)}${frame})`;
    const rows = (): string => over(` ROWS BETWEEN ${bounds()}`);
    calls.push(() => `${aggregate()} ${rows()}`);
    if (kind === 'int') calls.push(() => `${random.pick(['row_number()', 'ntile(3)'])} ${over()}`);
    const nulls = (): string => random.maybe(20, () => ' IGNORE NULLS');
    if (kind)
      calls.push(
        () =>
          `${random.pick(['lag', 'lead'])}(${this.#ofRows(kind)}${random.pick(['', ', 2', ', 0'])}) ${over()}`,
        () => `${random.pick(['first_value', 'last_value'])}(${this.#ofRows(kind)}${nulls()}) ${rows()}`,
        () => `nth_value(${this.#ofRows(kind)}, 2) ${rows()}`,
      );
    return random.oneOf(...calls);
  }

  direction(): string {
    return this.random.pick(['', '', ' DESC']) + this.random.pick(['', '', ' NULLS FIRST', ' NULLS LAST']);
  }

  /** Sort keys. With `isTotal` they leave no ties. */
  order(isTotal: boolean): string {
    const keys = this.random.several(isTotal ? 0 : 1, 2, () => this.#ofRows(this.kind()));
    return [...keys, ...(isTotal ? this.scope.identity : [])].map((key) => key + this.direction()).join(', ');
  }

  /** An expression that is no bare number, which a sort key would take for a position. */
  #ofRows(kind: Kind): string {
    const sql = new Expressions(this.random, { ...this.scope, subquery: undefined }).of(
      kind,
      this.random.below(2),
    );
    return /^[(\d.)'-]+$|^'|^(true|false)$/.test(sql) ? `coalesce(${sql})` : sql;
  }

  #choice(kind: Kind, depth: number): string {
    const { random } = this;
    const of = (): string => this.of(kind, depth);
    const narrower: Partial<Record<Kind, Kind>> = { decimal: 'int', timestamp: 'date' };
    const other = (): string => this.of(random.chance(25) ? (narrower[kind] ?? kind) : kind, depth);
    const otherwise = (): string => random.maybe(70, () => ` ELSE ${other()}`);
    const tested = this.kind();
    return random.oneOf(
      () =>
        `CASE ${random.several(1, 2, () => `WHEN ${this.of('bool', depth)} THEN ${of()}`).join(' ')}${otherwise()} END`,
      () =>
        `CASE ${this.of(tested, depth)} ${random.several(1, 2, () => `WHEN ${this.of(this.alike(tested), 0)} THEN ${of()}`).join(' ')}${otherwise()} END`,
      () => `coalesce(${other()}, ${of()})`,
      () => `nullif(${of()}, ${other()})`,
      () => `${random.pick(['greatest', 'least'])}(${other()}, ${of()})`,
    );
  }

  #interval(): string {
    return `INTERVAL '${this.random.pick(INTERVALS)}'`;
  }

  #span(depth: number): string {
    return this.random.chance(40)
      ? this.#interval()
      : `(${this.of('timestamp', depth)} - ${this.of('timestamp', depth)})`;
  }
}
