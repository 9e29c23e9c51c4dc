import { type Rules, aBoolean, aDate, aWholeNumber } from '../../options.js';
import type { WriterContext } from '../../transaction/context.js';
import { type ChangeOptions, changeRules } from '../../transaction/options.js';
import { snapshotFor } from '../../transaction/transaction.js';
import { removeUnusedBases } from '../bases.js';
import { type KeptVersion, sweep } from './sweep.js';

/** What a cleanup removes. The latest version, and those that tags or branches hold, always stay. */
export interface CleanupOptions extends ChangeOptions {
  /**
   * Removes the versions that had been replaced by this time, with the files that only they use. Default:
   * seven days ago, or with `keepVersions` any time.
   */
  readonly olderThan?: Date | undefined;
  /** Keeps at least this many of the newest versions, however old they are. */
  readonly keepVersions?: number | undefined;
  /**
   * Removes the files that no version uses if they were written before this time. Other processes' writes in
   * progress have such files, and fail with `CONFLICT` if those are removed. Default: seven days ago.
   */
  readonly orphansOlderThan?: Date | undefined;
  /**
   * Also frees this dataset's files in bases on other file systems and in other services. Set it only if no image or
   * snapshot of the dataset's disk is in use with those bases, since each would delete the other's files. Default false.
   */
  readonly cleanAllBases?: boolean | undefined;
  /** Also removes the bases that the latest version has no file in, in a new version. Default false. */
  readonly removeUnusedBases?: boolean | undefined;
  /** Reports what would be removed, and changes nothing. Default false. */
  readonly dryRun?: boolean | undefined;
}

/** What a cleanup removed, or with `dryRun` would remove. */
export interface CleanupReport {
  /** Whether this was a dry run, in which nothing was removed. */
  readonly dryRun: boolean;
  /** The number of versions that were removed. */
  readonly versionsRemoved: number;
  /** The number of files that were removed, manifests included. */
  readonly filesRemoved: number;
  /** The total size of the removed files, in bytes. */
  readonly bytesRemoved: number;
  /** The number of unfinished multipart uploads to S3 that were aborted. */
  readonly uploadsAborted: number;
  /** The numbers of the removed versions. */
  readonly versions: number[];
  /** The paths or URLs of the removed files. */
  readonly files: string[];
  /** The names of the bases that `removeUnusedBases` removed, or the path of one without a name. */
  readonly bases: string[];
  /** The versions that were old enough to go, but that a tag or a branch holds. */
  readonly versionsKept: KeptVersion[];
  /**
   * The paths or URLs of files that no version needs, but that stay: those that a write may still commit (see
   * `orphansOlderThan`), and those that another dataset may use, as in a base.
   */
  readonly filesKept: string[];
  /** The names of the bases that hold files which no version needs, and which only `cleanAllBases` frees. */
  readonly basesSkipped: string[];
}

/** How old a version or an orphan must be by default. Other Lance clients leave an orphan for as long. */
export const DEFAULT_AGE_MS = 7 * 24 * 3_600_000;

export const cleanupRules: Rules<CleanupOptions> = {
  ...changeRules,
  olderThan: aDate,
  keepVersions: aWholeNumber(1),
  orphansOlderThan: aDate,
  cleanAllBases: aBoolean,
  removeUnusedBases: aBoolean,
  dryRun: aBoolean,
};

export async function cleanup(context: WriterContext, options: CleanupOptions): Promise<CleanupReport> {
  const {
    olderThan,
    orphansOlderThan,
    keepVersions,
    cleanAllBases,
    dryRun = false,
    message,
    signal,
  } = options;
  const byDefault = { ageMs: DEFAULT_AGE_MS };
  const settings = {
    check: () => snapshotFor(context, 'fence', options),
    olderThan: olderThan ? { time: olderThan.getTime() } : keepVersions ? { time: Infinity } : byDefault,
    orphansOlderThan: orphansOlderThan ? { time: orphansOlderThan.getTime() } : byDefault,
    keepVersions,
    cleanAllBases,
    dryRun,
    signal,
  };
  const { versions, files, bytes, uploads, versionsKept, filesKept, basesSkipped, baseRemoval } = await sweep(
    context,
    settings,
  ).catch((error: unknown) => {
    throw context.resolver.withBaseName(error);
  });
  return {
    dryRun,
    versionsRemoved: versions.length,
    filesRemoved: files.length,
    bytesRemoved: bytes,
    uploadsAborted: uploads,
    versions,
    files,
    bases: options.removeUnusedBases
      ? await removeUnusedBases(context, baseRemoval, { dryRun, message, signal })
      : [],
    versionsKept,
    filesKept,
    basesSkipped,
  };
}
