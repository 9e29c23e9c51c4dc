// A table over files, which the importers read and `Scan.toFile`'s writer adds to.
import type { Batch } from '../../binding/addon.js';
import { LanceError, hasCode, invalidArgument, show } from '../../errors.js';
import type { ExportOptions } from '../../export/options.js';
import { toFile } from '../../export/to-file.js';
import type { ReadPlan } from '../../operations/scan/plan.js';
import { suggest } from '../../options.js';
import { Scan } from '../../reader/scan.js';
import { checkSchema } from '../../schema/check.js';
import { type Field, withNullable } from '../../schema/types.js';
import { readName } from '../../sources/files/formats.js';
import { findFile, listFiles, partitionsOf, locationText } from '../../sources/files/listing.js';
import type { AnyFileOptions, Detection } from '../../sources/files/options.js';
import { from } from '../../sources/from.js';
import { classifySource } from '../../sources/source.js';
import { absolutePath } from '../../storage/local/store.js';
import { ifFound } from '../../storage/object-store.js';
import type { StorageOptions } from '../../storage/options.js';
import { schemeOf } from '../../storage/registry.js';
import { matchOf } from '../catalog/catalog.js';
import type { OwnTable } from '../connection.js';
import type { Command, TableScan } from '../engine.js';
import type { Done } from '../result.js';
import { type Reader, aCharacter, aCount, aFlag, aText, formatOf, readSettings } from '../settings.js';
import { Conformed, lent } from './conformed.js';
import { type Relation, cannot } from './relation.js';

type Options = AnyFileOptions & { readonly compression?: string };

const header = aFlag<Options>((isOn) => ({ header: isOn }));

const READERS: Readonly<Record<string, Reader<Options>>> = {
  header,
  has_header: header,
  delimiter: aCharacter((delimiter) => ({ delimiter })),
  quote: aText((quote) => ({ quote: quote as Options['quote'] })),
  null_value: aText((text) => ({ nullValues: [text] })),
  skip_rows: aCount((skipRows) => ({ skipRows })),
  truncated_rows: aFlag((padRows) => ({ padRows })),
  trim: aFlag((trim) => ({ trim })),
  decimal_mark: aText((mark) => ({ decimalMark: mark as Options['decimalMark'] })),
  date_format: aText((dateFormat) => ({ dateFormat })),
  encoding: aText((encoding) => ({ encoding })),
  at: aText((at) => ({ at })),
  // For the files that INSERT adds. That of the others is detected.
  compression: aText((text) => ({ compression: text.toLowerCase().replace('uncompressed', 'none') })),
  // They are always allowed.
  newlines_in_values: aFlag(() => ({})),
};

/** Looks at the files once, and fixes the columns. Each statement lists the files anew. */
export async function defineExternal(
  command: Command<'createExternalTable'>,
  storage: StorageOptions,
  signal: AbortSignal,
): Promise<OwnTable> {
  const format = formatOf(command.format);
  if (format === 'lance')
    throw invalidArgument(
      'A Lance dataset is no external table. Connect to its folder, or register a scan of it.',
    );
  const { compression, ...given } = readSettings('CREATE EXTERNAL TABLE', command.options, READERS);
  const text = locationText(command.location);
  const location =
    schemeOf(text) === 'file' ? locationText(absolutePath(text)) + (text.endsWith('/') ? '/' : '') : text;
  // JSON may be an array or a value to each line, which the content tells.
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
      ...headerOf(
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
    }),
  } as ExportOptions;
  const table = new ExternalTable(command.name.name, fields, location, reading, writing);
  return { open: () => table };
}

/** Columns go by name. If the header lacks some, or there is none, they go by position. */
function headerOf(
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
  const respelled = found.map((name) => matchOf({ name, isExact: false }, names) ?? name);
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
  constructor(
    readonly label: string,
    readonly fields: readonly Field[],
    readonly location: string,
    readonly reading: AnyFileOptions,
    readonly writing: ExportOptions,
  ) {}

  async *read({ columns }: TableScan, signal: AbortSignal): AsyncGenerator<Batch> {
    const { location, reading } = this;
    // Rows cannot be read without a column.
    const fields = (columns.length > 0 ? columns : [0]).map((index) => this.fields[index]!);
    let hasRows = false;
    try {
      for await (const batch of new Conformed(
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

  async insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<Done> {
    const { label, location, reading } = this;
    if (overwrite)
      throw cannot('overwrite', label, 'the files of an external table cannot be replaced in one step');
    if (!this.#mayBeFolder || (!location.endsWith('/') && (await findFile(location, reading, signal))))
      throw cannot('insert into', label, 'rows are added as new files, so its LOCATION must be a folder');
    const unwritable = (['encoding', 'decimalMark', 'dateFormat', 'quote', 'at'] as const).find(
      (option) => reading[option] !== undefined,
    );
    if (unwritable || reading.skipRows! > Number(this.writing.header))
      throw cannot('insert into', label, `new files would not follow its option ${unwritable ?? 'skipRows'}`);

    const schema = { fields: this.fields };
    const conformed = new Conformed(classifySource(new Scan(rows)), schema, signal);
    try {
      const first = await conformed.next();
      if (!first) return { files: [] };
      const batches = async function* (): AsyncGenerator<Batch> {
        yield* lent(first.batch);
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
    return this.location.endsWith('/') || !(readName(this.location).format || /[*?]/.test(this.location));
  }
}
