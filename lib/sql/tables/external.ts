// A table over files. They are read as by `from.file`, and INSERT adds to them as `Scan.toFile` does.
import type { Batch } from '../../binding/index.js';
import { LanceError, hasCode, invalidArgument, show } from '../../errors.js';
import { type ExportOptions, toFile } from '../../export/index.js';
import type { ReadPlan } from '../../operations/index.js';
import { suggest } from '../../options.js';
import { Scan } from '../../reader/index.js';
import { type Field, checkSchema, withNullable } from '../../schema/index.js';
import {
  type AnyFileOptions,
  type Detection,
  classifySource,
  findFile,
  from,
  listFiles,
  locationText,
  parseFileName,
  partitionsOf,
} from '../../sources/index.js';
import { type StorageOptions, absolutePath, ifFound, schemeOf } from '../../storage/index.js';
import { method, option, phrase } from '../../wording.js';
import { matchName } from '../catalog/catalog.js';
import type { TemporaryTable } from '../connection.js';
import type { Command, TableScan } from '../engine.js';
import type { CommandResult } from '../result.js';
import { EXTERNAL_TABLE_SETTINGS, formatOf, readSettings } from '../settings.js';
import { externalTableVocabulary } from '../vocabulary.js';
import { ConformingReader, yieldAndClose } from './conforming-reader.js';
import { type Relation, unsupportedAction } from './relation.js';

/**
 * Defines an external table. Its files are inspected once, here, to fix its columns. Each statement that
 * reads the table lists the files anew.
 */
export async function defineExternalTable(
  command: Command<'createExternalTable'>,
  storage: StorageOptions,
  signal: AbortSignal,
): Promise<TemporaryTable> {
  const format = formatOf(command.format);
  if (format === 'lance')
    throw invalidArgument('A Lance dataset is no external table.', {
      remedy: ['connect to its folder', phrase`${method('registerTable', 'register')} a scan of it`],
    });
  const { compression, escapeFormulas, ...given } = readSettings(
    'CREATE EXTERNAL TABLE',
    command.options,
    EXTERNAL_TABLE_SETTINGS,
  );
  const text = locationText(command.location);
  const location =
    schemeOf(text) === 'file' ? locationText(absolutePath(text)) + (text.endsWith('/') ? '/' : '') : text;
  // `STORED AS JSON` covers both an array and NDJSON. The format `json` tells them apart by content.
  let reading: AnyFileOptions = { ...storage, ...given, format: format === 'ndjson' ? 'json' : format };

  const declared = command.columns;
  const inspecting = from.file(location, reading).inspect({ signal });
  const detected = await (declared.length > 0 ? ifFound(inspecting) : inspecting);
  const fields =
    declared.length > 0
      ? declared
      : detected!.schema.fields.map(({ name, type }) => ({ name, type: withNullable(type, true) }));
  checkSchema({ fields });
  const names = fields.map(({ name }) => name);
  const [firstFile] = detected ? (await listFiles(location, reading, signal)).files : [];
  const inFolders = firstFile
    ? partitionsOf(firstFile).filter(
        ([key, value]) => names.includes(key) && !location.includes(`${key}=${value}`),
      )
    : [];
  const partitionBy = command.partitionBy.length > 0 ? command.partitionBy : inFolders.map(([key]) => key);
  for (const name of partitionBy)
    if (!names.includes(name))
      throw invalidArgument(
        `PARTITIONED BY names ${show(name)}, which is no column. ${suggest(name, names)}`,
      );

  const hasHeader = given.header !== false && (detected?.files[0]?.header ?? true);
  if (format === 'csv')
    reading = {
      ...reading,
      ...csvHeaderOptions(
        names.filter((name) => !partitionBy.includes(name)),
        hasHeader,
        detected,
        partitionBy,
      ),
    };
  const writing = {
    format,
    partitionBy,
    compression,
    ...(format === 'csv' && {
      header: hasHeader,
      delimiter: given.delimiter ?? detected?.files[0]?.delimiter,
      nullValue: given.nullValues?.[0],
      escapeFormulas,
    }),
  } as ExportOptions;
  const table = new ExternalTable(command.name.name, fields, location, reading, writing);
  return { open: () => table };
}

