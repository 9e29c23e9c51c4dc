// Checks a predicate against a schema, and spells it as the addon's postfix program.
import { ValueRejection } from '../columns/value-rejection.js';
import { LanceError, invalidArgument, show, showPath } from '../errors.js';
import { isRecord, suggest } from '../options.js';
import type { Predicate } from '../schema/predicate.js';
import { type DataType, type Field, describeType } from '../schema/types.js';
import { type Term, method, option, phrase } from '../wording.js';
import { type PackedList, operandOf, packLiterals } from './literals.js';

export interface Filter {
  /** The postfix program, as the JSON that the addon's filter parses. */
  readonly program: string;
  /** The long lists of literals, to which the program refers by index. */
  readonly lists?: readonly PackedList[];
  /** The top-level columns that the predicate reads. */
  readonly columns: ReadonlySet<string>;
}

type Instruction = Readonly<Record<string, unknown>>;
type Comparison = Extract<Predicate, { value: unknown }>['op'];

const MAX_TERMS = 100_000;
/** The most values in all the lists of one predicate. */
const MAX_LISTED_VALUES = 10_000_000;
/** A shorter list of literals is spelt out in the program. */
const MIN_PACKED_VALUES = 64;
const COMPARISONS = new Set(['eq', 'ne', 'lt', 'lte', 'gt', 'gte']);
const NOT: Instruction = { op: 'not' };
const UNKNOWN: Instruction = { op: 'unknown' };

/** `optionName` is the option that errors name. */
export function compileFilter(predicate: unknown, fields: readonly Field[], optionName = 'where'): Filter {
  const source = option(optionName);
  const reversed: Instruction[] = [];
  const columns = new Set<string>();
  const pending = [predicate];
  const lists: PackedList[] = [];
  for (let terms = 0, listed = 0; pending.length > 0; terms++) {
    const term = pending.pop();
    if (!isRecord(term)) throw notAPredicate(term, source);
    if (
      term.op === 'inList' &&
      Array.isArray(term.values) &&
      (listed += term.values.length) > MAX_LISTED_VALUES
    ) {
      const problem = phrase`The predicate has more than ${MAX_LISTED_VALUES} values in ${method('inList')}.`;
      throw new LanceError('LIMIT_EXCEEDED', problem, { remedy: 'split the values over several calls' });
    }
    if (terms + (Array.isArray(term.operands) ? term.operands.length : 0) > MAX_TERMS) {
      throw new LanceError(
        'LIMIT_EXCEEDED',
        `The predicate has more than ${MAX_TERMS} terms, or contains itself.`,
        { remedy: phrase`use ${method('inList')} for many values` },
      );
    }
    if ((term.op === 'and' || term.op === 'or') && Array.isArray(term.operands)) {
      reversed.push({ op: term.op, count: term.operands.length });
      for (const operand of term.operands) pending.push(operand);
    } else if (term.op === 'not') {
      reversed.push(NOT);
      pending.push(term.operand);
    } else {
      const isKnown =
        term.op === 'isNull' ||
        COMPARISONS.has(term.op as string) ||
        (term.op === 'inList' && Array.isArray(term.values));
      if (!isKnown) throw notAPredicate(term, source);
      const { path, type } = resolveColumn(term.column, fields, source);
      columns.add(path[0]!);
      reversed.push(...instructionsOf(term as Predicate, path, type, lists, source).toReversed());
    }
  }
  return { program: JSON.stringify(reversed.toReversed()), lists, columns };
}

/** The top-level columns that a predicate names. It passes over whatever `compileFilter` would refuse. */
export function columnsNamedBy(predicate: unknown): Set<string> {
  const [names, pending] = [new Set<string>(), [predicate]];
  for (let terms = 0; pending.length > 0 && terms <= MAX_TERMS; terms++) {
    const term = pending.pop();
    if (!isRecord(term)) continue;
    const [name]: unknown[] = [term.column].flat();
    if (typeof name === 'string') names.add(name);
    for (const operand of Array.isArray(term.operands) ? term.operands.slice(0, MAX_TERMS) : [term.operand])
      if (operand) pending.push(operand);
  }
  return names;
}

