import { LanceError } from '../errors.js';
import { manifestNameOf } from './file-names.js';
import type { BasePathResolver, BasePaths } from './base-path-resolver.js';
import { Snapshot } from './snapshot.js';
import { Table } from './table.js';

/**
 * Adds context to an error from reading a version's files: the name of the file's base, and for a damaged
 * file the last version that does not use it. It also empties the resolver's cache, which may hold the damaged bytes.
 */
export async function explainReadError(
  resolver: BasePathResolver,
  basePaths: BasePaths,
  thrown: unknown,
): Promise<unknown> {
  const error = resolver.withBaseName(thrown);
  resolver.reads.cache?.clear();
  if (!(error instanceof LanceError) || error.code !== 'CORRUPT' || !(basePaths instanceof Snapshot))
    return error;
  const name = manifestNameOf((error.file ?? '').replaceAll('\\', '/'));
  const usesFile = (snapshot: Snapshot): boolean => snapshot.usesFile(name);
  return usesFile(basePaths)
    ? new Table(resolver.root).withLastGoodVersion(error, basePaths.version, usesFile)
    : error;
}
