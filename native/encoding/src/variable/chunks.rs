//! Writes strings into the chunks of a mini-block page.

use arrow_array::OffsetSizeTrait;
use arrow_buffer::ArrowNativeType;

use crate::{
    codec::Codec,
    mini_block::{ChunkLimit, MiniBlockBuilder},
};

/// Splits strings into chunks within a size limit, and adds those to a page.
pub struct ChunkWriter<'a, 'b> {
    pub page: &'a mut MiniBlockBuilder<'b>,
    pub codec: Option<Codec>,
    pub limit: ChunkLimit,
    pub scratch: Vec<u8>,
}

impl ChunkWriter<'_, '_> {
    /// Writes strings as one chunk, or splits them at a power of two until the chunks fit the
    /// limit. `O` is the stored offset type.
    pub fn write<O: OffsetSizeTrait, I: ArrowNativeType>(&mut self, offsets: &[I], bytes: &[u8]) {
        let count = offsets.len() - 1;
        let size = offsets[count].as_usize() - offsets[0].as_usize() + count * size_of::<O>();
        if size > self.limit.bytes && count > 2 {
            let half = count.next_power_of_two() / 2;
            self.write::<O, I>(&offsets[..=half], bytes);
            self.write::<O, I>(&offsets[half..], bytes);
        } else if let Some(codec) = self.codec {
            self.scratch.clear();
            push_chunk::<O, I>(offsets, bytes, &mut self.scratch);
            self.page.chunk(count, |out| codec.compress(&self.scratch, 1, out));
        } else {
            self.page.chunk(count, |out| push_chunk::<O, I>(offsets, bytes, out));
        }
    }
}

/// Appends a chunk of strings: offsets relative to the start of the chunk, then the bytes, padded
/// to a multiple of the offset size.
pub fn push_chunk<O: OffsetSizeTrait, I: ArrowNativeType>(
    offsets: &[I],
    bytes: &[u8],
    out: &mut Vec<u8>,
) {
    let (first, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    let (start, header) = (out.len(), offsets.len() * size_of::<O>());
    push_offsets::<O>(offsets.iter().map(|offset| offset.as_usize() - first + header), out);
    out.extend_from_slice(&bytes[first..end]);
    out.resize(start + (out.len() - start).next_multiple_of(size_of::<O>()), 0);
}

pub fn push_offsets<O: OffsetSizeTrait>(offsets: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
    if O::IS_LARGE {
        out.extend(offsets.flat_map(|offset| (offset as u64).to_le_bytes()));
    } else {
        out.extend(offsets.flat_map(|offset| (offset as u32).to_le_bytes()));
    }
}
