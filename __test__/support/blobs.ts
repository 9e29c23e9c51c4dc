import { createHash } from 'node:crypto';
import { openDataset } from 'lancewright';
import { lancedb } from './lancedb';
import { withPylance } from './pylance';

/** Bytes that depend on `seed`, and do not compress. */
export const noise = (length: number, seed: unknown = length) =>
  length === 0
    ? Buffer.alloc(0)
    : createHash('shake128', { outputLength: length }).update(String(seed)).digest();

export const digest = (bytes) => (bytes ? createHash('sha1').update(bytes).digest('hex') : null);

/** The digest of each row's blob in the column `file`, by the row's id. */
export async function digestsIn(location, options?) {
  const rows = await (await openDataset(location, options)).scan().toArray();
  return Object.fromEntries(
    await Promise.all(rows.map(async ({ id, file }) => [id, digest(await file?.bytes())])),
  );
}

const BY_PYLANCE = `import hashlib
ds.validate()
ids = ds.to_table(columns=['id'])['id'].to_pylist()
files = ds.take_blobs('file', indices=list(range(len(ids)))) if ids else []
return {str(int(id)): file and hashlib.sha1(file.read()).hexdigest() for id, file in zip(ids, files, strict=True)}`;

const BY_LANCEDB = `const table = await open(path);
const rows = await table.query().select(['id']).withRowId().toArray();
const files = await table.fetchBlobs('file', rows.map((row) => row._rowid));
return Object.fromEntries(rows.map(({ id }, at) => [id, files[at] && require('node:crypto').createHash('sha1').update(files[at]).digest('hex')]))`;

/** Checks that lancewright, pylance and LanceDB all fetch these bytes, which are listed by their rows' ids. */
export async function expectBlobs(path: string, expected: Record<number, Uint8Array | null>) {
  const digests = Object.fromEntries(Object.entries(expected).map(([id, bytes]) => [id, digest(bytes)]));
  expect({
    lancewright: await digestsIn(path),
    pylance: await withPylance(path, BY_PYLANCE),
    lancedb: await lancedb(BY_LANCEDB, { path }),
  }).toEqual({ lancewright: digests, pylance: digests, lancedb: digests });
  expect((await (await openDataset(path)).verify()).problems).toEqual([]);
}
