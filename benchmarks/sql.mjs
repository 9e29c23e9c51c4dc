// Our side of the TPC-H benchmark.
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { from, write } from 'lancewright';
import { connect } from 'lancewright/sql';
import { tpchFolder } from './data.mjs';

const QUERIES = readFileSync(new URL('tpch.sql', import.meta.url), 'utf8')
  .split(';\n')
  .slice(0, -1);

/** Each run leaves its answers at its path, to be checked. */
export async function sql({ input }) {
  for (const file of readdirSync(tpchFolder))
    await write(join(input, file.replace('.parquet', '.lance')), from.parquet(join(tpchFolder, file)), {
      fsync: false,
    });
  const db = await connect(input, { int64: 'number' });
  return async (path) => {
    const answers = [];
    for (const query of QUERIES) answers.push((await db.query(query).toArray()).flatMap(Object.values));
    writeFileSync(path, JSON.stringify(answers));
  };
}
