import { createHash } from 'node:crypto';
import { S3Client } from '@aws-sdk/client-s3';
import { openDataset, s3Store, write } from 'lancewright';
import { collect, ids, range } from '../support/datasets';
import { config, faultyS3, freshUrl, s3 } from '../support/s3';

const keysAt = async (url) => (await collect<{ key }>(s3Store(url, s3).list(''))).map(({ key }) => key);
const methodsOf = ({ requests }) => requests.map(({ method }) => method);

async function storeWith(keys: string[], meddle?) {
  const [url, proxy] = [freshUrl(), await faultyS3(meddle)];
  await Promise.all(keys.map((key) => s3Store(url, s3).put(key, Buffer.of(1))));
  return { url, proxy, store: s3Store(url, proxy.s3) };
}

describe('deleting', () => {
  test('a thousand keys go in one request, with the checksum that every service takes', async () => {
    const stored = ['a&b <c>', 'é', 'kept'];
    const { url, proxy, store } = await storeWith(stored);
    await store.delete([stored[0], ...range(1000, (index) => `absent-${index}`), stored[1]]);
    expect([methodsOf(proxy), await keysAt(url)]).toEqual([['POST', 'POST'], ['kept']]);
    for (const { headers, body } of proxy.requests) {
      expect(headers['content-md5']).toBe(createHash('md5').update(body).digest('base64'));
      expect(Object.keys(headers).filter((name) => name.includes('checksum'))).toEqual([]);
    }
  });

  test('a key that XML could change gets a request of its own', async () => {
    const { url, proxy, store } = await storeWith(['a', 'b', 'c', 'c ']);
    await store.delete(['a', 'b', 'c ']);
    expect([methodsOf(proxy), await keysAt(url)]).toEqual([['POST', 'DELETE'], ['c']]);
  });

  test.each([400, 403, 405, 501])(
    'a service that answers a batch with %i is asked only once',
    async (status) => {
      const refuse = ({ method }) => (method === 'POST' ? { status, code: 'Refused' } : undefined);
      const { url, proxy, store } = await storeWith(['a', 'b', 'c', 'd'], refuse);
      await store.delete(['a', 'b']);
      await store.delete(['c', 'd']);
      expect([methodsOf(proxy), await keysAt(url)]).toEqual([['POST', ...range(4, () => 'DELETE')], []]);
    },
  );

  test('a key that fails inside a successful batch is tried again, and its error names it', async () => {
    const { url, proxy } = await storeWith(['a', 'busy', 'locked'], ({ method, url: path }) =>
      method === 'DELETE' && path.includes('locked') ? 403 : undefined,
    );
    const client = new S3Client(proxy.s3);
    client.middlewareStack.add(
      (next) => async (args) => {
        const [first, ...failing] = args.input['Delete']?.Objects ?? [];
        if (!first) return next(args);
        const result = await next({ ...args, input: { ...args.input, Delete: { Objects: [first] } } });
        result.output['Errors'] = failing.map(({ Key }) => ({ Key, Code: 'InternalError' }));
        return result;
      },
      { step: 'initialize' },
    );
    await expect(s3Store(url, client).delete(['a', 'busy', 'locked'])).toFailWith('STORAGE', `${url}/locked`);
    expect(await keysAt(url)).toEqual(['locked']);
  });
});

test('a store declares as many requests at once as its client has connections', async () => {
  const declared = (access) => s3Store(freshUrl(), access).capabilities.concurrentRequests;
  expect([declared(s3), declared({ ...config, requestHandler: {} })]).toEqual([50, 50]);

  let release;
  const allArrived = new Promise((resolve) => (release = resolve));
  const proxy = await faultyS3(async () => {
    if (proxy.requests.length === declared(config)) release();
    await allArrived;
    return 404;
  });
  const store = s3Store(freshUrl(), proxy.s3);
  await Promise.all(range(declared(config), (index) => store.head(`${index}`)));
  expect(new Set(proxy.requests.map(({ port }) => port)).size).toBe(128);
});

