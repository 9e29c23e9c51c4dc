// Lists the objects that a cleanup may remove if no version needs them.
import { type ObjectStore, listAll } from '../../storage/object-store.js';
import { RESTORING_TAG, isOurFileName } from '../../table/file-names.js';
import { DATA, DELETIONS, INDICES, TAGS, TEMPORARY, TRANSACTIONS } from '../../table/layout.js';
import { checkMounted } from '../../table/target-bases.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import { nameOf } from './reference-names.js';
import type { FileReferences } from './file-references.js';

export interface CandidateFile {
  readonly store: ObjectStore;
  readonly key: string;
  /** By which a version would use it. */
  readonly name: string;
  readonly size: number;
  readonly modified: number;
  /** There if it is an unfinished upload. */
  readonly abort?: () => Promise<unknown>;
}

const FOLDERS = [DATA, DELETIONS, TRANSACTIONS, INDICES, TEMPORARY, `${TAGS}.tmp`, TAGS + RESTORING_TAG];

/** In the root, all that Lance writes. In a base, only the data files that bear the dataset's mark. */
export async function inventoryOf(
  resolver: BasePathResolver,
  survey: FileReferences,
  signal: AbortSignal | undefined,
): Promise<CandidateFile[]> {
  const all = [await itemsIn(resolver.root, FOLDERS, nameOf, signal)];
  const seen = new Set<string>();
  for (const base of survey.marks.size > 0 ? survey.bases.values() : []) {
    const { store, folder } = resolver.dataDirOf(base);
    if (seen.has(`${store.uri} ${folder}`)) continue;
    seen.add(`${store.uri} ${folder}`);
    const prefixes = [...survey.marks].map((mark) => folder + mark);
    const ownName = (key: string): string | undefined =>
      prefixes.some((prefix) => key.startsWith(prefix)) && isOurFileName(key.slice(folder.length))
        ? key.slice(folder.length)
        : undefined;
    await checkMounted({ store, folder, base }, () => survey.basesWithFiles.has(base.path));
    all.push(await itemsIn(store, prefixes, ownName, signal));
  }
  return all.flat();
}

async function itemsIn(
  store: ObjectStore,
  prefixes: readonly string[],
  nameFor: (key: string) => string | undefined,
  signal: AbortSignal | undefined,
): Promise<CandidateFile[]> {
  const objects = [];
  for (const prefix of prefixes) objects.push(await listAll(store, prefix, signal));
  const uploads = (await store.capabilities?.listUploads?.({ signal })) ?? [];
  const found = [
    ...objects.flat(),
    ...uploads.map(({ started, ...upload }) => ({ ...upload, size: 0, modified: started })),
  ];
  return found.flatMap((object) => {
    const name = nameFor(object.key);
    return name ? [{ ...object, store, name, modified: Number(object.modified) }] : [];
  });
}
