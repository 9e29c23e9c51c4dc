import { Type as Type0 } from '@sinclair/typebox';
import { t } from 'lancewright';
import * as z from 'zod';
import * as mini from 'zod/mini';
import { range, readRows, written } from '../support/datasets';
import { runNode } from '../support/node';
import { pylanceTypes, withPylance } from '../support/pylance';

const { nullable } = t;
const rowWith = (value, rest = {}) => ({
  type: 'object',
  properties: { value },
  required: ['value'],
  ...rest,
});
const typeIn = (source, options?) => t.fromJsonSchema(source, options).fields[0].type;
const Address = z.object({ city: z.string() }).meta({ id: 'Address' });
const address = t.struct({ city: t.string() });

describe('zod', () => {
  const CASES = [
    ['boolean', z.boolean(), t.bool()],
    ['float32, whose values zod does not round', z.float32(), t.float64()],
    ['int', z.int(), t.int64()],
    ['int32', z.int32(), t.int32()],
    ['uint32', z.uint32(), t.uint32()],
    ['small int', z.int().positive().max(5), t.int32()],
    [
      'int just past int32',
      z
        .int()
        .min(-1)
        .max(2 ** 31),
      t.int64(),
    ],
    ['uuid', z.uuid(), t.string()],
    ['date-time', z.iso.datetime({ offset: true }), t.timestamp('us')],
    ['date-time that may lack an offset', z.iso.datetime({ local: true }), t.string()],
    ['date', z.iso.date(), t.date()],
    ['date or any text', z.union([z.iso.date(), z.string()]), t.string()],
    ['nullable', z.string().nullable(), nullable(t.string())],
    ['nullish', z.int32().nullish(), nullable(t.int32())],
    ['enum', z.enum(['a', 'b']), t.string()],
    ['literals', z.literal([1, 2, null]), nullable(t.int32())],
    ['int or float', z.union([z.int(), z.literal(0.5)]), t.float64()],
    ['array', z.array(z.string().nullable()), t.list(nullable(t.string()))],
    ['fixed array', z.array(z.number()).length(3), t.vector(3, t.float64())],
    ['fixed array with nulls', z.array(z.number().nullable()).length(3), t.list(nullable(t.float64()))],
    ['fixed array of text', z.array(z.string()).length(3), t.list(t.string())],
    ['tuple', z.tuple([z.number(), z.number()]), t.vector(2, t.float64())],
    ['tuple with a rest', z.tuple([z.number()], z.string()), t.list(t.json())],
    ['record', z.record(z.string(), z.int32()), t.map(t.string(), t.int32())],
    ['record of anything', z.record(z.string(), z.unknown()), t.json()],
    [
      'reference',
      z.object({ a: Address, b: Address.nullable() }),
      t.struct({ a: address, b: nullable(address) }),
    ],
    [
      'intersection',
      Address.and(z.object({ n: z.number() })),
      t.struct({ city: t.string(), n: t.float64() }),
    ],
    ['loose object', z.looseObject({ a: z.string() }), t.json()],
    ['empty object', z.object({}), t.json()],
    ['mixed union', z.union([z.string(), z.number()]), t.json()],
    ['union of objects', z.union([Address, z.object({ n: z.number() })]), t.json()],
    ['any', z.any(), nullable(t.json())],
    ['json, which is recursive', z.json(), nullable(t.json())],
  ] as const;

  test.each(CASES)('%s has its column type in every dialect', (_, value, expected) => {
    const row = z.object({ value });
    const documents = ['draft-2020-12', 'draft-7', 'openapi-3.0'].map((target) =>
      z.toJSONSchema(row, { target }),
    );
    for (const source of [row, ...documents]) expect(typeIn(source)).toEqual(expected);
  });

  test.each([
    [z.date(), t.timestamp()],
    [z.coerce.date().describe('when').optional(), nullable(t.timestamp())],
    [z.array(z.date().nullable()), t.list(nullable(t.timestamp()))],
    [z.bigint(), t.int64()],
    [z.uint64().nullable(), nullable(t.uint64())],
  ])('Dates and bigints have columns, though JSON Schema lacks them (%#)', (value, expected) => {
    expect(typeIn(z.object({ value }))).toEqual(expected);
  });

  test('a document is read as it was made', () => {
    const row = z.object({ value: z.string().default('') });
    expect(typeIn(row)).toEqual(t.string());
    expect(typeIn(z.toJSONSchema(row, { io: 'input' }))).toEqual(nullable(t.string()));
  });

  test('validated rows are stored whole, and pylance reads them', async () => {
    const Row = z.object({
      id: z.int(),
      at: z.iso.datetime({ offset: true }),
      home: Address.optional(),
      counts: z.record(z.string(), z.int32()),
      pair: z.tuple([z.string(), z.number()]),
      point: z.tuple([z.number(), z.number()]),
      vec: z.array(z.number()).nullable(),
    });
    const row = { id: 2 ** 53 - 1, counts: { a: 1 }, pair: ['x', 1.5], point: [0.1, 0.2], vec: [1, 2] };
    const rows = [Row.parse({ ...row, at: '1970-01-01T01:00:00.000007+01:00' })];
    const path = await written(rows, { schema: t.fromJsonSchema(Row, { types: { vec: t.vector(2) } }) });

    expect(await readRows(path, { int64: 'number', columns: ['id', 'at', 'home', 'pair'] })).toEqual([
      { id: row.id, at: 7n, home: null, pair: row.pair },
    ]);
    expect(await pylanceTypes(path)).toMatchObject({
      id: 'int64',
      at: 'timestamp[us, tz=UTC]',
      home: 'struct<city: string not null>',
      counts: 'map<string, int32>',
    });
    const code =
      "row = ds.to_table().to_pylist()[0]; return [row['id'], row['at'].microsecond, row['counts'], row['point'], row['vec']]";
    expect(await withPylance(path, `ds.validate(); ${code}`)).toEqual([
      row.id,
      7,
      [['a', 1]],
      row.point,
      row.vec,
    ]);
  });
});

