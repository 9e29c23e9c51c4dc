//! Arrow casts that report the rows whose value they changed.

use arrow_array::{Array, ArrayRef, Float64Array, cast::AsArray, types::Float64Type};
use arrow_schema::DataType;

use crate::Result;

/// The result of a cast: the new array, and the rows whose value the cast changed or lost.
pub type Cast = (ArrayRef, Vec<usize>);

/// Casts `array` to `to`. A value counts as changed unless casting it back gives the original.
pub fn cast_exact(array: &ArrayRef, to: &DataType) -> Result<Cast> {
    let cast = arrow_cast::cast(array, to)?;
    let back = arrow_cast::cast(&cast, array.data_type())?;
    let lossy_rows = if array.data_type().is_floating() {
        // Arrow's equality treats -0 and 0 as different, so floats are compared directly.
        let (before, after) = (to_float64(array)?, to_float64(&back)?);
        before
            .iter()
            .zip(&after)
            .enumerate()
            .filter(|(_, (a, b))| a != b)
            .map(|(row, _)| row)
            .collect()
    } else {
        different_rows(array, &back)
    };
    Ok((cast, lossy_rows))
}

/// The rows in which two arrays of one type and length differ. Runs of equal rows are compared whole.
fn different_rows(left: &ArrayRef, right: &ArrayRef) -> Vec<usize> {
    let (mut rows, mut ranges) = (Vec::new(), vec![(0, left.len())]);
    while let Some((start, length)) = ranges.pop() {
        if *left.slice(start, length) == *right.slice(start, length) {
            continue;
        }
        match length / 2 {
            0 => rows.push(start),
            half => ranges.extend([(start + half, length - half), (start, half)]),
        }
    }
    rows
}

pub fn to_float64(array: &ArrayRef) -> Result<Float64Array> {
    Ok(arrow_cast::cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
}
