//! Assignment casts, which convert values for a column or a function's argument. Unlike `CAST`,
//! they refuse to round or truncate a value.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, Decimal256Array, Float64Array, Time64NanosecondArray},
        compute::{can_cast_types, cast, kernels::cast_utils::string_to_time_nanoseconds},
        datatypes::{
            DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, DecimalType, Field, TimeUnit,
        },
        temporal_conversions::NANOSECONDS_IN_DAY,
        util::display::array_value_to_string,
    },
    common::{DataFusionError, Result},
    logical_expr::ScalarUDF,
};
use lancewright_base::{
    Code, Error,
    casts::{cast_exact, to_float64},
    decimal,
};

use super::{Function, arithmetic::nearest_doubles, cast_strictly, spans::durations_of};
use crate::{columns::sql_name, failure::external_error};

/// The start of the name of each assignment cast.
pub const ASSIGNMENT: &str = "into ";

const MAX_SHOWN: usize = 80;

/// Whether the SQL addon converts values to this type. Nested types are converted by the core's
/// writer.
pub fn is_leaf(ty: &DataType) -> bool {
    !ty.is_nested() && !ty.is_null()
}

/// A scalar function that converts its argument to the type of `column`.
pub fn assignment_cast(column: &Field) -> Arc<ScalarUDF> {
    let (name, target) = (format!("{ASSIGNMENT}{}", column.name()), CastTarget::column(column));
    let (typed, result) = (target.clone(), column.clone());
    Function::new(
        &name,
        move |arguments| typed.check(arguments[0].data_type()).map(|()| result.clone()),
        move |arguments, rows| target.convert(&arguments[0].to_array(rows)?),
    )
    .shared()
}

/// The column or function argument that values are converted for.
#[derive(Clone)]
pub struct CastTarget {
    /// The target's name at the start of an error message, such as `Column "id"`.
    pub label: String,
    pub column: Option<String>,
    pub ty: DataType,
}

impl CastTarget {
    fn column(field: &Field) -> Self {
        Self {
            label: format!("Column {:?}", field.name()),
            column: Some(field.name().clone()),
            ty: field.data_type().clone(),
        }
    }

    pub fn check(&self, from: &DataType) -> Result<()> {
        let (from, to) = (plain(from), &self.ty);
        let kinds: [fn(&DataType) -> bool; 4] =
            [DataType::is_numeric, is_instant, is_bytes, DataType::is_nested];
        let is_alike = kinds.iter().any(|is| is(from) && is(to))
            || (from.is_temporal() && !is_instant(from) && to.is_temporal() && !is_instant(to));
        let is_parsed =
            from.is_string() && !to.is_nested() && !matches!(to, DataType::FixedSizeBinary(_));
        if from == to || from.is_null() || ((is_alike || is_parsed) && can_cast_types(from, to)) {
            return Ok(());
        }
        let problem =
            format!("{} is {}, but is given {}.", self.label, sql_name(to), sql_name(from));
        Err(self.error(Code::SchemaMismatch, problem, "CAST the value"))
    }

