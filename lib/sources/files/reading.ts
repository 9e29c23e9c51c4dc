// Runs one import in the addon, and hands on its batches.
import { onAbort } from '../../async/abort.js';
import type { Batch, FileImport, ImportEvent, ImportJob } from '../../binding/addon.js';
import { addon, fromNative, native } from '../../binding/load.js';
import { type ErrorCode, LanceError, type Path, amended, hasCode } from '../../errors.js';
import { parseJson } from '../../json.js';
import { checkSchema } from '../../schema/check.js';
import type { Field } from '../../schema/types.js';
import { type Phrase, phrase } from '../../wording.js';
import type { InputFiles } from './inputs.js';
import type { Detection } from './options.js';

/** How a write wants files to be read. */
export interface FileRequest {
  /** The columns whose types are fixed already. Text is parsed into these types instead of detected ones. */
  readonly held: readonly Field[];
  /** Whether the write drops the columns that `held` lacks. */
  readonly ignoresNew: boolean;
  /**
   * Whether the write can start again. Types are then taken from the start of the text, and {@link TypesWidened}
   * is thrown if they prove wrong.
   */
  readonly mayRestart: boolean;
  /** What the write takes besides plain columns. Default: nothing. */
  readonly layout?: ImportJob['layout'];
  /** For a stream that may never end: how long received text waits for more before it is parsed. */
  readonly patienceMs?: number;
  readonly signal: AbortSignal | undefined;
}

/** The interface through which a write reads a source of files, part by part. */
export interface FileBatchReader {
  read(request: FileRequest): AsyncGenerator<FileBatch>;
  close(): Promise<void>;
}

/** One batch of rows from one file. It is valid until the next part is asked for. */
export interface FileBatch {
  readonly batch: Batch;
  /** The batch's columns. Parts share one array for as long as the columns stay the same. */
  readonly fields: readonly Field[];
  readonly file: string;
  /** The share of all input that has been read, from 0 to 1, if its size is known. */
  readonly fraction: number | undefined;
  /** The records in this part of the file that could not be parsed, in order. They are not in `batch`. */
  readonly rejects: readonly RejectedRecord[];
  /** Finds the record of the file that a row of `batch` came from. */
  readonly recordOf: (row: number) => FileRecord;
}

export interface FileRecord {
  /** The record's index in its part, counting both rows and rejected records. */
  readonly record: number;
  readonly line?: number;
  /** The record's text, if the file is text. */
  readonly text?: string;
}

export interface RejectedRecord extends FileRecord {
  readonly code: ErrorCode;
  readonly problem: string;
  /** The options under which the record may be a good one. */
  readonly remedy: readonly Phrase[];
  readonly path: Path;
  readonly value?: string;
}

/** Thrown when a late value needs a wider type than the rows so far were read with. The write must start again. */
export class TypesWidened extends Error {
  /** Reads the same files again, and fails if they have changed meanwhile. */
  again?: FileBatchReader;
}

/** The JSON with which the addon describes each event of an import. */
type EventDescription =
  | { kind: 'rows'; fields?: Field[]; input: number; fraction?: number; rejects: RejectedRecord[] }
  | { kind: 'end'; report: Omit<Detection, 'schema'> & { fields: Field[] } }
  | { kind: 'restart' };

/**
 * Yields the parts of `inputs` as the addon parses them, and returns what it detected. Rejects with `CONFLICT` if a
 * file changes meanwhile.
 */
export async function* readParts(
  inputs: InputFiles,
  job: Omit<ImportJob, 'inputs'>,
  signal: AbortSignal | undefined,
): AsyncGenerator<FileBatch, Detection> {
  const running = native(() => new (addon().FileImport)({ ...job, inputs: inputs.files }));
  const unwatch = onAbort(signal, () => running.close());
  try {
    for (let fields: readonly Field[] = []; ;) {
      const event = await nextEvent(running, inputs, signal);
      const batch = event.batch();
      try {
        // The addon writes null for an absent key, so nulls are dropped. A timestamp's null zone is a real value.
        const description = parseJson(
          event.describe(),
          (key, value: unknown) => value ?? (key === 'zone' ? null : undefined),
        ) as EventDescription;
        if (description.kind === 'restart') throw new TypesWidened();
        if (description.kind === 'end') {
          await inputs.checkUnchanged();
          const { fields: all, notes, ...rest } = description.report;
          return { schema: { fields: all }, ...rest, notes: [...inputs.notes, ...notes] };
        }
        const { input, fraction, rejects } = description;
        const file = inputs.files[input]!.label;
        await inputs.checkIfLocal(input);
        if (description.fields) fields = checkStorable(description.fields, file);
        yield { batch: batch!, fields, file, fraction, rejects, recordOf: (row) => recordOf(event, row) };
      } finally {
        batch?.close();
        event.close();
      }
    }
  } finally {
    unwatch();
    running.close();
  }
}

async function nextEvent(
  running: FileImport,
  inputs: InputFiles,
  signal: AbortSignal | undefined,
): Promise<ImportEvent> {
  try {
    signal?.throwIfAborted();
    const event = await running.next();
    if (event) return event;
    throw new Error('an import ended without its final event');
  } catch (error) {
    signal?.throwIfAborted();
    // A file that was cut or replaced looks damaged, and a cloud refuses to give the rest of it.
    await inputs.checkUnchanged().catch((failure: unknown) => {
      if (hasCode(failure, 'CONFLICT')) throw failure;
    });
    throw inputs.failure ? inputs.failure.error : fromNative(error);
  }
}

function recordOf(event: ImportEvent, row: number): FileRecord {
  const origin = parseJson(event.originOf(row)) as [number, number, string] | null;
  return origin ? { record: origin[0], line: origin[1], text: origin[2] } : { record: row };
}

/** Gives `fields` back, or throws an error that names `file` if Lance cannot store them. */
function checkStorable(fields: readonly Field[], file: string): readonly Field[] {
  try {
    if (fields.length > 0) checkSchema({ fields });
    return fields;
  } catch (cause) {
    if (!(cause instanceof LanceError)) throw cause;
    throw amended(cause, {
      code: cause.code === 'LIMIT_EXCEEDED' ? cause.code : 'UNSUPPORTED',
      problem: phrase`${file}: ${cause.wording.problem}`,
      file,
      cause,
    });
  }
}
