//! Arithmetic that fails where DataFusion's would wrap around, and rounds at most once.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array},
        compute::{cast, kernels::numeric, try_binary},
        datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type},
        error::ArrowError,
    },
    common::{Result, ScalarValue},
    logical_expr::{Expr, Operator},
    physical_expr_common::datum::apply,
};

use super::{Function, cast_strictly};
use crate::filter::COMPARABLE;

/// The name of the function that [`quotient`] calls.
pub const QUOTIENT: &str = "quotient of";

/// Up to this, a float holds every integer.
const MAX_EXACT: u128 = 1 << f64::MANTISSA_DIGITS;

/// Up to this, a float holds a power of ten exactly.
const MAX_EXACT_POWER: i8 = 22;

/// `left op right` for `+`, `-` or `*` of two integers of one type.
pub fn checked(left: Expr, op: Operator, right: Expr) -> Expr {
    let kernel = match op {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        _ => numeric::mul,
    };
    Function::like_argument(&format!("checked {op}"), move |given, rows| {
        apply(&given[0], &given[1], kernel)?.into_array(rows)
    })
    .call([left, right])
}

pub fn checked_negative(value: Expr) -> Expr {
    Function::like_argument("checked negative", |given, rows| {
        Ok(numeric::neg(&given[0].to_array(rows)?)?)
    })
    .call([value])
}

/// `value << bits` or `value >> bits` of two `BIGINT`s.
pub fn checked_shift(value: Expr, op: Operator, bits: Expr) -> Expr {
    let shift = move |value: i64, bits: i64| {
        let shifted = (0..64).contains(&bits).then(|| match op {
            Operator::BitwiseShiftLeft => i128::from(value) << bits,
            _ => i128::from(value) >> bits,
        });
        shifted.and_then(|shifted| i64::try_from(shifted).ok()).ok_or_else(|| {
            ArrowError::ArithmeticOverflow(format!("Overflow happened on: {value} {op} {bits}"))
        })
    };
    Function::like_argument(&format!("checked {op}"), move |given, rows| {
        let (values, bits) = (given[0].to_array(rows)?, given[1].to_array(rows)?);
        let shifted: Int64Array = try_binary(
            values.as_primitive::<Int64Type>(),
            bits.as_primitive::<Int64Type>(),
            shift,
        )?;
        Ok(Arc::new(shifted))
    })
    .call([value, bits])
}

/// Divides two decimals of one type without a fraction, and drops the remainder.
pub fn whole_quotient(left: Expr, right: Expr) -> Expr {
    Function::like_argument("whole quotient", |given, rows| {
        let (left, right) = (given[0].to_array(rows)?, given[1].to_array(rows)?);
        let quotients: Decimal128Array = try_binary(
            left.as_primitive::<Decimal128Type>(),
            right.as_primitive::<Decimal128Type>(),
            |a, b| a.checked_div(b).ok_or(ArrowError::DivideByZero),
        )?;
        Ok(Arc::new(quotients.with_data_type(left.data_type().clone())))
    })
    .call([left, right])
}

/// Divides two `Decimal128`s, giving a float.
pub fn quotient(left: Expr, right: Expr) -> Expr {
    Function::giving(QUOTIENT, DataType::Float64, |given, rows| {
        let (left, right) = (given[0].to_array(rows)?, given[1].to_array(rows)?);
        let (left, right) =
            (left.as_primitive::<Decimal128Type>(), right.as_primitive::<Decimal128Type>());
        let exponent = i32::from(right.scale()) - i32::from(left.scale());
        let quotients: Float64Array = try_binary(left, right, |a, b| match b {
            0 => Err(ArrowError::DivideByZero),
            _ => Ok(scaled_ratio(a, b, exponent)),
        })?;
        Ok(Arc::new(quotients))
    })
    .call([left, right])
}

/// `a / b * 10^exponent`. It is the nearest float if the scaled operands have up to 15 digits.
pub fn scaled_ratio(a: i128, b: i128, exponent: i32) -> f64 {
    let power = 10_f64.powi(exponent.abs());
    if exponent < 0 { a as f64 / (b as f64 * power) } else { a as f64 * power / b as f64 }
}

/// Converts a decimal to the nearest `DOUBLE`. `name` lets a caller recognise the call later.
pub fn nearest_double(name: &str, decimal: Expr) -> Expr {
    Function::giving(name, DataType::Float64, |given, rows| {
        nearest_doubles(&given[0].to_array(rows)?)
    })
    .call([decimal])
}

/// Casts numbers to the nearest `f64`. Arrow's cast of a long decimal rounds twice, and can miss it.
pub fn nearest_doubles(values: &ArrayRef) -> Result<ArrayRef> {
    let is_short = values.as_primitive_opt::<Decimal128Type>().is_some_and(|decimals| {
        (0..=MAX_EXACT_POWER).contains(&decimals.scale())
            && decimals.values().iter().all(|value| value.unsigned_abs() <= MAX_EXACT)
    });
    let is_parsed = values.data_type().is_decimal() && !is_short;
    let values = if is_parsed { &cast_strictly(values, &DataType::Utf8)? } else { values };
    Ok(cast(values, &DataType::Float64)?)
}

/// Gives a float only one zero and one NaN. DataFusion compares the bits of floats, and so would
/// tell the signs of both apart.
pub fn comparable(float: Expr) -> Expr {
    Function::like_argument(COMPARABLE, |given, rows| {
        let values = given[0].to_array(rows)?;
        Ok(match values.data_type() {
            DataType::Float64 => {
                Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| {
                    if value.is_nan() { f64::NAN } else { value + 0.0 }
                }))
            }
            DataType::Float32 => {
                Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|value| {
                    if value.is_nan() { f32::NAN } else { value + 0.0 }
                }))
            }
            _ => values,
        })
    })
    .call([float])
}

/// Replaces nulls by the zero, or the empty value, of their type.
pub fn or_default(value: Expr) -> Expr {
    use datafusion::arrow::compute::{is_not_null, kernels::zip::zip};
    Function::like_argument("or default", |given, rows| {
        let values = given[0].to_array(rows)?;
        let default = ScalarValue::new_default(values.data_type())?.to_scalar()?;
        Ok(zip(&is_not_null(&values)?, &values, &default)?)
    })
    .call([value])
}
