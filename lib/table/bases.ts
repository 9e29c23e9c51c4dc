// A table's list of bases: the other places that hold some of its files.
import { LanceError, invalidArgument, show } from '../errors.js';
import { suggest } from '../options.js';
import { normalised } from '../storage/location.js';
import type { BasePath, Fragment, IndexMetadata } from './generated/messages.js';
import { amend, toNumber } from './messages.js';

/** Another place that holds some of a dataset's files. */
export interface Base {
  readonly name: string;
  /** A folder, or a URL such as `s3://bucket/prefix`. */
  readonly path: string;
  /** The place is laid out as a dataset, with its files under `data/`. Default false. */
  readonly isDatasetRoot?: boolean;
}

/** The data files of a version that lie in one base. */
export interface BaseStats extends Base {
  readonly files: number;
  readonly bytes: number;
}

type Listed = readonly BasePath.$Properties[];

/** The parts of a version that say which bases it has and uses. */
interface VersionWithBases {
  readonly bases: Listed;
  readonly fragments: readonly Fragment[];
  readonly indexList: readonly IndexMetadata.$Properties[];
}

/**
 * The name of a base that has been removed: the time of that, and its old name. Its entry stays for a
 * while, because nothing stops another client from committing an overwrite that it began in that base.
 */
const REMOVED = /^lancewright-removed-(\d+)-/;

export function basesOf(snapshot: VersionWithBases): Base[] {
  return inOrder(snapshot.bases).map(asBase);
}

export function statsByBase(snapshot: VersionWithBases): BaseStats[] {
  const files = snapshot.fragments.flatMap((fragment) => fragment.files);
  return inOrder(snapshot.bases).map((base) => {
    const own = files.filter(({ baseId }) => baseId === (base.id ?? 0));
    return {
      ...asBase(base),
      files: own.length,
      bytes: own.reduce((sum, { fileSizeBytes: size }) => sum + toNumber(size), 0),
    };
  });
}

export function asBase({ name, path, isDatasetRoot }: BasePath.$Properties): Base {
  return { name: name ?? '', path: path ?? '', isDatasetRoot: isDatasetRoot === true };
}

/** A base's path in its one spelling. One that has none is left for its store to refuse. */
export function basePathOf({ path }: BasePath.$Properties): string {
  try {
    return normalised(path ?? '');
  } catch {
    return path ?? '';
  }
}

/** `listed`, and after them those of `bases` that are new. Each has the lowest free id, or that of its path when it was removed. */
export function registerBases(listed: Listed, bases: readonly Base[]): BasePath.$Properties[] {
  let all = [...listed];
  for (const { name, path, isDatasetRoot = false } of bases) {
    const removed = all.find((base) => isRemoved(base) && basePathOf(base) === path);
    all = all.filter((base) => base !== removed);
    const [named, placed] = [
      all.find((base) => base.name === name),
      all.find((base) => basePathOf(base) === path),
    ];
    if (named && basePathOf(named) !== path)
      throw invalidArgument(
        `Base ${show(name)} is at ${basePathOf(named)}, so it cannot also be at ${path}. Use another name.`,
      );
    if (!named && placed) {
      const other = placed.name ? `the base ${show(placed.name)}` : "a base, as a clone's source is,";
      throw invalidArgument(`${path} is ${other} already, so it cannot also be named ${show(name)}.`);
    }
    if (named && asBase(named).isDatasetRoot !== isDatasetRoot)
      throw invalidArgument(
        `Base ${show(name)} exists with isDatasetRoot: ${!isDatasetRoot}, which cannot change.`,
      );
    const id = removed && asBase(removed).isDatasetRoot === isDatasetRoot ? removed.id : undefined;
    if (!named) all.push({ id: id ?? freeBaseId([...listed, ...all], 1), name, path, isDatasetRoot });
  }
  return all;
}

export function freeBaseId(listed: Listed, first: number): number {
  const taken = new Set(listed.map(({ id }) => id ?? 0));
  let id = first;
  while (taken.has(id)) id++;
  return id;
}

export function baseNamed(listed: Listed, name: string): Base {
  const found = inOrder(listed).find((base) => base.name === name);
  if (found) return { ...asBase(found), path: basePathOf(found) };
  const known = inOrder(listed).flatMap((base) => base.name || []);
  const nearest = suggest(name, known);
  const all = nearest.startsWith('Did') ? ` The known ones are ${known.map(show).join(', ')}.` : '';
  throw invalidArgument(
    `There is no base ${show(name)}. ${nearest}${all} To add one, pass newBases or call addBases.`,
  );
}

/** Ids are reused, so a file that was written to `base` gets its id only when it is committed. */
export function baseIdOf(listed: Listed, base: Base): number {
  const found = inOrder(listed).find(
    (other) => basePathOf(other) === base.path && asBase(other).isDatasetRoot === base.isDatasetRoot,
  );
  if (found) return found.id ?? 0;
  throw new LanceError(
    'CONFLICT',
    `Base ${show(base.name)} at ${base.path} was removed from the dataset after files were written there. Nothing was committed; add it again, and repeat the write.`,
  );
}

/** The bases that no data file, deletion file or index of a version lies in. */
export function unusedBases(snapshot: VersionWithBases): BasePath.$Properties[] {
  const used = usedIds(snapshot);
  return inOrder(snapshot.bases).filter(({ id }) => !used.has(id ?? 0));
}

/**
 * A version's bases once its unused ones are removed at the time `now`. The entries of those that
 * were removed before `expiry` go altogether, as does a clone's source, which no write can aim at.
 */
export function withoutUnusedBases(snapshot: VersionWithBases, now: number, expiry: number): Listed {
  const unused = unusedBases(snapshot);
  return snapshot.bases.flatMap((base) => {
    if (isRemoved(base)) return Number(REMOVED.exec(base.name!)![1]) < expiry ? [] : [base];
    if (!unused.includes(base)) return [base];
    return base.name ? [asRemoved(base, now)] : [];
  });
}

/** The bases of an `old` version that is restored at the time `now`. Those added since count as removed. */
export function withBasesOf(old: Listed, latest: Listed, now: number): BasePath.$Properties[] {
  const isNew = (base: BasePath.$Properties): boolean =>
    Boolean(base.name) &&
    !old.some((other) => (other.id ?? 0) === (base.id ?? 0) || basePathOf(other) === basePathOf(base));
  return [...old, ...latest.filter(isNew).map((base) => (isRemoved(base) ? base : asRemoved(base, now)))];
}

/** `listed`, in which a removed base that has files again counts as never removed. */
export function withUsedBasesKept(listed: Listed, version: Omit<VersionWithBases, 'bases'>): Listed {
  if (!listed.some(isRemoved)) return listed;
  const used = usedIds(version);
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

function usedIds({ fragments, indexList }: Omit<VersionWithBases, 'bases'>): Set<unknown> {
  const users = [...fragments.flatMap(({ files, deletionFile }) => [...files, deletionFile]), ...indexList];
  return new Set(users.map((user) => user?.baseId));
}

/** The bases that have not been removed, by their ids. */
function inOrder(listed: Listed): BasePath.$Properties[] {
  return listed.filter((base) => !isRemoved(base)).toSorted((a, b) => (a.id ?? 0) - (b.id ?? 0));
}
