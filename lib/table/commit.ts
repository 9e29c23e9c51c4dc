// Makes a version: one manifest, created only if its name is free.
import { LanceError } from '../errors.js';
import { Flag } from './features.js';
import { type Manifest, Transaction } from './generated/messages.js';
import { encodeManifestFile, manifestKey } from './manifest-file.js';
import { amend, encode, toNumber } from './messages.js';
import { probe, publish } from './publish.js';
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

export const MESSAGE_PROPERTY = '__lance_commit_message';
const { name: library, version: libraryVersion } = require('../../package.json') as {
  name: string;
  version: string;
};

/** Every lost race is another writer's progress, so only a long run of them is an error. */
const MAX_RACING_MS = 5 * 60_000;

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
    await probe(table, TRANSACTIONS + transactionFile, transaction);
    const naming = latest?.naming ?? 'descending';
    mayExist = await publish(table, manifestKey(readVersion + 1, naming), bytes);
    if (mayExist) table.committed(readVersion + 1, naming, bytes);
    return mayExist;
  } catch (error) {
    mayExist = error instanceof LanceError && error.code === 'COMMIT_UNKNOWN';
    throw error;
  } finally {
    if (!mayExist) await store.delete([TRANSACTIONS + transactionFile]).catch(() => {});
  }
}
