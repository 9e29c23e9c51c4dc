// Commits staged writes, or removes them.
import { createHash } from 'node:crypto';
import { LanceError, show } from '../../errors.js';
import { checkPresent, removeFiles } from '../../fragments/file-set.js';
import { ifFound } from '../../storage/object-store.js';
import { inParallel } from '../../storage/slots.js';
import { Survey } from '../../table/cleanup/survey.js';
import { inTurn } from '../../table/commit.js';
import { checkOutside } from '../../table/placement.js';
import type { Snapshot } from '../../table/snapshot.js';
import { PARALLEL_READS, type Table } from '../../table/table.js';
import { type Guard, commitRows } from '../commit-rows.js';
import type { WriterContext } from '../context.js';
import { keyOf } from '../key.js';
import type { CommitOptions } from '../options.js';
import { mayWrite } from '../preconditions.js';
import { type WriteResult, resultOf } from '../result.js';
import { writeOnce } from '../write-once.js';
import { checkComplete, checkFit, checkMeant, checkNoNullKey, fieldsOf } from './fit.js';
import { type Staged, type Staging, unpackAll } from './staged.js';

/** Digests of the last commits of staged writes, which tell a repeated one after its version is cleaned up. */
const RECENT_KEY = 'lancewright.staged';
const MAX_RECENT = 32;

/** `job` is given if nobody else has these staged writes, and has the mark of their files in bases. */
export async function commitStaged(
  context: WriterContext,
  staged: readonly Staged[],
  options: CommitOptions,
  job?: { readonly mark: string | undefined },
): Promise<WriteResult> {
  const { table, places } = context;
  const { mode, signal } = options;
  const all = unpackAll(staged, places);
  if (all.size === 0) return writeOnce(context, { kind: 'array', items: [] }, options);
  const stagings = [...all.values()];
  const files = stagings.flatMap((staging) => staging.files);
  const repeats = job ? undefined : new Repeats(table, all);
  const first = await table.latest(signal);
  if ((await repeats?.isIn(first)) || !mayWrite(first, table.store.uri, options))
    return resultOf(first!.version, { duplicate: true });
  const model = stagings[0]!;

  const joined = mode === 'overwrite' ? undefined : first;
  const key = keyOf(options, joined);
  checkMeant(all, mode, key);
  if (joined) checkFit(all, joined);
  const fields = fieldsOf(all, key, !joined);
  const odd = [...all].find(([, { fileVersion }]) => fileVersion !== model.fileVersion);
  if (odd)
    throw new LanceError(
      'SCHEMA_MISMATCH',
      `Staged write ${show(odd[0].id)} has another file version than the first. Nothing was committed.`,
    );
  if (joined && mode === 'upsert') checkComplete(all);
  const newBases = [
    ...new Map(
      stagings.flatMap((staging) => staging.newBases).map((base) => [JSON.stringify(base), base]),
    ).values(),
  ];
  for (const base of newBases) await checkOutside(table.store.uri, base);
  await checkPresent(places, files);
  if (key.length > 0) await checkNoNullKey(all, key, places, signal);

  const guard: Guard = async (latest) => {
    if (await repeats?.isIn(latest)) return 'duplicate';
    if (latest && mode !== 'overwrite') checkFit(all, latest);
    return repeats && (files.length > 0 || mode === 'overwrite') ? repeats.entryAfter(latest) : {};
  };
  const target = { fields, metadata: model.metadata, fileVersion: model.fileVersion, base: undefined, key };
  const ownerMarks = [...new Set([job?.mark ?? [], ...stagings.map(({ mark }) => mark ?? [])].flat())];
  const result = await commitRows(
    context,
    { files, target, newBases, ownerMarks, isAssumed: false },
    options,
    guard,
  );
  return {
    ...result,
    rowsRejected: [...all.keys()].reduce((sum, { rowsRejected }) => sum + rowsRejected, 0),
  };
}

/** Removes their files, but for those that some version uses. */
export async function discardStaged(
  { table, places }: WriterContext,
  staged: readonly Staged[],
): Promise<void> {
  const files = [...unpackAll(staged, places).values()].flatMap((staging) => staging.files);
  if (files.length === 0) return;
  await inTurn(table, async () => {
    const survey = new Survey(table, undefined);
    await survey.readVersions();
    await survey.pinBranches((await survey.readRefs()).branches);
    const unused = files.filter(({ entry }) => survey.lastUseOf(entry.path) === undefined);
    await removeFiles(unused, (error) => {
      throw places.naming(error);
    });
  });
}

/** Finds out whether staged writes have been committed, by the versions that have been made since they began. */
class Repeats {
  readonly #table: Table;
  readonly #digest: string;
  /** The staged write that each file belongs to. */
  readonly #owners: ReadonlyMap<string, Staged>;
  readonly #found = new Set<Staged>();
  #checked: number;

  constructor(table: Table, all: ReadonlyMap<Staged, Staging>) {
    const ids = [...all.keys()].map(({ id }) => id).toSorted();
    this.#table = table;
    this.#digest = createHash('sha256').update(ids.join()).digest('hex').slice(0, 16);
    this.#owners = new Map(
      [...all].flatMap(([staged, { files }]) => files.map(({ entry }) => [entry.path, staged] as const)),
    );
    this.#checked = [...all.values()].reduce((least, { since }) => Math.min(least, since), Infinity);
  }

  /** Whether all have been. It refuses a mix, which no result could describe. */
  async isIn(latest: Snapshot | undefined): Promise<boolean> {
    if (recentIn(latest).includes(this.#digest)) return true;
    if (!latest || this.#owners.size === 0) return false;
    const isOlder = latest.version - this.#checked > 1;
    const older = isOlder
      ? (await this.#table.manifests()).filter(
          ({ version }) => version > this.#checked && version < latest.version,
        )
      : [];
    await inParallel(older, PARALLEL_READS, async ({ version, naming }) =>
      this.#note(await ifFound(this.#table.read(version, naming))),
    );
    this.#note(latest);
    this.#checked = Math.max(this.#checked, latest.version);

    const [one] = this.#found;
    if (!one || this.#found.size === new Set(this.#owners.values()).size) return one !== undefined;
    const message = `Staged write ${show(one.id)} has been committed already, but others in this call have not. Commit those alone.`;
    throw new LanceError('ALREADY_EXISTS', message);
  }

  entryAfter(latest: Snapshot | undefined): Record<string, string> {
    return { [RECENT_KEY]: [this.#digest, ...recentIn(latest)].slice(0, MAX_RECENT).join() };
  }

  #note(snapshot: Snapshot | undefined): void {
    for (const { path } of snapshot?.fragments.flatMap(({ files }) => files) ?? []) {
      const owner = this.#owners.get(path ?? '');
      if (owner) this.#found.add(owner);
    }
  }
}

function recentIn(snapshot: Snapshot | undefined): string[] {
  return snapshot?.manifest.tableMetadata[RECENT_KEY]?.split(',') ?? [];
}