describe('TypeBox', () => {
  /** It runs in another process too, so it may use nothing but its argument. */
  const rowOf = (Type) =>
    Type.Object({
      id: Type.Integer({ minimum: 0, exclusiveMaximum: 2 ** 31 }),
      big: Type.BigInt(),
      at: Type.Optional(Type.String({ format: 'date-time' })),
      kind: Type.Union([Type.Literal('a'), Type.Literal('b'), Type.Null()]),
      level: Type.Enum({ low: 1, high: 2 }),
      counts: Type.Record(Type.String(), Type.Integer()),
      point: Type.Tuple([Type.Number(), Type.Number()]),
      both: Type.Intersect([Type.Object({ a: Type.String() }), Type.Object({ b: Type.Boolean() })]),
    });
  const expected = t.schema({
    id: t.int32(),
    big: t.int64(),
    at: nullable(t.timestamp('us')),
    kind: nullable(t.string()),
    level: t.int32(),
    counts: t.map(t.string(), t.int64()),
    point: t.vector(2, t.float64()),
    both: t.struct({ a: t.string(), b: t.bool() }),
  });

  test('types of version 0 have their column types', () => {
    expect(t.fromJsonSchema(rowOf(Type0))).toEqual(expected);
    expect(t.fromJsonSchema(Type0.Object({ at: Type0.Date(), bytes: Type0.Uint8Array() }))).toEqual(
      t.schema({ at: t.timestamp(), bytes: t.binary() }),
    );
  });

  // Version 1 is an ES module, which Jest cannot load.
  test('types of version 1 have their column types', async () => {
    const program = `import { t } from 'lancewright'; import { Type } from 'typebox';
      console.log(JSON.stringify(t.fromJsonSchema((${rowOf})(Type))));`;
    const { stdout } = await runNode(['--input-type=module', '--eval', program]);
    expect(JSON.parse(stdout)).toEqual(expected);
  });

  test("a reference by id finds its own module's type", () => {
    const moduleOf = (Item) => Type0.Module({ Item, List: Type0.Array(Type0.Ref('Item')) }).Import('List');
    expect(
      t.fromJsonSchema(Type0.Object({ a: moduleOf(Type0.String()), b: moduleOf(Type0.Number()) })),
    ).toEqual(t.schema({ a: t.list(t.string()), b: t.list(t.float64()) }));
  });
});

test.each([
  [
    'an escaped pointer',
    rowWith({ $ref: '#/$defs/a~1b%20c' }, { $defs: { 'a/b c': { type: 'string' } } }),
    t.string(),
  ],
  ['an anchor', rowWith({ $ref: '#n' }, { $defs: { x: { $anchor: 'n', type: 'number' } } }), t.float64()],
  [
    'a pointer inside an embedded resource',
    rowWith(
      { $id: 'inner', $ref: '#/$defs/x', $defs: { x: { type: 'number' } } },
      { $defs: { x: { type: 'string' } } },
    ),
    t.float64(),
  ],
  [
    'a root that is a reference',
    { $ref: '#/definitions/row', definitions: { row: rowWith({ type: 'null' }) } },
    t.null(),
  ],
  ["OpenAPI's integer format", rowWith({ type: 'integer', format: 'int32' }), t.int32()],
  ['an unsigned 64-bit range', rowWith({ type: 'integer', minimum: 0, maximum: 2 ** 64 }), t.uint64()],
  ['a null that the enum rules out', rowWith({ type: ['string', 'null'], enum: ['a'] }), t.string()],
  ['an array of anything', rowWith({ type: 'array' }), t.list(nullable(t.json()))],
])('%s is understood', (_, document, expected) => {
  expect(typeIn(document)).toEqual(expected);
});

