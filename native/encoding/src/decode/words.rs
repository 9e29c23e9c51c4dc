//! Decodes chunks of 8- to 64-bit values.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use bytemuck::{cast_slice_mut, pod_read_unaligned};

use super::{
    Chunk, Values, number,
    scheme::{Method, Scheme},
};
use crate::bitpack::{self, BLOCK, Word};

pub struct Words<T>(Vec<T>);

impl<T: Word> Values for Words<T> {
    fn with_capacity(rows: usize) -> Self {
        Self(Vec::with_capacity(rows + BLOCK))
    }

    fn push(&mut self, scheme: &Scheme, chunk: &Chunk) {
        read(scheme, chunk, &mut self.0);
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
pub fn read_indices(scheme: &Scheme, chunk: &Chunk, indices: &mut Vec<u32>) {
    indices.clear();
    if scheme.bits == 8 {
        let mut narrow = Vec::<u8>::new();
        read(scheme, chunk, &mut narrow);
        indices.extend(narrow.into_iter().map(u32::from));
    } else {
        read(scheme, chunk, indices);
    }
}

fn read<T: Word>(scheme: &Scheme, &Chunk { count, first, second }: &Chunk, out: &mut Vec<T>) {
    let (start, width) = (out.len(), size_of::<T>());
    assert_eq!(scheme.bits, width as u64 * 8, "a page holds values of its column's size");
    let stored = first.chunks_exact(width).map(pod_read_unaligned::<T>);
    match scheme.method {
        Method::Flat => out.extend(stored),
        Method::Packed => {
            out.resize(start + BLOCK, T::zeroed());
            bitpack::unpack(&first[width..], number(&first[..width]), &mut out[start..]);
            out.truncate(start + count);
        }
        Method::Runs => {
            for (value, &length) in stored.zip(second) {
                out.extend(std::iter::repeat_n(value, length.into()));
            }
        }
        Method::Split => {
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

fn join_bytes<const WIDTH: usize>(planes: &[u8], out: &mut [u8]) {
    let (values, _) = out.as_chunks_mut::<WIDTH>();
    let count = values.len();
    let planes: [_; WIDTH] = std::array::from_fn(|plane| &planes[plane * count..][..count]);
    for (row, value) in values.iter_mut().enumerate() {
        *value = std::array::from_fn(|plane| planes[plane][row]);
    }
}
