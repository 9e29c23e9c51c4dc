//! Parses one text value as a non-nested type.

use arrow_buffer::{MutableBuffer, i256};
use base64::{Engine, engine::general_purpose::STANDARD};
use half::bf16;

use super::{
    Context, Form, Value,
    candidates::read_bool,
    datetime::{ParsedDateTime, time_of_day},
    number::{self, MARKS, Number},
    plan::FieldPlan,
};
use crate::{
    calendar::SECONDS_PER_DAY,
    time_zone::Unresolved,
    types::{Kind, Unit},
};

/// The result of parsing a value. The error describes what the type accepts.
pub type Read<T> = Result<T, &'static str>;

/// What the date and timestamp types accept.
pub const A_DATE: &str = "a date, such as 2026-01-31";
pub const A_TIMESTAMP: &str = "a time that its unit holds, such as 2026-01-31T12:00:00Z";

/// What a timestamp type with a zone accepts.
pub const NEEDS_OFFSET: &str = "a time with an offset";

/// What a local time must be in the zone that the caller gave. No other type would mend that.
pub const ZONE_PROBLEMS: [&str; 2] = [
    "one instant in the time zone, whose clocks showed that time twice",
    "a time that the clocks of the time zone showed, and that its unit holds",
];

/// One text value, with the plan and options that are needed to parse it.
pub struct ScalarParser<'a> {
    field_plan: &'a FieldPlan,
    form: Form,
    text: &'a [u8],
    context: Context<'a>,
}

impl<'a> ScalarParser<'a> {
    pub fn new(
        field_plan: &'a FieldPlan,
        Value { form, text, .. }: Value<'a>,
        context: Context<'a>,
    ) -> Self {
        Self {
            field_plan,
            form,
            text: if form == Form::Cell { text.trim_ascii() } else { text },
            context,
        }
    }

    /// Parses a boolean. A CSV cell may also be `0`, `1`, `t`, `f`, `y`, `n`, `yes` or `no`, which
    /// occur only if the column's type is declared.
    pub fn bool(&self) -> Read<bool> {
        let is_any = |words: [&str; 4]| {
            words.iter().any(|word| self.text.eq_ignore_ascii_case(word.as_bytes()))
        };
        let other = || {
            [false, true]
                .into_iter()
                .zip([["0", "f", "n", "no"], ["1", "t", "y", "yes"]])
                .find(|(_, words)| is_any(*words))
        };
        match self.form {
            Form::Bool => read_bool(self.text),
            Form::Cell => read_bool(self.text).or_else(|| other().map(|(value, _)| value)),
            _ => None,
        }
        .ok_or("true or false")
    }

    pub fn bytes(&self, out: &mut Vec<u8>) -> Read<()> {
        let text = Some(self.text)
            .filter(|_| matches!(self.form, Form::Cell | Form::Blank | Form::String));
        out.extend(text.and_then(|text| STANDARD.decode(text).ok()).ok_or("bytes in base64")?);
        Ok(())
    }

    /// Parses a value of a fixed-width type, and appends it to `out`.
    pub fn fixed(&self, out: &mut MutableBuffer) -> Read<()> {
        match &self.field_plan.ty.kind {
            Kind::Float64 => out.push(self.float()?),
            Kind::Bfloat16 => out.push(bf16::from_f64(self.float()?).to_bits()),
            Kind::Uint64 => out.push(
                self.integer::<u64>()
                    .ok_or_else(|| self.wanted("a whole number from 0 to 2^64 - 1"))?,
            ),
            &Kind::Decimal { precision, scale } => {
                let limit = i256::from_i128(10).wrapping_pow(precision.into());
                let value = self.number(true).and_then(|number| number.scaled(scale.into()));
                let value = value.filter(|value| value.wrapping_abs() < limit);
                let has_comma = self.form == Form::String && self.text.contains(&b',');
                let value = value.ok_or(match has_comma {
                    true => "a number without a comma, which could group digits or mark decimals",
                    false => "a number with no more digits than its decimal type has",
                })?;
                let width = self.field_plan.ty.to_arrow().primitive_width().unwrap_or(0);
                out.extend_from_slice(&value.to_le_bytes()[..width]);
            }
            Kind::Date => {
                let datetime = self.datetime().filter(|datetime| {
                    datetime.time.unwrap_or(0) == 0 && datetime.offset.unwrap_or(0) == 0
                });
                let days = datetime
                    .and_then(|datetime| i32::try_from(datetime.days[self.convention()]?).ok());
                match (days.ok_or(A_DATE)?, self.field_plan.ty.large) {
                    (days, true) => out.push(i64::from(days) * SECONDS_PER_DAY * 1000),
                    (days, false) => out.push(days),
                }
            }
            Kind::Timestamp { unit, zone } => out.push(self.timestamp(*unit, zone.is_some())?),
            &Kind::Time { unit } => {
                const TAKES: &str = "a time of day that its unit holds, such as 13:45:00";
                let count = time_of_day(self.text, unit).or_else(|| self.whole(0)).ok_or(TAKES)?;
                match unit {
                    Unit::S | Unit::Ms => out.push(i32::try_from(count).or(Err(TAKES))?),
                    Unit::Us | Unit::Ns => out.push(count),
                }
            }
            _ => out.push(
                self.integer::<i64>()
                    .ok_or_else(|| self.wanted("a whole number in its type's range"))?,
            ),
        }
        Ok(())
    }

