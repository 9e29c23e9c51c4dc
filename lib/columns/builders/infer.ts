import { show } from '../../errors.js';
import {
  MAX_DEPTH,
  MAX_FIELDS,
  TOO_DEEP,
  TOO_LARGE,
  countFields,
  tooManyFields,
} from '../../schema/limits.js';
import { type DataType, NULL_TYPE } from '../../schema/types.js';
import { types } from 'node:util';
import { isBlobLike } from '../blobs/inputs.js';
import { ValueRejection, pastLimit } from '../value-rejection.js';
import { bytesOf, isDetached, isStruct, itemTypeOf, kindOf, timeOf } from '../values/kinds.js';
import type { Builder, BuilderContext, Layout } from './builder.js';

/**
 * Thrown when the current row must be added again: outside the generated loop, so that it may change the schema,
 * or to an empty batch.
 */
export const START_OVER = Symbol('start over');

/**
 * Infers the outermost type of `value`. The contents of an object, an array or a Map start out untyped, and get
 * their types in the same way when they are set.
 */
export function inferType(value: unknown): DataType {
  if (typeof value === 'boolean') return { kind: 'bool' };
  if (typeof value === 'number') return { kind: 'float64' };
  if (typeof value === 'bigint') return { kind: 'int64' };
  if (typeof value === 'string') return { kind: 'string' };
  if (Array.isArray(value)) return { kind: 'list', item: NULL_TYPE };
  if (isBlobLike(value)) return { kind: 'blob' };
  if (isStruct(value)) return { kind: 'struct', fields: [] };
  if (timeOf(value) !== undefined) return { kind: 'timestamp', unit: 'ms', zone: 'UTC' };
  if (bytesOf(value)) return { kind: 'binary' };
  if (types.isMap(value)) return { kind: 'map', key: NULL_TYPE, value: NULL_TYPE };
  const item = itemTypeOf(value);
  const size = item ? (value as ArrayLike<unknown>).length : 0;
  if (item && size > 0) return { kind: 'vector', size, item };

  const isEmpty = item && !isDetached(value);
  const problem = isEmpty
    ? 'an empty typed array does not show the size of a vector'
    : `${show(value)} is ${kindOf(value)}, which no type holds`;
  throw new ValueRejection(value, problem, isEmpty ? 'declare its type' : 'convert it to a plain value');
}

/**
 * Makes the builder for a field that the current row adds, or gives its first type, with room for `slots` slots.
 * `install` puts the builder into its parent, and gives a function that undoes that.
 */
export function addBuilder(
  context: BuilderContext,
  field: { type: DataType; depth: number; slots: number; value: unknown; replaces: boolean; layout?: Layout },
  install: (builder: Builder) => () => void,
): Builder {
  const { type, depth, slots, value } = field;
  if (!context.changes) throw START_OVER;
  if (depth + (type.kind === 'map' ? 2 : type.kind === 'list' || type.kind === 'vector' ? 1 : 0) > MAX_DEPTH)
    throw pastLimit(value, TOO_DEEP);
  const added = countFields([{ type }]) - (field.replaces ? 1 : 0);
  if (context.fields + added > MAX_FIELDS) throw tooManyFields();

  const builder = context.create(type, depth, field.layout);
  // The field will be null in all earlier slots. If it cannot be null, or those nulls would take too much memory, the
  // row needs an empty batch.
  const canBeNull = builder.allowsNull || !type.nullable;
  if (context.rows > 0 && (!canBeNull || builder.width * slots > context.batchBytes * 4)) throw START_OVER;
  if (builder.width * slots > context.limit) throw pastLimit(value, TOO_LARGE);
  builder.resize(slots);

  const uninstall = install(builder);
  context.fields += added;
  context.changes.push({
    undo() {
      uninstall();
      context.fields -= added;
    },
  });
  return builder;
}
