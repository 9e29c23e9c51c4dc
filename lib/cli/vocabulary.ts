// Words the library's errors for the shell: an option becomes a flag of the subcommand that is running, and
// advice that the subcommand cannot follow is left out.
import type { Command } from 'commander';
import { LanceError, inVocabulary, messageOf, show } from '../errors.js';
import type { Term, Vocabulary } from '../wording.js';
import { kebabCase } from './flags.js';
import { spellType } from './type-flag.js';

/** The options whose flag is not their name in kebab case, each with the placeholder that advice shows. */
const RENAMED_FLAGS = new Map<string, readonly [flag: string, placeholder?: string]>([
  ['types', ['--type']],
  ['nullValues', ['--null']],
  ['headers', ['--header']],
  ['targetBases', ['--target-base']],
  ['newBases', ['--base', 'name=PATH']],
  ['onBadRow', ['--rejects', 'FILE']],
]);

/** The subcommands that do what these methods of a writer do. */
const SUBCOMMANDS = new Map([
  ['addColumns', 'alter --add'],
  ['addColumns with a path', 'alter'],
  ['alterColumn', 'alter'],
  ['dropColumns', 'alter --drop'],
  ['renameColumn', 'alter --name'],
  ['restore', 'restore'],
  ['untag', 'untag'],
]);

/** Where the command finds what the API takes in each cloud's option. */
const CLOUD_SETTINGS = new Map([
  ['s3', "the AWS SDK's settings"],
  ['gcs', "Google's Application Default Credentials"],
  ['azure', 'the AZURE_STORAGE_* variables'],
]);

/** Spells an option as a flag if `command` has that flag, and a method as the subcommand or the flag that does its job. */
export function vocabularyOf(command: Command): Vocabulary {
  return (term) => {
    if (term.option && CLOUD_SETTINGS.has(term.option)) return CLOUD_SETTINGS.get(term.option);
    if (term.option === 'header') return spellHeader(command, term.value);
    if (term.method === 'from.blobs') return spellOption(command, 'blobs', true);
    if (term.option) return spellOption(command, term.option, term.value);
    if (SUBCOMMANDS.has(term.method ?? '')) return spellSubcommand(term);
    return isType(term) && hasFlag(command, '--type') ? spellType(term.text) : undefined;
  };
}

/** The message of anything that was thrown, as the command prints it. */
export function commandMessageOf(error: unknown, vocabulary: Vocabulary): string {
  return messageOf(error instanceof LanceError ? inVocabulary(error, vocabulary) : error);
}

function spellSubcommand({ method, value }: Term): string {
  if (method !== 'alterColumn' || value === undefined) return `"lancewright ${SUBCOMMANDS.get(method!)}"`;
  const { column, type } = value as { column: string; type: string };
  return `"lancewright alter DATASET ${shellWord(column)} --type '${spellType(type)}'"`;
}

function spellOption(command: Command, option: string, value: unknown): string | undefined {
  const [flag, placeholder] = RENAMED_FLAGS.get(option) ?? [`--${kebabCase(option)}`];
  const isOff = value === false || (Array.isArray(value) && value.length === 0);
  if (isOff) return [`--no-${flag.slice(2)}`].find((negated) => hasFlag(command, negated));
  const declared = command.options.find(({ long }) => long === flag);
  if (!declared) return undefined;
  if (value === undefined || value === true) return placeholder ? `${flag} ${placeholder}` : flag;
  if (option === 'types') {
    const { column, type } = value as { column: string; type: string };
    const spelt = spellType(type);
    return spelt && `${flag} ${shellWord(`${column}=${spelt}`)}`;
  }
  const text = String(value);
  if (declared.argChoices && !declared.argChoices.includes(text)) return undefined;
  return `${flag} ${shellWord(text)}`;
}

/** `text` as one word of a POSIX shell. Control characters are shown as escapes, such as `\t`. */
function shellWord(text: string): string {
  if (/^[\w.,/-]+$/.test(text)) return text;
  if (!/["$`!\\]/.test(text)) return JSON.stringify(text);
  return `'${text.replaceAll("'", String.raw`'\''`).replaceAll(/\p{Cc}/gu, (control) => show(control).slice(1, -1))}'`;
}

/** The CSV option `header` is spread over up to three flags. The `--header` of `sql` is an HTTP header instead. */
function spellHeader(command: Command, value: unknown): string | undefined {
  if (!hasFlag(command, '--no-header')) return undefined;
  if (Array.isArray(value)) {
    // `--names` cannot hold a name with a comma, so the columns then get numbers.
    const canName = hasFlag(command, '--names') && !value.some((name: string) => name.includes(','));
    return canName ? `--names ${shellWord(value.join(','))}` : '--no-header';
  }
  const candidates =
    typeof value === 'boolean'
      ? [value ? '--header' : '--no-header']
      : ['--header', '--no-header', '--names'];
  const flags = candidates.filter((flag) => hasFlag(command, flag));
  return new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(flags) || undefined;
}

function hasFlag(command: Command, flag: string): boolean {
  return command.options.some(({ long }) => long === flag);
}

function isType({ method }: Term): boolean {
  return method?.startsWith('t.') ?? false;
}
