//! FSST: strings compressed one by one with a shared table of common fragments.

use bytes::Bytes;

/// The size of a table in a page's description, however few symbols it has.
pub const TABLE_BYTES: usize = 2312;

const MAGIC: &[u8; 4] = b"TSSF";
const ENABLED: u8 = 1;
const SYMBOL_BYTES: usize = 8;

/// The code before a byte that stands for itself.
const ESCAPE: u8 = 255;

/// A trained table, and the codes of the values that it last compressed.
pub struct Fsst {
    compressor: fsst::Compressor,
    pub codes: Vec<u8>,
    /// Where each value's codes start, and where the last one's end.
    pub offsets: Vec<u64>,
}

impl Fsst {
    pub fn train(sample: &Vec<&[u8]>) -> Self {
        Self { compressor: fsst::Compressor::train(sample), codes: Vec::new(), offsets: Vec::new() }
    }

    pub fn compress(&mut self, values: &[&[u8]]) {
        self.codes.clear();
        self.offsets.clear();
        self.offsets.push(0);
        self.compressor.compress_bulk_into::<{ fsst::Compressor::DEFAULT_BULK_LANES }>(
            values,
            &mut self.codes,
            &mut self.offsets,
        );
    }

    /// The table as Lance stores it.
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

/// A stored table, ready to expand codes.
pub struct Symbols {
    bytes: [[u8; SYMBOL_BYTES]; 256],
    lengths: [u8; 256],
}

/// The text of some codes. It is kept between chunks, so both parts may be longer than they need be.
#[derive(Default)]
pub struct Expansion {
    pub text: Vec<u8>,
    /// Where each code's text starts, and then where the last one's ends.
    pub places: Vec<u32>,
}

impl Symbols {
    /// Reads what [`Fsst::table`] wrote.
    pub fn read(table: &[u8]) -> Option<Self> {
        let &[count, _, _, ENABLED, ..] = table else { return None };
        let (symbols, rest) =
            table.get(8..)?.split_at_checked(usize::from(count) * SYMBOL_BYTES)?;
        let mut this = Self { bytes: [[0; SYMBOL_BYTES]; 256], lengths: [0; 256] };
        this.bytes[..count.into()].copy_from_slice(symbols.as_chunks().0);
        this.lengths[..count.into()].copy_from_slice(rest.get(..count.into())?);
        Some(this)
    }

    /// Expands the codes of many values in one pass, which no value's end interrupts.
    pub fn expand(&self, codes: &[u8], Expansion { text, places }: &mut Expansion) {
        if places.len() <= codes.len() {
            places.resize(codes.len() + 1, 0);
            text.resize(places.len() * SYMBOL_BYTES, 0);
        }
        let (text, places) = (&mut text[..], &mut places[..=codes.len()]);
        let (mut read, mut written) = (0, 0);
        while let Some(&code) = codes.get(read) {
            places[read] = written as u32;
            if code == ESCAPE {
                text[written] = codes[read + 1];
                (read, written) = (read + 2, written + 1);
            } else {
                text[written..written + SYMBOL_BYTES]
                    .copy_from_slice(&self.bytes[usize::from(code)]);
                (read, written) =
                    (read + 1, written + usize::from(self.lengths[usize::from(code)]));
            }
        }
        places[codes.len()] = written as u32;
    }
}
