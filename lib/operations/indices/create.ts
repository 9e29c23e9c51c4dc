// Creates and drops indices.

import { retry } from '../../async/retry.js';
import { LanceError, invalidArgument, show } from '../../errors.js';
import { type FieldChain, whyNotIndexable } from '../../indices/column.js';
import { SYSTEM_PREFIX, type StoredIndex, indexNamed } from '../../indices/coverage.js';
import { type Definition, definitionFor } from '../../indices/definition.js';
import { kindOf, optionsOf } from '../../indices/details.js';
import { aKind } from '../../indices/options.js';
import { aName, checkOption, checkValue } from '../../options.js';
import { refuseFeature, whyNoSegments } from '../../table/features.js';
import { fieldsOnPath, pathOf } from '../../table/field-paths.js';
import type { Snapshot } from '../../table/snapshot.js';
import { StaleRead } from '../../transaction/conflicts.js';
import type { WriterContext } from '../../transaction/context.js';
import type { FieldPath } from '../../transaction/operation.js';
import { isDuplicate } from '../../transaction/preconditions.js';
import { commitChange, runTransaction, snapshotFor } from '../../transaction/transaction.js';
import { caller, option, phrase } from '../../wording.js';
import { aPath } from '../columns.js';
import { type WriteResult, resultOf, writeResultOf } from '../result.js';
import { writeInOneCommit } from '../write/one-commit.js';
import { buildSegments } from './build.js';
import type { CreateIndexOptions, DropIndexOptions } from './options.js';
import { withIndicesCurrent } from './update.js';

const CALLER = 'writer.createIndex';

/** How often a build starts again because another writer has changed its column, or removed the files that it read. */
const MAX_BUILDS = 3;

export async function createIndex(
  context: WriterContext,
  column: FieldPath,
  given: CreateIndexOptions,
): Promise<WriteResult> {
  checkValue(phrase`${caller(CALLER)}the column`, column, aPath);
  checkChoices(given);
  const { table, settings } = context;
  const options = { ...given };
  if (settings.schema && !(await table.latest(given.signal))) {
    const { signal, expectedVersion } = given;
    const { version } = await writeInOneCommit(
      context,
      { kind: 'array', items: [] },
      { signal, expectedVersion },
    );
    if (expectedVersion !== undefined) options.expectedVersion = version;
  }
  const attempts = { attempts: MAX_BUILDS, when: (error: unknown) => error instanceof StaleRead };
  const result = await retry(attempts, async () =>
    build(context, await snapshotFor(context, 'addSegments', options), column, options),
  );
  return withIndicesCurrent(context, result, options);
}

export async function dropIndex(
  context: WriterContext,
  name: string,
  options: DropIndexOptions,
): Promise<WriteResult> {
  checkValue(phrase`${caller('writer.dropIndex')}the index's name`, name, aName);
  const { ifExists = false } = options;
  return writeResultOf(await commitChange(context, { kind: 'dropIndex', name, ifExists }, options));
}

export function defaultIndexName(path: readonly string[]): string {
  return `${path.join('.')}_idx`;
}

async function build(
  context: WriterContext,
  snapshot: Snapshot,
  column: FieldPath,
  options: CreateIndexOptions,
): Promise<WriteResult> {
  const { table } = context;
  if (isDuplicate(table, snapshot, options.checkpoint))
    return resultOf(snapshot.version, { duplicate: true });
  const feature = whyNoSegments(snapshot);
  if (feature) refuseFeature(table.store.uri, 'index', feature);
  const chain = fieldsOnPath(snapshot.fields, column, CALLER);
  const refusal = whyNotIndexable(options.kind, chain);
  if (refusal) throw refusal;

  const { name = defaultIndexName(pathOf(chain)), replace = false } = options;
  if (name.startsWith(SYSTEM_PREFIX))
    throw invalidArgument(`Lance keeps the names of indices that begin with ${SYSTEM_PREFIX} for itself.`, {
      remedy: phrase`give another ${option('name')}`,
    });
  const definition = definitionFor(options, chain);
  const existing = replace ? undefined : indexNamed(snapshot, name);
  if (existing) checkSame(existing, chain, definition, options);
  const { fragments } = snapshot;
  const trains = options.kind === 'vector' && fragments.length > 0;
  const plan = { name, chain, definition, fragments, trains, follows: replace ? 'any' : 'none' } as const;
  const plans = existing ? [] : [plan];
  const success = await runTransaction(context, snapshot, options, async (files) => ({
    kind: 'addSegments',
    segments: await buildSegments(context, snapshot, plans, files, options),
  })).catch(async (error: unknown) => {
    if (!(await table.isOutdatedBy(error, snapshot))) throw error;
    const problem = `Another writer removed files of ${table.store.uri} from which index ${show(name)} was being built`;
    throw new StaleRead('CONFLICT', `${problem}. Nothing was committed.`, {
      remedy: 'try again',
      cause: error,
    });
  });
  return writeResultOf(success);
}

function checkChoices(options: CreateIndexOptions): void {
  checkOption(CALLER, 'kind', options.kind, aKind);
  if (options.kind !== 'fullText') return;
  const ngram = option('tokenizer', { value: 'ngram' });
  if (options.ngramLength !== undefined && options.tokenizer !== 'ngram')
    throw invalidArgument(phrase`${caller(CALLER)}${option('ngramLength')} needs ${ngram}.`);
  if (options.positions && options.tokenizer === 'ngram')
    throw invalidArgument(phrase`${caller(CALLER)}the tokens of ${ngram} have no ${option('positions')}.`);
}

/** `ALREADY_EXISTS` unless `existing` is the index that was asked for. A vector index may differ in what was left open. */
function checkSame(
  existing: StoredIndex,
  chain: FieldChain,
  wanted: Definition,
  given: CreateIndexOptions,
): void {
  const { message } = existing.segments.at(-1)!;
  const [has, wants] = [optionsOf(message), optionsOf(wanted)];
  if (given.kind === 'vector' && given.bits === undefined) delete wants.bits;
  const differing = Object.keys(wants).find((name) => has[name] !== wants[name]);
  let difference: string | undefined;
  if (message.fields?.[0] !== chain.at(-1)!.id) difference = 'is on another column';
  else if (kindOf(message) !== wanted.kind) difference = `is a ${kindOf(message)} index`;
  else if (differing) difference = `has ${differing} ${show(has[differing])}, not ${show(wants[differing])}`;
  if (!difference) return;
  throw new LanceError(
    'ALREADY_EXISTS',
    `There is an index ${show(existing.name)} already, and it ${difference}.`,
    {
      remedy: [
        phrase`pass ${option('replace', { value: true })}`,
        phrase`give this one another ${option('name')}`,
      ],
    },
  );
}
