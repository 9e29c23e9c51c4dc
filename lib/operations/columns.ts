// Adds, drops and renames columns.
import { checkTypes } from '../ingest/options.js';
import { aString, anObject, areStrings, checkValue } from '../options.js';
import { checkName } from '../schema/check.js';
import type { DataType } from '../schema/types.js';
import type { WriterContext } from '../transaction/context.js';
import type { SchemaChange } from '../transaction/operation.js';
import type { ChangeOptions } from '../transaction/options.js';
import { commitChange } from '../transaction/transaction.js';
import { caller, phrase } from '../wording.js';
import { type WriteResult, writeResultOf } from './result.js';

export async function addColumns(
  context: WriterContext,
  types: Readonly<Record<string, DataType>>,
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue(phrase`${caller('writer.addColumns')}types`, types, {
    ...anObject,
    expected: 'an object such as { score: t.float64() }',
  });
  return alterSchema(context, { add: checkTypes(types) }, options);
}

export async function dropColumns(
  context: WriterContext,
  names: readonly string[],
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue(phrase`${caller('writer.dropColumns')}names`, names, {
    expected: 'an array of names',
    accepts: areStrings,
  });
  return alterSchema(context, { drop: [...names] }, options);
}

export async function renameColumn(
  context: WriterContext,
  from: string,
  to: string,
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue(phrase`${caller('writer.renameColumn')}the old name`, from, aString);
  checkValue(phrase`${caller('writer.renameColumn')}the new name`, to, aString);
  checkName(to, [], true);
  return alterSchema(context, { rename: from, to }, options);
}

async function alterSchema(
  context: WriterContext,
  change: SchemaChange,
  options: ChangeOptions,
): Promise<WriteResult> {
  return writeResultOf(await commitChange(context, { kind: 'alterSchema', change }, options));
}
