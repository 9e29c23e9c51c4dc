// Executes the command that the engine has planned for a statement.
import { LanceError, hasCode, invalidArgument, show } from '../errors.js';
import { withKeyRequired } from '../ingest/index.js';
import type { ReadPlan } from '../operations/index.js';
import { suggest } from '../options.js';
import { Scan } from '../reader/index.js';
import type { OpenTable } from '../table/index.js';
import type { Vocabulary } from '../wording.js';
import { matchName } from './catalog/catalog.js';
import { alreadyExists, labelOf } from './catalog/namespaces.js';
import { type Connection, type TemporaryTable, checkWritable } from './connection.js';
import { copy } from './copy.js';
import type { Command, IfExists, Name } from './engine.js';
import { absoluteLocation } from './file-roots.js';
import type { CommandResult, ExecuteResult } from './result.js';
import type { Statement } from './statement.js';
import { type DatasetTable, writeTable } from './tables/dataset.js';
import { defineFiles } from './tables/external-definition.js';
import { ExternalTable } from './tables/external.js';
import { createIndexOn, dropIndexOf } from './tables/indices.js';
import { deleteRowsOf, mergeRowsOf, updateRowsOf } from './tables/row-changes.js';
import {
  copyVocabulary,
  externalTableVocabulary,
  inSqlTerms,
  indexVocabulary,
  statementVocabulary,
  withQueryAdvice,
} from './vocabulary.js';

/** Executes a planned statement. The rows of a query are passed to `consumeRows`, or dropped without it. */
export async function executeCommand(
  statement: Statement,
  connection: Connection,
  consumeRows?: (rows: ReadPlan) => Promise<void>,
): Promise<ExecuteResult> {
  const {
    rowsWritten = 0,
    rowsDeleted = 0,
    bytesWritten = 0,
    version,
    files,
    filesWritten = files?.length ?? 0,
  } = (await dispatch(statement, connection, consumeRows)) ?? {};
  return {
    rowsWritten,
    rowsDeleted,
    bytesWritten,
    filesWritten,
    ...(version && { version }),
    ...(files && { files }),
  };
}

/**
 * An error of {@link executeCommand}, with advice that works in that statement. A failure of the host is
 * returned as it is: either the application threw it, or the host has worded it already.
 */
export function inStatementTerms(error: unknown, statement: Statement): unknown {
  const vocabulary = vocabularyOf(statement);
  if (!vocabulary || error === statement.host.failure?.error) return error;
  return inSqlTerms(withQueryAdvice(error), vocabulary);
}

/** Undefined where the command runs its caller's code: a sink, or what consumes a query's rows. */
function vocabularyOf({ command, host }: Statement): Vocabulary | undefined {
  switch (command.kind) {
    case 'query':
    case 'describe':
      return undefined;
    case 'insert':
      return host.table(command.table).vocabulary;
    case 'copy':
      return copyVocabulary;
    case 'createExternalTable':
      return externalTableVocabulary;
    case 'createIndex':
      return indexVocabulary;
    default:
      return statementVocabulary;
  }
}

