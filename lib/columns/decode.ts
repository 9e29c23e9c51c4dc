// Turns arrays that the addon exported into JavaScript values: the mirror of builders/.
import type { ExportedArray } from '../binding/addon.js';
import type { Path } from '../errors.js';
import { widthOf } from '../schema/logical-type.js';
import type { TypedArray } from '../schema/row-types.js';
import type { DataType, Field } from '../schema/types.js';
import type { BlobSource } from './blobs/inputs.js';
import { BlobDecoder } from './decoders/blob.js';
import { type DecodeOptions, type Decoder, PackedDecoder } from './decoders/decoder.js';
import {
  BoolDecoder,
  DateDecoder,
  DecimalDecoder,
  FixedBinaryDecoder,
  NullDecoder,
  NumberDecoder,
  RoundedDateDecoder,
  decodeNumbers,
} from './decoders/fixed.js';
import { ListDecoder, MapDecoder, VectorDecoder } from './decoders/lists.js';
import { type Row, StructDecoder } from './decoders/struct.js';
import { BinaryDecoder, JsonDecoder, TextDecoder } from './decoders/variable.js';
import { MS_PER_DAY, UNIT_DIGITS } from './values/time.js';

export type { DecodeOptions };

/** The options, and for a batch that has yet to be written its pending blobs. */
type Decoding = DecodeOptions & { readonly pendingBlobs?: readonly BlobSource[] };

/** Makes the decoder of a batch's rows. `array` may have more children than `fields`. */
export function rowDecoderOf(array: ExportedArray, fields: readonly Field[], options: Decoding): Decoder {
  return decoderOf(array, { kind: 'struct', fields }, options, []);
}

/** Decodes all rows of a batch into objects. */
export function decodeRows(array: ExportedArray, fields: readonly Field[], options: Decoding): Row[] {
  return rowDecoderOf(array, fields, options).slice(0, array.length) as Row[];
}

/** Decodes one column. Numbers without nulls come as a typed array, and everything else as an array. */
export function decodeColumn(
  array: ExportedArray,
  type: DataType,
  options: DecodeOptions,
  path: Path,
): TypedArray | unknown[] {
  const numbers = array.nullCount === 0 ? decodeNumbers(array, type, options, path) : undefined;
  if (numbers || array.length === 0) return numbers ?? [];
  return decoderOf(array, type, options, path).slice(0, array.length);
}

function decoderOf(array: ExportedArray, type: DataType, options: Decoding, path: Path): Decoder {
  if (array.nullCount === array.length) return new NullDecoder(array);
  if (array.positions) return new PackedDecoder(array, decoderOf(array.children[0]!, type, options, path));
  const numbers = decodeNumbers(array, type, options, path);
  if (numbers) return new NumberDecoder(array, numbers);
  const child = (parent: ExportedArray, index: number, childType: DataType): Decoder =>
    decoderOf(parent.children[index]!, childType, options, path);

  switch (type.kind) {
    case 'bool':
      return new BoolDecoder(array);
    case 'string':
      return new TextDecoder(array);
    case 'json':
      return new JsonDecoder(array);
    case 'binary':
      return new BinaryDecoder(array);
    case 'blob': {
      const [bytes, references] = [child(array, 0, { kind: 'binary' }), child(array, 1, { kind: 'string' })];
      return new BlobDecoder(array, bytes, references, options.pendingBlobs);
    }
    case 'fixedBinary':
      return new FixedBinaryDecoder(array, type.size);
    case 'decimal':
      return new DecimalDecoder(array, type);
    case 'timestamp': {
      const coarserDigits = UNIT_DIGITS.ms - UNIT_DIGITS[type.unit];
      if (coarserDigits >= 0) return new DateDecoder(array, type, 10 ** coarserDigits, path);
      return options.timestamps === 'date'
        ? new RoundedDateDecoder(array, type, path)
        : countDecoder(array, type);
    }
    case 'date':
      return new DateDecoder(array, type, type.large ? 1 : MS_PER_DAY, path);
    case 'time':
    case 'duration':
      return countDecoder(array, type);
    case 'vector':
      return new VectorDecoder(array, child(array, 0, type.item), type);
    case 'list':
      return new ListDecoder(array, child(array, 0, type.item));
    case 'map': {
      const entries = array.children[0]!;
      return new MapDecoder(array, child(entries, 0, type.key), child(entries, 1, type.value), path);
    }
    case 'struct': {
      const children = type.fields.map((field, index) =>
        decoderOf(array.children[index]!, field.type, options, [...path, field.name]),
      );
      return new StructDecoder(array, type.fields, children);
    }
    default:
      return new NullDecoder(array);
  }
}

/** Decodes counts of a unit as bigints. */
function countDecoder(array: ExportedArray, type: DataType): Decoder {
  const values = array.values!;
  const isNarrow = widthOf(type) === 4;
  return new NumberDecoder(
    array,
    isNarrow ? BigInt64Array.from(new Int32Array(values), BigInt) : new BigInt64Array(values),
  );
}
