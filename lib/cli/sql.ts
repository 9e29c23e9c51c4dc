// lancewright sql: one statement, a script, or a prompt.
import { readFile } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { type Command, Option } from 'commander';
import { LanceError, amended, show } from '../errors.js';
import type { ReadPlan } from '../operations/index.js';
import { Scan } from '../reader/index.js';
import { OpenDatabase } from '../sql/database.js';
import { splitScript } from '../sql/engine.js';
import type { ExecuteResult } from '../sql/index.js';
import { storageError, storageOptionsFromEnvironment } from '../storage/index.js';
import { type Vocabulary, phrase } from '../wording.js';
import { formatCount, print, printStatus, printTable } from './output.js';
import { jsonLines, printJsonLines, stdoutForRows } from './rows.js';
import { commandMessageOf, vocabularyOf } from './vocabulary.js';
import * as flags from './flags.js';

interface Flags {
  readonly file?: string;
  readonly format?: 'table' | 'csv' | 'ndjson';
  readonly maxRows: number;
  readonly escapeFormulas?: boolean;
  readonly readOnly?: boolean;
  readonly fileRoots?: string[];
  readonly memoryLimit?: number;
  readonly spillDirectory?: string;
  readonly header?: Record<string, string>;
  readonly json?: boolean;
}

export function addSql(program: Command, signal: AbortSignal): void {
  program
    .command('sql')
    .description('run SQL over the datasets of a folder, a prefix in a bucket or a REST namespace')
    .argument('<catalog>')
    .argument('[statement]', 'or several, with ; between them. Default: stdin, or a prompt')
    .option('-f, --file <script>', 'read the statements from a file')
    .addOption(
      new Option('--format <name>', 'default: a table on a terminal, else csv')
        .choices(['table', 'csv', 'ndjson'])
        .conflicts('json'),
    )
    .option('--max-rows <count>', 'the most rows that a table shows', flags.count, 100)
    .option('--escape-formulas', "put ' before text in printed CSV that a spreadsheet would run")
    .option('--no-escape-formulas', 'print such text as it is; by default it is an error')
    .option('--read-only', 'refuse every statement that writes')
    .option(
      '--file-roots <folder>',
      'where statements may use files; may be repeated. Default: anywhere, or with --read-only nowhere',
      (root, roots: string[] = []) => [...roots, root],
    )
    .option('--memory-limit <size>', 'for each statement; what is beyond it spills to disk', flags.size)
    .option('--spill-directory <folder>', "default: the system's temporary folder")
    .option('--header <name: value>', 'for a REST namespace; may be repeated', parseHeader)
    .addHelpText(
      'after',
      `
Examples:
  lancewright sql lake "SELECT origin, count(*) FROM flights GROUP BY 1"
  lancewright sql s3://bucket/lake --file nightly.sql`,
    )
    .action((catalog: string, statement: string | undefined, given: Flags, command: Command) =>
      run(catalog, statement, given, vocabularyOf(command), signal),
    );
}

async function run(
  catalog: string,
  statement: string | undefined,
  given: Flags,
  vocabulary: Vocabulary,
  signal: AbortSignal,
): Promise<void> {
  const { file, readOnly, fileRoots, memoryLimit, spillDirectory, header: headers } = given;
  if (file !== undefined && statement !== undefined)
    throw new flags.UsageError('Give a statement or --file, not both.');
  const options = {
    ...storageOptionsFromEnvironment(),
    readOnly,
    fileRoots,
    memoryLimit,
    spillDirectory,
    headers,
  };
  const session = new StatementRunner(
    await flags.withUsageErrors(() => new OpenDatabase(catalog, options)),
    given,
    vocabulary,
  );
  if (statement !== undefined) return session.script(statement, signal);
  if (file === undefined && process.stdin.isTTY) return session.prompt(signal);
  signal.addEventListener('abort', () => process.stdin.destroy(signal.reason as Error));
  const bytes = await (file === undefined
    ? buffer(process.stdin)
    : readFile(file).catch((error: unknown) => Promise.reject(storageError('read', file, error))));
  return session.script(decodeScript(bytes, file ?? 'stdin'), signal);
}

/** Runs statements on one database, and prints their results as the flags ask. */
class StatementRunner {
  constructor(
    readonly database: OpenDatabase,
    readonly given: Flags,
    readonly vocabulary: Vocabulary,
  ) {}

