import fc from 'fast-check';
import { openDataset, t } from 'lancewright';
import { bindCondition } from '../../dist/cli/where/bind.js';
import { parseCondition } from '../../dist/cli/where/parse.js';
import { asJson, lancewright } from '../support/command';
import { filesIn, ids, range, written } from '../support/datasets';
import { pylanceRows } from '../support/pylance';
import { lake } from '../support/sql';

const BIG = 2n ** 53n;

/** Each column's name in a condition, its type, its stored values, and the literals that it is compared with. */
const COLUMNS = {
  n: [t.int32(), [-2, 0, 1, 2], ['-2', '+1', '1.5', '-1.5', '2.0', '.5', '1e0', '3000000000', "'1'"]],
  big: [t.int64(), [BIG, BIG + 1n, -BIG - 1n], [`${BIG}`, `${BIG + 1n}`, `${BIG}.5`, `-${BIG + 1n}`]],
  huge: [t.uint64(), [0n, 2n ** 64n - 1n], ['-1', '18446744073709551615', '18446744073709551614']],
  price: [
    t.decimal(22, 2),
    ['0.10', '-0.10', '12345678901234567890.12'],
    ['0.1', '0.105', '-0.095', '12345678901234567890.12', '12345678901234567890.11'],
  ],
  ratio: [t.float64(), [0.1, -0, NaN, Infinity, 2], ['0.1', '0', '2', '1e300', "'NaN'", "'Infinity'"]],
  score: [t.float32(), [0.1, 0.5, 3], ['0.1', '0.5', '3']],
  name: [t.string(), ['', "it's", 'a AND b', 'Z', '東京'], ["''", "'it''s'", "'a AND b'", "'z'", "'東京'"]],
  ok: [t.bool(), [true, false], ['TRUE', 'false']],
  bytes: [t.binary(), [Buffer.from([0, 255]), Buffer.from([])], ["X'00fF'", "x'00'"]],
  day: [t.date(), ['2030-01-31', '1969-12-31'], ["'2030-01-31'", "DATE '1970-01-01'"]],
  clock: [t.time('ns'), [0n, 49_500_500_000_000n], ["'13:45:00.5'", "TIME '00:00:00'", "'13:45:00'"]],
  seen: [
    t.timestamp('ns'),
    ['2030-01-31T00:00Z', '2030-01-31T12:00:00.000000001Z', '2030-01-31T12:00Z'],
    ["'2030-01-31'", "DATE '2030-01-31'", "'2030-01-31 12:00:00.000000001'", "'2030-01-31T13:00:00+01:00'"],
  ],
  wall: [
    t.timestamp('ms', null),
    ['2030-01-31T12:00', '2030-01-31T12:00:00.001'],
    ["'2030-01-31 12:00:00'", "TIMESTAMP '2030-01-31 12:00:00.001'", "TIMESTAMP '2030-01-31 12:00:00.0005'"],
  ],
  paris: [
    t.timestamp('us', 'Europe/Paris'),
    ['2030-01-31T12:00Z', '2030-01-31T11:00Z'],
    ["'2030-01-31 12:00:00+01:00'", "TIMESTAMPTZ '2030-01-31T12:00:00Z'"],
  ],
} as const;

const schema = t.schema({
  id: t.int32(),
  ...Object.fromEntries(Object.entries(COLUMNS).map(([name, [type]]) => [name, t.nullable(type)])),
  'Ship "To"': t.nullable(t.struct({ zip: t.nullable(t.string()), 'a.b': t.nullable(t.int8()) })),
  tags: t.nullable(t.list(t.string())),
  aB: t.nullable(t.int8()),
  Ab: t.nullable(t.int8()),
});
const predicateOf = (text) => bindCondition(parseCondition(text, '--where'), schema.fields);

