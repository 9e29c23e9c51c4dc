//! FSST (Fast Static Symbol Table), which compresses each string separately with a table of common
//! substrings that the page shares.

mod compress;
mod decompress;

use arrow_buffer::ArrowNativeType;
use bytes::Bytes;
pub use decompress::{Decompressed, SymbolTable};

use self::compress::{Encoder, SEPARATOR};

/// The stored size of a symbol table, however few symbols it has.
pub const TABLE_BYTES: usize = 2312;

const MAGIC: &[u8; 4] = b"TSSF";
const ENABLED: u8 = 1;
const SYMBOL_BYTES: usize = 8;

/// The code that is followed by one literal byte.
const ESCAPE: u8 = 255;

/// A trained symbol table, and the output of its last call of `compress`.
pub struct Fsst {
    compressor: fsst::Compressor,
    encoder: Box<Encoder>,
    pub codes: Vec<u8>,
    /// The offset in `codes` of each string, followed by the end of the last.
    pub offsets: Vec<u32>,
}

impl Fsst {
    pub fn train(sample: &Vec<&[u8]>) -> Self {
        let compressor = fsst::Compressor::train(sample);
        let symbols = compressor.symbol_table().iter().map(|symbol| symbol.to_u64());
        let encoder = Encoder::new(
            &symbols.zip(compressor.symbol_lengths().iter().copied()).collect::<Vec<_>>(),
        );
        Self { compressor, encoder, codes: Vec::new(), offsets: Vec::new() }
    }

    /// Compresses strings into `codes` and `offsets`, replacing their contents. Each segment is an
    /// Arrow offsets buffer with its values buffer.
    pub fn compress<'a, O: ArrowNativeType>(
        &mut self,
        segments: impl IntoIterator<Item = (&'a [O], &'a [u8])>,
    ) {
        self.codes.clear();
        self.offsets.clear();
        self.offsets.push(0);
        segments.into_iter().for_each(|(offsets, text)| self.append(offsets, text));
    }

    fn append<O: ArrowNativeType>(&mut self, offsets: &[O], text: &[u8]) {
        let span = |start: O, end: O| &text[start.as_usize()..end.as_usize()];
        if span(offsets[0], offsets[offsets.len() - 1]).iter().fold(0, |most, &byte| byte.max(most))
            < SEPARATOR
        {
            return self.encoder.compress(offsets, text, &mut self.codes, &mut self.offsets);
        }
        for ends in offsets.windows(2) {
            self.codes.extend(self.compressor.compress(span(ends[0], ends[1])));
            self.offsets.push(self.codes.len() as u32);
        }
    }

    /// Serialises the symbol table as Lance stores it.
    pub fn table(&self) -> Bytes {
        let symbols = self.compressor.symbol_table();
        let mut table = vec![symbols.len() as u8, 0, 0, ENABLED];
        table.extend_from_slice(MAGIC);
        table.extend(symbols.iter().flat_map(|symbol| symbol.to_u64().to_le_bytes()));
        table.extend_from_slice(self.compressor.symbol_lengths());
        table.resize(TABLE_BYTES, 0);
        table.into()
    }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn our_decoder_and_the_library_both_restore_each_string() {
        let mut decompressed = Decompressed::default();
        check(60, |rng| {
            // The byte 255 sends a segment through the library's compressor instead of ours.
            let (max_byte, max_words) = (pick(rng, &[127, 254, 255]), pick(rng, &[2, 12, 900]));
            let words: Vec<Vec<u8>> = (0..40)
                .map(|_| (0..rng.usize(1..10)).map(|_| rng.u8(..=max_byte)).collect())
                .collect();
            let values: Vec<Vec<u8>> = (0..rng.usize(1..20_000 / max_words))
                .map(|_| (0..rng.usize(..=max_words)).flat_map(|_| pick(rng, &words)).collect())
                .collect();
            // A table that has not seen every word needs escapes.
            let mut fsst = Fsst::train(
                &words[..rng.usize(1..=40)].iter().cycle().take(400).map(Vec::as_slice).collect(),
            );
            let mut offsets = vec![0];
            values
                .iter()
                .for_each(|value| offsets.push(offsets[offsets.len() - 1] + value.len() as i32));
            let (text, middle) = (values.concat(), rng.usize(..=values.len()));
            fsst.compress([(&offsets[..=middle], &text[..]), (&offsets[middle..], &text[..])]);

            assert_eq!(fsst.offsets.len(), offsets.len());
            let table = SymbolTable::read(&fsst.table()).expect("a valid table");
            table.decompress(&fsst.codes, &mut decompressed);
            let Decompressed { text, positions } = &decompressed;
            for (value, ends) in values.iter().zip(fsst.offsets.windows(2)) {
                let (start, end) = (ends[0] as usize, ends[1] as usize);
                assert_eq!(text[positions[start] as usize..positions[end] as usize], value[..]);
                assert_eq!(
                    fsst.compressor.decompressor().decompress(&fsst.codes[start..end]),
                    *value
                );
            }
        });
    }
}
