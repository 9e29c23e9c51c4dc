//! Parses dates and times in ISO 8601 and in common regional formats.

use crate::{
    calendar::{SECONDS_PER_DAY, days_of},
    options::{DateFormat, Order},
    types::Unit,
};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Two-digit years below this number are in the 2000s and the others in the 1900s, as in POSIX.
const CENTURY_PIVOT: i64 = 69;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

pub struct ParsedDateTime {
    /// The days since 1970 under each convention: day first, then month first. `None` where that
    /// gives no valid date.
    pub days: [Option<i64>; 2],
    /// The time of day in nanoseconds, if the text has one.
    pub time: Option<i64>,
    /// The offset from UTC in seconds, if the text has one.
    pub offset: Option<i64>,
    pub is_iso: bool,
}

impl ParsedDateTime {
    pub fn read(text: &[u8], format: Option<&DateFormat>) -> Option<Self> {
        let mut scanner = Scanner(text);
        let iso = scanner.attempt(Scanner::iso_date);
        let days = match iso {
            Some(day) => [Some(day); 2],
            None => scanner.other_date(format).filter(|days| days.iter().any(Option::is_some))?,
        };
        let mut datetime = Self { days, time: None, offset: None, is_iso: iso.is_some() };
        if !scanner.0.is_empty() {
            scanner.one_of(b"Tt").or_else(|| (scanner.one_of(b","), scanner.one_of(b" ")).1)?;
            datetime.time =
                Some(scanner.clock().filter(|&time| time < SECONDS_PER_DAY * NANOS_PER_SECOND)?);
            if !scanner.0.is_empty() {
                datetime.offset = Some(scanner.offset()?);
            }
        }
        scanner.0.is_empty().then_some(datetime)
    }

    /// The whole seconds since 1970 on the local clock, under the convention `order`.
    pub fn local_seconds(&self, order: usize) -> Option<i64> {
        let midnight = self.days[order]?.checked_mul(SECONDS_PER_DAY)?;
        midnight.checked_add(self.time.unwrap_or(0) / NANOS_PER_SECOND)
    }

    /// The timestamp in `unit` since 1970 in UTC, under the convention `order`. Returns `None` if
    /// it would be rounded or would overflow.
    pub fn count(&self, order: usize, unit: Unit) -> Option<i64> {
        let time = self.time.unwrap_or(0);
        let seconds = i128::from(self.days[order]?) * i128::from(SECONDS_PER_DAY)
            - i128::from(self.offset.unwrap_or(0));
        (seconds * i128::from(unit.per_second()) + i128::from(in_unit(time, unit)?)).try_into().ok()
    }
}

/// The values of `dateFormat` that make a date of `text`, if it is none without one.
pub fn patterns_for(text: &[u8]) -> impl Iterator<Item = &'static str> {
    let patterns = [
        ("DD/MM/YY", Order::Dmy, false),
        ("MM/DD/YY", Order::Mdy, false),
        ("YY/MM/DD", Order::Ymd, false),
        ("YYYYMMDD", Order::Ymd, true),
    ];
    let needs_one = ParsedDateTime::read(text, None).is_none();
    patterns.into_iter().filter_map(move |(pattern, order, is_compact)| {
        let format = DateFormat { order, has_short_year: !is_compact, is_compact };
        (needs_one && ParsedDateTime::read(text, Some(&format)).is_some()).then_some(pattern)
    })
}

/// Parses a time of day as a count of `unit` since midnight. Returns `None` if it would be rounded.
pub fn time_of_day(text: &[u8], unit: Unit) -> Option<i64> {
    let mut scanner = Scanner(text);
    let nanos = scanner
        .clock()
        .filter(|&time| scanner.0.is_empty() && time < SECONDS_PER_DAY * NANOS_PER_SECOND)?;
    in_unit(nanos, unit)
}

fn in_unit(nanos: i64, unit: Unit) -> Option<i64> {
    let size = NANOS_PER_SECOND / unit.per_second();
    (nanos % size == 0).then_some(nanos / size)
}