    /// Converts `values`, whose type must have passed [`Self::check`]. Fails at the first value
    /// that would change.
    pub fn convert(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let (values, to) = (cast(values, plain(values.data_type()))?, &self.ty);
        let from = values.data_type();
        let (converted, lossy_rows) = match (from, to) {
            _ if from == to || from.is_null() || to.is_string() || to.is_nested() => {
                return cast_strictly(&values, to);
            }
            (DataType::Interval(_), DataType::Duration(unit)) => {
                return durations_of(&values, *unit);
            }
            // Text is parsed. A float is converted to a decimal through its shortest decimal text.
            _ if from.is_string() || (from.is_floating() && to.is_decimal()) => {
                let parsed = parse(&cast(&values, &DataType::Utf8)?, to)?;
                let unparsed =
                    (0..values.len()).find(|&row| values.is_valid(row) && parsed.is_null(row));
                if unparsed.is_none() {
                    return self.convert(&parsed);
                }
                (parsed, Vec::from_iter(unparsed))
            }
            // A float column takes the nearest value, so only an overflow is an error.
            _ if to.is_floating() && !from.is_integer() => {
                let before = nearest_doubles(&values)?;
                let rounded = cast(&before, to)?;
                let (before, after) = (
                    to_float64(&before).map_err(external_error)?,
                    to_float64(&rounded).map_err(external_error)?,
                );
                let overflows =
                    |&row: &usize| before.value(row).is_finite() && after.value(row).is_infinite();
                (rounded, (0..values.len()).filter(overflows).collect())
            }
            // A cast between time zones does not round-trip, so only the change of unit is checked.
            (DataType::Timestamp(unit, _), DataType::Timestamp(_, zone)) => {
                cast_exact(&cast(&values, &DataType::Timestamp(*unit, zone.clone()))?, to)
                    .map_err(external_error)?
            }
            _ => cast_exact(&values, to).map_err(external_error)?,
        };
        let Some(row) = lossy_rows.into_iter().find(|&row| values.is_valid(row)) else {
            return Ok(converted);
        };
        let value: String = array_value_to_string(&values, row)?.chars().take(MAX_SHOWN).collect();
        let value = match from {
            _ if from.is_string() => &format!("{value:?}"),
            _ if from.is_decimal() && value.contains('.') => {
                value.trim_end_matches('0').trim_end_matches('.')
            }
            _ => &value,
        };
        let problem =
            format!("{} is {}, which cannot hold {value} exactly.", self.label, sql_name(to));
        Err(self.error(Code::InvalidValue, problem, "correct, round or CAST it"))
    }

    fn error(&self, code: Code, message: String, remedy: &str) -> DataFusionError {
        external_error(Error {
            path: self.column.iter().cloned().collect(),
            ..Error::new(code, message).with_remedy(remedy)
        })
    }
}

/// Parses text into a type with more precision than `to`, so that the next cast detects any lost
/// digits. Text that cannot be parsed becomes null.
fn parse(texts: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let each = texts.as_string::<i32>().iter();
    let whole_or_scaled = |scale| -> Result<ArrayRef> {
        let fits = |&number: &_| {
            Decimal256Type::is_valid_decimal_precision(number, DECIMAL256_MAX_PRECISION)
        };
        let numbers =
            each.clone().map(|text| decimal::scaled(text?.trim(), i32::from(scale)).filter(fits));
        let numbers: Decimal256Array = numbers.collect();
        Ok(Arc::new(numbers.with_precision_and_scale(DECIMAL256_MAX_PRECISION, scale)?))
    };
    let finer = match to {
        &(DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale)) => {
            return whole_or_scaled(scale);
        }
        _ if to.is_integer() => return whole_or_scaled(0),
        _ if to.is_floating() => {
            let is_meant = |text: &str, number: &f64| {
                number.is_finite() || !text.contains(|digit: char| digit.is_ascii_digit())
            };
            let numbers = each.map(|text| {
                text?
                    .trim()
                    .parse()
                    .ok()
                    .filter(|number| is_meant(text.unwrap_or_default(), number))
            });
            return Ok(Arc::new(numbers.collect::<Float64Array>()));
        }
        // Arrow's cast would also accept a count of nanoseconds, and a leap second past the end of
        // the day.
        DataType::Time32(_) | DataType::Time64(_) => {
            let times = each.map(|text| {
                string_to_time_nanoseconds(text?).ok().filter(|&nanos| nanos < NANOSECONDS_IN_DAY)
            });
            return Ok(Arc::new(times.collect::<Time64NanosecondArray>()));
        }
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()),
        DataType::Date32 | DataType::Date64 => DataType::Timestamp(TimeUnit::Nanosecond, None),
        other => other.clone(),
    };
    let parsed = cast(texts, &finer)?;
    Ok(match finer {
        // Nanoseconds reach only from 1677 to 2262, so other years are parsed as microseconds.
        DataType::Timestamp(_, zone) if parsed.null_count() > texts.null_count() => {
            cast(texts, &DataType::Timestamp(TimeUnit::Microsecond, zone))?
        }
        _ => parsed,
    })
}

fn plain(ty: &DataType) -> &DataType {
    match ty {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

fn is_instant(ty: &DataType) -> bool {
    matches!(ty, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64)
}

fn is_bytes(ty: &DataType) -> bool {
    matches!(
        ty,
        DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_)
    )
}
