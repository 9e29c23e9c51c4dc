// What must hold on every cloud: commits, uploads and downloads, also when requests fail.
import { randomFillSync } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { inspect } from 'node:util';
import { from, openDataset, openWriter, write } from 'lancewright';
import { CLOUDS, isDataRead, isPutOf } from '../support/clouds';
import { collect, everything, ids, range } from '../support/datasets';
import { runScript, startScript, until } from '../support/node';
import { py } from '../support/pylance';

/** Incompressible vectors: four parts of an upload. */
const noise = randomFillSync(new Int32Array(7_000_000));
const vectors = () => from.columns({ vec: { data: noise, shape: [noise.length / 1000, 1000] } });
const sum = noise.reduce((total, value) => total + value, 0);

const isManifestPut = (request) => isPutOf(request, '.manifest');
const byId = (rows) => rows.toSorted((a, b) => a.id - b.id);

describe.each(CLOUDS)('on $label', (cloud) => {
  const { freshUrl, options, config, faulty, pylanceRows, isPart, scheme, bucket, option } = cloud;
  const rowsAt = async (url, access = options) => (await openDataset(url, access)).scan().toArray();
  const keysAt = async (url) =>
    (await collect<{ key }>(cloud.store(url, config).list(''))).map(({ key }) => key);
  const pylanceSum = (url) =>
    py(
      "return int(lance.dataset(url, storage_options=options).to_table()['vec'].combine_chunks().values.to_numpy().sum())",
      { url, options: cloud.storageOptions },
    );

  /** Gives a meddler that applies `faults` to the second part of an upload and to its retries, one each. */
  function atSecondPart(faults: (() => unknown)[]) {
    const [parts, tries] = [new Set(), []];
    const meddle = (request) => {
      const part = `${request.url} ${request.headers['content-range']}`;
      if (!isPart(request) || [...parts.add(part)].indexOf(part) !== 1) return undefined;
      tries.push(request.body);
      return faults.shift()?.();
    };
    return { meddle, tries };
  }

  test('pylance reads a dataset after each kind of change, and a cleanup leaves only its files', async () => {
    const url = `${freshUrl()}/with space/é+`;
    await using writer = await openWriter(url, { [option]: cloud.clientOf(config) });
    for (const row of ids(8)) await writer.write([row]);
    await writer.write([{ id: 0, name: 'zero' }], { mode: 'upsert', key: 'id', newColumns: 'add' });
    await writer.compact();
    await writer.cleanup(everything());
    const expected = ids(8).map(({ id }) => ({ id, name: id === 0 ? 'zero' : null }));
    expect([byId(await pylanceRows(url)), byId(await rowsAt(new URL(url)))]).toEqual([expected, expected]);
    expect((await keysAt(url)).filter((key) => key.startsWith('data/'))).toHaveLength(1);
  });

  test('writers that race in four processes lose no row and store none twice', async () => {
    const url = freshUrl();
    const script = `for (let id = args.first; id < args.first + 6; id++) await lw.write(args.url, [{ id }], args.options);`;
    const ends = await Promise.all(
      range(4, (index) => runScript(script, { url, options, first: index * 6 })),
    );
    expect(ends).toEqual(range(4, () => ({ status: 0, stdout: '', stderr: '' })));
    expect([byId(await pylanceRows(url)), (await openDataset(url, options)).version]).toEqual([ids(24), 24]);
  });

  describe.each([
    ['a configuration', (through) => through],
    ["the caller's client", cloud.clientOf],
  ])('with %s', (_, accessOf) => {
    test.each([500, 'drop'])('a manifest whose reply is lost (%s) lands once', async (fault) => {
      const [url, faults] = [freshUrl(), [fault]];
      const proxy = await faulty((request, forward) =>
        isManifestPut(request) && faults.length > 0 ? forward().then(() => faults.shift()) : undefined,
      );
      const result = await write(url, ids(2), { [option]: accessOf(proxy.config) });
      expect([result.version, faults, await pylanceRows(url)]).toEqual([1, [], ids(2)]);
    });

    test('a manifest that lands unanswered, and is then denied, keeps its files', async () => {
      const url = freshUrl();
      let hasLanded = false;
      const proxy = await faulty((request, forward) => {
        if (!isManifestPut(request)) return undefined;
        return hasLanded ? 403 : forward().then(() => ((hasLanded = true), 500));
      });
      const result = await write(url, ids(2), { [option]: accessOf(proxy.config) });
      expect([result.version, await pylanceRows(url)]).toEqual([1, ids(2)]);
    });

    test.each(['/data/', '/_versions/'])('a denied write to %s leaves the dataset intact', async (folder) => {
      const url = freshUrl();
      await write(url, ids(1), options);
      const before = await keysAt(url);
      const proxy = await faulty((request) => (isPutOf(request, folder) ? 403 : undefined));
      await expect(write(url, ids(1), { [option]: accessOf(proxy.config) })).toFailWith(
        'STORAGE',
        /HTTP 403.*Check the credentials/,
      );
      expect([await keysAt(url), await pylanceRows(url)]).toEqual([before, ids(1)]);
    });
  });

  test('a commit whose requests all go unanswered is unknown, and its files stay in case it lands', async () => {
    const url = freshUrl();
    let arriveLate;
    const proxy = await faulty((request, forward) =>
      isManifestPut(request) ? ((arriveLate = forward), 'drop') : undefined,
    );
    await expect(write(url, ids(2), proxy.options)).toFailWith('COMMIT_UNKNOWN', 'Nothing was deleted');
    await arriveLate();
    expect(await pylanceRows(url)).toEqual(ids(2));
  });

  test('a large file goes up in equal parts, and comes back by ranges', async () => {
    const [url, proxy] = [freshUrl(), await faulty()];
    await write(url, vectors(), proxy.options);
    const sizes = proxy.requests.filter(isPart).map(({ body }) => body.length);
    expect(sizes.toSorted((a, b) => b - a).slice(0, -1)).toEqual(range(3, () => 8 << 20));
    expect(await pylanceSum(url)).toBe(sum);

    proxy.requests.length = 0;
    const batches = await collect((await openDataset(url, proxy.options)).scan().tensors());
    expect(batches.reduce((total, { vec }) => vec.data.reduce((a, b) => a + b, total), 0)).toBe(sum);
    const ranges = proxy.requests
      .filter(isDataRead)
      .map(({ headers }) => headers.range ?? headers['x-ms-range']);
    expect([ranges.length > 0, ranges.every(Boolean), ranges.length < 20]).toEqual([true, true, true]);
  });

  test('a part of an upload fails three times, and the same bytes arrive', async () => {
    const [url, { meddle, tries }] = [freshUrl(), atSecondPart([() => 500, () => 'drop', () => 429])];
    await write(url, vectors(), (await faulty(meddle)).options);
    expect(tries.map((body) => body.equals(tries[0]))).toEqual([true, true, true, true]);
    expect(await pylanceSum(url)).toBe(sum);
  });

  test('an upload whose completion is not confirmed is found complete', async () => {
    const [url, faults] = [freshUrl(), ['drop']];
    const completes = ({ method, url: path, headers }) =>
      /\/\d+$/.test(headers['content-range']) || /comp=blocklist|^POST.*uploadId/.test(`${method} ${path}`);
    const proxy = await faulty((request, forward) =>
      completes(request) ? forward().then(() => faults.shift()) : undefined,
    );
    await write(url, vectors(), proxy.options);
    expect([faults, await pylanceSum(url)]).toEqual([[], sum]);
  });

  test('an upload that fails for good, or is aborted, leaves no object', async () => {
    const [url, controller] = [freshUrl(), new AbortController()];
    const denying = await faulty(atSecondPart([() => 403]).meddle);
    await expect(write(url, vectors(), denying.options)).toFailWith('STORAGE', 'HTTP 403');
    const aborting = await faulty(atSecondPart([() => new Promise(() => controller.abort('enough'))]).meddle);
    await expect(write(url, vectors(), { ...aborting.options, signal: controller.signal })).rejects.toBe(
      'enough',
    );
    expect(await keysAt(url)).toEqual([]);
  });

  test('memoryLimit bounds the parts in flight', async () => {
    let [now, most] = [0, 0];
    const proxy = await faulty(async (request, forward) => {
      if (!isPart(request)) return;
      most = Math.max(most, ++now);
      await Promise.all([forward(), setTimeout(100)]);
      now--;
    });
    await write(freshUrl(), vectors(), { ...proxy.options, memoryLimit: 32 << 20 });
    expect(most).toBe(1);
  });

  test('a download that breaks off is fetched again', async () => {
    const [url, faults] = [freshUrl(), ['cut', 'drop', 500]];
    await write(url, ids(1000), options);
    const proxy = await faulty((request) => (isDataRead(request) ? faults.shift() : undefined));
    expect(await rowsAt(url, proxy.options)).toHaveRows(ids(1000));
    expect(faults).toEqual([]);
  });

  test.each([
    ['before its response', () => new Promise(() => {})],
    ['within its response', () => 'stall'],
  ])(
    'a read that stalls %s is given up at its deadline or an abort, with its connection',
    async (_, stall) => {
      const [url, stalled, controller] = [freshUrl(), [], new AbortController()];
      await cloud.store(url, config).put('a', Buffer.from('0123456789'));
      const proxy = await faulty(({ socket }) => (stalled.push(socket) <= 2 ? stall() : undefined));
      const reading = cloud.store(url, proxy.config).get('a', undefined, { signal: controller.signal });
      await until(() => stalled.length === 1);
      controller.abort('enough');
      await expect(reading).rejects.toBe('enough');
      await until(() => stalled[0].destroyed);

      // The first deadline of the child process passes when this process says that the request has arrived.
      const script = `const timers = require('node:timers'), { setTimeout } = timers;
      timers.setTimeout = (callback, ms) => {
        if (ms >= 30_000) (timers.setTimeout = setTimeout), process.stdin.once('data', callback);
        return setTimeout(callback, ms);
      };
      console.log(Buffer.from(await lw[args.make](args.url, args.config).get('a')).toString());`;
      const { child, ended } = startScript(script, { url, config: proxy.config, make: cloud.store.name });
      await until(() => stalled.length === 2);
      child.stdin.end('\n');
      expect([await ended, stalled.length]).toEqual([{ status: 0, stdout: '0123456789\n', stderr: '' }, 3]);
    },
  );

  test('many objects are deleted in a few requests, or one by one where that is denied', async () => {
    const keys = range(300, (index) => `k ${index}&é`);
    const isBulk = ({ method }) => method === 'POST';
    for (const isDenied of [false, true]) {
      const [url, proxy] = [
        freshUrl(),
        await faulty((request) => (isDenied && isBulk(request) ? 403 : undefined)),
      ];
      const store = cloud.store(url, config);
      await Promise.all(
        [...keys.slice(0, 20), 'kept', keys.at(-1)].map((key) => store.put(key, Buffer.of(1))),
      );
      await cloud.store(url, proxy.config).delete(keys);
      expect([await keysAt(url), proxy.requests.length <= 3]).toEqual([['kept'], !isDenied]);
    }
  });

  test('a first commit gets past a limit on the writes to one key', async () => {
    const [url, written] = [freshUrl(), new Set()];
    const proxy = await faulty((request) => {
      const key = decodeURIComponent(request.url).match(/_transactions\/[^&?]*/)?.[0];
      if (!key || !isPutOf(request, key)) return undefined;
      return written.has(key) && written.size < 3 ? (written.add(written.size), 429) : void written.add(key);
    });
    await write(url, ids(1), proxy.options);
    expect([await pylanceRows(url), (await keysAt(url)).filter((key) => key.includes('probe'))]).toEqual([
      ids(1),
      [],
    ]);
  });

  test('a missing bucket is named as such, and not as a missing dataset', async () => {
    const url = `${scheme}://no-such-bucket/a`;
    const reason = /no-such-bucket.*(bucket|container).* does not exist.*Check the (bucket|container)'s name/;
    await expect(openDataset(url, options)).toFailWith('STORAGE', reason);
  });

  test.each([
    [`key:my-secret@${bucket}/a`, 'cannot hold credentials'],
    [`AccountName=a;AccountKey=my-secret/a`, 'cannot hold credentials'],
    [`key:my/my-secret@${bucket}/a`, 'cannot hold credentials'],
    [`${bucket}/a?sv=1&sig=my-secret`, /takes no query|cannot hold credentials/],
    [`${bucket}?sig=my-secret`, /takes no query|cannot hold credentials/],
    [`${bucket}/a/../b`, '".."'],
    ['', /Expected \w+:\/\/\w+\/prefix/],
  ])('the URL …://%s is refused for a dataset and for a file', async (rest, reason) => {
    const url = `${scheme}://${rest}`;
    for (const call of [() => write(url, ids(1), options), async () => from.csv(url, options).inspect()]) {
      await expect(call()).toFailWith('INVALID_ARGUMENT', reason);
      expect(inspect(await call().catch((error) => error), { depth: 9 })).not.toContain('my-secret');
    }
  });

  describe('percent escapes', () => {
    /** A URL, the keys in the folder above it, and the same URL for a dataset under the literal name. */
    function escaped() {
      const folder = freshUrl();
      const folders = async () => [...new Set((await keysAt(folder)).map((key) => key.split('/')[0]))];
      return { url: `${folder}/a%20b`, literal: `${folder}/a%2520b`, folders };
    }

    test('lead to the same place as in pylance, also in a base', async () => {
      const { url, folders } = escaped();
      await write(url, ids(2), {
        ...options,
        newBases: [{ name: 'b', path: `${url}%C3%A9%` }],
        targetBases: ['b'],
      });
      await write(url.replace('%20', ' '), ids(1, 2), options);
      expect([await folders(), await pylanceRows(url)]).toEqual([['a b', 'a bé%'], ids(3)]);
    });

    test('still open and extend what lies under the literal name', async () => {
      const { url, literal, folders } = escaped();
      await write(literal, ids(1), options);
      await write(url, ids(1, 1), options);
      await write(`${url}/new/inner.lance`, ids(1), options);
      expect([await folders(), await rowsAt(url), await pylanceRows(literal)]).toEqual([
        ['a%20b'],
        ids(2),
        ids(2),
      ]);
    });

    test('are refused where both readings hold objects, unless the credentials reach only one', async () => {
      const { url, literal } = escaped();
      await write(url, ids(1), options);
      await write(literal, ids(2), options);
      await expect(rowsAt(url)).toFailWith('INVALID_ARGUMENT', `${literal} for the second`);
      const proxy = await faulty((request) => (request.url.includes('a%2520b') ? 403 : undefined));
      expect(await rowsAt(url, proxy.options)).toEqual(ids(1));
    });

    test("do not hide a base in the dataset's own data folder", async () => {
      const { url } = escaped();
      const newBases = [{ name: 'b', path: `${url.replace('%20', ' ')}/data` }];
      await expect(write(url, ids(1), { ...options, newBases })).toFailWith('INVALID_ARGUMENT', 'own data/');
    });

    test('do not make a cleanup take one base for two', async () => {
      const [url, base] = [freshUrl(), escaped().url];
      const newBases = [base, base.replace('%20', ' ')].map((path, index) => ({ name: `b${index}`, path }));
      await using writer = await openWriter(url, { ...options, maxRowsPerFile: 1 });
      await writer.write(ids(2), { newBases, targetBases: ['b0', 'b1'] });
      await writer.cleanup(everything());
      expect(await rowsAt(url)).toEqual(ids(2));
    });

    test('are part of the name in a file for import or export', async () => {
      const { url, folders } = escaped();
      const source = freshUrl();
      await write(source, [{ id: 1, city: 'a/b' }], options);
      const scan = (await openDataset(source, options)).scan();
      const { files } = await scan.toFile(url, { format: 'parquet', partitionBy: ['city'] });
      expect([await folders(), files]).toEqual([['a%20b'], [expect.stringContaining(`${url}/city=a%2Fb/`)]]);
      for (const input of [url, files[0], `${url}/*/*.parquet`])
        await write(source, from.parquet(input, options), options);
      expect(await rowsAt(source)).toEqual(range(4, () => ({ id: 1, city: 'a/b' })));
    });
  });
});
