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
    T::pack(width, block, &mut out[start..]);
}

/// Unpacks the block that [`pack`] wrote as `bytes` into `out`, which must hold one block.
pub fn unpack<T: Word>(bytes: &[u8], width: usize, out: &mut [T]) {
    let copy: Vec<T>;
    let bytes = &bytes[..BLOCK * width / 8];
    let packed = match bytemuck::try_cast_slice(bytes) {
        Ok(aligned) => aligned,
        Err(_) => {
            copy = bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect();
            &copy[..]
        }
    };
    T::unpack(width, packed, out);
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{Rng, check, pick};

    use super::*;

    fn round_trips<T: Word + std::fmt::Debug>(rng: &mut Rng) {
        for width in 0..=size_of::<T>() * 8 {
            let mask = u64::MAX.checked_shr(64 - width as u32).unwrap_or(0);
            let short = rng.usize(1..BLOCK);
            let mut values: Vec<T> = (0..pick(rng, &[short, BLOCK]))
                .map(|_| T::usize_as((rng.u64(..) & mask) as usize))
                .collect();
            values[0] = T::usize_as(mask as usize);
            assert_eq!(width_of(&values), width);

            let mut packed = vec![T::zeroed()];
            pack(&values, width, &mut packed);
            assert_eq!(size_of_val(&packed[1..]), BLOCK * width / 8);

            let misalignment = rng.usize(..8);
            let bytes = [&vec![0; misalignment][..], bytemuck::cast_slice(&packed[1..])].concat();
            let mut unpacked = [T::usize_as(1); BLOCK];
            unpack(&bytes[misalignment..], width, &mut unpacked);
            values.resize(BLOCK, T::zeroed());
            assert_eq!(unpacked[..], values[..], "{width} bits");
        }
    }

    #[test]
    fn every_width_round_trips_at_any_alignment() {
        check(20, |rng| {
            round_trips::<u8>(rng);
            round_trips::<u16>(rng);
            round_trips::<u32>(rng);
            round_trips::<u64>(rng);
        });
    }

    #[test]
    fn wrong_sizes_panic() {
        let calls: [fn(); 5] = [
            || pack(&[0u8; BLOCK], 9, &mut Vec::new()),
            || pack(&[0u8; BLOCK + 1], 8, &mut Vec::new()),
            || unpack(&[0; BLOCK * 2], 9, &mut [0u8; BLOCK]),
            || unpack(&[0; BLOCK - 1], 8, &mut [0u8; BLOCK]),
            || unpack(&[0; BLOCK], 8, &mut [0u8; BLOCK - 1]),
        ];
        for (index, call) in calls.into_iter().enumerate() {
            assert!(std::panic::catch_unwind(call).is_err(), "call {index}");
        }
    }
}
