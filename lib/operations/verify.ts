import { inParallel } from '../async/semaphore.js';
import type { Batch, Query } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import type { LazyBlob } from '../columns/blobs/handle.js';
import { blobOf } from '../columns/blobs/references.js';
import { LanceError, corrupt } from '../errors.js';
import { readInTurn } from '../fragments/blobs/read-ahead.js';
import { StoredBlob } from '../fragments/blobs/stored.js';
import { FileReads } from '../fragments/file-reads.js';
import { type ScanPlan, queryOf, scanFragments } from '../fragments/scan.js';
import { type Segment, indicesIn } from '../indices/coverage.js';
import { withFiles } from '../indices/definition.js';
import { labelOf, notFound } from '../storage/object-store.js';
import { hasBlobs } from '../table/fields.js';
import { builtFromOf, segmentFolderOf } from '../table/file-names.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { Snapshot } from '../table/snapshot.js';

/** What `verify` found. */
export interface Verification {
  /** Whether no file is missing or damaged. */
  readonly ok: boolean;
  /** Each file that is missing or damaged, with what is wrong. */
  readonly problems: { readonly file: string; readonly message: string }[];
  /**
   * The number of data files without checksums, such as other Lance clients write. They were decoded, but a
   * changed value in one would go unnoticed.
   */
  readonly filesWithoutChecksums: number;
}

const PARALLEL_FRAGMENTS = 4;

/**
 * The errors that show a bad file. Others, such as a store that is down, say nothing about the files and are
 * thrown.
 */
const PROBLEM_CODES = new Set(['CORRUPT', 'NOT_FOUND']);

export async function verify(snapshot: Snapshot, resolver: BasePathResolver): Promise<Verification> {
  const { fields } = snapshot;
  const problems = new Map<string, string>();
  let filesWithoutChecksums = 0;

  function note(error: unknown): void {
    if (!(error instanceof LanceError) || !PROBLEM_CODES.has(error.code)) throw error;
    problems.set(error.file ?? snapshot.label, error.message);
  }

  async function decode(fragment: Fragment.$Properties, read: ScanPlan['fields']): Promise<void> {
    const outputs = hasBlobs(read) ? read.length : 0;
    const plan = {
      resolver,
      basePaths: snapshot,
      fragments: [fragment],
      fields: read,
      outputs,
      asStored: true,
    };
    const query = outputs > 0 ? queryOf(plan) : undefined;
    for await (const batch of scanFragments(plan)) if (query) await readBlobs(query, batch);
  }

  async function checkFile(fragment: Fragment.$Properties, file: DataFile.$Properties): Promise<void> {
    const reads = new FileReads();
    const stored = await reads.describe(resolver.ofDataFile(snapshot, file), file);
    const hasChecksums = await addon()
      .verifyFile(stored)
      .catch((error: unknown) => {
        throw resolver.withBaseName(reads.failure ?? fromNative(error));
      });
    if (!hasChecksums) filesWithoutChecksums++;
    await decode(amend(fragment, { files: [file], deletionFile: null }), fields);
  }

  async function checkFragment(fragment: Fragment): Promise<void> {
    for (const file of fragment.files) await checkFile(fragment, file).catch(note);
    if (fragment.deletionFile) await decode(fragment, []).catch(note);
  }

  /** Another client's index files have no checksums and many formats, so only their sizes are checked. */
  async function checkSegment(segment: Segment): Promise<void> {
    const { store } = resolver.dataDirWithId(snapshot, segment.message.baseId);
    for (const { path, sizeBytes } of segment.message.files ?? []) {
      const key = segmentFolderOf(segment.id) + path!;
      const [label, size] = [labelOf(store, key), (await store.head(key))?.size];
      if (size === undefined) note(notFound(label));
      else if (size !== toNumber(sizeBytes))
        note(corrupt(label, `it has ${size} bytes, not ${toNumber(sizeBytes)}`));
      else if (builtFromOf(segment.id) !== undefined)
        await withFiles(segment, [path!], { resolver, snapshot }, ([file]) =>
          addon().verifyFile(file!),
        ).catch(note);
    }
  }

  await inParallel(snapshot.fragments, PARALLEL_FRAGMENTS, checkFragment);
  const segments = indicesIn(snapshot).flatMap((index) => index.segments);
  await inParallel(segments, PARALLEL_FRAGMENTS, checkSegment);
  const found = [...problems]
    .map(([file, message]) => ({ file, message }))
    .toSorted((a, b) => (a.file < b.file ? -1 : 1));
  return { ok: found.length === 0, problems: found, filesWithoutChecksums };
}

/** Reads a batch's blobs, apart from external ones, which are not the dataset's files. */
async function readBlobs(query: Query, batch: Batch): Promise<void> {
  const blobs = native(() => addon().blobReferences(query, batch)).map((one) => blobOf(one) as LazyBlob);
  for await (const pieces of readInTurn(blobs.filter(({ whole }) => whole instanceof StoredBlob)))
    for await (const _ of pieces);
}
