// Finds the folder that a URL with percent escapes stands for. Lance decodes them, while a folder may also have
// been made under the name as it is written: lancewright 0.2 and the clouds' own commands do that.
import { invalidArgument, show } from '../../errors.js';
import type { Bucket } from './bucket.js';
import { request, statusOfRejection } from './request.js';
import { type BucketUrl, escapePercents } from './url.js';

/**
 * Gives a function that resolves to the prefix of `url`: the decoded one, unless only the literal one holds objects.
 * It rejects with `INVALID_ARGUMENT` if both do. A URL without escapes costs no request, and any other two.
 */
export function prefixFinder(bucket: Bucket, url: BucketUrl): (signal?: AbortSignal) => Promise<string> {
  const prefixes = [url.prefix, url.literalPrefix];
  let known = url.prefix === url.literalPrefix ? url.prefix : undefined;

  /** Gives `undefined` if the credentials do not reach the prefix, as those for one table reach no other. */
  async function holdsObjects(prefix: string, signal: AbortSignal | undefined): Promise<boolean | undefined> {
    try {
      const { objects, next } = await request({ bucket, action: 'list', file: url.uri, signal }, (stop) =>
        bucket.list({ prefix, limit: 1 }, stop),
      );
      return objects.length > 0 || next !== undefined;
    } catch (error) {
      if (statusOfRejection(error) === 403) return undefined;
      throw error;
    }
  }

  return async (signal) => {
    if (known !== undefined) return known;
    const [inDecoded, inLiteral] = await Promise.all(prefixes.map((prefix) => holdsObjects(prefix, signal)));
    if (inDecoded && inLiteral) {
      const [decoded, literal] = prefixes.map((prefix) => prefix.slice(0, -1)) as [string, string];
      const spell = (path: string): string => `${url.scheme}://${url.authority}/${escapePercents(path)}`;
      throw invalidArgument(
        `${url.uri} may mean the folder ${show(decoded)} or ${show(literal)}, and both hold objects.`,
        { remedy: [`write ${spell(decoded)} for the first`, `${spell(literal)} for the second`] },
      );
    }
    if (inDecoded === undefined && inLiteral === undefined) return url.prefix;
    return (known ??= inLiteral ? url.literalPrefix : url.prefix);
  };
}
