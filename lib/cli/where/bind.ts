// Makes a predicate of a condition: resolves its names among a dataset's columns, and gives its values their types.
import { showPath } from '../../errors.js';
import {
  type DataType,
  type Field,
  type Predicate,
  and,
  gt,
  inList,
  isNull,
  lte,
  not,
  or,
} from '../../index.js';
import { suggest } from '../../options.js';
import { describeType } from '../../schema/index.js';
import { UsageError } from '../flags.js';
import type { ColumnName, Comparison, Condition, Value } from './parse.js';
import { type Token, refusalAt } from './tokens.js';
import { type Operand, operandFor, untypedOperand } from './values.js';

/** A column that a condition names, and that is not among the known ones. */
export interface UnknownColumn {
  readonly name: Token;
  /** Whether the condition may match more rows if the column is missing, as `IS NULL` does. */
  readonly matchesIfMissing: boolean;
}

/**
 * The predicate that means what `condition` means in SQL. A column that `fields` lacks is a usage error, unless
 * `onUnknown` is given, which is then told of it.
 */
export function bindCondition(
  condition: Condition,
  fields: readonly Field[],
  onUnknown?: (column: UnknownColumn) => void,
): Predicate {
  const bind = (part: Condition, isNegated: boolean): Predicate => {
    if ('operands' in part)
      return { op: part.op, operands: part.operands.map((operand) => bind(operand, isNegated)) };
    if (part.op === 'not') return not(bind(part.operand, !isNegated));

    const name = part.column[0]!;
    const isUnknown = onUnknown !== undefined && fieldsNamed(name, fields).length === 0;
    if (isUnknown) onUnknown({ name, matchesIfMissing: part.op === 'isNull' && !isNegated });
    const { path, type } = isUnknown
      ? { path: part.column.map(({ text }) => text), type: undefined }
      : resolve(part.column, fields);
    const read = (value: Value): Operand =>
      type ? operandFor(value, type, showPath(path)) : untypedOperand(value, showPath(path));
    if (part.op === 'isNull') return isNull(path);
    if (part.op === 'inList') return membership(path, part.values.map(read));
    return comparison(part.op, path, read(part.value));
  };
  return bind(condition, false);
}

/** The error for a name that none of `known` has. */
export function noSuchColumn(
  { text, place }: Token,
  known: readonly Field[],
  parent: string[] = [],
): UsageError {
  const names = known.map(({ name }) => name);
  const { problem } = refusalAt(place, `there is no column ${showPath([...parent, text])}`);
  return new UsageError(`${problem} ${suggest(text, names)}`, { column: place.character });
}

function resolve(column: ColumnName, fields: readonly Field[]): { path: string[]; type: DataType } {
  const path: string[] = [];
  let type: DataType = { kind: 'struct', fields };
  for (const name of column) {
    if (type.kind !== 'struct')
      throw refusalAt(name.place, `column ${showPath(path)} is ${describeType(type)}, which has no fields`);
    const [field, other]: readonly Field[] = fieldsNamed(name, type.fields);
    if (!field) throw noSuchColumn(name, type.fields, path);
    if (other) {
      const problem = `this may be ${showPath([field.name])} or ${showPath([other.name])}`;
      throw refusalAt(name.place, problem, 'spell it in its own case');
    }
    path.push(field.name);
    type = field.type;
  }
  return { path, type };
}

/** As in our SQL, a name without quotes matches in any case, unless a field has just that spelling. */
function fieldsNamed({ kind, text }: Token, fields: readonly Field[]): Field[] {
  const exact = fields.filter(({ name }) => name === text);
  if (exact.length > 0 || kind === 'name') return exact;
  return fields.filter(({ name }) => name.toLowerCase() === text.toLowerCase());
}

/** Among integers, `< 1.5` and `<= 1.5` are both `<= 1`, and nothing equals 1.5. */
function comparison(op: Comparison, column: string[], { literal, isExact }: Operand): Predicate {
  if (isExact) return { op, column, value: literal };
  const [isBelow, isAbove] = [lte(column, literal), gt(column, literal)];
  // These are not constants, because for a null they must be neither true nor false.
  if (op === 'eq') return and(isBelow, isAbove);
  if (op === 'ne') return or(isBelow, isAbove);
  return op === 'lt' || op === 'lte' ? isBelow : isAbove;
}

function membership(column: string[], operands: readonly Operand[]): Predicate {
  const literals = operands.filter(({ isExact }) => isExact).map(({ literal }) => literal);
  return literals.length > 0 ? inList(column, literals) : comparison('eq', column, operands[0]!);
}
