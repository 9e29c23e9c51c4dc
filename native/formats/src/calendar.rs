//! Converts between days since 1970 and Gregorian dates, over the whole range of a timestamp. Date
//! libraries cover less.

pub const SECONDS_PER_DAY: i64 = 86_400;

const DAYS_PER_ERA: i64 = 146_097;

/// The days from 1 March of the year 0 to 1970. Years are counted from March here, which puts the
/// leap day last.
const DAYS_BEFORE_1970: i64 = 719_468;

/// The days since 1970 of a date. Returns `None` for a date that does not exist.
pub fn days_of(year: i64, month: i64, day: i64) -> Option<i64> {
    let length = match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    (1..=length).contains(&day).then(|| {
        let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
        let before_era = year.div_euclid(400) * DAYS_PER_ERA - DAYS_BEFORE_1970;
        before_era + days_before_year(year.rem_euclid(400)) + days_before_month(month) + day - 1
    })
}

/// The year, month and day that lie `days` days after 1 January 1970.
pub fn date_of(days: i64) -> (i64, i64, i64) {
    let days = days + DAYS_BEFORE_1970;
    let (era, day) = (days.div_euclid(DAYS_PER_ERA), days.rem_euclid(DAYS_PER_ERA));
    let guess = (day / 365).min(399);
    let year = guess - i64::from(days_before_year(guess) > day);
    let day = day - days_before_year(year);
    let month = (5 * day + 2) / 153;
    let (year, day) = (era * 400 + year, day - days_before_month(month) + 1);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

fn days_before_year(year_of_era: i64) -> i64 {
    year_of_era * 365 + year_of_era / 4 - year_of_era / 100
}

fn days_before_month(months_after_march: i64) -> i64 {
    (153 * months_after_march + 2) / 5
}

#[cfg(test)]
mod tests {
    use chrono::{Datelike, NaiveDate};
    use lancewright_testing::check;

    use super::*;

    #[test]
    fn agrees_with_chrono_on_which_dates_exist_and_when() {
        let epoch = NaiveDate::default().num_days_from_ce();
        for year in (-401..=401).chain(1600..=2400) {
            for (month, day) in (0..=13).flat_map(|month| (0..=32).map(move |day| (month, day))) {
                let expected = NaiveDate::from_ymd_opt(year, month, day)
                    .map(|date| i64::from(date.num_days_from_ce() - epoch));
                let date = (year.into(), month.into(), day.into());
                assert_eq!(days_of(date.0, date.1, date.2), expected, "{date:?}");
                assert!(expected.is_none_or(|days| date_of(days) == date), "{date:?}");
            }
        }
    }

    #[test]
    fn every_day_of_a_timestamp_round_trips() {
        check(20_000, |rng| {
            let days = rng.i64(..).div_euclid(SECONDS_PER_DAY);
            let (year, month, day) = date_of(days);
            assert_eq!(days_of(year, month, day), Some(days));
        });
    }
}
