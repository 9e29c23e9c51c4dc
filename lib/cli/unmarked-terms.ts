// Respells the names of the API in errors that hold them as plain text and not as terms, by matching the text.
// Once every error marks its terms, this file and its one call in vocabulary.ts have no more use.
import { type LanceError, amended } from '../errors.js';
import { type Phrase, type Vocabulary, method, option, textOf } from '../wording.js';

const NAMES =
  /"(?:[^"\\]|\\.)*"|types: \{ "((?:[^"\\]|\\.)*)": (.*?) \}|the option (\w+)|the (\w+) option|\b(onBadRow|newColumns|maxBadRows|partitionBy|timestampFormat|rowGroupSize|nullValue|escapeFormulas|dateFormat|memoryLimit|spillDirectory)\b|^(?:toFile|from\.\w+|scan|write): /g;

/** The error with the names that `vocabulary` knows respelt. Users' text in double quotes is left alone. */
export function respellUnmarkedTerms(error: LanceError, vocabulary: Vocabulary): LanceError {
  const spell = (name: string, value?: unknown): string | undefined =>
    vocabulary(option(name, { value })) as string | undefined;
  const respell = (text: Phrase): string =>
    textOf(text)
      .replace(', or skip such rows with onBadRow', (advice) => (spell('onBadRow') ? advice : ''))
      .replace(/ Use a writer's addColumns[^.]*\./, (advice) =>
        vocabulary(method('addColumns')) ? advice : '',
      )
      .replace(", or write a query's rows with the mode 'upsert'", (advice) => (spell('mode') ? advice : ''))
      .replace('pass newBases or call addBases', 'import with --base name=PATH')
      .replace("mode: 'upsert'", (name) => spell('mode', 'upsert') ?? name)
      .replaceAll(NAMES, (found, column?: string, type?: string, ...rest: (string | undefined)[]) => {
        if (column) return spell('types', { column, type }) ?? found;
        const name = rest[0] ?? rest[1] ?? rest[2];
        return name ? (spell(name) ?? found) : found.startsWith('"') ? found : '';
      });
  return amended(error, { problem: respell(error.wording.problem) });
}
