//! Bit-packs integers in Lance's layouts. It takes the place of `lance-bitpacking`, for the Lance
//! crates and for ours.
//!
//! That crate unrolls a function for each type and width, which takes over a minute to compile. Here
//! the width is a variable. All lanes of a row shift by the same amount, so the loops vectorise anyway.
//!
//! A block is a table with a row for each bit of its type. Each column, a *lane*, is packed by itself,
//! lowest bits first, into `width` words. Those words are stored row by row.

use std::{
    mem::MaybeUninit,
    ops::{BitAnd, BitOr, Shl, Shr},
};

/// An unsigned integer.
pub trait Bits:
    Copy
    + Default
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    const ONES: Self;
    const BITS: usize = size_of::<Self>() * 8;
}

/// The FastLanes layout, whose blocks have 1,024 values.
pub trait BitPacking: Bits {
    /// Packs a block into the `1024 * width / BITS` words of `packed`. Panics if a length is wrong.
    fn pack(width: usize, values: &[Self], packed: &mut [Self]);

    /// The reverse of [`BitPacking::pack`].
    fn unpack(width: usize, packed: &[Self], values: &mut [Self]);

    /// # Safety
    /// It is always safe. The Lance crates call it under this signature.
    unsafe fn unchecked_pack(width: usize, values: &[Self], packed: &mut [Self]) {
        Self::pack(width, values, packed);
    }

    /// # Safety
    /// It is always safe. The Lance crates call it under this signature.
    unsafe fn unchecked_unpack(width: usize, packed: &[Self], values: &mut [Self]) {
        Self::unpack(width, packed, values);
    }
}

/// [`BitPacking`] into memory that has not been initialised.
pub trait BitPackingUninit: BitPacking {
    /// # Safety
    /// It is always safe. The Lance crates call it under this signature.
    unsafe fn unchecked_pack_uninit(
        width: usize,
        values: &[Self],
        packed: &mut [MaybeUninit<Self>],
    ) {
        Self::pack(width, values, zeroed(packed));
    }

    /// # Safety
    /// It is always safe. The Lance crates call it under this signature.
    unsafe fn unchecked_unpack_uninit(
        width: usize,
        packed: &[Self],
        values: &mut [MaybeUninit<Self>],
    ) {
        Self::unpack(width, packed, zeroed(values));
    }
}

macro_rules! fast_lanes {
    ($($word:ty),*) => {$(
        impl Bits for $word {
            const ONES: Self = Self::MAX;
        }

        impl BitPacking for $word {
            fn pack(width: usize, values: &[Self], packed: &mut [Self]) {
                pack_rows::<Self, { 128 / size_of::<$word>() }>(width, values, packed, fast_lanes_start);
            }

            fn unpack(width: usize, packed: &[Self], values: &mut [Self]) {
                unpack_rows::<Self, { 128 / size_of::<$word>() }>(width, packed, values);
            }
        }

        impl BitPackingUninit for $word {}
    )*};
}
fast_lanes!(u8, u16, u32, u64);

/// Packs 128 values into `4 * width` words, in the layout of a full-text index's posting lists: four
/// lanes, and the rows in order. Panics if a length is wrong.
pub fn pack_postings(width: usize, values: &[u32], packed: &mut [u32]) {
    pack_rows::<u32, 4>(width, values, packed, |row| row * 4);
}

/// Where a row starts among the values of a FastLanes block.
fn fast_lanes_start(row: usize) -> usize {
    row % 8 * 128 + [0, 64, 32, 96, 16, 80, 48, 112][row / 8]
}

fn pack_rows<T: Bits, const LANES: usize>(
    width: usize,
    values: &[T],
    packed: &mut [T],
    start_of: impl Fn(usize) -> usize,
) {
    assert!(width <= T::BITS && values.len() == LANES * T::BITS && packed.len() == LANES * width);
    if width == 0 {
        return;
    }
    let (mask, words) = (T::ONES >> (T::BITS - width), packed.as_chunks_mut::<LANES>().0);
    let mut pending = [T::default(); LANES];
    for row in 0..T::BITS {
        let lanes = &values[start_of(row)..][..LANES];
        let (word, shift) = (row * width / T::BITS, row * width % T::BITS);
        for lane in 0..LANES {
            pending[lane] = pending[lane] | (lanes[lane] & mask) << shift;
        }
        if shift + width >= T::BITS {
            words[word] = pending;
            for lane in 0..LANES {
                // Two shifts, because one by all of a word's bits would overflow.
                pending[lane] = (lanes[lane] & mask) >> 1 >> (T::BITS - 1 - shift);
            }
        }
    }
}

