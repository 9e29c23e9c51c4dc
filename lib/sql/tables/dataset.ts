import type { Batch } from '../../binding/addon.js';
import { checkReadable, scanFragments, windowOf } from '../../fragments/scan.js';
import { type WriterOptions, writerSettings } from '../../ingest/options.js';
import type { WriteResult } from '../../operations/result.js';
import { PendingWrite } from '../../operations/write/pending-write.js';
import { writeOnce } from '../../operations/write/write-once.js';
import type { ReadPlan } from '../../operations/scan/plan.js';
import { Scan } from '../../reader/scan.js';
import type { Field } from '../../schema/types.js';
import { type Source, classifySource } from '../../sources/source.js';
import { checkWholeRead } from '../../table/features.js';
import { versionAsOf } from '../../table/history.js';
import type { OpenTable } from '../../table/open.js';
import { resolveTargetBases } from '../../table/target-bases.js';
import { taggedVersion } from '../../table/refs.js';
import type { Snapshot } from '../../table/snapshot.js';
import { contextOf } from '../../transaction/context.js';
import type { CommitOptions } from '../../transaction/options.js';
import type { TableEntry } from '../catalog/catalog.js';
import { labelOf } from '../catalog/namespaces.js';
import type { At, TableScan } from '../engine.js';
import { type Relation, refuseRow } from './relation.js';

/** One version of a Lance table. */
export class DatasetTable implements Relation {
  readonly fields: readonly Field[];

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
    checkWholeRead(snapshot, table.store.uri);

    let { rows } = snapshot.stats;
    if (!snapshot.countsDeletions) {
      rows = 0;
      const { fragments } = snapshot;
      for await (const batch of scanFragments({
        resolver: open.resolver,
        scope: snapshot,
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
  }

  read(
    { columns, withAddresses, filter, limit, part, parts }: TableScan,
    signal: AbortSignal,
  ): AsyncGenerator<Batch> {
    const { snapshot, fields } = this;
    const filtered = filter?.columns.map((name) => fields.findIndex((field) => field.name === name));
    const read = [...new Set([...columns, ...(filtered ?? [])])];
    checkReadable(read.map((index) => fields[index]!));
    const [start, end] = [part, part + 1].map((edge) => Math.floor((snapshot.stats.rows * edge) / parts));
    // Rows can only be shared out where the manifest counts them.
    const isShared = parts > 1 && snapshot.countsDeletions;
    return scanFragments({
      resolver: this.open.resolver,
      scope: snapshot,
      ...(isShared
        ? windowOf(snapshot.fragments, start!, end! - start!)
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
  }

  async insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<WriteResult> {
    return (await this.load(overwrite, signal)).run(classifySource(new Scan(rows)));
  }

  /** A write that begins from this version. An overwrite keeps its columns. */
  async load(overwrite: boolean, signal: AbortSignal): Promise<PendingWrite> {
    const { snapshot: latest } = this;
    const context = contextOf(this.open, writerSettings(overwrite ? { schema: latest.schema } : {}));
    const options = { mode: overwrite ? 'overwrite' : 'append', onBadRow: refuseRow, signal } as const;
    const writeTargets = await resolveTargetBases(context, latest, {});
    signal.throwIfAborted();
    return new PendingWrite(context, options, { latest, writeTargets });
  }
}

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
  const options = { mode, expectedVersion, signal, onBadRow: refuseRow };
  return writeOnce(contextOf(open, writerSettings(settings)), classifySource(source), options);
}
