// Tags and branches: small JSON files that name a version, and keep it from being cleaned up.
import { unescape } from 'node:querystring';
import { exponential, retry } from '../async/retry.js';
import { inParallel } from '../async/semaphore.js';
import { LanceError, corrupt, hasCode, messageOf, show } from '../errors.js';
import { parseJson } from '../json.js';
import { type Rule, isRecord, suggest } from '../options.js';
import { concurrencyOf } from '../storage/capabilities.js';
import { ifFound, isNotApplied, labelOf, listAll } from '../storage/object-store.js';
import { method, phrase } from '../wording.js';
import { stampOf } from './latest-version.js';
import { TAGS } from './layout.js';
import { manifestKey } from './manifest-file.js';
import type { Snapshot } from './snapshot.js';
import { type Table } from './table.js';

/** A tag, or a branch with the version at which it began. */
export interface Ref {
  readonly name: string;
  readonly key: string;
  readonly version: number;
  /** The branch that `version` belongs to; `undefined` for the main branch. */
  readonly branch: string | undefined;
  /** The location of the clone that a tag was made for. */
  readonly clone?: string;
}

const EXTENSION = '.json';

export const aTagName: Rule = {
  expected:
    'up to 200 letters, digits, ".", "-" and "_", with no dot at either end, no "..", and no ending ".lock"',
  accepts: (name) =>
    typeof name === 'string' && /^[\w.-]{1,200}$/.test(name) && !/^\.|\.\.|\.(lock)?$/.test(name),
};

/** Reads the tags or branches in `folder`. Those that an earlier call has put in `cache` are not read again. */
export async function refsIn(table: Table, folder: string, cache = new Map<string, Ref>()): Promise<Ref[]> {
  const objects = (await listAll(table.store, folder)).filter(({ key }) => key.endsWith(EXTENSION));
  const refs = await inParallel(objects, concurrencyOf(table.store), async (object) => {
    const id = `${object.key} ${stampOf(object)}`;
    const ref = cache.get(id) ?? (await readRef(table, object.key));
    if (ref) cache.set(id, ref);
    return ref ?? [];
  });
  return refs.flat();
}

/** The tags on the main branch, each with its version. */
export async function tagsOf(table: Table): Promise<Record<string, number>> {
  const tags = (await refsIn(table, TAGS)).filter(({ branch }) => branch === undefined);
  return Object.fromEntries(tags.map(({ name, version }) => [name, version]));
}

/** The tag of this name, or `NOT_FOUND`. */
export async function findTag(table: Table, name: string): Promise<Ref> {
  const direct = aTagName.accepts(name) ? await readRef(table, tagKey(name)) : undefined;
  if (direct) return direct;
  const all = await refsIn(table, TAGS);
  const found = all.find((tag) => tag.name === name);
  if (found) return found;
  await table.existing();
  const hint = suggest(
    name,
    all.map((tag) => tag.name),
  );
  throw new LanceError('NOT_FOUND', `${table.store.uri} has no tag ${show(name)}. ${hint}`);
}

export async function taggedVersion(table: Table, name: string): Promise<Snapshot> {
  const { version, branch } = await findTag(table, name);
  if (branch === undefined) return table.numbered(version);
  throw new LanceError(
    'UNSUPPORTED',
    `Tag ${show(name)} of ${table.store.uri} is on the branch ${show(branch)}, and lancewright opens no branches.`,
  );
}

/**
 * Tags a version, which no cleanup of ours removes once this resolves. Gives false if it had that tag
 * already. `ALREADY_EXISTS` if another version has the tag, and `NOT_FOUND` if this one has been cleaned up.
 */
