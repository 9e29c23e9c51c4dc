//! Arithmetic and comparisons of dates, timestamps and spans of time.

use datafusion::{
    arrow::{
        datatypes::{DataType, TimeUnit},
        temporal_conversions::NANOSECONDS_IN_DAY,
    },
    common::{DFSchema, Result, ScalarValue},
    execution::SessionState,
    logical_expr::{
        BinaryExpr, Expr, ExprSchemable, Operator, binary_expr,
        expr::ScalarFunction,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
        simplify::SimplifyContext,
    },
    optimizer::simplify_expressions::ExprSimplifier,
    prelude::{cast, lit},
    sql::sqlparser::ast::BinaryOperator,
};

use super::common_type::{common_instant, to_merge};
use crate::functions::{
    as_interval, checked, constant_of, in_zone, is_span, multiple_of, nanos_in, seconds_of,
};

/// Plans the operators that DataFusion lacks: a span times an integer, and a date plus a duration.
#[derive(Debug)]
pub struct SpanOperators;

impl ExprPlanner for SpanOperators {
    fn plan_binary_op(
        &self,
        both: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let is = |value: &Expr, kind: fn(&DataType) -> bool| {
            value.get_type(schema).is_ok_and(|ty| kind(&ty))
        };
        let RawBinaryExpr { op, left, right } = &both;
        Ok(match op {
            BinaryOperator::Multiply if is(right, is_span) && is(left, DataType::is_integer) => {
                PlannerResult::Planned(multiple_of(both.right, both.left))
            }
            BinaryOperator::Multiply if is(right, DataType::is_integer) && is(left, is_span) => {
                PlannerResult::Planned(multiple_of(both.left, both.right))
            }
            BinaryOperator::Plus | BinaryOperator::Minus
                if is(right, |ty| matches!(ty, DataType::Duration(_)))
                    && is(left, |ty| *ty == DataType::Date32) =>
            {
                let left = cast(both.left, DataType::Timestamp(TimeUnit::Millisecond, None));
                PlannerResult::Original(RawBinaryExpr { left, ..both })
            }
            _ => PlannerResult::Original(both),
        })
    }
}

/// Corrects `+` or `-` with a date, a timestamp or a span. The result's unit holds both operands,
/// where DataFusion would keep the left one's and drop what is finer.
pub fn arithmetic(
    mut left: Expr,
    op: Operator,
    mut right: Expr,
    types: [&DataType; 2],
    schema: &DFSchema,
    state: &SessionState,
) -> Result<Expr> {
    use DataType::*;
    let (unit, zone) = match types {
        [other, Date32 | Timestamp(..)]
            if op == Operator::Plus && (other.is_integer() || is_span(other)) =>
        {
            return arithmetic(right, op, left, [types[1], other], schema, state);
        }
        [Date32, days] if days.is_integer() => {
            let sum = checked(cast(cast(left, Int32), Int64), op, right.cast_to(&Int64, schema)?);
            return Ok(cast(cast(sum, Int32), Date32));
        }
        [Date32, span] if is_span(span) => (TimeUnit::Millisecond, None),
        [Timestamp(unit, zone), span] if is_span(span) => (*unit, zone.clone()),
        _ => {
            if types.iter().all(|ty| is_span(ty))
                || common_instant(&types.map(Clone::clone)).is_some()
            {
                to_merge(&mut [(&mut left, schema), (&mut right, schema)])?;
            }
            return Ok(binary_expr(left, op, right));
        }
    };
    let unit = unit.max(match (types[1], value_of(&right, state)) {
        (Duration(unit), _) => *unit,
        (_, Some(ScalarValue::IntervalMonthDayNano(span))) => {
            let units = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond];
            let nanos = span.map_or(0, |span| span.nanoseconds);
            units
                .into_iter()
                .find(|&unit| nanos % nanos_in(unit) == 0)
                .unwrap_or(TimeUnit::Nanosecond)
        }
        _ => TimeUnit::Microsecond,
    });
    if let Duration(_) = types[1] {
        right = right.cast_to(&Duration(unit), schema)?;
    }
    Ok(binary_expr(left.cast_to(&Timestamp(unit, zone), schema)?, op, right))
}

