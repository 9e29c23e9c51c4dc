//! The casts for which Arrow's result is not that of SQL.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, Int64Array, StringArray},
        compute::{CastOptions, cast_with_options, kernels::numeric},
        datatypes::{
            DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Float32Type, Float64Type,
            Int64Type, TimeUnit,
        },
    },
    common::Result,
    logical_expr::{Expr, ScalarUDF},
};
use lancewright_base::Code;

use super::{
    Function,
    arithmetic::nearest_doubles,
    cast_strictly,
    spans::{nanos_in, places_of},
};
use crate::{columns::sql_name, failure::refusal};

/// The name of a function that marks a cast as one that the statement spells out. It returns its
/// first argument. Its second names the type, because DataFusion would give `x` and every cast of
/// `x` the same name, and then confuse them.
pub const WRITTEN_CAST: &str = "written cast";

pub fn written_cast() -> Arc<ScalarUDF> {
    let returns = |given: &[Arc<datafusion::arrow::datatypes::Field>]| Ok((*given[0]).clone());
    Function::new(WRITTEN_CAST, returns, |given, rows| given[0].to_array(rows)).shared()
}

/// Whether a cast between these types needs [`sql_cast`].
pub fn differs_from_arrow(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Timestamp(from, _), Timestamp(to, _)) => nanos_in(*to) > nanos_in(*from),
        (Float64, Float32) => true,
        (_, Date32 | Timestamp(..)) => from.is_string(),
        (Timestamp(..) | Time32(_) | Time64(_), _) => to.is_string(),
        _ if from.is_floating() => to.is_integer() || to.is_decimal() || to.is_string(),
        _ => from.is_decimal() && (to.is_integer() || to.is_floating()),
    }
}

/// Casts as PostgreSQL and DuckDB do. With `or_null`, a value that does not fit becomes null.
pub fn sql_cast(value: Expr, to: &DataType, or_null: bool) -> Expr {
    let name = format!("{}cast to {to}", if or_null { "try " } else { "" });
    let (ty, options) = (to.clone(), CastOptions { safe: or_null, ..Default::default() });
    Function::giving(&name, to.clone(), move |given, rows| {
        let values = prepared(given[0].to_array(rows)?, &ty, or_null)?;
        let cast = cast_with_options(&values, &ty, &options)?;
        match ty {
            DataType::Timestamp(unit, _) if values.data_type().is_string() => {
                rounded_by_text(&cast, &values, unit)
            }
            _ => Ok(cast),
        }
    })
    .call([value])
}

/// Brings `values` into a form from which Arrow's cast to `to` gives the right result.
fn prepared(values: ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    use DataType::*;
    let from = values.data_type();
    Ok(match (from, to) {
        (Timestamp(from_unit, _), Timestamp(unit, _)) => {
            let step = nanos_in(*unit) / nanos_in(*from_unit);
            let counts = cast_strictly(&values, &Int64)?;
            let rounded = counts
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(|count| count / step + count % step * 2 / step);
            cast_strictly(&rounded, to)?
        }
        (Timestamp(..) | Time32(_) | Time64(_), _) => map_texts(&values, time_text)?,
        (_, Timestamp(_, Some(_))) => values,
        _ if from.is_string() => {
            let texts = cast_strictly(&values, &Utf8)?;
            if let Some(text) =
                texts.as_string::<i32>().iter().flatten().find(|text| has_offset(text))
            {
                let problem = format!(
                    "{:?} has a UTC offset, which {} cannot hold.",
                    &text[..text.floor_char_boundary(40)],
                    sql_name(to)
                );
                return Err(refusal(Code::InvalidValue, problem, "CAST it to TIMESTAMPTZ first"));
            }
            values
        }
        (_, Float32) => {
            let doubles = nearest_doubles(&values)?;
            let doubles = doubles.as_primitive::<Float64Type>();
            let singles = doubles.unary_opt::<_, Float32Type>(|double| {
                Some(double as f32).filter(|single| single.is_finite() || !double.is_finite())
            });
            if singles.null_count() > doubles.null_count() && !or_null {
                return Err(refusal(
                    Code::InvalidValue,
                    "A number is too large for REAL.",
                    "use DOUBLE",
                ));
            }
            Arc::new(singles)
        }
        _ if to.is_floating() => nearest_doubles(&values)?,
        _ if to.is_string() => map_texts(&values, float_text)?,
        (Decimal128(..), _) => cast_strictly(&values, &Decimal128(DECIMAL128_MAX_PRECISION, 0))?,
        (Decimal256(..), _) => cast_strictly(&values, &Decimal256(DECIMAL256_MAX_PRECISION, 0))?,
        // A float becomes a decimal through its shortest digits.
        _ if to.is_decimal() => map_texts(&values, |text| {
            text.parse::<f64>().map_or(text.into(), |number| number.to_string())
        })?,
        _ => {
            let doubles = cast_strictly(&values, &Float64)?;
            Arc::new(
                doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even),
            )
        }
    })
}

