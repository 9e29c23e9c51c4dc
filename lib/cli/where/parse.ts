// Parses a condition in SQL's spelling. It takes only what a predicate can express, and never skips a token.
import { show } from '../../errors.js';
import type { UsageError } from '../flags.js';
import { type Place, type Token, refusalAt, tokenize } from './tokens.js';

export type Comparison = 'eq' | 'ne' | 'lt' | 'lte' | 'gt' | 'gte';

/** A condition as it was written: its names are not yet resolved, and its values are still text. */
export type Condition =
  | { readonly op: Comparison; readonly column: ColumnName; readonly value: Value }
  | { readonly op: 'inList'; readonly column: ColumnName; readonly values: readonly Value[] }
  | { readonly op: 'isNull'; readonly column: ColumnName }
  | { readonly op: 'and' | 'or'; readonly operands: readonly Condition[] }
  | { readonly op: 'not'; readonly operand: Condition };

/** A column's name, and those of the fields that follow it after dots. */
export type ColumnName = readonly Token[];

/** A literal. Its kind is the keyword before a typed one, such as `DATE '2030-01-31'`, and `x` for bytes. */
export interface Value {
  readonly kind: 'null' | 'bool' | 'number' | 'string' | (typeof STRING_PREFIXES)[number];
  readonly text: string;
  readonly place: Place;
}

const MAX_DEPTH = 100;
const STRING_PREFIXES = ['date', 'time', 'timestamp', 'timestamptz', 'x'] as const;
const RESERVED = new Set('and or not in is between null true false select case like ilike'.split(' '));

/** Each operator, and what it becomes when its sides are swapped. */
const OPERATORS = new Map<string, readonly [Comparison, swapped: Comparison]>([
  ['=', ['eq', 'eq']],
  ['<>', ['ne', 'ne']],
  ['!=', ['ne', 'ne']],
  ['<', ['lt', 'gt']],
  ['<=', ['lte', 'gte']],
  ['>', ['gt', 'lt']],
  ['>=', ['gte', 'lte']],
]);

