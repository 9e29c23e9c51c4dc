import type { Batch } from '../../binding/index.js';
import { LanceError, showPath } from '../../errors.js';
import { scanFragments, fragmentsInRange, withBlobBytes } from '../../fragments/index.js';
import { type WriterOptions, writerSettings } from '../../ingest/index.js';
import {
  PendingWrite,
  type ReadPlan,
  type WriteResult,
  addColumns,
  alterColumn,
  dropColumns,
  writeInOneCommit,
} from '../../operations/index.js';
import { Scan } from '../../reader/index.js';
import { type DataType, type Field, type Schema, checkSchema, childrenOf } from '../../schema/index.js';
import { type Source, classifySource } from '../../sources/index.js';
import {
  type OpenTable,
  type Snapshot,
  checkReadableVersion,
  primaryKeyOf,
  resolveTargetBases,
  taggedVersion,
  toStoredFields,
  versionAsOf,
} from '../../table/index.js';
import { type CommitOptions, contextOf } from '../../transaction/index.js';
import type { TableEntry } from '../catalog/catalog.js';
import { labelOf } from '../catalog/namespaces.js';
import type { Alteration, At, TableScan } from '../engine.js';
import { statementVocabulary } from '../vocabulary.js';
import type { Relation } from './relation.js';

/** One version of a Lance table. */
export class DatasetTable implements Relation {
  readonly fields: readonly Field[];
  readonly key: readonly string[];
  readonly vocabulary = statementVocabulary;

  /** Opens the version that `at` names, or else the latest, and counts its rows for the planner. */
  static async open(
    { id, open, latest }: TableEntry,
    at: At | null,
    signal: AbortSignal,
  ): Promise<DatasetTable> {
    const { table } = open;
    let snapshot = latest;
    if (at && 'version' in at) snapshot = await table.numbered(at.version, signal);
    else if (at)
      snapshot = await ('tag' in at ? taggedVersion(table, at.tag) : versionAsOf(table, new Date(at.time)));
    checkReadableVersion(snapshot, table.store.uri);

    let { rows } = snapshot.stats;
    if (!snapshot.countsDeletions) {
      // The manifest does not say how many rows are deleted, so a scan without columns counts the rest.
      rows = 0;
      const { fragments } = snapshot;
      for await (const batch of scanFragments({
        resolver: open.resolver,
        basePaths: snapshot,
        fragments,
        fields: [],
        outputs: 0,
        signal,
      }))
        rows += batch.rows;
    }
    return new DatasetTable(labelOf(id), open, snapshot, { rows, bytes: snapshot.stats.bytes });
  }

  private constructor(
    readonly label: string,
    readonly open: OpenTable,
    readonly snapshot: Snapshot,
    readonly size: { readonly rows: number; readonly bytes: number },
  ) {
    this.fields = snapshot.schema.fields;
    this.key = primaryKeyOf(snapshot.fields).map(({ name }) => name);
  }

  read(
    { columns, withAddresses, filter, limit, part, parts }: TableScan,
    signal: AbortSignal,
  ): AsyncGenerator<Batch> {
    const { snapshot, fields } = this;
    const filtered = filter?.columns.map((name) => fields.findIndex((field) => field.name === name));
    const read = [...new Set([...columns, ...(filtered ?? [])])];
    checkNoBlobIsCompared(fields, (filter?.program ?? []) as Instruction[]);
    const [start, end] = [part, part + 1].map((edge) => Math.floor((snapshot.stats.rows * edge) / parts));
    // Rows can be divided among parts only if the manifest counts each fragment's. Otherwise part 0 reads
    // them all.
    const isDivided = parts > 1 && snapshot.countsDeletions;
    const batches = scanFragments({
      resolver: this.open.resolver,
      basePaths: snapshot,
      ...(isDivided
        ? fragmentsInRange(snapshot.fragments, start!, end! - start!)
        : { fragments: part === 0 ? snapshot.fragments : [] }),
      fields: read.map((index) => snapshot.fields[index]!),
      outputs: columns.length,
      withAddresses,
      filter: filter
        ? { program: JSON.stringify(filter.program), columns: new Set(filter.columns) }
        : undefined,
      limit: limit ?? undefined,
      signal,
    });
    return withBlobBytes(
      batches,
      columns.map((index) => fields[index]!),
      signal,
    );
  }

