// Runs one import in the addon, and hands on its batches.
import { onAbort } from '../../async/abort.js';
import type { Batch, FileImport, ImportEvent, ImportJob } from '../../binding/addon.js';
import { addon, fromNative, native } from '../../binding/load.js';
import { type ErrorCode, LanceError, type Path } from '../../errors.js';
import { parseJson } from '../../json.js';
import { checkSchema } from '../../schema/check.js';
import type { Field } from '../../schema/types.js';
import type { Inputs } from './inputs.js';
import type { Detection } from './options.js';

/** How a write wants files to be read. */
export interface FileRequest {
  /** Columns whose type is fixed. */
  readonly held: readonly Field[];
  readonly ignoresNew: boolean;
  /** Types may be taken from the start of the text. If they prove wrong, `TypesWidened` is thrown. */
  readonly mayRestart: boolean;
  /** For a stream that never ends: how long its text may wait for more before it is parsed. */
  readonly patienceMs?: number;
  readonly signal: AbortSignal | undefined;
}

/** What a write needs of a source of files. */
export interface FileParts {
  read(request: FileRequest): AsyncGenerator<FilePart>;
  close(): Promise<void>;
}

/** Some rows of one file. It is valid until the next part is asked for. */
export interface FilePart {
  readonly batch: Batch;
  /** The same array for as long as they stay the same. */
  readonly fields: readonly Field[];
  readonly file: string;
  readonly fraction: number | undefined;
  /** The records among them that could not be read, in order. */
  readonly rejects: readonly RejectedRecord[];
  /** Where a row of the batch came from. */
  readonly recordOf: (row: number) => FileRecord;
}

export interface FileRecord {
  /** Its number among the part's rows and rejects. */
  readonly record: number;
  readonly line?: number;
  /** The record itself, if the file is text. */
  readonly text?: string;
}

export interface RejectedRecord extends FileRecord {
  readonly code: ErrorCode;
  readonly problem: string;
  readonly path: Path;
  readonly value?: string;
}

/** Thrown where a late value shows that the rows so far have the wrong types. */
export class TypesWidened extends Error {}

type Described =
  | { kind: 'rows'; fields?: Field[]; input: number; fraction?: number; rejects: RejectedRecord[] }
  | { kind: 'end'; report: Omit<Detection, 'schema'> & { fields: Field[] } }
  | { kind: 'restart' };

export async function* readParts(
  inputs: Inputs,
  job: Omit<ImportJob, 'inputs'>,
  signal: AbortSignal | undefined,
): AsyncGenerator<FilePart, Detection> {
  const running = native(() => new (addon().FileImport)({ ...job, inputs: inputs.files }));
  const unwatch = onAbort(signal, () => running.close());
  try {
    for (let fields: readonly Field[] = []; ;) {
      const event = await nextEvent(running, inputs, signal);
      const batch = event.batch();
      try {
        // The addon writes null for what is absent. Only a timestamp's zone means something by it.
        const described = parseJson(
          event.describe(),
          (key, value: unknown) => value ?? (key === 'zone' ? null : undefined),
        ) as Described;
        if (described.kind === 'restart') throw new TypesWidened();
        if (described.kind === 'end') {
          const { fields: all, notes, ...rest } = described.report;
          return { schema: { fields: all }, ...rest, notes: [...inputs.notes, ...notes] };
        }
        const { input, fraction, rejects } = described;
        const file = inputs.files[input]!.label;
        if (described.fields) fields = storable(described.fields, file);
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
  inputs: Inputs,
  signal: AbortSignal | undefined,
): Promise<ImportEvent> {
  try {
    signal?.throwIfAborted();
    const event = await running.next();
    if (event) return event;
    throw new Error('an import ended without a word');
  } catch (error) {
    signal?.throwIfAborted();
    throw inputs.failure ? inputs.failure.error : fromNative(error);
  }
}

function recordOf(event: ImportEvent, row: number): FileRecord {
  const origin = parseJson(event.originOf(row)) as [number, number, string] | null;
  return origin ? { record: origin[0], line: origin[1], text: origin[2] } : { record: row };
}

function storable(fields: readonly Field[], file: string): readonly Field[] {
  try {
    if (fields.length > 0) checkSchema({ fields });
    return fields;
  } catch (cause) {
    const { code, message, path } = cause as LanceError;
    throw new LanceError(code === 'LIMIT_EXCEEDED' ? code : 'UNSUPPORTED', `${file}: ${message}`, {
      file,
      path,
      cause,
    });
  }
}
