import { type Rules, aBoolean, aDate } from '../../options.js';
import { sweep } from '../../table/cleanup/sweep.js';
import type { WriterContext } from '../context.js';
import { type ChangeOptions, changeRules } from '../options.js';
import { removeUnusedBases } from './bases.js';
import { begin } from './change.js';

/** What a cleanup removes. The latest version, and those that tags or branches hold, always stay. */
export interface CleanupOptions extends ChangeOptions {
  /** Versions made before this go, with the files that only they use. Default: seven days ago. */
  readonly olderThan?: Date;
  /**
   * Files that no version uses go if they were written before this. Other processes' writes in
   * progress have such files, so leave them time. Default: seven days ago.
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
}

/** Also how long other Lance clients leave an orphan. */
export const DEFAULT_AGE_MS = 7 * 24 * 3_600_000;

export const cleanupRules: Rules<CleanupOptions> = {
  ...changeRules,
  olderThan: aDate,
  orphansOlderThan: aDate,
  removeUnusedBases: aBoolean,
  dryRun: aBoolean,
};

export async function cleanup(context: WriterContext, options: CleanupOptions): Promise<CleanupReport> {
  const { table, places } = context;
  const { dryRun = false, signal } = options;
  const cutoff = (date: Date | undefined): number =>
    date?.getTime() ?? table.environment.now() - DEFAULT_AGE_MS;
  await begin(table, 'clean up', options);
  const settings = {
    olderThan: cutoff(options.olderThan),
    orphansOlderThan: cutoff(options.orphansOlderThan),
    dryRun,
    signal,
  };
  const { versions, files, bytes, uploads } = await sweep(context, settings).catch((error: unknown) => {
    throw places.naming(error);
  });
  return {
    dryRun,
    versionsRemoved: versions.length,
    filesRemoved: files.length,
    bytesRemoved: bytes,
    uploadsAborted: uploads,
    versions,
    files,
    bases: options.removeUnusedBases ? await removeUnusedBases(context, options, dryRun) : [],
  };
}
