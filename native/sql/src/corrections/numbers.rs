//! Makes arithmetic exact, or else an error.
//!
//! A *written number* is a literal or a parameter with a fraction, such as `1.5`, or what `+`, `-`
//! and `*` make of one and of integers. Its type is `DOUBLE`, but it is computed as a decimal, and
//! stays one beside a decimal or in a comparison.

use datafusion::{
    arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType},
    common::{DFSchema, Result, ScalarValue},
    logical_expr::{
        Expr, ExprSchemable, Operator, binary::BinaryTypeCoercer, binary_expr, expr::ScalarFunction,
    },
    prelude::{cast, lit},
};

use crate::functions::{
    QUOTIENT, checked, checked_negative, checked_shift, constant_of, nearest_double, quotient,
    whole_quotient,
};

/// The name of the function around the decimal that a written number is computed as.
const WRITTEN: &str = "written number";

/// Corrects an arithmetic operator between two numbers.
pub fn arithmetic(
    left: Expr,
    op: Operator,
    right: Expr,
    types: [&DataType; 2],
    schema: &DFSchema,
) -> Result<Expr> {
    if types.iter().all(|ty| ty.is_integer()) {
        return of_integers(left, op, right, types, schema);
    }
    let has_decimal = types.iter().any(|ty| ty.is_decimal());
    let exact = |value: &Expr, ty: &DataType| match ty {
        _ if ty.is_floating() => exact_of(value),
        _ => Some(narrowed(value.clone())),
    };
    if let (Some(a), Some(b)) = (exact(&left, types[0]), exact(&right, types[1])) {
        if op == Operator::Divide {
            if let (true, Some(a), Some(b)) =
                (has_decimal, as_decimal128(a, schema)?, as_decimal128(b, schema)?)
            {
                return Ok(quotient(a, b));
            }
        } else {
            let result = binary_expr(a, op, b);
            match result.get_type(schema) {
                _ if has_decimal => return Ok(result),
                Ok(DataType::Decimal128(..DECIMAL128_MAX_PRECISION, _)) => {
                    return Ok(nearest_double(WRITTEN, result));
                }
                _ => {}
            }
        }
    }
    Ok(match has_decimal {
        true => binary_expr(as_double(left, schema)?, op, as_double(right, schema)?),
        false => binary_expr(left, op, right),
    })
}

/// Corrects `<<` or `>>` between two integers.
pub fn shift(value: Expr, op: Operator, bits: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(checked_shift(
        value.cast_to(&DataType::Int64, schema)?,
        op,
        bits.cast_to(&DataType::Int64, schema)?,
    ))
}

pub fn negative(value: Expr, schema: &DFSchema) -> Result<Expr> {
    let negated = |value| Expr::Negative(Box::new(value));
    Ok(match value.get_type(schema)? {
        DataType::Float64 if let Some(exact) = exact_of(&value) => {
            nearest_double(WRITTEN, negated(exact))
        }
        ty if ty.is_integer() || matches!(ty, DataType::Interval(_)) => checked_negative(value),
        _ => negated(value),
    })
}

/// Has `round`, `floor` or their like work on the digits of a written number.
pub fn rounding(mut call: ScalarFunction) -> Expr {
    let Some(exact) = call.args.first().and_then(exact_of) else {
        return Expr::ScalarFunction(call);
    };
    call.args[0] = exact;
    nearest_double(WRITTEN, Expr::ScalarFunction(call))
}

/// The decimal that `value` is, if it is a written number.
pub fn exact_of(value: &Expr) -> Option<Expr> {
    match (value, constant_of(value)) {
        (_, Some(ScalarValue::Float64(Some(number)))) => decimal_of(&number.to_string()).map(lit),
        (Expr::ScalarFunction(call), _) if call.name() == WRITTEN => Some(call.args[0].clone()),
        _ => None,
    }
}

/// `value` with all its digits, for a cast to an integer or a decimal. A quotient of decimals is
/// computed to 76 digits, where a float would keep 15.
pub fn in_full(value: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Expr::ScalarFunction(call) = &value
        && let (QUOTIENT, [a, b]) = (call.name(), &call.args[..])
        && let (DataType::Decimal128(_, a_scale), DataType::Decimal128(_, b_scale)) =
            (a.get_type(schema)?, b.get_type(schema)?)
    {
        // Arrow's quotient has four more places than the dividend, which it scales by the divisor's.
        let wide = |value: &Expr, scale| {
            cast(value.clone(), DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale))
        };
        return Ok(wide(a, a_scale + (34 - b_scale).max(0)) / wide(b, b_scale));
    }
    Ok(exact_of(&value).unwrap_or(value))
}

pub fn as_double(number: Expr, schema: &DFSchema) -> Result<Expr> {
    match number.get_type(schema)?.is_decimal() {
        true => Ok(nearest_double("as double", number)),
        false => number.cast_to(&DataType::Float64, schema),
    }
}

/// Parses `text` as a decimal, if it has few enough digits to leave precision for arithmetic.
pub fn decimal_of(text: &str) -> Option<ScalarValue> {
    const MAX_DIGITS: usize = 24;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches('-').len() + fraction.len();
    let scaled = format!("{whole}{fraction}").parse().ok().filter(|_| digits <= MAX_DIGITS)?;
    Some(ScalarValue::Decimal128(Some(scaled), digits as u8, fraction.len() as i8))
}

fn of_integers(
    left: Expr,
    op: Operator,
    right: Expr,
    types: [&DataType; 2],
    schema: &DFSchema,
) -> Result<Expr> {
    // An unsigned and a signed integer of 64 bits have a decimal in common.
    let (common, _) = BinaryTypeCoercer::new(types[0], &op, types[1]).get_input_types()?;
    let (left, right) = (left.cast_to(&common, schema)?, right.cast_to(&common, schema)?);
    Ok(match op {
        Operator::Plus | Operator::Minus | Operator::Multiply if common.is_integer() => {
            checked(left, op, right)
        }
        Operator::Divide if common.is_decimal() => whole_quotient(left, right),
        _ => binary_expr(left, op, right),
    })
}

/// Makes a constant integer a decimal of only its own digits, which leaves more for the result.
fn narrowed(number: Expr) -> Expr {
    match constant_of(&number) {
        Some(ScalarValue::Int64(Some(whole))) => decimal_of(&whole.to_string()).map_or(number, lit),
        _ => number,
    }
}

fn as_decimal128(exact: Expr, schema: &DFSchema) -> Result<Option<Expr>> {
    Ok(match exact.get_type(schema)? {
        DataType::Decimal128(..) => Some(exact),
        ty if ty.is_integer() => Some(cast(exact, DataType::Decimal128(20, 0))),
        _ => None,
    })
}