test('a condition matches the rows that it matches in SQL', async () => {
  const stored = Object.entries(COLUMNS).map(([name, [, values]]) => [
    name,
    fc.constantFrom<unknown>(null, ...values),
  ]);
  const ship = fc.constantFrom(null, { zip: null, 'a.b': 1 }, { zip: '00501', 'a.b': 2 });
  const rows = fc
    .sample(fc.record({ ...Object.fromEntries(stored), 'Ship "To"': ship }), { seed: 1, numRuns: 60 })
    .map((row: object, id) => ({ id, ...row }));
  const { pathOf, values } = await lake({ t: { source: rows, options: { schema } } });
  const dataset = await openDataset(pathOf('t'));

  const operator = fc.constantFrom('=', '<>', '!=', '<', '<=', '>', '>=');
  const negation = fc.constantFrom('', 'NOT ');
  const joined = (...parts) =>
    fc
      .tuple(...parts.map((part) => (typeof part === 'string' ? fc.constant(part) : part)))
      .map((texts) => texts.join(' '));
  const testsOf = (names: string[], literals: readonly string[]) => {
    const [column, value] = [fc.constantFrom(...names), fc.constantFrom('NULL', ...literals, ...literals)];
    const list = fc.array(value, { minLength: 1, maxLength: 3 }).map((items) => `(${items.join(', ')})`);
    return fc.oneof(
      joined(column, operator, value),
      joined(value, operator, column),
      joined(column, negation, 'IN', list),
      joined(column, negation, 'BETWEEN', value, 'AND', value),
      joined(column, 'IS', negation, 'NULL'),
    );
  };
  const leaf = fc.oneof(
    ...Object.entries(COLUMNS).map(([name, [, , literals]]) =>
      testsOf([name, name.toUpperCase(), `"${name}"`], literals),
    ),
    testsOf(['"Ship ""To""".zip'], ["'00501'", "'501'"]),
    testsOf(['"Ship ""To"""."a.b"'], ['1', '1.5']),
    fc.constantFrom('ok', 'TRUE', 'FALSE', 'tags IS NULL', '"Ship ""To""" IS NULL'),
  );
  const { condition } = fc.letrec((tie) => ({
    condition: fc.oneof(
      { maxDepth: 3 },
      leaf,
      joined('NOT', tie('condition')),
      joined('(', tie('condition'), ')'),
      joined(tie('condition'), fc.constantFrom('AND', 'or'), tie('condition')),
    ),
  }));

  const differing = [];
  const counts = new Set();
  for (const text of [
    ...fc.sample(leaf, { seed: 2, numRuns: 400 }),
    ...fc.sample(condition, { seed: 3, numRuns: 200 }),
  ]) {
    const ours = (await dataset.scan({ where: predicateOf(text), columns: ['id'] }).toArray()).map(
      ({ id }) => id,
    );
    const theirs = await values(`SELECT id FROM t WHERE ${text} ORDER BY id`);
    if (String(ours) !== String(theirs)) differing.push({ text, ours, theirs });
    counts.add(ours.length);
  }
  expect(differing).toEqual([]);
  expect(counts.size).toBeGreaterThan(30);
});

