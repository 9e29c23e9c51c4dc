import { join } from 'node:path';
import { write } from 'lancewright';
import { connect } from 'lancewright/sql';
import { freshPath } from './datasets';

const open = [];

/** A connection with `int64: 'number'`, which is closed after the tests. `rows` and `values` run a query. */
export async function connected(location, options = {}) {
  const db = await connect(location, { int64: 'number', ...options });
  open.push(db);
  const rows = (text, parameters?) => db.query(text, parameters).toArray();
  const values = async (text, parameters?) => (await rows(text, parameters)).flatMap(Object.values);
  return { db, rows, values };
}

/** A catalog in a new folder, with a table for each source, or each pair of a source and its options. */
export async function lake(tables = {}, options = {}) {
  const folder = freshPath('lake');
  const pathOf = (name) => join(folder, `${name}.lance`);
  for (const [name, given] of Object.entries<object>(tables))
    await ('source' in given
      ? write(pathOf(name), given.source, given['options'])
      : write(pathOf(name), given));
  return { folder, pathOf, ...(await connected(folder, options)) };
}

export async function runAll(db, ...statements: string[]) {
  for (const statement of statements) await db.execute(statement);
}

afterAll(() => Promise.all(open.map((db) => db.close())));
