// lancewright index create, update, drop and list.
import { type Command, Option } from 'commander';
import type { CreateIndexOptions, IndexInfo } from '../index.js';
import { LANGUAGES, METRICS } from '../indices/index.js';
import * as flags from './flags.js';
import { formatCount, printJson, printStatus, printTable } from './output.js';
import { withProgress } from './progress.js';
import { type VersionFlags, addVersionFlags, openVersion } from './reader.js';
import { printChange, withWriter } from './writer.js';

interface Flags {
  readonly json?: boolean;
  readonly message?: string;
  readonly memoryLimit?: number;
}

export function addIndex(program: Command, signal: AbortSignal): void {
  const index = program.command('index').description('create, update, drop or list indices');
  const add = (name: string, summary: string, example: string): Command =>
    index
      .command(name)
      .description(summary)
      .argument('<dataset>')
      .addHelpText('after', `\nExample:\n  lancewright index ${name} docs.lance${example}`);
  const choice = (flag: string, help: string, choices: readonly string[]): Option =>
    new Option(flag, help).choices(choices);
  const memoryLimit = ['--memory-limit <size>', 'default: 256MiB', flags.size] as const;
  const message = ['--message <text>', 'saved with the version'] as const;

  add('create', 'build an index, which later writes keep current', ' embedding --kind vector --metric cosine')
    .argument('<column>', "a column, or a struct's field as in address.zip")
    .addOption(
      choice('--kind <kind>', 'what it is for', [
        'btree',
        'bitmap',
        'fullText',
        'vector',
      ]).makeOptionMandatory(),
    )
    .option('--name <name>', "default: the column's, with _idx")
    .option('--replace', 'build it even if there is one of that name')
    .option('--positions', 'fullText: allow phrase queries')
    .addOption(choice('--language <name>', 'fullText; default: english', LANGUAGES))
    .option('--stem', 'fullText: reduce words to their stems; the default but for ngram')
    .option('--no-stem', 'fullText: keep words whole')
    .option('--remove-stop-words', 'fullText: leave out the commonest words; the default but for ngram')
    .option('--no-remove-stop-words', 'fullText: keep them')
    .addOption(
      choice('--tokenizer <name>', 'fullText; default: simple', ['simple', 'whitespace', 'raw', 'ngram']),
    )
    .option('--ngram-length <count>', 'fullText; default: 3', flags.count)
    .addOption(choice('--metric <name>', 'vector; default: l2', METRICS))
    .option('--bits <1|5>', 'vector: for each dimension; default: 5', flags.count)
    .option('--partitions <count>', 'vector; default: one for every 4096 rows', flags.count)
    .option(...memoryLimit)
    .option(...message)
    .action(async (dataset: string, column: string, given: Flags & CreateIndexOptions) => {
      const { json, memoryLimit, ...options } = given;
      const [result, seconds] = await withWriter(dataset, { memoryLimit }, (writer) =>
        withProgress((onProgress) => writer.createIndex(column, { ...options, onProgress, signal })),
      );
      printChange(result, json, `${column} is indexed, after ${seconds.toFixed(2)} s`);
    });

  add('update', 'add the rows that are outside the indices', '')
    .option(...memoryLimit)
    .option(...message)
    .action(async (dataset: string, { json, memoryLimit, message }: Flags) => {
      const [result] = await withWriter(dataset, { memoryLimit }, (writer) =>
        withProgress((onProgress) => writer.updateIndices({ message, onProgress, signal })),
      );
      const { rowsUnindexed } = result;
      const left = `An index still lacks ${formatCount(rowsUnindexed ?? 0, 'row')}, which "index list" shows`;
      printChange(
        result,
        json,
        rowsUnindexed ? left : rowsUnindexed === 0 ? 'Every row is indexed' : 'There is no index',
      );
    });

  add('drop', 'remove an index', ' embedding_idx')
    .argument('<name>')
    .option('--if-exists', 'do nothing if there is none of that name')
    .option(...message)
    .action(async (dataset: string, name: string, { json, ...options }: Flags) => {
      const result = await withWriter(dataset, {}, (writer) =>
        writer.dropIndex(name, { ...options, signal }),
      );
      printChange(result, json, `Index ${name} is gone`);
    });

  addVersionFlags(add('list', 'show the indices, and the rows in and outside each', '')).action(
    async (location: string, { json, ...version }: Flags & VersionFlags) => {
      const indices = await (await openVersion(location, version)).indices();
      if (json) printJson(indices);
      else if (indices.length > 0) printIndices(indices);
      else printStatus(`${location} has no index.`);
    },
  );
}

export function printIndices(indices: readonly IndexInfo[]): void {
  printTable(
    ['index', 'column', 'kind', 'indexed', 'unindexed', 'segments', 'maintained'],
    indices.map(({ name, column, kind, rowsIndexed, rowsUnindexed, segments, isMaintained }) => [
      name,
      column,
      kind,
      ...[rowsIndexed, rowsUnindexed, segments].map((count) => count.toLocaleString('en')),
      isMaintained ? 'yes' : 'no',
    ]),
  );
}
