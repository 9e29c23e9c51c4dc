import { LanceError } from '../errors.js';
import { fileNameOf } from './file-names.js';
import type { BasePathResolver, BasePaths } from './base-path-resolver.js';
import { Snapshot } from './snapshot.js';
import { Table } from './table.js';

/** The error of a read of `scope`'s files. It names the file's base, and for damage the last version without that file. */
export async function explainReadError(
  resolver: BasePathResolver,
  scope: BasePaths,
  thrown: unknown,
): Promise<unknown> {
  const error = resolver.withBaseName(thrown);
  if (!(error instanceof LanceError) || error.code !== 'CORRUPT' || !(scope instanceof Snapshot))
    return error;
  const name = fileNameOf((error.file ?? '').replaceAll('\\', '/'));
  const usesFile = (snapshot: Snapshot): boolean => snapshot.usesFile(name);
  return usesFile(scope)
    ? new Table(resolver.root).withLastGoodVersion(error, scope.version, usesFile)
    : error;
}