/**
 * The options that match a CSV file's cells to the table's columns: by name, or by position if the file has
 * no header or one with other names.
 */
function csvHeaderOptions(
  names: readonly string[],
  hasHeader: boolean,
  detected: Detection | undefined,
  partitionBy: readonly string[],
): AnyFileOptions {
  if (!hasHeader) return { header: names };
  const found =
    detected?.schema.fields.map(({ name }) => name).filter((name) => !partitionBy.includes(name)) ?? names;
  const lacking = names.find((name) => !found.includes(name));
  if (lacking === undefined) return {};
  const respelled = found.map((name) => matchName({ name, isExact: false }, names) ?? name);
  const skipRows = (detected!.files[0]!.skipRows ?? 0) + 1;
  if (names.every((name) => respelled.includes(name))) return { header: respelled, skipRows };
  const isRenamed =
    found.length === names.length &&
    names.every((name, index) => [-1, index].includes(respelled.indexOf(name)));
  if (isRenamed) return { header: names, skipRows };
  throw new LanceError(
    'SCHEMA_MISMATCH',
    `The files have no column ${show(lacking)}. ${suggest(lacking, found)}`,
    { path: [lacking] },
  );
}

class ExternalTable implements Relation {
  readonly vocabulary = externalTableVocabulary;
  constructor(
    readonly label: string,
    readonly fields: readonly Field[],
    readonly location: string,
    readonly reading: AnyFileOptions,
    readonly writing: ExportOptions,
  ) {}

  async *read({ columns }: TableScan, signal: AbortSignal): AsyncGenerator<Batch> {
    const { location, reading } = this;
    // A source needs at least one column, even where the query only counts rows.
    const fields = (columns.length > 0 ? columns : [0]).map((index) => this.fields[index]!);
    let hasRows = false;
    try {
      for await (const batch of new ConformingReader(
        classifySource(from.file(location, reading)),
        { fields },
        signal,
      ).batches()) {
        hasRows = true;
        yield batch;
      }
    } catch (error) {
      const isEmptyFolder =
        !hasRows &&
        this.#mayBeFolder &&
        hasCode(error, 'NOT_FOUND') &&
        (error as LanceError).file === location;
      if (!isEmptyFolder) throw error;
    }
  }

  async insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<CommandResult> {
    const { label, location, reading } = this;
    if (overwrite)
      throw unsupportedAction(
        'overwrite',
        label,
        'the files of an external table cannot be replaced in one step',
      );
    if (!this.#mayBeFolder || (!location.endsWith('/') && (await findFile(location, reading, signal))))
      throw unsupportedAction(
        'insert into',
        label,
        'rows are added as new files, so its LOCATION must be a folder',
      );
    const unwritable = (
      ['encoding', 'decimalMark', 'dateFormat', 'quote', 'escape', 'at', 'sheet'] as const
    ).find((name) => reading[name] !== undefined);
    if (unwritable || reading.skipRows! > Number(this.writing.header))
      throw unsupportedAction(
        'insert into',
        label,
        phrase`new files would not follow ${option(unwritable ?? 'skipRows')}`,
      );

    const schema = { fields: this.fields };
    const conformed = new ConformingReader(classifySource(new Scan(rows)), schema, signal);
    try {
      const first = await conformed.next();
      if (!first) return { files: [] };
      const batches = async function* (): AsyncGenerator<Batch> {
        yield* yieldAndClose(first.batch);
        yield* conformed.batches();
      };
      return await toFile({ ...rows, schema, batches }, location.replace(/\/?$/, '/'), {
        ...this.writing,
        append: true,
        signal,
      });
    } finally {
      await conformed.close();
    }
  }

  get #mayBeFolder(): boolean {
    return (
      this.location.endsWith('/') || !(parseFileName(this.location).format || /[*?]/.test(this.location))
    );
  }
}
