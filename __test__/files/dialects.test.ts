// Saves random tables in random dialects. The import must give the table, or advice that leads to it.
import fc from 'fast-check';
import { LanceError, from } from 'lancewright';
import { range } from '../support/datasets';
import { adviceOf, imported } from '../support/files';
import { type Random, randomFrom, search } from '../support/samples';

const NAMES = ['id', 'name', 'amount', 'when', 'remark', 'count', 'place'];
const WORDS = ['oak', 'Elm tree', 'ash', 'Birch', 'yew wood', 'Larch', 'pine'];

/** Text that some dialect must quote or escape, or that looks like another dialect's quoting or escaping. */
const AWKWARD = [
  '"Far away',
  'single 7"',
  '"Red" Sunday',
  'a "small" one',
  'up\ndown',
  'up\r\ndown',
  'a\tb',
  'a, b',
  'a;b',
  'a|b',
  '"Heroes"',
  'C:\\temp',
  'C:\\a, D:\\b',
  'C:\\Users\\',
  '#1 fan',
  "'tis",
  'café',
];

type Value = string | number | bigint | Date | null;

/** A table whose first column is never null, so that no row is empty. */
function randomTable(random: Random) {
  const makers: Record<string, () => Value> = {
    text: () => random.pick(WORDS),
    integer: () => BigInt(random.below(random.pick([900, 900_000])) - 100),
    float: () => (random.below(4_000_000) * 2 + 1) / random.pick([2, 4, 8, 8000]),
    date: () => new Date(Date.UTC(2020 + random.below(7), random.below(12), 1 + random.below(28))),
  };
  const kinds = range(2 + random.below(4), () => random.pick(['text', ...Object.keys(makers)]));
  // The largest tables span several chunks, so that a value can lie beyond every sample.
  const count = random.below(60) === 0 ? 70_000 : random.pick([3, 4, 8, 30, 260]);
  const rows = range(count, () => kinds.map((kind) => makers[kind]()));
  const anyRow = () => random.pick([0, 1, count - 1, random.below(count), random.below(count)]);
  for (let left = random.below(4); left > 0; left--) {
    const column = random.below(kinds.length);
    if (kinds[column] === 'text') rows[anyRow()][column] = random.pick(AWKWARD);
  }
  if (random.below(3) === 0) rows[anyRow()][1 + random.below(kinds.length - 1)] = null;
  return { kinds, rows };
}

/** A way to save a table, as the options that describe it. */
function randomDialect(random: Random, kinds: string[]) {
  const style = random.pick(['minimal', 'minimal', 'all', 'spark', 'postgres', 'mysql', 'bare']);
  const isDump = style === 'postgres' || style === 'mysql';
  const delimiter = isDump ? '\t' : random.pick([',', ',', ';', '\t', '|']);
  // Nothing tells a first row of words from a header, so a table of text alone has one.
  const header = kinds.every((kind) => kind === 'text') || random.below(4) > 0;
  const hasTypes = kinds.some((kind) => kind !== 'text');
  return {
    style,
    end: isDump ? '\n' : random.pick(['\n', '\r\n']),
    title: header && hasTypes ? random.pick([[], [], [], ['Stock report', ''], ['# made by a job']]) : [],
    groups: !isDump && random.below(3) === 0,
    options: {
      delimiter,
      header,
      quote: isDump || style === 'bare' ? '' : '"',
      escape: isDump ? 'text' : style === 'spark' ? 'backslash' : 'double',
      decimalMark: delimiter === ',' || isDump ? '.' : random.pick(['.', ',']),
      dateFormat: random.pick(['YYYY-MM-DD', 'YYYY-MM-DD', 'DD/MM/YYYY', 'MM/DD/YYYY']),
      encoding: random.pick(['utf-8', 'utf-8', 'utf-16le', 'windows-1252']),
    },
  };
}

type Dialect = ReturnType<typeof randomDialect>;

function spelt(value: Exclude<Value, null>, { groups, style, options }: Dialect): string {
  if (typeof value === 'string') return value;
  if (value instanceof Date) {
    const [year, month, day] = value.toISOString().slice(0, 10).split('-');
    return options.dateFormat.replace('YYYY', year).replace('MM', month).replace('DD', day);
  }
  const [whole, ...fraction] = String(value).split('.');
  const mark = options.decimalMark === '.' ? ',' : '.';
  const isGrouped = groups && !(style === 'bare' && mark === options.delimiter);
  return [isGrouped ? whole.replaceAll(/\B(?=(\d{3})+$)/g, mark) : whole, ...fraction].join(
    options.decimalMark,
  );
}

