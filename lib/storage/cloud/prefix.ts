// Finds the folder that a URL with percent escapes stands for. Lance decodes them, while a folder may also have
// been made under the name as it is written: lancewright 0.1 and the clouds' own commands do that.
import { type LanceError, invalidArgument, show } from '../../errors.js';
import type { Bucket, ListPage } from './bucket.js';
import { request, statusOfRejection } from './request.js';
import { type BucketUrl, escapePercents, unescaped } from './url.js';

/** Matches the names of a dataset's or a base's files. */
const LANCE_FILE = /\.(lance|manifest)$/;

/** A folder with more objects than this is not searched to its end, and is taken to hold files of Lance's. */
const MAX_SEARCHED = 5000;

/**
 * Gives a function that resolves to the prefix of `url`: the decoded one, unless the literal one holds files of
 * Lance's. Other files there do not count, because exports are named literally. It rejects with `INVALID_ARGUMENT`
 * if the decoded one then holds objects too. A URL without escapes costs no request, and any other a few.
 */
export function prefixFinder(bucket: Bucket, url: BucketUrl): (signal?: AbortSignal) => Promise<string> {
  const { prefix, literalPrefix } = url;
  let known = prefix === literalPrefix ? prefix : undefined;

  /** With `only`, other names do not count. Gives `undefined` if the credentials do not reach the folder, as those for one table reach no other. */
  async function holdsObjects(
    folder: string,
    signal: AbortSignal | undefined,
    only?: RegExp,
  ): Promise<boolean | undefined> {
    const context = { bucket, action: 'list', file: url.uri, signal };
    try {
      // A page may be empty though a later one is not.
      for (let token: string | undefined, seen = 0; ;) {
        const query = { prefix: folder, limit: only ? undefined : 1, token };
        const page: ListPage = await request(context, (stop) => bucket.list(query, stop));
        seen += page.objects.length;
        if (seen > MAX_SEARCHED || page.objects.some(({ key }) => only?.test(key) ?? true)) return true;
        if (!page.next) return false;
        token = page.next;
      }
    } catch (error) {
      if (statusOfRejection(error) === 403) return undefined;
      throw error;
    }
  }

  /** Whether a new folder belongs under the literal name, as a new table does in a catalog that lies there. */
  async function isInLiteralFolder(signal: AbortSignal | undefined): Promise<boolean> {
    const segments = literalPrefix.split(/(?<=\/)/);
    const parent = segments
      .slice(0, segments.findIndex((segment) => unescaped(segment) !== segment) + 1)
      .join('');
    if (parent === literalPrefix || !(await holdsObjects(parent, signal, LANCE_FILE))) return false;
    return !(await holdsObjects(unescaped(parent), signal));
  }

  return async (signal) => {
    if (known !== undefined) return known;
    const [inDecoded, inLiteral] = await Promise.all([
      holdsObjects(prefix, signal),
      holdsObjects(literalPrefix, signal, LANCE_FILE),
    ]);
    if (inDecoded && inLiteral) throw ambiguous(url);
    if (inDecoded === undefined && inLiteral === undefined) return prefix;
    const isLiteral = inLiteral || (!inDecoded && (await isInLiteralFolder(signal)));
    return (known ??= isLiteral ? literalPrefix : prefix);
  };
}

function ambiguous({ uri, scheme, authority, prefix, literalPrefix }: BucketUrl): LanceError {
  const [decoded, literal] = [prefix.slice(0, -1), literalPrefix.slice(0, -1)];
  const spell = (path: string): string => `${scheme}://${authority}/${escapePercents(path)}`;
  return invalidArgument(
    `${uri} may mean the folder ${show(decoded)} or ${show(literal)}, and both hold objects.`,
    {
      remedy: [`write ${spell(decoded)} for the first`, `${spell(literal)} for the second`],
    },
  );
}