/// Rounds the `timestamps` that Arrow has parsed from `texts`. It drops the digits that `unit` lacks.
fn rounded_by_text(timestamps: &ArrayRef, texts: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef> {
    let places = places_of(unit);
    let carry = |text: &str| {
        let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
        let dropped = fraction.bytes().take_while(u8::is_ascii_digit).nth(places);
        i64::from(dropped >= Some(b'5'))
    };
    let texts = cast_strictly(texts, &DataType::Utf8)?;
    let carries: Int64Array = texts.as_string::<i32>().iter().map(|text| text.map(carry)).collect();
    let counts = numeric::add(&cast_strictly(timestamps, &DataType::Int64)?, &carries)?;
    cast_strictly(&counts, timestamps.data_type())
}

fn map_texts(values: &ArrayRef, change: impl Fn(&str) -> String) -> Result<ArrayRef> {
    let texts = cast_strictly(values, &DataType::Utf8)?;
    Ok(Arc::new(
        texts.as_string::<i32>().iter().map(|text| text.map(&change)).collect::<StringArray>(),
    ))
}

/// Respells a time or a timestamp of RFC 3339 as in `2030-01-31 12:00:00.5+00`.
fn time_text(text: &str) -> String {
    let seconds = text.find(':').unwrap_or(0);
    let (time, offset) =
        text.split_at(text[seconds..].find(['Z', '+', '-']).map_or(text.len(), |at| seconds + at));
    let time = if time.contains('.') { time.trim_end_matches('0') } else { time };
    let offset = if offset == "Z" { "+00" } else { offset.strip_suffix(":00").unwrap_or(offset) };
    time.replacen('T', " ", 1) + offset
}

/// Respells a float's shortest digits as in `1.5`, `1e-05`, `1e+20` and `Infinity`.
fn float_text(text: &str) -> String {
    match text.parse::<f64>() {
        Ok(number)
            if number.is_finite() && number != 0.0 && !(1e-4..1e16).contains(&number.abs()) =>
        {
            let scientific = format!("{number:e}");
            let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
            format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
        }
        _ => text.replace("inf", "Infinity"),
    }
}

/// Whether the text of a timestamp ends in an offset other than zero.
fn has_offset(text: &str) -> bool {
    let after_minutes = text.split_once(':').map_or("", |(_, rest)| rest);
    after_minutes
        .split_once(['+', '-'])
        .is_some_and(|(_, offset)| offset.contains(|digit| matches!(digit, '1'..='9')))
}

/// Passes on the pattern of `to_char` or its like, unless it has no `%` field. DataFusion would take
/// PostgreSQL's `YYYY-MM-DD` for literal text.
pub fn checked_pattern(pattern: Expr) -> Expr {
    Function::like_argument("checked pattern", |given, rows| {
        let patterns = given[0].to_array(rows)?;
        let texts = cast_strictly(&patterns, &DataType::Utf8)?;
        texts.as_string::<i32>().iter().flatten().try_for_each(check_pattern)?;
        Ok(patterns)
    })
    .call([pattern])
}

pub fn check_pattern(pattern: &str) -> Result<()> {
    // DataFusion takes the two words for the styles of a duration.
    if pattern.contains('%') || ["ISO8601", "pretty"].contains(&pattern) {
        return Ok(());
    }
    let problem =
        format!("The pattern {:?} has no fields.", &pattern[..pattern.floor_char_boundary(40)]);
    Err(refusal(
        Code::Unsupported,
        problem,
        "write it as for strftime, such as '%Y-%m-%d %H:%M:%S'",
    ))
}
