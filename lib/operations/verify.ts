import { inParallel } from '../async/semaphore.js';
import type { Batch, Query } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import type { LazyBlob } from '../columns/blobs/handle.js';
import { blobOf } from '../columns/blobs/references.js';
import { LanceError } from '../errors.js';
import { readInTurn } from '../fragments/blobs/read-ahead.js';
import { StoredBlob } from '../fragments/blobs/stored.js';
import { FileReads } from '../fragments/file-reads.js';
import { type ScanPlan, queryOf, scanFragments } from '../fragments/scan.js';
import { hasBlobs } from '../table/fields.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { amend } from '../table/messages.js';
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

  await inParallel(snapshot.fragments, PARALLEL_FRAGMENTS, checkFragment);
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
