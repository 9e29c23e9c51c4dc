// Defines a table over files, for CREATE EXTERNAL TABLE and for a statement that names files itself.
import { exponential, retry } from '../../async/index.js';
import { hasCode, invalidArgument, show } from '../../errors.js';
import type { ExportOptions } from '../../export/index.js';
import { suggest } from '../../options.js';
import { type Field, checkSchema, withNullable } from '../../schema/index.js';
import {
  type AnyFileOptions,
  type Detection,
  type FileFormat,
  from,
  listFiles,
  parseFileName,
  partitionsOf,
} from '../../sources/index.js';
import { ifFound } from '../../storage/index.js';
import { method, phrase } from '../../wording.js';
import type { Connection } from '../connection.js';
import type { NamedFiles } from '../engine.js';
import { absoluteLocation } from '../file-roots.js';
import { EXTERNAL_TABLE_SETTINGS, formatOf, readSettings } from '../settings.js';
import { checkSpellings, csvHeaderOptions, spelledAsIn } from './file-columns.js';

const MAX_INSPECTIONS = 30;

/** What a statement says of a table over files. */
export interface FileDeclaration extends NamedFiles {
  readonly label: string;
  /** What the options belong to, for messages. */
  readonly verb: string;
  readonly partitionBy: readonly string[];
}

export interface FileDefinition {
  readonly label: string;
  readonly fields: readonly Field[];
  /** The same fields under the names that the files have for them. */
  readonly stored: readonly Field[];
  readonly locations: readonly string[];
  readonly reading: AnyFileOptions;
  /** How to write new files. It has no format if neither the statement nor a file tells one. */
  readonly writing: ExportOptions;
  /** What the files were found to hold, if there were any. */
  readonly detected: Detection | undefined;
}

/**
 * Inspects the files once, to fix the table's columns. With declared columns there need be no files yet, so that
 * INSERT can make the first.
 */
export async function defineFiles(
  declaration: FileDeclaration,
  { storage, fileRoots }: Connection,
  signal: AbortSignal,
): Promise<FileDefinition> {
  const { label, verb, columns: declared } = declaration;
  const locations = declaration.locations.map(absoluteLocation);
  const location = locations[0]!;
  const {
    compression,
    escapeFormulas,
    format: spelled = declaration.format,
    ...given
  } = readSettings(verb, declaration.options, EXTERNAL_TABLE_SETTINGS);
  const named = fileFormatOf(spelled, location);
  // `JSON` covers both an array and NDJSON. The format `json` tells them apart by content.
  const isAnyJson = named === 'ndjson' && parseFileName(locations[0]!).format !== 'ndjson';
  let reading: AnyFileOptions = { ...storage, ...given, format: isAnyJson ? 'json' : named };

  const inspect = async (): Promise<Detection> => {
    for (const each of locations) await fileRoots.checkFiles(each, reading, signal);
    return from.file(locations, reading).inspect({ signal });
  };
  // Another statement's INSERT may replace a file while its columns are being read.
  const inspecting = retry(
    {
      attempts: MAX_INSPECTIONS,
      when: (error) => hasCode(error, 'CONFLICT'),
      pauseMs: exponential(2, 100),
      signal,
    },
    inspect,
  );
  const detected = await (declared.length > 0 ? ifFound(inspecting) : inspecting);
  const found = detected?.schema.fields ?? [];
  const fields =
    declared.length > 0
      ? declared
      : found.map(({ name, type }) => ({ name, type: withNullable(type, true) }));
  if (fields.length === 0)
    throw invalidArgument(`${location} has no rows to tell its columns by.`, { file: location });
  checkSchema({ fields });
  const names = fields.map(({ name }) => name);
  const [firstFile] = detected ? (await listFiles(location, reading, signal)).files : [];
  const inFolders = firstFile
    ? partitionsOf(firstFile).filter(
        ([key, value]) => names.includes(key) && !location.includes(`${key}=${value}`),
      )
    : [];
  const partitionBy =
    declaration.partitionBy.length > 0 ? declaration.partitionBy : inFolders.map(([key]) => key);
  for (const name of partitionBy)
    if (!names.includes(name))
      throw invalidArgument(
        `PARTITIONED BY names ${show(name)}, which is no column. ${suggest(name, names)}`,
      );

  const first = detected?.files[0];
  const format = named ?? first?.format;
  const hasHeader = given.header ?? (found.length === 0 || first?.header !== false);
  const stored = format === 'csv' ? fields : spelledAsIn(found, fields);
  if (format === 'csv') {
    const inFile = names.filter((name) => !partitionBy.includes(name));
    reading = {
      ...reading,
      ...csvHeaderOptions(
        inFile,
        hasHeader && (given.header === undefined ? undefined : true),
        found.length > 0 ? detected : undefined,
        partitionBy,
      ),
    };
  } else checkSpellings(found, stored);
  const writing = {
    format: format === 'json' ? 'ndjson' : format,
    partitionBy,
    compression,
    ...(format === 'csv' && {
      header: hasHeader,
      delimiter:
        given.delimiter ??
        first?.delimiter ??
        (parseFileName(location).extension === 'tsv' ? '\t' : undefined),
      nullValue: given.nullValues?.[0],
      escapeFormulas,
    }),
  } as ExportOptions;
  return { label, fields, stored, locations, reading, writing, detected };
}

/** The format that a statement spells out, or else the one that the location's name implies. */
function fileFormatOf(spelled: string | null, location: string): FileFormat | undefined {
  const implied = /\.lance\/?$/i.test(location) ? 'lance' : parseFileName(location).format;
  const format = spelled === null ? implied : formatOf(spelled);
  if (format !== 'lance') return format;
  throw invalidArgument('A Lance dataset is no external table.', {
    remedy: ['connect to its folder', phrase`${method('registerTable', 'register')} a scan of it`],
  });
}
