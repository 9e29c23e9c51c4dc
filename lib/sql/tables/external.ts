// A table over files. They are read as by `from.file`, and INSERT adds to them as `Scan.toFile` does.
import { basename, dirname } from 'node:path';
import { type Batch, yieldAndClose } from '../../binding/index.js';
import { LanceError, hasCode, show } from '../../errors.js';
import { toFile } from '../../export/index.js';
import type { ReadPlan } from '../../operations/index.js';
import { Scan } from '../../reader/index.js';
import { type Field, withNullable } from '../../schema/index.js';
import {
  type Detection,
  classifySource,
  findFile,
  from,
  listFiles,
  parseFileName,
} from '../../sources/index.js';
import { isEmptyFolder, resolveLinks, schemeOf, storeAt } from '../../storage/index.js';
import { type Phrase, type Vocabulary, option, phrase } from '../../wording.js';
import type { Connection } from '../connection.js';
import type { NamedFiles, TableScan } from '../engine.js';
import type { CommandResult } from '../result.js';
import { copyFromVocabulary, externalTableVocabulary, inSqlTerms, readerVocabulary } from '../vocabulary.js';
import { ConformingReader } from './conforming-reader.js';
import { type FileDefinition, defineFiles } from './external-definition.js';
import { appendRows, whileLocked } from './file-append.js';
import { checkSpellings } from './file-columns.js';
import { type Relation, unsupportedAction } from './relation.js';

/** Opens the files that a statement names in `FROM`, in a function such as `read_csv`, or in `COPY … FROM`. */
export async function openNamedFiles(
  files: NamedFiles,
  connection: Connection,
  signal: AbortSignal,
): Promise<Relation> {
  const isCopy = files.columns.length > 0;
  const [verb, vocabulary] = isCopy
    ? ['COPY', copyFromVocabulary]
    : [`read_${files.format}`, readerVocabulary];
  try {
    const definition = await defineFiles(
      { ...files, label: files.locations[0]!, verb, partitionBy: [] },
      connection,
      signal,
    );
    if (isCopy) checkAllCopied(definition);
    return new ExternalTable(definition, connection, vocabulary);
  } catch (error) {
    throw inSqlTerms(error, vocabulary);
  }
}

/** Refuses a `COPY … FROM` that would leave out a column of its files. */
function checkAllCopied({ detected, stored, reading }: FileDefinition): void {
  const found = detected?.schema.fields ?? [];
  const extra = Array.isArray(reading.header)
    ? found[stored.length]
    : found.find(({ name }) => !stored.some((field) => field.name === name));
  if (extra)
    throw new LanceError(
      'SCHEMA_MISMATCH',
      `The files have a column ${show(extra.name)}, which the table lacks.`,
      {
        path: [extra.name],
        remedy: "to leave it out, use INSERT with SELECT ... FROM 'file'",
      },
    );
}

/** Each statement that reads the table lists its files anew. */
export class ExternalTable implements Relation {
  readonly label: string;
  readonly fields: readonly Field[];
  readonly #definition: FileDefinition;
  readonly #connection: Connection;
  /** The only location of a table that can be written to. */
  readonly #location: string;
  /** The paths or URLs of the files whose columns have been checked. */
  readonly #inspected: Set<string>;

  constructor(
    definition: FileDefinition,
    connection: Connection,
    readonly vocabulary: Vocabulary = externalTableVocabulary,
  ) {
    ({ label: this.label, fields: this.fields } = definition);
    this.#definition = definition;
    this.#connection = connection;
    this.#inspected = new Set(definition.detected?.files.map(({ file }) => file));
    this.#location = definition.locations[0]!;
  }

