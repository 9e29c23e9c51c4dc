// Makes a version: one manifest, created only if its name is free.
import { LanceError, hasCode } from '../errors.js';
import { diskOf } from '../storage/local.js';
import { VERSION } from '../version.js';
import { derivedFlags } from './features.js';
import { type Index, IndexSection, type Manifest, type Transaction } from './generated/messages.js';
import { encodeManifestFile, manifestKey } from './manifest-file.js';
import { amend, encode } from './messages.js';
import { publish } from './publish.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';
import { type TransactionFile, TransactionFiles } from './transactions.js';
import { removeVersionHint } from './version-hint.js';

/** The next version, as far as an operation decides it. */
export interface Draft {
  /** The operation, for other writers' conflict checks. */
  readonly transaction: Transaction.$Properties;
  /** What differs from the latest manifest. */
  readonly changes: Manifest.$Properties;
  /** By default those of the latest version. */
  readonly indices?: readonly Index.$Properties[];
}

/**
 * Drafts a version on top of `latest`, or gives `undefined` if none is needed. It may run many
 * times, and the first time on a version that is out of date.
 */
export type Propose = (latest: Snapshot | undefined) => Promise<Draft | undefined>;

export interface CommitSettings {
  readonly message?: string;
  /** Heeded until it is this commit's turn. */
  readonly signal?: AbortSignal;
}

/** The version that a commit may have made, and how to tell that from another writer's. */
export interface Doubt {
  readonly version: number;
  readonly transactionFile: string;
}

/** Every lost race is another writer's progress, so only a long run of them is an error. */
export const MAX_RACING_MS = 5 * 60_000;

const doubts = new WeakMap<object, Doubt>();

/**
 * Gives the version that the dataset has afterwards. After `COMMIT_UNKNOWN` the version may exist,
 * so no file that it names may be deleted. After any other error it does not exist.
 */
export function commit(table: Table, propose: Propose, settings: CommitSettings): Promise<number> {
  return inTurn(table, async () => {
    settings.signal?.throwIfAborted();
    const files = new TransactionFiles(table, settings.message);
    try {
      return await race(table, propose, files);
    } finally {
      await files.discardUnused();
    }
  });
}

/** Runs `work` once the commits that this process has begun on the table have ended. */
export function inTurn<T>(table: Table, work: () => Promise<T>): Promise<T> {
  const { queues } = table.environment;
  const { uri } = table.store;
  const result = (queues.get(uri) ?? Promise.resolve()).then(work);
  const leave = (): void => void (queues.get(uri) === done && queues.delete(uri));
  const done = result.then(leave, leave);
  queues.set(uri, done);
  return result;
}

/** What a `COMMIT_UNKNOWN` is about. */
export function doubtOf(error: unknown): Doubt | undefined {
  return error instanceof LanceError ? doubts.get(error) : undefined;
}

/**
 * A transaction file exists from before the listing that a manifest is built on until that manifest
 * does. Our cleanup keeps the versions after such a file's, so a name that is free was never taken.
 * To have one in time, the first draft is made on the version that was last seen.
 */
async function race(table: Table, propose: Propose, files: TransactionFiles): Promise<number> {
  const { now, random, sleep } = table.environment;
  const start = now();
  let latest = table.lastSeen;
  let draft = await propose(latest).catch(() => undefined);
  let file = draft && (await files.put(draft, latest));
  for (let lost = 0; now() - start < MAX_RACING_MS || lost < 3;) {
    const [began, drafted, isSafe] = [now(), latest, files.hasAny];
    latest = await table.latest();
    if (!draft || !(latest && drafted ? latest.isSameAs(drafted) : latest === drafted)) {
      try {
        draft = await propose(latest);
      } catch (error) {
        // A cleanup may have removed files of this version, if it is no longer the latest.
        if (!hasCode(error, 'NOT_FOUND') || (await table.latest())?.version === latest?.version) throw error;
        draft = undefined;
        continue;
      }
      if (!draft) return latest?.version ?? 0;
      file = await files.put(draft, latest);
    }
    if (!isSafe) continue;
    const version = (latest?.version ?? 0) + 1;
    if (await create(table, { latest, draft, version }, file!)) return version;
    // Pauses grow at first, to thin out a crowd, then shrink, so that the longest waiter goes first.
    await sleep(random() * Math.min(now() - began + 1, 1000) * (++lost < 5 ? lost : 16 / lost));
  }
  throw new LanceError(
    'CONFLICT',
    `Other writers kept committing to ${table.store.uri} first. Nothing was committed; try again.`,
  );
}

/** Publishes `draft` as `version`. False if another writer took that. */
export async function create(
  table: Table,
  { latest, draft, version }: { latest: Snapshot | undefined; draft: Draft; version: number },
  file: TransactionFile,
): Promise<boolean> {
  const ms = table.environment.now();
  const drafted = amend<Manifest.$Properties>(latest?.manifest ?? {}, draft.changes);
  const manifest = amend(drafted, {
    ...derivedFlags(drafted, draft.indices, Boolean(draft.transaction.append)),
    version,
    versionAuxData: 0,
    tag: '',
    timestamp: { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 },
    writtenBy: { name: 'lancewright', version: VERSION },
    transactionFile: file.name,
  });
  const changed = draft.indices?.length ? encode(IndexSection, { indices: [...draft.indices] }) : undefined;
  const bytes = encodeManifestFile(manifest, draft.indices ? changed : latest?.indices, file.bytes);
  const naming = latest?.naming ?? 'descending';
  // On a disk, a hint can also appear a moment after its commit, when ours is already the latest.
  if (latest && (diskOf(table.store) || latest.manifest.writtenBy?.name !== 'lancewright'))
    await removeVersionHint(table.store);
  try {
    file.isUsed = await publish(table, manifestKey(version, naming), bytes);
  } catch (error) {
    file.isUsed = hasCode(error, 'COMMIT_UNKNOWN');
    if (file.isUsed) doubts.set(error as LanceError, { version, transactionFile: file.name });
    throw error;
  }
  if (file.isUsed) table.committed(version, naming, bytes);
  return file.isUsed;
}

/** Awaits a commit, and then has `settle` tidy up, which learns whether the version exists or may. */
export async function settled<T>(
  committing: Promise<T>,
  settle: (hasLanded: boolean) => Promise<unknown>,
): Promise<T> {
  const result = await committing.catch(async (error: unknown) => {
    await settle(hasCode(error, 'COMMIT_UNKNOWN'));
    throw error;
  });
  await settle(true);
  return result;
}
