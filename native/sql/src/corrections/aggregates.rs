//! Corrects the calls of aggregate and window functions.

use std::{mem, sync::Arc};

use datafusion::{
    arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit},
    common::{DFSchema, Result},
    logical_expr::{
        AggregateUDF, Expr, ExprSchemable, SortExpr, WindowFrame, WindowFrameBound,
        WindowFrameUnits, WindowFunctionDefinition,
        expr::{AggregateFunction, WindowFunction},
    },
};

use lancewright_base::Code;

use super::{
    common_type::{as_key, as_sort_key, to_merge},
    numbers::as_double,
};
use crate::{
    failure::refusal,
    functions::{as_duration, exact_aggregate, without_monotonicity, without_subtracting},
};

/// DataFusion adds decimals of more than 38 digits in 256 bits, unchecked. This leaves room for ten
/// billion rows.
const MAX_SUMMED_DIGITS: u8 = 66;

/// The aggregates that compare their values.
const COMPARING: [&str; 2] = ["min", "max"];

/// The aggregates that DataFusion takes to rise or fall steadily as a window's frame grows.
const MONOTONIC: [&str; 3] = ["min", "max", "count"];

/// The aggregates that may give a value between two of theirs.
const INTERPOLATING: [&str; 3] = ["avg", "median", "percentile_cont"];

/// The starts of the names of the aggregates that add up floats, or take no row back.
const ACCUMULATING: [&str; 9] =
    ["sum", "avg", "var", "stddev", "covar", "corr", "regr_", "bool_", "bit_"];

pub fn aggregate(call: &mut AggregateFunction, schema: &DFSchema) -> Result<()> {
    if call.func.name() != "percentile_cont" {
        sort_keys(&mut call.params.order_by, schema)?;
    }
    arguments(&mut call.func, &mut call.params.args, call.params.distinct, schema).map(drop)
}

pub fn window(call: &mut WindowFunction, schema: &DFSchema) -> Result<()> {
    let WindowFunction { fun, params } = call;
    sort_keys(&mut params.order_by, schema)?;
    if let ([key], true) = (&mut params.order_by[..], has_range_offset(&params.window_frame)) {
        key.expr = with_room_for_offsets(mem::take(&mut key.expr), schema)?;
    }
    for key in &mut params.partition_by {
        *key = as_sort_key(mem::take(key), schema)?;
    }
    match fun {
        WindowFunctionDefinition::AggregateUDF(function) => {
            let is_exact = arguments(function, &mut params.args, params.distinct, schema)?;
            let is_accumulating =
                ACCUMULATING.iter().any(|start| function.name().starts_with(start));
            if is_accumulating
                && !is_exact
                && !params.distinct
                && !params.window_frame.is_ever_expanding()
            {
                *function = without_subtracting(function.clone());
            } else if MONOTONIC.contains(&function.name()) {
                *function = without_monotonicity(function.clone());
            }
        }
        WindowFunctionDefinition::WindowUDF(function) => {
            if let ("lag" | "lead", [value, _, default]) = (function.name(), &mut params.args[..]) {
                to_merge(&mut [(value, schema), (default, schema)])?;
            }
        }
    }
    Ok(())
}

fn has_range_offset(frame: &WindowFrame) -> bool {
    let is_offset =
        |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    frame.units == WindowFrameUnits::Range
        && (is_offset(&frame.start_bound) || is_offset(&frame.end_bound))
}

/// Widens the exact number by which a `RANGE` frame is ordered. DataFusion computes the frame's ends
/// in that type, so it would round an offset, and on overflow reach into the rows with a null.
fn with_room_for_offsets(key: Expr, schema: &DFSchema) -> Result<Expr> {
    let (whole_digits, scale) = match key.get_type(schema)? {
        DataType::Decimal128(digits, scale) => (digits as i8 - scale, scale),
        ty if ty.is_integer() => (20, 0),
        _ => return Ok(key),
    };
    let spare = (DECIMAL128_MAX_PRECISION as i8 - whole_digits - scale) / 2;
    key.cast_to(&DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale + spare), schema)
}

/// Corrects a call's first argument, and picks the function for its type. Returns whether that is
/// our exact `sum` or `avg`.
fn arguments(
    function: &mut Arc<AggregateUDF>,
    arguments: &mut [Expr],
    is_distinct: bool,
    schema: &DFSchema,
) -> Result<bool> {
    let (name, Some(value)) = (function.name(), arguments.first_mut()) else { return Ok(false) };
    let given = mem::take(value);
    *value = match given.get_type(schema)? {
        DataType::Interval(_) if matches!(name, "sum" | "avg") => as_duration(given),
        DataType::Duration(TimeUnit::Second | TimeUnit::Millisecond) if name == "avg" => {
            as_duration(given)
        }
        DataType::Decimal128(..) if name == "avg" => given,
        DataType::Decimal256(digits, _) if name == "sum" && digits > MAX_SUMMED_DIGITS => {
            let problem = format!("sum takes decimals of up to {MAX_SUMMED_DIGITS} digits.");
            return Err(refusal(
                Code::Unsupported,
                problem,
                "CAST the values to a shorter DECIMAL, or to DOUBLE",
            ));
        }
        ty if ty.is_decimal() && INTERPOLATING.contains(&name) => as_double(given, schema)?,
        _ if is_distinct || COMPARING.contains(&name) || INTERPOLATING[1..].contains(&name) => {
            as_key(given, schema)?
        }
        _ => given,
    };
    let exact = exact_aggregate(name, &value.get_type(schema)?);
    Ok(exact.map(|exact| *function = exact).is_some())
}

fn sort_keys(keys: &mut [SortExpr], schema: &DFSchema) -> Result<()> {
    for key in keys {
        key.expr = as_sort_key(mem::take(&mut key.expr), schema)?;
    }
    Ok(())
}
