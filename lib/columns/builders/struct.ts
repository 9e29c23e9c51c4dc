import type { RowsNode } from '../../binding/addon.js';
import { suggest } from '../../options.js';
import { problemWithName } from '../../schema/limits.js';
import { type DataType, type Field, NULL_TYPE, type StructType, withNullable } from '../../schema/types.js';
import { option, phrase } from '../../wording.js';
import { ValueRejection, missingValue, withPathStep, wrongKind } from '../value-rejection.js';
import { isStruct } from '../values/kinds.js';
import { Builder, type BuilderContext, type Layout } from './builder.js';
import { addBuilder, inferType } from './infer.js';
import { SparseScalarBuilder } from './sparse.js';

const { hasOwnProperty } = Object.prototype;

const ALLOW_NEW_COLUMNS = phrase`set ${option('newColumns')} to 'add' or 'ignore'`;

/** A struct with fewer fields than this has no sparse ones. */
const MIN_FIELDS_FOR_SPARSE = 24;
/** A field becomes sparse below the first share of rows with a value, and dense again above the second. */
const [SPARSE_BELOW, DENSE_ABOVE] = [0.15, 0.35];
/** The fewest rows from which the density of a field is judged. */
const MIN_ROWS_TO_JUDGE = 64;

/** Builds a struct from objects. The builder at depth 0 takes the rows themselves. */
export class StructBuilder extends Builder {
  readonly names: string[] = [];
  readonly children: Builder[] = [];
  /**
   * The prototype that {@link acceptPrototype} last accepted. The generated loop skips that check for objects that
   * have it.
   */
  plainPrototype: unknown = undefined;
  /** True during the row that this struct's fields are inferred from. That row's keys do not count as new columns. */
  isInferringFields = false;
  /** For each child, itself if it is a sparse scalar. */
  readonly #scalars: (SparseScalarBuilder | undefined)[] = [];
  readonly #indexes = new Map<string, number>();
  readonly #fields: readonly Field[];
  readonly #depth: number;
  readonly #layout: Layout | undefined;
  #required = 0;

  constructor(type: StructType, context: BuilderContext, depth: number, layout?: Layout) {
    super(type, context);
    this.#fields = type.fields;
    this.#depth = depth;
    this.#layout = layout;
    this.allowsNull &&= context.allowsNullStructs;
    for (const { name, type: childType } of type.fields)
      this.#append(name, context.create(childType, depth + 1, layout?.of(name)));
    if (context.changes && type.fields.length === 0) this.inferFields();
  }

  override get type(): StructType {
    const fields = this.children.map(({ type }, index) => ({
      ...this.#fields[index],
      name: this.names[index]!,
      type,
    }));
    return { ...(this.declared as StructType), fields };
  }

  /** Whether it is faster to walk each object's keys, as `set` does, than to look up every field. */
  get isMostlySparse(): boolean {
    return this.children.filter(({ isSparse }) => isSparse).length * 2 > this.children.length;
  }

