// Makes shallow clones, and looks after the tags that keep their files in their sources.
import { createHash } from 'node:crypto';
import { LanceError, hasCode, invalidArgument, messageOf, show } from '../errors.js';
import { writerSettings } from '../ingest/options.js';
import type { ObjectStore } from '../storage/object-store.js';
import { basePathOf } from '../table/bases.js';
import { checkFeatures } from '../table/features.js';
import { TAGS } from '../table/layout.js';
import type { OpenTable } from '../table/open.js';
import { managedFolder } from '../table/target-bases.js';
import { addTag, asNotCommitted, refsIn, removeTag } from '../table/refs.js';
import type { Snapshot } from '../table/snapshot.js';
import { Table } from '../table/table.js';
import { contextOf } from '../transaction/context.js';
import { successOf } from '../transaction/outcome.js';
import { checkPreconditions } from '../transaction/preconditions.js';
import { Transaction } from '../transaction/transaction.js';

const CLONE_TAG = /^clone-[\da-f]{16}-v\d+$/;

/** Makes `target` a table that has the files of one version of `source`, and tags that version. */
export async function cloneVersion(
  source: Table,
  snapshot: Snapshot,
  target: OpenTable,
  signal: AbortSignal | undefined,
): Promise<void> {
  const [from, to] = [source.store.uri, target.table.store.uri];
  checkFeatures(snapshot, from, 'change', 'clone');
  checkPreconditions(target.table, await target.table.latest(signal), 'clone');
  for (const [outer, inner] of [
    [from, to],
    [to, from],
  ] as const) {
    const folder = await managedFolder(outer, inner);
    if (folder)
      throw invalidArgument(
        `${inner} lies in ${folder} of ${outer}, where a cleanup would delete its files. Clone to another location.`,
      );
  }

  const tag = `${tagPrefixOf(to)}${snapshot.version}`;
  const isTagNew = await addTag(source, tag, snapshot, { clone: to }).catch(asNotCommitted);
  const transaction = new Transaction(contextOf(target, writerSettings({})), undefined);
  const outcome = await transaction.commit({ kind: 'clone', source: snapshot, path: from }, { signal });
  if (isTagNew && outcome.status === 'notCommitted') {
    // A rival that made the same clone needs the tag too.
    const rival = hasCode(outcome.error, 'ALREADY_EXISTS') && (await target.table.latest().catch(() => true));
    const isNeeded = rival === true || (rival && rival.bases.some((base) => basePathOf(base) === from));
    if (!isNeeded) await removeTag(source, tag).catch(() => {});
  }
  successOf(outcome);
}

/**
 * Has `remove` delete a whole dataset, and then takes its tag off the dataset that it was cloned from.
 * `CONFLICT` if a clone still relies on its files.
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
    const remedy = 'Drop the clone first, or if that is gone, remove the tag with writer.untag';
    throw new LanceError(
      'CONFLICT',
      `${uri} has the tag ${show(held.name)}, because ${clone} uses its files. ${remedy}.`,
    );
  }
  await remove();
  for (const base of latest.bases.filter(({ name, isDatasetRoot }) => !name && isDatasetRoot)) {
    // The dataset is gone whatever becomes of this, and a tag that stays only keeps files.
    await untagClone(() => resolver.dataDirWithId(latest, base.id ?? 0).store, uri).catch(
      (error: unknown) => {
        const message = `${uri} was dropped, but its tag in ${basePathOf(base)} could not be removed. ${messageOf(error)}`;
        process.emitWarning(message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_CLONE_TAG' });
      },
    );
  }
}

async function untagClone(openSource: () => ObjectStore, clone: string): Promise<void> {
  const source = new Table(openSource());
  for (const { name } of await refsIn(source, TAGS))
    if (name.startsWith(tagPrefixOf(clone))) await removeTag(source, name);
}

function tagPrefixOf(clone: string): string {
  return `clone-${createHash('sha256').update(clone).digest('hex').slice(0, 16)}-v`;
}
