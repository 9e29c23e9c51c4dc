// Lists the objects that a cleanup may remove if no version needs them.
import { inParallel } from '../../async/semaphore.js';
import { together } from '../../async/together.js';
import { concurrencyOf } from '../../storage/capabilities.js';
import { instanceOf, liesOn, volumeOf } from '../../storage/instance.js';
import { type ObjectStore, listAll } from '../../storage/object-store.js';
import { RESTORING_TAG, isOurFileName } from '../../table/file-names.js';
import { DATA, DELETIONS, INDICES, TAGS, TEMPORARY, TRANSACTIONS } from '../../table/layout.js';
import { checkMounted } from '../../table/target-bases.js';
import type { OpenTable } from '../../table/open.js';
import { ownMarksOf } from '../../table/ownership.js';
import { referenceNameOf } from './reference-names.js';
import type { FileReferences } from './file-references.js';

export interface CandidateFile {
  readonly store: ObjectStore;
  readonly key: string;
  /** The name by which a version would refer to the object. */
  readonly name: string;
  readonly size: number;
  readonly modified: number;
  /** The name of the object's base, if an image of the dataset could share that base with it. */
  readonly sharedBase?: string;
  /** Aborts the upload, if the object is an unfinished multipart upload. */
  readonly abort?: () => Promise<unknown>;
}

const FOLDERS = [DATA, DELETIONS, TRANSACTIONS, INDICES, TEMPORARY, `${TAGS}.tmp`, TAGS + RESTORING_TAG];

/** Lists the candidates in the dataset's root: every kind of file that Lance writes. */
export function candidatesInRoot(
  root: ObjectStore,
  signal: AbortSignal | undefined,
): Promise<CandidateFile[]> {
  return candidatesIn(root, FOLDERS, referenceNameOf, signal);
}

/** Lists the candidates in the bases: the data files with the dataset's owner mark, and their blob files. */
export async function candidatesInBases(
  { table, resolver }: Pick<OpenTable, 'table' | 'resolver'>,
  references: FileReferences,
  signal: AbortSignal | undefined,
): Promise<CandidateFile[]> {
  const all = [];
  const seen = new Set<string>();
  const instance = references.owners.size > 0 ? await instanceOf(table.store) : undefined;
  const volume = instance && (await volumeOf(table.store));
  for (const base of instance ? references.bases.values() : []) {
    const { store, folder } = resolver.dataDirOf(base);
    if (seen.has(`${store.uri} ${folder}`)) continue;
    seen.add(`${store.uri} ${folder}`);
    const prefixes = ownMarksOf(instance, references.owners).map((mark) => folder + mark);
    const ownName = (key: string): string | undefined => {
      const name = referenceNameOf(DATA + key.slice(folder.length));
      return prefixes.some((prefix) => key.startsWith(prefix)) && isOurFileName(name ?? '')
        ? name
        : undefined;
    };
    await checkMounted({ store, folder, base }, () => references.basesWithFiles.has(base.path));
    const found = await candidatesIn(store, prefixes, ownName, signal);
    const sharedBase = (await liesOn(volume, store, folder)) ? undefined : base.name;
    all.push(found.map((candidate) => ({ ...candidate, sharedBase })));
  }
  return all.flat();
}

async function candidatesIn(
  store: ObjectStore,
  prefixes: readonly string[],
  nameFor: (key: string) => string | undefined,
  signal: AbortSignal | undefined,
): Promise<CandidateFile[]> {
  const [objects, uploads = []] = await together(
    inParallel(prefixes, concurrencyOf(store), (prefix) => listAll(store, prefix, signal)),
    store.capabilities?.listUploads?.({ signal }),
  );
  const found = [
    ...objects.flat(),
    ...uploads.map(({ started, ...upload }) => ({ ...upload, size: 0, modified: started })),
  ];
  return found.flatMap((object) => {
    const name = nameFor(object.key);
    return name ? [{ ...object, store, name, modified: Number(object.modified) }] : [];
  });
}
