// `__manifest`, the table in which a directory catalog lists its namespaces and their tables.
import { LanceError } from '../../errors.js';
import type { DataType, Schema } from '../../schema/index.js';
import type { OpenTable, Snapshot } from '../../table/index.js';
import type { Id } from './namespaces.js';
import { replaceRows, readRows } from './small-table.js';

/** A namespace or a table that `__manifest` lists. */
export interface ManifestEntry {
  readonly id: Id;
  readonly isTable: boolean;
  /** A table's folder, relative to the catalog's root. Null for a namespace. */
  readonly location: string | null;
}

interface Row {
  readonly object_id: string;
  readonly object_type: string;
  readonly location: string | null;
}

const TEXT: DataType = { kind: 'string', nullable: true };

const SCHEMA: Schema = {
  fields: [
    {
      name: 'object_id',
      type: { kind: 'string' },
      metadata: { 'lance-schema:unenforced-primary-key:position': '0' },
    },
    { name: 'object_type', type: { kind: 'string' } },
    { name: 'location', type: TEXT },
    { name: 'metadata', type: TEXT },
    { name: 'base_objects', type: { kind: 'list', item: TEXT, nullable: true } },
  ],
};

/**
 * The only feature flag of `__manifest` that we know: `$` and `%` in a name are stored as `%24` and `%25`.
 */
const ESCAPED_NAMES = 1;

export class DirectoryManifest {
  constructor(readonly open: OpenTable) {}

  async read(signal: AbortSignal): Promise<ManifestEntry[]> {
    const latest = await this.open.table.latest(signal);
    const isEscaped = this.#featureFlags(latest, 'reader') === ESCAPED_NAMES;
    return (await readRows<Row>(this.open, latest, signal)).map((row) => entryOf(row, isEscaped));
  }

  /**
   * Commits the entries that `edit` returns. Entries that stay must be the same objects, so that their rows
   * keep the columns that we do not read. Gives false, and commits nothing, if `edit` returns undefined.
   */
  change(
    edit: (all: readonly ManifestEntry[]) => readonly ManifestEntry[] | undefined,
    signal: AbortSignal,
  ): Promise<boolean> {
    const change = (rows: readonly Row[], latest: Snapshot | undefined): Row[] | undefined => {
      const isEscaped =
        (this.#featureFlags(latest, 'reader') | this.#featureFlags(latest, 'writer')) === ESCAPED_NAMES;
      const stored = new Map(rows.map((row) => [entryOf(row, isEscaped), row]));
      return edit([...stored.keys()])?.map((entry) => stored.get(entry) ?? rowOf(entry, isEscaped));
    };
    return replaceRows(this.open, SCHEMA, change, signal);
  }

  #featureFlags(latest: Snapshot | undefined, side: 'reader' | 'writer'): number {
    const flags = Number(
      latest?.manifest.tableMetadata[`lance.namespace.manifest.${side}_feature_flags`] ?? 0,
    );
    if (flags === 0 || flags === ESCAPED_NAMES) return flags;
    throw new LanceError(
      'UNSUPPORTED',
      `${this.open.table.store.uri} has ${side} features that lancewright does not know (${flags}).`,
    );
  }
}

function entryOf({ object_id, object_type, location }: Row, isEscaped: boolean): ManifestEntry {
  const id = object_id
    .split('$')
    .map((level) => (isEscaped ? level.replaceAll(/%2[45]/g, decodeURIComponent) : level));
  return { id, isTable: object_type === 'table', location };
}

function rowOf({ id, isTable, location }: ManifestEntry, isEscaped: boolean): Row {
  const levels = id.map((level) => (isEscaped ? level.replaceAll(/[$%]/g, encodeURIComponent) : level));
  return { object_id: levels.join('$'), object_type: isTable ? 'table' : 'namespace', location };
}
