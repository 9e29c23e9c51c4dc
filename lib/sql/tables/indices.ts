// Carries out CREATE INDEX and DROP INDEX.
import { LanceError, invalidArgument, show } from '../../errors.js';
import { type IndexKind, describeIndices } from '../../indices/index.js';
import { writerSettings } from '../../ingest/index.js';
import {
  type CreateIndexOptions,
  type WriteResult,
  createIndex,
  createIndexRules,
  defaultIndexName,
  dropIndex,
} from '../../operations/index.js';
import { checkOptions, suggest } from '../../options.js';
import { contextOf } from '../../transaction/index.js';
import type { Command } from '../engine.js';
import { INDEX_SETTINGS, readSettings } from '../settings.js';
import type { DatasetTable } from './dataset.js';

/** What may follow `USING`, in lower case and without underscores. */
const METHODS = new Map<string, IndexKind>([
  ['btree', 'btree'],
  ['bitmap', 'bitmap'],
  ['fulltext', 'fullText'],
  ['inverted', 'fullText'],
  ['vector', 'vector'],
]);

export async function createIndexOn(
  table: DatasetTable,
  { name: given, column, method, options: settings, mayExist }: Command<'createIndex'>,
  signal: AbortSignal,
): Promise<WriteResult | undefined> {
  const kind = METHODS.get((method ?? 'btree').toLowerCase().replaceAll('_', ''));
  if (!kind)
    throw invalidArgument(
      `There is no index method ${show(method)}. ${suggest(method!, [...METHODS.keys()])}`,
    );
  const name = given ?? defaultIndexName(column);
  const verb = 'CREATE INDEX';
  const options = {
    ...readSettings<Record<string, unknown>>(verb, settings, INDEX_SETTINGS[kind]),
    kind,
    name,
    signal,
  } as CreateIndexOptions;
  checkOptions(verb, options, createIndexRules(options));
  if (await storedName(table, name)) {
    if (mayExist) return undefined;
    throw new LanceError('ALREADY_EXISTS', `Table ${show(table.label)} has an index ${show(name)} already.`, {
      remedy: ['drop it first', 'add IF NOT EXISTS'],
    });
  }
  return createIndex(contextOf(table.open, writerSettings({})), column, options);
}

export async function dropIndexOf(
  table: DatasetTable,
  { name, mayBeMissing: ifExists }: Command<'dropIndex'>,
  signal: AbortSignal,
): Promise<WriteResult> {
  const context = contextOf(table.open, writerSettings({}));
  return dropIndex(context, (await storedName(table, name)) ?? name, { ifExists, signal });
}

/** The name of the table's index that is spelt so, or else that differs from it only in case. */
async function storedName({ open, snapshot }: DatasetTable, name: string): Promise<string | undefined> {
  const names = (await describeIndices(open, snapshot)).map((index) => index.name);
  return names.includes(name) ? name : names.find((stored) => stored.toLowerCase() === name.toLowerCase());
}
