import { createHash } from 'node:crypto';
import { LanceError, invalidArgument } from '../errors.js';
import { create, settled } from './commit.js';
import { clone } from './edits.js';
import { checkFeatures } from './features.js';
import { managedFolder } from './placement.js';
import { addTag, asNotCommitted, removeTag } from './refs.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';
import { TransactionFiles } from './transactions.js';

/** Makes `target` a table that has the files of one version of `source`, and tags that version. */
export async function cloneVersion(
  source: Table,
  snapshot: Snapshot,
  target: Table,
  signal: AbortSignal | undefined,
): Promise<void> {
  const [from, to] = [source.store.uri, target.store.uri];
  checkFeatures(snapshot, from, 'change', 'clone');
  const exists = new LanceError(
    'ALREADY_EXISTS',
    `There is a dataset at ${to} already. Clone to a location that is free.`,
  );
  if (await target.latest(signal)) throw exists;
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

  const { version } = snapshot;
  const tag = `clone-${createHash('sha256').update(to).digest('hex').slice(0, 16)}-v${version}`;
  const files = new TransactionFiles(target, undefined);
  let isTagNew = false;
  async function tagAndCommit(): Promise<void> {
    isTagNew = await addTag(source, tag, snapshot, { clone: to }).catch(asNotCommitted);
    const draft = clone(snapshot, from);
    if (await create(target, { latest: undefined, draft, version }, await files.put(draft, snapshot))) {
      // A write that creates the dataset takes version 1, so the two names need not have collided.
      const listed = await target.manifests().catch(() => []);
      if (!listed.some((manifest) => manifest.version < version)) return;
      await target.store.delete(
        listed.filter((manifest) => manifest.version === version).map(({ key }) => key),
      );
      throw exists;
    }
    // The winner may be the same clone, which needs the tag too.
    isTagNew = false;
    throw exists;
  }
  await settled(tagAndCommit(), async (hasLanded) => {
    await files.discardUnused();
    if (isTagNew && !hasLanded) await removeTag(source, tag).catch(() => {});
  });
}
