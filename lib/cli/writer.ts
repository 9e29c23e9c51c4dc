import { type DatasetWriter, type WriterOptions, openWriter } from '../index.js';
import { storageOptionsFromEnvironment } from '../storage/index.js';
import { withUsageErrors } from './flags.js';

/** Runs `work` with a writer for the dataset that the command line names. */
export function withWriter<T>(
  dataset: string,
  settings: WriterOptions,
  work: (writer: DatasetWriter) => Promise<T>,
): Promise<T> {
  return withUsageErrors(async () => {
    await using writer = await openWriter(dataset, { ...storageOptionsFromEnvironment(), ...settings });
    return await work(writer);
  });
}
