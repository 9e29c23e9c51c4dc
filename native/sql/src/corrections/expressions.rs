//! Picks the correction for each kind of expression.

use std::mem;

use datafusion::{
    arrow::datatypes::DataType,
    common::{DFSchema, Result, ScalarValue, tree_node::TreeNode},
    execution::SessionState,
    logical_expr::{
        Between, BinaryExpr, Case, Cast, Expr, ExprSchemable, Operator, TryCast, binary_expr,
        expr::{InList, ScalarFunction},
    },
    prelude::lit,
};

use super::{
    aggregates,
    common_type::{as_key, to_compare, to_merge},
    numbers, subqueries, timestamps,
};
use crate::functions::{
    ASSIGNMENT, WRITTEN_CAST, check_pattern, checked_pattern, constant_of, differs_from_arrow,
    opaque, or_default, sql_cast,
};

/// Corrects the root of `expr`.
pub fn correct(mut expr: Expr, schema: &DFSchema, state: &SessionState) -> Result<Expr> {
    expand_in_list(&mut expr)?;
    if let Some(exact) = timestamps::compare_exactly(&expr, schema, state) {
        return Ok(exact);
    }
    let compare = |values: Vec<&mut Expr>| {
        to_compare(&mut values.into_iter().map(|value| (value, schema)).collect::<Vec<_>>())
    };
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => {}
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            return binary(mem::take(left), *op, mem::take(right), schema, state);
        }
        Expr::Negative(value) => return numbers::negative(mem::take(value), schema),
        Expr::InList(InList { list, negated, .. }) if list.is_empty() => return Ok(lit(*negated)),
        Expr::InList(InList { expr, list, .. }) => {
            compare(list.iter_mut().chain([&mut **expr]).collect())?
        }
        Expr::Between(Between { expr, low, high, .. }) => compare(vec![expr, low, high])?,
        Expr::Case(Case { expr, when_then_expr, else_expr }) => {
            let (whens, thens): (Vec<_>, Vec<_>) =
                when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            if let Some(tested) = expr {
                compare(whens.into_iter().chain([&mut **tested]).collect())?;
            }
            let results = thens.into_iter().chain(else_expr.as_deref_mut());
            to_merge(&mut results.map(|value| (value, schema)).collect::<Vec<_>>())?;
        }
        Expr::ScalarFunction(call) => {
            return function(
                ScalarFunction::new_udf(call.func.clone(), mem::take(&mut call.args)),
                schema,
            );
        }
        Expr::AggregateFunction(call) => aggregates::aggregate(call, schema)?,
        Expr::WindowFunction(call) => aggregates::window(call, schema)?,
        Expr::Exists(_)
        | Expr::InSubquery(_)
        | Expr::SetComparison(_)
        | Expr::ScalarSubquery(_) => {
            return subqueries::correct(expr, schema);
        }
        _ => {}
    }
    Ok(expr)
}

fn binary(
    mut left: Expr,
    op: Operator,
    mut right: Expr,
    schema: &DFSchema,
    state: &SessionState,
) -> Result<Expr> {
    use Operator::*;
    match op {
        Eq | NotEq | Lt | LtEq | Gt | GtEq => {
            to_compare(&mut [(&mut left, schema), (&mut right, schema)])?
        }
        IsDistinctFrom | IsNotDistinctFrom => {
            to_compare(&mut [(&mut left, schema), (&mut right, schema)])?;
            let is_same = is_not_distinct(left, right, schema)?;
            return Ok(if op == IsDistinctFrom { !is_same } else { is_same });
        }
        StringConcat => (left, right) = (as_text(left, schema)?, as_text(right, schema)?),
        Plus | Minus | Multiply | Divide | Modulo | BitwiseShiftLeft | BitwiseShiftRight => {
            let types = [&left.get_type(schema)?, &right.get_type(schema)?];
            if !op.is_numerical_operators() {
                if types.iter().all(|ty| ty.is_integer()) {
                    return numbers::shift(left, op, right, schema);
                }
            } else if types.iter().all(|ty| ty.is_numeric()) {
                return numbers::arithmetic(left, op, right, types, schema);
            } else if matches!(op, Plus | Minus) {
                return timestamps::arithmetic(left, op, right, types, schema, state);
            }
        }
        _ => {}
    }
    Ok(binary_expr(left, op, right))
}

