// Generates the loop that adds ordinary rows of one schema to its builders.
//
// The builders alone define what is stored and what is refused. The loop does the common cases in
// line, hands other values to their builder, and stops at a row that it cannot finish.
import { types } from 'node:util';
import type { Builder, BuilderContext } from './builders/builder.js';
import { IntegerBuilder } from './builders/fixed.js';
import { FLOAT32_OVERFLOW, ListBuilder, MapBuilder } from './builders/lists.js';
import { StructBuilder } from './builders/struct.js';
import { SHORT_TEXT } from './builders/variable.js';
import { compile, literal } from './compile.js';
import { isStruct } from './values/kinds.js';

/**
 * Adds rows from `start` on, and counts each in `context.rows`. It stops at `end`, once the batch has `stopBytes`,
 * or in the middle of a row that it cannot finish. The caller must clear that row.
 */
export type RowLoop = (rows: readonly unknown[], start: number, end: number, stopBytes: number) => void;

/** The most fields that one function stores. V8 does not optimise a function past a certain size. */
const MAX_FUNCTION_FIELDS = 96;

/**
 * The most fields that get code at all. V8 keeps an object with more keys than this as a hash table, for which
 * generated code is no faster than the builders.
 */
const MAX_GENERATED_FIELDS = 1020;

const TESTS = { isStruct, isMap: types.isMap };

type LoopMaker = (builders: Builder[], context: BuilderContext, tests: typeof TESTS) => RowLoop;

/** Generates the loop for the schema of `root`. Gives `undefined` if code generation is forbidden. */
export function generateRowLoop(root: StructBuilder, context: BuilderContext): RowLoop | undefined {
  const generator = new LoopGenerator();
  const body = generator.store(root, 'slot', 'row');
  const source = `
    const [${generator.builders.map((_, index) => `b${index}`).join()}] = builders;
    const { hasOwnProperty } = Object.prototype, { isStruct, isMap } = tests;
    ${generator.functions.join('\n')}
    return function addRows(rows, start, end, stopBytes) {
      for (let index = start, slot = context.rows; index < end && context.bytes < stopBytes; index++) {
        const row = rows[index];
        if (row === null) return;
        ${body}
        context.rows = ++slot;
      }
    };`;
  return compile<LoopMaker>('builders, context, tests', source)?.(generator.builders, context, TESTS);
}

/** In all the code that this generates, a bare `return` gives up on the row. */
class LoopGenerator {
  readonly builders: Builder[] = [];
  /** The functions that each store some of a wide struct's fields. */
  readonly functions: string[] = [];
  #fieldsLeft = MAX_GENERATED_FIELDS;
  #fieldsLeftInFunction = MAX_FUNCTION_FIELDS;

  /** Gives the code that stores `value`, which is not null, in `slot`. Both are names of variables in that code. */
  store(builder: Builder, slot: string, value: string): string {
    const b = this.#nameOf(builder);
    if (builder.isUntyped) return 'return;';
    const mark = `${b}.present[${slot}] = 1;\n`;
    const delegate = `${b}.set(${slot}, ${value});`;

    if (builder.isSparse) return delegate;
    if (builder instanceof StructBuilder) {
      if (builder.children.length > this.#fieldsLeft || builder.isMostlySparse) return mark + delegate;
      this.#fieldsLeft -= builder.children.length;
      return mark + this.#struct(builder, b, slot, value);
    }
    if (builder instanceof ListBuilder) {
      return `${mark} if (Array.isArray(${value})) { ${this.#list(builder, b, slot, value)} } else ${delegate}`;
    }
    if (builder instanceof MapBuilder && builder.item.children[0]!.declared.kind === 'string')
      return `${mark} ${this.#map(builder, b, slot, value)} else ${delegate}`;
    const inline = inlineStore(builder, b, slot, value);
    return mark + (inline ? `if (${inline.when}) { ${inline.store} } else ${delegate}` : delegate);
  }

  #nameOf(builder: Builder): string {
    return `b${this.builders.push(builder) - 1}`;
  }

  /**
   * Gives the code that reads a struct's fields by name, and counts the object's keys to see that it has no
   * others.
   */
  #struct(builder: StructBuilder, b: string, slot: string, value: string): string {
    // After a property has been read, V8 knows the prototype without asking its runtime.
    const checkPrototype = `if (Object.getPrototypeOf(${value}) !== ${b}.plainPrototype && !${b}.acceptPrototype(${value})) return;`;
    let next = 0;
    const fieldsThatFit = (): string => {
      let code = '';
      for (; next < builder.children.length && this.#fieldsLeftInFunction-- > 0; next++) {
        const name = builder.names[next]!;
        const read = `${value}[${literal(name)}]`;
        const item = `v${this.builders.length}`;
        code += `
          const ${item} = ${name in Object.prototype ? `Object.hasOwn(${value}, ${literal(name)}) ? ${read} : undefined` : read};
          ${next === 0 ? checkPrototype : ''}
          if (${item} !== undefined) ${b}found++;
          ${this.#storeOrNull(builder.children[next]!, slot, item)}`;
      }
      return code;
    };

