import { openDataset, openWriter } from 'lancewright';
import { freshPath } from './datasets';
import { py } from './pylance';

/** Runs Python in which `ds` is the dataset at `path`, found valid, beside all that index_checks.py defines. */
export const checked = (path: string, code: string, variables = {}) =>
  py(
    `import index_checks; globals().update(vars(index_checks))
ds = lance.dataset(path, storage_options=globals().get('storage')); ds.validate()\n${code}`,
    { path, ...variables },
  );

/** A dataset that pylance writes from the Python expression `table`, and our writer for it. */
export async function theirDataset(
  table: string,
  { version = '2.2', rowsPerFile = 1 << 20, ...options } = {},
) {
  const path = freshPath();
  const code = `from index_checks import clustered
lance.write_dataset(${table}, path, data_storage_version=version, max_rows_per_file=rowsPerFile)`;
  await py(code, { path, version, rowsPerFile });
  return { path, writer: await openWriter(path, { fsync: false, ...options }) };
}

export const indicesAt = async (path, options?) => (await openDataset(path, options)).indices();

/** The process warnings that `work` gives. */
export async function warningsOf(work: () => Promise<unknown>) {
  const emit = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
  try {
    await work();
    return emit.mock.calls.map(([message, options]) => ({ message, ...(options as object) }));
  } finally {
    emit.mockRestore();
  }
}