function notAPredicate(term: unknown, source: Term): LanceError {
  const hint = typeof term === 'string' ? ' SQL text is not a predicate.' : '';
  return invalidArgument(
    phrase`${source}: expected a predicate made by eq, gt, and or the like, received ${show(term)}.${hint}`,
  );
}

function resolveColumn(
  column: unknown,
  fields: readonly Field[],
  source: Term,
): { path: string[]; type: DataType } {
  const path: unknown[] = Array.isArray(column) ? column : [column];
  if (path.length === 0 || !path.every((name) => typeof name === 'string')) {
    throw invalidArgument(
      phrase`${source}: a column is a name or an array of names, received ${show(column)}.`,
    );
  }
  let type: DataType = { kind: 'struct', fields };
  for (const [depth, name] of path.entries()) {
    // A column that has only been null so far may yet turn out to be a struct.
    if (type.kind === 'null') return { path: path.slice(0, depth), type };
    const siblings: readonly Field[] = type.kind === 'struct' ? type.fields : [];
    const field = siblings.find((candidate) => candidate.name === name);
    if (!field) {
      const hint =
        type.kind !== 'struct'
          ? `${showPath(path.slice(0, depth))} is ${describeType(type)}, not a struct.`
          : name.includes('.')
            ? `A path into a struct is an array, such as ${show(name.split('.'))}.`
            : suggest(
                name,
                siblings.map((sibling) => sibling.name),
              );
      throw invalidArgument(
        phrase`${source}: there is no column ${showPath(path.slice(0, depth + 1))}. ${hint}`,
        {
          path,
        },
      );
    }
    type = field.type;
  }
  return { path, type };
}

/** The instructions for one comparison. A long list of literals is added to `lists`. */
function instructionsOf(
  term: Predicate,
  path: string[],
  type: DataType,
  lists: PackedList[],
  source: Term,
): Instruction[] {
  if (term.op === 'isNull') return [{ op: 'isNull', path }];
  const given: readonly unknown[] =
    'values' in term ? term.values : 'value' in term ? [term.value] : [undefined];
  const hasNull = given.includes(null) || given.includes(undefined);
  const values = hasNull ? given.filter((value) => value !== null && value !== undefined) : given;
  const orUnknown = hasNull ? [UNKNOWN, { op: 'or', count: 2 }] : [];
  if (given.length === 0) return [{ op: 'or', count: 0 }];
  if (values.length === 0 || type.kind === 'null') return [UNKNOWN];

  let operands;
  try {
    const packed = values.length >= MIN_PACKED_VALUES && packLiterals(values, type);
    if (packed)
      return [{ op: 'test', path, test: 'in', values: { list: lists.push(packed) - 1 } }, ...orUnknown];
    operands = values.map((value) => operandOf(value, type));
  } catch (thrown) {
    if (!(thrown instanceof ValueRejection)) throw thrown;
    throw invalidArgument(phrase`${source}: cannot compare column ${showPath(path)}: ${thrown.problem}.`, {
      path,
      value: thrown.value,
    });
  }
  const { kind, value, isExact } = operands[0]!;
  const test = (name: string, against: unknown[]): Instruction => ({
    op: 'test',
    path,
    test: name,
    values: { [kind]: against },
  });
  const isIn = test(
    'in',
    operands.filter((operand) => operand.isExact).map((operand) => operand.value),
  );
  if (term.op === 'inList') return [isIn, ...orUnknown];

  const isAbove = test('gt', [value]);
  // An inexact operand has been rounded down, and among integers "below 1.5" is "not above 1".
  const isBelow = isExact ? [test('lt', [value])] : [isAbove, NOT];
  const programs: Record<Comparison, Instruction[]> = {
    eq: [isIn],
    ne: [isIn, NOT],
    lt: isBelow,
    gte: [...isBelow, NOT],
    gt: [isAbove],
    lte: [isAbove, NOT],
  };
  return programs[term.op as Comparison];
}
