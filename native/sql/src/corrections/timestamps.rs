//! Comparisons and casts of dates and timestamps.

use datafusion::{
    arrow::datatypes::{DataType, TimeUnit},
    common::{DFSchema, Result, ScalarValue},
    execution::SessionState,
    logical_expr::{
        BinaryExpr, Expr, ExprSchemable, Operator, binary_expr, simplify::SimplifyContext,
    },
    optimizer::simplify_expressions::ExprSimplifier,
    prelude::lit,
};

use crate::functions::in_zone;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Rewrites `AT TIME ZONE` of a local time, so that it also accepts the times that a clock change
/// skips or repeats. Returns whether `expr` changed.
pub fn resolve_local_time(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let Expr::ScalarFunction(call) = expr else { return Ok(false) };
    let ("timezone", [Expr::Literal(zone, _), value]) = (call.name(), &call.args[..]) else {
        return Ok(false);
    };
    let (Some(Some(zone)), DataType::Timestamp(unit, None)) =
        (zone.try_as_str(), value.get_type(schema)?)
    else {
        return Ok(false);
    };
    *expr = in_zone(unit, &zone.into())?.call(vec![value.clone()]);
    Ok(true)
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
        DataType::Date32 => NANOS_PER_DAY,
        DataType::Timestamp(TimeUnit::Second, _) => 1_000_000_000,
        DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1,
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
    let now = state.execution_props().query_execution_start_time;
    let context = SimplifyContext::builder()
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(now);
    let simplifier = ExprSimplifier::new(context.build());
    let value =
        simplifier.simplify(simplifier.coerce(constant.clone(), &DFSchema::empty()).ok()?).ok()?;
    match value.as_literal()?.cast_to(&DataType::Int64).ok()? {
        ScalarValue::Int64(count) => count,
        _ => None,
    }
}
