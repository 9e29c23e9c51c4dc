//! Tracks which types can hold every value of a column so far.
//!
//! A *candidate* is a family of types under one of two *conventions*: the decimal point or comma
//! for numbers, and the day or month first for dates. Each value can only rule candidates out.

use super::{
    Context, Form, Value,
    datetime::ParsedDateTime,
    number::{self, MARKS, Number},
};
use crate::types::{Kind, Unit};

// The bits of `TypeCandidates::remaining`. Each family has one bit for each convention.
const BOOL: u16 = 0b11;
const INT: u16 = 0b11 << 2;
const FLOAT: u16 = 0b11 << 4;
const DATE: u16 = 0b11 << 6;
const LOCAL: u16 = 0b11 << 8;
const ZONED: u16 = 0b11 << 10;
const NUMBERS: u16 = INT | FLOAT;
const TIMES: u16 = DATE | LOCAL | ZONED;
const FAMILIES: u16 = BOOL | NUMBERS | TIMES;
const CONVENTIONS: [u16; 2] = [FAMILIES & 0x5555, FAMILIES & 0xaaaa];

/// The bit in `TypeCandidates::remaining` of each timestamp unit, set while the unit holds every
/// value.
const UNITS: [(Unit, u16); 3] = [(Unit::Ms, 1 << 12), (Unit::Us, 1 << 13), (Unit::Ns, 1 << 14)];
const ANY: u16 = (1 << 15) - 1;

// The bits of `TypeCandidates::seen`, which record kinds of value that have occurred.
const VALUE: u16 = 1;
const BLANK: u16 = 1 << 1;
const DOUBTFUL_GROUPS: u16 = 1 << 2;
/// A number that differs between the conventions, outside CSV or in comma-separated text. There the
/// decimal point is usual.
const LIKELY_POINT: u16 = 1 << 3;
/// Such a number in comma-separated text. A decimal comma in another row then makes the column
/// ambiguous rather than proven.
const VERY_LIKELY_POINT: u16 = 1 << 4;
const AMBIGUOUS_NUMBER: u16 = 1 << 5;
const AMBIGUOUS_DATE: u16 = 1 << 6;
/// A number such as `12.500` in comma-separated text, and a plain integer or a declared integer
/// type. A program that writes `12.500` for a fraction would not write `980`, so the two together
/// suggest thousands.
const PADDED_OR_THOUSANDS: u16 = 1 << 7;
const INTEGER: u16 = 1 << 8;
const MAY_BE_THOUSANDS: u16 = PADDED_OR_THOUSANDS | INTEGER;
/// A value such as `101,102`, which may be a list of ids, and a value with a comma that may not.
/// The second clears the first.
const LIKE_LIST: u16 = 1 << 9;
const UNLIKE_LIST: u16 = 1 << 10;

/// The words that mean null in any column but a string column.
const NULL_WORDS: [&str; 8] = ["", "null", "na", "n/a", "#n/a", "none", "nil", "-"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeCandidates {
    remaining: u16,
    seen: u16,
    /// Whether the column's type is declared. Its values then choose only the convention, and the
    /// first value that is valid in just one decides.
    is_declared: bool,
}

/// The kind of value that one cell looks like. Digits with a leading zero count as a number here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Null,
    Text,
    Bool,
    Number,
    Date,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConventionKind {
    Numbers,
    Dates,
}

/// What a column's values show about its convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Both conventions give the same values.
    Indifferent,
    Proven(ConventionKind, usize),
    LikelyPoint,
    Ambiguous(ConventionKind),
}

impl TypeCandidates {
    pub const UNSEEN: Self = Self { remaining: ANY, seen: 0, is_declared: false };

    pub fn declared(kind: &Kind) -> Self {
        let remaining = match kind {
            Kind::Date | Kind::Timestamp { .. } => TIMES,
            Kind::Decimal { .. } => NUMBERS,
            _ if kind.integer().is_some() || kind.is_float() => NUMBERS,
            _ => 0,
        };
        let seen = if kind.integer().is_some() { VALUE | INTEGER } else { VALUE };
        Self { remaining, seen, is_declared: true }
    }

    pub fn class_of(value: Value, context: Context) -> Class {
        let Self { remaining, seen, .. } = Self::UNSEEN.with(value, context);
        match () {
            _ if seen & VALUE == 0 => Class::Null,
            _ if remaining & TIMES != 0 => Class::Date,
            _ if remaining & BOOL != 0 => Class::Bool,
            _ if remaining & NUMBERS != 0 => Class::Number,
            _ if value.form == Form::Cell
                && !value.text.is_empty()
                && value.text.iter().all(u8::is_ascii_digit) =>
            {
                Class::Number
            }
            _ => Class::Text,
        }
    }

    pub fn is_unseen(self) -> bool {
        self.seen == 0
    }

