//! Converts local times to timestamps with a time zone. Arrow's cast fails for the times that a
//! clock change skips or repeats.

use std::sync::Arc;

use chrono::{DateTime, LocalResult, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::{
    arrow::{
        array::{AsArray, timezone::Tz},
        compute::cast,
        datatypes::{DataType, Field, Int64Type, TimeUnit},
        error::ArrowError,
    },
    common::Result,
    logical_expr::ScalarUDF,
};

use super::{Function, nanos_in};

/// A function that interprets zoneless timestamps as local times in `zone`. Its result is in UTC, the
/// session's zone.
pub fn in_zone(unit: TimeUnit, zone: &str) -> Result<Arc<ScalarUDF>> {
    let (rules, ty) = (zone.parse::<Tz>()?, DataType::Timestamp(unit, Some("UTC".into())));
    let field = Field::new("", ty.clone(), true);
    let per_second = nanos_in(TimeUnit::Second) / nanos_in(unit);
    let instant_of = move |count: i64| {
        let local = DateTime::from_timestamp(count.div_euclid(per_second), 0)?.naive_utc();
        count.checked_sub(i64::from(offset_at(local, rules)?) * per_second)
    };
    let function = Function::new(
        &format!("in zone {zone} {unit:?}"),
        move |_| Ok(field.clone()),
        move |given, rows| {
            let counts = cast(&given[0].to_array(rows)?, &DataType::Int64)?;
            let timestamps =
                counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|count| {
                    instant_of(count).ok_or_else(|| {
                        ArrowError::CastError(format!("a time is beyond the range of {ty}"))
                    })
                })?;
            Ok(cast(&timestamps, &ty)?)
        },
    );
    Ok(function.shared())
}

/// The UTC offset of a local time, in seconds. As in PostgreSQL, a repeated time is taken as the
/// later one, and a skipped time has the offset from before the change.
fn offset_at(local: NaiveDateTime, rules: Tz) -> Option<i32> {
    let offset = match rules.offset_from_local_datetime(&local) {
        LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => offset,
        LocalResult::None => {
            rules.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?)
        }
    };
    Some(offset.fix().local_minus_utc())
}