fn unpack_rows<T: Bits, const LANES: usize>(width: usize, packed: &[T], values: &mut [T]) {
    assert!(width <= T::BITS && values.len() == LANES * T::BITS && packed.len() == LANES * width);
    if width == 0 {
        return values.fill(T::default());
    }
    let (mask, words) = (T::ONES >> (T::BITS - width), packed.as_chunks::<LANES>().0);
    for row in 0..T::BITS {
        let lanes = &mut values[fast_lanes_start(row)..][..LANES];
        let (word, shift) = (row * width / T::BITS, row * width % T::BITS);
        let low = &words[word];
        if shift + width <= T::BITS {
            for lane in 0..LANES {
                lanes[lane] = low[lane] >> shift & mask;
            }
        } else {
            let high = &words[word + 1];
            for lane in 0..LANES {
                lanes[lane] = (low[lane] >> shift | high[lane] << (T::BITS - shift)) & mask;
            }
        }
    }
}

fn zeroed<T: Bits>(memory: &mut [MaybeUninit<T>]) -> &mut [T] {
    memory.fill(MaybeUninit::new(T::default()));
    // SAFETY: The line above has initialised every item.
    unsafe { memory.assume_init_mut() }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{Rng, check};

    use super::*;

    /// Packs one bit at a time, as the layout is defined.
    fn packed_bitwise(
        values: &[u64],
        (bits, width): (usize, usize),
        start_of: fn(usize) -> usize,
    ) -> Vec<u64> {
        let lanes = values.len() / bits;
        let mut words = vec![0; lanes * width];
        for lane in 0..lanes {
            for at in 0..bits * width {
                let bit = values[start_of(at / width) + lane] >> (at % width) & 1;
                words[at / bits * lanes + lane] |= bit << (at % bits);
            }
        }
        words
    }

    fn widened<T: Bits + Into<u64>>(words: &[T]) -> Vec<u64> {
        words.iter().map(|&word| word.into()).collect()
    }

    fn has_the_layout<T: BitPacking + Into<u64>>(rng: &mut Rng, random: fn(&mut Rng) -> T) {
        for width in 0..=T::BITS {
            let values: Vec<T> = (0..1024).map(|_| random(rng)).collect();
            let (mut packed, mut unpacked) =
                (vec![T::ONES; 1024 * width / T::BITS], [T::ONES; 1024]);
            T::pack(width, &values, &mut packed);
            let expected = packed_bitwise(&widened(&values), (T::BITS, width), fast_lanes_start);
            assert_eq!(widened(&packed), expected, "{width} bits");

            T::unpack(width, &packed, &mut unpacked);
            let mask = u64::MAX.checked_shr(64 - width as u32).unwrap_or(0);
            assert!(widened(&values).iter().map(|value| value & mask).eq(widened(&unpacked)));
        }
    }

    #[test]
    fn every_width_has_the_fast_lanes_layout_and_drops_higher_bits() {
        check(3, |rng| {
            has_the_layout(rng, |rng| rng.u8(..));
            has_the_layout(rng, |rng| rng.u16(..));
            has_the_layout(rng, |rng| rng.u32(..));
            has_the_layout(rng, |rng| rng.u64(..));
        });
    }

    #[test]
    fn postings_have_four_lanes_in_order() {
        check(3, |rng| {
            for width in 0..=32 {
                let values: Vec<u32> = (0..128).map(|_| rng.u32(..)).collect();
                let mut packed = vec![1; 4 * width];
                pack_postings(width, &values, &mut packed);
                let expected = packed_bitwise(&widened(&values), (32, width), |row| row * 4);
                assert_eq!(widened(&packed), expected, "{width} bits");
            }
        });
    }
}
