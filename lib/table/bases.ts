// A table's list of bases: the other places that hold some of its files.
import { LanceError, invalidArgument, show } from '../errors.js';
import { normalisedStored } from '../storage/location.js';
import { method, option, phrase } from '../wording.js';
import { type StoredField, hasBlobs } from './fields.js';
import type { BasePath, Fragment, IndexMetadata } from './generated/messages.js';
import { amend, toNumber } from './messages.js';

/** A base path: a folder or bucket, apart from the dataset's root, that holds some of the dataset's files. */
export interface Base {
  /** The name by which `targetBases` and errors refer to the base. It is unique within the dataset. */
  readonly name: string;
  /** A folder, or a URL such as `s3://bucket/prefix`. */
  readonly path: string;
  /** Whether the base is laid out as a dataset, with its data files under `data/`. Default false. */
  readonly isDatasetRoot?: boolean | undefined;
}

/** A base, with the number and size of the data files that one version has in it. */
export interface BaseStats extends Base {
  /** The number of the version's data files, deletion files and index files that lie in the base. */
  readonly files: number;
  /** The total size of the version's data files and index files in the base, in bytes. */
  readonly bytes: number;
}

type BaseList = readonly BasePath.$Properties[];

/** The parts of a version that say which bases it has and uses. */
interface VersionWithBases {
  readonly bases: BaseList;
  readonly fragments: readonly Fragment[];
  readonly indexList: readonly IndexMetadata.$Properties[];
  readonly fields: readonly StoredField[];
}

/**
 * Matches the name of a removed base, which is `lancewright-removed-<epoch milliseconds>-<old name>`. Its
 * entry stays in the manifest for a while, because nothing stops another client from committing an overwrite
 * that it began in that base.
 */
const REMOVED = /^lancewright-removed-(\d+)-/;

export function basesOf(snapshot: VersionWithBases): Base[] {
  return activeBases(snapshot.bases).map(asBase);
}

export function statsByBase(snapshot: VersionWithBases): BaseStats[] {
  const files: { baseId?: number | null; bytes: number }[] = [
    ...snapshot.fragments.flatMap(({ files: data, deletionFile }) => [
      ...data.map(({ baseId, fileSizeBytes }) => ({ baseId, bytes: toNumber(fileSizeBytes) })),
      ...(deletionFile ? [{ baseId: deletionFile.baseId, bytes: 0 }] : []),
    ]),
    // A segment that lists no files has some all the same.
    ...snapshot.indexList.flatMap(({ baseId, files: listed }) =>
      listed?.length
        ? listed.map(({ sizeBytes }) => ({ baseId, bytes: toNumber(sizeBytes) }))
        : [{ baseId, bytes: 0 }],
    ),
  ];
  return activeBases(snapshot.bases).map((base) => {
    const own = files.filter(({ baseId }) => baseId === (base.id ?? 0));
    return {
      ...asBase(base),
      files: own.length,
      bytes: own.reduce((sum, { bytes }) => sum + bytes, 0),
    };
  });
}

export function asBase({ name, path, isDatasetRoot }: BasePath.$Properties): Base {
  return { name: name ?? '', path: path ?? '', isDatasetRoot: isDatasetRoot === true };
}

/** A base's normalised path. A path that cannot be normalised is given as it is, for its store to refuse. */
export function basePathOf({ path }: BasePath.$Properties): string {
  try {
    return normalisedStored(path ?? '');
  } catch {
    return path ?? '';
  }
}

/**
 * Appends to `listed` those of `bases` that it lacks. A new base gets the lowest free id, or the id of a
 * removed base at the same path. `INVALID_ARGUMENT` if a name or a path is registered otherwise already.
 */
export function registerBases(listed: BaseList, bases: readonly Base[]): BasePath.$Properties[] {
  let all = [...listed];
  for (const { name, path, isDatasetRoot = false } of bases) {
    const removed = all.find((base) => isRemoved(base) && basePathOf(base) === path);
    all = all.filter((base) => base !== removed);
    const [named, atPath] = [
      all.find((base) => base.name === name),
      all.find((base) => basePathOf(base) === path),
    ];
    if (named && basePathOf(named) !== path)
      throw invalidArgument(
        `Base ${show(name)} is at ${basePathOf(named)}, so it cannot also be at ${path}.`,
        { remedy: 'use another name' },
      );
    if (!named && atPath) {
      const other = atPath.name ? `the base ${show(atPath.name)}` : "a base, as a clone's source is,";
      throw invalidArgument(`${path} is ${other} already, so it cannot also be named ${show(name)}.`);
    }
    if (named && asBase(named).isDatasetRoot !== isDatasetRoot)
      throw invalidArgument(
        phrase`Base ${show(name)} exists with ${option('isDatasetRoot', { value: !isDatasetRoot })}, which cannot change.`,
      );
    const id = removed && asBase(removed).isDatasetRoot === isDatasetRoot ? removed.id : undefined;
    if (!named) all.push({ id: id ?? freeBaseId([...listed, ...all], 1), name, path, isDatasetRoot });
  }
  return all;
}

