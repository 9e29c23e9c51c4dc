// Confines the files that statements name to the folders that the application allows.
import { type LanceError, invalidArgument } from '../errors.js';
import { type AnyFileOptions, listFiles, locationText } from '../sources/index.js';
import { absolutePath, liesWithin, normalised, schemeOf } from '../storage/index.js';
import { option, phrase } from '../wording.js';
import type { ConnectOptions } from './options.js';

/** A path or URL as a statement wrote it, made absolute. A final `/` stays, because it marks a folder. */
export function absoluteLocation(written: string): string {
  const text = locationText(written);
  return schemeOf(text) === 'file'
    ? locationText(absolutePath(text)) + (text.endsWith('/') ? '/' : '')
    : text;
}

/** The folders in which the statements of one connection may read and write files. */
export class FileRoots {
  /** Undefined if files may lie anywhere. */
  readonly #roots: readonly string[] | undefined;

  constructor({ fileRoots, readOnly }: ConnectOptions) {
    this.#roots = fileRoots?.map((root) => normalised(root)) ?? (readOnly ? [] : undefined);
  }

  /**
   * Refuses a location, as {@link absoluteLocation} gives it, that lies outside the roots or leads out of them by
   * a link. The error is the same whether or not anything exists there.
   */
  async check(location: string): Promise<void> {
    await this.#checkAll(location, [location]);
  }

  /** Like {@link FileRoots.check}, and also for each file of a folder or a glob. */
  async checkFiles(location: string, options: AnyFileOptions, signal: AbortSignal): Promise<void> {
    if (!this.#roots) return;
    await this.check(location);
    const { files } = await listFiles(location, options, signal);
    await this.#checkAll(
      location,
      files.map(({ label }) => label),
    );
  }

  async #checkAll(location: string, paths: readonly string[]): Promise<void> {
    if (!this.#roots) return;
    for (const path of paths) if (!(await liesWithin(this.#roots, path))) throw outsideRoots(location);
  }
}

function outsideRoots(location: string): LanceError {
  return invalidArgument(`This connection may not use the files at ${location}.`, {
    file: location,
    option: 'fileRoots',
    remedy: phrase`list their folder in ${option('fileRoots')}`,
  });
}
