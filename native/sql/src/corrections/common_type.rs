//! Brings values that are compared, or that share a column, into one type that holds them all.

use std::mem;

use datafusion::{
    arrow::datatypes::{DataType, TimeUnit},
    common::{DFSchema, Result, ScalarValue},
    logical_expr::{Expr, ExprSchemable, binary::type_union_coercion},
    prelude::lit,
};

use super::numbers::{as_double, decimal_of, exact_of};
use crate::functions::{
    as_duration, as_interval, comparable, constant_of, is_span, length_of, places_of,
};

/// An expression, with the schema of the rows that it is computed from.
pub type Operand<'a> = (&'a mut Expr, &'a DFSchema);

/// Prepares operands for being compared with each other.
pub fn to_compare(operands: &mut [Operand]) -> Result<()> {
    let types = unify(operands, true)?;
    let has_interval = types.iter().any(|ty| matches!(ty, DataType::Interval(_)));
    for ((value, _), ty) in operands.iter_mut().zip(&types) {
        if ty.is_floating() {
            **value = comparable(mem::take(value));
        } else if has_interval {
            **value = length_of(mem::take(value));
        }
    }
    Ok(())
}

/// Prepares operands of which one becomes the result, such as the branches of a `CASE`. If they are
/// numbers or times, it casts them to one type and returns that.
pub fn to_merge(operands: &mut [Operand]) -> Result<Option<DataType>> {
    let types = unify(operands, false)?;
    let is_literal_text =
        |index: usize| types[index].is_string() && constant_of(operands[index].0).is_some();
    let mut typed =
        (0..types.len()).filter(|&index| !is_literal_text(index)).map(|index| &types[index]);
    let common = typed.try_fold(DataType::Null, |so_far, ty| type_union_coercion(&so_far, ty));
    let Some(common) = common.filter(DataType::is_primitive) else { return Ok(None) };
    for (value, schema) in operands {
        **value = mem::take(*value).cast_to(&common, *schema)?;
    }
    Ok(Some(common))
}

/// Prepares a value by which rows are grouped or told apart, and which stays in the result.
pub fn as_key(value: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(match value.get_type(schema)? {
        DataType::Interval(_) => as_duration(value),
        ty if ty.is_floating() => comparable(value),
        _ => value,
    })
}

/// Prepares a value that only orders or partitions rows.
pub fn as_sort_key(value: Expr, schema: &DFSchema) -> Result<Expr> {
    match value.get_type(schema)? {
        DataType::Interval(_) => Ok(length_of(value)),
        _ => as_key(value, schema),
    }
}

/// The timestamp type that holds all of `types`, if some of them are timestamps and none is
/// another kind of time.
pub fn common_instant(types: &[DataType]) -> Option<DataType> {
    let (mut finest, mut zones) = (None, Vec::new());
    for ty in types {
        match ty {
            DataType::Timestamp(unit, zone) => {
                finest = finest.max(Some(*unit));
                zones.push(zone.clone());
            }
            DataType::Date32 => zones.push(None),
            _ if ty.is_temporal() => return None,
            _ => {}
        }
    }
    // A value without a zone is in UTC, the session's zone, and not in the zone of the others.
    let is_alike = zones.iter().all(|zone| *zone == zones[0]);
    Some(DataType::Timestamp(
        finest?,
        if is_alike { zones.swap_remove(0) } else { Some("UTC".into()) },
    ))
}

