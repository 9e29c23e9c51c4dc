// Derives the TypeScript types of rows from the type of a JSON Schema. Nothing here exists at run time.
import type { Flat, Input, TypedSchema, Value } from '../row-types.js';
import type { Schema } from '../types.js';

/** The schema that `t.fromJsonSchema` makes of `Source`, in which the columns of `Types` have those types. */
export type ConvertedSchema<Source, Types> = SchemaOfRows<DescribedBy<Source>, Types>;

/**
 * The schema whose writes take `Row`. How a value reads is not known, because a `number` may be an `int64`, and a
 * `string` a timestamp.
 */
type SchemaOfRows<Row, Types> = unknown extends Row
  ? Schema
  : TypedSchema<
      { [Name in keyof Row]: Row[Name] | (Name extends keyof Types ? Input<Types[Name]> : never) },
      {
        -readonly [Name in keyof Row]-?: Name extends keyof Types
          ? Value<Types[Name]> | (null extends Row[Name] ? null : undefined extends Row[Name] ? null : never)
          : unknown;
      }
    >;

/** The type that a schema carries: by the Standard Schema interface, as TypeBox 0.x does, or in its literal keywords. */
type DescribedBy<Source> = Source extends {
  readonly '~standard': { readonly types?: { readonly output: infer Row } | undefined };
}
  ? Row
  : Source extends { readonly static: infer Row }
    ? Row
    : Instance<Source>;

/** The values of a JSON Schema whose keywords have literal types; `unknown` where those do not tell. */
type Instance<S> = S extends { $ref: unknown } | { allOf: unknown } | { prefixItems: unknown }
  ? unknown
  : NonNullInstance<S> | (S extends { nullable: true } ? null : never);

/** The values of a JSON Schema, apart from the null that OpenAPI's `nullable` adds. */
type NonNullInstance<S> = S extends { const: infer Constant } | { enum: readonly (infer Constant)[] }
  ? Constant
  : S extends { anyOf: readonly (infer Member)[] } | { oneOf: readonly (infer Member)[] }
    ? Instance<Member>
    : S extends { type: infer Type }
      ? InstanceOfType<Type extends readonly (infer Name)[] ? Name : Type, S>
      : unknown;

/** The values of the schema `S` that have the type `Name`. */
type InstanceOfType<Name, S> = Name extends keyof Scalars
  ? Scalars[Name]
  : [Name, S] extends ['array', { items: infer Item }]
    ? readonly Instance<Item>[]
    : [Name, S] extends ['object', { properties: infer Properties }]
      ? ObjectInstance<Properties, S extends { required: readonly (infer Key)[] } ? Key : never>
      : unknown;

/** The objects with these properties, of which those in `Required` must be present. */
type ObjectInstance<Properties, Required> = Flat<
  { [Name in keyof Properties]?: Instance<Properties[Name]> | undefined } & {
    [Name in keyof Properties & (string extends Required ? never : Required)]: Instance<Properties[Name]>;
  }
>;

/** The JavaScript type for each name of a type without contents. */
type Scalars = {
  null: null;
  boolean: boolean;
  integer: number;
  number: number;
  string: string;
  bigint: bigint;
};
