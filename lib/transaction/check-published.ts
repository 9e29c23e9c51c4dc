// The last step of a commit: checks that the new version's files, and the dataset, still existed when it was
// published.
//
// Our own cleanup commits a fence before it deletes a write's files. Another client's cleanup does not, and
// nothing announces that a dataset is being removed. Both can happen while a writer is paused.
import { LanceError } from '../errors.js';
import { listAll } from '../storage/object-store.js';
import { manifestNameOf } from '../table/file-names.js';
import { DATA } from '../table/layout.js';
import { manifestKey } from '../table/manifest-file.js';
import { reservedVersion } from '../table/reservation.js';
import type { Snapshot } from '../table/snapshot.js';
import type { Head, Table } from '../table/table.js';
import { type Phrase, method, phrase } from '../wording.js';
import type { BuiltVersion } from './build-manifest.js';
import { conflict } from './conflicts.js';
import type { Outcome } from './outcome.js';
import { type OwnedFiles, missingFile } from './owned-files.js';
import { datasetExists } from './preconditions.js';

/** A version that is in the table's history, and the table's head when that was confirmed. */
export interface Published {
  readonly built: BuiltVersion;
  readonly head: Head;
}

/**
 * Gives `undefined` if the published version is sound. Otherwise it withdraws or undoes the version, and
 * gives an outcome that says whether that worked. `undo` commits the parent's content on top of the version.
 */
export async function checkPublished(
  table: Table,
  files: OwnedFiles,
  { built, head }: Published,
  undo: (parent: Snapshot) => Promise<Outcome>,
): Promise<Outcome | undefined> {
  const { snapshot, parent } = built;
  const isNewest = head.latest?.version === snapshot.version;
  const previous = head.listed?.previous;
  const withdraw = (error: LanceError): Promise<Outcome> =>
    table.store.delete([manifestKey(snapshot.version, snapshot.naming)]).then(
      () => ({ status: 'notCommitted', error }),
      (cause: unknown) => leftInPlace(built, 'COMMIT_UNKNOWN', error.wording.problem, cause),
    );

  // Below a clone there is only its reservation, unless a rival clone that failed has removed that.
  if (isNewest && !parent && previous !== undefined && !(await isReservation(table, previous)))
    return withdraw(datasetExists(table, 'clone'));
  // The version is in the history whatever the next checks find, so a store that fails now does not put it in
  // doubt.
  if (
    isNewest &&
    parent &&
    previous !== parent.version &&
    (await isDatasetRemoved(table, snapshot).catch(() => false))
  )
    return withdraw(conflict(table, 'was removed'));
  const missing = await files.missingAmong(built.fileNames).catch(() => undefined);
  const latest = missing && (await table.latest().catch(() => snapshot));
  if (!missing || !latest?.usesFile(manifestNameOf(missing.key))) return undefined;

  const error = missingFile(missing);
  if (!parent && latest.version === snapshot.version) return withdraw(error);
  if (parent && (await undo(parent)).status === 'committed') return { status: 'notCommitted', error };
  return leftInPlace(built, 'CORRUPT', `${error.file} was removed before it was committed.`, error);
}

/** Whether a version is a clone's reservation, or is gone. A store that fails leaves it at yes. */
async function isReservation(table: Table, version: number): Promise<boolean> {
  const snapshot = await table.at(version).catch(() => undefined);
  return version === 1 && (!snapshot || reservedVersion(snapshot) !== undefined);
}

/**
 * Whether the dataset was removed under `snapshot`: it is the latest version, but none of its data files in
 * the root exists.
 */
async function isDatasetRemoved(table: Table, snapshot: Snapshot): Promise<boolean> {
  const own = snapshot.fragments
    .flatMap(({ files }) => files)
    .filter(({ baseId }) => (baseId ?? null) === null);
  if (own.length === 0 || (await table.store.head(DATA + own[0]!.path))) return false;
  const existing = new Set((await listAll(table.store, DATA)).map(({ key }) => key));
  return !own.some(({ path }) => existing.has(DATA + path)) && (await table.existing()).isSameAs(snapshot);
}

/** The outcome for an unsound version that could not be withdrawn or undone. */
function leftInPlace(
  { snapshot, parent }: BuiltVersion,
  code: 'COMMIT_UNKNOWN' | 'CORRUPT',
  why: Phrase,
  cause: unknown,
): Outcome {
  const lastGood = code === 'CORRUPT' ? parent : undefined;
  const hint = lastGood ? ` The last good version is ${lastGood.version}.` : '';
  const error = new LanceError(
    code,
    phrase`${snapshot.label} could not be taken back, though it must be: ${why}${hint}`,
    {
      remedy: lastGood && phrase`go back to it with ${method('restore')}`,
      file: snapshot.label,
      cause,
    },
  );
  return { status: 'inDoubt', error, isResolvable: false };
}
