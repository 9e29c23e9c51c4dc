import { ifFound } from '../storage/object-store.js';
import { MESSAGE_PROPERTY } from './commit.js';
import { VERSIONS, parseManifestKey } from './manifest-file.js';
import { toNumber } from './messages.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';
import { transactionOf } from './transactions.js';

/** One entry of a dataset's history. */
export interface VersionInfo {
  readonly version: number;
  readonly at: Date;
  /** Lance's name for what made it, such as `'append'`, `'overwrite'` or `'delete'`; else `'unknown'`. */
  readonly operation: string;
  /** The rows that the dataset has at this version. */
  readonly rows: number;
  readonly message?: string;
}

const PARALLEL_READS = 8;

/** The versions that have not been cleaned up, the oldest first. */
export async function historyOf(table: Table): Promise<VersionInfo[]> {
  const names = [];
  for await (const { key } of table.store.list(VERSIONS)) names.push(parseManifestKey(key));
  const manifests = names.filter((name) => name !== undefined).toSorted((a, b) => a.version - b.version);

  const history = [];
  for (let start = 0; start < manifests.length; start += PARALLEL_READS) {
    const reads = manifests.slice(start, start + PARALLEL_READS).map(async ({ version, naming }) => {
      const snapshot = await ifFound(table.read(version, naming));
      return snapshot ? [await describe(table, snapshot)] : [];
    });
    history.push(...(await Promise.all(reads)).flat());
  }
  return history;
}

async function describe(table: Table, snapshot: Snapshot): Promise<VersionInfo> {
  const { operation = 'unknown', properties } = (await transactionOf(table, snapshot)) ?? {};
  const { seconds, nanos } = snapshot.manifest.timestamp ?? {};
  const message = properties?.[MESSAGE_PROPERTY];
  return {
    version: snapshot.version,
    at: new Date(toNumber(seconds) * 1000 + Math.floor((nanos ?? 0) / 1e6)),
    operation: operation === 'deleteRows' ? 'delete' : operation,
    rows: snapshot.stats.rows,
    ...(message !== undefined && { message }),
  };
}
