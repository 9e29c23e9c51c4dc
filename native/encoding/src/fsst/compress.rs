//! Compresses strings with a trained FSST symbol table.
//!
//! For short strings, a loop for each string spends most of its time on loop exits. So the strings
//! are copied into one block with a separator after each, and the separator is handled as one more
//! branch-free step. The block is divided among several *lanes*, which are cursors that step in
//! turn so that their memory accesses overlap.

use std::hint::select_unpredictable;

use arrow_buffer::ArrowNativeType;

use super::{ESCAPE, SYMBOL_BYTES};

/// The byte between strings in a block. It never occurs in UTF-8.
pub const SEPARATOR: u8 = 0xFF;

const LANES: usize = 4;

/// The size of the arrays that a 16-bit position indexes. Every `u16` is in range, so the compiler
/// omits bounds checks.
const POSITIONS: usize = 1 << 16;
const BLOCK_BYTES: usize = POSITIONS / 2 - 1;

/// The longest piece. A longer string is cut into pieces, so that lanes can share it.
const PIECE_BYTES: usize = 1024;

/// Strings up to this length are copied with one fixed-size copy, which is faster than a copy of
/// variable length.
const SHORT_BYTES: usize = 64;

const HASH_BITS: u32 = 13;

/// The index in `Encoder::steps` for a separator. Every other step's index is its FSST code.
const END: usize = 256;
const STEPS: usize = 512;

/// A cursor, packed as three 16-bit positions. From the lowest: in the text, in the codes, and
/// among the pieces. One addition advances all three.
type Lane = u64;

const fn lane(read: usize, written: usize, piece: usize) -> Lane {
    read as u64 | (written as u64) << 16 | (piece as u64) << 32
}

#[inline(always)]
fn positions(lane: Lane) -> [usize; 3] {
    [lane as u16, (lane >> 16) as u16, (lane >> 32) as u16].map(usize::from)
}

/// The lookup tables and buffers for compressing. They share one allocation, so that one base
/// register addresses them all.
pub struct Encoder {
    /// For each pair of input bytes, the step of the longest matching symbol of up to two bytes.
    pairs: [u16; POSITIONS],
    /// For each hash of three input bytes, the code of the symbol of three or more bytes that may
    /// match.
    longer: [u8; 1 << HASH_BITS],
    multiplier: u32,
    /// The bytes of each symbol of three or more bytes, by code. The other entries match no input.
    symbols: [u64; 256],
    masks: [u64; 256],
    steps: [Lane; STEPS],

    text: [u8; POSITIONS + SYMBOL_BYTES],
    /// The output. A lane starts writing at twice the position where it starts reading.
    codes: [u8; POSITIONS + 1],
    /// For each piece: where its text ends, where its codes end, and whether it ends a string.
    text_ends: [u16; BLOCK_BYTES],
    code_ends: [u16; POSITIONS],
    ends_value: [bool; BLOCK_BYTES],
}

impl Encoder {
    /// Builds the lookup tables. `all` holds each symbol's bytes and length, in the order of the
    /// codes.
    pub fn new(all: &[(u64, u8)]) -> Box<Self> {
        let usable = |lengths: std::ops::RangeInclusive<u8>| {
            let is_usable = move |&(symbol, length): &(u64, u8)| {
                lengths.contains(&length)
                    && !symbol.to_le_bytes()[..length.into()].contains(&SEPARATOR)
            };
            (0..=u8::MAX).zip(all.iter().copied()).filter(move |(_, symbol)| is_usable(symbol))
        };
        // SAFETY: every field is a number, a bool or an array of those, for which zeros are valid.
        let mut this = unsafe { Box::<Self>::new_zeroed().assume_init() };
        for (code, (_, length)) in usable(1..=8) {
            this.steps[usize::from(code)] = lane(length.into(), 1, 0);
        }
        (this.steps[usize::from(ESCAPE)], this.steps[END]) = (lane(1, 2, 0), lane(1, 0, 1));

        let mut singles = [u16::from(ESCAPE); 256];
        singles[usize::from(SEPARATOR)] = END as u16;
        usable(1..=1).for_each(|(code, (byte, _))| singles[usize::from(byte as u8)] = code.into());
        this.pairs.as_chunks_mut().0.fill(singles);
        usable(2..=2)
            .for_each(|(code, (pair, _))| this.pairs[usize::from(pair as u16)] = code.into());

        this.symbols.fill(u64::MAX);
        for (code, (symbol, length)) in usable(3..=8) {
            let mask = u64::MAX >> (64 - 8 * length);
            (this.symbols[usize::from(code)], this.masks[usize::from(code)]) =
                (symbol & mask, mask);
        }
        // No two symbols of three or more bytes share their first three, but their hashes may
        // collide, which leaves one of them unused. So several hash functions are tried.
        for attempt in 0..64 {
            this.multiplier = 0x9E37_79B1u32.wrapping_mul(2 * attempt + 1) << 8;
            this.longer.fill(ESCAPE);
            let mut has_collision = false;
            for (code, (symbol, _)) in usable(3..=8) {
                let slot = this.hash(symbol);
                has_collision |= std::mem::replace(&mut this.longer[slot], code) != ESCAPE;
            }
            if !has_collision {
                break;
            }
        }
        this
    }