    /// Whether no candidates remain, so that no further value can change the column's type.
    #[inline]
    pub fn is_exhausted(self) -> bool {
        self.remaining & FAMILIES == 0
    }

    /// Whether the decimal comma has been ruled out.
    #[inline]
    pub fn has_points(self) -> bool {
        self.remaining & CONVENTIONS[1] == 0
    }

    /// The candidates that remain after one more value, which must not be an array or an object.
    pub fn with(self, value: Value, context: Context) -> Self {
        if self.is_exhausted() || value.form == Form::Null {
            return self;
        }
        if is_null_word(value, context) {
            return self.merged(Self { remaining: ANY, seen: BLANK, ..self });
        }
        let mut found = Self { remaining: 0, seen: VALUE, ..self };
        let text = if value.form == Form::Cell { value.text.trim_ascii() } else { value.text };
        if self.remaining & BOOL != 0 && value.form != Form::String && read_bool(text).is_some() {
            found.remaining |= BOOL;
        }
        if self.remaining & NUMBERS != 0 && matches!(value.form, Form::Cell | Form::Number) {
            found.add_number(text, value.form, self.remaining, context);
        }
        if self.remaining & TIMES != 0 && matches!(value.form, Form::Cell | Form::String) {
            found.add_datetime(text, value.form, context);
        }
        self.merged(found)
    }

    /// The candidates that hold both the values seen here and the values that `later` has seen.
    pub fn merged(self, later: Self) -> Self {
        let (remaining, mut seen) = (self.remaining & later.remaining, self.seen | later.seen);
        // Once the mark is proven these say nothing, and must not make a chunk be parsed again.
        if CONVENTIONS.iter().any(|convention| remaining & NUMBERS & convention == 0) {
            seen &= !MAY_BE_THOUSANDS;
        }
        if seen & UNLIKE_LIST != 0 {
            seen &= !LIKE_LIST;
        }
        match remaining & FAMILIES {
            0 if self.is_declared => self,
            0 => Self { remaining: 0, seen: VALUE, is_declared: false },
            // Blanks matter only in a column that has nothing else, which they make a string
            // column.
            _ if seen & VALUE != 0 => Self { remaining, seen: seen & !BLANK, ..self },
            _ => Self { remaining, seen, ..self },
        }
    }

    /// Whether the two differ in anything that is worth telling a user.
    pub fn differs_from(self, other: Self) -> bool {
        self.remaining != other.remaining
            || (self.seen ^ other.seen) & !(INTEGER | UNLIKE_LIST) != 0
    }

    /// Whether the values are numbers, but each of those with a comma may also be a list.
    pub fn may_be_lists(self) -> bool {
        self.seen & LIKE_LIST != 0
    }

    pub fn allows(self, convention: usize) -> bool {
        self.remaining & CONVENTIONS[convention] != 0
    }

    pub fn evidence(self, context: Context) -> Evidence {
        let (convention_kind, remaining) = match self.plausible(context) {
            remaining if remaining & NUMBERS != 0 => (ConventionKind::Numbers, remaining & NUMBERS),
            remaining if remaining & TIMES != 0 => (ConventionKind::Dates, remaining & TIMES),
            _ => return Evidence::Indifferent,
        };
        match (CONVENTIONS.map(|convention| remaining & convention != 0), convention_kind) {
            ([true, false], _) => Evidence::Proven(convention_kind, 0),
            ([false, true], ConventionKind::Numbers) if self.seen & VERY_LIKELY_POINT != 0 => {
                Evidence::Ambiguous(convention_kind)
            }
            ([false, true], _) => Evidence::Proven(convention_kind, 1),
            (_, ConventionKind::Numbers)
                if self.seen & AMBIGUOUS_NUMBER != 0
                    || self.seen & MAY_BE_THOUSANDS == MAY_BE_THOUSANDS =>
            {
                Evidence::Ambiguous(convention_kind)
            }
            (_, ConventionKind::Numbers) if self.seen & LIKELY_POINT != 0 => Evidence::LikelyPoint,
            (_, ConventionKind::Dates) if self.seen & AMBIGUOUS_DATE != 0 => {
                Evidence::Ambiguous(convention_kind)
            }
            _ => Evidence::Indifferent,
        }
    }

    /// The preferred type among those that hold every value under `convention`.
    pub fn kind(self, convention: usize, context: Context) -> Kind {
        let remaining = self.plausible(context) & CONVENTIONS[convention];
        let unit = UNITS.iter().find(|(_, bit)| self.remaining & bit != 0).map(|&(unit, _)| unit);
        match unit {
            _ if self.is_unseen() => Kind::Null,
            _ if remaining & BOOL != 0 => Kind::Bool,
            _ if remaining & INT != 0 => Kind::Int64,
            _ if remaining & FLOAT != 0 => Kind::Float64,
            _ if remaining & DATE != 0 => Kind::Date,
            Some(unit) if remaining & LOCAL != 0 => Kind::Timestamp { unit, zone: None },
            Some(unit) if remaining & ZONED != 0 => {
                Kind::Timestamp { unit, zone: Some("UTC".into()) }
            }
            _ => Kind::String,
        }
    }