export async function addTag(
  table: Table,
  name: string,
  { version, naming, label }: Snapshot,
  metadata: Readonly<Record<string, string>> = {},
): Promise<boolean> {
  const { store, environment } = table;
  const manifest = manifestKey(version, naming);
  const gone = (): LanceError =>
    new LanceError('NOT_FOUND', `Version ${version} of ${store.uri} has just been cleaned up.`, {
      file: label,
    });
  const manifestSize = (await store.head(manifest))?.size;
  if (manifestSize === undefined) throw gone();

  const key = tagKey(name);
  const createdAt = new Date(environment.now()).toJSON();
  const content = { branch: null, version, createdAt, updatedAt: createdAt, manifestSize, metadata };
  if (!(await createRef(table, key, Buffer.from(JSON.stringify(content))))) {
    const other = await readRef(table, key);
    if (other?.version === version && other.branch === undefined) return false;
    throw new LanceError(
      'ALREADY_EXISTS',
      `${store.uri} has a tag ${show(name)} already, on version ${other?.version}.`,
      { remedy: phrase`to move it, first remove it with ${method('untag')}` },
    );
  }
  // Check the manifest again. A cleanup reads the tags again after removing manifests, so either it sees this
  // tag or this check sees the removal.
  try {
    if (await store.head(manifest)) return true;
    throw gone();
  } catch (error) {
    await removeTag(table, name).catch((cause: unknown) => {
      const message = `The store failed after tag ${show(name)} of ${store.uri} was made, and before its version was checked.`;
      throw new LanceError('COMMIT_UNKNOWN', message, { remedy: 'tag it again', cause });
    });
    throw error;
  }
}

/**
 * Rethrows the failure of a tag that only prepares a commit. `COMMIT_UNKNOWN` gives way to its cause, because
 * the commit has not been attempted whether or not the tag exists.
 */
export function asNotCommitted(error: unknown): never {
  throw hasCode(error, 'COMMIT_UNKNOWN') ? ((error as LanceError).cause ?? error) : error;
}

export function removeTag(table: Table, name: string): Promise<void> {
  return table.store.delete([tagKey(name)]);
}

export function tagKey(name: string): string {
  return TAGS + name + EXTENSION;
}

/**
 * Creates a ref's file, and gives false if `key` holds another ref. `COMMIT_UNKNOWN` if the store leaves that
 * open.
 */
async function createRef({ store, environment }: Table, key: string, bytes: Uint8Array): Promise<boolean> {
  let mayBeApplied = false;
  const policy = { attempts: 5, when: () => true, pauseMs: exponential(50), sleeper: environment };
  return retry(policy, async () => {
    const isCreated = await store.create(key, bytes).catch((error: unknown) => {
      mayBeApplied ||= !isNotApplied(error);
      throw error;
    });
    mayBeApplied = true;
    // The key may exist because an earlier attempt of this call took effect.
    return isCreated || Buffer.compare(await store.get(key), bytes) === 0;
  }).catch((cause: unknown) => {
    if (!mayBeApplied) throw cause;
    const file = labelOf(store, key);
    const message = `The store failed, so ${file} may or may not exist. ${messageOf(cause)}`;
    throw new LanceError('COMMIT_UNKNOWN', message, { remedy: 'tag the version again', file, cause });
  });
}

async function readRef({ store }: Table, key: string): Promise<Ref | undefined> {
  const bytes = await ifFound(store.get(key));
  if (!bytes) return undefined;
  try {
    const content: unknown = parseJson(Buffer.from(bytes).toString());
    const {
      version,
      parentVersion = version,
      branch,
      parentBranch = branch,
      metadata,
    } = isRecord(content) ? content : {};
    if (!Number.isSafeInteger(parentVersion)) throw new Error('it names no version');
    const name = unescape(key.slice(key.lastIndexOf('/') + 1, -EXTENSION.length));
    const isOnBranch = typeof parentBranch === 'string' && parentBranch !== 'main';
    const clone = isRecord(metadata) && typeof metadata.clone === 'string' ? metadata.clone : undefined;
    return {
      name,
      key,
      version: parentVersion as number,
      branch: isOnBranch ? parentBranch : undefined,
      clone,
    };
  } catch (cause) {
    throw corrupt(labelOf(store, key), messageOf(cause), cause);
  }
}
