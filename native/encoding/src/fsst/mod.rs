//! FSST (Fast Static Symbol Table), which compresses each string separately with a table of common
//! substrings that the page shares.

mod compress;
mod expand;

use arrow_buffer::ArrowNativeType;
use bytes::Bytes;
pub use expand::{Expansion, Symbols};

use self::compress::{Coder, SEPARATOR};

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
    coder: Box<Coder>,
    pub codes: Vec<u8>,
    /// The offset in `codes` of each string, followed by the end of the last.
    pub offsets: Vec<u32>,
}

impl Fsst {
    pub fn train(sample: &Vec<&[u8]>) -> Self {
        let compressor = fsst::Compressor::train(sample);
        let symbols = compressor.symbol_table().iter().map(|symbol| symbol.to_u64());
        let coder = Coder::new(
            &symbols.zip(compressor.symbol_lengths().iter().copied()).collect::<Vec<_>>(),
        );
        Self { compressor, coder, codes: Vec::new(), offsets: Vec::new() }
    }

    /// Compresses strings into `codes` and `offsets`, replacing their contents. Each segment is an
    /// Arrow offsets buffer with its values buffer.
    pub fn compress<'a, O: ArrowNativeType>(
        &mut self,
        parts: impl IntoIterator<Item = (&'a [O], &'a [u8])>,
    ) {
        self.codes.clear();
        self.offsets.clear();
        self.offsets.push(0);
        parts.into_iter().for_each(|(offsets, text)| self.append(offsets, text));
    }

    fn append<O: ArrowNativeType>(&mut self, offsets: &[O], text: &[u8]) {
        let span = |start: O, end: O| &text[start.as_usize()..end.as_usize()];
        if span(offsets[0], offsets[offsets.len() - 1]).iter().fold(0, |most, &byte| byte.max(most))
            < SEPARATOR
        {
            return self.coder.compress(offsets, text, &mut self.codes, &mut self.offsets);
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
