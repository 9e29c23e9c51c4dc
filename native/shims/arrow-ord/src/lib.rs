//! Takes the place of `arrow-ord` 58, whose comparison and sort kernels are compiled for every type.
//!
//! `arrow-cast` needs it to cast to a run-end encoded type, and `lance-arrow` to sort a batch. Neither
//! we nor the Lance crates do either, so both functions only give an error.

use arrow_schema::ArrowError;

pub mod partition {
    use std::ops::Range;

    use arrow_array::ArrayRef;
    use arrow_schema::ArrowError;

    /// It has no variant, because no call gives one.
    pub enum Partitions {}

    #[expect(clippy::len_without_is_empty, reason = "arrow-cast calls only these")]
    impl Partitions {
        pub fn len(&self) -> usize {
            match *self {}
        }

        pub fn ranges(&self) -> Vec<Range<usize>> {
            match *self {}
        }
    }

    pub fn partition(_columns: &[ArrayRef]) -> Result<Partitions, ArrowError> {
        Err(super::left_out("a cast to a run-end encoded type"))
    }
}

pub mod sort {
    use arrow_array::{Array, UInt32Array};
    use arrow_schema::{ArrowError, SortOptions};

    pub fn sort_to_indices(
        _array: &dyn Array,
        _options: Option<SortOptions>,
        _limit: Option<usize>,
    ) -> Result<UInt32Array, ArrowError> {
        Err(super::left_out("sorting a batch"))
    }
}

fn left_out(what: &str) -> ArrowError {
    ArrowError::NotYetImplemented(what.into())
}