/// `left IS NOT DISTINCT FROM right`, as plain equalities. If DataFusion made that operator the key
/// of a join, it would let nulls match in the join's other keys too, or else in none.
fn is_not_distinct(mut left: Expr, mut right: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_constant = |value: &Expr| !value.any_column_refs() && !value.contains_outer();
    if is_constant(&left) || is_constant(&right) {
        return Ok(binary_expr(left, Operator::IsNotDistinctFrom, right));
    }
    to_merge(&mut [(&mut left, schema), (&mut right, schema)])?;
    // Each operand is computed twice, which must be harmless and must not compound.
    let may_repeat = |value: &Expr| -> Result<bool> {
        let is_costly = |part: &Expr| {
            Ok(part.is_volatile_node()
                || matches!(part, Expr::IsNull(_))
                || subqueries::subquery_of(part).is_some())
        };
        let ty = value.get_type(schema)?;
        Ok(!ty.is_nested() && !ty.is_null() && !value.exists(is_costly)?)
    };
    let (a, b) = (left.get_type(schema)?, right.get_type(schema)?);
    if (a == b || (a.is_string() && b.is_string())) && may_repeat(&left)? && may_repeat(&right)? {
        let are_null_alike = left.clone().is_null().eq(right.clone().is_null());
        return Ok(or_default(left).eq(or_default(right)).and(are_null_alike));
    }
    Ok(opaque(binary_expr(left, Operator::IsNotDistinctFrom, right)))
}

fn function(mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    let (function, arguments) = (call.func.clone(), &mut call.args);
    let map = |values: &mut [Expr], change: &dyn Fn(Expr) -> Result<Expr>| {
        values
            .iter_mut()
            .try_for_each(|value| change(mem::take(value)).map(|changed| *value = changed))
    };
    match function.name() {
        WRITTEN_CAST => return written_cast(arguments.swap_remove(0), schema),
        name @ ("coalesce" | "nvl" | "nullif" | "greatest" | "least") => {
            to_merge(&mut arguments.iter_mut().map(|value| (value, schema)).collect::<Vec<_>>())?;
            if !matches!(name, "coalesce" | "nvl") {
                map(arguments, &|value| as_key(value, schema))?;
            }
        }
        "make_array" => {
            _ = to_merge(
                &mut arguments.iter_mut().map(|value| (value, schema)).collect::<Vec<_>>(),
            )?
        }
        "round" | "floor" | "ceil" | "trunc" | "abs" => return Ok(numbers::rounding(call)),
        "concat" | "concat_ws" => map(arguments, &|value| as_text(value, schema))?,
        "to_char" if arguments.len() == 2 => match constant_of(&arguments[1]) {
            Some(ScalarValue::Utf8(Some(pattern))) => check_pattern(&pattern)?,
            _ => map(&mut arguments[1..], &|pattern| Ok(checked_pattern(pattern)))?,
        },
        "timezone" | "date_part" => return timestamps::function(call, schema),
        name if name.starts_with(ASSIGNMENT) => {
            let ty = Expr::ScalarFunction(call.clone()).get_type(schema)?;
            if (ty.is_decimal() || ty.is_integer()) && constant_of(&call.args[0]).is_none() {
                map(&mut call.args, &|value| numbers::in_full(value, schema))?;
            }
        }
        _ => {}
    }
    Ok(Expr::ScalarFunction(call))
}

fn written_cast(mut cast: Expr, schema: &DFSchema) -> Result<Expr> {
    let or_null = matches!(cast, Expr::TryCast(_));
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &mut cast
    else {
        return Ok(cast);
    };
    let to = field.data_type();
    if to.is_integer() || to.is_decimal() {
        **value = numbers::in_full(mem::take(value), schema)?;
    }
    match differs_from_arrow(&value.get_type(schema)?, to) {
        true => Ok(sql_cast(mem::take(value), to, or_null)),
        false => Ok(cast),
    }
}

/// Spells a value that is joined to text as a cast to text does.
fn as_text(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let is_respelled = match &value {
        // Typing each level of a long chain of `||` would take quadratic time.
        Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. }) => false,
        _ => differs_from_arrow(&value.get_type(schema)?, &DataType::Utf8),
    };
    Ok(if is_respelled { sql_cast(value, &DataType::Utf8, false) } else { value })
}

/// Rewrites `x IN (array)`, for a constant array, to a list of the array's items.
fn expand_in_list(expr: &mut Expr) -> Result<()> {
    let Expr::InList(InList { list, .. }) = expr else { return Ok(()) };
    let [only @ Expr::ScalarFunction(_)] = &list[..] else { return Ok(()) };
    let Some(ScalarValue::List(array)) = constant_of(only) else { return Ok(()) };
    let items = array.value(0);
    *list = (0..items.len())
        .map(|item| ScalarValue::try_from_array(&items, item).map(lit))
        .collect::<Result<_>>()?;
    Ok(())
}
