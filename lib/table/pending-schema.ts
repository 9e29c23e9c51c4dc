import type { FileVersion } from './features.js';
import type { StoredField } from './fields.js';
import type { Snapshot } from './snapshot.js';

/** The schema that some files were written for. */
export interface PendingSchema {
  readonly fields: readonly StoredField[];
  readonly metadata: Readonly<Record<string, string>> | undefined;
  readonly fileVersion: FileVersion;
  /** The version whose schema the rows are added to; `undefined` if they create or overwrite the table. */
  readonly base: Pick<Snapshot, 'version' | 'fields'> | undefined;
  /** The names of the key's columns among `fields`. */
  readonly key: readonly string[];
}
