// Respells the names of the API in errors that hold them as plain text and not as terms, by matching the text.
// Once every error marks its terms, this file and its one call in vocabulary.ts have no more use.
import { type LanceError, amended } from '../errors.js';
import { type Vocabulary, option, termsOf } from '../wording.js';

const NAMES = /"(?:[^"\\]|\\.)*"|the option (\w+)|the (\w+) option|\b(partitionBy)\b|^toFile: /g;

/** The error with the names that `vocabulary` knows respelt. Users' text in double quotes is left alone. */
export function respellUnmarkedTerms(error: LanceError, vocabulary: Vocabulary): LanceError {
  if (termsOf(error.wording.problem).length > 0) return error;
  const problem = error.problem
    .replace(/(?: or declare [^.]*?(?:t\.nullable)?)?, or skip such rows with onBadRow\.$/, '.')
    .replace(/Convert it, or replace the dataset with mode .*/, 'CAST it.')
    .replace(/ To add or drop new columns, .*/, '')
    .replaceAll(NAMES, (found, ...groups: (string | undefined)[]) => {
      const name = groups[0] ?? groups[1] ?? groups[2];
      const spelt = name ? vocabulary(option(name)) : found.startsWith('"') ? found : '';
      return typeof spelt === 'string' ? spelt : found;
    });
  return problem === error.problem ? error : amended(error, { problem });
}