    let fields = fieldsThatFit();
    while (next < builder.children.length) {
      const call = `${b}from${next}(${value}, ${slot}, ${b}found)`;
      this.#fieldsLeftInFunction = MAX_FUNCTION_FIELDS;
      const body = fieldsThatFit();
      this.functions.push(`function ${call} { ${body} return ${b}found; }`);
      this.#fieldsLeftInFunction = 0;
      fields += `if ((${b}found = ${call}) === undefined) return;`;
    }
    return `
      if (typeof ${value} !== 'object') return;
      let ${b}keys = 0, ${b}found = 0;
      for (const key in ${value}) ${b}keys++;
      ${fields || checkPrototype}
      if (${b}keys !== ${b}found && !${b}.hasNoNewKeys(${value}, ${b}found)) return;`;
  }

  /** Gives an `if` for a plain object and another for a Map, both with keys that are text. */
  #map(builder: MapBuilder, b: string, slot: string, value: string): string {
    const [keys, values] = builder.item.children as [Builder, Builder];
    const [key, item, at, end] = [`${b}key`, `${b}item`, `${b}at`, `${b}end`];
    const start = (length: string): string =>
      `let ${at} = ${b}.startList(${slot}, ${length}, ${value}); const ${end} = ${at} + ${length};`;
    // A getter may change the keys while they are walked.
    const entry = `
      if (${at} === ${end} || typeof ${key} !== 'string') return;
      ${this.#nameOf(builder.item)}.present[${at}] = 1;
      ${this.store(keys, at, key)}
      ${this.#storeOrNull(values, at, item)}
      ${at}++;`;
    return `
      if (${value} instanceof Map && isMap(${value})) {
        ${start(`${value}.size`)}
        for (const [${key}, ${item}] of ${value}) { ${entry} }
        if (${at} !== ${end}) return;
      } else if (Object.getPrototypeOf(${value}) === Object.prototype && isStruct(${value})) {
        let ${b}length = 0;
        for (const key in ${value}) ${b}length++;
        ${start(`${b}length`)}
        for (const ${key} in ${value}) {
          if (!hasOwnProperty.call(${value}, ${key})) return;
          const ${item} = ${value}[${key}];
          ${entry}
        }
        if (${at} !== ${end}) return;
      }`;
  }

  #list(builder: ListBuilder, b: string, slot: string, value: string): string {
    const item = `v${this.builders.length}`;
    return `
      const ${b}length = ${value}.length;
      for (let ${b}index = 0, ${b}slot = ${b}.startList(${slot}, ${b}length, ${value}); ${b}index < ${b}length; ${b}index++, ${b}slot++) {
        const ${item} = ${value}[${b}index];
        ${this.#storeOrNull(builder.item, `${b}slot`, item)}
      }`;
  }

  #storeOrNull(builder: Builder, slot: string, value: string): string {
    const store = `if (${value} !== undefined && ${value} !== null) { ${this.store(builder, slot, value)} }`;
    return builder.allowsNull ? store : `${store} else return;`;
  }
}

/** The condition and the code for storing a common value without calling its builder, if the type has such a case. */
function inlineStore(
  builder: Builder,
  b: string,
  slot: string,
  value: string,
): { when: string; store: string } | undefined {
  const isNumber = `typeof ${value} === 'number'`;
  const store = `${b}.values[${slot}] = ${value};`;
  if (builder instanceof IntegerBuilder) {
    const isWhole = `(${value} ${builder.min === 0 ? '>>>' : '|'} 0) === ${value}`;
    return {
      when: `${isNumber} && ${isWhole} && ${value} >= ${builder.min} && ${value} <= ${builder.max}`,
      store,
    };
  }
  switch (builder.declared.kind) {
    case 'int64':
    case 'uint64':
      return {
        when: `${isNumber} && (${value} >>> 0) === ${value}`,
        store: `${b}.values[${slot} * 2] = ${value};`,
      };
    case 'float64':
      return { when: isNumber, store };
    case 'float32':
      return { when: `${isNumber} && Math.abs(${value}) < ${FLOAT32_OVERFLOW}`, store };
    case 'bool':
      return { when: `typeof ${value} === 'boolean'`, store: `${b}.values[${slot}] = +${value};` };
    case 'string':
      return {
        when: `typeof ${value} === 'string' && ${value}.length <= ${SHORT_TEXT} && ${value}.isWellFormed()`,
        store: `
          if ((context.bytes += ${value}.length) > context.limit) return;
          ${b}.text += ${value};
          ${b}.lengths[${slot}] = ${value}.length;`,
      };
    default:
      return undefined;
  }
}
