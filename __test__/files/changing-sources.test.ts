import {
  appendFileSync,
  existsSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { from, memoryStore, s3Store, scanPart, write } from 'lancewright';
import { freshPath } from '../support/datasets';
import { fileOf, imported } from '../support/files';
import { faultyS3, freshUrl, s3 } from '../support/s3';

/** 24 MB of CSV, which is more than an import reads ahead. Each `word` of one length gives the same size. */
const csvOf = (word) => Buffer.from(`id,word\n${`1,${word.repeat(39)}\n`.repeat(200_000)}`);

/** An `onProgress` that makes a change at its first call. */
function once(change) {
  let isDone = false;
  return () => (isDone ? undefined : ((isDone = true), change()));
}

test.each([
  ['written over', (file) => writeFileSync(file, csvOf('new'))],
  ['replaced', (file) => renameSync(fileOf(csvOf('new')), file)],
  ['cut short', (file) => truncateSync(file, 1000)],
  ['added to', (file) => appendFileSync(file, '2,more\n')],
  ['removed', (file) => rmSync(file)],
  [
    'written over and given its old time',
    (file) => {
      const { atime, mtime } = statSync(file);
      writeFileSync(file, csvOf('new'));
      utimesSync(file, atime, mtime);
    },
  ],
])('a local file that is %s during its import is a CONFLICT', async (_, change) => {
  const [file, path] = [fileOf(csvOf('old')), freshPath()];
  utimesSync(file, 1000, 1000);
  const writing = write(path, from.csv(file), { onProgress: once(() => change(file)) });
  await expect(writing).toFailWith('CONFLICT', /while it was read/, { file });
  expect(existsSync(path)).toBe(false);
});

test('an S3 object that is replaced between two of its ranges is a CONFLICT, and no new byte is read', async () => {
  const url = freshUrl();
  const put = (word) => s3Store(url, s3).put('a.csv', csvOf(word));
  await put('old');
  let replacing;
  const faulty = await faultyS3(async ({ headers }) => {
    if (headers.range && !headers.range.startsWith('bytes=0-')) await (replacing ??= put('new'));
  });
  const file = `${url}/a.csv`;
  await expect(imported(from.csv(file, { s3: faulty.s3 }))).toFailWith('CONFLICT', /changed/, { file });
  const reads = faulty.requests.filter(({ headers }) => headers.range);
  expect(new Set(reads.map(({ headers }) => headers['if-match']))).toEqual(
    new Set([expect.stringMatching(/\w{32}/)]),
  );
});

test('an S3 object that is replaced before its import starts again with wider types is a CONFLICT', async () => {
  const url = freshUrl();
  const put = (word) => s3Store(url, s3).put('a.csv', Buffer.concat([csvOf(word), Buffer.from('late,x\n')]));
  await put('old');
  let heads = 0;
  const faulty = await faultyS3(async ({ method }) => {
    if (method === 'HEAD' && ++heads === 2) await put('new');
  });
  await expect(imported(from.csv(`${url}/a.csv`, { s3: faulty.s3 }))).toFailWith('CONFLICT', /changed/);
});

test('an object of a store without etags is a CONFLICT once its time has changed', async () => {
  const store = memoryStore();
  await store.put('a.csv', csvOf('old'));
  const source = from.csv('mine://data/a.csv', { storage: () => store });
  const onProgress = once(() => store.put('a.csv', csvOf('new')));
  await expect(imported(source, { onProgress })).toFailWith('CONFLICT', /changed/);
});

test('a split of an S3 object notices a replacement of the same size within the same second', async () => {
  const url = freshUrl();
  await s3Store(url, s3).put('a.csv', Buffer.from('id\n1\n'));
  const [split] = await from.csv(url, { s3 }).split({ count: 1 });
  expect(await imported(await scanPart(split, { s3 }))).toEqual([{ id: 1n }]);
  await s3Store(url, s3).put('a.csv', Buffer.from('id\n2\n'));
  await expect(async () => imported(await scanPart(split, { s3 }))).toFailWith(
    'CONFLICT',
    /since it was split/,
  );
});
