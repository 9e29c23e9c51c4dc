// Generates queries and DML over the tables of `tables.ts`.
import { type Column, Expressions, type Scope, narrowed } from './expressions';
import type { Random } from './random';
import { COLUMNS, type Kind, NAMES, TABLES } from './tables';

/** The table that generated DML changes. It starts as a copy of the first of `TABLES`. */
export const TARGET = 'target';

export interface Generated {
  readonly sql: string;
  readonly writes?: boolean;
  /** Whether the statement fixes the order of its rows. */
  readonly isOrdered?: boolean;
}

interface From extends Scope {
  readonly sql: string;
}

const JOINS = ['JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN'];

export class Statements {
  #aliases = 0;

  /** With `isLarge`, tables are joined and correlated only by `id`, so that no result is larger than they are. */
  constructor(
    readonly random: Random,
    readonly isLarge: boolean,
  ) {}

  next(): Generated {
    const { random } = this;
    if (random.chance(15)) return { sql: this.#write(), writes: true };
    if (random.chance(4)) return { sql: this.#starOfUsing() };
    if (random.chance(6)) return this.#ranked();
    if (random.chance(3) && !this.isLarge) return { sql: this.#recursive() };
    const kinds = this.#kinds();
    const depth = random.pick([0, 1, 1, 2]);
    if (random.chance(6)) {
      const source = (alias: string): From => ({ sql: `shared ${alias}`, ...this.#derived(alias, kinds) });
      const from = this.isLarge ? source('x') : this.#joined(source('x'), source('y'));
      return { sql: `WITH shared AS (${this.#query(kinds, 1)}) ${this.#select(this.#kinds(), from, 0)}` };
    }
    if (random.chance(30)) return { sql: this.#ordered(this.#query(kinds, depth), kinds), isOrdered: true };
    return {
      sql: random.chance(25)
        ? this.#select([...kinds, undefined], this.#from(depth), depth)
        : this.#query(kinds, depth),
    };
  }

  #kinds(): Kind[] {
    return this.random.several(1, 3, () => this.#in({ columns: [], identity: [] }).kind());
  }

  #in(scope: Scope, depth = 0): Expressions {
    const subquery = (kind: Kind, isScalar: boolean): string =>
      this.#subquery(scope, kind, isScalar, depth - 1);
    return new Expressions(this.random, { ...scope, subquery: depth > 0 ? subquery : undefined });
  }

  /** A query with the columns `c0`, `c1` and so on. */
  #query(kinds: readonly Kind[], depth: number): string {
    const { random } = this;
    const select = (of = kinds): string => this.#select(of, this.#from(depth), depth);
    if (depth === 0 || random.chance(82)) return select();
    const widened = kinds.map((kind) => (kind === 'decimal' && random.chance(30) ? 'int' : kind));
    const operation = random.pick(['UNION', 'UNION ALL', 'UNION ALL', 'EXCEPT', 'INTERSECT']);
    return `(${select(widened)}) ${operation} (${this.#query(kinds, depth - 1)})`;
  }

  #ordered(query: string, kinds: readonly Kind[]): string {
    const { random } = this;
    const direction = (): string => this.#in({ columns: [], identity: [] }).direction();
    const keys = kinds.map((_, index) => random.pick([`c${index}`, `${index + 1}`]) + direction());
    const limit = random.maybe(
      65,
      () => ` LIMIT ${random.below(6)}${random.maybe(30, () => ` OFFSET ${random.below(4)}`)}`,
    );
    return `${query} ORDER BY ${(random.chance(50) ? keys : keys.toReversed()).join(', ')}${limit}`;
  }

  /** A `SELECT` of these kinds. An undefined kind stands for a value that is only fit for a result. */
  #select(kinds: readonly (Kind | undefined)[], from: From, depth: number, condition?: string): string {
    const { random } = this;
    const [rows, plain] = [this.#in(from, depth), this.#in(from)];
    const tests = [condition, random.maybe(55, () => rows.of('bool', 1 + random.below(2)))].filter(Boolean);
    const source = `FROM ${from.sql}${tests.length > 0 ? ` WHERE ${tests.join(' AND ')}` : ''}`;
    const list = (item: (kind: Kind | undefined) => string): string =>
      kinds.map((kind, index) => `${item(kind)} AS c${index}`).join(', ');
    const value = (kind: Kind | undefined): string =>
      kind ? (random.chance(40) ? rows : plain).of(kind, random.below(3)) : plain.final(1);
    const shape = random.below(100);
    if (shape < 55) return `SELECT ${random.maybe(15, () => 'DISTINCT ')}${list(value)} ${source}`;
    if (shape < 70)
      return `SELECT ${list((kind) => (random.chance(65) ? narrowed(plain.window(kind), kind) : value(kind)))} ${source}`;

    const keys = random.several(0, 2, (): Column => {
      const column = random.pick(from.columns);
      return random.chance(75)
        ? column
        : { kind: column.kind, sql: `coalesce(${column.sql}, ${plain.of(column.kind, 1)})` };
    });
    const aggregates = [...kinds, 'int' as const].flatMap((kind) =>
      kind ? { kind, sql: plain.aggregate(kind) } : [],
    );
    const groups = this.#in({ columns: [...keys, ...aggregates], identity: [] });
    const names = [...new Set(keys.map(({ sql }) => sql))].join(', ');
    const grouping = random.chance(85)
      ? names
      : random.pick([
          `ROLLUP (${names})`,
          `CUBE (${names})`,
          `GROUPING SETS ((${names}), (${keys[0]?.sql}), ())`,
        ]);
    const having = random.maybe(25, () => ` HAVING ${groups.of('bool', 1)}`);
    const items = list((kind) =>
      !kind
        ? plain.finalAggregate()
        : keys.length === 0
          ? plain.aggregate(kind)
          : random.chance(75)
            ? groups.column(kind)
            : groups.of(kind, 1),
    );
    return `SELECT ${items} ${source}${names && ` GROUP BY ${grouping}`}${having}`;
  }

  #subquery(outer: Scope, kind: Kind, isScalar: boolean, depth: number): string {
    const { random } = this;
    const from = random.chance(80) ? this.#firstTable(random.chance(10)) : this.#from(depth);
    const mayCorrelate = !this.isLarge || (outer.identity.length > 0 && from.identity.length > 0);
    const condition = mayCorrelate && random.chance(55) ? this.#match(from, outer, isScalar) : undefined;
    if (!isScalar)
      return condition || random.chance(70)
        ? this.#select([kind], from, depth, condition)
        : this.#query([kind], depth);
    if (!condition && random.chance(25))
      return `${this.#select([kind], from, depth)} ORDER BY 1${this.#in(from).direction()} LIMIT 1`;
    const rows = this.#in(from);
    const tests = [condition, random.maybe(30, () => rows.of('bool', 1))].filter(Boolean).join(' AND ');
    const aggregate = this.#in({ columns: [{ kind, sql: rows.aggregate(kind) }], identity: [] });
    const item = random.chance(75)
      ? aggregate.column(kind)
      : `coalesce(${aggregate.column(kind)}, ${aggregate.of(kind, 1)})`;
    return `SELECT ${item} FROM ${from.sql}${tests && ` WHERE ${tests}`}${random.maybe(10, () => ` HAVING count(*) ${random.pick(['>', '<', '='])} ${random.below(3)}`)}`;
  }

  /** A condition between the rows of two scopes. */
  #match(left: Scope, right: Scope, isEquality = false): string {
    const { random } = this;
    const [a, b] = [this.#in(left), this.#in(right)];
    const both = this.#in({ columns: [...left.columns, ...right.columns], identity: [] });
    const pair = (): string => {
      const { kind, sql } = random.pick(random.chance(50) ? left.columns.slice(0, 3) : left.columns);
      const operator =
        isEquality || random.chance(70)
          ? '='
          : random.pick(['<', '>=', '<>', 'IS NOT DISTINCT FROM', 'IS NOT DISTINCT FROM']);
      return `(${random.chance(85) || isEquality ? sql : a.of(kind, 1)} ${operator} ${b.of(a.alike(kind), Number(random.chance(15)))})`;
    };
    const first = this.isLarge ? `${left.identity[0]} = ${right.identity[0]} + ${random.below(3)}` : pair();
    if (random.chance(60)) return first;
    if (isEquality || random.chance(40)) return `${first} AND ${pair()}`;
    return `(${first} ${this.isLarge || random.chance(80) ? 'AND' : 'OR'} ${both.of('bool', 1)})`;
  }

  #table(name = this.random.pick(TABLES), alias = `a${++this.#aliases}`): From {
    const columns = [{ name: 'id', kind: 'int' as Kind }, ...COLUMNS].map((column) => ({
      sql: `${alias}.${column.name}`,
      kind: column.kind,
    }));
    return { sql: `${name} AS ${alias}`, columns, identity: [`${alias}.id`] };
  }

  /** A table that may go by its own name, and so hide one of an outer query. With `isBare` its columns go by theirs. */
  #firstTable(isBare: boolean): From {
    const name = this.random.pick(TABLES);
    if (isBare) {
      const table = this.#table(name);
      return {
        ...table,
        columns: table.columns.map(({ sql, kind }) => ({ sql: sql.split('.')[1].toUpperCase(), kind })),
      };
    }
    return this.random.chance(40) ? { ...this.#table(name, name), sql: name } : this.#table(name);
  }

  #lateral(left: From): From {
    const [kinds, alias, inner] = [this.#kinds(), `a${++this.#aliases}`, this.#table()];
    const right = `LATERAL (${this.#select(kinds, inner, 0, this.#match(inner, left))}) AS ${alias}`;
    const sql = `${left.sql} ${this.random.chance(50) ? `CROSS JOIN ${right}` : `LEFT JOIN ${right} ON true`}`;
    return { sql, columns: [...left.columns, ...this.#derived(alias, kinds).columns], identity: [] };
  }

  /** A query that picks rows by their place in an order of the source's columns. */
  #ranked(): Generated {
    const { random } = this;
    const from = random.chance(70) ? this.#table() : this.#joined(this.#table(), this.#table());
    const rows = this.#in(from);
    // The aliases are also the names of columns.
    const items = ['k', 'i'].map((alias) => `${rows.of(rows.kind(), 1)} AS ${alias}`).join(', ');
    const [key, order] = [random.pick(from.columns).sql, rows.order(true)];
    return random.oneOf<Generated>(
      () => ({
        sql: `SELECT ${items} FROM ${from.sql} ORDER BY ${order} LIMIT ${1 + random.below(8)}`,
        isOrdered: true,
      }),
      () => ({
        sql: `SELECT DISTINCT ON (${key}) ${items} FROM ${from.sql} ORDER BY ${key}, ${order}`,
        isOrdered: true,
      }),
      () => ({
        sql: `SELECT ${items} FROM ${from.sql} QUALIFY ${rows.window('int')} ${random.pick(['<=', '='])} ${1 + random.below(2)}`,
      }),
    );
  }

  #derived(alias: string, kinds: readonly Kind[]): Scope {
    return { columns: kinds.map((kind, index) => ({ sql: `${alias}.c${index}`, kind })), identity: [] };
  }

  #relation(depth: number): From {
    if (depth === 0 || this.random.chance(70)) return this.#table();
    const [kinds, alias] = [this.#kinds(), `a${++this.#aliases}`];
    const query = this.#query(kinds, depth - 1);
    return {
      sql: `(${this.random.chance(20) ? this.#ordered(query, kinds) : query}) AS ${alias}`,
      ...this.#derived(alias, kinds),
    };
  }

  #from(depth: number): From {
    const { random } = this;
    if (random.chance(6)) return this.#using();
    let from = random.chance(25) ? this.#firstTable(false) : this.#relation(depth);
    if (depth > 0 && random.chance(4) && from.identity.length > 0) return this.#lateral(from);
    for (
      let joins = random.pick([0, 0, 0, 1, 1, 2]);
      joins > 0 && !(this.isLarge && from.identity.length === 0);
      joins--
    )
      from = this.#joined(from, this.#relation(this.isLarge ? 0 : depth));
    return from;
  }

