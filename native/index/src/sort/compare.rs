//! Compares the keys of two batches' rows: nulls first, and floats in their total order.

use std::cmp::Ordering;

use arrow_array::{
    Array, ArrayAccessor, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray,
    cast::AsArray, downcast_primitive_array,
};
use arrow_schema::DataType;
use lancewright_file::{Error, Result};

/// Compares the key in a row of the left array with that in a row of the right one.
pub type Comparator<'a> = Box<dyn Fn(usize, usize) -> Ordering + Send + Sync + 'a>;

/// The arrays must have the same type.
pub fn comparator<'a>(left: &'a ArrayRef, right: &'a ArrayRef) -> Result<Comparator<'a>> {
    let values = value_comparator(left, right)?;
    if left.null_count() + right.null_count() == 0 {
        return Ok(values);
    }
    Ok(Box::new(move |a, b| match (left.is_valid(a), right.is_valid(b)) {
        (true, true) => values(a, b),
        (has_left, has_right) => has_left.cmp(&has_right),
    }))
}

fn value_comparator<'a>(left: &'a dyn Array, right: &'a dyn Array) -> Result<Comparator<'a>> {
    use DataType::*;
    let unordered = || Error::internal(format!("{} has no order", left.data_type()));
    Ok(match left.data_type() {
        Boolean => by_value(left.as_boolean(), right.as_boolean()),
        Utf8 => by_value(left.as_string::<i32>(), right.as_string::<i32>()),
        LargeUtf8 => by_value(left.as_string::<i64>(), right.as_string::<i64>()),
        Binary => by_value(left.as_binary::<i32>(), right.as_binary::<i32>()),
        LargeBinary => by_value(left.as_binary::<i64>(), right.as_binary::<i64>()),
        FixedSizeBinary(_) => by_value(left.as_fixed_size_binary(), right.as_fixed_size_binary()),
        _ => downcast_primitive_array!(
            left => by_number(left, right),
            _ => return Err(unordered())
        ),
    })
}

fn by_number<'a, T: ArrowPrimitiveType>(
    left: &'a PrimitiveArray<T>,
    right: &'a dyn Array,
) -> Comparator<'a> {
    let (left, right) = (left.values(), right.as_primitive::<T>().values());
    Box::new(move |a, b| left[a].compare(right[b]))
}

fn by_value<'a, A: ArrayAccessor<Item: Ord> + 'a>(left: A, right: A) -> Comparator<'a> {
    Box::new(move |a, b| left.value(a).cmp(&right.value(b)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Float64Array;
    use arrow_row::{RowConverter, SortField};
    use arrow_schema::TimeUnit;

    use super::*;

    #[test]
    fn keys_compare_as_arrows_row_format_does() {
        use DataType::*;
        let numbers = [0.0, -0.0, 1.0, -7.0, 10.0, 9.0, f64::NAN, -f64::NAN, f64::INFINITY];
        let floats: ArrayRef =
            Arc::new(Float64Array::from_iter(numbers.map(Some).into_iter().chain([None])));
        let casts: [&[DataType]; 9] = [
            &[Float32],
            &[Boolean],
            &[UInt8],
            &[Decimal256(50, 2)],
            &[Int64, Timestamp(TimeUnit::Second, Some("UTC".into()))],
            &[Utf8],
            &[LargeUtf8],
            &[Utf8, LargeBinary],
            &[Int32, Binary, FixedSizeBinary(4)],
        ];
        for types in casts {
            let cast = |keys: ArrayRef, to| arrow_cast::cast(&keys, to).expect("a cast");
            let keys = types.iter().fold(floats.clone(), cast);
            let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())]);
            let rows = converter.and_then(|it| it.convert_columns(std::slice::from_ref(&keys)));
            let (rows, rest) = (rows.expect("rows"), keys.slice(1, keys.len() - 1));
            let compare = comparator(&keys, &rest).expect("the type has an order");
            for (a, b) in (0..keys.len()).flat_map(|a| (0..rest.len()).map(move |b| (a, b))) {
                assert_eq!(compare(a, b), rows.row(a).cmp(&rows.row(b + 1)), "{types:?} {a} {b}");
            }
        }
    }
}