  /** Writes the rows of a query in one commit. The query runs as the write pulls its rows. */
  async insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<WriteResult> {
    const write = await this.beginWrite(
      { mode: overwrite ? 'overwrite' : 'append', enforcesKey: true },
      signal,
    );
    return write.run(classifySource(new Scan(rows)));
  }

  /** Like `insert`, but leaves out each row whose primary key the table, or an earlier row, has. */
  async insertNew(rows: ReadPlan, signal: AbortSignal): Promise<WriteResult> {
    const write = await this.beginWrite({ mode: 'upsert', onMatch: 'keep', enforcesKey: false }, signal);
    return write.run(classifySource(new Scan(rows)));
  }

  alter(change: Alteration, signal: AbortSignal): Promise<WriteResult> {
    const context = contextOf(this.open, writerSettings({}));
    if (change.kind === 'drop')
      return dropColumns(
        context,
        change.columns.map((name) => [name]),
        { signal },
      );
    if (change.kind === 'alter') {
      const { column, name, ty, nullable } = change;
      return alterColumn(
        context,
        [column],
        { name: name ?? undefined, type: ty ?? undefined, nullable: nullable ?? undefined },
        { signal },
      );
    }
    if (change.columns.length > 0) checkSchema({ fields: change.columns });
    return addColumns(context, Object.fromEntries(change.columns.map(({ name, type }) => [name, type])), {
      signal,
    });
  }

  /** Begins a write that is based on this version. An overwrite keeps the table's columns. */
  async beginWrite(
    { enforcesKey, ...how }: Pick<CommitOptions, 'mode' | 'onMatch'> & { readonly enforcesKey: boolean },
    signal: AbortSignal,
  ): Promise<PendingWrite> {
    const { snapshot: latest } = this;
    const settings = writerSettings(how.mode === 'overwrite' ? { schema: latest.schema } : {});
    const [context, options] = [
      { ...contextOf(this.open, settings), enforcesKey },
      { ...how, signal },
    ];
    const writeTargets = await resolveTargetBases(context, latest, {});
    signal.throwIfAborted();
    return new PendingWrite(context, options, { latest, writeTargets });
  }
}

type Instruction = { readonly op: string; readonly path?: readonly string[] };

/** The engine takes blobs for binary values, but a scan's filter sees only where they are stored. */
function checkNoBlobIsCompared(fields: readonly Field[], program: readonly Instruction[]): void {
  for (const { op, path = [] } of program) {
    let type: DataType | undefined = { kind: 'struct', fields };
    for (const step of path) type = type && childrenOf(type).find(({ name }) => name === step)?.type;
    if (op === 'test' && type?.kind === 'blob')
      throw new LanceError(
        'UNSUPPORTED',
        `Column ${showPath(path)} holds blobs, which cannot be compared with a value.`,
        {
          remedy: 'compare a hash of it, as in md5(column) = …',
          path,
        },
      );
  }
}

/** Writes a source to a table in one commit, for `CREATE TABLE` and `COPY`. */
export function writeTable(
  open: OpenTable,
  source: Source,
  {
    mode,
    expectedVersion,
    signal,
    ...settings
  }: WriterOptions & Pick<CommitOptions, 'mode' | 'expectedVersion' | 'signal'>,
): Promise<WriteResult> {
  // The statement's own columns say whether there is a primary key, so an overwrite does not keep the old one.
  const isKeyed =
    settings.schema !== undefined &&
    primaryKeyOf(toStoredFields((settings.schema as Schema).fields)).length > 0;
  const options = { mode, expectedVersion, signal, key: mode === 'overwrite' && !isKeyed ? [] : undefined };
  return writeInOneCommit(
    { ...contextOf(open, writerSettings(settings)), enforcesKey: true },
    classifySource(source),
    options,
  );
}