    /// Compresses the strings that `offsets` delimit in `text`. Appends their codes to `codes`, and
    /// the end of each string's codes to `ends`. No string may contain [`SEPARATOR`].
    pub fn compress<O: ArrowNativeType>(
        &mut self,
        offsets: &[O],
        text: &[u8],
        codes: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) {
        let (mut rest, mut start) = (&offsets[1..], offsets[0].as_usize());
        while !rest.is_empty() {
            let (mut pieces, mut filled) = (0, 0);
            while let [value_end, ..] = rest
                && filled < BLOCK_BYTES - PIECE_BYTES
            {
                let length = (value_end.as_usize() - start).min(PIECE_BYTES);
                match text[start..].first_chunk::<SHORT_BYTES>() {
                    Some(more) if length <= SHORT_BYTES => {
                        self.text[filled..][..SHORT_BYTES].copy_from_slice(more)
                    }
                    _ => self.text[filled..][..length].copy_from_slice(&text[start..][..length]),
                }
                self.text[filled + length] = SEPARATOR;
                (start, filled) = (start + length, filled + length + 1);
                let ends_value = start == value_end.as_usize();
                (self.text_ends[pieces], self.ends_value[pieces]) = (filled as u16, ends_value);
                rest = &rest[usize::from(ends_value)..];
                pieces += 1;
            }
            self.compress_block(pieces, codes, ends);
        }
    }

    fn compress_block(&mut self, pieces: usize, codes: &mut Vec<u8>, ends: &mut Vec<u32>) {
        let text_ends = &self.text_ends[..pieces];
        let bytes = usize::from(text_ends[pieces - 1]);
        let edges: [Lane; LANES + 1] = std::array::from_fn(|edge| {
            let piece = text_ends.partition_point(|&end| usize::from(end) <= bytes * edge / LANES);
            let read = piece.checked_sub(1).map_or(0, |before| text_ends[before].into());
            lane(read, read * 2, piece)
        });
        let left = |lane, index: usize| positions(edges[index + 1])[0] - positions(lane)[0];

        let mut lanes: [Lane; LANES] = std::array::from_fn(|index| edges[index]);
        // A step reads at most eight bytes, so every lane can take this many without a check for
        // its end.
        while let Some(steps @ 1..) =
            (0..LANES).map(|index| left(lanes[index], index) / SYMBOL_BYTES).min()
        {
            for _ in 0..steps {
                // With `array::map` the closure may not be inlined, which would move the lanes out
                // of registers.
                for lane in &mut lanes {
                    *lane = self.step(*lane);
                }
            }
        }
        for (index, mut lane) in lanes.into_iter().enumerate() {
            while left(lane, index) > 0 {
                lane = self.step(lane);
            }
            let ([_, start, first], [_, end, limit]) = (positions(edges[index]), positions(lane));
            let shift = (codes.len() as u32).wrapping_sub(start as u32);
            let own =
                self.code_ends[first..limit].iter().map(|&end| shift.wrapping_add(end.into()));
            match &self.ends_value[first..limit] {
                whole if whole.iter().fold(true, |all, one| all & one) => ends.extend(own),
                some => ends.extend(
                    own.zip(some).filter_map(|(end, ends_value)| ends_value.then_some(end)),
                ),
            }
            codes.extend_from_slice(&self.codes[start..end]);
        }
    }

    /// Writes the code of the longest symbol at the lane's position, and returns the advanced lane.
    /// The input byte is always written after the code, but is kept only after an escape.
    #[inline(always)]
    fn step(&mut self, lane: Lane) -> Lane {
        let [read, written, piece] = positions(lane);
        let word =
            u64::from_le_bytes(*self.text[read..].first_chunk().expect("the text is padded"));
        let (long, short) =
            (usize::from(self.longer[self.hash(word)]), self.pairs[usize::from(word as u16)]);
        let step = select_unpredictable(
            word & self.masks[long] == self.symbols[long],
            long,
            usize::from(short) % STEPS,
        );
        (self.codes[written], self.codes[written + 1]) = (step as u8, word as u8);
        self.code_ends[piece] = written as u16;
        lane + self.steps[step]
    }

    /// Hashes the first three bytes of `word`. The multiplier's low byte is zero, which shifts out
    /// the fourth.
    #[inline(always)]
    fn hash(&self, word: u64) -> usize {
        ((word as u32).wrapping_mul(self.multiplier) >> (u32::BITS - HASH_BITS)) as usize
    }
}