async function dispatch(
  statement: Statement,
  connection: Connection,
  consumeRows?: (rows: ReadPlan) => Promise<void>,
): Promise<CommandResult> {
  const { command, rows, host, signal } = statement;
  const { catalog } = connection;
  switch (command.kind) {
    case 'query':
    case 'describe':
      if (consumeRows) return consumeRows(rows);
      for await (const batch of rows.batches(signal)) batch.close();
      return;
    case 'insert':
      return host.table(command.table).insert(rows, command.overwrite, signal);
    case 'delete':
      return deleteRowsOf(host.table(command.table) as DatasetTable, rows, signal);
    case 'update':
      return updateRowsOf(host.table(command.table) as DatasetTable, rows, signal);
    case 'merge':
      return mergeRowsOf(host.table(command.table) as DatasetTable, rows, signal);
    case 'insertNew':
      return (host.table(command.table) as DatasetTable).insertNew(rows, signal);
    case 'alterTable':
      return (host.table(command.table) as DatasetTable).alter(command.change, signal);
    case 'createIndex':
      return createIndexOn(host.table(command.table) as DatasetTable, command, signal);
    case 'dropIndex':
      return dropIndexOf(host.table(command.table) as DatasetTable, command, signal);
    case 'copy':
      await connection.fileRoots.check(absoluteLocation(command.location));
      return copy(command, rows, connection.storage, signal);
    case 'createTable':
      return createTable(command, statement, connection);
    case 'createExternalTable':
      return addTemporary(command, connection, signal, async () => {
        const declaration = {
          ...command,
          label: command.name.name,
          verb: 'CREATE EXTERNAL TABLE',
          locations: [command.location],
        };
        const table = new ExternalTable(await defineFiles(declaration, connection, signal), connection);
        return { open: () => table };
      });
    case 'createView':
      return createView(command, connection, signal);
    case 'drop':
      return drop(command, connection, signal);
    case 'createSchema':
      if (!(await catalog.createSchema(command.namespace, signal)) && command.ifExists === 'refuse')
        throw alreadyExists('schema', command.namespace);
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
): Promise<CommandResult> {
  const { catalog } = connection;
  checkNotTemporary(name, connection);
  const schema = columns ? { fields: withKeyRequired(columns, key, true) } : undefined;
  const source = rows.schema.fields.length > 0 ? new Scan(rows) : [];
  const write = (open: OpenTable, mode: 'create' | 'overwrite'): Promise<CommandResult> =>
    writeTable(open, source, { schema, mode, signal });

  const existing = await catalog.find(name, signal);
  if (existing && ifExists === 'keep') return;
  if (existing && ('view' in existing || ifExists === 'refuse'))
    throw alreadyExists('view' in existing ? 'view' : 'table', existing.id);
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
  if (isTemporary) return addTemporary(command, connection, signal, async () => ({ view: { sql, columns } }));
  checkNotTemporary(name, connection);
  const existing = await connection.catalog.find(name, signal);
  if (existing && ifExists === 'keep') return;
  if (existing && (!('view' in existing) || ifExists === 'refuse'))
    throw alreadyExists('view' in existing ? 'view' : 'table', existing.id);
  const isSaved = await connection.catalog.saveView(
    existing?.id ?? name,
    { sql, columns },
    ifExists === 'replace',
    signal,
  );
  if (!isSaved && ifExists === 'refuse') throw alreadyExists('view', idOf(name));
}

async function addTemporary(
  { name, ifExists }: { readonly name: Name; readonly ifExists: IfExists },
  { temporaryTables, catalog }: Connection,
  signal: AbortSignal,
  define: () => Promise<TemporaryTable>,
): Promise<void> {
  if (name.namespace.length > 0)
    throw invalidArgument(
      `${show(labelOf(idOf(name)))} would belong to this connection alone, so it cannot lie in a schema.`,
    );
  const [temporaryName, saved] = [
    matchName(name, [...temporaryTables.keys()]),
    await catalog.find(name, signal),
  ];
  if ((temporaryName !== undefined || saved) && ifExists === 'keep') return;
  if (saved || (temporaryName !== undefined && ifExists === 'refuse'))
    throw alreadyExists('table or view', idOf(name));
  temporaryTables.set(temporaryName ?? name.name, await define());
}

async function drop(
  { name, isView, mayBeMissing }: Command<'drop'>,
  connection: Connection,
  signal: AbortSignal,
): Promise<void> {
  const { temporaryTables, catalog } = connection;
  const [what, label] = [isView ? 'view' : 'table', labelOf(idOf(name))];
  const temporaryName =
    name.namespace.length === 0 ? matchName(name, [...temporaryTables.keys()]) : undefined;
  const temporary = temporaryName === undefined ? undefined : temporaryTables.get(temporaryName);
  if (!temporary) checkWritable(connection, 'DROP');
  const entry = temporary ? undefined : await catalog.find(name, signal);
  const target = temporary ?? entry;
  if (target && 'view' in target !== isView)
    throw invalidArgument(`${show(label)} is no ${what}.`, {
      remedy: `use DROP ${isView ? 'TABLE' : 'VIEW'}`,
    });
  if (temporary) temporaryTables.delete(temporaryName!);
  else if (entry) await catalog.drop(entry, signal);
  else if (!mayBeMissing) {
    const known = [...temporaryTables.keys(), ...(await catalog.namesNear(name, signal))];
    throw new LanceError('NOT_FOUND', `There is no ${what} ${show(label)}. ${suggest(label, known)}`);
  }
}

function checkNotTemporary(name: Name, { temporaryTables }: Connection): void {
  if (name.namespace.length === 0 && matchName(name, [...temporaryTables.keys()]) !== undefined)
    throw new LanceError(
      'ALREADY_EXISTS',
      `This connection has a table or view ${show(name.name)} of its own.`,
      { remedy: ['drop it', 'choose another name'] },
    );
}

function idOf({ namespace, name }: Name): string[] {
  return [...namespace, name];
}
