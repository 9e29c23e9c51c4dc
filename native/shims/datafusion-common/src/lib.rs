//! Takes the place of `datafusion-common` 54. The SQL addon has a later version, which is the real
//! crate.
//!
//! `lance-file` uses it for one thing: to collect page statistics while it writes a file of the
//! legacy format 0.1. We never write that format, so only the types must fit.

pub use scalar::ScalarValue;

pub mod scalar {
    use arrow_array::{ArrayRef, ArrowPrimitiveType};
    use arrow_schema::{ArrowError, DataType};

    #[derive(Debug, PartialEq)]
    pub enum ScalarValue {
        Boolean(Option<bool>),
        Decimal128(Option<i128>, u8, i8),
        Utf8(Option<String>),
        LargeUtf8(Option<String>),
        Binary(Option<Vec<u8>>),
        LargeBinary(Option<Vec<u8>>),
        FixedSizeBinary(i32, Option<Vec<u8>>),
        /// A number, without its value. Asking for the value is an error.
        Number,
    }

    impl ScalarValue {
        pub fn new_primitive<T: ArrowPrimitiveType>(
            _value: Option<T::Native>,
            _type: &DataType,
        ) -> Result<Self, ArrowError> {
            Err(not_written())
        }

        pub fn to_array(&self) -> Result<ArrayRef, ArrowError> {
            Err(not_written())
        }
    }

    macro_rules! numbers {
        ($($number:ty),*) => {$(
            impl From<$number> for ScalarValue {
                fn from(_: $number) -> Self {
                    Self::Number
                }
            }
        )*};
    }

    numbers!(i8, i16, i32, i64, i128, u8, u16, u32, u64, f32, f64);

    fn not_written() -> ArrowError {
        ArrowError::NotYetImplemented("statistics of the legacy file format".into())
    }
}
