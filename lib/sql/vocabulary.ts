// Words the library's errors for SQL: an option becomes a setting of the statement that failed, and advice that
// the statement cannot follow is left out.
import { LanceError, amended, inVocabulary } from '../errors.js';
import { InvalidColumnName, WrongColumnType } from '../schema/index.js';
import { type Term, type Vocabulary } from '../wording.js';
import { connectRules } from './options.js';
import { COPY_SETTINGS, EXTERNAL_TABLE_SETTINGS, INDEX_SETTINGS, settingFor } from './settings.js';

const DATABASE_METHODS = new Set([
  'execute',
  'query',
  'describe',
  'registerTable',
  'registerFunction',
  'registerSink',
]);

/** The statements that do what these methods of a writer do. */
const STATEMENTS = new Map([
  ['addColumns', 'ALTER TABLE ... ADD COLUMN'],
  ['alterColumn', 'ALTER TABLE ... ALTER COLUMN'],
  ['dropColumns', 'ALTER TABLE ... DROP COLUMN'],
  ['renameColumn', 'ALTER TABLE ... RENAME COLUMN'],
  ['fillColumns', 'UPDATE'],
]);

/** The options of a write to a dataset. A source or a sink that the application registers has none of them. */
const WRITE_OPTIONS = new Set(['onBadRow', 'maxBadRows', 'mode', 'newColumns', 'fileVersion']);

/**
 * The vocabulary of a statement without settings. The options of `connect` and the methods of `Database` remain
 * terms, so that the command can respell them in its turn.
 */
export const statementVocabulary: Vocabulary = (term) =>
  Object.hasOwn(connectRules, term.option ?? '') || DATABASE_METHODS.has(term.method ?? '')
    ? term
    : STATEMENTS.get(term.method ?? '');

/** The vocabulary of `COPY`, whose settings are spelt as in `(FORMAT 'csv')`. */
export const copyVocabulary: Vocabulary = (term) => {
  if (term.option === 'partitionBy') return 'PARTITION_BY';
  if (term.option === 'mode') return spellCopyMode(term);
  const setting = settingFor(term.option, COPY_SETTINGS)?.toUpperCase();
  return setting ? withValue(setting, term) : statementVocabulary(term);
};

/** The vocabulary of an external table, whose settings are spelt as in `OPTIONS (skip_rows '2')`. */
export const externalTableVocabulary: Vocabulary = (term) => {
  if (term.option === 'partitionBy') return 'PARTITIONED BY';
  if (term.option === 'format') return 'STORED AS';
  const setting = settingFor(term.option, EXTERNAL_TABLE_SETTINGS);
  if (!setting) return statementVocabulary(term);
  return term.value === undefined ? `the option '${setting}'` : `OPTIONS (${withValue(setting, term)})`;
};

/** The vocabulary of `COPY … FROM`, which has the settings of an external table in the spelling of `COPY`. */
export const copyFromVocabulary: Vocabulary = (term) => {
  const setting = settingFor(term.option, EXTERNAL_TABLE_SETTINGS)?.toUpperCase();
  return setting ? withValue(setting, term) : statementVocabulary(term);
};

/** The vocabulary of files in `FROM`, whose settings are spelt as in `read_csv('a.csv', skip_rows = '2')`. */
export const readerVocabulary: Vocabulary = (term) => {
  if (term.option === 'format') return 'read_csv, read_json or read_parquet';
  const setting = settingFor(term.option, EXTERNAL_TABLE_SETTINGS);
  if (!setting) return statementVocabulary(term);
  return `${term.value === undefined ? setting : withValue(`${setting} =`, term)} in ${setting === 'at' ? 'read_json' : 'read_csv'}`;
};

/** The vocabulary of `CREATE INDEX`, whose settings are spelt as in `WITH (metric = 'dot')`. */
export const indexVocabulary: Vocabulary = (term) => {
  if (term.option === 'kind') return `USING ${String(term.value).toUpperCase()}`;
  const setting = settingFor(term.option, { ...INDEX_SETTINGS.fullText, ...INDEX_SETTINGS.vector });
  if (!setting) return statementVocabulary(term);
  return term.value === undefined ? setting : withValue(`${setting} =`, term);
};

/** The API's own vocabulary without the options of a write, for rows that are converted but not stored. */
export const conformingVocabulary: Vocabulary = (term) =>
  WRITE_OPTIONS.has(term.option ?? '') || STATEMENTS.has(term.method ?? '') ? undefined : term;

/** The error in one of these vocabularies. Anything but a `LanceError` is returned as it is. */
export function inSqlTerms(error: unknown, vocabulary: Vocabulary): unknown {
  return error instanceof LanceError ? inVocabulary(error, vocabulary) : error;
}

/** Adds the advice that only the author of a query can follow, to an error from storing that query's rows. */
export function withQueryAdvice(error: unknown): unknown {
  if (error instanceof InvalidColumnName) return amended(error, { remedy: 'in a query, name it with AS' });
  return error instanceof WrongColumnType
    ? amended(error, { remedy: ['CAST it', ...error.wording.remedy.slice(1)] })
    : error;
}

function spellCopyMode({ value }: Term): string | undefined {
  if (value === undefined) return 'APPEND or OVERWRITE';
  return value === 'append' || value === 'overwrite' ? value.toUpperCase() : undefined;
}

function withValue(setting: string, { value }: Term): string {
  // SQL names the columns in their declaration, so a list of names means only that there is no header.
  if (Array.isArray(value)) return `${setting} 'false'`;
  return value === undefined ? setting : `${setting} '${String(value).replaceAll("'", "''")}'`;
}
