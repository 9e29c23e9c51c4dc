//! FastLanes bit-packing, in the blocks that Lance uses.

use arrow_buffer::ArrowNativeType;
use bytemuck::Pod;
use lance_bitpacking::BitPacking;

/// The values in a bit-packed block. A shorter block is padded with zeros.
pub const BLOCK: usize = 1024;

/// An unsigned integer of 8 to 64 bits. Every fixed-width value of such a size, floats included, is
/// encoded as the word with the same bits.
pub trait Word:
    Pod + ArrowNativeType + Eq + BitPacking + Into<u64> + std::ops::BitOr<Output = Self>
{
    fn from_width(width: usize) -> Self;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            fn from_width(width: usize) -> Self {
                width as Self
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

/// The bits needed for the largest of `values`.
pub fn width_of<T: Word>(values: &[T]) -> usize {
    let all: u64 = values.iter().fold(T::zeroed(), |all, &value| all | value).into();
    (u64::BITS - all.leading_zeros()) as usize
}

/// Bit-packs one block of `values` at `width` bits each, and appends it to `out`.
pub fn pack<T: Word>(values: &[T], width: usize, out: &mut Vec<T>) {
    let bits = size_of::<T>() * 8;
    assert!(width <= bits);
    let mut padded;
    let block = if values.len() == BLOCK {
        values
    } else {
        padded = [T::zeroed(); BLOCK];
        padded[..values.len()].copy_from_slice(values);
        &padded[..]
    };
    let start = out.len();
    out.resize(start + BLOCK * width / bits, T::zeroed());
    // SAFETY: `unchecked_pack` requires one block of input, room for exactly one packed block, and
    // a width no greater than that of `T`. The lines above ensure all three.
    unsafe { T::unchecked_pack(width, block, &mut out[start..]) };
}

/// Unpacks the block that [`pack`] wrote as `bytes` into `out`, which must hold one block.
pub fn unpack<T: Word>(bytes: &[u8], width: usize, out: &mut [T]) {
    let bits = size_of::<T>() * 8;
    assert!(width <= bits && out.len() == BLOCK);
    let copy: Vec<T>;
    let bytes = &bytes[..BLOCK * width / 8];
    let packed = match bytemuck::try_cast_slice(bytes) {
        Ok(aligned) => aligned,
        Err(_) => {
            copy = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect();
            &copy[..]
        }
    };
    // SAFETY: `unchecked_unpack` requires exactly one packed block, room for exactly one block, and
    // a width no greater than that of `T`. The lines above ensure all three.
    unsafe { T::unchecked_unpack(width, packed, out) };
}