describe('a service that throttles a second write to a key, as R2 does', () => {
  /** Answers 429 to the first `times` repeated writes. */
  function throttling(times: number) {
    const written = new Set<string>();
    return ({ method, url }) => {
      if (method !== 'PUT') return undefined;
      if (written.has(url) && times-- > 0) return { status: 429, code: 'TooManyRequests' };
      written.add(url);
      return undefined;
    };
  }

  test('takes a first commit without a retry', async () => {
    const throttle = throttling(Infinity);
    const proxy = await faultyS3((request) => (request.headers['if-match'] ? 412 : throttle(request)));
    const url = freshUrl();
    await write(url, ids(2), { s3: proxy.s3 });
    const probes = proxy.requests.filter(
      ({ headers, url: path }) => headers['if-none-match'] && /\.txn/.test(path),
    );
    expect([probes.length, await (await openDataset(url, { s3 })).scan().toArray()]).toEqual([1, ids(2)]);
  });

  test('is still refused if it ignores conditions', async () => {
    const [url, proxy] = [freshUrl(), await faultyS3(throttling(2))];
    const client = new S3Client({ ...proxy.s3, maxAttempts: 1 });
    client.middlewareStack.add(
      (next) => (args) =>
        next({ ...args, input: { ...args.input, IfNoneMatch: undefined, IfMatch: undefined } }),
      { step: 'initialize' },
    );
    await expect(write(url, ids(1), { s3: client })).toFailWith('UNSUPPORTED', 'If-None-Match');
    expect(await keysAt(url)).toEqual([]);
  });
});

describe("requests that go past the SDK's middleware", () => {
  const KEY = "a b/é+!'()*~%2F&?.bin";
  const isDirect = ({ headers }) => !headers['amz-sdk-invocation-id'];

  test.each(['WHEN_SUPPORTED', 'WHEN_REQUIRED'])('are those that the SDK would send (%s)', async (mode) => {
    const [url, proxy] = [freshUrl(), await faultyS3()];
    const access = { ...proxy.s3, requestChecksumCalculation: mode };
    const sent = [];
    for (const store of [s3Store(url, access), s3Store(url, new S3Client(access))]) {
      await collect(store.list(''));
      proxy.requests.length = 0;
      await store.put(KEY, Buffer.from('abcdef'));
      expect(await store.create(KEY, Buffer.from('other'))).toBe(false);
      proxy.requests.splice(1);
      expect(Buffer.from(await store.get(KEY, { start: 1, end: 3 })).toString()).toBe('bc');
      sent.push([...proxy.requests]);
    }
    const essentials = ({ method, url: path, headers }) => [
      method,
      path.split('?')[0],
      ['range', 'content-length', 'x-amz-checksum-crc32', 'x-amz-content-sha256'].map(
        (name) => headers[name],
      ),
    ];
    expect(sent.flat().map(isDirect)).toEqual([true, true, false, false]);
    expect(sent[0].map(essentials)).toEqual(sent[1].map(essentials));
  });

  test('fail, retry and renew credentials as others do, with one request for each attempt', async () => {
    const [faults, tokens] = [[], []];
    const proxy = await faultyS3(() => faults.shift());
    const credentials = async () => (tokens.push(1), { ...config.credentials });
    const store = s3Store(freshUrl(), { ...proxy.s3, credentials });
    await collect(store.list(''));
    proxy.requests.length = 0;
    faults.push(503, { status: 400, code: 'ExpiredToken' });
    await store.put('a', Buffer.of(1));
    await expect(store.get('b', { start: 0, end: 1 })).toFailWith('NOT_FOUND', '/b');
    faults.push(403);
    await expect(store.get('a', { start: 0, end: 1 })).toFailWith('STORAGE', 'AccessDenied');
    expect([proxy.requests.map(isDirect), tokens.length]).toEqual([range(5, () => true), 2]);
  });
});
