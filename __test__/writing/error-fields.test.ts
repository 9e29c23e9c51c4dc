import { LanceError, from, memoryStore, t, write } from 'lancewright';
import { inVocabulary } from '../../dist/errors.js';
import { InvalidColumnName } from '../../dist/schema/check.js';

const errorOf = (call): Promise<LanceError> =>
  (async () => call())().then(
    () => Promise.reject(new Error('The call did not fail.')),
    (error) => error,
  );

const writeMissingId = () => write(memoryStore(), [{ id: null }], { schema: t.schema({ id: t.int32() }) });

/** A front end that has only these options, and spells them as flags. */
const flags =
  (...names) =>
  ({ option }) =>
    names.includes(option) ? `--${option}` : undefined;

test('a message is its problem and then its remedy, and JSON keeps the fields', async () => {
  const store = memoryStore();
  await write(store, [{ name: 'a' }]);
  const error = await errorOf(() => write(store, [{ nmae: 'b' }]));
  const fields = {
    problem: 'Row 0, nmae: the schema has no such column. Did you mean "name"?',
    remedy: "Set newColumns to 'add' or 'ignore', or skip such rows with onBadRow.",
    option: 'newColumns',
  };
  expect(error).toMatchObject({ ...fields, message: `${fields.problem} ${fields.remedy}` });
  expect(JSON.parse(JSON.stringify(error))).toMatchObject(fields);
});

test('an error without advice has neither remedy nor option', () => {
  const error = new LanceError('STORAGE', 'The disk is full.');
  expect([error.problem, 'remedy' in error, 'option' in error]).toEqual([error.message, false, false]);
});

test.each([
  ['trim', 'must be true or false', () => from.csv('a.csv', { trim: 1 } as never)],
  ['delimeter', 'unknown option', () => from.csv('a.csv', { delimeter: ';' } as never)],
  ['dateFormat', 'must be a pattern', () => from.csv('a.csv', { dateFormat: 'soon' })],
  ['count', 'must be a whole number', () => from.csv('a.csv').split({} as never)],
  ['mode', 'must be', () => write(memoryStore(), [], { mode: 'add' } as never)],
])('a wrong or unknown %s is named in option', async (option, message, call) => {
  await expect(call).toFailWith('INVALID_ARGUMENT', message, { option });
});

test("a front end respells an option, and leaves out the caller's name", async () => {
  const error = await errorOf(() => from.csv('a.csv', { trim: 1 } as never));
  expect(error.message).toBe('from.csv: trim must be true or false, received 1.');
  expect(inVocabulary(error, flags('trim'))).toMatchObject({
    message: '--trim must be true or false, received 1.',
    option: 'trim',
  });
});

test('a front end leaves out each way out that it lacks, and the option of that', async () => {
  const error = await errorOf(writeMissingId);
  const adviceIn = (vocabulary) => {
    const { remedy, option, row, path } = inVocabulary(error, vocabulary);
    expect([row, path]).toEqual([0, ['id']]);
    return [remedy, option];
  };
  expect(adviceIn((term) => term)).toEqual([
    'Supply a value, or declare the type with t.nullable, or change the stored column with alterColumn, or skip such rows with onBadRow.',
    'onBadRow',
  ]);
  expect(adviceIn(flags('onBadRow'))).toEqual([
    'Supply a value, or skip such rows with --onBadRow.',
    'onBadRow',
  ]);
  expect(adviceIn(flags())).toEqual(['Supply a value.', undefined]);
});

test('a forbidden column name is a LanceError of a class of its own', async () => {
  const error = await errorOf(() => t.schema({ 'a.b': t.int32() }));
  expect(error).toBeInstanceOf(InvalidColumnName);
  expect(error).toMatchObject({ name: 'LanceError', code: 'INVALID_ARGUMENT', path: ['a.b'] });
});
