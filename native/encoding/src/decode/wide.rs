//! Decodes chunks of 128-bit decimals, which are stored flat or in a dictionary.

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use arrow_schema::{ArrowError, DataType};

use super::{ArrayDecoder, Chunk, value_encoding::ValueEncoding, words::primitive_array};

pub struct WideDecoder(Vec<i128>);

impl ArrayDecoder for WideDecoder {
    fn with_capacity(values: usize) -> Self {
        Self(Vec::with_capacity(values))
    }

    fn push(&mut self, _: &ValueEncoding, chunk: &Chunk) {
        self.0.extend(chunk.first.as_chunks().0[..chunk.count].iter().map(value_of));
    }

    fn push_items(&mut self, dictionary: &[u8], indices: &[u32]) {
        let items = dictionary.as_chunks().0;
        self.0.extend(indices.iter().map(|&index| value_of(&items[index as usize])));
    }

    fn push_item_runs(&mut self, dictionary: &[u8], indices: &[u32], lengths: &[u8]) {
        for (&index, &length) in indices.iter().zip(lengths) {
            let item = value_of(&dictionary.as_chunks().0[index as usize]);
            self.0.resize(self.0.len() + usize::from(length), item);
        }
    }

    fn push_nulls(&mut self, count: usize) {
        self.0.resize(self.0.len() + count, 0);
    }

    fn finish(
        self,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        primitive_array(self.0, nulls, data_type)
    }
}

fn value_of(bytes: &[u8; 16]) -> i128 {
    i128::from_le_bytes(*bytes)
}
