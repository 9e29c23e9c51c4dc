//! Converts the dates of Parquet and Avro files that Spark wrote in its legacy calendar, which is
//! Julian before 15 October 1582. Lance, like Arrow, counts all days in the Gregorian calendar.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, StructArray,
    cast::AsArray,
    types::{Date32Type, Int64Type},
};
use arrow_schema::{DataType, Schema, TimeUnit};
use lancewright_file::{Error, Result};

use super::normalize::map_leaves;
use crate::{
    calendar::{SECONDS_PER_DAY, days_of},
    errors::{excerpt, unsupported},
};

/// 15 October 1582, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// 1 January 1900. Before it, the legacy calendar's time zones also have other offsets.
const FIRST_COMMON_DAY: i64 = -25_567;

/// What a file's metadata says of its calendar.
#[derive(Clone, Copy, Default)]
pub struct SparkCalendar {
    pub is_spark: bool,
    is_legacy: bool,
    is_int96_legacy: bool,
    is_utc: bool,
}

impl SparkCalendar {
    /// `value_of` looks up a key of the file's metadata.
    pub fn of<'a>(value_of: impl Fn(&str) -> Option<&'a str>) -> Self {
        let value = |name: &str| value_of(&format!("org.apache.spark.{name}"));
        // Releases before 2.4 record their schema, but not their version.
        let version = value("version").or(value("sql.parquet.row.metadata").map(|_| "2"));
        let is_before = |release: [u32; 2]| {
            version.is_some_and(|text| {
                text.split('.').map_while(|n| n.parse::<u32>().ok()).lt(release)
            })
        };
        Self {
            is_spark: version.is_some(),
            is_legacy: is_before([3, 0]) || value("legacyDateTime").is_some(),
            is_int96_legacy: is_before([3, 1]) || value("legacyINT96").is_some(),
            is_utc: matches!(value("timeZone"), Some("UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00")),
        }
    }

    /// Gives each date and time the count that has the same year, month and day in the Gregorian
    /// calendar. `int96` has the numbers of the leaves that were stored as INT96.
    pub fn rebase(
        self,
        rows: StructArray,
        schema: &Schema,
        int96: &[usize],
    ) -> Result<StructArray> {
        if !self.is_legacy && !self.is_int96_legacy {
            return Ok(rows);
        }
        let mut leaves = 0..;
        map_leaves(rows, &mut |column, array| {
            let is_int96 = leaves.next().is_some_and(|leaf| int96.contains(&leaf));
            let name = schema.field(column).name();
            match array.data_type() {
                DataType::Date32 if self.is_legacy => {
                    let rebase = |days: i32| {
                        gregorian_day(days.into())
                            .and_then(|days| i32::try_from(days).ok())
                            .ok_or_else(|| unconvertible(name, NO_SUCH_DAY))
                    };
                    let days = array.as_primitive::<Date32Type>();
                    Ok(Arc::new(days.try_unary::<_, Date32Type, _>(rebase)?))
                }
                // Spark never stores a timestamp without a zone in the legacy calendar.
                DataType::Timestamp(unit, zone)
                    if if is_int96 {
                        self.is_int96_legacy
                    } else {
                        self.is_legacy && zone.is_some()
                    } =>
                {
                    self.rebase_times(&array, *unit, name)
                }
                _ => Ok(array),
            }
        })
    }

    fn rebase_times(self, array: &ArrayRef, unit: TimeUnit, name: &str) -> Result<ArrayRef> {
        let per_day = SECONDS_PER_DAY * 1000i64.pow(unit as u32);
        let rebase = |count: i64| match count.div_euclid(per_day) {
            FIRST_COMMON_DAY.. => Ok(count),
            day if self.is_utc => gregorian_day(day)
                .and_then(|rebased| count.checked_add((rebased - day) * per_day))
                .ok_or_else(|| unconvertible(name, NO_SUCH_DAY)),
            _ => Err(unconvertible(
                name,
                "a time before 1900, whose meaning depends on Spark's time zone",
            )),
        };
        let counts = arrow_cast::cast(array, &DataType::Int64)?;
        let counts = counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(rebase)?;
        Ok(arrow_cast::cast(&counts, array.data_type())?)
    }
}

const NO_SUCH_DAY: &str = "a day that the Gregorian calendar lacks, such as 29 February 1500";

fn unconvertible(name: &str, what: &str) -> Error {
    let message =
        format!("column {} is in Spark's legacy calendar, and has {what}.", excerpt(name));
    let remedy = "write the file again with Spark 3.1 or later, in the rebase mode CORRECTED";
    Error { path: vec![name.into()], ..unsupported(message).with_remedy(remedy) }
}

/// The Gregorian count of the date that is `days` after 1970 in the legacy calendar.
fn gregorian_day(days: i64) -> Option<i64> {
    /// The days from 1 March of the Julian year 0 to 1970.
    const DAYS_BEFORE_1970: i64 = 719_470;
    if days >= FIRST_GREGORIAN_DAY {
        return Some(days);
    }
    let days = days + DAYS_BEFORE_1970;
    let year = (4 * days + 3).div_euclid(1461);
    let day = days - (1461 * year).div_euclid(4);
    let month = (5 * day + 2) / 153;
    days_of(year + month / 10, (month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_julian_day_keeps_its_year_month_and_day() {
        let (mut date, mut count) = ((1582, 10, 4), FIRST_GREGORIAN_DAY - 1);
        while date.0 > -500 {
            assert_eq!(gregorian_day(count), days_of(date.0, date.1, date.2), "{date:?}");
            date = match date {
                (year, 1, 1) => (year - 1, 12, 31),
                (year, 3, 1) => (year, 2, 28 + i64::from(year % 4 == 0)),
                (year, month @ (5 | 7 | 10 | 12), 1) => (year, month - 1, 30),
                (year, month, 1) => (year, month - 1, 31),
                (year, month, day) => (year, month, day - 1),
            };
            count -= 1;
        }
    }
}