test.each([
  ['', 1, /expected a condition, found the end/],
  ['n = 1 AND', 10, /expected a condition, found the end/],
  ['n = 1 n = 2', 7, /expected AND, OR or the end, found "n"/],
  ['n = 1; OR TRUE', 6, /found ";"/],
  ['n = 1 -- AND ok', 7, /found "--"/],
  ['n = 1 + 1', 7, /found "\+".*lancewright sql/],
  ['n = 1,5', 6, /found ","/],
  ['n = 1 OR 2', 11, /expected a comparison with a column/],
  ['1 = 1', 5, /expected a column/],
  ['n == 1', 3, /expected =, <>/],
  ['n = 0x10', 5, /"0x10" is not a number/],
  ['(n = 1', 7, /expected AND, OR or "\)"/],
  ['n IN ()', 7, /expected a value/],
  ['ok IS TRUE', 7, /expected NULL/],
  ['n', 1, /n is int32, which is compared with a number/],
  ["n = ''", 5, /compared with a number/],
  ['n < big', 5, /expected a value, found "big"/],
  ['name = "Ada"', 8, /single quotes/],
  ["name = '😀' OR name = 'it''s", 22, /quote is not closed/],
  ["name NOT LIKE 'a%'", 10, /found "LIKE".*lancewright sql/],
  ["lower(name) = 'a'", 1, /cannot call a function/],
  ['name > 501', 8, /compared with text in single quotes/],
  ['nmae IS NULL', 1, /no column nmae\. Did you mean "name"/],
  ['"NAME" IS NULL', 1, /no column NAME/],
  ['ab IS NULL', 1, /may be aB or Ab/],
  ['`Ship "To"`.city IS NULL', 13, /no column .*city/],
  ['name.first IS NULL', 6, /string, which has no fields/],
  ["tags = 'a'", 8, /only be tested with IS NULL/],
  ['ratio < 1e999', 9, /outside the range/],
  ['ratio = 1e-999', 9, /outside the range/],
  ["bytes = X'0'", 9, /pairs of hexadecimal/],
  ['day > 2030-01-31', 11, /found "-"/],
  ["day < '2030-02-30'", 7, /a day such as/],
  ["clock < '13:45+01:00'", 9, /a time of day/],
  ['seen > 2030', 8, /a time such as/],
  ["seen < TIMESTAMP '2030-01-31 12:00+01:00'", 8, /TIMESTAMPTZ/],
  ["wall < '2030-01-31 12:00Z'", 8, /has no zone/],
  ["paris < '2030-01-31'", 9, /with its offset/],
  ['('.repeat(5000), 102, /nests up to 100 deep/],
])('refusal %# gives the place and the cause', (text, column, cause) => {
  expect(() => predicateOf(text)).toThrow(
    expect.objectContaining({ code: 'INVALID_ARGUMENT', column, message: expect.stringMatching(cause) }),
  );
});

test('head and export show the rows that match, and count their limit among those', async () => {
  const path = await written(
    range(30, (id) => ({ id: BigInt(id), user: { country: id % 3 ? 'DE' : 'FR' } })),
  );
  const where = ['--where', "user.country = 'FR' AND id > 10", '--columns', 'id'];
  expect(await asJson('head', path, '-n', '2', ...where)).toEqual([{ id: 12 }, { id: 15 }]);
  expect((await lancewright('export', path, '-', '--limit', '3', ...where)).stdout).toBe('id\n12\n15\n18\n');
});

test('delete counts the rows with --dry-run, and otherwise deletes just those', async () => {
  const path = await written([BIG, BIG + 1n, BIG + 2n, null].map((id, row) => ({ id, row })));
  const where = ['--where', `NOT id <> ${BIG + 1n}`];
  expect((await lancewright('delete', path, ...where, '--dry-run')).stdout).toBe(
    '1 row of version 1 would be deleted.\n',
  );
  expect((await lancewright('delete', path, ...where, '--message', 'why')).stderr).toBe(
    'Deleted 1 row: version 2.\n',
  );
  expect((await pylanceRows(path)).map(({ row }) => row)).toEqual([0, 2, 3]);
  expect((await asJson('versions', path))[1]).toMatchObject({ operation: 'delete', message: 'why' });
  expect(await asJson('delete', path, '--where', 'TRUE', '--expected-version', '1')).toMatchObject({
    error: { code: 'CONFLICT' },
  });
  expect(await asJson('delete', path, '--where', 'TRUE')).toMatchObject({ rowsDeleted: 3, version: 3 });
});

test.each([
  [[], /required option '--where/],
  [['--where', ''], /--where, character 1: expected a condition/],
  [['--where', 'id = 1', '--where', 'id > 0'], /given twice/],
  [['--where', 'id > 0', 'AND', 'id < 2'], /too many arguments/],
  [['--where', 'di IS NULL'], /Did you mean "id"/],
])('delete %j is wrong usage, and deletes nothing', async (args, message) => {
  const path = await written(ids(3));
  const before = filesIn(path);
  expect(await lancewright('delete', path, ...args)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(message),
  });
  expect(filesIn(path)).toEqual(before);
});
