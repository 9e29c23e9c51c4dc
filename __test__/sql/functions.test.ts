import { tableFromArrays } from 'apache-arrow';
import { from, t } from 'lancewright';
import { ids, range } from '../support/datasets';
import { fileOf } from '../support/files';
import { py, withPylance } from '../support/pylance';
import { lake } from '../support/sql';

describe('text', () => {
  const texts = [
    'The quick, brown fox.',
    'a fox! a FOX! a fox?',
    'foxes are quick',
    'Naïve café, quick',
    'nothing here at all, really',
    null,
    '',
  ];
  const docs = texts.map((body, id) => ({ id, body }));

  test.each(['fox', 'quick fox', 'FOX', 'café', 'fox,quick', 'ox'])(
    'contains_tokens finds %j as Lance does',
    async (query) => {
      const { pathOf, values } = await lake({ docs });
      const theirs = await withPylance(
        pathOf('docs'),
        `return ds.to_table(filter=f"contains_tokens(body, '{query}')")['id'].to_pylist()`,
        { query },
      );
      expect(
        await values('SELECT id FROM docs WHERE contains_tokens(body, $1) ORDER BY id', [query]),
      ).toEqual(theirs);
    },
  );

  test('fts ranks by BM25, the best first', async () => {
    const { rows, values } = await lake({ docs });
    const tokens = texts
      .filter((text) => text !== null)
      .map((text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []);
    const mean = tokens.flat().length / tokens.length;
    const scoreOf = (doc) =>
      ['quick', 'fox'].reduce((score, term) => {
        const [count, having] = [
          doc.filter((token) => token === term).length,
          tokens.filter((other) => other.includes(term)).length,
        ];
        const rarity = Math.log(1 + (tokens.length - having + 0.5) / (having + 0.5));
        return score + (rarity * count * 2.2) / (count + 1.2 * (0.25 + (0.75 * doc.length) / mean));
      }, 0);
    const expected = range(4, (id) => ({ ...docs[id], _score: scoreOf(tokens[id]) })).toSorted(
      (a, b) => b._score - a._score || a.id - b.id,
    );
    const found = await rows('SELECT * FROM fts(docs, body, $1) ORDER BY _score DESC, id', ['Quick FOX fox']);
    expect(found).toEqual(expected.map((row) => ({ ...row, _score: expect.closeTo(row._score, 12) })));
    expect(await values("SELECT docs.id FROM fts('docs', 'body', 'fox') LIMIT 1")).toEqual([1]);
    expect(
      await values("SELECT id FROM fts(docs, body, 'unheard') UNION ALL SELECT id FROM fts(docs, body, '?')"),
    ).toEqual([]);
    await expect(values("SELECT * FROM fts(docs, bodi, 'a')")).toFailWith(
      'INVALID_ARGUMENT',
      'Did you mean "body"?',
    );
    await expect(values("SELECT * FROM fts(docs, id, 'a')")).toFailWith(
      'INVALID_ARGUMENT',
      'a column of text',
    );
  });

  test('fts keeps its order over many partitions, and through a filter', async () => {
    const many = range(50_000, (id) => ({
      id,
      body: `${'word '.repeat(1 + (id % 7))}${'other '.repeat(id % 5)}`,
    }));
    const { values } = await lake({ many });
    const scores = await values("SELECT _score FROM fts(many, body, 'other') WHERE id % 2 = 0");
    expect(scores).toHaveLength(20_000);
    expect(scores).toHaveRows(scores.toSorted((a, b) => b - a));
  });
});

describe.each(['json', 'string'])('JSON in a column of %s', (kind) => {
  const doc = {
    name: 'é"',
    n: 3,
    big: 9007199254740993n,
    ratio: 0.5,
    yes: true,
    none: null,
    tags: ['a', 2, { 'x.y': [7] }],
  };
  const text = JSON.stringify({ ...doc, big: 'BIG' }).replace('"BIG"', String(doc.big));
  let catalog;
  beforeAll(async () => {
    const source = [{ doc: kind === 'json' ? doc : text }, { doc: null }];
    catalog = await lake(
      { docs: { source, options: { schema: t.schema({ doc: t.nullable(t[kind]()) }) } } },
      { int64: 'bigint' },
    );
  });

  test.each([
    ["json_get_string(doc, 'name')", 'é"'],
    ["json_get_int(doc, 'big')", doc.big],
    ["json_get_int(doc, 'ratio')", null],
    ["json_get_float(doc, '$.ratio')", 0.5],
    ["json_get_bool(doc, 'yes')", true],
    ["json_get(doc, 'tags', -1)", { 'x.y': [7] }],
    [`json_extract(doc, '$.tags[2]."x.y"[0]')`, 7],
    ["json_exists(doc, '$.none')", true],
    ["json_exists(doc, 'absent')", false],
    ["json_array_length(doc, '$.tags')", 3n],
    ["json_array_contains(doc, '$.tags', 2)", true],
    ["json_array_contains(doc, '$.tags', '2')", false],
    ["doc ->> 'none'", null],
    ["doc -> 'tags' ->> 0 = 'a' AND '3' = doc ->> 'n'", true],
    ["(doc ->> 'n')::INT + 1", 4n],
    ["CAST(doc -> 'n' AS VARCHAR)", '3'],
    ["(doc ->> 'tags')::JSON", doc.tags],
  ])('%s', async (expression, expected) => {
    expect(await catalog.values(`SELECT ${expression} AS v FROM docs`)).toEqual([expected, null]);
  });

  test('names what is no JSON and no path', async () => {
    await expect(catalog.values("SELECT json_get('{oops', 'a')")).toFailWith(
      'INVALID_VALUE',
      '"{oops" is not JSON',
    );
    await expect(catalog.values("SELECT json_get(doc, '$.tags[*]') FROM docs")).toFailWith(
      'INVALID_VALUE',
      'not a JSON path',
    );
  });
});

test('distances between vectors are those of numpy', async () => {
  const vectors = range(5, (row) =>
    Float32Array.from({ length: 19 }, (_, index) => Math.sin(row * 19 + index)),
  );
  const { rows, values } = await lake({ items: [...vectors, null].map((vec, id) => ({ id, vec })) });
  const expected = await py(
    `import numpy as np
a = np.array(vectors); b = a[3]; norm = np.linalg.norm
return [[norm(v - b), 1 - v @ b / norm(v) / norm(b), v @ b] for v in a]`,
    { vectors: vectors.map((vector) => [...vector]) },
  );
  for (const query of [vectors[3], [...vectors[3]]]) {
    const found = await values(
      'SELECT l2_distance(vec, $1), cosine_distance(vec, $1), dot_product($1, vec) FROM items',
      [query],
    );
    expect(found).toEqual([...expected.flat().map((value) => expect.closeTo(value, 12)), null, null, null]);
  }
  expect(await rows('SELECT id FROM items ORDER BY l2_distance(vec, $1) LIMIT 1', [vectors[3]])).toEqual([
    { id: 3 },
  ]);
  expect(await values('SELECT cosine_distance([0, 0], [1, 2]), l2_distance([0, 3], [4, 0])')).toEqual([
    null,
    5,
  ]);
  await expect(values('SELECT l2_distance(vec, [1, 2]) FROM items')).toFailWith(
    'INVALID_VALUE',
    '19 and of 2 items',
  );
});

describe("a user's function", () => {
  test('gets exact values, anywhere in a query, and may be async', async () => {
    const { db, values } = await lake({ numbers: ids(20_000) });
    db.registerFunction('isEven', { args: [t.int32()], returns: t.bool(), run: (n) => n % 2 === 0 });
    db.registerFunction('pair', {
      args: [t.string(), t.list(t.float64())],
      returns: t.struct({ a: t.string(), n: t.int8() }),
      run: async (a, list) => ({ a, n: list.length }),
    });
    expect(
      await values(
        'SELECT iseven(id), count(*) FROM numbers WHERE id < 19999 OR isEven(id) GROUP BY 1 ORDER BY 1',
      ),
    ).toEqual([false, 9999, true, 10_000]);
    expect(await values("SELECT pair('x', [1, 2])")).toEqual([{ a: 'x', n: 2 }]);
    await expect(values('SELECT isEven(0.5)')).toFailWith('INVALID_VALUE', /Argument 1 .* 0\.5/);
    await expect(values('SELECT isEven(true)')).toFailWith('SCHEMA_MISMATCH', 'CAST');
    await expect(values('SELECT isEven()')).toFailWith('INVALID_ARGUMENT', 'takes 1 argument');
  });

  test('sees null only if it asks to', async () => {
    const { db, values } = await lake();
    db.registerFunction('strict', { args: [t.string()], returns: t.int32(), run: (text) => text.length });
    db.registerFunction('lenient', {
      args: [t.nullable(t.string())],
      returns: t.bool(),
      run: (text) => text === null,
    });
    expect(await values('SELECT strict(NULL), lenient(NULL)')).toEqual([null, true]);
  });

  test('fails the statement with its own error, or for a result that does not fit', async () => {
    const { db, values } = await lake();
    const failure = new RangeError('mine');
    db.registerFunction('throws', { args: [], returns: t.int8(), run: () => Promise.reject(failure) });
    db.registerFunction('large', { args: [], returns: t.int8(), run: () => 300 });
    await expect(values('SELECT throws() FROM generate_series(1, 1000)')).rejects.toBe(failure);
    await expect(values('SELECT large()')).toFailWith('INVALID_VALUE', /large gave .*300/);
  });

  test('may run queries itself, and one that hangs does not hold up an abort', async () => {
    const { db, values } = await lake({ numbers: ids(4) });
    const stop = new AbortController();
    db.registerFunction('below', {
      args: [t.float64()],
      returns: t.int32(),
      run: async (id) => (await values('SELECT count(*) FROM numbers WHERE id < $1', [id]))[0],
    });
    db.registerFunction('hangs', {
      args: [],
      returns: t.int32(),
      run: () => new Promise(() => stop.abort('enough')),
    });
    expect(await values('SELECT below(id) FROM numbers')).toEqual([0, 1, 2, 3]);
    await expect(db.execute('SELECT hangs()', { signal: stop.signal })).rejects.toBe('enough');
  });

  test.each([
    ['upper', { args: [], returns: t.int8(), run() {} }, 'built in'],
    ['a b', { args: [], returns: t.int8(), run() {} }, 'letters'],
    ['f', { args: [t.string], returns: t.int8(), run() {} }, 'call it'],
    ['f', { args: [], returns: t.int8() }, 'run must be'],
  ])('%s is refused where it is registered', async (name, definition, message) => {
    const { db } = await lake();
    await expect(() => db.registerFunction(name, definition)).toFailWith('INVALID_ARGUMENT', message);
  });
});

describe("a user's table", () => {
  test.each([
    ['rows', () => ids(3)],
    ['a generator', () => ids(3).values()],
    ['a promise', async () => ids(3)],
    ['Arrow', () => tableFromArrays({ id: Int32Array.of(0, 1, 2) })],
    ['columns', () => from.columns({ id: [0, 1, 2] })],
    ['a file', () => from.csv(fileOf('id\n0\n1\n2\n'))],
  ])('of %s is asked for once by each statement', async (_, source) => {
    const { db, values } = await lake({ numbers: ids(2) });
    let calls = 0;
    db.registerTable('mine', () => (calls++, source()));
    expect(await values('SELECT count(*) FROM numbers')).toEqual([2]);
    expect(
      await values('SELECT count(*) FROM mine a JOIN MINE b USING (id) JOIN numbers USING (id)'),
    ).toEqual([2]);
    expect([await values('SELECT count(*) FROM mine'), calls]).toEqual([[3], 2]);
  });

  test('streams, and is closed when the query has enough', async () => {
    const { db, values } = await lake();
    let isClosed = false;
    db.registerTable('endless', function* () {
      try {
        for (let first = 0; ; first += 10_000) yield ids(10_000, first);
      } finally {
        isClosed = true;
      }
    });
    expect([await values('SELECT id FROM endless LIMIT 1 OFFSET 1500000'), isClosed]).toEqual([
      [1_500_000],
      true,
    ]);
  });

  test('that is long is made again for a second scan, and must keep its columns', async () => {
    const { db, values } = await lake();
    function* rows(last = {}) {
      for (let id = 0; id < 20_000; id++) yield { id, text: 'x'.repeat(1000) };
      yield last;
    }
    const twice = 'SELECT count(*) FROM (SELECT id FROM mine UNION ALL SELECT id FROM mine)';
    db.registerTable('mine', () => rows());
    expect(await values(twice)).toEqual([40_002]);
    const once = rows();
    db.registerTable('mine', () => once);
    await expect(values(twice)).toFailWith('INVALID_ARGUMENT', 'same iterator');
    db.registerTable('mine', () => rows({ late: 1 }));
    await expect(values('SELECT count(*) FROM mine')).toFailWith('SCHEMA_MISMATCH', /late .* schema/);
    db.registerTable('mine', () => rows({ late: 1 }), { schema: t.schema({ late: t.nullable(t.int8()) }) });
    expect(await values('SELECT sum(late) FROM mine')).toEqual([1]);
  });

  test('gives back its own error, and names a bad row', async () => {
    const { db, values } = await lake();
    const failure = new Error('mine');
    db.registerTable('throws', () => Promise.reject(failure));
    db.registerTable('mixed', () => [{ a: 1 }, { a: 'b' }]);
    db.registerTable('empty', () => []);
    db.registerTable('fine', () => ids(1));
    await expect(values('SELECT * FROM throws')).rejects.toBe(failure);
    await expect(values('SELECT * FROM mixed')).toFailWith('INVALID_VALUE', /^Row 1, a: (?!.*onBadRow)/);
    await expect(values('SELECT * FROM empty')).toFailWith('INVALID_ARGUMENT', 'schema');
    await expect(db.execute`INSERT INTO fine VALUES (1)`).toFailWith('UNSUPPORTED', 'sink');
  });
});

describe("a user's sink", () => {
  async function withSink(overrides = {}, options = {}) {
    const catalog = await lake({ numbers: ids(20_000) }, options);
    const [calls, received] = [[], []];
    catalog.db.registerSink('out', {
      schema: t.schema({ id: t.int32(), note: t.nullable(t.string()) }),
      open: () => ({
        write: async (batch) => void received.push(...batch.toArray().map((row) => row.toJSON())),
        commit: () => calls.push('commit'),
        abort: (reason) => calls.push(reason),
        ...overrides,
      }),
    });
    return { ...catalog, calls, received };
  }

  test('gets batches of its own columns, then a commit', async () => {
    const { db, calls, received } = await withSink();
    expect(await db.execute`INSERT INTO out (id) SELECT id FROM numbers`).toMatchObject({
      rowsWritten: 20_000,
    });
    expect([received, calls]).toEqual([ids(20_000).map((row) => ({ ...row, note: null })), ['commit']]);
    await expect(db.query`SELECT * FROM out`.toArray()).toFailWith('UNSUPPORTED', 'sink');
    await expect(db.execute`DELETE FROM out`).toFailWith('UNSUPPORTED', 'Only INSERT');
  });

  test('is aborted when the statement fails', async () => {
    const { db, calls } = await withSink();
    await expect(db.execute`INSERT INTO out (id) SELECT nullif(id, 19999) FROM numbers`).toFailWith(
      'INVALID_VALUE',
      'required',
      { row: 19_999 },
    );
    expect(calls).toMatchObject([{ code: 'INVALID_VALUE' }]);
  });

  test.each(['write', 'commit'])('is aborted when its %s throws', async (method) => {
    const failure = new Error('mine');
    const { db, calls } = await withSink({ [method]: () => Promise.reject(failure) });
    await expect(db.execute`INSERT INTO out VALUES (1, 'a')`).rejects.toBe(failure);
    expect(calls).toEqual([failure]);
  });

  test('is refused by a read-only connection', async () => {
    const { db, calls } = await withSink({}, { readOnly: true });
    await expect(db.execute`INSERT INTO out VALUES (1, 'a')`).toFailWith('INVALID_ARGUMENT', 'read-only');
    expect(calls).toEqual([]);
  });
});