  /** Takes the keys of the current row as this struct's fields, whatever `newColumns` says. */
  inferFields(): void {
    this.isInferringFields = true;
    this.context.changes?.push({ keep: () => (this.isInferringFields = false) });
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
        const isNext = next < this.names.length && this.names[next] === key;
        const index = isNext ? next : (this.#indexes.get(key) ?? this.#addField(key, item));
        if (index === undefined) continue;
        next = index + 1;
        if (item === null || item === undefined || this.#scalars[index]?.trySet(slot, item)) continue;
        if (!this.put(index, slot, item).allowsNull) required++;
      } catch (thrown) {
        throw withPathStep(thrown, key);
      }
    }
    if (required < this.#required) this.#refuseMissing(slot, value);
  }

  /** Sets one field to a value that is not null. Gives the builder that took it. */
  put(index: number, slot: number, value: unknown, isNullable = true): Builder {
    let child = this.children[index]!;
    if (child.isUntyped) child = this.#giveType(index, value, isNullable);
    if (!child.isSparse) child.present[slot] = 1;
    child.set(slot, value);
    return child;
  }

  /**
   * Whether objects with the prototype of `value` can be read by name without seeing anything inherited. If so, it
   * remembers the prototype in `plainPrototype`.
   */
  acceptPrototype(value: object): boolean {
    const prototype = Object.getPrototypeOf(value) as object | null;
    if (!isStruct(value)) return false;
    if (prototype !== null) {
      for (const _ in prototype) return false;
      if (this.names.some((name) => name in prototype && !(name in Object.prototype))) return false;
    }
    this.plainPrototype = prototype;
    return true;
  }

  /**
   * Whether the generated loop, which read `found` defined fields of `value`, has missed nothing: exactly that
   * many of its enumerable keys are defined fields, and `newColumns` lets the others be dropped.
   */
  hasNoNewKeys(value: Readonly<Record<string, unknown>>, found: number): boolean {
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

  /** `more` are columns to follow the fields. */
  node(more: readonly RowsNode[] = []): RowsNode {
    const children = this.children.map((child, index) =>
      Object.assign(child.node(), { name: this.names[index] }),
    );
    return { layout: 'struct', present: this.present, children: [...children, ...more] };
  }

  override clear(start: number, end: number): void {
    super.clear(start, end);
    for (const child of this.children) child.clear(start, end);
  }

  override resize(slots: number): void {
    super.resize(slots);
    for (const child of this.children) child.resize(slots);
  }

  override flushText(): void {
    for (const child of this.children) child.flushText();
  }

  override planLayout(slots: number): void {
    const layout = this.#layout;
    if (!layout || slots < MIN_ROWS_TO_JUDGE) return;
    const isWide = this.children.length >= MIN_FIELDS_FOR_SPARSE;
    this.children.forEach((child, index) => {
      child.planLayout(slots);
      if (!isWide || !child.allowsNull) return;
      const own = layout.of(this.names[index]!);
      const isSparse = child.density(slots) < (own.isSparse ? DENSE_ABOVE : SPARSE_BELOW);
      if (isSparse !== own.isSparse) layout.onChange();
      own.isSparse = isSparse;
    });
  }

  #giveType(index: number, value: unknown, isNullable: boolean): Builder {
    const name = this.names[index]!;
    const hint = this.#hintFor(name);
    const type = withNullable(hint && hint.kind !== 'null' ? hint : inferType(value), isNullable);
    return this.#createChild(name, type, value, true, (typed) => {
      const untyped = this.#replace(index, typed);
      return () => this.#replace(index, untyped);
    });
  }

  /**
   * Adds a field for an unknown key, and gives its index. Gives `undefined` if the key is dropped, and throws if
   * it is refused.
   */
  #addField(name: string, value: unknown): number | undefined {
    const { newColumns } = this.context;
    if (
      newColumns !== 'add' &&
      !this.isInferringFields &&
      !(this.#hintFor(name) && this.context.hintsAreColumns)
    ) {
      if (newColumns === 'ignore' || value === null || value === undefined) return undefined;
      const rejection = new ValueRejection(
        value,
        `the schema has no such ${this.#depth === 0 ? 'column' : 'field'}`,
        ALLOW_NEW_COLUMNS,
      );
      // A column that only an option such as `deleteWhen` names may be the one that is misspelt.
      const awaited = this.#depth === 0 && this.context.hintsAreColumns ? this.context.hints.keys() : [];
      rejection.suggestion = suggest(name, [...new Set([...this.names, ...awaited])]);
      throw rejection;
    }
    const problem = problemWithName(name, this.#depth === 0);
    if (problem) throw new ValueRejection(value, problem, 'rename the key');

    if (this.#layout && !this.isInferringFields && this.names.length >= MIN_FIELDS_FOR_SPARSE)
      this.#layout.of(name).isSparse = true;
    this.#createChild(name, withNullable(this.#hintFor(name) ?? NULL_TYPE, true), value, false, (child) => {
      this.#append(name, child);
      return () => {
        this.#countChild(this.children.pop()!, -1);
        this.#indexes.delete(this.names.pop()!);
        this.#scalars.pop();
        this.#layout?.forget(name);
      };
    });
    return this.names.length - 1;
  }

  #hintFor(name: string): DataType | undefined {
    return this.#depth === 0 ? this.context.hints.get(name) : undefined;
  }

  #createChild(
    name: string,
    type: DataType,
    value: unknown,
    replaces: boolean,
    install: (child: Builder) => () => void,
  ): Builder {
    this.plainPrototype = undefined;
    const [depth, slots, layout] = [this.#depth + 1, this.present.length, this.#layout?.of(name)];
    return addBuilder(this.context, { type, depth, slots, value, replaces, layout }, install);
  }

  #append(name: string, child: Builder): void {
    this.#indexes.set(name, this.names.length);
    this.names.push(name);
    this.children.push(child);
    this.#scalars.push(child instanceof SparseScalarBuilder ? child : undefined);
    this.#countChild(child, 1);
  }

  #replace(index: number, child: Builder): Builder {
    const replaced = this.children[index]!;
    this.#countChild(replaced, -1);
    this.children[index] = child;
    this.#scalars[index] = child instanceof SparseScalarBuilder ? child : undefined;
    this.#countChild(child, 1);
    return replaced;
  }

  #countChild(child: Builder, sign: 1 | -1): void {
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
