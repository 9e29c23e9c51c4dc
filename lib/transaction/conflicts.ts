// Decides whether an operation may follow the versions that have landed since it began.
//
// Most of that is settled when the operation is rebased, by comparing it with the latest version. This
// file covers what a comparison cannot show: which operations made those versions, and reused field ids.
import { inParallel } from '../async/semaphore.js';
import { LanceError, show } from '../errors.js';
import { ifFound } from '../storage/object-store.js';
import { commitRecordOf } from '../table/commit-record.js';
import { isUntyped } from '../table/field-ids.js';
import { type StoredField, allFieldsOf, fieldIdsOf } from '../table/fields.js';
import type { VersionRead } from '../table/read-set.js';
import type { Snapshot } from '../table/snapshot.js';
import { type Table } from '../table/table.js';
import { type OperationName, operationOf } from '../table/transaction-file.js';
import { option, phrase } from '../wording.js';
import type { Operation } from './operation.js';

const REPLACING: readonly OperationName[] = ['overwrite', 'restore', 'unknown'];
const CHANGING: readonly OperationName[] = [
  ...REPLACING,
  'append',
  'delete',
  'update',
  'merge',
  'project',
  'dataReplacement',
  'clone',
];

/**
 * For each of our operations, the concurrent operations that it conflicts with. After any other, it has the
 * same result as if it had run last. An overwrite's row applies only if it has read the table; a blind
 * overwrite conflicts with nothing.
 */
const CONFLICTS: Readonly<Record<Operation['kind'], readonly OperationName[]>> = {
  append: REPLACING,
  upsert: REPLACING,
  replace: REPLACING,
  update: REPLACING,
  delete: REPLACING,
  overwrite: CHANGING,
  create: [],
  rewrite: [],
  alterSchema: [],
  fill: REPLACING,
  reserveFragments: [],
  addSegments: [],
  restateSegments: [],
  dropIndex: [],
  setMetadata: [],
  addBases: [],
  removeUnusedBases: [],
  restore: [],
  clone: [],
  restateDeletions: [],
  fence: [],
};

const DESCRIPTIONS: Partial<Record<OperationName, string>> = {
  overwrite: 'an overwrite',
  restore: 'a restore',
  unknown: 'an operation that lancewright does not know',
};

/** Another commit has changed rows that this one read. Reading them again and repeating the change is safe. */
export class StaleRead extends LanceError {}

/** A field that the operation's files rely on. `position` is its parent's id and its name in `version`. */
interface FieldRead {
  readonly id: number;
  readonly position: string;
  readonly version: number;
}

/** Checks one operation against history. Each version is read once, however many attempts there are. */
export class ConflictChecker {
  readonly #table: Table;
  readonly #conflicts: readonly OperationName[];
  readonly #read: VersionRead | undefined;
  readonly #fields: readonly FieldRead[];
  readonly #dropped = new Set<number>();
  /**
   * The version up to which history has been checked; `Infinity` if the operation depends on no earlier
   * version.
   */
  #checkedVersion: number;