    /// The remaining candidates, without numbers that look like telephone numbers or IP addresses.
    fn plausible(self, context: Context) -> u16 {
        let is_doubted =
            self.seen & DOUBTFUL_GROUPS != 0 && self.remaining & INT != 0 && !self.is_declared;
        match self.remaining {
            _ if self.seen & VALUE == 0
                || (is_doubted && context.options.decimal_mark.is_none()) =>
            {
                0
            }
            // A value is both a number and a date only under a compact `dateFormat`, and then the
            // user wants dates.
            remaining if remaining & TIMES != 0 => remaining & TIMES,
            remaining => remaining,
        }
    }

    fn add_number(&mut self, text: &[u8], form: Form, wanted: u16, context: Context) {
        if number::special(text).is_some() {
            self.remaining |= if self.is_declared { NUMBERS } else { FLOAT };
            return;
        }
        let given = if form == Form::Number {
            Some(b'.')
        } else {
            context.options.decimal_mark.map(|mark| mark as u8)
        };
        let read =
            |mark| Number::read(text, mark).filter(|number| self.is_declared || !number.is_padded);
        let numbers = match given {
            Some(mark) => {
                let number = read(mark);
                [number.clone(), number]
            }
            None => [0, 1]
                .map(|index| (wanted & CONVENTIONS[index] != 0).then(|| read(MARKS[index]))?),
        };
        for (number, convention) in numbers.iter().zip(CONVENTIONS) {
            let Some(number) = number else { continue };
            let fits = |family, holds: bool| {
                if holds || self.is_declared { family & convention } else { 0 }
            };
            self.remaining |= fits(INT, number.as_int64().is_some())
                | fits(FLOAT, number.as_exact_float().is_some());
            self.seen |= if number.is_doubtful && number.is_integer { DOUBTFUL_GROUPS } else { 0 };
        }
        if given.is_none() && !self.is_declared && text.contains(&b',') {
            self.seen |= if number::is_like_list(text) { LIKE_LIST } else { UNLIKE_LIST };
        }
        self.seen |= match (&numbers, context.delimiter) {
            ([Some(a), Some(b)], _) if a.plain == b.plain => {
                INTEGER * u16::from(given.is_none() && a.is_integer)
            }
            ([Some(point), Some(_)], Some(b',')) if !point.is_integer && text.ends_with(b"0") => {
                LIKELY_POINT | VERY_LIKELY_POINT | PADDED_OR_THOUSANDS
            }
            ([Some(_), Some(_)], Some(b',')) => LIKELY_POINT | VERY_LIKELY_POINT,
            ([Some(_), Some(_)], None) if text.contains(&b'.') => LIKELY_POINT,
            ([Some(_), Some(_)], _) => AMBIGUOUS_NUMBER,
            _ => 0,
        };
    }

    fn add_datetime(&mut self, text: &[u8], form: Form, context: Context) {
        let format = context.options.date_format.as_ref();
        let Some(datetime) = ParsedDateTime::read(text, format) else { return };
        if form == Form::String && !datetime.is_iso && format.is_none() && !self.is_declared {
            return;
        }
        let local = if context.options.time_zone.is_some() { ZONED } else { LOCAL };
        let families = match (datetime.time, datetime.offset) {
            _ if self.is_declared => TIMES,
            (None, _) => DATE | local,
            (_, None) => local,
            _ => ZONED,
        };
        for (order, day) in datetime.days.into_iter().enumerate() {
            if day.is_some_and(|day| self.is_declared || i32::try_from(day).is_ok()) {
                self.remaining |= families & CONVENTIONS[order];
                let units = UNITS.iter().filter(|(unit, _)| datetime.count(order, *unit).is_some());
                self.remaining |= units.map(|(_, bit)| bit).sum::<u16>();
            }
        }
        if matches!(datetime.days, [Some(a), Some(b)] if a != b) {
            self.seen |= AMBIGUOUS_DATE;
        }
    }
}

pub fn read_bool(text: &[u8]) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|&value| text.eq_ignore_ascii_case(if value { b"true" } else { b"false" }))
}

/// Whether a value means null in any column but a string column.
pub fn is_null_word(value: Value, context: Context) -> bool {
    // JSON and partition folders have their own notation for null, so null words apply only to CSV.
    if context.delimiter.is_none() {
        return false;
    }
    let text = value.text.trim_ascii();
    let words = if context.options.null_values.is_some() { &NULL_WORDS[..1] } else { &NULL_WORDS };
    value.form == Form::Blank
        || (value.form == Form::Cell
            && text.len() <= 4
            && words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes())))
}
