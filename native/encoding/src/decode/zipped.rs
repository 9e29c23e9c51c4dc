//! Decodes full-zip pages of strings and binary values outside lists, where each row is stored
//! whole: its definition level if the page has levels, and unless it is null its length and bytes.

use std::ops::Range;

use lance_encoding::format::pb21::{FullZipLayout, full_zip_layout::Details};

use super::{
    ArrayDecoder, read_le,
    value_encoding::{Method, ValueEncoding},
};

pub struct ZippedRows {
    pub values: ValueEncoding,
    has_levels: bool,
    /// Where each row starts, followed by the page's end.
    starts: Vec<u32>,
}

impl ZippedRows {
    /// `index` is the page's second buffer. Returns `None` for an unsupported layout.
    pub fn new(layout: &FullZipLayout, index: &[u8]) -> Option<Self> {
        let values = ValueEncoding::of(layout.value_compression.as_ref()?)?;
        let is_supported = matches!(values.method, Method::Strings | Method::Fsst(_))
            && layout.details == Some(Details::BitsPerOffset(values.bits as u32))
            && layout.bits_rep == 0
            && layout.bits_def <= 8;
        let width = (index.len() / (layout.num_items as usize + 1)).max(1);
        let starts = index.chunks_exact(width).map(|start| read_le(start) as u32).collect();
        is_supported.then_some(Self { values, has_levels: layout.bits_def > 0, starts })
    }

    pub fn bytes_of(&self, rows: Range<usize>) -> Range<usize> {
        self.starts[rows.start] as usize..self.starts[rows.end] as usize
    }

    /// Appends the `count` rows that `bytes` hold to `out`, and replaces `levels` by their definition
    /// levels, or by none if the page has none.
    pub(super) fn decode(
        &self,
        mut bytes: &[u8],
        count: usize,
        out: &mut impl ArrayDecoder,
        levels: &mut Vec<u16>,
    ) {
        let mut take = |length: usize| bytes.split_off(..length).expect("a page holds its rows");
        let mut scratch = Vec::new();
        levels.clear();
        for _ in 0..count {
            if self.has_levels {
                levels.push(take(1)[0].into());
            }
            if levels.last().is_some_and(|&level| level > 0) {
                out.push_nulls(1);
                continue;
            }
            let length = read_le(take(self.values.bits as usize / 8));
            out.push_value(&self.values.method, self.values.unpack(take(length), &mut scratch));
        }
    }
}
