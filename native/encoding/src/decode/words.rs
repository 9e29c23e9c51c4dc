//! Decodes chunks of 8- to 64-bit values.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use bytemuck::{cast_slice_mut, pod_read_unaligned};

use super::{
    ArrayDecoder, Chunk, read_le,
    value_encoding::{Method, ValueEncoding},
};
use crate::bitpack::{self, BLOCK, Word};

pub struct WordDecoder<T>(Vec<T>);

impl<T: Word> ArrayDecoder for WordDecoder<T> {
    fn with_capacity(rows: usize) -> Self {
        Self(Vec::with_capacity(rows + BLOCK))
    }

    fn push(&mut self, value_encoding: &ValueEncoding, chunk: &Chunk) {
        read(value_encoding, chunk, &mut self.0);
    }

    fn push_items(&mut self, dictionary: &[u8], indices: &[u32]) {
        let item = |index: usize| &dictionary[index * size_of::<T>()..][..size_of::<T>()];
        self.0.extend(indices.iter().map(|&index| pod_read_unaligned::<T>(item(index as usize))));
    }

    fn finish(
        self,
        nulls: NullBufferBuilder,
        data_type: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let data = ArrayData::builder(data_type.clone()).len(self.0.len()).nulls(nulls.build());
        Ok(make_array(data.add_buffer(Buffer::from_vec(self.0)).build()?))
    }
}

/// Decodes a chunk of 8- or 32-bit dictionary indices, replacing the contents of `indices`.
pub fn read_indices(value_encoding: &ValueEncoding, chunk: &Chunk, indices: &mut Vec<u32>) {
    indices.clear();
    if value_encoding.bits == 8 {
        let mut narrow = Vec::<u8>::new();
        read(value_encoding, chunk, &mut narrow);
        indices.extend(narrow.into_iter().map(u32::from));
    } else {
        read(value_encoding, chunk, indices);
    }
}

fn read<T: Word>(
    value_encoding: &ValueEncoding,
    &Chunk { count, first, second }: &Chunk,
    out: &mut Vec<T>,
) {
    let (start, width) = (out.len(), size_of::<T>());
    assert_eq!(value_encoding.bits, width as u64 * 8, "a page holds values of its column's size");
    let stored = first.chunks_exact(width).map(pod_read_unaligned::<T>);
    match value_encoding.method {
        Method::Flat => out.extend(stored),
        Method::Bitpacked => {
            out.resize(start + BLOCK, T::zeroed());
            bitpack::unpack(&first[width..], read_le(&first[..width]), &mut out[start..]);
            out.truncate(start + count);
        }
        Method::Rle => {
            for (value, &length) in stored.zip(second) {
                out.extend(std::iter::repeat_n(value, length.into()));
            }
        }
        Method::ByteStreamSplit => {
            out.resize(start + count, T::zeroed());
            match width {
                4 => join_bytes::<4>(first, cast_slice_mut(&mut out[start..])),
                _ => join_bytes::<8>(first, cast_slice_mut(&mut out[start..])),
            }
        }
        Method::Strings | Method::Fsst(_) => unreachable!("strings have no bits"),
    }
    assert_eq!(out.len(), start + count, "a chunk holds a value for each row");
}

fn join_bytes<const WIDTH: usize>(streams: &[u8], out: &mut [u8]) {
    let (values, _) = out.as_chunks_mut::<WIDTH>();
    let count = values.len();
    let streams: [_; WIDTH] = std::array::from_fn(|stream| &streams[stream * count..][..count]);
    for (row, value) in values.iter_mut().enumerate() {
        *value = std::array::from_fn(|stream| streams[stream][row]);
    }
}
