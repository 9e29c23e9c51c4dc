// Wraps arrays that the addon exported in apache-arrow's classes, without copying them again.
import type * as Arrow from 'apache-arrow';
import type { ExportedArray } from '../binding/addon.js';
import { EXTENSION_METADATA, EXTENSION_NAME, TIME_UNITS } from '../schema/from-arrow.js';
import { widthOf } from '../schema/logical-type.js';
import { type DataType, type Field, type Schema, childrenOf, isInteger } from '../schema/types.js';

const EXTENSIONS: Readonly<Partial<Record<DataType['kind'], string>>> = {
  json: 'arrow.json',
  bfloat16: 'lance.bfloat16',
};

let loaded: typeof Arrow | undefined;

/** Loads apache-arrow on first use, because it takes longer to load than all the rest of this package. */
function arrow(): typeof Arrow {
  return (loaded ??= require('apache-arrow') as typeof Arrow);
}

export function toArrowSchema({ fields, metadata = {} }: Schema): Arrow.Schema {
  return new (arrow().Schema)(fields.map(toArrowField), new Map(Object.entries(metadata)));
}

export function toRecordBatch(array: ExportedArray, schema: Arrow.Schema): Arrow.RecordBatch {
  const { RecordBatch, Schema, Struct } = arrow();
  // The constructor would copy the schema, in a time that grows with the square of its width.
  const batch = new RecordBatch(new Schema([]), undefined);
  return Object.assign(batch, { schema, data: toData(array, new Struct(schema.fields)) });
}

export function toTable(batches: Arrow.RecordBatch[], schema: Arrow.Schema): Arrow.Table {
  return new (arrow().Table)(schema, batches);
}

function toArrowField({ name, type, metadata = {} }: Field): Arrow.Field {
  const entries = new Map(Object.entries(metadata));
  const extension = EXTENSIONS[type.kind];
  if (extension) entries.set(EXTENSION_NAME, extension).set(EXTENSION_METADATA, '');
  return new (arrow().Field)(name, toArrowType(type), type.nullable === true, entries);
}

function toArrowType(type: DataType): Arrow.DataType {
  const a = arrow();
  const children = childrenOf(type).map(toArrowField);
  const unit = 'unit' in type ? TIME_UNITS.indexOf(type.unit) : 0;
  if (isInteger(type))
    return new a[type.kind.replace(/^./, (first) => first.toUpperCase()) as Capitalize<typeof type.kind>]();
  switch (type.kind) {
    case 'null':
      return new a.Null();
    case 'bool':
      return new a.Bool();
    case 'float16':
      return new a.Float16();
    case 'float32':
      return new a.Float32();
    case 'float64':
      return new a.Float64();
    case 'decimal':
      return new a.Decimal(type.scale, type.precision, widthOf(type) * 8);
    case 'string':
    case 'json':
      return new a.Utf8();
    case 'binary':
    case 'blob':
      return new a.Binary();
    case 'fixedBinary':
    case 'bfloat16':
      return new a.FixedSizeBinary(widthOf(type));
    case 'timestamp':
      return new a.Timestamp(unit, type.zone);
    case 'date':
      return type.large ? new a.DateMillisecond() : new a.DateDay();
    case 'time':
      return new a.Time(unit, widthOf(type) === 4 ? 32 : 64);
    case 'duration':
      return new a.Duration(unit);
    case 'vector':
      // Lance does not record whether items can be null, and other writers allow it.
      return new a.FixedSizeList(type.size, children[0]!.clone({ nullable: true }));
    case 'list':
      return new a.List(children[0]!);
    case 'struct':
      return new a.Struct(children);
    case 'map':
      return new a.Map_(new a.Field('entries', new a.Struct(children), false) as Arrow.Map_['children'][0]);
  }
}

function toData<Type extends Arrow.DataType>(array: ExportedArray, type: Type): Arrow.Data<Type> {
  const { length, nullCount, validity, offsets, values } = array;
  const buffers = [
    offsets && new Int32Array(offsets),
    values && new (type.ArrayType as new (buffer: ArrayBuffer) => unknown)(values),
    validity ? new Uint8Array(validity) : new Uint8Array(0),
  ];
  const children = array.children.map((child, index) =>
    toData(child, type.children[index]!.type as Arrow.DataType),
  );
  return new (arrow().Data)(type, 0, length, nullCount, buffers as never, children);
}
