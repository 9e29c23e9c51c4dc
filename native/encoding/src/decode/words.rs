//! Decodes chunks of 8- to 64-bit values.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use bytemuck::{cast_slice_mut, pod_read_unaligned};

use super::{
    ArrayDecoder, Chunk, read_le,
    value_encoding::{Method, ValueEncoding},
};
use crate::bitpack::{self, BLOCK, Word};

/// The number of values that [`push_run`] writes at a time.
const RUN_GROUP: usize = 32;

pub struct WordDecoder<T>(Vec<T>);

impl<T: Word> ArrayDecoder for WordDecoder<T> {
    fn with_capacity(rows: usize) -> Self {
        // Bit-packed values are unpacked in whole blocks. A short array grows if it has those.
        Self(Vec::with_capacity(rows + if rows < 4 * BLOCK { RUN_GROUP } else { BLOCK }))
    }

    fn push(&mut self, value_encoding: &ValueEncoding, chunk: &Chunk) {
        read(value_encoding, chunk, &mut self.0);
    }

    fn push_items(&mut self, dictionary: &[u8], indices: &[u32]) {
        self.0.extend(indices.iter().map(|&index| item_at::<T>(dictionary, index)));
    }

    fn push_item_runs(&mut self, dictionary: &[u8], indices: &[u32], lengths: &[u8]) {
        for (&index, &length) in indices.iter().zip(lengths) {
            push_run(item_at(dictionary, index), length, &mut self.0);
        }
    }

    fn push_nulls(&mut self, count: usize) {
        self.0.resize(self.0.len() + count, T::zeroed());
    }

    fn finish(
        self,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        primitive_array(self.0, nulls, data_type)
    }
}

pub fn primitive_array<T: ArrowNativeType>(
    values: Vec<T>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}

/// Appends `length` copies of `value`. It writes whole groups and cuts off the excess, because a
/// loop whose length differs from run to run is mispredicted.
#[inline(always)]
pub fn push_run<T: Copy>(value: T, length: u8, out: &mut Vec<T>) {
    let end = out.len() + usize::from(length);
    while out.len() < end {
        out.extend_from_slice(&[value; RUN_GROUP]);
    }
    out.truncate(end);
}

fn item_at<T: Word>(dictionary: &[u8], index: u32) -> T {
    pod_read_unaligned(&dictionary[index as usize * size_of::<T>()..][..size_of::<T>()])
}

/// Decodes a chunk of dictionary indices, replacing the contents of `indices`.
pub fn read_indices(value_encoding: &ValueEncoding, chunk: &Chunk, indices: &mut Vec<u32>) {
    fn widened<T: Word + Into<u32>>(encoding: &ValueEncoding, chunk: &Chunk, out: &mut Vec<u32>) {
        let mut narrow = Vec::<T>::new();
        read(encoding, chunk, &mut narrow);
        out.extend(narrow.into_iter().map(Into::<u32>::into));
    }
    indices.clear();
    match value_encoding.bits {
        8 => widened::<u8>(value_encoding, chunk, indices),
        16 => widened::<u16>(value_encoding, chunk, indices),
        _ => read(value_encoding, chunk, indices),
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
            out.reserve_exact(BLOCK);
            out.resize(start + BLOCK, T::zeroed());
            bitpack::unpack(&first[width..], read_le(&first[..width]), &mut out[start..]);
            out.truncate(start + count);
        }
        Method::Rle => {
            for (value, &length) in stored.zip(second) {
                push_run(value, length, out);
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
