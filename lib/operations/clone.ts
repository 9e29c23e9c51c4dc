// Makes shallow clones, and looks after the tags that keep their files in their sources.
import { createHash } from 'node:crypto';
import { LanceError, hasCode, invalidArgument, messageOf, show } from '../errors.js';
import { writerSettings } from '../ingest/options.js';
import { endpointOf, portableLocation } from '../storage/identity.js';
import { ensureInstance, instanceOf, liesOn, volumeOf } from '../storage/instance.js';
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
import { option, phrase } from '../wording.js';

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
  const tag = `${tagPrefixOf(instance ?? to)}${snapshot.version}`;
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

/** Throws `CONFLICT` if a clone relies on the table's files. */
export async function checkNoClone(table: Table): Promise<void> {
  const held = (await refsIn(table, TAGS)).find(({ name }) => CLONE_TAG.test(name));
  if (!held) return;
  const clone = held.clone === undefined ? 'a clone' : `the clone at ${held.clone}`;
  const remedy = [
    'drop the clone first',
    'if that is gone, remove the tag with writer.untag or the command untag',
  ];
  const problem = `${table.store.uri} has the tag ${show(held.name)}, because ${clone} uses its files.`;
  throw new LanceError('CONFLICT', problem, { remedy });
}

/**
 * Gives a function that removes a clone's tags from its sources, to be called once the clone is deleted. That function
 * warns of each tag that stays, and never fails, because such a tag merely keeps files.
 */
export async function tagRemoverFor(
  { table, resolver }: OpenTable,
  latest: Snapshot,
): Promise<() => Promise<void>> {
  const sources = latest.bases.filter(({ name, isDatasetRoot }) => !name && isDatasetRoot);
  const instance = sources.length > 0 ? await instanceOf(table.store) : undefined;
  if (!instance) return async () => {};
  // The volume must be found while the clone's folder exists.
  const volume = await volumeOf(table.store);

  /** Gives the reason if a tag stays. */
  const untag = async (source: Table): Promise<string | undefined> => {
    const tags = (await refsIn(source, TAGS)).filter(({ name }) => name.startsWith(tagPrefixOf(instance)));
    if (tags.length > 0 && !(await liesOn(volume, source.store)))
      return `An image of the clone's disk or service may need it. If there is none, untag ${show(tags[0]!.name)}.`;
    for (const { name } of tags) await removeTag(source, name);
    return undefined;
  };
  return async () => {
    for (const base of sources) {
      const attempt = async (): Promise<string | undefined> =>
        untag(new Table(resolver.dataDirWithId(latest, base.id ?? 0).store));
      const reason = await attempt().catch(messageOf);
      if (reason === undefined) continue;
      const message = `${table.store.uri} was dropped, but its tag in ${basePathOf(base)} stays. ${reason}`;
      process.emitWarning(message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_CLONE_TAG' });
    }
  };
}

function tagPrefixOf(clone: string): string {
  return `clone-${createHash('sha256').update(clone).digest('hex').slice(0, 16)}-v`;
}