/// Converts the operands that DataFusion's own coercion would round. Returns their new types.
fn unify(operands: &mut [Operand], is_comparison: bool) -> Result<Vec<DataType>> {
    let types_of = |operands: &[Operand]| {
        operands.iter().map(|(value, schema)| value.get_type(*schema)).collect::<Result<Vec<_>>>()
    };
    let types = types_of(operands)?;
    if types.iter().all(|ty| *ty == types[0]) {
        return Ok(types);
    }
    if types.iter().any(DataType::is_numeric) {
        unify_numbers(operands, &types, is_comparison)?;
    } else if let Some(common) = common_instant(&types) {
        let places = match common {
            DataType::Timestamp(unit, _) => places_of(unit),
            _ => 0,
        };
        for ((value, schema), ty) in operands.iter_mut().zip(&types) {
            // DataFusion would read text as nanoseconds, which end in the year 2262.
            if ty.is_temporal() || places_in(value).is_some_and(|given| given <= places) {
                **value = mem::take(*value).cast_to(&common, *schema)?;
            }
        }
    } else if let Some(unit) = types.iter().find_map(time_unit_of) {
        // DataFusion would cut text off at the unit of the time, and cannot compare two units.
        let fits = |((value, _), ty): (&Operand, &DataType)| {
            ty.is_null()
                || time_unit_of(ty) == Some(unit)
                || places_in(value).is_some_and(|given| given <= places_of(unit))
        };
        if !operands.iter().zip(&types).all(fits) {
            for ((value, schema), ty) in operands.iter_mut().zip(&types) {
                if time_unit_of(ty).is_some() {
                    let finest = DataType::Time64(TimeUnit::Nanosecond);
                    **value = mem::take(*value).cast_to(&finest, *schema)?;
                }
            }
        }
    } else if types.iter().any(is_span) {
        let is_mixed = types.iter().any(|ty| !matches!(ty, DataType::Duration(_) | DataType::Null));
        let finest = types.iter().filter(|ty| is_span(ty)).max().cloned().unwrap_or(DataType::Null);
        for (value, schema) in operands.iter_mut() {
            **value = if is_mixed {
                as_interval(mem::take(value))
            } else {
                mem::take(*value).cast_to(&finest, *schema)?
            };
        }
    }
    types_of(operands)
}

fn time_unit_of(ty: &DataType) -> Option<TimeUnit> {
    match ty {
        DataType::Time32(unit) | DataType::Time64(unit) => Some(*unit),
        _ => None,
    }
}

/// The digits after the point in the seconds of a constant text. `None` for any other expression.
fn places_in(value: &Expr) -> Option<usize> {
    let constant = constant_of(value)?;
    let fraction = constant.try_as_str()??.split_once('.').map_or("", |(_, fraction)| fraction);
    Some(fraction.bytes().take_while(u8::is_ascii_digit).count())
}

fn unify_numbers(operands: &mut [Operand], types: &[DataType], is_comparison: bool) -> Result<()> {
    let has_decimal = types.iter().any(DataType::is_decimal);
    let exact: Vec<_> = operands
        .iter()
        .zip(types)
        .map(|((value, _), ty)| match constant_of(value) {
            Some(ScalarValue::Utf8(Some(text))) if has_decimal => decimal_of(&text).map(lit),
            _ => ty.is_floating().then(|| exact_of(value)).flatten(),
        })
        .collect();
    // A float that is no written number, such as a column.
    let has = |wanted: &DataType| {
        types.iter().zip(&exact).any(|(ty, exact)| ty == wanted && exact.is_none())
    };
    let (has_double, has_single) =
        (has(&DataType::Float64), has(&DataType::Float32) || has(&DataType::Float16));
    if !has_double && !has_single {
        if has_decimal || is_comparison {
            for ((value, _), exact) in operands.iter_mut().zip(exact) {
                **value = exact.unwrap_or_else(|| mem::take(value));
            }
        }
        return Ok(());
    }
    let singles: Option<Vec<_>> = operands
        .iter()
        .zip(types)
        .map(|((value, _), ty)| match constant_of(value) {
            _ if has_double => None,
            Some(ScalarValue::Float64(Some(number))) => Some(number as f32)
                .filter(|single| single.is_finite())
                .map(|single| Some(lit(single))),
            Some(ScalarValue::Int64(Some(number))) => {
                (number.unsigned_abs() <= 1 << f32::MANTISSA_DIGITS).then_some(None)
            }
            _ => (matches!(ty, DataType::Float32 | DataType::Float16) || !ty.is_numeric())
                .then_some(None),
        })
        .collect();
    for (index, ((value, schema), ty)) in operands.iter_mut().zip(types).enumerate() {
        match &singles {
            Some(singles) => **value = singles[index].clone().unwrap_or_else(|| mem::take(value)),
            None if ty.is_numeric() => **value = as_double(mem::take(value), schema)?,
            None => {}
        }
    }
    Ok(())
}
