import { checkMergeOptions } from '../../ingest/merge-options.js';
import { type IngestOptions, checkBases, ingestRules } from '../../ingest/options.js';
import type { Rules } from '../../options.js';
import type { AddRows } from '../../transaction/operation.js';
import { type CommitOptions, checkCheckpoint, commitRules } from '../../transaction/options.js';

/** The options of one write. */
export type WriteOptions<Column extends string = string> = IngestOptions & CommitOptions<Column>;

export const writeRules: Rules<WriteOptions> = { ...ingestRules, ...commitRules };

/**
 * Checks and copies the nested options, such as `checkpoint`. `options` must have passed {@link writeRules}.
 */
export function writeSettings(options: WriteOptions): WriteOptions {
  const { checkpoint, newBases, key, targetBases } = options;
  checkMergeOptions(options);
  return {
    ...options,
    checkpoint: checkpoint && checkCheckpoint(checkpoint),
    newBases: newBases && checkBases('newBases', newBases),
    targetBases: targetBases && [...targetBases],
    key: key === undefined ? undefined : [key].flat(),
  };
}

/** What a write's options say about the operation that commits it. */
export function operationFor({
  mode = 'append',
  key,
  where,
}: CommitOptions): Pick<AddRows, 'kind' | 'replaces' | 'primaryKey'> {
  const primaryKey = key === undefined ? 'keep' : [key].flat().length === 0 ? 'remove' : undefined;
  return { kind: mode, replaces: where && { by: 'predicate', where }, primaryKey };
}
