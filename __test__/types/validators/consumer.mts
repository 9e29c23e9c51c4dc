// The types of rows follow a schema of zod or TypeBox. This file is compiled, never run.
import { Type as Type0 } from '@sinclair/typebox';
import { type InputOf, type RowOf, eq, openDataset, openWriter, t, write } from 'lancewright';
import { type Static, Type } from 'typebox';
import * as z from 'zod';

const Chunk = z.object({ id: z.int(), note: z.string().optional(), vec: z.array(z.number()).nullable() });
const schema = t.fromJsonSchema(Chunk, { types: { vec: t.vector(2) } });
const writer = await openWriter('chunks.lance', { schema });
await writer.write([Chunk.parse({}), { id: 1, vec: new Float32Array(2) }]);
// @ts-expect-error -- a string is no id
await writer.write([{ id: '1', vec: null }]);
// @ts-expect-error -- there is no such column
await writer.delete(eq('idd', 1));
// @ts-expect-error -- a document from zod carries the type too
await write('chunks.lance', [{ vec: null }], { schema: t.fromJsonSchema(z.toJSONSchema(Chunk)) });

const [row] = await (await openDataset<RowOf<typeof schema>>('chunks.lance')).scan().toArray();
row.vec satisfies Float32Array | null;
// @ts-expect-error -- it may be null
row.vec satisfies Float32Array;
// @ts-expect-error -- it reads as a bigint
row.id satisfies number;

const Box = Type.Object({
  id: Type.Integer(),
  kind: Type.Union([Type.Literal('a'), Type.Null()]),
  tags: Type.Optional(Type.Array(Type.Object({ name: Type.String() }))),
  pair: Type.Optional(Type.Tuple([Type.String(), Type.Number()])),
  counts: Type.Optional(Type.Record(Type.String(), Type.Number())),
});
const boxed = t.fromJsonSchema(Box);
declare const box: Static<typeof Box>;
box satisfies InputOf<typeof boxed>;
// @ts-expect-error -- there is no such kind
await write('boxes.lance', [{ id: 1, kind: 'b' }], { schema: boxed });
// @ts-expect-error -- id is required
await write('boxes.lance', [{ kind: 'a' }], { schema: boxed });
// @ts-expect-error -- a name is a string
await write('boxes.lance', [{ id: 1, kind: null, tags: [{ name: 1 }] }], { schema: boxed });

const older = t.fromJsonSchema(Type0.Object({ at: Type0.Date() }));
await write('boxes.lance', [{ at: new Date() }], { schema: older, key: 'at' });
// @ts-expect-error -- a number is no Date
await write('boxes.lance', [{ at: 1 }], { schema: older });

const literal = t.fromJsonSchema({ type: 'object', properties: { id: { type: ['integer', 'null'] } } });
await write('boxes.lance', [{ id: null }, {}], { schema: literal });
// @ts-expect-error -- a string is no integer
await write('boxes.lance', [{ id: '1' }], { schema: literal });

declare const document: Record<string, unknown>;
await write('any.lance', [{ anything: 1 }], { schema: t.fromJsonSchema(document), key: 'anything' });
await write('any.lance', [{ anything: 1 }], { schema: t.fromJsonSchema(JSON.parse('{}')), key: 'anything' });