/// Corrects `AT TIME ZONE` and `extract`.
pub fn function(mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    let [word, value] = &call.args[..] else { return Ok(Expr::ScalarFunction(call)) };
    let Some(ScalarValue::Utf8(Some(word))) = constant_of(word) else {
        return Ok(Expr::ScalarFunction(call));
    };
    let (value, ty) = (value.clone(), value.get_type(schema)?);
    match (call.name(), ty) {
        ("timezone", DataType::Timestamp(unit, None)) => {
            return Ok(in_zone(unit, &word)?.call(vec![value]));
        }
        ("date_part", ty) if is_span(&ty) && word.eq_ignore_ascii_case("epoch") => {
            return Ok(seconds_of(value));
        }
        // Of a duration, DataFusion would give all the hours and not those after the last whole day.
        ("date_part", DataType::Duration(_)) => call.args[1] = as_interval(value),
        _ => {}
    }
    Ok(Expr::ScalarFunction(call))
}

/// Rewrites a comparison of a date or timestamp with a constant, so that the constant has the other
/// side's type. DataFusion would cast both sides to one unit, which may truncate the constant, or
/// overflow on a date such as 9999-12-31.
pub fn compare_exactly(expr: &Expr, schema: &DFSchema, state: &SessionState) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
    let (value, op, constant) =
        if right.any_column_refs() { (right, op.swap()?, left) } else { (left, *op, right) };
    if !matches!(
        op,
        Operator::Eq
            | Operator::NotEq
            | Operator::Lt
            | Operator::LtEq
            | Operator::Gt
            | Operator::GtEq
    ) {
        return None;
    }
    let (ty, given) = (value.get_type(schema).ok()?, constant.get_type(schema).ok()?);
    let (step, given_step) = (nanos_of(&ty)?, nanos_of(&given)?);
    if step == given_step
        || !is_utc(&ty)
        || !is_utc(&given)
        || constant.any_column_refs()
        || constant.is_volatile()
    {
        return None;
    }
    let nanos = i128::from(count_of(constant, state)?) * given_step;

    let (least, most) = if ty == DataType::Date32 {
        (i32::MIN.into(), i32::MAX.into())
    } else {
        (i64::MIN, i64::MAX)
    };
    let floor = nanos.div_euclid(step);
    let count = floor.clamp(least.into(), most.into()) as i64;
    let (op, count) = match op {
        _ if i128::from(count) * step == nanos => (op, count),
        // The type cannot hold the constant. `< least` is always false and `>= least` always true,
        // and both stay null for a null.
        Operator::Eq => (Operator::Lt, least),
        Operator::NotEq => (Operator::GtEq, least),
        Operator::Lt | Operator::LtEq if floor < least.into() => (Operator::Lt, least),
        Operator::Lt | Operator::LtEq => (Operator::LtEq, count),
        _ if floor < least.into() => (Operator::GtEq, least),
        _ => (Operator::Gt, count),
    };
    Some(binary_expr((**value).clone(), op, lit(ScalarValue::from(count).cast_to(&ty).ok()?)))
}

fn nanos_of(ty: &DataType) -> Option<i128> {
    Some(match ty {
        DataType::Date32 => NANOSECONDS_IN_DAY.into(),
        DataType::Timestamp(unit, _) => nanos_in(*unit).into(),
        _ => return None,
    })
}

/// Whether `ty` has no time zone or has UTC. Only then can it be compared with a zoneless value by
/// its count alone.
fn is_utc(ty: &DataType) -> bool {
    !matches!(ty, DataType::Timestamp(_, Some(zone)) if !matches!(&**zone, "UTC" | "+00:00"))
}

/// Evaluates a constant date or timestamp, as a count of its own unit.
fn count_of(constant: &Expr, state: &SessionState) -> Option<i64> {
    match value_of(constant, state)?.cast_to(&DataType::Int64).ok()? {
        ScalarValue::Int64(count) => count,
        _ => None,
    }
}

/// Evaluates `expr`, if it is a constant.
fn value_of(expr: &Expr, state: &SessionState) -> Option<ScalarValue> {
    let now = state.execution_props().query_execution_start_time;
    let context = SimplifyContext::builder()
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(now);
    let simplifier = ExprSimplifier::new(context.build());
    let coerced = simplifier.coerce(expr.clone(), &DFSchema::empty()).ok()?;
    simplifier.simplify(coerced).ok()?.as_literal().cloned()
}
