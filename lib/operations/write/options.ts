import { type IngestOptions, checkBases, ingestRules } from '../../ingest/options.js';
import type { Rules } from '../../options.js';
import { type CommitOptions, checkCheckpoint, commitRules } from '../../transaction/options.js';

/** The options of one write. */
export type WriteOptions = IngestOptions & CommitOptions;

export const writeRules: Rules<WriteOptions> = { ...ingestRules, ...commitRules };

/** `options` have passed {@link writeRules}. Checks what lies inside them. */
export function writeSettings(options: WriteOptions): WriteOptions {
  const { checkpoint, newBases, key, targetBases } = options;
  return {
    ...options,
    checkpoint: checkpoint && checkCheckpoint(checkpoint),
    newBases: newBases && checkBases('newBases', newBases),
    targetBases: targetBases && [...targetBases],
    key: key === undefined ? undefined : [key].flat(),
  };
}
