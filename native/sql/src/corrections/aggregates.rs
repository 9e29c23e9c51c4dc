//! Corrects the calls of aggregate and window functions.

use std::{mem, sync::Arc};

use datafusion::{
    arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, TimeUnit},
    common::{DFSchema, Result, ScalarValue},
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
    if let ([key], Some(places)) = (&mut params.order_by[..], offset_places(&params.window_frame)) {
        key.expr = with_room_for_offsets(mem::take(&mut key.expr), places, schema)?;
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

/// The most digits after the point in the offsets of a `RANGE` frame, or `None` if it has no offset.
fn offset_places(frame: &WindowFrame) -> Option<usize> {
    let places = |bound: &WindowFrameBound| match bound {
        _ if bound.is_unbounded() || frame.units != WindowFrameUnits::Range => None,
        WindowFrameBound::CurrentRow => None,
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => {
            let ScalarValue::Utf8(Some(text)) = offset else { return Some(0) };
            let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let written = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            Some(written.saturating_add_signed(exponent.parse().map_or(0, isize::saturating_neg)))
        }
    };
    places(&frame.start_bound).max(places(&frame.end_bound))
}

/// Widens the exact number by which a `RANGE` frame is ordered. DataFusion computes the frame's ends
/// in that type, so it would round an offset, and on overflow reach into the rows with a null.
fn with_room_for_offsets(key: Expr, places: usize, schema: &DFSchema) -> Result<Expr> {
    let (whole_digits, scale) = match key.get_type(schema)? {
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
            (i64::from(digits) - i64::from(scale), i64::from(scale))
        }
        ty if ty.is_integer() => (20, 0),
        _ => return Ok(key),
    };
    let scale = scale.max(places.min(u8::MAX.into()) as i64);
    let fits = |precision: u8| whole_digits + scale < precision.into();
    let wide = match () {
        _ if fits(DECIMAL128_MAX_PRECISION) => {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale as i8)
        }
        _ if fits(DECIMAL256_MAX_PRECISION) => {
            DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale as i8)
        }
        _ => {
            let problem = "The key and the offset of a RANGE frame have too many digits together.";
            let remedy = "CAST the key to a shorter DECIMAL, or to DOUBLE";
            return Err(refusal(Code::Unsupported, problem, remedy));
        }
    };
    key.cast_to(&wide, schema)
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
