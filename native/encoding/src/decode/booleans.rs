//! Decodes chunks of booleans.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_schema::{ArrowError, DataType};

use super::{ArrayDecoder, Chunk, value_encoding::ValueEncoding};

pub struct BooleanDecoder(BooleanBufferBuilder);

impl ArrayDecoder for BooleanDecoder {
    fn with_capacity(values: usize) -> Self {
        Self(BooleanBufferBuilder::new(values))
    }

    fn push(&mut self, _: &ValueEncoding, chunk: &Chunk) {
        self.0.append_packed_range(0..chunk.count, chunk.first);
    }

    fn push_items(&mut self, _: &[u8], _: &[u32]) {
        unreachable!("the format has no dictionaries of booleans");
    }

    fn push_item_runs(&mut self, dictionary: &[u8], indices: &[u32], _: &[u8]) {
        self.push_items(dictionary, indices);
    }

    fn push_nulls(&mut self, count: usize) {
        self.0.append_n(count, false);
    }

    fn finish(mut self, nulls: Option<NullBuffer>, _: &DataType) -> Result<ArrayRef, ArrowError> {
        Ok(Arc::new(BooleanArray::new(self.0.finish(), nulls)))
    }
}
