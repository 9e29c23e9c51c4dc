// Replies that have a status of success, but are not what the service sends.
import { openDataset, openWriter, write } from 'lancewright';
import { CLOUDS, S3, isPutOf } from '../support/clouds';
import { collect, everything, ids } from '../support/datasets';

const PAGE = '<html><body>Please sign in</body></html>';
const LARGE = Buffer.alloc(9 << 20, 1);

const ok = (body: string) => ({ status: 200, body });
const isListing = ({ method, url }) => method === 'GET' && /list-type=|comp=list|\/o\?/.test(url);

describe.each(CLOUDS)('on $label', (cloud) => {
  const { freshUrl, options, config, faulty, store } = cloud;

  test.concurrent.each(['', PAGE, '{"message":"Please sign in"}'])('%j is no empty listing', async (body) => {
    const url = freshUrl();
    await using writer = await openWriter(url, options);
    await writer.write(ids(1));
    await writer.tag('keep');
    await writer.write(ids(2), { mode: 'overwrite' });
    const [noTags, nothing] = await Promise.all(
      ['_refs', ''].map((folder) =>
        faulty((request) => (isListing(request) && request.url.includes(folder) ? ok(body) : undefined)),
      ),
    );
    await using cleaner = await openWriter(url, noTags.options);
    await Promise.all([
      expect(cleaner.cleanup(everything())).toFailWith('STORAGE', 'Cannot list'),
      expect(openDataset(url, nothing.options)).toFailWith('STORAGE', 'Cannot list'),
    ]);
    expect(await (await openDataset(url, { ...options, tag: 'keep' })).scan().toArray()).toEqual(ids(1));
  });

  test('a listing that breaks off, or is a web page, is asked for again', async () => {
    const [url, faults] = [freshUrl(), ['cut', ok(PAGE)]];
    await store(url, config).put('a', Buffer.from('a'));
    const proxy = await faulty(() => faults.shift());
    expect([await collect(store(url, proxy.config).list('')), faults]).toMatchObject([[{ key: 'a' }], []]);
  });

  test.each(['/data/', '.manifest'])('a web page does not confirm a write of %s', async (key) => {
    const [url, faults] = [freshUrl(), [200, 201].map((status) => ({ status, body: PAGE }))];
    const proxy = await faulty((request) => (isPutOf(request, key) ? faults.shift() : undefined));
    await write(url, ids(2), proxy.options);
    expect([await (await openDataset(url, options)).scan().toArray(), faults]).toEqual([ids(2), []]);
  });

  test.each(['a', 'ab'])('a web page does not confirm a delete of the keys %j', async (keys) => {
    const url = freshUrl();
    for (const key of keys) await store(url, config).put(key, Buffer.from(key));
    const faults = [ok(PAGE)];
    await store(url, (await faulty(() => faults.shift())).config).delete([...keys]);
    expect(await collect(store(url, config).list(''))).toEqual([]);
  });

  test('a web page does not pass for an object, a part of one or its description', async () => {
    const [url, faults] = [freshUrl(), []];
    await store(url, config).put('a', Buffer.from('abc'));
    const proxied = store(url, (await faulty(() => faults.shift())).config);
    const afterPage = (call) => (faults.push(ok(PAGE)), call());
    expect(Buffer.from(await afterPage(() => proxied.get('a'))).toString()).toBe('abc');
    expect(Buffer.from(await afterPage(() => proxied.get('a', { start: 1, end: 3 }))).toString()).toBe('bc');
    expect(await afterPage(() => proxied.head('a'))).toMatchObject({ size: 3 });
    expect(await afterPage(() => proxied.head('b'))).toBeUndefined();
  });
});

describe('on S3 alone', () => {
  const answering = async (body: string) => S3.store(S3.freshUrl(), (await S3.faulty(() => ok(body))).config);
  const listing = (members: string) => `<ListBucketResult>${members}</ListBucketResult>`;

  test.each(['<Name>b</Name>', '<KeyCount>0</KeyCount>', '<IsTruncated>false</IsTruncated>'])(
    'a listing with only %s is empty',
    async (member) => {
      expect(await collect((await answering(listing(member))).list(''))).toEqual([]);
    },
  );

  test.concurrent.each([
    ['has no token for its rest', listing('<IsTruncated>true</IsTruncated>')],
    ['repeats its token', listing('<Name>b</Name><NextContinuationToken>t</NextContinuationToken>')],
    ['lacks its end', '<ListBucketResult><Name>b</Name><IsTruncated>false</IsTruncated>'],
  ])('a listing that %s is an error', async (_, body) => {
    await expect(collect((await answering(body)).list(''))).toFailWith('STORAGE', 'Cannot list');
  });

  test.concurrent.each(['', PAGE, '<Result><IsTruncated>true</IsTruncated></Result>'])(
    '%j is no list of uploads',
    async (body) => {
      await expect((await answering(body)).capabilities.listUploads()).toFailWith('STORAGE', 'listing');
    },
  );

  test.each([/^POST.*\?uploads/, /^PUT.*partNumber=/, /^POST.*uploadId=/])(
    'a web page does not pass for the reply to %s',
    async (step) => {
      const [url, faults] = [S3.freshUrl(), [ok(PAGE)]];
      const proxy = await S3.faulty(({ method, url: path }) =>
        step.test(`${method} ${path}`) ? faults.shift() : undefined,
      );
      await S3.store(url, proxy.config).put('a', LARGE);
      expect([(await S3.store(url, S3.config).head('a'))?.size, faults]).toEqual([LARGE.length, []]);
    },
  );
});
