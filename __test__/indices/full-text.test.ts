import { openWriter, t } from 'lancewright';
import { fragmented, freshPath, range } from '../support/datasets';
import { checked, indicesAt } from '../support/indices';
import { lancedb } from '../support/lancedb';
import { randomFrom } from '../support/samples';

const WORDS =
  `the of running runs University universities organization added Café naïve ÉCOLE straße Häuser und gelaufen
  les chevaux mangeaient книги и читали 東京タワー x-ray don't 42 a1b2 İstanbul ${'long'.repeat(10)} ${'é'.repeat(20)}`.split(
    /\s+/,
  );

function documents(count, seed = 1) {
  const random = randomFrom(seed);
  const word = () => (random.below(3) ? random.pick(WORDS) : `w${Math.floor(2000 ** random.next())}`);
  const textOf = (words) => range(words, word).join(random.pick([' ', ', ', '\n']));
  return range(count, (id) => ({ id, text: id % 17 ? textOf(random.pick([0, 1, 5, 20, 150])) : null }));
}

const QUERIES = ['university', 'cafe ecole', 'run w1 w77', 'haus', 'книга', 'the', '東京タ', 'x-ray'];
const COMPARE = `theirs = twin(ds, path + '-twin')
theirs.create_scalar_index('text', 'INVERTED', **params)
assert 'MatchQuery' in ds.scanner(full_text_query='run').explain_plan()
return check_scores(ds, theirs, queries)`;

test.each([
  [{}, {}],
  [{ language: 'german' }, { language: 'German' }],
  [{ language: 'russian' }, { language: 'Russian' }],
  [
    { stem: false, removeStopWords: false },
    { stem: false, remove_stop_words: false },
  ],
  [{ tokenizer: 'whitespace' }, { base_tokenizer: 'whitespace' }],
  [{ tokenizer: 'raw' }, { base_tokenizer: 'raw', max_token_length: null }],
  [
    { tokenizer: 'ngram', ngramLength: 2 },
    { base_tokenizer: 'ngram', min_ngram_length: 2, max_ngram_length: 2 },
  ],
])('with %j, matches and scores are those of an index that pylance builds', async (options, params) => {
  const { path, writer } = await fragmented([documents(1500)]);
  await writer.createIndex('text', { kind: 'fullText', ...options });
  const counts = await checked(path, COMPARE, { params, queries: QUERIES });
  expect(counts[0]).toBeGreaterThan(0);
  expect(await indicesAt(path)).toMatchObject([{ kind: 'fullText', options, isMaintained: true }]);
});

test.each(['2.0', '2.1', '2.2'])(
  'posting lists have the bytes that pylance writes, in file version %s',
  async (fileVersion) => {
    // One word is in more than the 4,096 documents that a second-level entry of impacts spans.
    const rows = documents(6000).map(({ id, text }) => ({ id, text: text && `${text} common` }));
    const { path, writer } = await fragmented([rows], { fileVersion });
    await writer.createIndex('text', { kind: 'fullText', positions: true, name: 'ours' });
    const [ours, theirs, scores] = await checked(
      path,
      `ds.create_scalar_index('text', 'INVERTED', name='theirs', with_position=True, num_workers=1)
def lists(name):
    [segment] = segments(ds, name)
    [file] = [file for file in file_names(ds, segment) if file.endswith('invert.lance')]
    rows = read_file(ds, segment, file).to_pylist()
    exact = lambda row: str([[block[4:] for block in row['_posting']], [row[key] for key in row if key not in ('_posting', '_max_score')]])
    return sorted((exact(row), row['_max_score']) for row in rows)
ours, theirs = lists('ours'), lists('theirs')
return [hash(row[0]) % 10**9 for row in ours], [hash(row[0]) % 10**9 for row in theirs], [a[1] / b[1] for a, b in zip(ours, theirs)]`,
    );
    expect(ours).toEqual(theirs);
    for (const ratio of scores) expect(ratio).toBeCloseTo(1, 4);
  },
);

test('in little memory a segment has several partitions, and phrases are found across them', async () => {
  const { path, writer } = await fragmented([documents(5000)], { memoryLimit: 256 << 10 });
  await writer.createIndex('text', { kind: 'fullText', positions: true });
  const code = `from lance.query import PhraseQuery
assert len(file_names(ds, segments(ds, 'text_idx')[0])) > 7
queries = words + [PhraseQuery(phrase, 'text') for phrase in ['running university', 'added the café']]
${COMPARE}`;
  const counts = await checked(path, code, { params: { with_position: true }, words: QUERIES });
  expect(Math.min(...counts.slice(-2))).toBeGreaterThan(0);
});

test('the strings of a list are one document', async () => {
  const rows = documents(600).map(({ id, text }) => ({
    id,
    text: text?.split(', ').map((part) => part || null),
  }));
  const { path, writer } = await fragmented([rows]);
  await writer.createIndex('text', { kind: 'fullText' });
  expect((await checked(path, COMPARE, { params: {}, queries: QUERIES }))[0]).toBeGreaterThan(0);
});

test("pylance's index is extended with its own stop words, and pylance merges the segments", async () => {
  const params = { custom_stop_words: ['univers', 'w1'], with_position: true, max_token_length: 12 };
  const { path, writer } = await fragmented([documents(6000)]);
  await checked(path, "ds.create_scalar_index('text', 'INVERTED', **params)", { params });
  await writer.write(documents(8400, 2).slice(6000));
  expect(await indicesAt(path)).toMatchObject([{ segments: 2, rowsUnindexed: 0 }]);
  const before = await checked(path, COMPARE, { params, queries: QUERIES });
  await checked(path, 'ds.optimize.optimize_indices(num_indices_to_merge=2)');
  expect(await indicesAt(path)).toMatchObject([{ segments: 1, isMaintained: true }]);
  expect(await checked(path, COMPARE, { params, queries: QUERIES })).toEqual(before);
});

test('LanceDB searches an index that was declared on no rows, also while it has no token', async () => {
  const path = freshPath();
  const writer = await openWriter(path, {
    schema: t.schema({ id: t.int32(), text: t.nullable(t.string()) }),
  });
  await writer.createIndex('text', { kind: 'fullText' });
  const search = () =>
    lancedb(
      `const query = (await open(path)).search('universities', 'fts').limit(5000);
return [await query.explainPlan(), (await query.toArray()).map((row) => row.id).sort((a, b) => a - b)]`,
      { path },
    );
  expect((await search())[1]).toEqual([]);
  await writer.write(range(2100, (id) => ({ id: -1 - id, text: id % 2 ? 'the' : null })));
  expect((await search())[1]).toEqual([]);
  const rows = documents(2500);
  await writer.write(rows);
  const [plan, found] = await search();
  expect(plan).toContain('MatchQuery');
  expect(plan).not.toContain('FlatMatchQuery');
  expect(found).toEqual(rows.filter(({ text }) => /universit/i.test(text ?? '')).map(({ id }) => id));
});
