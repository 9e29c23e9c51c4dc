//! Turns a column of vectors into the 32-bit floats that are trained on and encoded.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array,
    cast::AsArray,
    types::{Float32Type, Float64Type},
};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use lancewright_file::{Code, Error, Result, arrays::Batch};

use super::{
    Metric,
    simd::{dot, vectorized},
};

/// The rows that an index holds, and their vectors one after another. For the cosine metric those have
/// length 1.
///
/// As in Lance, a vector is left out if it is null, or holds a null, NaN or infinity, and for the
/// cosine metric if its length is 0. One whose length overflows a 32-bit float is an error.
pub fn indexable(rows: &Batch, metric: Metric) -> Result<(Batch, ScalarBuffer<f32>)> {
    let vectors = rows.column(0).as_fixed_size_list();
    let dimensions = vectors.value_length() as usize;
    let floats = arrow_cast::cast(vectors.values(), &DataType::Float32)?;
    let values = floats.as_primitive::<Float32Type>().values();
    let (mut keep, mut changed) = (Vec::with_capacity(rows.len()), Vec::new());
    let has_null = |row: usize| {
        let items = floats.nulls().map(|nulls| nulls.slice(row * dimensions, dimensions));
        vectors.is_null(row) || items.is_some_and(|items| items.null_count() > 0)
    };
    let mut unmeasured = Vec::new();
    changed.reserve(if metric == Metric::Cosine { values.len() } else { 0 });
    vectorized(
        #[inline(always)]
        || {
            for (row, vector) in values.chunks_exact(dimensions).enumerate() {
                let length = dot(vector, vector).sqrt();
                let has_direction = length > 0.0 || metric != Metric::Cosine;
                keep.push(length.is_finite() && has_direction && !has_null(row));
                if !length.is_finite() && !has_null(row) {
                    unmeasured.push(row);
                }
                if keep[row] && metric == Metric::Cosine {
                    let (start, scale) = (changed.len(), length.recip());
                    changed.extend_from_slice(vector);
                    changed[start..].iter_mut().for_each(|value| *value *= scale);
                }
            }
        },
    );
    for row in unmeasured {
        let exact = arrow_cast::cast(&vectors.value(row), &DataType::Float64)?;
        if exact.as_primitive::<Float64Type>().values().iter().all(|value| value.is_finite()) {
            let problem =
                "A vector is longer than 1.8e19, so an index cannot measure its distances.";
            return Err(
                Error::new(Code::InvalidValue, problem).with_remedy("scale it down, or store null")
            );
        }
    }
    if metric != Metric::Cosine {
        if !keep.contains(&false) {
            return Ok((rows.clone(), values.clone()));
        }
        let kept = values.chunks_exact(dimensions).zip(&keep).filter(|(_, keep)| **keep);
        kept.for_each(|(vector, _)| changed.extend_from_slice(vector));
    }
    let rows = arrow_select::filter::filter(rows, &BooleanArray::from(keep))?;
    Ok((rows.as_struct().clone(), changed.into()))
}

pub fn floats_of(values: impl Into<ScalarBuffer<f32>>) -> ArrayRef {
    Arc::new(Float32Array::new(values.into(), None))
}
