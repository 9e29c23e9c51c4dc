//! From codes back to text.

use super::{ENABLED, ESCAPE, SYMBOL_BYTES};

/// A stored table, ready to expand codes. Its second half is for the byte after an escape.
pub struct Symbols {
    bytes: [[u8; SYMBOL_BYTES]; 512],
    lengths: [u8; 512],
}

/// The text of some codes. It is kept between chunks, so both parts may be longer than they need be.
#[derive(Default)]
pub struct Expansion {
    pub text: Vec<u8>,
    /// Where each code's text starts, and then where the last one's ends.
    pub places: Vec<u32>,
}

impl Symbols {
    /// Reads what `Fsst::table` wrote.
    pub fn read(table: &[u8]) -> Option<Self> {
        let &[count, _, _, ENABLED, ..] = table else { return None };
        let (symbols, rest) =
            table.get(8..)?.split_at_checked(usize::from(count) * SYMBOL_BYTES)?;
        let bytes = std::array::from_fn(|index| u64::from(index as u8).to_le_bytes());
        let mut this = Self { bytes, lengths: std::array::from_fn(|index| u8::from(index >= 256)) };
        this.bytes[..count.into()].copy_from_slice(symbols.as_chunks().0);
        this.lengths[..count.into()].copy_from_slice(rest.get(..count.into())?);
        Some(this)
    }

    /// Expands the codes of many values in one pass, which no value's end interrupts.
    pub fn expand(&self, codes: &[u8], Expansion { text, places }: &mut Expansion) {
        const GROUP: usize = 16;
        const GROUP_BYTES: usize = GROUP * SYMBOL_BYTES;
        let (groups, rest) = codes.as_chunks::<GROUP>();
        let mut last = [0; GROUP];
        last[..rest.len()].copy_from_slice(rest);
        if places.len() < codes.len() + GROUP {
            places.resize(codes.len() + GROUP, 0);
            text.resize(text.len().max((places.len() + 1) * SYMBOL_BYTES), 0);
        }

        let (mut written, mut half) = (0, 0);
        for (group, places) in groups.iter().chain([&last]).zip(places.as_chunks_mut::<GROUP>().0) {
            let (out, mut at) = (&mut text[written..written + GROUP_BYTES + SYMBOL_BYTES], 0);
            let mut put = |symbol: usize, place: &mut u32| {
                *place = (written + at) as u32;
                // The remainder changes nothing, but shows that no bounds need checking.
                out[at % GROUP_BYTES..][..SYMBOL_BYTES].copy_from_slice(&self.bytes[symbol]);
                at += usize::from(self.lengths[symbol]);
            };
            // Without an escape, no code's meaning waits for the one before.
            if half == 0 && group.iter().fold(true, |is_plain, &code| is_plain & (code != ESCAPE)) {
                group.iter().zip(places).for_each(|(&code, place)| put(code.into(), place));
            } else {
                for (&code, place) in group.iter().zip(places) {
                    put(half + usize::from(code), place);
                    half = usize::from(half == 0 && code == ESCAPE) * 256;
                }
            }
            written += at;
        }
    }
}
