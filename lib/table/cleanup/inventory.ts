// Lists the objects that a cleanup may remove if no version needs them.
import { type ObjectStore, listAll } from '../../storage/object-store.js';
import { traitsOf } from '../../storage/traits.js';
import { VERSIONS } from '../manifest-file.js';
import { isOurFileName } from '../file-names.js';
import { DATA, DELETIONS, type Places } from '../places.js';
import { TAGS } from '../refs.js';
import { TRANSACTIONS } from '../transactions.js';
import { INDICES, nameOf } from './references.js';
import type { Survey } from './survey.js';

export interface Item {
  readonly store: ObjectStore;
  readonly key: string;
  /** By which a version would use it. */
  readonly name: string;
  readonly size: number;
  readonly modified: number;
  /** There if it is an unfinished upload. */
  readonly abort?: () => Promise<unknown>;
}

const FOLDERS = [DATA, DELETIONS, TRANSACTIONS, INDICES, `${VERSIONS}.tmp`, `${TAGS}.tmp`];

/** In the root, all that Lance writes. In a base, only the data files that bear the dataset's mark. */
export async function inventoryOf(
  places: Places,
  survey: Survey,
  signal: AbortSignal | undefined,
): Promise<Item[]> {
  const all = [await itemsIn(places.root, FOLDERS, nameOf, signal)];
  const seen = new Set<string>();
  for (const base of survey.marks.size > 0 ? survey.bases.values() : []) {
    const { store, folder } = places.siteOf(base);
    if (seen.has(`${store.uri} ${folder}`)) continue;
    seen.add(`${store.uri} ${folder}`);
    const prefixes = [...survey.marks].map((mark) => folder + mark);
    const ownName = (key: string): string | undefined =>
      prefixes.some((prefix) => key.startsWith(prefix)) && isOurFileName(key.slice(folder.length))
        ? key.slice(folder.length)
        : undefined;
    all.push(await itemsIn(store, prefixes, ownName, signal));
  }
  return all.flat();
}

async function itemsIn(
  store: ObjectStore,
  prefixes: readonly string[],
  nameFor: (key: string) => string | undefined,
  signal: AbortSignal | undefined,
): Promise<Item[]> {
  const objects = [];
  for (const prefix of prefixes) objects.push(await listAll(store, prefix, signal));
  const uploads = (await traitsOf(store).unfinishedUploads?.(signal)) ?? [];
  const found = [
    ...objects.flat(),
    ...uploads.map(({ started, ...upload }) => ({ ...upload, size: 0, modified: started })),
  ];
  return found.flatMap((object) => {
    const name = nameFor(object.key);
    return name ? [{ ...object, store, name, modified: Number(object.modified) }] : [];
  });
}