#[derive(Clone, Copy)]
struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    /// Runs `read`, and restores the position if that fails.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut copy = *self;
        read(&mut copy).inspect(|_| *self = copy)
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let count = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(count);
        (count >= least).then(|| {
            self.0 = rest;
            digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
        })
    }

    fn word(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len());
        split
            .filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes()))
            .map(|(_, rest)| self.0 = rest)
            .is_some()
    }

    fn iso_date(&mut self) -> Option<i64> {
        let year = match self.one_of(b"+-") {
            Some(sign) => self.digits(6, 12)? * if sign == b'-' { -1 } else { 1 },
            None => self.digits(4, 4)?,
        };
        let mut part = || self.one_of(b"-").and_then(|_| self.digits(2, 2));
        days_of(year, part()?, part()?)
    }

    fn other_date(&mut self, format: Option<&DateFormat>) -> Option<[Option<i64>; 2]> {
        let has_short_year = format.is_some_and(|format| format.has_short_year);
        let year = |this: &mut Self| {
            let short = |year| year + if year < CENTURY_PIVOT { 2000 } else { 1900 };
            match format.is_some_and(|format| format.is_compact) {
                true if has_short_year => this.digits(2, 2).map(short),
                _ => this
                    .digits(4, 4)
                    .or_else(|| this.digits(2, 2).filter(|_| has_short_year).map(short)),
            }
        };
        let order = format.map(|format| format.order);
        let settled = |year, first, second| match order {
            Some(Order::Dmy) => [days_of(year, second, first); 2],
            _ => [days_of(year, first, second); 2],
        };

        if format.is_some_and(|format| format.is_compact) {
            let leading = if order == Some(Order::Ymd) { Some(year(self)?) } else { None };
            let (first, second) = (self.digits(2, 2)?, self.digits(2, 2)?);
            return Some(settled(leading.or_else(|| year(self))?, first, second));
        }
        let named = self.attempt(|this| {
            let day = this.attempt(|this| {
                this.digits(1, 2).filter(|_| (this.one_of(b"."), this.one_of(b" -/")).1.is_some())
            });
            let month = this.month()?;
            this.one_of(b" -/")?;
            let day = day.or_else(|| {
                this.digits(1, 2).filter(|_| (this.one_of(b","), this.one_of(b" -/")).1.is_some())
            })?;
            days_of(year(this)?, month, day)
        });
        if named.is_some() {
            return Some([named; 2]);
        }
        let year_first = self.attempt(|this| {
            let year = if order == Some(Order::Ymd) { year(this) } else { this.digits(4, 4) }?;
            let mark = this.one_of(b"-/.")?;
            // With dots, the month and day need two digits, because `2026.1.5` is more often a
            // version number.
            let least = if mark == b'.' && format.is_none() { 2 } else { 1 };
            days_of(
                year,
                this.digits(least, 2)?,
                this.one_of(&[mark]).and_then(|_| this.digits(least, 2))?,
            )
        });
        if year_first.is_some() || order == Some(Order::Ymd) {
            return Some([year_first; 2]);
        }

        let (first, mark, second) = (self.digits(1, 2)?, self.one_of(b"-/.")?, self.digits(1, 2)?);
        let year = self.one_of(&[mark]).and_then(|_| year(self))?;
        Some(match order {
            Some(_) => settled(year, first, second),
            // Every region that writes dates with dots puts the day first.
            None if mark == b'.' => [days_of(year, second, first); 2],
            None => [days_of(year, second, first), days_of(year, first, second)],
        })
    }

    fn month(&mut self) -> Option<i64> {
        let length = self.0.iter().take(10).take_while(|byte| byte.is_ascii_alphabetic()).count();
        let mut is_named = |name: &str| {
            (length == name.len() || length == 3 || (length == 4 && name.starts_with('s')))
                && self.word(&name[..length])
        };
        let month = MONTHS.iter().position(|name| is_named(name))?;
        self.one_of(b".");
        Some(month as i64 + 1)
    }

    /// Reads a time of day as nanoseconds. Any digits after the ninth decimal place must be zeros.
    fn clock(&mut self) -> Option<i64> {
        let mut hours = self.digits(1, 2)?;
        let sixtieths = |this: &mut Self| {
            this.one_of(b":").and_then(|_| this.digits(2, 2)).filter(|&count| count < 60)
        };
        let (minutes, seconds, mut nanos) = (sixtieths(self)?, self.attempt(sixtieths), 0);
        if seconds.is_some() && self.one_of(b".,").is_some() {
            let before = self.0.len();
            nanos = self.digits(1, 9)? * 10i64.pow(9 - (before - self.0.len()) as u32);
            while self.one_of(b"0").is_some() {}
        }
        let half = self.attempt(|this| {
            let _ = this.word(" ") || this.word("\u{202f}");
            ["am", "pm"].iter().position(|half| this.word(half))
        });
        if let Some(half) = half {
            hours = (1..=12).contains(&hours).then_some(hours % 12 + half as i64 * 12)?;
        }
        Some(((hours * 60 + minutes) * 60 + seconds.unwrap_or(0)) * NANOS_PER_SECOND + nanos)
    }

    fn offset(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if ["z", "utc", "gmt"].iter().any(|name| self.word(name)) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.digits(2, 2).filter(|&hours| hours < 24)?;
        let minutes = self.attempt(|this| (this.one_of(b":"), this.digits(2, 2)).1).unwrap_or(0);
        (minutes < 60).then_some(sign * (hours * 60 + minutes) * 60)
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, FixedOffset};
    use lancewright_testing::{check, pick};

    use super::*;

    fn days(text: &str, format: Option<&DateFormat>) -> Option<[Option<i64>; 2]> {
        ParsedDateTime::read(text.as_bytes(), format).map(|parsed| parsed.days)
    }

    #[test]
    fn reads_what_chrono_prints() {
        const DAY_FIRST: [&str; 6] =
            ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%-d.%-m.%Y", "%d-%b-%Y", "%B %-d, %Y"];
        check(20_000, |rng| {
            let (nanos, zone) = (rng.i64(..), FixedOffset::east_opt(rng.i32(-1439..1440) * 60));
            let time =
                DateTime::from_timestamp_nanos(nanos).with_timezone(&zone.expect("under a day"));
            let (date, order) =
                if rng.u8(..6) == 0 { ("%m/%d/%Y", 1) } else { (pick(rng, &DAY_FIRST), 0) };
            let clock = pick(rng, &["T%H:%M:%S%.9f", " %H:%M:%S%.f", ", %-I:%M:%S%.f %p"]);
            let text = time
                .format(&[date, clock, pick(rng, &["%:z", " %z", " GMT%z"])].concat())
                .to_string();
            let parsed =
                ParsedDateTime::read(text.as_bytes(), None).unwrap_or_else(|| panic!("{text}"));
            assert_eq!(parsed.count(order, Unit::Ns), Some(nanos), "{text}");
            assert_eq!(
                parsed.count(order, Unit::Us),
                (nanos % 1000 == 0).then_some(nanos / 1000),
                "{text}"
            );
        });
    }

    #[test]
    fn a_date_has_a_day_for_each_order_in_which_it_exists() {
        assert_eq!(days("02/01/1970", None), Some([Some(1), Some(31)]));
        assert_eq!(days("13/01/1970", None), Some([Some(12), None]));
        assert_eq!(days("01/13/1970", None), Some([None, Some(12)]));
        let compact = DateFormat { order: Order::Ymd, has_short_year: true, is_compact: true };
        assert_eq!(days("690101", Some(&compact)), Some([Some(-365); 2]));
        assert_eq!(days("680101", Some(&compact)), Some([days_of(2068, 1, 1); 2]));
    }

    #[test]
    fn refuses_impossible_dates_and_times() {
        let dates =
            ["", "2023-02-29", "13/13/2020", "1/2/20", "2026.1.5", "20200101", "5 Janu 2020"];
        let times = [
            "",
            "24:00",
            "12:60",
            "12:00:60",
            "0:30 am",
            "1:00:00.0000000001",
            "1:00+24:00",
            "1:00Zx",
        ];
        for text in dates
            .map(String::from)
            .into_iter()
            .chain(times.map(|time| format!("2020-01-01T{time}")))
        {
            assert_eq!(days(&text, None), None, "{text:?}");
        }
    }

    #[test]
    fn a_time_of_day_is_never_rounded() {
        assert_eq!(time_of_day(b"12:00:00.5 AM", Unit::Ms), Some(500));
        assert_eq!(time_of_day(b"23:59:59,000000000000", Unit::S), Some(86_399));
        assert_eq!(time_of_day(b"00:00:00.5", Unit::S), None);
    }
}
