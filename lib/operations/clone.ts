// Makes shallow clones, and looks after the tags that keep their files in their sources.
import { createHash } from 'node:crypto';
import { LanceError, hasCode, invalidArgument, messageOf, show } from '../errors.js';
import { writerSettings } from '../ingest/options.js';
import { endpointOf, portableLocation } from '../storage/identity.js';
import { type Instance, ensureInstance, instanceOf, nameIn } from '../storage/instance.js';
import type { ObjectStore } from '../storage/object-store.js';
import { backendFor } from '../storage/registry.js';
import { basePathOf, isRemoved } from '../table/bases.js';
import { checkFeatures } from '../table/features.js';
import { newCommitId } from '../table/file-names.js';
import { TAGS } from '../table/layout.js';
import type { OpenTable } from '../table/open.js';
import { addTag, asNotCommitted, refsIn, removeTag } from '../table/refs.js';
import { RESERVATION_KEY, encodeReservation } from '../table/reservation.js';
import type { Snapshot } from '../table/snapshot.js';
import { Table } from '../table/table.js';
import { managedFolder } from '../table/target-bases.js';
import { contextOf } from '../transaction/context.js';
import { type Outcome, successOf } from '../transaction/outcome.js';
import { checkPreconditions } from '../transaction/preconditions.js';
import { Transaction } from '../transaction/transaction.js';
import { method, option, phrase } from '../wording.js';

const CLONE_TAG = /^clone-[\da-f]{16}-v\d+$/;

/** Makes `target` a table that has the files of one version of `original`, and tags that version. */
export async function cloneVersion(
  original: OpenTable,
  snapshot: Snapshot,
  target: OpenTable,
  signal: AbortSignal | undefined,
): Promise<void> {
  const source = original.table;
  const [from, to] = [await portableLocation(source.store.uri, () => source.store), target.table.store.uri];
  checkFeatures(snapshot, from, 'change', 'clone');
  checkPreconditions(target.table, await target.table.latest(signal), 'clone');
  for (const [outer, inner] of [
    [from, to],
    [to, from],
  ] as const) {
    const folder = await managedFolder(outer, inner);
    if (folder)
      throw invalidArgument(
        `${inner} lies in ${folder} of ${outer}, where a cleanup would delete its files.`,
        { remedy: 'clone to another location' },
      );
  }

  await checkSameServices(original, snapshot, target);
  target.resolver.useStore(from, source.store);

  const instance = await ensureInstance(target.table.store);
  const tag = `${tagPrefixOf(instance ? nameIn(source.store.uri, instance) : to)}${snapshot.version}`;
  const isTagNew = await addTag(source, tag, snapshot, { clone: to }).catch(asNotCommitted);
  const transaction = new Transaction(contextOf(target, writerSettings({})), undefined);
  const outcome = await withReservation(target.table, snapshot, () =>
    transaction.commit({ kind: 'clone', source: snapshot, path: from }, { signal }),
  );
  if (isTagNew && outcome.status === 'notCommitted') {
    // Another writer that made the same clone at the same time needs the tag too.
    const rival = hasCode(outcome.error, 'ALREADY_EXISTS') && (await target.table.latest().catch(() => true));
    const isNeeded = rival === true || (rival && rival.bases.some((base) => basePathOf(base) === from));
    if (!isNeeded) await removeTag(source, tag).catch(() => {});
  }
  successOf(outcome);
}

/**
 * Refuses a clone that would look for its source's files in another account or service. A URL does not name that,
 * and the option that reaches the clone applies to all its bases in the same cloud.
 */