export function freeBaseId(listed: BaseList, first: number): number {
  const taken = new Set(listed.map(({ id }) => id ?? 0));
  let id = first;
  while (taken.has(id)) id++;
  return id;
}

/** The base of this name, with its path normalised. `INVALID_ARGUMENT` if there is none. */
export function baseNamed(listed: BaseList, name: string): Base {
  const found = activeBases(listed).find((base) => base.name === name);
  if (found) return { ...asBase(found), path: basePathOf(found) };
  const known = activeBases(listed).flatMap((base) => base.name || []);
  const hint = known.length > 0 ? `The known ones are ${known.map(show).join(', ')}.` : 'There are none.';
  throw invalidArgument(`There is no base ${show(name)}. ${hint}`, {
    remedy: [phrase`to add one, pass ${option('newBases')}`, phrase`call ${method('addBases')}`],
  });
}

/**
 * The id that `base` has among `listed`, or `CONFLICT` if it has been removed. Base ids are reused, so a
 * written file gets its base's id only when it is committed.
 */
export function baseIdOf(listed: BaseList, base: Base): number {
  const found = activeBases(listed).find(
    (other) => basePathOf(other) === base.path && asBase(other).isDatasetRoot === base.isDatasetRoot,
  );
  if (found) return found.id ?? 0;
  throw new LanceError(
    'CONFLICT',
    `Base ${show(base.name)} at ${base.path} was removed from the dataset after files were written there. Nothing was committed.`,
    { remedy: 'add it again, and repeat the write' },
  );
}

/**
 * The bases that no data file, deletion file or index of a version lies in. With a blob column there are none,
 * because the manifest does not say which bases hold external blobs.
 */
export function unusedBases(snapshot: VersionWithBases, except: readonly string[]): BasePath.$Properties[] {
  const used = usedBaseIds(snapshot);
  if (hasBlobs(snapshot.fields)) return [];
  return activeBases(snapshot.bases).filter(
    ({ id, name }) => !used.has(id ?? 0) && !except.includes(name ?? ''),
  );
}

/** Which of the unused bases a cleanup removes. */
export interface BaseRemoval {
  /** Bases that were removed before this time, in epoch milliseconds, lose their entries altogether. */
  readonly expiry: number;
  /** The names of bases that stay, because a later cleanup must still find files in them. */
  readonly except: readonly string[];
}

/**
 * A version's bases, with the unused ones marked as removed at the time `now`. An unused source of a clone, which no
 * write can target, loses its entry at once.
 */
export function withoutUnusedBases(
  snapshot: VersionWithBases,
  now: number,
  { expiry, except }: BaseRemoval,
): BaseList {
  const unused = unusedBases(snapshot, except);
  return snapshot.bases.flatMap((base) => {
    if (isRemoved(base)) return Number(REMOVED.exec(base.name!)![1]) < expiry ? [] : [base];
    if (!unused.includes(base)) return [base];
    return base.name ? [asRemoved(base, now)] : [];
  });
}

/**
 * The bases after a restore at the time `now`: those of the `old` version, and those added since, marked as
 * removed.
 */
export function basesAfterRestore(old: BaseList, latest: BaseList, now: number): BasePath.$Properties[] {
  const isNew = (base: BasePath.$Properties): boolean =>
    Boolean(base.name) &&
    !old.some((other) => (other.id ?? 0) === (base.id ?? 0) || basePathOf(other) === basePathOf(base));
  return [...old, ...latest.filter(isNew).map((base) => (isRemoved(base) ? base : asRemoved(base, now)))];
}

/**
 * Gives its name back to each removed base in which `version` has files again, so that it counts as never
 * removed.
 */
export function withUsedBasesReinstated(
  listed: BaseList,
  version: Omit<VersionWithBases, 'bases'>,
): BaseList {
  if (!listed.some(isRemoved)) return listed;
  const used = usedBaseIds(version);
  return listed.map((base) => {
    if (!isRemoved(base) || !used.has(base.id ?? 0)) return base;
    const name = base.name!.replace(REMOVED, '');
    return amend(base, { name: listed.some((other) => other.name === name) ? `${name}-${base.id}` : name });
  });
}

export function isRemoved({ name }: BasePath.$Properties): boolean {
  return REMOVED.test(name ?? '');
}

function asRemoved(base: BasePath.$Properties, now: number): BasePath.$Properties {
  return amend(base, { name: `lancewright-removed-${Math.floor(now)}-${base.name}` });
}

function usedBaseIds({ fragments, indexList }: Omit<VersionWithBases, 'bases'>): Set<unknown> {
  const users = [...fragments.flatMap(({ files, deletionFile }) => [...files, deletionFile]), ...indexList];
  return new Set(users.map((user) => user?.baseId));
}

/** The bases that have not been removed, in the order of their ids. */
function activeBases(listed: BaseList): BasePath.$Properties[] {
  return listed.filter((base) => !isRemoved(base)).toSorted((a, b) => (a.id ?? 0) - (b.id ?? 0));
}