/** The tokens that begin a part of SQL which a condition lacks. */
const ONLY_IN_SQL = /^(i?like|similar|select|case|distinct|interval|[-+*/%|~:[])$/i;
const USE_SQL = 'for the whole of SQL, use "lancewright sql"';

/** Parses the value of `flag`. Throws a usage error with the place of the first token that does not fit. */
export function parseCondition(text: string, flag: string): Condition {
  return new Parser(tokenize(text, flag)).whole();
}

class Parser {
  readonly #tokens: readonly Token[];
  #index = 0;

  constructor(tokens: readonly Token[]) {
    this.#tokens = tokens;
  }

  whole(): Condition {
    const condition = this.#disjunction(0);
    if (this.#next.kind !== 'end') throw this.#expected('AND, OR or the end');
    return condition;
  }

  #disjunction(depth: number): Condition {
    return this.#joined('or', () => this.#joined('and', () => this.#factor(depth)));
  }

  #joined(op: 'and' | 'or', operand: () => Condition): Condition {
    const operands = [operand()];
    while (this.#skip(op)) operands.push(operand());
    return operands.length === 1 ? operands[0]! : { op, operands };
  }

  #factor(depth: number): Condition {
    if (depth > MAX_DEPTH) throw refusalAt(this.#next.place, `a condition nests up to ${MAX_DEPTH} deep`);
    if (this.#skip('not')) return { op: 'not', operand: this.#factor(depth + 1) };
    if (!this.#skip('(')) return this.#test();
    const inner = this.#disjunction(depth + 1);
    if (!this.#skip(')')) throw this.#expected('AND, OR or ")"');
    return inner;
  }

  #test(): Condition {
    const value = this.#optionalValue();
    if (!value) return this.#testOf(this.#column('a condition'));
    const operator = this.#operator();
    if (operator) return { op: operator[1], column: this.#column('a column'), value };
    if (value.kind !== 'bool') throw this.#expected('a comparison with a column');
    return { op: value.text === 'true' ? 'and' : 'or', operands: [] };
  }

  /** Reads what follows a column. A column that stands alone is tested for being true. */
  #testOf(column: ColumnName): Condition {
    const operator = this.#operator();
    if (operator) return { op: operator[0], column, value: this.#value() };
    const isNullTest = this.#skip('is');
    const isNegated = this.#skip('not');
    const signed = (operand: Condition): Condition => (isNegated ? { op: 'not', operand } : operand);
    if (isNullTest) {
      if (!this.#skip('null')) throw this.#expected('NULL');
      return signed({ op: 'isNull', column });
    }
    if (this.#skip('in')) return signed({ op: 'inList', column, values: this.#list() });
    if (this.#skip('between')) return signed(this.#range(column));
    if (isNegated) throw this.#expected('IN or BETWEEN');
    if (this.#next.kind !== 'end' && !['and', 'or', ')'].some((text) => this.#isAt(text)))
      throw this.#expected('=, <>, <, <=, >, >=, IN, BETWEEN or IS');
    return { op: 'eq', column, value: { kind: 'bool', text: 'true', place: column[0]!.place } };
  }

  #list(): Value[] {
    if (!this.#skip('(')) throw this.#expected('"("');
    const values = [this.#value()];
    while (this.#skip(',')) values.push(this.#value());
    if (!this.#skip(')')) throw this.#expected('"," or ")"');
    return values;
  }

  #range(column: ColumnName): Condition {
    const low: Condition = { op: 'gte', column, value: this.#value() };
    if (!this.#skip('and')) throw this.#expected('AND');
    return { op: 'and', operands: [low, { op: 'lte', column, value: this.#value() }] };
  }

  #column(expected: string): ColumnName {
    if (!this.#isAtName() || (this.#next.kind === 'word' && RESERVED.has(this.#next.text.toLowerCase())))
      throw this.#expected(expected);
    this.#refuseCall();
    const names = [this.#take()];
    while (this.#skip('.')) {
      if (!this.#isAtName()) throw this.#expected("a field's name");
      names.push(this.#take());
    }
    return names;
  }

  #value(): Value {
    const value = this.#optionalValue();
    if (value) return value;
    this.#refuseCall();
    const advice = this.#isAtName() ? 'put text in single quotes: anything else is a column' : undefined;
    throw this.#expected('a value', advice);
  }

  #optionalValue(): Value | undefined {
    const { kind, text, place } = this.#next;
    const after = this.#tokens[this.#index + 1];
    const taking = (count: number, value: Omit<Value, 'place'>): Value => {
      this.#index += count;
      return { ...value, place };
    };
    if (kind === 'number' || kind === 'string') return taking(1, { kind, text });
    if (this.#isAt('null')) return taking(1, { kind: 'null', text });
    if (this.#isAt('true') || this.#isAt('false'))
      return taking(1, { kind: 'bool', text: text.toLowerCase() });
    if (after?.kind === 'number' && (this.#isAt('-') || this.#isAt('+')))
      return taking(2, { kind: 'number', text: text + after.text });
    const prefix = STRING_PREFIXES.find((keyword) => this.#isAt(keyword));
    return prefix && after?.kind === 'string' ? taking(2, { kind: prefix, text: after.text }) : undefined;
  }

  #operator(): readonly [Comparison, Comparison] | undefined {
    const operator = this.#next.kind === 'symbol' ? OPERATORS.get(this.#next.text) : undefined;
    if (operator) this.#index++;
    return operator;
  }

  #refuseCall(): void {
    const [{ kind, text, place }, after] = [this.#next, this.#tokens[this.#index + 1]];
    if (kind === 'word' && after?.kind === 'symbol' && after.text === '(')
      throw refusalAt(place, `a condition cannot call a function, such as ${show(text)}`, USE_SQL);
  }

  get #next(): Token {
    return this.#tokens[this.#index]!;
  }

  #take(): Token {
    return this.#tokens[this.#index++]!;
  }

  /** Whether the next token is this symbol, or this keyword in any case. */
  #isAt(text: string): boolean {
    const { kind } = this.#next;
    return (kind === 'word' || kind === 'symbol') && this.#next.text.toLowerCase() === text;
  }

  #isAtName(): boolean {
    return this.#next.kind === 'word' || this.#next.kind === 'name';
  }

  #skip(text: string): boolean {
    return this.#isAt(text) && this.#take() !== undefined;
  }

  #expected(what: string, remedy?: string): UsageError {
    const { kind, text, place } = this.#next;
    const isSql = kind !== 'string' && kind !== 'name' && ONLY_IN_SQL.test(text);
    const found = kind === 'end' ? 'the end' : show(text);
    return refusalAt(place, `expected ${what}, found ${found}`, isSql ? USE_SQL : remedy);
  }
}