test('a key that an open object does not name is refused, and not dropped', async () => {
  const schema = t.fromJsonSchema(Type0.Object({ home: Type0.Object({ city: Type0.String() }) }));
  await expect(written([{ home: { city: 'Oslo', zip: 1 } }], { schema })).toFailWith('INVALID_VALUE', 'zip');
});

describe('what cannot be a column', () => {
  const Tree = z.object({
    get children() {
      return z.array(Tree);
    },
  });
  const doubling = (wrap) => ({
    $defs: [...range(40, (level) => wrap({ $ref: `#/$defs/${level + 1}` })), { type: 'string' }],
  });
  const start = { $ref: '#/$defs/0' };
  const nested = range(100_000, () => 0).reduce((items) => ({ type: 'array', items }), {});

  test.each([
    ['a recursive zod type', z.object({ value: Tree }), 'LIMIT_EXCEEDED', 'value.children.item is recursive'],
    [
      'a recursive TypeBox type',
      Type0.Object({ value: Type0.Recursive((self) => Type0.Object({ next: Type0.Optional(self) })) }),
      'LIMIT_EXCEEDED',
      'value.next is recursive',
    ],
    ['deep nesting', rowWith(nested), 'LIMIT_EXCEEDED', '60 levels'],
    [
      'exponentially many fields',
      rowWith(
        start,
        doubling((next) => ({ type: 'object', properties: { a: next, b: next } })),
      ),
      'LIMIT_EXCEEDED',
      'more than 10000 columns',
    ],
    [
      'another document',
      rowWith({ $ref: 'address.json' }),
      'INVALID_ARGUMENT',
      'value refers to "address.json"',
    ],
    ['a huge integer', rowWith({ type: 'integer', maximum: 1e30 }), 'INVALID_ARGUMENT', 'more than 64 bits'],
    [
      'a Date or a string',
      z.object({ value: z.date().or(z.string()) }),
      'INVALID_ARGUMENT',
      '"Date" or "string"',
    ],
    ['an unknown type', rowWith({ type: 'text' }), 'INVALID_ARGUMENT', 'value has the type "text"'],
  ])('%s is refused, unless the column is given a type', async (_, source, code, message) => {
    await expect(() => t.fromJsonSchema(source)).toFailWith(code, message);
    expect(typeIn(source, { types: { value: t.json() } }).kind).toBe('json');
  });

  test.each([
    ['a loop of references', rowWith(start, { $defs: [start] }), 'LIMIT_EXCEEDED', 'refers to itself'],
    [
      'exponentially many forms',
      rowWith(
        start,
        doubling((next) => ({ anyOf: [next, next] })),
      ),
      'LIMIT_EXCEEDED',
      'too large',
    ],
    ['a row that is no object', z.array(Address), 'INVALID_ARGUMENT', 'must describe one object'],
    ['a malformed keyword', rowWith({ anyOf: {} }), 'INVALID_ARGUMENT', '"anyOf", which must be an array'],
    [
      'a property that is no schema',
      rowWith('string'),
      'INVALID_ARGUMENT',
      'value has "string" where a schema',
    ],
    ['a name that Lance forbids', z.object({ 'a.b': z.string() }), 'INVALID_ARGUMENT', 'must be renamed'],
    ['text', '{}', 'INVALID_ARGUMENT', 'Parse it first'],
    ['a schema that gives no document', mini.object({}), 'INVALID_ARGUMENT', 'with its library first'],
  ])('%s is refused', async (_, source, code, message) => {
    await expect(() => t.fromJsonSchema(source)).toFailWith(code, message);
  });
});

test('a given type stays nullable where the JSON Schema is, and must name a property', async () => {
  const types = { value: t.vector(2) };
  expect(typeIn(z.object({ value: z.array(z.number()) }), { types })).toEqual(t.vector(2));
  expect(typeIn(z.object({ value: z.array(z.number()).optional() }), { types })).toEqual(
    nullable(t.vector(2)),
  );
  await expect(() => t.fromJsonSchema(z.object({ values: z.any() }), { types })).toFailWith(
    'INVALID_ARGUMENT',
    'Did you mean "values"?',
  );
});