  /**
   * Runs the statements of a script, and stops at the first failure. What the earlier ones committed stays.
   */
  async script(text: string, signal: AbortSignal): Promise<void> {
    const { statements, rest, hasRest } = splitScript(text);
    const all = hasRest ? [...statements, rest] : statements;
    const results: string[] = [];
    let [line, column] = [1, 1];
    for (const statement of all) {
      // The statement is padded to where it stands, so that an error's line and column count in the whole
      // script.
      const padded = '\n'.repeat(line - 1) + ' '.repeat(column - 1) + statement;
      results.push(
        await this.#run(padded, signal).catch((error: unknown) =>
          Promise.reject(all.length > 1 ? inStatement(error, results.length + 1) : error),
        ),
      );
      const lines = statement.split('\n');
      [line, column] = [
        line + lines.length - 1,
        (lines.length > 1 ? 1 : column) + Array.from(lines.at(-1)!).length,
      ];
    }
    if (this.given.json) print(results.length === 1 ? results[0]! : `[${results.join(',')}]`);
  }

  /**
   * Reads statements from a terminal. Ctrl-C stops a statement or drops what has been typed, and Ctrl-D
   * leaves.
   */
  async prompt(signal: AbortSignal): Promise<void> {
    printStatus('End each statement with a semicolon. Try SHOW TABLES; and leave with Ctrl-D.');
    const lines = createInterface({ input: process.stdin, output: process.stderr, prompt: 'sql> ', signal });
    let [typed, running, isOpen] = ['', new AbortController(), true];
    const ask = (): void => {
      lines.setPrompt(typed ? '...> ' : 'sql> ');
      if (isOpen) lines.prompt();
    };
    lines.on('close', () => (isOpen = false));
    lines.on('SIGINT', () => {
      running.abort(new LanceError('CLOSED', 'Stopped.'));
      lines.write(null, { ctrl: true, name: 'u' });
      typed = '';
      process.stderr.write('\n');
      ask();
    });
    ask();
    for await (const line of lines) {
      if (!typed && /^\s*(exit|quit|\\q);?\s*$/i.test(line)) break;
      const { statements, rest, hasRest } = splitScript(`${typed}${line}\n`);
      [typed, running] = [hasRest ? rest : '', new AbortController()];
      try {
        for (const statement of statements) {
          const result = await this.#run(statement, AbortSignal.any([signal, running.signal]));
          if (this.given.json) print(result);
        }
      } catch (error) {
        signal.throwIfAborted();
        printStatus(commandMessageOf(error, this.vocabulary));
      }
      ask();
    }
    lines.close();
  }

  /**
   * Runs one statement and prints its outcome. With `--json` it prints nothing, and gives the outcome as
   * JSON.
   */
  async #run(text: string, signal: AbortSignal): Promise<string> {
    let rows: string | undefined;
    const result = await this.database.run(
      { text, values: [] },
      { signal },
      async (plan) => void (rows = await this.#printRows(plan)),
    );
    if (rows === undefined && !this.given.json) printStatus(summaryOf(result));
    return rows ?? JSON.stringify(result);
  }

  /** Prints the rows of a query. With `--json` it prints nothing, and gives the rows as JSON. */
  async #printRows(plan: ReadPlan): Promise<string> {
    const { json, maxRows, format = process.stdout.isTTY ? 'table' : 'csv' } = this.given;
    const escapeFormulas = format === 'csv' ? this.given.escapeFormulas : undefined;
    const names = plan.schema.fields.map(({ name }) => name);
    if (json) return `[${(await jsonLines(new Scan(plan))).join(',')}]`;
    if (format !== 'table') await new Scan(plan).toFile(stdoutForRows(), { format, escapeFormulas });
    else if (names.join() === 'plan_type,plan') {
      // These are the columns of EXPLAIN, whose plans a table would cut short.
      for (const row of await new Scan<Record<string, string>>(plan).toArray())
        `${row.plan_type}\n${row.plan}`.split('\n').forEach((line) => print(line));
    } else if (names.join() === 'column_name,data_type,is_nullable') {
      // These are the columns of DESCRIBE, whose types are shown whole so that `--type` takes them.
      printTable(
        names,
        (await new Scan<Record<string, string>>(plan).toArray()).map((row) =>
          names.map((name) => String(row[name])),
        ),
      );
    } else {
      const lines = await jsonLines(new Scan(firstRows(plan, maxRows + 1)));
      printJsonLines(plan.schema, lines.slice(0, maxRows));
      printStatus(
        lines.length > maxRows
          ? `The first ${formatCount(maxRows, 'row')}. For all, use --format csv.`
          : `${formatCount(lines.length, 'row')}.`,
      );
    }
    return '';
  }
}

function firstRows(plan: ReadPlan, count: number): ReadPlan {
  return {
    ...plan,
    async *batches(signal) {
      let remaining = count;
      for await (const batch of plan.batches(signal)) {
        batch.truncate(Math.min(remaining, batch.rows));
        remaining -= batch.rows;
        yield batch;
        if (remaining === 0) return;
      }
    },
  };
}

function summaryOf({ rowsWritten, rowsDeleted, version, files }: ExecuteResult): string {
  const atVersion = version ? ` The table is at version ${version}.` : '';
  if (files)
    return `Wrote ${formatCount(rowsWritten, 'row')} to ${files.length === 1 ? files[0] : formatCount(files.length, 'file')}.`;
  if (rowsDeleted > 0)
    return `${rowsWritten > 0 ? 'Updated' : 'Deleted'} ${formatCount(rowsDeleted, 'row')}.${atVersion}`;
  return (
    (rowsWritten > 0 ? `Wrote ${formatCount(rowsWritten, 'row')}.` : version ? 'No rows.' : 'Done.') +
    atVersion
  );
}

/** Says in an error which statement of a script failed. */
function inStatement(error: unknown, number: number): unknown {
  if (!(error instanceof LanceError)) return error;
  return amended(error, { problem: phrase`Statement ${number}: ${error.wording.problem}` });
}

/** Decodes a script as editors save it: in UTF-8, or in UTF-16 with a byte order mark. */
function decodeScript(bytes: Uint8Array, file: string): string {
  const encoding =
    { 0xfffe: 'utf-16le', 0xfeff: 'utf-16be' }[((bytes[0] ?? 0) << 8) | (bytes[1] ?? 0)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new LanceError('INVALID_VALUE', `${show(file)} is not in ${encoding}.`, {
      remedy: 'save it as UTF-8',
      file,
      cause,
    });
  }
}

function parseHeader(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([\w-]+):\s*(.*)$/.exec(text) ?? [];
  // Commander's own error would repeat the text, which may hold a secret.
  if (!name) throw new flags.UsageError('--header takes a name, a colon and a value.');
  return { ...earlier, [name]: value! };
}