  #joined(left: From, right: From): From {
    const isCross = !this.isLarge && this.random.chance(8);
    const join = isCross
      ? `CROSS JOIN ${right.sql}`
      : `${this.random.pick(JOINS)} ${right.sql} ON ${this.#match(left, right)}`;
    const identity =
      left.identity.length > 0 && right.identity.length > 0 ? [...left.identity, ...right.identity] : [];
    return { sql: `${left.sql} ${join}`, columns: [...left.columns, ...right.columns], identity };
  }

  /** Joins by `USING` or `NATURAL`. The shared column comes first in each table, where DuckDB's `*` is the standard's. */
  #using(): From {
    const { random } = this;
    const key = `key${++this.#aliases}`;
    const parts = random.several(2, 3, () => {
      const [alias, { name, kind }] = [`a${++this.#aliases}`, random.pick(COLUMNS)];
      const sql = `(SELECT ${this.isLarge ? 'id' : random.pick(['k', 'i', 'id'])} AS ${key}, ${name} AS of_${alias} FROM ${random.pick(TABLES)}) AS ${alias}`;
      return {
        sql,
        columns: [
          { sql: `of_${alias}`, kind },
          { sql: `${alias}.${key}`, kind: 'int' as Kind },
        ],
      };
    });
    const joins = parts
      .slice(1)
      .map(({ sql }) =>
        random.chance(25)
          ? `NATURAL ${random.pick(JOINS)} ${sql}`
          : `${random.pick(JOINS)} ${sql} USING (${key})`,
      );
    const shared: Column = { sql: key, kind: 'int' };
    return {
      sql: [parts[0].sql, ...joins].join(' '),
      columns: [shared, shared, ...parts.flatMap((part) => part.columns)],
      identity: [],
    };
  }

  #starOfUsing(): string {
    const from = this.#using();
    return `SELECT * FROM ${from.sql}${this.random.maybe(40, () => ` WHERE ${this.#in(from).of('bool', 1)}`)}`;
  }

  #recursive(): string {
    const { random } = this;
    const table = this.#table();
    const first = `SELECT CAST(${this.#in(table).column('int')} % 5 AS BIGINT), CAST(0 AS BIGINT) FROM ${table.sql}`;
    const step = random.pick([
      'SELECT (c0 * 2 + 1) % 7, c1 + 1 FROM walk WHERE c1 < 3',
      'SELECT t2.id, c1 + 1 FROM walk JOIN t2 ON t2.k = c0 WHERE c1 < 2',
    ]);
    const from = { sql: 'walk', ...this.#derived('walk', ['int', 'int']) };
    return `WITH RECURSIVE walk(c0, c1) AS (${first} ${random.pick(['UNION', 'UNION ALL'])} ${step}) ${this.#select(this.#kinds(), from, 0)}`;
  }

  #write(): string {
    const { random } = this;
    const target = this.#table(TARGET, TARGET);
    const rows = this.#in(target, 2);
    const where = (): string => random.maybe(90, () => ` WHERE ${rows.of('bool', 1 + random.below(2))}`);
    const changed = [...new Set(random.several(1, 2, () => random.pick(COLUMNS)))];
    const assign = (values: Expressions): string =>
      changed.map(({ name, kind }) => `${name} = ${values.of(kind, 1)}`).join(', ');
    const other = this.#table();
    const kinds = changed.map(({ kind }) => kind);
    const joined = this.#in({ columns: [...target.columns, ...other.columns], identity: [] });
    return random.oneOf(
      () => `DELETE FROM ${TARGET}${where()}`,
      () => `DELETE FROM ${TARGET}${where()}`,
      () => `DELETE FROM ${TARGET} USING ${other.sql} WHERE ${this.#match(target, other)}`,
      () => `UPDATE ${TARGET} SET ${assign(rows)}${where()}`,
      () => {
        const clauses = [
          `WHEN MATCHED AND ${joined.of('bool', 1)} THEN DELETE`,
          `WHEN MATCHED AND ${joined.of('bool', 1)} THEN UPDATE SET ${assign(joined)}`,
          `WHEN NOT MATCHED AND ${this.#in(other).of('bool', 1)} THEN INSERT (id, k) VALUES (-2, ${this.#in(other).column('int')} % 9)`,
          `WHEN NOT MATCHED BY SOURCE AND ${this.#in(target).of('bool', 1)} THEN DELETE`,
        ];
        const kept = random.below(clauses.length);
        const chosen = clauses.filter((_, index) => index === kept || random.chance(50));
        return `MERGE INTO ${TARGET} USING ${other.sql} ON ${other.identity[0]} = ${TARGET}.id + 2 ${chosen.join(' ')}`;
      },
      () =>
        `UPDATE ${TARGET} SET ${assign(joined)} FROM ${other.sql} WHERE ${other.identity[0]} = ${TARGET}.id + 1 AND ${joined.of('bool', 1)}`,
      () =>
        `INSERT INTO ${TARGET} (id, ${changed.map(({ name }) => name).join(', ')}) SELECT -1, * FROM (${this.#query(kinds, 1)}) AS given`,
      () => `INSERT INTO ${TARGET} SELECT id + 1, ${NAMES} FROM ${TARGET}${where()}`,
    );
  }
}
