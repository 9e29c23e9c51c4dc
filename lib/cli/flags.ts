// Parses the values of flags, and tells wrong usage from other failures.
import { InvalidArgumentError, Option } from 'commander';
import { type ErrorInit, LanceError } from '../errors.js';
import type { Base } from '../index.js';
import { parseSize } from '../options.js';
import type { Phrase } from '../wording.js';

/** The command line is wrong, whatever the files hold. The command then exits with status 2. */
export class UsageError extends LanceError {
  constructor(problem: Phrase, init?: ErrorInit) {
    super('INVALID_ARGUMENT', problem, init);
  }
}

const TIME_UNITS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/**
 * Runs a call whose arguments come from the command line, and turns its `INVALID_ARGUMENT` into a usage
 * error.
 */
export async function withUsageErrors<T>(call: () => T | Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (error) {
    if (error instanceof UsageError) throw error;
    if (!(error instanceof LanceError) || error.code !== 'INVALID_ARGUMENT') throw error;
    throw new UsageError(error.wording.problem, { remedy: error.wording.remedy });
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

/** The flag `--compression` of the subcommands that write Lance files. */
export function compression(): Option {
  return new Option('--compression <how>', 'default: fast').choices(['fast', 'small', 'none']);
}

/** Parses a size such as `100MB` into bytes. */
export function size(text: string): number {
  const bytes = parseSize(text);
  if (bytes === undefined) throw new InvalidArgumentError('Expected a size, such as 500000, 100MB or 1GiB.');
  return bytes;
}

/** Parses a length of time such as `30m` into milliseconds. */
export function duration(text: string): number {
  const [, number, unit] = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)$/.exec(text === '0' ? '0s' : text) ?? [];
  if (!number)
    throw new InvalidArgumentError('Expected a length of time, such as 500ms, 1s, 30m, 12h or 7d.');
  return Math.round(Number(number) * TIME_UNITS[unit as keyof typeof TIME_UNITS]);
}

/** Parses a point in time: an age such as `7d`, a day in UTC, or a time with its offset. */
export function pointInTime(text: string): Date {
  const day = /^(\d{4}-\d\d-\d\d)(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  try {
    const date = day ? new Date(text) : new Date(Date.now() - duration(text));
    // `Date` rolls the 30th of February over into March, so the day must survive a round trip.
    if (date.toISOString() && (!day || new Date(day).toISOString().startsWith(day))) return date;
  } catch {
    // The message below covers every form.
  }
  throw new InvalidArgumentError(
    'Expected an age such as 7d, 12h or 0, or a time such as 2030-01-31 or 2030-01-31T12:00Z.',
  );
}

/** Parses `name=path`, and adds the base to those of earlier uses of the flag. */
export function base(text: string, earlier: readonly Base[] = []): Base[] {
  const [, name, path] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  // Commander's own error would repeat the text, which may be a URL with a secret.
  if (!name || !path) throw new UsageError('--base takes name=path, such as cold=s3://bucket/cold.');
  return [...earlier, { name, path }];
}

/** Parses names with commas between them, and adds them to those of earlier uses of the flag. */
export const names = (text: string, earlier: readonly string[] = []): string[] => [
  ...earlier,
  ...text.split(','),
];

/** Collects the values of a flag that may be repeated. */
export const repeated = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];

/** Takes `tab` and `\t` for a tab, which is hard to type at a shell. */
export const delimiter = (text: string): string => (['tab', '\\t'].includes(text) ? '\t' : text);

/** An option's name as its flag spells it. */
export const kebabCase = (option: string): string =>
  option.replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
