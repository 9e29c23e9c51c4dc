//! Spans of time. Arrow has two types for them: a *duration* is a count of one unit, as the
//! difference of two timestamps is, and an *interval* has months, days and nanoseconds.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{
            Array, ArrayRef, AsArray, Int32Array, Int64Array, IntervalMonthDayNanoArray,
            StructArray,
        },
        compute::try_binary,
        datatypes::{
            DataType, Decimal128Type, Field, Fields, Float64Type, Int64Type, IntervalMonthDayNano,
            IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
        },
        error::ArrowError,
        temporal_conversions::NANOSECONDS_IN_DAY,
    },
    common::Result,
    logical_expr::Expr,
};
use lancewright_base::Code;

use super::{Function, cast_strictly};
use crate::failure::refusal;

pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// The digits after the point that seconds have in `unit`.
pub fn places_of(unit: TimeUnit) -> usize {
    9 - nanos_in(unit).ilog10() as usize
}

pub fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

pub fn is_span(ty: &DataType) -> bool {
    matches!(ty, DataType::Duration(_) | DataType::Interval(_))
}

/// Converts a span to an interval. The whole days of a duration become the interval's days.
pub fn as_interval(span: Expr) -> Expr {
    Function::giving("as interval", INTERVAL, |given, rows| {
        Ok(Arc::new(intervals_of(&given[0].to_array(rows)?)?))
    })
    .call([span])
}

/// Converts a span to a duration in microseconds, which sorts and adds up by its length.
pub fn as_duration(span: Expr) -> Expr {
    let unit = TimeUnit::Microsecond;
    Function::giving("as duration", DataType::Duration(unit), move |given, rows| {
        durations_of(&given[0].to_array(rows)?, unit)
    })
    .call([span])
}

/// A span's length in nanoseconds, by which SQL compares spans. A month counts as 30 days.
pub fn length_of(span: Expr) -> Expr {
    let ty = DataType::Decimal128(38, 0);
    Function::giving("length of", ty.clone(), move |given, rows| {
        let lengths = intervals_of(&given[0].to_array(rows)?)?.unary::<_, Decimal128Type>(nanos_of);
        Ok(Arc::new(lengths.with_data_type(ty.clone())))
    })
    .call([span])
}

/// `extract(epoch FROM span)`, in which a year counts as 365.25 days.
pub fn seconds_of(span: Expr) -> Expr {
    const SECONDS_BEYOND_TWELVE_MONTHS: f64 = 5.25 * 86_400.0;
    Function::giving("seconds of", DataType::Float64, |given, rows| {
        let seconds = |span: IntervalMonthDayNano| {
            nanos_of(span) as f64 / 1e9 + f64::from(span.months / 12) * SECONDS_BEYOND_TWELVE_MONTHS
        };
        Ok(Arc::new(intervals_of(&given[0].to_array(rows)?)?.unary::<_, Float64Type>(seconds)))
    })
    .call([span])
}

/// A span times an integer.
pub fn multiple_of(span: Expr, times: Expr) -> Expr {
    let multiply = |span: IntervalMonthDayNano, times: i64| {
        let part = |count: i32| i32::try_from(i64::from(count).checked_mul(times)?).ok();
        let product = || {
            Some(IntervalMonthDayNano::new(
                part(span.months)?,
                part(span.days)?,
                span.nanoseconds.checked_mul(times)?,
            ))
        };
        product().ok_or_else(|| {
            ArrowError::ComputeError(format!("An interval times {times} is too long"))
        })
    };
    Function::giving("multiple of", INTERVAL, move |given, rows| {
        let times = cast_strictly(&given[1].to_array(rows)?, &DataType::Int64)?;
        let products: IntervalMonthDayNanoArray = try_binary(
            &intervals_of(&given[0].to_array(rows)?)?,
            times.as_primitive::<Int64Type>(),
            multiply,
        )?;
        Ok(Arc::new(products))
    })
    .call([span, times])
}

/// The fields of the struct that stands for an interval in a result.
pub fn interval_fields() -> Fields {
    let parts =
        [("months", DataType::Int32), ("days", DataType::Int32), ("nanoseconds", DataType::Int64)];
    parts.into_iter().map(|(name, ty)| Field::new(name, ty, true)).collect()
}

pub fn interval_structs(spans: &ArrayRef) -> Result<ArrayRef> {
    let spans = intervals_of(spans)?;
    let (months, days, nanos): (Int32Array, Int32Array, Int64Array) = (
        spans.unary(|span| span.months),
        spans.unary(|span| span.days),
        spans.unary(|span| span.nanoseconds),
    );
    let parts: Vec<ArrayRef> = vec![Arc::new(months), Arc::new(days), Arc::new(nanos)];
    Ok(Arc::new(StructArray::try_new(interval_fields(), parts, spans.nulls().cloned())?))
}

/// Converts spans to durations. Fails for one that has months, or is no whole count of `unit`.
pub fn durations_of(spans: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef> {
    let (ty, step) = (DataType::Duration(unit), i128::from(nanos_in(unit)));
    let counts = intervals_of(spans)?.try_unary::<_, Int64Type, _>(|span| {
        let count = i64::try_from(nanos_of(span) / step)
            .ok()
            .filter(|_| span.months == 0 && nanos_of(span) % step == 0);
        count.ok_or_else(|| {
            let problem = format!(
                "An interval must be a whole number of {}s here, without months.",
                format!("{unit:?}").to_lowercase()
            );
            refusal(Code::InvalidValue, problem, "use extract(epoch FROM it)")
        })
    })?;
    cast_strictly(&counts, &ty)
}

fn intervals_of(spans: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    let DataType::Duration(unit) = spans.data_type() else {
        return Ok(cast_strictly(spans, &INTERVAL)?.as_primitive().clone());
    };
    let (step, counts) = (nanos_in(*unit), cast_strictly(spans, &DataType::Int64)?);
    let per_day = NANOSECONDS_IN_DAY / step;
    Ok(counts.as_primitive::<Int64Type>().try_unary::<_, IntervalMonthDayNanoType, _>(|count| {
        let days = i32::try_from(count / per_day).map_err(|_| {
            ArrowError::ComputeError("A duration is too long for an interval".into())
        })?;
        Ok::<_, ArrowError>(IntervalMonthDayNano::new(0, days, count % per_day * step))
    })?)
}

fn nanos_of(span: IntervalMonthDayNano) -> i128 {
    let days = i128::from(span.months) * 30 + i128::from(span.days);
    days * i128::from(NANOSECONDS_IN_DAY) + i128::from(span.nanoseconds)
}
