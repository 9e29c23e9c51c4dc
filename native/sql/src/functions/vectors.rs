//! Distances between vectors, or lists of numbers. They are computed in 64 bits.

use std::{ops::Range, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, Float64Array, ListArray},
        compute::cast,
        datatypes::{DataType, FieldRef, Float32Type, Float64Type},
    },
    common::{Result, exec_err},
    logical_expr::{ColumnarValue, ScalarUDF},
};

use super::{Function, result_if};

/// The number of independent partial sums, which lets the compiler use SIMD.
const LANES: usize = 8;

#[derive(Clone, Copy)]
enum Metric {
    L2,
    Cosine,
    Dot,
}

pub fn all() -> [Arc<ScalarUDF>; 3] {
    [("l2_distance", Metric::L2), ("cosine_distance", Metric::Cosine), ("dot_product", Metric::Dot)]
        .map(|(name, metric)| {
            let returns = move |arguments: &[FieldRef]| {
                let is_right = arguments.len() == 2
                    && arguments.iter().all(|field| holds_numbers(field.data_type()));
                result_if(is_right, DataType::Float64, name, "two vectors or lists of numbers")
            };
            Function::new(name, returns, move |arguments, rows| {
                let (a, b) = (Vectors::of(&arguments[0])?, Vectors::of(&arguments[1])?);
                let distances = (0..rows).map(|row| match a.range(row).zip(b.range(row)) {
                    None => Ok(None),
                    Some((x, y)) if x.len() != y.len() => {
                        exec_err!(
                            "The function '{name}' is given vectors of {} and of {} items",
                            x.len(),
                            y.len()
                        )
                    }
                    Some((x, y)) => Ok(match (a.items(x), b.items(y)) {
                        (Items::Single(x), Items::Single(y)) => metric.of(x, y),
                        (Items::Single(x), Items::Double(y)) => metric.of(x, y),
                        (Items::Double(x), Items::Single(y)) => metric.of(x, y),
                        (Items::Double(x), Items::Double(y)) => metric.of(x, y),
                    }),
                });
                Ok(Arc::new(distances.collect::<Result<Float64Array>>()?) as ArrayRef)
            })
            .shared()
        })
}

impl Metric {
    /// Computes the metric. The cosine distance is `None` if either vector is all zeros.
    fn of<A: Copy + Into<f64>, B: Copy + Into<f64>>(self, a: &[A], b: &[B]) -> Option<f64> {
        let dot = |x, y| x * y;
        match self {
            Self::L2 => Some(sum(a, b, |x, y| (x - y) * (x - y)).sqrt()),
            Self::Dot => Some(sum(a, b, dot)),
            Self::Cosine => {
                let norms = (sum(a, a, dot) * sum(b, b, dot)).sqrt();
                (norms != 0.0).then(|| (1.0 - sum(a, b, dot) / norms).clamp(0.0, 2.0))
            }
        }
    }
}

fn sum<A: Copy + Into<f64>, B: Copy + Into<f64>>(
    a: &[A],
    b: &[B],
    term: impl Fn(f64, f64) -> f64,
) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane].into(), b[lane].into());
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&x, &y)| term(x.into(), y.into()));
    lanes.into_iter().chain(rest).sum()
}

fn holds_numbers(ty: &DataType) -> bool {
    match ty {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            item.data_type().is_numeric()
        }
        other => other.is_null(),
    }
}

/// One argument of a distance function. A constant is held once, rather than for each row.
struct Vectors {
    lists: ListArray,
    is_constant: bool,
}

enum Items<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

impl Vectors {
    fn of(argument: &ColumnarValue) -> Result<Self> {
        let (array, is_constant) = match argument {
            ColumnarValue::Array(array) => (array.clone(), false),
            ColumnarValue::Scalar(value) => (value.to_array()?, true),
        };
        let item = match array.data_type() {
            DataType::List(item) | DataType::FixedSizeList(item, _)
                if *item.data_type() == DataType::Float32 =>
            {
                DataType::Float32
            }
            _ => DataType::Float64,
        };
        Ok(Self {
            lists: cast(&array, &DataType::new_list(item, true))?.as_list().clone(),
            is_constant,
        })
    }

    /// The range of a row's items, or `None` if the vector or one of its items is null.
    fn range(&self, row: usize) -> Option<Range<usize>> {
        let row = if self.is_constant { 0 } else { row };
        let (offsets, items) = (self.lists.value_offsets(), self.lists.values());
        let range = offsets[row] as usize..offsets[row + 1] as usize;
        let is_whole = items.null_count() == 0 || range.clone().all(|item| items.is_valid(item));
        (self.lists.is_valid(row) && is_whole).then_some(range)
    }

    fn items(&self, range: Range<usize>) -> Items<'_> {
        match self.lists.values().as_primitive_opt::<Float32Type>() {
            Some(singles) => Items::Single(&singles.values()[range]),
            None => {
                Items::Double(&self.lists.values().as_primitive::<Float64Type>().values()[range])
            }
        }
    }
}
