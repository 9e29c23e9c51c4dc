//! Decompresses FSST codes.

use super::{ENABLED, ESCAPE, SYMBOL_BYTES};

/// An FSST symbol table for decompressing. Entries 0 to 255 are indexed by code, and entries 256 to
/// 511 by the literal byte that follows an escape.
pub struct SymbolTable {
    bytes: [[u8; SYMBOL_BYTES]; 512],
    lengths: [u8; 512],
}

/// The output of [`SymbolTable::decompress`]. It is reused between chunks, so both vectors may be
/// longer than the last output.
#[derive(Default)]
pub struct Decompressed {
    pub text: Vec<u8>,
    /// The offset in `text` at which each code's bytes start, followed by the end of the last
    /// code's.
    pub positions: Vec<u32>,
}

impl SymbolTable {
    /// Parses a symbol table as `Fsst::table` writes it.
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

    /// Decompresses the concatenated codes of many strings in one pass.
    pub fn decompress(&self, codes: &[u8], Decompressed { text, positions }: &mut Decompressed) {
        const GROUP: usize = 16;
        const GROUP_BYTES: usize = GROUP * SYMBOL_BYTES;
        let (groups, rest) = codes.as_chunks::<GROUP>();
        let mut last = [0; GROUP];
        last[..rest.len()].copy_from_slice(rest);
        if positions.len() < codes.len() + GROUP {
            positions.resize(codes.len() + GROUP, 0);
            text.resize(text.len().max((positions.len() + 1) * SYMBOL_BYTES), 0);
        }

        let (mut written, mut half) = (0, 0);
        for (group, positions) in
            groups.iter().chain([&last]).zip(positions.as_chunks_mut::<GROUP>().0)
        {
            let (out, mut at) = (&mut text[written..written + GROUP_BYTES + SYMBOL_BYTES], 0);
            let mut put = |symbol: usize, position: &mut u32| {
                *position = (written + at) as u32;
                // `at` is always below `GROUP_BYTES`. The remainder lets the compiler omit the
                // bounds check.
                out[at % GROUP_BYTES..][..SYMBOL_BYTES].copy_from_slice(&self.bytes[symbol]);
                at += usize::from(self.lengths[symbol]);
            };
            // In a group without escapes, no code depends on the one before it, so the CPU can
            // overlap them.
            if half == 0 && group.iter().fold(true, |is_plain, &code| is_plain & (code != ESCAPE)) {
                group
                    .iter()
                    .zip(positions)
                    .for_each(|(&code, position)| put(code.into(), position));
            } else {
                for (&code, position) in group.iter().zip(positions) {
                    put(half + usize::from(code), position);
                    half = usize::from(half == 0 && code == ESCAPE) * 256;
                }
            }
            written += at;
        }
    }
}
