import { LanceError, type Path, invalidArgument, showPath } from '../../errors.js';
import { type Phrase, method, option, phrase } from '../../wording.js';

/** The `INVALID_ARGUMENT` error for the schema at `path`. `problem` completes "The JSON Schema of x …". */
export function unconvertible(path: Path, problem: string): LanceError {
  return invalidArgument(`${subjectOf(path)} ${problem}.`, { path, remedy: remedyOf(path) });
}

/** The `LIMIT_EXCEEDED` error for a schema that contains itself, or would take too long to convert. */
export function unbounded(path: Path, problem: string): LanceError {
  return new LanceError('LIMIT_EXCEEDED', `${subjectOf(path)} ${problem}.`, { path, remedy: remedyOf(path) });
}

function subjectOf(path: Path): string {
  return path.length > 0 ? `The JSON Schema of ${showPath(path)}` : 'The JSON Schema';
}

function remedyOf(path: Path): Phrase[] {
  if (path.length === 0) return [];
  const types = option('types', { text: 'the types option' });
  return [
    phrase`give ${showPath(path.slice(0, 1))} a type, such as ${method('t.json', 't.json()')}, in ${types}`,
  ];
}
