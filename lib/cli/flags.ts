// Reads the values of flags.
import { InvalidArgumentError } from 'commander';
import { hasCode, messageOf } from '../errors.js';
import type { S3Access } from '../index.js';

/** The command line is wrong, whatever the files hold. */
export class UsageError extends Error {}

const UNITS = ['', 'k', 'm', 'g', 't'];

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

export function size(text: string): number {
  const [, number, unit = '', binary] =
    /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/.exec(text.toLowerCase()) ?? [];
  if (!number) throw new InvalidArgumentError('Expected a size, such as 500000, 100MB or 1GiB.');
  return Math.round(Number(number) * (binary ? 1024 : 1000) ** UNITS.indexOf(unit));
}

export const names = (text: string): string[] => text.split(',');

export const repeated = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];

/** A tab is hard to type. */
export const delimiter = (text: string): string => (['tab', '\\t'].includes(text) ? '\t' : text);

/** A service at an address of its own seldom has a host name for each bucket. */
export function storageOptions(): { s3?: S3Access } {
  const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3 } = process.env;
  return (AWS_ENDPOINT_URL_S3 ?? AWS_ENDPOINT_URL) ? { s3: PATH_STYLE } : {};
}

const PATH_STYLE = { forcePathStyle: true };

/** An option's name as its flag spells it. */
export const spelt = (option: string): string =>
  option.replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);

/** A message of the library's, with its options spelt as flags. Users' text in quotes is left alone. */
export function inFlagTerms(message: string): string {
  const flag = (option: string): string => (option === 'types' ? '--type' : `--${spelt(option)}`);
  const phrases =
    /"(?:[^"\\]|\\.)*"|Pass types: \{ ("(?:[^"\\]|\\.)*"): (.*?) \}|the option (\w+)|the (\w+) option|with (onBadRow)|\b(newColumns|maxBadRows|partitionBy|timestampFormat|rowGroupSize|nullValue|escapeFormulas|dateFormat)\b|^(?:toFile|from\.\w+|scan|write): /g;
  return message.replaceAll(
    phrases,
    (phrase, column?: string, type?: string, ...rest: (string | undefined)[]) => {
      const [after, before, onBadRow, bare] = rest;
      const option = after ?? before ?? bare;
      if (column)
        return `Pass --type "${column.slice(1, -1)}=${type!.replaceAll('t.', '').replace(/\(\)$/, '')}"`;
      if (onBadRow) return 'with --rejects FILE';
      if (option === 'header') return '--header, --no-header or --names';
      if (option === 's3') return "the AWS SDK's settings";
      return option ? flag(option) : phrase.startsWith('"') ? phrase : '';
    },
  );
}
