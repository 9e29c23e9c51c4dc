// The options of the operations on indices.
import { type IndexOptions, RULES_BY_KIND, aKind } from '../../indices/options.js';
import { ingestRules } from '../../ingest/options.js';
import { type Rules, aBoolean, aName, isRecord } from '../../options.js';
import type { Progress } from '../../sources/source.js';
import { type ChangeOptions, changeRules } from '../../transaction/options.js';

/** The options of `updateIndices`. */
export interface UpdateIndicesOptions extends ChangeOptions {
  /** Called with the rows that have been read for indexing, a few times a second and once before the commit. */
  readonly onProgress?: ((progress: Progress) => unknown) | undefined;
}

/** The options of `createIndex` that every kind has. */
export interface NewIndexOptions extends UpdateIndicesOptions {
  /** The index's name. Default: the column's name with `_idx` added. */
  readonly name?: string | undefined;
  /** Whether to build the index even if there is one of this name, and put it in that one's place. Default false. */
  readonly replace?: boolean | undefined;
}

/** The options of `createIndex`. */
export type CreateIndexOptions = IndexOptions & NewIndexOptions;

/** The options of `dropIndex`. */
export interface DropIndexOptions extends ChangeOptions {
  /** Whether to do nothing, instead of failing, if there is no index of this name. Default false. */
  readonly ifExists?: boolean | undefined;
}

export const updateIndicesRules: Rules<UpdateIndicesOptions> = {
  ...changeRules,
  onProgress: ingestRules.onProgress,
};

export const dropIndexRules: Rules<DropIndexOptions> = { ...changeRules, ifExists: aBoolean };

/** The rules for the kind that `options` names, or for every kind if it names none that there is. */
export function createIndexRules(options: unknown): Rules<CreateIndexOptions> {
  const kind = isRecord(options) && aKind.accepts(options.kind) && (options.kind as IndexOptions['kind']);
  const ofKind = kind ? RULES_BY_KIND[kind] : { ...RULES_BY_KIND.fullText, ...RULES_BY_KIND.vector };
  return { ...ofKind, ...updateIndicesRules, name: aName, replace: aBoolean };
}
