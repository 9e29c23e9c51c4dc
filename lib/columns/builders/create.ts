import type { DataType } from '../../schema/types.js';
import { BlobBuilder } from './blob.js';
import { type Builder, type BuilderContext, type Layout, NullBuilder } from './builder.js';
import {
  BoolBuilder,
  CountBuilder,
  DateBuilder,
  DecimalBuilder,
  FixedBinaryBuilder,
  FloatBuilder,
  Integer64Builder,
  IntegerBuilder,
  TimestampBuilder,
} from './fixed.js';
import { JsonbBuilder } from './jsonb.js';
import { ListBuilder, MapBuilder, VectorBuilder } from './lists.js';
import { sparseBuilderOf } from './sparse.js';
import { StructBuilder } from './struct.js';
import { BinaryBuilder, JsonBuilder, TextBuilder } from './variable.js';

/** The builder for a field that lies `depth` levels inside a row. */
export function createBuilder(
  type: DataType,
  context: BuilderContext,
  depth: number,
  layout?: Layout,
): Builder {
  const builder = denseBuilder(type, context, depth, layout);
  return layout?.isSparse && builder.allowsNull ? sparseBuilderOf(builder, context) : builder;
}

function denseBuilder(type: DataType, context: BuilderContext, depth: number, layout?: Layout): Builder {
  switch (type.kind) {
    case 'null':
      return new NullBuilder(type, context);
    case 'bool':
      return new BoolBuilder(type, context);
    case 'int8':
    case 'int16':
    case 'int32':
    case 'uint8':
    case 'uint16':
    case 'uint32':
      return new IntegerBuilder(type, context);
    case 'int64':
    case 'uint64':
      return new Integer64Builder(type, context);
    case 'bfloat16':
    case 'float16':
    case 'float32':
    case 'float64':
      return new FloatBuilder(type, context);
    case 'decimal':
      return new DecimalBuilder(type, context);
    case 'timestamp':
      return new TimestampBuilder(type, context);
    case 'date':
      return new DateBuilder(type, context);
    case 'time':
    case 'duration':
      return new CountBuilder(type, context);
    case 'fixedBinary':
      return new FixedBinaryBuilder(type, context);
    case 'binary':
      return new BinaryBuilder(type, context);
    case 'string':
      return new TextBuilder(type, context);
    case 'json':
      return context.json === 'jsonb' ? new JsonbBuilder(type, context) : new JsonBuilder(type, context);
    case 'vector':
      return new VectorBuilder(type, context, depth);
    case 'list':
      return new ListBuilder(type, context, depth);
    case 'map':
      return new MapBuilder(type, context, depth);
    case 'struct':
      return new StructBuilder(type, context, depth, layout);
    case 'blob':
      return new BlobBuilder(type, context);
  }
}
