// A table's list of bases: the other places that hold some of its files.
import { LanceError, invalidArgument, show } from '../errors.js';
import { suggest } from '../options.js';
import { normalised } from '../storage/location.js';
import type { BasePath } from './generated/messages.js';
import { toNumber } from './messages.js';
import type { Snapshot } from './snapshot.js';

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

export function basesOf(snapshot: Snapshot): Base[] {
  return inOrder(snapshot.bases).map(asBase);
}

export function statsByBase(snapshot: Snapshot): BaseStats[] {
  const files = snapshot.fragments.flatMap((fragment) => fragment.files);
  return inOrder(snapshot.bases).map((base) => {
    const own = files.filter(({ baseId }) => baseId === (base.id ?? 0));
    return {
      ...asBase(base),
      files: own.length,
      bytes: own.reduce((sum, { size }) => sum + toNumber(size), 0),
    };
  });
}

export function asBase({ name, path, isDatasetRoot }: BasePath.$Properties): Base {
  return { name: name ?? '', path: path ?? '', isDatasetRoot: isDatasetRoot === true };
}

/** A base's path in its one spelling. One that has none is left for its store to refuse. */
export function pathOf({ path }: BasePath.$Properties): string {
  try {
    return normalised(path ?? '');
  } catch {
    return path ?? '';
  }
}

/** `listed`, and after them those of `bases` that are new, each with the lowest free id. */
export function register(listed: Listed, bases: readonly Base[]): BasePath.$Properties[] {
  const all = [...listed];
  for (const { name, path, isDatasetRoot = false } of bases) {
    const [named, placed] = [
      all.find((base) => base.name === name),
      all.find((base) => pathOf(base) === path),
    ];
    if (named && pathOf(named) !== path)
      throw invalidArgument(
        `Base ${show(name)} is at ${pathOf(named)}, so it cannot also be at ${path}. Use another name.`,
      );
    if (!named && placed) {
      const other = placed.name ? `the base ${show(placed.name)}` : "a base, as a clone's source is,";
      throw invalidArgument(`${path} is ${other} already, so it cannot also be named ${show(name)}.`);
    }
    if (named && asBase(named).isDatasetRoot !== isDatasetRoot)
      throw invalidArgument(
        `Base ${show(name)} exists with isDatasetRoot: ${!isDatasetRoot}, which cannot change.`,
      );
    if (!named) all.push({ id: freeId(all, 1), name, path, isDatasetRoot });
  }
  return all;
}

export function freeId(listed: Listed, first: number): number {
  const taken = new Set(listed.map(({ id }) => id ?? 0));
  let id = first;
  while (taken.has(id)) id++;
  return id;
}

export function baseNamed(listed: Listed, name: string): Base {
  const found = listed.find((base) => base.name === name);
  if (found) return { ...asBase(found), path: pathOf(found) };
  const known = inOrder(listed).flatMap((base) => base.name || []);
  const nearest = suggest(name, known);
  const all = nearest.startsWith('Did') ? ` The known ones are ${known.map(show).join(', ')}.` : '';
  throw invalidArgument(
    `There is no base ${show(name)}. ${nearest}${all} To add one, pass newBases or call addBases.`,
  );
}

/** Ids are reused, so a file that was written to `base` gets its id only when it is committed. */
export function idOf(listed: Listed, base: Base): number {
  const found = listed.find(
    (other) => pathOf(other) === base.path && asBase(other).isDatasetRoot === base.isDatasetRoot,
  );
  if (found) return found.id ?? 0;
  throw new LanceError(
    'CONFLICT',
    `Base ${show(base.name)} at ${base.path} was removed from the dataset after files were written there. Nothing was committed; add it again, and repeat the write.`,
  );
}

/** The bases that no data file, deletion file or index of a version lies in. */
export function unusedBases(snapshot: Snapshot): BasePath.$Properties[] {
  const users = [
    ...snapshot.fragments.flatMap(({ files, deletionFile }) => [...files, deletionFile]),
    ...snapshot.indexList,
  ];
  const used = new Set(users.map((user) => user?.baseId));
  return inOrder(snapshot.bases).filter(({ id }) => !used.has(id ?? 0));
}

function inOrder(listed: Listed): BasePath.$Properties[] {
  return listed.toSorted((a, b) => (a.id ?? 0) - (b.id ?? 0));
}