  /** `readVersion` was the latest when the transaction began. */
  constructor(table: Table, operation: Operation, readVersion: number) {
    const bases =
      'writes' in operation ? new Set(operation.writes.flatMap(({ schema }) => schema.base ?? [])) : [];
    const oldestFirst = [...bases].toSorted((a, b) => a.version - b.version);
    this.#table = table;
    this.#conflicts = CONFLICTS[operation.kind];
    this.#read = operation.kind === 'overwrite' ? operation.read : undefined;
    this.#fields = fieldsRead(oldestFirst);
    // A write that set out to create the table has read no version, so nothing in history conflicts with it.
    const joined = oldestFirst[0] && Math.min(oldestFirst[0].version, readVersion || Infinity);
    const since = 'writes' in operation ? (this.#read?.version ?? joined) : readVersion;
    this.#checkedVersion = this.#conflicts.length > 0 ? (since ?? Infinity) : Infinity;
  }

  /** `CONFLICT` if the operation may not follow `latest`. */
  async check(latest: Snapshot): Promise<void> {
    const checked = this.#checkedVersion;
    if (checked === Infinity || (this.#read && latest.contentDigest === this.#read.digest)) return;
    if (latest.version < checked || latest.version === this.#read?.version)
      throw conflict(this.#table, 'was removed and made anew');
    if (latest.version === checked) return;

    const versions = Array.from({ length: latest.version - checked }, (_, index) => checked + 1 + index);
    const areKnown = await inParallel(versions, this.#table.manifestsAtOnce, async (version) => {
      const snapshot =
        version === latest.version ? latest : await ifFound(this.#table.read(version, latest.naming));
      return snapshot !== undefined && this.#checkVersion(snapshot);
    });
    if (areKnown.includes(false)) this.#checkAcrossGap(latest);
    const reused = allFieldsOf(latest.fields).find(({ id }) => this.#dropped.has(id));
    if (reused) throw conflict(this.#table, `lost a column and got ${show(reused.name)} in its place`);
    this.#checkedVersion = latest.version;
  }

  /**
   * Throws if the operation conflicts with this version. Gives false if the version has no transaction to
   * tell by.
   */
  async #checkVersion(snapshot: Snapshot): Promise<boolean> {
    const ids = fieldIdsOf(snapshot.fields);
    for (const { id, version } of this.#fields)
      if (version < snapshot.version && !ids.has(id)) this.#dropped.add(id);
    const committed = await operationOf(this.#table, snapshot);
    if (committed && this.#conflicts.includes(committed))
      throw this.#conflictWith(snapshot.version, DESCRIPTIONS[committed]);
    return committed !== undefined;
  }

  /** Checks for conflicts with versions that have been cleaned up, by the traces that they left in `latest`. */
  #checkAcrossGap(latest: Snapshot): void {
    if (this.#read) throw this.#conflictWith(latest.version);
    const { replaced = 0 } = commitRecordOf(latest);
    if (replaced > this.#checkedVersion) throw this.#conflictWith(replaced, 'an overwrite or a restore');
    // A rename cannot be told from another field that took over the id.
    const positions = new Map(allFieldsOf(latest.fields).map((field) => [field.id, positionOf(field)]));
    for (const { id, position } of this.#fields)
      if ((positions.get(id) ?? position) !== position) this.#dropped.add(id);
  }

  #conflictWith(version: number, operation?: string): LanceError {
    const { uri } = this.#table.store;
    if (this.#read) {
      const problem = `This overwrite read version ${this.#read.version} of ${uri}, and would drop what has changed by version ${version}`;
      return new StaleRead('CONFLICT', `${problem}. Nothing was committed.`, {
        remedy: [
          'read the latest version and repeat it',
          phrase`give ${option('expectedVersion')} to replace that all the same`,
        ],
      });
    }
    return new LanceError(
      'CONFLICT',
      `Version ${version} of ${uri} was made during this write, by ${operation}. Nothing was committed.`,
      { remedy: 'repeat the write if it still belongs there' },
    );
  }
}

/** The `CONFLICT` for a change of the table, which `change` gives as a verb phrase. */
export function conflict(table: Table, change: string): LanceError {
  return new LanceError(
    'CONFLICT',
    `${table.store.uri} ${change} during this write. Nothing was committed.`,
    { remedy: 'repeat the write' },
  );
}

/** Each distinct field of these versions, with the oldest version that has it. */
function fieldsRead(oldestFirst: readonly Pick<Snapshot, 'version' | 'fields'>[]): FieldRead[] {
  const reads = new Map<string, FieldRead>();
  for (const { version, fields } of oldestFirst) {
    for (const field of allFieldsOf(fields).filter((one) => !isUntyped(one))) {
      const [id, position] = [field.id, positionOf(field)];
      if (!reads.has(`${id} ${position}`)) reads.set(`${id} ${position}`, { id, position, version });
    }
  }
  return [...reads.values()];
}

function positionOf({ name, message }: StoredField): string {
  return `${message.parentId}:${name}`;
}