  async *read({ columns }: TableScan, signal: AbortSignal): AsyncGenerator<Batch> {
    const { locations, reading, stored } = this.#definition;
    // A source needs at least one column, even where the query only counts rows.
    const fields = (columns.length > 0 ? columns : [0]).map((index) => stored[index]!);
    try {
      for (const location of locations)
        await this.#connection.fileRoots.checkFiles(location, reading, signal);
      await this.#checkNewFiles(signal);
      const source = classifySource(from.file(locations, reading));
      yield* new ConformingReader(source, { fields }, signal).batches();
    } catch (error) {
      const isUnlisted = hasCode(error, 'NOT_FOUND') && (error as LanceError).file === this.#location;
      if (!isUnlisted || locations.length > 1 || !(await isEmptyFolder(this.#location))) throw error;
    }
  }

  async insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<CommandResult> {
    const { reading, writing, stored } = this.#definition;
    const location = this.#location;
    if (overwrite)
      throw unsupportedAction(
        'overwrite',
        this.label,
        'the files of an external table cannot be replaced in one step',
      );
    await this.#connection.fileRoots.check(location);
    const isFile =
      !location.endsWith('/') &&
      (parseFileName(location).format || (await findFile(location, reading, signal)));
    if (/[*?]/.test(location)) throw this.#cannotInsert('its LOCATION is a pattern');
    if (!writing.format)
      throw this.#cannotInsert('nothing tells the format of its files', 'declare it with STORED AS');
    const unwritable = (
      ['encoding', 'decimalMark', 'dateFormat', 'quote', 'escape', 'at', 'sheet'] as const
    ).find((name) => reading[name] !== undefined && (name !== 'decimalMark' || reading[name] === ','));
    if (unwritable || reading.skipRows! > Number(writing.header))
      throw this.#cannotInsert(phrase`new rows would not follow ${option(unwritable ?? 'skipRows')}`);
    const respelled = stored.find(({ name }, index) => name !== this.fields[index]!.name);
    if (respelled)
      throw this.#cannotInsert(`its files spell a column ${show(respelled.name)}`, 'declare it as they do');

    if (isFile) return this.#appendToFile(rows, signal);
    return withConformed(rows, this.fields, signal, (conformed) =>
      toFile(conformed, location.replace(/\/?$/, '/'), { ...writing, append: true, signal }),
    );
  }

  /** Checks the names of the columns in the files that have appeared since the table was defined. */
  async #checkNewFiles(signal: AbortSignal): Promise<void> {
    const { reading, stored } = this.#definition;
    const { files } = await listFiles(this.#location, reading, signal);
    const added = files.map(({ label }) => label).filter((label) => !this.#inspected.has(label));
    if (added.length === 0) return;
    // A fault in the files is left for their read to report, which knows the declared types.
    const detected = await from
      .file(added, reading)
      .inspect({ signal })
      .catch(() => undefined);
    checkSpellings(detected?.schema.fields ?? [], stored);
    for (const label of added) this.#inspected.add(label);
  }

  async #appendToFile(rows: ReadPlan, signal: AbortSignal): Promise<CommandResult> {
    const { reading, writing } = this.#definition;
    if (schemeOf(this.#location) !== 'file') throw this.#needsFolder();
    const path = await resolveLinks(this.#location);
    const [store, key] = [storeAt(dirname(path), this.#connection.storage), basename(path)];
    const { files } = store.capabilities ?? {};
    const isText = writing.format === 'csv' || writing.format === 'ndjson';
    const isCompressed = parseFileName(key).compression || (writing.compression ?? 'none') !== 'none';
    if (!files || !isText || isCompressed || writing.partitionBy!.length > 0) throw this.#needsFolder();

    await files.createFolder('');
    return whileLocked(files.pathOf(key), signal, async () => {
      const { size } = (await findFile(path, reading, signal)) ?? { size: 0 };
      if (size === undefined) throw this.#needsFolder();
      const header = reading.header ?? (writing.format === 'csv' ? true : undefined);
      const inspect = (format = reading.format): Promise<Detection> =>
        from.file(path, { ...reading, format, header, partitions: false }).inspect({ signal });
      let detected = size > 0 ? await inspect() : undefined;
      // One object on one line is both JSON and NDJSON.
      if (detected?.files[0]!.format === 'json' && detected.files[0]!.at === undefined)
        detected = await inspect('ndjson');
      const fields = detected ? this.#columnsOfFile(detected) : this.fields;
      const layout = detected &&
        writing.format === 'csv' && {
          header: false,
          delimiter: detected.files[0]!.delimiter ?? writing.delimiter,
        };
      return withConformed(rows, fields, signal, (conformed) =>
        appendRows(store, key, size > 0, conformed, { ...writing, ...layout, signal }),
      );
    });
  }

  /** The columns of new rows for a file, in its order. Refuses a file that is not laid out as we write. */
  #columnsOfFile({ files, schema, decimalMark, dateFormat }: Detection): readonly Field[] {
    const { format, compression, encoding = 'utf-8', quote = '"' } = files[0]!;
    if (format !== this.#definition.writing.format || compression) throw this.#needsFolder();
    if (encoding !== 'utf-8' || quote !== '"' || decimalMark === ',' || dateFormat)
      throw this.#cannotInsert(
        'new rows would not follow the encoding, the quotes, the numbers or the dates of its file',
        'COPY the table to a new file first',
      );
    if (format !== 'csv') return this.fields;
    const lacking = this.fields.find(({ name }) => !schema.fields.some((field) => field.name === name));
    if (lacking) throw this.#cannotInsert(`its file has no column ${show(lacking.name)}`);
    return schema.fields.map(
      ({ name }) =>
        this.fields.find((field) => field.name === name) ?? {
          name,
          type: { kind: 'string', nullable: true },
        },
    );
  }

  #needsFolder(): LanceError {
    return this.#cannotInsert(
      'a single file takes more rows only if it is uncompressed CSV or NDJSON on this machine',
      'make its LOCATION a folder',
    );
  }

  #cannotInsert(why: Phrase, remedy?: Phrase): LanceError {
    return unsupportedAction('insert into', this.label, why, remedy);
  }
}

/** Calls `write` with `rows` as the columns `fields`, unless there are no rows. */
async function withConformed(
  rows: ReadPlan,
  fields: readonly Field[],
  signal: AbortSignal,
  write: (rows: ReadPlan) => Promise<CommandResult>,
): Promise<CommandResult> {
  // A column that has had only nulls takes the type of its first values.
  const typed = (field: Field): Field =>
    (field.type.kind === 'null' && rows.schema.fields.find(({ name }) => name === field.name)) || field;
  const schema = {
    fields: fields
      .map(typed)
      .map((field, index) =>
        field === fields[index] ? field : { ...field, type: withNullable(field.type, true) },
      ),
  };
  const conformed = new ConformingReader(classifySource(new Scan(rows)), schema, signal);
  try {
    const first = await conformed.next();
    if (!first) return { files: [] };
    const batches = async function* (): AsyncGenerator<Batch> {
      yield* yieldAndClose(first.batch);
      yield* conformed.batches();
    };
    return await write({ ...rows, schema, batches });
  } finally {
    await conformed.close();
  }
}