async function checkSameServices(
  original: OpenTable,
  snapshot: Snapshot,
  { table, openUnshared }: OpenTable,
): Promise<void> {
  const [from, to] = [original.table.store.uri, table.store.uri];
  const cloud = backendFor(to);
  if (!cloud?.option) return;
  const paths = [from, ...snapshot.bases.filter((base) => !isRemoved(base)).map(basePathOf)];
  for (const path of paths.filter((other) => backendFor(other) === cloud)) {
    const reached = path === to ? table.store : openUnshared?.(path);
    if (!reached) continue;
    const [found, wanted] = [await endpointOf(reached), await endpointOf(original.resolver.storeOf(path))];
    if (!found || !wanted || found === wanted) continue;
    throw invalidArgument(
      `A clone at ${to} could not read ${path}: that lies at ${wanted}, and the clone would look at ${found}.`,
      {
        remedy: [
          'clone within one account or service',
          phrase`give the clone another URL than its source's, and a store for each with ${option('storage', { text: 'the storage option' })}`,
        ],
      },
    );
  }
}

/**
 * Runs `commit` while the location is reserved for a clone of `source`. If another manifest has taken the
 * reservation's place, the commit finds that and fails. A failure is an outcome, never a rejection.
 */
async function withReservation(
  { store, environment }: Table,
  source: Snapshot,
  commit: () => Promise<Outcome>,
): Promise<Outcome> {
  if (source.version === 1) return commit();
  const bytes = encodeReservation(source, newCommitId(environment.uuid()));
  const outcome = await store
    .create(RESERVATION_KEY, bytes)
    .then(commit, (error: unknown): Outcome => ({ status: 'notCommitted', error }));
  const release = async (): Promise<void> => {
    const isOwn = async (): Promise<boolean> => Buffer.compare(await store.get(RESERVATION_KEY), bytes) === 0;
    if (outcome.status === 'committed' || (outcome.status === 'notCommitted' && (await isOwn())))
      await store.delete([RESERVATION_KEY]);
  };
  // If this fails, the reservation is only an old version 1: a cleanup removes it, or the next attempt reuses it.
  await release().catch(() => {});
  return outcome;
}

/**
 * Deletes a whole dataset by calling `remove`, and then removes its tag from the dataset that it was cloned
 * from. `CONFLICT` if a clone still relies on its files.
 */
export async function removeDataset(
  { table, resolver }: OpenTable,
  latest: Snapshot,
  remove: () => Promise<void>,
): Promise<void> {
  const { uri } = table.store;
  const held = (await refsIn(table, TAGS)).find(({ name }) => CLONE_TAG.test(name));
  if (held) {
    const clone = held.clone === undefined ? 'a clone' : `the clone at ${held.clone}`;
    const remedy = [
      'drop the clone first',
      phrase`if that is gone, remove the tag with ${method('untag', 'writer.untag')}`,
    ];
    throw new LanceError(
      'CONFLICT',
      `${uri} has the tag ${show(held.name)}, because ${clone} uses its files.`,
      { remedy },
    );
  }
  const sources = latest.bases.filter(({ name, isDatasetRoot }) => !name && isDatasetRoot);
  const instance = sources.length > 0 ? await instanceOf(table.store) : undefined;
  await remove();
  if (!instance) return;
  for (const base of sources) {
    // A failure here only warns: the dataset is gone already, and a tag that stays merely keeps files.
    await untagClone(() => resolver.dataDirWithId(latest, base.id ?? 0).store, instance).catch(
      (error: unknown) => {
        const message = `${uri} was dropped, but its tag in ${basePathOf(base)} could not be removed. ${messageOf(error)}`;
        process.emitWarning(message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_CLONE_TAG' });
      },
    );
  }
}

async function untagClone(openSource: () => ObjectStore, clone: Instance): Promise<void> {
  const source = new Table(openSource());
  const prefix = tagPrefixOf(nameIn(source.store.uri, clone));
  for (const { name } of await refsIn(source, TAGS))
    if (name.startsWith(prefix)) await removeTag(source, name);
}

function tagPrefixOf(clone: string): string {
  return `clone-${createHash('sha256').update(clone).digest('hex').slice(0, 16)}-v`;
}
