// Cuts files into parts that other threads or machines read, all with the same types.
import { resolve } from 'node:path';
import { LanceError, invalidArgument } from '../../errors.js';
import { plainCopy } from '../../json.js';
import type { Schema } from '../../schema/types.js';
import type { StorageOptions } from '../../storage/options.js';
import { schemeOf } from '../../storage/registry.js';
import { caller, phrase } from '../../wording.js';
import { InputFiles, type FileSection } from './inputs.js';
import {
  type AnyFileOptions,
  type DetectedFile,
  type Detection,
  fileRules,
  readerOptions,
} from './options.js';
import { type FileBatchReader, TypesWidened, readParts } from './reading.js';

/** One part of a file source, as `split` makes it for `scanPart`. It is plain JSON and holds no credentials. */
export type Split = {
  /** Tells a split from a dataset's shard. */
  readonly kind: 'files';
  /** The version of this JSON's layout. A split of a later format is refused. */
  readonly format: number;
  /** The columns of all the files together, which are the same in every split. */
  readonly schema: Schema;
  /** The reader's options that were given, and the conventions that were detected. */
  readonly options: Readonly<Record<string, unknown>>;
  /** The files, or ranges of files, that this split reads. */
  readonly sections: readonly FileSection[];
};

/** Format 2 added the options `escape` and `timeZone`. A split without them is still written as format 1. */
export const SPLIT_FORMAT = 2;

/**
 * What the addon detects when asked for cuts: the record boundaries that it found in each file, whether columns
 * differ in their decimal mark or date order, and whether two JSON keys had to be named apart.
 */
type DetectionWithCuts = Omit<Detection, 'files'> & {
  readonly files: readonly (DetectedFile & { readonly cuts?: readonly FileSection['start'][] })[];
  readonly isMixed?: boolean;
  readonly hasAliases?: boolean;
};

/**
 * Cuts `inputs` into up to `count` splits. It asks the addon for the record boundaries nearest to even steps
 * through the bytes of all files. A file that cannot be cut goes whole to the split that holds its middle.
 */
export async function splitFiles(
  inputs: InputFiles,
  count: number,
  signal: AbortSignal | undefined,
): Promise<Split[]> {
  const { files, options } = inputs;
  const sizes = files.map((file) =>
    inputs.listed.has(file.label) && 'size' in file ? file.size : undefined,
  );
  if (sizes.includes(undefined))
    throw invalidArgument(phrase`${caller('split')}only files can be split, not streams or bytes.`, {
      remedy: 'save them first',
    });
  const total = sizes.reduce<number>((sum, size) => sum + size!, 0);
  const partAt = (offset: number): number =>
    Math.min(count - 1, Math.floor((offset * count) / Math.max(1, total)));
  let end = 0;
  const plans = files.map((file, index) => {
    const [start, size] = [end, sizes[index]!];
    end += size;
    const first = partAt(start);
    const length = size > 0 ? partAt(end - 1) - first : 0;
    file.cutsNear = Array.from({ length }, (_, cut) =>
      Math.max(0, Math.ceil((total * (first + cut + 1)) / count) - start),
    );
    return { size, first, middle: partAt(start + size / 2) };
  });

  const job = {
    held: [],
    ignoresNew: false,
    mode: 'inspect',
    options: { ...readerOptions(options), knownNames: [] },
  } as const;
  const {
    schema,
    files: detected,
    decimalMark,
    dateFormat,
    isMixed,
    hasAliases,
  } = (await readParts(inputs, job, signal).next()).value as DetectionWithCuts;
  if (isMixed || hasAliases) {
    const cause = isMixed
      ? 'its columns differ in their decimal mark or their order of day and month'
      : 'two of its keys would have one column name';
    const problem = `${cause}, which a part alone could not tell`;
    throw new LanceError('UNSUPPORTED', phrase`${caller('split')}${problem}.`, {
      remedy: 'import the files whole',
    });
  }

  const parts = Array.from({ length: count }, (): FileSection[] => []);
  for (const [index, { label, folders }] of files.entries()) {
    const { size, first, middle } = plans[index]!;
    if (size === 0) continue;
    const { cuts = [], format: fileFormat, encoding, compression } = detected[index]!;
    const { modified, etag, store } = inputs.listed.get(label)!;
    const whole = {
      file: schemeOf(label) === 'file' ? resolve(label) : label,
      size,
      modified,
      ...(etag !== undefined && !store.capabilities?.files && { etag }),
      folders,
    };
    if (cuts.length === 0 || (fileFormat !== 'parquet' && (compression || encoding !== 'utf-8'))) {
      parts[middle]!.push(whole);
      continue;
    }
    for (const [number, start] of [{ at: 0, line: 1 }, ...cuts].entries()) {
      const next = cuts[number]?.at;
      if (next !== start?.at)
        parts[first + number]!.push({ ...whole, start, ...(next !== undefined && { end: next }) });
    }
  }
  const own = Object.entries({ decimalMark, dateFormat, ...withoutUndefined(options) }).filter(
    ([name]) => !(name in fileRules),
  );
  const given = withoutUndefined(Object.fromEntries(own));
  const format = 'escape' in given || 'timeZone' in given ? SPLIT_FORMAT : 1;
  return parts
    .filter(({ length }) => length > 0)
    .map((sections) => ({ kind: 'files', format, schema, options: given, sections }));
}

/**
 * Reads the sections of a split. Text is parsed into the types that the write has fixed, and else into the
 * split's.
 */
export function readSplit({ schema, options, sections }: Split, storage: StorageOptions): FileBatchReader {
  return {
    async *read({ held, ignoresNew, layout, signal }) {
      const inputs = new InputFiles(storage, false);
      const fixed = new Map(
        held.filter(({ type }) => type.kind !== 'null').map((field) => [field.name, field]),
      );
      const fields = schema.fields.map((field) => fixed.get(field.name) ?? field);
      try {
        for (const section of sections) await inputs.addSection(section);
        const job = {
          held: plainCopy(fields),
          ignoresNew,
          layout,
          mode: 'optimistic',
        } as const;
        yield* readParts(
          inputs,
          { ...job, options: { ...readerOptions(options as AnyFileOptions), knownNames: [] } },
          signal,
        );
      } catch (error) {
        throw error instanceof TypesWidened
          ? new LanceError('CONFLICT', `${sections[0]?.file} has changed since it was split.`, {
              remedy: 'split it again',
            })
          : error;
      } finally {
        await inputs.close();
      }
    },
    close: async () => {},
  };
}

function withoutUndefined(options: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}
