//! From text to codes.
//!
//! On short values, a loop for each value spends most of its time on their ends. Here values are laid
//! in a row with a separator between them, which no symbol holds and which is one more step without
//! a branch. Several lanes take their steps in turn, so that one's look-ups overlap the others'.

use std::hint::select_unpredictable;

use arrow_buffer::ArrowNativeType;

use super::{ESCAPE, SYMBOL_BYTES};

/// UTF-8 never has this byte.
pub const SEPARATOR: u8 = 0xFF;

const LANES: usize = 4;

/// Text is compressed in blocks that, like their codes, have positions of 16 bits. Every such number
/// is then a valid index, and nothing needs checking.
const POSITIONS: usize = 1 << 16;
const BLOCK_BYTES: usize = POSITIONS / 2 - 1;

/// A longer value is cut into pieces, so that lanes can share it.
const PIECE_BYTES: usize = 1024;

/// Copying this much, whatever a value's length, is quicker than copying just the value.
const SHORT_BYTES: usize = 64;

const HASH_BITS: u32 = 13;

/// The step that ends a piece. The others are numbered by their codes.
const END: usize = 256;
const STEPS: usize = 512;

/// Three positions of 16 bits, from the lowest: in the text, in the codes and among the pieces.
/// A step adds to them all at once.
type Lane = u64;

const fn lane(read: usize, written: usize, piece: usize) -> Lane {
    read as u64 | (written as u64) << 16 | (piece as u64) << 32
}

#[inline(always)]
fn positions(lane: Lane) -> [usize; 3] {
    [lane as u16, (lane >> 16) as u16, (lane >> 32) as u16].map(usize::from)
}

/// In one allocation, so that one register reaches it all.
pub struct Coder {
    /// The best step of up to two bytes, for each pair of bytes.
    pairs: [u16; POSITIONS],
    /// The code of the one longer symbol that can begin with three bytes of this hash.
    longer: [u8; 1 << HASH_BITS],
    multiplier: u32,
    /// By code. One that is not of a longer symbol matches nothing.
    symbols: [u64; 256],
    masks: [u64; 256],
    steps: [Lane; STEPS],

    text: [u8; POSITIONS + SYMBOL_BYTES],
    /// Each lane's start at twice the position of its text.
    codes: [u8; POSITIONS + 1],
    /// For each piece: where the next one's text starts, and where its own codes end.
    text_ends: [u16; BLOCK_BYTES],
    code_ends: [u16; POSITIONS],
    ends_value: [bool; BLOCK_BYTES],
}

impl Coder {
    /// `all` are the symbols' bytes and lengths, in the order of their codes.
    pub fn new(all: &[(u64, u8)]) -> Box<Self> {
        let usable = |lengths: std::ops::RangeInclusive<u8>| {
            let is_usable = move |&(symbol, length): &(u64, u8)| {
                lengths.contains(&length)
                    && !symbol.to_le_bytes()[..length.into()].contains(&SEPARATOR)
            };
            (0..).zip(all.iter().copied()).filter(move |(_, symbol): &(u8, _)| is_usable(symbol))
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
        // Training gives no two longer symbols the same three bytes. Where their hashes meet, one goes
        // unused, so a few hash functions are tried.
        for attempt in 0..64 {
            this.multiplier = 0x9E37_79B1u32.wrapping_mul(2 * attempt + 1) << 8;
            this.longer.fill(ESCAPE);
            let mut have_met = false;
            for (code, (symbol, _)) in usable(3..=8) {
                let slot = this.hash(symbol);
                have_met |= std::mem::replace(&mut this.longer[slot], code) != ESCAPE;
            }
            if !have_met {
                break;
            }
        }
        this
    }

    /// Appends the codes of the values that `offsets` mark in `text`, and where each value's end.
    /// No value may hold the separator.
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
        // No lane can reach its end in fewer steps than these.
        while let Some(steps @ 1..) =
            (0..LANES).map(|index| left(lanes[index], index) / SYMBOL_BYTES).min()
        {
            for _ in 0..steps {
                // Not `map`: its closure can stay a call, with the lanes in memory.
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

    /// Writes the code of the longest symbol here. The byte after it counts only for an escape.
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

    /// Of the first three bytes: the multiplier's low byte is zero, which shifts out the fourth.
    #[inline(always)]
    fn hash(&self, word: u64) -> usize {
        ((word as u32).wrapping_mul(self.multiplier) >> (u32::BITS - HASH_BITS)) as usize
    }
}
