// Runs generated statements on our engine and on DuckDB, over the same tables.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { LanceError, localStore, write } from 'lancewright';
import { connect } from 'lancewright/sql';
import { Random } from './random';
import { type Rows, differenceOf, duckDbRows, ourRows } from './results';
import { type Generated, Statements, TARGET } from './statements';
import { DECLARATION, NAMES, TABLES, valuesOf } from './tables';

/**
 * The tables of a trial. `small` ones have a few rows. `padded` ones hide as few among many that a view leaves out,
 * so that they are read in several partitions and joined by sorting. `large` ones make sorts and groupings spill.
 */
export type Size = 'small' | 'padded' | 'large';

export interface Verdict {
  /** `unjudged` means that DuckDB failed, and `crashed` that we did with an error that is no refusal. */
  readonly outcome: 'same' | 'refused' | 'unjudged' | 'different' | 'crashed';
  readonly sql: string;
  readonly detail?: string;
}

const LEAST_MEMORY = 16 << 20;
const PADDING_ROWS = 1_000_000;
const COPIES = 4000;

/** The settings that make DuckDB follow PostgreSQL where docs/sql.md says that we do. */
const DIALECT = `SET integer_division = true; SET default_null_order = 'NULLS_LAST_ON_ASC_FIRST_ON_DESC'; SET TimeZone = 'UTC'`;

export class Trial {
  /** Makes the tables that `seed` fixes, in the empty folder `folder` and in DuckDB. */
  static async begin(seed: string, size: Size, folder: string): Promise<Trial> {
    const random = new Random(seed);
    const storage = (uri: string) => localStore(uri, { fsync: false });
    const db = await connect(folder, {
      storage,
      ...((size !== 'small' || random.chance(50)) && { memoryLimit: LEAST_MEMORY }),
    });
    const { DuckDBInstance } = createRequire(join(process.env.TEST_DUCKDB!, 'peer.js'))('@duckdb/node-api');
    const instance = await DuckDBInstance.create(':memory:', {
      threads: '1',
      autoinstall_known_extensions: 'false',
    });
    const duck = await instance.connect();
    await duck.run(`${DIALECT}; CREATE SCHEMA wide`);

    const hasExtremes = random.chance(40);
    for (const name of TABLES) {
      const rows = size === 'large' ? 25 : random.pick([1, 4, 7, 7, 10, 14]);
      const [stored, values] = [
        size === 'padded' ? `padded_${name}` : name,
        valuesOf(random, rows, hasExtremes),
      ];
      const copies = `INSERT INTO ${name} SELECT id + n * ${rows}, ${NAMES} FROM ${name}, generate_series(1, ${COPIES}) AS g(n)`;
      await duck.run(
        `CREATE TABLE ${name} (${DECLARATION.replace('TIMESTAMP(3)', 'TIMESTAMP')}); INSERT INTO ${name} VALUES ${values}`,
      );
      await db.execute(`CREATE TABLE ${stored} (${DECLARATION})`);
      await db.execute(`INSERT INTO ${stored} VALUES ${values}`);
      if (size === 'large') await Promise.all([db.execute(copies), duck.run(copies)]);
      if (size === 'padded') {
        const padding = Array.from({ length: PADDING_ROWS }).fill({ id: -1 });
        await write(storage(join(folder, `${stored}.lance`)), padding);
        await db.execute(`UPDATE ${stored} SET id = id WHERE id IN (1, 3, 4, 6, 9)`);
        await db.execute(`CREATE VIEW ${name} AS SELECT * FROM ${stored} WHERE id <> -1`);
      }
      const widened = ['id', 'k', 'i', 's', 'b'].map((column) => `${column}::HUGEINT AS ${column}`);
      await duck.run(
        `CREATE VIEW wide.${name} AS SELECT * REPLACE (${widened.join(', ')}) FROM main.${name}`,
      );
    }
    return new Trial(seed, size, db, duck, instance);
  }

  constructor(
    readonly seed: string,
    readonly size: Size,
    readonly db,
    readonly duck,
    readonly instance,
  ) {}

  /** Generates statement number `index` of this trial, and judges it. */
  run(index: number): Promise<Verdict> {
    return this.judge(new Statements(new Random(`${this.seed} ${index}`), this.size === 'large').next());
  }

  async judge(statement: Generated): Promise<Verdict> {
    const { sql, isOrdered = false } = statement;
    let ours: Rows;
    try {
      ours = await this.#ours(statement);
    } catch (error) {
      const isRefusal = error instanceof LanceError && error.code !== 'INTERNAL';
      return { outcome: isRefusal ? 'refused' : 'crashed', sql, detail: `${error.code}: ${error.message}` };
    }
    // DuckDB overflows sooner than we do, so what it fails is tried again on integers of 128 bits.
    let theirs: Rows;
    try {
      theirs = await this.#theirs(statement, 'main').catch(() => this.#theirs(statement, 'wide'));
    } catch (error) {
      return { outcome: 'unjudged', sql, detail: error.message };
    }
    let detail = differenceOf(ours, theirs, isOrdered);
    if (detail) {
      // DuckDB's optimiser has faults of its own, such as dropping a LIMIT. Its answer without it decides.
      await this.duck.run('PRAGMA disable_optimizer');
      const plain = await this.#theirs(statement, 'main').catch(() => theirs);
      await this.duck.run('PRAGMA enable_optimizer');
      detail = differenceOf(ours, plain, isOrdered);
    }
    return { outcome: detail ? 'different' : 'same', sql, detail };
  }

  async close(): Promise<void> {
    await this.db.close();
    this.duck.closeSync();
    this.instance.closeSync();
  }

  async #ours({ sql, writes }: Generated): Promise<Rows> {
    if (writes) {
      await this.db.execute(`CREATE OR REPLACE TABLE ${TARGET} AS SELECT * FROM ${TABLES[0]}`);
      await this.db.execute(sql);
    }
    const scan = this.db.query(writes ? `SELECT * FROM ${TARGET}` : sql);
    return ourRows(await scan.toArray(), scan.schema);
  }

  async #theirs({ sql, writes }: Generated, schema: string): Promise<Rows> {
    await this.duck.run(`USE ${schema}`);
    if (writes)
      await this.duck.run(`CREATE OR REPLACE TABLE ${TARGET} AS SELECT * FROM ${TABLES[0]}; ${sql}`);
    return duckDbRows(await this.duck.runAndReadAll(writes ? `SELECT * FROM ${TARGET}` : sql));
  }
}
