import { type Rules, aBoolean, aDate, aWholeNumber } from '../../options.js';
import type { WriterContext } from '../../transaction/context.js';
import { type ChangeOptions, changeRules } from '../../transaction/options.js';
import { snapshotFor } from '../../transaction/transaction.js';
import { removeUnusedBases } from '../bases.js';
import { type KeptVersion, sweep } from './sweep.js';

/** What a cleanup removes. The latest version, and those that tags or branches hold, always stay. */
export interface CleanupOptions extends ChangeOptions {
  /**
   * Versions that had been replaced by this time go, with the files that only they use. Default: seven
   * days ago, or with `keepVersions` any time.
   */
  readonly olderThan?: Date;
  /** Keeps at least this many of the newest versions, however old they are. */
  readonly keepVersions?: number;
  /**
   * Files that no version uses go if they were written before this. Other processes' writes in
   * progress have such files, and fail with `CONFLICT` if those go. Default: seven days ago.
   */
  readonly orphansOlderThan?: Date;
  /** Also takes the bases that the latest version has no file in off its list, in a new version. */
  readonly removeUnusedBases?: boolean;
  /** Reports what would go, and changes nothing. */
  readonly dryRun?: boolean;
}

/** What a cleanup removed, or with `dryRun` would remove. */
export interface CleanupReport {
  readonly dryRun: boolean;
  readonly versionsRemoved: number;
  /** Manifests included, as in the next. */
  readonly filesRemoved: number;
  readonly bytesRemoved: number;
  /** Multipart uploads to S3 that were never finished. */
  readonly uploadsAborted: number;
  /** The versions' numbers, the files' paths or URLs, and the bases' names. */
  readonly versions: number[];
  readonly files: string[];
  readonly bases: string[];
  /** The versions that were old enough to go, but that a tag or a branch holds. */
  readonly versionsKept: KeptVersion[];
  /** The files and uploads that no version needs, but that a write may still commit. See `orphansOlderThan`. */
  readonly filesKept: string[];
}

/** Also how long other Lance clients leave an orphan. */
export const DEFAULT_AGE_MS = 7 * 24 * 3_600_000;

export const cleanupRules: Rules<CleanupOptions> = {
  ...changeRules,
  olderThan: aDate,
  keepVersions: aWholeNumber(1),
  orphansOlderThan: aDate,
  removeUnusedBases: aBoolean,
  dryRun: aBoolean,
};

export async function cleanup(context: WriterContext, options: CleanupOptions): Promise<CleanupReport> {
  const { olderThan, orphansOlderThan, keepVersions, dryRun = false, message, signal } = options;
  const byDefault = { ageMs: DEFAULT_AGE_MS };
  await snapshotFor(context, 'fence', options);
  const settings = {
    olderThan: olderThan ? { time: olderThan.getTime() } : keepVersions ? { time: Infinity } : byDefault,
    orphansOlderThan: orphansOlderThan ? { time: orphansOlderThan.getTime() } : byDefault,
    keepVersions,
    dryRun,
    signal,
  };
  const { versions, files, bytes, uploads, versionsKept, filesKept, orphanCutoff } = await sweep(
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
      ? await removeUnusedBases(context, orphanCutoff, { dryRun, message, signal })
      : [],
    versionsKept,
    filesKept,
  };
}
