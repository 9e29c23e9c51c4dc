// The URLs of buckets and containers, which every cloud spells alike.
import { invalidArgument, show } from '../../errors.js';
import { option, phrase } from '../../wording.js';

const CUT_BY_URL_PARSERS = /[#?\p{Cc}]| $/gu;

/** The URLs of one scheme. */
export interface UrlSyntax {
  readonly scheme: string;
  /** The storage option that takes the credentials. */
  readonly option: string;
  /** What may stand between `://` and the path. */
  readonly authority: RegExp;
  /** How messages describe the authority, such as `'bucket'`. */
  readonly placeholder: string;
}

/** A folder in a bucket. A prefix ends in `/`, unless it is empty. */
export interface BucketUrl {
  /** The canonical spelling, without empty segments or a final `/`. */
  readonly uri: string;
  readonly scheme: string;
  readonly authority: string;
  /** The path with its percent escapes decoded, as other Lance clients read it. */
  readonly prefix: string;
  /** The path as it is written. */
  readonly literalPrefix: string;
}

/** Splits a URL. Throws `INVALID_ARGUMENT` if it is malformed, without showing any part that could be a secret. */
export function parseBucketUrl(url: string | URL, syntax: UrlSyntax): BucketUrl {
  const { scheme, placeholder } = syntax;
  const text = typeof url === 'string' ? url : escapePercents(unescaped(String(url)));
  const [, given, authority = '', path = ''] = /^(\w+):\/\/([^/?]*)(.*)$/s.exec(text) ?? [];
  const ownOption = option(syntax.option, { text: `the ${syntax.option} option` });
  if (!syntax.authority.test(authority) && /[:=;]|@(?![\w.-]+\.[a-z]+$)/.test(authority))
    throw invalidArgument(`A URL that starts with ${scheme}:// cannot hold credentials.`, {
      remedy: phrase`pass them in ${ownOption}`,
    });
  if (given?.toLowerCase() !== scheme || !syntax.authority.test(authority)) {
    const shown = text.replace(/[?=].*/s, '').replace(/\/\/.*@/s, '//…@');
    throw invalidArgument(`Expected ${scheme}://${placeholder}/prefix, received ${show(shown)}.`);
  }
  if (path.includes('?'))
    throw invalidArgument(`A URL that starts with ${scheme}:// takes no query.`, {
      remedy: phrase`pass settings in ${ownOption}`,
    });
  const [prefix, literalPrefix] = [asPrefix(unescaped(path)), asPrefix(path)];
  if (hasDotSegment(prefix)) throw invalidArgument(`${show(text)} has "." or ".." in its path.`);
  const uri = `${scheme}://${authority}/${literalPrefix}`.slice(0, -1);
  return { uri, scheme, authority, prefix, literalPrefix };
}

/** Decodes percent escapes. A `%` that starts none, or none of UTF-8, stands for itself. */
export function unescaped(text: string): string {
  return text.replaceAll(/(%[\da-f]{2})+/gi, (escapes) => {
    try {
      return decodeURIComponent(escapes);
    } catch {
      return escapes;
    }
  });
}

/** Spells `text` so that {@link unescaped} gives it back. Text without anything like an escape stays as it is. */
export function escapePercents(text: string): string {
  return unescaped(text) === text ? text : text.replaceAll('%', '%25');
}

/** The URL of the folder `prefix` in the bucket of `url`, with escapes only where a Lance client needs them. */
export function urlOfFolder({ scheme, authority }: BucketUrl, prefix: string): string {
  const path = `/${prefix}`.slice(0, -1);
  const spelt = isCutByUrlParsers(path)
    ? path.replaceAll('%', '%25').replaceAll(CUT_BY_URL_PARSERS, encodeURIComponent)
    : escapePercents(path);
  return `${scheme}://${authority}${spelt}`;
}

/** Whether other Lance clients, which parse a location as a URL, would drop part of `text`. */
export function isCutByUrlParsers(text: string): boolean {
  return text.search(CUT_BY_URL_PARSERS) >= 0;
}

export function hasDotSegment(path: string): boolean {
  return /(^|\/)\.\.?(\/|$)/.test(path);
}

function asPrefix(path: string): string {
  return path
    .split('/')
    .map((segment) => segment && `${segment}/`)
    .join('');
}
