// Generates the loop that adds ordinary rows of one schema to its builders.
//
// The builders alone define what is stored and what is refused. The loop does the common cases in
// line, hands other values to their builder, and stops at a row that it cannot finish.
import type { Builder, BuilderContext } from './builders/builder.js';
import { IntegerBuilder } from './builders/fixed.js';
import { FLOAT32_OVERFLOW, ListBuilder } from './builders/lists.js';
import { StructBuilder } from './builders/struct.js';
import { SHORT_TEXT } from './builders/variable.js';
import { compile, literal } from './compile.js';

/**
 * Adds rows from `start` on, and counts each in `context.rows`. It stops at `end`, once the batch has `stopBytes`,
 * or in the middle of a row that it cannot finish. The caller must clear that row.
 */
export type RowLoop = (rows: readonly unknown[], start: number, end: number, stopBytes: number) => void;

/** V8 does not optimise a function past a certain size. */
const MAX_INLINED_FIELDS = 160;

/**
 * Generates the loop for the schema of `root`. Gives `undefined` if rows are too wide, or code generation is
 * forbidden.
 */
export function generateRowLoop(root: StructBuilder, context: BuilderContext): RowLoop | undefined {
  if (root.children.length > MAX_INLINED_FIELDS) return undefined;
  const generator = new LoopGenerator();
  const body = generator.store(root, 'slot', 'row');
  const source = `
    
    const [${generator.builders.map((_, index) => `b${index}`).join()}] = builders;
    return function addRows(rows, start, end, stopBytes) {
      for (let index = start, slot = context.rows; index < end && context.bytes < stopBytes; index++) {
        const row = rows[index];
        if (row === null) return;
        ${body}
        context.rows = ++slot;
      }
    };`;
  return compile<(builders: Builder[], context: BuilderContext) => RowLoop>('builders, context', source)?.(
    generator.builders,
    context,
  );
}

class LoopGenerator {
  readonly builders: Builder[] = [];
  #fieldsLeft = MAX_INLINED_FIELDS;

  /** Gives the code that stores `value`, which is not null, in `slot`. Both are names of variables in that code. */
  store(builder: Builder, slot: string, value: string): string {
    const b = `b${this.builders.push(builder) - 1}`;
    if (builder.declared.kind === 'null') return 'return;';
    const mark = `${b}.present[${slot}] = 1;\n`;
    const delegate = `${b}.set(${slot}, ${value});`;

    if (builder instanceof StructBuilder) {
      if (builder.children.length > this.#fieldsLeft) return mark + delegate;
      this.#fieldsLeft -= builder.children.length;
      return mark + this.#struct(builder, b, slot, value);
    }
    if (builder instanceof ListBuilder) {
      return `${mark} if (Array.isArray(${value})) { ${this.#list(builder, b, slot, value)} } else ${delegate}`;
    }
    const inline = inlineStore(builder, b, slot, value);
    return mark + (inline ? `if (${inline.when}) { ${inline.store} } else ${delegate}` : delegate);
  }

  /**
   * Gives the code that reads a struct's fields by name, and counts the object's keys to see that it has no
   * others.
   */
  #struct(builder: StructBuilder, b: string, slot: string, value: string): string {
    // After a property has been read, V8 knows the prototype without asking its runtime.
    const checkPrototype = `if (Object.getPrototypeOf(${value}) !== ${b}.plainPrototype && !${b}.acceptPrototype(${value})) return;`;
    const fields = builder.children.map((child, index) => {
      const name = builder.names[index]!;
      const read = `${value}[${literal(name)}]`;
      const item = `v${this.builders.length}`;
      return `
        const ${item} = ${name in Object.prototype ? `Object.hasOwn(${value}, ${literal(name)}) ? ${read} : undefined` : read};
        ${index === 0 ? checkPrototype : ''}
        if (${item} !== undefined) ${b}found++;
        ${this.#storeOrNull(child, slot, item)}`;
    });
    return `
      if (typeof ${value} !== 'object') return;
      let ${b}keys = 0, ${b}found = 0;
      for (const key in ${value}) ${b}keys++;
      ${fields.join('') || checkPrototype}
      if (${b}keys !== ${b}found && !${b}.hasNoNewKeys(${value}, ${b}found)) return;`;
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
