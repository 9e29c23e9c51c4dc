// Makes a version: one manifest, created only if its name is free.
import { LanceError, messageOf } from '../errors.js';
import { ifFound, labelOf } from '../storage/object-store.js';
import { Flag } from './features.js';
import { type Manifest, Transaction } from './generated/messages.js';
import { encodeManifestFile, manifestKey } from './manifest-file.js';
import { amend, encode, toNumber } from './messages.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';
import { TRANSACTIONS } from './transactions.js';

/** The next version, as far as an operation decides it. */
export interface Draft {
  /** The operation, for other writers' conflict checks. */
  readonly transaction: Transaction.$Properties;
  /** What differs from the latest manifest. */
  readonly changes: Manifest.$Properties;
  readonly keepsIndices: boolean;
}

/** Drafts a version on top of `latest`, or gives `undefined` if none is needed. May run many times. */
export type Propose = (latest: Snapshot | undefined) => Promise<Draft | undefined>;

export interface CommitSettings {
  readonly message?: string;
  /** Heeded until it is this commit's turn. */
  readonly signal?: AbortSignal;
}

const MESSAGE_PROPERTY = '__lance_commit_message';
const { name: library, version: libraryVersion } = require('../../package.json') as {
  name: string;
  version: string;
};

/** Every lost race is another writer's progress, so only a long run of them is an error. */
const MAX_RACING_MS = 5 * 60_000;

/** Pauses between tries to learn what became of a manifest that the store did not confirm. */
const SETTLE_PAUSES_MS = [0, 50, 200, 800];

/**
 * Gives the version that the dataset has afterwards. After `COMMIT_UNKNOWN` the version may exist,
 * so no file that it names may be deleted. After any other error it does not exist.
 */
export function commit(table: Table, propose: Propose, settings: CommitSettings): Promise<number> {
  const { queues } = table.environment;
  const { uri } = table.store;
  const result = (queues.get(uri) ?? Promise.resolve()).then(() => {
    settings.signal?.throwIfAborted();
    return race(table, propose, settings);
  });
  const leave = (): void => void (queues.get(uri) === done && queues.delete(uri));
  const done = result.then(leave, leave);
  queues.set(uri, done);
  return result;
}

async function race(table: Table, propose: Propose, settings: CommitSettings): Promise<number> {
  const { now, random, sleep } = table.environment;
  const start = now();
  for (let lost = 0; now() - start < MAX_RACING_MS || lost < 3; lost++) {
    const began = now();
    const latest = await table.latest();
    const draft = await propose(latest);
    const version = latest?.version ?? 0;
    if (!draft) return version;
    if (await attempt(table, latest, draft, settings)) return version + 1;
    // Pauses grow at first, to thin out a crowd, then shrink, so that the longest waiter goes first.
    await sleep(random() * Math.min(now() - began + 1, 1000) * (lost < 4 ? lost + 1 : 16 / lost));
  }
  throw new LanceError(
    'CONFLICT',
    `Other writers kept committing to ${table.store.uri} first. Nothing was committed; try again.`,
  );
}

/** False if another writer took the version. */
async function attempt(
  table: Table,
  latest: Snapshot | undefined,
  draft: Draft,
  { message }: CommitSettings,
): Promise<boolean> {
  const { store, environment } = table;
  const readVersion = latest?.version ?? 0;
  const uuid = environment.uuid();
  const transactionFile = `${readVersion}-${uuid}.txn`;
  const properties = message === undefined ? undefined : { [MESSAGE_PROPERTY]: message };
  const transaction = encode(Transaction, { ...draft.transaction, readVersion, uuid, properties });

  const ms = environment.now();
  const drafted = amend<Manifest.$Properties>(latest?.manifest ?? {}, draft.changes);
  const manifest = amend(drafted, {
    version: readVersion + 1,
    versionAuxData: 0,
    tag: '',
    timestamp: { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 },
    writerFlags: toNumber(drafted.writerFlags) & ~Flag.noTransactionFile,
    writtenBy: { name: library, version: libraryVersion },
    transactionFile,
  });
  const bytes = encodeManifestFile(manifest, draft.keepsIndices ? latest?.indices : undefined, transaction);

  let mayExist = false;
  try {
    // Older readers need the file, though the manifest holds the transaction too.
    await store.put(TRANSACTIONS + transactionFile, transaction);
    return (mayExist = await publish(
      table,
      manifestKey(readVersion + 1, latest?.naming ?? 'descending'),
      bytes,
    ));
  } catch (error) {
    mayExist = error instanceof LanceError && error.code === 'COMMIT_UNKNOWN';
    throw error;
  } finally {
    if (!mayExist) await store.delete([TRANSACTIONS + transactionFile]).catch(() => {});
  }
}

/**
 * Whether the manifest under `key` is ours. A store may fail after it has saved it, and a retry may
 * then collide with the first try, so anything but a plain success is settled by reading back.
 */
async function publish({ store, environment }: Table, key: string, bytes: Uint8Array): Promise<boolean> {
  let failure: unknown;
  let isAbsent = false;
  for (const pause of SETTLE_PAUSES_MS) {
    if (pause > 0) await environment.sleep(pause);
    let isTaken = false;
    try {
      if (await store.create(key, bytes)) return true;
      isTaken = true;
    } catch (error) {
      failure = error;
    }
    try {
      const stored = await ifFound(store.get(key));
      if (stored) return Buffer.compare(stored, bytes) === 0;
      // A store also says "taken" of a rival's write that is still under way, and may yet fail.
      if (isTaken && failure === undefined) return false;
      isAbsent = true;
    } catch (error) {
      failure ??= error;
      isAbsent = false;
    }
  }
  if (isAbsent) throw failure;
  const file = labelOf(store, key);
  throw new LanceError(
    'COMMIT_UNKNOWN',
    `The store stopped answering during a commit, so ${file} may or may not exist (${messageOf(failure)}) ` +
      'Nothing was deleted. Look at the dataset before writing these rows again, or write with a checkpoint, which makes that safe.',
    { file, cause: failure },
  );
}
