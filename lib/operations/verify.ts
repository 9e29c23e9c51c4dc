import { inParallel } from '../async/semaphore.js';
import { addon, fromNative } from '../binding/load.js';
import { LanceError } from '../errors.js';
import { FileReads } from '../fragments/file-reads.js';
import { type ScanPlan, scanFragments } from '../fragments/scan.js';
import { contains } from '../schema/types.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { amend } from '../table/messages.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { Snapshot } from '../table/snapshot.js';

/** What `verify` found. */
export interface Verification {
  readonly ok: boolean;
  /** One for each file that is missing or damaged. */
  readonly problems: { readonly file: string; readonly message: string }[];
  /** Other writers' data files. They were decoded, but a changed value in one would go unnoticed. */
  readonly filesWithoutChecksums: number;
}

const PARALLEL_FRAGMENTS = 4;

/** Other errors, such as a store that is down, say nothing about the files. */
const PROBLEM_CODES = new Set(['CORRUPT', 'NOT_FOUND']);

export async function verify(snapshot: Snapshot, resolver: BasePathResolver): Promise<Verification> {
  const fields = snapshot.fields.filter((_, index) => !contains(snapshot.schema.fields[index]!.type, 'blob'));
  const problems = new Map<string, string>();
  let filesWithoutChecksums = 0;

  function note(error: unknown): void {
    if (!(error instanceof LanceError) || !PROBLEM_CODES.has(error.code)) throw error;
    problems.set(error.file ?? snapshot.label, error.message);
  }

  async function decode(fragment: Fragment.$Properties, plan: Pick<ScanPlan, 'fields'>): Promise<void> {
    for await (const batch of scanFragments({
      resolver,
      scope: snapshot,
      fragments: [fragment],
      outputs: 0,
      ...plan,
    }))
      batch.close();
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
    await decode(amend(fragment, { files: [file], deletionFile: null }), { fields });
  }

  async function checkFragment(fragment: Fragment): Promise<void> {
    for (const file of fragment.files) await checkFile(fragment, file).catch(note);
    if (fragment.deletionFile) await decode(fragment, { fields: [] }).catch(note);
  }

  await inParallel(snapshot.fragments, PARALLEL_FRAGMENTS, checkFragment);
  const found = [...problems]
    .map(([file, message]) => ({ file, message }))
    .toSorted((a, b) => (a.file < b.file ? -1 : 1));
  return { ok: found.length === 0, problems: found, filesWithoutChecksums };
}