    /// Describes what a numeric type accepts, for an error. For a JSON string it says that the
    /// quotes are the problem.
    fn wanted(&self, numbers: &'static str) -> &'static str {
        if self.form == Form::String { "a number, but a JSON string" } else { numbers }
    }

    fn convention(&self) -> usize {
        self.field_plan.convention.map_or(0, |(_, convention)| convention)
    }

    /// Parses a number. A JSON string counts only with `takes_strings`, which is for decimals,
    /// because JSON writers quote those to keep their digits.
    fn number(&self, takes_strings: bool) -> Option<Number> {
        let given = self.context.options.decimal_mark.map(|mark| mark as u8);
        let mark = match self.form {
            Form::Cell => given.unwrap_or(MARKS[self.convention()]),
            Form::Number => b'.',
            // Nothing in JSON says whether a comma groups digits or marks decimals.
            Form::String if takes_strings && !self.text.contains(&b',') => b'.',
            _ => return None,
        };
        Number::read(self.text, mark)
    }

    /// Parses an integer. A JSON string counts if it is plain digits, as database drivers write a
    /// bigint.
    fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        if self.form != Form::String {
            return self.whole(0);
        }
        let digits = str::from_utf8(self.text).ok()?;
        digits.parse::<i128>().ok().filter(|value| value.to_string() == digits)?.try_into().ok()
    }

    fn whole<T: TryFrom<i128>>(&self, scale: i32) -> Option<T> {
        let number = self.number(false)?;
        let quick = number.as_int64().filter(|_| scale == 0).map(i128::from);
        quick.or_else(|| number.scaled(scale)?.to_i128())?.try_into().ok()
    }

    /// Parses a float. A fraction is rounded to a declared type. A long integer may be an id, so a
    /// declared float64 must hold it exactly.
    fn float(&self) -> Read<f64> {
        if let Some(special) = number::special(self.text) {
            return Ok(special);
        }
        let number = self.number(false).ok_or_else(|| self.wanted("a number"))?;
        match self.field_plan.declared {
            Some(Kind::Float32) => number.plain.parse::<f32>().ok().map(f64::from),
            Some(Kind::Float64) if number.is_integer => number.as_exact_float(),
            _ => number.plain.parse().ok(),
        }
        .filter(|value| value.is_finite())
        .ok_or("a number that its float type holds")
    }

    fn datetime(&self) -> Option<ParsedDateTime> {
        matches!(self.form, Form::Cell | Form::String)
            .then(|| ParsedDateTime::read(self.text, self.context.options.date_format.as_ref()))?
    }

    /// Parses a timestamp. A number is milliseconds since 1970, as in JavaScript rows. A CSV cell
    /// with under 12 digits is refused, because it is more likely seconds or a compact date than a
    /// time before 1973.
    fn timestamp(&self, unit: Unit, has_zone: bool) -> Read<i64> {
        let count = match self.datetime() {
            Some(datetime) if has_zone && datetime.offset.is_none() => {
                return self.instant_of(datetime, unit);
            }
            Some(datetime) => datetime.count(self.convention(), unit),
            None if self.form == Form::Cell
                && self.text.iter().take_while(|byte| byte.is_ascii_digit()).count() < 12 =>
            {
                None
            }
            None => self.whole(unit.digits() as i32 - 3),
        };
        count.ok_or(A_TIMESTAMP)
    }

    /// Converts a time without an offset, by the zone that the caller gave.
    fn instant_of(&self, local: ParsedDateTime, unit: Unit) -> Read<i64> {
        let zone = self.context.options.time_zone.as_ref().ok_or(NEEDS_OFFSET)?;
        let [repeated, skipped] = ZONE_PROBLEMS;
        let seconds = local.local_seconds(self.convention()).ok_or(skipped)?;
        let offset = zone.offset_at(seconds).map_err(|unresolved| match unresolved {
            Unresolved::Repeated => repeated,
            Unresolved::Skipped => skipped,
        })?;
        ParsedDateTime { offset: Some(offset), ..local }
            .count(self.convention(), unit)
            .ok_or(skipped)
    }
}
