// Carries out a planned statement.
import { LanceError, hasCode, invalidArgument, show } from '../errors.js';
import { withKeyRequired } from '../ingest/key.js';
import { suggest } from '../options.js';
import type { ReadPlan } from '../operations/scan/plan.js';
import { Scan } from '../reader/scan.js';
import type { OpenTable } from '../table/open.js';
import { matchOf } from './catalog/catalog.js';
import { labelOf, taken } from './catalog/namespaces.js';
import { type Connection, type OwnTable, checkWritable } from './connection.js';
import { copy } from './copy.js';
import type { Command, IfExists, Name } from './engine.js';
import type { Done, ExecuteResult } from './result.js';
import type { Statement } from './statement.js';
import { type DatasetTable, writeTable } from './tables/dataset.js';
import { defineExternal } from './tables/external.js';
import { deleteRowsOf, updateRowsOf } from './tables/row-changes.js';

/** The rows of a query go to `take`, or else nowhere. */
export async function carryOut(
  statement: Statement,
  connection: Connection,
  take?: (rows: ReadPlan) => Promise<void>,
): Promise<ExecuteResult> {
  const {
    rowsWritten = 0,
    rowsDeleted = 0,
    bytesWritten = 0,
    version,
    files,
    filesWritten = files?.length ?? 0,
  } = (await dispatch(statement, connection, take).catch(inSqlTerms)) ?? {};
  return {
    rowsWritten,
    rowsDeleted,
    bytesWritten,
    filesWritten,
    ...(version && { version }),
    ...(files && { files }),
  };
}

async function dispatch(
  statement: Statement,
  connection: Connection,
  take?: (rows: ReadPlan) => Promise<void>,
): Promise<Done> {
  const { command, rows, host, signal } = statement;
  const { catalog } = connection;
  switch (command.kind) {
    case 'query':
      if (take) return take(rows);
      for await (const batch of rows.batches(signal)) batch.close();
      return;
    case 'insert':
      return host.table(command.table).insert(rows, command.overwrite, signal);
    case 'delete':
      return deleteRowsOf(host.table(command.table) as DatasetTable, rows, signal);
    case 'update':
      return updateRowsOf(host.table(command.table) as DatasetTable, rows, signal);
    case 'copy':
      return copy(command, rows, connection.storage, signal);
    case 'createTable':
      return createTable(command, statement, connection);
    case 'createExternalTable':
      return addOwn(command, connection, signal, () => defineExternal(command, connection.storage, signal));
    case 'createView':
      return createView(command, connection, signal);
    case 'drop':
      return drop(command, connection, signal);
    case 'createSchema':
      if (!(await catalog.createSchema(command.namespace, signal)) && command.ifExists === 'refuse')
        throw taken('schema', command.namespace);
      return;
    case 'dropSchema':
      if (!(await catalog.dropSchema(command.namespace, signal)) && !command.mayBeMissing)
        throw new LanceError('NOT_FOUND', `There is no schema ${show(labelOf(command.namespace))}.`);
  }
}

async function createTable(
  { name, ifExists, columns, key }: Command<'createTable'>,
  { rows, signal }: Statement,
  connection: Connection,
): Promise<Done> {
  const { catalog } = connection;
  checkNotOwn(name, connection);
  const schema = columns ? { fields: withKeyRequired(columns, key, true) } : undefined;
  const source = rows.schema.fields.length > 0 ? new Scan(rows) : [];
  const write = (open: OpenTable, mode: 'create' | 'overwrite'): Promise<Done> =>
    writeTable(open, source, { schema, mode, signal });

  const existing = await catalog.find(name, signal);
  if (existing && ifExists === 'keep') return;
  if (existing && ('view' in existing || ifExists === 'refuse'))
    throw taken('view' in existing ? 'view' : 'table', existing.id);
  if (existing) {
    existing.checkWritable();
    return write(existing.open, 'overwrite');
  }
  return catalog
    .createTable(name, (open) => write(open, 'create'), signal)
    .catch((error: unknown) => {
      if (ifExists !== 'keep' || !hasCode(error, 'ALREADY_EXISTS')) throw error;
    });
}

async function createView(
  command: Command<'createView'>,
  connection: Connection,
  signal: AbortSignal,
): Promise<void> {
  const { name, ifExists, sql, columns, isTemporary } = command;
  if (isTemporary) return addOwn(command, connection, signal, async () => ({ view: { sql, columns } }));
  checkNotOwn(name, connection);
  const existing = await connection.catalog.find(name, signal);
  if (existing && ifExists === 'keep') return;
  if (existing && (!('view' in existing) || ifExists === 'refuse'))
    throw taken('view' in existing ? 'view' : 'table', existing.id);
  const isSaved = await connection.catalog.saveView(
    existing?.id ?? name,
    { sql, columns },
    ifExists === 'replace',
    signal,
  );
  if (!isSaved && ifExists === 'refuse') throw taken('view', idOf(name));
}

async function addOwn(
  { name, ifExists }: { readonly name: Name; readonly ifExists: IfExists },
  { own, catalog }: Connection,
  signal: AbortSignal,
  define: () => Promise<OwnTable>,
): Promise<void> {
  if (name.namespace.length > 0)
    throw invalidArgument(
      `${show(labelOf(idOf(name)))} would belong to this connection alone, so it cannot lie in a schema.`,
    );
  const [ours, saved] = [matchOf(name, [...own.keys()]), await catalog.find(name, signal)];
  if ((ours !== undefined || saved) && ifExists === 'keep') return;
  if (saved || (ours !== undefined && ifExists === 'refuse')) throw taken('table or view', idOf(name));
  own.set(ours ?? name.name, await define());
}

async function drop(
  { name, isView, mayBeMissing }: Command<'drop'>,
  connection: Connection,
  signal: AbortSignal,
): Promise<void> {
  const { own, catalog } = connection;
  const [what, label] = [isView ? 'view' : 'table', labelOf(idOf(name))];
  const ours = name.namespace.length === 0 ? matchOf(name, [...own.keys()]) : undefined;
  const found = ours === undefined ? undefined : own.get(ours);
  if (!found) checkWritable(connection, 'DROP');
  const entry = found ? undefined : await catalog.find(name, signal);
  const either = found ?? entry;
  if (either && 'view' in either !== isView)
    throw invalidArgument(`${show(label)} is no ${what}. Use DROP ${isView ? 'TABLE' : 'VIEW'}.`);
  if (found) own.delete(ours!);
  else if (entry) await catalog.drop(entry, signal);
  else if (!mayBeMissing) {
    const known = [...own.keys(), ...(await catalog.namesNear(name, signal))];
    throw new LanceError('NOT_FOUND', `There is no ${what} ${show(label)}. ${suggest(label, known)}`);
  }
}

function checkNotOwn(name: Name, { own }: Connection): void {
  if (name.namespace.length === 0 && matchOf(name, [...own.keys()]) !== undefined)
    throw new LanceError(
      'ALREADY_EXISTS',
      `This connection has a table or view ${show(name.name)} of its own. Drop it, or choose another name.`,
    );
}

function idOf({ namespace, name }: Name): string[] {
  return [...namespace, name];
}

/** The writer's advice names options that a statement lacks. */
function inSqlTerms(error: unknown): never {
  if (error instanceof LanceError && error.code === 'SCHEMA_MISMATCH')
    error.message = error.message
      .replace(/Convert it, or replace the dataset with mode .*/, 'CAST it.')
      .replace(/ To add or drop new columns, .*/, '');
  else if (error instanceof LanceError && error.message.startsWith('A column must be renamed'))
    error.message += ' In a query, name it with AS.';
  throw error;
}
