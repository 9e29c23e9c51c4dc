//! Takes the place of `arrow-arith` 58, whose kernels are compiled for every operator and type.
//! The Lance crates use one of them, to make offsets start at 0.

pub mod numeric {
    use std::sync::Arc;

    use arrow_array::{
        Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, Datum,
        cast::AsArray,
        types::{Int32Type, Int64Type, UInt32Type, UInt64Type},
    };
    use arrow_schema::{ArrowError, DataType};

    /// Subtracts a scalar from each offset. An overflow is an error.
    pub fn sub(offsets: &dyn Datum, first: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        let ((offsets, _), (first, is_scalar)) = (offsets.get(), first.get());
        let fits = is_scalar && first.is_valid(0) && first.data_type() == offsets.data_type();
        match offsets.data_type() {
            DataType::Int32 if fits => shifted::<Int32Type>(offsets, first),
            DataType::Int64 if fits => shifted::<Int64Type>(offsets, first),
            DataType::UInt32 if fits => shifted::<UInt32Type>(offsets, first),
            DataType::UInt64 if fits => shifted::<UInt64Type>(offsets, first),
            other => Err(ArrowError::NotYetImplemented(format!("this subtraction of {other}"))),
        }
    }

    fn shifted<T: ArrowPrimitiveType>(
        offsets: &dyn Array,
        first: &dyn Array,
    ) -> Result<ArrayRef, ArrowError> {
        let first = first.as_primitive::<T>().value(0);
        let offsets = offsets.as_primitive::<T>();
        Ok(Arc::new(offsets.try_unary::<_, T, _>(|offset| offset.sub_checked(first))?))
    }
}
