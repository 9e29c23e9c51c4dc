import type { RowsNode } from '../../binding/addon.js';
import { suggest } from '../../options.js';
import { problemWithName } from '../../schema/limits.js';
import { type DataType, type Field, NULL_TYPE, type StructType, withNullable } from '../../schema/types.js';
import { ValueRejection, missingValue, withPathStep, wrongKind } from '../value-rejection.js';
import { isStruct } from '../values/kinds.js';
import { Builder, type Context } from './builder.js';
import { addBuilder, inferType } from './infer.js';

const { hasOwnProperty } = Object.prototype;

/** Builds objects. At depth 0 those are the rows themselves. */
export class StructBuilder extends Builder {
  readonly names: string[] = [];
  readonly children: Builder[] = [];
  /** The prototype that was last found to add nothing to an object's keys. */
  plainPrototype: unknown = undefined;
  /** True during the row that this struct is inferred from, whose keys are not new but its first. */
  isForming = false;
  readonly #indexes = new Map<string, number>();
  readonly #fields: readonly Field[];
  readonly #depth: number;
  #required = 0;

  constructor(type: StructType, context: Context, depth: number) {
    super(type, context);
    this.#fields = type.fields;
    this.#depth = depth;
    this.allowsNull &&= context.allowsNullStructs;
    for (const { name, type: childType } of type.fields)
      this.#append(name, context.create(childType, depth + 1));
    if (context.changes && type.fields.length === 0) this.form();
  }

  override get type(): StructType {
    const fields = this.children.map(({ type }, index) => ({
      ...this.#fields[index],
      name: this.names[index]!,
      type,
    }));
    return { ...(this.declared as StructType), fields };
  }

  /** Takes the keys of the current row as fields, whatever the policy on new columns. */
  form(): void {
    this.isForming = true;
    this.context.changes?.push({ keep: () => (this.isForming = false) });
  }

  set(slot: number, value: unknown): void {
    if (!isStruct(value)) throw wrongKind(value, this.declared, 'an object with keys of its own');
    let next = 0;
    let required = 0;
    for (const key in value) {
      if (!hasOwnProperty.call(value, key)) continue;
      const item = value[key];
      try {
        // Objects mostly have their keys in the same order, which saves the look-up.
        const index = this.names[next] === key ? next : (this.#indexes.get(key) ?? this.#admit(key, item));
        if (index === undefined) continue;
        next = index + 1;
        if (item !== null && item !== undefined && !this.put(index, slot, item).allowsNull) required++;
      } catch (thrown) {
        throw withPathStep(thrown, key);
      }
    }
    if (required < this.#required) this.#refuseMissing(slot, value);
  }

  /** Sets one field to a value that is not null. Gives the builder that took it. */
  put(index: number, slot: number, value: unknown, isNullable = true): Builder {
    let child = this.children[index]!;
    if (child.declared.kind === 'null') {
      const type = withNullable(this.#hintFor(this.names[index]!) ?? inferType(value), isNullable);
      child = this.#add(type, value, true, (typed) => {
        const untyped = this.#replace(index, typed);
        return () => this.#replace(index, untyped);
      });
    }
    child.present[slot] = 1;
    child.set(slot, value);
    return child;
  }

  /** Whether objects like `value` can be read by name, without seeing anything inherited. */
  learn(value: object): boolean {
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (!isStruct(value)) return false;
    if (prototype !== null) {
      for (const _ in prototype) return false;
      if (this.names.some((name) => name in prototype && !(name in Object.prototype))) return false;
    }
    this.plainPrototype = prototype;
    return true;
  }

  /** Whether `found` of the own enumerable keys of `value` are fields, and the rest need no care. */
  covers(value: Readonly<Record<string, unknown>>, found: number): boolean {
    const { newColumns } = this.context;
    let known = 0;
    for (const key in value) {
      const item = value[key];
      if (this.#indexes.has(key)) known += item === undefined ? 0 : 1;
      else if (newColumns === 'add' || (newColumns === 'error' && item !== null && item !== undefined))
        return false;
    }
    return known === found;
  }

  node(): RowsNode {
    const children = this.children.map((child, index) =>
      Object.assign(child.node(), { name: this.names[index] }),
    );
    return { layout: 'struct', present: this.present, children };
  }

  override clear(start: number, end: number): void {
    super.clear(start, end);
    for (const child of this.children) child.clear(start, end);
  }

  override resize(slots: number): void {
    super.resize(slots);
    for (const child of this.children) child.resize(slots);
  }

  override settle(): void {
    for (const child of this.children) child.settle();
  }

  /** The index of a new field for an unknown key; `undefined` if the key is passed over. */
  #admit(name: string, value: unknown): number | undefined {
    const { newColumns } = this.context;
    if (newColumns !== 'add' && !this.isForming && !(this.#hintFor(name) && this.context.hintsAreColumns)) {
      if (newColumns === 'ignore' || value === null || value === undefined) return undefined;
      const remedy = `${suggest(name, this.names)} Set newColumns to 'add' or 'ignore'`;
      throw new ValueRejection(
        value,
        `the schema has no such ${this.#depth === 0 ? 'column' : 'field'}`,
        remedy,
      );
    }
    const problem = problemWithName(name, this.#depth === 0);
    if (problem) throw new ValueRejection(value, problem, 'Rename the key');

    this.#add(withNullable(this.#hintFor(name) ?? NULL_TYPE, true), value, false, (child) => {
      this.#append(name, child);
      return () => {
        this.#count(this.children.pop()!, -1);
        this.#indexes.delete(this.names.pop()!);
      };
    });
    return this.names.length - 1;
  }

  #hintFor(name: string): DataType | undefined {
    return this.#depth === 0 ? this.context.hints.get(name) : undefined;
  }

  #add(type: DataType, value: unknown, replaces: boolean, install: (child: Builder) => () => void): Builder {
    this.plainPrototype = undefined;
    return addBuilder(
      this.context,
      { type, depth: this.#depth + 1, slots: this.present.length, value, replaces },
      install,
    );
  }

  #append(name: string, child: Builder): void {
    this.#indexes.set(name, this.names.length);
    this.names.push(name);
    this.children.push(child);
    this.#count(child, 1);
  }

  #replace(index: number, child: Builder): Builder {
    const replaced = this.children[index]!;
    this.#count(replaced, -1);
    this.children[index] = child;
    this.#count(child, 1);
    return replaced;
  }

  #count(child: Builder, sign: 1 | -1): void {
    child.parent = this;
    this.widen(sign * child.width);
    if (!child.allowsNull) this.#required += sign;
  }

  #refuseMissing(slot: number, value: Readonly<Record<string, unknown>>): never {
    const index = this.children.findIndex((child) => !child.allowsNull && child.present[slot] === 0);
    const name = this.names[index]!;
    throw withPathStep(
      missingValue(Object.hasOwn(value, name) ? value[name] : undefined, this.children[index]!.declared),
      name,
    );
  }
}