/** The cell for a value, or undefined if the dialect cannot hold it. */
function cellOf(value: Value, dialect: Dialect): string | undefined {
  const { style, options } = dialect;
  if (value === null) return options.escape === 'text' ? '\\N' : '';
  const text = spelt(value, dialect);
  const splits = text.includes(options.delimiter) || /[\r\n]/.test(text);
  if (style === 'postgres') return text.replaceAll(/[\\\t\n\r]/g, (c) => JSON.stringify(c).slice(1, -1));
  if (style === 'mysql') return text.replaceAll(/[\\\t\n]/g, '\\$&');
  if (style === 'bare') return splits ? undefined : text;
  if (style !== 'all' && !splits && !text.includes('"')) return text;
  return `"${style === 'spark' ? text.replaceAll(/["\\]/g, '\\$&') : text.replaceAll('"', '""')}"`;
}

function saved(rows: Value[][], dialect: Dialect): Buffer {
  const { title, end, options } = dialect;
  const all = options.header ? [NAMES.slice(0, rows[0].length), ...rows] : rows;
  const lines = all.map((row) => row.map((value) => cellOf(value, dialect)).join(options.delimiter));
  const text = [...title, ...lines, ''].join(end);
  if (options.encoding === 'utf-16le') return Buffer.from(`\ufeff${text}`, 'utf16le');
  return Buffer.from(text, options.encoding === 'utf-8' ? 'utf8' : 'latin1');
}

/** Imports `bytes`, and answers each error with the one of its ways out that is true of the file. */
async function importedOnAdvice(bytes: Buffer, truth: object, given = {}): Promise<[object[], object]> {
  try {
    return [await imported(from.file(bytes, given)), given];
  } catch (error) {
    if (!(error instanceof LanceError)) throw error;
    const isTrue = (way) =>
      Object.entries(way).every(([name, value]) => !(name in given) && truth[name] === value);
    const way = adviceOf(error).find(isTrue);
    if (!way)
      throw new Error(`With ${JSON.stringify(given)}, no advice fits: ${error.message}`, { cause: error });
    return importedOnAdvice(bytes, truth, { ...given, ...way });
  }
}

test('a table in any dialect is read right, at once or on the advice of the errors', async () => {
  const advised = new Set();
  let [files, unaided] = [0, 0];
  const property = fc.asyncProperty(fc.nat(), async (seed) => {
    const random = randomFrom(seed);
    const { kinds, rows: drawn } = randomTable(random);
    const dialect = randomDialect(random, kinds);
    const rows = drawn.map((row) =>
      row.map((value) => (cellOf(value, dialect) === undefined ? 'fir' : value)),
    );
    const bytes = saved(rows, dialect);
    const shown = `${JSON.stringify(dialect)}\n${bytes.toString('latin1', 0, 400).replaceAll('\0', '')}`;

    const truth = { ...dialect.options, skipRows: dialect.title.length };
    const [read, given] = await importedOnAdvice(bytes, truth).catch((error) => {
      throw new Error(`${error.message}\n${shown}`, { cause: error });
    });
    const names = kinds.map((_, column) => (dialect.options.header ? NAMES[column] : `column${column + 1}`));
    const expected = rows.map((row) =>
      Object.fromEntries(row.map((value, column) => [names[column], value])),
    );
    const spell = (row) =>
      row &&
      Object.entries(row)
        .map(([name, value]) => `${name}: ${typeof value} ${value}`)
        .join();
    const wrong = expected.findIndex((row, index) => spell(row) !== spell(read[index]));
    expect({ shown, given, count: read.length, row: read[wrong] }).toEqual({
      shown,
      given,
      count: rows.length,
      row: expected[wrong],
    });

    for (const name of Object.keys(given)) advised.add(name);
    files++;
    if (Object.keys(given).length === 0) unaided++;
  });
  await fc.assert(property, search(300));
  // Asking about every file would pass too.
  expect(unaided / files).toBeGreaterThan(0.7);
  expect([...advised]).toEqual(expect.arrayContaining(['dateFormat', 'decimalMark', 'encoding', 'escape']));
});
