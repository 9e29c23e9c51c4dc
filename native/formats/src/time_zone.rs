//! Finds the UTC offset of a local time.

use arrow_array::timezone::Tz;
use chrono::{DateTime, Datelike, LocalResult, NaiveDateTime, Offset, TimeZone as _};
use lancewright_file::{Code, Error, Result, Term, phrase};
use serde::Deserialize;

use crate::errors::excerpt;

/// The library lists each zone's clock changes up to this year.
const LAST_LISTED_YEAR: i32 = 2099;

/// The option `timeZone`.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct TimeZone {
    name: String,
    /// `None` if the name is unknown, which [`Self::check`] reports.
    rules: Option<Tz>,
}

/// Why a local time is no single instant.
pub enum Unresolved {
    /// The clocks were set back, so it occurred twice.
    Repeated,
    /// The clocks were set forward past it, or it is out of range.
    Skipped,
}

impl From<String> for TimeZone {
    fn from(name: String) -> Self {
        Self { rules: name.parse().ok(), name }
    }
}

impl TimeZone {
    pub fn check(&self) -> Result<()> {
        if self.rules.is_some() {
            return Ok(());
        }
        let problem = format!("The time zone {} is unknown.", excerpt(&self.name));
        let example = Term::option("timeZone").set_to("Europe/Paris");
        Err(Error::new(Code::InvalidArgument, problem)
            .with_remedy(phrase!["pass an offset, or a name with its capitals as in ", example]))
    }

    /// The seconds by which the zone is ahead of UTC when its clocks show `local` seconds since 1970.
    pub fn offset_at(&self, local: i64) -> Result<i64, Unresolved> {
        let local = DateTime::from_timestamp(local, 0).and_then(|time| listed(time.naive_utc()));
        match self.rules.zip(local).map(|(rules, local)| rules.offset_from_local_datetime(&local)) {
            Some(LocalResult::Single(offset)) => Ok(offset.fix().local_minus_utc().into()),
            Some(LocalResult::Ambiguous(..)) => Err(Unresolved::Repeated),
            _ => Err(Unresolved::Skipped),
        }
    }
}

/// The same date and weekday in a year whose clock changes are listed. The calendar repeats after
/// 28 years within a century.
fn listed(local: NaiveDateTime) -> Option<NaiveDateTime> {
    if local.year() <= LAST_LISTED_YEAR {
        return Some(local);
    }
    let mut years = (LAST_LISTED_YEAR - 27..=LAST_LISTED_YEAR).filter_map(|y| local.with_year(y));
    years.find(|earlier| earlier.weekday() == local.weekday())
}
