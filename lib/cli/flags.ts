// Reads the values of flags.
import { InvalidArgumentError, Option } from 'commander';
import { hasCode, messageOf } from '../errors.js';
import type { Base } from '../index.js';
import { parseSize } from '../options.js';

/** The command line is wrong, whatever the files hold. */
export class UsageError extends Error {}

const TIME_UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/** Runs a call that only checks its arguments. */
export async function checkingUsage<T>(call: () => T | Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    throw hasCode(error, 'INVALID_ARGUMENT') ? new UsageError(messageOf(error)) : error;
  }
}

export function count(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

export function fraction(text: string): number {
  if (!/^(0?\.\d+|0|1(\.0*)?)$/.test(text)) throw new InvalidArgumentError('Expected a number from 0 to 1.');
  return Number(text);
}

export function compression(): Option {
  return new Option('--compression <how>', 'default: fast').choices(['fast', 'small', 'none']);
}

export function size(text: string): number {
  const bytes = parseSize(text);
  if (bytes === undefined) throw new InvalidArgumentError('Expected a size, such as 500000, 100MB or 1GiB.');
  return bytes;
}

/** In milliseconds. */
export function duration(text: string): number {
  const [, number, unit] = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)$/.exec(text === '0' ? '0s' : text) ?? [];
  if (!number)
    throw new InvalidArgumentError('Expected a length of time, such as 500ms, 1s, 30m, 12h or 7d.');
  return Math.round(Number(number) * TIME_UNITS[unit as keyof typeof TIME_UNITS]);
}

/** A length of time before now, a day in UTC, or a time with its offset. */
export function moment(text: string): Date {
  const day = /^(\d{4}-\d\d-\d\d)(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  try {
    const date = day ? new Date(text) : new Date(Date.now() - duration(text));
    // Dates take the 30th of February for a day in March.
    if (date.toISOString() && (!day || new Date(day).toISOString().startsWith(day))) return date;
  } catch {
    // The message below covers every form.
  }
  throw new InvalidArgumentError(
    'Expected an age such as 7d, 12h or 0, or a time such as 2030-01-31 or 2030-01-31T12:00Z.',
  );
}

export function base(text: string, earlier: readonly Base[] = []): Base[] {
  const [, name, path] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  // Commander would repeat the text, which may be a URL with a secret.
  if (!name || !path) throw new UsageError('--base takes name=path, such as cold=s3://bucket/cold.');
  return [...earlier, { name, path }];
}

export const names = (text: string, earlier: readonly string[] = []): string[] => [
  ...earlier,
  ...text.split(','),
];

export const repeated = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];

/** A tab is hard to type. */
export const delimiter = (text: string): string => (['tab', '\\t'].includes(text) ? '\t' : text);

/** An option's name as its flag spells it. */
export const spelt = (option: string): string =>
  option.replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);

/** A message of the library's, with its options spelt as flags. Users' text in quotes is left alone. */
export function inFlagTerms(message: string): string {
  const flag = (option: string): string => (option === 'types' ? '--type' : `--${spelt(option)}`);
  const phrases =
    /"(?:[^"\\]|\\.)*"|Pass types: \{ ("(?:[^"\\]|\\.)*"): (.*?) \}|the option (\w+)|the (\w+) option|with (onBadRow)|\b(newColumns|maxBadRows|partitionBy|timestampFormat|rowGroupSize|nullValue|escapeFormulas|dateFormat)\b|^(?:toFile|from\.\w+|scan|write): /g;
  return message
    .replace('pass newBases or call addBases', 'import with --base name=PATH')
    .replace("mode: 'upsert'", '--mode upsert')
    .replaceAll(phrases, (phrase, column?: string, type?: string, ...rest: (string | undefined)[]) => {
      const [after, before, onBadRow, bare] = rest;
      const option = after ?? before ?? bare;
      if (column)
        return `Pass --type "${column.slice(1, -1)}=${type!.replaceAll('t.', '').replace(/\(\)$/, '')}"`;
      if (onBadRow) return 'with --rejects FILE';
      if (option === 'header') return '--header, --no-header or --names';
      if (option === 's3') return "the AWS SDK's settings";
      return option ? flag(option) : phrase.startsWith('"') ? phrase : '';
    });
}
