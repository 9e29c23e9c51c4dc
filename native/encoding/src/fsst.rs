//! FSST: strings compressed one by one with a shared table of common fragments.

use bytes::Bytes;

/// The size of a table in a page's description, however few symbols it has.
pub const TABLE_BYTES: usize = 2312;

const MAGIC: &[u8; 4] = b"TSSF";
const ENABLED: u8 = 1;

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
