//! Casts arrays of non-nested types, and reports the values that a cast would change.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, Float16Array,
    builder::{LargeBinaryBuilder, StringBuilder},
    cast::AsArray,
};
use arrow_schema::DataType;
use half::f16;
use lance_arrow::json::{decode_json, encode_json};
use lancewright_base::casts::{Cast, cast_exact, to_float64};

use crate::{Column, Result, numbers::json_numbers_are_exact, schema::Rounding};

/// Casts `array` to the type of `column`. Returns `None` if there is no conversion between the two
/// types.
pub fn cast(array: &ArrayRef, column: &Column) -> Option<Result<Cast>> {
    use DataType::*;
    let (from, to) = (array.data_type(), column.data_type());
    Some(match (from, to) {
        _ if from == to => Ok((array.clone(), Vec::new())),
        (Binary | LargeBinary | FixedSizeBinary(_), _) if column.blob => bytes_to_blobs(array),
        (Utf8 | LargeUtf8 | Binary, LargeBinary) if column.json => text_to_jsonb(array),
        (LargeBinary, Utf8) if column.json => Ok(jsonb_to_text(array)),
        (Float32 | Float64, Float16) | (Float64, Float32) => round(array, to, column.rounding),
        (Float16 | Float32, Float32 | Float64)
        | (Utf8 | LargeUtf8, Utf8 | LargeUtf8)
        | (Binary | LargeBinary | FixedSizeBinary(_), Binary | LargeBinary) => {
            arrow_cast::cast(array, to).map(|cast| (cast, Vec::new())).map_err(Into::into)
        }
        (FixedSizeBinary(_), FixedSizeBinary(_)) => arrow_cast::cast(array, &Binary)
            .map_err(Into::into)
            .and_then(|any| cast_exact(&any, to)),
        (Binary | LargeBinary, FixedSizeBinary(_) | Utf8 | LargeUtf8)
        | (Date32 | Date64, Date32 | Date64) => cast_exact(array, to),
        (Timestamp(from, _), Timestamp(unit, _))
        | (Duration(from), Duration(unit))
        | (Time32(from) | Time64(from), Time32(unit) | Time64(unit)) => {
            rescale(array, &Duration(*from), &Duration(*unit), to)
        }
        (Utf8 | LargeUtf8, _) if to.is_integer() => cast_exact(array, to),
        (_, Utf8 | LargeUtf8) if from.is_integer() => cast_exact(array, to),
        _ if from.is_numeric() && to.is_numeric() => cast_exact(array, to),
        _ => return None,
    })
}

fn bytes_to_blobs(array: &ArrayRef) -> Result<Cast> {
    let data = arrow_cast::cast(array, &DataType::LargeBinary)?;
    Ok((super::blob_array(Some(data), None, array)?, Vec::new()))
}

/// Changes the unit of timestamps, times or durations. It casts them as durations, because those
/// casts ignore time zones and their overflow can be detected.
fn rescale(array: &ArrayRef, from: &DataType, unit: &DataType, to: &DataType) -> Result<Cast> {
    let counts = arrow_cast::cast(array, &DataType::Int64)?;
    let (scaled, mut lossy_rows) = cast_exact(&arrow_cast::cast(&counts, from)?, unit)?;
    let storage = if matches!(to, DataType::Time32(_)) { DataType::Int32 } else { DataType::Int64 };
    let (counts, too_large) = cast_exact(&arrow_cast::cast(&scaled, &DataType::Int64)?, &storage)?;
    lossy_rows.extend(too_large);
    let data = counts.into_data().into_builder().data_type(to.clone()).build()?;
    Ok((arrow_array::make_array(data), lossy_rows))
}

/// Rounds to a narrower float type. A value that overflows to infinity is always reported.
fn round(array: &ArrayRef, to: &DataType, rounding: Rounding) -> Result<Cast> {
    let before = to_float64(array)?;
    let rounded: ArrayRef = match to {
        DataType::Float16 => Arc::new(before.unary::<_, _>(nearest_half) as Float16Array),
        _ => arrow_cast::cast(array, to)?,
    };
    let after = to_float64(&rounded)?;
    let pairs = before.values().iter().zip(after.values()).enumerate();
    let has_digits =
        |before: f64| *to == DataType::Float32 && (before as f32).to_string().parse() == Ok(before);
    let changed = pairs.filter(|&(_, (&before, &after))| match rounding {
        _ if before == after || before.is_nan() => false,
        Rounding::Nearest => after.is_infinite(),
        Rounding::Refused => true,
        Rounding::KeepingDigits => !has_digits(before),
    });
    Ok((rounded, changed.map(|(row, _)| row).collect()))
}

/// Rounds to the nearest `f16`. `f16::from_f64` may round twice, through `f32`, and so miss it.
/// Rounding to an odd `f32` first avoids that.
fn nearest_half(value: f64) -> f16 {
    let single = value as f32;
    if f64::from(single) == value || !single.is_finite() || single.to_bits() & 1 == 1 {
        return f16::from_f32(single);
    }
    f16::from_f32(if f64::from(single) < value { single.next_up() } else { single.next_down() })
}

fn text_to_jsonb(array: &ArrayRef) -> Result<Cast> {
    let texts = arrow_cast::cast(array, &DataType::Utf8)?;
    let (mut jsonb, mut lossy_rows) = (LargeBinaryBuilder::new(), Vec::new());
    for (row, text) in texts.as_string::<i32>().iter().enumerate() {
        // The JSONB parser of `lance-arrow` accepts some invalid JSON and rounds long numbers, so
        // both are checked first.
        let is_json = |text: &&str| {
            serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
                && json_numbers_are_exact(text)
        };
        let encoded = text.filter(is_json).and_then(|text| encode_json(text).ok());
        // JSONB has 28 bits for a length, and the encoder does not check them.
        let encoded = encoded.filter(|jsonb| jsonb.len() < 1 << 28);
        if array.is_valid(row) && encoded.is_none() {
            lossy_rows.push(row);
        }
        jsonb.append_option(encoded);
    }
    Ok((Arc::new(jsonb.finish()), lossy_rows))
}

fn jsonb_to_text(array: &ArrayRef) -> Cast {
    let mut texts = StringBuilder::new();
    texts.extend(array.as_binary::<i64>().iter().map(|jsonb| jsonb.map(decode_json)));
    (Arc::new(texts.finish()), Vec::new())
}
